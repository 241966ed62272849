"""The EV74 runtime: what a package generated for that target needs where it is deployed.

packet   the bytes that describe a job, and their relocation
status   what a native entry answers
device   the interface that a driver implements
model    the device that we have: the workers on this CPU, with every access checked
jobs     submission, dependencies and retirement
kernel   a kernel that runs on a device
library  the kernels of a compiled library

Only the names in `__all__` are public.
"""

from .device import Device
from .jobs import Job
from .kernel import DeviceKernel
from .model import Counters, Model
from .packet import Packet

__all__ = ["Counters", "Device", "DeviceKernel", "Job", "Model", "Packet"]
