"""Time kernels beside the memory system's limit and beside NumPy, as ratios in one run.

timing     buffers, warm or in rotation, and interleaved medians
streams    the limit: loops that only read and write the same bytes
two_pass   what careful NumPy does: convert, then repack
frames     kernels of a pixel format, which take frames of any size
detector   a pack's `detect`
machine    the processor and its caches, for a report
"""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from tessgen import reference
from tessgen.planning.conversions import QUANTIZE
from tessgen.planning.plan import Plan
from tessrun.arrays.views import Array
from tessrun.errors import Error
from tessrun.kernels.frame import PixelKernel
from tessrun.kernels.tensor import Kernel

from . import frames, streams, timing, two_pass
from .timing import Times

_MOST_TRIES = 3


def measure(
    plan: Plan, kernel: Kernel, cold: bool, seconds: float, peers: dict[str, timing.Contender] | None = None
) -> Times:
    """Check the kernel and the peers, by default NumPy, against the reference, and then time them."""
    if isinstance(kernel, PixelKernel) and kernel.format:
        return frames.measure(plan, kernel, cold, seconds)
    peers = {"NumPy": two_pass.contender(plan)} if peers is None else peers
    pairs = timing.buffers(plan, cold)
    ours = {"tessgen": lambda source, result: kernel.bind(source.data, result.data)}
    limits = streams.contenders(plan.input.nbytes, plan.output.nbytes)
    for name, contender in (ours | peers).items():
        check(plan, name, contender, pairs[0], exact=name in ours)
    timings = timing.race(ours | limits | peers, pairs, seconds)
    return Times.of(timings, limits, {name: timings[name].seconds for name in peers})


def steadiest(measure: Callable[[], Times]) -> Times:
    """Measure again while the machine disturbs it, a few times."""
    tries = [measure()]
    while len(tries) < _MOST_TRIES and not tries[-1].is_steady:
        tries.append(measure())
    return min(tries, key=lambda each: (each.spread, each.ours))


def scaling(plan: Plan, kernel: Kernel, cold: bool, seconds: float) -> dict[int, timing.Timing]:
    """A checked call from Python on 1, 2, 4 and more threads, up to all that this process may run."""
    most = len(os.sched_getaffinity(0))
    counts = sorted({min(1 << power, most) for power in range(most.bit_length() + 1)})
    if isinstance(kernel, PixelKernel) and kernel.format:
        frame, place = frames.sample(kernel)
        pairs = timing.copies(frame.reshape(-1), plan.output.nbytes, cold)
        call: Callable[..., object] = partial(kernel, place=place)
    else:
        pairs, call = timing.buffers(plan, cold), kernel

    def on(threads: int, source: Array, result: Array) -> Callable[[], object]:
        return partial(call, source.data, result.data, threads=threads)

    # One at a time, for the idle threads of one contender would spin beside the next.
    return {
        count: timing.race({"": partial(on, count)}, pairs, seconds / len(counts))[""] for count in counts
    }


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
