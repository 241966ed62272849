"""`tessgen run`, `doctor` and `cache`, and the help of the command as a whole."""

import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import run, tessgen
from support.tools import need_module
from tessgen import api, reference
from tessgen.building import cache
from tessgen.cli import parser
from tessgen.reading import project
from tessrun.arrays.dtypes import HELD_AS
from tessrun.status import Status, error_for

SPEC = """
[kernels.pack]
op = "quanttess"
multiplier = 40
zero_point = -3
shape = [1, 5, 7, 3]
input = { dtype = "float32", layout = "strided", byte_strides = [480, 32, 4, 160] }
output = { dtype = "int8", layout = "mlacblocked", tile_shape = [2, 4, 3] }

[kernels.unpack]
op = "detessdequant"
scale = 0.025
zero_point = -3
shape = [1, 5, 7, 3]
input = { dtype = "int8", layout = "mlacblocked", tile_shape = [2, 4, 3] }
output = { dtype = "bfloat16", layout = "strided", byte_strides = [280, 56, 8, 2] }

[kernels.widen]
op = "cast"
shape = [3]
input = { dtype = "bfloat16" }
output = { dtype = "float32" }
"""
FRAME = np.random.default_rng(0).standard_normal((1, 5, 7, 3), np.float32)
CODES = reference.quantize(FRAME, 40, -3)
TILES = reference.tile(CODES, tg.MlaCBlocked((2, 4, 3)), pad=-3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.toml").write_text(SPEC)
    np.save("frame.npy", FRAME)
    TILES.tofile("tiles.bin")
    return tmp_path


def command(line):
    """`run` takes the portable target, which compiles fastest."""
    return tessgen(*line.split(), *["--target", "portable"] * line.startswith("run"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(capsys, line):
    """The one line with which a command fails, having changed no file."""
    before = contents()
    capsys.readouterr()
    assert command(line) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), contents()) == ("", 1, before)
    return err


def test_every_form_of_an_input_gives_the_same_tiles():
    spec = project.read(Path("net.toml")).plans["pack"].input
    storage = np.zeros(spec.nbytes, np.uint8)
    reference.view(storage, spec)[...] = FRAME
    storage.tofile("frame.raw")
    np.save("swapped.npy", np.asfortranarray(FRAME[0].astype(">f4")))
    np.savez_compressed("named.npz", other=FRAME + 1, pack=FRAME)
    for name in ("frame.npy", "frame.raw", "swapped.npy", "named.npz"):
        assert command(f"run net.toml pack {name} -o {name}.bin") == 0
        assert Path(f"{name}.bin").read_bytes() == TILES.tobytes()


def test_every_form_of_an_output_holds_bf16_bits(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    expected = reference.dequantize(CODES, 0.025, -3, "bfloat16")
    for name in ("out.npy", "out.NPZ", "out.bin"):
        assert command(f"run net.toml unpack tiles.bin -o {name}") == 0
    with np.load("out.NPZ") as archive:
        for array in (np.load("out.npy"), archive["unpack"]):
            assert array.dtype == np.uint16 and np.array_equal(array, expected)
    with_holes = np.pad(expected, [(0, 0)] * 3 + [(0, 1)])
    assert Path("out.bin").read_bytes() == with_holes.tobytes()[:-2]


def test_bf16_is_read_as_ml_dtypes_saves_it():
    np.save("in.npy", np.array([1, -2.5, 3], need_module("ml_dtypes").bfloat16))
    assert command("run net.toml widen in.npy -o out.npy") == 0
    assert np.load("out.npy").tolist() == [1, -2.5, 3]


@pytest.mark.slow
def test_pre_and_post_of_a_pack(folder, capsys):
    pack, rng = (
        tg.load_pack(manifests.written(folder, manifests.assorted()), "portable"),
        np.random.default_rng(1),
    )
    start = "run test_mpk.json"
    inputs = {tensor.name: rng.random(tensor.shape, np.float32) for tensor in pack.inputs}
    np.savez("named.npz", **dict(reversed(inputs.items())))
    first, *others = inputs.values()
    first.tofile("first.bin")
    np.savez("others.npz", *others)
    for given in ("named.npz", "first.bin others.npz"):
        assert command(f"{start} pre {given} -o a.bin -o b.npy") == 0
        assert [Path("a.bin").read_bytes(), np.load("b.npy").tobytes()] == list(map(bytes, pack.pre(inputs)))

    dumps = [rng.integers(-128, 128, size, np.int8) for size in pack.mla_output_bytes]
    np.savez("dumps.npz", *dumps)
    assert command(f"{start} post dumps.npz -o heads.npz") == 0
    out = [np.empty(head.shape, HELD_AS[head.dtype]) for head in pack.outputs]
    with np.load("heads.npz") as heads:
        for got, expected in zip(heads.values(), pack.post(*dumps, out=out), strict=True):
            assert (got.shape, got.dtype, got.tobytes()) == (
                expected.shape,
                expected.dtype,
                expected.tobytes(),
            )
    assert "1 file for 6 results" in refusal(capsys, f"{start} post dumps.npz -o heads.npy")
    assert "cannot be written" in refusal(capsys, f"{start} pre named.npz -o new.bin -o absent/b.bin")


@pytest.mark.slow
def test_a_stage_is_chosen_by_number(folder, capsys):
    stage = tg.load_pack(manifests.written(folder, manifests.staged()), "portable").stages[1]
    start = "run test_mpk.json post dump.bin -o out.npy"
    dump = np.arange(64, dtype=np.int8)
    dump.tofile("dump.bin")
    assert command(f"{start} --stage 1") == 0
    assert np.array_equal(np.load("out.npy"), stage.post(dump)[0])
    assert "holds 64 bytes; it must hold exactly 32" in refusal(capsys, start)
    assert "3 stages. Use 0 to 2" in refusal(capsys, f"{start} --stage 3")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pack pickled.npy -o out.bin", "Nothing is ever unpickled"),
        ("pack pickled.npz -o out.bin", "Nothing is ever unpickled"),
        ("pack cut.npy -o out.bin", "cut.npy: it is not a whole .npy"),
        ("pack cut.npz -o out.bin", "cut.npz: it is not a whole .npz"),
        ("pack absent.npy -o out.bin", "absent.npy: it cannot be read"),
        ("pack . -o out.bin", "Name a regular file"),
        ("pack doubles.npy -o out.bin", "holds float64[1, 5, 7, 3]; this kernel takes float32[1, 5, 7, 3]"),
        ("widen frame.npy -o out.bin", "as uint16 bits"),
        ("pack tiles.bin -o out.bin", "holds 560 bytes"),
        ("unpack frame.npy -o out.bin", "is raw storage"),
        ("pack frame.npy doubles.npy -o out.bin", "a kernel takes one"),
        ("pack frame.npy -o a.bin -o b.bin", "2 files for 1 result"),
        ("pack frame.npy -o a.bin -o ./a.bin", "named twice"),
        *((f"pack frame.npy -o {name}", "never replaced") for name in ("frame.npy", "link.npy", "net.toml")),
        ("pack frame.npy -o pipe", "Name a regular file"),
        ("pack frame.npy -o out.bin --stage 0", "only a pack's"),
        ("post tiles.bin -o out.bin", "there is no kernel 'post'"),
    ],
)
def test_run_refuses(arguments, message, capsys):
    np.save("pickled.npy", np.array([Trap()]), allow_pickle=True)
    np.savez("pickled.npz", np.array([Trap()]))
    np.save("doubles.npy", FRAME.astype(np.float64))
    Path("cut.npy").write_bytes(Path("frame.npy").read_bytes()[:-1])
    Path("cut.npz").write_bytes(Path("pickled.npz").read_bytes()[:-30])
    Path("link.npy").symlink_to("frame.npy")
    os.mkfifo("pipe")
    assert message in refusal(capsys, f"run net.toml {arguments}")


def test_a_full_disk_leaves_the_old_output(capsys, monkeypatch):
    def write_half(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    assert command("run net.toml pack frame.npy -o out.bin") == 0
    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert "out.bin cannot be written: No space" in refusal(capsys, "run net.toml pack frame.npy -o out.bin")


def test_explain_refuses(folder, capsys):
    manifests.written(folder, manifests.detector())
    assert "never replaced" in refusal(capsys, "explain net.toml --html net.toml")
    assert "never replaced" in refusal(capsys, "explain . --html test_mpk.json")
    assert "there is no kernel 'pakc'" in refusal(capsys, "explain net.toml pakc --html page.html")
    assert "target is 'arm'" in refusal(capsys, "explain net.toml --target arm")


def test_doctor_on_a_machine_that_works(capsys):
    assert command("doctor") == 0
    out = capsys.readouterr().out
    for subject in ("processor", "native target", "C compiler", "floating point", "cache"):
        assert re.search(rf"^ok +{subject} ", out, re.MULTILINE), out
    assert str(cache.folder()) in out


def test_doctor_gives_a_remedy_for_all_that_is_missing(folder):
    code = """
import sys
from tessgen.cli import main
sys.modules["ziglang"] = sys.modules["ml_dtypes"] = None
sys.exit(main(["doctor"]))
"""
    done = run(
        sys.executable, "-c", code, env={"PATH": str(folder), "TESSGEN_CACHE": "net.toml"}, check=False
    )
    assert (done.returncode, done.stderr) == (1, "")
    for line in (
        "FAILED +C compiler .*on Debian: gcc",
        "missing +floating point +not checked",
        r"missing +\w+ compiler .*-linux-gnu and libc6-dev",
        r"missing +\w+ emulator .*qemu-user",
        "missing +BF16 arrays .*pip install ml_dtypes",
        "missing +cache .*Set TESSGEN_CACHE",
    ):
        assert re.search(line, done.stdout), done.stdout


def test_doctor_reports_a_floating_point_state_that_kernels_refuse(capsys, monkeypatch):
    def flushing(array):
        raise error_for(Status.FLOAT_FLUSH)

    monkeypatch.setattr(api, "prepare", lambda plan: flushing)
    assert command("doctor") == 1
    assert re.search("FAILED +floating point .*flushes subnormals.*fesetenv", capsys.readouterr().out)


def test_cache_counts_and_clears_only_its_own_files(folder, capsys, monkeypatch):
    monkeypatch.setenv("TESSGEN_CACHE", str(folder / "cache"))
    monkeypatch.setenv("TESSGEN_CACHE_MB", "7")
    for number in range(3):
        cache.put(cache.key_of(number), bytes(1 << 19))
    (cache.folder() / "notes.so").touch()
    assert command("cache") == 0
    assert capsys.readouterr().out == (
        f"folder   {cache.folder()}\nentries  3\nsize     1.5 MiB\ncap      7 MiB (TESSGEN_CACHE_MB)\n"
    )
    assert command("cache --clear") == 0
    assert re.match(r"removed  3 files\n.*\nentries  0\n", capsys.readouterr().out)
    assert [path.name for path in cache.folder().iterdir()] == ["notes.so"]
    cache.folder().chmod(0o777)
    assert "not a folder private to this user" in refusal(capsys, "cache --clear")


def test_every_example_in_the_help_parses(capsys):
    helps = [parser().format_help()]
    for name in re.findall(r"^    (\w+)  ", helps[0], re.MULTILINE):
        with pytest.raises(SystemExit):
            tessgen(name, "--help")
        helps.append(capsys.readouterr().out)
    examples = [re.findall(r"^  tessgen (.*?)(?:  .*)?$", text, re.MULTILINE) for text in helps]
    assert len(examples) > 6 and all(examples) and "_mpk" in examples[0][0]
    for example in (example for each in examples for example in each):
        assert callable(parser().parse_args(shlex.split(example)).run)
