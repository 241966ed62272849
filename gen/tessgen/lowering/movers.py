"""The movers: functions that do the innermost one or two loops of a region."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from . import shuffles
from .sides import LANES

LONG_RUN = 1024  # steps; only a count of several times this is ever cut into shares or pieces
_TOLERABLE_WASTE = 1.1


def waste(extent: int, step: int) -> float:
    """How much more work it is to cover an extent in whole steps."""
    return -(-extent // step) * step / extent


def pairs_well(extent: int) -> bool:
    """Whether taking steps two at a time wastes little."""
    return waste(extent, 2) <= _TOLERABLE_WASTE


@dataclass(frozen=True)
class Mover:
    """Moves `count` steps along one loop, `step` at a time. The count is an argument, and at least `step`."""

    kind: ClassVar[str]
    input_stride: int
    output_stride: int
    planes: int
    # Input and output bytes to a second call's elements, which it moves as the second group of each vector.
    twin: tuple[int, int] | None = field(default=None, kw_only=True)

    @property
    def step(self) -> int:
        return LANES

    def wants_a_twin(self, count: int) -> bool:
        """Whether its own steps would leave too many second groups empty."""
        return not pairs_well(-(-count // self.step))

    def describe(self, count: int) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Run(Mover):
    """Elements that are contiguous on both sides."""

    kind = "run"
    direct: bool = False  # each group is widened straight from the input, with no vector of codes between
    padding: int = 0  # written after the last element, as part of the last vector
    ahead: int = 0  # bytes further on in the input that each call prefetches

    def wants_a_twin(self, count: int) -> bool:
        return not self.direct and (self.padding > 0 or super().wants_a_twin(count))

    def describe(self, count: int) -> str:
        return f"runs of {count} elements"


@dataclass(frozen=True)
class ShortRun(Mover):
    """Fewer than 16 contiguous elements: a whole group is widened, and part of it kept."""

    kind = "short_run"

    def wants_a_twin(self, count: int) -> bool:
        return False

    def describe(self, count: int) -> str:
        return f"short runs of {count} elements"


@dataclass(frozen=True)
class Interleave(Mover):
    """Planes joined into pixels of two to four bytes, or split from them, by a structured store or load."""

    kind = "interleave"
    planes_of_pixels: int
    plane_stride: int
    joins: bool

    def describe(self, count: int) -> str:
        return f"{self.planes_of_pixels} planes {'interleaved' if self.joins else 'split'}"


@dataclass(frozen=True)
class Gather(Mover):
    """Elements at any strides, collected in a block on the stack and converted there."""

    kind = "gather"

    @property
    def step(self) -> int:
        return 1

    def wants_a_twin(self, count: int) -> bool:
        return False

    def describe(self, count: int) -> str:
        return f"gathers of {count} element{'s' * (count > 1)}"


@dataclass(frozen=True)
class Shuffle(Mover):
    """Short pixels, a group at a time, through byte shuffles: interleaved, split, padded or packed."""

    kind = "shuffle"
    pixels: int
    elements: int
    padding: int
    pattern: shuffles.Pattern
    stores: tuple[shuffles.Store, ...]  # the pattern's, as this target does them

    @property
    def step(self) -> int:
        return self.pixels

    def describe(self, count: int) -> str:
        return f"shuffles of {self.pixels}x{self.elements} elements"


@dataclass(frozen=True)
class Rows:
    """The rows that a panel loads or stores. They may span several narrow tiles, `width` in each."""

    count: int
    length: int  # elements that may be read from each, or that are stored, padding included
    stride: int
    width: int = LANES
    tile_stride: int = 0

    def offset(self, row: int) -> int:
        return row // self.width * self.tile_stride + row % self.width * self.stride

    @property
    def terms(self) -> list[tuple[str, int]]:
        """The same in C, for the index `row`."""
        if self.width == LANES:
            return [("row", self.stride)]
        return [(f"row / {self.width}", self.tile_stride), (f"row % {self.width}", self.stride)]


@dataclass(frozen=True)
class Transpose(Mover):
    """Panels of up to 16 by 16 elements, loaded along one loop and stored along the other."""

    kind = "transpose"
    loads: Rows
    stores: Rows

    @property
    def step(self) -> int:
        width = min(self.loads.width, self.stores.width)
        return LANES if width == LANES else LANES // width

    def describe(self, count: int) -> str:
        return f"transposed panels of {self.loads.count}x{self.stores.count} elements"


@dataclass(frozen=True)
class Spread(Transpose):
    """Pixels of up to 16 codes, dequantized into FP32 planes. Widening does half of the transposing."""

    kind = "spread"

    def wants_a_twin(self, count: int) -> bool:
        return False

    def describe(self, count: int) -> str:
        return f"pixels spread over {self.stores.count} planes"
