"""The interface between the runtime and an EV74, real or modelled."""

import abc
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Program:
    """A library's entries and workers, compiled for this CPU."""

    name: str
    ffi: Any
    lib: Any


class Device(abc.ABC):
    """What a driver implements. The runtime never calls two methods of one device at the same time.

    `program` is an opaque token for the code that the model is to run. A driver ignores it, since its
    firmware already holds the entries and workers.
    """

    @abc.abstractmethod
    def probe(self, program: Any) -> Collection[str]:
        """The names of the native entries and the workers that the device has."""

    @abc.abstractmethod
    def map(self, host_address: int, nbytes: int, writable: bool) -> int:
        """Let the device read, or else write, some host memory. Returns its 32-bit device address."""

    @abc.abstractmethod
    def unmap(self, address: int) -> None:
        """End a mapping. What the device wrote is then visible to the host."""

    @abc.abstractmethod
    def run(self, program: Any, entry: str, packet_address: int, packet_bytes: int) -> int:
        """Call a native entry on a mapped packet, and return its status or raise `DeviceError`.

        Either way the job has retired: the device will not touch its buffers again.
        """
