"""Interleaving: two to four planes, by structured loads and stores."""

from __future__ import annotations

from dataclasses import dataclass

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.regions import Loop, Region

from .mover import Choice, Mover, access_cost, waste
from .sides import LANES, Sides


@dataclass(frozen=True)
class Interleave(Mover):
    """Planes joined into pixels of two to four bytes, or split from them, by a structured store or load."""

    kind = "interleave"
    planes_of_pixels: int
    plane_stride: int
    joins: bool

    def describe(self, count: int) -> str:
        return f"{self.planes_of_pixels} planes {'interleaved' if self.joins else 'split'}"


def choice(
    region: Region, sides: Sides, isa: InstructionSet, by_input: Loop, by_output: Loop
) -> Choice | None:
    """For sides that are contiguous along these two loops. Where it fits, nothing beats it."""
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
    cost = (
        (access_cost(isa, sides.input) + access_cost(isa, sides.output)) * waste(along.extent, LANES) / LANES
    )
    return Choice(region, mover, along, region.without(along, across), False, cost)
