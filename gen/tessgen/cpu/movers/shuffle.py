"""Shuffles: short pixels that are planar, padded, pitched or in byte planes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.regions import CHANNEL, Loop, Region

from . import patterns
from .mover import Choice, Mover, access_cost, waste
from .sides import LANES, Sides

_MOST_MAPS = 48  # beyond this a shuffle's tables are neither fast nor readable


@dataclass(frozen=True)
class Shuffle(Mover):
    """Short pixels, a group at a time, through byte shuffles: interleaved, split, padded or packed."""

    kind = "shuffle"
    pixels: int
    elements: int
    padding: int
    pattern: patterns.Pattern
    stores: tuple[patterns.Store, ...]  # the pattern's, as this instruction set does them

    @property
    def step(self) -> int:
        return self.pixels

    def describe(self, count: int) -> str:
        return f"shuffles of {self.pixels}x{self.elements} elements"


def choices(
    region: Region, sides: Sides, isa: InstructionSet, by_input: Loop, by_output: Loop
) -> Iterator[Choice]:
    """Each size of group that whole loads can cover. The loops are the fastest of each side."""
    single = Loop("element", 1, 0, 0)
    if region.padding:
        inners = [replace(region.loop(CHANNEL), output_stride=1)]
    else:
        inners = list(dict.fromkeys((by_output, by_input, single)))
    for inner in (inner for inner in inners if inner.extent + region.padding <= LANES):
        rest = region.without(inner) or (replace(single, name="pixel"),)
        nearest = (
            min(rest, key=lambda loop: loop.input_stride),
            min(rest, key=lambda loop: loop.output_stride),
        )
        for along in dict.fromkeys(nearest):
            for pixels in sorted({min(size, along.extent) for size in (1, 2, 4, 8, 16)}):
                if choice := _shuffle(region, sides, isa, inner, along, pixels):
                    yield choice


def _shuffle(
    region: Region, sides: Sides, isa: InstructionSet, inner: Loop, along: Loop, pixels: int
) -> Choice | None:
    pattern = patterns.pattern(
        # The size of the input matters only through the slack, and leaving it out lets patterns be reused.
        replace(sides, readable_bytes=min(sides.readable_bytes, 1)),
        replace(along, name="", extent=pixels),
        replace(inner, name=""),
        region.planes,
        region.padding,
        sides.slack(region),
    )
    if pattern is None or len(pattern.maps) > _MOST_MAPS:
        return None
    cost = len(pattern.loads) * access_cost(isa, sides.input)
    cost += sum(access_cost(isa, sides.output, store.count) for store in pattern.stores)
    cost += 2 * sum(lane_map.source != patterns.PADDING for lane_map in pattern.maps)
    strides = along.input_stride, along.output_stride
    wide = isa.groups == 2 and sides.output.unit == 1
    stores = patterns.in_pairs(pattern.stores) if wide else pattern.stores
    mover = Shuffle(*strides, region.planes, pixels, inner.extent, region.padding, pattern, stores)
    each = cost * waste(along.extent, pixels) / (pixels * inner.extent)
    return Choice(region, mover, along, region.without(inner, along), True, each)
