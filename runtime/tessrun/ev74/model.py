"""The model of the EV74: the real entries and workers on this CPU, with every access checked.

The checks are in C, in each library's `model/` folder. This side keeps the address space and the counters.

Its speed says nothing of the EV74's. Dequant of 2^20 elements takes 2.9 ms to FP32 and 2.4 ms to BF16, or 8.4
and 7.5 ms with a subnormal scale. QuantTess of 640x640x3 FP32 into compact tiles of 32x128x3 takes 6.5 ms.
Each figure is the median of five medians of 21 calls with `out=`, on one shared AMD EPYC core with gcc 12.
The slowest of the five took up to 1.8 times as long.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from tessrun.arrays.dtypes import is_integer
from tessrun.errors import DeviceError, brief_repr

from .device import Device, Program
from .packet import ADDRESS_SPACE
from .status import DeviceStatus

DMA_MODES = ("deferred", "immediate")
PITCH_BITS = 16
LOCAL_BYTES = 82 << 10  # Dequant's 80 KiB of slots, their guards and its table
_PAGE = 4096


@dataclass(frozen=True, kw_only=True)
class Counters:
    """What a model has done since it was made."""

    jobs: int = 0
    transfers: int = 0
    dma_bytes_read: int = 0
    dma_bytes_written: int = 0
    direct_bytes_read: int = 0  # by loads and stores that bypass the DMA
    direct_bytes_written: int = 0
    peak_work_groups: int = 0
    peak_local_bytes: int = 0


class _Mapping(NamedTuple):
    address: int
    nbytes: int
    host_address: int
    writable: bool


class Model(Device):
    """An EV74 modelled on this CPU. A fault in a worker is a `DeviceError` that names it.

    `dma` says when a transfer moves its bytes: `"deferred"` at its wait, or `"immediate"` at its start.
    `flush` turns subnormals into zero. `pitch_bits` is the width of the DMA's pitch field, and
    `local_bytes` is the local memory of one work-group.
    """

    def __init__(
        self,
        dma: str = "deferred",
        flush: bool = True,
        *,
        pitch_bits: int = PITCH_BITS,
        local_bytes: int = LOCAL_BYTES,
    ) -> None:
        if not isinstance(dma, str) or dma not in DMA_MODES:
            raise DeviceError(f"dma is {brief_repr(dma)}; use 'deferred' or 'immediate'.")
        if not isinstance(flush, bool):
            raise DeviceError(f"flush is {brief_repr(flush)}; pass True or False.")
        for name, value, most in (("pitch_bits", pitch_bits, 32), ("local_bytes", local_bytes, 1 << 24)):
            if not is_integer(value) or not 1 <= value <= most:
                raise DeviceError(f"{name} is {brief_repr(value)}; pass an integer from 1 to {most}.")
        self._dma, self._flush, self._pitch_bits, self._local_bytes = dma, flush, pitch_bits, local_bytes
        self._mappings: dict[int, _Mapping] = {}
        self._counters = Counters()

    @property
    def counters(self) -> Counters:
        """The totals so far."""
        return self._counters

    def probe(self, program: Program) -> frozenset[str]:
        names = getattr(program.lib, f"{program.name}_model_probe")()
        return frozenset(program.ffi.string(names).decode().split())

    def map(self, host_address: int, nbytes: int, writable: bool) -> int:
        # As an IOMMU would, this keeps the place in the page. An unmapped page lies between neighbours.
        phase = host_address % _PAGE
        address = _PAGE + phase
        for other in sorted(self._mappings.values()):
            if address + nbytes + _PAGE <= other.address:
                break
            address = ((other.address + other.nbytes) // _PAGE + 2) * _PAGE + phase
        if address + nbytes > ADDRESS_SPACE:
            raise DeviceError(
                f"there is no room for {nbytes} more bytes in the device's 32-bit address space, which "
                "holds the input, the output and the packet. Split the tensor."
            )
        self._mappings[address] = _Mapping(address, nbytes, host_address, writable)
        return address

    def unmap(self, address: int) -> None:
        del self._mappings[address]

    def run(self, program: Program, entry: str, packet_address: int, packet_bytes: int) -> int:
        ffi = program.ffi
        name = ffi.new("char[]", entry.encode())
        mappings = ffi.new(
            "struct tessgen_ev74_mapping[]",
            [
                (ffi.cast("void *", each.host_address), each.address, each.nbytes, each.writable)
                for each in self._mappings.values()
            ],
        )
        job = ffi.new("struct tessgen_ev74_job *")
        job.entry, job.packet_address, job.packet_bytes = name, packet_address, packet_bytes
        job.mappings, job.mapping_count = mappings, len(mappings)
        job.deferred, job.flush = self._dma == "deferred", self._flush
        job.pitch_bits, job.local_bytes = self._pitch_bits, self._local_bytes
        status: int = getattr(program.lib, f"{program.name}_model_run")(job)
        self._count(job.counters)
        if status == DeviceStatus.FAULT:
            raise DeviceError(ffi.string(job.fault).decode())
        return status

    def __repr__(self) -> str:
        return (
            f"Model(dma={self._dma!r}, flush={self._flush}, pitch_bits={self._pitch_bits}, "
            f"local_bytes={self._local_bytes})"
        )

    def _count(self, of_job: Any) -> None:
        totals = {}
        for field in fields(Counters):
            both = getattr(self._counters, field.name), getattr(of_job, field.name)
            totals[field.name] = max(both) if field.name.startswith("peak_") else sum(both)
        self._counters = Counters(**totals)
