"""Read the frames of the vendor's runtime, Neat. Its tensors are known by their methods, with no import."""

from typing import Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError

from .formats import FORMATS, Format
from .placement import Size

_ROLES = {"nv12": ("Y", "UV"), "i420": ("Y", "U", "V")}


def is_tensor(frame: Any) -> bool:
    return hasattr(frame, "copy_payload_bytes")


def has_planes(tensor: Any, format: Format, role: str) -> bool:
    """Whether a tensor has planes; any other exports DLPack. One that states another format is refused."""
    stated = tensor.image_format()
    name = "unknown" if stated is None else stated.name.lower().removesuffix("8")
    if tensor.planes and name not in _ROLES:
        raise BindingError(
            f"{role} is a Neat tensor with planes, in the format {name}; tessgen reads the planes of "
            f"{' and '.join(_ROLES)}. Have Neat give one of those."
        )
    if name not in ("unknown", format.name) and (format.name or name in _ROLES):
        way_out = f"Build with --format {name}." if name in FORMATS else "Have Neat give that."
        raise BindingError(
            f"{role} is a Neat tensor in {name}; this was built for {format.name or 'packed pixels'}. "
            f"{way_out}"
        )
    return bool(tensor.planes)


def size_of(tensor: Any, role: str) -> Size:
    """The height and the width of a tensor with planes."""
    size = tensor.height(), tensor.width()
    if min(size) < 1:  # then only its luma says
        size = next((tuple(each.shape) for each in tensor.planes if each.role.name == "Y"), ())
    if len(size) != 2 or min(size) < 1:
        raise BindingError(f"{role} is a Neat tensor that states no size. Pass a frame from Neat's decoder.")
    return size


def planes_in(tensor: Any, format: Format, role: str) -> list[Array]:
    """The planes of a tensor that `has_planes`, as views of one copy of its payload."""
    size, given = size_of(tensor, role), {each.role.name: each for each in tensor.planes}
    names = _ROLES[str(format.name)]
    if given.keys() != set(names) or tensor.dtype.name != "UInt8":
        raise BindingError(
            f"{role} is a Neat tensor of {tensor.dtype.name} with the planes {list(given)}; {format.name} "
            f"has {list(names)}, of UInt8. Pass a frame from Neat's decoder."
        )
    try:
        payload = tensor.copy_payload_bytes()
    except RuntimeError as error:
        raise BindingError(
            f"{role} is a Neat tensor that cannot be read: {error}. Pass one that the CPU can map."
        ) from error
    return [
        _view(payload, given[name], plane.extents(*size), f"the {name} plane of {role}")
        for name, plane in zip(names, format.planes, strict=True)
    ]


def _view(payload: bytes, plane: Any, shape: Size, role: str) -> Array:
    """`shape` counts rows and their bytes. As in Neat, a plane need not state its shape or its strides."""
    (rows, row_bytes), start = shape, plane.byte_offset
    pitch, step = (*plane.strides_bytes, 1)[:2] if plane.strides_bytes else (row_bytes, 1)
    if tuple(plane.shape[:2]) not in ((), shape) or step != 1 or pitch < row_bytes:
        raise BindingError(
            f"{role} has shape {plane.shape} and byte strides {plane.strides_bytes}; the frame's size needs "
            f"{rows} rows of {row_bytes} bytes, with gaps only between rows. Pass a frame from Neat's "
            "decoder."
        )
    end = start + (rows - 1) * pitch + row_bytes
    if start < 0 or end > len(payload):
        raise BindingError(
            f"{role} lies from byte {start} to {end}; the tensor's payload has {len(payload)} bytes. Pass a "
            "frame whose planes lie in its one payload."
        )
    return np.ndarray(shape, np.uint8, payload, start, (pitch, 1))
