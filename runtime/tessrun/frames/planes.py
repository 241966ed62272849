"""See a caller's frame as the planes of a format, without a copy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tessrun.arrays.views import Array, as_array, untyped_memory
from tessrun.errors import BindingError

from . import neat
from .formats import Format
from .placement import Size

_UINT8 = np.dtype(np.uint8)
_WITH_A_FORMAT = "For a decoder's frame, build with its format, as in Pixels(format='nv12') or --format nv12."


@dataclass(frozen=True, eq=False, init=False)
class Planes:
    """A frame whose planes lie apart, each with its own pitch: `Planes(y, uv)` or `Planes(y, u, v)`.

    Its sides may be odd. The chroma's are then rounded up.
    """

    planes: tuple[Any, ...]

    def __init__(self, *planes: Any) -> None:
        vars(self)["planes"] = planes


def arrays_of(frame: Any, format: Format, role: str) -> list[Array]:
    """The one array that holds a frame, or one for each of its planes."""
    if type(frame) is np.ndarray:
        return [as_bytes(frame, role)]
    if not isinstance(frame, Planes):
        is_split = neat.is_tensor(frame) and neat.has_planes(frame, format, role)
        return neat.planes_in(frame, format, role) if is_split else [as_bytes(frame, role)]
    if len(frame.planes) != len(format.planes):
        forms = {1: "one array", 2: "Planes(y, uv)", 3: "Planes(y, u, v)"}
        advice = _WITH_A_FORMAT if len(format.planes) == 1 else "Pass each plane as an argument of its own."
        raise BindingError(
            f"{role} has {len(frame.planes)} planes; {format.name or 'this kernel'} takes "
            f"{forms[len(format.planes)]}. {advice}"
        )
    return [as_bytes(plane, f"a plane of {role}") for plane in frame.planes]


def sizes_of(frames: Any, format: Format, channels: tuple[int, ...], role: str) -> list[Size]:
    """The height and the width of one frame, or of each in a batch. No pixel is read or copied."""
    if neat.is_tensor(frames):
        if neat.has_planes(frames, format, role):
            return [neat.size_of(frames, role)]
        frames = np.empty(frames.shape, np.uint8)  # its export may be a copy
    arrays, count = arrays_of(frames, format, role), 1
    if len(arrays) == 1 and is_batch(arrays[0], format):
        count, arrays = len(arrays[0]), list(arrays[0][:1])
        if not count:
            return []
    if len(arrays) == 1 and arrays[0].ndim == 1:
        raise BindingError(
            f"{role} is {arrays[0].size} flat bytes, which show no size. Pass an array in the "
            "frame's shape, or give place, made from the frame's (height, width)."
        )
    height, width, _ = planes_of(arrays, format, channels, (0, 0), role)[0].shape
    return [(height, width)] * count


def planes_of(
    arrays: list[Array], format: Format, channels: tuple[int, ...], size: Size, role: str
) -> list[Array]:
    """Each plane of a frame's arrays, as a view of (rows, samples, bytes) with gaps only between its rows.

    `channels` holds the byte counts that the first plane's pixels may have. Flat bytes need their `size`.
    """
    if len(arrays) > 1:
        planes = _separate(arrays, format, role)
    else:
        array = _shaped(arrays[0], format, channels, size, role) if arrays[0].ndim == 1 else arrays[0]
        is_split = len(format.planes) > 1
        planes = _split(array, format, role) if is_split else [_packed(array, format, channels, role)]
    for plane in planes:
        (rows, samples, depth), (pitch, step, last) = plane.shape, plane.strides
        if (
            (rows > 1 and pitch < samples * depth)
            or (samples > 1 and step != depth)
            or (depth > 1 and last != 1)
        ):
            raise BindingError(
                f"{role} has byte strides {plane.strides}; only its rows may have gaps between them. Reverse "
                "channels with format or channel_order, not a view; copy any other view with "
                "numpy.ascontiguousarray."
            )
    return planes


def bytes_and_pitch(plane: Array) -> tuple[int, int]:
    """The bytes from a plane's first to its last, and from one row to the next."""
    rows, samples, depth = plane.shape
    pitch = plane.strides[0] if rows > 1 else samples * depth
    return (rows - 1) * pitch + samples * depth, pitch


def is_batch(frames: Array, format: Format) -> bool:
    """Whether an array has an axis of frames in front."""
    one_byte = format.name is not None and format.planes[0].bytes == 1
    return frames.ndim > 3 or (one_byte and frames.ndim == 3 and frames.shape[2] > 4)  # or they are channels


def as_bytes(buffer: Any, role: str) -> Array:
    """Any buffer of pixels as a plain `uint8` array."""
    array = buffer if type(buffer) is np.ndarray else untyped_memory(buffer)
    if array is not None and array is not buffer and hasattr(buffer, "__dlpack__"):
        from tessrun.arrays import dlpack

        array = dlpack.view(buffer, role, writes=False)  # flat bytes do not show a pitch, and this does
    if array is None:
        array = np.asarray(as_array(buffer, role, writes=False))
    if array.dtype != _UINT8:
        raise BindingError(
            f"{role} has dtype {array.dtype}; this was built for pixels. Pass the uint8 frame itself."
        )
    return array


def _shaped(flat: Array, format: Format, channels: tuple[int, ...], size: Size, role: str) -> Array:
    height, width = size
    is_split = len(format.planes) > 1
    if is_split and (height % 2 or width % 2):
        raise BindingError(f"{role} is flat, and {height}x{width}; with an odd side, pass Planes of arrays.")
    shapes = [(height * 3 // 2, width, 1)] if is_split else [(height, width, count) for count in channels]
    sizes = {rows * columns * depth: (rows, columns, depth) for rows, columns, depth in shapes}
    if flat.size not in sizes:
        is_yuv = 2 * flat.size in (3 * height * width, 4 * height * width)
        advice = _WITH_A_FORMAT if is_yuv else "For padded rows, pass an array or Planes with their strides."
        raise BindingError(
            f"{role} holds {flat.size} bytes; a {height}x{width} frame with no gaps has "
            f"{' or '.join(map(str, sizes))}. {advice}"
        )
    return flat.reshape(sizes[flat.size])


def _image(array: Array) -> Array:
    """With three axes, if it has two, or leading ones of extent one."""
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    return array[:, :, None] if array.ndim == 2 else array


def _packed(array: Array, format: Format, channels: tuple[int, ...], role: str) -> Array:
    image = _image(array)
    if image.ndim != 3 or image.shape[2] not in channels:
        hint = "others need another format or channel_order."
        if image.ndim == 3 and len(image) in channels and image.shape[2] > 4:
            hint = "if its channels come first, pass numpy.moveaxis(frame, 0, -1).copy()."
        elif image.ndim == 3 and image.shape[2] == 1:
            hint = "a grey frame needs the format gray."
        raise BindingError(
            f"{role} has shape {array.shape}; {format.name or 'this kernel'} takes (height, width, channels)"
            f", with {' or '.join(map(str, channels))} channels; {hint}{_format_hint(array)}"
        )
    if format.needs_even_width and image.shape[1] % 2:
        raise BindingError(
            f"{role} is {image.shape[1]} pixels wide; in {format.name} each two share their chroma. "
            "Pass an even width, and crop with place."
        )
    return image


def _format_hint(array: Array) -> str:
    """Advice for an array that may be YUV, which another kernel would take."""
    return f" {_WITH_A_FORMAT}" if array.ndim == 2 or array.shape[-1:] in ((1,), (2,)) else ""


def _split(array: Array, format: Format, role: str) -> list[Array]:
    """A 4:2:0 frame as OpenCV holds it."""
    image = _image(array)
    if image.ndim != 3 or image.shape[2] != 1 or len(image) % 3 or image.shape[1] % 2:
        raise BindingError(
            f"{role} has shape {array.shape}; {format.name} takes (height * 3 / 2, width), with even sides. "
            "Pass that, or Planes for odd sides, or build for the frame's own format."
        )
    height, width = len(image) // 3 * 2, image.shape[1]
    if len(format.planes) == 2:
        return [image[:height], image[height:].reshape(height // 2, width // 2, 2)]
    if not image.flags.c_contiguous:
        raise BindingError(
            f"{role} has byte strides {array.strides}; with gaps, one array does not say where the rows of "
            f"{format.name}'s chroma lie. Pass Planes(y, u, v)."
        )
    return [image[:height], *image[height:].reshape(2, height // 2, width // 2, 1)]


def _separate(arrays: list[Array], format: Format, role: str) -> list[Array]:
    if arrays[0].ndim not in (2, 3):
        raise BindingError(f"the luma of {role} has shape {arrays[0].shape}; pass (height, width).")
    planes, (height, width) = [], arrays[0].shape[:2]
    for number, (array, plane) in enumerate(zip(arrays, format.planes, strict=True)):
        rows, row_bytes = plane.extents(height, width)
        shape = rows, row_bytes // plane.bytes, plane.bytes
        if array.shape not in (shape, (rows, row_bytes)):
            raise BindingError(
                f"plane {number} of {role} has shape {array.shape}; with {height}x{width} luma it must have "
                f"{(rows, row_bytes)} or {shape}. Slice any padding off each plane."
            )
        planes.append(array.reshape(shape))
    return planes
