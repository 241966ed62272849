"""Copies: bytes that go between tiles and a stage as they are."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.planning.describe import counted

from .mover import Mover, Steps
from .sides import LANES

# How a run ends: with narrower accesses, with one that backs up, with one that goes too far, or
# zipped with its neighbours into a whole vector, which goes too far too.
End = Literal["narrow", "overlapping", "overrunning", "zipped"]


class Piece(NamedTuple):
    offset: int
    size: int


@dataclass(frozen=True)
class Copy(Mover):
    """Runs of `nbytes`, one for each step, and any padding after each. BF16 has one in each byte plane."""

    kind = "copy"
    uses_halves = False
    nbytes: int
    padding: int
    end: End
    plane_offsets: tuple[tuple[int, int], ...]  # in the input and in the output
    has_pairs: bool  # one access takes two groups

    @property
    def step(self) -> int:
        return 1

    @property
    def vectors(self) -> int:
        return self.nbytes // LANES

    @property
    def pairs(self) -> int:
        """Of those whole vectors, where one access takes two."""
        return self.vectors // 2 * self.has_pairs

    @property
    def pieces(self) -> list[Piece]:
        """The plain accesses after the whole vectors."""
        done, rest = self.vectors * LANES, self.nbytes % LANES
        if self.padding or not rest:
            return []
        size = 1 << (rest - 1).bit_length()
        if self.end == "overrunning":
            return [Piece(done, size)]
        if self.end == "overlapping" and size <= self.nbytes:
            return [Piece(self.nbytes - size, size)]
        if self.end == "overlapping":
            half = size // 2
            return [Piece(0, half), Piece(self.nbytes - half, half)]
        return [Piece(done + rest // (2 * size) * 2 * size, size) for size in (8, 4, 2, 1) if rest & size]

    @property
    def accesses(self) -> int:
        """In one step."""
        return (self.vectors + len(self.pieces) + bool(self.padding)) * len(self.plane_offsets)

    def steps(self, counts: Collection[int], isa: InstructionSet) -> Steps:
        return Steps(1, unroll=max(16 // self.accesses, 1) if isa.unroll > 1 else 1)

    def describe(self, count: int) -> str:
        return f"staged copies of {counted(self.nbytes, 'byte')}"
