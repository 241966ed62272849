"""Read the metadata of an ONNX file that Ultralytics exported, as its predictors do."""

import ast
import re
from pathlib import Path
from typing import Any

from tessrun.errors import AdmissionError
from tessrun.files import limits
from tessrun.recipe import Recipe

from .settings import WAY_OUT, Settings, Stated, are_sides, is_side

_MOST_BYTES = 2 << 30  # protobuf's own limit
_LITERALS = ("names", "imgsz", "kpt_shape", "end2end", "channels")
_TASKS = ("detect", "segment", "pose", "obb", "classify")
# The classes of head that we decode, and the family of each. Detect and Segment serve both.
_HEADS = {
    **dict.fromkeys(("", "detect", "segment"), None),
    **dict.fromkeys(("pose", "obb", "v10detect"), "yolov8"),
    **dict.fromkeys(("segment26", "pose26", "obb26"), "yolo26"),
}
_DESCRIPTIONS = {"yolov8": r"ultralytics yolo(v[35689]|v?1[012])(?!\d)", "yolo26": r"ultralytics yolov?26"}
_BINS = re.compile(r"(^|[./])dfl[./]")  # the layer that makes one distance of a box's bins


def read(path: Path) -> Recipe:
    model = _loaded(path)
    settings = _metadata(model)
    if not {"task", "names"} <= settings.values.keys():
        raise AdmissionError(f"its metadata lacks the task and names that Ultralytics exports. {WAY_OUT}")
    task = settings.choice("task", {each: each for each in _TASKS}, f"tessgen reads {', '.join(_TASKS)}")
    settings.check_colours("channels")
    size = settings.checked("imgsz", "a height and a width", lambda x: is_side(x) or are_sides(x, 2))
    size = (size, size) if is_side(size) else size
    stated: Stated = {"order": "rgb", "mean": 0, "std": 255, "center": True, "names": settings.names("names")}
    if task == "classify":
        fit: Stated = {"fit": "crop", "shorter": size[0]} if size[0] == size[1] else {"fit": "stretch"}
        # The exported network ends in a softmax.
        return Recipe(size=size, resize="pillow_bilinear", task=task, activation="none", **fit, **stated)

    is_end_to_end = _is_end_to_end(settings, model.graph)
    detect: Stated = {"family": _family(settings, model.graph, is_end_to_end)}
    if task == "pose":
        rule = "the number of points, and 2 or 3"
        detect["keypoint_shape"] = settings.checked(
            "kpt_shape", rule, lambda x: are_sides(x, 2) and 1 < x[1] < 4
        )
    sides = [side for image in model.graph.input[:1] for side in image.type.tensor_type.shape.dim[2:]]
    return Recipe(
        size=None if any(side.dim_param for side in sides) else size,
        resize="linear",
        fit="letterbox",
        fill=114,
        task="detect",
        detect=detect,
        iou=1 if is_end_to_end else None,
        **stated,
    )


def _loaded(path: Path) -> Any:
    """Without any weights that it keeps in other files."""
    try:
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise AdmissionError(
            "reading an ONNX file needs the extra onnx. Run pip install 'tessgen[onnx]', or write a recipe "
            "file."
        ) from None
    limits.check_size(path.stat().st_size, _MOST_BYTES)
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise AdmissionError("it is not a valid ONNX file. Export or download it again.") from None


def _metadata(model: Any) -> Settings:
    texts = Settings({str(each.key): each.value for each in model.metadata_props}, "the metadata")
    values = dict(texts.values)
    for key in (key for key in _LITERALS if key in values):
        if len(values[key]) > limits.SPEC_BYTES:
            raise texts.refusal(key, f"it may have up to {limits.SPEC_BYTES} characters")
        try:
            values[key] = ast.literal_eval(values[key].capitalize() if key == "end2end" else values[key])
        except (ValueError, TypeError, SyntaxError, OverflowError, MemoryError, RecursionError):
            raise texts.refusal(key, "it must be a Python literal, as Ultralytics writes it") from None
    return Settings(values, texts.where)


def _is_yolov10(settings: Settings) -> bool:
    return settings.text("description").startswith("ultralytics yolov10")


def _is_end_to_end(settings: Settings, graph: Any) -> bool:
    """Whether the network picks its own boxes, with no suppression. Older files do not say."""
    if "end2end" in settings.values:
        return settings.flag("end2end")
    operators = {node.op_type for node in graph.node}
    return _is_yolov10(settings) or ("TopK" in operators and "NonMaxSuppression" not in operators)


def _family(settings: Settings, graph: Any, is_end_to_end: bool) -> str:
    """All that tells must agree. The layer of bins may have been cut off, so its absence tells nothing."""
    description = settings.text("description")
    if re.match("ultralytics (rt-?detr|yolo_?nas|yoloe|\\S*world)", description):
        raise settings.refusal("description", "tessgen does not decode that model's head")
    rule = "tessgen decodes the heads Detect, Segment, Pose and OBB, and those of YOLOv10 and YOLO26"
    told = {family for family, pattern in _DESCRIPTIONS.items() if re.match(pattern, description)}
    if by_head := settings.over({"head": ""}).choice("head", _HEADS, rule):
        told.add(by_head)
    if any(_BINS.search(str(each.name)) for part in (graph.node, graph.initializer) for each in part):
        told.add("yolov8")
    if not told and is_end_to_end and "end2end" in settings.values:
        return "yolo26"  # only YOLOv10 is so too, and its bins would be refused as YOLO26's distances
    if len(told) != 1:
        raise settings.refusal(
            "description",
            "with the graph, it does not settle whether the heads are YOLOv8's or YOLO26's",
            'Write a recipe file with base = "yolov8" or base = "yolo26".',
        )
    return told.pop()
