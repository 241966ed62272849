"""Decode each anchor's box and keypoints, by the rules in its family's record."""

from __future__ import annotations

import numpy as np

from tessgen.planning.families import Extent, Family, Point

from .anchors import Anchors
from .functions import F32, Floats, Integers, Pair, activate, canonical, clipped, cos_sin, exp, sigmoid, total


def mean_bins(values: Floats, bins: int) -> Floats:
    """The four values of each box."""
    if bins == 1:
        return values
    values = values.reshape(len(values), 4, bins)
    e = exp(values - values.max(axis=2, keepdims=True))
    indices: Floats = np.arange(bins, dtype=F32)
    return total(e * indices) / total(e)


def upright(family: Family, values: Floats, anchors: Anchors, size: Pair) -> Floats:
    """Rows of (x1, y1, x2, y2)."""
    rule, other = family.box
    first = _points(rule, values[:, :2], anchors)
    if isinstance(other, Point):
        boxes = np.hstack([first, _points(other, values[:, 2:], anchors)])
    else:
        halves = _extents(other, values[:, 2:], anchors) * F32(0.5)
        boxes = np.hstack([first - halves, first + halves])
    return clipped(boxes, F32(0), np.array([*size[::-1]] * 2, F32)) if family.clips else boxes


def oriented(family: Family, values: Floats, angles: Floats, anchors: Anchors) -> Floats:
    """Rows of (cx, cy, w, h, angle)."""
    rule = family.angle
    if rule is None:
        raise ValueError(f"angles are given, but {family.name} has none. Leave them out.")
    (angle,) = activate(angles, rule.activation).T
    angle = (angle + F32(rule.shift) if rule.shift else angle) * F32(rule.gain)  # adding 0 would lose a -0
    cos, sin = cos_sin(angle)
    u, v = ((values[:, 2:] - values[:, :2]) * F32(0.5)).T
    moves = np.column_stack([u * cos - v * sin, u * sin + v * cos])
    centres = ((anchors.cells + F32(family.box[0].shift)) + moves) * anchors.units["cell"]
    return np.column_stack([centres, (values[:, :2] + values[:, 2:]) * anchors.units["cell"], angle])


def around(rows: Floats) -> Floats:
    """The upright box around each oriented one."""
    w, h, angle = rows[:, 2:].T
    cos, sin = cos_sin(angle)
    halves = np.column_stack([abs(w * cos) + abs(h * sin), abs(w * sin) + abs(h * cos)]) * F32(0.5)
    return canonical(np.hstack([rows[:, :2] - halves, rows[:, :2] + halves]))


def keypoints(
    family: Family, values: Floats, shape: Pair | None, anchors: Anchors, chosen: Integers
) -> Floats:
    """The (x, y, visibility) of each keypoint of the `chosen` anchors."""
    if family.keypoint is None:
        raise ValueError(f"keypoints are given, but {family.name} has none. Leave them out.")
    count, each = shape or family.keypoint_shape or (values.shape[1] // 3, 3)
    if each not in (2, 3) or count * each > values.shape[1]:
        raise ValueError(
            f"keypoint_shape is {(count, each)}; it must be (K, 2 or 3), within {values.shape[1]} channels."
        )
    points = values[chosen, : count * each].reshape(len(chosen), count, each)
    places = _points(family.keypoint, points[..., :2], anchors, chosen[:, None])
    seen = sigmoid(points[..., 2]) if each == 3 else np.ones(points.shape[:2], F32)
    return canonical(np.dstack([places, seen]))


def _points(rule: Point, values: Floats, anchors: Anchors, rows: Integers | slice = slice(None)) -> Floats:
    units = anchors.units[rule.unit][rows]
    if rule.unit == "cell":
        return (values * F32(rule.gain) + (anchors.cells[rows] + F32(rule.shift))) * units
    if rule.unit == "prior":
        return anchors.centres[rows] + (values * F32(rule.gain)) * units
    return values * units


def _extents(rule: Extent, values: Floats, anchors: Anchors) -> Floats:
    values = values * F32(rule.gain)
    curved = exp(values) if rule.curve == "exp" else values * values if rule.curve == "square" else values
    return curved * anchors.units[rule.unit]
