"""Installing tessgen as users do, and running the main job away from the checkout."""

import os
import re
import shutil
import sys
import zipfile

import pytest

from support import sdk
from support.commands import run
from support.paths import EXAMPLES, ROOT
from support.tools import need_module, need_program

pytestmark = pytest.mark.slow
MAIN_JOB = ROOT / "tests" / "support" / "main_job.py"


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree's files, so that what is tested need not be committed yet."""
    git, folder = need_program("git"), tmp_path / "clone"
    listed = run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for command in (
        ("init",),
        ("add", "."),
        ("-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test"),
    ):
        run(git, *command, cwd=folder)
    return folder


def assert_main_job(folder, *requirements):
    run(sys.executable, "-m", "venv", folder / "venv")
    for requirement in requirements:
        run(folder / "venv/bin/pip", "install", "-q", requirement)
    shutil.rmtree(folder / "clone")
    run(folder / "venv/bin/tessgen", "build", EXAMPLES / "detector_mpk.json", cwd=folder)
    done = run(folder / "venv/bin/python", MAIN_JOB, cwd=folder, env={"PYTHONPATH": "build"})
    assert done.stdout.startswith("exact")


def test_a_wheel_works_and_leaves_an_old_numpy_where_it_is(clone, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", clone, "-w", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert {"tessgen/py.typed", "tessrun/py.typed", "tessgen/templates/cmake/tessgenConfig.cmake"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    assert_main_job(tmp_path, "numpy<2", wheel)
    assert list(tmp_path.glob("venv/lib/*/site-packages/numpy-1.*"))


def test_an_install_from_git_works(clone, tmp_path):
    assert_main_job(tmp_path, f"git+file://{clone}")


@pytest.mark.parametrize("exported", [dict, sdk.environment], ids=["plain", "SDK container"])
def test_the_readme_quick_start(clone, exported):
    command = re.search(r"^python3 -m venv .*boxes.py$", (clone / "README.md").read_text(), re.M)[0]
    assert "class 17 at" in run("bash", "-c", command, cwd=clone, env=os.environ | exported()).stdout


def test_with_zig_no_system_compiler_is_needed(tmp_path):
    need_module("ziglang")
    bare = {"PATH": "", "HOME": str(tmp_path), "PYTHONPATH": "build"}
    build = sys.executable, "-m", "tessgen", "build", EXAMPLES / "detector_mpk.json"
    run(*build, cwd=tmp_path, env=bare)
    assert run(sys.executable, MAIN_JOB, cwd=tmp_path, env=bare).stdout.startswith("exact")
    run(*build, "--target", "a65", "--name", "board", cwd=tmp_path, env=bare)
    (binary,) = (tmp_path / "build" / "board").glob("*_kernels_*.so")
    assert binary.read_bytes()[18:20] == (183).to_bytes(2, "little")  # the ELF machine is AArch64
