"""From its published files alone, a trained network gives its own pipeline's answer on photographs."""

import os
import re

import numpy as np
import pytest

import tessgen as tg
from support import models, tracing
from support.commands import tessgen
from support.paths import ROOT
from support.tools import need_module

pytestmark = pytest.mark.slow
IMAGENET_CODES = 53.6, -14


def published(name):
    return need_module("huggingface_hub").snapshot_download(name, allow_patterns="*config.json")


def photograph(name):
    return getattr(need_module("skimage.data"), name)()


def test_resnet(tmp_path, capsys):
    timm, torch, name = need_module("timm"), need_module("torch"), "timm/resnet18.a1_in1k"
    network = timm.create_model(f"hf_hub:{name}", pretrained=True).eval().requires_grad_(False)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    path = models.pack_of(tmp_path, {"logits": (1000,)}, size=(224, 224), codes=IMAGENET_CODES)
    model = tg.load_pack(path, recipe=f"{published(name)}/config.json", format="rgb", nchw=True, reverse=True)
    mla, image = model.stand_in(lambda x: network(torch.tensor(x))), need_module("PIL.Image")
    for frame in map(photograph, ("astronaut", "rocket", "chelsea", "coffee")):
        theirs, found = network(transform(image.fromarray(frame))[None])[0].softmax(0), model.run(frame, mla)
        assert found.classes[0] == theirs.argmax()
        np.testing.assert_allclose(found.scores, theirs[found.classes], atol=0.04)  # the input is INT8

    torch.onnx.export(network, torch.zeros(1, 3, 224, 224), tmp_path / "net.onnx", dynamo=False)
    image.fromarray(frame).save(tmp_path / "photo.png")
    flags = "--recipe", published(name), "--network", tmp_path / "net.onnx", "-o", tmp_path / "out.png"
    capsys.readouterr()
    assert tessgen("run", path, tmp_path / "photo.png", *flags) == 0
    assert capsys.readouterr().out.startswith(f"class {found.classes[0]} {found.scores[0]:.2f}\n")


def test_detr(tmp_path):
    transformers, torch, name = need_module("transformers"), need_module("torch"), "facebook/detr-resnet-50"
    network = transformers.DetrForObjectDetection.from_pretrained(name).eval().requires_grad_(False)
    processor = transformers.AutoImageProcessor.from_pretrained(name, size={"height": 480, "width": 640})
    path = models.pack_of(tmp_path, {"logits": (100, 92), "pred_boxes": (100, 4)}, size=(480, 640))
    model = tg.load_pack(path, recipe=published(name), format="rgb", nchw=True, reverse=True)
    mla = model.stand_in(lambda x: network(pixel_values=torch.tensor(x))[:2])
    for frame in map(photograph, ("astronaut", "coffee")):
        outputs = network(pixel_values=processor(frame, return_tensors="pt").pixel_values)
        (theirs,) = processor.post_process_object_detection(outputs, 0.9, [frame.shape[:2]])
        found = model.run(frame, mla, threshold=0.9)
        found = found[np.argsort(found.anchors)]  # transformers keeps the queries' order
        assert found.names == [network.config.id2label[each] for each in theirs["labels"].tolist()] != []
        boxes = theirs["boxes"].numpy().clip(0, frame.shape[1::-1] * 2)
        np.testing.assert_allclose(found.boxes, boxes, atol=4)  # BF16 holds a fraction to one part in 256
        np.testing.assert_allclose(found.scores, theirs["scores"], atol=0.02)

    picture = ROOT / "docs" / "images" / "coffee.svg"  # the README's
    if os.environ.get("TESSGEN_UPDATE_GOLDEN"):
        picture.write_text(tracing.svg(frame, found))
    shown = re.findall(r'<rect x="(\d+)" y="(\d+)".*\n.*\n<text.*>(.*) [\d.]+<', picture.read_text())
    assert [name for *_, name in shown] == found.names
    np.testing.assert_allclose([(int(x), int(y)) for x, y, _ in shown], found.boxes[:, :2], atol=5)
