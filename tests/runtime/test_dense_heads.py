"""The dense, unpadded heads of the vendor's PCIe route."""

import json

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests
from support.commands import tessgen
from support.detectors import Stored
from support.paths import REAL_PACKS
from support.unfused import run_transforms


def padded(batch=1):
    """Sliced heads of both dtypes, two of them from one piece, in another order than the MLA's."""
    b = manifests.Builder(batch)
    raw = [
        b.edge("a", (1, 4, 4, 16), "int8"),
        b.edge("b", (1, 3, 5, 8), "bfloat16"),
        b.edge("c", (1, 2, 3, 16), "int8"),
    ]
    first, second, third = b.mla([b.quantize(b.input("x", (1, 16)))], raw, unpack=True)
    return b.finish(
        b.cast(b.slice(second, (0, 1, 0, 1), (1, 3, 5, 7)), "half"),
        b.dequantize(b.slice(first, (0, 0, 0, 4), (1, 4, 4, 13)), name="scores"),
        b.dequantize(third, name="whole"),
        b.dequantize(b.slice(first, (0, 0, 0, 0), (1, 4, 4, 4)), name="boxes"),
    )


def swapped(*shapes):
    """Two heads of one size, with no padding, in the reverse of the MLA's order."""
    b = manifests.Builder()
    raw = [b.edge(name, shape, "int8") for name, shape in zip("ab", shapes, strict=True)]
    first, second = b.mla([b.quantize(b.input("x", (1, 16)))], raw, unpack=True)
    return b.finish(b.dequantize(second, 3.0, name="second"), b.dequantize(first, name="first"))


def by_the_reference(manifest, seed=0):
    """The MLA's buffers; each head as its last transform takes it, and as that gives it."""
    rng, plugins = np.random.default_rng(seed), manifest["plugins"]
    (mla,) = [each for each in plugins if each["processor"] == "MLA"]
    raw = {node["name"]: rng.integers(0, 120, node["size"], np.uint8) for node in mla["output_nodes"]}
    values, makers = run_transforms(manifest, raw), {x["output_nodes"][0]["name"]: x for x in plugins}
    dense, decoded = [], []
    for node in plugins[-1]["input_nodes"]:
        last = makers[node["name"]]
        dtype = np.uint16 if "cast" in last["config_params"]["kernel"] else np.int8
        shape = last["config_params"]["params"]["input_shapes"][0]
        dense.append(values[last["input_nodes"][0]["name"]].view(dtype).reshape(shape[1:]))
        decoded.append(values[node["name"]].tobytes())
    return list(raw.values()), dense, decoded


def as_bytes(arrays):
    return [each.tobytes() for each in arrays]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    return lambda manifest, **how: tg.load_pack(
        manifests.written(tmp_path_factory.mktemp("pack"), manifest), **how
    )


@pytest.fixture(scope="module")
def model(load):
    return load(padded())


def test_post_and_each_head_take_them_shaped_or_flat(model):
    raw, dense, decoded = by_the_reference(padded())
    strided = [np.repeat(each, 2, -1)[..., ::2] for each in dense]
    for given in (dense, [each[None] for each in dense], strided, as_bytes(dense), map(np.ravel, dense)):
        given = list(given)
        assert as_bytes(model.post(*given)) == decoded
        for head, own, expected in zip(model.outputs, given, decoded, strict=True):
            assert head.decode(own).tobytes() == head.decode(*given).tobytes() == expected
            assert np.array_equal(head.argmax(own), head.argmax(*raw))


@pytest.mark.slow
def test_a_batch_has_each_heads_samples_in_turn(load):
    samples = [by_the_reference(padded(), seed) for seed in range(3)]
    dense = [np.stack(each) for each in zip(*(sample[1] for sample in samples), strict=True)]
    decoded = [b"".join(each) for each in zip(*(sample[2] for sample in samples), strict=True)]
    model = load(padded(3))
    assert as_bytes(model.post(*dense)) == decoded
    assert [head.decode(own).tobytes() for head, own in zip(model.outputs, dense, strict=True)] == decoded


def test_what_is_not_all_the_dense_heads_is_refused(model):
    _, (half, scores, whole, boxes), _ = by_the_reference(padded())
    for given in (
        (half, boxes, whole, scores),
        (half, scores, whole),
        (half, scores, whole, boxes, boxes),
        (half, scores.T, whole, boxes),
        (half.view(np.float16), scores, whole, boxes),
        (half, scores, whole, boxes.ravel().view(np.float32)),
        (half, scores, whole, None),
    ):
        with pytest.raises(tg.BindingError, match=r"dense, in the model's order, with \[120, 144, 96, 64\]"):
            model.post(*given)


@pytest.mark.slow
def test_they_keep_their_channels_last_under_nchw(load):
    model, (raw, dense, _) = load(padded(), nchw=True), by_the_reference(padded())
    flat_cube = [*dense[:3], dense[3].ravel()]
    assert as_bytes(model.post(*flat_cube)) == as_bytes(model.post(*raw))
    for head in (model.head("scores"), model.head("boxes")):  # the second has one shape in both orders
        with pytest.raises(tg.BindingError):
            head.decode(head.raw(*raw))


def test_a_pack_with_tiles_takes_none(load):
    with pytest.raises(tg.BindingError, match="the tensor's own"):
        load(manifests.detector()).post(*by_the_reference(manifests.detector())[1])


def test_shapes_tell_the_order_where_sizes_do_not(load):
    manifest = swapped((1, 2, 6, 16), (1, 3, 4, 16))
    model, (_, dense, decoded) = load(manifest), by_the_reference(manifest)
    for given in (dense, dense[::-1], as_bytes(dense[::-1])):
        assert as_bytes(model.post(*given)) == decoded


def test_an_order_that_nothing_tells_is_refused(load):
    manifest = swapped((1, 3, 4, 16), (1, 3, 4, 16))
    model, (_, dense, decoded) = load(manifest), by_the_reference(manifest)
    with pytest.raises(tg.BindingError, match=r"the MLA's order, which is the heads \[1, 0\]"):
        model.post(*dense)
    assert as_bytes(model.post(dense[1].reshape(-1), dense[0].reshape(-1))) == decoded


def test_detect_takes_them(tmp_path):
    manifest = detectors.yolo(box=4, stored=(Stored("int8", None, after=(0, 0, 12)),))
    model = detectors.Model(tmp_path, manifest, "yolo26")
    (raw,) = model.scene()
    values = run_transforms(manifest, {"MLA_0": raw})
    slices = [x for x in manifest["plugins"] if x["config_params"].get("kernel") == "slice_transform"]
    expected = model.pack.detect(raw)
    assert len(expected)
    detectors.assert_same(
        model.pack.detect(*(values[x["output_nodes"][0]["name"]] for x in slices)), expected
    )


@pytest.mark.slow
def test_the_command_takes_them_by_name_or_in_order(model, tmp_path):
    path, (_, dense, decoded) = manifests.written(tmp_path, padded()), by_the_reference(padded())
    names = [head.name for head in model.outputs]
    np.savez(tmp_path / "named.npz", **dict(sorted(zip(names, dense, strict=True))))
    for number, each in enumerate(dense):
        each.tofile(tmp_path / f"{number}.bin")
    for number, files in enumerate(([tmp_path / "named.npz"], sorted(tmp_path.glob("*.bin")))):
        assert tessgen("run", path, "post", *files, "-o", tmp_path / f"out{number}.npz") == 0
        with np.load(tmp_path / f"out{number}.npz") as results:
            assert as_bytes(results[name] for name in names) == decoded


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", [x for x in REAL_PACKS if x.name.startswith(("ssd", "mobile", "efficient"))], ids=lambda x: x.stem
)
def test_real_packs_without_tiles(path):
    _, dense, decoded = by_the_reference(json.loads(path.read_text()))
    assert as_bytes(tg.load_pack(path).post(*dense)) == decoded
