"""Compare a dump of the MLA's buffers with the tensors that were expected, and say why they differ.

It reads through the reference, so it needs no compiler.

dump       find each tensor's bytes in the dump, and decode them
expected   pair the expected arrays with the tensors
errors     measure how far two tensors are apart
standards  what counts as a small error
lost       channels that share a tensor with far larger ones
mistakes   the known mistakes, and what each would give
parts      a tensor of which only a part is wrong
images     the standard and the mistakes of an image on its way in
sides      the standard that each tensor is held to
alignment  the shift and the stretch between two pictures
diagnosis  which mistakes fit
answers    the detections or classes of both sides
report     the findings as JSON and as text
pictures   a tensor as a picture, and its codes as a histogram
page       all of it as HTML
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessrun.arrays.views import Array

from . import diagnosis, lost
from . import expected as pairing
from .diagnosis import Cause
from .dump import Dumped
from .errors import Errors
from .expected import Expected, Named
from .mistakes import Trial
from .standards import Standard, is_like_noise

VERDICTS = AGREES, CLOSE, WRONG = "agrees", "close", "wrong"  # from the best to the worst


@dataclass(frozen=True, eq=False)
class Finding:
    """How one tensor compares. A wrong one has the causes that fit, the likeliest first."""

    tensor: Dumped
    expected: Expected
    standard: Standard
    errors: Errors
    steps: float  # within which it agrees
    is_close: bool
    causes: Sequence[Cause] = ()
    is_bounded: bool = False  # the user gave the steps, so nothing beyond them passes

    @property
    def verdict(self) -> str:
        if self.causes or not self.is_close:
            return WRONG
        return AGREES if self.errors.within(self.steps) else WRONG if self.is_bounded else CLOSE


def compare(
    tensors: Sequence[Dumped],
    arrays: Sequence[Named],
    standard_of: Callable[[Dumped, Array], Standard],
    steps: float | None = None,
) -> list[Finding]:
    """A finding for each tensor. With `steps`, a tensor is wrong if its RMS error is greater."""
    with np.errstate(all="ignore"):
        readings = [
            [_judged(tensor, each, standard_of(tensor, each.values), steps) for each in own]
            for tensor, own in zip(tensors, pairing.paired(tensors, arrays), strict=True)
        ]
        # An array that can be read in two orders is read in the usual one, unless only the other is close.
        readings = [[each for each in own if each.is_close][:1] or own for own in readings]
        every = [(own[0].tensor, own[0].expected.values) for own in readings]
        fits = [_fits(own, every) for own in readings]
    return [
        replace(own[0], causes=causes or own[0].causes)
        for own, causes in zip(readings, diagnosis.causes(fits), strict=True)
    ]


def _judged(tensor: Dumped, expected: Expected, standard: Standard, steps: float | None) -> Finding:
    got, held = tensor.values, tensor.nearest(expected.values)
    errors = Errors.of(tensor.steps_apart(got, expected.values))
    if tensor.is_exact or not got.size:
        return Finding(tensor, expected, standard, errors, 0, errors.within(0))
    is_close = standard.is_close(tensor, got, held) and errors.worst < np.inf
    is_close = is_close and not tensor.is_mostly_outside(expected.values)
    if steps is not None:  # a wide bound lets an input pass, but never unrelated values
        is_close = is_close or (errors.within(steps) and is_like_noise(tensor, got, held))
    groups = lost.groups(tensor, expected.values) if standard.has_noise else None
    is_close = is_close and (not groups or is_like_noise(tensor, groups.small(got), groups.small(held)))
    causes = [(mistake,)] if (mistake := lost.lost(tensor, expected.values, groups)) else []
    bound = standard.steps if steps is None else steps
    return Finding(tensor, expected, standard, errors, bound, is_close, causes, steps is not None)


def _fits(readings: Sequence[Finding], every: list[tuple[Dumped, Array]]) -> list[diagnosis.Fit]:
    found = (diagnosis.fits(Trial(x.tensor, x.expected.values), x.standard, every) for x in readings)
    return next(filter(None, found), [])
