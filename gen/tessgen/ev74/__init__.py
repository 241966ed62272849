"""The EV74 target: packets for its native entries, and the model that runs them.

lower     order and merge a plan's loops for the device
codec     write them as a packet, and bind its addresses
workers   which OpenCL worker serves a plan, and its source
control   the block that an entry hands to a worker
generate  workers, entries and the model as one library

Only the names in `__all__` are public.
"""

from tessrun.ev74 import Counters, Device, DeviceKernel, Job, Model, Packet

from .codec import bind, check_inference, encode, encode_relocatable

__all__ = [
    "Counters",
    "Device",
    "DeviceKernel",
    "Job",
    "Model",
    "Packet",
    "bind",
    "check_inference",
    "encode",
    "encode_relocatable",
]
