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

    def within(self, steps: float) -> bool:
        return self.rms <= steps and self.worst <= WORST * steps


def differences(got: Array, expected: Array) -> Array:
    """`got` less `expected`, which is never NaN."""
    found: Array = got - expected
    if not np.isfinite(found).all():
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        found = np.where(same, 0, np.where(np.isnan(found), np.inf, found))
    return found


def measure(got: Array, expected: Array, step: float) -> Errors:
    apart = np.abs(differences(got, expected))
    mean_square = np.square(apart, dtype=np.float64).sum() / max(apart.size, 1)
    return Errors(math.sqrt(mean_square) / step, float(apart.max(initial=0)) / step)


def cosine(got: Array, expected: Array) -> float | None:
    """The cosine similarity, or None if either is all zeros or is not finite."""
    with np.errstate(all="ignore"):
        a, b = (each.astype(np.float64).reshape(-1) for each in (got, expected))
        found = float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))
    return found if math.isfinite(found) else None
