"""See the arrays that people hold as NumPy arrays, without a copy."""

from typing import Any

import numpy as np

from .errors import AdmissionError, BindingError
from .specs import Strided, TensorSpec, contiguous_strides
from .storage import shown

Array = np.ndarray[Any, Any]  # numpy.typing would add milliseconds to every import


def as_array(buffer: Any, role: str, writes: bool) -> Array:
    """A view of an array, a typed buffer or a DLPack tensor. BF16 may come back as `uint16` bits."""
    if isinstance(buffer, np.ndarray):
        return buffer
    if isinstance(buffer, np.generic) and not writes:
        return np.asarray(buffer)
    try:
        return np.asarray(memoryview(buffer))
    except (TypeError, ValueError, BufferError):
        pass
    if hasattr(buffer, "__dlpack__"):
        from . import dlpack

        return dlpack.view(buffer, role, writes)
    is_list = isinstance(buffer, list | tuple)
    given = f"a {type(buffer).__name__}" if is_list else shown(buffer)
    raise BindingError(
        f"{role} is {given}; a kernel needs memory that it can "
        "address. Pass a NumPy array, a CPU tensor or a buffer" + ", or spread several with *" * is_list + "."
    )


def untyped_memory(buffer: Any) -> Array | None:
    """The bytes of `bytes`, `bytearray`, `mmap` or a byte `memoryview`; None for anything typed."""
    if isinstance(buffer, np.ndarray | np.generic):
        return None
    try:
        view = memoryview(buffer)
    except (TypeError, ValueError, BufferError):
        return None
    if view.format.lstrip("@=<>|") not in ("B", "b", "c") or not view.c_contiguous:
        return None
    # Not the view itself: CPython can crash when it collects a cycle with a view that cffi still holds.
    return np.frombuffer(view, np.uint8)


def element_type(array: Array) -> str:
    """An array's dtype as a spec names it."""
    name = str(array.dtype)
    return "bfloat16" if name == "uint16" else name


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
