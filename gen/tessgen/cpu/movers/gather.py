"""Gathers: the mover that fits any strides."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.regions import Loop, Region
from tessgen.planning.describe import counted

from .mover import Choice, Mover, Steps, access_cost, waste
from .sides import LANES, Sides


@dataclass(frozen=True)
class Gather(Mover):
    """Elements at any strides, collected in a block on the stack and converted there."""

    kind = "gather"
    uses_halves = False  # its block is contiguous, so it needs no partner

    @property
    def step(self) -> int:
        return 1

    def steps(self, counts: Collection[int], isa: InstructionSet) -> Steps:
        width = LANES * isa.groups
        return Steps(width, ("staged",), loops=max(counts) >= width)

    def describe(self, count: int) -> str:
        return f"gathers of {counted(count, 'element')}"


def along(region: Region, sides: Sides, isa: InstructionSet, loop: Loop) -> Choice:
    """The gather along one loop."""
    cost = (
        (access_cost(isa, sides.input, 1) + access_cost(isa, sides.output, 1))
        * waste(loop.extent, LANES)
        / LANES
    )
    for side, stride in ((sides.input, loop.input_stride), (sides.output, loop.output_stride)):
        if stride != side.unit:  # a little more for each cache line that a step crosses
            cost += isa.costs.scalar_access * (1 + side.planar) + min(stride / 64, 1)
    # A lone element has no strides of its own.
    strides = loop.input_stride or sides.input.unit, loop.output_stride or sides.output.unit
    return Choice(region, Gather(*strides, region.planes), loop, region.without(loop), False, cost)
