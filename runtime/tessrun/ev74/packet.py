"""The packet: the little-endian bytes that describe one job to a native entry.

Users store packets, so every code and offset here is fixed for version 1. docs/ev74.md has the tables.
"""

from __future__ import annotations

import builtins
import enum
import struct
from dataclasses import dataclass

from tessrun.errors import BindingError, brief_repr

MAGIC = b"TGEV"
VERSION = 1
ADDRESS_SPACE = 1 << 32

# A code is a position in one of these, so they only ever grow at the end.
OPERATIONS = (
    *("dequant", "detess", "quanttess", "cast", "quant", "tess"),
    *("casttess", "detesscast", "detessdequant", "detessblocked", "copy"),
)
DTYPES = ("int8", "bfloat16", "float16", "float32")
ROUNDINGS = ("nearest_even", "toward_zero", "toward_positive", "toward_negative")

PREFIX = struct.Struct("<4sHHI")  # magic, version, operation, length
ADDRESSES = struct.Struct("<QQ")  # input, output
ADDRESSES_AT = 24
HEADER_BYTES = 64


class Flag(enum.IntFlag):
    """The bits of a packet's flags."""

    TABLE = 1  # it ends with the 256 results
    REGIONS = 2  # its body is a list of regions, and not Dequant's six axes
    SERIAL = 4  # one work-item does it all


def entry_name(operation: str) -> str:
    """The native entry that takes an operation's packets."""
    return f"tessgen_ev74_{operation}_v{VERSION}"


@dataclass(frozen=True, init=False, repr=False)
class Packet:
    """An immutable packet. `bytes(packet)` gives its bytes, and `Packet(data)` opens stored ones.

    Opening checks the header alone. The native entry judges the rest, every time that it runs.
    """

    _data: builtins.bytes

    def __init__(self, data: builtins.bytes | bytearray | memoryview) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise BindingError(
                f"data is {brief_repr(data)}; a packet is opened from bytes. Pass bytes(packet)."
            )
        object.__setattr__(self, "_data", bytes(data))
        _check_header(self._data)

    @property
    def entry(self) -> str:
        """The name of the native entry that takes this packet."""
        return entry_name(OPERATIONS[PREFIX.unpack_from(self._data)[2]])

    def bytes(self) -> builtins.bytes:
        """The same as `bytes(packet)`."""
        return self._data

    def __bytes__(self) -> builtins.bytes:
        return self._data

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        input, output = ADDRESSES.unpack_from(self._data, ADDRESSES_AT)
        where = f"{input:#x} -> {output:#x}" if input or output else "relocatable"
        return f"<Packet of {len(self)} bytes for {self.entry}, {where}>"


def relocated(packet: Packet, input: int, output: int) -> bytes:
    """A packet's bytes with two device addresses in its slots, and nothing else changed."""
    data = bytearray(bytes(packet))
    ADDRESSES.pack_into(data, ADDRESSES_AT, input, output)
    return bytes(data)


def _check_header(data: bytes) -> None:
    if len(data) < HEADER_BYTES or not data.startswith(MAGIC):
        raise BindingError(
            f"data is {brief_repr(data)}; a packet begins with {MAGIC!r} and has at least {HEADER_BYTES} "
            "bytes. Make one with encode_relocatable(plan)."
        )
    _, version, operation, length = PREFIX.unpack_from(data)
    if version != VERSION or operation >= len(OPERATIONS):
        raise BindingError(
            f"the packet has version {version} and operation {operation}; this release reads version "
            f"{VERSION}, with operations up to {len(OPERATIONS) - 1}. Upgrade tessgen, or encode it again."
        )
    if length != len(data):
        raise BindingError(
            f"the packet has {len(data)} bytes, but its header says {length}. Copy all of it and no more, "
            "or encode it again."
        )
