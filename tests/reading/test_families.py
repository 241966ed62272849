"""What each family of detector takes from a pack, and what it refuses."""

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests
from support.commands import tessgen
from support.detectors import (
    DETR,
    PIXELS,
    RETINAFACE,
    RFDETR,
    SCRFD,
    YOLOX,
    YUNET,
    Stored,
    of_levels,
    of_queries,
)

BF16, STRIDES = [Stored("bfloat16")], (8, 16, 32)
ORIENTED = {"bbox": 64, "class_logit": 15, "angle": 1}
COCO = tg.Detect("yolov5", priors="coco")
PACKS = {
    "yolov8": lambda: of_levels({"bbox": 64, "class_prob": 80}),
    "yolo_decoded": lambda: of_levels({"bbox": 4, "class_prob": 80}, ranges=PIXELS),
    "yolox": lambda: of_levels(YOLOX),
    "yolov5": lambda: of_levels({"output": 255}),
    "yunet": lambda: of_levels(YUNET, numbers=STRIDES),
    "scrfd": lambda: of_levels(SCRFD),
    "retinaface": lambda: of_levels(RETINAFACE),
    "detr": lambda: of_queries(DETR),
    "rtdetr": lambda: of_queries(RFDETR),
}


@pytest.fixture
def read(tmp_path):
    return lambda manifest, detect, **options: detectors.project_of(tmp_path, manifest, detect, **options)


@pytest.mark.parametrize("pack", PACKS)
def test_a_pack_fits_its_own_family_alone(pack, read):
    def fits(family):
        try:
            return bool(read(PACKS[pack](), COCO if family == "yolov5" else family))
        except tg.AdmissionError:
            return False

    assert [family for family in (*PACKS, "yolo26", "ssd") if fits(family)] == [pack]


@pytest.mark.parametrize(
    ("manifest", "detect", "expected"),
    [
        (of_levels({"bbox": 68, "class_prob": 80}), "yolov8", {"bins": 17, "classes": 80}),
        (of_levels({"bbox": 4, "class_prob": 3}), "yolo11", {"bins": 1}),
        (of_levels({"bbox": 4, "class_prob": 3}, stored=BF16), tg.Detect("yolov8", bins=1), {"bins": 1}),
        (
            of_levels({"bbox": 80, "class_prob": 64}, named=False),
            tg.Detect("yolov8", bins=20),
            {"classes": 64},
        ),
        (of_levels(ORIENTED), "yolov8", {"is_oriented": True, "classes": 15}),
        (of_levels(ORIENTED), tg.Detect("yolov8", boxes=[0, 1, 2], scores=[3, 4, 5]), {"is_oriented": True}),
        (of_levels(ORIENTED, named=False), tg.Detect("yolov8", angles=[6, 7, 8]), {"is_oriented": True}),
        (of_levels(YOLOX | {"class_logit": 1}, named=False), "yolox", {"classes": 1, "iou": 0.65}),
        (of_levels(YOLOX, ((96,), (24,)), stored=[detectors.DENSE]), "yolox", {"anchors": 120}),
        (of_levels(RETINAFACE), tg.Detect("retinaface", names={1: "face"}), {"names": ("0", "face")}),
        (
            of_levels({"bbox": 4, "class_prob": 3}, ((6, 9),), ranges=PIXELS, size=(60, 90)),
            "yolo_decoded",
            {"anchors": 54},
        ),
        (of_levels({"output": 85}), "yolox", {"classes": 80, "activation": "sigmoid"}),
        (of_levels({"output": 255}), tg.Detect("yolox", scores=[0, 1, 2]), {"classes": 250}),
        (of_levels({"output": 255}, stored=BF16), COCO, {"classes": 80, "box_activation": "sigmoid"}),
        (of_levels({"output": 18}, ranges={"output": (255.0, -128)}), COCO, {"box_activation": "none"}),
        (of_levels(YUNET, stored=BF16, named=False), "yunet", {"activation": "none", "keypoints": 5}),
        (of_levels({"class_logit": 2, "bbox": 8}, named=False), "scrfd", {"anchors": 252, "keypoints": 0}),
        (of_levels(RETINAFACE, stored=BF16, named=False), "retinaface", {"activation": "softmax"}),
        (of_queries(DETR, named=False), "detr", {"activation": "softmax", "box_activation": "sigmoid"}),
        (of_queries({"logits": 4, "pred_boxes": 4}, stored=BF16), "detr", {"box_activation": "none"}),
        (of_queries({"logits": 9, "pred_boxes": 4}), tg.Detect("dfine", scores="logits"), {"iou": 1}),
        (
            of_levels({"bbox": 64, "class_prob": 1, "keypoint": 64}),
            tg.Detect("yolov8", keypoint_shape=(17, 3)),
            {"keypoints": 17},
        ),
    ],
)
def test_what_is_understood(manifest, detect, expected, read):
    detector = read(manifest, detect).detector
    assert {field: getattr(detector, field) for field in expected} == expected


@pytest.mark.parametrize(
    ("manifest", "detect", "message"),
    [
        (of_levels({"bbox": 80, "class_prob": 3}, named=False), "yolov8", "--detect-bins"),
        (of_levels({"bbox": 4, "class_prob": 3}, stored=BF16), "yolov8", "already decoded.*--detect-bins"),
        (of_levels(ORIENTED | {"bbox": 4}), "yolov8", "boxes of yolo26.*--detect-bins"),
        (of_levels({"class_logit": 2, "bbox": 8}), "yolov8", "boxes of 2 anchors"),
        (of_levels(ORIENTED, named=False), "yolov8", "--detect-angles"),
        (
            of_levels(ORIENTED),
            tg.Detect("yolov8", boxes=[0, 1, 2], scores=[3, 4, 5], angles=[]),
            "do not fit",
        ),
        (of_levels(ORIENTED, ranges={"angle": (255.0, -128)}), "yolov8", "hold no logits"),
        (of_levels({"bbox": 4, "class_prob": 3}), "yolo_decoded", "no boxes in pixels"),
        (of_levels({"output": 85}, stored=BF16), "yolox", "--detect-activation"),
        (of_levels({"output": 85}, ranges={"output": (40.0, -20)}), "yolox", "--detect-activation"),
        (of_levels({"output": 18}), "yolox", "YOLOv5's 3 anchors of 6"),
        (of_levels(YOLOX, ranges=PIXELS), "yolox", "they hold pixels"),
        (of_levels({"output": 255}, ranges={"output": (0.4, -120)}), COCO, "they hold pixels"),
        (of_levels({"bbox": 4, "class_logit": 3}, stored=BF16), "yolo_decoded", "named for logits"),
        (of_levels(YOLOX | {"class_logit": 1}), "yunet", "another family"),
        (of_levels({"cls": 1, "obj": 1, "bbox": 4}, numbers=STRIDES), "yolox", "another family"),
        (of_levels({"ssd_loc": 8, "ssd_confidence": 4}), "retinaface", "another family"),
        (of_levels({"score": 2, "bbox": 8}, stored=BF16), "scrfd", "--detect-activation"),
        (of_levels({"output": 255}), "yolov5", "its own anchors.*--detect-priors"),
        (of_levels({"output": 255}, ((8, 12), (4, 6))), COCO, "priors are for 3 levels"),
        (of_levels(RETINAFACE, ((16, 24), (8, 12), (4, 6))), "retinaface", "strides 4, 8, 16"),
        (of_levels(SCRFD | {"keypoint": 30}), "scrfd", "--detect-keypoint-shape"),
        (of_levels({"bbox": 4, "class_prob": 3}), "detr", "not a list of queries"),
        (of_queries(DETR, 100, size=(640, 640)), "yolo_decoded", "no stride gives"),
        (of_queries(RFDETR, stored=BF16, named=False), "rfdetr", "--detect-box-activation"),
        (
            of_queries(RFDETR, numbers=detectors.NUMBERS | {"dets": (0.4, -128)}),
            "rfdetr",
            "does not fit its name",
        ),
        (
            of_queries({"logits": 4, "box_logits": 4}, named=False),
            "detr",
            "could hold the boxes or the scores",
        ),
        (of_queries(DETR), tg.Detect("detr", names=["cat"]), "names has 1 entries.*21 classes besides"),
    ],
)
def test_what_is_refused(manifest, detect, message, read):
    with pytest.raises(tg.AdmissionError, match=message):
        read(manifest, detect)


@pytest.mark.parametrize(
    ("family", "fields", "message"),
    [
        ("yolov8", {"bins": 0}, "from 1 to 256"),
        ("yolo26", {"bins": 16}, "yolo26 has none"),
        ("yolov8", {"keypoint_shape": (4, 4)}, "2 values, or 3"),
        ("yolov8", {"names": "cat"}, "a string for each class"),
        ("yolov8", {"objectness": [1]}, "yolov8 has none"),
        ("yolox", {"angles": [1]}, "yolox has none"),
        ("yolox", {"box_activation": "none"}, "yolox has none"),
        ("detr", {"box_activation": "softmax"}, "use one of none, sigmoid"),
        ("detr", {"strides": [8]}, "detr has none"),
        ("yolov5", {"priors": np.ones((3, 6))}, r"\(levels, anchors, 2\)"),
        ("yolov5", {"priors": "tensorflow"}, "coco or coco_v7"),
        ("retinaface", {"order": "class_major"}, "retinaface has none"),
    ],
)
def test_bad_fields(family, fields, message):
    with pytest.raises(tg.AdmissionError, match=message):
        tg.Detect(family, **fields)


def with_range(manifest, low, high):
    manifest["input_nodes"][0]["input_range"] = [low, high]
    return manifest


@pytest.mark.parametrize(
    ("pack", "family", "shown", "mean", "std", "order", "fill"),
    [
        ("yolox", "yolox", (0, 255), 0, 1, (2, 1, 0), 114),
        ("yunet", "yunet", (0, 255), 0, 1, (2, 1, 0), 0),
        ("retinaface", "retinaface", (-123, 151), (104, 117, 123), 1, (2, 1, 0), (123, 117, 104, 0)),
        ("yolo_decoded", "yolo_decoded", (0, 1), 0, 255, None, 114),
        ("detr", "detr", (-2.1, 2.6), (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), None, 0),
        ("rtdetr", "rfdetr", (-2.1, 2.6), (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), None, 0),
        ("rtdetr", "dfine", (0, 1), 0, 255, None, 0),
    ],
)
def test_the_usual_input(pack, family, shown, mean, std, order, fill, read):
    project = read(with_range(PACKS[pack](), *shown), family, pixels=tg.Pixels(format="bgr"))
    pixels = project.plans["images"].op.pixels
    assert np.allclose(pixels.mean, mean) and np.allclose(pixels.std, std)
    assert (pixels.channel_order, project.requests["images"].fill) == (
        order,
        fill if isinstance(fill, tuple) else (fill,),
    )


def test_a_clipped_objectness_bounds_the_scores(read):
    project = read(of_levels(YOLOX, ranges={"objectness_logit": (20.0, 127)}), "yolox")
    detector, heads = project.detector, project.pack.stages[-1].outputs
    assert detector.greatest_score(detector.levels[0], heads) == pytest.approx(0.5, abs=0.001)


def test_scrfd_has_no_usual_input(read):
    with pytest.raises(tg.AdmissionError, match="--mean and --std"):
        read(with_range(PACKS["scrfd"](), -1, 1), "scrfd", pixels=tg.Pixels(format="nv12"))


@pytest.mark.slow
def test_a_picture_reaches_yolox_as_bgr(tmp_path):
    from PIL import Image

    manifest = with_range(PACKS["yolox"](), 0, 255)
    manifest["plugins"][0]["config_params"]["params"]["channel_params"] = [[1.0, -128]]
    Image.new("RGB", (96, 64), (10, 20, 30)).save(tmp_path / "a.png")
    path, tiles = manifests.written(tmp_path, manifest), tmp_path / "tiles.bin"
    assert tessgen("run", path, "pre", tmp_path / "a.png", "--detect", "yolox", "-o", tiles) == 0
    assert (np.fromfile(tiles, np.int8)[:3] + np.int16(128)).tolist() == [30, 20, 10]
