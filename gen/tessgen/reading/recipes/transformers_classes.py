"""What transformers 5 knows of its classes, and their files leave out."""

from typing import Any, Literal, NamedTuple

from .settings import IMAGENET_MEAN, IMAGENET_STD


class Processor(NamedTuple):
    """`steps` are those after the filter: "plain" may crop and pad, and the others are named for a class."""

    steps: Literal["plain", "clip", "convnext", "beit", "segformer", "dpt", "detr", "rtdetr"]
    defaults: dict[str, Any]
    model_types: str  # that get this class if their files name none


def _defaults(resample: int, size: Any, is_square: bool, numbers: Any, **more: Any) -> dict[str, Any]:
    return {
        "do_resize": True,
        "resample": resample,
        "size": size,
        "default_to_square": is_square,
        "do_rescale": True,
        "rescale_factor": 1 / 255,
        "do_normalize": True,
        "image_mean": numbers[0],
        "image_std": numbers[1],
    } | more


BILINEAR, BICUBIC = 2, 3  # Pillow's numbers
_HALVES, _IMAGENET = (0.5, 0.5), (IMAGENET_MEAN, IMAGENET_STD)
_OPENAI = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_CROP: dict[str, Any] = {"do_center_crop": True, "crop_size": 224}
_CLIP = _defaults(BICUBIC, {"shortest_edge": 224}, False, _OPENAI, **_CROP)
_MOBILENET = _defaults(BILINEAR, {"shortest_edge": 256}, False, _HALVES, **_CROP)
_DETR = _defaults(BILINEAR, {"shortest_edge": 800, "longest_edge": 1333}, False, _IMAGENET, do_pad=True)

# By the name in front of "ImageProcessor".
PROCESSORS = {
    "ViT": Processor(
        "plain", _defaults(BILINEAR, (224, 224), True, _HALVES), "vit vit_mae vit_msn swin swinv2 ijepa"
    ),
    "DeiT": Processor("plain", _defaults(BICUBIC, (256, 256), True, _HALVES, **_CROP), "deit"),
    "Pvt": Processor("plain", _defaults(BICUBIC, (224, 224), True, _IMAGENET), "pvt pvt_v2"),
    "Siglip": Processor("plain", _defaults(BICUBIC, (224, 224), False, _HALVES), "siglip"),
    "Bit": Processor("plain", _CLIP, "bit dinov2 focalnet hiera"),
    "CLIP": Processor("clip", _CLIP, "clip"),
    "MobileNetV1": Processor("plain", _MOBILENET, "mobilenet_v1"),
    "MobileNetV2": Processor("beit", _MOBILENET, "mobilenet_v2"),
    "Beit": Processor(
        "beit", _defaults(BICUBIC, (224, 224), True, _HALVES, crop_size=224), "beit data2vec-vision"
    ),
    "ConvNext": Processor(
        "convnext",
        _defaults(BICUBIC, {"shortest_edge": 384}, False, _HALVES, crop_pct=0.875),
        "convnext convnextv2 cvt regnet resnet",
    ),
    "Segformer": Processor(
        "segformer", _defaults(BILINEAR, (512, 512), True, _IMAGENET), "segformer upernet"
    ),
    "DPT": Processor(
        "dpt", _defaults(BICUBIC, (384, 384), True, _HALVES, ensure_multiple_of=1), "dpt depth_anything"
    ),
    "Detr": Processor("detr", _DETR, "detr table-transformer"),
    "ConditionalDetr": Processor("detr", _DETR, "conditional_detr"),
    "DeformableDetr": Processor("detr", _DETR, "deformable_detr lw_detr"),
    "Yolos": Processor("detr", _DETR, "yolos"),
    "RTDetr": Processor(
        "rtdetr", _defaults(BILINEAR, (640, 640), False, _IMAGENET, do_normalize=False), "rt_detr deimv2"
    ),
}

# These resize floats, where tessgen resizes bytes. Each has its model type, and the recipe that is nearest.
OF_FLOATS = {
    "DINOv3ViT": ("dinov3_vit", 'base = "dinov3"'),
    "RfDetr": ("rf_detr", 'base = "rfdetr" and resize = "linear"'),
}

# By model type: the detector family that decodes its heads.
FAMILIES = {
    **dict.fromkeys(("detr", "table-transformer", "yolos"), "detr"),
    **dict.fromkeys(("conditional_detr", "deformable_detr", "dab-detr", "lw_detr"), "rtdetr"),
    **dict.fromkeys(("rt_detr", "rt_detr_v2", "d_fine", "deimv2"), "rtdetr"),
    "rf_detr": "rfdetr",
}
