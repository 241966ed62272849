"""Which head has which role, and the packs and options that are refused."""

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests
from support.detectors import Stored, manifest_of, ssd, yolo
from tessgen import pipeline


@pytest.fixture
def planned(tmp_path):
    return lambda manifest, detect, **options: (
        detectors.project_of(tmp_path, manifest, detect, **options).detector
    )


def test_shapes_alone_give_the_roles_in_any_order(planned):
    heads = [
        (f"{kind}_{level}", (*grid, channels))
        for level, grid in enumerate(((8, 12), (4, 6), (2, 3)))
        for kind, channels in (("bbox", 64), ("class_logit", 1), ("keypoint", 51), ("mask_coeff", 32))
    ] + [("mask", (16, 24, 32))]
    for seed in range(4):
        order = [heads[at] for at in np.random.default_rng(seed).permutation(len(heads))]
        detector = planned(manifest_of(order, named=False), "YOLO11", nchw=bool(seed % 2))
        names = {
            "bbox": "boxes",
            "class_logit": "scores",
            "keypoint": "keypoints",
            "mask_coeff": "coefficients",
        }
        expected = [f"{names[name[:-2]]}{name[-2:]}" if name != "mask" else "prototypes" for name, _ in order]
        assert detector.roles == dict(enumerate(expected))
        assert (detector.size, detector.classes, detector.keypoints, detector.anchors) == (
            (64, 96),
            1,
            17,
            126,
        )
        assert detector.activation == "sigmoid"


@pytest.mark.parametrize("shape", [{"classes": 64}, {"classes": 32, "masks": (16, 24, 32)}])
def test_names_or_the_user_settle_a_doubt(shape, planned):
    assert planned(yolo(**shape), "yolov8").levels[0].heads["scores"] == 2
    with pytest.raises(
        tg.AdmissionError,
        match=r"could hold the .* field \w+ or with --detect-(?s:.*)2: 'out_2/2', int8\[1, 8, 12",
    ):
        planned(yolo(**shape, named=False), "yolov8")
    assert (
        planned(yolo(**shape, named=False), tg.Detect("yolov8", scores=["3", 2])).levels[0].heads["scores"]
        == 2
    )


def test_the_activation_follows_the_name_or_else_the_range(planned):
    def activation(detect="yolov8", **how):
        return planned(yolo(**how), detect).activation

    bf16 = [Stored("bfloat16")]
    assert activation(named=False) == activation(stored=bf16) == "none"
    assert (
        activation(named=False, scores="class_logit")
        == activation(stored=bf16, scores="class_logit")
        == "sigmoid"
    )
    assert (
        activation(scores="class_logit", numbers=detectors.NUMBERS | {"class_logit": (255.0, 0)}) == "sigmoid"
    )
    assert activation(tg.Detect("yolov8", activation="sigmoid")) == "sigmoid"
    with pytest.raises(tg.AdmissionError, match="field activation"):
        activation(named=False, stored=bf16)


def test_masks_can_be_left_out(planned):
    detect = tg.Detect("yolov8", boxes=[0, 1], scores=[2, 3], coefficients=[])
    assert planned(yolo(masks=(16, 24, 32)), detect).mask_shape is None


def test_other_heads_are_left_out_once_the_roles_are_given(planned):
    heads = [("bbox_0", (2, 3, 64)), ("mask_1", (5, 5, 7)), ("class_prob_0", (2, 3, 9))]
    with pytest.raises(tg.AdmissionError, match="fields boxes and scores"):
        planned(manifest_of(heads), "yolov8")
    assert planned(manifest_of(heads), tg.Detect("yolov8", boxes=[0], scores=[2])).roles == {
        0: "boxes_0",
        2: "scores_0",
    }


@pytest.mark.parametrize(
    ("manifest", "detect", "message"),
    [
        (
            yolo(),
            tg.Detect("yolo26"),
            r"no such head of boxes.*\nIts heads are:\n  0: 'out_0/bbox_0', int8\[1, 8, 12, 64\]",
        ),
        (ssd(), tg.Detect("yolov8"), "no such head of boxes"),
        (ssd((2, 5, 1)), tg.Detect("ssd"), r"\[2, 5, 1\] priors in a cell"),
        (ssd(), tg.Detect("ssd", priors="torchvision"), "priors in a cell"),
        (ssd(), tg.Detect("ssd", priors=[(0.5,) * 4]), "priors has 1 rows; give one for each of 183"),
        (ssd((2, 5, 1)), tg.Detect("ssd", priors=detectors.OWN_PRIORS), "field offsets"),
        (yolo(), tg.Detect("yolov8", boxes=["nothing"]), "'nothing' is not known"),
        (yolo(), tg.Detect("yolov8", boxes=[0, 1], scores=[1, 2]), "given twice"),
        (yolo(), tg.Detect("yolov8", boxes=[0], scores=[2, 3]), "boxes and scores that were given"),
        (yolo(), tg.Detect("yolov8", size=(96, 64)), r"the model's image is \(64, 96\)"),
        (yolo(classes=4), tg.Detect("yolo26"), "no such head of boxes"),
        (yolo(4, 64), tg.Detect("yolov8", bins=16), "no such head of boxes"),
        (
            manifest_of([("bbox_0", (2, 3, 64)), ("class_prob_0", (2, 3, 15)), ("keypoint_0", (2, 3, 8))]),
            tg.Detect("yolov8"),
            "4 points of x and y, or fewer and padding",
        ),
        (manifests.assorted(), tg.Detect("yolov8"), "cannot be read"),
        (manifests.staged(), tg.Detect("yolov8"), "field size"),
    ],
)
def test_packs_that_do_not_fit(manifest, detect, message, planned):
    with pytest.raises(tg.AdmissionError, match=message):
        planned(manifest, detect)


@pytest.mark.parametrize(
    ("family", "fields", "message"),
    [
        ("yolov4", {}, "use one of yolov8, yolo26, yolo_decoded"),
        (True, {}, "the family to detect is True"),
        ("yolov8", {"activation": "softmax"}, "no background"),
        ("yolov8", {"activation": "relu"}, "activation is 'relu'"),
        ("yolov8", {"priors": "tensorflow"}, "yolov8 has none"),
        ("yolov8", {"size": 640}, r"\(height, width\)"),
        ("yolov8", {"boxes": 1.5}, "list of heads"),
        ("yolov8", {"strides": 8}, "pixels in a cell"),
        ("yolov8", {"strides": [8, np.nan]}, "pixels in a cell"),
        ("yolov8", {"keypoint_shape": 17}, "points, values in each"),
        ("ssd", {"strides": [8]}, "ssd has none"),
        ("ssd", {"keypoints": [1]}, "ssd has none"),
        ("ssd", {"priors": [[150, 150, 30, 30]]}, "fractions"),
        ("ssd", {"priors": [[0.5, 0.5, np.nan, 1]]}, "fractions"),
    ],
)
def test_bad_fields(family, fields, message):
    with pytest.raises(tg.AdmissionError, match=message):
        tg.Detect(family, **fields)


def test_the_ev74_does_not_detect(tmp_path):
    with pytest.raises(tg.AdmissionError, match="CPU target"):
        pipeline.generate(detectors.project_of(tmp_path, yolo(), "yolov8"), "ev74")
