"""State the contracts in plain NumPy, as an oracle for the generated kernels.

Nothing here shares logic with admission, lowering or the templates, so a fault in them cannot hide by
appearing on both sides of a comparison. The arithmetic assumes the default floating-point state.

tensors      conversions, layouts, and what a plan's kernel must do
frames       pixel formats, and where a frame goes in a tensor
filters      the ways to resize
detection    boxes, keypoints and masks from a detector's heads, by these steps:
functions    exp, cos, sin and the other FP32 functions
anchors      cells, strides and priors
boxes        the formulas of a family's record
suppression  overlap, upright and oriented
placing      the way back into the frame
maps         masks, labels and depth at the frame's size
"""

from .anchors import priors
from .detection import detect, merge, to_frames
from .frames import compose, fit, resize, to_grey, to_rgb
from .functions import probabilities
from .maps import labels, mask_crop, mask_logits, to_frame
from .tensors import cast, dequantize, normalize, quantize, run, storage_bytes, tile, untile, view

__all__ = [
    "cast",
    "compose",
    "dequantize",
    "detect",
    "fit",
    "labels",
    "mask_crop",
    "mask_logits",
    "merge",
    "normalize",
    "priors",
    "probabilities",
    "quantize",
    "resize",
    "run",
    "storage_bytes",
    "tile",
    "to_frame",
    "to_frames",
    "to_grey",
    "to_rgb",
    "untile",
    "view",
]
