"""Check a caller's buffer against one side of a kernel, or allocate one for it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import _cffi_backend
import numpy as np

from tessrun.arrays.dtypes import HELD_AS
from tessrun.arrays.views import Array, as_array, element_type, untyped_memory
from tessrun.errors import BindingError
from tessrun.specs import TensorSpec
from tessrun.specs.layouts import contiguous_strides, dense_strides
from tessrun.specs.storage import alignment

Shape = tuple[int, ...]
Pointer = Any  # a cffi pointer that keeps its memory alive
Span = tuple[Pointer, int]  # with the bytes that it has

ffi: Any = _cffi_backend.FFI()
_BYTES, _ADDRESS = ffi.typeof("char[]"), ffi.typeof("uintptr_t")
_from_buffer: Any = _cffi_backend.from_buffer
_CACHE_LINE = 64
_REPLAN = "Reshape it, or plan with TensorSpec.of(array).", "Plan with TensorSpec.of(array)."


def address_of(pointer: Pointer) -> int:
    """A pointer as an integer."""
    return int(ffi.cast(_ADDRESS, pointer))


def allocate_bytes(nbytes: int) -> Array:
    """New flat `int8` storage, aligned for any kernel."""
    if nbytes < 4096:  # NumPy aligns to 16 by itself, and more is not worth its time here
        return np.empty(nbytes, np.int8)
    spare = np.empty(nbytes + _CACHE_LINE, np.int8)
    start = -address_of(_from_buffer(_BYTES, spare)) % _CACHE_LINE
    return spare[start : start + nbytes]


def raw_storage(
    buffer: Any, role: str, writes: bool, is_untiled: Callable[[Shape], bool] | None = None
) -> Span:
    """The bytes of untyped memory, or of a C-contiguous `int8` or `uint8` array.

    An array whose shape `is_untiled` accepts holds the tensor itself, and would be misread as its storage.
    """
    if type(buffer) is np.ndarray and buffer.dtype.char in "bB" and buffer.ndim == 1:
        try:
            return _from_buffer(_BYTES, buffer, writes), buffer.size
        except (ValueError, BufferError):
            pass  # strided or read-only, which is explained below
    memory = untyped_memory(buffer)
    if memory is None:
        memory = as_array(buffer, role, writes)
        if memory.dtype.kind not in "iu" or memory.itemsize != 1 or not memory.flags.c_contiguous:
            kind = f"{'a' if memory.flags.c_contiguous else 'a non-contiguous'} {memory.dtype} array"
            raise BindingError(
                f"{role} is {kind}; the MLA's side takes raw storage. Pass bytes, or a C-contiguous int8 "
                "or uint8 array, that have not been decoded."
            )
        if is_untiled and len(shape := squeezed(memory.shape)) > 1 and is_untiled(shape):
            raise BindingError(
                f"{role} has shape {memory.shape}, which is the tensor's own, but the MLA keeps its bytes in "
                "another order. Pass what the MLA wrote, not what raw or detess made of it. If these are its "
                "bytes, flatten them with reshape(-1)."
            )
    return _contiguous(memory, role, writes), memory.nbytes


def squeezed(shape: Sequence[int]) -> Shape:
    """A shape without its extents of one."""
    return tuple(extent for extent in shape if extent != 1)


def _contiguous(memory: Array, role: str, writes: bool) -> Pointer:
    if writes and not memory.flags.writeable:
        raise BindingError(f"{role} is read-only; a kernel writes it. Pass a writable buffer, or omit out.")
    return _from_buffer(_BYTES, memory, writes)


def first_byte(array: Array) -> Pointer:
    """A pointer to the first element of an array with any strides."""
    if array.flags.c_contiguous:
        return _from_buffer(_BYTES, array)
    first = ffi.cast("char *", array.__array_interface__["data"][0])
    return ffi.gc(first, lambda _: array)  # the closure is what keeps the array alive


@functools.cache
def _bfloat16() -> Any:
    try:
        import ml_dtypes
    except ImportError:
        raise BindingError(
            "a new bfloat16 array needs the package ml_dtypes, which is not installed. "
            "Install it, or pass out= with a uint16 array to receive the bits."
        ) from None
    return np.dtype(ml_dtypes.bfloat16)


class Port:
    """One side of a kernel. Errors call it `role`, and give `advice` for a wrong shape or strides."""

    def __init__(self, spec: TensorSpec, role: str, writes: bool, advice: tuple[str, str] = _REPLAN) -> None:
        self._advice = advice
        self.spec, self.role, self.writes = spec, role, writes
        self.nbytes = spec.nbytes
        self._strides = () if spec.tiled else dense_strides(spec)
        self._dtype = HELD_AS["int8" if spec.tiled else spec.dtype]
        usual = contiguous_strides(spec.shape, self._dtype.itemsize)
        self._contiguous = spec.tiled or self.nbytes == 0 or self._strides_match(usual)
        # A C-contiguous array of this shape and `_dtype` needs no closer look.
        self._usual_shape = (self.nbytes,) if spec.tiled else spec.shape if self._contiguous else None

    def take(self, buffer: Any) -> Span:
        """A pointer and a capacity. The entry itself checks capacity, alignment and overlap."""
        if type(buffer) is np.ndarray and buffer.dtype is self._dtype and buffer.shape == self._usual_shape:
            try:
                return _from_buffer(_BYTES, buffer, self.writes), self.nbytes
            except (ValueError, BufferError):
                pass  # strided or read-only, which is explained below
        if buffer is None and self.nbytes == 0:
            return ffi.NULL, 0
        if self.spec.tiled or untyped_memory(buffer) is not None:
            return raw_storage(buffer, self.role, self.writes, None if self.writes else self._is_untiled)
        array = as_array(buffer, self.role, self.writes)
        self._check(array)
        if self._contiguous or (self.writes and not array.flags.writeable):
            return _contiguous(array, self.role, self.writes), self.nbytes
        return first_byte(array), self.nbytes

    def allocate(self) -> Array:
        """A new array with the spec's strides, or flat `int8` for tiles."""
        if self.spec.tiled:
            return allocate_bytes(self.nbytes)
        dtype = _bfloat16() if self.spec.dtype == "bfloat16" else self._dtype
        if self._contiguous and self.nbytes < 4096:
            return np.empty(self.spec.shape, dtype)
        return np.ndarray(self.spec.shape, dtype, allocate_bytes(self.nbytes), strides=self._strides)

    def wrong_size(self, nbytes: int) -> BindingError:
        """For raw bytes that must be exactly the tensor, since nothing else shows what they hold."""
        return BindingError(
            f"{self.role} holds {nbytes} bytes; {self.spec} has {self.nbytes}. Pass such an array."
        )

    def mismatch(self, pointer: Pointer, nbytes: int) -> BindingError | None:
        """What is wrong with the capacity or the alignment of a buffer, if anything."""
        if nbytes < self.nbytes:
            return BindingError(
                f"{self.role} holds {nbytes} bytes; {self.spec} needs {self.nbytes}, holes and padding "
                "included. Size it from the spec's nbytes."
            )
        size = alignment(self.spec, self.writes)
        if self.nbytes and address_of(pointer) % size:
            return BindingError(
                f"{self.role} is unaligned, at address {address_of(pointer):#x}; it must be aligned to "
                f"{size} bytes. Use a buffer of its own, or an offset that is a multiple of {size}."
            )
        return None

    def _is_untiled(self, shape: Shape) -> bool:
        from tessrun.specs.places import lies_as

        spec = self.spec
        return shape == squeezed(spec.shape) and not lies_as(spec, TensorSpec(spec.shape, spec.dtype))

    def _strides_match(self, strides: tuple[int, ...]) -> bool:
        axes = zip(self.spec.shape, self._strides, strides, strict=True)
        return all(extent == 1 or ours == theirs for extent, ours, theirs in axes)

    def _check(self, array: Array) -> None:
        role, spec = self.role, self.spec
        if not array.dtype.isnative:
            raise BindingError(
                f"{role} has dtype {array.dtype.str}, which is byte-swapped; kernels take native byte "
                "order. Convert it with array.astype(array.dtype.newbyteorder())."
            )
        if array.dtype != self._dtype and element_type(array) != spec.dtype:
            way_out = f"Convert it with astype({spec.dtype!r})."
            if array.dtype == np.uint8 and not self.writes and spec.dtype != "int8":
                way_out = "Normalize a frame to the model's floats, or build with pixels."
            raise BindingError(
                f"{role} has dtype {array.dtype}; this kernel was planned for {spec.dtype}. {way_out}"
            )
        if array.shape != spec.shape:
            raise BindingError(
                f"{role} has shape {array.shape}; this kernel was planned for {spec.shape}. {self._advice[0]}"
            )
        if self.nbytes and not self._strides_match(array.strides):
            planned = "a contiguous array" if self._contiguous else str(self._strides)
            flipped = any(stride < 0 for stride in array.strides)
            way_out = "Copy a flipped view with numpy.ascontiguousarray." if flipped else self._advice[1]
            raise BindingError(
                f"{role} has byte strides {array.strides}; this kernel was planned for {planned}. {way_out}"
            )
