"""`detect` from Python: hard inputs, placements, batches, threads and refusals."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tessgen as tg
import tessrun
from support import detectors, fp64_detection, manifests
from support.commands import imported, tessgen
from support.detectors import FIELDS, Stored, assert_same, model_fixture, ssd, yolo
from support.paths import EXAMPLES
from tessgen import reference
from tessgen.tools.detections import Outputs

v8 = model_fixture(yolo(classes=2, grids=((4, 6),), stored=(Stored("bfloat16"), Stored())), "yolov8")
direct = model_fixture(
    yolo(4, 30, ((8, 12),), keypoints=2, masks=(8, 12, 3), stored=[Stored("bfloat16")]),
    tg.Detect("yolo26", activation="none", keypoint_shape=(2, 3)),
)
batched = model_fixture(yolo(classes=5, grids=((8, 12),), batch=2), "yolov8")
softmax = model_fixture(ssd((6, 6), 4, ((2, 2), (1, 1))), detectors.TORCHVISION)


def test_probabilities_get_no_second_sigmoid(v8):
    boxes, scores = v8.blank()
    scores[1, 2, 1] = 230 / 255  # the code 102
    found = v8.detect([boxes, scores])
    assert (found.scores.round(3).tolist(), found.classes.tolist(), found.anchors.tolist()) == (
        pytest.approx([0.902]),
        [1],
        [8],
    )


def test_a_softmax_does_not_overflow(v8):
    boxes, scores = v8.blank()
    boxes[0, 0, 3::16], scores[0, 0, 0] = 100, 1
    assert np.asarray(v8.detect([boxes, scores])).tolist() == [[-40, -40, 56, 56, 1, 0]]


def test_equal_scores_go_in_anchor_order(direct):
    boxes, scores, *rest = direct.blank()
    boxes[:], levels = 0.25, np.resize([0.5, 0.75, 0.375], 40)
    scores.reshape(96, -1)[:40, 7] = levels
    assert (
        direct.detect([boxes, scores, *rest], iou=0.45).anchors.tolist()
        == np.argsort(-levels, kind="stable").tolist()
    )


def test_boxes_of_no_area_are_both_kept(direct):
    boxes, scores, *rest = direct.blank()
    boxes[0, 1], scores[0, :2, 0] = (1, 0, -1, 0), 0.5
    assert direct.detect([boxes, scores, *rest], iou=0).boxes.tolist() == [[4, 4, 4, 4]] * 2


def test_nans_are_no_candidates_and_infinities_are(direct):
    boxes, scores, points, *rest = direct.blank()
    scores[0, :4, 0], boxes[0, 1, 2], boxes[0, 2], points[0, 3] = (
        (np.nan, 0.5, 0.5, np.inf),
        np.nan,
        np.inf,
        -np.nan,
    )
    found = direct.detect(
        [boxes, scores, points, *rest], iou=0.5, place=direct.pack.place((32, 48), "stretch")
    )
    assert (found.anchors.tolist(), found.boxes[1].tolist()) == ([3, 2], [0, 0, 48, 32])
    assert set(found.keypoints[0].view(np.uint32).ravel()) == {0x7FC00000}


def test_the_background_hides_no_object(softmax):
    heads = softmax.blank()
    for scores in heads[1::2]:
        scores[..., ::4] = 8
    heads[1][0, 0, [4 + 1, 20 + 3]] = 7.5
    found = softmax.detect(heads)
    assert (found.anchors.tolist(), found.classes.tolist()) == ([1, 5], [1, 3])


@pytest.mark.parametrize("name", ["v8", "direct", "softmax"])
def test_it_equals_the_reference_and_is_near_fp64(name, request):
    model = request.getfixturevalue(name)
    buffers, detector = model.scene(), model.outputs.detector
    found = model.pack.detect(*buffers, threshold=0.1)
    assert len(found) > 1
    assert_same(found, model.outputs.expected(buffers, threshold=0.1))
    exact = fp64_detection.decode(detector.family.name, detector.size, **model.outputs.arguments(buffers))
    fp64_detection.assert_close(found, exact)


def test_options(direct):
    buffers = direct.outputs.random(direct.rng)
    for options in (
        {"limit": 0},
        {"limit": 10**30},
        {"classes": [3, 3, 29]},
        {"classes": []},
        {"iou": 0.2, "agnostic": True},
    ):
        expected = direct.outputs.expected(
            buffers, **options | {"limit": min(options.get("limit", 300), 9999)}
        )
        assert_same(direct.pack.detect(*buffers, **options), expected)
    assert len(direct.pack.detect(*buffers, limit=10**30)) > 300


def test_placements_and_batches(batched):
    buffers, place = batched.scene(), batched.pack.place
    expected = [batched.outputs.expected(buffers, sample) for sample in range(2)]
    for found, theirs in zip(batched.pack.detect(*buffers), expected, strict=True):
        assert_same(found, theirs)
    mosaic = [place((50, 70), "stretch", into=into, sample=1) for into in ((48, 0, 96, 64), (0, 0, 48, 64))]
    crop = place((1080, 1920), "letterbox", crop=(-20, 100, 900, 700))

    def mapped(sample, places):
        places = [(each.source, each.target, each.size) for each in places]
        return reference.to_frames(batched.outputs.expected(buffers, sample, placements=places), places)

    (first, second), (third,) = mapped(1, mosaic), mapped(0, [crop])
    for found, theirs in zip(
        batched.pack.detect(*buffers, place=[mosaic[0], crop, mosaic[1]]), (first, third, second), strict=True
    ):
        assert len(found)
        assert_same(found, theirs)
    assert_same(batched.pack.detect(*buffers, place=crop), third)
    assert batched.pack.detect(*buffers, place=[]) == []


def test_boxes_are_clipped_to_what_the_image_shows(v8):
    boxes, scores = v8.blank()
    boxes[1, 2, 15::16], scores[1, 2, 0] = 100, 1  # far larger than the image, which is 64x96
    place = v8.pack.place((128, 256), "crop", shorter=128)
    assert v8.detect([boxes, scores], place=place).boxes.tolist() == [[80, 32, 176, 96]]
    assert place.to_frame([0, 0, 96, 64]).tolist() == [80, 32, 176, 96]


def test_targets_that_leave_the_image_and_crops(batched):
    buffers, pack = batched.scene(), batched.pack
    boxes = [(-30.5, 7, 500, 333.3), (900, 100, 1300.2, 1100)]
    for shorter in (64, 77, 150):
        (places,) = pack.crops((1080, 1920), boxes, "crop", shorter=shorter)
        for place, found in zip(places, pack.detect(*buffers, place=places), strict=True):
            own = [(place.source, place.target, place.size)]
            expected = batched.outputs.expected(buffers, place.sample, placements=own)
            assert len(found)
            assert_same(found, *reference.to_frames(expected, own, batched.outputs.detector.size))


def test_threads_share_a_detector(direct):
    scenes = [direct.scene() for _ in range(4)]
    expected = [direct.outputs.expected(each) for each in scenes]
    with ThreadPoolExecutor(4) as pool:
        for turn, found in enumerate(pool.map(lambda each: direct.pack.detect(*each), scenes * 100)):
            assert_same(found, expected[turn % 4])


def test_a_call_allocates_only_its_results(direct):
    buffers = direct.scene(2)
    direct.pack.detect(*buffers)
    tracemalloc.start()
    found = direct.pack.detect(*buffers)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < sum(getattr(found, name).nbytes for name in FIELDS[:6]) + 3000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 25}, "threshold is 25; pass a number from 0 to 1"),
        ({"threshold": np.nan}, "threshold is nan"),
        ({"iou": "0.5"}, "iou is '0.5'"),
        ({"limit": -1}, "limit is -1"),
        ({"limit": [3]}, r"limit is \[3\]"),
        ({"classes": [2]}, "classes holds 2; there are 2"),
        ({"classes": ["person"]}, "list of integers"),
        ({"agnostic": "yes"}, "True or False"),
        ({"place": (480, 640)}, "what place"),
        ({"place": tg.Placement((9, 9), (0, 0, 9, 9), (600, 0, 640, 640))}, "a target"),
        ({"place": tg.Placement((9, 9), (0, 0, 9, 9), (0, 0, 9, 9), 1)}, "sample 1"),
    ],
)
def test_bad_arguments(options, message, v8):
    with pytest.raises(tg.BindingError, match=message):
        v8.pack.detect(*v8.scene(), **options)


def test_a_wrong_buffer_and_a_pack_that_cannot_detect(v8):
    with pytest.raises(tg.BindingError, match="must hold exactly"):
        v8.pack.detect(bytes(100))
    with pytest.raises(tg.BindingError, match="--detect"):
        tg.load_pack(EXAMPLES / "detector_mpk.json").detect(b"")


@pytest.mark.slow
def test_a_package_and_the_commands(tmp_path, capsys):
    manifest = yolo(
        classes=3,
        grids=((4, 6),),
        masks=(8, 12, 5),
        named=False,
        numbers=detectors.NUMBERS | {"class_prob": (600.0, -128)},
    )
    path, flags = manifests.written(tmp_path, manifest), ("--detect", "yolov8", "--detect-scores", "out_1/1")
    outputs, rng = Outputs(detectors.project_of(tmp_path, manifest, "yolov8")), np.random.default_rng(0)
    (raw,) = outputs.encoded([outputs.objects(rng, 3)], rng)
    assert tessgen("build", path, "-o", tmp_path, *flags) == 0
    package = imported(tmp_path / "test")
    found = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(package.detect))(raw)))
    assert isinstance(found, tessrun.Detections) and len(found)
    assert_same(found, outputs.expected([raw]))
    with pytest.warns(tg.RangeWarning, match="can exceed 0.425"):
        assert not package.detect(raw, threshold=0.5)

    raw.tofile(tmp_path / "dump.bin")
    assert (
        tessgen(
            "run", path, "detect", tmp_path / "dump.bin", "-o", tmp_path / "found.npz", "--limit", 2, *flags
        )
        == 0
    )
    with np.load(tmp_path / "found.npz") as saved:
        assert all(
            np.array_equal(saved[name], getattr(found, name)[:2])
            for name in FIELDS
            if name not in ("keypoints", "oriented")
        )
    capsys.readouterr()
    for command, text in (
        (("explain",), "out_1/1  scores        0      0 to 0.425       none        0.425"),
        (("show",), "int test_detect("),
        (("verify",), "detect: exact"),
        (("bench", "--seconds", 0), "detect finds 20 objects"),
    ):
        assert tessgen(*command, path, "detect", *flags) == 0
        assert " ".join(text.split()) in " ".join(capsys.readouterr().out.split())
    assert tessgen("explain", path, *flags[2:]) == 1
    assert "without --detect" in capsys.readouterr().err
