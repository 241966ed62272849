"""The control block, which an entry in C fills and a worker in OpenCL C reads, and the constants they share.

ARC's C and OpenCL C align 64-bit members differently. So every member is made of 32-bit words, the
padding is written out, and both compilers assert the offsets that are computed here.
"""

from __future__ import annotations

from dataclasses import dataclass

from .codec import REGION_AXES
from .lower import PANEL_AXES

LANES = 16
LEVELS = PANEL_AXES + 1
TRANSFERS_A_GROUP = 16
WORK_GROUPS = 4
METHODS = ("PANELS", "SPANS", "SCATTER", "ZEROS")


@dataclass(frozen=True)
class Member:
    """A member of a struct: one or more unsigned words, signed words or other structs."""

    name: str
    comment: str
    type: str | Struct = "unsigned"
    count: int = 1

    @property
    def nbytes(self) -> int:
        return self.count * (self.type.nbytes if isinstance(self.type, Struct) else 4)


@dataclass(frozen=True)
class Struct:
    """A struct without hidden padding."""

    name: str
    comment: str
    members: tuple[Member, ...]
    alignment: int = 4

    @property
    def nbytes(self) -> int:
        return sum(member.nbytes for member in self.members)

    def offset(self, member: Member) -> int:
        return sum(before.nbytes for before in self.members[: self.members.index(member)])


AXIS = Struct(
    "walk_axis",
    "One loop of the walk over a region.",
    (
        Member("extent", "in elements"),
        Member("step", "elements that one step covers"),
        Member("input_stride", "bytes from one element to the next"),
        Member("output_stride", ""),
    ),
)
LEVEL = Struct(
    "dma_level",
    "One dimension of a panel as the DMA sees it: bytes in a row, rows, and two more around them.",
    (
        Member("axis", "the panel axis that it follows, or PANEL_AXES for none"),
        Member("scale", "its count is this times the panel's size on that axis"),
        Member("pitch", "bytes in global memory"),
        Member("local_pitch", "bytes in the slot"),
    ),
)
CONTROL = Struct(
    "control_block",
    "What the native entry tells a worker about one region of a packet that it has validated.",
    (
        Member("input", "device address of the first element"),
        Member("output", ""),
        Member("table", "device address of the 256 results, if there are any"),
        Member("method", ", ".join(METHODS[:-1]) + f" or {METHODS[-1]}"),
        Member("rank", "axes in use; at least PANEL_AXES"),
        Member("steps", "in the whole walk"),
        Member("output_slots", "2, or 1 to retire each write before the next is prepared"),
        Member("widest_pitch", "that the DMA's field holds"),
        Member("planes", "bytes from a low byte to its high byte in BF16 tiles"),
        Member("padded_channels", "the last of axis 0, which only the output has"),
        Member("pad_value", "the byte that they get"),
        Member("zero_point", "", "signed"),
        Member("factor_bits", "the FP32 scale, or the multiplier over prescale"),
        Member("prescale_bits", "1, or 2^-24 if the multiplier is subnormal"),
        Member("tiny_factor_bits", "the multiplier times 2^-149, or 0 if that is subnormal"),
        Member("least_bits", "the least FP32 whose product does not round to 0"),
        Member("slot_strides", "of the panel's axes in an input slot, in elements", count=PANEL_AXES),
        Member("unused", "pads what follows to 8 bytes"),
        Member("axes", "fastest first", AXIS, REGION_AXES),
        Member("reads", "", LEVEL, LEVELS),
        Member("writes", "", LEVEL, LEVELS),
    ),
    alignment=8,
)
STRUCTS = (AXIS, LEVEL, CONTROL)
