"""Each row of docs/zoo.md that is covered goes the whole way, on a made-up pack with that row's heads."""

import re
from typing import Any, NamedTuple

import numpy as np
import pytest

import tessgen as tg
from support import fp64_detection, fp64_maps, models
from support.paths import ROOT
from tessgen import reference
from tessgen.reading import project
from tessgen.reading.packs.boundary import Options
from tessgen.reading.recipes import files
from tessgen.tools.detections import Outputs

IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
CLIP = np.multiply([(0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)], 255)
UNIT, SIGNED, BYTES = (0, 255), (127.5, 127.5), (0, 1)
FRAME = np.random.default_rng(0).integers(0, 256, (135, 240, 3), np.uint8)


class Way(NamedTuple):
    """The way in, as the zoo's own scripts have it."""

    resize: str
    fit: str
    numbers: Any
    shorter: int | None = None
    fill: int = 0
    is_bgr: bool = False


class Row(NamedTuple):
    recipe: Any
    size: Any
    way: Way
    heads: dict
    channels: int = 3
    others: tuple = ()


def levels(side, strides=(8, 16, 32), by_stride=False, **channels):
    return {
        f"{name}_{stride if by_stride else at}": (side // stride, side // stride, count)
        for name, count in channels.items()
        for at, stride in enumerate(strides)
    }


def ssd(grids, counts, names=("ssd_loc", "ssd_confidence")):
    return {
        f"{name}_{at}": (side, side, count * each)
        for name, each in zip(names, (4, 91), strict=True)
        for at, (side, count) in enumerate(zip(grids, counts, strict=True))
    }


def own(task, way, **more):
    mean, std = way.numbers
    return tg.Recipe(
        task=task, resize=way.resize, fit=way.fit, shorter=way.shorter, mean=mean, std=std, **more
    ), way


YOLO, LOGITS = Way("linear", "letterbox", UNIT, fill=114), {"logits": (1000,)}
PILLOW = Way("pillow_bilinear", "stretch", IMAGENET)
SEGMENTS = {"mask_proto": (160, 160, 32)}
WORLD = {
    f"{name}_s{s}": (640 // s, 640 // s, n)
    for name, n in (("bbox_dfl", 64), ("class_prob", 80))
    for s in (8, 16, 32)
}


def with_own(task, way, size, heads, channels=3, **more):
    return Row(own(task, way, **more)[0], size, way, heads, channels)


ROWS = {
    "YOLOv8, YOLO11": Row("yolov8", 640, YOLO, levels(640, bbox=64, class_logit=80)),
    "YOLO-World": Row(
        "yolov8", 640, YOLO, WORLD, others=(("text_embeddings", (1, 80, 512)), ("prompt_mask", (1, 80)))
    ),
    "YOLO26": Row("yolo26", 640, YOLO, levels(640, (4, 8, 16, 32), bbox=4, class_logit=1)),
    "YOLO26 pose": Row("yolo26", 640, YOLO, levels(640, bbox=4, class_logit=1, keypoint=51)),
    "YOLOv8 and YOLO26 segmentation": Row(
        "yolov8", 640, YOLO, levels(640, bbox=64, class_logit=80, mask_coeff=32) | SEGMENTS
    ),
    "YOLO26 oriented": Row("yolo26", 1024, YOLO, levels(1024, bbox=4, class_logit=15, angle=1)),
    "YOLOv8 and YOLO11 oriented": Row("yolo11", 1024, YOLO, levels(1024, bbox=64, class_logit=15, angle=1)),
    "YOLOX": Row(
        "yolox",
        416,
        YOLO._replace(numbers=BYTES, is_bgr=True),
        levels(416, bbox=4, objectness_logit=1, class_logit=80),
    ),
    "YuNet": Row(
        "yunet",
        640,
        Way("linear", "letterbox", BYTES, is_bgr=True),
        levels(640, by_stride=True, cls=1, obj=1, bbox=4, kps=10),
    ),
    "SSD MobileNet v1, v2": Row(
        "ssd", 300, Way("linear_tf1", "stretch", SIGNED), ssd((19, 10, 5, 3, 2, 1), (3, 6, 6, 6, 6, 6))
    ),
    "SSDlite MobileNet v3": Row(
        "ssd", 320, Way("linear", "stretch", SIGNED), ssd((20, 10, 5, 3, 2, 1), (6,) * 6)
    ),
    "DETR": Row("detr", 640, PILLOW, {"logits": (100, 92), "box_logits": (100, 4)}),
    "D-FINE": Row(
        "dfine", 640, PILLOW._replace(numbers=UNIT), {"pred_boxes": (300, 4), "pred_logits": (300, 80)}
    ),
    "RF-DETR": Row("rfdetr", 384, PILLOW, {"dets": (300, 4), "labels": (300, 91)}),
    "RF-DETR segmentation": Row(
        "rfdetr", 312, PILLOW, {"dets": (100, 4), "labels": (100, 91), "masks": (78, 78, 100)}
    ),
    "ResNet-18 and -34, VGG, ResNeXt, DLA, HRNet, Wide ResNet": Row(
        "torchvision_v1", 224, Way("pillow_bilinear", "crop", IMAGENET, 256), LOGITS
    ),
    "RegNet, DenseNet, ResNet-50": with_own(
        "classify", Way("pillow_bicubic", "crop", IMAGENET, 232), 224, LOGITS
    ),
    "EfficientNet-Lite, Inception v3": with_own(
        "classify", Way("pillow_bicubic", "crop", SIGNED, 341), 299, LOGITS
    ),
    "ViT-B/16": Row("vit", 224, PILLOW._replace(numbers=SIGNED), LOGITS),
    "MNIST": with_own("classify", Way("area", "stretch", UNIT), 28, {"logits": (10,)}, 1),
    "DINOv3": Row("dinov3", 224, PILLOW, {"class_embedding": (384,), "patch_embeddings": (196, 384)}),
    "SigLIP 2": Row(
        tg.Recipe(base="siglip", head="image_embeds"),
        224,
        PILLOW._replace(numbers=SIGNED),
        {"image_embeds": (768,)} | LOGITS,
    ),
    "NetVLAD": with_own("embed", PILLOW, (480, 640), {"descriptor": (4096,)}),
    "BoT ReID": with_own(
        "embed", Way("pillow_bicubic", "stretch", BYTES), (256, 128), {"embedding": (2048,)}
    ),
    "CLIP": Row("clip", 224, Way("pillow_bicubic", "crop", CLIP, 224), {"image_embeds": (512,)}),
    "EfficientSAM": with_own(
        "map", PILLOW._replace(numbers=UNIT), 1024, {"masks": (256, 256, 3), "iou": (3,)}
    ),
    "FCN-HRNet": with_own("labels", Way("linear", "stretch", IMAGENET), 512, {"logits": (128, 128, 150)}),
    "SegFormer-B0": Row("segformer", 512, PILLOW, {"logits": (128, 128, 150)}),
    "Depth Anything 3": with_own(
        "map",
        Way("area", "crop", IMAGENET),
        (280, 504),
        {"depth": (280, 504, 1), "depth_conf": (280, 504, 1)},
        head="depth",
    ),
    "Depth Anything V2, MiDaS": Row(
        "depth_anything_v2", (518, 686), Way("cubic", "stretch", IMAGENET), {"predicted_depth": (518, 686)}
    ),
    "LightStereo, RAFT-Stereo": with_own(
        "tensors", Way("linear", "stretch", IMAGENET), (540, 1920), {"disparity": (540, 960)}
    ),
}


def test_the_manual_claims_just_these_rows_and_enough_models():
    claimed, left = (ROOT / "docs" / "zoo.md").read_text().split("## Not covered")
    counts, others = (dict(re.findall(r"^\| (.*?) \| (\d+) \|", part, re.M)) for part in (claimed, left))
    covered = sum(map(int, counts.values()))
    assert counts.keys() == ROWS.keys() and covered + sum(map(int, others.values())) == 157
    assert covered >= 140 and f"{covered} of" in claimed


def check_input(model, row, size, place, inputs):
    way = row.way
    assert place == model.place(FRAME.shape[:2], way.fit, shorter=way.shorter)
    pixels = tg.Pixels(format="rgb", resize=way.resize)
    image, _ = reference.compose([FRAME], [place], size, pixels, way.fill, row.channels)
    mean, std = np.float32(way.numbers[0]), np.float32(way.numbers[1])
    expected = (image[..., :: -1 if way.is_bgr else 1] - mean) / std
    assert np.array_equal(
        model.decode_inputs(*model.pre(inputs))[0][0], reference.cast(reference.cast(expected))
    )


def check_detections(model, path, recipe, place, inputs):
    read = project.read(path, "zoo", Options(pixels=tg.Pixels(format="rgb"), recipe=files.read(recipe)))
    outputs, rng, where = Outputs(read), np.random.default_rng(0), (place.source, place.target, place.size)
    raw, size = outputs.encoded([outputs.objects(rng, 8)], rng), read.detector.size
    found, expected = model.run(inputs, lambda *_: raw), outputs.expected(raw, placements=[where])
    fp64_detection.assert_close(
        expected, fp64_detection.decode(read.detector.family.name, size, **outputs.arguments(raw))
    )
    assert len(found) and np.array_equal(found.boxes, reference.to_frames(expected, [where], size)[0].boxes)
    assert found.masks is None or (found.masks.shape[1:] == FRAME.shape[:2] and found.masks.any())


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWS)
def test_a_row(name, tmp_path):
    row = ROWS[name]
    size = row.size if isinstance(row.size, tuple) else (row.size, row.size)
    path = models.pack_of(tmp_path, row.heads, size=size, channels=row.channels, others=row.others)
    model = tg.load_pack(path, "portable", recipe=row.recipe, format="rgb", reverse=True)
    inputs = {"images": FRAME} | {key: np.zeros(shape, np.float32) for key, shape in row.others}
    place, task = model.place(FRAME), model.recipe.task
    check_input(model, row, size, place, inputs)
    if task == "detect":
        check_detections(model, path, row.recipe, place, inputs)
        return
    network, (head, *_) = models.noise_network(model)
    answer, values = model.run(inputs, model.stand_in(network)), head[0].astype(np.float64)
    if task == "classify":
        assert answer.scores == pytest.approx(np.sort(fp64_detection.softmax(values))[:-6:-1])
    elif task == "embed":
        assert answer == pytest.approx(values / np.linalg.norm(values))
    elif task == "tensors":
        assert np.array_equal(answer[0], head)
    else:
        exact = fp64_maps.enlarged(np.atleast_3d(values), (place.source, place.target, place.size), size)
        chosen = (
            np.take_along_axis(exact, answer[..., None], 2) if task == "labels" else np.atleast_3d(answer)
        )
        assert np.nanmax(np.abs(chosen - (exact.max(2, keepdims=True) if task == "labels" else exact))) < 1e-5
