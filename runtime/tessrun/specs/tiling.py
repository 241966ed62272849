"""The geometry of a tiled tensor: its tiles, their classes and their offsets."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from tessrun.arrays.dtypes import ITEMSIZE

from .layouts import MlaCBlocked, SpecFields, TiledLayout

D, H, W, C = range(4)
TILE_ORDER = (C, D, H, W)  # slowest first
BLOCK = 16  # channels in a block, and the alignment of a tile


def round_up(count: int) -> int:
    """The next multiple of 16."""
    return -(-count // BLOCK) * BLOCK


@dataclass(frozen=True)
class TileClass:
    """The tiles of one outer slice that have the same extents. Tuples are in D, H, W, C order."""

    first: tuple[int, ...]  # the tile index at which the class begins
    counts: tuple[int, ...]
    extents: tuple[int, ...]
    offset: int  # of the first tile, in bytes
    steps: tuple[int, ...]  # bytes from one tile to the next along each axis
    stored_channels: int
    payload_bytes: int  # of one tile, with channel padding and without the alignment gap

    @property
    def pixels(self) -> int:
        return math.prod(self.extents[:C])

    @property
    def gap_bytes(self) -> int:
        return round_up(self.payload_bytes) - self.payload_bytes


class TileStrides(NamedTuple):
    """The byte strides inside a tile, slowest first. Channels that lie side by side have stride one."""

    block: int
    depth: int
    row: int
    column: int
    plane: int  # from a low byte to its high byte, which is also how many channels lie side by side


@dataclass(frozen=True)
class Tiling:
    """A tiled layout resolved against a shape. Tuples of four are in D, H, W, C order."""

    axes: tuple[int, ...]  # -1 for a missing one
    extents: tuple[int, ...]
    tile: tuple[int, ...]  # cut to the tensor
    outer_axes: tuple[int, ...]
    slices: int
    itemsize: int
    padded: bool
    blocked: bool

    @classmethod
    def of(cls, spec: SpecFields) -> Tiling:
        """Resolve a well-formed tiled spec."""
        layout, rank = spec.layout, len(spec.shape)
        assert isinstance(layout, TiledLayout)
        missing = 4 - len(layout.tile_shape)
        axes = layout.axes or (-1,) * missing + tuple(range(rank - 4 + missing, rank))
        extents = tuple(spec.shape[axis] if axis >= 0 else 1 for axis in axes)
        outer_axes = tuple(axis for axis in range(rank) if axis not in axes)
        return cls(
            axes=axes,
            extents=extents,
            tile=tuple(map(min, (1,) * missing + layout.tile_shape, extents)),
            outer_axes=outer_axes,
            slices=math.prod(spec.shape[axis] for axis in outer_axes),
            itemsize=ITEMSIZE[spec.dtype],
            padded=isinstance(layout, MlaCBlocked) or layout.channels == "pad16",
            blocked=isinstance(layout, MlaCBlocked),
        )

    @property
    def empty(self) -> bool:
        return self.slices == 0 or 0 in self.extents

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of tiles along each axis."""
        return tuple(-(-extent // (tile or 1)) for extent, tile in zip(self.extents, self.tile, strict=True))

    @property
    def tile_count(self) -> int:
        return self.slices * math.prod(self.grid)

    @property
    def slice_bytes(self) -> int:
        return 0 if self.empty else self._span(())

    @property
    def classes(self) -> tuple[TileClass, ...]:
        """At most 16 classes, full or boundary along each axis, in the order of their first tiles."""
        if self.empty:
            return ()
        return tuple(map(self._class, itertools.product(*map(self._kinds, TILE_ORDER))))

    def strides_in(self, tiles: TileClass) -> TileStrides:
        """The strides inside each tile of a class. A tile that is not blocked is one block."""
        plane = BLOCK if self.blocked else tiles.stored_channels
        column = plane * self.itemsize
        row = column * tiles.extents[W]
        return TileStrides(column * tiles.pixels, row * tiles.extents[H], row, column, plane)

    def _kinds(self, axis: int) -> list[tuple[int, int, int]]:
        """The first index, count and extent of an axis's full tiles, and of its boundary tile if any."""
        full, rest = divmod(self.extents[axis], self.tile[axis])
        return [(0, full, self.tile[axis])] + ([(full, 1, rest)] if rest else [])

    def _stored_channels(self, channels: int) -> int:
        return round_up(channels) if self.padded else channels

    def _payload_bytes(self, extents: tuple[int, ...]) -> int:
        channels, *spatial = extents
        return self._stored_channels(channels) * math.prod(spatial) * self.itemsize

    def _span(self, chosen: tuple[int, ...]) -> int:
        """The bytes under one tile index on each of the slowest axes, whose extents are `chosen`."""
        if len(chosen) == 4:
            return round_up(self._payload_bytes(chosen))
        kinds = self._kinds(TILE_ORDER[len(chosen)])
        return sum(count * self._span((*chosen, extent)) for _, count, extent in kinds)

    def _class(self, kinds: tuple[tuple[int, int, int], ...]) -> TileClass:
        first, counts, extents = zip(*kinds, strict=True)
        # Only full tiles ever come before another tile on the same axis.
        steps = tuple(self._span((*extents[:at], self.tile[axis])) for at, axis in enumerate(TILE_ORDER))
        return TileClass(
            first=_channels_last(first),
            counts=_channels_last(counts),
            extents=_channels_last(extents),
            offset=sum(index * step for index, step in zip(first, steps, strict=True)),
            steps=_channels_last(steps),
            stored_channels=self._stored_channels(extents[0]),
            payload_bytes=self._payload_bytes(extents),
        )


def _channels_last(in_tile_order: tuple[int, ...]) -> tuple[int, ...]:
    return (*in_tile_order[1:], in_tile_order[0])
