"""Say in which placement a box shows, and take it from the image into that placement's frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .functions import F32, Flags, Floats, Integers, Pair, canonical, clipped

Placement = tuple[Sequence[int], Sequence[int], Pair]  # the source, the target, and the frame's size


def shows(boxes: Floats, placements: Sequence[Placement], image: Pair | None) -> Flags:
    """For each placement, which boxes show in it."""
    shown = np.empty((len(placements), len(boxes)), np.bool_)
    for row, placement in zip(shown, placements, strict=True):
        first, second = mapped(boxes[:, :2], placement), mapped(boxes[:, 2:], placement)
        least, most = _edges(placement, image)
        row[:] = ~((second <= least) | (first >= most) | (least >= most)).any(axis=1)
    return shown


def owners(boxes: Floats, placements: Sequence[Placement], image: Pair | None) -> Integers:
    """For each box, the first of the nearest placements in which it shows, or -1."""
    centres = (boxes[:, :2] + boxes[:, 2:]) * F32(0.5)
    targets = np.array([target for _, target, _ in placements], F32)[:, None]
    before, after = targets[..., :2] - centres, centres - targets[..., 2:]
    gaps = np.where(before > 0, before, np.where(after > 0, after, F32(0)))
    distances = gaps[..., 0] * gaps[..., 0] + gaps[..., 1] * gaps[..., 1]
    shown = shows(boxes, placements, image)
    nearest = shown & (distances == distances.min(axis=0, where=shown, initial=np.inf))
    return np.where(nearest.any(axis=0), nearest.argmax(axis=0), -1)


def mapped(points: Floats, placement: Placement) -> Floats:
    """Pairs of (x, y), taken from the image into a placement's frame."""
    source, target = (np.reshape(rectangle, (2, 2)) for rectangle in placement[:2])
    gain = (source[1] - source[0]).astype(F32) / (target[1] - target[0]).astype(F32)
    return canonical((points - target[0].astype(F32)) * gain + source[0].astype(F32))


def mapped_upright(boxes: Floats, placement: Placement, image: Pair | None) -> Floats:
    return clipped(mapped(boxes.reshape(-1, 2, 2), placement), *_edges(placement, image)).reshape(-1, 4)


def mapped_oriented(rows: Floats, placement: Placement) -> Floats:
    source, target, _ = placement
    sides = [int(rectangle[i + 2] - rectangle[i]) for rectangle in (source, target) for i in (0, 1)]
    source_width, source_height, width, height = sides
    if abs(source_width * height - source_height * width) > max(sides):
        raise ValueError(
            f"the placement of {source} at {target} stretches; oriented boxes need one scale for both axes. "
            "Use a letterbox or a crop."
        )
    gain = F32(source_height) / F32(height) if height > width else F32(source_width) / F32(width)
    return canonical(np.hstack([mapped(rows[:, :2], placement), rows[:, 2:4] * gain, rows[:, 4:]]))


def _edges(placement: Placement, image: Pair | None) -> Floats:
    """The least (x, y) and the most that a box may have in a placement's frame."""
    source, target, size = placement
    edges: Floats = np.reshape(source, (2, 2)).clip(0, size[::-1]).astype(F32)
    if image is None:
        if min(target) < 0:
            raise ValueError(f"the target {target} leaves the image; give the image's size.")
        return edges
    corners = np.array([(0, 0), image[::-1]])
    shown = mapped(corners.astype(F32), placement)
    edges[0] = np.where(target[:2] < corners[0], shown[0].clip(*edges), edges[0])
    edges[1] = np.where(target[2:] > corners[1], shown[1].clip(*edges), edges[1])
    return edges
