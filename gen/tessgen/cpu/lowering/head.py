"""Lower a head for selection: how to find any channel of any position, in any layout."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.movers.sides import LANES, Side, Sides
from tessgen.loops import routes
from tessgen.loops.notes import Notes
from tessgen.loops.regions import PIXEL_LOOPS, TILE_LOOPS, class_label
from tessgen.planning.conversions import DEQUANTIZE
from tessgen.planning.plan import Plan, Request, dequantized
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import BLOCK, C, D, H, TileClass, Tiling, W
from tessrun.status import Status

from . import float_state, shortcuts
from .nests import Index
from .schedule import Schedule

_SCAN_UNROLL = 8  # groups of channels


class Axis(NamedTuple):
    """An axis of the positions."""

    name: str
    extent: int
    origin: int  # in the input, if the head is a slice of it
    inner: int  # positions from one index to the next
    tile_name: str = ""  # of its tile index, if that is a number of its own
    tile: int = 0


class Place(NamedTuple):
    """Where the positions of one spatial class of tiles are."""

    label: str
    conditions: list[tuple[str, int]]  # the tile indices that pick it; none for the last, the full tiles
    offset: Index  # of the first channel
    last_offset: Index | None = None  # of the first channel in the boundary C tile, if there is one
    block_stride: int = 0


class ChannelTiles(NamedTuple):
    """The tiles along C, where there are several."""

    extent: int
    stride: int  # bytes from a full one to the next
    last: int | None  # the index of the boundary one


@dataclass(frozen=True)
class HeadReader:
    """Scans and decodes one head. Its C names begin with `prefix`, so one source can hold several.

    Positions are all the axes but the channels', in logical order.
    """

    prefix: str
    plan: Plan
    side: Side
    axes: list[Axis]
    places: list[Place]
    channel_axis: int
    channel_stride: int
    loads: Literal["safe", "checked", "gathered"]  # "checked" against the end of the input
    whole_groups: bool  # every group of channels has 16
    pairs: bool  # two groups are decoded at a time, one in each half of a vector
    scan_unroll: int
    channel_tiles: ChannelTiles | None = None
    blocked: bool = False
    planes: tuple[int, int] = (0, 0)  # from low bytes to high bytes, in a full C tile and in the last

    @property
    def positions(self) -> int:
        return math.prod(axis.extent for axis in self.axes)

    @property
    def channels(self) -> int:
        return self.plan.output.shape[self.channel_axis]

    @property
    def channel_origin(self) -> int:
        return self.plan.origin[self.channel_axis]

    @property
    def aligned(self) -> bool:
        """Whether its groups begin only at multiples of 16 channels. Otherwise one may begin anywhere."""
        return self.whole_groups or self.loads == "safe"

    @property
    def contiguous(self) -> bool:
        """Whether all of a position's channels lie side by side."""
        return self.loads != "gathered" and not self.blocked and not self.channel_tiles

    @functools.cached_property
    def compares_codes(self) -> bool:
        """Whether the greatest code is the greatest value: no two of the 256 decode alike."""
        if self.plan.conversion != DEQUANTIZE:
            return False
        return len(set(dequantized(self.plan.parameters, range(-128, 128)).tolist())) == 256

    @property
    def block_stride(self) -> int | None:
        """The bytes between a pixel's blocks of 16 channels, or None if that depends on its tile."""
        strides = {place.block_stride for place in self.places}
        return strides.pop() if len(strides) == 1 else None


def lower(heads: Mapping[str, Plan], isa: InstructionSet) -> tuple[Schedule, list[HeadReader]]:
    """A reader for each head, by its prefix, and a schedule without loops for their shared conversions."""
    quantized = [plan for plan in heads.values() if plan.conversion == DEQUANTIZE]
    proved = [shortcuts.find(plan, isa)[0] for plan in quantized]
    common = (
        {name: value for name, value in proved[0].items() if all(name in each for each in proved)}
        if proved
        else {}
    )
    checks = {status for plan in quantized for status in float_state.checks(Request.of(plan), isa, common)}
    if len(quantized) < len(heads):  # BF16 values and the threshold are compared, and any may be subnormal
        checks |= {*float_state.ARITHMETIC, Status.FLOAT_FLUSH}
    lead = (
        quantized[0] if quantized else next(iter(heads.values()))
    )  # `struct parameters` follows its conversion
    notes = Notes(routes.only_general(routes.NO_WHOLE_TILES), [])
    schedule = Schedule(lead, Sides.of(lead), (), {}, tuple(sorted(checks)), notes, common)
    return schedule, [_reader(plan, isa, prefix) for prefix, plan in heads.items()]


def _reader(plan: Plan, isa: InstructionSet, prefix: str) -> HeadReader:
    """The reader of a plan's input, whose channels are a tiled layout's C axis, or else the last."""
    tiling, shape, sides = plan.tiling, plan.output.shape, Sides.of(plan)
    channel = tiling.axes[C] if tiling else len(shape) - 1
    count, origin = shape[channel], plan.origin[channel]
    others = [axis for axis in range(len(shape)) if axis != channel and plan.input.shape[axis] > 1]
    axes = {
        axis: Axis(
            f"axis{axis}", shape[axis], plan.origin[axis], math.prod(shape[each] for each in others[at + 1 :])
        )
        for at, axis in enumerate(others)
    }
    reader = functools.partial(
        HeadReader,
        prefix,
        plan,
        sides.input,
        channel_axis=channel,
        pairs=isa.groups == 2,
        scan_unroll=_SCAN_UNROLL if isa.unroll > 1 else 1,
    )
    if tiling is None:
        strides, whole = dense_strides(plan.input), count % LANES == 0
        stride = strides[channel] if plan.input.shape[channel] > 1 else sides.input.unit
        in_line = stride == sides.input.unit and (whole or sides.readable_bytes)
        offset = Index(0, tuple((each.name, strides[axis]) for axis, each in axes.items()))
        return reader(
            list(axes.values()),
            [Place("", [], offset)],
            channel_stride=stride,
            loads="gathered" if not in_line else "safe" if whole else "checked",
            whole_groups=whole,
        )

    axes = {axis: _tiled_axis(each, tiling, axis) for axis, each in axes.items()}
    by_space: dict[tuple[int, ...], list[TileClass]] = {}
    for tiles in plan.tile_classes:
        by_space.setdefault(tiles.first[:C], []).append(tiles)
    # A class that is at the boundary along more axes is tested for first.
    spaces = sorted(by_space, key=lambda first: first.count(0))
    full, last = by_space[0, 0, 0][0], by_space[0, 0, 0][-1]
    aligned = origin % LANES == 0 and (tiling.grid[C] == 1 or tiling.tile[C] % LANES == 0)
    whole = aligned and count % LANES == 0
    return reader(
        list(axes.values()),
        [_place(plan, axes, by_space[space]) for space in spaces],
        channel_stride=1,
        loads="safe" if whole or (tiling.padded and origin == 0 and aligned) else "checked",
        whole_groups=whole,
        channel_tiles=ChannelTiles(tiling.tile[C], full.steps[C], last.first[C] or None)
        if tiling.grid[C] > 1
        else None,
        blocked=tiling.blocked and tiling.tile[C] > BLOCK,
        planes=(tiling.strides_in(full).plane, tiling.strides_in(last).plane),
    )


def _tiled_axis(axis: Axis, tiling: Tiling, logical: int) -> Axis:
    if logical in tiling.outer_axes:
        return axis
    at = tiling.axes.index(logical)
    is_cut = tiling.grid[at] > 1 and tiling.tile[at] > 1
    return axis._replace(
        name=PIXEL_LOOPS[at], tile_name=TILE_LOOPS[at] if is_cut else "", tile=tiling.tile[at]
    )


def _place(plan: Plan, axes: dict[int, Axis], kinds: list[TileClass]) -> Place:
    """`kinds` holds the full C tiles of one spatial class, and its boundary ones if there are any."""
    tiling, full = plan.tiling, kinds[0]
    assert tiling is not None
    conditions = [(TILE_LOOPS[at], full.first[at]) for at in (D, H, W) if full.first[at]]
    offset, *last_offset = (_offset(plan, tiling, axes, tiles) for tiles in kinds)
    block = tiling.strides_in(full).block if tiling.blocked and tiling.tile[C] > BLOCK else 0
    return Place(class_label(full), conditions, offset, last_offset[0] if last_offset else None, block)


def _offset(plan: Plan, tiling: Tiling, axes: dict[int, Axis], tiles: TileClass) -> Index:
    inside, terms = tiling.strides_in(tiles), []
    for logical, axis in axes.items():
        if logical in tiling.outer_axes:
            slices = math.prod(plan.input.shape[later] for later in tiling.outer_axes if later > logical)
            terms.append((axis.name, slices * tiling.slice_bytes))
            continue
        at = tiling.axes.index(logical)
        if tiles.counts[at] > 1:
            terms.append((axis.tile_name or axis.name, tiles.steps[at]))
        if tiles.extents[at] > 1:
            terms.append((axis.name, (inside.depth, inside.row, inside.column)[at]))
    return Index(tiles.offset, tuple(terms))
