"""Write a plan as a packet, and bind a packet to device addresses."""

import math
import operator
import struct
from typing import Any

from tessgen.loops.regions import Loop, Region
from tessgen.planning.admission import require_plan
from tessgen.planning.conversions import DEQUANTIZE
from tessgen.planning.floats import BFLOAT16, FLOAT32
from tessgen.planning.operations import CORE, Dequant, Operation
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.errors import AdmissionError, BindingError, brief_repr
from tessrun.ev74.packet import (
    ADDRESS_SPACE,
    ADDRESSES,
    DTYPES,
    HEADER_BYTES,
    MAGIC,
    OPERATIONS,
    PREFIX,
    ROUNDINGS,
    VERSION,
    Flag,
    Packet,
    relocated,
)
from tessrun.specs import TensorSpec
from tessrun.specs.storage import MAX_RANK, alignment

from . import lower

View = tuple[int, int]  # a device address, and the bytes that are accessible there

REGION_AXES = 11  # two outer axes, four between tiles, the channel block, and four inside a tile
MOST_REGIONS = 1024  # a window cuts each of four axes into four pieces, and the channels into three more
_LEAST_NORMAL = 1 << FLOAT32.fraction_bits

_CONVERSION = struct.Struct("<BBBbII")  # dtypes, rounding, pad value; count of axes or regions; flags
_SIZES = struct.Struct("<QQQ")  # elements, input span, output span
_AXES = struct.Struct(f"<{3 * MAX_RANK}Q")
_PARAMETERS = struct.Struct("<Ii")
_REGION = struct.Struct(f"<7I{3 * REGION_AXES}I")


def check_inference(plan: Plan) -> Plan:
    """Return the plan if the EV74 can represent it, or raise `AdmissionError`."""
    require_plan(plan)
    if type(plan.op) not in CORE:
        raise AdmissionError(f"{type(plan.op).__name__} does not run on the EV74. Use a CPU target for it.")
    input, output = _spans(plan)
    if input + output >= ADDRESS_SPACE:
        raise AdmissionError(
            f"input spans {input} bytes and output {output}; the EV74 has 32-bit addresses, so together "
            f"they must span less than {ADDRESS_SPACE}. Split the tensor, or use a CPU target."
        )
    return plan


def encode_relocatable(plan: Plan) -> Packet:
    """A plan's packet, with zero in both address slots."""
    check_inference(plan)
    return Packet(_description(plan) + (_table(plan) if needs_table(plan) else b""))


def bind(packet: Packet, plan: Plan, input: View, output: View) -> Packet:
    """A copy of the plan's packet that addresses two device buffers, each given as `(address, nbytes)`."""
    check_inference(plan)
    if not isinstance(packet, Packet):
        raise BindingError(
            f"packet is {brief_repr(packet)}; pass a Packet. Open stored bytes with Packet(data)."
        )
    # The table follows from the parameters, which are compared, so it is carried over as it is.
    ours, theirs = _description(plan), relocated(packet, 0, 0)
    if not theirs.startswith(ours):
        at = next(at for at, (one, other) in enumerate(zip(ours, theirs, strict=False)) if one != other)
        raise BindingError(
            f"{packet} is not this plan's; they first differ at byte {at}. "
            "Pass the plan that it was encoded from, or call encode(plan, input, output)."
        )
    input_span, output_span = _spans(plan)
    source = _address("input", input, input_span, plan.input)
    result = _address("output", output, output_span, plan.output)
    if source < result + output_span and result < source + input_span:
        raise BindingError(
            f"input ({input_span} bytes at {source:#x}) and output ({output_span} bytes at {result:#x}) "
            "overlap; workers do not work in place. Give the output memory of its own."
        )
    return Packet(relocated(packet, source, result))


def encode(plan: Plan, input: View, output: View) -> Packet:
    """`encode_relocatable`, then `bind`."""
    return bind(encode_relocatable(plan), plan, input, output)


def needs_table(plan: Plan) -> bool:
    """Whether the scale is subnormal, so that a device which flushes could not multiply by it."""
    return plan.conversion == DEQUANTIZE and plan.parameters.factor_bits < _LEAST_NORMAL


def operation_name(operation: type[Operation]) -> str:
    """An operation as `OPERATIONS` and the entries name it."""
    return operation.__name__.lower()


def _spans(plan: Plan) -> tuple[int, int]:
    return (0, 0) if plan.empty else (plan.input.nbytes, plan.output.nbytes)


def _address(role: str, view: Any, span: int, spec: TensorSpec) -> int:
    try:
        address, nbytes = map(operator.index, view)
    except (TypeError, ValueError):
        raise BindingError(
            f"{role} is {brief_repr(view)}; pass a device buffer as two integers, (address, nbytes)."
        ) from None
    if nbytes < span:
        raise BindingError(
            f"{role} holds {brief_repr(nbytes)} bytes; {spec} needs {span}, holes and padding included. "
            "Size it from the spec's nbytes."
        )
    lowest, highest = min(span, 1), ADDRESS_SPACE - max(span, 1)  # zero marks a slot that is not bound
    multiple = alignment(spec, writes=role == "output") if span else 1
    if not lowest <= address <= highest or address % multiple:
        raise BindingError(
            f"{role} is at address {brief_repr(address)}; on the EV74 its {span} bytes must begin at a "
            f"multiple of {multiple} from {lowest} to {highest}. Pass the address that the device mapped it "
            "at."
        )
    return address


def _description(plan: Plan) -> bytes:
    """All of a relocatable packet but its table."""
    numbers, moves = plan.parameters, lower.moves(plan)
    parameters = _PARAMETERS.pack(numbers.factor_bits, numbers.zero_point)
    flags = Flag.TABLE * needs_table(plan) | Flag.SERIAL * lower.is_serial(plan)
    if isinstance(plan.op, Dequant) and plan.input.shape == plan.output.shape:
        loops = moves[0].loops if moves else ()
        count, body = len(loops), _AXES.pack(*_columns(loops, MAX_RANK)) + parameters
    else:
        records = [_region(move, False) for move in moves] + [_region(gap, True) for gap in lower.gaps(plan)]
        count, body = len(records), parameters + b"".join(records)
        flags |= Flag.REGIONS
    length = HEADER_BYTES + len(body) + 256 * ITEMSIZE[plan.output.dtype] * needs_table(plan)
    dtypes = DTYPES.index(plan.input.dtype), DTYPES.index(plan.output.dtype)
    return (
        PREFIX.pack(MAGIC, VERSION, OPERATIONS.index(operation_name(type(plan.op))), length)
        + _CONVERSION.pack(*dtypes, ROUNDINGS.index(numbers.rounding), numbers.pad, count, flags)
        + ADDRESSES.pack(0, 0)
        + _SIZES.pack(math.prod(plan.output.shape), *_spans(plan))
        + body
    )


def _region(region: Region, is_gap: bool) -> bytes:
    head = region.input_offset, region.output_offset, region.planes, region.padding, is_gap, len(region.loops)
    return _REGION.pack(*head, 0, *_columns(region.loops, REGION_AXES))


def _columns(loops: tuple[Loop, ...], capacity: int) -> list[int]:
    """Extents, input strides and output strides, each filled up with zeros. A singleton has no strides."""
    rows = [
        (loop.extent, loop.input_stride, loop.output_stride) if loop.extent > 1 else (1, 0, 0)
        for loop in loops
    ]
    rows += [(0, 0, 0)] * (capacity - len(loops))
    return [value for column in zip(*rows, strict=True) for value in column]


def _table(plan: Plan) -> bytes:
    """The result for each raw input byte. A subnormal scale's bits count units of 2**-149."""
    numbers, size = plan.parameters, ITEMSIZE[plan.output.dtype]
    zero_point, entries = _rounded(numbers.zero_point), []
    for code in (*range(128), *range(-128, 0)):
        difference = _rounded(code - zero_point)
        bits = FLOAT32.encode(abs(difference) * numbers.factor_bits, 1 << 149)
        if plan.output.dtype == "bfloat16":
            bits = BFLOAT16.encode(*FLOAT32.value(bits).as_integer_ratio())
        entries.append((bits | (difference < 0) << 8 * size - 1).to_bytes(size, "little"))
    return b"".join(entries)


def _rounded(integer: int) -> int:
    """The FP32 value nearest to an integer, which is again an integer."""
    magnitude = int(FLOAT32.value(FLOAT32.encode(abs(integer))))
    return -magnitude if integer < 0 else magnitude
