"""Refuse heads that have a family's shapes, where their ranges or their counts show another meaning."""

import math

from tessgen.planning.detection import field_or_flag
from tessgen.planning.families import Family
from tessrun.contents.packs import HeadRecord
from tessrun.errors import AdmissionError
from tessrun.frames.placement import Size

from .roles import Asked, Output, Roles

_USUAL_ANCHORS = 2, 3, 6  # in a cell of a face detector, of YOLOv5 and of an SSD
_COCO_IN_YOLOV5 = 3 * 85  # channels
_Ranges = dict[Output, tuple[float, float]]


def check(found: Roles, asked: Asked, heads: list[HeadRecord], size: Size) -> None:
    family, first = asked.family, found.levels[0]
    ranges = {
        role: {level[role]: heads[level[role].number].tensor.range for level in found.levels}
        for role in first
    }
    if family.has_distances and found.counts.bins == 1:
        _check_distances(ranges["boxes"], size)
    if family.box[0].unit == "pixel":
        _check_pixels(ranges["boxes"], size)
    if family.bins > 1 and not asked.detect.bins:
        _check_bins(found, ranges["boxes"])
    if "angles" in first and family.angle and family.angle.activation == "sigmoid":
        _check_angles(ranges["angles"], family)
    if (first["boxes"].channels, asked.per_cell) == (_COCO_IN_YOLOV5, 1) and not asked.told:
        raise AdmissionError(
            f"the head {first['boxes'].name!r} has 255 channels, as a YOLOv5 for COCO has: 3 anchors of 85. "
            f"If it is a {family.name} of 250 classes, name its heads {field_or_flag('scores')}."
        )


def _check_distances(boxes: _Ranges, size: Size) -> None:
    """Distances are in cells. The range of INT8 codes shows boxes that are in other units."""
    for output, (_, greatest) in boxes.items():
        in_pixels = max(4 * max(output.grid), max(size) / 4, 32) < greatest < math.inf
        if in_pixels or max(high for _, high in boxes.values()) <= 1.5:
            raise AdmissionError(
                f"the head {output.name!r} reaches {greatest:.4g}, on a grid of {output.grid[0]}x"
                f"{output.grid[1]}. So it holds no distances in cells, but boxes in "
                + (
                    "pixels. If those are a centre, a width and a height, the family is yolo_decoded. Or cut "
                    if in_pixels
                    else "fractions of the image. Cut "
                )
                + "the model before it decodes its boxes, and compile it again."
            )


def _check_pixels(boxes: _Ranges, size: Size) -> None:
    if (greatest := max(high for _, high in boxes.values())) <= max(size) / 4:
        raise AdmissionError(
            f"its heads of boxes reach only {greatest:.4g}, in an image of {size[0]}x{size[1]}. So they hold "
            "no boxes in pixels. Name the family that the model was trained as."
        )


def _check_bins(found: Roles, boxes: _Ranges) -> None:
    (head, (_, greatest)), counts = next(iter(boxes.items())), found.counts
    if counts.bins == 1 and math.isinf(greatest):
        doubt = "distances in cells, or boxes that are already decoded to pixels, as in yolo_decoded"
    elif counts.bins == 1 and {"keypoints", "angles"} & set(counts.roles):
        doubt = "the boxes of yolo26, whose keypoints and angles have other formulas"
    elif counts.bins in _USUAL_ANCHORS and counts.classes % counts.bins == 0:
        doubt = f"{counts.bins} bins for each side, or the boxes of {counts.bins} anchors in another family"
    else:
        return
    raise AdmissionError(
        f"the head {head.name!r} has {head.channels} channels. They may be {doubt}. If it is a yolov8 with "
        f"bins={counts.bins}, say so {field_or_flag('bins')}."
    )


def _check_angles(angles: _Ranges, family: Family) -> None:
    """An angle of zero has the logit -1.1. Decoded angles run from -0.79 to 2.36."""
    lows, highs = zip(*angles.values(), strict=True)
    if min(lows) > -0.9 and max(highs) < 2.5:
        raise AdmissionError(
            f"its heads of angles range from {min(lows):.3g} to {max(highs):.3g}, so they hold no logits, "
            f"which {family.name} has. Cut the model before the angles' sigmoid, and compile it again."
        )
