"""Measure how far two tensors are apart."""

import math
from typing import NamedTuple

import numpy as np

from tessrun.arrays.views import Array

# The worst error may be so many times the bound. The mean alone would hide a lost object among zeros.
WORST = 10


class Errors(NamedTuple):
    """In steps. A NaN or an infinity on only one side makes them infinite."""

    rms: float
    worst: float

    @classmethod
    def of(cls, steps: Array) -> "Errors":
        return cls(rms(steps), float(np.abs(steps).max(initial=0)))

    def within(self, steps: float) -> bool:
        return self.rms <= steps and self.worst <= WORST * steps


def differences(got: Array, expected: Array) -> Array:
    """`got` less `expected`, which is never NaN."""
    found: Array = got - expected
    if not np.isfinite(found).all():
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        found = np.where(same, 0, np.where(np.isnan(found), np.inf, found))
    return found


def rms(values: Array) -> float:
    return math.sqrt(np.square(values, dtype=np.float64).sum() / max(values.size, 1))


def spread(values: Array) -> float:
    """The standard deviation."""
    return rms(values - values.mean())


def carriers(values: Array) -> float:
    """How many equal values would carry the energy of these: all if they are alike, and one for one peak."""
    squares = np.square(values, dtype=np.float64).reshape(-1)
    return float(np.nan_to_num(squares.sum() ** 2 / (squares @ squares)))


def cosine(got: Array, expected: Array) -> float | None:
    """The cosine similarity, or None if either is all zeros or is not finite."""
    with np.errstate(all="ignore"):
        a, b = (each.astype(np.float64).reshape(-1) for each in (got, expected))
        found = float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))
    return found if math.isfinite(found) else None


def correlation(got: Array, expected: Array, axes: tuple[int, ...] | None = None) -> float:
    """The cosine of what is left after the mean over `axes`, or over all. It is 0 if either is flat."""
    centred = (each - each.mean(axes, np.float64, keepdims=True) for each in (got, expected))
    return (cosine(*centred) or 0) if got.size else 0
