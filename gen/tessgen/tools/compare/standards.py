"""What counts as a small error: in a quantized network's output, and in a tensor on its way in.

The numbers come from ResNet-18, ResNet-50 and DETR's backbone as ONNX Runtime quantizes them, with weights
scaled by channel and by tensor. tests/bench/verdicts.py measures them again.
"""

import math

import numpy as np

from tessrun.arrays.views import Array

from .dump import Dumped
from .errors import WORST, Errors, carriers, correlation, rms, spread

# Right maps correlate from 0.56 and right logits from 0.77. With another photograph's, most stay under 0.5.
LEAST_OF_A_MAP, LEAST_OF_A_VECTOR = 0.5, 0.65
FEW = 30  # values that carry a tensor. So few say too little of its statistics
NOISE = 3.0  # steps, RMS, that are never held against a network
_LEAST_CELLS = 16  # of a map
_MOST_GAIN = 1.4
_SMALL_CHANCE, LARGE_CHANCE = 0.1, 0.5  # probabilities, or changes in one
DRIFT = 0.05  # a gain that a network may have even with little noise


class Standard:
    """This one is for what a quantized network has computed."""

    has_noise = True
    steps = NOISE  # RMS, within which a tensor agrees
    least_change = NOISE  # steps by which a mistake must move values; a line must move them by `steps`

    def is_close(self, tensor: Dumped, got: Array, held: Array) -> bool:
        return is_like_noise(tensor, got, held)

    def weighed(self, steps: Array) -> Array:
        """Errors as a diagnosis counts them."""
        return steps


class Input(Standard):
    """The standard for a tensor that has only been rounded."""

    has_noise, steps, least_change = False, 1.0, 0.4

    def is_close(self, tensor: Dumped, got: Array, held: Array) -> bool:
        return Errors.of(tensor.steps_apart(got, held)).within(self.steps)


def is_like_noise(tensor: Dumped, got: Array, held: Array) -> bool:
    """Whether `got` differs from `held` no more than a quantized network does from its float self."""
    errors = Errors.of(tensor.steps_apart(got, held))
    if errors.worst <= NOISE or not math.isfinite(errors.worst):
        return errors.worst <= NOISE
    got, held = (np.where(np.isfinite(held), each, 0) for each in (got, held))  # there the two are equal
    if spread(held) <= tensor.step(held) and errors.within(NOISE):
        return True
    heights = np.abs(held - np.median(held))
    if not is_scant(heights):
        return _is_alike(tensor, got, held)
    is_peak = heights > np.quantile(heights, max(1 - FEW / held.size, 0.9))
    rest = tensor.steps_apart(np.where(is_peak, held, got), held)
    is_quiet = rms(rest) <= NOISE or is_scant(rest) or _is_alike(tensor, got[~is_peak], held[~is_peak])
    return is_quiet and _keeps_peaks(got, held, max(heights.max() / 2, WORST * NOISE * tensor.step(held)))


def _keeps_peaks(got: Array, held: Array, most: float) -> bool:
    """One peak comes and goes with the noise. A great one stays, and so do several together."""
    worst = np.abs(got - held).max()
    if not (are_chances(got) and are_chances(held)):
        return bool(worst <= most)
    is_object = held > _SMALL_CHANCE
    if held[is_object].sum() > 1 and np.minimum(got, held)[is_object].sum() < held[is_object].sum() / 3:
        return False
    return bool(worst <= LARGE_CHANCE) or correlation(got, held) >= LEAST_OF_A_MAP


def is_scant(heights: Array) -> bool:
    """Whether a few values carry all, as in the scores of a picture with few objects."""
    return 0 < carriers(heights) < min(FEW, heights.size / 10)


def are_chances(values: Array) -> bool:
    return bool(values.min() > -0.01 and values.max() < 1.1)


def likeness(tensor: Dumped, got: Array, held: Array) -> tuple[float, float]:
    """The correlation, and the least that is close. Any picture gives a map its channels' means."""
    cells = tuple(axis for axis in range(got.ndim) if axis != tensor.channel_axis)
    is_map = got.shape == tensor.values.shape and math.prod(got.shape[axis] for axis in cells) >= _LEAST_CELLS
    by_chance = min(3 / math.sqrt(got.size or 1), 0.9)
    least = max(LEAST_OF_A_MAP if is_map else LEAST_OF_A_VECTOR, by_chance)
    return correlation(got, held, cells if is_map else None), least


def _is_alike(tensor: Dumped, got: Array, held: Array) -> bool:
    if rms(got - held) <= (spread(held) if got.size > 8 else rms(held)) / 10:
        return True
    found, least = likeness(tensor, got, held)
    if found > 1 - DRIFT and rms(got - held) <= DRIFT * rms(held):
        return True
    return found >= least and not any(beyond_noise(got, held))


def beyond_noise(got: Array, held: Array) -> tuple[bool, bool]:
    """Whether the spread, and whether the mean, differs by more than the noise between the two would give.

    In right dumps the spreads differ by up to 0.6 times the noise, and the means by 1.5 times.
    """
    noise = math.sqrt(max(2 - 2 * correlation(got, held), 0) + 8 / got.size)  # as a share of the spread
    size = spread(held) or math.ulp(1)
    gain, offset = spread(got) / size, abs(float(got.mean() - held.mean())) / size
    most = min(math.exp(noise), _MOST_GAIN)
    return not 1 / most <= gain <= most, offset > min(2 * noise, 1)
