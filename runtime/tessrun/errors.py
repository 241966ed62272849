"""The errors that tessgen and its generated packages raise."""

import contextlib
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
