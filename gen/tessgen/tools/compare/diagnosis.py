"""Which of the known mistakes fits each tensor. One fits if the dump agrees with what it would give."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tessrun.arrays.views import Array

from . import mistakes
from .dump import Dumped
from .errors import WORST, measure
from .mistakes import BLANK, Every, Guess, Mistake

_LEAST_VALUES = 4  # with fewer, random bytes would often fit some mistake
_EXPLAINED = 0.7  # a mistake leaves at most this share of the error, or it only fits the noise
_CLEARLY, _BARELY = 1.0, 0.1  # steps by which one fit is better than another


class Fit(NamedTuple):
    mistake: Mistake
    error: float  # the least bound that it meets, in steps
    is_weak: bool = False  # it moves values that are all alike, so any flat stretch would fit


def fits(tensor: Dumped, readings: Sequence[Array], every: Every, steps: float) -> list[Fit]:
    """The best, which are several only if they give nearly the same bytes. `readings` are of its array."""
    if tensor.codes.size < _LEAST_VALUES:
        return []
    is_constant = bool((tensor.codes == tensor.codes.flat[0]).all())
    is_flat = is_constant or (tensor.scale and _is_flat(tensor, tensor.values, steps))
    blank = [Fit(BLANK, 0)] if is_flat else []
    for expected in readings:
        if found := _best(tensor, expected, every, steps):
            is_unwritten = is_constant and not tensor.codes.flat[0]
            is_at_zero = np.count_nonzero(tensor.values) < tensor.values.size / 100
            return blank + found if is_unwritten else found + (blank if is_at_zero else [])
    return blank


def verdicts(found: Sequence[list[Fit]]) -> list[list[Mistake]]:
    """For each tensor, its likeliest mistake and those that nothing tells from it. The others have a vote."""
    votes = Counter(kind for own in found for kind in {fit.mistake.kind for fit in own if not fit.is_weak})
    chosen = []
    for own in found:
        by_kind = {fit.mistake.kind: fit.mistake for fit in reversed(own)}
        kinds = list(dict.fromkeys(fit.mistake.kind for fit in own))
        most = max((votes[kind] for kind in kinds), default=0)
        chosen.append([by_kind[kind] for kind in kinds if votes[kind] == most > 0])
    return chosen


def _best(tensor: Dumped, expected: Array, every: Every, steps: float) -> list[Fit]:
    plain = measure(tensor.values, expected, tensor.step(expected))

    def fitting(guesses: Iterable[Guess], moves: bool = False) -> Iterator[Fit]:
        for mistake, got, wanted in guesses:
            held = tensor.nearest(wanted)
            errors = measure(got, held, tensor.step(wanted))
            explains = errors.rms < _EXPLAINED * plain.rms or errors.worst < _EXPLAINED * plain.worst
            if explains and errors.within(tensor.bound(steps)):
                yield Fit(
                    mistake, max(errors.rms, errors.worst / WORST), moves and _is_flat(tensor, held, steps)
                )

    known = [
        *fitting(mistakes.of_order(tensor, expected, every), True),
        *fitting(mistakes.of_values(tensor, expected)),
    ]
    least = min((fit.error for fit in known if not fit.is_weak), default=np.inf)
    best = [fit for fit in known if fit.error <= least + _BARELY]
    # Every guess is clipped too, so one that changes nothing would fit as well as clipping does.
    for fit in fitting(mistakes.of_range(tensor, expected)):
        if fit.error < least + _CLEARLY and not _is_flat(tensor, tensor.values, 0):
            best, least = [fit], fit.error
    # A line has free numbers, so it must be clearly better.
    for fit in fitting(mistakes.of_lines(tensor, expected, steps)):
        if fit.error + _CLEARLY < least:
            best, least = [fit], fit.error
    return best


def _is_flat(tensor: Dumped, values: Array, steps: float) -> bool:
    return measure(values, np.median(values, keepdims=True), tensor.step(values)).within(steps)
