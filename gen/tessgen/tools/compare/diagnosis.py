"""Which of the known mistakes fit each tensor: those that remove most of its error, alone or as a pair."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import mistakes
from .errors import carriers, correlation, rms, spread
from .images import Image
from .mistakes import BLANK, Every, Family, Mistake, Trial
from .standards import FEW, LEAST_OF_A_MAP, NOISE, Standard, is_like_noise, is_scant

Cause = tuple[Mistake, ...]  # mistakes that were made together

_LEAST_VALUES = 4  # with fewer, random bytes would often fit some mistake
_ROUNDED = 1.01  # steps that rounding alone leaves, at worst
_MOST_LEFT, _GAINED = 0.5, 0.9  # of the squared error after a mistake; and after one that leaves it close
_TIE, _CLEARLY = 1.02, 0.7  # ratios of two errors
_RELATED = 0.2  # the correlation from which a family's best mistake is paired with every other
_IN_PLACE = 0.9  # a correlation that no other tensor's bytes would have
_FAR_BEYOND = 128  # steps outside the range


class Fit(NamedTuple):
    cause: Cause
    is_weak: bool = False  # the tensor says too little of it, so another tensor must show it too


class _Tried(NamedTuple):
    trial: Trial
    family: int  # of its last mistake
    error: float  # the mean square, over both sides' spreads, so that a smaller scale is no better
    likeness: float
    worst: float  # in steps


def fits(trial: Trial, standard: Standard, every: Every) -> list[Fit]:
    """The best, which are several only if they give nearly the same bytes."""
    tensor = trial.tensor
    if tensor.codes.size < _LEAST_VALUES or rms(tensor.steps_apart(tensor.values, trial.expected)) == 0:
        return []
    search = _Search(trial, standard, every)
    found = search.fits()
    if search.is_close or not (np.ptp(tensor.values) <= NOISE * (tensor.scale or 0)):
        return found
    is_unwritten = not tensor.stored.any()
    blank = [Fit((BLANK,), is_scant(trial.held - np.median(trial.held)) and not is_unwritten)]
    is_at_zero = bool(np.count_nonzero(tensor.values) < tensor.values.size / 100)
    return blank + found if is_unwritten or not found else found + blank * is_at_zero


def causes(found: Sequence[list[Fit]]) -> list[list[Cause]]:
    """For each tensor, its likeliest cause and those that nothing tells from it. The others have a vote."""

    def kinds(fit: Fit) -> tuple[str, ...]:
        return tuple(each.kind for each in fit.cause)

    votes = Counter(key for own in found for key in {kinds(fit) for fit in own if not fit.is_weak})
    chosen = []
    for own in found:
        most = max((votes[kinds(fit)] for fit in own), default=0)
        first = {kinds(fit): fit.cause for fit in reversed(own)}
        chosen.append([first[key] for key in dict.fromkeys(map(kinds, own)) if votes[key] == most > 0])
    return chosen


class _Search:
    """Families come in the order in which their mistakes are undone. A pair takes two in that order."""

    def __init__(self, trial: Trial, standard: Standard, every: Every) -> None:
        self._standard, self._step = standard, trial.tensor.step(trial.expected)
        self._plain = self._tried(trial, -1)
        self.is_close = self._is_close(self._plain)
        places = [functools.partial(mistakes.of_places, every)] * (self._plain.likeness < _IN_PLACE)
        self._families: list[Family] = [*places, mistakes.of_layouts, mistakes.of_signs, mistakes.of_channels]
        self._moves = len(self._families)  # so many only move values, or read them otherwise
        self._families += standard.families if isinstance(standard, Image) else []
        self._families += [mistakes.of_values, mistakes.of_lines]

    def fits(self) -> list[Fit]:
        plain = self._plain
        if plain.worst <= _ROUNDED:
            return self._clipped()
        fitting, firsts = [], list[_Tried]()
        for each in self._after(plain, len(self._families)):
            fitting += [(each, is_weak)] if (is_weak := self._is_weak(plain, each)) is not None else []
            is_place = each.trial.mistakes[0].kind == "swapped"
            if not is_place or each.likeness > _RELATED:
                firsts.append(each)
        best = self._best(fitting)
        if not self._is_close(best[0][0] if best and not best[0][1] else plain):
            least = min(each.error for each in (plain, *firsts))
            best = self._best([(each, False) for each in self._pairs(firsts, least)]) or best
        found = [Fit(self._with_filter(each), is_weak) for each, is_weak in best]
        if not best and (cause := self._with_filter(plain)):
            return [Fit(cause)]
        return found or self._clipped()

    def _after(self, before: _Tried, end: int) -> Iterator[_Tried]:
        for number in range(before.family + 1, end):
            for trial in self._families[number](before.trial):
                yield self._tried(trial, number)

    def _tried(self, trial: Trial, family: int) -> _Tried:
        got, held, weighed = trial.tensor.values, trial.held, self._standard.weighed
        apart = trial.tensor.steps_apart(got, held, self._step)
        sizes = (math.hypot(spread(np.nan_to_num(each)) / self._step, 1) for each in (got, held))
        error = (rms(weighed(apart)) ** 2 + 1e-3) / math.prod(sizes)
        error, worst = error if error < math.inf else math.inf, float(np.abs(apart).max())
        return _Tried(trial, family, error, correlation(got, held), worst)

    def _is_close(self, tried: _Tried) -> bool:
        return self._standard.is_close(tried.trial.tensor, tried.trial.tensor.values, tried.trial.held)

    def _is_line(self, tried: _Tried) -> bool:
        return tried.family == len(self._families) - 1

    def _is_weak(self, before: _Tried, after: _Tried) -> bool | None:
        """Whether the tensor says too little of a further mistake, or None if that does not fit."""
        standard, tensor, held = self._standard, after.trial.tensor, after.trial.held
        share = after.error / before.error if after.error < math.inf else 1
        if share > _GAINED or not is_like_noise(tensor, tensor.values, held):
            return None
        old = before.trial.tensor.values, before.trial.held
        # Under heavy noise a mistake cannot remove most of the error, but it can leave a close tensor.
        if share > _MOST_LEFT and (self._is_close(before) or not self._is_close(after)):
            return None
        change = standard.weighed(
            tensor.steps_apart(*old, self._step) - tensor.steps_apart(tensor.values, held, self._step)
        ).clip(-1e9, 1e9)
        count = carriers(change)
        least = standard.steps if self._is_line(after) else standard.least_change
        if rms(change) * math.sqrt(change.size / (count or 1)) < least:
            return None
        if tensor.is_exact:
            return False if np.array_equal(tensor.values, held) else None
        if after.family < self._moves and after.likeness >= LEAST_OF_A_MAP:
            return False  # not even one peak lands in its place by chance
        is_placed = after.trial.mistakes[-1].kind == "swapped"
        return is_placed or (standard.has_noise and count < min(FEW, change.size / 10))

    def _best(self, fitting: list[tuple[_Tried, bool]]) -> list[tuple[_Tried, bool]]:
        """The strong ones first. A line has free numbers, so it must be clearly better."""

        def error(tried: _Tried) -> float:
            return tried.error / (_CLEARLY if self._is_line(tried) else 1)

        known = [(each, is_weak) for each, is_weak in fitting if not self._is_line(each)]
        if any(not is_weak and each.worst <= NOISE for each, is_weak in known):
            fitting = known
        strong = [error(each) for each, is_weak in fitting if not is_weak]
        least = min(strong or (error(each) for each, _ in fitting), default=0)
        return sorted((each for each in fitting if error(each[0]) <= least * _TIE), key=lambda each: each[1])

    def _pairs(self, firsts: list[_Tried], least: float) -> Iterator[_Tried]:
        """Those that leave far less than the `least` that any one mistake leaves."""
        likely = {each.family: each for each in sorted(firsts, key=lambda each: each.likeness)}
        for first in firsts:
            is_likely = first.likeness > _RELATED and likely[first.family] is first
            for second in self._after(first, len(self._families) if is_likely else self._moves):
                is_needed = second.error <= least * _MOST_LEFT or (
                    second.error <= least * _GAINED and self._is_close(second)
                )
                if is_needed and self._is_weak(first, second) is False:
                    yield second

    def _with_filter(self, tried: _Tried) -> Cause:
        """Its mistakes, and another filter if that explains what they leave of an image."""
        standard, trial = self._standard, tried.trial
        is_resampled = any(each.kind in ("other_placement", "other_filter") for each in trial.mistakes)
        found = standard.other_filter(trial) if isinstance(standard, Image) and not is_resampled else None
        return (*trial.mistakes, found) if found else trial.mistakes

    def _clipped(self) -> list[Fit]:
        """Every trial is clipped to an INT8 range, so this is what is left when none fits."""
        tensor, expected, held = self._plain.trial.tensor, self._plain.trial.expected, self._plain.trial.held
        if not tensor.scale or not self.is_close or not np.isfinite(expected).all():
            return []
        beyond = (expected - np.clip(expected, *tensor.record.range)) / self._step
        if rms(beyond) <= rms(tensor.values - held) / self._step or np.abs(beyond).max() < 10 * NOISE:
            return []
        # Calibration often misses a peak or two.
        is_weak = carriers(beyond) < min(FEW / 4, beyond.size / 10) and np.abs(beyond).max() < _FAR_BEYOND
        return [Fit((mistakes.clipped(*tensor.record.range, expected),), is_weak)]
