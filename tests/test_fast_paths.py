"""The paths that only large tensors take are exact too."""

import numpy as np
import pytest

import tessgen as tg
from bench.workloads import ROWS
from support.exactness import assert_exact, assert_same_bytes, expected_bytes
from support.requests import plan_of
from support.tools import CPU_TARGETS
from tessgen.compiling.units import FLAGS
from tessgen.lowering import lower, nests
from tessgen.targets import CPU_TARGETS as TARGETS

EXPECTED = {
    "a65": {"run", "shuffle", "interleave", "transpose", "band", "small_zero_point", "half_up"},
    "avx2": {"run", "shuffle", "transpose", "band", "twin", "aligns", "optimistic", "prefetch", "streams"},
    "portable": {"run", "gather", "band"},
}


def paths_of(schedule):
    yield from schedule.shortcuts
    yield from (name for name in ("optimistic", "prefetch", "streams") if getattr(schedule, name))
    for move in nests.moves(schedule.body):
        yield from [move.mover.kind, *(loop.name for loop in move.loops)]
        yield from ["twin"] * bool(move.mover.twin) + ["aligns"] * schedule.aligns(move)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_the_benchmark_rows(target):
    plans = [row.plan for row in ROWS]
    assert {path for plan in plans for path in paths_of(lower(plan, TARGETS[target]))} >= EXPECTED[target]
    assert_exact(plans, target, FLAGS)


@pytest.mark.parametrize(("op", "source"), [(tg.Dequant(0.3, 9), "int8"), (tg.Cast(), "bfloat16")])
def test_a_huge_output_at_any_alignment_and_on_threads(op, source):
    plan, rng = plan_of(op, (5_500_003,), source, "float32"), np.random.default_rng(0)
    assert lower(plan, TARGETS["avx2"]).streams
    kernel, values = tg.prepare(plan), np.frombuffer(rng.bytes(plan.input.nbytes), np.uint8)
    for offset, threads in ((0, 1), (4, 3), (16, 1), (28, 2)):
        storage = np.full(plan.output.nbytes + 64, 0x55, np.uint8)
        expected = np.concatenate([storage[:offset], expected_bytes(plan, values, storage[offset:])])
        kernel(values.data, out=storage[offset:].data, threads=threads)
        assert_same_bytes(storage, expected, f"at offset {offset}")
