"""Cut a plan into regions and fills: boxes of elements whose addresses are linear on both sides."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import BLOCK, TILE_ORDER, C, D, H, TileClass, W

TILE_LOOPS = ("tile_d", "tile_h", "tile_w", "tile_c")
PIXEL_LOOPS = ("depth", "row", "column")
CHANNEL = "channel"


@dataclass(frozen=True)
class Loop:
    """One axis of a region. Strides are in bytes."""

    name: str
    extent: int
    input_stride: int
    output_stride: int

    @property
    def between_tiles(self) -> bool:
        """Whether the loop steps from tile to tile, before any merging."""
        return self.name.startswith(("outer", "tile"))


@dataclass(frozen=True)
class Region:
    """Elements to convert, in any order. In tiled BF16 an address is that of the element's low byte."""

    label: str
    input_offset: int
    output_offset: int
    loops: tuple[Loop, ...]
    planes: int = 0  # bytes from a low byte to its high byte, on a tiled BF16 side
    padding: int = 0  # padded channels that follow the channel loop in the output
    start: tuple[int, ...] = field(default=(), compare=False)  # in tiles: the dense D, H, W, C of its first

    def loop(self, name: str) -> Loop:
        """The loop of this name, which has extent one if a rewrite dropped it."""
        return next((loop for loop in self.loops if loop.name == name), Loop(name, 1, 0, 0))

    def without(self, *loops: Loop) -> tuple[Loop, ...]:
        names = {loop.name for loop in loops}
        return tuple(loop for loop in self.loops if loop.name not in names)


@dataclass(frozen=True)
class Fill:
    """`nbytes` bytes of one value at each point of a nest. The input strides only help to order it."""

    label: str
    output_offset: int
    loops: tuple[Loop, ...]
    nbytes: int
    is_gap: bool  # an alignment gap gets zero, and channel padding gets the plan's pad value


@dataclass(frozen=True)
class _Piece:
    """`length` indices from `start`, in each of `count` equal groups from group `first`."""

    first: int
    count: int
    start: int
    length: int


def regions(plan: Plan) -> list[Region]:
    """Every element of a plan, once. Loops are in storage order, and none is dropped or merged."""
    if plan.empty:
        return []
    if plan.tiling is None:
        strides = dense_strides(plan.input)
        axes = zip(plan.output.shape, strides, dense_strides(plan.output), strict=True)
        loops = tuple(Loop(f"axis{axis}", *fields) for axis, fields in enumerate(axes))
        offset = sum(index * stride for index, stride in zip(plan.origin, strides, strict=True))
        return [Region("", offset, 0, loops)]
    return [region for tiles in plan.tile_classes for region in _class_regions(plan, tiles)]


def padding_fills(region: Region) -> list[Fill]:
    """The channel padding of a region: one fill for each byte plane."""
    if not region.padding:
        return []
    channel = region.loop(CHANNEL)
    start, pixels = region.output_offset + channel.extent, region.without(channel)
    planes = (0, region.planes) if region.planes else (0,)
    return [Fill("channel padding", start + plane, pixels, region.padding, False) for plane in planes]


def gap_fills(plan: Plan) -> list[Fill]:
    """The alignment gaps of a tiled output: one fill for each tile class that has one."""
    fills = []
    for tiles in plan.tile_classes if plan.output.tiled else ():
        if tiles.gap_bytes:
            loops = next(_class_regions(plan, tiles)).loops
            between_tiles = tuple(loop for loop in loops if loop.between_tiles)
            end = tiles.offset + tiles.payload_bytes
            fills.append(Fill("alignment gap", end, between_tiles, tiles.gap_bytes, True))
    return fills


def _pieces(begin: int, end: int, size: int) -> Iterator[_Piece]:
    """Cut the indices from `begin` to `end` at multiples of `size`: a head, whole groups and a tail."""
    while begin < end:
        group, start = divmod(begin, size)
        length = min(size - start, end - begin)
        count = (end - begin) // size if length == size else 1
        yield _Piece(group, count, start, length)
        begin += count * length


def class_label(tiles: TileClass) -> str:
    """`full tiles`, or `boundary tiles in H, W`."""
    boundary = [name for name, first in zip("DHWC", tiles.first, strict=True) if first]
    return f"boundary tiles in {', '.join(boundary)}" if boundary else "full tiles"


def _class_regions(plan: Plan, tiles: TileClass) -> Iterator[Region]:
    """The regions of one tile class: usually one, and one more for a partial block of channels."""
    tiling = plan.tiling
    assert tiling is not None
    choices = []
    for axis, logical in enumerate(tiling.axes):
        base = tiles.first[axis] * tiling.tile[axis]
        begin, extent = (plan.origin[logical], plan.output.shape[logical]) if logical >= 0 else (0, 1)
        end = min(begin + extent - base, tiles.counts[axis] * tiles.extents[axis])
        choices.append(list(_pieces(max(begin - base, 0), end, tiles.extents[axis])))
    for pieces in itertools.product(*choices):
        start, length = pieces[C].start, pieces[C].length
        unblocked = [_Piece(0, 1, start, length)]
        for block in _pieces(start, start + length, BLOCK) if tiling.blocked else unblocked:
            region = _tiled_region(plan, tiles, pieces, block)
            yield region if plan.output.tiled else _reversed(region)


def _tiled_region(plan: Plan, tiles: TileClass, pieces: tuple[_Piece, ...], block: _Piece) -> Region:
    """One box of a tile class, with the dense side as its input."""
    tiling = plan.tiling
    assert tiling is not None
    strides = dense_strides(plan.input if plan.output.tiled else plan.output)
    dense = [strides[axis] if axis >= 0 else 0 for axis in tiling.axes]
    inside = tiling.strides_in(tiles)
    tiled = inside.depth, inside.row, inside.column

    # Each loop, and the index at which this box starts along it.
    nest: list[tuple[Loop, int]] = []
    slice_stride = tiling.slices * tiling.slice_bytes
    for axis in tiling.outer_axes:
        slice_stride //= plan.input.shape[axis]
        outer = Loop(f"outer{axis}", plan.output.shape[axis], strides[axis], slice_stride)
        nest.append((outer, plan.origin[axis]))
    for axis in TILE_ORDER:
        step = dense[axis] * tiling.tile[axis]
        nest.append((Loop(TILE_LOOPS[axis], pieces[axis].count, step, tiles.steps[axis]), pieces[axis].first))
    nest.append((Loop("block", block.count, dense[C] * BLOCK, inside.block), block.first))
    for axis in (D, H, W):
        nest.append(
            (Loop(PIXEL_LOOPS[axis], pieces[axis].length, dense[axis], tiled[axis]), pieces[axis].start)
        )
    nest.append((Loop(CHANNEL, block.length, dense[C], 1), block.start))

    corner = sum(tiles.first[axis] * tiling.tile[axis] * dense[axis] for axis in TILE_ORDER)
    corner -= sum(index * stride for index, stride in zip(plan.origin, strides, strict=True))
    partial = tiling.blocked and block.length < BLOCK < tiles.extents[C]
    return Region(
        label=class_label(tiles) + (", partial block" if partial else ""),
        input_offset=corner + sum(start * loop.input_stride for loop, start in nest),
        output_offset=tiles.offset + sum(start * loop.output_stride for loop, start in nest),
        loops=tuple(loop for loop, _ in nest),
        planes=inside.plane if tiling.itemsize == ITEMSIZE["bfloat16"] else 0,
        padding=inside.plane - block.length,
        start=tuple(
            (tiles.first[axis] + piece.first) * tiling.tile[axis]
            + (block.first * BLOCK + block.start if axis == C else piece.start)
            - (plan.origin[tiling.axes[axis]] if tiling.axes[axis] >= 0 else 0)
            for axis, piece in enumerate(pieces)
        ),
    )


def _reversed(region: Region) -> Region:
    """The same box read from the tiles, whose padding is then ignored."""
    return replace(
        region,
        input_offset=region.output_offset,
        output_offset=region.input_offset,
        loops=tuple(
            Loop(loop.name, loop.extent, loop.output_stride, loop.input_stride) for loop in region.loops
        ),
        padding=0,
    )
