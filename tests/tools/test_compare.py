"""`tessgen compare`: each known mistake is named, noise passes, and nonsense gets no diagnosis.

The dumps are made here, from the reference's layouts and the numbers below.
"""

import base64
import io
import json
import re

import numpy as np
import pytest

from support import manifests
from support.commands import tessgen
from support.manifests import Builder
from support.paths import REAL_PACKS
from support.tools import need_module
from tessgen import MlaCBlocked, MlaTiled, TensorSpec, load_pack, reference

TILE, IMAGE_TILE = (4, 6, 32), (8, 16, 3)
HEADS = {
    "boxes": ((1, 8, 12, 32), 13.5, -20),
    "logits": ((1, 8, 12, 32), 11.0, 40),
    "probs": ((1, 8, 12, 48), 255.0, -128),
}
DTYPES = pytest.mark.parametrize("dtype", ["int8", "bfloat16"])


def manifest(dtype):
    b, is_int8 = Builder(), dtype == "int8"
    image = b.input("images", (1, 24, 32, 3))
    image = b.tessellate(b.quantize(image, 255.0, -128) if is_int8 else b.cast(image), IMAGE_TILE)
    tiles = b.mla(
        [image], [b.tiled(f"mla_{name}", head[0], dtype, TILE) for name, head in HEADS.items()], unpack=True
    )
    return b.finish(
        *(
            b.dequantize(x, *numbers, f"out/{name}") if is_int8 else b.cast(x, f"out/{name}")
            for x, (name, (_, *numbers)) in zip(map(b.detessellate, tiles), HEADS.items(), strict=True)
        )
    )


def expected():
    rng = np.random.default_rng(0)
    probs = rng.uniform(0.0001, 0.002, HEADS["probs"][0])
    probs.flat[::97] = rng.uniform(0.3, 0.95, probs.size // 97 + 1)
    found = {
        "boxes": rng.uniform(-6, 9, HEADS["boxes"][0]),
        "logits": rng.uniform(-12, 6, HEADS["logits"][0]),
    }
    return {name: each.astype(np.float32) for name, each in (found | {"probs": probs}).items()}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def codes_of(values, dtype, multiplier, zero_point, noise=2):
    rng = np.random.default_rng(1)
    if dtype == "int8":
        codes = reference.quantize(np.float32(values), multiplier, zero_point)
        return np.clip(codes + rng.integers(-noise, noise + 1, codes.shape), -128, 127).astype(np.int8)
    return (reference.cast(np.float32(values)) + rng.integers(0, noise + 1, values.shape)).astype(np.uint16)


def stored(name, values, dtype, numbers=None, layout=None, noise=2):
    codes = codes_of(values, dtype, *(numbers or HEADS[name][1:]), noise)
    return reference.tile(codes, layout or MlaCBlocked(TILE)).tobytes()


@pytest.fixture
def compared(tmp_path, capsys):
    def compare(pack, dumps, arrays, *flags):
        path = pack if hasattr(pack, "parent") else manifests.written(tmp_path, pack)
        for number, dump in enumerate(dumps):
            (tmp_path / f"{number}.bin").write_bytes(dump)
        by_name = isinstance(arrays, dict)
        np.savez(tmp_path / "expected.npz", *(() if by_name else arrays), **(arrays if by_name else {}))
        files = [tmp_path / f"{number}.bin" for number in range(len(dumps))]
        status = tessgen("compare", path, *files, *flags, tmp_path / "expected.npz")
        out, err = capsys.readouterr()
        assert "--json" not in flags or out, err
        return status, json.loads(out) if "--json" in flags else out + err

    return compare


def mistakes_in(result):
    status, found = result
    wrong = {
        each["name"].rpartition("/")[2]: each["mistake"] for each in found["tensors"] if not each["agrees"]
    }
    assert status == bool(wrong) != found["agrees"]
    return wrong


def untiled_again(x, dtype):
    dense = codes_of(x, dtype, *HEADS["boxes"][1:]).tobytes()
    return reference.untile(dense, TensorSpec(x.shape, dtype, MlaCBlocked(TILE))).tobytes()


# Each gives the bytes of one head from its right values.
WRONG = {
    "other_layout": (
        "boxes",
        lambda x, dtype: stored("boxes", x, dtype, layout=MlaTiled(TILE, None, "pad16")),
    ),
    "not_tiled": ("probs", lambda x, dtype: codes_of(x, dtype, *HEADS["probs"][1:]).tobytes()),
    "untiled_twice": ("boxes", untiled_again),
    "other_scale": ("logits", lambda x, dtype: stored("logits", x * 0.8 + 1, dtype)),
    "channels_reversed": ("probs", lambda x, dtype: stored("probs", x[..., ::-1], dtype)),
    "channels_first": (
        "boxes",
        lambda x, dtype: stored("boxes", np.moveaxis(x, 3, 1).reshape(x.shape), dtype),
    ),
    "sigmoid_repeated": ("probs", lambda x, dtype: stored("probs", sigmoid(x), dtype)),
    "scale_inverted": ("boxes", lambda x, dtype: stored("boxes", x, dtype, (1 / 13.5, -20), noise=0)),
    "unsigned": ("boxes", lambda x, dtype: bytes(byte ^ 128 for byte in stored("boxes", x, dtype))),
    "blank": ("logits", lambda x, dtype: bytes(len(stored("logits", x, dtype)))),
}
ONLY_INT8 = "scale_inverted", "unsigned"


def dump_of(arrays, dtype, **own):
    return [own.get(name) or stored(name, values, dtype) for name, values in arrays.items()]


@DTYPES
def test_a_right_dump_with_noise_agrees_in_every_form(dtype, compared):
    arrays, pack = expected(), manifest(dtype)
    heads = dump_of(arrays, dtype)
    planar = [np.moveaxis(each, 3, 1) for each in arrays.values()]
    renamed = {f"out/{name}": each[0].astype(np.float64) for name, each in reversed(arrays.items())}
    for dumps, given in (
        ([b"".join(heads)], arrays),
        (heads, planar),
        (heads, renamed | {"other": np.ones(3)}),
    ):
        assert mistakes_in(compared(pack, dumps, given, "--json")) == {}
    assert mistakes_in(compared(pack, heads, arrays, "--json", "--steps", 0.1)).keys() >= {"boxes", "logits"}


def test_the_figures(compared):
    arrays = expected()
    arrays["boxes"] = np.rint(arrays["boxes"]) * np.float32(2 / 13.5)
    heads = dump_of(arrays, "int8", boxes=stored("boxes", arrays["boxes"] + 2 / 13.5, "int8", noise=0))
    arrays["logits"].flat[::4] = 50
    boxes, logits, _ = compared(manifest("int8"), heads, arrays, "--json")[1]["tensors"]
    a, b = arrays["boxes"].ravel(), arrays["boxes"].ravel() + 2 / 13.5
    figures = [boxes[key] for key in ("rms_steps", "worst_steps", "cosine", "outside")]
    assert figures == pytest.approx([2, 2, a @ b / np.linalg.norm(a) / np.linalg.norm(b), 0], abs=1e-4)
    assert logits["outside"] == 0.25


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [(x, y) for x in WRONG for y in ("int8", "bfloat16") if y == "int8" or x not in ONLY_INT8],
)
def test_a_mistake_in_one_head(kind, dtype, compared):
    arrays, (name, make) = expected(), WRONG[kind]
    heads = dump_of(arrays, dtype, **{name: make(arrays[name], dtype)})
    assert mistakes_in(compared(manifest(dtype), heads, arrays, "--json")) == {name: kind}


@DTYPES
def test_mistakes_in_what_was_expected(dtype, compared):
    arrays, pack = expected(), manifest(dtype)
    heads = dump_of(arrays, dtype)
    probabilities = arrays | {"logits": sigmoid(arrays["logits"])}
    assert mistakes_in(compared(pack, heads, probabilities, "--json")) == {"logits": "sigmoid_missing"}
    wide = arrays | {"boxes": arrays["boxes"] * 2}
    clipped = dump_of(wide | {"boxes": np.clip(wide["boxes"], -8, 10.9)}, dtype)
    assert mistakes_in(compared(pack, clipped, wide, "--json")) == {"boxes": "clipped"}


@DTYPES
def test_swapped_heads(dtype, compared):
    arrays, pack = expected(), manifest(dtype)
    boxes, logits, probs = dump_of(arrays, dtype)
    both = {"boxes": "swapped", "logits": "swapped"}
    assert mistakes_in(compared(pack, [logits, boxes, probs], arrays, "--json")) == both
    exchanged = arrays | {"boxes": arrays["logits"], "logits": arrays["boxes"]}
    assert mistakes_in(compared(pack, dump_of(exchanged, dtype), arrays, "--json")) == both
    assert mistakes_in(compared(pack, [probs + logits + boxes], arrays, "--json")) == both | {
        "probs": "swapped"
    }
    status, text = compared(pack, [logits, boxes, probs], arrays)
    assert status == 1
    assert re.search(r"out/boxes: Tensors are swapped.*'out/logits'(?s:.*)agree: 1 of 3", text)


@DTYPES
def test_random_bytes_get_no_diagnosis(dtype, compared):
    size = sum(map(len, dump_of(expected(), dtype)))
    for seed in range(5):
        result = compared(manifest(dtype), [np.random.default_rng(seed).bytes(size)], expected(), "--json")
        assert mistakes_in(result) == dict.fromkeys(HEADS)


def test_noise_just_past_the_bound_gets_no_diagnosis(compared):
    arrays = expected()
    heads = dump_of(arrays, "int8", boxes=stored("boxes", arrays["boxes"] + 0.1, "int8", noise=4))
    assert mistakes_in(compared(manifest("int8"), heads, arrays, "--json", "--steps", 2.7)) == {"boxes": None}


def test_mistakes_that_give_the_same_bytes_are_both_named(compared):
    b, values = Builder(), expected()["boxes"]
    (rows,) = b.mla([b.quantize(b.input("x", (1, 8)))], [b.tiled("rows", values.shape, "int8", (1, 12, 32))])
    pack = b.finish(b.dequantize(b.detessellate(rows), 13.5, -20))
    (found,) = compared(pack, [codes_of(values, "int8", 13.5, -20).tobytes()], [values], "--json")[1][
        "tensors"
    ]
    assert (found["mistake"], found["also"]) == ("not_tiled", ["other_layout"])


def test_clipping_is_not_taken_for_a_mistake_that_changes_nothing(compared):
    b, values = Builder(), np.linspace(-1, 30, 24, dtype=np.float32)
    (row,) = b.mla([b.quantize(b.input("x", (1, 8)))], [b.tiled("mla", (1, 1, 1, 24), "int8", (1, 1, 24))])
    pack = b.finish(b.dequantize(b.detessellate(row), 13.5, -20, "row"))
    dump = codes_of(values, "int8", 13.5, -20).tobytes() + bytes(8)
    assert mistakes_in(compared(pack, [dump], [values], "--json")) == {"row": "clipped"}


def test_an_empty_stretch_of_the_dump_is_no_swap(compared):
    arrays = expected() | {"boxes": np.full(HEADS["boxes"][0], -8, np.float32)}
    empty = arrays | {"logits": np.full(HEADS["logits"][0], -15.27, np.float32)}
    assert mistakes_in(compared(manifest("int8"), dump_of(arrays, "int8"), empty, "--json")) == {
        "logits": None
    }


def test_another_scale_that_saturates(compared):
    arrays = expected()
    heads = dump_of(arrays, "int8", boxes=stored("boxes", arrays["boxes"] * 2, "int8"))
    assert mistakes_in(compared(manifest("int8"), heads, arrays, "--json")) == {"boxes": "other_scale"}


@DTYPES
@pytest.mark.parametrize(
    ("kind", "made"),
    [
        ("other_scale", lambda x: x * 255),
        ("other_scale", lambda x: (x - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.125)),
        ("other_fill", lambda x: np.where(x == 0.447, 0, x)),
        ("blank", lambda x: x * 0 + 128 / 255),
    ],
)
def test_mistakes_in_an_image(kind, made, dtype, compared):
    image = np.random.default_rng(0).integers(0, 256, (1, 24, 32, 3)) / 255
    image[:, :4] = image[:, -4:] = 0.447
    dump = reference.tile(codes_of(made(image), dtype, 255, -128, 0), MlaTiled(IMAGE_TILE)).tobytes()
    assert mistakes_in(compared(manifest(dtype), [dump], [image], "--inputs", "--json")) == {"images": kind}


def test_a_lost_object_is_not_hidden_by_the_zeros(compared):
    arrays = expected()
    heads = dump_of(arrays, "int8")
    arrays["probs"].flat[1] = 0.5
    status, found = compared(manifest("int8"), heads, arrays, "--json")
    assert status == 1
    assert found["tensors"][2]["rms_steps"] < 3


@DTYPES
def test_an_input_and_the_picture_that_the_mla_saw(dtype, compared, tmp_path):
    image = need_module("PIL.Image")
    pixels = np.random.default_rng(0).integers(0, 256, (1, 24, 32, 3))
    pixels[0, 0, 0] = 0, 255, 0
    dump = reference.tile(
        codes_of(pixels[..., ::-1] / 255, dtype, 255, -128, 0), MlaTiled(IMAGE_TILE)
    ).tobytes()
    given, page = {"<b>x": np.moveaxis(pixels, 3, 1) / 255}, tmp_path / "page.html"
    result = compared(manifest(dtype), [dump], given, "--inputs", "--json", "--html", page)
    assert mistakes_in(result) == {"images": "channels_reversed"}
    html = page.read_text()
    seen = image.open(io.BytesIO(base64.b64decode(re.findall(r'base64,([^"]*)', html)[1])))
    assert np.abs(np.asarray(seen) - pixels[0, ..., ::-1]).max() <= (dtype != "int8")
    assert 'd="M0,8H32M0,16H32M16,0V24"' in html
    assert "&lt;b&gt;x" in html


def test_refusals(compared):
    arrays, pack = expected(), manifest("int8")
    heads = dump_of(arrays, "int8")
    whole, floats = b"".join(heads), b"".join(each.tobytes() for each in arrays.values())
    for dumps, given, flags, message in (
        (
            [whole[:-1]],
            arrays,
            (),
            r"hold \[10751\] bytes; the MLA's outputs have \[10752\], or \[3072, 3072, 4608\]",
        ),
        ([floats], arrays, (), "the decoded tensors"),
        (heads[::-1], arrays, (), "another order"),
        ([whole], arrays, ("--inputs",), "Drop --inputs"),
        ([whole], list(arrays.values())[:2], (), "no expected array has the name of 'out/probs'"),
        ([whole], arrays | {"boxes": np.ones(5)}, (), r"'boxes' has the shape \(5,\)"),
        ([whole], arrays | {"boxes": arrays["boxes"].astype(np.int8)}, (), "holds int8"),
        ([whole], arrays, ("--stage", 1), "Use 0 to 0"),
        ([whole], arrays, ("--steps", "nan"), "--steps is nan"),
        ([], arrays, (), "Give the dump"),
    ):
        status, text = compared(pack, dumps, given, *flags)
        assert status == 1
        assert re.search(message, text), text


@pytest.mark.slow
@pytest.mark.parametrize(
    "pack", [manifests.assorted(), manifests.detector(3), *REAL_PACKS], ids=lambda x: getattr(x, "stem", "")
)
def test_any_pack_agrees_with_what_its_kernels_make(pack, compared, tmp_path):
    path = pack if hasattr(pack, "parent") else manifests.written(tmp_path, pack)
    model, rng = load_pack(path, reverse=True), np.random.default_rng(0)

    def made(tensor):
        low, high = tensor.range if tensor.zero_point is not None else (0, 9)
        values = rng.uniform(low, high, tensor.shape).astype(np.float32)
        return reference.cast(values) if tensor.dtype == "bfloat16" else values.astype(tensor.dtype)

    for tensors, call, flags in (
        (model.inputs, model.pre, ["--inputs"]),
        (model.outputs, model.encode_outputs, []),
    ):
        arrays = list(map(made, tensors))
        dumps = [each.tobytes() for each in call(*arrays)]
        flags += "--json", "--steps", 0.7, "--html", tmp_path / "page.html"
        assert mistakes_in(compared(path, dumps, arrays, *flags)) == {}
        noise = [rng.bytes(len(each)) for each in dumps]
        assert set(mistakes_in(compared(path, noise, arrays, *flags)).values()) == {None}
