"""Make the kernels of a library that was generated for the EV74."""

import functools
from collections.abc import Callable
from typing import Any

from tessrun.contents import Record, spec_from
from tessrun.kernels.tensor import Kernel

from .device import Device, Program
from .kernel import DeviceKernel, Prepared
from .model import Model
from .packet import Packet


def kernels(
    contents: Record, ffi: Any, lib: Any, read_file: Callable[[str], str], device: Device | None
) -> dict[str, Kernel]:
    """The kernels by name, all on `device`, or on one new model."""
    program = Program(contents["name"], ffi, lib)
    chosen = Model() if device is None else device

    def kernel(name: str, record: Record) -> Kernel:
        specs = spec_from(record["input"]), spec_from(record["output"])
        source = functools.partial(read_file, record["source"])
        packet = Packet(bytes.fromhex(record["packet"]))
        return DeviceKernel(
            Prepared(name, *specs, record["route"], source, program, packet, record["worker"]), chosen
        )

    return {name: kernel(name, record) for name, record in contents["kernels"].items()}
