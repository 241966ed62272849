"""What the movers need to know of a plan's two sides."""

from __future__ import annotations

from dataclasses import dataclass

from tessrun.dtypes import ITEMSIZE
from tessrun.specs import TensorSpec, dense_strides

from ..plan import Plan
from .regions import Loop, Region

LANES = 16  # elements in a vector, on every target
_PAGE = 4096


@dataclass(frozen=True)
class Side:
    """One side of a kernel, as a load or a store sees it."""

    unit: int  # bytes between the neighbouring elements of a vector
    planar: bool  # BF16 in byte planes
    converts: bool  # the arithmetic happens on this side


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
        sizes = ITEMSIZE[plan.input.dtype], ITEMSIZE[plan.output.dtype]
        return cls(
            input=_side(plan.input, sizes[0] > sizes[1]),
            output=_side(plan.output, sizes[1] > sizes[0]),
            code_bytes=min(sizes),
            follows_input=plan.output.tiled or sizes[0] > sizes[1],
            readable_bytes=0 if _has_wide_holes(plan.input) else plan.input.nbytes,
        )

    def leading_stride(self, loop: Loop) -> int:
        """A loop's stride on the side whose order the loops take."""
        return loop.input_stride if self.follows_input else loop.output_stride

    def slack(self, region: Region) -> tuple[int, int]:
        """How many elements may be read before a region's first and after its last, up to a vector."""
        if not self.readable_bytes:
            return 0, 0
        last = region.input_offset + sum((loop.extent - 1) * loop.input_stride for loop in region.loops)
        after = self.readable_bytes - last - self.input.unit - (region.planes if self.input.planar else 0)
        return min(region.input_offset // self.input.unit, LANES), min(after // self.input.unit, LANES)


def _side(spec: TensorSpec, converts: bool) -> Side:
    return Side(1 if spec.tiled else ITEMSIZE[spec.dtype], spec.tiled and spec.dtype == "bfloat16", converts)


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
