"""A pack the other way round, against its manifest's transforms undone one at a time."""

import json

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests
from support.commands import imported, tessgen
from support.paths import EXAMPLES, REAL_PACKS
from support.unfused import random_like, undo_transforms

MADE = sorted(path for each in REAL_PACKS[:1] for path in each.parent.glob("made/*_mpk.json"))


def assert_reverses(pack, manifest):
    rng = np.random.default_rng(0)
    mlas = [plugin for plugin in manifest["plugins"] if plugin["processor"] == "MLA"]
    for stage, mla in zip(pack.stages, mlas, strict=True):
        raw = {node["name"]: rng.integers(0, 64, node["size"], np.uint8) for node in mla["input_nodes"]}
        values = undo_transforms(manifest, raw)
        for result, tensor in zip(stage.decode_inputs(*raw.values()), stage.inputs, strict=True):
            assert (result.shape, result.tobytes()) == (tensor.shape, values[tensor.name].tobytes())

        heads = {head.name: random_like(head, rng) for head in stage.outputs}
        values = undo_transforms(manifest, heads)
        for result, node in zip(stage.encode_outputs(heads), mla["output_nodes"], strict=True):
            assert result.tobytes() == values[node["name"]].tobytes(), node["name"]


def sliced_twice():
    """Two heads from one tiled tensor, with channels between them that neither has."""
    b = manifests.Builder()
    (tiles,) = b.mla(
        [b.quantize(b.input("x", (1, 16)))], [b.tiled("both", (1, 3, 5, 22), "int8", (2, 5, 22))]
    )
    whole = b.detessellate(tiles)
    parts = b.slice(whole, (0, 0, 0, 0), (1, 3, 5, 4)), b.slice(whole, (0, 1, 0, 6), (1, 3, 5, 22))
    return b.finish(*map(b.dequantize, parts))


@pytest.mark.parametrize(
    "make", [manifests.assorted, sliced_twice, pytest.param(manifests.staged, marks=pytest.mark.slow)]
)
def test_both_inverses_equal_the_reference(make, tmp_path):
    assert_reverses(tg.load_pack(manifests.written(tmp_path, make()), reverse=True), make())


@pytest.mark.slow
@pytest.mark.parametrize("path", REAL_PACKS, ids=lambda path: path.name)
def test_on_the_real_packs(path):
    assert_reverses(tg.load_pack(path, reverse=True), json.loads(path.read_text()))


@pytest.mark.slow
@pytest.mark.parametrize("path", MADE, ids=lambda path: path.name)
def test_other_forms_of_manifest_give_back_what_was_decoded(path):
    pack, rng = tg.load_pack(path, reverse=True), np.random.default_rng(0)
    heads = pack.post(*(rng.integers(0, 64, size, np.uint8) for size in pack.mla_output_bytes))
    assert [each.tobytes() for each in pack.post(*pack.encode_outputs(*heads))] == [
        each.tobytes() for each in heads
    ]
    buffers = pack.pre(*(random_like(tensor, rng) for tensor in pack.inputs))
    assert all(map(np.array_equal, pack.pre(*pack.decode_inputs(*buffers)), buffers))


@pytest.mark.slow
def test_a_batch_of_frames_in_nchw(tmp_path):
    manifest = detectors.yolo(4, 3, ((2, 3),), size=(8, 12), batch=2)
    path, rng = manifests.written(tmp_path, manifest), np.random.default_rng(0)
    assert tessgen("build", path, "-o", tmp_path, "--reverse", "--nchw", "--pixels") == 0
    pack, one = imported(tmp_path / "test"), detectors.yolo(4, 3, ((2, 3),), size=(8, 12))
    frames = rng.integers(0, 256, (2, 8, 12, 3), np.uint8)
    (seen,) = pack.decode_inputs(*pack.pre(frames))
    assert np.abs(seen - frames.transpose(0, 3, 1, 2) / 255).max() < 0.5 / 255
    heads = [random_like(head, rng) for head in pack.outputs]
    for head in heads:
        head.flags.writeable = False
    for sample, raw in enumerate(pack.encode_outputs(*heads)[0].reshape(2, -1)):
        known = {
            each.name: head[sample].transpose(1, 2, 0) for each, head in zip(pack.outputs, heads, strict=True)
        }
        assert raw.tobytes() == undo_transforms(one, known)["MLA_0"].tobytes()

    with pytest.raises(tg.BindingError, match=r"hold \[5\] bytes; this model's MLA takes exactly \[576\]"):
        pack.decode_inputs(bytes(5))
    with pytest.raises(tg.BindingError, match="1 outputs were given"):
        pack.encode_outputs(heads[0])
    with pytest.raises(tg.BindingError, match="has shape"):
        pack.encode_outputs(*heads[::-1])


def test_fp16_inputs_come_back_as_fp32(tmp_path):
    b = manifests.Builder()
    types = [{"scalar": "float16", "shape": [1, 4, 16]}]
    (x,) = b.plugin("A65", [b.input("w", (1, 4))], [b.edge("x", (1, 4, 16), "float16")], output_types=types)
    (y,) = b.mla([b.quantize(b.slice(x, (0, 1, 0), (1, 4, 16)), 4.0, 0)], [b.edge("y", (1, 16), "int8")])
    manifest = b.finish(b.dequantize(y))
    pack, x = (
        tg.load_pack(manifests.written(tmp_path, manifest), reverse=True),
        np.arange(64).reshape(1, 4, 16) / 4,
    )
    (seen,) = pack.decode_inputs(*pack.pre(x.astype(np.float16)))
    assert seen.dtype == np.float32 and np.array_equal(seen[0, 1:], x[0, 1:]) and not seen[0, 0].any()


def test_it_must_be_asked_for():
    with pytest.raises(tg.BindingError, match="reverse=True"):
        tg.load_pack(EXAMPLES / "detector_mpk.json").decode_inputs(b"")
