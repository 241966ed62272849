"""With no option but its family, a pack gives what its model's own pipeline does."""

import numpy as np
import pytest

import tessgen as tg
from support.detectors import NUMBERS
from support.manifests import Builder, written
from support.tools import need_module
from tessgen import reference

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::tessrun.RangeWarning")]

SIDE, GRIDS, PRIORS, CLASSES = 320, (20, 10, 5, 3, 2, 1), 6, 91
FRAME = (1080, 1920)
MULTIPLIER = 127.5
THRESHOLD = 0.25  # the default of `detect`. torchvision's own, 0.001, is for measuring precision


def ssdlite_manifest(dtype, input_range):
    b = Builder()
    image = b.input("images", (1, SIDE, SIDE, 3))
    b.manifest["input_nodes"][0]["input_range"] = input_range
    heads = [
        (kind, level, b.edge(f"mla_{kind}_{level}", (1, grid, grid, PRIORS * channels), dtype))
        for kind, channels in (("ssd_loc", 4), ("ssd_confidence", CLASSES))
        for level, grid in enumerate(GRIDS)
    ]
    b.mla([b.quantize(image, MULTIPLIER, 0) if dtype == "int8" else b.cast(image)], [e for *_, e in heads])
    outputs = []
    for kind, level, edge in heads:
        name = f"out/{kind}_{level}"
        outputs.append(b.dequantize(edge, *NUMBERS[kind], name) if dtype == "int8" else b.cast(edge, name))
    return b.finish(*outputs)


@pytest.fixture(
    scope="module",
    params=[("int8", [-1.0, 1.0]), ("bfloat16", [-1.0, 1.0]), ("bfloat16", [0.0, 0.0])],
    ids=["int8", "bf16", "bf16 with no range, as the compiler writes it"],
)
def pack(request, tmp_path_factory, ssdlite):
    path = written(tmp_path_factory.mktemp("ssdlite"), ssdlite_manifest(*request.param))
    return tg.load_pack(path, pixels=tg.Pixels(format="nv12"), detect="ssd", reverse=True)


@pytest.fixture(scope="module")
def torch():
    return need_module("torch")


@pytest.fixture(scope="module")
def ssdlite():
    models = need_module("torchvision").models.detection
    return models.ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None).eval()


@pytest.fixture(scope="module")
def anchors(ssdlite, torch):
    """The corners of torchvision's own priors, for the grids that its own backbone gives."""
    with torch.no_grad():
        images, _ = ssdlite.transform([torch.zeros(3, *FRAME)])
        features = list(ssdlite.backbone(images.tensors).values())
    assert [each.shape[2:] for each in features] == [(grid, grid) for grid in GRIDS]
    return ssdlite.anchor_generator(images, features)[0]


def heads_with_objects(rng, ssdlite, torch, anchors):
    """Heads in which several anchors find each object, all a little differently. Many cross an edge."""
    offsets, logits = np.zeros((len(anchors), 4)), rng.normal(-3, 0.5, (len(anchors), CLASSES))
    logits[:, 0] = 4
    for _ in range(30):
        centre, half, label = rng.uniform(0, SIDE, 2), rng.uniform(30, 110, 2), rng.integers(1, CLASSES)
        box = np.hstack([centre - half, centre + half])
        overlaps = need_module("torchvision").ops.box_iou(torch.tensor(box[None]).float(), anchors)[0]
        chosen = overlaps.argsort(descending=True, stable=True)[:12].numpy()
        seen = torch.tensor(box + rng.normal(0, 0.22, (12, 4)) * np.tile(half, 2)).float()
        offsets[chosen] = ssdlite.box_coder.encode_single(seen, anchors[chosen]).numpy()
        logits[chosen, label] = rng.uniform(2, 8, 12)
    ends = np.cumsum([grid * grid * PRIORS for grid in GRIDS])[:-1]
    return [
        part.reshape(1, grid, grid, -1).astype(np.float32)
        for rows in (offsets, logits)
        for part, grid in zip(np.split(rows, ends), GRIDS, strict=True)
    ]


def detected_by(ssdlite, torch, anchors, heads):
    """torchvision's boxes in the frame, with their scores and classes."""
    offsets, logits = (
        torch.tensor(np.concatenate([head.reshape(1, -1, channels) for head in part], axis=1))
        for part, channels in ((heads[: len(GRIDS)], 4), (heads[len(GRIDS) :], CLASSES))
    )
    outputs, sizes = {"bbox_regression": offsets, "cls_logits": logits}, [(SIDE, SIDE)]
    found = ssdlite.postprocess_detections(outputs, [anchors], sizes)
    (found,) = ssdlite.transform.postprocess(found, sizes, [FRAME])
    return [found[key][found["scores"] > THRESHOLD].numpy() for key in ("boxes", "scores", "labels")]


def test_ssdlite_is_given_torchvisions_input(pack, ssdlite, torch):
    frame = np.random.default_rng(0).integers(0, 256, (FRAME[0] * 3 // 2, FRAME[1]), np.uint8)
    (ours,) = pack.decode_inputs(*pack.pre(frame, place=pack.place(FRAME, "stretch")))

    image = torch.tensor(reference.to_rgb(frame, "nv12", "bt709")).permute(2, 0, 1) / 255
    theirs = ssdlite.transform([image])[0].tensors.permute(0, 2, 3, 1).numpy()
    assert theirs.min() < -0.99 and theirs.max() > 0.99
    # We resize in bytes, which is off by up to one level. INT8 and BF16 then round by up to half of one.
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1.5 / MULTIPLIER)


@pytest.mark.parametrize("seed", range(4))
def test_ssdlite_finds_torchvisions_boxes(pack, ssdlite, torch, anchors, seed):
    raw = pack.encode_outputs(*heads_with_objects(np.random.default_rng(seed), ssdlite, torch, anchors))
    boxes, scores, classes = detected_by(ssdlite, torch, anchors, pack.post(*raw))
    at_an_edge = (boxes[:, :2] == 0).any(axis=1) | (boxes[:, 2:] == FRAME[::-1]).any(axis=1)
    assert 20 < at_an_edge.sum() < len(boxes) < ssdlite.detections_per_img

    ours = pack.detect(*raw, place=pack.place(FRAME, "stretch"))
    assert ours.classes.tolist() == classes.tolist()
    np.testing.assert_allclose(ours.scores, scores, rtol=0, atol=1e-6)
    np.testing.assert_allclose(ours.boxes, boxes, rtol=0, atol=0.01)
