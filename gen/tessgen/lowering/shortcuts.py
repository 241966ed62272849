"""Cheaper arithmetic for particular parameters, each proved on every input before it is used."""

from __future__ import annotations

import functools

import numpy as np

from ..exact import BFLOAT16, FLOAT16, FLOAT32, FORMATS, quantized
from ..plan import Parameters, Plan
from ..targets import Target

Shortcuts = dict[str, int]  # templates look for each by name, and fill in its constant if it has one


def find(plan: Plan, target: Target) -> Shortcuts:
    """The shortcuts that hold for a plan's own parameters. A target takes those that help it."""
    if plan.conversion == "quantize" and plan.input.dtype != "float32" and "half" in target.abilities:
        return _native_half(plan.input.dtype, plan.parameters)
    found: Shortcuts = {}
    if plan.conversion == "dequantize":
        if -128 <= plan.parameters.zero_point <= 127:
            found["small_zero_point"] = 0
        if plan.output.dtype == "bfloat16" and _rounds_half_up(plan.parameters):
            found["half_up"] = 0
    return found


def uses_half(shortcuts: Shortcuts) -> bool:
    return "half_product" in shortcuts or "half_from_bf16" in shortcuts


def _rounds_half_up(parameters: Parameters) -> bool:
    """Whether no code dequantizes to a BF16 tie that rounds toward zero, so that adding a half is enough."""
    differences = FLOAT32.round(np.arange(-128, 128) - FLOAT32.round(parameters.zero_point))
    magnitudes = np.abs(FLOAT32.round(differences * FLOAT32.value(parameters.factor_bits)))
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    next_up = magnitudes * (1 + 2.0**-28)  # exact, and nearer than any other FP32
    return bool(np.array_equal(BFLOAT16.round(magnitudes), BFLOAT16.round(next_up)))


@functools.lru_cache(maxsize=256)
def _native_half(dtype: str, parameters: Parameters) -> Shortcuts:
    """Quantizing in FP16, eight lanes an instruction, if that equals the formula on all 65,536 inputs."""
    multiplier = FLOAT32.value(parameters.factor_bits)
    bits = np.arange(1 << 16)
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
