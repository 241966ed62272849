"""A plane of a tensor as pictures with its tile grid, and its codes as a histogram."""

import base64
import struct
import zlib
from typing import NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.specs.tiling import H, W

from . import AGREES, Finding
from .dump import Dumped

_MOST_PIXELS = 1024  # along a side; a larger plane is sampled
_MOST_LINES = 128  # of the grid along a side; more would hide the picture
_BINS = 256
# Colours from the least value to the greatest.
_VALUES = np.array([(13, 17, 48), (46, 82, 150), (42, 160, 150), (250, 232, 90)])
_DIFFERENCES = np.array([(33, 102, 200), (247, 247, 247), (200, 40, 40)])


class Picture(NamedTuple):
    caption: str
    uri: str


class Plane(NamedTuple):
    """Two axes of a tensor, where its error is greatest, or if it agrees where it varies most."""

    where: str  # its index, as NumPy would write it
    size: tuple[int, int]  # rows and columns
    lines: tuple[list[int], list[int]]  # where tiles begin, down and across
    pictures: list[Picture]


class Histogram(NamedTuple):
    """The heights of bars, from 0 to 1 on a logarithmic scale."""

    ends: tuple[str, str]
    got: list[float]
    expected: list[float]


def plane(finding: Finding, as_image: bool) -> Plane:
    """With `as_image`, a tensor of three channels is drawn in its own colours."""
    tensor = finding.tensor
    got, expected = (
        each.reshape(each.shape + (1,) * (3 - each.ndim)) for each in (tensor.values, finding.expected.values)
    )
    axes, errors = _axes(tensor, got.shape), np.clip(tensor.steps_apart(got, expected), -1e9, 1e9)
    interest = (
        np.nan_to_num(expected).var(axes, keepdims=True)
        if finding.verdict == AGREES
        else np.square(errors).sum(axes, keepdims=True)
    )
    worst = np.unravel_index(interest.argmax(), _without(got.shape, axes))
    index = [slice(None) if axis in axes else int(at) for axis, at in enumerate(worst)]
    limit = max(2 * finding.steps, float(np.abs(errors[tuple(index)]).max()), 1)
    difference = _coloured(errors[tuple(index)], -limit, limit, _DIFFERENCES)
    written = ", ".join(":" if isinstance(at, slice) else str(at) for at in index[len(got) == 1 :])

    is_image = as_image and got.shape[-1] in (1, 3) and got.ndim - 1 not in axes
    if is_image:
        index[-1] = slice(None)
    low, high = _extremes(expected[tuple(index)])
    colours = None if is_image else _VALUES
    pictures = [
        Picture(
            f"expected, from {low:.3g} to {high:.3g}", _coloured(expected[tuple(index)], low, high, colours)
        ),
        Picture("what the MLA saw" if is_image else "got", _coloured(got[tuple(index)], low, high, colours)),
        Picture(f"difference, from {-limit:.3g} steps (blue) to {limit:.3g} (red)", difference),
    ]
    size = got.shape[axes[0]], got.shape[axes[1]]
    return Plane(written, size, (_lines(tensor, axes[0] - 1), _lines(tensor, axes[1] - 1)), pictures)


def histogram(finding: Finding) -> Histogram:
    """Of the INT8 codes, or else of the values."""
    tensor, expected = finding.tensor, finding.expected.values
    low, high = tensor.record.range if tensor.scale else _extremes(expected)
    counts = [
        np.bincount(_levels(each, low, high).reshape(-1), minlength=_BINS)
        for each in (tensor.values, expected)
    ]
    heights = (np.log1p(counts) / np.log1p(np.max(counts))).round(3).tolist()
    codes = ("code -128: ", "code 127: ") if tensor.scale else ("", "")
    return Histogram((f"{codes[0]}{low:.4g}", f"{codes[1]}{high:.4g}"), *heights)


def _axes(tensor: Dumped, shape: tuple[int, ...]) -> tuple[int, int]:
    """The tiles' rows and columns, or where those make no picture the two longest axes."""
    down, across = (tensor.tiling.axes[H] + 1, tensor.tiling.axes[W] + 1) if tensor.tiling else (-3, -2)
    down, across = sorted((down % len(shape), across % len(shape)))
    if not down or min(shape[down], shape[across]) == 1:
        down, across = sorted(sorted(range(1, len(shape)), key=shape.__getitem__)[-2:])
    return down, across


def _without(shape: tuple[int, ...], axes: tuple[int, int]) -> list[int]:
    return [1 if axis in axes else extent for axis, extent in enumerate(shape)]


def _lines(tensor: Dumped, axis: int) -> list[int]:
    if not tensor.tiling or axis not in tensor.tiling.axes:
        return []
    tile = tensor.tiling.tile[tensor.tiling.axes.index(axis)]
    starts = range(tile - tensor.origin[axis] % tile, tensor.shape[axis], tile)
    return list(starts) if len(starts) <= _MOST_LINES else []


def _extremes(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return low, high if high > low else low + max(abs(low), 1)


def _levels(values: Array, low: float, high: float) -> Array:
    levels: Array = np.rint(np.clip(np.nan_to_num((values - low) / (high - low)), 0, 1) * 255).astype(
        np.uint8
    )
    return levels


def _coloured(values: Array, low: float, high: float, colours: Array | None) -> str:
    """A PNG as a data URI. With no `colours`, the values have their own on a last axis."""
    down, across = (-(-extent // _MOST_PIXELS) for extent in values.shape[:2])
    levels = _levels(values[::down, ::across], low, high)
    if colours is not None:
        stops = np.linspace(0, 255, len(colours))
        levels = np.stack([np.interp(levels, stops, each) for each in colours.T], -1).astype(np.uint8)
    rgb = np.broadcast_to(levels, (*levels.shape[:2], 3))
    rows = np.pad(rgb.reshape(len(rgb), -1), ((0, 0), (1, 0)))  # each begins with its filter, which is none
    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    body = b"".join(struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()
