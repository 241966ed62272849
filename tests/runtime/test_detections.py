"""The families from Python: against FP64, with thresholds, names and tiles, and `Detections` as a list."""

import pickle

import numpy as np
import pytest

import tessgen as tg
from support import detectors, fp64_detection, manifests
from support.commands import imported, tessgen
from support.detectors import DETR, Model, Stored, assert_same, model_fixture, of_levels, of_queries

NAMES = ["cat", 'a "dog" */', "bird"]
tiled = model_fixture(
    of_levels({"bbox": 4, "class_logit": 3, "keypoint": 4}, ((8, 12),), stored=[Stored("bfloat16")], batch=2),
    tg.Detect("yolo26", names=NAMES, keypoint_shape=(2, 2)),
)
oriented = model_fixture(
    of_levels({"bbox": 4, "class_logit": 2, "angle": 1}, ((8, 12),), stored=[Stored("bfloat16")]), "yolo26"
)
detr = model_fixture(of_queries(DETR | {"logits": 4}), tg.Detect("detr", names=dict(enumerate(NAMES))))


@pytest.mark.slow
@pytest.mark.parametrize("case", list(detectors.CASES)[10:])
def test_each_family_is_near_its_formula_in_fp64(case, tmp_path):
    model = Model(tmp_path, *detectors.CASES[case]())
    scene, detector = model.scene(12), model.outputs.detector
    assert len(model.first(model.pack.detect(*scene))) > 3
    random = model.outputs.random(model.rng)
    for buffers in (scene, random):
        assert_same(model.first(model.pack.detect(*buffers)), model.outputs.expected(buffers))
    exact = fp64_detection.decode(detector.family.name, detector.size, **model.outputs.arguments(scene))
    fp64_detection.assert_close(model.first(model.pack.detect(*scene, threshold=0.05)), exact)


def with_objects(model, *objects):
    """Each is a sample, a cell, a class, a logit and four distances."""
    heads = [[np.zeros(head.shape[1:], np.float32) for head in model.pack.outputs] for _ in range(2)]
    for boxes, scores, *_ in heads:
        boxes[:], scores[:] = 1, -9
    for sample, cell, label, logit, distances in objects:
        heads[sample][0][cell], heads[sample][1][cell][label] = distances, logit
    return model.outputs.encoded([dict(enumerate(each)) for each in heads], model.rng)


def test_tiles_are_merged_in_the_frame(tiled):
    tiles = [
        tiled.pack.place((64, 160), "stretch", crop=(x, 0, x + 96, 64), sample=at)
        for at, x in enumerate((0, 64))
    ]
    both = (0, (3, 10), 1, 1, 1), (1, (3, 2), 1, 2, 1)
    raw = with_objects(tiled, *both, (0, (5, 1), 0, 3, 1), (1, (3, 2), 2, 0, 1))
    assert [len(each) for each in tiled.pack.detect(*raw, place=tiles)] == [2, 2]
    found = tiled.pack.detect(*raw, place=tiles, merge=True)
    assert found.names == NAMES
    assert found.boxes.tolist() == [[4, 36, 20, 52], [76, 20, 92, 36], [76, 20, 92, 36]]
    assert found.keypoints[1].tolist() == [[84, 28, 1]] * 2 and found.anchors[1] == 38
    assert len(tiled.pack.detect(*raw, place=tiles, merge=True, agnostic=True)) == 2
    assert tiled.pack.detect(*raw, place=tiles, merge=True, limit=1).names == ["cat"]
    assert not tiled.pack.detect(*raw, place=[], merge=True)


def test_what_cannot_be_merged(tiled, detr):
    places = [tiled.pack.place((side, side), "stretch") for side in (50, 60)]
    for place, message in ((None, "it is None"), (places, r"sizes \[\(50, 50\), \(60, 60\)\]")):
        with pytest.raises(tg.BindingError, match=message):
            tiled.pack.detect(*tiled.scene(), place=place, merge=True)
    with pytest.raises(tg.BindingError, match="would come twice"):
        detr.pack.detect(*detr.scene(), place=places[:1], merge=True)


def test_a_threshold_for_each_class(tiled, detr):
    raw = with_objects(tiled, *((0, (2 * label, 3 * label), label, 0, 1) for label in range(3)))
    for thresholds in ([0.6, 0.4, 0.5], np.float32([0.6, 0.4, 0.5])):
        assert tiled.pack.detect(*raw, threshold=thresholds)[0].classes.tolist() == [1]
    raw = detr.scene(12)
    every = detr.pack.detect(*raw)
    for thresholds in ([1, 0.25, 0.25], (1, 0.25, 0.25, 0)):  # the background needs none
        assert_same(detr.pack.detect(*raw, threshold=thresholds), every[every.classes > 0])
    for thresholds, message in (
        ([0.5], "one for each of 3 classes"),
        ([0.5, 2, 0], "from 0 to 1"),
        ([[], 1, 1], "number"),
    ):
        with pytest.raises(tg.BindingError, match=message):
            detr.pack.detect(*raw, threshold=thresholds)


def test_detections_are_indexed_as_a_list_is(tiled):
    found = pickle.loads(pickle.dumps(tiled.pack.detect(*tiled.scene())[0]))
    rows, chosen = np.asarray(found), found.classes > 0
    assert 0 < chosen.sum() < len(found)
    for index, expected in (
        (0, [0]),
        (-1, [-1]),
        (np.int64(1), [1]),
        (slice(1, 3),) * 2,
        (chosen,) * 2,
        ([2, 0],) * 2,
    ):
        part = found[index]
        assert np.array_equal(part, rows[expected]) and np.array_equal(
            part.keypoints, found.keypoints[expected]
        )
        assert part.names == [NAMES[each] for each in found.classes[expected]]
    assert [each.anchors.item() for each in found] == found.anchors.tolist() and not found[[]]
    assert found.oriented is found.corners is None
    for index in (len(found), (0, 1), None, "boxes", chosen[1:]):
        with pytest.raises(IndexError):
            found[index]


def test_an_oriented_box_goes_into_the_frame_unclipped(oriented):
    boxes, scores, angles = oriented.blank()
    scores[:] = -9
    boxes[3, 0], scores[3, 0, 1], angles[3, 0] = (1, 2, 3, 2), 5, 0.5
    found = oriented.detect([boxes, scores, angles], place=oriented.pack.place((96, 192), "letterbox"))
    centre = (np.array([0.5 + np.cos(0.5), 3.5 + np.sin(0.5)]) * 8 - (0, 8)) * 2
    assert found.oriented[0] == pytest.approx([*centre, 64, 64, 0.5])
    (corners,) = found.corners
    assert corners[0] == pytest.approx(
        centre + 32 * np.array([np.cos(0.5) - np.sin(0.5), np.sin(0.5) + np.cos(0.5)])
    )
    assert (
        found.boxes[0] == pytest.approx([*corners.min(0), *corners.max(0)], abs=1e-4)
        and found.boxes[0, 0] < 0
    )
    oriented.detect([boxes, scores, angles], place=oriented.pack.place((777, 1333), "letterbox"))
    with pytest.raises(tg.BindingError, match="stretches 96x192 to 64x96"):
        oriented.detect([boxes, scores, angles], place=oriented.pack.place((96, 192), "stretch"))


@pytest.mark.slow
def test_a_package_keeps_its_priors_and_its_names(tmp_path, capsys):
    manifest, priors = of_levels({"output": 2 * 8}, ((8, 12),)), [[(10.5, 13), (31, 17)]]
    np.save(tmp_path / "priors.npy", priors)
    (tmp_path / "names.txt").write_bytes(("\ufeff" + "\r\n".join(NAMES) + "\r\n").encode())
    flags = (
        "--detect",
        "yolov7",
        "--detect-priors",
        tmp_path / "priors.npy",
        "--detect-names",
        tmp_path / "names.txt",
    )
    assert tessgen("build", manifests.written(tmp_path, manifest), "-o", tmp_path, *flags) == 0
    assert tessgen("build", tmp_path / "test") == tessgen("verify", tmp_path / "test") == 0
    model = Model(tmp_path, manifest, tg.Detect("yolov5", priors=priors))
    found = imported(tmp_path / "test").detect(*(raw := model.scene()))
    assert_same(found, model.outputs.expected(raw))
    assert found.names == [NAMES[each] for each in found.classes] != []
    for command in (("explain",), ("bench", "--seconds", 0)):
        assert tessgen(*command, tmp_path / "test_mpk.json", "detect", *flags) == 0
    assert "objectness" in capsys.readouterr().out
