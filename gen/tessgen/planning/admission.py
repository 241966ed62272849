"""Admission: judge a request once, for every target, and turn it into a plan."""

from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from tessrun.arrays.dtypes import is_integer
from tessrun.errors import AdmissionError, brief_repr
from tessrun.specs import TensorSpec
from tessrun.specs.storage import storage_bytes
from tessrun.specs.tiling import C, TileClass, Tiling

from . import pixels
from .floats import FLOAT32, nearest_float32
from .operations import (
    NAMED,
    ROUNDINGS,
    TABLE,
    Dequantizing,
    Operation,
    PixelOperation,
    Quantizing,
    Row,
    Tess,
)
from .plan import Parameters, Plan

_Op = TypeVar("_Op", bound=Operation)


def check_inference(op: _Op, input: TensorSpec, output: TensorSpec) -> Plan[_Op]:
    """Admit a request and return its plan, or raise `AdmissionError`."""
    _check_sides(op, input, output)
    admitted = _ADMIT_KIND[TABLE[type(op)].kind](op, input, output)
    return cast("Plan[_Op]", _plan(admitted, input, output, (0,) * len(input.shape)))


def check_window(op: Operation, input: TensorSpec, output: TensorSpec, origin: tuple[int, ...]) -> Plan:
    """Admit a request that reads only a box of its input: `output.shape` elements, from `origin` on."""
    _check_sides(op, input, output)
    box = zip(origin, output.shape, input.shape, strict=True)
    if output.tiled or not all(0 <= start <= whole - extent for start, extent, whole in box):
        raise AdmissionError(
            f"the slice {output} from {origin} must be dense and lie inside the input, {input}."
        )
    return _plan(op, input, output, origin)


def require_plan(plan: Any) -> None:
    """Refuse anything but a plan, where a function takes one."""
    if not isinstance(plan, Plan):
        raise AdmissionError(f"plan is {brief_repr(plan)}; make one with check_inference(op, input, output).")


def _admit_tensor(op: Operation, input: TensorSpec, output: TensorSpec) -> Operation:
    if input.shape != output.shape:
        raise AdmissionError(
            f"input has shape {input.shape} and output {output.shape}; both sides take the same logical "
            "shape. Express a transposition with Strided, or with a tiled layout's axes."
        )
    return op


def _admit_frame(op: Operation, input: TensorSpec, output: TensorSpec) -> Operation:
    assert isinstance(op, PixelOperation)
    return replace(op, pixels=pixels.admit(op.pixels, input, output))


def _admit_head(op: Operation, input: TensorSpec, output: TensorSpec) -> Operation:
    _admit_tensor(op, input, output)
    if not (output.shape and 0 < min(output.shape) <= max(output.shape) < 2**31):
        raise AdmissionError(
            f"the shape is {output.shape}; to select from a tensor it needs a channel axis, and extents "
            "from 1 to 2**31 - 1. Use Dequant or Cast for this one."
        )
    return op


# What each kind of kernel asks beyond its row of the table.
_ADMIT_KIND = {"tensor": _admit_tensor, "frame": _admit_frame, "head": _admit_head}


def _plan(op: Operation, input: TensorSpec, output: TensorSpec, origin: tuple[int, ...]) -> Plan:
    tiling = next((Tiling.of(spec) for spec in (input, output) if spec.tiled), None)
    classes = tiling.classes if tiling else ()
    op, parameters = admit_parameters(op)
    pad = TABLE[type(op)].conversion(input.dtype).pad
    if pad == "zero_point":
        parameters = replace(parameters, pad=parameters.zero_point)
    elif pad == "pad_value" and isinstance(op, Tess) and output.dtype == "int8":
        parameters = replace(parameters, pad=_pad_value(op, output, classes))
    return Plan(op, input, output, parameters, tiling, classes, origin)


def _check_sides(op: Operation, input: TensorSpec, output: TensorSpec) -> None:
    if type(op) not in TABLE:
        names = ", ".join(operation.__name__ for operation in NAMED)
        raise AdmissionError(f"op is {brief_repr(op)}; pass an instance of one of {names}.")
    for role, spec in (("input", input), ("output", output)):
        if not isinstance(spec, TensorSpec):
            raise AdmissionError(
                f"{role} is {brief_repr(spec)}; pass a TensorSpec, such as TensorSpec.of(array)."
            )
        storage_bytes(spec, role)
    if fault := _mismatch(TABLE[type(op)], input, output):
        fitting = [other.__name__ for other in NAMED if not _mismatch(TABLE[other], input, output)]
        way_out = (
            f"Use {fitting[0]} for these two specs." if fitting else "Convert the data, or change its spec."
        )
        raise AdmissionError(f"{fault[0]}; {type(op).__name__} takes {' or '.join(fault[1])}. {way_out}")


def _mismatch(row: Row, input: TensorSpec, output: TensorSpec) -> tuple[str, list[str]] | None:
    """What in the two specs a row does not admit, and what it admits in its place."""
    sides = (("input", input, row.input_layouts), ("output", output, row.output_layouts))
    for role, spec, layouts in sides:
        if not isinstance(spec.layout, layouts):
            return f"{role} layout is {_layout_name(type(spec.layout))}", list(map(_layout_name, layouts))
    if input.dtype not in row.dtypes:
        return f"input dtype is {input.dtype}", list(row.dtypes)
    if output.dtype not in row.dtypes[input.dtype]:
        return f"output dtype is {output.dtype} for {input.dtype} input", list(row.dtypes[input.dtype])
    return None


def _layout_name(layout: type) -> str:
    return "contiguous" if layout is type(None) else layout.__name__


def admit_parameters(op: Operation) -> tuple[Operation, Parameters]:
    """Judge an operation's numbers. The operation comes back with the values that the kernel will use."""
    if isinstance(op, Quantizing):
        bits = _factor_bits(op, "multiplier")
        zero_point = _integer(op, "zero_point", 8, "For a uint8 zero point, subtract 128.")
        if not isinstance(op.rounding, str) or op.rounding not in ROUNDINGS:
            raise AdmissionError(f"rounding is {brief_repr(op.rounding)}; use one of {', '.join(ROUNDINGS)}.")
        admitted = replace(op, multiplier=FLOAT32.value(bits), zero_point=zero_point)
        return admitted, Parameters(bits, zero_point, op.rounding)
    if isinstance(op, Dequantizing):
        bits = _factor_bits(op, "scale")
        zero_point = _integer(op, "zero_point", 32, "Check it against the model's quantization.")
        return replace(op, scale=FLOAT32.value(bits), zero_point=zero_point), Parameters(bits, zero_point)
    if isinstance(op, Tess) and op.pad_value is not None:
        return Tess(_integer(op, "pad_value", 8, "For a uint8 value, subtract 128.")), Parameters()
    return op, Parameters()


def _pad_value(op: Tess, output: TensorSpec, classes: tuple[TileClass, ...]) -> int:
    if op.pad_value is None and any(tiles.stored_channels > tiles.extents[C] for tiles in classes):
        raise AdmissionError(
            f"pad_value is None, but {output} has padded channels, which Tess must fill. "
            "Pass the tensor's zero point as pad_value."
        )
    return op.pad_value or 0


def _integer(op: Operation, field: str, bits: int, way_out: str) -> int:
    value = getattr(op, field)
    if not (is_integer(value) or isinstance(value, np.integer)):
        raise AdmissionError(f"{field} is {brief_repr(value)}; it must be one integer. Pass an int.")
    lowest, highest = -(1 << bits - 1), (1 << bits - 1) - 1
    if not lowest <= int(value) <= highest:
        raise AdmissionError(
            f"{field} is {brief_repr(int(value))}; {type(op).__name__} takes {lowest} to {highest}. {way_out}"
        )
    return int(value)


def _factor_bits(op: Operation, field: str) -> int:
    """The bits of the FP32 nearest to a multiplier or scale."""
    given = getattr(op, field)
    bits = nearest_float32(given)
    if bits is None:
        raise AdmissionError(
            f"{field} is {brief_repr(given)}; it must be one number for the whole tensor. Pass a float."
        )
    if not 0 < bits < FLOAT32.infinity:
        raise AdmissionError(
            f"{field} is {brief_repr(given)}; as an FP32 it must be finite and above zero. "
            "Use a value from 1.4e-45 to 3.4e38."
        )
    return bits
