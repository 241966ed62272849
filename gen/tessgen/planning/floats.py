"""Floating-point formats in arithmetic that no rounding or flush mode can change.

Another library may have turned on flush-to-zero, and then NumPy and `struct` lose subnormals. So values
are held as doubles, in which every FP32 value and every product of two is normal and exact, and are
rounded by `floor` and comparisons alone.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Format:
    """A binary floating-point format."""

    exponent_bits: int
    fraction_bits: int

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def infinity(self) -> int:
        """The bits of positive infinity."""
        return ((1 << self.exponent_bits) - 1) << self.fraction_bits

    def decode(self, bits: ArrayLike) -> Doubles:
        """The values of bit patterns."""
        sign, magnitude = np.divmod(np.asarray(bits, np.int64), 1 << self.exponent_bits + self.fraction_bits)
        exponent = np.maximum(magnitude >> self.fraction_bits, 1)
        significand = magnitude - ((exponent - 1) << self.fraction_bits)
        shift = (exponent - self.bias - self.fraction_bits).astype(np.int32)
        special = np.where(magnitude == self.infinity, np.inf, np.nan)
        values = np.where(magnitude < self.infinity, np.ldexp(significand.astype(np.float64), shift), special)
        return np.where(sign == 1, -values, values)

    def value(self, bits: int) -> float:
        """The value of one bit pattern."""
        if not 0 <= bits < self.infinity:
            return float(self.decode(bits))
        exponent = max(bits >> self.fraction_bits, 1)
        significand = bits - ((exponent - 1) << self.fraction_bits)
        return math.ldexp(significand, exponent - self.bias - self.fraction_bits)

    def round(self, values: ArrayLike) -> Doubles:
        """The nearest values of this format, ties to even."""
        values = np.asarray(values, np.float64)
        unit = np.maximum(np.frexp(values)[1] - 1, 1 - self.bias) - self.fraction_bits
        rounded = np.ldexp(round_to_integer(np.ldexp(values, -unit), "nearest_even"), unit)
        overflows = np.abs(rounded) >= 2.0 ** (self.bias + 1)
        return np.asarray(np.where(overflows, np.copysign(np.inf, values), rounded))

    def encode(self, numerator: int, denominator: int = 1) -> int:
        """The bits of the value nearest to a nonnegative ratio, ties to even, found in integers."""
        if numerator == 0:
            return 0
        exponent = numerator.bit_length() - denominator.bit_length()
        exponent -= numerator << max(-exponent, 0) < denominator << max(exponent, 0)
        exponent = max(exponent, 1 - self.bias)
        shift = self.fraction_bits - exponent
        divisor = denominator << max(-shift, 0)
        significand, rest = divmod(numerator << max(shift, 0), divisor)
        significand += (2 * rest, significand & 1) > (divisor, 0)
        return min(((exponent + self.bias - 1) << self.fraction_bits) + significand, self.infinity)


FLOAT32, FLOAT16, BFLOAT16 = Format(8, 23), Format(5, 10), Format(8, 7)
FORMATS = {"float32": FLOAT32, "float16": FLOAT16, "bfloat16": BFLOAT16}


def round_to_integer(values: Doubles, rounding: str) -> Doubles:
    """Round to whole numbers in one of the four modes."""
    if rounding != "nearest_even":
        directed: Any = {"toward_zero": np.trunc, "toward_positive": np.ceil, "toward_negative": np.floor}
        return np.asarray(directed[rounding](values))
    with np.errstate(invalid="ignore"):
        below = np.floor(np.abs(values))
        rest = np.abs(values) - below
        return np.asarray(np.copysign(below + ((rest > 0.5) | ((rest == 0.5) & (below % 2 == 1))), values))


def nearest_float32(value: Any) -> int | None:
    """The bits of the FP32 nearest to a Python or NumPy number; None for anything else."""
    if isinstance(value, np.generic) and (narrow := FORMATS.get(str(value.dtype))):
        # Read from its bits, because widening a subnormal gives zero under flush-to-zero.
        value = narrow.value(int(value.view(f"u{value.itemsize}")))
    elif isinstance(value, np.integer):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float | np.floating | Fraction):
        return None
    number: Any = value
    sign = int(number < 0 or (number == 0 and math.copysign(1, number) < 0)) << 31
    if not abs(number) < math.inf:
        return sign | FLOAT32.infinity | int(number != number)
    return sign | FLOAT32.encode(*abs(number).as_integer_ratio())


def quantized(products: Doubles, zero_point: int, rounding: str) -> Doubles:
    """The INT8 codes of products that are already rounded to FP32."""
    rounded = round_to_integer(np.where(np.isnan(products), 0, products), rounding)
    return np.asarray(np.clip(np.clip(rounded, -256, 256) + zero_point, -128, 127))


def float32_text(bits: int) -> str:
    """The shortest decimal that names an FP32 value."""
    value = np.uint32(bits).view(np.float32)
    magnitude = bits & 0x7FFFFFFF
    ordinary = magnitude == 0 or 0x38D1B717 <= magnitude < 0x4B800000  # from 1e-4 up to 2**24
    if ordinary:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="0")
