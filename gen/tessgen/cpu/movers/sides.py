"""What the movers need to know of a plan's two sides."""

from __future__ import annotations

from dataclasses import dataclass

from tessgen.loops.regions import Loop, Region
from tessgen.planning.conversions import Conversion
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs import TensorSpec
from tessrun.specs.layouts import dense_strides

LANES = 16  # elements in a group; a vector holds one group or two
_PAGE = 4096


@dataclass(frozen=True)
class Side:
    """One side of a kernel, as a load or a store sees it."""

    unit: int  # bytes between the neighbouring elements of a vector
    planar: bool  # BF16 in byte planes
    converts: bool  # the arithmetic happens on this side

    @classmethod
    def of(cls, spec: TensorSpec, converts: bool) -> Side:
        return cls(
            1 if spec.tiled else ITEMSIZE[spec.dtype], spec.tiled and spec.dtype == "bfloat16", converts
        )

    @property
    def size(self) -> int:
        """The bytes of an element."""
        return 2 if self.planar else self.unit


@dataclass(frozen=True)
class Sides:
    """A kernel loads 16 elements as codes, may rearrange them, and stores them.

    A code is the narrower of the two elements: INT8, or else BF16. Quantizing and rounding to BF16 are
    part of the load, and dequantizing and widening are part of the store, so the movers in between
    handle only bytes and serve every operation.
    """

    input: Side
    output: Side
    code_bytes: int
    follows_input: bool  # the loops take the input's physical order, not the output's
    readable_bytes: int  # how much of the input a load may touch beyond the elements that it needs

    @classmethod
    def of(cls, plan: Plan) -> Sides:
        return cls.between(plan.input, plan.output, plan.conversion)

    @classmethod
    def between(cls, input: TensorSpec, output: TensorSpec, conversion: Conversion) -> Sides:
        on_load = conversion.side == "load"
        return cls(
            input=Side.of(input, converts=on_load),
            output=Side.of(output, converts=conversion.side == "store"),
            code_bytes=ITEMSIZE[(output if on_load else input).dtype],
            follows_input=output.tiled or on_load,
            readable_bytes=0 if _has_wide_holes(input) else input.nbytes,
        )

    def leading_stride(self, loop: Loop) -> int:
        """A loop's stride on the side whose order the loops take: the dense side, or else the wider.

        Walking tile by tile instead was up to 1.5 times slower.
        """
        return loop.input_stride if self.follows_input else loop.output_stride

    def slack(self, region: Region) -> tuple[int, int]:
        """How many elements may be read before a region's first and after its last, up to a vector."""
        if not self.readable_bytes:
            return 0, 0
        last = region.input_offset + sum((loop.extent - 1) * loop.input_stride for loop in region.loops)
        after = self.readable_bytes - last - self.input.unit - (region.planes if self.input.planar else 0)
        return min(region.input_offset // self.input.unit, LANES), min(after // self.input.unit, LANES)


def _has_wide_holes(spec: TensorSpec) -> bool:
    """Whether a hole could hold a whole page, which need not be mapped."""
    if spec.tiled:
        return False
    span = ITEMSIZE[spec.dtype]
    for stride, extent in sorted(zip(dense_strides(spec), spec.shape, strict=True)):
        if extent > 1 and stride - span >= _PAGE:
            return True
        span += (extent - 1) * stride
    return False
