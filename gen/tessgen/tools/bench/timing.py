"""Buffers to time with, and medians of calls that take turns."""

import itertools
import math
import random
import resource
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tessgen import reference
from tessgen.planning.operations import Quantizing
from tessgen.planning.plan import Plan
from tessrun.arrays.views import Array

Pair = tuple[Array, Array]  # an input's bytes and an output's
Contender = Callable[[Array, Array], Callable[[], object]]  # binds a pair, outside the time

ROTATION_BYTES = 192 << 20  # several times any last-level cache that we expect
STEADY = 0.2  # the greatest spread of a figure that we stand by
_LEAST_BATCHES = 3
_MOST_PAIRS = 4096
_BATCH_SECONDS = 0.001


def aligned_bytes(nbytes: int) -> Array:
    """Zeroed bytes on a cache line, as a device's buffer would be, with their pages already faulted in."""
    spare = np.full(nbytes + 64, 0, np.uint8)
    start = -spare.ctypes.data % 64
    return spare[start : start + nbytes]


def usual_input(plan: Plan) -> Array:
    """The bytes of a plausible input: any codes, or floats that span the range of the codes."""
    rng, spec = np.random.default_rng(0), plan.input
    if spec.dtype in ("int8", "uint8") or spec.tiled:
        return rng.integers(0, 256, spec.nbytes, np.uint8)
    values = rng.random(spec.nbytes // (4 if spec.dtype == "float32" else 2), np.float32)
    if isinstance(plan.op, Quantizing):
        values = (values * 255 - 128 - plan.op.zero_point) / np.float32(max(plan.op.multiplier, 0.01))
    return (reference.cast(values) if spec.dtype == "bfloat16" else values.astype(spec.dtype)).view(np.uint8)


def buffers(plan: Plan, cold: bool) -> list[Pair]:
    """One pair, or for cold caches so many that each is evicted before its next turn."""
    return copies(usual_input(plan), plan.output.nbytes, cold)


def copies(values: Array, output_bytes: int, cold: bool) -> list[Pair]:
    """The same, for an input's bytes."""
    sizes = values.nbytes, output_bytes
    count = min(max(2, ROTATION_BYTES // max(sum(sizes), 1)), _MOST_PAIRS) if cold else 1
    pairs = [(aligned_bytes(sizes[0]), aligned_bytes(sizes[1])) for _ in range(count)]
    for source, _ in pairs:
        source[:] = values
    return pairs


class Timing(NamedTuple):
    """The median seconds of a call, and how far its batches spread: between their quartiles, over that."""

    seconds: float
    spread: float

    @classmethod
    def of(cls, undisturbed: Sequence[float], every: Sequence[float]) -> "Timing":
        if len(undisturbed) < _LEAST_BATCHES:
            return cls(min(every), math.inf)
        low, median, high = statistics.quantiles(undisturbed)
        return cls(median, (high - low) / median)


def medians(contenders: Mapping[str, Contender], pairs: list[Pair], seconds: float) -> dict[str, float]:
    """Only the seconds of a `race`."""
    return {name: each.seconds for name, each in race(contenders, pairs, seconds).items()}


def race(contenders: Mapping[str, Contender], pairs: list[Pair], seconds: float) -> dict[str, Timing]:
    """Contenders take turns in short batches, so that all see the same machine.

    A batch does not count if the system gave the core to another process meanwhile.
    """
    calls = {name: [contender(*pair) for pair in pairs] for name, contender in contenders.items()}
    turn = itertools.cycle(range(len(pairs)))  # shared, so that no contender warms a pair for the next
    untimed = 8 if len(pairs) == 1 else 1  # a large cache takes a few passes to forget the last contender

    def batch(name: str, count: int) -> tuple[float, bool]:
        chosen = [calls[name][next(turn)] for _ in range(untimed + count)]
        for call in chosen[:untimed]:
            call()
        preemptions, start = _preemptions(), time.perf_counter()
        for call in chosen[untimed:]:
            call()
        return (time.perf_counter() - start) / count, _preemptions() == preemptions

    counts = {name: max(1, int(_BATCH_SECONDS / batch(name, 1)[0])) for name in calls}
    samples: dict[str, list[tuple[float, bool]]] = {name: [] for name in calls}
    rounds, deadline = 0, time.perf_counter() + seconds
    # In a fixed order, one contender would always inherit the caches that a streaming loop has emptied.
    rng = random.Random(0)
    while rounds < 2 * _LEAST_BATCHES or time.perf_counter() < deadline:
        rounds += 1
        for name in rng.sample(list(calls), len(calls)):
            samples[name].append(batch(name, counts[name]))
    return {
        name: Timing.of([time for time, alone in batches if alone], [time for time, _ in batches])
        for name, batches in samples.items()
    }


def _preemptions() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw


@dataclass(frozen=True)
class Times:
    """Seconds a call. `peers` has NumPy's and any others. `spread` is the worse of ours and the limit's."""

    ours: float
    limit: float
    peers: dict[str, float]
    spread: float

    @classmethod
    def of(cls, timings: Mapping[str, Timing], limits: Iterable[str], peers: dict[str, float]) -> "Times":
        ours, limit = timings["tessgen"], min(timings[name] for name in limits)
        return cls(ours.seconds, limit.seconds, peers, max(ours.spread, limit.spread))

    @property
    def is_steady(self) -> bool:
        return self.spread <= STEADY
