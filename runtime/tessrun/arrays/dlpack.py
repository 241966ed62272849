"""View a DLPack tensor's memory. NumPy's own importer knows no BF16, and in 1.24 cannot write."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tessrun.errors import BindingError

_HOST_DEVICES = (1, 3, 11)  # the CPU, and pinned CUDA and ROCm host memory
_READ_ONLY, _IS_COPY = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 4: "u", 5: "c", 6: "b"}  # 4 is BF16, held as its bits


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass
class _Export:
    """A tensor that we borrow. The capsule is never consumed, so its own destructor gives the tensor back."""

    capsule: object
    address: int
    flags: int | None  # None from an exporter older than DLPack 1.0
    __array_interface__: dict[str, Any]


def view(exporter: Any, role: str, writes: bool) -> NDArray[Any]:
    """An array over the exporter's memory, which it keeps alive."""
    export = _export(exporter, role, writes)
    if writes and (why_not := _why_not_writable(exporter, export, role)):
        raise BindingError(
            f"{role} is a {type(exporter).__name__} that {why_not}, so results written to it could be lost. "
            "Pass a NumPy array or a mapped buffer over the memory itself."
        )
    return np.asarray(export)


def _why_not_writable(exporter: Any, export: _Export, role: str) -> str | None:
    """Why an export may not be the exporter's own writable memory."""
    if export.flags is None:
        own = hasattr(exporter, "data_ptr") and exporter.data_ptr() == export.address
        return None if own else "does not say whether its DLPack export is a writable original"
    if export.flags & _READ_ONLY:
        return "is read-only"
    # While we hold one export, a second copy cannot have the same address.
    if export.flags & _IS_COPY or _export(exporter, role, True).address != export.address:
        return "hands out a copy"
    return None


def _export(exporter: Any, role: str, writes: bool) -> _Export:
    if getattr(exporter, "is_neg", bool)():  # PyTorch exports the stored values, without the pending sign
        raise BindingError(
            f"{role} is a tensor with the negative bit set, so its memory holds the opposite of its values. "
            "Pass tensor.resolve_neg(), or for out a plain tensor."
        )
    try:
        device = exporter.__dlpack_device__()[0] if hasattr(exporter, "__dlpack_device__") else 1
        capsule = _capsule(exporter, writes) if device in _HOST_DEVICES else None
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BindingError(
            f"{role} cannot be shared through DLPack: {error}. Pass a plain CPU tensor, "
            "such as tensor.detach().cpu()."
        ) from error
    tensor, flags = _contents(capsule, role) if capsule else (None, None)
    if tensor is None or tensor.device_type not in _HOST_DEVICES:
        raise BindingError(
            f"{role} is on a GPU or another device; kernels use the CPU's memory. Move it with tensor.cpu()."
        )
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise BindingError(
            f"{role} has DLPack type {tensor.code} of {tensor.bits} bits, which no kernel takes. "
            "Convert it to float32, float16, bfloat16 or int8."
        )
    size, address = tensor.bits // 8, (tensor.data or 0) + tensor.byte_offset
    if not tensor.data and all(tensor.shape[: tensor.ndim]):
        raise BindingError(
            f"{role} has a shape but no memory. Pass a plain CPU tensor, such as tensor.clone()."
        )
    interface = {
        "version": 3,
        "shape": tuple(tensor.shape[: tensor.ndim]),
        "strides": tuple(size * step for step in tensor.strides[: tensor.ndim]) if tensor.strides else None,
        "typestr": f"<{_KINDS[tensor.code]}{size}",
        "data": (address or 64, not writes),  # an empty tensor may have no address, which NumPy refuses
    }
    return _Export(capsule, address, flags, interface)


def _capsule(exporter: Any, writes: bool) -> object:
    try:
        return exporter.__dlpack__(max_version=(1, 0), copy=False if writes else None)
    except TypeError:
        return exporter.__dlpack__()


def _contents(capsule: object, role: str) -> tuple[_Tensor, int | None]:
    name = _name_of(capsule)
    if name != b"dltensor_versioned":
        return _Tensor.from_address(_pointer_of(capsule, b"dltensor")), None
    managed = _Versioned.from_address(_pointer_of(capsule, name))
    if (major := managed.version[0]) != 1:  # the fields after the deleter may then lie anywhere
        raise BindingError(
            f"{role} is exported as DLPack {major}.{managed.version[1]}; tessgen reads version 1. "
            "Pass a NumPy array over its memory."
        )
    return managed.tensor, managed.flags
