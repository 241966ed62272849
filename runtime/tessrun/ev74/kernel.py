"""A kernel that runs on an EV74 device."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tessrun.contents import EV74
from tessrun.errors import BindingError, DeviceError, brief_repr
from tessrun.kernels.buffers import Pointer, address_of
from tessrun.kernels.entries import Entries
from tessrun.kernels.tensor import Kernel
from tessrun.specs import TensorSpec
from tessrun.specs.storage import alignment
from tessrun.status import Status

from . import jobs
from .device import Device, Program
from .jobs import Job, Span, Work
from .packet import Packet

_HOST_ADDRESSES = 1 << 64


@dataclass(frozen=True)
class Prepared:
    """A kernel apart from any device."""

    name: str
    input: TensorSpec
    output: TensorSpec
    route: str
    read_source: Callable[[], str]
    program: Program
    packet: Packet
    worker: str


class _Calls:
    """A kernel's entries on one device. They take and answer what a CPU kernel's do."""

    def __init__(self, prepared: Prepared, device: Device) -> None:
        self.prepared, self.device = prepared, device
        self._needs = (
            (prepared.input.nbytes, alignment(prepared.input, writes=False)),
            (prepared.output.nbytes, alignment(prepared.output, writes=True)),
        )
        self._empty = prepared.output.nbytes == 0

    def work(self, input: Pointer, output: Pointer) -> Work:
        prepared, ((input_bytes, _), (output_bytes, _)) = self.prepared, self._needs
        spans = Span(input, 0 if self._empty else input_bytes), Span(output, output_bytes)
        return Work(prepared.name, self.device, prepared.program, prepared.packet, *spans)

    def check(self, input: Pointer, input_bytes: int, output: Pointer, output_bytes: int) -> int:
        if self._empty:
            return Status.OK
        buffers = (address_of(input), input_bytes), (address_of(output), output_bytes)
        for (address, capacity), (nbytes, multiple) in zip(buffers, self._needs, strict=True):
            if not address:
                return Status.NULL_POINTER
            if capacity < nbytes:
                return Status.TOO_SMALL
            if address % multiple:
                return Status.MISALIGNED
            if address + nbytes >= _HOST_ADDRESSES:
                return Status.ADDRESS_WRAP
        # The device sees each buffer at an address of its own, so only the host can tell this.
        work = self.work(input, output)
        return Status.OVERLAP if work.input.overlaps(work.output) else Status.OK

    def run(self, input: Pointer, input_bytes: int, output: Pointer, output_bytes: int) -> int:
        status = self.check(input, input_bytes, output, output_bytes)
        if status == Status.OK:
            jobs.call(self.work(input, output))
        return status


class DeviceKernel(Kernel):
    """A kernel for the EV74. A call submits a job and waits for it; `submit` does not wait."""

    def __init__(self, prepared: Prepared, device: Device) -> None:
        _check_device(device, prepared)
        calls = self._calls = _Calls(prepared, device)
        entries = Entries(calls.run, calls.check)
        super().__init__(
            prepared.name,
            prepared.input,
            prepared.output,
            EV74,
            prepared.route,
            prepared.read_source,
            entries,
        )

    @property
    def device(self) -> Device:
        """Where the kernel runs."""
        return self._calls.device

    @property
    def packet(self) -> Packet:
        """The relocatable packet that every job starts from."""
        return self._calls.prepared.packet

    def on(self, device: Device) -> DeviceKernel:
        """The same kernel on another device."""
        return DeviceKernel(self._calls.prepared, device)

    def submit(self, input: Any, out: Any = None, *, after: Iterable[Job] = ()) -> Job:
        """Start converting `input` into `out`, or into a new array, once the jobs in `after` have retired.

        The buffers are checked now, and belong to the device until the job retires.
        """
        earlier = tuple(after) if isinstance(after, Iterable) else None
        if earlier is None or not all(isinstance(job, Job) for job in earlier):
            raise BindingError(f"after is {brief_repr(after)}; pass a list of the jobs that submit returned.")
        source, source_bytes = self._input.take(input)
        if out is None:
            out = self._output.allocate()
        result, result_bytes = self._output.take(out)
        if status := self._calls.check(source, source_bytes, result, result_bytes):
            raise self._error(status, source, source_bytes, result, result_bytes)
        return jobs.submit(self._calls.work(source, result), earlier, out)


def _check_device(device: Device, prepared: Prepared) -> None:
    if not isinstance(device, Device):
        raise DeviceError(f"device is {brief_repr(device)}; pass an ev74.Model(), or another ev74.Device.")
    present = jobs.probe(device, prepared.program)
    for kind, name in (("entry", prepared.packet.entry), ("worker", prepared.worker)):
        if name not in present:
            raise DeviceError(
                f"{brief_repr(device)} lacks the {kind} {name}, which {prepared.name} needs; nothing runs in "
                "its place. Compose firmware that has it, or prepare the plan for a CPU target."
            )
