"""The OpenCL workers: one for each conversion, whatever the shapes and the numbers."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from tessrun.dtypes import ITEMSIZE
from tessrun.specs import Strided

from .. import ctext
from ..operations import ROUNDINGS, TABLE, Conversion, Operation
from ..plan import Plan
from ..templating import render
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
    def stem(self) -> str:
        mode = f"_{self.rounding}" if self.conversion == "quantize" else "_table" * self.table
        return f"{self.conversion}_{self.input.name}_to_{self.output.name}{mode}"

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
        return self.conversion in ("quantize", "dequantize") and not self.table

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
    roundings = ROUNDINGS if row.conversion == "quantize" else ROUNDINGS[:1]
    tables = (False, True) if row.conversion == "dequantize" else (False,)
    for source, results in row.dtypes.items():
        for result in results:
            sides = _side(source, tiled_input), _side(result, tiled_output)
            yield from (Worker(row.conversion, *sides, each, table) for each in roundings for table in tables)


@functools.cache
def source(worker: Worker) -> str:
    """A worker as OpenCL C that stands alone."""
    return ctext.prune(render("ev74/worker/worker.cl.j2", worker=worker, control=control, **vars(worker)))


def _side(dtype: str, tiled: bool) -> Side:
    return Side(dtype, tiled and dtype == "bfloat16")
