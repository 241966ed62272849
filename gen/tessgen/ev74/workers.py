"""The OpenCL workers: one for each conversion, whatever the shapes and the numbers.

Up to four work-groups, of one work-item each, share a region. The entry chooses how it moves, in
templates/ev74/entries/methods.c.j2:

panels   boxes go by DMA through two input and two output slots, so that transfers overlap the arithmetic
spans    short contiguous runs are loaded and stored as vectors, in global memory
scatter  anything else is collected 16 elements at a time

A panel's rows go as one two-dimensional transfer where the compiler has `cl_khr_extended_async_copies`.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from tessgen.emitting import c_definitions
from tessgen.emitting.c_format import folded
from tessgen.emitting.environment import render
from tessgen.planning.conversions import DEQUANTIZE, QUANTIZE, ROUND_TO_BF16, WIDEN_BF16, Conversion
from tessgen.planning.operations import ROUNDINGS, TABLE, Operation
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs import Strided

from . import control
from .codec import needs_table

_BLOCK = 8192  # elements in a slot, where four slots then fit in what the Dequant contract uses
_SLOT_BYTES = 80 << 10
_BITS = {1: "uchar", 2: "ushort", 4: "uint"}


@dataclass(frozen=True)
class Side:
    """How the elements of one side lie in memory."""

    dtype: str
    planar: bool  # BF16 in tiles, where low bytes and high bytes lie apart

    @property
    def unit(self) -> int:
        """The bytes of an element that lie together."""
        return 1 if self.planar else ITEMSIZE[self.dtype]

    @property
    def unit_type(self) -> str:
        return _BITS[self.unit]

    @property
    def type(self) -> str:
        """The OpenCL type that holds an element's bits."""
        return _BITS[ITEMSIZE[self.dtype]]

    @property
    def name(self) -> str:
        return "planes" if self.planar else self.dtype

    def __str__(self) -> str:
        return f"{self.dtype} in byte planes" if self.planar else self.dtype


@dataclass(frozen=True)
class Worker:
    """One `__kernel`, in a translation unit of its own."""

    conversion: Conversion
    input: Side
    output: Side
    rounding: str
    table: bool

    @property
    def verb(self) -> str:
        """What it does. Firmware knows a worker by its name, in which both conversions of BF16 are a cast."""
        return "cast" if self.conversion in (ROUND_TO_BF16, WIDEN_BF16) else self.conversion.name

    @property
    def stem(self) -> str:
        mode = f"_{self.rounding}" if self.conversion == QUANTIZE else "_table" if self.table else ""
        return f"{self.verb}_{self.input.name}_to_{self.output.name}{mode}"

    @property
    def name(self) -> str:
        return f"tessgen_{self.stem}"

    @property
    def path(self) -> str:
        return f"src/{self.stem}.cl"

    @property
    def block(self) -> int:
        """Elements in a slot."""
        element = ITEMSIZE[self.input.dtype] + ITEMSIZE[self.output.dtype]
        return _BLOCK if 2 * _BLOCK * element <= _SLOT_BYTES else _BLOCK // 2

    @property
    def computes(self) -> bool:
        """Whether it does floating-point arithmetic, on numbers from the control block."""
        return self.conversion.factor is not None and not self.table

    @property
    def serves_dense(self) -> bool:
        """Whether a job may be dense on both sides, and so may bypass the DMA."""
        return not (self.input.planar or self.output.planar)

    @property
    def serves_tiled_output(self) -> bool:
        """Whether a job may have padding and gaps to write."""
        return self.output.unit == 1


def worker_for(plan: Plan) -> Worker:
    """The worker that the entry will choose for a plan's packet."""
    sides = _side(plan.input.dtype, plan.input.tiled), _side(plan.output.dtype, plan.output.tiled)
    return Worker(plan.conversion, *sides, plan.parameters.rounding, needs_table(plan))


def tiled_sides(operation: type[Operation]) -> tuple[bool, bool]:
    """Whether an operation's input is tiled, and whether its output is."""
    row = TABLE[operation]
    return Strided not in row.input_layouts, Strided not in row.output_layouts


def workers_of(operation: type[Operation]) -> Iterator[Worker]:
    """Every worker that an operation's entry may choose."""
    row, (tiled_input, tiled_output) = TABLE[operation], tiled_sides(operation)
    for source, results in row.dtypes.items():
        conversion = row.conversion(source)
        roundings = ROUNDINGS if conversion == QUANTIZE else ROUNDINGS[:1]
        tables = (False, True) if conversion == DEQUANTIZE else (False,)
        for result in results:
            sides = _side(source, tiled_input), _side(result, tiled_output)
            yield from (Worker(conversion, *sides, each, table) for each in roundings for table in tables)


@functools.cache
def source(worker: Worker) -> str:
    """A worker as OpenCL C that stands alone."""
    context = vars(worker) | {"conversion": worker.verb, "worker": worker, "control": control}
    return folded(c_definitions.prune(render("ev74/worker/worker.cl.j2", **context)))


def _side(dtype: str, tiled: bool) -> Side:
    return Side(dtype, tiled and dtype == "bfloat16")
