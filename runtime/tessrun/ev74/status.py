"""The statuses of a native entry and of the model. They continue those of `tessrun.status`."""

import enum


class DeviceStatus(enum.IntEnum):
    """Deployed packages hold these values, so they never change. Zero is success."""

    BAD_HEADER = 32
    BAD_SIZE = 33
    BAD_CONVERSION = 34
    BAD_FLAGS = 35
    BAD_PARAMETER = 36
    BAD_SHAPE = 37
    BAD_STRIDE = 38
    BAD_SPAN = 39
    UNRESOLVED = 40
    BAD_ADDRESS = 41
    ALIASED = 42
    NOT_COMPOSED = 43
    FAULT = 44


MEANINGS = {
    DeviceStatus.BAD_HEADER: "the magic, version or operation is not this entry's",
    DeviceStatus.BAD_SIZE: "the packet's length does not fit its contents",
    DeviceStatus.BAD_CONVERSION: "the operation has no such dtypes or rounding",
    DeviceStatus.BAD_FLAGS: "a flag is unknown, or does not fit the packet",
    DeviceStatus.BAD_PARAMETER: "a numerical parameter is out of range",
    DeviceStatus.BAD_SHAPE: "a rank, extent, padding or element count is wrong",
    DeviceStatus.BAD_STRIDE: "a stride is unaligned, or makes elements overlap",
    DeviceStatus.BAD_SPAN: "a span does not fit the strides, or 32 bits",
    DeviceStatus.UNRESOLVED: "an address slot is still zero",
    DeviceStatus.BAD_ADDRESS: "a buffer is unaligned, or outside the 32-bit address space",
    DeviceStatus.ALIASED: "the output overlaps the input or the packet",
    DeviceStatus.NOT_COMPOSED: "the firmware lacks the entry or the worker",
    DeviceStatus.FAULT: "the device stopped a worker",
}
