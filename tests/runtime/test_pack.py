"""`pre` and `post` of a pack: exact against the unfused transforms, and strict about their arguments."""

import copy
import json
import tracemalloc

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.exactness import assert_exact
from support.manifests import Builder, written
from support.paths import REAL_PACKS
from support.tools import HOST_TARGETS
from support.unfused import assert_matches_unfused, random_like, run_transforms
from tessgen import reference
from tessgen.reading import project

RNG = np.random.default_rng(5)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    return lambda manifest, **options: tg.load_pack(
        written(tmp_path_factory.mktemp("pack"), manifest), **options
    )


@pytest.fixture(scope="module")
def detector(load):
    return load(manifests.detector())


@pytest.fixture(scope="module")
def assorted(load):
    return load(manifests.assorted())


def mla_output(pack):
    return [RNG.integers(0, 256, size, np.uint8) for size in pack.mla_output_bytes]


def same(ours, theirs):
    return [(a.shape, a.tobytes()) for a in ours] == [(b.shape, b.tobytes()) for b in theirs]


@pytest.mark.parametrize("target", [*HOST_TARGETS, pytest.param("ev74", marks=pytest.mark.slow)])
@pytest.mark.parametrize("make", [manifests.detector, manifests.assorted, manifests.staged])
def test_our_manifests_match_the_unfused_transforms(load, make, target):
    assert_matches_unfused(load(make(), target=target), make())


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "portable", "ev74"])
@pytest.mark.parametrize("path", REAL_PACKS, ids=lambda path: path.stem)
def test_real_manifests_match_the_unfused_transforms(path, target):
    assert_matches_unfused(tg.load_pack(path, target), json.loads(path.read_text()))


def test_the_kernels_of_a_pack_on_the_a65(tmp_path):
    assert_exact(list(project.read(written(tmp_path, manifests.assorted())).plans.values()), "a65")


def test_inputs_and_outputs_describe_the_model(detector, assorted):
    (image,) = detector.inputs
    assert (image.name, image.shape, image.dtype, image.mla_dtype) == (
        "images",
        (1, 20, 22, 3),
        "float32",
        "int8",
    )
    assert (image.multiplier, image.zero_point, image.scale) == (np.float32(255.12458585747225), -128, None)
    boxes = detector.outputs[0]
    assert (boxes.shape, boxes.scale, boxes.zero_point) == (
        (1, 5, 6, 20),
        np.float32(1) / np.float32(13.509200291526673),
        -66,
    )
    assert [tensor.name for tensor in assorted.inputs] == ["text", "image", "mask"]
    assert [(head.shape, head.dtype) for head in assorted.outputs] == [
        ((1, 5, 5, 35), "float32"),
        ((1, 5, 5, 12), "float32"),
        ((1, 100), "float32"),
        ((1, 3, 6, 6), "float32"),
        ((1, 24, 24), "bfloat16"),
        ((1, 1, 1, 2), "int32"),
    ]


def test_a_scale_is_the_float32_reciprocal(tmp_path):
    divisors = RNG.uniform(1, 300, 40).tolist()
    b = Builder()
    heads = b.mla(
        [b.input("x", (16,), "int8")], [b.edge(f"h{i}", (16,), "int8") for i in range(len(divisors))]
    )
    plans = project.read(written(tmp_path, b.finish(*map(b.dequantize, heads, divisors)))).plans.values()
    scales = [plan.op.scale for plan in plans if isinstance(plan.op, tg.Dequant)]
    assert scales == [np.float32(1) / np.float32(divisor) for divisor in divisors]
    assert scales != [np.float32(1 / divisor) for divisor in divisors]


def test_inputs_by_name_and_with_or_without_the_batch_axis(assorted):
    arrays = {tensor.name: random_like(tensor, RNG) for tensor in assorted.inputs}
    expected = assorted.pre(*arrays.values())
    assert [(buffer.dtype, buffer.shape) for buffer in expected] == [
        (np.int8, (n,)) for n in assorted.mla_input_bytes
    ]
    assert same(assorted.pre(dict(reversed(arrays.items()))), expected)
    assert same(assorted.pre(*(array[0] for array in arrays.values())), expected)
    assert same(assorted.pre(*(array[None] for array in arrays.values()), threads=2), expected)
    for given, message in [
        ((arrays["text"],), "1 inputs were given"),
        ((arrays | {"text": arrays["text"].astype(np.float64).tobytes()},), "holds 896 bytes; .* has 448"),
        (({"text": arrays["text"]},), r"the inputs \['text'\] were given"),
        ((arrays | {"txt": 0},), "the input 'txt' is not known"),
        ((arrays["image"], arrays["text"], arrays["mask"]), "input 'text' has shape .* order of the inputs"),
    ]:
        with pytest.raises(tg.BindingError, match=message):
            assorted.pre(*given)


def test_post_takes_one_buffer_or_one_for_each_head(detector):
    (whole,) = mla_output(detector)
    expected = detector.post(whole)
    assert same(detector.post(whole.tobytes()), expected)
    assert same(detector.post(whole[:960].reshape(1, -1).view(np.int8), bytes(whole[960:])), expected)


def test_mla_bytes_may_lie_at_any_address(assorted):
    buffers = mla_output(assorted)
    assert same(
        assorted.post(*(memoryview(b"x" + bytes(buffer))[1:] for buffer in buffers)), assorted.post(*buffers)
    )


def test_a_refused_call_writes_nothing(detector):
    (whole,) = mla_output(detector)
    out = [np.zeros(head.shape, np.float32) for head in detector.outputs]
    shared = np.zeros(600, np.float32)
    for buffers, results, message in [
        ([whole[:-1]], out, "holds 1439 bytes; it must hold exactly 1440"),
        ([bytes(1441)], out, "exactly 1440"),
        ([whole.view(np.float32)], out, "float32 array"),
        ([whole[960:], whole[:960]], out, "exactly 960"),
        ([whole] * 3, out, "3 buffers were given"),
        ([whole], out[:1], "out holds 1 buffers"),
        ([whole], [out[0], out[1].astype(np.float64)], "dtype float64"),
        ([whole], [out[0], bytes(360)], "read-only"),
        ([whole], [shared.reshape(1, 5, 6, 20), shared[-90:].reshape(1, 5, 6, 3)], "overlap"),
        ([shared.view(np.uint8)[:1440]], [out[0], shared[350:440].reshape(1, 5, 6, 3)], "overlap"),
    ]:
        with pytest.raises(tg.BindingError, match=message):
            detector.post(*buffers, out=results)
    assert not any(array.any() for array in (*out, shared))
    frame, size = np.zeros((20, 22, 3), np.float32), detector.mla_input_bytes[0]
    for buffer, message in [
        (bytearray(size + 16), "exactly"),
        (np.zeros(size + 1, np.int8)[1:], "aligned to 16"),
    ]:
        with pytest.raises(tg.BindingError, match=message):
            detector.pre(frame, out=[buffer])


def test_with_out_no_tensor_is_allocated(load):
    b = Builder()
    (head,) = b.mla([b.quantize(b.input("x", (1, 200_000)))], [b.edge("y", (1, 200_000), "int8")])
    pack = load(b.finish(b.dequantize(head)))
    values, codes = np.zeros((1, 200_000), np.float32), np.zeros(200_000, np.int8)
    tracemalloc.start()
    assert pack.pre(values, out=[codes])[0] is codes
    assert pack.post(codes, out=values)[0] is values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


def test_one_head_alone_and_raw(detector):
    (whole,) = mla_output(detector)
    scores = detector.head("score_0")
    assert scores is detector.head(1) is detector.head(-1) is detector.head("dequantize_3/score_0")
    for buffers in ([whole], [whole[960:]], [whole[:960], whole[960:]]):
        assert same([scores.decode(*buffers)], detector.post(whole)[1:])
        codes = reference.untile(whole[960:], tg.TensorSpec((1, 5, 6, 3), "int8", tg.MlaCBlocked((5, 4, 3))))
        assert same([scores.raw(*buffers)], [codes])
    for key in (2, "score", None):
        with pytest.raises(tg.BindingError, match="dequantize_2/bbox_0"):
            detector.head(key)


@pytest.mark.parametrize("nchw", [True, "inputs", "outputs"])
@pytest.mark.slow
def test_nchw_is_the_same_tensors_transposed(load, assorted, nchw):
    planar = load(manifests.assorted(), nchw=nchw)

    def turned(arrays, side):
        return [a.transpose(0, 3, 1, 2).copy() if a.ndim == 4 and nchw in (True, side) else a for a in arrays]

    arrays, buffers = [random_like(tensor, RNG) for tensor in assorted.inputs], mla_output(assorted)
    assert same(planar.pre(*turned(arrays, "inputs")), assorted.pre(*arrays))
    assert same(planar.post(*buffers), turned(assorted.post(*buffers), "outputs"))


def test_stages_end_and_begin_at_compiled_plugins(load):
    pack = load(manifests.staged())
    sides = [
        [(tensor.name, tensor.plugin) for tensor in (*stage.inputs, *stage.outputs)] for stage in pack.stages
    ]
    assert sides == [
        [("x", None), ("dequantization_3", "APU_1")],
        [("y", None), ("mixed", "APU_1"), ("between", "MLA_2")],
        [("between", "MLA_1"), ("result", None)],
    ]
    assert (pack.pre, pack.post) == (pack.stages[0].pre, pack.stages[2].post)


def with_batch_in_shapes(manifest, batch):
    manifest = copy.deepcopy(manifest)
    for plugin in manifest["plugins"]:
        params = plugin["config_params"].get("params", {})
        for shape in [
            *params.get("input_shapes", []),
            *params.get("output_shapes", []),
            params.get("frame_shape", [0]),
        ]:
            shape[0] = batch
    return manifest


@pytest.mark.parametrize("counted", [False, True])
def test_a_batch_is_its_samples_back_to_back(load, detector, counted):
    pack = load(with_batch_in_shapes(manifests.detector(3), 3) if counted else manifests.detector(3))
    frames = random_like(pack.inputs[0], RNG)
    assert frames.shape == (3, 20, 22, 3)
    assert same(pack.pre(frames), [np.concatenate([detector.pre(frame)[0] for frame in frames])])
    samples = RNG.integers(0, 256, (3, 1440), np.uint8)
    expected = [np.concatenate(heads) for heads in zip(*map(detector.post, samples), strict=True)]
    assert same(pack.post(samples), expected)
    assert same(pack.post(samples[:, :960].copy(), samples[:, 960:].copy()), expected)
    assert same([pack.head(1).decode(samples)], expected[1:])


@pytest.mark.parametrize(("shape", "meant", "size"), [((1, 213), (1, 213), 448), ((2, 3), (2, 3, 1), 192)])
def test_the_size_settles_what_a_frame_of_rank_two_means(load, shape, meant, size):
    b = Builder()
    tiles = b.tiled("y", meant, "bfloat16", meant)
    manifest = b.finish(b.cast(b.detessellate(*b.mla([b.input("x", (16,), "int8")], [tiles]))))
    raw = RNG.integers(0, 256, size, np.uint8)
    expected = run_transforms(manifest, {"y": raw})["out_0"]
    manifest["plugins"][1]["config_params"]["params"] |= {
        "frame_shape": list(shape),
        "slice_shape": list(shape),
    }
    (result,) = load(manifest).post(raw)
    assert result.tobytes() == expected.tobytes()
