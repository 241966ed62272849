"""`tessgen compare`: each known mistake is named, noise passes, and nonsense gets no diagnosis.

The dumps are made here, from the reference's layouts and the numbers below.
"""

import base64
import io
import json
import re

import numpy as np
import pytest

from support import manifests, models
from support.commands import tessgen
from support.manifests import Builder
from support.paths import EXAMPLES, REAL_PACKS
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
        each["name"].rpartition("/")[2]: each["mistake"]
        for each in found["tensors"]
        if each["verdict"] == "wrong"
    }
    assert status == bool(wrong) == (found["verdict"] == "wrong")
    assert all(each["agrees"] == (each["verdict"] == "agrees") for each in (found, *found["tensors"]))
    return wrong


def verdicts_in(result):
    return [each["verdict"] for each in result[1]["tensors"]]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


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
    shares = arrays | {"logits": softmax(arrays["logits"])}
    assert mistakes_in(compared(pack, heads, shares, "--json")) == {"logits": "softmax_missing"}
    logits = arrays | {"probs": np.random.default_rng(2).normal(0, 3, arrays["probs"].shape)}
    ended = dump_of(arrays | {"probs": softmax(logits["probs"])}, dtype)
    assert mistakes_in(compared(pack, ended, logits, "--json")) == {"probs": "softmax_extra"}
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


@pytest.mark.parametrize(("chance", "verdict"), [(0.05, "agrees"), (0.3, "close"), (0.9, "wrong")])
def test_the_only_object_is_lost(chance, verdict, compared):
    """A nearly empty head says too little to blame its scale."""
    arrays = expected() | {"probs": np.full(HEADS["probs"][0], 0.001, np.float32)}
    heads = dump_of(arrays, "int8", probs=stored("probs", arrays["probs"], "int8", noise=0))
    arrays["probs"].flat[1] = chance
    probs = compared(manifest("int8"), heads, arrays, "--json")[1]["tensors"][2]
    assert (probs["verdict"], probs["mistake"]) == (verdict, "blank" if verdict == "wrong" else None)


@DTYPES
@pytest.mark.parametrize("made", [lambda x: np.roll(x, 1), lambda x: x / 4], ids=["moved", "faded"])
def test_several_faint_objects_do_not_all_go(made, dtype, compared):
    arrays = expected() | {"probs": np.full(HEADS["probs"][0], 0.001, np.float32)}
    arrays["probs"].flat[::500] = 0.4
    heads = dump_of(arrays, dtype, probs=stored("probs", made(arrays["probs"]), dtype, noise=0))
    assert mistakes_in(compared(manifest(dtype), heads, arrays, "--json")).keys() == {"probs"}


def test_logits_are_no_empty_head(compared):
    arrays = expected()
    logits = arrays | {"probs": np.log(arrays["probs"] / (1 - arrays["probs"]))}
    assert mistakes_in(compared(manifest("int8"), dump_of(arrays, "int8"), logits, "--json")) == {
        "probs": "sigmoid_repeated"
    }


@DTYPES
@pytest.mark.parametrize("part", [np.s_[:, 6:], np.s_[..., :8]], ids=["rows", "channels"])
def test_a_stale_part(part, dtype, compared):
    arrays = expected()
    stale = noisy(arrays["boxes"], 0.15)
    stale[part] = np.roll(stale, 3, 2)[part]
    heads = dump_of(arrays | {"boxes": stale}, dtype)
    assert mistakes_in(compared(manifest(dtype), heads, arrays, "--json")) == {"boxes": "partly_wrong"}


def noisy(values, share, seed=5):
    return values + np.random.default_rng(seed).normal(0, share * values.std(), values.shape)


@DTYPES
def test_a_networks_noise_is_close_and_hides_no_mistake(dtype, compared, tmp_path):
    arrays, pack = expected(), manifest(dtype)
    boxes, logits = noisy(arrays["boxes"], 0.3), noisy(arrays["logits"], 0.3)
    heads = dump_of(arrays | {"boxes": boxes}, dtype)
    status, text = compared(pack, heads, arrays)
    assert status == 0
    assert "only --inputs can clear the way in" in text
    assert mistakes_in(compared(pack, heads, arrays, "--json", "--steps", 3)) == {"boxes": None}

    heads[1] = codes_of(logits, dtype, *HEADS["logits"][1:]).tobytes()
    result = compared(pack, heads, arrays, "--json", "--html", tmp_path / "page.html")
    assert (verdicts_in(result), mistakes_in(result)) == (
        ["close", "wrong", "agrees"],
        {"logits": "not_tiled"},
    )
    shown = re.findall('class="verdict">(.*?)<', (tmp_path / "page.html").read_text())
    assert shown == ["wrong", "close", "agrees"]


def test_a_wide_bound_passes_no_mistake(compared):
    arrays = expected()
    heads = dump_of(arrays, "int8", probs=codes_of(arrays["probs"], "int8", *HEADS["probs"][1:]).tobytes())
    assert mistakes_in(compared(manifest("int8"), heads, arrays, "--json", "--steps", 40)) == {
        "probs": "not_tiled"
    }


@DTYPES
def test_two_mistakes_at_once(dtype, compared):
    arrays = expected()
    both = codes_of(noisy(arrays["boxes"], 0.3)[..., ::-1], dtype, *HEADS["boxes"][1:]).tobytes()
    boxes, *_ = compared(manifest(dtype), dump_of(arrays, dtype, boxes=both), arrays, "--json")[1]["tensors"]
    assert boxes["mistakes"] == ["not_tiled", "channels_reversed"]


def one_head(shape, scale=None):
    return models.manifest_of({"head": shape}, scale=scale and (1 / scale, -128))


def uncut_yolo(classes=80):
    rng = np.random.default_rng(0)
    scores = rng.uniform(0, 0.002, (1, 2100, classes))
    scores[0, ::100, 0] = 0.9
    return np.float32(np.concatenate([rng.uniform(0, 640, (1, 2100, 4)), scores], 2))


@pytest.mark.parametrize("classes", [1, 80])
@pytest.mark.parametrize("channels_last", [True, False])
def test_scores_that_share_a_scale_with_boxes_are_lost(classes, channels_last, compared):
    values = uncut_yolo(classes) if channels_last else uncut_yolo(classes).swapaxes(1, 2).copy()
    dump = reference.quantize(values, 1 / 2.51, -128).tobytes()
    result = compared(one_head(values.shape[1:], 2.51), [dump], [values], "--json")
    assert mistakes_in(result) == {"head": "channels_lost"}
    assert f"{classes} of its {classes + 4} channels are lost, from 4" in result[1]["tensors"][0]["why"]


def test_a_recipe_that_does_not_fit_hides_no_finding(compared):
    values = uncut_yolo()
    dump = reference.quantize(values, 1 / 2.51, -128).tobytes()
    status, text = compared(one_head(values.shape[1:], 2.51), [dump], [values], "--recipe", "yolov8")
    assert (status, "channels are lost" in text, "the answers are not compared" in text) == (1, True, True)


@pytest.mark.parametrize("first", [0, 4], ids=["beside boxes from 0 to 1", "alone"])
def test_classes_that_a_picture_lacks_are_not_lost(first, compared):
    scores = (uncut_yolo() / np.float32([640] * 4 + [1] * 80))[..., first:]
    dump = reference.quantize(scores, 255, -128).tobytes()
    assert verdicts_in(compared(one_head(scores.shape[1:], 1 / 255), [dump], [scores], "--json")) == [
        "agrees"
    ]


@pytest.mark.parametrize("classes", [1, 80])
def test_large_bf16_channels_do_not_hide_small_ones(classes, compared):
    values = uncut_yolo(classes)
    for kept, verdict in ((1, "agrees"), (0, "wrong")):
        dump = reference.cast(values * np.float32([1] * 4 + [kept] * classes)).tobytes()
        assert verdicts_in(compared(one_head(values.shape[1:]), [dump], [values], "--json")) == [verdict]


def test_one_bf16_outlier_hides_nothing(compared):
    values, other = np.random.default_rng(0).normal(size=(2, 1, 8, 8, 16)).astype(np.float32)
    values.flat[5] = other.flat[5] = 30_001
    for given, verdict in ((values, "agrees"), (noisy(values, 1e-4), "close"), (other, "wrong")):
        dump = reference.cast(np.float32(given)).tobytes()
        (found,) = compared(one_head(values.shape[1:]), [dump], [values], "--json")[1]["tensors"]
        assert (found["verdict"], found["step"]) == (verdict, 2**-7)


def test_other_entries_of_an_npz_are_not_read(compared):
    arrays = expected()
    others = {"notes": np.array({"run": 1}), "words": np.full(HEADS["boxes"][0], "a")}
    others["codes"] = np.zeros(HEADS["boxes"][0], np.int8)
    given = others | {f"unknown_{name}": values for name, values in arrays.items()}
    assert mistakes_in(compared(manifest("int8"), dump_of(arrays, "int8"), given, "--json")) == {}


def test_the_detections_of_both_sides(compared, tmp_path):
    path, names = EXAMPLES / "detector_mpk.json", tmp_path / "names.txt"
    names.write_text("\n".join(f"<i>{number}" for number in range(80)))
    model = load_pack(path, reverse=True)
    boxes, scores = (np.zeros(head.shape, np.float32) for head in model.outputs)
    boxes[..., 1::16] = 9
    scores[0, 3, 3, 1], scores[0, 9, 9, 2], scores[0, 15, 15, 3] = 0.9, 0.3, 0.2
    got = scores + np.float32([0, -0.1, -0.1, 0.1] + [0] * 76) * (scores > 0)
    flags = "--json", "--recipe", "yolov8", "--names", names, "--html", tmp_path / "page.html"
    status, found = compared(path, [model.encode_outputs(boxes, got)[0].tobytes()], [boxes, scores], *flags)
    items = found["answers"]["items"]
    assert [(each["name"], each["outcome"]) for each in items] == [
        ("<i>1", "matches"),
        ("<i>2", "lost"),
        ("<i>3", "new"),
    ]
    assert (status, items[0]["got"]) == (0, pytest.approx(0.8, abs=0.005))
    assert items[1]["box"] == pytest.approx([136, 136, 168, 168], abs=0.5)
    assert "&lt;i&gt;2 at" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("task", "shape", "outcomes"),
    [
        ("classify", (16,), {15: "matches", 11: "lost", 10: "new"}),
        ("labels", (2, 3, 16), {15: "matches", 11: "lost"}),
    ],
)
def test_the_classes_of_both_sides(task, shape, outcomes, compared):
    values = np.broadcast_to(np.arange(16, dtype=np.float32), (1, *shape)).copy()
    values.flat[11] = 15.5 if task == "labels" else 11
    got = values.copy()
    got.flat[11] -= 1.5
    flags = "--json", "--recipe", "vit", "--task", task
    found = compared(one_head(shape), [reference.cast(got).tobytes()], [values], *flags)[1]["answers"]
    assert outcomes.items() <= {each["class"]: each["outcome"] for each in found["items"]}.items()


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
