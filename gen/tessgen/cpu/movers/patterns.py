"""Work out the byte shuffles that move a small group of short pixels in a few whole vectors."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from tessgen.loops.regions import Loop

from .sides import LANES, Side, Sides

NO_LANE = 255  # selects zero, in both `pshufb` and `tbl`
PADDING = -1  # the source that holds the pad value in every lane
_MOST_INSERTS = 2  # in place of one table, which they then beat under any likely costs
_IN_PLACE = tuple(range(LANES))


class Insert(NamedTuple):
    """One lane of `size` bytes, from the lane `source` to the lane `target`."""

    size: int
    target: int
    source: int


@dataclass(frozen=True)
class LaneMap:
    """Some lanes of one source vector, and where they go: lane i takes source byte `lanes[i]`."""

    source: int
    lanes: tuple[int, ...]
    inserts: tuple[Insert, ...] = ()  # do the same with no table

    @property
    def is_whole(self) -> bool:
        """Whether it takes the source as it is, which needs no instruction."""
        return self.lanes == _IN_PLACE

    @property
    def used(self) -> list[int]:
        return [lane for lane in self.lanes if lane != NO_LANE]


@dataclass(frozen=True)
class Store:
    """`count` elements at `offset`, from one 16-byte vector, or two for dense BF16 codes or 32 bytes."""

    offset: int
    count: int
    vectors: tuple[tuple[LaneMap, ...], ...]


@dataclass(frozen=True)
class Pattern:
    """The loads and stores of one group. A load of dense BF16 codes makes two sources, others one."""

    loads: tuple[int, ...]
    stores: tuple[Store, ...]
    backs_up: bool  # the last load starts before the first element that it is for

    @property
    def maps(self) -> list[LaneMap]:
        return [lane_map for store in self.stores for vector in store.vectors for lane_map in vector]

    @property
    def tables(self) -> list[tuple[int, ...]]:
        return list(
            dict.fromkeys(
                lane_map.lanes for lane_map in self.maps if not (lane_map.is_whole or lane_map.inserts)
            )
        )


@functools.lru_cache(maxsize=4096)
def pattern(
    sides: Sides,
    pixels: Loop,
    inner: Loop,
    planes: int,
    padding: int,
    slack: tuple[int, int],
    order: tuple[int, ...] = (),
) -> Pattern | None:
    """The pattern for `pixels.extent` pixels of `inner.extent` elements, if whole loads can cover them.

    With `order`, element i of a pixel comes from its element `order[i]`.
    """
    wanted: dict[tuple[int, int], tuple[int, int] | None] = {}  # output byte: input byte, or padding
    for pixel in range(pixels.extent):
        for element in range(inner.extent + padding):
            source = pixel * pixels.input_stride + (order[element] if order else element) * inner.input_stride
            target = pixel * pixels.output_stride + element * inner.output_stride
            for byte in range(sides.code_bytes):
                place = _place(sides.input, source, byte, planes) if element < inner.extent else None
                wanted[_place(sides.output, target, byte, planes)] = place

    loads = _cover(sorted({place[0] for place in wanted.values() if place}), sides, slack)
    if loads is None:
        return None
    in_width, out_width = (1 if side.planar else sides.code_bytes for side in (sides.input, sides.output))
    holders: dict[int, list[int]] = {}
    for load, start in enumerate(loads):
        for element in range(start, start + LANES):
            holders.setdefault(element, []).append(load)

    stores = []
    for start, count in _segments(sorted({place[0] for place in wanted})):
        vectors: list[dict[int, list[int]]] = [{} for _ in range(out_width)]
        for position in range(count * out_width):
            maps, source, lane = vectors[position // LANES], PADDING, 0
            if place := wanted[start + position // out_width, position % out_width]:
                load = holders[place[0]][-1]
                half, lane = divmod((place[0] - loads[load]) * in_width + place[1], LANES)
                source = load * in_width + half
            maps.setdefault(source, [NO_LANE] * LANES)[position % LANES] = lane
        built = tuple(tuple(LaneMap(key, tuple(maps[key])) for key in sorted(maps)) for maps in vectors)
        stores.append(Store(start * sides.output.unit, count, built))
    backs_up = loads[-1] < (loads[-2] + LANES if len(loads) > 1 else 0)
    return Pattern(tuple(start * sides.input.unit for start in loads), tuple(stores), backs_up)


@functools.lru_cache(maxsize=4096)
def with_inserts(pattern: Pattern) -> Pattern:
    """Each vector begins with its largest map. Those after it are inserts, where few will do.

    Inserts and `tbx` replace lanes, so a first map that moves nothing is its source as it is.
    """

    def vector(maps: tuple[LaneMap, ...]) -> Iterator[LaneMap]:
        ordered = sorted(maps, key=lambda each: (each.source != PADDING, -len(each.used)))
        for first in ordered[:1]:
            stays = all(lane in (NO_LANE, at) for at, lane in enumerate(first.lanes))
            yield replace(first, lanes=_IN_PLACE) if stays or first.source == PADDING else first
        for each in ordered[1:]:
            inserts = tuple(_inserts(each.lanes))
            yield replace(each, inserts=inserts) if len(inserts) <= _MOST_INSERTS else each

    stores = (
        replace(store, vectors=tuple(tuple(vector(maps)) for maps in store.vectors))
        for store in pattern.stores
    )
    return replace(pattern, stores=tuple(stores))


def _inserts(lanes: tuple[int, ...]) -> Iterator[Insert]:
    at = 0
    while at < LANES:
        source = lanes[at]
        sizes = (size for size in (8, 4, 2) if at % size == source % size == 0)
        size = next((size for size in sizes if lanes[at : at + size] == _IN_PLACE[source : source + size]), 1)
        if source != NO_LANE:
            yield Insert(size, at // size, source // size)
        at += size


def in_pairs(stores: Iterable[Store]) -> tuple[Store, ...]:
    """Stores of bytes, with each two whole vectors that follow one another joined."""
    joined: list[Store] = []
    for store in stores:
        if joined and joined[-1].count == store.count == store.offset - joined[-1].offset == LANES:
            joined[-1] = Store(joined[-1].offset, 2 * LANES, joined[-1].vectors + store.vectors)
        else:
            joined.append(store)
    return tuple(joined)


def _place(side: Side, address: int, byte: int, planes: int) -> tuple[int, int]:
    """Where a byte of a code is: an element and a byte of it. Byte planes count as elements of one byte."""
    return (address + byte * planes, 0) if side.planar else (address // side.unit, byte)


def _cover(elements: list[int], sides: Sides, slack: tuple[int, int]) -> list[int] | None:
    """The starts of the fewest whole vectors that hold the elements and stay within readable memory."""
    if not sides.readable_bytes:
        exact = _segments(elements)
        return [start for start, _ in exact] if all(count == LANES for _, count in exact) else None
    last_start = elements[-1] + 1 + slack[1] - LANES
    starts: list[int] = []
    for element in elements:
        if not starts or element >= starts[-1] + LANES:
            starts.append(min(element, last_start))
    return starts if starts[0] >= -slack[0] else None


def _segments(elements: list[int]) -> list[tuple[int, int]]:
    """Vectors (start, count) that hold exactly the elements. The last two of a run may overlap."""
    runs: list[list[int]] = []
    for element in elements:
        if runs and runs[-1][1] == element:
            runs[-1][1] += 1
        else:
            runs.append([element, element + 1])
    return [
        (max(begin, min(start, end - LANES)), min(end - begin, LANES))
        for begin, end in runs
        for start in range(begin, end, LANES)
    ]
