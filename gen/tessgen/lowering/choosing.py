"""Choose the movers for a region, by a rough count of their instructions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from ..targets import Target
from . import rewrites, shuffles
from .movers import (
    LONG_RUN,
    Gather,
    Interleave,
    Mover,
    Rows,
    Run,
    ShortRun,
    Shuffle,
    Spread,
    Transpose,
    pairs_well,
    waste,
)
from .regions import CHANNEL, Loop, Region
from .sides import LANES, Side, Sides


@dataclass(frozen=True)
class Choice:
    """A mover, the loop that it counts along, and what it leaves to the nest around it."""

    region: Region
    mover: Mover
    along: Loop
    outer: tuple[Loop, ...]
    pads: bool  # the mover writes the region's channel padding too
    cost: float  # rough vector instructions an element


# Rough costs in vector instructions, good enough to rank movers.
_CONVERT_COST, _PARTIAL_COST, _SCALAR_COST = 10, 8, 2
_WORTH_PEELING = 1 << 13  # elements
_MOST_PICKS = 48  # beyond this a shuffle's tables are neither fast nor readable


def choose(region: Region, sides: Sides, target: Target) -> list[Choice]:
    """The movers for a merged region."""
    choices, unit = _cheapest(region, sides, target), sides.input.unit
    long_steps = [x for x in region.loops if x.input_stride >= LANES * unit and x.name != CHANNEL]
    large = math.prod(loop.extent for loop in region.loops) >= _WORTH_PEELING
    if large and long_steps and choices[0].cost and sides.slack(region)[1] < LANES:
        # Only near the end of the input must loads stop short of a vector. Elsewhere they may be whole.
        bulk, last = rewrites.peel(region, max(long_steps, key=attrgetter("extent")))
        bulk = rewrites.with_loops(bulk, rewrites.drop(bulk.loops))
        if (freer := _cheapest(bulk, sides, target))[0].cost < 0.8 * choices[0].cost:
            return freer + _cheapest(last, sides, target)
    return choices


def _cheapest(region: Region, sides: Sides, target: Target) -> list[Choice]:
    by_input = min(region.loops, key=lambda loop: loop.input_stride, default=region.loop(CHANNEL))
    by_output = min(region.loops, key=lambda loop: loop.output_stride, default=by_input)
    loads, stores = by_input.input_stride == sides.input.unit, by_output.output_stride == sides.output.unit
    if loads and stores and by_input == by_output and by_input.extent >= LANES:
        return [_run(region, sides, target, by_input)]

    options = [[_gather(region, sides, loop)] for loop in reversed(region.loops or (by_input,))]
    if loads and stores and by_input == by_output and _widens(sides, target):
        options += _short_runs(region, sides, by_input)
    if "shuffle" in target.abilities:
        options += [[choice] for choice in _shuffles(region, sides, target, by_input, by_output)]
        if loads and stores and by_input != by_output:
            if "interleave" in target.abilities and (
                choice := _interleave(region, sides, by_input, by_output)
            ):
                return [choice]
            options += _transposes(region, sides, target, by_input, by_output)
    return min(options, key=lambda choices: choices[0].cost)


def paired(choice: Choice, sides: Sides) -> list[Choice]:
    """For vectors of two groups: pair a mover along an outer loop if its own steps pair up badly."""
    partners = [loop for loop in choice.outer if pairs_well(loop.extent)]
    if not partners or not choice.mover.wants_a_twin(choice.along.extent):
        return [choice]
    loop = min(partners, key=lambda loop: (loop.extent % 2, sides.leading_stride(loop)))
    inner = choice.region.without(*choice.outer)
    pairs, *odd = rewrites.split(choice.region, loop, 2, f"{loop.name}_pair")
    twins = replace(choice.mover, twin=(loop.input_stride, loop.output_stride))
    return [
        replace(choice, region=pairs, mover=twins, outer=pairs.without(*inner, loop)),
        *(replace(choice, region=last, outer=last.without(*inner)) for last in odd),
    ]


def _run(region: Region, sides: Sides, target: Target, along: Loop) -> Choice:
    short = along.name == CHANNEL and along.extent < LONG_RUN
    pads = short and sides.code_bytes == 1 and "shuffle" in target.abilities
    run = Run(
        sides.input.unit, sides.output.unit, region.planes, _widens(sides, target), region.padding * pads
    )
    return Choice(region, run, along, region.without(along), pads, 0)


def _short_runs(region: Region, sides: Sides, along: Loop) -> Iterator[list[Choice]]:
    if along.extent + sides.slack(region)[1] >= LANES:
        cost = (_access_cost(sides.input) + _access_cost(sides.output, along.extent)) / along.extent
        mover = ShortRun(sides.input.unit, sides.output.unit, region.planes)
        yield [Choice(region, mover, along, region.without(along), False, cost)]


def _widens(sides: Sides, target: Target) -> bool:
    return sides.output.converts and "widen" in target.abilities


def _interleave(region: Region, sides: Sides, by_input: Loop, by_output: Loop) -> Choice | None:
    joins = by_output.extent <= 4
    along, across = (by_input, by_output) if joins else (by_output, by_input)
    side, pixel, plane = (
        (sides.output, along.output_stride, across.input_stride)
        if joins
        else (sides.input, along.input_stride, across.output_stride)
    )
    if sides.code_bytes > 1 or side.converts or not pixel == across.extent <= 4 or along.extent < LANES:
        return None
    mover = Interleave(along.input_stride, along.output_stride, 0, across.extent, plane, joins)
    return Choice(region, mover, along, region.without(along, across), False, 0)


def _access_cost(side: Side, count: int = LANES) -> int:
    return 1 + _CONVERT_COST * side.converts + _PARTIAL_COST * (count < LANES)


def _gather(region: Region, sides: Sides, loop: Loop) -> Choice:
    cost = (_access_cost(sides.input, 1) + _access_cost(sides.output, 1)) * waste(loop.extent, LANES) / LANES
    for side, stride in ((sides.input, loop.input_stride), (sides.output, loop.output_stride)):
        if stride != side.unit:  # a little more for each cache line that a step crosses
            cost += _SCALAR_COST * (1 + side.planar) + min(stride / 64, 1)
    # A lone element has no strides of its own.
    strides = loop.input_stride or sides.input.unit, loop.output_stride or sides.output.unit
    return Choice(region, Gather(*strides, region.planes), loop, region.without(loop), False, cost)


def _shuffles(
    region: Region, sides: Sides, target: Target, by_input: Loop, by_output: Loop
) -> Iterator[Choice]:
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
                if choice := _shuffle(region, sides, target, inner, along, pixels):
                    yield choice


def _shuffle(
    region: Region, sides: Sides, target: Target, inner: Loop, along: Loop, pixels: int
) -> Choice | None:
    pattern = shuffles.pattern(
        # The size of the input matters only through the slack, and leaving it out lets patterns be reused.
        replace(sides, readable_bytes=min(sides.readable_bytes, 1)),
        replace(along, name="", extent=pixels),
        replace(inner, name=""),
        region.planes,
        region.padding,
        sides.slack(region),
    )
    if pattern is None or len(pattern.picks) > _MOST_PICKS:
        return None
    cost = len(pattern.loads) * _access_cost(sides.input)
    cost += sum(_access_cost(sides.output, store.count) for store in pattern.stores)
    cost += 2 * sum(pick.source != shuffles.PADDING for pick in pattern.picks)
    strides = along.input_stride, along.output_stride
    wide = target.groups == 2 and sides.output.unit == 1
    stores = shuffles.in_pairs(pattern.stores) if wide else pattern.stores
    mover = Shuffle(*strides, region.planes, pixels, inner.extent, region.padding, pattern, stores)
    each = cost * waste(along.extent, pixels) / (pixels * inner.extent)
    return Choice(region, mover, along, region.without(inner, along), True, each)


def _transposes(
    region: Region, sides: Sides, target: Target, by_input: Loop, by_output: Loop
) -> Iterator[list[Choice]]:
    """Panels that stream along either contiguous loop, the leading side's first."""
    pairs = [(by_input, by_output), (by_output, by_input)]
    for along, across in pairs if sides.follows_input else reversed(pairs):
        tiles = None if along.extent >= LANES else _continuation(region, along, across, along == by_input)
        if along.extent < LANES and tiles is None:
            continue
        if across.extent <= LANES:
            yield [_transpose(region, sides, target, along, across, tiles)]
        else:
            whole, *rest = rewrites.split(region, across, LANES, f"{across.name}_panel")
            panels = _transpose(whole, sides, target, along, whole.loop(across.name), tiles)
            yield [panels, *(choice for tail in rest for choice in _cheapest(tail, sides, target))]


def _continuation(region: Region, short: Loop, across: Loop, in_the_input: bool) -> Loop | None:
    """A loop that goes on where a short one ends, on one side, so that the two fill a panel together."""
    side = attrgetter("input_stride" if in_the_input else "output_stride")
    for loop in region.without(short, across) if 2 * short.extent <= LANES else ():
        if side(loop) == side(short) * short.extent and loop.extent * short.extent >= LANES:
            return loop
    return None


def _transpose(
    region: Region, sides: Sides, target: Target, along: Loop, across: Loop, tiles: Loop | None
) -> Choice:
    counted, width = (tiles, along.extent) if tiles else (along, LANES)
    kind, pads, positions = Transpose, across.name == CHANNEL, LANES // width * width

    def readable(length: int) -> int:
        return LANES if length + sides.slack(region)[1] >= LANES else length

    if along.input_stride == sides.input.unit:
        length = across.extent + region.padding * pads
        loads = Rows(across.extent, readable(positions), across.input_stride)
        stores = Rows(positions, length, along.output_stride, width, counted.output_stride)
    else:
        loads = Rows(positions, readable(across.extent), along.input_stride, width, counted.input_stride)
        stores = Rows(across.extent, positions, across.output_stride)
        to_floats = _widens(sides, target) and (sides.code_bytes, sides.output.unit) == (1, 4)
        if to_floats and loads.length == LANES and width % 4 == 0:
            kind = Spread
    cost = loads.count * _access_cost(sides.input, loads.length)
    cost += stores.count * _access_cost(sides.output, stores.length)
    cost += LANES * (1 if kind is Spread else 4 * sides.code_bytes)
    mover = kind(counted.input_stride, counted.output_stride, region.planes, loads, stores)
    outer = region.without(along, across, counted)
    return Choice(region, mover, counted, outer, pads, cost / (positions * across.extent))
