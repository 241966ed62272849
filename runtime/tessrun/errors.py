"""The errors and warnings that tessgen and its generated packages raise, and how they show a value."""

import contextlib
import reprlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any


class Error(Exception):
    """The base of every error that tessgen raises on purpose."""


class AdmissionError(Error, ValueError):
    """A request, spec file or model pack that no kernel can be planned for."""


class BindingError(Error, ValueError):
    """A buffer that does not fit the kernel it was passed to. Nothing was written."""


class FloatStateError(Error):
    """The thread's floating-point state would change the result. Nothing was written."""


class BuildError(Error):
    """A kernel that could not be compiled, or cannot be loaded on this machine."""


class DeviceError(Error):
    """The EV74, or its model, refused a job or found a fault in it."""


class CapacityError(Error):
    """There were more candidates than the capacity. `found` counts them all; `candidates` holds the first."""

    found: int
    candidates: Any


@contextlib.contextmanager
def located(where: object) -> Iterator[None]:
    """Put a place in a file in front of any refusal."""
    try:
        yield
    except AdmissionError as error:
        raise AdmissionError(f"{where}: {error}") from None


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = 80
        self.maxtuple = self.maxlist = 12

    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to print an integer of thousands of digits.
        return repr(x) if x.bit_length() <= 128 else f"an integer of {x.bit_length()} bits"


def brief_repr(value: Any) -> str:
    """A user's value for a message, on one short line."""
    text = " ".join(_Brief().repr(value).split("\n"))
    return text if len(text) <= 160 else f"{text[:157]}..."


class RangeWarning(UserWarning):
    """Numbers that are valid, but that lie outside what the model can take or give."""


def warn_caller(message: str) -> None:
    """Warn at the first line that is not ours."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("tessrun", "tessgen"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RangeWarning, stacklevel=level)
