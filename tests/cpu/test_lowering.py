"""Each rule that lowering has for speed is reached, and is exact."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import tessgen as tg
from bench.workloads import BF16, F16, F32, I8, ROWS, Row, padded
from support.commands import run
from support.exactness import assert_exact, assert_same_bytes, compiled, expected_bytes
from support.requests import bundle_of, plan_of, quanttess, schedule_of
from support.tools import CPU_TARGETS, need_target
from tessgen.building.units import FLAGS
from tessgen.cpu.isa import INSTRUCTION_SETS
from tessgen.cpu.lowering import nests, staging
from tessgen.tools.verify import samples
from tessgen.tools.verify.runner import build_program

VECTOR_TARGETS = ("a65", "avx2")
VECTOR_PATHS = {"run", "shuffle", "band", "fast_path", "piece", "unsigned_codes", "integer_scale"}
EXPECTED = {
    "a65": VECTOR_PATHS | {"copy", "interleave", "transpose", "small_zero_point"},
    "avx2": VECTOR_PATHS
    | {
        "pads",
        "spread",
        "short_run",
        "half_offsets",
        "direct",
        "ahead",
        "aligns",
        "prefetch",
        "non_temporal",
    },
    "portable": {"run", "gather", "band"},
}


def paths_of(plan, target):
    schedule = schedule_of(plan, target)
    paths = {name for name in ("fast_path", "prefetch", "non_temporal") if getattr(schedule, name)}
    for move in nests.moves(schedule.body):
        mover = move.mover
        paths |= {mover.kind, *(loop.name for loop in move.loops)}
        paths |= {name for name in ("half_offsets", "direct", "ahead") if getattr(mover, name, None)}
        paths |= {"aligns"} if schedule.functions[mover].steps.alignment else set()
        paths |= {"pads"} if mover.kind == "run" and mover.padding else set()
        paths |= {"narrow"} if mover.kind in ("transpose", "spread") and mover.step < 16 else set()
    return paths | set(schedule.shortcuts)


def plan(op, shape, source, result, tiles=None, nchw=False):
    return Row("", op, shape, source, result, tiles, nchw).plan


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_the_benchmark_rows(target):
    plans = [row.plan for row in ROWS]
    assert set().union(*(paths_of(each, target) for each in plans)) >= EXPECTED[target]
    assert_exact(plans, target, FLAGS)


@pytest.mark.parametrize("target", VECTOR_TARGETS)
def test_a_panel_takes_its_rows_from_several_narrow_tiles(target):
    cases = [
        ("DetessDequant", I8, F32, 4, 21),
        ("DetessDequant", I8, F32, 8, 16),
        ("DetessDequant", I8, F32, 2, 16),
        ("DetessCast", BF16, F32, 4, 16),
        ("QuantTess", F32, I8, 4, 13),
        ("CastTess", F32, BF16, 8, 16),
        ("DetessCast", BF16, F32, 5, 16),
        ("QuantTess", F32, I8, 5, 16),
        ("QuantTess", F32, I8, 3, 13),
    ]
    plans = [
        plan(op, (1, 3, 40, channels), source, result, tg.MlaCBlocked((3, width, channels)), nchw=True)
        for op, source, result, width, channels in cases
    ]
    assert all("narrow" in paths_of(each, target) for each in plans)
    assert_exact(plans, target)


def test_only_the_end_of_the_input_gets_partial_loads(monkeypatch):
    monkeypatch.setattr(staging, "_MARGIN", 0)
    plans = [
        plan("QuantTess", (1, 16, width, 16), F32, I8, tg.MlaCBlocked((16, tile, 16)), nchw=True)
        for width, tile in ((40, 5), (40, 10))
    ]
    for each in plans:
        bulk, *_, last = nests.moves(schedule_of(each, "avx2").body)
        assert bulk.mover.loads.length == 16
        assert "row" not in [loop.name for loop in last.loops]
    assert_exact(plans, "avx2")


def test_codes_are_widened_straight_from_memory():
    blocks, far = tg.MlaCBlocked((2, 19, 27)), tg.DetessDequant(0.1, 2**24 + 1)
    planar = plan("DetessDequant", (1, 2, 19, 27), I8, F32, blocks, nchw=True)
    cases = [
        ("spread", planar),
        ("spread", tg.check_inference(far, planar.input, planar.output)),
        ("short_run", plan("DetessDequant", (1, 2, 19, 27), I8, F32, blocks)),
        ("short_run", plan("DetessDequant", (1, 2, 19, 27), I8, BF16, blocks)),
        ("short_run", plan("DetessCast", (1, 2, 19, 27), BF16, F32, blocks)),
        ("direct", plan("DetessCast", (1, 2, 5, 83), BF16, F32, tg.MlaTiled((2, 5, 83)))),
        ("aligns", plan("Cast", (1, 1, 1, 1031), BF16, F32)),
    ]
    assert [path for path, each in cases if path not in paths_of(each, "avx2")] == []
    assert_exact([each for _, each in cases], "avx2")


@pytest.mark.parametrize("target", VECTOR_TARGETS)
def test_a_run_writes_its_own_padding(target):
    shapes = [(2, 3, 17), (1, 1, 31), (3, 3, 33), (1, 2, 90)]
    plans = [quanttess(shape, padded(*shape)) for shape in shapes]
    plans.append(plan_of(tg.Tess(-7), (2, 2, 50), I8, I8, None, padded(2, 2, 50)))
    assert all("pads" in paths_of(each, target) for each in plans)
    # One that is long enough to be shared or cut leaves its padding to a fill.
    plans.append(quanttess((1, 9001), padded(1, 9001)))
    assert "pads" not in paths_of(plans[-1], target)
    assert_exact(plans, target)


@pytest.mark.parametrize("target", VECTOR_TARGETS)
def test_one_nan_anywhere_is_noticed(target):
    plans = [
        plan_of(tg.Cast(), (4 * 2048 + 5,), F32, BF16),
        plan_of(tg.Cast(), (301, 20), F32, BF16, tg.Strided((128, 4))),
        plan("CastTess", (1, 19, 100, 3), F32, BF16, tg.MlaTiled((4, 32, 3))),
    ]
    if target == "avx2":
        plans += [plan_of(tg.Quant(3, 5), (20_000,), F16, I8), quanttess((19, 13, 33), padded(8, 5, 17))]
    rng = np.random.default_rng(0)
    with compiled(plans, target) as runner:
        for index, each in enumerate(plans):
            stretches = schedule_of(each, target).stretches
            assert len(stretches) > 1 or any(stretch.indices for stretch in stretches)
            clean, size = samples.random_input(each, rng, specials=0), 2 if each.input.dtype == F16 else 4
            for place in np.linspace(0, clean.size // size - 1, 23, dtype=int):
                source, prefill = clean.copy(), samples.prefill(each, rng)
                source[place * size : (place + 1) * size] = 0xFF
                expected = expected_bytes(each, source, prefill)
                assert_same_bytes(runner.run(f"k{index}", source, prefill), expected, f"{index}, at {place}")


COUNTING_MAIN = """
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
%s
int runs[2];
static float input[16][2048];
static uint16_t output[16][2048];

int main(int count, char **arguments)
{
    for (int at = 1; at < count; ++at)
        input[atoi(arguments[at])][77] = NAN;
    const int status = t_k(input, sizeof input, output, sizeof output);
    printf("%%d %%d", runs[0], runs[1]);
    return status;
}
"""


@pytest.mark.parametrize("target", VECTOR_TARGETS)
def test_only_the_stretch_with_the_first_nan_is_done_twice(target, tmp_path):
    """A counter is put into the function of the stretch, of which this kernel runs sixteen."""
    need_target(target)
    bundle = bundle_of("t", {"k": plan_of(tg.Cast(), (16, 2048), F32, BF16)}, target)
    choice = "p.exact = path == EXACT;"
    assert bundle.files["src/k.c"].count(choice) == 1
    counting = "extern int runs[2];\n" + bundle.files["src/k.c"].replace(choice, f"{choice} ++runs[p.exact];")
    command = build_program(
        replace(bundle, files={"src/k.c": counting}), COUNTING_MAIN % bundle.declarations, tmp_path
    )
    for nans, fast, exact in [((), 16, 0), ((0,), 1, 16), ((5,), 6, 11), ((5, 9), 6, 11), ((15,), 16, 1)]:
        assert run(*command, *nans).stdout == f"{fast} {exact}"


NON_TEMPORAL = [
    (1, plan("Dequant", (1, 1, 1, 70_003), I8, F32)),
    (1, plan("Cast", (1, 1, 1, 140_003), F32, BF16)),
    (16, plan("DetessDequant", (1, 4, 16, 32), I8, F32, tg.MlaCBlocked((1, 16, 32)))),
    (16, plan("QuantTess", (1, 4, 128, 3), F32, I8, padded(2, 64, 3))),
    (64, plan("QuantTess", (1, 4, 128, 3), F32, I8, tg.MlaTiled((2, 64, 3)))),
    (64, plan("Tess", (1, 4, 8, 32), I8, I8, tg.MlaTiled((2, 4, 32)))),
    (64, plan("DetessDequant", (1, 2, 32, 16), I8, F32, tg.MlaCBlocked((1, 32, 16)), nchw=True)),
    (64, plan("DetessCast", (1, 2, 32, 16), BF16, F32, tg.MlaCBlocked((2, 4, 16)), nchw=True)),
    (0, plan("QuantTess", (1, 4, 32, 3), F32, I8, tg.MlaTiled((2, 16, 3)))),
    (0, plan("DetessDequant", (1, 2, 20, 16), I8, F32, tg.MlaCBlocked((1, 20, 16)), nchw=True)),
    (0, Row("", "Dequant", (1, 2, 3, 273), I8, F32, pitch=288).plan),
]


def assert_exact_at_any_offset(each, offsets):
    kernel, source = tg.prepare(each), samples.random_input(each, np.random.default_rng(0), specials=1)
    for offset, threads in zip(offsets, itertools.cycle((1, 3))):
        storage = np.full(each.output.nbytes + 128, 0x55, np.uint8)
        offset += -storage.ctypes.data % 64
        expected = np.concatenate([storage[:offset], expected_bytes(each, source, storage[offset:])])
        kernel(source.data, out=storage[offset:].data, threads=threads)
        assert_same_bytes(storage, expected, f"at offset {offset}")


def test_only_whole_cache_lines_are_non_temporal(monkeypatch):
    assert not any(schedule_of(each, "avx2").non_temporal for _, each in NON_TEMPORAL)
    avx2 = INSTRUCTION_SETS["avx2"]
    monkeypatch.setitem(
        INSTRUCTION_SETS, "avx2", replace(avx2, caches=replace(avx2.caches, non_temporal_from=0))
    )
    assert [schedule_of(each, "avx2").non_temporal for _, each in NON_TEMPORAL] == [
        case[0] for case in NON_TEMPORAL
    ]
    need_target("avx2")
    assert_exact([each for alignment, each in NON_TEMPORAL if alignment], "avx2")


@pytest.mark.parametrize(
    ("each", "offsets"),
    [
        (plan_of(tg.Dequant(0.3, 9), (5_500_003,), I8, F32), (0, 4, 16, 28)),
        (plan("DetessCast", (1, 130, 512, 64), BF16, F32, tg.MlaCBlocked((2, 4, 64)), nchw=True), (0, 4, 32)),
    ],
)
@pytest.mark.slow
def test_a_huge_output_at_any_alignment_and_on_threads(each, offsets):
    assert schedule_of(each, "avx2").non_temporal
    assert_exact_at_any_offset(each, offsets)
