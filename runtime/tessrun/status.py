"""The statuses that a kernel's C entry returns, and the errors that they become in Python."""

import enum

from .errors import BindingError, Error, FloatStateError


class Status(enum.IntEnum):
    """Deployed C programs hold these values, so they never change."""

    OK = 0
    NULL_POINTER = 1
    TOO_SMALL = 2
    MISALIGNED = 3
    ADDRESS_WRAP = 4
    OVERLAP = 5
    BAD_ARGUMENT = 6
    WRONG_SIZE = 7
    FLOAT_ROUNDING = 8
    FLOAT_TRAPS = 9
    FLOAT_FLUSH = 10
    HALF_FORMAT = 11
    OVER_CAPACITY = 12


MEANINGS = {
    Status.OK: "done",
    Status.NULL_POINTER: "a pointer is null",
    Status.TOO_SMALL: "a buffer is smaller than the kernel needs",
    Status.MISALIGNED: "a buffer is not aligned as the kernel needs",
    Status.ADDRESS_WRAP: "a buffer runs past the end of the address space",
    Status.OVERLAP: "the input and the output overlap",
    Status.BAD_ARGUMENT: "a count, an index or a position is out of range",
    Status.WRONG_SIZE: "an MLA buffer is not exactly its size",
    Status.FLOAT_ROUNDING: "this thread does not round to nearest",
    Status.FLOAT_TRAPS: "this thread traps floating-point exceptions",
    Status.FLOAT_FLUSH: "this thread flushes subnormals to zero",
    Status.HALF_FORMAT: "this thread uses the alternative FP16 format, or flushes FP16 subnormals",
    Status.OVER_CAPACITY: "there are more candidates than the capacity; the first were written",
}

_FLOAT_REMEDIES = {
    Status.FLOAT_ROUNDING: "Restore it with fesetround(FE_TONEAREST).",
    Status.FLOAT_TRAPS: "Mask them with fedisableexcept(FE_ALL_EXCEPT).",
    Status.FLOAT_FLUSH: "A library linked with -ffast-math, or torch.set_flush_denormal(True), turns that "
    "on; turn it off, or restore the default with fesetenv(FE_DFL_ENV).",
    Status.HALF_FORMAT: "Clear AHP and FZ16 in FPCR.",
}


def error_for(status: int) -> Error:
    """The error for a status, where nothing more is known of the call."""
    meaning = MEANINGS[Status(status)]
    if remedy := _FLOAT_REMEDIES.get(Status(status)):
        return FloatStateError(f"{meaning}, which would change the result. {remedy}")
    return BindingError(f"{meaning}.")
