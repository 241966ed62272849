"""Cheaper arithmetic for particular parameters, each proved on every input before it is used.

The kernels of the one-call functions take their parameters as arguments, so they get no shortcuts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tessgen.cpu.isa.record import InstructionSet
from tessgen.loops.notes import Note
from tessgen.planning.conversions import DEQUANTIZE, QUANTIZE
from tessgen.planning.floats import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Doubles, quantized
from tessgen.planning.plan import Parameters, Plan


class IntegerScale(NamedTuple):
    """A scale of `factor` / 2^`shift`, whose products round rightly if `half` is added to their bits."""

    factor: int
    shift: int
    half: int


Shortcuts = dict[str, int | IntegerScale]  # templates look for each by name, and fill in any constants


_TITLES = {
    "half_product": "multiplying in FP16",
    "half_from_bf16": "rescaling BF16 into FP16",
    "small_zero_point": "subtracting an INT8 zero point as the codes are widened",
    "half_up": "rounding to BF16 by adding a half",
    "integer_scale": "scaling by an INT16, which is close enough for BF16",
    "no_zero_point": "adding no zero point",
    "unsigned_codes": "adding a zero point of -128 by flipping the top bit",
}
# A shortcut's name, and its constants if it is exact, or else why it is not.
_Verdict = tuple[str, int | IntegerScale | str]


def find(plan: Plan, isa: InstructionSet) -> tuple[Shortcuts, list[Note]]:
    """The shortcuts that hold for a plan's own parameters and that an instruction set uses."""
    found: Shortcuts = {}
    notes = []
    for name, verdict in _verdicts(plan, isa):
        if isinstance(verdict, str):
            notes.append(Note(name, _TITLES[name], verdict))
        elif name in isa.shortcuts:
            found[name] = verdict
            notes.append(Note(name, _TITLES[name]))
        else:
            notes.append(
                Note(name, _TITLES[name], f"it is exact here, but the {isa.name} code has no use for it")
            )
    return found, notes


def uses_half(shortcuts: Shortcuts) -> bool:
    return "half_product" in shortcuts or "half_from_bf16" in shortcuts


def _verdicts(plan: Plan, isa: InstructionSet) -> Iterator[_Verdict]:
    parameters, zero_point = plan.parameters, plan.parameters.zero_point
    if plan.conversion == QUANTIZE:
        if plan.input.dtype != "float32":
            name = "half_product" if plan.input.dtype == "float16" else "half_from_bf16"
            if name not in isa.shortcuts:  # so that the proof is not made in vain
                yield name, f"{isa.name} has no FP16 arithmetic"
            else:
                inexact = "with these parameters it is not exact on all 65,536 inputs"
                yield name, _native_half(plan.input.dtype, parameters).get(name, inexact)
        if zero_point in (0, -128):
            yield "unsigned_codes" if zero_point else "no_zero_point", 0
    if plan.conversion == DEQUANTIZE:
        small = -128 <= zero_point <= 127
        yield "small_zero_point", 0 if small else f"the zero point, {zero_point}, is not an INT8"
        if plan.output.dtype == "bfloat16":
            scale = _integer_scale(parameters) if small else None
            needs = "it needs an INT8 zero point, and a scale from 2^-18 to 2^14 that 15 bits can stand for"
            yield "integer_scale", scale or needs
            if not (scale and "integer_scale" in isa.shortcuts):
                tie = "some code lands on a tie that must round down to even"
                yield "half_up", 0 if _rounds_half_up(parameters) else tie


def _products(parameters: Parameters) -> tuple[Doubles, Doubles]:
    """For each code, the magnitudes of its difference from the zero point, and of that scaled in FP32."""
    differences = np.abs(FLOAT32.round(np.arange(-128, 128) - FLOAT32.round(parameters.zero_point)))
    return differences, FLOAT32.round(differences * FLOAT32.value(parameters.factor_bits))


def _integer_scale(parameters: Parameters) -> IntegerScale | None:
    """An INT16 that can stand for the scale. BF16 keeps so few bits that there usually is one.

    Nearly all scales from 2^-18 to 2^14 have one.
    """
    fraction, exponent = math.frexp(FLOAT32.value(parameters.factor_bits))
    nearest, shift = round(fraction * 2**15), 15 - exponent
    if not 1 <= shift <= 32:  # what a fixed-point conversion can divide by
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
