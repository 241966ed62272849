"""Jobs: submit them, order them, and hold their buffers until they retire."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tessrun.arrays.dtypes import is_integer
from tessrun.errors import BindingError, DeviceError, brief_repr
from tessrun.kernels.buffers import Pointer, address_of, ffi

from .device import Device, Program
from .packet import Packet, relocated
from .status import MEANINGS


@dataclass(frozen=True)
class Span:
    """Host memory that a job uses. The pointer keeps it alive."""

    pointer: Pointer
    nbytes: int

    @property
    def address(self) -> int:
        return address_of(self.pointer)

    def overlaps(self, other: Span) -> bool:
        ours, theirs = self.address, other.address
        return max(ours, theirs) < min(ours + self.nbytes, theirs + other.nbytes)


@dataclass(frozen=True)
class Work:
    """All that a job needs, and all that must outlive it."""

    name: str
    device: Device
    program: Program
    packet: Packet
    input: Span
    output: Span

    @property
    def empty(self) -> bool:
        return self.output.nbytes == 0


class JobTimeoutError(DeviceError, TimeoutError):
    """A wait that ended before its job retired."""


class Job:
    """A submitted call. `DeviceKernel.submit` makes it, and `output` is the buffer that it writes."""

    def __init__(self, work: Work, after: tuple[Job, ...], output: Any) -> None:
        self.output = output
        self._name, self._after = work.name, after
        self._error: BaseException | None = None
        self._retired = threading.Event()

    def done(self) -> bool:
        """Whether the job has retired, well or badly. Only then are its buffers free."""
        return self._retired.is_set()

    def wait(self, timeout: float | None = None) -> Any:
        """Return `output` once the job retires, or raise its error.

        After `timeout` seconds it raises a `DeviceError` that is also a `TimeoutError`. The job goes on.
        """
        if timeout is not None:
            if not (is_integer(timeout) or isinstance(timeout, float)) or not timeout >= 0:
                raise BindingError(f"timeout is {brief_repr(timeout)}; pass seconds from 0 up, or None.")
            timeout = min(timeout, threading.TIMEOUT_MAX)
        if not self._retired.wait(timeout):
            raise JobTimeoutError(
                f"the job of {self._name} has not retired after {timeout} s, and the device still holds "
                "its buffers. Wait again, and leave them alone until a wait returns."
            )
        if self._error:
            raise self._error
        return self.output

    def __repr__(self) -> str:
        state = "in flight" if not self.done() else "failed" if self._error else "retired"
        return f"<Job of {self._name}, {state}>"


class _Queue:
    """One device's jobs, in the order of submission. It has a thread only while it has jobs."""

    def __init__(self) -> None:
        self.turn = threading.Lock()  # held around every use of the device
        self.waiting: collections.deque[Job] = collections.deque()
        self.process = os.getpid()


_lock = threading.Lock()
_in_flight: dict[Job, Work] = {}  # of every device, because they all share the host's memory


def _after_fork() -> None:
    """A child has none of its parent's threads, so nothing would ever retire the jobs that it inherits."""
    global _lock
    _lock = threading.Lock()
    for job in list(_in_flight):
        job._error = DeviceError(f"the job of {job._name} belongs to the parent process. Submit it again.")
        job._retired = threading.Event()
        _retire(job)


os.register_at_fork(after_in_child=_after_fork)


def probe(device: Device, program: Program) -> frozenset[str]:
    """What a device has, asked in its turn."""
    with _queue_of(device).turn:
        return frozenset(device.probe(program))


def submit(work: Work, after: tuple[Job, ...], output: Any) -> Job:
    """Start work that is to follow the jobs in `after`, and return at once."""
    job, queue = Job(work, after, output), _queue_of(work.device)
    if work.empty and not after:
        job._retired.set()
        return job
    with _lock:
        _check_free(work, after)
        served = bool(queue.waiting) or _start_draining(queue)
        _in_flight[job] = work
        queue.waiting.append(job)
    if not served:
        _drain(queue)
    return job


def _start_draining(queue: _Queue) -> bool:
    try:
        threading.Thread(target=_drain, args=(queue,), name="tessrun-ev74").start()
    except RuntimeError:  # no thread is to be had, so the caller's does the work
        return False
    return True


def call(work: Work) -> None:
    """Submit and wait. The caller's own thread does it, which saves two switches of thread."""
    with _lock:
        _check_free(work, ())
    _execute(work)


def _queue_of(device: Device) -> _Queue:
    # It is kept on the device, so that a driver need not call an `__init__` of ours.
    with _lock:
        queue: _Queue | None = vars(device).get("_tessrun_queue")
        if queue is None or queue.process != os.getpid():
            queue = vars(device)["_tessrun_queue"] = _Queue()
        return queue


def _check_free(work: Work, after: tuple[Job, ...]) -> None:
    """Refuse buffers that a job in flight would race for, unless this work is to follow that job."""
    earlier, pending = set(), list(after)
    while pending:
        if (job := pending.pop()) not in earlier:
            earlier.add(job)
            pending += job._after
    for job, other in _in_flight.items():
        if job in earlier:
            continue
        for role, ours, verb, theirs in (
            ("input", work.input, "writes", other.output),
            ("output", work.output, "writes", other.output),
            ("output", work.output, "reads", other.input),
        ):
            if ours.overlaps(theirs):
                raise DeviceError(
                    f"{role} ({ours.nbytes} bytes at {ours.address:#x}) is in flight: a job of {other.name} "
                    f"{verb} it and has not retired. Wait for that job, or submit with after=[job]."
                )


def _drain(queue: _Queue) -> None:
    with _lock:  # `submit` holds it until the first job is in the queue
        job = next(iter(queue.waiting), None)
    while job:
        _perform(job)
        with _lock:
            _retire(queue.waiting.popleft())
            job = next(iter(queue.waiting), None)


def _perform(job: Job) -> None:
    try:
        for earlier in job._after:
            earlier._retired.wait()
        if failed := next((earlier for earlier in job._after if earlier._error), None):
            raise DeviceError(
                f"the job of {job._name} did not run, because the job of {failed._name} before it failed. "
                "Wait for that one to see why."
            ) from failed._error
        _execute(_in_flight[job])
    except BaseException as error:  # it is raised again in whoever waits
        job._error = error


def _retire(job: Job) -> None:
    del _in_flight[job]
    job._after = ()
    job._retired.set()


def _execute(work: Work) -> None:
    """Map, relocate, run and unmap."""
    if work.empty:
        return
    device = work.device
    with (
        _queue_of(device).turn,
        _mapped(device, work.input, writable=False) as input,
        _mapped(device, work.output, writable=True) as output,
    ):
        data = relocated(work.packet, input, output)
        with _mapped(device, Span(ffi.from_buffer(data), len(data)), writable=False) as packet:
            status = device.run(work.program, work.packet.entry, packet, len(data))
    if status:
        meaning = next((text for code, text in MEANINGS.items() if code == status), "its meaning is unknown")
        raise DeviceError(
            f"{work.packet.entry} answered the job of {work.name} with status {status}: {meaning}. "
            "Check the driver's addresses, and that the packet and the firmware are of one build."
        )


@contextlib.contextmanager
def _mapped(device: Device, span: Span, writable: bool) -> Iterator[int]:
    address = device.map(span.address, span.nbytes, writable)
    try:
        yield address
    finally:
        device.unmap(address)
