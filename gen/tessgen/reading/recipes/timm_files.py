"""Read timm's config.json, as its transform for evaluation does."""

import numpy as np

from tessrun.recipe import Recipe

from .settings import IMAGENET_MEAN, IMAGENET_STD, LEVELS, Settings, Stated, are_sides, is_side, numbers

_DEFAULTS = {
    "input_size": (3, 224, 224),
    "interpolation": "bicubic",
    "crop_pct": 0.875,
    "crop_mode": "center",
    "mean": IMAGENET_MEAN,
    "std": IMAGENET_STD,
    "num_classes": 1000,
}
_FILTERS = {"bilinear": "pillow_bilinear", "bicubic": "pillow_bicubic"}
_FITS = {"center": "crop", "squash": "stretch", "border": "letterbox"}


def describes(file: Settings) -> bool:
    """Older files have their settings at the top."""
    return "pretrained_cfg" in file.values or {"architecture", "input_size"} <= file.values.keys()


def read(file: Settings) -> Recipe:
    nested, arguments = file.table("pretrained_cfg"), file.table("model_args") or Settings({}, file.where)
    if nested is None and "pretrained_cfg" in file.values:
        raise file.refusal("pretrained_cfg", "it must say how a picture becomes the input")
    own = _stated(nested or file) | _stated(file, "num_classes", "label_names")
    if nested is None and "labels" in own:
        own["label_names"] = own["labels"]
    settings = Settings(own | _stated(arguments, "num_classes"), file.where).over(_DEFAULTS)

    mean, std = settings.mean_and_std("mean", "std")
    most = np.float32(255)
    table = ((LEVELS / most - mean) / std).astype(np.float32)
    return Recipe(
        resize=settings.choice("interpolation", _FILTERS, "tessgen has Pillow's bilinear and bicubic"),
        order="rgb",
        **_geometry(settings, _size(settings, arguments)),
        **numbers(table, mean * most, std * most),
        **_answer(settings, file),
    )


def _stated(settings: Settings, *keys: str) -> Stated:
    """Those keys, or all, without any that are null."""
    return {key: settings.get(key) for key in keys or settings.values if settings.get(key) is not None}


def _size(settings: Settings, arguments: Settings) -> tuple[int, int]:
    arguments.check_colours("in_chans")
    rule = "3 channels, a height and a width"
    _, height, width = settings.checked("input_size", rule, lambda x: are_sides(x, 3) and x[0] == 3)
    takes_any = arguments.flag("dynamic_img_size") or arguments.flag("use_naflex")
    takes_any |= arguments.get("strict_img_size") is False
    if arguments.get("img_size") is None or takes_any or not settings.flag("fixed_input_size"):
        return height, width
    size = arguments.checked("img_size", "one side or two", lambda x: is_side(x) or are_sides(x, 2))
    return (size, size) if is_side(size) else (size[0], size[1])


def _geometry(settings: Settings, size: tuple[int, int]) -> Stated:
    fit = settings.choice("crop_mode", _FITS, f"timm has {', '.join(_FITS)}")
    resized = tuple(settings.scaled(side, "crop_pct") for side in size)
    stated = {"size": size, "fit": fit, "center": True, "fill": 0}
    if fit == "crop":
        if resized[0] != resized[1]:
            raise settings.refusal("input_size", "tessgen crops the centre as timm does only for a square")
        return stated | {"shorter": resized[0]}
    if resized != size:
        mode = settings.text("crop_mode")
        raise settings.refusal("crop_pct", f"with the crop_mode {mode}, tessgen reproduces only 1")
    if fit == "letterbox":
        fill = [round(255 * each) for each in np.broadcast_to(settings.get("mean"), 3).tolist()]
        if min(fill) < 0 or max(fill) > 255:
            raise settings.refusal("mean", "it is the colour of the border, so it must be from 0 to 1")
        return stated | {"fill": fill}
    return stated


def _answer(settings: Settings, file: Settings) -> Stated:
    count = settings.checked("num_classes", "an integer from 0", lambda x: type(x) is int and x >= 0)
    if not count:
        return {"task": "embed"}
    names = settings.names("label_names")
    if names and len(names) != count:
        raise settings.refusal("num_classes", f"label_names has {len(names)} names, and they must agree")
    problem = file.text("problem_type")  # transformers adds it when it trains one of these models
    if problem == "regression":
        return {}
    is_sigmoid = problem == "multi_label_classification" or count == 1
    classes = {"names": names} if names else {"classes": count}
    return {"task": "classify", **classes, "activation": "sigmoid" if is_sigmoid else None}
