"""Describe a tensor: its shape, its dtype and where its bytes lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tessrun.arrays.views import as_array, element_type
from tessrun.errors import AdmissionError, BindingError

from .layouts import SpecFields, Strided, contiguous_strides
from .storage import storage_bytes

if TYPE_CHECKING:
    from .places import Content


@dataclass(frozen=True, init=False)
class TensorSpec(SpecFields):
    """A tensor's logical shape, dtype and layout. Without a layout it is contiguous."""

    @classmethod
    def of(cls, array: Any) -> TensorSpec:
        """The spec of an array as it lies in memory. A `uint16` array counts as BF16 bits."""
        return spec_of(array)

    @property
    def nbytes(self) -> int:
        """The storage that the tensor needs, holes and padding included."""
        return storage_bytes(self, "spec")

    def offset_of(self, index: Sequence[int] | int) -> tuple[int, ...]:
        """Where an element is stored: the offset of each of its bytes, least significant first."""
        from . import places

        return places.offset_of(self, index)

    def element_at(self, offset: int) -> Content:
        """What a byte of the storage holds: its `kind`, and for an element the `index` and which `byte`."""
        from . import places

        return places.element_at(self, offset)


def spec_of(buffer: Any) -> TensorSpec:
    """The spec of an array, with no layout if it is contiguous."""
    try:
        array = as_array(buffer, "array", writes=False)
    except BindingError as error:
        raise AdmissionError(str(error)) from None
    if array.flags.c_contiguous:
        return TensorSpec(array.shape, element_type(array))
    # NumPy leaves any value in the stride of an axis of extent one.
    usual = contiguous_strides(array.shape, array.itemsize)
    strides = [
        own if n > 1 else other for own, other, n in zip(array.strides, usual, array.shape, strict=True)
    ]
    return TensorSpec(array.shape, element_type(array), Strided(strides))
