"""Runs: elements that are contiguous on both sides."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.regions import CHANNEL, Loop, Region

from .mover import LONG_RUN, Choice, Mover, Steps, Tail, access_cost, leaves_remainder
from .patterns import NO_LANE
from .sides import LANES, Sides


@dataclass(frozen=True)
class Run(Mover):
    """At least 16 elements that are contiguous on both sides.

    A tail is one more vector, which overlaps the last or ends in padding.
    """

    kind = "run"
    direct: bool = False  # each group is converted from memory to memory, with no vector of codes between
    padding: int = 0  # written after the last element, as part of the last vector
    ahead: int = 0  # bytes further on in the input that each call prefetches

    @property
    def padded_elements(self) -> int:
        """How many elements share the last vector with the padding."""
        return -self.padding % LANES

    @property
    def padding_lanes(self) -> list[list[int]]:
        """The shuffles that make the last vector: of the pad value, and of a load that ends with the run."""
        return [
            [NO_LANE] * self.padded_elements + [0] * self.padding,
            [*range(self.padding, LANES), *[NO_LANE] * self.padding],
        ]

    def wants_a_partner(self, count: int) -> bool:
        return not self.direct and (self.padding > 0 or super().wants_a_partner(count))

    def steps(self, counts: Collection[int], isa: InstructionSet, alignment: int = 0) -> Steps:
        pairs = isa.groups == 2 and not self.direct and self.half_offsets is None
        width = 2 * LANES if pairs else LANES
        lengths = [count - self.padded_elements for count in counts]
        unroll = isa.unroll * (isa.groups if self.direct else 1)
        if max(lengths) < width * unroll:
            unroll = 1
        left_over = unroll == 1 or alignment > 0 or leaves_remainder(lengths, width * unroll)
        tails: list[Tail] = ["overlapping"] if alignment or leaves_remainder(lengths, width) else []
        if self.padded_elements:
            tails.append("padded")
        return Steps(
            width,
            tuple(tails),
            unroll,
            loops=left_over and max(lengths) >= width,
            alignment=alignment,
            may_be_empty=min(lengths) < LONG_RUN,  # a share is the only count of an aligning run that is less
            pairs=pairs,
            halves_may_overlap=min(lengths) < width,
        )

    def describe(self, count: int) -> str:
        return f"runs of {count} elements"


@dataclass(frozen=True)
class ShortRun(Mover):
    """Fewer than 16 contiguous elements: a whole group is widened, and part of it kept."""

    kind = "short_run"
    uses_halves = False

    def describe(self, count: int) -> str:
        return f"short runs of {count} elements"


def rounds_directly(region: Region, sides: Sides, isa: InstructionSet, along: Loop) -> bool:
    """Whether FP32 becomes plain BF16 along a loop. Byte planes of one channel are that too."""
    is_plain = along.output_stride == 2 and (region.planes == 1 or not sides.output.planar)
    rounds = isa.rounds_in_groups and sides.input.converts and sides.code_bytes == 2
    return rounds and is_plain and along.input_stride == sides.input.unit and not region.padding


def whole(region: Region, sides: Sides, isa: InstructionSet, along: Loop) -> Choice:
    """The run along a loop of at least 16 elements, which nothing beats."""
    short = along.name == CHANNEL and along.extent < LONG_RUN
    pads = short and sides.code_bytes == 1 and "shuffle" in isa.movers
    direct = (sides.output.converts and isa.widens_from_memory) or rounds_directly(region, sides, isa, along)
    run = Run(along.input_stride, along.output_stride, region.planes, direct, region.padding if pads else 0)
    groups = -(-along.extent // LANES) * (access_cost(isa, sides.input) + access_cost(isa, sides.output))
    cost = groups + isa.costs.step + (isa.costs.merge if run.padding else 0)
    return Choice(region, run, along, region.without(along), pads, cost / along.extent)


def short(region: Region, sides: Sides, isa: InstructionSet, along: Loop) -> Iterator[Choice]:
    """A short run, if the output is widened and a whole group can be read."""
    if "short_run" in isa.movers and sides.output.converts and along.extent + sides.slack(region)[1] >= LANES:
        cost = (access_cost(isa, sides.input) + access_cost(isa, sides.output, along.extent)) / along.extent
        mover = ShortRun(sides.input.unit, sides.output.unit, region.planes)
        yield Choice(region, mover, along, region.without(along), False, cost)
