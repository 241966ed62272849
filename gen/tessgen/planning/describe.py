"""Say in words what a plan does."""

from typing import Any

from tessrun.frames.formats import FORMATS

from .detection import Detector
from .floats import float32_text, nearest_float32
from .operations import Dequantizing, PixelOperation, Quantizing, Tess
from .pixels import AUTO, HD_MATRIX, MOST_SD_ROWS, SD_MATRIX, Pixels
from .plan import Plan


def request(plan: Plan) -> str:
    """`QuantTess, float32[1,640,640,3] -> int8 in compact tiles of 32x128x3`."""
    shape = f"[{','.join(map(str, plan.input.shape))}]"
    origin = f" from {plan.origin}" if plan.is_slice else ""
    return f"{type(plan.op).__name__}, {plan.input} -> {str(plan.output).replace(shape, '', 1)}{origin}"


def numbers(plan: Plan) -> str:
    """`multiplier 255.12, zero point -128, nearest even`, or nothing for an operation without numbers."""
    op, factor = plan.op, float32_text(plan.parameters.factor_bits)
    words = [_pixels(op.pixels)] if isinstance(op, PixelOperation) else []
    if isinstance(op, Quantizing):
        words.append(f"multiplier {factor}, zero point {op.zero_point}, {op.rounding.replace('_', ' ')}")
    if words:
        return "; ".join(words)
    if isinstance(op, Dequantizing):
        return f"scale {factor}, zero point {op.zero_point}"
    return f"pad value {op.pad_value}" if isinstance(op, Tess) and op.pad_value is not None else ""


def _pixels(pixels: Pixels) -> str:
    def listed(numbers: Any) -> str:
        texts = [float32_text(nearest_float32(number) or 0) for number in numbers]
        return texts[0] if len(set(texts)) == 1 else f"({', '.join(texts)})"

    order = f", channel order {pixels.channel_order}" if pixels.channel_order else ""
    matrix = (
        f"{SD_MATRIX}, or {HD_MATRIX} past {MOST_SD_ROWS} rows" if pixels.matrix == AUTO else pixels.matrix
    )
    matrix = f" by {matrix}" if pixels.format and FORMATS[pixels.format].is_yuv else ""
    format = f", from {pixels.format}{matrix}" if pixels.format else ""
    resize = f", {pixels.resize} resizing" if pixels.format or pixels.resize != Pixels.resize else ""
    values = "given values" if pixels.values else f"mean {listed(pixels.mean)}, std {listed(pixels.std)}"
    return values + order + format + resize


def printable(name: str) -> str:
    """A name from a file, without the characters that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)


def counted(count: int, noun: str) -> str:
    """`1 tile`, `2 classes`."""
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def detector(plan: Detector) -> str:
    """`yolov8 for 640x640: 8400 anchors in 3 levels, 80 classes`."""
    parts = [
        f"{plan.anchors} queries"
        if plan.family.has_queries
        else f"{counted(plan.anchors, 'anchor')} in {counted(len(plan.levels), 'level')}",
        counted(plan.classes, "class") + (" with the background" if plan.family.background else ""),
        counted(plan.bins, "bin") if plan.bins != plan.family.bins else None,
        "oriented boxes" if plan.is_oriented else None,
        counted(plan.keypoints, "keypoint") if plan.keypoints else None,
        f"masks of {plan.mask_shape[0]}x{plan.mask_shape[1]}" if plan.mask_shape else None,
        f"{plan.priors if isinstance(plan.priors, str) else 'its own'} priors" if plan.priors else None,
        "class-major" if plan.order == "class_major" else None,
    ]
    return f"{plan.family.name} for {plan.size[0]}x{plan.size[1]}: {', '.join(filter(None, parts))}"
