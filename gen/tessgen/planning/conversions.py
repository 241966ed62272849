"""The conversions: what happens to each element on its way from the input to the output."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Conversion:
    """One kind of arithmetic. A kernel moves *codes*, the values on the side that does not convert.

    Conversions are equal by name, so that an operation may admit one for only some of its dtypes.
    """

    name: str  # also that of its template in each instruction set, and of its C function
    inputs: tuple[str, ...] = field(compare=False)  # dtypes
    outputs: tuple[str, ...] = field(compare=False)  # the usual one first; none if the dtype is kept
    side: Literal["load", "store"] | None = None  # the access of a mover that it is folded into
    factor: Literal["multiplier", "scale"] | None = None  # its FP32 parameter, which comes with a zero point
    pad: Literal["zero", "zero_point", "pad_value"] = "zero"  # what padded INT8 channels get


QUANTIZE = Conversion(
    "quantize", ("float32", "float16", "bfloat16"), ("int8",), "load", "multiplier", "zero_point"
)
DEQUANTIZE = Conversion("dequantize", ("int8",), ("float32", "bfloat16"), "store", "scale")
ROUND_TO_BF16 = Conversion("round_to_bf16", ("float32",), ("bfloat16",), "load")
WIDEN_BF16 = Conversion("widen_bf16", ("bfloat16",), ("float32",), "store")
COPY = Conversion("copy", ("int8", "bfloat16"), (), pad="pad_value")
# Pixels are converted before any mover sees them, by arithmetic that has its numbers built in.
PIXELS_TO_INT8 = Conversion("pixels_to_int8", ("uint8",), ("int8",), pad="zero_point")
PIXELS_TO_BF16 = Conversion("pixels_to_bf16", ("uint8",), ("bfloat16",))
