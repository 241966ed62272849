"""Lower a head for selection: how to find any channel of any position, in any layout."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from tessgen.cpu.movers.sides import LANES, Sides
from tessgen.loops.regions import PIXEL_LOOPS
from tessgen.planning.plan import Plan
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import C, D, H, TileClass, TileStrides, W

CHUNK = 1024  # channels decoded at a time


@dataclass(frozen=True)
class Axis:
    """An axis of the positions. It has a stride, or else it is cut into tiles."""

    name: str
    extent: int
    origin: int
    stride: int = 0
    letter: str = ""  # d, h or w, for a tiled one
    tile: int = 0
    full_tiles: int = 0
    weight: int = 0  # what a boundary tile on this axis adds to the index of a tile's class


@dataclass(frozen=True)
class Tiles:
    """Where a class of tiles is, with the offset taken back to tile index zero."""

    offset: int
    steps: tuple[int, ...]
    height: int
    width: int
    pixel: int  # bytes from one to the next
    block: int
    planes: int


@dataclass(frozen=True)
class Selection:
    """Positions are all the axes but the channels', in logical order."""

    axes: tuple[Axis, ...]
    channel_axis: int
    channels: int
    channel_origin: int
    channel_stride: int
    classes: tuple[tuple[Tiles, ...], ...]  # by spatial class, then full and boundary in C; empty if dense
    channel_tile: int  # 0 if there is only one
    full_channel_tiles: int
    blocked: bool
    loads: str  # a load of 16 channels is "safe", must be "checked" against the end, or must be "gathered"
    whole_groups: bool  # every group of channels has 16

    @property
    def positions(self) -> int:
        return math.prod(axis.extent for axis in self.axes)


def selection_of(plan: Plan) -> Selection:
    """The addressing of a plan's input, whose channels are a tiled layout's C axis, or else the last."""
    tiling, shape, sides = plan.tiling, plan.output.shape, Sides.of(plan)
    channel = tiling.axes[C] if tiling else len(shape) - 1
    count, origin = shape[channel], plan.origin[channel]
    others = [axis for axis in range(len(shape)) if axis != channel and plan.input.shape[axis] > 1]
    if tiling is None:
        strides = dense_strides(plan.input)
        axes = [Axis(f"axis{axis}", shape[axis], plan.origin[axis], strides[axis]) for axis in others]
        stride = strides[channel] if plan.input.shape[channel] > 1 else sides.input.unit
        whole = count % LANES == 0
        in_line = stride == sides.input.unit and (whole or sides.readable_bytes)
        loads = "gathered" if not in_line else "safe" if whole else "checked"
        return Selection(tuple(axes), channel, count, origin, stride, (), 0, 0, False, loads, whole)

    ragged = [axis for axis in (D, H, W) if tiling.extents[axis] % tiling.tile[axis]]
    axes = []
    for axis in others:
        if axis in tiling.outer_axes:
            inner = math.prod(plan.input.shape[later] for later in tiling.outer_axes if later > axis)
            axes.append(Axis(f"outer{axis}", shape[axis], plan.origin[axis], inner * tiling.slice_bytes))
        else:
            at = tiling.axes.index(axis)
            weight = 1 << (len(ragged) - 1 - ragged.index(at)) if at in ragged else 0
            tile, full = tiling.tile[at], tiling.extents[at] // tiling.tile[at]
            tile *= tiling.grid[at] > 1  # 0 where one tile spans the axis
            axes.append(
                Axis(PIXEL_LOOPS[at], shape[axis], plan.origin[axis], 0, "dhw"[at], tile, full, weight)
            )
    by_space = sorted(plan.tile_classes, key=lambda tiles: tiles.first)
    classes = tuple(
        tuple(_tiles(tiles, tiling.strides_in(tiles)) for tiles in kinds)
        for _, kinds in itertools.groupby(by_space, key=lambda tiles: tiles.first[:C])
    )
    aligned = origin % LANES == 0 and (tiling.grid[C] == 1 or tiling.tile[C] % LANES == 0)
    whole = aligned and count % LANES == 0
    return Selection(
        axes=tuple(axes),
        channel_axis=channel,
        channels=count,
        channel_origin=origin,
        channel_stride=1,
        classes=classes,
        channel_tile=tiling.tile[C] if tiling.grid[C] > 1 else 0,
        full_channel_tiles=tiling.extents[C] // tiling.tile[C],
        blocked=tiling.blocked,
        loads="safe" if whole or (tiling.padded and origin == 0 and aligned) else "checked",
        whole_groups=whole,
    )


def _tiles(tiles: TileClass, inside: TileStrides) -> Tiles:
    back = sum(index * step for index, step in zip(tiles.first, tiles.steps, strict=True))
    return Tiles(
        tiles.offset - back,
        tiles.steps,
        tiles.extents[H],
        tiles.extents[W],
        inside.column,
        inside.block,
        inside.plane,
    )
