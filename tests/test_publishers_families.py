"""The DETRs and YuNet give what their publishers' own code gives from the same heads."""

from types import SimpleNamespace

import numpy as np
import pytest

import tessgen as tg
from support.detectors import NUMBERS, YUNET, Model, Stored, of_levels, of_queries
from support.manifests import written
from support.tools import need_module

pytestmark = pytest.mark.slow
SIZE, FRAME = (640, 640), (1080, 1920)
DTYPES = pytest.mark.parametrize("dtype", ["int8", "bfloat16"])


def by_transformers(processor, logits, boxes, frame, threshold=0.25):
    """The best first, and clipped to the frame."""
    outputs = SimpleNamespace(
        logits=logits.reshape(1, *logits.shape[-2:]), pred_boxes=boxes.reshape(1, -1, 4)
    )
    (found,) = processor.post_process_object_detection(outputs, threshold, [frame])
    return found["boxes"].numpy().clip(0, frame[::-1] * 2), found["scores"].numpy(), found["labels"].numpy()


def assert_found(ours, boxes, scores, classes):
    """Codes tie often, and publishers leave the order of ties open."""
    assert len(ours) == len(scores) > 0
    gaps = np.abs(ours.boxes[:, None] - boxes).max(axis=2) + (ours.classes[:, None] != classes)
    assert gaps.min(axis=0).max() < 0.01 and gaps.min(axis=1).max() < 0.01
    np.testing.assert_allclose(ours.scores, scores[gaps.argmin(axis=1)], rtol=0, atol=1e-6)


@DTYPES
def test_detr_finds_the_boxes_of_transformers(dtype, tmp_path):
    model = Model(
        tmp_path, of_queries({"logits": 92, "box_logits": 4}, 100, size=SIZE, stored=[Stored(dtype)]), "detr"
    )
    raw, processor = model.scene(30), need_module("transformers").DetrImageProcessor()
    logits, boxes = map(need_module("torch").tensor, model.pack.post(*raw))
    ours = model.pack.detect(*raw, place=model.pack.place(FRAME, "stretch"))
    assert_found(ours, *by_transformers(processor, logits, boxes.sigmoid(), FRAME))


@DTYPES
@pytest.mark.parametrize("threshold", [0.25, 0.5])
def test_rtdetr_finds_the_boxes_of_transformers(dtype, threshold, tmp_path):
    manifest = of_queries({"pred_logits": 80, "pred_boxes": 4}, 300, size=SIZE, stored=[Stored(dtype)])
    model = Model(tmp_path, manifest, "rtdetr")
    raw, processor = model.scene(200), need_module("transformers").RTDetrImageProcessor()
    logits, boxes = map(need_module("torch").tensor, model.pack.post(*raw))
    ours = model.pack.detect(*raw, place=model.pack.place(FRAME, "stretch"), threshold=threshold)
    assert len(set(ours.anchors)) < len(ours)  # some queries have two classes
    assert_found(ours, *by_transformers(processor, logits, boxes, FRAME, threshold))


@pytest.fixture(scope="module")
def detr():
    transformers, name = need_module("transformers"), "facebook/detr-resnet-50"
    network = transformers.DetrForObjectDetection.from_pretrained(name).eval()
    return network, transformers.DetrImageProcessor.from_pretrained(name)


@pytest.mark.parametrize(
    ("photograph", "dtype", "label"), [("astronaut", "int8", "person"), ("coffee", "bfloat16", "cup")]
)
def test_the_trained_detr_on_a_photograph(photograph, dtype, label, detr, tmp_path):
    torch, (network, processor) = need_module("torch"), detr
    numbers = NUMBERS | {"logits": (7.0, 30), "box_logits": (20.0, 0)}
    manifest = of_queries(
        {"logits": 92, "box_logits": 4}, 100, size=SIZE, stored=[Stored(dtype)], numbers=numbers
    )
    manifest["plugins"][0]["config_params"]["params"]["channel_params"] = [[53.6, -14]]
    pack = tg.load_pack(
        written(tmp_path, manifest),
        pixels=tg.Pixels(format="rgb", resize="pillow_bilinear"),
        detect=tg.Detect("detr", names=network.config.id2label),
        reverse=True,
    )
    frame = getattr(need_module("skimage.data"), photograph)()
    place = pack.place(frame.shape[:2], "stretch")
    (image,) = pack.decode_inputs(*pack.pre(frame, place=place))
    with torch.no_grad():
        outputs = network(pixel_values=torch.tensor(image).permute(0, 3, 1, 2))
    raw = pack.encode_outputs(outputs.logits[None].numpy(), outputs.pred_boxes.logit()[None].numpy())

    ours, (logits, boxes) = pack.detect(*raw, place=place), map(torch.tensor, pack.post(*raw))
    assert_found(ours, *by_transformers(processor, logits, boxes.sigmoid(), frame.shape[:2]))
    assert label in ours[ours.scores > 0.9].names


def constant_network(path, heads, size):
    """An ONNX file that gives these heads for any picture."""
    onnx = need_module("onnx")
    helper, tensor = onnx.helper, onnx.numpy_helper.from_array
    nodes = [
        helper.make_node("ReduceMax", ["input"], ["greatest"], axes=[1, 2, 3], keepdims=0),
        *(helper.make_node("Add", ["greatest", f"{name}_values"], [name]) for name in heads),
    ]
    image, *outputs = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in [("input", (1, 3, *size)), *((name, each.shape) for name, each in heads.items())]
    )
    values = [tensor(each, f"{name}_values") for name, each in heads.items()]
    graph = helper.make_graph(nodes, "heads", [image], outputs, values)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=8), path)
    return str(path)


@DTYPES
def test_yunet_finds_the_faces_of_opencv(dtype, tmp_path):
    size, strides = (320, 640), (8, 16, 32)
    grids = [(size[0] // each, size[1] // each) for each in strides]
    model = Model(tmp_path, of_levels(YUNET, grids, strides, size=size, stored=[Stored(dtype)]), "yunet")
    raw = model.scene(12)
    heads = {
        head.name.rpartition("/")[2]: values.reshape(1, -1, values.shape[-1])
        for head, values in zip(model.pack.outputs, model.pack.post(*raw), strict=True)
    }
    path = constant_network(tmp_path / "yunet.onnx", heads, size)
    detector = need_module("cv2").FaceDetectorYN.create(path, "", size[::-1], 0.25, 0.45)
    _, faces = detector.detect(np.zeros((*size, 3), np.uint8))

    ours = model.pack.detect(*raw)
    assert_found(
        ours, np.hstack([faces[:, :2], faces[:, :2] + faces[:, 2:4]]), faces[:, 14], np.zeros(len(faces))
    )
    np.testing.assert_allclose(ours.keypoints[..., :2].reshape(-1, 10), faces[:, 4:14], rtol=0, atol=0.01)
