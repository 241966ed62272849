"""Which part of a frame goes where in a tensor.

Sizes are (height, width). Rectangles are (left, top, right, bottom), and exclude their right and bottom.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError, brief_repr

Size = tuple[int, int]
Rectangle = tuple[int, int, int, int]

FITS = ("letterbox", "stretch", "crop")  # C programs hold these by number
MOST_SIDE = 32768  # of a frame, of a source, and of a target that leaves its tensor
MOST_ABREAST = 64  # targets that one row of a tensor crosses


@dataclass(frozen=True)
class Placement:
    """The rectangle `source`, of a frame of `size`, is resized into `target` of the batch's `sample`.

    A source may leave its frame, and a target its tensor.
    """

    size: Size
    source: Rectangle
    target: Rectangle
    sample: int = 0

    def __post_init__(self) -> None:
        (sample,) = _integers((self.sample,), 1, "sample", "an integer from 0", self.sample)
        if sample < 0:
            raise BindingError(f"sample is {sample}; samples count from 0.")
        size, source = _size(self.size), _source(self.source, "source")
        vars(self).update(size=size, source=source, target=_rectangle(self.target, "target"), sample=sample)

    def to_frame(self, points: Any) -> Array:
        """Tensor coordinates as the frame's. The last axis holds x and y in turn, for a point or a box."""
        given = np.asarray(points)
        if given.dtype.kind not in "iuf" or not given.ndim or given.shape[-1] % 2:
            raise BindingError(
                f"points is {given.dtype}{list(given.shape)}; pass numbers whose last axis holds x and y in "
                "turn, such as (left, top, right, bottom)."
            )
        if given.shape[-1] % 3 == 0:
            raise BindingError(
                f"points has a last axis of {given.shape[-1]}, which may hold scores or classes too. Pass "
                "the coordinates alone, such as found.boxes, or reshape points to (..., 2)."
            )
        source, target = np.reshape(self.source, (2, 2)), np.reshape(self.target, (2, 2))
        pairs = given.reshape(*given.shape[:-1], given.shape[-1] // 2, 2)
        mapped: Array = (pairs - target[0]) * ((source[1] - source[0]) / (target[1] - target[0])) + source[0]
        return mapped.reshape(given.shape).astype(np.float32 if given.dtype == np.float32 else np.float64)


def fitted(
    tensor_size: Size, size: Any, fit: Any, crop: Any, into: Any, sample: Any, center: bool
) -> Placement:
    """Fit `crop` of a frame to `into` of a tensor. Each is the whole if it is None."""
    if not isinstance(fit, str) or fit not in FITS:
        raise BindingError(f"fit is {brief_repr(fit)}; use one of {', '.join(FITS)}.")
    size = _size(size)
    source = (0, 0, size[1], size[0]) if crop is None else _source(crop, "crop")
    target = (0, 0, tensor_size[1], tensor_size[0]) if into is None else _rectangle(into, "into")
    if not is_inside(target, tensor_size):
        raise BindingError(
            f"into is {target}; as (left, top, right, bottom) it must lie within the tensor's "
            f"{(0, 0, *tensor_size[::-1])}. For a target that leaves it, make a Placement yourself."
        )
    (height, width), (to_height, to_width) = _extents(source), _extents(target)
    if fit == "letterbox":
        gain = min(to_height / height, to_width / width)
        target = _shrunk(target, height * gain, width * gain, center)
    elif fit == "crop" and width * to_height > height * to_width:
        source = _shrunk(source, height, height * to_width / to_height, center)
    elif fit == "crop":
        source = _shrunk(source, width * to_height / to_width, width, center)
    return Placement(size, source, target, sample)


def is_inside(rectangle: Rectangle, size: Size) -> bool:
    """Whether a rectangle lies within an image."""
    left, top, right, bottom = rectangle
    return left >= 0 and top >= 0 and right <= size[1] and bottom <= size[0]


def check_target(target: Rectangle, size: Size) -> None:
    """Refuse a target that misses its tensor, or that leaves it and is too large."""
    left, top, right, bottom = target
    if left >= size[1] or top >= size[0] or right <= 0 or bottom <= 0:
        raise BindingError(
            f"a target is {brief_repr(target)}; as (left, top, right, bottom) it must overlap the tensor's "
            f"{(0, 0, size[1], size[0])}. Make the placement with this model's own place."
        )
    if max(_extents(target)) > MOST_SIDE and not is_inside(target, size):
        raise BindingError(
            f"a target is {brief_repr(target)}; its sides may be up to {MOST_SIDE} long. Take a part of the "
            "frame with crop, or resize it to less."
        )


def _shrunk(whole: Rectangle, height: float, width: float, center: bool) -> Rectangle:
    rows, columns = max(round(height), 1), max(round(width), 1)
    left, top, right, bottom = whole
    if center:
        left, top = left + (right - left - columns) // 2, top + (bottom - top - rows) // 2
    return left, top, left + columns, top + rows


def _extents(rectangle: Rectangle) -> Size:
    return rectangle[3] - rectangle[1], rectangle[2] - rectangle[0]


def _size(given: Any) -> Size:
    height, width = _integers(given, 2, "size", "(height, width), such as frame.shape[:2]", given)
    if not (0 < height <= MOST_SIDE and 0 < width <= MOST_SIDE):
        raise BindingError(
            f"size is {brief_repr((height, width))}; a frame's sides are from 1 to {MOST_SIDE}. Pass a part "
            "of a larger one as a frame of its own."
        )
    return height, width


def _rectangle(given: Any, name: str) -> Rectangle:
    left, top, right, bottom = _integers(given, 4, name, "(left, top, right, bottom), rounded first", given)
    if left >= right or top >= bottom:
        raise BindingError(
            f"{name} is {brief_repr((left, top, right, bottom))}, which is empty. Pass (left, top, right, "
            "bottom), with right beyond left and bottom beyond top."
        )
    return left, top, right, bottom


def _source(given: Any, name: str) -> Rectangle:
    source = _rectangle(given, name)
    if min(source) < -MOST_SIDE or max(source) > 2 * MOST_SIDE or max(_extents(source)) > MOST_SIDE:
        raise BindingError(
            f"{name} is {brief_repr(source)}; its sides may be up to {MOST_SIDE} long, and lie from "
            f"{-MOST_SIDE} to {2 * MOST_SIDE}. Clip it nearer to the frame."
        )
    return source


def _integers(values: Any, count: int, name: str, rule: str, shown: Any) -> list[int]:
    try:
        if len(values) == count:
            return list(map(operator.index, values))
    except TypeError:
        pass
    raise BindingError(f"{name} is {brief_repr(shown)}; it takes integers. Pass {rule}.")
