"""Rows that go through a stage, and the other ways around awkward layouts: each is reached, and is exact."""

import math
import random
import re

import numpy as np
import pytest

import tessgen as tg
from bench.workloads import AWKWARD, BF16, F32, I8, Row, padded, random_rows
from support.commands import run
from support.exactness import assert_exact, assert_same_bytes, compiled, expected_bytes
from support.requests import plan_of, random_dense, random_op, random_tiled, schedule_of
from support.tools import CPU_TARGETS, need_target
from tessgen.building.units import FLAGS
from tessgen.cpu.lowering import nests, staging
from tessgen.planning.admission import check_window
from tessgen.planning.operations import TABLE
from tessgen.tools.verify import samples

TILED = tg.QuantTess, tg.CastTess, tg.Tess, tg.DetessDequant, tg.DetessCast, tg.Detess, tg.DetessBlocked
EVERYWHERE = {
    "to a stage",
    "from a stage",
    "chunk",
    "padded copy",
    "two planes",
    "overrunning",
    "overlapping",
}
EXPECTED = {
    "a65": EVERYWHERE | {"narrow", "band", "inserts"},
    "avx2": EVERYWHERE | {"zipped"},
    "portable": EVERYWHERE,
}


def paths_of(plan, target):
    paths = set()
    for node in nests.walk(schedule_of(plan, target).body):
        if isinstance(node, nests.Staged):
            assert node.nbytes < 1.5 * staging.STAGE_BYTES
            paths |= {loop.name for loop in node.loops}
        elif isinstance(node, nests.Move) and node.mover.kind == "copy":
            paths |= {node.mover.end, "to a stage" if node.stage == "output" else "from a stage"}
            paths |= {"padded copy"} if node.mover.padding else set()
            paths |= {"two planes"} if node.mover.plane_offsets[1:] else set()
        elif isinstance(node, nests.Move) and node.mover.kind == "shuffle":
            paths |= {"inserts" for each in node.mover.pattern.maps if each.inserts}
            paths |= {"keeps padding"} if node.mover.keeps_padding else set()
    return paths


def plan(op, shape, source, result, tiles=None, nchw=False):
    return Row("", op, shape, source, result, tiles, nchw).plan


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_each_way_through_a_stage(target, monkeypatch):
    monkeypatch.setattr(staging, "_MARGIN", math.inf)
    plans = [
        plan("QuantTess", (1, 11, 90, 3), F32, I8, tg.MlaTiled((5, 7, 3))),
        plan("QuantTess", (1, 2, 6001, 3), F32, I8, tg.MlaTiled((2, 7, 3)), nchw=True),
        plan("QuantTess", (1, 9, 23, 33), F32, I8, padded(8, 5, 17)),
        plan("QuantTess", (1, 9, 90, 9), F32, I8, padded(8, 5, 9), nchw=True),
        plan("CastTess", (1, 9, 300, 1), F32, BF16, tg.MlaTiled((9, 17, 1))),
        plan("CastTess", (1, 9, 90, 3), F32, BF16, tg.MlaTiled((4, 7, 3))),
        plan("CastTess", (1, 9, 23, 19), F32, BF16, padded(8, 5, 19)),
        plan("DetessDequant", (1, 9, 90, 3), I8, F32, tg.MlaCBlocked((4, 13, 3)), nchw=True),
        plan("DetessDequant", (1, 5, 31, 21), I8, F32, tg.MlaCBlocked((2, 5, 21)), nchw=True),
        plan("DetessCast", (1, 9, 61, 19), BF16, F32, tg.MlaCBlocked((4, 3, 19)), nchw=True),
        plan("CastTess", (1, 9, 61, 5), F32, BF16, tg.MlaTiled((4, 3, 3))),
        plan("DetessCast", (1, 9, 60, 6), BF16, F32, tg.MlaCBlocked((4, 3, 6)), nchw=True),
        plan("DetessDequant", (1, 9, 97, 4), I8, F32, tg.MlaCBlocked((4, 97, 4))),
        plan("Detess", (1, 9, 97, 4), I8, I8, padded(4, 97, 4)),
        plan("DetessCast", (1, 5, 95, 1), BF16, F32, tg.MlaCBlocked((1, 10, 1))),
        plan("DetessDequant", (1, 9, 195, 2), I8, F32, tg.MlaCBlocked((4, 9, 2))),
    ]
    assert EXPECTED[target] - set().union(*(paths_of(each, target) for each in plans)) == set()
    assert_exact(plans, target)


def test_the_ways_of_avx2_around_one_channel_and_many_planes():
    plans = [
        plan("DetessDequant", (1, 8, 256, 7), I8, F32, tg.MlaCBlocked((3, 150, 7)), nchw=True),
        plan("DetessDequant", (1, 5, 71, 1), I8, F32, tg.MlaCBlocked((2, 71, 1))),
        plan("CastTess", (1, 3, 100, 1), F32, BF16, tg.MlaTiled((3, 37, 1))),
    ]
    crowded, alone, rounding = ([x.mover for x in nests.moves(schedule_of(y, "avx2").body)] for y in plans)
    assert any(each.kind == "spread" and each.is_crowded for each in crowded)
    assert any(each.kind == "transpose" and each.stores.count == 1 for each in alone)
    assert any(each.kind == "run" and each.direct for each in rounding)
    assert_exact(plans, "avx2")


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_short_loops_around_a_stage_are_shared_as_one(target, monkeypatch):
    monkeypatch.setattr(staging, "_MARGIN", math.inf)
    each = plan("CastTess", (3, 18, 300, 1), F32, BF16, tg.MlaTiled((6, 7, 1)))
    assert any(getattr(node, "collapsed", ()) for node in nests.walk(schedule_of(each, target).body))
    rng = np.random.default_rng(0)
    source, before = samples.random_input(each, rng, 1), samples.prefill(each, rng)
    with compiled([each], target) as runner:
        parts = [runner.run("k0", source, before, True, part, 9) for part in range(9)]
    written = np.array(parts) != before
    assert written.sum(0).max() == 1
    assert written.sum(1).max() < 0.15 * before.size
    whole = np.choose(written.argmax(0), parts)
    assert_same_bytes(whole, expected_bytes(each, source, before), "all parts")


def test_the_offsets_of_a_stages_copies_have_names():
    source = tg.emit(plan("CastTess", (1, 50, 50, 3), F32, BF16, tg.MlaCBlocked((8, 4, 3))), "a65")
    calls = re.findall(r"copy_runs\w*\(stage[^;]*;", source)
    assert calls
    assert not [call for call in calls if re.search(r"\+ \d", call)]
    assert "stage_start = 144, out_start = 12288; /* boundary tiles in W */" in source
    assert "in_high_plane = 1408," in source


def written_elements(plan):
    """On the A65, counting those that a last step writes again."""
    return sum(
        math.prod(loop.extent for loop in move.loops) * -(-move.count // move.mover.step) * move.mover.step
        for move in nests.moves(schedule_of(plan, "a65").body)
    )


def test_the_a65_ends_short_rows_with_narrow_stores():
    plans = [
        plan("QuantTess", (1, 3, 52, 1), F32, I8, padded(3, 26, 1)),
        Row("", "Dequant", (1, 2, 3, 17), I8, F32, pitch=32).plan,
    ]
    assert "keeps padding" in paths_of(plans[0], "a65")
    assert written_elements(plans[0]) == 3 * 52
    assert written_elements(plans[1]) == 2 * 3 * 17
    assert_exact(plans, "a65")


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3", "-Os"])
def test_the_stages_of_many_tile_classes_share_their_stack(level, tmp_path):
    need_target("portable")
    each = plan_of(tg.CastTess(), (5, 7, 9001, 3), F32, BF16, None, tg.MlaTiled((2, 3, 7, 3)))
    stages = [x.nbytes for x in nests.walk(schedule_of(each, "portable").body) if isinstance(x, nests.Staged)]
    assert sum(stages) > 32 << 10
    (tmp_path / "k.c").write_text(tg.emit(each, "portable"))
    run("gcc", level, "-c", "-Werror", f"-Wstack-usage={32 << 10}", "k.c", cwd=tmp_path)


def random_request(seed):
    """Like an image, in any layout and strides, with outer axes, and perhaps a slice."""
    rng = random.Random(seed)
    operation = rng.choice(TILED)
    row, channels = TABLE[operation], rng.choice((1, 2, 3, 4, 5, 6, 9, 12, 17, 21, 33, 40, 70))
    width = rng.choice((rng.randint(2, 40), rng.randint(17, 12_000 // channels)))
    shape = (
        *rng.choice(((), (), (2,), (2, 3))),
        max(rng.randint(1, 3), 2500 // (width * channels)),
        width,
        channels,
    )
    source = rng.choice(list(row.dtypes))
    result = rng.choice(row.dtypes[source])
    layouts = [
        random_dense(rng, shape, dtype) if tg.Strided in kinds else random_tiled(rng, shape, kinds)
        for dtype, kinds in ((source, row.input_layouts), (result, row.output_layouts))
    ]
    whole = plan_of(random_op(rng, operation), shape, source, result, *layouts)
    if operation not in (tg.DetessDequant, tg.DetessCast) or rng.random() < 0.5:
        return whole
    origin = tuple(rng.randint(0, extent // 4) for extent in shape)
    part = tuple(
        extent - start - rng.randint(0, extent // 8) for extent, start in zip(shape, origin, strict=True)
    )
    return check_window(
        whole.op, whole.input, tg.TensorSpec(part, result, random_dense(rng, part, result)), origin
    )


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_random_requests_with_a_stage_wherever_one_fits(target, monkeypatch):
    monkeypatch.setattr(staging, "_MARGIN", math.inf)
    plans = [each for each in map(random_request, range(80)) if paths_of(each, target) & EVERYWHERE]
    assert len(plans) > 40
    assert_exact(plans, target)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_the_awkward_rows_of_the_benchmark(target):
    assert all(paths_of(row.plan, target) & EVERYWHERE for row in AWKWARD if row.name.startswith("narrow_r"))
    assert_exact([row.plan for row in (*AWKWARD, *random_rows(12))], target, FLAGS)
