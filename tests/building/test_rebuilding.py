"""A build replaces what tessgen wrote, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, python, tessgen
from tessgen.building.toolchain import NoCompilerError

KERNEL = """
[kernels.{name}]
op = "quant"
multiplier = {multiplier}
shape = [4]
input = {{ dtype = "float32" }}
output = {{ dtype = "int8" }}
"""
MINE = "app.py", ".git/HEAD", "src/mine.c", "include/mine.h", "model/weights.bin", "kernels/mine.py"
LIST = Path("out/net/tessgen-files.txt")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(name="camera", *flags, multiplier=2, to="out"):
    Path("net.toml").write_text(KERNEL.format(name=name, multiplier=multiplier))
    return tessgen("build", "net.toml", "-o", to, "--target", "portable", *flags)


def tree(folder):
    """Each file's bytes, each link's target, and None for each empty folder."""
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
        )
        for path in Path(folder).rglob("*")
        if "__pycache__" not in path.parts
        and (path.is_symlink() or path.is_file() or not any(path.iterdir()))
    }


def furnish(folder):
    """Add a user's things, and return them as `tree` does."""
    before = tree(folder := Path(folder))
    for name in MINE:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"my {name}")
    (folder / "empty").mkdir()
    (folder / "src/link.c").symlink_to("nowhere")
    for generated in folder.glob("src/camera.c"):
        shutil.copy(generated, folder / "src/camera_copy.c")
    return {name: data for name, data in tree(folder).items() if name not in before}


@pytest.mark.parametrize("has_list", [True, False])
@pytest.mark.parametrize("target", ["portable", "ev74"])
def test_a_users_files_stay_and_stale_ones_go(has_list, target):
    assert build("camera", "--sources-only", "--target", target) == 0
    mine, inode = furnish("out/net"), Path("out/net").stat().st_ino
    if not has_list:
        LIST.unlink(missing_ok=True)
    assert build("lidar", "--sources-only") == build("lidar", "--sources-only", to="fresh") == 0
    assert tree("out/net") == tree("fresh/net") | mine
    assert Path("out/net").stat().st_ino == inode  # so a shell that is inside still is


def test_the_manifest_that_is_read_stays():
    assert build("camera", "--sources-only") == 0
    path = manifests.written(Path("out/net"), manifests.detector(), "net_mpk.json")
    assert tessgen("build", path, "-o", "out", "--sources-only") == 0
    assert json.loads(path.read_text()) == manifests.detector()


@pytest.mark.parametrize("theirs", ["src/lidar.c", "CMakeLists.txt", "src/lidar.c/notes", "include"])
def test_a_users_file_in_the_way_is_refused(theirs, capsys):
    assert build("camera", "--sources-only") == 0
    path = Path("out/net", theirs)
    if path.is_dir():
        path.symlink_to(path.rename("elsewhere").absolute())
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    before = tree(".") | {"net.toml": None}
    assert build("lidar", "--sources-only") == 1
    assert "tessgen did not write it" in capsys.readouterr().err
    assert tree(".") | {"net.toml": None} == before


def test_a_stale_file_that_was_edited_stays():
    assert build("camera", "--sources-only") == 0
    path = Path("out/net/src/camera.c")
    path.write_text(edited := path.read_text() + "/* mine */\n")
    assert build("lidar", "--sources-only") == 0
    assert path.read_text() == edited


def test_each_edit_of_a_file_that_is_replaced_is_kept():
    assert build("camera", "--sources-only") == 0
    path = Path("out/net/src/camera.c")
    generated = path.read_text()
    for edit in ("/* first */", "/* second */", ""):
        path.write_text(generated + edit)
        assert build("camera", "--sources-only") == 0
        assert path.read_text() == generated
    kept = {each.name: each.read_text().removeprefix(generated) for each in path.parent.glob("*.edited*")}
    assert kept == {"camera.c.edited": "/* first */", "camera.c.edited1": "/* second */"}


@pytest.mark.parametrize(
    ("damage", "has_list"),
    [("{", True), ("[]", False), (None, False), ('{"generator": "tessgen", "kernels": 3}', False)],
)
def test_a_package_with_damaged_contents_builds_again(damage, has_list):
    assert build() == 0
    contents = Path("out/net/tessgen.json")
    contents.unlink() if damage is None else contents.write_text(damage)
    if not has_list:
        LIST.unlink(missing_ok=True)
    with pytest.raises(tg.BuildError, match="build it again"):
        imported(Path("out/net"))
    assert build(multiplier=5) == 0
    assert imported(Path("out/net")).camera(np.ones(4, np.float32))[0] == 5
    assert len(list(Path("out/net").glob("*_kernels_*.so"))) == 1


def test_the_runtime_keeps_a_users_files():
    assert build("camera", "--runtime") == 0
    fresh, mine = tree("out/tessrun"), furnish("out/tessrun")
    Path("out/tessrun/copied-by-tessgen.txt").write_text("as 0.2.0 wrote it, with no list\n")
    Path("out/tessrun/kernels/python_threads.py").write_text("# a module of 0.2.0\n")
    assert build("camera", "--runtime") == 0
    assert tree("out/tessrun") == fresh | mine


def test_the_sources_beside_a_working_package_keep_a_users_files(monkeypatch):
    assert build() == 0
    monkeypatch.setattr("tessgen.building.toolchain.find", no_compiler)
    assert build() == 1
    mine = furnish("out/net-sources")
    assert build("lidar") == 1
    assert tree("out/net-sources").items() > mine.items()
    assert Path("out/net-sources/src/lidar.c").exists()


def no_compiler(machine):
    raise NoCompilerError("There is no compiler.")


KILLED = """
import itertools, os, shutil, sys
from tessgen.cli import main
for step in itertools.count():
    shutil.copytree("out", f"killed{step}", symlinks=True)
    if (child := os.fork()) == 0:
        left = itertools.count(step, -1)
        sys.addaudithook(lambda event, _: event == "os.rename" and next(left) == 0 and os._exit(9))
        os._exit(main(["build", "net.toml", "-o", f"killed{step}", "--target", "portable", "--sources-only"]))
    if os.waitpid(child, 0)[1] == 0:
        break
"""


@pytest.mark.slow
def test_a_build_that_is_killed_at_any_step_loses_and_mixes_nothing():
    assert build("radar", "--sources-only", to="third") == build("camera", "--sources-only") == 0
    mine, old = furnish("out/net"), tree("out/net")
    assert build("lidar", "--sources-only", to="fresh") == 0
    new = tree("fresh/net") | mine
    python(KILLED)
    folders = list(Path().glob("killed*"))
    assert len(folders) > 5
    for killed in folders:
        left = {name: data for name, data in tree(killed / "net").items() if name in old or name in new}
        del left[LIST.name]
        (whole,) = [each for each in (old, new) if left.items() <= each.items()][:1]
        assert left.items() >= mine.items()
        assert "tessgen.json" not in left or len(left) == len(whole) - 1
        assert build("radar", "--sources-only", to=killed) == 0
        assert tree(killed / "net") == tree("third/net") | mine


def test_an_interrupted_build_leaves_the_earlier_package(monkeypatch):
    assert build("camera", "--sources-only") == 0
    before, rename = tree("out"), Path.rename

    def interrupted(source, destination):
        rename(source, destination)
        if os.fspath(destination).endswith("lidar.c"):
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    assert build("lidar", "--sources-only") == 130
    assert tree("out") == before


@pytest.mark.parametrize("name", ["features", "stdio", "endian", "alloca", "immintrin", "all", "debug"])
def test_a_name_that_c_or_cmake_has_is_not_a_packages(name, capsys):
    assert build("camera", "--sources-only", "--name", name) == 1
    assert f"such as {name}_kernels" in capsys.readouterr().err
    assert tessgen("build", Path("net.toml").rename(f"{name}.toml"), "--sources-only") == 0
    assert Path(f"build/{name}_kernels/include/{name}_kernels.h").exists()
