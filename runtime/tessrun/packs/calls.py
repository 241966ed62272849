"""Run several kernels as one call: all of them, or none if any check fails."""

from collections.abc import Sequence
from typing import Any

from ..buffers import Span, address_of
from ..errors import BindingError, Error
from ..kernel import Entries, Kernel
from ..status import Status, error_for

Call = tuple[Kernel, Entries, tuple[Any, ...]]  # the arguments are two pointers, each with its size


def run(calls: Sequence[Call], reads: Sequence[Span], writes: Sequence[Span], threads: int) -> None:
    """Check every call, and that no kernel writes what another uses; then make them."""
    if len(calls) > 1:  # one kernel makes all these checks itself
        _check_apart(reads, writes)
        for call in calls:
            if status := call[1].check(*call[2]):
                raise _refusal(call, status)
    for call in calls:
        if status := call[1].on_threads(threads, *call[2]):
            raise _refusal(call, status)


def _check_apart(reads: Sequence[Span], writes: Sequence[Span]) -> None:
    spans = [
        (address_of(pointer), nbytes, written, f"{'result' if written else 'argument'} {index}")
        for written, side in enumerate((reads, writes))
        for index, (pointer, nbytes) in enumerate(side)
    ]
    furthest = [(0, ""), (0, "")]  # the end of any span so far, and of a written one
    for start, nbytes, written, role in sorted(spans):
        end, other = furthest[not written]
        if start < end:
            raise BindingError(
                f"{other} and {role} overlap, and one is written. Give each memory of its own."
            )
        for kind in range(1 + written):
            furthest[kind] = max(furthest[kind], (start + nbytes, role))


def _refusal(call: Call, status: int) -> Error:
    kernel, _, arguments = call
    if status in (Status.MISALIGNED, Status.OVERLAP):
        error = kernel._output.misfit(*arguments[2:]) or kernel._error(status, *arguments)
        return BindingError(f"{kernel.name}: {error}")
    return error_for(status)
