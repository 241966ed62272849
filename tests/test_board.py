"""The whole Python stack as on a board: aarch64, Python 3.11 and NumPy 1.24, emulated by qemu."""

import os
import shutil
from pathlib import Path

import pytest

from support import manifests
from support.commands import followed, run, tessgen
from support.paths import EXAMPLES, REAL_PACKS, ROOT
from support.tools import missing, need_program, need_target

pytestmark = pytest.mark.slow


@pytest.fixture
def board(tmp_path):
    """Runs Python code on the emulated board, in `tmp_path`."""
    need_target("a65")
    root = Path(os.environ.get("TESSGEN_ARM_ROOT") or missing("TESSGEN_ARM_ROOT, from .ci/arm64-root"))
    environment = {
        "PATH": os.environ["PATH"],
        "CC": f"aarch64-linux-gnu-gcc -idirafter {root}/usr/include",
        "PYTHONHOME": f"{root}/usr",
        "PYTHONPATH": f"{root}/wheels:{ROOT}/gen:{ROOT}/runtime:{ROOT}/tests",
        "TESSGEN_CACHE": str(tmp_path / "cache"),
        "OPENBLAS_NUM_THREADS": "1",
    }

    def python(code, *arguments, cpu="cortex-a76", check=True):
        emulator = need_program("qemu-aarch64"), "-cpu", cpu, "-L", root
        command = *emulator, root / "usr/bin/python3.11", "-c", code, *arguments
        return run(*command, env=environment, cwd=tmp_path, check=check)

    return python


def test_cffi_compiles_and_loads_the_a65_code_on_the_board(board, tmp_path):
    code = """
import platform, sys, numpy as np, tessgen as tg, tessgen.cli
from support.requests import random_plan
from tessgen.planning.operations import PUBLIC
from tessgen.tools.verify import samples
rng = np.random.default_rng(0)
for plan in (random_plan(operation, 1) for operation in PUBLIC):
    kernel, source = tg.prepare(plan), samples.random_input(plan, rng)
    expected = samples.prefill(plan, rng).copy()
    before = expected.tobytes()
    tg.reference.run(plan, source, expected)
    assert kernel(source.tobytes(), out=bytearray(before)) == expected.tobytes(), plan
assert tg.prepare(plan, "ev74")(source.tobytes(), out=bytearray(before)) == expected.tobytes()

assert tessgen.cli.main(["build", sys.argv[1], "-o", "."]) == 0
import kernels
frame = rng.random((1, 640, 640, 3), np.float32)
codes = tg.reference.quantize(frame, 255.12458585747225, -128)
assert np.array_equal(kernels.camera(frame), tg.reference.tile(codes, tg.MlaTiled((32, 128, 3))))
print(platform.machine(), np.__version__[:4], kernel.target, kernels.camera.target)
"""
    assert board(code, EXAMPLES / "kernels.toml").stdout.endswith("aarch64 1.24 a65 a65\n")


@pytest.mark.parametrize("path", [None, *REAL_PACKS], ids=lambda path: path.stem if path else "staged")
def test_a_cross_built_pack_is_exact_on_the_board(board, tmp_path, path):
    path = path or manifests.written(tmp_path, manifests.staged())
    assert tessgen("build", path, "-o", tmp_path, "--name", "model", "--target", "a65") == 0
    code = """
import json, sys, model
assert not {"tessgen", "jinja2", "pycparser"} & set(sys.modules)
from support.unfused import assert_matches_unfused
assert_matches_unfused(model, json.load(open(sys.argv[1])))
print(model.check(sys.argv[1]))
"""
    assert board(code, path).stdout == "True\n"


# A folder stands for the board, and its Python has NumPy and nothing else.
NETWORK = """
scp() { cp -r "$2" home; }
ssh() { (cd home && PATH=$PWD/bin:$PATH bash -c "$2"); }
"""


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_recipe_for_deploying(version, board, tmp_path):
    root, python = Path(os.environ["TESSGEN_ARM_ROOT"]), tmp_path / "home/bin/python3"
    python.parent.mkdir(parents=True)
    home = root / ("usr" if version == "3.11" else "python3.13")
    for each in root.glob("wheels/numpy*") if version == "3.11" else ():
        (python.parent / each.name).symlink_to(each)
    variables = f'PYTHONHOME={home} PYTHONPATH="$PYTHONPATH:{python.parent}" OPENBLAS_NUM_THREADS=1'
    python.write_text(
        f'#!/bin/sh\n{variables} exec qemu-aarch64 -cpu cortex-a76 -L {root} {home}/bin/python{version} "$@"'
    )
    python.chmod(0o755)
    shutil.copytree(EXAMPLES, tmp_path / "docs/examples")
    printed = followed(ROOT / "docs/deploying.md", tmp_path, f"unset PYTHONPATH{NETWORK}")
    assert "8 of 8 kernels exact for a65" in printed
    assert "<Tensor 'images'" in printed
    code = "import detector, numpy; x = numpy.full((480, 320), 128, 'u1'); x[:320] = 255; "
    code += "print(set(detector.pre(x, threads=2)[0].tolist()))"
    assert (
        run(
            python,
            "-c",
            code,
            cwd=tmp_path / "home",
            env={"PATH": os.environ["PATH"], "PYTHONPATH": "deploy"},
        ).stdout
        == "{127}\n"
    )


def test_an_older_arm_core_gets_an_error_and_not_an_illegal_instruction(board, tmp_path):
    assert tessgen("build", EXAMPLES / "kernels.toml", "-o", tmp_path, "--target", "a65") == 0
    assert "this processor lacks fphp" in board("import kernels", cpu="cortex-a53", check=False).stderr
