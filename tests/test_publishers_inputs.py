"""A model's published files give the very input that its own processor makes."""

import json
from pathlib import Path

import numpy as np
import pytest

import tessgen as tg
from support.tools import need_module
from tessgen import reference
from tessgen.reading.recipes import published
from tessgen.reading.recipes.transformers_classes import FAMILIES, OF_FLOATS, PROCESSORS
from tessrun.frames.placement import fitted

pytestmark = pytest.mark.slow

ANY_SIZE = (238, 322)  # of a pack, where the model takes any


@pytest.fixture(scope="module")
def photographs():
    data = need_module("skimage.data")
    crops = data.coffee()[:399, :597], data.astronaut()[:511, 90:423], data.chelsea()[:151, 100:307]
    return [np.ascontiguousarray(each) for each in crops]


@pytest.fixture(scope="module")
def transformers():
    return need_module("transformers")


def assert_same_input(recipe, photographs, theirs):
    size = recipe.size or ANY_SIZE
    pixels = tg.Pixels(
        format="rgb", resize=recipe.resize, mean=recipe.mean, std=recipe.std, values=recipe.values
    )
    assert recipe.order == "rgb"
    for photograph in photographs:
        center = True if recipe.center is None else recipe.center
        place = fitted(size, photograph.shape[:2], recipe.fit, None, None, 0, center, recipe.shorter)
        image, _ = reference.compose([photograph], [place], size, pixels, recipe.fill)
        ours = reference.normalize(image, pixels)
        expected = theirs(need_module("PIL.Image").fromarray(photograph)).permute(1, 2, 0).float().numpy()
        # Equal floats give equal codes at every scale.
        np.testing.assert_array_equal(ours, expected, strict=True)
        scale = 127 / np.abs(expected).max()
        np.testing.assert_array_equal(reference.quantize(ours, scale), reference.quantize(expected, scale))


def assert_as_transformers(folder, photographs, transformers):
    recipe, processor = published.read(folder), transformers.AutoImageProcessor.from_pretrained(folder)
    options = {}
    if recipe.size is None:
        size = dict(zip(("height", "width"), ANY_SIZE, strict=True))
        options = {"size": size} | ({"keep_aspect_ratio": False} if "DPT" in type(processor).__name__ else {})
        shapes = {processor(each)["pixel_values"][0].shape for each in photographs[:2]}
        assert len(shapes) == 2
    assert_same_input(recipe, photographs, lambda image: processor(image, **options)["pixel_values"][0])
    return recipe


def assert_as_timm(path, photographs, monkeypatch):
    image_class, data = need_module("PIL.Image").Image, need_module("timm.data")
    resize = image_class.resize

    def across_first(image, size, resample):  # as Pillow did up to version 12
        return resize(resize(image, (size[0], image.height), resample), size, resample)

    monkeypatch.setattr(image_class, "resize", across_first)
    settings = data.resolve_data_config(pretrained_cfg=json.loads(path.read_text())["pretrained_cfg"])
    recipe = published.read(path)
    assert_same_input(recipe, photographs, data.create_transform(**settings))
    return recipe


def downloaded(name):
    return Path(need_module("huggingface_hub").snapshot_download(name, allow_patterns=["*.json"]))


@pytest.mark.parametrize(
    ("name", "task", "size", "second_name"),
    [
        ("google/vit-base-patch16-224", "classify", (224, 224), "goldfish, Carassius auratus"),
        ("microsoft/resnet-50", "classify", (224, 224), "goldfish, Carassius auratus"),
        ("facebook/dinov2-small", "embed", (224, 224), None),
        ("facebook/detr-resnet-50", "detect", None, "person"),
    ],
)
def test_a_published_model_of_transformers(name, task, size, second_name, photographs, transformers):
    recipe = assert_as_transformers(downloaded(name), photographs, transformers)
    assert (recipe.task, recipe.size, recipe.names and recipe.names[1]) == (task, size, second_name)


def test_a_published_model_of_timm(photographs, monkeypatch):
    recipe = assert_as_timm(downloaded("timm/resnet18.a1_in1k") / "config.json", photographs, monkeypatch)
    assert (recipe.task, recipe.shorter) == ("classify", 235)


SMALL = {"size": [64, 96]}
NEEDED = {"DeiT": {"size": 224}}  # by default it stretches and then crops, which is refused
SETTINGS = [
    *((name, NEEDED.get(name, {})) for name in PROCESSORS),
    *((name, {"size": 224}) for name in PROCESSORS if name not in ("Siglip", "RTDetr")),
    *((name, {"size": [64, 96], "do_center_crop": False}) for name in PROCESSORS if name != "ConvNext"),
    ("DeiT", {"do_center_crop": False}),
    ("DeiT", {"size": {"shortest_edge": 256}}),
    ("ViT", SMALL | {"do_normalize": False}),
    ("ViT", SMALL | {"do_normalize": None}),
    ("ViT", SMALL | {"do_rescale": False, "image_mean": [124, 116, 104], "image_std": 57.3}),
    ("ViT", SMALL | {"do_rescale": False, "do_normalize": False}),
    ("ViT", SMALL | {"rescale_factor": 1 / 127.3, "image_mean": [0.9], "resample": 3}),
    ("ViT", SMALL | {"do_pad": True, "pad_size": [64, 96], "crop_pct": 0.5}),
    ("ViT", {"size": 75, "default_to_square": False, "do_center_crop": True, "crop_size": [61, 72]}),
    ("Siglip", {"size": 75, "do_center_crop": True, "crop_size": 64}),
    ("CLIP", {"size": 336, "crop_size": 336, "use_square_size": False}),
    ("CLIP", {"size": 336, "use_square_size": True}),
    ("ConvNext", {"size": 383, "crop_pct": 0.95}),
    ("ConvNext", {"size": 384, "crop_pct": None, "do_pad": True, "pad_size": 400}),
    ("Beit", {"size": {"shortest_edge": 233}, "do_center_crop": True, "do_pad": True, "pad_size": 400}),
    ("MobileNetV2", {"do_pad": True, "pad_size": 400}),
    ("Segformer", SMALL | {"do_center_crop": True, "crop_size": 32, "do_reduce_labels": True}),
    ("DPT", {"size": [100, 65], "ensure_multiple_of": 14, "do_pad": True, "size_divisor": 14}),
    ("DPT", {"size": 518, "ensure_multiple_of": 14, "keep_aspect_ratio": True}),
    ("Detr", {"size": 200, "max_size": 400}),
    ("Detr", {"size": None}),
    ("Detr", {"size": {"max_height": 200, "max_width": 200}}),
    ("RTDetr", SMALL | {"do_normalize": True, "do_center_crop": True, "crop_size": 32}),
]


@pytest.mark.parametrize(("name", "settings"), SETTINGS, ids=str)
def test_every_processor(name, settings, photographs, transformers, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vit", "architectures": ["ViTModel"]}))
    settings = settings | {"image_processor_type": f"{name}ImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    assert_as_transformers(tmp_path, photographs, transformers)


@pytest.mark.parametrize("name", [name for name in PROCESSORS if name not in NEEDED])
def test_a_saved_processor_says_what_its_defaults_do(name, transformers, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["ViTModel"]}))
    getattr(transformers, f"{name}ImageProcessor")().save_pretrained(tmp_path)
    saved = published.read(tmp_path)
    bare = {"image_processor_type": f"{name}ImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(bare))
    assert saved == published.read(tmp_path)


def test_model_types_are_those_of_transformers(transformers):
    theirs = need_module("transformers.models.auto.image_processing_auto").IMAGE_PROCESSOR_MAPPING_NAMES
    ours = {each: name for name, processor in PROCESSORS.items() for each in processor.model_types.split()}
    ours |= {model_type: name for name, (model_type, _) in OF_FLOATS.items()}
    assert {each: theirs[each]["torchvision"].removesuffix("ImageProcessor") for each in ours} == ours
    detectors = need_module("transformers.models.auto.modeling_auto").MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES
    assert FAMILIES.keys() <= detectors.keys()


@pytest.mark.parametrize(
    "settings",
    [
        {"tag": "all defaults"},
        {"input_size": [3, 97, 97], "crop_pct": 0.9, "interpolation": "bilinear", "mean": [0.5] * 3},
        {"input_size": [3, 96, 96], "crop_pct": 1.15},
        {"input_size": [3, 96, 64], "crop_pct": 1.0, "crop_mode": "squash", "mean": [0] * 3, "std": [1] * 3},
        {"input_size": [3, 96, 112], "crop_pct": 1.0, "crop_mode": "border"},
    ],
    ids=str,
)
def test_every_crop_mode_of_timm(settings, photographs, monkeypatch, tmp_path):
    (path := tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": settings}))
    assert_as_timm(path, photographs, monkeypatch)
