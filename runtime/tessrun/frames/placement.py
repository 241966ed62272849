"""Which part of a frame goes where in a tensor.

Sizes are (height, width). Rectangles are (left, top, right, bottom), and exclude their right and bottom.
"""

from __future__ import annotations

import contextlib
import math
import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError, brief_repr

Size = tuple[int, int]
Rectangle = tuple[int, int, int, int]

FITS = ("letterbox", "stretch", "crop")  # C programs hold these by number
CENTERS = (False, True, "floor")  # likewise
_CENTER_TYPES, _FLOATS = (int, str, np.bool_, np.integer), (float, np.floating)
MOST_SIDE = 32768  # of a frame, of a source, and of a target that leaves its tensor
MOST_ABREAST = 64  # targets that one row of a tensor crosses


@dataclass(frozen=True)
class Placement:
    """The rectangle `source`, of a frame of `size`, is resized into `target` of the batch's `sample`.

    A source may leave its frame, and a target its tensor. `place` and `crops` also state `tensor_size`.
    """

    size: Size
    source: Rectangle
    target: Rectangle
    sample: int = 0
    tensor_size: Size | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        (sample,) = _integers((self.sample,), 1, "sample", "an integer from 0", self.sample)
        if sample < 0:
            raise BindingError(f"sample is {sample}; samples count from 0.")
        if self.tensor_size is not None:
            vars(self)["tensor_size"] = tuple(
                _integers(self.tensor_size, 2, "tensor_size", "(height, width)", self.tensor_size)
            )
        size, source = frame_size(self.size), _source(self.source, "source")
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
    tensor_size: Size, size: Any, fit: Any, crop: Any, into: Any, sample: Any, center: Any, shorter: Any
) -> Placement:
    """Fit `crop` of a frame to `into` of a tensor. Each is the whole if it is None."""
    check_fit(fit, center, shorter)
    size = frame_size(size)
    source = (0, 0, size[1], size[0]) if crop is None else _source(_outwards(crop, False), "crop")
    target = (0, 0, tensor_size[1], tensor_size[0]) if into is None else _rectangle(into, "into")
    if not is_inside(target, tensor_size):
        raise BindingError(
            f"into is {target}; as (left, top, right, bottom) it must lie within the tensor's "
            f"{(0, 0, *tensor_size[::-1])}. For a target that leaves it, make a Placement yourself."
        )
    (height, width), (to_height, to_width) = _extents(source), _extents(target)
    if shorter is not None:
        target = _covering(target, tensor_size, (height, width), int(shorter), center)
    elif fit == "letterbox":
        gain = min(to_height / height, to_width / width)
        target = _shrunk(target, height * gain, width * gain, center)
    elif fit == "crop" and width * to_height > height * to_width:
        source = _shrunk(source, height, height * to_width / to_height, center)
    elif fit == "crop":
        source = _shrunk(source, width * to_height / to_width, width, center)
    return Placement(size, source, target, sample, tensor_size)


def source_of_box(box: list[float], center: Any, shorter: Any) -> Rectangle:
    """Any box of finite numbers near the frame gives one, for a loop must not fail on what was detected.

    With `shorter`, a box so thin that its destination would be too long loses its ends.
    """
    source = _source(_outwards(box, True), "crop")
    sides = _extents(source)
    if shorter is None or int(shorter) * max(sides) // min(sides) <= MOST_SIDE:
        return source
    most = MOST_SIDE // int(shorter) * min(sides)
    return _shrunk(source, min(sides[0], most), min(sides[1], most), center)


def check_fit(fit: Any, center: Any, shorter: Any) -> None:
    """Refuse a way of fitting that does not exist."""
    if not isinstance(fit, str) or fit not in FITS:
        raise BindingError(f"fit is {brief_repr(fit)}; use one of {', '.join(FITS)}.")
    if not isinstance(center, _CENTER_TYPES) or center not in CENTERS:
        raise BindingError(f"center is {brief_repr(center)}; pass True, False or 'floor'.")
    if shorter is None:
        return
    if isinstance(shorter, bool) or not isinstance(shorter, int | np.integer) or not 0 < shorter <= MOST_SIDE:
        raise BindingError(f"shorter is {brief_repr(shorter)}; pass an integer from 1 to {MOST_SIDE}.")
    if fit != "crop":
        raise BindingError(
            f"shorter is given, and fit is {fit!r}; only 'crop' resizes to a shorter side. Use that fit, or "
            "drop shorter."
        )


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


def _covering(into: Rectangle, tensor_size: Size, picture: Size, shorter: int, center: Any) -> Rectangle:
    """The target of a whole picture whose shorter side becomes `shorter`."""
    height, width = (shorter * side // min(picture) for side in picture)
    if max(height, width) > MOST_SIDE:
        raise BindingError(
            f"shorter is {shorter}, which makes a {picture[0]}x{picture[1]} picture {height}x{width}; a "
            f"target's sides may be up to {MOST_SIDE} long. Take a part of the picture with crop."
        )
    rows, columns = _extents(into)
    left, top = into[0] - _cut_off(width - columns, center), into[1] - _cut_off(height - rows, center)
    target = left, top, left + width, top + height
    ends = min(left + width, tensor_size[1]), min(top + height, tensor_size[0])
    if max(left, 0) < into[0] or max(top, 0) < into[1] or ends[0] > into[2] or ends[1] > into[3]:
        raise BindingError(
            f"shorter is {shorter}, which gives the target {target}, and into is {into}; only the tensor's "
            "own edges can cut a target. Drop into, or drop shorter to crop before resizing."
        )
    return target


def _cut_off(spare: int, center: Any) -> int:
    """How many of a side's spare pixels come before the tensor. If it is short, both are negative."""
    if center == "floor":
        return spare // 2
    return 0 if not center else round(spare / 2) if spare > 0 else -(-spare // 2)


def _outwards(crop: Any, may_be_inside_out: bool) -> Any:
    """The whole pixels around a box that has floats, and at least one. Anything else stays as it is."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        crop = np.asarray(crop).tolist() if hasattr(crop, "__array__") else crop
    if not isinstance(crop, list | tuple) or not any(isinstance(side, _FLOATS) for side in crop):
        return crop
    try:
        left, top, right, bottom = crop
        if (right < left or bottom < top) and not may_be_inside_out:
            raise ValueError
        left, top = math.floor(left), math.floor(top)
        return left, top, max(math.ceil(right), left + 1), max(math.ceil(bottom), top + 1)
    except (TypeError, ValueError, OverflowError):
        raise BindingError(
            f"crop is {brief_repr(crop)}; pass four finite numbers, as (left, top, right, bottom), with "
            "right beyond left and bottom beyond top."
        ) from None


def _shrunk(whole: Rectangle, height: float, width: float, center: Any) -> Rectangle:
    rows, columns = max(round(height), 1), max(round(width), 1)
    left, top, right, bottom = whole
    if center:
        left, top = left + (right - left - columns) // 2, top + (bottom - top - rows) // 2
    return left, top, left + columns, top + rows


def _extents(rectangle: Rectangle) -> Size:
    return rectangle[3] - rectangle[1], rectangle[2] - rectangle[0]


def frame_size(given: Any) -> Size:
    """A checked (height, width)."""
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
    raise BindingError(
        f"{name} is {brief_repr(shown)}; it takes {count} integer{'s' * (count > 1)}. Pass {rule}."
    )
