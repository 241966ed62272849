"""Which of the known mistakes fit each tensor: those that remove most of its error, alone or as a pair."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tessrun.arrays.views import Array

from . import mistakes, parts
from .errors import carriers, correlation, rms, spread
from .images import Image
from .mistakes import BLANK, Every, Family, Mistake, Trial
from .standards import FEW, LARGE_CHANCE, LEAST_OF_A_MAP, NOISE, Standard, are_chances, is_like_noise

Cause = tuple[Mistake, ...]  # mistakes that were made together

_LEAST_VALUES = 4  # with fewer, random bytes would often fit some mistake
_ROUNDED = 1.01  # steps that rounding alone leaves, at worst
_MOST_LEFT, _GAINED = 0.5, 0.9  # of the squared error after a mistake; and after one that leaves it close
_TIE, _CLEARLY = 1.02, 0.7  # ratios of two errors
_RELATED = 0.2  # the correlation from which a family's best mistake is paired with every other
_IN_PLACE = 0.9  # a correlation that no other tensor's bytes would have
_BEYOND, _FAR_BEYOND = 30, 128  # steps outside the range
# Families that only move values, or read them otherwise.
_MOVES = mistakes.of_layouts, mistakes.of_signs, mistakes.of_channels


class Fit(NamedTuple):
    cause: Cause
    is_weak: bool = False  # the tensor says too little of it, so another tensor must show it too


class _Tried(NamedTuple):
    trial: Trial
    held: Array
    family: Family | None  # of its last mistake
    error: float  # the mean square, over both sides' spreads, so that a smaller scale is no better
    likeness: float
    worst: float  # in steps
    is_weak: bool = False

    @property
    def is_line(self) -> bool:
        return self.family is mistakes.of_lines


def fits(trial: Trial, standard: Standard, every: Every) -> list[Fit]:
    """The best, which are several only if they give nearly the same bytes."""
    tensor = trial.tensor
    if tensor.codes.size < _LEAST_VALUES or not np.isfinite(trial.expected).all():
        return []
    search = _Search(trial, standard, every)
    found = search.fits()
    if search.is_close or not (np.ptp(tensor.values) <= NOISE * (tensor.scale or 0)):
        return found
    is_at_zero = np.count_nonzero(tensor.values) < tensor.values.size / 100
    # Zero is what a black frame and an empty head of scores hold.
    if not found or not tensor.stored.any() or (is_at_zero and are_chances(np.array(tensor.record.range))):
        return [Fit((BLANK,)), *found]
    return [*found, Fit((BLANK,))] if is_at_zero else found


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
        # Clipping values that mostly miss the range would hide the error that a mistake is to remove.
        self._misses_range = trial.tensor.is_mostly_outside(trial.expected)
        self._plain = self._tried(trial, None, trial.expected if self._misses_range else trial.held)
        self.is_close = not self._misses_range and self._is_close(self._plain)
        self._moves: list[Family] = list(_MOVES)
        if self._plain.likeness < _IN_PLACE:
            self._moves.insert(0, functools.partial(mistakes.of_places, every))
        of_images = standard.families if isinstance(standard, Image) else []
        self._families = [*self._moves, *of_images, mistakes.of_values, mistakes.of_lines]

    def fits(self) -> list[Fit]:
        plain = self._plain
        if plain.worst <= _ROUNDED:
            return self._clipped()
        fitting, firsts = list[_Tried](), []
        for each in self._after(plain, self._families):
            fitting += self._fitting(plain, each)
            if each.trial.mistakes[0].kind != "swapped" or each.likeness > _RELATED:  # there may be thousands
                firsts.append(each)
        best = _best(fitting)
        is_done = self.is_close
        if best and not best[0].is_weak:
            is_done = self._is_close(best[0]) and not _RELATED < best[0].likeness < _IN_PLACE
        if not is_done:
            best = _best(list(self._pairs(firsts))) or best
        found = [Fit(self._with_filter(each.trial), each.is_weak) for each in best]
        if found and not found[0].is_weak:
            return found
        others = self._with_filter(plain.trial) or parts.uneven(plain.trial.tensor, plain.held)
        return [Fit(others)] if others else self._clipped() + found

    def _after(self, before: _Tried, families: list[Family]) -> Iterator[_Tried]:
        for family in families[self._families.index(before.family) + 1 if before.family else 0 :]:
            for trial in family(before.trial):
                yield self._tried(trial, family, trial.held)

    def _tried(self, trial: Trial, family: Family | None, held: Array) -> _Tried:
        got = trial.tensor.values
        apart = trial.tensor.steps_apart(got, held, self._step)
        sizes = (math.hypot(spread(np.nan_to_num(each)) / self._step, 1) for each in (got, held))
        error = (rms(self._standard.weighed(apart)) ** 2 + 1e-3) / math.prod(sizes)
        error, worst = error if error < math.inf else math.inf, float(np.abs(apart).max())
        return _Tried(trial, held, family, error, correlation(got, held), worst)

    def _is_close(self, tried: _Tried) -> bool:
        return self._standard.is_close(tried.trial.tensor, tried.trial.tensor.values, tried.held)

    def _fitting(self, before: _Tried, after: _Tried) -> Iterator[_Tried]:
        """`after`, if its further mistake fits."""
        standard, tensor = self._standard, after.trial.tensor
        share = after.error / before.error if after.error < math.inf else 1
        if share > _GAINED or not is_like_noise(tensor, tensor.values, after.held):
            return
        # Under heavy noise a mistake cannot remove most of the error, but it can leave a close tensor.
        if share > _MOST_LEFT and (self._is_close(before) or not self._is_close(after)):
            return
        if self._misses_range and tensor.is_mostly_outside(after.trial.expected):
            return
        old, new = (tensor.steps_apart(x.trial.tensor.values, x.held, self._step) for x in (before, after))
        change = standard.weighed(old - new).clip(-1e9, 1e9)
        count = carriers(change)
        least = standard.steps if after.is_line else standard.least_change
        if rms(change) * math.sqrt(change.size / (count or 1)) < least or (tensor.is_exact and after.worst):
            return
        # Not even one peak lands in its place by chance, but a few values may be alike at one of many places.
        by_chance = min(5 / math.sqrt(after.held.size), 0.95)
        is_proved = after.family in self._moves and after.likeness >= max(LEAST_OF_A_MAP, by_chance)
        is_scant = standard.has_noise and count < min(FEW, change.size / 10)
        yield after._replace(
            is_weak=not is_proved and (is_scant or after.trial.mistakes[-1].kind == "swapped")
        )

    def _pairs(self, firsts: list[_Tried]) -> Iterator[_Tried]:
        """Those that leave less than any one mistake does."""
        least = min(each.error for each in (self._plain, *firsts))
        likely = {each.family: each for each in sorted(firsts, key=lambda each: each.likeness)}
        for first in firsts:
            is_aligned = first.trial.ignored is not None  # which proves it, whatever the colours are
            is_likely = is_aligned or (first.likeness > _RELATED and likely[first.family] is first)
            for second in self._after(first, self._families if is_likely else self._moves):
                share = second.error / least
                if share <= _MOST_LEFT or (share <= _GAINED and self._is_close(second)):
                    yield from (each for each in self._fitting(first, second) if not each.is_weak)

    def _with_filter(self, trial: Trial) -> Cause:
        """Its mistakes, and another filter if that explains what they leave of an image."""
        standard = self._standard
        is_resampled = any(each.kind in ("other_placement", "other_filter") for each in trial.mistakes)
        found = standard.other_filter(trial) if isinstance(standard, Image) and not is_resampled else None
        return (*trial.mistakes, found) if found else trial.mistakes

    def _clipped(self) -> list[Fit]:
        """Every trial is clipped to an INT8 range, so this is what is left when none fits."""
        tensor, expected, held = self._plain.trial.tensor, self._plain.trial.expected, self._plain.trial.held
        if not tensor.scale or not self._standard.is_close(tensor, tensor.values, held):
            return []
        beyond = np.abs(expected - np.clip(expected, *tensor.record.range))
        if rms(beyond) <= rms(tensor.values - held) or beyond.max() < _BEYOND * self._step:
            return []
        # Calibration often misses a peak or two.
        is_far = beyond.max() > (LARGE_CHANCE if are_chances(expected) else _FAR_BEYOND * self._step)
        is_weak = not is_far and carriers(beyond) < min(FEW, beyond.size / 10)
        return [Fit((mistakes.clipped(*tensor.record.range, expected),), is_weak)]


def _best(fitting: list[_Tried]) -> list[_Tried]:
    """The strong ones first. A line has free numbers, so it must be clearly better."""

    def error(tried: _Tried) -> float:
        return tried.error / (_CLEARLY if tried.is_line else 1)

    known = [each for each in fitting if not each.is_line]
    if any(not each.is_weak and each.worst <= NOISE for each in known):
        fitting = known
    least = min(map(error, [each for each in fitting if not each.is_weak] or fitting), default=0)
    return sorted((each for each in fitting if error(each) <= least * _TIE), key=lambda each: each.is_weak)
