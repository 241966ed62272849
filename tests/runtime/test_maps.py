"""`labels`, `to_frame`, masks and probabilities from Python, and the tools that take them."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest

import tessgen as tg
from support import fp64_maps, manifests
from support.commands import tessgen
from support.detectors import DENSE, Stored, manifest_of, model_fixture, project_of, yolo
from support.paths import EXAMPLES
from support.tools import need_module
from tessgen import pipeline, reference

SIZE = 64, 96
HEADS = [("class_logit_0", (16, 24, 5)), ("class_logit_1", (1, 30, 41)), ("class_logit_2", (1, 1, 1100))]
masked = model_fixture(yolo(4, 3, ((8, 12),), "class_logit", masks=(16, 24, 32), batch=2), "yolo26")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    manifest = manifest_of(HEADS, stored=[Stored(), DENSE, Stored("bfloat16")], batch=2)
    return manifests.written(tmp_path_factory.mktemp("maps"), manifest)


@pytest.fixture(scope="module")
def model(path):
    """A pack, its MLA's bytes, and the heads in those."""
    pack, rng = tg.load_pack(path, reverse=True), np.random.default_rng(0)
    raw = pack.encode_outputs(*(rng.normal(0, 3, head.shape).astype(np.float32) for head in pack.outputs))
    return pack, raw, pack.post(*raw)


def where(place):
    return place.source, place.target, place.size


@pytest.mark.parametrize("threads", [1, 3])
def test_they_follow_each_placement(model, threads):
    pack, raw, (logits, depth, _) = model
    places = [
        pack.place((90, 200), "letterbox", sample=1),
        pack.place((70, 50), "crop", shorter=100),
        pack.place((9, 11), "stretch", crop=(-3, 2, 8, 20), into=(48, 0, 96, 64)),
    ]
    labels = pack.head(0).labels(*raw, place=places, outside=255, threads=threads)
    for place, found in zip(places, labels, strict=True):
        own = logits[place.sample]
        assert (
            np.array_equal(found, reference.labels(own, where(place), SIZE, 255)) and found.dtype == np.uint8
        )
        values = pack.head(0).to_frame(*raw, place={"images": place}, channels=[4, 0], threads=threads)
        assert np.array_equal(values, reference.to_frame(own[..., [4, 0]], where(place), SIZE))
        expected = reference.to_frame(depth[place.sample, 0, ..., None], where(place), SIZE, np.nan)
        assert pack.head(1).to_frame(*raw, place=place, outside=np.nan).tobytes() == expected.tobytes()
    assert 255 not in labels[0] and 255 in labels[1] and 255 in labels[2]


def test_without_a_placement_each_sample_has_the_images_size(model):
    pack, raw, (logits, *_) = model
    out = [np.empty(SIZE, np.uint8) for _ in range(2)]
    assert pickle.loads(pickle.dumps(pack.head(0))).labels(*raw, out=out)[1] is out[1]
    assert np.array_equal(out[1], reference.labels(logits[1], ((0, 0, 96, 64), (0, 0, 96, 64), SIZE), SIZE))


def test_a_placement_of_another_model_brings_its_size(model, masked):
    pack, raw, (logits, *_) = model
    other = tg.load_pack(EXAMPLES / "detector_mpk.json", pixels=tg.Pixels())
    place = dataclasses.replace(other.crops((40, 80), [(0, 0, 80, 40)], "letterbox")[0][0], sample=0)
    with pytest.raises(tg.BindingError, match=r"for an image of \(320, 320\)"):
        masked.pack.detect(*masked.scene(), place=place)
    found = pack.head(0).to_frame(*raw, place=place)
    assert np.array_equal(found, reference.to_frame(logits[0], where(place), (320, 320)))
    assert np.abs(found - fp64_maps.enlarged(logits[0], where(place), (320, 320))).max() < 1e-4


@pytest.mark.parametrize(
    ("head", "method", "options", "message"),
    [
        (2, "labels", {}, "a map has rows and columns"),
        (1, "labels", {}, "no axis of channels"),
        (0, "labels", {"outside": 256}, "the labels are uint8"),
        (0, "labels", {"outside": -1}, "at least 0"),
        (0, "labels", {"out": np.zeros((9, 9), np.int32)}, r"contiguous uint8\[9, 9\]"),
        (0, "labels", {"out": np.zeros((9, 18), np.uint8)[:, ::2]}, "contiguous"),
        (0, "labels", {"place": None, "out": np.zeros(SIZE, np.uint8)}, "a list of 2"),
        (0, "labels", {"place": None, "out": [np.zeros(SIZE, np.uint8)] * 2}, "overlap"),
        (0, "labels", {"place": (9, 9)}, "what place"),
        (0, "to_frame", {"channels": [5]}, "there are 5"),
        (0, "to_frame", {"outside": "nan"}, "pass a number"),
        (0, "to_frame", {"threads": 0}, "from 1 to"),
        (0, "to_frame", {"place": tg.Placement((9, 9), (0, 0, 9, 9), (0, 0, 9, 9), 2)}, "sample 2"),
    ],
)
def test_bad_arguments(head, method, options, message, model):
    pack, raw, _ = model
    with pytest.raises(tg.BindingError, match=message):
        getattr(pack.head(head), method)(*raw, **{"place": pack.place((9, 9), "stretch")} | options)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_top_k_gives_probabilities(activation, model):
    pack, raw, (*_, logits) = model
    found, e = pack.head(2).top_k(*raw, k=5, activation=activation), np.exp(logits.astype(np.float64))
    exact = e / (e.sum(-1, keepdims=True) if activation == "softmax" else 1 + e)
    assert np.array_equal(found.channels, pack.head(2).top_k(*raw, k=5).channels)
    np.testing.assert_allclose(found.values, np.take_along_axis(exact, found.channels, -1), rtol=0, atol=1e-6)
    with pytest.raises(tg.BindingError, match="softmax or sigmoid"):
        pack.head(2).top_k(*raw, k=5, activation="relu")


def test_a_package_that_detects_has_no_maps(masked, tmp_path):
    with pytest.raises(tg.BindingError, match="build it without detect"):
        masked.pack.head("mask").labels(*masked.scene())
    files = pipeline.generate(project_of(tmp_path, yolo(masks=(16, 24, 32)), "yolov8"), "portable").files
    assert not [path for path, text in files.items() if "labels" in text or "_to_frame" in text]


def test_masks_are_in_the_frame(masked):
    raw, place = masked.scene(), masked.pack.place
    places = [place((200, 333), "letterbox", sample=1), place((12, 10), "stretch", crop=(-2, 1, 9, 15))]
    for place, found in zip(places, masked.pack.detect(*raw, place=places), strict=True):
        found = pickle.loads(pickle.dumps(found))
        expected = masked.outputs.crops(
            raw, ((*row, place) for row in zip(found.anchors, found.boxes, strict=True))
        )
        assert found.masks.shape == (len(found), *place.size) and found.masks.any()
        for each, crop in zip(found, expected, strict=True):
            x1, y1, x2, y2 = np.ceil(each.boxes[0]).astype(int)
            assert np.array_equal(each.mask_crops[0], crop) and np.array_equal(
                each.masks[0, y1:y2, x1:x2], crop
            )
            assert each.masks.sum() == crop.sum()


def test_threads_share_the_masks(masked):
    raw, place = masked.scene(), masked.pack.place((400, 555), "letterbox")
    alone = masked.pack.detect(*raw, place=place).masks
    assert alone.any()
    for threads in (2, 7, 3):
        assert np.array_equal(masked.pack.detect(*raw, place=place, threads=threads).masks, alone)
    with pytest.raises(tg.BindingError, match="from 1 to"):
        masked.pack.detect(*raw, place=place, threads=0)


def test_masks_without_a_frame_and_none_at_all(masked):
    raw, place = masked.scene(), masked.pack.place((90, 90), "stretch")
    found = masked.pack.detect(*raw)[0]
    assert found.masks.shape == (len(found), 16, 24) and found.mask_crops is None
    for found in (
        masked.pack.detect(*raw, masks=False)[0],
        masked.pack.detect(*raw, place=place, masks=False),
    ):
        assert len(found) and found.masks is found.mask_crops is None
    nothing = masked.pack.detect(*raw, place=place, limit=0)
    assert (nothing.masks.shape, nothing.mask_crops) == ((0, 90, 90), [])


def test_300_detections_at_4k_allocate_only_their_crops(masked):
    boxes, scores, *rest = (
        masked.rng.normal(0, 1, x.shape[1:]).astype(np.float32) for x in masked.pack.outputs
    )
    raw = masked.outputs.encoded([dict(enumerate([boxes * 0 + 0.3, scores * 0 + 2, *rest]))] * 2, masked.rng)
    tiles = [masked.pack.place((2160, 3840), "stretch", sample=sample) for sample in range(2)]
    tracemalloc.start()
    found = masked.pack.detect(*raw, place=tiles, merge=True, iou=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(found) == 300 and peak < sum(crop.nbytes for crop in found.mask_crops) + 400_000 < 2e7


@pytest.mark.slow
def test_pycocotools_and_supervision_take_the_masks(masked):
    found = masked.pack.detect(*masked.scene(), place=masked.pack.place((480, 640), "letterbox"))
    areas, coco = [crop.sum() for crop in found.mask_crops], need_module("pycocotools.mask")
    assert [coco.area(coco.encode(np.asfortranarray(mask))) for mask in found.masks] == areas
    assert need_module("supervision").Detections(found.boxes, found.masks).area.tolist() == areas
    assert max(areas) > 1000


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1080, 1920), (100, 37), (7, 11)])
def test_it_is_pytorchs_interpolation(size, model):
    (pack, raw, (logits, *_)), torch = model, need_module("torch")
    planes, place = torch.tensor(logits[:1]).permute(0, 3, 1, 2), pack.place(size, "stretch")
    theirs = torch.nn.functional.interpolate(planes, size, mode="bilinear")[0].permute(1, 2, 0).numpy()
    assert np.abs(pack.head(0).to_frame(*raw, place=place) - theirs).max() < 1e-4 * np.ptp(logits)
    assert np.mean(pack.head(0).labels(*raw, place=place) == theirs.argmax(-1)) >= 0.9999


@pytest.mark.slow
def test_run_writes_maps_as_pictures(tmp_path, capsys):
    image, path = need_module("PIL.Image"), manifests.written(tmp_path, manifest_of(HEADS[:1]))
    pack, rng = tg.load_pack(path), np.random.default_rng(0)
    (raw := rng.integers(0, 256, pack.mla_output_bytes, np.uint8)).tofile(dump := tmp_path / "dump.bin")
    frame, place = ("--size", 90, 200, "--fit", "letterbox"), pack.place((90, 200), "letterbox")
    assert tessgen("run", path, "labels", dump, *frame, "-o", tmp_path / "labels.PNG") == 0
    assert np.array_equal(image.open(tmp_path / "labels.PNG"), pack.head(0).labels(raw, place=place))
    assert (
        tessgen("run", path, "to_frame", dump, *frame, "--head-channels", 2, "-o", tmp_path / "depth.png")
        == 0
    )
    values = pack.head(0).to_frame(raw, place=place)[..., 2]
    assert (
        np.abs(image.open(tmp_path / "depth.png") - (values - values.min()) / np.ptp(values) * 255).max()
        < 0.51
    )
    for flags, message in (
        (frame, "one channel"),
        (frame[:3], "--fit is missing"),
        (("--head", "x"), "not known"),
    ):
        assert tessgen("run", path, "to_frame", dump, *flags, "-o", tmp_path / "no.png") == 1
        assert message in capsys.readouterr().err and not (tmp_path / "no.png").exists()
    assert tessgen("verify", path) == 0
    assert "labels and to_frame: exact" in capsys.readouterr().out
