"""See the arrays that people hold as NumPy arrays, without a copy."""

from typing import Any

import numpy as np

from tessrun.errors import BindingError, brief_repr

Array = np.ndarray[Any, Any]  # numpy.typing would add milliseconds to every import


def as_array(buffer: Any, role: str, writes: bool) -> Array:
    """A view of an array, a typed buffer or a DLPack tensor. BF16 may come back as `uint16` bits."""
    if isinstance(buffer, np.ndarray):
        return buffer
    if isinstance(buffer, np.generic) and not writes:
        return np.asarray(buffer)
    try:
        array = np.asarray(memoryview(buffer))
        return array.view(np.uint8) if array.dtype == "S1" else array  # C's char
    except (TypeError, ValueError, BufferError):
        pass
    if hasattr(buffer, "__dlpack__"):
        from . import dlpack

        return dlpack.view(buffer, role, writes)
    is_list = isinstance(buffer, list | tuple)
    given = f"a {type(buffer).__name__}" if is_list else brief_repr(buffer)
    spread = ", or spread several with *" if is_list else ""
    raise BindingError(
        f"{role} is {given}; a kernel needs memory that it can "
        f"address. Pass a NumPy array, a CPU tensor or a buffer{spread}."
    )


def untyped_memory(buffer: Any) -> Array | None:
    """The bytes of `bytes`, `bytearray`, `mmap` or a flat byte `memoryview`; None for anything typed."""
    if isinstance(buffer, np.ndarray | np.generic):
        return None
    try:
        view = memoryview(buffer)
    except (TypeError, ValueError, BufferError):
        return None
    if view.format.lstrip("@=<>|") not in ("B", "b", "c") or view.ndim > 1 or not view.c_contiguous:
        return None
    # Not the view itself: CPython can crash when it collects a cycle with a view that cffi still holds.
    return np.frombuffer(view, np.uint8)


def element_type(array: Array) -> str:
    """An array's dtype as a spec names it."""
    name = str(array.dtype)
    return "bfloat16" if name == "uint16" else name
