"""Hold a stage's whole `pre` and `post` to the reference: each kernel at its offsets, for every sample."""

from collections.abc import Mapping

import numpy as np

from tessgen import reference
from tessgen.planning.plan import Plan
from tessrun.arrays.views import Array
from tessrun.contents.packs import Call

from . import samples
from .runner import PACK, Linked, Runner
from .trials import MismatchError, differences


def verify(runner: Runner, symbol: str, suffix: str, call: Call, plans: Mapping[str, Plan]) -> str:
    """Try one entry, and say on what."""
    rng = np.random.default_rng(0)
    for at_end in (True, False):
        sources, targets = (
            [samples.random_bytes(rng, size * call.batch) for size in sizes]
            for sizes in (call.input_bytes, call.output_bytes)
        )
        given = _listed(sources), len(sources), _listed(targets), len(targets)
        actual = runner.call(PACK + symbol, suffix, at_end, *given)
        for sample in range(call.batch):
            reads, writes = (
                [each.reshape(call.batch, -1)[sample] for each in side] for side in (sources, targets)
            )
            for step in call.steps:
                source, result = (
                    reads[step.input][step.input_offset :],
                    writes[step.output][step.output_offset :],
                )
                reference.run(plans[step.kernel], source, result)
            for fill in call.fills:
                writes[fill.output][fill.output_offset :][: fill.bytes] = 0
        for index, pair in enumerate(zip(actual, targets, strict=True)):
            wrong, offset = differences(*pair)
            if wrong:
                raise MismatchError(
                    f"{wrong} wrong bytes in result {index}, the first at byte offset {offset}"
                )
    return "random bytes, with every buffer whole"


def _listed(buffers: list[Array]) -> Linked:
    sizes = np.array([(0, each.nbytes) for each in buffers], np.uint64)
    return Linked(sizes, {16 * at: each for at, each in enumerate(buffers)})
