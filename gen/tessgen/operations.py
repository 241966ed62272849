"""The operations, and the table of what each one admits."""

from dataclasses import dataclass
from typing import Literal

from tessrun.specs import MlaCBlocked, MlaTiled, Strided

ROUNDINGS = ("nearest_even", "toward_zero", "toward_positive", "toward_negative")

Conversion = Literal["quantize", "dequantize", "cast", "copy"]


@dataclass(frozen=True)
class Operation:
    """The base of the operations."""


@dataclass(frozen=True)
class Quantizing(Operation):
    """The parameters of `saturate_int8(round(float32(x * multiplier)) + zero_point)`."""

    multiplier: float
    zero_point: int = 0
    rounding: str = "nearest_even"


@dataclass(frozen=True)
class Dequantizing(Operation):
    """The parameters of `(float32(q) - float32(zero_point)) * scale`."""

    scale: float
    zero_point: int = 0


class QuantTess(Quantizing):
    """Quantize dense FP32, FP16 or BF16 into INT8 tiles."""


class Quant(Quantizing):
    """Quantize dense FP32, FP16 or BF16 into dense INT8."""


class Dequant(Dequantizing):
    """Dequantize dense INT8 into dense FP32 or BF16."""


class DetessDequant(Dequantizing):
    """Dequantize INT8 tiles into dense FP32 or BF16."""


class Detess(Operation):
    """Copy INT8 or BF16 from `MlaTiled` storage into a dense tensor, bit for bit."""


class DetessBlocked(Operation):
    """Copy INT8 or BF16 from `MlaCBlocked` storage into a dense tensor, bit for bit."""


@dataclass(frozen=True)
class Tess(Operation):
    """Copy dense INT8 or BF16 into tiles. Padded INT8 channels get `pad_value`."""

    pad_value: int | None = None


class Cast(Operation):
    """Round dense FP32 to dense BF16, or widen dense BF16 to dense FP32."""


class CastTess(Operation):
    """Round dense FP32 into BF16 tiles."""


class DetessCast(Operation):
    """Widen BF16 tiles into dense FP32."""


class Copy(Operation):
    """Copy between dense layouts, for a model pack's slices that convert nothing. Not public."""


@dataclass(frozen=True)
class Row:
    """What an operation admits: the layouts of each side, and the output dtypes for each input dtype."""

    conversion: Conversion
    input_layouts: tuple[type, ...]
    output_layouts: tuple[type, ...]
    dtypes: dict[str, tuple[str, ...]]


_DENSE = (type(None), Strided)
_TILED = (MlaTiled, MlaCBlocked)
_Dtypes = dict[str, tuple[str, ...]]
_QUANTIZE: _Dtypes = {"float32": ("int8",), "float16": ("int8",), "bfloat16": ("int8",)}
_DEQUANTIZE: _Dtypes = {"int8": ("float32", "bfloat16")}
_KEEP: _Dtypes = {"int8": ("int8",), "bfloat16": ("bfloat16",)}
_NARROW: _Dtypes = {"float32": ("bfloat16",)}
_WIDEN: _Dtypes = {"bfloat16": ("float32",)}

TABLE: dict[type[Operation], Row] = {
    QuantTess: Row("quantize", _DENSE, _TILED, _QUANTIZE),
    Quant: Row("quantize", _DENSE, _DENSE, _QUANTIZE),
    Dequant: Row("dequantize", _DENSE, _DENSE, _DEQUANTIZE),
    DetessDequant: Row("dequantize", _TILED, _DENSE, _DEQUANTIZE),
    Detess: Row("copy", (MlaTiled,), _DENSE, _KEEP),
    DetessBlocked: Row("copy", (MlaCBlocked,), _DENSE, _KEEP),
    Tess: Row("copy", _DENSE, _TILED, _KEEP),
    Cast: Row("cast", _DENSE, _DENSE, _NARROW | _WIDEN),
    CastTess: Row("cast", _DENSE, _TILED, _NARROW),
    DetessCast: Row("cast", _TILED, _DENSE, _WIDEN),
    Copy: Row("copy", _DENSE, _DENSE, _KEEP),
}

PUBLIC = tuple(operation for operation in TABLE if operation is not Copy)
