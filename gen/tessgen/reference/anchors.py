"""Say where a detector's anchors lie: their cells, their strides and their priors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tessgen.planning.families import NAMED_SIZES, Family

from .functions import F32, Floats, Pair, check_choice

PUBLISHERS_IOU = {"tensorflow": 0.6, "torchvision": 0.55}  # for an SSD, by whose priors it has


class Anchors(NamedTuple):
    """Each array has a row for each anchor. What a family lacks is NaN."""

    per_cell: list[int]  # in each level
    cells: Floats  # (x, y)
    centres: Floats  # of priors
    units: dict[str, Floats]  # the (width, height) of each `Unit`


def is_ssd(family: Family) -> bool:
    return family.box[0].unit == "prior" and family.sizes is None


def lay_out(
    family: Family,
    size: Pair,
    shapes: Sequence[Sequence[int]],
    bins: int,
    whose: ArrayLike | None,
    strides: Sequence[float] | None,
) -> Anchors:
    """The anchors of heads of boxes that have these `shapes`. `whose` are the priors that were given."""
    grids = [shape[:2] for shape in shapes]
    sizes = _sizes(family, whose, len(grids)) if family.has_priors and not is_ssd(family) else None
    if sizes is None:
        per_cell = [family.per_cell or shape[2] // (4 * bins) for shape in shapes]
    else:
        per_cell = [len(level) for level in sizes]
    levels = [_cells(grid).repeat(n, axis=0) for grid, n in zip(grids, per_cell, strict=True)]
    cells = np.concatenate(levels)

    centres = sides = steps = np.full_like(cells, np.nan)
    if is_ssd(family):
        centres, sides = np.hsplit(_prior_rows(whose, size, grids, len(cells)), 2)
    elif family.box[0].unit in ("cell", "prior"):
        steps = np.ones_like(cells) * _strides(size, grids, strides).repeat(list(map(len, levels)))[:, None]
    if sizes is not None:
        centres = (cells + F32(0.5)) * steps
        sides = np.concatenate([np.tile(own, (h * w, 1)) for own, (h, w) in zip(sizes, grids, strict=True)])
    image = np.full_like(cells, size[::-1])
    units = {"cell": steps, "prior": sides, "image": image, "pixel": np.ones_like(cells)}
    return Anchors(per_cell, cells, centres, units)


def anchor_rows(head: NDArray[Any], per_cell: int, order: str) -> NDArray[Any]:
    """A row for each anchor, which holds its share of its cell's channels."""
    cells = head.shape[0] * head.shape[1]
    if order == "class_major":
        head = head.reshape(cells, -1, per_cell).swapaxes(1, 2)
    return head.reshape(cells, per_cell, -1).reshape(cells * per_cell, -1)


def priors(name_or_rows: str | ArrayLike, size: Pair, grids: Sequence[Pair]) -> Floats:
    """Each SSD anchor's (x, y, width, height) in pixels, for levels whose sizes are `grids`.

    Give `"tensorflow"`, `"torchvision"`, or such rows in fractions of the image.
    """
    height, width = size
    if not isinstance(name_or_rows, str):
        rows: Floats = (np.asarray(name_or_rows, np.float64) * (width, height, width, height)).astype(F32)
        return rows
    check_choice("priors", name_or_rows, PUBLISHERS_IOU)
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
        centres = ((cells + F32(0.5)) * ratio_of(size, grid)).repeat(len(sides), axis=0)
        levels.append(np.hstack([centres, np.tile(sides.astype(F32), (len(cells), 1))]))
    return np.concatenate(levels)


def power_of_two(size: Pair, grid: Pair) -> int | None:
    """The least of 1, 2, 4 and so on by which `size` divides to `grid`, rounding up."""
    powers = (2**n for n in range(int(max(size)).bit_length() + 1))
    return next((s for s in powers if [math.ceil(side / s) for side in size] == list(grid)), None)


def ratio_of(size: Pair, other: Sequence[int]) -> Floats:
    """One size over another, as (x, y)."""
    return np.array([F32(size[axis]) / F32(other[axis]) for axis in (1, 0)], F32)


def _cells(grid: Pair) -> Floats:
    """The (x, y) of each cell of a level."""
    y, x = np.indices(grid).reshape(2, -1)
    return np.stack([x, y], axis=1).astype(F32)


def _strides(size: Pair, grids: Sequence[Pair], given: Sequence[float] | None) -> Floats:
    """The stride of each level."""
    if given is not None:
        if len(given) != len(grids):
            raise ValueError(
                f"strides is {given!r}; it must have one number for each of {len(grids)} levels."
            )
        return np.array(given, F32)
    powers = [power_of_two(size, grid) for grid in grids]
    if None in powers:
        grid = grids[powers.index(None)]
        raise ValueError(f"no power of two takes a size of {tuple(size)} to a grid of {grid}. Give strides.")
    return np.array(powers, F32)


def _sizes(family: Family, whose: ArrayLike | None, count: int) -> Floats:
    """The (width, height) of each anchor of a cell, in each of `count` levels."""
    if isinstance(whose, str):
        check_choice("priors", whose, NAMED_SIZES)
        whose = NAMED_SIZES[whose]
    sizes = np.array(family.sizes if whose is None else whose, F32)
    if sizes.ndim != 3 or sizes.shape[::2] != (count, 2):
        raise ValueError(f"priors is {whose!r}; {family.name} needs sizes of shape ({count}, anchors, 2).")
    return sizes


def _prior_rows(whose: ArrayLike | None, size: Pair, grids: Sequence[Pair], count: int) -> Floats:
    rows = priors(whose, size, grids) if isinstance(whose, str) else np.array(whose, F32)
    if rows.shape != (count, 4):
        raise ValueError(f"priors has shape {rows.shape}; it must have {(count, 4)}.")
    return rows
