"""Cheaper arithmetic for particular parameters, each proved on every input before it is used."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from ..exact import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Doubles, round_to_integer
from ..plan import Parameters, Plan
from ..targets import Target


@dataclass(frozen=True)
class Shortcut:
    """A conversion other than the general one. Templates find it by `name`, and `constants` fill it in."""

    name: str
    constants: tuple[int, ...] = ()

    @property
    def uses_half(self) -> bool:
        return self.name in ("half_product", "half_from_bf16")


def find(plan: Plan, target: Target) -> Shortcut | None:
    """The shortcut that a target may take for a plan's own parameters, if there is one."""
    if plan.conversion == "quantize" and plan.input.dtype != "float32" and target.has_half_arithmetic:
        return _native_half(plan.input.dtype, plan.parameters)
    return None


def _codes(products: Doubles, parameters: Parameters) -> Doubles:
    rounded = round_to_integer(np.where(np.isnan(products), 0, products), parameters.rounding)
    return np.clip(np.clip(rounded, -256, 256) + parameters.zero_point, -128, 127)


@functools.lru_cache(maxsize=256)
def _native_half(dtype: str, parameters: Parameters) -> Shortcut | None:
    """Quantizing in FP16, eight lanes an instruction, if that equals the formula on all 65,536 inputs."""
    multiplier = FLOAT32.value(parameters.factor_bits)
    bits = np.arange(1 << 16)
    if dtype == "float16":
        half = FLOAT16.encode(*multiplier.as_integer_ratio())
        if not 0 < half < FLOAT16.infinity:
            return None
        shortcut = Shortcut("half_product", (half,))
        products = FLOAT16.round(FLOAT16.decode(bits) * FLOAT16.value(half))
    else:
        # Moving the exponent from BF16's bias to FP16's also multiplies by a power of two, for free.
        rebias = BFLOAT16.bias - FLOAT16.bias - ((parameters.factor_bits >> 23) - FLOAT32.bias)
        if parameters.factor_bits & 0x7FFFFF or not 0 <= rebias <= 255:
            return None
        shortcut = Shortcut("half_from_bf16", (rebias,))
        magnitude = bits & 0x7FFF
        least = np.minimum(magnitude, parameters.rounding in ("toward_positive", "toward_negative"))
        moved = np.clip(magnitude - (rebias << 7), least, 30 << 7) << 3
        products = np.where(magnitude > BFLOAT16.infinity, 0, FLOAT16.decode(moved | bits & 0x8000))
    expected = _codes(FLOAT32.round(FORMATS[dtype].decode(bits) * multiplier), parameters)
    return shortcut if np.array_equal(_codes(products, parameters), expected) else None
