"""The reference reads each family's record: against literal numbers, and the formulas in FP64."""

import numpy as np
import pytest

from support import fp64_detection
from tessgen import reference
from tessgen.planning.families import ALIASES, FAMILIES

pytestmark = pytest.mark.filterwarnings("error")

NAN, LN2 = np.nan, np.log(2)
SIZE, GRIDS = (200, 310), [(7, 10), (4, 5), (2, 3)]

# The channels of each head, and the other arguments.
MODELS = {
    "yolov8": ({"boxes": 64, "scores": 5, "keypoints": 6}, {}),
    "yolo26": ({"boxes": 4, "scores": 5, "keypoints": 6}, {}),
    "yolo_decoded": ({"boxes": 4, "scores": 5}, {}),
    "yolox": ({"boxes": 4, "scores": 5, "objectness": 1}, {}),
    "yolov5": ({"boxes": 30}, {"priors": "coco"}),
    "ssd": ({"boxes": 24, "scores": 30}, {"priors": "torchvision"}),
    "yunet": ({"boxes": 4, "scores": 1, "objectness": 1, "keypoints": 10}, {}),
    "scrfd": ({"boxes": 8, "scores": 2, "keypoints": 20}, {}),
    "retinaface": ({"boxes": 8, "scores": 4, "keypoints": 20}, {}),
    "detr": ({"boxes": 4, "scores": 6}, {"activation": "softmax"}),
    "rtdetr": ({"boxes": 4, "scores": 5}, {}),
    "rfdetr": ({"boxes": 4, "scores": 5}, {}),
}


def model(name, channels=(), **options):
    """The arguments of `detect`, with random heads."""
    rng, (usual, settings) = np.random.default_rng(0), MODELS[name]
    grids = [(1, 100)] if name in fp64_detection.DETRS else GRIDS
    heads = {
        role: [np.float32(rng.normal(0, 1.5, (*grid, count))) for grid in grids]
        for role, count in (usual | dict(channels)).items()
        if count
    }
    return {"size": SIZE, "scores": None, "activation": "sigmoid"} | heads | settings | options


def check(name, arguments):
    """Every candidate is found, and is near its formula."""
    found = reference.detect(name, **arguments, threshold=0.01, iou=1, limit=10**6)
    decoded = fp64_detection.decode(name, **arguments)
    assert len(found.scores) == (decoded.candidates & (decoded.scores > 0.01)).sum() > 20
    assert {field.dtype.name for field in found if field is not None} == {"float32", "int32"}
    fp64_detection.assert_close(found, decoded)
    return found


def one_cell(name, boxes, scores, size=(8, 8), activation="none", **options):
    """Detect in a level of one cell, whose stride is 8. The options that are tuples are heads."""
    heads = {"boxes": boxes, "scores": scores} | options
    heads |= {role: [np.float32([[v]])] for role, v in heads.items() if isinstance(v, tuple)}
    return reference.detect(name, size, activation=activation, **heads)


@pytest.mark.parametrize("order", ["anchor_major", "class_major"])
@pytest.mark.parametrize("name", [*FAMILIES, *sorted(ALIASES.keys() - FAMILIES.keys())])
def test_each_family_is_near_its_formulas(name, order):
    check(name, model(fp64_detection.ALIASES.get(name, name), order=order))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_its_record_and_not_its_name(name):
    renamed = reference.detect(FAMILIES[name]._replace(name="other"), **model(name))
    np.testing.assert_equal(tuple(renamed), tuple(reference.detect(name, **model(name))))


@pytest.mark.parametrize(
    ("name", "channels", "options"),
    [
        *[("yolov8", {"boxes": 4 * bins}, {"bins": bins}) for bins in (1, 7, 17, 32)],
        ("yolov8", {"angles": 1}, {}),
        ("yolo26", {"angles": 1}, {"strides": [99.9, 190, 512]}),
        ("yolov8", {"keypoints": 64}, {"keypoint_shape": (17, 3)}),
        ("yolo26", {"keypoints": 16}, {"keypoint_shape": (6, 2)}),
        ("scrfd", {"keypoints": 32}, {}),
        ("scrfd", {"keypoints": 32}, {"order": "class_major"}),
        ("yolox", {"boxes": 10, "scores": 0, "objectness": 0}, {}),
        ("yolox", {}, {"activation": ["none", "sigmoid", "none"]}),
        ("yunet", {}, {"activation": "none"}),
        ("yolov5", {}, {"priors": "coco_v7", "box_activation": "none", "activation": "none"}),
        ("yolov5", {"boxes": 8, "scores": 6, "objectness": 2}, {"priors": [[(3.3, 7), (90, 20)]] * 3}),
        ("retinaface", {}, {"activation": "softmax", "strides": [30, 60.5, 100]}),
        ("retinaface", {}, {"priors": [[(3.3, 7), (90, 20)]] * 3}),
        ("yolo_decoded", {}, {"size": (999, 7)}),  # it needs no stride
        ("detr", {}, {"box_activation": "none"}),
    ],
    ids=str,
)
def test_each_form_of_head_is_near_its_formulas(name, channels, options):
    check(name, model(name, channels, **options))


@pytest.mark.parametrize(
    ("name", "iou"),
    [
        ("yolo_decoded", 0.7),
        ("yolox", 0.65),
        ("yolov5", 0.45),
        ("yunet", 0.45),
        ("scrfd", 0.4),
        ("retinaface", 0.4),
    ]
    + [(name, 1) for name in fp64_detection.DETRS],
)
def test_a_family_suppresses_as_its_publisher_does(name, iou):
    assert FAMILIES[name].iou == iou


@pytest.mark.parametrize(
    ("name", "boxes", "scores", "options", "box", "score"),
    [
        ("yolo_decoded", (10, 20, 4, 6), (0.5,), {}, [8, 17, 12, 23], 0.5),
        ("yolox", (0.5, 1, 0, LN2), (0.5,), {"objectness": (0.75,)}, [0, 0, 8, 16], 0.375),
        ("yolox", (0.5, 1, 0, LN2, 3, 0.1, 0.5), None, {}, [0, 0, 8, 16], 0.5),
        ("yunet", (0.5, 1, 0, LN2), (7,), {"objectness": (0.25,)}, [0, 0, 8, 16], 0.5),
        (
            "yolov5",
            (0, 0, 0, 99, 99, 0),
            None,
            {"priors": [[(10, 3)]], "activation": "sigmoid"},
            [-1, -2, 9, 10],
            0.5,
        ),
        ("scrfd", (0, 0, 0, 0, 1, 2, 3, 4), (0, 1), {}, [-8, -16, 24, 32], 1),
        ("retinaface", (5, 0, 0, 5 * LN2), (0, 1), {"priors": [[(16, 16)]]}, [4, -12, 20, 20], 1),
        ("rtdetr", (0, 0, 0, 99), (1,), {"size": (10, 20)}, [5, 0, 15, 10], 1),
        ("detr", (0, 0, 0, 99), (0, np.log(3), np.log(4)), {"activation": "softmax"}, [2, 0, 6, 8], 0.375),
    ],
)
def test_one_box_by_hand(name, boxes, scores, options, box, score):
    found = one_cell(name, boxes, scores, **options)
    np.testing.assert_allclose(found.boxes, [box], atol=1e-5)
    np.testing.assert_allclose(found.scores, [score], atol=1e-6)


@pytest.mark.parametrize(("score", "objectness"), [(-1, -1), (1, NAN), (NAN, 1), (0.2, 9)])
def test_clipping_makes_no_candidate(score, objectness):
    assert one_cell("yolox", (0, 0, 0, 0), (score,), objectness=(objectness,)).anchors.tolist() == []


@pytest.mark.parametrize(
    ("scores", "classes"), [((0.5, 0.6, 0.9), [1]), ((0.5, 0.5, NAN), [0]), ((0.5, NAN, 0), [])]
)
def test_the_best_class_is_never_the_background(scores, classes):
    assert one_cell("detr", (0, 0, 0, 0), scores).classes.tolist() == classes


def test_class_major_by_hand():
    points = tuple(range(20))
    found = one_cell("scrfd", (0, 1, 0, 2, 0, 3, 0, 4), (0, 1), keypoints=points, order="class_major")
    assert found.boxes.tolist() == [[-8, -16, 24, 32]]
    assert found.keypoints[0, :2].tolist() == [[8, 24, 1], [40, 56, 1]]


@pytest.mark.parametrize(
    ("name", "channels", "options", "message"),
    [
        ("yolov5", {}, {"priors": None}, r"shape \(3, anchors, 2\)"),
        ("yolov5", {}, {"priors": "voc"}, "coco, coco_v7"),
        ("yolox", {"objectness": 0}, {}, "needs one"),
        ("yolo26", {"objectness": 1}, {}, "has none"),
        ("yolo26", {"scores": 0}, {}, "heads of their own"),
        ("yolox", {"angles": 1}, {}, "angles are given"),
        ("yolo26", {}, {"keypoint_shape": (4, 2)}, "within 6 channels"),
        ("ssd", {}, {"order": "planar"}, "anchor_major, class_major"),
    ],
)
def test_what_a_family_lacks_or_needs_is_named(name, channels, options, message):
    with pytest.raises(ValueError, match=message):
        reference.detect(name, **model(name, channels, **options))
