"""The FP32 functions that detection is built from, and the names that its steps share.

These define them to the bit. Each operation is one FP32 operation, rounded to nearest, and none is fused.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

F32 = np.float32
Floats = NDArray[np.float32]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Pair = Sequence[int]

_NAN = np.uint32(0x7FC00000).view(F32)
_LANES = 16


def exp(x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        n = _nearest(x * F32(1.44269504))
        r = (x - n * F32(0.693359375)) + n * F32(0.000212194440)
        p = _polynomial(r, [1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1])
        return np.where(x < -87, F32(0), np.where(x > 88, F32(np.inf), np.ldexp(p, n.astype(np.int32))))


def cos_sin(a: Floats) -> tuple[Floats, Floats]:
    a = np.where(np.abs(a) <= 1000, a, _NAN)
    n = _nearest(a * F32(0.318309886))
    r = (a - n * F32(3.140625)) - n * F32(0.000967653590)
    cos = _polynomial(r * r, [(-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1)])
    sin = _polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1)]) * r
    is_odd = n % 2 == 1
    return np.where(is_odd, -cos, cos), np.where(is_odd, -sin, sin)


def sigmoid(x: Floats) -> Floats:
    return F32(1) / (F32(1) + exp(-x))


def total(x: Floats) -> Floats:
    """The sum along the last axis, in the defined order."""
    lanes = np.zeros((*x.shape[:-1], _LANES), F32)
    for start in range(0, x.shape[-1], _LANES):
        part = x[..., start : start + _LANES]
        lanes[..., : part.shape[-1]] += part
    for half in (8, 4, 2, 1):
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]


def activate(values: Floats, activation: str) -> Floats:
    """A softmax is taken along each row."""
    check_choice("activation", activation, ("none", "sigmoid", "softmax"))
    if activation == "softmax":
        e = exp(values - values.max(axis=1, keepdims=True))
        return e / total(e)[:, None]
    return sigmoid(values) if activation == "sigmoid" else values


def probabilities(rows: Floats, activation: str) -> Floats:
    """What `top_k` gives for each value. A softmax is taken along the last axis."""
    check_choice("activation", activation, ("sigmoid", "softmax"))
    with np.errstate(all="ignore"):
        chances = activate(rows.reshape(-1, rows.shape[-1]), activation).reshape(rows.shape)
        return canonical(np.where(chances < F32(1e-37), F32(0), chances))


def clipped(values: Floats, least: Floats | np.float32, most: Floats | np.float32) -> Floats:
    """A NaN stays one, and a zero keeps its sign."""
    return np.where(values < least, least, np.where(values > most, most, values))


def has_nan(rows: Floats) -> Flags:
    return np.asarray(np.isnan(rows).any(axis=1, keepdims=True))


def canonical(values: Floats) -> Floats:
    return np.where(np.isnan(values), _NAN, values)


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(choices)}.")


def _nearest(x: Floats) -> Floats:
    """The nearest integer."""
    return (x + F32(12582912)) - F32(12582912)


def _polynomial(x: Floats, coefficients: Sequence[float]) -> Floats:
    """By Horner's rule, from the highest power."""
    p = np.full_like(x, coefficients[0])
    for c in coefficients[1:]:
        p = p * x + F32(c)
    return p
