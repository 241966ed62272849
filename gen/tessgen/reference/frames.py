"""Turn camera frames into the `uint8` image that a pixel kernel normalizes.

Sizes are (height, width). Rectangles are (left, top, right, bottom), and exclude their right and bottom.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tessrun.errors import AdmissionError, BindingError

from .filters import METHODS, Axis, Bytes, Indices, Pick, bands

Rectangle = tuple[int, int, int, int]

# The bytes in a pixel, and which of them are red, green and blue.
_INTERLEAVED = {
    "rgb": (3, [0, 1, 2]),
    "bgr": (3, [2, 1, 0]),
    "rgba": (4, [0, 1, 2]),
    "bgra": (4, [2, 1, 0]),
    "gray": (1, [0, 0, 0]),
}
_YUV_420 = ("nv12", "nv21", "i420")
_YUV_422 = ("yuyv", "uyvy")
# The luma of black. Then, in units of 2**-20, the weights of Y, of V in red, of U and V in green, and of U
# in blue.
_MATRICES = {
    "bt601": (16, 1220542, 1673527, -409993, -852492, 2116026),
    "bt601_full": (0, 1048576, 1470104, -360853, -748826, 1858077),
    "bt709": (16, 1220945, 1879825, -223607, -558796, 2215014),
    "bt709_full": (0, 1048576, 1651297, -196424, -490864, 1945738),
}
_SD_ROWS = 576  # the most that a frame of standard definition has
_GREY = (9798, 19235, 3735)  # the weights of red, green and blue, in units of 2**-15


def to_rgb(frame: Any, format: str | None, matrix: str = "auto") -> Bytes:
    """The (height, width, 3) RGB image of a frame. With no format, its own bytes, however many channels.

    A frame is an array in OpenCV's shape for its format. A 4:2:0 frame may also be a tuple of planes, whose
    sizes may be odd: (y, uv) for `nv12`, (y, vu) for `nv21`, and (y, u, v) for `i420`.
    The matrix `"auto"` is `bt709` for a frame of more than 576 rows, and otherwise `bt601`.
    """
    _check_choice("matrix", matrix, ("auto", *_MATRICES))
    if format is None:
        return _image(frame)
    _check_choice("format", format, (*_YUV_420, *_YUV_422, *_INTERLEAVED))
    if format in _INTERLEAVED:
        channels, order = _INTERLEAVED[format]
        image = _image(frame)
        _check_shape(f"the {format} frame", image, (*image.shape[:2], channels))
        return np.take(image, order, axis=2)

    y, u, v = _planes_420(frame, format) if format in _YUV_420 else _planes_422(frame, format)
    height, width = y.shape
    if matrix == "auto":
        matrix = "bt709" if height > _SD_ROWS else "bt601"
    black, cy, rv, gu, gv, bu = _MATRICES[matrix]
    chroma_rows = np.arange(height) // (2 if format in _YUV_420 else 1)
    rgb = np.empty((height, width, 3), np.uint8)
    for band in bands(height, width):
        luma = np.maximum(y[band].astype(np.int32) - black, 0) * cy + (1 << 19)
        cb, cr = (c[chroma_rows[band]].repeat(2, axis=1)[:, :width].astype(np.int32) - 128 for c in (u, v))
        for channel, chroma in enumerate((rv * cr, gu * cb + gv * cr, bu * cb)):
            rgb[band, :, channel] = np.clip((luma + chroma) >> 20, 0, 255)
    return rgb


def to_grey(rgb: ArrayLike) -> Bytes:
    """The (height, width, 1) image of an RGB image, by OpenCV's `RGB2GRAY`."""
    image = _image(rgb)
    _check_shape("the RGB image", image, (*image.shape[:2], 3))
    grey = np.empty((*image.shape[:2], 1), np.uint8)
    for band in bands(*image.shape[:2]):
        grey[band, :, 0] = (image[band] @ np.array(_GREY, np.int32) + (1 << 14)) >> 15
    return grey


def resize(image: ArrayLike, size: Sequence[int], method: str = "linear") -> Bytes:
    """A `uint8` image at another size, by any filter that `Pixels.resize` can name."""
    pixels = _image(image)
    height, width = _size("size", size)
    result = np.empty((height, width, pixels.shape[2]), np.uint8)
    down = Axis(pixels.shape[0], height, np.arange(height))
    across = Axis(pixels.shape[1], width, np.arange(width))
    _resize_into(result, lambda rows, columns: pixels[np.ix_(rows, columns)], down, across, method)
    return result if np.ndim(image) == 3 else result[..., 0]


def fit(
    size: Sequence[int],
    fit: str,
    tensor_size: Sequence[int],
    *,
    crop: Sequence[int] | None = None,
    into: Sequence[int] | None = None,
    center: bool = True,
) -> tuple[Rectangle, Rectangle]:
    """The source and the target that fit `crop`, of a frame of `size`, to `into`, of a tensor.

    `"stretch"` keeps both rectangles. To keep the proportions, `"letterbox"` shortens a side of the target,
    and `"crop"` a side of the source.
    """
    _check_choice("fit", fit, ("letterbox", "stretch", "crop"))
    source = _rectangle("crop", (0, 0, *_size("size", size)[::-1]) if crop is None else crop)
    target = _rectangle("into", (0, 0, *_size("tensor_size", tensor_size)[::-1]) if into is None else into)
    (height, width), (into_height, into_width) = _extents(source), _extents(target)
    if fit == "letterbox":
        gain = min(into_height / height, into_width / width)
        target = _part(target, height * gain, width * gain, center)
    elif fit == "crop" and width * into_height > height * into_width:
        source = _part(source, height, height * into_width / into_height, center)
    elif fit == "crop":
        source = _part(source, width * into_height / into_width, width, center)
    return source, target


def compose(
    frames: Sequence[Any],
    placements: Sequence[Any],
    tensor_size: Sequence[int],
    pixels: Any,
    fill: int | Sequence[int] = 0,
    channels: int | None = None,
) -> tuple[Bytes, NDArray[np.bool_]]:
    """One sample's (height, width, channels) image before normalizing, and which pixels the targets cover.

    Each frame has a placement, with a `source` and a `target`. `pixels` gives the `format`, the `matrix` and
    the way to `resize`. `fill` is the colour around the targets, and wherever a source leaves its frame.
    With neither a placement nor a format, the image has as many channels as `fill`.

    A target may leave the tensor, which then holds only the part inside. If the tensor's `channels` are one,
    the frames of a colour format and the fill first become grey, unless `pixels` has a `channel_order`.
    """
    if len(frames) != len(placements):
        raise BindingError(f"{len(frames)} frames have {len(placements)} placements; give one for each.")
    height, width = _size("tensor_size", tensor_size)
    distinct = {id(frame): frame for frame in frames}  # many crops may share one frame
    images = {key: to_rgb(frame, pixels.format, pixels.matrix) for key, frame in distinct.items()}
    counts = {image.shape[2] for image in images.values()} or {3 if pixels.format else np.size(fill)}
    if len(counts) > 1:
        raise BindingError(f"the frames have {sorted(counts)} channels; give frames that agree.")
    colour = _colour(fill, counts.pop())
    if channels == 1 and pixels.format not in (None, "gray") and pixels.channel_order is None:
        images, colour = {key: to_grey(image) for key, image in images.items()}, to_grey([[colour]])[0, 0]

    result, covered = np.tile(colour, (height, width, 1)), np.zeros((height, width), np.bool_)
    for frame, placement in zip(frames, placements, strict=True):
        source, target = _rectangle("source", placement.source), _rectangle("target", placement.target)
        left, top, right, bottom = target
        rows, columns = range(max(top, 0), min(bottom, height)), range(max(left, 0), min(right, width))
        if not rows or not columns:
            raise BindingError(f"target is {target}; some of it must lie within {(0, 0, width, height)}.")
        box = np.s_[rows.start : rows.stop, columns.start : columns.stop]
        if covered[box].any():
            raise BindingError(f"target {target} overlaps an earlier one; targets must be disjoint.")
        covered[box] = True
        pick = partial(_cut, images[id(frame)], source, colour)
        down = Axis(source[3] - source[1], bottom - top, np.array(rows) - top)
        across = Axis(source[2] - source[0], right - left, np.array(columns) - left)
        _resize_into(result[box], pick, down, across, pixels.resize)
    return result, covered


def _planes_420(frame: Any, format: str) -> tuple[Bytes, Bytes, Bytes]:
    count = 3 if format == "i420" else 2
    if isinstance(frame, tuple):
        planes = [_image(plane) for plane in frame if plane is not None]
        if len(planes) != count:
            raise BindingError(f"the frame has {len(planes)} planes; {format} takes {count}.")
    else:
        whole = _image(frame)
        stored_rows, width, channels = whole.shape
        if stored_rows % 3 or width % 2 or channels != 1:
            raise BindingError(
                f"the frame has shape {np.shape(frame)}; {format} takes (height * 3 / 2, width), with an "
                "even height and width. For odd sizes, pass a tuple of planes."
            )
        height = stored_rows // 3 * 2
        planes = [whole[:height], *whole[height:].reshape(count - 1, height // 2, -1, 1)]

    y, *chroma = planes
    _check_shape("the luma plane", y, (*y.shape[:2], 1))
    rows, columns = (y.shape[0] + 1) // 2, (y.shape[1] + 1) // 2
    if format == "i420":
        for plane in chroma:
            _check_shape("a chroma plane", plane, (rows, columns, 1))
        return y[..., 0], chroma[0][..., 0], chroma[1][..., 0]
    pairs = chroma[0].reshape(rows, columns, 2) if chroma[0].shape == (rows, 2 * columns, 1) else chroma[0]
    _check_shape("the chroma plane", pairs, (rows, columns, 2))
    u = 0 if format == "nv12" else 1
    return y[..., 0], pairs[..., u], pairs[..., 1 - u]


def _planes_422(frame: Any, format: str) -> tuple[Bytes, Bytes, Bytes]:
    pairs = _image(frame)
    if pairs.shape[1] % 2 or pairs.shape[2] != 2:
        raise BindingError(
            f"the frame has shape {np.shape(frame)}; {format} takes (height, width, 2), with an even width."
        )
    y = 0 if format == "yuyv" else 1
    return pairs[..., y], pairs[:, 0::2, 1 - y], pairs[:, 1::2, 1 - y]


def _cut(image: Bytes, source: Rectangle, colour: Bytes, rows: Indices, columns: Indices) -> Bytes:
    """Some rows and columns of `source`, which has `colour` outside the image."""
    rows, columns = rows + source[1], columns + source[0]
    near_rows, near_columns = rows.clip(0, image.shape[0] - 1), columns.clip(0, image.shape[1] - 1)
    picked: Bytes = image[np.ix_(near_rows, near_columns)]
    picked[rows != near_rows] = colour
    picked[:, columns != near_columns] = colour
    return picked


def _resize_into(result: Bytes, pick: Pick, down: Axis, across: Axis, method: str) -> None:
    _check_choice("the way to resize", method, METHODS)
    METHODS[method](result, pick, down, across)


def _part(whole: Rectangle, height: float, width: float, center: bool) -> Rectangle:
    """A part of a rectangle, at its centre or its top left, with sides rounded to whole pixels."""
    height, width = max(round(height), 1), max(round(width), 1)
    left, top, right, bottom = whole
    if center:
        left, top = left + (right - left - width) // 2, top + (bottom - top - height) // 2
    return left, top, left + width, top + height


def _extents(rectangle: Rectangle) -> tuple[int, int]:
    left, top, right, bottom = rectangle
    return bottom - top, right - left


def _image(array: Any) -> Bytes:
    """An image or a plane as (rows, columns, channels)."""
    if isinstance(array, tuple):
        raise BindingError(f"the frame is a tuple; only {', '.join(_YUV_420)} have planes. Pass one array.")
    image = np.asarray(array)
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or not image.size:
        raise BindingError(
            f"the array is {image.dtype}{list(image.shape)}; an image is uint8, has two or three axes, and "
            "is not empty."
        )
    return image if image.ndim == 3 else image[..., None]


def _colour(fill: int | Sequence[int], channels: int) -> Bytes:
    values = np.asarray(fill)
    is_bytes = values.dtype.kind in "iu" and ((values >= 0) & (values <= 255)).all()
    if not is_bytes or values.shape not in ((), (1,), (channels,)):
        raise BindingError(f"fill is {fill!r}; it must be an integer from 0 to 255, or {channels} of them.")
    return np.broadcast_to(values, channels).astype(np.uint8)


def _size(name: str, size: Sequence[int]) -> tuple[int, int]:
    if not _are_integers(size, 2) or min(size) < 1:
        raise AdmissionError(f"{name} is {size!r}; it must be a positive integer height and width.")
    return int(size[0]), int(size[1])


def _rectangle(name: str, sides: Sequence[int]) -> Rectangle:
    if not _are_integers(sides, 4) or sides[0] >= sides[2] or sides[1] >= sides[3]:
        raise AdmissionError(
            f"{name} is {sides!r}; it must be the integers (left, top, right, bottom), and not be empty."
        )
    return int(sides[0]), int(sides[1]), int(sides[2]), int(sides[3])


def _are_integers(values: Any, count: int) -> bool:
    return np.shape(values) == (count,) and np.asarray(values).dtype.kind in "iu"


def _check_shape(name: str, array: Bytes, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise BindingError(f"{name} has shape {array.shape}; it must have {shape}.")


def _check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise AdmissionError(f"{name} is {value!r}; it must be one of {', '.join(choices)}.")
