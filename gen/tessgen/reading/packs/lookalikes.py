"""Refuse heads that have a family's shapes, where their ranges or their counts show another meaning."""

import math

from tessgen.planning.detection import field_or_flag
from tessgen.planning.families import Family
from tessrun.contents.packs import HeadRecord
from tessrun.errors import AdmissionError
from tessrun.frames.placement import Size

from .roles import Asked, Output, Roles

_USUAL_ANCHORS = 2, 3, 6  # in a cell of a face detector, of YOLOv5 and of an SSD
_Ranges = dict[Output, tuple[float, float]]


def check(found: Roles, asked: Asked, heads: list[HeadRecord], size: Size) -> None:
    family, first = asked.family, found.levels[0]
    ranges = {
        role: {level[role]: heads[level[role].number].tensor.range for level in found.levels}
        for role in first
    }
    if family.has_distances and found.counts.bins == 1:
        _check_distances(ranges["boxes"], size)
    elif family.box[0].unit == "cell" and not family.has_distances:
        _check_offsets(ranges["boxes"], size)
    elif family.box[0].unit == "pixel":
        _check_pixels(ranges["boxes"], size, None if asked.detect.scores else first["scores"])
    if family.bins > 1 and not asked.detect.bins:
        _check_bins(found, ranges["boxes"])
    if "angles" in first and family.angle and family.angle.activation == "sigmoid":
        _check_angles(ranges["angles"], family)
    each, spare = divmod(first["boxes"].channels, 3)
    if found.counts.has_one_head and family.per_cell == 1 and each > 5 and not spare and not asked.told:
        raise AdmissionError(
            f"the head {first['boxes'].name!r} has {3 * each} channels, which may also be a YOLOv5's 3 "
            f"anchors of {each}. If it is a {family.name}, name its heads {field_or_flag('scores')}."
        )


def _check_offsets(boxes: _Ranges, size: Size) -> None:
    if max(max(size) / 4, 32) < (greatest := max(high for _, high in boxes.values())) < math.inf:
        raise AdmissionError(
            f"its heads of boxes reach {greatest:.4g}, so they hold pixels, and no offsets from a cell. Cut "
            "the model before it decodes its boxes, and compile it again."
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


def _check_pixels(boxes: _Ranges, size: Size, scores: Output | None) -> None:
    if (greatest := max(high for _, high in boxes.values())) <= max(size) / 4:
        raise AdmissionError(
            f"its heads of boxes reach only {greatest:.4g}, in an image of {size[0]}x{size[1]}. So they hold "
            "no boxes in pixels. Name the family that the model was trained as."
        )
    if math.isinf(greatest) and scores and "logit" in scores.short_name:
        raise AdmissionError(
            f"the head {scores.name!r} is named for logits, as beside distances in cells. If its boxes are "
            f"in pixels all the same, name its heads of scores {field_or_flag('scores')}."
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
