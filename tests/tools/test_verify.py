"""`tessgen verify`, the sanitizers, and proof that seeded faults are found."""

import os
import re
import shutil
import sys
import tracemalloc

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import run, tessgen
from support.exactness import assert_exact, compiled
from support.paths import EXAMPLES, ROOT
from support.requests import plan_of, quanttess, random_plan
from support.tools import HOST_TARGETS, need_target
from tessgen import reference
from tessgen.planning.operations import PUBLIC
from tessgen.reading import project
from tessgen.tools.verify import frame, head, tensor, trials

SPEC = EXAMPLES / "operations.toml"


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "a65"])
def test_every_kind_of_kernel_verifies(target, capsys):
    need_target("a65" if target == "a65" else "portable")
    assert tessgen("verify", SPEC, "--target", target) == 0
    printed = capsys.readouterr().out
    assert "14 of 14 kernels exact" in printed
    for words in (
        "every float16 input",
        "every int8 input",
        "every bfloat16 input",
        "placed and resized frames",
        "selections",
    ):
        assert words in printed


@pytest.mark.slow
def test_a_pack_verifies_on_the_model(tmp_path, capsys):
    assert tessgen("verify", manifests.written(tmp_path, manifests.detector()), "--target", "ev74") == 0
    assert "5 of 5 kernels exact for ev74 (modelled)" in capsys.readouterr().out


def test_exhaustive_sends_each_pattern_once(monkeypatch):
    starts, reports = [], []
    monkeypatch.setattr(
        tensor, "check", lambda *call: starts.append(call[3].view(np.uint32)[[0, -1]].tolist())
    )
    tensor.try_all_floats(None, "k", tensor.conversion_of(quanttess((3,), tg.MlaTiled((3,)))), reports.append)
    assert starts == [[start, start + tensor.CHUNK - 1] for start in range(0, 2**32, tensor.CHUNK)]
    assert reports[-1] == 1


@pytest.mark.parametrize(
    ("offset", "words"),
    [
        (
            17,
            r"offset 17, in element \(1, 1\): input 8.0 \(0x41000000\), expected 1 \(0x01\), got 0 ",
        ),
        (5, "byte offset 5, which is padding or a gap: expected 0xfd, got 0xfc"),
    ],
)
def test_a_mismatch_gives_the_index_the_offset_and_both_values(offset, words):
    plan = quanttess((2, 3), tg.MlaTiled((2, 3), None, "pad16"))
    source, expected = np.arange(0, 12, 2, np.float32).view(np.uint8), np.zeros(32, np.uint8)
    reference.run(plan, source, expected)
    actual = expected.copy()
    actual[offset] ^= 1
    with pytest.raises(trials.MismatchError, match=words):
        trials.compare(plan, source, actual, expected)


def test_planning_and_emitting_take_no_more_memory_for_a_billion_tiles():
    peaks = []
    for side in (10, 31_700) * 3:  # a run may also compile templates, or grow one of Python's own tables
        tracemalloc.start()
        tg.emit(quanttess((8 * side + 3, 5 * side + 3, 33), tg.MlaTiled((8, 5, 33))), "a65")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks[1::2]) < 1.5 * min(peaks[::2])


SANITIZED = ("-std=c11", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@pytest.mark.slow
@pytest.mark.parametrize("target", HOST_TARGETS)
def test_clean_under_the_sanitizers(target):
    assert_exact(
        [random_plan(operation, seed) for operation in PUBLIC for seed in range(900, 915)], target, SANITIZED
    )
    plans = [plan for name, plan in project.read(SPEC).plans.items() if name.startswith(("frame", "select"))]
    with compiled(plans, target, SANITIZED) as runner:
        for index, plan in enumerate(plans):
            (frame.try_placements if plan.kind == "frame" else head.try_selections)(runner, f"k{index}", plan)


AVX2, A65 = "templates/cpu/isa/avx2/", "templates/cpu/isa/a65/"
REGIONS, TILING = "gen/tessgen/loops/regions.py", "runtime/tessrun/specs/tiling.py"
FAULTS = {
    "a wrong row stride": (
        TILING,
        "row = column * tiles.extents[W]",
        "row = column * self.tile[W]",
        "avx2",
        "QuantTess",
    ),
    "a short pad": (
        REGIONS,
        "pixels, region.padding, False",
        "pixels, max(region.padding - 1, 1), False",
        "portable",
        "QuantTess",
    ),
    "an alignment gap left out": (
        REGIONS,
        "if tiles.gap_bytes:",
        "if tiles.gap_bytes > 16:",
        "a65",
        "CastTess",
    ),
    "blocks a plane too close": (
        TILING,
        "TileStrides(column * tiles.pixels",
        "TileStrides(BLOCK * tiles.pixels",
        "avx2",
        "DetessCast",
    ),
    "a dropped NaN step": (AVX2 + "quantize.c.j2", "_CMP_ORD_Q", "_CMP_TRUE_UQ", "avx2", "QuantTess"),
    "a missed overflow": (
        AVX2 + "quantize.c.j2",
        "_mm256_min_epi16(first, second)",
        "_mm256_max_epi16(first, second)",
        "avx2",
        "QuantTess",
    ),
    "a special value overlooked": (
        A65 + "round_to_bf16.c.j2",
        ">= 0xFF00; }",
        "> 0xFFFE; }",
        "a65",
        "CastTess",
    ),
    "ties rounded up": (
        A65 + "bf16.c.j2",
        "vbicq_u16(vdupq_n_u16(1), high)",
        "vdupq_n_u16(0)",
        "a65",
        "CastTess",
    ),
    "a zero point that wraps": (
        A65 + "quantize.c.j2",
        "vqaddq_s16(second, zero_point)",
        "vaddq_s16(second, zero_point)",
        "a65",
        "QuantTess",
    ),
    "a tail one short": (
        "templates/cpu/movers/run.c.j2",
        "at = count - {{ width }};",
        "at = count - {{ width }} - 1;",
        "a65",
        "Dequant",
    ),
    "byte planes swapped": (
        AVX2 + "words.c.j2",
        "zip_first(low, high)",
        "zip_first(high, low)",
        "avx2",
        "DetessCast",
    ),
    "a load past the end": (
        "gen/tessgen/cpu/movers/patterns.py",
        "1 + slack[1] - LANES",
        "1 + slack[1]",
        "avx2",
        "Dequant",
    ),
    "a boundary tile misplaced": (
        TILING,
        "index * step for index, step",
        "index * step - 16 * bool(index) for index, step",
        "a65",
        "Detess",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_seeded_fault_is_caught_by_verify_and_by_the_tests(fault, tmp_path):
    path, right, wrong, target, op = FAULTS[fault]
    need_target(target)
    for folder in ("gen", "runtime", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    text = (tmp_path / path).read_text()
    assert text.count(right) == 1
    (tmp_path / path).write_text(text.replace(right, wrong))
    options = {
        "env": os.environ | {"PYTHONPATH": f"{tmp_path}/gen:{tmp_path}/runtime"},
        "cwd": ROOT,
        "check": False,
    }

    verified = run(sys.executable, "-m", "tessgen", "verify", SPEC, "--target", target, **options)
    assert (verified.returncode, "FAILED" in verified.stdout) == (1, True), verified.stderr
    test = "tests/cpu/kernels/test_tensor.py::test_random_requests"
    tests = [f"{test}[{seeds}-{op}-{target}]" for seeds in ("first", "more")]
    tested = run(
        sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--slow", "-x", *tests, **options
    )
    assert re.search(r"AssertionError: .*(wrong bytes|outside its buffers)", tested.stdout), tested.stdout


@pytest.mark.huge
@pytest.mark.parametrize("target", HOST_TARGETS)
def test_more_than_two_to_the_31_elements(target):
    """In and back out, each slice against the reference. It needs 10 GB of memory."""
    shape, layout = (67, 997, 1001, 33), tg.MlaTiled((100, 64, 33))
    assert np.prod(shape) > 2**31
    one = np.random.default_rng(0).integers(0, 1 << 16, shape[1:], np.uint16)
    values = one + np.arange(shape[0], dtype=np.uint16).reshape(-1, 1, 1, 1)
    tiles = tg.prepare(quanttess(shape, layout, "bfloat16"), target)(values).reshape(shape[0], -1)
    codes = tg.prepare(plan_of(tg.Detess(), shape, "int8", "int8", layout), target)(tiles)
    for index in range(shape[0]):
        expected = reference.quantize(values[index], 0.5, -3)
        assert np.array_equal(tiles[index], reference.tile(expected, layout))
        assert np.array_equal(codes[index], expected)
