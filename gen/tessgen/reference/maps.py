"""Bring a head to the frame's size, as values, labels or an object's mask.

This is the definition; docs/arithmetic.md gives the formulas.
A head is (rows, columns, channels). `size` is the (height, width) of the model's image.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .anchors import anchor_rows
from .functions import F32, Flags, Floats, Integers, Pair, canonical, total
from .placing import Placement

_ONE = 2**23  # a cell, in the steps to which a position is rounded down
_BAND = 2**16  # about so many values are enlarged at a time


class _Axis(NamedTuple):
    """For each of some pixels along an axis, the two cells that it lies between."""

    before: Integers
    after: Integers
    weight: Floats
    seen: Flags


def to_frame(head: Floats, placement: Placement, size: Pair, outside: float = 0.0) -> Floats:
    """The values of every channel at each pixel of the frame."""
    frame = np.empty((*placement[2], head.shape[2]), F32)
    for rows, values, seen in _bands(head, placement, size):
        frame[rows] = canonical(np.where(seen[..., None], values, F32(outside)))
    return frame


def labels(head: Floats, placement: Placement, size: Pair, outside: int = 0) -> Integers:
    """The first greatest channel at each pixel of the frame."""
    frame: Integers = np.empty(placement[2], np.uint8 if head.shape[2] <= 256 else np.uint16)
    most = np.iinfo(frame.dtype).max
    if head.shape[2] > most + 1:
        raise ValueError(f"head has {head.shape[2]} channels; labels takes up to {most + 1}.")
    if not 0 <= outside <= most:
        raise ValueError(f"outside is {outside}; a label of {frame.dtype} must be from 0 to {most}.")
    for rows, values, seen in _bands(head, placement, size):
        frame[rows] = np.where(seen, values.argmax(axis=2), outside)
    return frame


def mask_crop(logits: Floats | Integers, box: Sequence[float], placement: Placement, size: Pair) -> Flags:
    """A mask's pixels inside `box`, which is (x1, y1, x2, y2) in the frame. `logits` is (rows, columns)."""
    left, top, right, bottom = map(math.ceil, box)
    down = _plan(0, range(top, bottom), logits.shape, placement, size)
    across = _plan(1, range(left, right), logits.shape, placement, size)
    return _enlarged(logits.astype(F32)[..., None], down, across)[..., 0] > 0


def mask_logits(
    anchor: int,
    coefficients: Sequence[NDArray[Any]] | None,
    prototypes: NDArray[Any],
    order: str = "anchor_major",
) -> NDArray[Any]:
    """An anchor's logit at each cell of the prototypes.

    `coefficients` are heads, from the finest level. They and the prototypes are FP32, or all are codes minus
    their zero points, which give exact integers. A DETR has none: its query's channel holds the logits.
    """
    if coefficients is None:
        return prototypes[..., anchor]
    row = anchor
    for head in coefficients:
        level = anchor_rows(head, head.shape[2] // prototypes.shape[2], order)
        if 0 <= row < len(level):
            break
        row -= len(level)
    else:
        raise ValueError(f"anchor is {anchor}; these coefficients have anchors 0 to {anchor - row - 1}.")
    if prototypes.dtype.kind != "f":
        return np.asarray(prototypes.astype(np.int64) @ level[row].astype(np.int64))
    with np.errstate(all="ignore"):
        return total(prototypes * level[row])


def _bands(head: Floats, placement: Placement, size: Pair) -> Iterator[tuple[slice, Floats, Flags]]:
    """Some rows of the frame at a time, with their values and which of their pixels the model saw."""
    height, width = placement[2]
    across = _plan(1, range(width), head.shape, placement, size)
    step = math.ceil(_BAND / (width * head.shape[2]))
    for top in range(0, height, step):
        rows = slice(top, top + step)
        down = _plan(0, range(height)[rows], head.shape, placement, size)
        yield rows, _enlarged(head, down, across), down.seen[:, None] & across.seen


def _plan(axis: int, pixels: range, grid: Pair, placement: Placement, size: Pair) -> _Axis:
    """Axis 0 is y, and 1 is x. The integers are Python's, which cannot overflow."""
    (start, end), (low, high) = (map(int, rectangle[1 - axis :: 2]) for rectangle in placement[:2])
    cells, image = int(grid[axis]), int(size[axis])
    i = np.array(pixels, object)
    unit = 2 * (end - start)  # of `t`, to a pixel of the image
    t = (2 * (i - start) + 1) * (high - low) + low * unit
    p = t * cells * _ONE // (unit * image) - _ONE // 2
    first, last = max(low, 0) * cells // image, -(-min(high, image) * cells // image) - 1
    # A target that misses the image touches no cell. Any will do, for no pixel is then seen.
    first, last = (first, last) if 0 <= first <= last else (0, 0)
    before, steps = np.divmod(p.clip(first * _ONE, last * _ONE).astype(np.int64), _ONE)
    seen = (start <= i) & (i < end) & (t >= 0) & (t < image * unit)
    return _Axis(before, np.minimum(before + 1, last), (steps / _ONE).astype(F32), seen)


def _enlarged(head: Floats, down: _Axis, across: _Axis) -> Floats:
    upper, lower = (
        _between(rows.take(across.before, axis=1), rows.take(across.after, axis=1), across.weight[:, None])
        for rows in (head[down.before], head[down.after])
    )
    return _between(upper, lower, down.weight[:, None, None])


def _between(a: Floats, b: Floats, w: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return a * (F32(1) - w) + np.where(w == 0, F32(0), b * w)
