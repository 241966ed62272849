"""Transposes: sides that are contiguous along different axes, in panels of up to 16 by 16."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.regions import CHANNEL, Loop, Region

from .mover import Choice, Mover, access_cost, waste
from .sides import LANES, Sides

_SET_SPAN = 4096  # bytes after which the sets of a first-level cache repeat


@dataclass(frozen=True)
class Rows:
    """The rows that a panel loads or stores. They may span several narrow tiles, `width` in each."""

    count: int
    length: int  # elements that may be read from each, or that are stored, padding included
    stride: int
    width: int = LANES
    tile_stride: int = 0

    def offset(self, row: int) -> int:
        return row // self.width * self.tile_stride + row % self.width * self.stride

    @property
    def terms(self) -> list[tuple[str, int]]:
        """The same in C, for the index `row`."""
        if self.width == LANES:
            return [("row", self.stride)]
        return [(f"row / {self.width}", self.tile_stride), (f"row % {self.width}", self.stride)]


@dataclass(frozen=True)
class Transpose(Mover):
    """Panels of up to 16 by 16 elements, loaded along one loop and stored along the other.

    A panel may span several narrow tiles. Widening a large BF16 tensor into planes that lie a multiple of
    4 KiB apart is slow: it takes about 4 times the streaming limit.
    """

    kind = "transpose"
    loads: Rows
    stores: Rows

    @property
    def step(self) -> int:
        width = min(self.loads.width, self.stores.width)
        return LANES if width == LANES else LANES // width

    def describe(self, count: int) -> str:
        return f"transposed panels of {self.loads.count}x{self.stores.count} elements"


@dataclass(frozen=True)
class Spread(Transpose):
    """Pixels of up to 16 codes, dequantized into FP32 planes. Widening does half of the transposing."""

    kind = "spread"
    uses_halves = False

    @property
    def is_crowded(self) -> bool:
        """Whether so many planes share one set of the cache that they should be written four at a time."""
        return self.stores.count * math.gcd(self.stores.stride, _SET_SPAN) > 4 * _SET_SPAN

    def describe(self, count: int) -> str:
        return f"pixels spread over {self.stores.count} planes"


def continuation(region: Region, short: Loop, across: Loop, in_the_input: bool) -> Loop | None:
    """A loop that goes on where a short one ends, on one side, so that the two fill a panel together."""
    side = attrgetter("input_stride" if in_the_input else "output_stride")
    for loop in region.without(short, across) if 2 * short.extent <= LANES else ():
        if side(loop) == side(short) * short.extent and loop.extent * short.extent >= LANES:
            return loop
    return None


def of_one_channel(region: Region, sides: Sides, isa: InstructionSet, along: Loop) -> Iterator[Choice]:
    """Padded pixels of one code, as the first column of a panel. The compiler drops the other columns."""
    is_padded = not sides.input.converts and all(
        x.input_stride >= LANES * sides.input.unit for x in region.loops
    )
    if is_padded and along.output_stride == sides.output.unit and not region.padding:
        alone = Loop("element", 1, sides.input.unit, 0)
        if along.extent >= LANES and 1 + sides.slack(region)[1] >= LANES:
            yield choice(region, sides, isa, along, alone, None)


def choice(
    region: Region, sides: Sides, isa: InstructionSet, along: Loop, across: Loop, tiles: Loop | None
) -> Choice:
    """Panels of all of `across`, streamed `along` a loop, or along the `tiles` that continue it."""
    counted, width = (tiles, along.extent) if tiles else (along, LANES)
    kind, pads, positions = Transpose, across.name == CHANNEL, LANES // width * width

    def readable(length: int) -> int:
        return LANES if length + sides.slack(region)[1] >= LANES else length

    if along.input_stride == sides.input.unit:
        length = across.extent + (region.padding if pads else 0)
        loads = Rows(across.extent, readable(positions), across.input_stride)
        stores = Rows(positions, length, along.output_stride, width, counted.output_stride)
    else:
        loads = Rows(positions, readable(across.extent), along.input_stride, width, counted.input_stride)
        stores = Rows(across.extent, positions, across.output_stride)
        to_floats = "spread" in isa.movers and (sides.code_bytes, sides.output.unit) == (1, 4)
        if to_floats and loads.length == LANES and width % 4 == 0 and stores.count > 1:
            kind = Spread
    cost = loads.count * access_cost(isa, sides.input, loads.length)
    cost += stores.count * access_cost(isa, sides.output, stores.length)
    cost += LANES * (1 if kind is Spread or stores.count == 1 else 2 + 2 * sides.code_bytes)
    mover = kind(counted.input_stride, counted.output_stride, region.planes, loads, stores)
    cost *= waste(counted.extent, mover.step)
    outer = region.without(along, across, counted)
    return Choice(region, mover, counted, outer, pads, cost / (positions * across.extent))
