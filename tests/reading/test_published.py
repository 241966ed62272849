"""The files in which publishers describe their models: each spelling, and each refusal."""

import json
import os
import sys

import numpy as np
import pytest

from support.tools import need_module
from tessgen.reading.recipes.published import read
from tessrun.errors import AdmissionError
from tessrun.files import limits

MODEL = {
    "architectures": ["ViTForImageClassification"],
    "model_type": "vit",
    "id2label": {"1": "b", "0": "a"},
}
FILES = "config.json", "preprocessor_config.json"
JUNK = [None, True, -1, 0, 1e300, 10**400, float("nan"), "", "x", [], [[]], [None] * 3, {}, {"height": []}]


def written(folder, name=None, model=(), **settings):
    if name:
        settings["image_processor_type"] = f"{name}ImageProcessor"
    for file, content in zip(FILES, (MODEL | dict(model), settings), strict=True):
        (folder / file).write_text(json.dumps(content, indent=1))
    return folder


def timm(folder, top=(), **settings):
    path = folder / "resnet18.json"
    path.write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": settings} | dict(top)))
    return path


def exported(folder, nodes=(), side=640, **metadata):
    onnx = need_module("onnx")
    image = onnx.helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, side, side])
    nodes = [onnx.helper.make_node(operator, [], [], name) for operator, name in nodes]
    weights = onnx.TensorProto(name="weights", data_location=onnx.TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value="absent.bin")
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "yolo", [image], [], [weights]))
    usual = {"description": "Ultralytics YOLO11n model", "task": "detect", "imgsz": [640, 640]}
    metadata = usual | {"names": {0: "it's", 1: "b"}} | metadata
    onnx.helper.set_model_props(model, {key: str(x) for key, x in metadata.items() if x is not None})
    (path := folder / "best.ONNX").write_bytes(model.SerializeToString())
    return path


def assert_states(recipe, fields):
    assert {name: getattr(recipe, name) for name in fields} == fields


def assert_refused(path, words):
    with pytest.raises(AdmissionError, match=words):
        read(path)


# ---- Finding the files ----


def test_a_folder_and_either_file_agree_through_links(tmp_path):
    clean = read(written(tmp_path))
    assert_states(clean, {"size": (224, 224), "mean": (127.5,) * 3, "task": "classify", "names": ("a", "b")})
    (snapshot := tmp_path / "snapshot").mkdir()
    for number, name in enumerate(FILES):
        (snapshot / name).symlink_to((tmp_path / name).rename(tmp_path / str(number)))
    assert [read(snapshot / name) for name in ("", *FILES)] == [clean] * 3


def test_files_as_people_save_them(tmp_path):
    clean = read(written(tmp_path, "Bit", size={"shortest_edge": 256}))
    for name in FILES:
        text = (tmp_path / name).read_text().replace("\n", "\r\n")
        (tmp_path / name).unlink()
        (tmp_path / name.upper()).write_bytes(
            (text if name == FILES[0] else text.upper()).encode("utf-8-sig")
        )
    assert read(tmp_path) == read(tmp_path / "CONFIG.JSON") == clean


def test_a_file_of_several_processors_comes_first(tmp_path):
    several = written(tmp_path, size=32) / "processor_config.json"
    several.write_text("{}")
    assert read(tmp_path).size == (32, 32)
    several.write_text('{"image_processor": {"size": 64}}')
    assert read(tmp_path).size == read(several).size == (64, 64)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"{", "not valid JSON"),
        (b"[1]", "not an object"),
        (b"[" * 5000, "nests more than"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (None, "larger than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named(name, data, words, tmp_path):
    (written(tmp_path) / name).write_bytes(data or b" " * (limits.MANIFEST_BYTES + 1))
    assert_refused(tmp_path, f"^{name}: .*{words}")


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(name, tmp_path):
    renamed = (written(tmp_path) / name).rename(tmp_path / "other.json")
    assert_refused(tmp_path, f"has no {name}")
    assert_refused(renamed, "under those names")
    assert_refused(tmp_path / name, "cannot be read")
    os.mkfifo(tmp_path / name)
    assert_refused(tmp_path / name, "neither a plain file")


def test_two_spellings_of_a_file_are_refused(tmp_path):
    (written(tmp_path) / "Config.json").write_text("{}")
    assert_refused(tmp_path, "both Config.json and config.json")


# ---- transformers ----


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ({"feature_extractor_type": "ConvNextFeatureExtractor"}, {}),
        ({"image_processor_type": "ConvNextImageProcessorFast", "feature_extractor_type": "Other"}, {}),
        ({}, {"image_processor_type": "ConvNextImageProcessor"}),
        ({}, {"model_type": "resnet"}),
    ],
)
def test_each_way_to_name_a_processor(settings, model, tmp_path):
    recipe = read(written(tmp_path, model=model, size=224, **settings))
    assert_states(recipe, {"resize": "torch_bicubic", "fit": "crop", "shorter": 256, "center": "floor"})


@pytest.mark.parametrize(
    ("name", "settings", "size", "shorter"),
    [
        ("ViT", {"size": 96}, (96, 96), None),
        ("ViT", {"size": [96, 64]}, (96, 64), None),
        ("ViT", {"size": {"width": 64, "height": 96}}, (96, 64), None),
        ("CLIP", {"size": 336, "crop_size": 300}, (300, 300), 336),
        ("DeiT", {"do_center_crop": False}, (256, 256), None),
        ("ConvNext", {"size": 383}, (383, 383), 437),
        ("ConvNext", {"size": 384, "crop_pct": None}, (384, 384), None),
        ("DPT", {"size": 100, "ensure_multiple_of": 14}, (98, 98), None),
        ("DPT", {"keep_aspect_ratio": True}, None, None),
        ("Detr", {"size": 800, "max_size": 1333}, None, None),
        ("Detr", {"do_resize": False}, None, None),
        ("RTDetr", {}, (640, 640), None),
    ],
)
def test_sizes(name, settings, size, shorter, tmp_path):
    fields = {"size": size, "shorter": shorter, "fit": "crop" if shorter else "stretch"}
    assert_states(read(written(tmp_path, name, **settings)), fields)


def test_a_table_is_given_only_where_a_division_differs(tmp_path):
    raw = read(written(tmp_path, do_rescale=False, do_normalize=False))
    assert_states(raw, {"mean": (0, 0, 0), "std": (1, 1, 1), "values": None})
    scaled = read(written(tmp_path, do_normalize=False))
    assert_states(scaled, {"mean": None, "std": None})
    assert (np.float32(scaled.values) == np.arange(256, dtype=np.float32) * np.float32(1 / 255)).all()


@pytest.mark.parametrize(
    ("architecture", "model", "fields"),
    [
        ("DeiTForImageClassificationWithTeacher", {}, {"task": "classify", "activation": None}),
        (
            "ViTForImageClassification",
            {"problem_type": "multi_label_classification"},
            {"activation": "sigmoid"},
        ),
        ("ViTForImageClassification", {"id2label": {"0": "cat"}}, {"activation": "sigmoid"}),
        ("ViTForImageClassification", {"problem_type": "regression"}, {"task": None}),
        ("SegformerForSemanticSegmentation", {}, {"task": "labels", "names": ("a", "b")}),
        ("DepthAnythingForDepthEstimation", {}, {"task": "map", "names": None}),
        ("CLIPVisionModelWithProjection", {}, {"task": "embed", "names": None}),
        ("Dinov2Model", {}, {"task": "embed"}),
        ("ResNetBackbone", {}, {"task": None}),
        ("VisionEncoderDecoderModel", {"model_type": "vision-encoder-decoder"}, {"task": None}),
        (
            "YolosForObjectDetection",
            {"model_type": "yolos"},
            {"task": "detect", "detect": {"family": "detr"}},
        ),
        ("DFineForObjectDetection", {"model_type": "d_fine"}, {"detect": {"family": "rtdetr"}}),
    ],
)
def test_tasks(architecture, model, fields, tmp_path):
    assert_states(read(written(tmp_path, "ViT", model | {"architectures": [architecture]})), fields)


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("MobileViT", {}, "'MobileViTImageProcessor'; tessgen reproduces only"),
        ("DINOv3ViT", {}, 'resizes floats.*base = "dinov3"'),
        ("RfDetr", {}, 'resizes floats.*base = "rfdetr"'),
        ("ViT", {"auto_map": {"AutoImageProcessor": "own.Own"}}, "^auto_map"),
        ("ViT", {"resample": 1}, "^resample in preprocessor_config.json is 1;"),
        ("ViT", {"do_resize": False}, "^do_resize"),
        ("ViT", {"do_flip_channel_order": True}, "^do_flip_channel_order"),
        ("ViT", {"do_normalize": "false"}, "true or false"),
        ("ViT", {"input_data_format": "channels_first"}, "^input_data_format"),
        ("ViT", {"image_std": [1, 0, 1]}, "^image_std"),
        ("ViT", {"image_mean": None}, "^image_mean"),
        ("ViT", {"size": {"longest_edge": 224}}, "^size"),
        ("ViT", {"do_center_crop": True}, "^crop_size .* is missing"),
        ("ViT", {"do_pad": True, "pad_size": 256}, "^pad_size"),
        ("DeiT", {}, "^crop_size.*differs from size"),
        ("CLIP", {"do_center_crop": False}, "follows each picture"),
        ("CLIP", {"size": {"shortest_edge": 224, "longest_edge": 300}}, "follows each picture"),
        ("CLIP", {"crop_size": 256}, "must lie inside"),
        ("CLIP", {"crop_size": {"shortest_edge": 224}}, "a height and a width"),
        ("ConvNext", {"size": [224, 224]}, "only a shortest_edge"),
        ("ConvNext", {"size": 224, "crop_pct": 0.001}, "makes a side of"),
        ("DPT", {"size": {"shortest_edge": 224}}, "only a height and a width"),
        ("DPT", {"ensure_multiple_of": 1000}, "makes the size 0x0"),
        ("DPT", {"size": 63, "ensure_multiple_of": 14}, "halfway"),
        ("DPT", {"do_pad": True, "size_divisor": 14}, "^size_divisor"),
        ("Detr", {"pad_size": 1333}, "^pad_size"),
    ],
)
def test_a_processor_that_we_cannot_reproduce(name, settings, words, tmp_path):
    assert_refused(written(tmp_path, name, **settings), words)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"model_type": "levit"}, "^model_type in config.json is 'levit'"),
        ({"architectures": None}, "^architectures"),
        ({"architectures": ["DetrForSegmentation"]}, "its masks"),
        ({"architectures": ["OwlViTForObjectDetection"]}, "decodes the boxes of"),
        (
            {"architectures": ["RTDetrForObjectDetection"], "model_type": "rt_detr", "use_focal_loss": False},
            "^use_focal_loss",
        ),
        ({"num_channels": 1}, "^num_channels"),
        ({"id2label": {"cat": 0}}, "^id2label"),
        ({"id2label": {"0": "\ud800"}}, "^id2label"),
    ],
)
def test_a_model_that_we_cannot_read(model, words, tmp_path):
    assert_refused(written(tmp_path, model=model), words)


# ---- timm ----


@pytest.mark.parametrize(
    ("top", "settings", "fields"),
    [
        (
            {},
            {},
            {"size": (224, 224), "shorter": 256, "center": True, "resize": "pillow_bicubic", "mean": None},
        ),
        ({}, {"crop_pct": 0.95, "interpolation": "BILINEAR"}, {"shorter": 235, "resize": "pillow_bilinear"}),
        (
            {},
            {"crop_pct": 1, "crop_mode": "squash", "input_size": [3, 8, 9]},
            {"fit": "stretch", "size": (8, 9)},
        ),
        ({}, {"crop_pct": 1, "crop_mode": "border"}, {"fit": "letterbox", "fill": (124, 116, 104)}),
        ({}, {"mean": [0] * 3, "std": [1] * 3}, {"std": (255,) * 3, "values": None}),
        ({"num_classes": 0}, {"num_classes": 1000}, {"task": "embed"}),
        ({"num_classes": 2}, {}, {"task": "classify", "classes": 2}),
        ({"num_classes": 2, "label_names": ["a", "b"]}, {}, {"task": "classify", "names": ("a", "b")}),
        ({"problem_type": "multi_label_classification"}, {}, {"activation": "sigmoid"}),
        ({"model_args": {"img_size": 448}}, {"fixed_input_size": True}, {"size": (448, 448)}),
        ({"model_args": {"img_size": 448}}, {}, {"size": (224, 224)}),
    ],
)
def test_timm(top, settings, fields, tmp_path):
    assert_states(read(timm(tmp_path, top, **settings)), fields)


def test_an_older_file_of_timm_in_its_folder(tmp_path):
    old = {"architecture": "resnet18", "input_size": [3, 64, 64], "num_classes": 2, "labels": ["a", "b"]}
    (tmp_path / "config.json").write_text(json.dumps(old))
    assert_states(read(tmp_path), {"size": (64, 64), "names": ("a", "b")})


@pytest.mark.parametrize(
    ("top", "settings", "words"),
    [
        ({}, {"interpolation": "lanczos"}, "^interpolation .* is 'lanczos'"),
        ({}, {"crop_mode": "rrc"}, "^crop_mode"),
        ({}, {"crop_mode": "squash"}, "^crop_pct .* only 1"),
        ({}, {"crop_mode": "border", "crop_pct": 1, "mean": [2, 2, 2]}, "colour of the border"),
        ({}, {"input_size": [3, 256, 128]}, "only for a square"),
        ({}, {"input_size": [1, 28, 28]}, "3 channels"),
        ({"model_args": {"in_chans": 4}}, {}, "^in_chans"),
        ({"label_names": ["a"]}, {}, "must agree"),
        ({"pretrained_cfg": None}, {}, "^pretrained_cfg"),
    ],
)
def test_what_timm_does_and_we_do_not(top, settings, words, tmp_path):
    assert_refused(timm(tmp_path, top, **settings), words)


# ---- Ultralytics ----

BINS, OWN = ("Conv", "/model.22/dfl/conv/Conv"), "Ultralytics best model"


@pytest.mark.slow
def test_an_exported_detector(tmp_path):
    way_in = {"size": (640, 640), "resize": "linear", "fit": "letterbox", "fill": 114, "mean": 0, "std": 255}
    assert_states(read(exported(tmp_path)), way_in | {"task": "detect", "names": ("it's", "b")})
    assert read(exported(tmp_path, side="height")).size is None
    pose = read(exported(tmp_path, task="pose", kpt_shape=[4, 2]))
    assert pose.detect == {"family": "yolov8", "keypoint_shape": (4, 2)}


@pytest.mark.slow
def test_an_exported_classifier(tmp_path):
    fields = {"resize": "pillow_bilinear", "shorter": 224, "task": "classify", "activation": "none"}
    assert_states(read(exported(tmp_path, task="classify", imgsz=[224, 224])), fields)
    assert read(exported(tmp_path, task="classify", imgsz=[224, 128])).fit == "stretch"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metadata", "family", "iou"),
    [
        ({"task": "segment"}, "yolov8", None),
        ({"description": OWN, "nodes": [BINS]}, "yolov8", None),
        ({"description": OWN, "nodes": [BINS, ("TopK", "")]}, "yolov8", 1),
        ({"nodes": [BINS, ("TopK", ""), ("NonMaxSuppression", "")]}, "yolov8", None),
        ({"description": "Ultralytics YOLOv10n model"}, "yolov8", 1),
        ({"description": "Ultralytics YOLO26n model", "end2end": False, "head": "Detect"}, "yolo26", None),
        ({"description": OWN, "end2end": "true"}, "yolo26", 1),
        ({"description": OWN, "task": "obb", "head": "OBB26"}, "yolo26", None),
    ],
)
def test_the_family_of_an_export(metadata, family, iou, tmp_path):
    assert_states(read(exported(tmp_path, **metadata)), {"detect": {"family": family}, "iou": iou})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"description": OWN}, "does not settle"),
        ({"description": "Ultralytics YOLO26n model", "nodes": [BINS]}, "does not settle"),
        ({"description": "Ultralytics rtdetr-l model"}, "does not decode"),
        ({"head": "RTDETRDecoder"}, "^head"),
        ({"task": None}, "lacks the task"),
        ({"task": "depth"}, "^task"),
        ({"task": "pose"}, "^kpt_shape .* missing"),
        ({"channels": 1}, "^channels"),
        ({"names": "dict(a=1)"}, "Python literal"),
        ({"names": "[" * 5000}, "Python literal"),
        ({"names": "-" * 100_000 + "1"}, "Python literal"),
        ({"names": " " * (limits.SPEC_BYTES + 1)}, "may have up to"),
        ({"names": {10**9: "a"}}, "a string for each class"),
    ],
)
def test_an_export_that_we_cannot_read(metadata, words, tmp_path):
    assert_refused(exported(tmp_path, **metadata), words)


@pytest.mark.slow
def test_an_onnx_file_that_cannot_be_opened(tmp_path, monkeypatch):
    (path := exported(tmp_path)).write_text("version 1 of a pointer to a large file")
    assert_refused(path, "not a valid ONNX file")
    os.truncate(path, 3 << 30)
    assert_refused(path, "larger than 2048 MiB")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert_refused(path, r"tessgen\[onnx\]")


# ---- Any value, anywhere ----

PROCESSOR_KEYS = (
    "size crop_size pad_size resample crop_pct rescale_factor image_mean image_std ensure_multiple_of "
    "size_divisor do_resize auto_map"
)
PLACES = [
    (lambda folder, junk: written(folder, "DPT", do_pad=True, **{"size_divisor": 1} | junk), PROCESSOR_KEYS),
    (lambda folder, junk: written(folder, "CLIP", do_pad=True, **junk), PROCESSOR_KEYS),
    (lambda folder, junk: written(folder, "ConvNext", **{"size": 224} | junk), PROCESSOR_KEYS),
    (lambda folder, junk: written(folder, model=junk), "architectures model_type id2label vision_config"),
    (lambda folder, junk: timm(folder, **junk), "input_size interpolation crop_pct crop_mode mean std"),
    (timm, "pretrained_cfg model_args num_classes label_names problem_type"),
    (lambda folder, junk: exported(folder, **{"task": "pose"} | junk), "task names imgsz kpt_shape end2end"),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("write", "keys"), PLACES, ids=range(len(PLACES)))
def test_a_wrong_type_gives_a_message(write, keys, tmp_path):
    messages = []
    for key in keys.split():
        for value in JUNK:
            try:
                read(write(tmp_path, {key: value}))
            except AdmissionError as error:
                messages.append(str(error))
    assert len(messages) > len(JUNK)
    assert all(len(message) < 600 and "\n" not in message for message in messages)
