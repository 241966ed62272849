"""How a camera frame's bytes become a model's input values, and the admission of that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.dtypes import ITEMSIZE, is_integer
from tessrun.errors import AdmissionError, brief_repr
from tessrun.frames.formats import FORMATS
from tessrun.recipe import Usual
from tessrun.specs import TensorSpec
from tessrun.specs.tiling import C, Tiling

from .floats import FLOAT32, nearest_float32

FRAME_CHANNELS = (1, 3, 4)
MOST_ROW_BYTES = 24 << 10  # a converted row may pass through the stack


class Filter(NamedTuple):
    """A way to resize: the resampler that does it, and the numbers which that takes."""

    resampler: str
    centre: float = 0.5  # where in a pixel its value lies, from 0 to 1
    # The rest is for a convolution.
    weights: str = ""  # how they are found
    bits: int | None = None  # of their fractions; None is as many as keep them in an INT16
    function: str = ""  # that antialiases, and its
    radius: float = 0.5  # when it is not stretched


def _antialiased(function: str, radius: int, bits: int | None) -> Filter:
    return Filter("convolution", weights="antialiased", bits=bits, function=function, radius=radius)


# A kernel holds only its own filter. A convolution spends about a twentieth of a call on its weights.
FILTERS = {
    "linear": Filter("two_taps"),
    "nearest": Filter("one_tap", centre=0),
    "linear_tf1": Filter("two_taps", centre=0),
    "pillow_bilinear": _antialiased("triangle", 1, 22),
    "pillow_bicubic": _antialiased("cubic", 2, 22),
    "torch_bilinear": _antialiased("triangle", 1, None),
    "torch_bicubic": _antialiased("cubic", 2, None),
    "area": Filter("convolution", weights="area", bits=22),
    "cubic": Filter("convolution", weights="four_taps", bits=14),
}


class Matrix(NamedTuple):
    """The luma of black. Then, in units of 2^-20, the weights of Y, of V in red, and so on."""

    name: str
    black: int
    cy: int
    rv: int
    gu: int
    gv: int
    bu: int


MATRICES = {
    each.name: each
    for each in (
        Matrix("bt601", 16, 1220542, 1673527, -409993, -852492, 2116026),
        Matrix("bt601_full", 0, 1048576, 1470104, -360853, -748826, 1858077),
        Matrix("bt709", 16, 1220945, 1879825, -223607, -558796, 2215014),
        Matrix("bt709_full", 0, 1048576, 1651297, -196424, -490864, 1945738),
    )
}
GREY = 9798, 19235, 3735  # the weights of red, green and blue, in units of 2^-15
AUTO = "auto"  # as GStreamer and V4L2 choose: by the frame's height
MOST_SD_ROWS, SD_MATRIX, HD_MATRIX = 576, "bt601", "bt709"


def _frozen(value: Any, depth: int = 2) -> Any:
    is_sequence = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim)
    return tuple(_frozen(item, depth - 1) for item in value) if is_sequence and depth else value


@dataclass(frozen=True)
class Pixels:
    """Channel `c` of the tensor is `(float32(p) - mean[c]) / std[c]`, each step in FP32.

    `p` is the frame's channel `channel_order[c]`, or its channel `c`. `mean` and `std` are one number, or one
    for each channel of the tensor. They default to a detector family's own, or else to 0 and 255. In their
    place, `values` may give the FP32 value of every `p`: 256 numbers, or 256 for each channel. A pack refuses
    numbers that do not fit its range, unless `check_range` is false.

    With a `format`, such as "nv12", the frame first becomes RGB: from YUV, by the colour `matrix`, which
    "auto" chooses by each frame's height. For a tensor of one channel it then becomes grey.
    `resize` names a filter, such as "pillow_bicubic".
    """

    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    channel_order: Sequence[int] | None = None
    values: Any = None
    format: str | None = None
    matrix: str = Usual(AUTO)
    resize: str = Usual("linear")
    check_range: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            object.__setattr__(self, name, _frozen(value))

    @property
    def stated(self) -> dict[str, Any]:
        """The fields that were given."""
        given = {name: x for name, x in vars(self).items() if x is not None and not isinstance(x, Usual)}
        return {name: x for name, x in given.items() if not (name == "check_range" and x is True)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"matrix": SD_MATRIX} | state)  # the first pickled plans have no matrix


def frame_channels(pixels: Pixels, channels: int) -> tuple[int, ...]:
    """The channel counts of the frames that can fill a tensor of `channels`, once they are converted."""
    counts = FRAME_CHANNELS if pixels.format is None else (3,)
    if pixels.format and channels == 1 and pixels.channel_order is None:  # colour becomes grey
        return (1,)
    if pixels.channel_order is None:  # without an order, a frame with channels to spare is a mistake
        return tuple(count for count in counts if count == channels)
    return tuple(count for count in counts if count > max(pixels.channel_order))


def with_frame_channels(spec: TensorSpec, pixels: Any) -> TensorSpec:
    """A spec in the tensor's shape, with the frame's channels if the tensor's own cannot be a frame's."""
    try:
        counts = frame_channels(pixels, spec.shape[-1])
        fits = spec.shape[-1] in counts
        return spec if fits else TensorSpec((*spec.shape[:-1], counts[0]), spec.dtype, spec.layout)
    except (AttributeError, LookupError, TypeError, ValueError):  # admission will say what is wrong
        return spec


def admit(pixels: Pixels, frame: TensorSpec, tensor: TensorSpec) -> Pixels:
    """Judge a pixel request. The result has the FP32 values that the kernel will use, for every channel."""
    if not isinstance(pixels, Pixels):
        raise AdmissionError(
            f"pixels is {brief_repr(pixels)}; pass a Pixels, such as Pixels(mean=0, std=255)."
        )
    _check_choices(pixels)
    _check_shapes(frame, tensor)
    channels = tensor.shape[-1]
    pixels = replace(
        pixels,
        mean=0 if pixels.mean is None else pixels.mean,
        std=255 if pixels.std is None else pixels.std,
        matrix=str(pixels.matrix) if _is_yuv(pixels) else SD_MATRIX,  # so that equal kernels have equal plans
        resize=str(pixels.resize),
    )
    if pixels.channel_order is not None:
        order = pixels.channel_order
        valid = isinstance(order, tuple) and all(is_integer(i) or isinstance(i, np.integer) for i in order)
        if not valid or len(order) != channels or not all(0 <= index < 4 for index in order):
            raise AdmissionError(
                f"channel_order is {brief_repr(order)}; give the frame's channel, 0 to 3, for each of the "
                f"tensor's {channels}. For BGR frames and an RGB model it is (2, 1, 0)."
            )
        pixels = replace(pixels, channel_order=tuple(map(int, order)))
    if pixels.format and channels == 1 and frame.shape[-1] == 3 and pixels.channel_order is None:
        raise AdmissionError(
            f"the input has 3 channels and the tensor 1; a {pixels.format} frame becomes grey, so give the "
            "input 1. Or pick one colour with channel_order."
        )
    if pixels.format and frame.shape[-1] not in frame_channels(pixels, channels):
        raise AdmissionError(
            f"the input has {frame.shape[-1]} channels and the tensor {channels}; a {pixels.format} frame "
            "becomes RGB, so give the input 3. With channel_order, say which of those the tensor takes."
        )
    if frame.shape[-1] not in frame_channels(pixels, channels):
        raise AdmissionError(
            f"the frame has {frame.shape[-1]} channels and the tensor {channels}; a frame has 1, 3 or 4, and "
            "must hold each that is used. Say which with channel_order."
        )
    if pixels.values is not None:
        return replace(pixels, values=_admit_values(pixels, channels))
    mean, std = (_numbers(name, getattr(pixels, name), channels, True) for name in ("mean", "std"))
    if 0 in std:
        raise AdmissionError(
            f"std is {brief_repr(pixels.std)}; as an FP32 it may not be zero. Use 1 for none."
        )
    return replace(pixels, mean=mean, std=std)


def _is_yuv(pixels: Pixels) -> bool:
    return pixels.format is not None and FORMATS[pixels.format].is_yuv


def _check_choices(pixels: Pixels) -> None:
    if not isinstance(pixels.check_range, bool):
        raise AdmissionError(f"check_range is {brief_repr(pixels.check_range)}; pass True or False.")
    for name, choices in (("format", (*FORMATS, None)), ("matrix", (AUTO, *MATRICES)), ("resize", FILTERS)):
        value = getattr(pixels, name)
        if not isinstance(value, str | None) or value not in choices:
            raise AdmissionError(f"{name} is {brief_repr(value)}; use one of {', '.join(map(str, choices))}.")
    if pixels.matrix not in (AUTO, SD_MATRIX) and not _is_yuv(pixels):
        raise AdmissionError(
            f"matrix is {pixels.matrix!r} and format {pixels.format!r}; only a YUV format has a matrix. "
            "Give the frames' format, such as 'nv12', or no matrix."
        )


def _check_shapes(frame: TensorSpec, tensor: TensorSpec) -> None:
    shape = tensor.shape
    one_image = len(shape) >= 3 and math.prod(shape[:-3]) == 1 and 0 not in shape and shape[-1] <= 4
    if not one_image or frame.shape[:-1] != shape[:-1]:
        raise AdmissionError(
            f"input has shape {frame.shape} and output {shape}; pixels make one image, so give both as "
            "(height, width, channels), with up to 4 channels and any leading axes of extent one."
        )
    if tensor.tiled and Tiling.of(tensor).axes[C] != len(shape) - 1:
        raise AdmissionError(f"output is {tensor}; for pixels the C axis must be the last. Map it so.")
    if (row := shape[-2] * shape[-1] * ITEMSIZE[tensor.dtype]) > MOST_ROW_BYTES:
        raise AdmissionError(
            f"a row of the output has {row} bytes; for pixels the most is {MOST_ROW_BYTES}. "
            "Make the floats yourself, and use QuantTess or CastTess."
        )


def _admit_values(pixels: Pixels, channels: int) -> tuple[tuple[float, ...], ...]:
    if (pixels.mean, pixels.std) != (0, 255):
        raise AdmissionError("values is given with mean or std; it takes their place. Give one or the other.")
    nested = isinstance(pixels.values, tuple) and all(isinstance(row, tuple) for row in pixels.values)
    rows = pixels.values if nested else (pixels.values,)
    if len(rows) not in (1, channels):
        raise AdmissionError(f"values has {len(rows)} rows; give 256 numbers, or {channels} rows of 256.")
    return tuple(_numbers("values", row, 256, False) for row in rows) * (channels // len(rows))


def _numbers(name: str, given: Any, count: int, one_will_do: bool) -> tuple[float, ...]:
    numbers = given if isinstance(given, tuple) else (given,)
    if one_will_do and len(numbers) == 1:
        numbers *= count
    bits = [nearest_float32(number) for number in numbers]
    if len(bits) != count or any(each is None or each & 0x7FFFFFFF >= FLOAT32.infinity for each in bits):
        one = "one number, or " if one_will_do else ""
        raise AdmissionError(f"{name} is {brief_repr(given)}; give {one}{count} finite numbers.")
    return tuple(FLOAT32.value(each or 0) for each in bits)
