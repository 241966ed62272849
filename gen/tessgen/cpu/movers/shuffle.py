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
    short_loads: tuple[int, ...]  # those of which only the first half is used, by their index

    @property
    def step(self) -> int:
        return self.pixels

    @property
    def keeps_padding(self) -> bool:
        """Whether each store inserts into the same lanes of the padding, so that one vector serves all."""
        vectors = [maps for store in self.stores for maps in store.vectors]
        targets = {tuple(insert[:2] for each in maps for insert in each.inserts) for maps in vectors}
        inserted = all(
            maps and maps[0].source == patterns.PADDING and all(each.inserts for each in maps[1:])
            for maps in vectors
        )
        return inserted and len(targets) == 1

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
    short = _short_loads(pattern, sides, isa)
    if isa.costs.insert:
        pattern = patterns.with_inserts(pattern)
    cost = isa.costs.step + len(pattern.loads) * access_cost(isa, sides.input)
    cost += sum(access_cost(isa, sides.output, store.count) for store in pattern.stores)
    cost += sum(_vector_cost(maps, isa) for store in pattern.stores for maps in store.vectors)
    strides = along.input_stride, along.output_stride
    wide = isa.groups == 2 and sides.output.unit == 1
    stores = patterns.in_pairs(pattern.stores) if wide else pattern.stores
    mover = Shuffle(*strides, region.planes, pixels, inner.extent, region.padding, pattern, stores, short)
    each = cost * waste(along.extent, pixels) / (pixels * inner.extent)
    return Choice(region, mover, along, region.without(inner, along), True, each)


def _vector_cost(maps: tuple[patterns.LaneMap, ...], isa: InstructionSet) -> float:
    first = sum(not each.is_whole and each.source != patterns.PADDING for each in maps[:1])
    return first + sum(len(each.inserts) * (isa.costs.insert or 0) or isa.costs.merge for each in maps[1:])


def _short_loads(pattern: patterns.Pattern, sides: Sides, isa: InstructionSet) -> tuple[int, ...]:
    if not isa.narrow_loads or sides.input.unit > 1 or sides.input.converts:
        return ()
    whole = {each.source for each in pattern.maps if max(each.used) >= LANES // 2}
    return tuple(index for index in range(len(pattern.loads)) if index not in whole)
