"""`tessgen run`: which array is which, and what a wrong one costs."""

from pathlib import Path

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import python, tessgen
from support.memory import MIB, at_most
from tessgen import api, reference

RNG = np.random.default_rng(0)
FIRST, SECOND, UNREAD, SHARED, ALONE = RNG.integers(-128, 128, (5, 32), np.int8)
X, Y = RNG.standard_normal((2, 1, 16), np.float32)
HEADS = {"alone": ALONE, "right": SHARED[16:], "score_0": SECOND, "left": SHARED[:16], "box": FIRST}


def confusable():
    """Equal sizes throughout. The heads are not in the MLA's order, and two are slices of one piece."""
    b = manifests.Builder()
    x, y = b.input("in/x.0", (1, 16)), b.input("in/y", (1, 16))
    first, second, unread, shared, alone = (b.edge(f"piece{number}", (1, 32), "int8") for number in range(5))
    joined = manifests.Edge("joined", 128)
    b.mla([b.quantize(y), b.quantize(x)], [joined, alone])
    params = {"tensor_types": ["int8"] * 4, "tensor_shapes": [[1, 32]] * 4}
    b.plugin("EV74", [joined], [first, second, unread, shared], kernel="unpack_transform", params=params)
    heads = {
        "d/alone": alone,
        "d/right": b.slice(shared, (0, 16), (1, 32)),
        "d/score.0": second,
        "d/left": b.slice(shared, (0, 0), (1, 16)),
        "d/box": first,
    }
    return b.finish(*(b.dequantize(edge, 1, 0, name) for name, edge in heads.items()))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifests.written(tmp_path, confusable())
    return tmp_path


def status(what, *files):
    """Run on one file for each argument: an `.npz` for a mapping, and an `.npy` for an array."""
    names = [f"{number}.np{'z' if isinstance(each, dict) else 'y'}" for number, each in enumerate(files)]
    for name, each in zip(names, files, strict=True):
        np.savez(name, **each) if isinstance(each, dict) else np.save(name, each)
    return tessgen("run", "test_mpk.json", what, *names, "-o", "out.npz", "--target", "portable")


def results(what, *files):
    assert status(what, *files) == 0
    with np.load("out.npz") as arrays:
        return {name: array.reshape(-1).tolist() for name, array in arrays.items()}


JOINED = np.concatenate([FIRST, SECOND, UNREAD, SHARED])
NAMED = {"alone": ALONE, "right": SHARED, "score_0": SECOND, "box": FIRST}


@pytest.mark.parametrize(
    "files",
    [
        [{"d/alone": ALONE, "d/right": SHARED, "d/score.0": SECOND, "d/left": SHARED, "d/box": FIRST}],
        [{"left": SHARED, "score.0": SECOND, "alone": ALONE, "box": FIRST}],
        [NAMED],
        [{"mla_output_1": ALONE, "mla_output_0": JOINED}],
        [{"mla_output_1": ALONE, "d/left": SHARED, "score_0": SECOND, "box": FIRST}],
        [{name: array} for name, array in NAMED.items()],
        [{"mla_output_1": ALONE}, JOINED],
        [{"alone": ALONE, "box": FIRST}, SECOND, SHARED],
        [{"arr_1": ALONE, "arr_0": JOINED}],
        [FIRST, SECOND, UNREAD, SHARED, ALONE],
        [{"data": JOINED}, {"data": ALONE}],
    ],
)
def test_post_goes_by_name_or_else_by_order(files):
    assert results("post", *files) == {name: codes.tolist() for name, codes in HEADS.items()}


@pytest.mark.parametrize(
    "files",
    [
        [{"in/y": Y, "in/x.0": X}],
        [{"y": Y, "x.0": X}],
        [{"y": Y, "x_0": X}],
        [{"y": Y, "arr_0": X}],
        [{"y": Y}, X],
        [{"arr_1": Y, "arr_0": X}],
        [X, Y],
    ],
)
def test_pre_goes_by_name_or_else_by_order(files):
    assert list(results("pre", *files).values()) == [
        reference.quantize(each[0], 37.5, -11).tolist() for each in (Y, X)
    ]


def test_a_kernel_named_like_another_head(folder):
    b = manifests.Builder()
    pieces = b.mla([b.quantize(b.input("x", (1, 16)))], [b.edge(name, (1, 32), "int8") for name in "ab"])
    manifests.written(folder, b.finish(*map(b.dequantize, pieces, (1, 1), (0, 0), ("a/out", "out"))))
    expected = {"out": FIRST.tolist(), "out_2": SECOND.tolist()}
    assert results("post", {"out": SECOND, "a/out": FIRST}) == expected
    assert results("post", {"out_2": SECOND, "out": FIRST}) == expected


@pytest.mark.parametrize(
    ("what", "files", "message"),
    [
        ("post", [{"a": JOINED, "b": ALONE}], "named 'a', which fits nothing"),
        ("post", [{"a": JOINED, "b": ALONE}], "'d/box', or after the MLA's buffers, 'mla_output_0', 'mla_"),
        ("post", [{"mla_output_0": JOINED}, {"mla_output_2": ALONE}], "named 'mla_output_2'"),
        ("post", [{"mla_output_0": JOINED}], "no array for 'mla_output_1'"),
        ("post", [{"box": JOINED, "alone": ALONE}], "no array for 'score_0', 'left'"),
        ("post", [NAMED | {"left": UNREAD}], "'right' in 0.npz and 'left' in 0.npz stand for the same"),
        ("post", [NAMED | {"mla_output_0": JOINED}], "'mla_output_0' in 0.npz holds several heads"),
        ("post", [NAMED, UNREAD, UNREAD], "6 arrays for 5 buffers"),
        ("pre", [{"y": Y, "z": X}], "Name the arrays 'in/x.0', 'in/y'"),
        ("pre", [{"y": Y}, {"y": X}], "stand for the same"),
        ("pre", [X], "1 array; this model takes ['in/x.0', 'in/y']"),
    ],
)
def test_names_that_are_refused(what, files, message, capsys):
    assert status(what, *files) == 1
    assert message in capsys.readouterr().err and not Path("out.npz").exists()


def test_tiles_reach_a_kernel_with_their_shape_and_raw_bytes_with_none(folder, monkeypatch):
    manifests.written(folder, manifests.detector())
    seen = []

    def kernel(source, out):
        seen.append((type(source), source.shape))
        raise tg.BindingError("seen")

    monkeypatch.setattr(api, "prepare", lambda plan, target: kernel)
    Path("tiles.bin").write_bytes(bytes(480))
    assert status("score_0", np.zeros((1, 5, 6, 16), np.int8)) == 1
    assert tessgen("run", "test_mpk.json", "score_0", "tiles.bin", "-o", "out.npy") == 1
    assert seen == [(np.ndarray, (1, 5, 6, 16)), (memoryview, (480,))]


def test_a_wrong_input_is_refused_before_the_results_are_allocated(folder, capsys):
    b, shape = manifests.Builder(), (1, 2048, 2048, 64)
    (head,) = b.mla([b.quantize(b.input("x", shape))], [b.edge("raw", shape, "int8")])
    path = manifests.written(folder, b.finish(b.cast(b.dequantize(head), "y")))
    tg.load_pack(path, "portable")  # so that what compiling imports is not counted
    Path("dump.bin").write_bytes(bytes(100))
    np.save("dump.npy", np.zeros(100, np.int8))
    with at_most(32 * MIB):
        for what, name in (("post", "dump.bin"), ("pre", "dump.npy"), ("x", "dump.npy"), ("y", "dump.bin")):
            assert tessgen("run", path, what, name, "-o", "out.npz", "--target", "portable") == 1
            assert "100" in capsys.readouterr().err


def test_post_gives_bf16_bits_without_ml_dtypes(folder):
    b = manifests.Builder()
    (head,) = b.mla([b.quantize(b.input("x", (1, 16)))], [b.edge("raw", (1, 32), "int8")])
    manifests.written(folder, b.finish(b.cast(b.dequantize(head, 1, 0), "y")))
    FIRST.tofile("dump.bin")
    code = "import sys; sys.modules['ml_dtypes'] = None; import tessgen.cli; sys.exit(tessgen.cli.main())"
    python(code, "run", "test_mpk.json", "post", "dump.bin", "-o", "y.npy", "--target", "portable")
    assert np.array_equal(np.load("y.npy")[0], reference.dequantize(FIRST, 1, 0, "bfloat16"))


def test_the_file_of_pixel_values_is_an_input_too(folder, capsys):
    path = manifests.written(folder, manifests.detector())
    np.save("values.npy", np.arange(256, dtype=np.float32) / 255)
    np.save("frame.npy", np.zeros((20, 22, 3), np.uint8))
    for line in (["run", path, "pre", "frame.npy", "-o"], ["explain", path, "--html"]):
        assert tessgen(*line, "values.npy", "--pixel-values", "values.npy") == 1
        assert "never replaced" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--pixel-values", "--detect-priors"])
@pytest.mark.parametrize("line", ["run {} post dump.bin -o", "explain {} --html", "bench {} --report"])
def test_no_output_replaces_the_file_of_any_flag(flag, line, capsys):
    np.save("given.npy", np.arange(256, dtype=np.float32))
    Path("soft").symlink_to("given.npy")
    Path("hard").hardlink_to("given.npy")
    for output in ("given.npy", "soft", "hard"):
        assert (
            tessgen(*line.format("test_mpk.json").split(), output, flag, "given.npy", "--detect", "ssd") == 1
        )
        assert "never replaced" in capsys.readouterr().err


def test_no_output_replaces_the_archive_in_a_folder(folder, capsys):
    path = manifests.archived(
        folder / "test_mpk.tar.gz", {"test_mpk.json": Path("test_mpk.json").read_bytes()}
    )
    assert tessgen("explain", folder, "--html", path) == 1
    assert "never replaced" in capsys.readouterr().err


def test_a_replaced_output_keeps_its_mode():
    Path("out.npz").touch()
    Path("out.npz").chmod(0o640)
    assert results("post", NAMED)
    assert Path("out.npz").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["big.bin", "big.npy", "big.npz"])
def test_a_dump_of_the_wrong_size_is_not_read(folder, name, capsys):
    path, big = manifests.written(folder, manifests.detector()), np.zeros(40 * MIB, np.int8)
    {"big.bin": lambda name, array: array.tofile(name), "big.npy": np.save, "big.npz": np.savez_compressed}[
        name
    ](name, big)
    np.savez("expected.npz", np.zeros(3))
    lines = [("run", path, what, name, "-o", "out.npz") for what in ("post", "pre", "score_0")]
    lines += [("compare", path, name, "expected.npz", *flag) for flag in ((), ("--inputs",))]
    for line in lines:
        with at_most(20 * MIB):
            assert tessgen(*line) == 1
        assert str(big.size) in capsys.readouterr().err
