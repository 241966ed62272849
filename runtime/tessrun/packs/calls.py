"""Run several kernels as one call: all of them, or none if any check fails."""

from collections.abc import Sequence
from typing import Any

from tessrun.contents.packs import Step
from tessrun.errors import BindingError, Error
from tessrun.kernels.buffers import Span, address_of
from tessrun.kernels.entries import Entries
from tessrun.kernels.tensor import Kernel
from tessrun.status import Status, error_for

Work = tuple[Step, Kernel, Entries]
_Call = tuple[Kernel, Entries, tuple[Any, ...]]  # the arguments are two pointers, each with its size


def run(
    work: Sequence[Work], batch: int, reads: Sequence[Span], writes: Sequence[Span], threads: int
) -> None:
    """Check each step of each sample, and that no kernel writes what another uses; then run them."""
    calls: list[_Call] = []
    for step, kernel, entries in work:
        for sample in range(batch):
            source = _part(reads[step.input], sample, batch, step.input_offset)
            result = _part(writes[step.output], sample, batch, step.output_offset)
            calls.append((kernel, entries, (*source, *result)))
    if len(calls) > 1:  # one kernel makes all these checks itself
        _check_apart(reads, writes)
        for call in calls:
            if status := call[1].check(*call[2]):
                raise _refusal(call, status)
    for call in calls:
        if status := call[1].on_threads(threads, *call[2]):
            raise _refusal(call, status)


def _part(span: Span, sample: int, batch: int, offset: int) -> Span:
    """One sample of a buffer, from `offset` on."""
    size = span[1] // batch
    return span[0] + (sample * size + offset), size - offset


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


def _refusal(call: _Call, status: int) -> Error:
    kernel, _, arguments = call
    if status in (Status.MISALIGNED, Status.OVERLAP):
        error = kernel._output.mismatch(*arguments[2:]) or kernel._error(status, *arguments)
        return BindingError(f"{kernel.name}: {error}")
    return error_for(status)
