"""`tessgen build` and `tessgen show` on spec files, and the package that results."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tessgen as tg
from support.commands import imported, python, run, tessgen
from support.paths import EXAMPLES
from support.tools import PLATFORMS, need_target
from tessgen import reference
from tessgen.planning.operations import NAMED
from tessgen.reading import specfile
from tessrun import cpu

KERNEL = """
[kernels.{name}]
op = "quanttess"
multiplier = {multiplier}
shape = [2, 3]
input = {{ dtype = "float32" }}
output = {{ dtype = "int8", layout = "mlatiled", tile_shape = [2, 3] }}
"""
GOOD = KERNEL.format(name="camera", multiplier=2)
ONES = np.ones((2, 3), np.float32)
FOREIGN = next(target for target in PLATFORMS.values() if target.machine not in (None, cpu.machine()))


def build(folder, text=GOOD, *options):
    (folder / "net.toml").write_text(text)
    return tessgen("build", folder / "net.toml", "-o", folder / "out", "--target", "portable", *options)


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    assert build(folder) == 0
    return folder / "out" / "net"


@pytest.fixture
def package(built, tmp_path):
    return shutil.copytree(built, tmp_path / "out" / "net")


def test_the_yolo_input_stage_from_command_to_bytes(tmp_path):
    folder = tmp_path / "a b" / "é'c"
    folder.mkdir(parents=True)
    environment = {"PATH": "/usr/bin:/bin", "CFLAGS": "-ffast-math --not-a-flag"}
    run(sys.executable, "-m", "tessgen", "build", EXAMPLES / "kernels.toml", cwd=folder, env=environment)
    frame = np.random.default_rng(0).random((1, 640, 640, 3), np.float32)
    frame.tofile(folder / "frame")
    code = """
import sys, kernels
kernels.camera(open("../frame", "rb").read()).tofile("../tiles")
print(sorted({"tessgen", "jinja2", "pycparser", "cffi"} & set(sys.modules)), kernels.camera.route)
"""
    assert python(code, cwd=folder / "build", env={"PATH": ""}).stdout == "[] general\n"
    expected = reference.tile(reference.quantize(frame, 255.12458585747225, -128), tg.MlaTiled((32, 128, 3)))
    assert (folder / "tiles").read_bytes() == expected.tobytes()
    assert expected.size == 1_228_800


@pytest.mark.slow
def test_every_operation_has_a_toml_name_a_python_kernel_and_a_c_entry(tmp_path):
    assert tessgen("build", EXAMPLES / "operations.toml", "-o", tmp_path) == 0
    module, header = (
        imported(tmp_path / "operations"),
        (tmp_path / "operations/include/operations.h").read_text(),
    )
    plans = specfile.parse((EXAMPLES / "operations.toml").read_text())
    assert {type(plan.op) for plan in plans.values()} == set(NAMED)
    for name, plan in plans.items():
        source = np.random.default_rng(0).integers(0, 256, plan.input.nbytes, np.uint8)
        expected = np.zeros(plan.output.nbytes, np.uint8)
        reference.run(plan, source, expected)
        assert getattr(module, name)(source.tobytes(), out=bytearray(expected.size)) == expected.tobytes()
        assert f"int operations_{name}(const void *input, size_t input_bytes," in header
        assert f"#define OPERATIONS_{name.upper()}_OUTPUT_BYTES {plan.output.nbytes}\n" in header


def test_show_prints_the_source_that_build_writes(built, capsys):
    assert tessgen("show", built.parents[1] / "net.toml", "--target", "portable", "camera") == 0
    assert (
        capsys.readouterr().out == (built / "src" / "camera.c").read_text() == imported(built).camera.source
    )
    assert tessgen("show", built.parents[1] / "net.toml", "camrea") == 1
    assert "Did you mean 'camera'?" in capsys.readouterr().err


def test_a_build_is_reproducible_and_a_package_can_be_moved(built, tmp_path, monkeypatch):
    monkeypatch.setenv("TESSGEN_CACHE", str(tmp_path / "cache"))
    assert build(tmp_path) == 0
    assert snapshot(tmp_path / "out" / "net") == snapshot(built)
    moved = (tmp_path / "out" / "net").rename(tmp_path / "elsewhere")
    assert imported(moved).camera(ONES)[0] == 2


def test_a_rebuild_leaves_nothing_stale_even_in_this_process(package, tmp_path):
    assert imported(package).camera(ONES)[0] == 2
    assert build(tmp_path, KERNEL.format(name="camera", multiplier=5)) == 0
    assert imported(package).camera(ONES)[0] == 5
    assert build(tmp_path, KERNEL.format(name="lidar", multiplier=5)) == 0
    assert not [path for path in snapshot(package) if "camera" in path.name]
    assert [path.name for path in package.parent.iterdir()] == ["net"]
    assert len(list(package.glob("*.so"))) == 1


def test_a_failed_build_keeps_the_old_package_and_the_source(package, tmp_path, monkeypatch, capsys):
    before = snapshot(package)
    monkeypatch.setenv("CC", "cc -ffast-math")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert build(tmp_path, KERNEL.format(name="lidar", multiplier=5)) == 1
    message = capsys.readouterr().err
    assert re.search(r"\$ \S*cc -ffast-math .*-c", message)
    assert "without -ffast-math" in message
    assert "lidar: QuantTess" in (tmp_path / message.split("kept in ")[1].strip()).read_text()
    assert snapshot(package) == before


@pytest.mark.parametrize("theirs", ["net/notes.txt", "net/tessgen.json", "net"])
def test_what_tessgen_did_not_write_is_left_alone(tmp_path, capsys, theirs):
    path = tmp_path / "out" / theirs
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    assert build(tmp_path) == 1
    assert "tessgen did not write it" in capsys.readouterr().err
    assert list(snapshot(tmp_path / "out").values()) == [b"{}"]


def test_a_cross_build_is_a_clear_error_on_this_machine(tmp_path):
    need_target(FOREIGN.name)
    assert build(tmp_path, GOOD, "--target", FOREIGN.name) == 0
    with pytest.raises(ImportError, match=f"needs an {FOREIGN.machine} processor") as caught:
        imported(tmp_path / "out" / "net")
    assert isinstance(caught.value, tg.BuildError)


def test_without_a_cross_compiler_the_sources_are_still_written(package, tmp_path, monkeypatch, capsys):
    before = snapshot(package)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    for name, folder in (("fresh", "fresh"), ("net", "net-sources")):
        assert build(tmp_path, GOOD, "--target", FOREIGN.name, "--name", name) == 1
        assert f"gcc-{FOREIGN.machine.replace('_', '-')}-linux-gnu" in capsys.readouterr().err
        assert f"for {FOREIGN.name}" in (tmp_path / "out" / folder / "src" / "camera.c").read_text()
    assert snapshot(package) == before


def test_a_package_that_cannot_run_says_why(package):
    contents = json.loads((package / "tessgen.json").read_text())
    (package / "tessgen.json").write_text(json.dumps(contents | {"features": ["sve9"]}))
    with pytest.raises(tg.BuildError, match="this processor lacks sve9"):
        imported(package)
    (package / "tessgen.json").write_text(json.dumps(contents))
    binary = package / contents["binary"]
    binary.write_bytes(binary.read_bytes()[:5000])
    with pytest.raises(tg.BuildError, match="cut short"):
        imported(package)
    (package / "__init__.py").write_text(
        (package / "__init__.py").read_text().replace("format=3", "format=99")
    )
    with pytest.raises(tg.BuildError, match="Upgrade"):
        imported(package)


def named(*names):
    return "".join(KERNEL.format(name=json.dumps(name), multiplier=1) for name in names)


REFUSALS = [
    (GOOD + "zero_point = 128", "net.toml: kernels.camera: zero_point is 128; QuantTess takes -128 to 127"),
    (GOOD + "zeropoint = 1", "Did you mean 'zero_point'"),
    (GOOD + "scale = 1", "the key 'scale' is not known here; quantizing takes a multiplier"),
    (GOOD.replace("multiplier", "multipler"), "Did you mean 'multiplier'"),
    (GOOD.replace("op =", "opp ="), "Did you mean 'op'"),
    (GOOD.replace("tile_shape", "tileshape"), "output: .*Did you mean 'tile_shape'"),
    (GOOD.replace('"quanttess"', '"QuantTess"'), "Did you mean 'quanttess'"),
    (GOOD.replace('"mlatiled"', '"tiled"'), "Did you mean 'mlatiled'"),
    (GOOD.replace('layout = "mlatiled", ', ""), 'Add layout = "mlatiled" or "mlacblocked"'),
    (GOOD.replace("shape = [2, 3]\n", "", 1), "'shape' is missing"),
    (GOOD.replace('{ dtype = "float32" }', '"float32"'), "input: it is 'float32'"),
    (GOOD.replace("kernels.", "kernel."), "Did you mean 'kernels'"),
    ("version = 2\n" + GOOD, "version is 2"),
    ("", "'kernels' is missing"),
    ("[kernels]", "kernels is empty"),
    (GOOD + GOOD, "not valid TOML.*line"),
    ("a = " + "[" * 5000, "nests more than 32"),
    ("a." * 50_000 + "b = 1", "nests more than 32"),
    ("#" * (2 << 20), "larger than 1 MiB"),
    (named(*(f"k{i}" for i in range(1001))), "the limit is 1000"),
    (named("a/b"), "Try a_b"),
    (named("class"), "Try class_"),
    (named("x*/y"), "Try x_y"),
    (named("_library"), "begin with a letter"),
    (named("a\n"), "Try a"),
    (named("a_b", "A_b"), "would share the C name"),
    (named("a", "a_part"), "would share the C name net_a_part"),
    (named("t"), "reserves"),
]


@pytest.mark.parametrize(("text", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refusal_is_one_line_and_writes_nothing(tmp_path, capsys, text, message):
    assert build(tmp_path, text) == 1
    printed = capsys.readouterr()
    assert re.fullmatch(f"tessgen: .*{message}.*\n", printed.err)
    assert not printed.out
    assert not (tmp_path / "out").exists()


def test_names_that_c_or_the_package_also_use(tmp_path):
    names = ["int", "Kernel", "src", "pack", "ok", "quantize", "main"]
    assert build(tmp_path, "\ufeff" + named(*names).replace("\n", "\r\n")) == 0
    module = imported(tmp_path / "out" / "net")
    assert [getattr(module, name)(ONES)[0] for name in names] == [1] * len(names)


def test_an_entry_may_not_take_the_name_of_a_private_function(tmp_path, capsys):
    assert build(tmp_path, named("u8"), "--name", "store") == 1
    assert "would share the C name store_u8" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["../up", "numpy", "json", "9lives", ""])
def test_package_names_that_are_refused(tmp_path, name):
    assert build(tmp_path, GOOD, "--name", name) == 1
    assert not (tmp_path / "out").exists()


PIECES = [
    *re.findall(r'"[^"]*"|\w+|\S|\n', GOOD),
    "-1",
    "1e999",
    "nan",
    "true",
    "1979-05-27",
    "axes",
    "'''",
    "9" * 30,
]


@given(st.lists(st.tuples(st.integers(0, len(PIECES) - 9), st.sampled_from(PIECES)), min_size=8, max_size=8))
def test_a_damaged_spec_gives_a_plan_or_our_own_error(changes):
    for position, piece in changes:
        try:
            plans = specfile.parse(" ".join([*PIECES[:position], piece, *PIECES[position + 1 : -8]]))
        except tg.AdmissionError:
            continue
        assert all(isinstance(plan, tg.Plan) for plan in plans.values())
