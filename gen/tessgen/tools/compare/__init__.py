"""Compare a dump of the MLA's buffers with the tensors that were expected, and say why they differ.

It reads through the reference, so it needs no compiler.

dump      find each tensor's bytes in the dump, and decode them
expected  pair the expected arrays with the tensors
errors    measure how far two tensors are apart
mistakes  the known mistakes, and what each would give
diagnosis which of them fits
report    the findings as JSON and as text
pictures  a tensor as a picture, and its codes as a histogram
page      all of it as HTML
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessrun.arrays.views import Array

from . import diagnosis
from . import expected as pairing
from .dump import Dumped
from .errors import Errors, measure
from .expected import Expected, Named
from .mistakes import Mistake


@dataclass(frozen=True, eq=False)
class Finding:
    """How one tensor compares. One that disagrees has the mistakes that fit, the likeliest first."""

    tensor: Dumped
    expected: Expected
    errors: Errors
    agrees: bool
    mistakes: Sequence[Mistake] = ()

    @property
    def outside(self) -> float:
        return self.tensor.share_outside(self.expected.values)


def compare(tensors: Sequence[Dumped], arrays: Sequence[Named], steps: float) -> list[Finding]:
    """A finding for each tensor. `steps` bounds the root mean square of its error."""
    with np.errstate(all="ignore"):
        readings = pairing.paired(tensors, arrays)
        closest = [_closest(*pair, steps) for pair in zip(tensors, readings, strict=True)]
        wanted: list[tuple[Dumped, Array]] = [(each.tensor, each.expected.values) for each in closest]
        fits = [
            [] if found.agrees else diagnosis.fits(found.tensor, [x.values for x in own], wanted, steps)
            for found, own in zip(closest, readings, strict=True)
        ]
    return [
        replace(found, mistakes=own) for found, own in zip(closest, diagnosis.verdicts(fits), strict=True)
    ]


def _closest(tensor: Dumped, readings: list[Expected], steps: float) -> Finding:
    """By the first reading of its array that agrees, or else by the first."""
    found = []
    for each in readings:
        errors = measure(tensor.values, each.values, tensor.step(each.values))
        found.append(Finding(tensor, each, errors, errors.within(tensor.bound(steps))))
    return max(found, key=lambda each: each.agrees)
