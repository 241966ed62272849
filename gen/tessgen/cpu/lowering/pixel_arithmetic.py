"""Find the cheapest arithmetic that gives a channel's 256 codes, and prove it on all of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.notes import Note
from tessgen.planning.floats import BFLOAT16, FLOAT32, Doubles, nearest_float32, quantized
from tessgen.planning.operations import PixelOperation, PixelQuant
from tessgen.planning.pixel_range import numbers_of
from tessgen.planning.pixels import Pixels

_BYTES = np.arange(256, dtype=np.int64)


@dataclass(frozen=True)
class Arithmetic:
    """How a pixel `p` of channel `c` becomes its code, by `kind`:

    offset       INT8: `p + first[c]`, modulo 256
    fixed_point  INT8: `saturate((p * first[c] + second[c]) >> shift)`
    scaled       BF16: `round((p - first[c]) * second[c])` in FP32, with the constants as bits
    table        `table[c][p]`
    """

    kind: str
    first: tuple[int, ...] = ()
    second: tuple[int, ...] = ()
    shift: int = 0
    table: tuple[tuple[int, ...], ...] = ()
    has_ties: bool = False  # some scaled value lies halfway between two BF16 values

    @property
    def function(self) -> str | None:
        """The C function that converts a vector of pixels; None where they are their own codes."""
        if self.kind != "offset":
            return self.kind
        offsets = set(self.first)
        return None if offsets == {0} else "flip_top_bits" if offsets == {128} else "add_offsets"


_TITLES = {
    "offset": "converting pixels by one byte add or XOR",
    "fixed_point": "converting pixels by a fixed-point line",
    "scaled": "converting pixels by a subtraction and a multiplication",
    "table": "converting pixels by a table in scalar code, several times slower than by vectors",
}


@functools.lru_cache(maxsize=64)
def cheapest(op: PixelOperation, isa: InstructionSet) -> tuple[Arithmetic, tuple[Note, ...]]:
    """The arithmetic for an admitted operation, with a note on it and on each that is cheaper."""
    values = _values(op.pixels)
    finders: dict[str, Callable[[], Arithmetic | None]]
    if isinstance(op, PixelQuant):
        products = FLOAT32.round(values * op.multiplier)
        codes = quantized(products, op.zero_point, op.rounding).astype(np.int64)
        finders = {"offset": lambda: _offset(codes), "fixed_point": lambda: _fixed_point(codes)}
        table = codes % 256
    else:
        finders = {"scaled": lambda: _scaled(op.pixels, values)}
        table = np.array(
            [[(nearest_float32(value) or 0) >> 16 for value in row] for row in BFLOAT16.round(values)]
        )
    notes = []
    for kind, find in finders.items():
        if kind not in isa.pixel_arithmetic:
            notes.append(_note(kind, f"{isa.name} has no vector arithmetic for pixels"))
        elif found := find():
            return found, (*notes, _note(kind))
        else:
            notes.append(_note(kind, "it does not give the defined code for all 256 values of each channel"))
    return Arithmetic("table", table=tuple(map(tuple, table.tolist()))), (*notes, _note("table"))


def _note(kind: str, why_not: str | None = None) -> Note:
    return Note(f"pixel_{kind}", _TITLES[kind], why_not)


def _values(pixels: Pixels) -> Doubles:
    """The FP32 value of every pixel of every channel."""
    if pixels.values is not None:
        return np.array(pixels.values, np.float64)
    means, deviations = numbers_of(pixels)
    return np.array(
        [[_normalized(p, *pair) for p in range(256)] for pair in zip(means, deviations, strict=True)]
    )


def _normalized(pixel: int, mean: float, std: float) -> float:
    difference = _rounded(pixel - Fraction(mean))
    return _rounded(Fraction(difference) / Fraction(std)) if difference else (0.0 if std > 0 else -0.0)


def _rounded(value: Any) -> float:
    return FLOAT32.value(nearest_float32(value) or 0)


def _offset(codes: NDArray[np.int64]) -> Arithmetic | None:
    offsets = (codes - _BYTES) % 256
    return Arithmetic("offset", tuple(offsets[:, 0].tolist())) if (offsets == offsets[:, :1]).all() else None


def _fixed_point(codes: NDArray[np.int64]) -> Arithmetic | None:
    for shift in (22, 19, 16):  # a steep line needs fewer fraction bits to stay within INT32
        lines = [_line(row, shift) for row in codes]
        slopes, offsets = (np.array(column)[:, None] for column in zip(*lines, strict=True))
        sums = _BYTES * slopes + offsets
        in_range = max(np.abs(sums).max(), np.abs(slopes * 255).max()) < 2**31
        if in_range and np.array_equal(np.clip(sums >> shift, -128, 127), codes):
            return Arithmetic(
                "fixed_point", tuple(slopes[:, 0].tolist()), tuple(offsets[:, 0].tolist()), shift
            )
    return None


def _line(codes: NDArray[np.int64], shift: int) -> tuple[int, int]:
    """The slope and offset with the most room between the bounds that the codes set."""
    far = 2**31 - 1
    lower = np.where(codes > -128, codes << shift, -far)
    upper = np.where(codes < 127, ((codes + 1) << shift) - 1, far)

    def bounds(slope: int) -> tuple[int, int]:
        return int((lower - _BYTES * slope).max()), int((upper - _BYTES * slope).min())

    def room(slope: int) -> int:
        least, most = bounds(slope)
        return most - least

    low, high = -far // 255, far // 255
    while low < high:  # the room is concave in the slope
        middle = (low + high) // 2
        low, high = (middle + 1, high) if room(middle + 1) > room(middle) else (low, middle)
    return low, sum(bounds(low)) // 2


def _scaled(pixels: Pixels, values: Doubles) -> Arithmetic | None:
    pairs = []
    for channel, row in enumerate(values):
        if not np.isfinite(row).all() or row[0] == row[255]:
            return None
        factor = (Fraction(row[255]) - Fraction(row[0])) / 255
        mean = numbers_of(pixels).mean[channel] if pixels.values is None else -Fraction(row[0]) / factor
        guesses = (_near(nearest_float32(number) or 0) for number in (mean, factor))
        pair = next((pair for pair in itertools.product(*guesses) if _scales_exactly(row, *pair)), None)
        if pair is None:
            return None
        pairs.append(pair)
    means, factors = zip(*pairs, strict=True)
    # A tie is exact in nine significant bits, and not in eight.
    ninths = np.ldexp(np.frexp([_products(*pair) for pair in pairs])[0], 9)
    return Arithmetic("scaled", means, factors, has_ties=bool((ninths % 2 == 1).any()))


def _products(mean_bits: int, factor_bits: int) -> Doubles:
    return FLOAT32.round(FLOAT32.round(_BYTES - FLOAT32.value(mean_bits)) * FLOAT32.value(factor_bits))


def _near(bits: int) -> list[int]:
    return [bits + step for step in (0, 1, -1, 2, -2)] if bits & 0x7F800000 else [0]


def _scales_exactly(values: Doubles, mean_bits: int, factor_bits: int) -> bool:
    mean, factor = FLOAT32.value(mean_bits), FLOAT32.value(factor_bits)
    # Within these bounds doubles hold every step exactly, and no FP32 step is subnormal.
    if not (mean == 0 or 2.0**-20 < abs(mean) < 2.0**20) or not 2.0**-60 < abs(factor) < 2.0**60:
        return False
    ours, theirs = BFLOAT16.round(_products(mean_bits, factor_bits)), BFLOAT16.round(values)
    return np.array_equal(ours, theirs) and np.array_equal(np.signbit(ours), np.signbit(theirs))
