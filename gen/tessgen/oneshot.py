"""One call for each operation: plan from the array, and keep the kernel for the next call.

These kernels take the multiplier, scale and zero point as arguments, so changing those compiles nothing.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tessrun.arrays.dtypes import dtype_name
from tessrun.arrays.types import Buffer
from tessrun.arrays.views import Array, as_array, untyped_memory
from tessrun.errors import AdmissionError, BindingError, brief_repr
from tessrun.kernels.tensor import Kernel
from tessrun.specs import TensorSpec, TiledLayout
from tessrun.specs.spec import spec_of
from tessrun.specs.storage import storage_bytes

from . import pipeline
from .planning import operations as ops
from .planning.admission import admit_parameters, check_inference
from .planning.plan import Request
from .reading.project import Project

_KERNELS = 256  # kept in memory; the cache on disk has the rest
_known: dict[Hashable, Kernel] = {}


def quanttess(
    x: Buffer,
    layout: TiledLayout,
    multiplier: float,
    zero_point: int = 0,
    rounding: str = "nearest_even",
    *,
    out: Buffer | None = None,
) -> Any:
    """Quantize an FP32, FP16 or BF16 array into INT8 tiles."""
    return _from_dense(ops.QuantTess, (multiplier, zero_point, rounding), x, "int8", layout, out)


def quant(
    x: Buffer,
    multiplier: float,
    zero_point: int = 0,
    rounding: str = "nearest_even",
    *,
    out: Buffer | None = None,
) -> Any:
    """Quantize an FP32, FP16 or BF16 array into an INT8 array."""
    return _from_dense(ops.Quant, (multiplier, zero_point, rounding), x, "int8", None, out)


def dequant(
    q: Buffer, scale: float, zero_point: int = 0, dtype: Any = None, *, out: Buffer | None = None
) -> Any:
    """Dequantize an INT8 array. The result is FP32, unless `dtype` or `out` is BF16."""
    return _from_dense(ops.Dequant, (scale, zero_point), q, dtype, None, out)


def tess(x: Buffer, layout: TiledLayout, pad_value: int | None = None, *, out: Buffer | None = None) -> Any:
    """Copy an INT8 or BF16 array into tiles."""
    return _from_dense(ops.Tess, (pad_value,), x, None, layout, out)


def cast(x: Buffer, *, out: Buffer | None = None) -> Any:
    """Round an FP32 array to BF16, or widen a BF16 array to FP32."""
    return _from_dense(ops.Cast, (), x, None, None, out)


def casttess(x: Buffer, layout: TiledLayout, *, out: Buffer | None = None) -> Any:
    """Round an FP32 array into BF16 tiles."""
    return _from_dense(ops.CastTess, (), x, None, layout, out)


def detess(buffer: Buffer, spec: TensorSpec, *, out: Buffer | None = None) -> Any:
    """The array in `MlaTiled` storage. `spec` describes the storage."""
    return _from_tiles(ops.Detess, (), buffer, spec, None, out)


def detessblocked(buffer: Buffer, spec: TensorSpec, *, out: Buffer | None = None) -> Any:
    """The array in `MlaCBlocked` storage. `spec` describes the storage."""
    return _from_tiles(ops.DetessBlocked, (), buffer, spec, None, out)


def detessdequant(
    buffer: Buffer,
    spec: TensorSpec,
    scale: float,
    zero_point: int = 0,
    dtype: Any = None,
    *,
    out: Buffer | None = None,
) -> Any:
    """Dequantize INT8 tiles. The result is FP32, unless `dtype` or `out` is BF16."""
    return _from_tiles(ops.DetessDequant, (scale, zero_point), buffer, spec, dtype, out)


def detesscast(buffer: Buffer, spec: TensorSpec, *, out: Buffer | None = None) -> Any:
    """Widen BF16 tiles to an FP32 array."""
    return _from_tiles(ops.DetessCast, (), buffer, spec, None, out)


def _from_dense(operation: type, numbers: tuple[Any, ...], x: Any, dtype: Any, layout: Any, out: Any) -> Any:
    array = x if type(x) is np.ndarray else as_array(x, "input", writes=False)
    source = array.shape, array.dtype, array.strides
    return _run(operation, numbers, array, source, lambda: spec_of(array), dtype, layout, out)


def _from_tiles(
    operation: type, numbers: tuple[Any, ...], buffer: Any, spec: Any, dtype: Any, out: Any
) -> Any:
    return _run(operation, numbers, buffer, spec, lambda: spec, dtype, None, out)


def _run(
    operation: type,
    numbers: tuple[Any, ...],
    input: Any,
    source: Any,
    spec: Callable[[], TensorSpec],
    dtype: Any,
    layout: Any,
    out: Any,
) -> Any:
    """`source` is whatever tells this input's spec from another's, more cheaply than `spec` makes it."""
    typed = None  # a dense `out` that has a dtype and strides of its own
    if out is not None and layout is None and (type(out) is np.ndarray or untyped_memory(out) is None):
        typed = as_array(out, "output", writes=True)
    out_key = typed is not None and (typed.shape, typed.dtype, typed.strides)
    try:
        given, rest = _admitted(operation, *numbers)
        key = operation, rest, source, dtype, layout, out_key
        kernel = _known.get(key)
    except TypeError:  # an argument cannot be hashed, which admission will explain
        kernel = None
    if kernel is None:
        kernel = _kernel_for(operation(*numbers), spec(), dtype, layout, typed)
        if len(_known) >= _KERNELS:
            _known.clear()
        _known[key] = kernel
    result = kernel._call_with(given, input, out if typed is None else typed)
    return result if out is None else out


@functools.lru_cache(maxsize=_KERNELS, typed=True)  # True equals 1, and only one of them is admitted
def _admitted(operation: Any, *numbers: Any) -> tuple[tuple[int, ...], Hashable]:
    """The numbers that a kernel takes as arguments, and what is left to be compiled into it."""
    op, parameters = admit_parameters(operation(*numbers))
    if isinstance(op, ops.Quantizing | ops.Dequantizing):
        return (parameters.factor_bits, parameters.zero_point), parameters.rounding
    return (), op


def _kernel_for(op: ops.Operation, input: TensorSpec, dtype: Any, layout: Any, typed: Array | None) -> Kernel:
    if not isinstance(input, TensorSpec):
        raise AdmissionError(
            f"spec is {brief_repr(input)}; pass the TensorSpec of the tiles, with their layout."
        )
    storage_bytes(input, "input")
    if typed is not None:
        output = spec_of(typed)
        if dtype is not None and dtype_name(dtype) != output.dtype:
            raise BindingError(
                f"dtype is {brief_repr(dtype)}, but out has dtype {output.dtype}. Give only one."
            )
    else:
        usual = ops.TABLE[type(op)].dtypes.get(input.dtype, (input.dtype,))[0]
        output = TensorSpec(input.shape, usual if dtype is None else dtype, layout)
    plan = check_inference(op, input, output)
    request = Request.of(plan, fixed_parameters=plan.conversion.factor is None)
    return pipeline.load(Project("tessgen", {"kernel": request}), pipeline.resolve("native")).kernels[
        "kernel"
    ]
