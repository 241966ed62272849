"""Choose the movers for a region, by a rough count of their instructions."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.movers import gather, interleave, run, shuffle, transpose
from tessgen.cpu.movers.mover import Choice, pairs_well, waste
from tessgen.cpu.movers.sides import LANES, Sides
from tessgen.loops import rewrites
from tessgen.loops.notes import MoveNote, Note
from tessgen.loops.regions import CHANNEL, Fill, Loop, Region, padding_fills

from .nests import Move

_WORTH_PEELING = 1 << 13  # elements
_MOST_REWRITTEN = 1.1  # bytes written, over those of an output that may be uncached


def leaves(region: Region, sides: Sides, isa: InstructionSet, partners: bool = True) -> Iterator[Move | Fill]:
    """A merged region as moves, and fills for the padding that those leave.

    With `partners`, a mover may take the upper half of its vectors from the next step of an outer loop.
    """
    yield from as_leaves(choose(region, sides, isa), sides, isa, partners)


def cost(choices: Iterable[Choice]) -> float:
    """Of all their elements."""
    return sum(each.cost * math.prod(loop.extent for loop in each.region.loops) for each in choices)


def as_leaves(
    choices: Iterable[Choice], sides: Sides, isa: InstructionSet, partners: bool = True
) -> Iterator[Move | Fill]:
    """The same, for movers that have been chosen."""
    for chosen in _with_narrow_tails(choices, sides, isa) if isa.writes_once else choices:
        for choice in _with_partner(chosen, sides) if partners and isa.groups == 2 else [chosen]:
            part = choice.region
            offsets = part.input_offset, part.output_offset
            yield Move(part.label, *offsets, choice.outer, choice.mover, choice.along.extent)
            yield from [] if choice.pads else padding_fills(part)


def notes(
    regions: Iterable[Region], moves: Iterable[MoveNote], sides: Sides, isa: InstructionSet
) -> list[Note]:
    """Whether these regions all became runs, and if not, whether they all escaped gathers."""
    runs, kinds = Note("runs", "contiguous runs"), {move.kind for move in moves}
    if kinds <= {"run", "short_run", "span", "copy"}:
        return [runs]
    why_gathered = None
    if "gather" in kinds:
        has_shuffles = "shuffle" in isa.movers
        why_gathered = (
            "for some region none fits, or a gather costs less"
            if has_shuffles
            else f"{isa.name} has no byte shuffles"
        )
    return [
        runs._replace(why_not=_why_not_runs(regions, sides)),
        Note("shuffles", "shuffles in place of gathers", why_gathered),
    ]


def _why_not_runs(regions: Iterable[Region], sides: Sides) -> str:
    lengths, reasons = [], []
    for region in regions:
        loops = rewrites.drop(region.loops)
        reads = {loop for loop in loops if loop.input_stride == sides.input.unit}
        writes = {loop for loop in loops if loop.output_stride == sides.output.unit}
        if reads & writes or not loops:
            lengths.append(max((loop.extent for loop in reads & writes), default=1))
        elif reads and writes:
            reasons.append("the two sides are contiguous along different axes")
        else:
            reasons.append(f"neighbouring elements lie apart in the {'output' if reads else 'input'}")
    if lengths and min(lengths) < LANES:
        reasons.append(f"a vector takes {LANES} elements, and the shortest run has {min(lengths)}")
    return "; ".join(dict.fromkeys(reasons)) or "this conversion has a mover of its own"


def choose(region: Region, sides: Sides, isa: InstructionSet) -> list[Choice]:
    choices, unit = _cheapest(region, sides, isa), sides.input.unit
    long_steps = [x for x in region.loops if x.input_stride >= LANES * unit and x.name != CHANNEL]
    large = math.prod(loop.extent for loop in region.loops) >= _WORTH_PEELING
    if (
        large
        and long_steps
        and choices[0].mover.kind not in ("run", "interleave")
        and sides.slack(region)[1] < LANES
    ):
        # Only near the end of the input must loads stop short of a vector. Elsewhere they may be whole.
        bulk, last = rewrites.peel(region, max(long_steps, key=attrgetter("extent")))
        bulk = rewrites.with_loops(bulk, rewrites.drop(bulk.loops))
        if (freer := _cheapest(bulk, sides, isa))[0].cost < 0.8 * choices[0].cost:
            return freer + _cheapest(last, sides, isa)
    return choices


def _cheapest(region: Region, sides: Sides, isa: InstructionSet) -> list[Choice]:
    by_input = min(region.loops, key=lambda loop: loop.input_stride, default=region.loop(CHANNEL))
    by_output = min(region.loops, key=lambda loop: loop.output_stride, default=by_input)
    contiguous = by_input.input_stride == sides.input.unit and by_output.output_stride == sides.output.unit
    in_line, crossed = contiguous and by_input == by_output, contiguous and by_input != by_output
    if (in_line or run.rounds_directly(region, sides, isa, by_input)) and by_input.extent >= LANES:
        return [run.whole(region, sides, isa, by_input)]
    if (
        crossed
        and "interleave" in isa.movers
        and (choice := interleave.choice(region, sides, isa, by_input, by_output))
    ):
        return [choice]

    options = [[gather.along(region, sides, isa, loop)] for loop in reversed(region.loops or (by_input,))]
    if in_line:
        options += [[choice] for choice in run.short(region, sides, isa, by_input)]
    if "shuffle" in isa.movers:
        options += [[choice] for choice in shuffle.choices(region, sides, isa, by_input, by_output)]
    if crossed and "transpose" in isa.movers:
        options += _transposes(region, sides, isa, by_input, by_output)
    if "transpose" in isa.movers and not isa.narrow_loads:  # it loads 16 bytes for each code
        options += [[choice] for choice in transpose.of_one_channel(region, sides, isa, by_output)]
    return min(options, key=lambda choices: choices[0].cost)


def _transposes(
    region: Region, sides: Sides, isa: InstructionSet, by_input: Loop, by_output: Loop
) -> Iterator[list[Choice]]:
    """Panels that stream along either contiguous loop, the leading side's first."""
    pairs = [(by_input, by_output), (by_output, by_input)]
    for along, across in pairs if sides.follows_input else reversed(pairs):
        tiles = (
            None
            if along.extent >= LANES
            else transpose.continuation(region, along, across, along == by_input)
        )
        if along.extent < LANES and tiles is None:
            continue
        if across.extent <= LANES:
            yield [transpose.choice(region, sides, isa, along, across, tiles)]
        else:
            whole, *rest = rewrites.split(region, across, LANES, f"{across.name}_panel")
            panels = transpose.choice(whole, sides, isa, along, whole.loop(across.name), tiles)
            yield [panels, *(choice for tail in rest for choice in _cheapest(tail, sides, isa))]


def _with_narrow_tails(choices: Iterable[Choice], sides: Sides, isa: InstructionSet) -> Iterator[Choice]:
    """Where a last step would back up over much of the output, what is left gets a mover of its own."""
    for choice in choices:
        extent, step = choice.along.extent, choice.mover.step
        ends_in_padding = isinstance(choice.mover, run.Run) and choice.mover.padding
        if extent < step or waste(extent, step) <= _MOST_REWRITTEN or ends_in_padding:
            yield choice
            continue
        for part in rewrites.split(choice.region, choice.along, extent - extent % step, "whole"):
            yield from _with_narrow_tails(_cheapest(part, sides, isa), sides, isa)


def _with_partner(choice: Choice, sides: Sides) -> list[Choice]:
    """Pair a mover along an outer loop if its own steps pair up badly."""
    partners = [loop for loop in choice.outer if pairs_well(loop.extent)]
    if not partners or not choice.mover.wants_a_partner(choice.along.extent):
        return [choice]
    loop = min(partners, key=lambda loop: (loop.extent % 2, sides.leading_stride(loop)))
    inner = choice.region.without(*choice.outer)
    pairs, *odd = rewrites.split(choice.region, loop, 2, f"{loop.name}_pair")
    halves = replace(choice.mover, half_offsets=(loop.input_stride, loop.output_stride))
    return [
        replace(choice, region=pairs, mover=halves, outer=pairs.without(*inner, loop)),
        *(replace(choice, region=last, outer=last.without(*inner)) for last in odd),
    ]
