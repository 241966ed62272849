"""The operations, and the table of what each one admits."""

from dataclasses import dataclass, field, replace

from tessrun.contents.kernels import Kind
from tessrun.specs import MlaCBlocked, MlaTiled, Strided

from .conversions import (
    COPY,
    DEQUANTIZE,
    PIXELS_TO_BF16,
    PIXELS_TO_INT8,
    QUANTIZE,
    ROUND_TO_BF16,
    WIDEN_BF16,
    Conversion,
)
from .pixels import Pixels

ROUNDINGS = ("nearest_even", "toward_zero", "toward_positive", "toward_negative")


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


class Copy(Operation):
    """Copy between dense layouts, for a model pack's slices that convert nothing. Not public."""


@dataclass(frozen=True)
class Row:
    """What an operation admits, and the kind of kernel that it gets."""

    conversions: tuple[Conversion, ...]  # the input's dtype picks one
    input_layouts: tuple[type, ...]
    output_layouts: tuple[type, ...]
    kind: Kind = "tensor"

    @property
    def dtypes(self) -> dict[str, tuple[str, ...]]:
        """The output dtypes for each input dtype."""
        return {dtype: each.outputs or (dtype,) for each in self.conversions for dtype in each.inputs}

    def conversion(self, input_dtype: str) -> Conversion:
        return next(each for each in self.conversions if input_dtype in each.inputs)


_CONTIGUOUS = (type(None),)
_DENSE = (*_CONTIGUOUS, Strided)
_TILED = (MlaTiled, MlaCBlocked)

# What every target runs.
CORE: dict[type[Operation], Row] = {
    QuantTess: Row((QUANTIZE,), _DENSE, _TILED),
    Quant: Row((QUANTIZE,), _DENSE, _DENSE),
    Dequant: Row((DEQUANTIZE,), _DENSE, _DENSE),
    DetessDequant: Row((DEQUANTIZE,), _TILED, _DENSE),
    Detess: Row((COPY,), (MlaTiled,), _DENSE),
    DetessBlocked: Row((COPY,), (MlaCBlocked,), _DENSE),
    Tess: Row((COPY,), _DENSE, _TILED),
    Cast: Row((ROUND_TO_BF16, WIDEN_BF16), _DENSE, _DENSE),
    CastTess: Row((ROUND_TO_BF16,), _DENSE, _TILED),
    DetessCast: Row((WIDEN_BF16,), _TILED, _DENSE),
    Copy: Row((COPY,), _DENSE, _DENSE),
}

TABLE: dict[type[Operation], Row] = CORE | {
    PixelQuant: Row((PIXELS_TO_INT8,), _CONTIGUOUS, _DENSE + _TILED, "frame"),
    PixelCast: Row((PIXELS_TO_BF16,), _CONTIGUOUS, _DENSE + _TILED, "frame"),
    SelectDequant: Row((replace(DEQUANTIZE, outputs=("float32",)),), _DENSE + _TILED, _DENSE, "head"),
    SelectCast: Row((WIDEN_BF16,), _DENSE + _TILED, _DENSE, "head"),
}

NAMED = tuple(operation for operation in TABLE if operation is not Copy)  # in Python and in spec files
PUBLIC = tuple(operation for operation in NAMED if operation in CORE)  # those between two plain tensors
