"""Read a model's config.json and preprocessor_config.json, as transformers 5 does with torchvision."""

import re
from typing import Any

import numpy as np

from tessrun.frames.placement import Size
from tessrun.recipe import Recipe

from .settings import LEVELS, Settings, Stated, are_sides, is_side, numbers
from .transformers_classes import BICUBIC, BILINEAR, FAMILIES, OF_FLOATS, PROCESSORS, Processor

_FILTERS = {BILINEAR: "torch_bilinear", BICUBIC: "torch_bicubic"}
_SIZES = ("height width", "shortest_edge", "shortest_edge longest_edge", "max_height max_width")
_STEPS = ("resize", "center_crop", "rescale", "normalize", "pad", "convert_rgb")
_STEPS_FOR_LABELS = ("reduce_labels", "convert_annotations")
# These end in "Model" as backbones do, but give no one vector for a picture.
_NOT_BACKBONES = ("vision-encoder-decoder", "segformer", "dpt", *FAMILIES)


def read(model: Settings, file: Settings) -> Recipe:
    processor = _processor(model, file)
    settings = file.over(processor.defaults)
    for key in file.values:
        if key.startswith("do_") and key[3:] not in _STEPS + _STEPS_FOR_LABELS and file.get(key):
            raise file.refusal(key, "tessgen has no such step")
    if settings.text("input_data_format") not in ("", "channels_last"):
        raise file.refusal("input_data_format", "a frame has its channels last")
    (model.table("vision_config") or model).check_colours("num_channels")
    return Recipe(
        resize=settings.choice("resample", _FILTERS, "tessgen has 2, which is bilinear, and 3, bicubic"),
        order="rgb",
        fill=0,
        **_geometry(processor, settings),
        **_numbers(settings),
        **_answer(model),
    )


def _processor(model: Settings, file: Settings) -> Processor:
    for each in (file, model):
        code = each.table("auto_map")
        if code and code.values.keys() & {"autoimageprocessor", "autofeatureextractor"}:
            raise each.refusal(
                "auto_map", "the model brings its own processor, and tessgen runs no such code"
            )
    namers = (file, "image_processor_type"), (file, "feature_extractor_type"), (model, "image_processor_type")
    where, key = next(((each, key) for each, key in namers if each.text(key)), (model, "model_type"))
    given = re.sub("(featureextractor|imageprocessor(fast)?)$", "", where.text(key))

    def is_meant(name: str, model_types: str) -> bool:
        return given in (model_types.split() if key == "model_type" else [name.lower()])

    for name, processor in PROCESSORS.items():
        if is_meant(name, processor.model_types):
            return processor
    for name, (model_type, nearest) in OF_FLOATS.items():
        if is_meant(name, model_type):
            rule = f"{name}ImageProcessor resizes floats, which tessgen cannot reproduce exactly"
            raise where.refusal(key, rule, f"To come within about a level, write a recipe with {nearest}.")
    raise where.refusal(key, f"tessgen reproduces only the image processors of {', '.join(PROCESSORS)}")


# ---- The way in ----


def _size(settings: Settings, key: str, is_square: bool) -> dict[str, int]:
    """Any spelling of a size, as a table."""
    given = settings.get(key)
    if is_side(given):
        return {"height": given, "width": given} if is_square else {"shortest_edge": given}
    if are_sides(given, 2):
        return {"height": given[0], "width": given[1]}
    if isinstance(given, dict):
        settings = Settings({key: {x: y for x, y in given.items() if y is not None}}, settings.where)

    def test(value: Any) -> bool:
        is_table = isinstance(value, dict) and all(map(is_side, value.values()))
        return is_table and any({key.lower() for key in value} == set(each.split()) for each in _SIZES)

    tables = "; ".join(each.replace(" ", " and ") for each in _SIZES)
    return Settings(settings.checked(key, f"one side, two, or an object of: {tables}", test), key).values


def _rectangle(settings: Settings, key: str) -> Size:
    size = _size(settings, key, True)
    if "height" not in size:
        raise settings.refusal(key, "it must have a height and a width")
    return size["height"], size["width"]


def _geometry(processor: Processor, settings: Settings) -> Stated:
    steps = processor.steps
    size, shorter = _resized(processor, settings)
    if steps not in ("segformer", "detr", "rtdetr") and settings.flag("do_center_crop"):
        crop = _rectangle(settings, "crop_size")
        if size is None and shorter is not None:
            size = crop
        if size != crop:
            rule = "tessgen crops only a picture that was resized by its shorter side, and only once"
            raise settings.refusal("crop_size", f"it differs from size, and {rule}")
    if shorter is not None and size is None:
        raise settings.refusal("size", "with no crop, the tensor's shape then follows each picture's")
    if shorter is not None and size is not None and shorter < max(size):
        key = "crop_pct" if steps == "convnext" else "crop_size"
        raise settings.refusal(key, f"the crop must lie inside a picture whose shorter side is {shorter}")
    _check_padding(processor, settings, size)
    if shorter is None:
        return {"size": size, "fit": "stretch"}
    return {"size": size, "fit": "crop", "shorter": shorter, "center": "floor"}


def _resized(processor: Processor, settings: Settings) -> tuple[Size | None, int | None]:
    """The size that resizing ends with, and the shorter side that it goes by. With neither, any will do."""
    steps, is_detector = processor.steps, processor.steps in ("detr", "rtdetr")
    if not settings.flag("do_resize"):
        if is_detector:
            return None, None
        raise settings.refusal("do_resize", "so the file does not say how a frame gets the tensor's size")
    if steps == "detr" and settings.get("size") is None:
        return None, None
    if steps == "clip" and settings.flag("use_square_size"):
        return (224, 224), None  # whatever the file's size is
    size = _size(settings, "size", steps != "detr" and settings.flag("default_to_square"))
    side = size["shortest_edge"] if len(size) == 1 else None
    if steps == "convnext":
        if side is None:
            raise settings.refusal("size", "ConvNext's processor takes only a shortest_edge")
        return (side, side), settings.scaled(side, "crop_pct") if side < 384 else None
    if steps == "dpt":
        return _of_dpt(settings, size), None
    if "height" in size:
        return (size["height"], size["width"]), None
    if side is None and not is_detector:
        raise settings.refusal("size", "the tensor's shape then follows each picture's")
    return None, None if is_detector else side


def _of_dpt(settings: Settings, size: dict[str, int]) -> Size | None:
    if "height" not in size:
        raise settings.refusal("size", "DPT's processor takes only a height and a width")
    if settings.flag("keep_aspect_ratio"):
        return None
    step = settings.checked("ensure_multiple_of", "a positive integer", is_side)
    if any(2 * (side % step) == step for side in size.values()):
        rule = "size lies halfway between two multiples, and each picture's rounding then picks one"
        raise settings.refusal("ensure_multiple_of", rule)
    height, width = (round(size[key] / step) * step for key in ("height", "width"))
    if not are_sides((height, width), 2):
        raise settings.refusal("ensure_multiple_of", f"it makes the size {height}x{width}")
    return height, width


def _check_padding(processor: Processor, settings: Settings, size: Size | None) -> None:
    """Refuse padding that adds anything to one picture."""
    steps, rule = processor.steps, "tessgen does not pad as this processor does"
    if steps in ("convnext", "beit", "segformer") or not settings.flag("do_pad"):
        return
    if steps == "dpt":
        step = settings.checked("size_divisor", "a positive integer", is_side)
        if any(side % step for side in size or [settings.checked("ensure_multiple_of", "a side", is_side)]):
            raise settings.refusal("size_divisor", rule)
    elif settings.get("pad_size") is not None and _rectangle(settings, "pad_size") != size:
        raise settings.refusal("pad_size", rule)


def _numbers(settings: Settings) -> Stated:
    factor = settings.factor("rescale_factor") if settings.flag("do_rescale") else 1.0
    unit = np.full((3, 1), 1 / factor, np.float32)
    if not settings.flag("do_normalize"):
        return numbers(LEVELS * np.float32(factor), np.zeros_like(unit), unit)
    # transformers folds the factor into these two, in FP32.
    mean, std = (each * unit for each in settings.mean_and_std("image_mean", "image_std"))
    return numbers((LEVELS - mean) / std, mean, std)


# ---- The way out ----


def _answer(model: Settings) -> Stated:
    def test(value: Any) -> bool:
        return isinstance(value, list) and len(value) == 1 and isinstance(value[0], str)

    (name,) = model.checked("architectures", "a list with the name of one class", test)
    name, model_type = name.lower(), model.text("model_type")
    if name.endswith(("forimageclassification", "forimageclassificationwithteacher")):
        names, problem = model.names("id2label"), model.text("problem_type")
        if problem == "regression":
            return {}
        is_sigmoid = problem == "multi_label_classification" or len(names or ()) == 1
        return {"task": "classify", "names": names, "activation": "sigmoid" if is_sigmoid else None}
    if name.endswith("forsemanticsegmentation"):
        return {"task": "labels", "names": model.names("id2label")}
    if name.endswith("fordepthestimation"):
        return {"task": "map"}
    if name.endswith("forobjectdetection"):
        family = model.choice("model_type", FAMILIES, f"tessgen decodes the boxes of {', '.join(FAMILIES)}")
        if model.get("use_focal_loss") is not None and not model.flag("use_focal_loss"):
            raise model.refusal("use_focal_loss", "tessgen decodes this model's scores only as sigmoids")
        return {"task": "detect", "names": model.names("id2label"), "detect": {"family": family}}
    if name.endswith("segmentation"):
        raise model.refusal("architectures", "tessgen does not decode its masks")
    if name.endswith(("model", "modelwithprojection")) and model_type not in _NOT_BACKBONES:
        return {"task": "embed"}
    return {}
