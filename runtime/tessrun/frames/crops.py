"""A placement for each of a frame's boxes, in batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError, brief_repr

from .placement import Placement, Size, check_fit, fitted, frame_size, source_of_box

_FLOAT32 = np.dtype(np.float32)


class Crops(Sequence[Placement]):
    """One batch's placements, as C wrote them in `structs`. Their `maker` passes those on as they are."""

    __slots__ = ("maker", "size", "structs")

    def __init__(self, maker: Any, size: Size, structs: Any) -> None:
        self.maker, self.size, self.structs = maker, size, structs

    def __len__(self) -> int:
        return len(self.structs)

    @overload
    def __getitem__(self, index: int) -> Placement: ...

    @overload
    def __getitem__(self, index: slice) -> list[Placement]: ...

    def __getitem__(self, index: int | slice) -> Placement | list[Placement]:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[each] for each in at]
        own = self.structs[at]
        source, target = ((r.left, r.top, r.right, r.bottom) for r in (own.source, own.target))
        return Placement(self.size, source, target, own.sample, self.maker._size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Crops) and list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return repr(list(self))


def as_boxes(boxes: Any) -> Array:
    """Rows of (left, top, right, bottom), as FP32 that rounds outwards to the same pixels."""
    is_ready = type(boxes) is np.ndarray and boxes.dtype is _FLOAT32 and boxes.strides == (16, 4)
    if is_ready and boxes.shape[1] == 4:  # as `detect` gives them
        ready: Array = boxes
        return ready
    try:
        given = np.asarray(boxes)
    except (TypeError, ValueError, RuntimeError):  # such as a ragged list
        given = np.asarray(None)
    if given.shape == (0,):
        given = given.reshape(0, 4)
    if given.ndim != 2 or given.shape[1] != 4 or given.dtype.kind not in "iuf":
        shown = brief_repr(boxes) if given.dtype == object else f"{given.dtype}{list(given.shape)}"
        raise BindingError(
            f"boxes is {shown}; pass an (N, 4) array of (left, top, right, bottom), such as found.boxes."
        )
    with np.errstate(over="ignore"):
        return np.hstack([np.floor(given[:, :2]), np.ceil(given[:, 2:])]).astype(np.float32, order="C")


def fitted_boxes(
    tensor_size: Size, batch: int, size: Any, boxes: Any, fit: Any, center: Any, shorter: Any
) -> list[Sequence[Placement]]:
    """What `crops` gives, without C."""
    check_fit(fit, center, shorter)
    size, places = frame_size(size), []
    for at, box in enumerate(as_boxes(boxes).tolist()):
        try:
            source = source_of_box(box, center, shorter)
            places.append(fitted(tensor_size, size, fit, source, None, at % batch, center, shorter))
        except BindingError as error:
            raise BindingError(f"box {at}: {error}") from None
    return [places[first : first + batch] for first in range(0, len(places), batch)]
