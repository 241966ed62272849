"""Lower heads for reading: each is a row of a table, which says where any channel of any position is.

Heads with the same dtype and packing share their code. A column that is the same in every row is printed as a
constant, so a lone head loses nothing. `post` does not use the table: it has a kernel for each head.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.movers.sides import LANES, Sides
from tessgen.loops import routes
from tessgen.loops.notes import Notes
from tessgen.planning.conversions import DEQUANTIZE
from tessgen.planning.floats import FLOAT32
from tessgen.planning.plan import Plan, Request, dequantized
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import BLOCK, C, TileClass, Tiling
from tessrun.status import Status

from . import float_state, shortcuts
from .schedule import Schedule
from .tables import Row, Table

_SCAN_UNROLL = 8  # groups of channels
_AXES = "xyzuv"  # of the positions, from the last
# The columns that reading a position's channels needs.
_OF_A_PIXEL = {"packing", "channels", "scale", "zero_point", "channel_origin", "channel_stride"}
_OF_A_PIXEL |= {"channel_tile_stride", "last_channel_tile", "plane", "last_plane", "block_stride"}


class Packing(NamedTuple):
    """How a position's channels lie. Heads that agree in this share their code."""

    dtype: str
    planar: bool
    unit: int  # bytes from a channel to the next, where they lie side by side
    loads: Literal["safe", "checked", "gathered"]  # "checked" against the end of the input
    whole_groups: bool  # every group of channels has 16
    compares_codes: bool  # the greatest code is the greatest value: no two of the 256 decode alike
    blocked: bool = False
    channel_tile: int = 0  # where there are several
    has_last_tile: bool = False  # a shorter one

    @property
    def aligned(self) -> bool:
        """Whether its groups begin only at multiples of 16 channels. Otherwise one may begin anywhere."""
        return self.whole_groups or self.loads == "safe"

    @property
    def scans_runs(self) -> bool:
        """Whether the high bytes of several positions can be compared as plain vectors."""
        return self.loads == "safe" and (self.dtype == "int8" or self.planar) and not self.has_last_tile

    @property
    def contiguous(self) -> bool:
        """Whether all of a position's channels lie side by side."""
        return self.loads != "gathered" and not self.blocked and not self.channel_tile


class Axis(NamedTuple):
    """An axis of the positions."""

    name: str
    is_cut: bool  # into tiles, in some head
    boundary: int  # what its shorter last tile adds to the number of a place; 0 if no head has one


@dataclass(frozen=True)
class Heads:
    """Positions are all the axes but the channels', in logical order, and count through the samples."""

    schedule: Schedule  # with no loops, for the conversions that they share
    labels: Sequence[str]
    table: Table
    places: Table | None  # of each head's classes of tile, if any head has several
    axes: list[Axis]  # the last first
    packings: list[Packing]
    readers: list[tuple[int, int]]  # of each head: its packing and its channels
    pairs: bool  # two groups are decoded at a time, one in each half of a vector
    scan_unroll: int

    @property
    def dtypes(self) -> set[str]:
        return {packing.dtype for packing in self.packings}

    @property
    def has_last_tile(self) -> bool:
        return any(packing.has_last_tile for packing in self.packings)

    @property
    def of_a_pixel(self) -> list[str]:
        columns = (*self.table.columns, *(self.places.columns if self.places else ()))
        return [name for name in columns if name in _OF_A_PIXEL]

    def readers_of(self, rows: Iterable[int] | None = None) -> list[tuple[int, int]]:
        return list(dict.fromkeys(self.readers if rows is None else (self.readers[row] for row in rows)))


class _Span(NamedTuple):
    """One head's positions along an axis."""

    logical: int
    extent: int
    origin: int = 0  # in the input, if the head is a slice of it
    tile: int = 0  # if it has several of more than one position
    last_tile: int | None = None  # the index of a shorter one


def channel_axis(plan: Plan) -> int:
    """A tiled layout's C axis, or else the last."""
    return plan.tiling.axes[C] if plan.tiling else len(plan.output.shape) - 1


def lower(heads: Sequence[tuple[str, Plan, int]], isa: InstructionSet) -> Heads:
    """Each head comes with its label and its number of samples."""
    labels, plans, batches = zip(*heads, strict=True)
    spans, own = [_spans(plan) for plan in plans], [_packing(plan) for plan in plans]
    axes, count = [], 1  # of places
    for name, of_all in zip(_AXES, itertools.zip_longest(*spans, fillvalue=_Span(-1, 1)), strict=False):
        is_ragged = any(span.last_tile for span in of_all)
        axes.append(Axis(name, any(span.tile for span in of_all), count * is_ragged))
        count *= 1 + is_ragged
    packings, rows, places = list(dict.fromkeys(own)), list[Row](), list[Row]()
    for plan, batch, packing, along in zip(plans, batches, own, spans, strict=True):
        along += [_Span(-1, 1)] * (len(axes) - len(along))
        first = {"packing": packings.index(packing), "samples": batch, **_row(plan, packing, axes, along)}
        own_places = [_place(plan, packing, axes, along, number) for number in range(count)]
        rows.append(first | ({"first_place": len(places)} if count > 1 else {**own_places[0]}))
        places += own_places
    return Heads(
        _schedule(plans, isa),
        labels,
        Table(rows),
        Table(places) if count > 1 else None,
        axes,
        packings,
        [
            (packings.index(x), plan.output.shape[channel_axis(plan)])
            for x, plan in zip(own, plans, strict=True)
        ],
        isa.groups == 2,
        _SCAN_UNROLL if isa.unroll > 1 else 1,
    )


def with_all_checks(schedule: Schedule) -> Schedule:
    """For arithmetic on decoded values, whose results may be subnormal."""
    return replace(schedule, float_checks=(*float_state.ARITHMETIC, Status.FLOAT_FLUSH))


def _schedule(plans: Sequence[Plan], isa: InstructionSet) -> Schedule:
    quantized = [plan for plan in plans if plan.conversion == DEQUANTIZE]
    proved = [shortcuts.find(plan, isa)[0] for plan in quantized] or [{}]
    common = {name: value for name, value in proved[0].items() if all(name in each for each in proved)}
    checks = {status for plan in quantized for status in float_state.checks(Request.of(plan), isa, common)}
    if len(quantized) < len(plans):  # BF16 values and the threshold are compared, and any may be subnormal
        checks |= {*float_state.ARITHMETIC, Status.FLOAT_FLUSH}
    lead = (quantized or plans)[0]  # `struct parameters` follows its conversion
    notes = Notes(routes.only_general(routes.NO_WHOLE_TILES), [])
    return Schedule(lead, Sides.of(lead), (), {}, tuple(sorted(checks)), notes, common)


def _packing(plan: Plan) -> Packing:
    tiling, sides, channel = plan.tiling, Sides.of(plan), channel_axis(plan)
    origin, whole = plan.origin[channel], plan.output.shape[channel] % LANES == 0
    values = dequantized(plan.parameters, range(-128, 128)).tolist() if plan.conversion == DEQUANTIZE else ()
    packing = Packing(
        plan.input.dtype, sides.input.planar, sides.input.unit, "safe", whole, len(set(values)) == 256
    )
    if tiling is None:
        in_line = _channel_stride(plan) == sides.input.unit and (whole or sides.readable_bytes)
        return packing._replace(loads="gathered" if not in_line else "safe" if whole else "checked")
    if packing.planar and all(tiling.strides_in(tiles).plane == 1 for tiles in plan.tile_classes):
        packing = packing._replace(planar=False, unit=2)  # the planes of a lone channel are its two bytes
    aligned = origin % LANES == 0 and (tiling.grid[C] == 1 or tiling.tile[C] % LANES == 0)
    return packing._replace(
        loads="safe" if aligned and (whole or (tiling.padded and origin == 0)) else "checked",
        whole_groups=aligned and whole,
        blocked=tiling.blocked and tiling.tile[C] > BLOCK,
        channel_tile=tiling.tile[C] if tiling.grid[C] > 1 else 0,
        has_last_tile=any(tiles.first[C] for tiles in plan.tile_classes),
    )


def _channel_stride(plan: Plan) -> int:
    """Of a dense input."""
    return dense_strides(plan.input)[-1] if plan.input.shape[-1] > 1 else Sides.of(plan).input.unit


def _spans(plan: Plan) -> list[_Span]:
    """From the last axis on. Those that a dense input runs through at one stride are merged."""
    tiling, spans = plan.tiling, list[_Span]()
    for logical in reversed(range(len(plan.output.shape))):
        span = _Span(logical, plan.output.shape[logical], plan.origin[logical])
        if logical == channel_axis(plan) or plan.input.shape[logical] == 1:
            continue
        if tiling is None:
            strides = dense_strides(plan.input)
            if spans and strides[logical] == spans[-1].extent * strides[spans[-1].logical]:
                span = spans[-1]._replace(extent=spans.pop().extent * span.extent)
        elif logical in tiling.axes and tiling.grid[at := tiling.axes.index(logical)] > 1 < tiling.tile[at]:
            last = max(tiles.first[at] for tiles in plan.tile_classes)
            span = span._replace(tile=tiling.tile[at], last_tile=last or None)
        spans.append(span)
    return spans or [_Span(-1, 1)]


def _row(plan: Plan, packing: Packing, axes: list[Axis], spans: list[_Span]) -> Row:
    channel, is_int8 = channel_axis(plan), plan.conversion == DEQUANTIZE
    row: dict[str, int | float | None] = {
        "positions": math.prod(span.extent for span in spans),
        "channels": plan.output.shape[channel],
        "scale": FLOAT32.value(plan.parameters.factor_bits) if is_int8 else None,
        "zero_point": plan.parameters.zero_point if is_int8 else None,
        "channel_origin": plan.origin[channel],
        "channel_stride": _channel_stride(plan) if packing.loads == "gathered" else None,
    }
    for axis, span in zip(axes, spans, strict=True):
        row[f"{axis.name}_extent"] = span.extent if axis != axes[-1] else None
        row[f"{axis.name}_origin"] = span.origin if span.tile else 0
        if axis.is_cut:
            row[f"{axis.name}_tile"] = span.tile or span.extent
        if axis.boundary:  # where none is shorter, an index that no tile has
            row[f"{axis.name}_last_tile"] = span.last_tile or plan.input.shape[span.logical]
    if tiling := plan.tiling:
        full, last = _classes(plan, (0, 0, 0))
        row["last_channel_tile"] = last.first[C] or None
        row["plane"] = tiling.strides_in(full).plane if packing.planar else None
        row["last_plane"] = tiling.strides_in(last).plane if packing.planar and last.first[C] else None
    return row


def _classes(plan: Plan, first: Sequence[int]) -> tuple[TileClass, TileClass]:
    """The full C tiles of one spatial class, and its last ones."""
    kinds = [tiles for tiles in plan.tile_classes if tiles.first[:C] == tuple(first)]
    return kinds[0], kinds[-1]


def _place(plan: Plan, packing: Packing, axes: list[Axis], spans: list[_Span], number: int) -> Row:
    """The strides in one spatial class of tiles. `number` says along which axes it is the last."""
    tiling, named = plan.tiling, list(zip(axes, spans, strict=True))
    if tiling is None:
        strides = dense_strides(plan.input)
        steps = {
            f"{axis.name}_stride": strides[span.logical] if span.extent > 1 else None for axis, span in named
        }
        return {"start": sum(map(operator.mul, plan.origin[:-1], strides))} | steps
    first = [0, 0, 0]
    for axis, span in named:
        if number & axis.boundary and span.last_tile:
            first[tiling.axes.index(span.logical)] = span.last_tile
    full, last = _classes(plan, first)
    place = _strides(plan, tiling, full, named)
    if packing.has_last_tile:
        place |= {f"last_{name}": value for name, value in _strides(plan, tiling, last, named).items()}
    return place | {
        "block_stride": tiling.strides_in(full).block if packing.blocked else None,
        "channel_tile_stride": full.steps[C] if packing.channel_tile else None,
    }


def _strides(
    plan: Plan, tiling: Tiling, tiles: TileClass, named: list[tuple[Axis, _Span]]
) -> dict[str, int | None]:
    inside, start, found = tiling.strides_in(tiles), tiles.offset, dict[str, int | None]()
    for axis, span in named:
        stride, tile_stride = 0, None
        if span.logical in tiling.outer_axes:
            later = (plan.input.shape[each] for each in tiling.outer_axes if each > span.logical)
            stride = math.prod(later) * tiling.slice_bytes
        elif span.logical >= 0:
            at = tiling.axes.index(span.logical)
            stride = (inside.depth, inside.row, inside.column)[at] if tiling.tile[at] > 1 else tiles.steps[at]
            tile_stride = tiles.steps[at] * (tiles.counts[at] > 1) if span.tile else None
        start += 0 if span.tile else span.origin * stride
        found[f"{axis.name}_stride"] = stride if span.logical >= 0 else None
        found[f"{axis.name}_tile_stride"] = tile_stride
    return {"start": start} | found
