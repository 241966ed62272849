"""Cheaper arithmetic for particular parameters, each proved on every input before it is used."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..exact import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Doubles, quantized
from ..plan import Parameters, Plan
from ..targets import Target


class IntegerScale(NamedTuple):
    """A scale of `factor` / 2^`shift`, whose products round rightly if `half` is added to their bits."""

    factor: int
    shift: int
    half: int


Shortcuts = dict[str, int | IntegerScale]  # templates look for each by name, and fill in any constants


def find(plan: Plan, target: Target) -> Shortcuts:
    """The shortcuts that hold for a plan's own parameters. A target takes those that help it."""
    found: Shortcuts = {}
    parameters = plan.parameters
    if plan.conversion == "quantize":
        if plan.input.dtype != "float32" and "half" in target.abilities:
            found |= _native_half(plan.input.dtype, parameters)
        if parameters.zero_point in (0, -128):
            found["unsigned_codes" if parameters.zero_point else "no_zero_point"] = 0
    if plan.conversion == "dequantize":
        small, narrow = -128 <= parameters.zero_point <= 127, plan.output.dtype == "bfloat16"
        if small:
            found["small_zero_point"] = 0
        if small and narrow and (scale := _integer_scale(parameters)):
            found["integer_scale"] = scale
        elif narrow and _rounds_half_up(parameters):
            found["half_up"] = 0
    return found


def uses_half(shortcuts: Shortcuts) -> bool:
    return "half_product" in shortcuts or "half_from_bf16" in shortcuts


def _products(parameters: Parameters) -> tuple[Doubles, Doubles]:
    """For each code, the magnitudes of its difference from the zero point, and of that scaled in FP32."""
    differences = np.abs(FLOAT32.round(np.arange(-128, 128) - FLOAT32.round(parameters.zero_point)))
    return differences, FLOAT32.round(differences * FLOAT32.value(parameters.factor_bits))


def _integer_scale(parameters: Parameters) -> IntegerScale | None:
    """An INT16 that can stand for the scale. BF16 keeps so few bits that there usually is one."""
    fraction, exponent = math.frexp(FLOAT32.value(parameters.factor_bits))
    nearest, shift = round(fraction * 2**15), 15 - exponent
    if not 1 <= shift <= 32:  # what NEON's fixed-point conversion can divide by
        return None
    differences, products = (each[each > 0] for each in _products(parameters))
    wanted = _normal_bits(BFLOAT16.round(products))
    for factor in (nearest, nearest - 1, nearest + 1):
        # The products are exact. Each must end in the 65,536 patterns that start at its wanted value.
        lacking = wanted - _normal_bits(np.ldexp(differences * factor, -shift))
        least, most = max(int(lacking.max()), 0), min(int(lacking.min()), 0) + 0xFFFF
        if least <= most and factor < 2**15:
            return IntegerScale(factor, shift, min(max(least, 0x8000), most))
    return None


def _normal_bits(values: Doubles) -> NDArray[np.int64]:
    """The bits of values that are exact, normal FP32, which no floating-point mode converts otherwise."""
    return values.astype(np.float32).view(np.uint32).astype(np.int64)


def _rounds_half_up(parameters: Parameters) -> bool:
    """Whether no code dequantizes to a BF16 tie that rounds toward zero, so that adding a half is enough."""
    _, magnitudes = _products(parameters)
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    next_up = magnitudes * (1 + 2.0**-28)  # exact, and nearer than any other FP32
    return bool(np.array_equal(BFLOAT16.round(magnitudes), BFLOAT16.round(next_up)))


@functools.lru_cache(maxsize=256)
def _native_half(dtype: str, parameters: Parameters) -> Shortcuts:
    """Quantizing in FP16, eight lanes an instruction, if that equals the formula on all 65,536 inputs."""
    multiplier = FLOAT32.value(parameters.factor_bits)
    bits = np.arange(1 << 16)
    shortcut: Shortcuts
    if dtype == "float16":
        half = FLOAT16.encode(*multiplier.as_integer_ratio())
        if not 0 < half < FLOAT16.infinity:
            return {}
        shortcut = {"half_product": half}
        products = FLOAT16.round(FLOAT16.decode(bits) * FLOAT16.value(half))
    else:
        # Moving the exponent from BF16's bias to FP16's also multiplies by a power of two, for free.
        rebias = BFLOAT16.bias - FLOAT16.bias - ((parameters.factor_bits >> 23) - FLOAT32.bias)
        if parameters.factor_bits & 0x7FFFFF or not 0 <= rebias <= 255:
            return {}
        shortcut = {"half_from_bf16": rebias}
        magnitude = bits & 0x7FFF
        least = np.minimum(magnitude, parameters.rounding in ("toward_positive", "toward_negative"))
        moved = np.clip(magnitude - (rebias << 7), least, 30 << 7) << 3
        products = np.where(magnitude > BFLOAT16.infinity, 0, FLOAT16.decode(moved | bits & 0x8000))
    expected = FLOAT32.round(FORMATS[dtype].decode(bits) * multiplier)
    ours, theirs = (
        quantized(each, parameters.zero_point, parameters.rounding) for each in (products, expected)
    )
    return shortcut if np.array_equal(ours, theirs) else {}
