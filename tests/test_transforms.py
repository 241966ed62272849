"""With `shorter=`, a pack gives the very codes that quantizing a model's own transform does."""

import functools
from pathlib import Path

import numpy as np
import pytest

import tessgen as tg
from support.manifests import Builder, written
from support.tools import missing, need_module
from tessgen import reference

pytestmark = pytest.mark.slow

SIDE, MULTIPLIER, ZERO_POINT = 224, 53.6, -14
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PIXELS = {"mean": np.multiply(MEAN, 255), "std": np.multiply(STD, 255), "format": "rgb"}
SHAPES = ["bilinear", "bicubic"]


@pytest.fixture(scope="module")
def photographs():
    """Those that come with scikit-image, and parts of one. Their margins are odd and even; some must grow."""
    pillow, folder = need_module("PIL.Image"), Path(need_module("skimage.data").__file__).parent
    names = "astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg", "retina.jpg"
    whole = [pillow.open(folder / name).convert("RGB") for name in names]
    sizes = (1411, 794), (600, 1067), (455, 256), (457, 256), (256, 459), (150, 97), (224, 224)
    return whole + [whole[-1].crop((0, 300, width, 300 + height)) for width, height in sizes]


@pytest.fixture(scope="module")
def pack_for(tmp_path_factory):
    b = Builder()
    image = b.quantize(b.input("image", (1, SIDE, SIDE, 3)), MULTIPLIER, ZERO_POINT)
    (logits,) = b.mla([b.tessellate(image, (32, 128, 3))], [b.edge("logits", (1, 1, 1, 1000), "int8")])
    path = written(tmp_path_factory.mktemp("classifier"), b.finish(b.dequantize(logits)))
    return functools.cache(
        lambda resize: tg.load_pack(path, pixels=tg.Pixels(**PIXELS, resize=resize) if resize else None)
    )


def assert_same_codes(pack_for, resize, photographs, transform, **placing):
    """`transform` gives a photograph's floats with their channels first. Returns our codes for each."""
    pack, results = pack_for(resize), []
    for photograph in photographs:
        frame, floats = np.asarray(photograph), np.asarray(transform(photograph)).transpose(1, 2, 0)
        (ours,) = pack.pre(frame, place=pack.place(frame.shape[:2], "crop", **placing))
        (theirs,) = pack_for(None).pre(np.ascontiguousarray(floats[None]))
        assert np.count_nonzero(ours != theirs) == 0, frame.shape
        results.append(ours)
    return results


@pytest.mark.parametrize("shape", SHAPES)
def test_torchvision_on_pillows_images(pack_for, photographs, shape):
    v1 = need_module("torchvision.transforms")
    resize = v1.Resize(256, v1.InterpolationMode(shape))
    transform = v1.Compose([resize, v1.CenterCrop(SIDE), v1.ToTensor(), v1.Normalize(MEAN, STD)])
    assert_same_codes(pack_for, f"pillow_{shape}", photographs, transform, shorter=256)


@pytest.mark.parametrize("shape", SHAPES)
def test_torchvision_on_tensors(pack_for, photographs, shape):
    v2, torch = need_module("torchvision.transforms.v2"), need_module("torch")
    steps = [v2.ToImage(), v2.Resize(232, v2.InterpolationMode(shape)), v2.CenterCrop(SIDE)]
    transform = v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])
    assert_same_codes(pack_for, f"torch_{shape}", photographs, transform, shorter=232)


@pytest.mark.parametrize("shape", SHAPES)
def test_timm(pack_for, photographs, shape):
    transform = need_module("timm.data").create_transform(SIDE, interpolation=shape, crop_pct=0.9)
    assert_same_codes(pack_for, f"pillow_{shape}", photographs, transform, shorter=248)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("library", "name"), [("torch", "BitImageProcessor"), ("pillow", "BitImageProcessorPil")]
)
def test_transformers(pack_for, photographs, library, name, shape):
    processor = getattr(need_module("transformers"), name)(
        size={"shortest_edge": 256},
        crop_size={"height": SIDE, "width": SIDE},
        resample=need_module("PIL.Image").Resampling[shape.upper()],
        image_mean=MEAN,
        image_std=STD,
    )

    def transform(photograph):
        return processor(photograph)["pixel_values"][0]

    assert_same_codes(pack_for, f"{library}_{shape}", photographs, transform, shorter=256, center="floor")


def test_a_trained_resnet_gets_its_own_codes_and_gives_its_own_answers(pack_for, photographs):
    timm, torch = need_module("timm"), need_module("torch")
    try:
        model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    except OSError as error:
        missing(f"timm/resnet18.a1_in1k from Hugging Face: {error}")
    config = timm.data.resolve_data_config(model=model)
    transform, shorter = timm.data.create_transform(**config), int(SIDE / config["crop_pct"])
    tiles = assert_same_codes(
        pack_for, f"pillow_{config['interpolation']}", photographs, transform, shorter=shorter
    )

    def logits(codes):
        floats = (np.float32(codes) - ZERO_POINT) / np.float32(MULTIPLIER)
        with torch.no_grad():
            return model(torch.from_numpy(floats).permute(0, 3, 1, 2).contiguous()).numpy()

    spec = tg.TensorSpec((1, SIDE, SIDE, 3), "int8", tg.MlaTiled((32, 128, 3)))
    ours = logits(np.concatenate([reference.untile(each.reshape(-1).view(np.uint8), spec) for each in tiles]))
    floats = np.stack([transform(each).numpy().transpose(1, 2, 0) for each in photographs])
    assert np.array_equal(ours, logits(reference.quantize(floats, MULTIPLIER, ZERO_POINT)))
    cat, coffee = ours[1:3].argmax(axis=1)
    assert cat in range(281, 286) and coffee == 967  # ImageNet's five house cats, and its espresso
