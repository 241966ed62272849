"""`tessgen build PACKAGE` builds a package again from what it stores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, python, tessgen
from support.paths import EXAMPLES
from support.sdk import FOREIGN
from support.tools import need_target

SPEC = """
[kernels.camera]
op = "quant"
multiplier = 2
shape = [4]
input = { dtype = "float32" }
output = { dtype = "int8" }
"""
NET = Path("out/net")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.toml").write_text(SPEC)


def build(*flags):
    return tessgen("build", "net.toml", "-o", "out", "--target", "portable", *flags)


def said(folder, name="tessgen.json"):
    return json.loads(Path(folder, name).read_text())


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def as_format(number):
    init = NET / "__init__.py"
    init.write_text(init.read_text().replace(f"format={said(NET)['format']}", f"format={number}"))


def test_it_keeps_its_place_its_name_and_its_target(monkeypatch):
    assert build() == 0
    Path("net.toml").unlink()
    before = files(moved := NET.rename("out/moved"))
    (moved / "src/camera.c").unlink()
    monkeypatch.chdir(moved)
    assert tessgen("build", ".") == 0
    monkeypatch.chdir("../..")
    assert files(".") == before


@pytest.mark.parametrize(
    ("flags", "place"),
    [("-o build", "build/net"), ("--name other", "out/other"), ("-o far --name other", "far/other")],
)
def test_another_place_or_name_leaves_it_as_it_is(flags, place):
    assert build("--sources-only") == 0
    before = files(NET)
    assert tessgen("build", NET, *flags.split(), "--target", "native", "--sources-only") == 0
    assert tessgen("build", "net.toml", "-o", "fresh", "--name", Path(place).name, "--sources-only") == 0
    assert said(place) == said(f"fresh/{Path(place).name}")
    assert files(NET) == before


@pytest.mark.parametrize("damage", [None, "{", '{"generator": "tessgen", "target": []}'])
def test_damaged_contents_need_the_target(damage, capsys):
    assert build() == 0
    before = files(NET)
    (NET / "tessgen.json").unlink() if damage is None else (NET / "tessgen.json").write_text(damage)
    assert tessgen("build", NET) == 1
    assert "Give it with --target" in capsys.readouterr().err
    assert tessgen("build", NET, "--target", "portable") == 0
    assert files(NET) == before


@pytest.mark.parametrize("number", [1, 2])
def test_an_older_format_names_the_command_that_mends_it_and_its_runtime(number):
    assert build("--runtime") == 0
    as_format(number)
    with pytest.raises(ImportError, match=f"tessgen build {NET.resolve()}$"):
        imported(NET)
    Path("out/tessrun/package.py").write_text("raise ImportError('of another release')\n")
    assert tessgen("build", NET) == 0
    code = "import net, numpy, tessrun; print(net.camera(numpy.ones(4, 'f'))[0], tessrun.__file__)"
    assert python(code, cwd="out").stdout.startswith(f"2 {Path('out').resolve()}")


@pytest.mark.parametrize("recipe", [None, "{", "[]", '{"options": {"pixels": 3}}'])
def test_without_a_whole_recipe_the_first_command_is_asked_for(recipe, capsys):
    assert build() == 0
    as_format(1)
    (NET / "recipe.json").unlink()
    with pytest.raises(tg.BuildError, match="Run the command that first built it again"):
        imported(NET)
    if recipe:
        (NET / "recipe.json").write_text(recipe)
    before = files(NET)
    assert tessgen("build", NET) == 1
    assert "Run the command that first built it again" in capsys.readouterr().err
    assert files(NET) == before


def test_flags_go_on_top_field_by_field():
    def options(*flags):
        assert tessgen("build", *flags, "--target", "portable", "--sources-only") == 0
        return said("build/detector", "recipe.json")["options"]

    first = "--format", "nv12", "--mean", 1, "--std", 254, "--detect", "yolov8", "--nchw-inputs"
    then = options(EXAMPLES / "detector_mpk.json", *first)
    now = options("build/detector", "--mean", 2, "--resize", "nearest", "--detect-activation", "sigmoid")
    assert now == then | {
        "pixels": then["pixels"] | {"mean": [2], "resize": "nearest"},
        "detect": then["detect"] | {"activation": "sigmoid"},
    }


def test_flags_add_sides_and_replace_what_they_stand_for():
    def options(*flags):
        assert tessgen("build", *flags, "--target", "portable", "--sources-only") == 0
        return said("build/test", "recipe.json")["options"]

    np.save("values.npy", np.arange(256) / 255)
    options(manifests.written(Path(), manifests.detector()), "--std", 255, "--nchw-inputs")
    table = options("build/test", "--pixel-values", "values.npy", "--nchw-outputs")
    assert (table["nchw"], table["pixels"]["std"], len(table["pixels"]["values"])) == (True, None, 256)
    numbers = options("build/test", "--std", 250)
    assert (numbers["nchw"], numbers["pixels"]["std"], numbers["pixels"]["values"]) == (True, [250], None)


@pytest.mark.parametrize("target", ["portable", FOREIGN.name])
def test_a_second_build_compiles_nothing(target, monkeypatch):
    need_target(target)
    assert build("--target", target) == 0
    before = files(NET)
    shutil.rmtree(NET)
    monkeypatch.setattr("tessgen.building.processes.run", lambda *_: pytest.fail("it compiled"))
    assert build("--target", target) == 0
    assert files(NET) == before
