"""`labels` and `to_frame` in C, on each target: whole frames against the reference, between guard pages."""

from dataclasses import replace

import numpy as np
import pytest

import tessgen as tg
from support import detectors
from support.detectors import DENSE, INT8S, MIXED, NUMBERS, TYPED, Stored, manifest_of
from support.exactness import QUICK
from support.tools import BOARD_FIRST, CPU_TARGETS, compiler_for, need_target
from tessgen import pipeline
from tessgen.emitting.entries import MAPS
from tessgen.planning.plan import widened
from tessgen.tools.detections import encode
from tessgen.tools.verify import maps
from tessgen.tools.verify.head import forms_of
from tessgen.tools.verify.runner import Runner

slow = pytest.mark.slow


def heads(*shapes):
    return [(f"class_logit_{at}", shape) for at, shape in enumerate(shapes)]


CASES = {
    "INT8": lambda: manifest_of(heads((9, 13, 19), (7, 50, 1), (12, 5, 32)), stored=INT8S, batch=2),
    "mixed": lambda: manifest_of(
        heads((5, 6, 3), (4, 7, 21), (3, 3, 300), (9, 40, 1), (1, 11, 14)), stored=MIXED, unpack=False
    ),
    "typed rows": lambda: manifest_of(heads((6, 5, 3), (7, 9)), stored=[TYPED], unpack=False),
    "one channel": lambda: manifest_of(
        heads(*[(3, 75, 1)] * 3),
        stored=[Stored("bfloat16", None), Stored("bfloat16", "compact"), DENSE],
        unpack=False,
    ),
    "wide": lambda: manifest_of(heads((2, 4300, 2), (2, 2, 2100)), stored=[Stored()]),
    # Many of these codes decode alike, or overflow.
    "huge zero point": lambda: manifest_of(
        heads((6, 7, 5)), stored=[DENSE], numbers=NUMBERS | {"class_logit": (11.0, 2**30)}
    ),
    "tiny scale": lambda: manifest_of(
        heads((6, 7, 5)), stored=[DENSE], numbers=NUMBERS | {"class_logit": (3e38, 3)}
    ),
    "huge scale": lambda: manifest_of(
        heads((6, 7, 5)), stored=[DENSE], numbers=NUMBERS | {"class_logit": (2e-37, 3)}
    ),
}


def runner_of(read, target, flags=QUICK, compiler=None):
    """Only the source of the maps."""
    need_target(target)
    bundle = pipeline.generate(read, target)
    files = {path: text for path, text in bundle.files.items() if path.endswith((".h", "/maps.c"))}
    return Runner(
        replace(bundle, files=files, entries={}, pack_entries={"model_head": MAPS}), flags, compiler
    )


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("case", [pytest.param(x, marks=[] if x == "INT8" else slow) for x in CASES])
def test_they_equal_the_reference(case, target, tmp_path):
    read = detectors.project_of(tmp_path, CASES[case](), None)
    with runner_of(read, target) as runner:
        maps.verify(runner, read)


@pytest.mark.parametrize("target", BOARD_FIRST)
def test_no_shortcut_changes_a_pixel_among_ties_nans_and_infinities(target, tmp_path):
    read = detectors.project_of(tmp_path, manifest_of(heads((8, 9, 11)), stored=[Stored("bfloat16")]), None)
    (head,), rng = read.pack.stages[0].outputs, np.random.default_rng(0)
    usual = [0, -0.0, 1, 1, 1.0078125, -1, 1e-40, -1e-40, 3.3e38, -3.3e38]
    with runner_of(read, target) as runner:
        plan, holder = widened(read.plans[head.kernel]), next(forms_of(runner.contents, head.kernel))
        for special in ([], [-np.inf] * 30, [np.inf], [np.nan], [np.inf, -np.inf, np.nan]):
            for size in ((8, 9), (24, 27), (61, 100), (5, 4)):
                blocks = rng.choice(usual * 3 + special, (4, 5, 11)).repeat(2, 0).repeat(2, 1)[:, :9]
                values = np.where(
                    rng.random(blocks.shape) < 0.05, rng.choice(usual + special, blocks.shape), blocks
                )
                encode(plan, (whole := np.zeros((1, holder.nbytes), np.uint8))[0], np.float32(values))
                place = tg.Placement(size, (0, 0, *size[::-1]), (0, 0, 96, 64))
                maps.try_calls(runner, plan, head.grid, holder, whole, place, (64, 96), rng)


@slow
@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("name", ["gcc", "clang"])
@pytest.mark.parametrize("case", ["INT8", "mixed"])
def test_no_compiler_changes_a_bit(case, name, target, tmp_path):
    read = detectors.project_of(tmp_path, CASES[case](), None)
    flags = "-O3", "-ffp-contract=fast", "-Wall", "-Wextra", "-Werror", *["-mfma"] * (target == "avx2")
    with runner_of(read, target, flags, compiler_for(name, target)) as runner:
        maps.verify(runner, read, seed=1)


@slow
@pytest.mark.parametrize("case", ["INT8", "mixed", "wide"])
def test_under_the_sanitizers(case, tmp_path):
    read = detectors.project_of(tmp_path, CASES[case](), None)
    flags = "-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
    with runner_of(read, pipeline.resolve("native"), flags) as runner:
        maps.verify(runner, read, seed=2)
