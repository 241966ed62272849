"""Turn one sample's heads into boxes, keypoints and masks.

This and the modules that it calls are the definition; docs/arithmetic.md gives the formulas.
Sizes are (height, width). Rectangles are (left, top, right, bottom). Heads are (rows, columns, channels), and
come in lists that start at the finest level. A head of queries is (1, queries, channels).
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tessgen.planning.families import ALIASES, FAMILIES, Family

from . import boxes as decode
from . import placing
from .anchors import PUBLISHERS_IOU, anchor_rows, is_ssd, lay_out, power_of_two, ratio_of
from .functions import F32, Flags, Floats, Integers, Pair, activate, check_choice, clipped, has_nan
from .maps import mask_logits
from .placing import Placement
from .suppression import survivors


class Found(NamedTuple):
    """Detections in order of falling score. A class is the index of its channel."""

    boxes: Floats
    scores: Floats
    classes: NDArray[np.int32]
    anchors: NDArray[np.int32]
    keypoints: Floats | None
    masks: Flags | None
    oriented: Floats | None = None  # rows of (cx, cy, w, h, angle)


def detect(
    family: str | Family,
    size: Pair,
    boxes: Sequence[Floats],
    scores: Sequence[Floats] | None,
    *,
    activation: str | Sequence[str],
    keypoints: Sequence[Floats] | None = None,
    coefficients: Sequence[Floats] | None = None,
    prototypes: Floats | None = None,
    exact: tuple[Sequence[Integers], Integers] | None = None,
    priors: ArrayLike | None = None,
    offsets: str = "xy",
    strides: Sequence[float] | None = None,
    placements: Sequence[Placement] | None = None,
    threshold: float | Sequence[float] = 0.25,
    iou: float | None = None,
    limit: int = 300,
    classes: Collection[int] | None = None,
    agnostic: bool = False,
    objectness: Sequence[Floats] | None = None,
    angles: Sequence[Floats] | None = None,
    bins: int | None = None,
    box_activation: str | None = None,
    keypoint_shape: Pair | None = None,
    order: str = "anchor_major",
) -> Found:
    """The detections of one sample, in the pixels of an input of `size`.

    With `scores=None`, each head in `boxes` also holds the objectness and the classes. `activation` is one
    name, or one for each level. `threshold` is one number, or one for each channel of class, with any
    background. `exact` takes the place of `coefficients` and `prototypes` where all of them are INT8: it
    holds their codes minus their zero points. A family of queries has no `coefficients`: its `prototypes`
    have a channel for each query.

    An SSD's `priors` are `"tensorflow"`, `"torchvision"`, or a row of (x, y, width, height) in pixels for
    each anchor. Another family's are a name in `NAMED_SIZES`, or sizes of shape (levels, anchors, 2).
    `strides` has one number for each level. With `placements`, which are those of this sample, a box that
    shows in none of them is no candidate.
    """
    if isinstance(family, str):
        check_choice("family", family, [*FAMILIES, *ALIASES])
        family = FAMILIES[ALIASES.get(family, family)]
    bins = family.bins if bins is None else bins
    box_activation = box_activation or ("sigmoid" if family.squashed else "none")
    if iou is None:
        iou = PUBLISHERS_IOU.get(priors, family.iou) if isinstance(priors, str) else family.iou
    check_choice("box_activation", box_activation, ("none", "sigmoid"))
    check_choice("offsets", offsets, ("xy", "yx"))
    check_choice("order", order, ("anchor_major", "class_major"))
    grid = lay_out(family, size, [head.shape for head in boxes], bins, priors, strides)

    def by_anchor(heads: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return [anchor_rows(head, count, order) for head, count in zip(heads, grid.per_cell, strict=True)]

    if scores is not None:
        boxes, scores, objectness = by_anchor(boxes), by_anchor(scores), objectness and by_anchor(objectness)
    elif family.one_head:
        roles = (np.hsplit(level, [4 * bins, 4 * bins + 1]) for level in by_anchor(boxes))
        boxes, objectness, scores = zip(*roles, strict=True)
    else:
        raise ValueError(f"scores is None, but {family.name} keeps them in heads of their own. Give those.")

    with np.errstate(all="ignore"):
        values = activate(decode.mean_bins(np.concatenate(boxes), bins), box_activation)
        if offsets == "yx" and is_ssd(family):
            values = values[:, [1, 0, 3, 2]]
        if angles is None:
            oriented, upright = None, decode.upright(family, values, grid, size)
        else:
            oriented = decode.oriented(family, values, np.concatenate(by_anchor(angles)), grid)
            upright = decode.around(oriented)

        chances = _scores(family, scores, objectness, activation)
        eligible = _eligible(family, np.concatenate(scores), classes) & ~has_nan(upright)
        if placements is not None:
            eligible &= placing.shows(upright, placements, size).T.any(axis=1, keepdims=True)
        anchors, labels = np.nonzero(eligible & (chances > _thresholds(threshold, chances.shape[1])))
        numbers = labels.astype(np.int32), anchors.astype(np.int32)
        oriented = None if oriented is None else oriented[anchors]
        candidates = Found(upright[anchors], chances[anchors, labels], *numbers, None, None, oriented)
        found = merge([candidates], iou, limit, agnostic)

        points = masks = None
        if keypoints is not None:
            rows = np.concatenate(by_anchor(keypoints))
            points = decode.keypoints(family, rows, keypoint_shape, grid, found.anchors)
        weights, basis = (coefficients, prototypes) if exact is None else exact
        if basis is not None and (weights is not None or family.has_queries):
            masks = _masks(found, weights, basis, size, order)
    return found._replace(keypoints=points, masks=masks)


def to_frames(found: Found, placements: Sequence[Placement], size: Pair | None = None) -> list[Found]:
    """For each placement of a sample, its detections in the pixels of its frame.

    A detection belongs to the nearest placement in which it shows. One that shows in none is left out.
    Give the image's `size` if a target leaves the image.
    """
    if not placements:
        return []
    with np.errstate(all="ignore"):
        owners = placing.owners(found.boxes, placements, size)
        return [_to_frame(_take(found, owners == i), place, size) for i, place in enumerate(placements)]


def merge(results: Sequence[Found], iou: float, limit: int = 300, agnostic: bool = False) -> Found:
    """Join the detections of several samples, which are all in one frame, and suppress across them."""
    if not results:
        raise ValueError("results is empty; it must have one Found for each sample.")
    fields: list[Any] = [
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*results, strict=True)
    ]
    found = Found(*fields)
    with np.errstate(all="ignore"):
        kept = survivors(found.boxes, found.oriented, found.scores, found.classes, iou, limit, agnostic)
    return _take(found, kept)


def _scores(
    family: Family,
    values: Sequence[Floats],
    objectness: Sequence[Floats] | None,
    activation: str | Sequence[str],
) -> Floats:
    def probabilities(levels: Sequence[Floats]) -> Floats:
        names = [activation] * len(levels) if isinstance(activation, str) else activation
        return np.concatenate([activate(*level) for level in zip(levels, names, strict=True)])

    if (objectness is None) != (family.objectness is None):
        rule = "needs one. Give its heads" if family.objectness else "has none. Leave it out"
        raise ValueError(
            f"objectness is {'missing' if family.objectness else 'given'}, but {family.name} {rule}."
        )
    if objectness is None:
        return probabilities(values)
    first, second = (clipped(probabilities(levels), F32(0), F32(1)) for levels in (objectness, values))
    return np.sqrt(first * second) if family.objectness == "root" else first * second


def _eligible(family: Family, values: Floats, classes: Collection[int] | None) -> Flags:
    """Which classes of which anchors are candidates, if their scores and boxes allow."""
    labels = np.arange(values.shape[1])
    objects = {None: labels, "first": labels[1:], "last": labels[:-1]}[family.background]
    eligible = np.broadcast_to(np.isin(labels, objects), values.shape)
    if not family.every_class:
        own = values[:, objects]
        eligible = (labels == objects[own.argmax(axis=1), None]) & ~has_nan(own)
    return eligible if classes is None else eligible & np.isin(labels, list(classes))


def _thresholds(threshold: float | Sequence[float], count: int) -> Floats:
    thresholds = np.array(threshold, F32)
    if thresholds.shape not in ((), (count,)):
        raise ValueError(f"threshold is {threshold!r}; give one number, or one for each of {count} classes.")
    return thresholds


def _masks(
    found: Found,
    coefficients: Sequence[NDArray[Any]] | None,
    prototypes: NDArray[Any],
    size: Pair,
    order: str,
) -> Flags:
    grid = prototypes.shape[:2]
    masks = np.zeros((len(found.boxes), *grid), np.bool_)
    rows, columns = (np.arange(extent, dtype=F32) for extent in grid)
    stride = power_of_two(size, grid)
    scaled = found.boxes * (np.tile(ratio_of(grid, size), 2) if stride is None else F32(1 / stride))
    for mask, (x1, y1, x2, y2), anchor in zip(masks, scaled, found.anchors, strict=True):
        inside = np.ix_((y1 <= rows) & (rows < y2), (x1 <= columns) & (columns < x2))
        mask[inside] = mask_logits(anchor, coefficients, prototypes[inside], order) > 0
    return masks


def _take(found: Found, rows: Flags | Integers) -> Found:
    fields: list[Any] = [None if field is None else field[rows] for field in found]
    return Found(*fields)


def _to_frame(found: Found, placement: Placement, image: Pair | None) -> Found:
    if found.keypoints is not None:
        places = placing.mapped(found.keypoints[..., :2], placement)
        found = found._replace(keypoints=np.dstack([places, found.keypoints[..., 2]]))
    if found.oriented is None:
        return found._replace(boxes=placing.mapped_upright(found.boxes, placement, image))
    oriented = placing.mapped_oriented(found.oriented, placement)
    return found._replace(boxes=decode.around(oriented), oriented=oriented)
