"""The layouts, and the fields that describe a tensor.

Constructors only normalize what they are given. Admission judges it, so that a refusal can say
which side of which request is at fault.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessrun.arrays.dtypes import ITEMSIZE, dtype_name


def _frozen(values: Any) -> Any:
    """A sequence as a tuple with plain ints for NumPy's; anything else as it came."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if not isinstance(values, list | tuple | range):
        return values
    return tuple(int(value) if isinstance(value, np.integer) else value for value in values)


@dataclass(frozen=True, init=False)
class Strided:
    """A dense layout: one stride for each axis, in bytes, as in NumPy."""

    byte_strides: tuple[int, ...]

    def __init__(self, byte_strides: Sequence[int]) -> None:
        object.__setattr__(self, "byte_strides", _frozen(byte_strides))


@dataclass(frozen=True, init=False)
class _Tiled:
    tile_shape: tuple[int, ...]
    axes: tuple[int, ...] | None

    def __init__(self, tile_shape: Sequence[int], axes: Sequence[int] | None = None) -> None:
        object.__setattr__(self, "tile_shape", _frozen(tile_shape))
        object.__setattr__(self, "axes", _frozen(axes))


@dataclass(frozen=True, init=False)
class MlaTiled(_Tiled):
    """The MLA's tiles, with each pixel's channels together: `"compact"`, or padded by `"pad16"`.

    `axes` names the logical D, H, W and C axes, -1 for a missing one, and `tile_shape` then has four
    extents. Without `axes`, one to four extents line up with the tensor's trailing axes.
    """

    channels: str

    def __init__(
        self, tile_shape: Sequence[int], axes: Sequence[int] | None = None, channels: str = "compact"
    ) -> None:
        super().__init__(tile_shape, axes)
        object.__setattr__(self, "channels", channels)


@dataclass(frozen=True, init=False)
class MlaCBlocked(_Tiled):
    """The MLA's tiles, each cut into blocks of 16 channels. The arguments are as for `MlaTiled`."""


TiledLayout = MlaTiled | MlaCBlocked
Layout = Strided | TiledLayout | None


def contiguous_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """The byte strides of a C-ordered array."""
    return tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))


@dataclass(frozen=True, init=False)
class SpecFields:
    """What a `TensorSpec` holds. The modules that its methods call need no more than this."""

    shape: tuple[int, ...]
    dtype: str
    layout: Layout

    def __init__(self, shape: Sequence[int], dtype: Any, layout: Layout = None) -> None:
        object.__setattr__(self, "shape", _frozen(shape))
        object.__setattr__(self, "dtype", dtype_name(dtype))
        object.__setattr__(self, "layout", layout)

    @property
    def tiled(self) -> bool:
        """Whether the layout is one of the MLA's."""
        return isinstance(self.layout, TiledLayout)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]{layout_text(self.layout)}"


def dense_strides(spec: SpecFields) -> tuple[int, ...]:
    """The byte strides of a contiguous or strided spec."""
    if isinstance(spec.layout, Strided):
        return spec.layout.byte_strides
    return contiguous_strides(spec.shape, ITEMSIZE[spec.dtype])


def layout_text(layout: Layout) -> str:
    """A layout in words, to follow a dtype."""
    if layout is None:
        return ""
    if isinstance(layout, Strided):
        return f" with byte strides {layout.byte_strides}"
    kind = layout.channels if isinstance(layout, MlaTiled) else "C-blocked"
    axes = "" if layout.axes is None else f" on axes {layout.axes}"
    return f" in {kind} tiles of {'x'.join(map(str, layout.tile_shape))}{axes}"
