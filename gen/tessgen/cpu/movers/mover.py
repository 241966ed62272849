"""What all movers share: their steps, and the choice of one for a region."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.regions import Loop, Region

from .sides import LANES, Side

LONG_RUN = 1024  # steps; only a count of several times this is ever cut into shares or pieces
_TOLERABLE_WASTE = 1.1


def waste(extent: int, step: int) -> float:
    """How much more work it is to cover an extent in whole steps."""
    return -(-extent // step) * step / extent


def pairs_well(extent: int) -> bool:
    """Whether taking steps two at a time wastes little."""
    return waste(extent, 2) <= _TOLERABLE_WASTE


Tail = Literal["overlapping", "padded", "staged"]


@dataclass(frozen=True)
class Steps:
    """How a mover's function goes through its count. Its template prints this, and chooses nothing.

    An overlapping tail is one more whole step, which backs up. A padded tail is a last vector that ends in
    channel padding. A staged tail goes through a block on the stack.
    """

    width: int  # what one vector step covers, of the count
    tails: tuple[Tail, ...] = ()
    unroll: int = 1  # vectors in a step of a first, unrolled loop; 1 for no such loop
    loops: bool = True  # whether there is a loop of single vector steps
    alignment: int = 0  # bytes of the output to which a first, short step leads; 0 for none
    may_be_empty: bool = False  # whether a part's share of the count can be nothing
    pairs: bool = False  # the upper half of each vector is the mover's own next group
    halves_may_overlap: bool = False  # the last vector may lack a whole second group, which then backs up


@dataclass(frozen=True)
class Mover:
    """Moves `count` steps along one loop, `step` at a time. The count is an argument, and at least `step`."""

    kind: ClassVar[str]
    # Whether it fills both halves of a vector of two groups. Otherwise it takes one group at a time.
    uses_halves: ClassVar[bool] = True
    input_stride: int
    output_stride: int
    planes: int
    # Input and output bytes to the elements of an outer loop's next step, which it moves as the upper half.
    half_offsets: tuple[int, int] | None = field(default=None, kw_only=True)

    @property
    def step(self) -> int:
        return LANES

    def wants_a_partner(self, count: int) -> bool:
        """Whether its own steps would leave too many upper halves empty."""
        return self.uses_halves and not pairs_well(-(-count // self.step))

    def steps(self, counts: Collection[int], isa: InstructionSet) -> Steps:
        """The steps of a function that is called with all these counts."""
        pairs = isa.groups == 2 and self.uses_halves and self.half_offsets is None
        width = 2 * self.step if pairs else self.step
        return Steps(
            width,
            ("overlapping",) if leaves_remainder(counts, self.step) else (),
            pairs=pairs,
            halves_may_overlap=pairs and leaves_remainder(counts, width),
        )

    def describe(self, count: int) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Choice:
    """A mover, the loop that it counts along, and what it leaves to the nest around it."""

    region: Region
    mover: Mover
    along: Loop
    outer: tuple[Loop, ...]
    pads: bool  # the mover writes the region's channel padding too
    cost: float  # rough vector instructions an element


def leaves_remainder(counts: Collection[int], step: int) -> bool:
    return any(count % step for count in counts)


def access_cost(isa: InstructionSet, side: Side, count: int = LANES) -> float:
    """Of loading or storing `count` elements of a group."""
    return (
        1
        + (isa.costs.conversion if side.converts else 0)
        + (isa.costs.partial_access if count < LANES else 0)
    )
