"""The recipes that have a name. Each is as its publisher's own source has it."""

from typing import Any

from tessgen.planning.families import ALIASES, FAMILIES
from tessgen.planning.pixel_range import AROUND_ZERO, CLIP, IMAGENET, Numbers
from tessrun.recipe import OWN_SIDE, Recipe


def _of(task: str, resize: str, numbers: Numbers, **others: Any) -> Recipe:
    fit = "crop" if "shorter" in others else "stretch"
    return Recipe(task=task, resize=resize, fit=fit, mean=numbers.mean, std=numbers.std, **others)


NAMED = {
    # A family's record has its publisher's input.
    **{name: Recipe(detect=name) for name in (*FAMILIES, *ALIASES)},
    "torchvision_v1": _of("classify", "pillow_bilinear", IMAGENET, shorter=256),
    "torchvision_v2": _of("classify", "pillow_bilinear", IMAGENET, shorter=232),
    "vit": _of("classify", "pillow_bilinear", AROUND_ZERO),
    "clip": _of("embed", "pillow_bicubic", CLIP, shorter=OWN_SIDE),
    "siglip": _of("embed", "pillow_bilinear", AROUND_ZERO),
    "dinov3": _of("embed", "pillow_bilinear", IMAGENET),
    "segformer": _of("labels", "pillow_bilinear", IMAGENET),
    "depth_anything_v2": _of("map", "cubic", IMAGENET),
    "midas": _of("map", "cubic", IMAGENET),
}
