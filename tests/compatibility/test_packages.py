"""Packages that are built today give the results that the release's gave."""

import numpy as np
import pytest

import tessgen as tg
import tessrun
from compatibility.release import SPECS, assert_pinned, floats, noise, stored
from tessgen import reference


def described(tensors):
    return [
        (t.name, t.shape, t.dtype, t.mla_dtype, t.multiplier, t.scale, t.zero_point, t.plugin)
        for t in tensors
    ]


def test_a_plain_kernel(rebuilt):
    plain, x, layout = rebuilt("kernels").plain, floats(1, 50, 48, 3), tg.MlaTiled((16, 48, 3))
    assert (plain.name, plain.target) == ("plain", "portable")
    assert plain.input == tg.TensorSpec(x.shape, "float32")
    assert plain.output == tg.TensorSpec(x.shape, "int8", layout)
    assert "int kernels_plain(" in plain.source

    assert np.array_equal(plain(x), reference.tile(reference.quantize(x, 12.5, -3), layout))
    assert_pinned("plain", plain(x))
    assert_pinned("plain", plain(x, out=np.ones(7200, np.int8), threads=3))
    with plain.bind(x, np.ones(7200, np.int8)) as again:
        assert_pinned("plain", again())


def test_a_kernels_statuses_become_errors(rebuilt):
    plain, x = rebuilt("kernels").plain, floats(1, 50, 48, 3)
    with pytest.raises(tessrun.BindingError, match="overlap"):
        plain(x, out=x.reshape(-1).view(np.int8))
    with pytest.raises(tessrun.BindingError, match="align"):
        plain(x, out=np.empty(7201, np.int8)[1:])


def test_a_strided_kernel(rebuilt):
    assert_pinned("pitched", rebuilt("kernels").pitched(noise(6, 24).view(np.int8)[:, :16]))


def test_a_pixel_kernel(rebuilt):
    camera = rebuilt("kernels").camera
    assert isinstance(camera, tessrun.PixelKernel)
    assert_pinned("camera", camera(noise(12, 16, 3)))
    crop = noise(7, 11, 4)[:, :9]
    assert_pinned("camera_placed", camera(crop, at=(2, 5), fill=(1, 2, 3, 4)))
    assert_pinned("camera_placed", camera(crop, at=(2, 5), fill=(1, 2, 3, 4), threads=2))


def test_a_select_kernel(rebuilt):
    scores, raw = rebuilt("kernels").scores, noise(640)
    assert isinstance(scores, tessrun.SelectKernel)
    assert_pinned("scores", scores(raw))
    assert_pinned("scores_gather", scores.gather(raw, [19, 0, 7]))
    assert_pinned("scores_argmax", scores.argmax(raw, group=5))
    assert np.array_equal(scores.argmax(raw), scores(raw).argmax(-1))

    found = scores.candidates(raw, 0.93)
    assert_pinned("scores_candidates", *found)
    with pytest.raises(tessrun.CapacityError) as caught:
        scores.candidates(raw, 0.93, capacity=2)
    assert caught.value.found == len(found.positions)
    assert np.array_equal(caught.value.candidates.positions, found.positions[:2])


def test_a_pack_describes_itself(rebuilt):
    detector = rebuilt("detector")
    assert isinstance(detector.pack, tessrun.Pack)
    assert described(detector.inputs + detector.outputs) == [
        ("image", (1, 80, 80, 3), "uint8", "int8", 255.1245880126953, None, -128, None),
        ("text", (1, 7, 16), "float32", "int8", 37.5, None, -11, None),
        ("dequantize_3/scores", (1, 12, 12, 48), "float32", "int8", None, 0.003916960209608078, -128, None),
        ("cast_2/boxes", (1, 12, 12, 16), "float32", "bfloat16", None, None, None, None),
    ]
    assert (detector.mla_input_bytes, detector.mla_output_bytes) == ((19280,), (12288,))
    assert "int detector_scores(" in detector.kernels["scores"].source


@pytest.mark.parametrize("name", ["detector", "staged", "device"])
def test_a_pack_knows_its_manifest(rebuilt, name):
    assert rebuilt(name).fingerprint == stored("fingerprints.json")[f"{name}_mpk.json"]
    assert rebuilt(name).check(SPECS / f"{name}_mpk.json")
    assert not rebuilt(name).check(SPECS / "assorted_mpk.json")


@pytest.mark.parametrize("threads", [1, 3])
def test_pre(rebuilt, threads):
    pre, frame, text = rebuilt("detector").pre, noise(80, 80, 3), floats(1, 7, 16)
    assert_pinned("pre", *pre(frame, text, threads=threads))
    assert_pinned("pre", *pre({"text": text, "image": frame}, out=[np.ones(19280, np.int8)], threads=threads))
    assert_pinned("pre_placed", *pre(frame[10:60, 5:70], text, at=(20, 3), fill=114, threads=threads))


@pytest.mark.parametrize("threads", [1, 3])
def test_post(rebuilt, threads):
    post, raw = rebuilt("detector").post, noise(12288)
    out = [np.ones((1, 12, 12, channels), np.float32) for channels in (48, 16)]
    post(raw.tobytes(), out=out, threads=threads)
    assert_pinned("post", *out)
    assert_pinned("post", *post(raw[:5376], raw[5376:], threads=threads))


@pytest.mark.parametrize(
    ("name", "own", "dtype"), [("boxes", slice(5376), np.uint16), ("scores", slice(5376, None), np.int8)]
)
def test_a_head(rebuilt, name, own, dtype):
    head = rebuilt("detector").head(name)
    for raw in (noise(12288), noise(12288)[own]):
        assert_pinned(f"head_{name}", head.decode(raw))
        assert_pinned(f"head_{name}_raw", head.raw(raw, out=np.empty(head.shape, dtype)))
        assert_pinned(f"head_{name}_candidates", *head.candidates(raw, threshold=0.98))
        assert_pinned(f"head_{name}_gather", head.gather(raw, positions=[143, 0, 7]))
        assert_pinned(f"head_{name}_argmax", head.argmax(raw, group=8))
        assert head.argmax(raw).shape == (1, 12, 12)


@pytest.mark.parametrize("threads", [1, 2])
def test_stages_and_a_batch(rebuilt, threads):
    staged = rebuilt("staged")
    first, second = staged.stages
    assert first.outputs[0].plugin == second.inputs[0].plugin == "APU_1"
    assert_pinned("stage0_pre", *staged.pre(floats(2, 32), threads=threads))
    assert_pinned("stage0_post", *first.post(noise(32), threads=threads))
    assert_pinned("stage1_pre", *second.pre(floats(2, 16), threads=threads))

    raw = noise(2, 48)
    assert_pinned("stage1_post", *staged.post(raw, threads=threads))
    assert_pinned("stage1_post", *staged.post(raw[:, :16].copy(), raw[:, 16:].copy(), threads=threads))
    assert_pinned("stage1_post", staged.head("result").decode(raw), staged.head(1).decode(raw))
    assert np.array_equal(staged.head("result").argmax(raw), staged.head("result").decode(raw).argmax(-1))


def test_an_ev74_pack(rebuilt):
    device, raw = rebuilt("device"), noise(640)
    assert_pinned("device_pre", *device.pre(noise(1, 4, 5, 16).view(np.int8)))
    assert_pinned("device_post", *device.post(raw))
    assert np.array_equal(device.head(0).raw(raw), reference.untile(raw, device.kernels["scores"].input))


def test_an_ev74_kernel(rebuilt):
    scores, raw = rebuilt("device").kernels["scores"], noise(640)
    assert isinstance(scores, tg.ev74.DeviceKernel)
    assert scores.packet.entry == "tessgen_ev74_detessdequant_v1"
    assert "__kernel" in scores.source

    model = tg.ev74.Model(dma="immediate", flush=False)
    assert_pinned("device_post", scores.on(model).submit(raw).wait(timeout=60))
    assert (model.counters.jobs, model.counters.dma_bytes_written) == (1, 1600)
    with pytest.raises(tessrun.DeviceError, match="local memory"):
        scores.on(tg.ev74.Model(local_bytes=64))(raw)
