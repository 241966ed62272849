"""Time kernels beside the memory system's limit and beside NumPy, as ratios in one run.

timing     buffers, warm or in rotation, and interleaved medians
streams    the limit: loops that only read and write the same bytes
two_pass   what careful NumPy does: convert, then repack
frames     kernels of a pixel format, which take frames of any size
detector   a pack's `detect`
"""

from dataclasses import dataclass

import numpy as np

from tessgen import reference
from tessgen.planning.conversions import QUANTIZE
from tessgen.planning.plan import Plan
from tessgen.reading.project import Project
from tessrun.errors import Error
from tessrun.kernels.frame import PixelKernel
from tessrun.kernels.tensor import Kernel
from tessrun.packs.pack import Pack

from . import detector, frames, streams, timing, two_pass


@dataclass(frozen=True)
class Times:
    """Median seconds a call. `peers` holds NumPy's, and that of any other contender."""

    ours: float
    limit: float
    peers: dict[str, float]


def measure(
    plan: Plan, kernel: Kernel, cold: bool, seconds: float, peers: dict[str, timing.Contender] | None = None
) -> Times:
    """Check the kernel and the peers, by default NumPy, against the reference, and then time them."""
    if isinstance(kernel, PixelKernel) and kernel.format:
        own, limit, numpy = frames.measure(plan, kernel, cold, seconds)
        return Times(own, limit, {"NumPy": numpy})
    peers = {"NumPy": two_pass.contender(plan)} if peers is None else peers
    pairs = timing.buffers(plan, cold)
    ours = {"tessgen": lambda source, result: kernel.bind(source.data, result.data)}
    limits = streams.contenders(plan.input.nbytes, plan.output.nbytes)
    for name, contender in (ours | peers).items():
        check(plan, name, contender, pairs[0], exact=name in ours)
    medians = timing.medians(ours | limits | peers, pairs, seconds)
    return Times(
        medians["tessgen"], min(medians[name] for name in limits), {name: medians[name] for name in peers}
    )


def measure_detector(project: Project, pack: Pack, cold: bool, seconds: float) -> Times:
    """The same for a pack's `detect`."""
    own, limit, numpy = detector.measure(project, pack, cold, seconds)
    return Times(own, limit, {"NumPy": numpy})


def check(plan: Plan, name: str, contender: timing.Contender, pair: timing.Pair, exact: bool) -> None:
    """Refuse to time a wrong result. A peer that divides where we multiply may miss a few ties by one."""
    source, result = pair
    result[:] = 0
    expected = result.copy()
    reference.run(plan, source, expected)
    contender(source, result)()
    wrong = np.flatnonzero(result != expected)
    near = (
        plan.conversion == QUANTIZE
        and (abs(result[wrong].view(np.int8) - expected[wrong].view(np.int8)) == 1).all()
    )
    if wrong.size and (exact or not near or wrong.size > 0.005 * result.size):
        raise Error(
            f"{name} gives {wrong.size} wrong bytes, the first at offset {wrong[0]}, so it is not timed."
        )
