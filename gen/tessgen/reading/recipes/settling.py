"""Hold a recipe to a pack, and fill in what the pack or a detector's family decides."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tessgen.planning.describe import counted
from tessgen.planning.detection import Detect, Detector
from tessgen.planning.floats import float32_text, nearest_float32
from tessgen.planning.operations import PixelOperation
from tessgen.planning.pixels import AUTO, Pixels
from tessgen.planning.plan import Request, image_sizes
from tessgen.planning.priors import SCHEMES
from tessrun.contents.packs import MOST_LABELS, HeadRecord, PackRecord
from tessrun.errors import AdmissionError, BindingError, brief_repr
from tessrun.frames.placement import Size
from tessrun.packs.tensors import find
from tessrun.recipe import OWN_SIDE, Recipe

OF_PIXELS = "mean", "std", "channel_order", "values", "matrix", "resize", "check_range"
_REVERSED = 2, 1, 0
_FEW_CLASSES = 8  # fewer logits may look like probabilities by chance


class _Task(NamedTuple):
    fields: tuple[str, ...]  # of a recipe, which other tasks may lack
    needs: str = ""  # of its head
    takes: Callable[[HeadRecord], bool] | None = None


def _is_vector(head: HeadRecord) -> bool:
    return not head.no_selection and math.prod(head.positions) == 1


_TASKS = {
    "detect": _Task(("names", "threshold", "iou", "limit", "detect")),
    "classify": _Task(("head", "classes", "names", "activation"), "one vector", _is_vector),
    "embed": _Task(("head",), "one vector", _is_vector),
    "labels": _Task(
        ("head", "classes", "names"),
        f"a grid of 2 to {MOST_LABELS} channels",
        lambda head: bool(head.grid and 1 < head.grid.channels <= MOST_LABELS),
    ),
    "map": _Task(("head",), "a grid", lambda head: bool(head.grid)),
    "tensors": _Task(()),
}


def unread(recipe: Recipe) -> set[str]:
    """The fields that only other tasks read."""
    own = _TASKS[recipe.task or ("detect" if recipe.detect else "tensors")]
    return {name for each in _TASKS.values() for name in each.fields} - set(own.fields)


def detect_of(recipe: Recipe) -> Detect | None:
    """What a recipe says of its detector."""
    if recipe.task not in (None, "detect"):
        return None
    if recipe.detect is None and recipe.task is None:
        return None
    if "family" not in (recipe.detect or ()):
        raise AdmissionError(
            "the recipe detects, but names no family. Give it in the table [detect], or with --detect."
        )
    return Detect(**recipe.detect, names=recipe.names)


def with_input(recipe: Recipe, detector: Detector | None, size: Size) -> Recipe:
    """One that states its task and its way in. A detector's is its publisher's, unless it says otherwise."""
    usual: dict[str, Any] = {"task": "tensors", "resize": Pixels().resize, "center": True}
    if detector:
        scheme = SCHEMES.get(detector.priors) if isinstance(detector.priors, str) else None
        usual |= {"task": "detect", "fit": detector.family.fit, "resize": (scheme or detector.family).resize}
        usual |= {"threshold": 0.25, "iou": detector.iou, "limit": 300}
    recipe = Recipe(**usual | recipe.stated)
    if recipe.size and tuple(recipe.size) != size:
        raise AdmissionError(
            f"the recipe is for an image of {recipe.size[0]}x{recipe.size[1]}, and the pack's is {size[0]}x"
            f"{size[1]}. Check that they are of one model, or write a recipe file for this size."
        )
    if recipe.fit is None:
        raise AdmissionError("the recipe has no fit. Give the model's own: letterbox, stretch or crop.")
    if recipe.shorter and recipe.fit != "crop":
        raise AdmissionError(f"the recipe has shorter, and its fit is {recipe.fit}. Only crop takes that.")
    if isinstance(recipe.shorter, int) and recipe.shorter < min(size):
        raise AdmissionError(
            f"the recipe resizes to a shorter side of {recipe.shorter}, which cannot fill an image of "
            f"{size[0]}x{size[1]}. Check that they are of one model, or give this model's own shorter."
        )
    if detector and detector.is_oriented and recipe.fit == "stretch":
        raise AdmissionError("the recipe's fit is stretch, which oriented boxes cannot undo. Use letterbox.")
    return replace(recipe, shorter=min(size)) if recipe.shorter == OWN_SIDE else recipe


def image_size(pack: PackRecord, requests: Mapping[str, Request]) -> Size:
    sizes = set(image_sizes(pack, requests).values())
    if len(sizes) != 1:
        raise AdmissionError(
            f"a recipe is for a model with one size of image, and this has {len(sizes) or 'none'}. Build it "
            "without a recipe."
        )
    return sizes.pop()


def pixels_of(recipe: Recipe, format: str | None, channels: int, detector: Detector | None) -> Pixels:
    """How frames of a format become the input."""
    fields = {name: value for name, value in recipe.stated.items() if name in OF_PIXELS}
    if channels == 3 and (recipe.order == "bgr" or (recipe.order and detector and detector.family.is_bgr)):
        fields.setdefault("channel_order", _REVERSED if recipe.order == "bgr" else _REVERSED[::-1])
    return Pixels(format=format, **fields)


def understood(
    recipe: Recipe, pack: PackRecord, requests: Mapping[str, Request], detector: Detector | None
) -> Recipe:
    """All that was stated or decided, and nothing that its task does not read."""
    task, heads = _TASKS[recipe.task or ""], pack.stages[-1].outputs
    fields = {name: value for name, value in recipe.stated.items() if name not in unread(recipe)}
    fields |= _input_of(next(each for each in requests.values() if each.kind == "frame"), recipe)
    if task.takes:
        number = _head(recipe, task, heads)
        name, count = heads[number].tensor.name, heads[number].channels
        fields["head"] = name if find(tuple(x.tensor for x in heads), name, "head") == number else number
        if "names" in fields and len(fields["names"]) != count:
            raise AdmissionError(
                f"the recipe has {counted(len(fields['names']), 'name')}, and the head {name!r} has "
                f"{counted(count, 'class')}. Check that they are of one model."
            )
        if fields.get("classes", count) != count:
            raise AdmissionError(
                f"the recipe is for {counted(fields['classes'], 'class')}, and the head {name!r} has "
                f"{count}. Check that they are of one model. For other classes give their names, and for "
                "features the task embed."
            )
        if recipe.task == "classify" and "activation" not in fields:
            fields["activation"] = _activation(heads[number])
    listed, objects = recipe.threshold, len(detector.objects) if detector else 0
    if detector and isinstance(listed, tuple) and len(listed) not in (detector.classes, objects):
        raise AdmissionError(
            f"threshold has {len(listed)} numbers; give one number, or one for each of {objects} classes."
        )
    return Recipe(**fields)


def _input_of(request: Request, recipe: Recipe) -> dict[str, Any]:
    """What admission made of the pixels."""
    assert isinstance(request.plan.op, PixelOperation)
    pixels, fill = request.plan.op.pixels, request.fill
    order = {None: "rgb", _REVERSED[::-1]: "rgb", _REVERSED: "bgr"}.get(pixels.channel_order)  # type: ignore[arg-type]
    return {
        "fill": fill if isinstance(fill, str) else fill[0] if len(fill) == 1 else fill[:3],
        "matrix": None if recipe.matrix == AUTO else recipe.matrix,
        "order": order,
        "channel_order": recipe.channel_order,
        **{name: None if pixels.values else _shortest(getattr(pixels, name)) for name in ("mean", "std")},
    }


def _shortest(numbers: Sequence[float]) -> Any:
    """FP32 numbers as people write them."""
    short = [float(float32_text(nearest_float32(each) or 0)) for each in numbers]
    short = [own if np.float32(own) == each else each for own, each in zip(short, numbers, strict=True)]
    return short[0] if len(set(short)) == 1 else short


def _head(recipe: Recipe, task: _Task, heads: list[HeadRecord]) -> int:
    """The one that a task reads."""
    assert task.takes
    try:
        told = None if recipe.head is None else [find(tuple(x.tensor for x in heads), recipe.head, "head")]
    except BindingError as error:
        raise AdmissionError(str(error)) from None
    fitting = [number for number in told or range(len(heads)) if task.takes(heads[number])]
    if recipe.activation != "sigmoid" and task.takes is _is_vector:  # which alone gives one number a meaning
        fitting = [number for number in fitting if heads[number].channels > 1]
    if len(fitting) == 1:
        return fitting[0]
    shown = (heads[number].tensor for number in fitting or told or range(len(heads)))
    listed = ", ".join(f"{brief_repr(each.name)} of {each.shape}" for each in shown)
    if fitting:
        raise AdmissionError(
            f"the task {recipe.task} could read several heads: {listed}. Name one with the recipe's field "
            "head, or with --head."
        )
    raise AdmissionError(
        f"the task {recipe.task} needs a head that is {task.needs}, which these are not: {listed}. Check "
        "that the recipe is this model's, or give it the task tensors."
    )


def _activation(head: HeadRecord) -> str | None:
    """A classifier's logits reach far beyond 0 and 1. None leaves it to each answer to check that."""
    (low, high), name = head.tensor.range, head.tensor.name.rpartition("/")[2].lower()
    if not math.isinf(high):
        return "none" if low > -0.05 and high <= 1.1 else "softmax"
    if "log" in name:
        return "softmax"
    if name.startswith(("prob", "softmax", "class_prob")):
        return "none"
    if head.channels < _FEW_CLASSES:
        raise AdmissionError(
            f"the head {head.tensor.name!r} has no range, and under {_FEW_CLASSES} classes, so nothing shows "
            'whether it holds logits. Give the recipe activation = "softmax" if it does, or "none" if the '
            "network ends in a softmax. The flag is --activation."
        )
    return None
