"""The operations, and the table of what each one admits."""

from dataclasses import dataclass, field
from typing import Literal

from tessrun.specs import MlaCBlocked, MlaTiled, Strided

from .pixels import Pixels

ROUNDINGS = ("nearest_even", "toward_zero", "toward_positive", "toward_negative")

Conversion = Literal["quantize", "dequantize", "cast", "copy", "pixels"]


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


@dataclass(frozen=True)
class PixelQuant(Quantizing):
    """Normalize a `uint8` frame as `pixels` says, and quantize it into INT8, tiled or dense."""

    pixels: Pixels = field(default_factory=Pixels)


@dataclass(frozen=True)
class PixelCast(Operation):
    """Normalize a `uint8` frame as `pixels` says, and round it to BF16, tiled or dense."""

    pixels: Pixels = field(default_factory=Pixels)


class SelectDequant(Dequantizing):
    """Dequantize INT8 in any layout to FP32: all of it, or only candidates, positions or an argmax."""


class SelectCast(Operation):
    """Widen BF16 in any layout to FP32: all of it, or only candidates, positions or an argmax."""


PixelOperation = PixelQuant | PixelCast
SelectOperation = SelectDequant | SelectCast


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

# What every target runs.
CORE: dict[type[Operation], Row] = {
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

TABLE: dict[type[Operation], Row] = CORE | {
    PixelQuant: Row("pixels", (type(None),), _DENSE + _TILED, {"uint8": ("int8",)}),
    PixelCast: Row("pixels", (type(None),), _DENSE + _TILED, {"uint8": ("bfloat16",)}),
    SelectDequant: Row("dequantize", _DENSE + _TILED, _DENSE, {"int8": ("float32",)}),
    SelectCast: Row("cast", _DENSE + _TILED, _DENSE, _WIDEN),
}

NAMED = tuple(operation for operation in TABLE if operation is not Copy)  # in Python and in spec files
PUBLIC = tuple(operation for operation in NAMED if operation in CORE)  # those between two plain tensors
