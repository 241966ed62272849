"""A tensor of which one part is right and another is not, as after a race or with a stale cache."""

import itertools

import numpy as np

from tessrun.arrays.views import Array

from .dump import Dumped
from .errors import correlation, rms
from .mistakes import Mistake
from .standards import is_scant

_PARTS, _LEAST_VALUES = 8, 256  # along each axis, and in a part
_RIGHT, _UNRELATED = 0.6, 0.9  # a part's error, as a share of its own spread
_UNEVEN = 3  # times the share of the best part
_ALIKE = 0.3  # a correlation that a wrong part does not reach
_LEAST_STEPS = 1.5


def uneven(tensor: Dumped, held: Array) -> tuple[Mistake, ...]:
    """A network's noise follows its signal, so it is about the same share of every part."""
    cells = tuple(axis for axis in range(held.ndim) if axis != tensor.channel_axis)
    cells = cells if held.size >= 16 * held.shape[tensor.channel_axis] else tuple(range(held.ndim))
    apart, signal = tensor.values - held, held - held.mean(cells, keepdims=True)
    if is_scant(signal) or not np.isfinite(apart).all():
        return ()
    least, found = max(rms(signal) / 2, _LEAST_STEPS * tensor.step(held)), []
    for axis, extent in enumerate(held.shape):
        count = min(extent, _PARTS if axis else extent, held.size // _LEAST_VALUES)
        spans = list(itertools.pairwise(np.linspace(0, extent, count + 1, dtype=int).tolist()))
        errors, signals = ([x.take(range(*span), axis) for span in spans] for x in (apart, signal))
        shares = [rms(error) / max(rms(own), least) for error, own in zip(errors, signals, strict=True)]
        if (best := min(shares, default=1)) > _RIGHT:
            continue
        most = max(_UNRELATED, _UNEVEN * best)
        bad = [at for at, share in enumerate(shares) if share > most and not is_scant(errors[at])]
        if bad := [at for at in bad if correlation(signals[at] + errors[at], signals[at], cells) < _ALIKE]:
            found.append((best, axis, spans[bad[0]][0], spans[bad[-1]][1]))
    if not found:
        return ()
    _, axis, first, end = min(found)
    where = (
        "channels" if axis == tensor.channel_axis else f"indices on axis {axis - 1}" if axis else "samples"
    )
    why = (
        f"Only a part is wrong: about the {where} from {first} to {end - 1}. Check that the run had ended "
        "before the dump, that the caches were kept in step, and that nothing else writes this buffer."
    )
    return (Mistake("partly_wrong", why),)
