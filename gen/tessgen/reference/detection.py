"""Turn one sample's heads into boxes, keypoints and masks, by the steps of docs/detection-arithmetic.md.

Sizes are (height, width). Rectangles are (left, top, right, bottom). Heads are (rows, columns, channels), and
come in lists that start at the finest level.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tessgen.planning.families import FAMILIES, Curve, Family, Point

F32 = np.float32
Floats = NDArray[np.float32]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Pair = Sequence[int]
Placement = tuple[Sequence[int], Sequence[int], Pair]  # the source, the target, and the frame's size

_PUBLISHERS_IOU = {"tensorflow": 0.6, "torchvision": 0.55}  # for an SSD, by whose priors it has
_NAN = np.uint32(0x7FC00000).view(F32)
_LANES = 16
_BLOCK = 1024  # candidates that are compared with the kept boxes at once


class Found(NamedTuple):
    """Detections in order of falling score."""

    boxes: Floats
    scores: Floats
    classes: NDArray[np.int32]
    anchors: NDArray[np.int32]
    keypoints: Floats | None
    masks: Flags | None


def detect(
    family: str | Family,
    size: Pair,
    boxes: Sequence[Floats],
    scores: Sequence[Floats],
    *,
    activation: str | Sequence[str],
    keypoints: Sequence[Floats] | None = None,
    coefficients: Sequence[Floats] | None = None,
    prototypes: Floats | None = None,
    exact: tuple[Sequence[Integers], Integers] | None = None,
    priors: str | Floats | None = None,
    offsets: str = "xy",
    strides: Sequence[float] | None = None,
    placements: Sequence[Placement] | None = None,
    threshold: float = 0.25,
    iou: float | None = None,
    limit: int = 300,
    classes: Collection[int] | None = None,
    agnostic: bool = False,
) -> Found:
    """The detections of one sample, in the pixels of an input of `size`.

    `activation` is one name, or one for each level. `exact` takes the place of `coefficients` and
    `prototypes` where all of them are INT8: it holds their codes minus their zero points. An SSD's `priors`
    are `"tensorflow"`, `"torchvision"`, or a row of (x, y, width, height) in pixels for each anchor.
    `strides` has one number for each level of a YOLO. With `placements`, which are those of this sample, a
    box that shows in none of them is no candidate.
    """
    if isinstance(family, str):
        _check_choice("family", family, FAMILIES)
        family = FAMILIES[family]
    _check_choice("offsets", offsets, ("xy", "yx"))
    activations = [activation] * len(scores) if isinstance(activation, str) else activation
    counts = [head.size // (4 * family.bins) for head in boxes]
    grids = [head.shape[:2] for head in boxes]
    if iou is None:
        iou = _PUBLISHERS_IOU.get(priors, family.iou) if isinstance(priors, str) else family.iou

    def by_anchor(heads: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return [head.reshape(count, -1) for head, count in zip(heads, counts, strict=True)]

    with np.errstate(all="ignore"):
        raw = np.concatenate(by_anchor(boxes))
        if family.has_priors:
            rows = _prior_rows(priors, size, grids, len(raw))
            origins, units = rows[:, :2], rows[:, 2:]
        else:
            origins = np.concatenate([_cells(grid) for grid in grids])
            units = _strides(size, grids, strides).repeat(counts)[:, None]
        raw = _mean_bins(raw) if family.bins > 1 else raw
        corners = _boxes(family, raw if offsets == "xy" else raw[:, [1, 0, 3, 2]], origins, units, size)

        values = by_anchor(scores)
        chances = np.concatenate([_activate(*level) for level in zip(values, activations, strict=True)])
        eligible = _eligible(family, np.concatenate(values), classes) & ~_has_nan(corners)
        if placements is not None:
            eligible &= _shows(corners, placements, size).T.any(axis=1, keepdims=True)
        anchors, labels = np.nonzero(eligible & (chances > F32(threshold)))
        order = np.argsort(-chances[anchors, labels], kind="stable")
        if iou < 1:
            groups = np.zeros_like(labels) if agnostic else labels
            order = order[_suppress(corners[anchors[order]], groups[order], F32(iou), limit)]
        anchors, labels = anchors[order[:limit]], labels[order[:limit]]

        points = masks = None
        if keypoints is not None:
            triples = np.concatenate(by_anchor(keypoints)).reshape(len(raw), -1, 3)
            points = _keypoints(family, triples[anchors], origins[anchors, None], units[anchors, None])
        weights, basis = (coefficients, prototypes) if exact is None else exact
        if weights is not None and basis is not None:
            masks = _masks(corners[anchors], np.concatenate(by_anchor(weights))[anchors], basis, size)
    numbers = labels.astype(np.int32), anchors.astype(np.int32)
    return Found(corners[anchors], chances[anchors, labels], *numbers, points, masks)


def priors(name_or_rows: str | ArrayLike, size: Pair, grids: Sequence[Pair]) -> Floats:
    """Each SSD anchor's (x, y, width, height) in pixels, for levels whose sizes are `grids`.

    Give `"tensorflow"`, `"torchvision"`, or such rows in fractions of the image.
    """
    height, width = size
    if not isinstance(name_or_rows, str):
        rows: Floats = (np.asarray(name_or_rows, np.float64) * (width, height, width, height)).astype(F32)
        return rows
    _check_choice("priors", name_or_rows, _PUBLISHERS_IOU)
    if len(grids) < 2:
        raise ValueError(f"grids is {grids!r}; built-in priors need two levels or more. Give your own rows.")
    scales = [0.2 + 0.75 * k / (len(grids) - 1) for k in range(len(grids))] + [1.0]
    levels = []
    for k, grid in enumerate(grids):
        s, t = scales[k], math.sqrt(scales[k] * scales[k + 1])
        if name_or_rows == "torchvision":
            shapes = [(s, 1.0), (t, 1.0), (s, 2.0), (s, 1 / 2), (s, 3.0), (s, 1 / 3)]
        elif k == 0:
            shapes = [(0.1, 1.0), (s, 2.0), (s, 0.5)]
        else:
            shapes = [(s, 1.0), (s, 2.0), (s, 0.5), (s, 3.0), (s, 0.3333), (t, 1.0)]
        sides = np.array([(scale * math.sqrt(ratio), scale / math.sqrt(ratio)) for scale, ratio in shapes])
        sides = np.minimum(sides, 1) * (width, height) if name_or_rows == "torchvision" else sides * min(size)
        cells = _cells(grid)
        centres = ((cells + F32(0.5)) * _ratio(size, grid)).repeat(len(sides), axis=0)
        levels.append(np.hstack([centres, np.tile(sides.astype(F32), (len(cells), 1))]))
    return np.concatenate(levels)


def to_frames(found: Found, placements: Sequence[Placement], size: Pair | None = None) -> list[Found]:
    """For each placement of a sample, its detections in the pixels of its frame.

    A detection belongs to the nearest placement in which it shows. One that shows in none is left out.
    Give the image's `size` if a target leaves the image.
    """
    if not placements:
        return []
    with np.errstate(all="ignore"):
        centres = (found.boxes[:, :2] + found.boxes[:, 2:]) * F32(0.5)
        targets = np.array([target for _, target, _ in placements], F32)[:, None]
        before, after = targets[..., :2] - centres, centres - targets[..., 2:]
        gaps = np.where(before > 0, before, np.where(after > 0, after, F32(0)))
        distances = gaps[..., 0] * gaps[..., 0] + gaps[..., 1] * gaps[..., 1]
        shows = _shows(found.boxes, placements, size)
        nearest = shows & (distances == distances.min(axis=0, where=shows, initial=np.inf))
        owners = np.where(nearest.any(axis=0), nearest.argmax(axis=0), -1)
        return [_to_frame(found, owners == index, place, size) for index, place in enumerate(placements)]


def exp(x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        n = (x * F32(1.44269504) + F32(12582912)) - F32(12582912)
        r = (x - n * F32(0.693359375)) + n * F32(0.000212194440)
        p = np.full_like(x, 1 / 720)
        for c in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1):
            p = p * r + F32(c)
        return np.where(x < -87, F32(0), np.where(x > 88, F32(np.inf), np.ldexp(p, n.astype(np.int32))))


def _sigmoid(x: Floats) -> Floats:
    return F32(1) / (F32(1) + exp(-x))


def _sum(x: Floats) -> Floats:
    """The sum along the last axis, in the defined order."""
    lanes = np.zeros((*x.shape[:-1], _LANES), F32)
    for start in range(0, x.shape[-1], _LANES):
        part = x[..., start : start + _LANES]
        lanes[..., : part.shape[-1]] += part
    for half in (8, 4, 2, 1):
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]


def _activate(values: Floats, activation: str) -> Floats:
    _check_choice("activation", activation, ("none", "sigmoid", "softmax"))
    if activation == "softmax":
        e = exp(values - values.max(axis=1, keepdims=True))
        return e / _sum(e)[:, None]
    return _sigmoid(values) if activation == "sigmoid" else values


def _eligible(family: Family, values: Floats, classes: Collection[int] | None) -> Flags:
    """Which classes of which anchors are candidates, if their scores and boxes allow."""
    labels = np.arange(values.shape[1])
    eligible = np.ones(values.shape, np.bool_)
    if not family.every_class:
        eligible &= (labels == values.argmax(axis=1)[:, None]) & ~_has_nan(values)
    eligible &= labels >= family.first_class
    if classes is not None:
        eligible &= np.isin(labels, list(classes))
    return eligible


def _cells(grid: Pair) -> Floats:
    """The (x, y) of each cell of a level."""
    y, x = np.indices(grid).reshape(2, -1)
    return np.stack([x, y], axis=1).astype(F32)


def _strides(size: Pair, grids: Sequence[Pair], given: Sequence[float] | None) -> Floats:
    """The stride of each level of a YOLO."""
    if given is not None:
        if len(given) != len(grids):
            raise ValueError(
                f"strides is {given!r}; it must have one number for each of {len(grids)} levels."
            )
        return np.array(given, F32)
    powers = [_power_of_two(size, grid) for grid in grids]
    if None in powers:
        grid = grids[powers.index(None)]
        raise ValueError(f"no power of two takes a size of {tuple(size)} to a grid of {grid}. Give strides.")
    return np.array(powers, F32)


def _power_of_two(size: Pair, grid: Pair) -> int | None:
    """The least of 1, 2, 4 and so on by which `size` divides to `grid`, rounding up."""
    powers = (2**n for n in range(int(max(size)).bit_length() + 1))
    return next((s for s in powers if [math.ceil(side / s) for side in size] == list(grid)), None)


def _ratio(size: Pair, other: Sequence[int]) -> Floats:
    """One size over another, as (x, y)."""
    return np.array([F32(size[axis]) / F32(other[axis]) for axis in (1, 0)], F32)


def _mean_bins(raw: Floats) -> Floats:
    bins = raw.reshape(-1, 4, 16)
    e = exp(bins - bins.max(axis=2, keepdims=True))
    indices: Floats = np.arange(16, dtype=F32)
    return _sum(e * indices) / _sum(e)


def _prior_rows(whose: str | Floats | None, size: Pair, grids: Sequence[Pair], count: int) -> Floats:
    rows = priors(whose, size, grids) if isinstance(whose, str) else whose
    if rows is None or rows.shape != (count, 4):
        raise ValueError(f"priors has shape {getattr(rows, 'shape', None)}; it must have {(count, 4)}.")
    return rows


def _curved(curve: Curve, values: Floats) -> Floats:
    return values if curve == "none" else exp(values) if curve == "exp" else _sigmoid(values)


def _points(family: Family, rule: Point, values: Floats, origins: Floats, units: Floats) -> Floats:
    """`origins` and `units` are cells and strides, or the centres and the sizes of priors."""
    moves = _curved(rule.curve, values) * F32(rule.gain)
    return origins + moves * units if family.has_priors else (moves + (origins + F32(rule.shift))) * units


def _boxes(family: Family, values: Floats, origins: Floats, units: Floats, size: Pair) -> Floats:
    rule, other = family.box
    first = _points(family, rule, values[:, :2], origins, units)
    if isinstance(other, Point):
        corners = np.stack([first, _points(family, other, values[:, 2:], origins, units)], axis=1)
    else:
        halves = (_curved(other.curve, values[:, 2:] * F32(other.gain)) * units) * F32(0.5)
        corners = np.stack([first - halves, first + halves], axis=1)
    if family.clips:
        return _clipped(corners, np.zeros(2, F32), np.array(size[::-1], F32))
    return corners.reshape(-1, 4)


def _suppress(boxes: Floats, groups: Integers, iou: np.float32, limit: int) -> list[int]:
    """The first `limit` boxes that overlap no kept box of their group."""

    def clear_of(kept: list[int], rest: Integers) -> Integers:
        same = groups[kept, None] == groups[rest]
        dropped = (same & _overlap(boxes[kept].T[..., None], boxes[rest].T, iou)).any(axis=0)
        return np.compress(~dropped, rest)

    kept: list[int] = []
    for start in range(0, len(boxes), _BLOCK):
        rest = clear_of(kept, np.arange(start, min(start + _BLOCK, len(boxes))))
        while len(rest):
            if len(kept) == limit:
                return kept
            kept.append(int(rest[0]))
            rest = clear_of(kept[-1:], rest[1:])
    return kept


def _overlap(a: Floats, b: Floats, iou: np.float32) -> Flags:
    """Whether boxes overlap. Their coordinates lie along the first axis."""
    w, h = (np.minimum(a[i + 2], b[i + 2]) - np.maximum(a[i], b[i]) for i in (0, 1))
    a_area, b_area = ((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a, b))
    overlap: Flags = (w > 0) & (h > 0) & ((w * h) / ((a_area + b_area) - w * h) > iou)
    return overlap


def _keypoints(family: Family, triples: Floats, origins: Floats, units: Floats) -> Floats:
    if family.keypoint is None:
        raise ValueError(f"keypoints are given, but {family.name} has none. Leave them out.")
    points = _points(family, family.keypoint, triples[..., :2], origins, units)
    return _canonical(np.concatenate([points, _sigmoid(triples[..., 2:])], axis=2))


def _masks(boxes: Floats, coefficients: NDArray[Any], prototypes: NDArray[Any], size: Pair) -> Flags:
    masks = np.zeros((len(boxes), *prototypes.shape[:2]), np.bool_)
    rows, columns = (np.arange(extent, dtype=F32) for extent in prototypes.shape[:2])
    stride = _power_of_two(size, prototypes.shape[:2])
    scaled = boxes * (np.tile(_ratio(prototypes.shape, size), 2) if stride is None else F32(1 / stride))
    for mask, (x1, y1, x2, y2), weights in zip(masks, scaled, coefficients, strict=True):
        inside = np.ix_((y1 <= rows) & (rows < y2), (x1 <= columns) & (columns < x2))
        if prototypes.dtype.kind == "f":
            mask[inside] = _sum(prototypes[inside] * weights) > 0
        else:
            mask[inside] = prototypes[inside].astype(np.int64) @ weights.astype(np.int64) > 0
    return masks


def _mapped(points: Floats, placement: Placement) -> Floats:
    """Pairs of (x, y), taken from the image into a placement's frame."""
    source, target = (np.reshape(rectangle, (2, 2)) for rectangle in placement[:2])
    gain = (source[1] - source[0]).astype(F32) / (target[1] - target[0]).astype(F32)
    return _canonical((points - target[0].astype(F32)) * gain + source[0].astype(F32))


def _edges(placement: Placement, image: Pair | None) -> Floats:
    """The least (x, y) and the most that a box may have in a placement's frame."""
    source, target, size = placement
    edges: Floats = np.reshape(source, (2, 2)).clip(0, size[::-1]).astype(F32)
    if image is None:
        if min(target) < 0:
            raise ValueError(f"the target {target} leaves the image; give the image's size.")
        return edges
    corners = np.array([(0, 0), image[::-1]])
    shown = _mapped(corners.astype(F32), placement)
    edges[0] = np.where(target[:2] < corners[0], shown[0].clip(*edges), edges[0])
    edges[1] = np.where(target[2:] > corners[1], shown[1].clip(*edges), edges[1])
    return edges


def _clipped(corners: Floats, least: Floats, most: Floats) -> Floats:
    """Boxes from their two corners. A NaN stays one, and a zero keeps its sign."""
    return np.where(corners < least, least, np.where(corners > most, most, corners)).reshape(-1, 4)


def _shows(boxes: Floats, placements: Sequence[Placement], image: Pair | None) -> Flags:
    """For each placement, which boxes show in it."""
    shows = np.empty((len(placements), len(boxes)), np.bool_)
    for row, placement in zip(shows, placements, strict=True):
        first, second = _mapped(boxes[:, :2], placement), _mapped(boxes[:, 2:], placement)
        least, most = _edges(placement, image)
        row[:] = ~((second <= least) | (first >= most) | (least >= most)).any(axis=1)
    return shows


def _to_frame(found: Found, chosen: Flags, placement: Placement, image: Pair | None) -> Found:
    boxes = _clipped(_mapped(found.boxes[chosen].reshape(-1, 2, 2), placement), *_edges(placement, image))
    keypoints, masks = None, None if found.masks is None else found.masks[chosen]
    if found.keypoints is not None:
        keypoints = found.keypoints[chosen]
        keypoints[..., :2] = _mapped(keypoints[..., :2], placement)
    return Found(boxes, found.scores[chosen], found.classes[chosen], found.anchors[chosen], keypoints, masks)


def _has_nan(rows: Floats) -> Flags:
    return np.asarray(np.isnan(rows).any(axis=1, keepdims=True))


def _canonical(values: Floats) -> Floats:
    return np.where(np.isnan(values), _NAN, values)


def _check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(choices)}.")
