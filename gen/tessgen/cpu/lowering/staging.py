"""Take narrow tiles and short pixels through a stage on the stack, where that costs less.

A stage holds the codes of a few whole rows, with no tiles and no padding. So the conversion runs along those
rows and wastes no lane, and what is left for the tiles is to copy bytes.

That pays most with warm caches. From main memory, some narrow inputs take up to half as long again as they
would with no stage.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.movers.copy import Copy, End
from tessgen.cpu.movers.mover import Choice
from tessgen.cpu.movers.sides import LANES, Sides
from tessgen.loops import rewrites
from tessgen.loops.regions import CHANNEL, Fill, Loop, Region, regions
from tessgen.planning.describe import counted
from tessgen.planning.plan import Plan
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import BLOCK, C, H, W, round_up

from . import choosing, memory, nests
from .nests import Move, Staged

STAGE_BYTES = 8 << 10  # a quarter of a first-level cache, and of the stack that a kernel may use
_SLACK = 64  # bytes at each end, which movers may read
_BURST = 256  # bytes of one tile that a stage should hold, so that most cache lines are written at once
_LEAST_COLUMNS = 256  # that a stage holds before it takes more rows
_WORTH_STAGING = 1 << 11  # elements
_MARGIN = 0.95  # costs are rough, and a stage takes more code
_ALONG_W, _ALONG_C = ("tile_w", "column"), ("tile_c", "block", CHANNEL)


@dataclass(frozen=True)
class _Format:
    """How a stage holds a pixel. Its rows are `row_bytes(width)` apart."""

    channels: int
    tile_channels: int
    pixel: int  # bytes to the next
    apart: bool  # the high bytes of BF16 are a second array

    def row_bytes(self, width: int) -> int:
        return round_up(width * self.pixel + LANES - 1)  # a copy may overrun into the rest


class _Part(NamedTuple):
    """The regions of some columns, which between them have all the channels."""

    regions: list[Region]
    start: int
    width: int  # in each step of a loop called "chunk", if they have one


def take(
    plan: Plan, work: list[Region | Fill], sides: Sides, isa: InstructionSet
) -> tuple[list[Staged], list[Region | Fill]]:
    """The leaves that go through a stage, and the rest of the general route's `work`."""
    tiling = plan.tiling
    if tiling is None or math.prod(plan.output.shape) < _WORTH_STAGING:
        return [], work
    channels, tile = plan.output.shape[tiling.axes[C]], tiling.tile[C]
    # Compact BF16 keeps its own pixels, so that a tile's row is one run.
    as_in_tiles = tiling.itemsize > 1 and not tiling.padded and channels == tile == tiling.extents[C]
    format = _Format(channels, tile, channels * (1 + as_in_tiles), tiling.itemsize > 1 and not as_in_tiles)
    bands: dict[tuple[int, ...], list[Region]] = {}
    for region in regions(plan):  # not merged, since a stage needs their rows and columns
        bands.setdefault(region.start[:W], []).append(region)

    leaves: list[Staged] = []
    burst = _BURST if isa.writes_once else 0  # with caches, one row at a time is faster
    if plan.input.tiled and not burst and memory.wants_bands(plan, isa.caches):
        # Unless a row takes just a cache line or two from each of many tiles.
        burst = _BURST * channels // round_up(tile) if tiling.padded else 0
    for key, band in bands.items():
        merged = [each for each in work if isinstance(each, Region) and each.start[:W] == key]
        choices = [choice for each in merged for choice in choosing.choose(each, sides, isa)]
        if not isa.writes_once and _keeps_up(choices, plan, channels):
            continue
        found = [_Stager(plan, sides, isa, format, part).leaf() for part in _parts(band, format, burst)]
        if found and sum(cost for _, cost in found) < _MARGIN * choosing.cost(choices):
            leaves += [leaf for leaf, _ in found]
            work = [each for each in work if each not in merged]
    return leaves, work


def _keeps_up(choices: Sequence[Choice], plan: Plan, channels: int) -> bool:
    """Whether memory sets the pace of these movers. A stage would only stop their stores from overlapping."""
    kinds = {each.mover.kind for each in choices}
    pads = plan.output.tiled and any(each.region.padding for each in choices)
    return (channels >= LANES and kinds <= {"run", "short_run"}) or (pads and kinds <= {"run", "shuffle"})


def _parts(band: list[Region], format: _Format, burst: int) -> Iterator[_Part]:
    """Cut the regions of the same rows into what one stage can hold. Long pixels give no part."""
    pixel = format.pixel * (1 + format.apart)
    if LANES * pixel > STAGE_BYTES:
        return
    most_rows, tile_row = band[0].loop("row").extent, max(each.loop("column").extent for each in band) * pixel
    columns = sum(_width(each) for each in band if each.start[C] == 0)
    rows = 1
    while (
        2 * rows <= most_rows
        and rows * tile_row < burst
        and 2 * rows * min(columns, _LEAST_COLUMNS) * pixel <= STAGE_BYTES
    ):
        rows *= 2
    for piece in zip(
        *(rewrites.split(each, each.loop("row"), rows, "band") if most_rows > 1 else [each] for each in band),
        strict=True,
    ):
        yield from _joined(_chunks(piece, STAGE_BYTES // (rows * pixel)), STAGE_BYTES // (rows * pixel))


def _width(region: Region) -> int:
    return math.prod(region.loop(name).extent for name in _ALONG_W)


def _chunks(band: Sequence[Region], most: int) -> Iterator[_Part]:
    """From left to right, parts of at most `most` columns."""
    for start in sorted({each.start[W] for each in band}):
        own = [each for each in band if each.start[W] == start]
        tiles, columns = (own[0].loop(name).extent for name in _ALONG_W)
        if tiles * columns <= most:
            yield _Part(own, start, tiles * columns)
            continue
        name, unit = ("tile_w", columns) if columns <= most else ("column", 1)
        if name == "column":  # each tile then has stages of its own
            own = [_renamed(each, "tile_w", "wide_tile") for each in own]
        # Whole vectors, where those fit.
        multiple = max(
            size // math.gcd(size, unit) for size in (1, LANES, 2 * LANES) if math.lcm(size, unit) <= most
        )
        size = most // unit // multiple * multiple
        whole, *rest = zip(
            *(rewrites.split(each, each.loop(name), size, "chunk") for each in own), strict=True
        )
        done = own[0].loop(name).extent // size * size * unit
        yield _Part(list(whole), start, size * unit)
        yield from (_Part(list(each), start + done, _width(each[0])) for each in rest)


def _renamed(region: Region, old: str, new: str) -> Region:
    return rewrites.with_loops(region, (replace(x, name=new) if x.name == old else x for x in region.loops))


def _joined(parts: Iterator[_Part], most: int) -> list[_Part]:
    """Neighbours share a stage where they fit, so that a boundary tile's columns go on with the others."""
    joined: list[_Part] = []
    for part in parts:
        last = joined[-1] if joined else None
        is_plain = last and all(
            each.loop(name).extent == 1
            for each in (last.regions[0], part.regions[0])
            for name in ("chunk", "wide_tile")
        )
        placed = [replace(each, start=(*each.start[:W], part.start, each.start[C])) for each in part.regions]
        if last and is_plain and last.width + part.width <= most:
            joined[-1] = _Part(last.regions + placed, last.start, last.width + part.width)
        else:
            joined.append(part._replace(regions=placed))
    return joined


class _Stager:
    """Makes the leaf of one part."""

    def __init__(self, plan: Plan, sides: Sides, isa: InstructionSet, format: _Format, part: _Part) -> None:
        self._plan, self._sides, self._isa, self._format, self._part = plan, sides, isa, format, part
        self._to_tiles = plan.output.tiled
        self._first = min(part.regions, key=lambda each: each.start)
        self._pitch, self._rows = format.row_bytes(part.width), self._first.loop("row").extent
        array = self._pitch * self._rows
        self._planes = array if format.apart else format.pixel - format.channels
        self._nbytes = array * (1 + format.apart) + 2 * _SLACK
        outer = (x for x in self._first.loops if x.name not in ("row", *_ALONG_W, *_ALONG_C))
        self._outer = rewrites.reorder(rewrites.drop(outer), self._dense)

    def leaf(self) -> tuple[Staged, float]:
        """With its cost."""
        conversions, cost = self._conversions()
        # A copy that overruns must come before those that write there.
        ordered = sorted(self._part.regions, key=lambda each: (not self._ends_pixels(each), each.start[W:]))
        copies = [self._copy(each) for each in (self._part.regions if self._to_tiles else ordered)]
        for move in copies:
            assert isinstance(move.mover, Copy)
            calls = math.prod(loop.extent for loop in move.loops[len(self._outer) :])
            cost += calls * (self._isa.costs.step + move.count * move.mover.accesses * self._isa.costs.copy)
        nodes = [nests.fuse(conversions, self._sides, len(self._outer))]
        nodes.insert(
            self._to_tiles,
            tuple(node for each in copies for node in nests.fuse([each], self._sides, len(self._outer))),
        )
        body = nodes[0] + nodes[1]
        leaf = Staged(
            self._outer,
            self._nbytes,
            _SLACK,
            self._summary(),
            nests.unrolled(body) if self._isa.unroll > 1 else body,
        )
        return leaf, cost * math.prod(loop.extent for loop in self._outer)

    def _summary(self) -> str:
        size = f"{counted(self._rows, 'row')} of {counted(self._part.width, 'pixel')}"
        apart = f", with the high bytes {self._planes} further on" if self._format.apart else ""
        return f"{size}, as codes with no tiles{apart}"

    def _dense(self, loop: Loop) -> int:
        return loop.input_stride if self._to_tiles else loop.output_stride

    def _tiled(self, loop: Loop) -> int:
        return loop.output_stride if self._to_tiles else loop.input_stride

    def _loop(self, name: str, extent: int, near_dense: int, near_tiles: int) -> Loop:
        return Loop(name, extent, *((near_dense, near_tiles) if self._to_tiles else (near_tiles, near_dense)))

    def _conversions(self) -> tuple[list[Move], float]:
        """Between the dense side and the stage."""
        plan, first, format = self._plan, self._first, self._format
        assert plan.tiling
        dense = dense_strides(plan.input if self._to_tiles else plan.output)
        row, column, channel = (dense[axis] if axis >= 0 else 0 for axis in plan.tiling.axes[H:])
        loops = (
            self._loop("row", self._rows, row, self._pitch),
            self._loop("column", self._part.width, column, format.pixel),
            self._loop(CHANNEL, format.channels, channel, 1),
        )
        offsets = (first.input_offset, _SLACK) if self._to_tiles else (_SLACK, first.output_offset)
        # Its loads must stay inside the input at the last step of the outer loops too.
        furthest = sum((loop.extent - 1) * loop.input_stride for loop in self._outer)
        readable = self._sides.readable_bytes and self._sides.readable_bytes - furthest
        sides = replace(self._sides, readable_bytes=readable if self._to_tiles else self._nbytes)
        choices = choosing.choose(
            Region(
                f"{first.label}, {'to' if self._to_tiles else 'from'} the stage",
                *offsets,
                rewrites.merge(loops),
                self._planes,
            ),
            sides,
            self._isa,
        )
        outer = tuple(self._loop(x.name, x.extent, self._dense(x), 0) for x in self._outer)
        moves = []
        isa = replace(self._isa, writes_once=False) if self._to_tiles else self._isa  # a stage is cached
        for move in choosing.as_leaves(choices, sides, isa):
            assert isinstance(move, Move)  # a stage has no padding
            inner = rewrites.reorder(rewrites.drop(move.loops), sides.leading_stride)
            if self._to_tiles:
                move = replace(move, stage="output", output_offset=move.output_offset - _SLACK)
            else:
                move = replace(move, stage="input", input_offset=move.input_offset - _SLACK)
            moves.append(replace(move, loops=outer + inner))
        return moves, choosing.cost(choices)

    def _ends_pixels(self, region: Region) -> bool:
        return region.start[C] + region.loop(CHANNEL).extent == self._format.channels

    def _copy(self, region: Region) -> Move:
        """Between the stage and one region's tiles."""
        format, channels = self._format, region.loop(CHANNEL).extent
        strides = {
            "row": self._pitch,
            "tile_w": region.loop("column").extent * format.pixel,
            "column": format.pixel,
        }
        strides |= {"tile_c": format.tile_channels, "block": BLOCK}
        loops = [
            self._loop(x.name, x.extent, strides[x.name], self._tiled(x))
            for x in region.loops
            if x.name in strides
        ]
        run = Loop(CHANNEL, format.pixel if format.pixel > format.channels else channels, 1, 1)
        loops = list(rewrites.drop(loops) if region.padding else rewrites.merge([*loops, run]))
        run = next((x for x in loops if x.name == CHANNEL or x.input_stride == x.output_stride == 1), run)
        # In the tiles' order, so that their cache lines are done one after another.
        *inner, along = rewrites.reorder((x for x in loops if x != run), self._tiled) or (Loop("", 1, 0, 0),)

        in_stage = (region.start[W] - self._part.start) * format.pixel + region.start[C]
        planes = [self._loop("", 1, self._planes, region.planes)] if format.apart else []
        plane_offsets = ((0, 0), *((each.input_stride, each.output_stride) for each in planes))
        mover = Copy(
            along.input_stride,
            along.output_stride,
            0,
            run.extent,
            region.padding,
            self._end(region, run.extent, along),
            plane_offsets,
            self._isa.groups == 2,
        )
        outer = (self._loop(x.name, x.extent, 0, self._tiled(region.loop(x.name))) for x in self._outer)
        offsets = (in_stage, region.output_offset) if self._to_tiles else (region.input_offset, in_stage)
        return Move(
            region.label,
            *offsets,
            (*outer, *inner),
            mover,
            along.extent,
            stage="input" if self._to_tiles else "output",
        )

    def _end(self, region: Region, nbytes: int, along: Loop) -> End:
        if self._to_tiles:
            return "narrow" if self._isa.writes_once else "overlapping"
        is_packed = nbytes <= 2 and (along.input_stride, along.output_stride) == (LANES, nbytes)
        can_load = nbytes + self._sides.slack(region)[1] >= LANES
        if is_packed and can_load and along.extent >= 4 and "zipped_copy" in self._isa.movers:
            return "zipped"  # single stores are what limits these
        beyond = (1 << (nbytes - 1).bit_length()) - nbytes
        may_overrun = self._ends_pixels(region) and beyond <= self._sides.slack(region)[1]
        return "overrunning" if nbytes < LANES and beyond and may_overrun else "overlapping"
