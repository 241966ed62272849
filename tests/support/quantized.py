"""Trained networks that ONNX Runtime has quantized, and what they give for photographs."""

from typing import NamedTuple

import numpy as np

from support.tools import need_module

CALIBRATION = "rocket", "astronaut", "immunohistochemistry", "coffee", "camera", "brick"
UNSEEN = "chelsea", "hubble_deep_field", "retina", "coins", "grass", "page"
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


class Head(NamedTuple):
    """One output for one photograph, with its channels last."""

    floats: np.ndarray  # from the float network
    values: np.ndarray  # from the quantized one
    scale: float
    zero_point: int


def photograph(name):
    found = getattr(need_module("skimage.data"), name)()
    return np.dstack([found] * 3) if found.ndim == 2 else found


def views(names, side, count):
    """Each photograph whole, and then parts of it, as ImageNet's networks take them."""
    image, rng = need_module("PIL.Image"), np.random.default_rng(0)
    for picture in map(image.fromarray, map(photograph, names)):
        for share in np.linspace(1, 0.5, count):
            corner = rng.uniform(0, 1 - share, 2) * picture.size
            box = *corner, *(corner + np.multiply(picture.size, share))
            pixels = np.asarray(picture.resize((side, side), image.BILINEAR, box))
            yield np.moveaxis((pixels - MEAN) / STD, 2, 0)[None]


def classifier(name):
    """Its logits and inner maps. Its last layer, run at each cell, makes heads such as a detector has."""
    network = need_module("timm").create_model(f"hf_hub:timm/{name}", pretrained=True)
    functional, layer = need_module("torch").nn.functional, network.get_classifier()
    weights, bias = (
        each.detach()[200:1000:10].clone() for each in (layer.weight[..., None, None], layer.bias)
    )
    gentle, rare = weights / 3, bias - 6

    def heads(image):
        last, maps = network.forward_intermediates(image)
        found = {"logits": network.forward_head(last), "fine": maps[-3], "coarse": last}
        if layer.in_features == last.shape[1]:
            found["cell_logits"] = functional.conv2d(last, weights, bias)
            found["cell_scores"] = functional.conv2d(last, gentle, rare).sigmoid()  # nearly empty
        return found

    return network, heads


def detr_backbone(name):
    detr = need_module("transformers").DetrForObjectDetection.from_pretrained(f"facebook/{name}")
    backbone = detr.model.backbone
    network = getattr(backbone, "conv_encoder", backbone).model

    def heads(image):
        found = network(image)
        return {f"c{at}": each for at, each in enumerate(getattr(found, "feature_maps", found), 2) if at > 2}

    return network, heads


NETWORKS = {"resnet18.a1_in1k": classifier, "detr-resnet-50": detr_backbone, "resnet50.a1_in1k": classifier}


def dumps(name, folder, side=224, count=2, per_channel=True, unseen=UNSEEN, seen=CALIBRATION):
    """For each view of the photographs, its heads by name."""
    torch, onnx, runtime = map(need_module, ("torch", "onnx", "onnxruntime"))
    quantization = need_module("onnxruntime.quantization")
    network, heads = NETWORKS.get(name, classifier)(name)
    network.eval().requires_grad_(False)
    example, plain, small = torch.zeros(1, 3, side, side), folder / "float.onnx", folder / "int8.onnx"
    names = list(heads(example))

    class Cut(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, image):
            return tuple(heads(image).values())

    class Reader(quantization.CalibrationDataReader):
        images = views(CALIBRATION, side, 3)

        def get_next(self):
            return next(({"image": each} for each in self.images), None)

    torch.onnx.export(Cut().eval(), example, plain, input_names=["image"], output_names=names, dynamo=False)
    quantization.quant_pre_process(plain, small, skip_symbolic_shape=True)
    quantization.quantize_static(small, small, Reader(), per_channel=per_channel)
    graph = onnx.load(small).graph
    constants = {each.name: each for each in graph.initializer}
    numbers = {
        node.output[0]: [onnx.numpy_helper.to_array(constants[each]).item() for each in node.input[1:]]
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.output[0] in names
    }
    sessions = [runtime.InferenceSession(each) for each in (plain, small)]
    for image in views((*unseen, *seen), side, count):
        floats, values = (
            [np.moveaxis(x, 1, -1) for x in each.run(names, {"image": image})] for each in sessions
        )
        yield {key: Head(*pair, *numbers[key]) for key, *pair in zip(names, floats, values, strict=True)}
