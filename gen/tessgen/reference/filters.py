"""Resize a picture by each filter's definition. Neither the picture nor the result need exist as a whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Pick = Callable[[Indices, Indices], Bytes]  # from some rows and columns to the picture's pixels there

_BAND = 1 << 16  # pixels that are computed at once, so that the temporary arrays stay small
_BLOCK = 64  # outputs that share a matrix of weights


class Axis(NamedTuple):
    """An axis goes from `source` pixels to `target`, of which only those in `wanted` are computed."""

    source: int
    target: int
    wanted: Indices


class _Taps(NamedTuple):
    """A row for each wanted output: the pixels that it reads, and their whole weights out of 2**bits."""

    pixels: Indices
    weights: NDArray[Any]
    bits: int


def bands(height: int, width: int) -> Iterator[slice]:
    rows = max(_BAND // width, 1)
    return (slice(top, top + rows) for top in range(0, height, rows))


def _nearest(result: Bytes, pick: Pick, down: Axis, across: Axis) -> None:
    rows, columns = (
        np.floor(axis.wanted * _step(axis)).astype(np.intp).clip(0, axis.source - 1)
        for axis in (down, across)
    )
    result[...] = pick(rows, columns)


def _linear(result: Bytes, pick: Pick, down: Axis, across: Axis, centre: float) -> None:
    left, right, left_weight, right_weight = _linear_taps(across, centre, horizontal=True)
    upper, lower, upper_weight, lower_weight = _linear_taps(down, centre, horizontal=False)

    def blended(rows: Indices) -> Any:
        return (pick(rows, left) * left_weight[:, None] + pick(rows, right) * right_weight[:, None]) >> 4

    for band in bands(*result.shape[:2]):
        above = blended(upper[band]) * upper_weight[band, None, None] >> 16
        below = blended(lower[band]) * lower_weight[band, None, None] >> 16
        result[band] = (above + below + 2) >> 2


def _linear_taps(axis: Axis, centre: float, horizontal: bool) -> tuple[NDArray[Any], ...]:
    """For each wanted output, its two source pixels and their weights out of 2048."""
    position = ((axis.wanted + centre) * _step(axis) - centre).astype(np.float32)
    first, last = np.floor(position).astype(np.intp), axis.source - 1
    fraction = position - np.floor(position)
    if horizontal:  # Past the top and bottom, OpenCV blends the edge row with itself, and so truncates twice.
        fraction[(first < 0) | (first >= last)] = 0
    weights = (np.rint(np.float32(2048) * f).astype(np.int32) for f in (np.float32(1) - fraction, fraction))
    return first.clip(0, last), (first + 1).clip(0, last), *weights


def _step(axis: Axis) -> float:
    return 1 / (axis.target / axis.source)  # which can differ from source / target in its last bit


def _antialiased(
    result: Bytes, pick: Pick, down: Axis, across: Axis, radius: int, bits: Callable[[float], int]
) -> None:
    _convolve(result, pick, *(_antialiased_taps(axis, radius, bits) for axis in (down, across)), clamps=True)


def _antialiased_taps(axis: Axis, radius: int, bits_for: Callable[[float], int]) -> _Taps:
    """A radius of 1 is the bilinear filter, and 2 the bicubic. The bits depend on unwanted outputs too."""
    scale = axis.source / axis.target
    wide = max(scale, 1)
    reach, centre = radius * wide, (np.arange(axis.target)[:, None] + 0.5) * scale
    first = np.maximum(np.trunc(centre - reach + 0.5), 0).astype(np.intp)
    end = np.minimum(np.trunc(centre + reach + 0.5), axis.source).astype(np.intp)
    j = first + np.arange((end - first).max())
    a = np.abs((j - centre + 0.5) * (1 / wide))
    if radius == 1:
        k = 1 - a
    else:
        k = np.where(a < 1, (1.5 * a - 2.5) * a * a + 1, (((a - 5) * a + 8) * a - 4) * -0.5)
    k[(a >= radius) | (j >= end)] = 0
    k /= k.cumsum(axis=1)[:, -1:]  # `sum` would add in pairs, and not from left to right
    bits = bits_for(k.max())
    return _Taps(np.minimum(j, end - 1)[axis.wanted], _rounded(k[axis.wanted] * 2**bits), bits)


def _pillow_bits(greatest: float) -> int:
    return 22


def _torch_bits(greatest: float) -> int:
    return next((bits for bits in range(22) if int(0.5 + greatest * 2 ** (bits + 1)) >= 2**15), 22)


def _area(result: Bytes, pick: Pick, down: Axis, across: Axis) -> None:
    grows = down.target > down.source or across.target > across.source
    taps = _growing_area_taps if grows else _shrinking_area_taps
    _convolve(result, pick, taps(down), taps(across), clamps=True)


def _shrinking_area_taps(axis: Axis) -> _Taps:
    s, d, i = axis.source, axis.target, axis.wanted[:, None]
    j = i * s // d + np.arange(s // d + 3)
    covered = ((j * d - i * s).clip(0, s) * 2**22 + s // 2) // s
    return _Taps(np.minimum(j[:, :-1], s - 1), np.diff(covered), 22)


def _growing_area_taps(axis: Axis) -> _Taps:
    inverse, i, last = axis.target / axis.source, axis.wanted[:, None], axis.source - 1
    j = np.floor(i * (1 / inverse)).astype(np.intp)
    f = ((i + 1) - (j + 1) * inverse).astype(np.float32).astype(np.float64)
    f = np.where((f <= 0) | (j >= last), 0, f - np.floor(f))
    second = np.trunc(f * 2048 + 0.5) * 2048
    return _Taps(np.minimum(j + np.arange(2), last), np.hstack([2**22 - second, second]), 22)


def _cubic(result: Bytes, pick: Pick, down: Axis, across: Axis) -> None:
    _convolve(result, pick, _cubic_taps(down), _cubic_taps(across), clamps=False)


def _cubic_taps(axis: Axis) -> _Taps:
    x = (axis.wanted[:, None] + 0.5) * (axis.source / axis.target) - 0.5
    j = np.floor(x).astype(np.intp) + np.arange(-1, 3)
    a = np.abs(j - x)
    k = np.where(a < 1, (1.25 * a - 2.25) * a * a + 1, ((3.75 - 0.75 * a) * a - 6) * a + 3)
    return _Taps(j.clip(0, axis.source - 1), _rounded(k * 2**14), 14)


def _rounded(values: Floats) -> Floats:
    """To nearest, with halves away from zero."""
    return np.trunc(values + np.copysign(0.5, values))


def _convolve(result: Bytes, pick: Pick, down: _Taps, across: _Taps, *, clamps: bool) -> None:
    """The horizontal pass, which ends in bytes if it `clamps`, and then the vertical, a strip at a time."""
    rows, vertical = np.unique(down.pixels), list(_matrices(down))
    for strip, columns, horizontal in _matrices(across):
        between = np.concatenate(
            [
                _weighted(pick(rows[band], columns), 1, horizontal, across.bits)
                for band in bands(len(rows), len(columns))
            ]
        )
        if clamps:
            between = between.clip(0, 255)
        for block, read, matrix in vertical:
            lines = between[np.searchsorted(rows, read)]
            result[block, strip] = _weighted(lines, 0, matrix, down.bits).clip(0, 255)


def _matrices(taps: _Taps) -> Iterator[tuple[slice, Indices, Floats]]:
    """Each block of outputs, the pixels that it reads, and the weight of each of those in each output."""
    for start in range(0, len(taps.pixels), _BLOCK):
        block = slice(start, start + _BLOCK)
        pixels = taps.pixels[block]
        read = np.unique(pixels)
        matrix = np.zeros((len(read), len(pixels)))
        where = np.searchsorted(read, pixels), np.arange(len(pixels))[:, None]
        np.add.at(matrix, where, taps.weights[block])
        yield block, read, matrix


def _weighted(pixels: NDArray[Any], axis: int, matrix: Floats, bits: int) -> Floats:
    """One pass along an axis. Each sum is a whole number far below 2**53, so FP64 is exact in any order."""
    sums = np.moveaxis(np.tensordot(pixels, matrix, (axis, 0)), -1, axis)
    passed: Floats = np.floor((sums + 2 ** (bits - 1)) / 2**bits)
    return passed


# Each fills a result with the wanted rows and columns of the resized picture.
METHODS: dict[str, Callable[[Bytes, Pick, Axis, Axis], None]] = {
    "linear": partial(_linear, centre=0.5),
    "nearest": _nearest,
    "linear_tf1": partial(_linear, centre=0),
    "area": _area,
    "cubic": _cubic,
    "pillow_bilinear": partial(_antialiased, radius=1, bits=_pillow_bits),
    "pillow_bicubic": partial(_antialiased, radius=2, bits=_pillow_bits),
    "torch_bilinear": partial(_antialiased, radius=1, bits=_torch_bits),
    "torch_bicubic": partial(_antialiased, radius=2, bits=_torch_bits),
}
