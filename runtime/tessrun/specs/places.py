"""Say where a layout stores an element, and what it keeps in a byte."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tessrun.arrays.dtypes import ITEMSIZE, is_integer
from tessrun.errors import AdmissionError, brief_repr

from .layouts import SpecFields, dense_strides
from .storage import storage_bytes
from .tiling import TILE_ORDER, C, TileClass, Tiling, round_up


@dataclass(frozen=True)
class Content:
    """What one byte of storage holds.

    `kind` is `"element"`; `"padding"`, a channel that fills a pixel up to a multiple of 16; `"gap"`, which
    aligns the next tile; or `"hole"`, which strides step over. Only an element has an `index`, and a `byte`
    that counts from its least significant.
    """

    kind: Literal["element", "padding", "gap", "hole"]
    index: tuple[int, ...] | None = None
    byte: int | None = None


def offset_of(spec: SpecFields, index: Any) -> tuple[int, ...]:
    """The offset of each byte of an element, least significant first."""
    _nonempty_bytes(spec)
    position = _position(spec, index)
    if spec.tiled:
        return _tiled_offsets(spec, position)
    first = sum(at * stride for at, stride in zip(position, dense_strides(spec), strict=True))
    return tuple(range(first, first + ITEMSIZE[spec.dtype]))


def element_at(spec: SpecFields, offset: Any) -> Content:
    """What the byte at an offset holds."""
    nbytes = _nonempty_bytes(spec)
    if not _is_index(offset) or not 0 <= int(offset) < nbytes:
        raise AdmissionError(
            f"offset is {brief_repr(offset)}; {spec} spans {nbytes} bytes. Pass an integer from 0 to "
            f"{nbytes - 1}."
        )
    return (_tiled_content if spec.tiled else _dense_content)(spec, int(offset))


def _nonempty_bytes(spec: SpecFields) -> int:
    if nbytes := storage_bytes(spec, "spec"):  # which also refuses a spec that is not well formed
        return nbytes
    raise AdmissionError(f"{spec} is empty; it has no element and no byte. Ask a spec without a zero extent.")


def _is_index(value: Any) -> bool:
    return is_integer(value) or isinstance(value, np.integer)


def _position(spec: SpecFields, index: Any) -> tuple[int, ...]:
    """A caller's index as plain integers, with negative ones counted from the end as in NumPy."""
    given = index.tolist() if isinstance(index, np.ndarray) else index
    given = given if isinstance(given, tuple | list) else [given]
    if len(given) != len(spec.shape) or not all(map(_is_index, given)):
        raise AdmissionError(
            f"index is {brief_repr(index)}; the shape is {spec.shape}. Pass a tuple of one integer for each "
            "axis."
        )
    for axis, (at, extent) in enumerate(zip(given, spec.shape, strict=True)):
        if not -extent <= int(at) < extent:
            raise AdmissionError(
                f"index is {brief_repr(index)}; axis {axis} of {spec.shape} has extent {extent}. "
                f"Use 0 to {extent - 1} there."
            )
    return tuple(int(at) % extent for at, extent in zip(given, spec.shape, strict=True))


def _dense_content(spec: SpecFields, offset: int) -> Content:
    index, strides = [0] * len(spec.shape), dense_strides(spec)
    # Each stride is at least the span of the smaller ones, so dividing by the largest first cannot err.
    for axis in sorted(range(len(index)), key=strides.__getitem__, reverse=True):
        if spec.shape[axis] > 1:
            index[axis], offset = divmod(offset, strides[axis])
            if index[axis] >= spec.shape[axis]:
                return Content("hole")
    return Content("element", tuple(index), offset) if offset < ITEMSIZE[spec.dtype] else Content("hole")


def _tiled_offsets(spec: SpecFields, index: tuple[int, ...]) -> tuple[int, ...]:
    tiling = Tiling.of(spec)
    along = (index[axis] if axis >= 0 else 0 for axis in tiling.axes)
    tile, inside = zip(*map(divmod, along, tiling.tile), strict=True)
    # Classes are in the order of their first tiles, so ours is the last that does not begin beyond the tile.
    tiles = [each for each in tiling.classes if all(map(int.__le__, each.first, tile))][-1]
    outer = _flat([index[axis] for axis in tiling.outer_axes], _outer_shape(spec, tiling))
    start = outer * tiling.slice_bytes + sum(at * step for at, step in zip(tile, tiles.steps, strict=True))
    strides = tiling.strides_in(tiles)
    block, lane = divmod(inside[C], strides.plane)
    low = start + sum(at * stride for at, stride in zip((block, *inside[:C], 0), strides, strict=True)) + lane
    return tuple(low + byte * strides.plane for byte in range(tiling.itemsize))


def _tiled_content(spec: SpecFields, offset: int) -> Content:
    tiling = Tiling.of(spec)
    outer, offset = divmod(offset, tiling.slice_bytes)
    tiles, tile, offset = next(filter(None, (_tile_at(each, offset) for each in tiling.classes)))
    if offset >= tiles.payload_bytes:
        return Content("gap")
    strides, steps = tiling.strides_in(tiles), []
    for stride in strides:
        step, offset = divmod(offset, stride)
        steps.append(step)
    block, *pixel, byte = steps
    channel = block * strides.plane + offset
    if channel >= tiles.extents[C]:
        return Content("padding")
    index = dict(zip(tiling.outer_axes, _unflat(outer, _outer_shape(spec, tiling)), strict=True))
    for axis, number, extent, at in zip(tiling.axes, tile, tiling.tile, (*pixel, channel), strict=True):
        index[axis] = number * extent + at
    return Content("element", tuple(index[axis] for axis in range(len(spec.shape))), byte)


def _tile_at(tiles: TileClass, offset: int) -> tuple[TileClass, list[int], int] | None:
    """The class, the tile's index and the offset inside it, if a tile of this class holds a slice's byte."""
    tile, offset = list(tiles.first), offset - tiles.offset
    for axis in TILE_ORDER:
        steps, offset = divmod(offset, tiles.steps[axis])
        if not 0 <= steps < tiles.counts[axis]:
            return None
        tile[axis] += steps
    return (tiles, tile, offset) if offset < round_up(tiles.payload_bytes) else None


def _outer_shape(spec: SpecFields, tiling: Tiling) -> list[int]:
    return [spec.shape[axis] for axis in tiling.outer_axes]


# NumPy's own versions of these two stop short of 63 bits, and of rank zero.
def _flat(index: Sequence[int], shape: Sequence[int]) -> int:
    return sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(index))


def _unflat(number: int, shape: Sequence[int]) -> list[int]:
    return [number // math.prod(shape[axis + 1 :]) % extent for axis, extent in enumerate(shape)]


@functools.lru_cache(maxsize=256)
def lies_as(spec: SpecFields, dense: SpecFields) -> bool:
    """Whether a layout keeps every element where a dense spec of the same shape does."""
    if spec.shape != dense.shape or storage_bytes(spec, "spec") != storage_bytes(dense, "spec"):
        return False
    # Offsets are linear within a tile, and from tile to tile. So one step on each axis tells, with the end.
    axes = range(len(spec.shape))
    probes = [[min(1, spec.shape[at] - 1) if at == axis else 0 for at in axes] for axis in axes]
    return 0 in spec.shape or all(
        offset_of(spec, at) == offset_of(dense, at) for at in [*probes, [-1 for _ in axes]]
    )
