"""Make a call of a stage: by its one C entry, or on the EV74 kernel by kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

from tessrun.contents.packs import Fill, Step
from tessrun.errors import BindingError, Error
from tessrun.kernels.buffers import Span, address_of, ffi
from tessrun.kernels.entries import Compiled
from tessrun.kernels.tensor import Kernel
from tessrun.status import Status, error_for


def by_kernels(
    kernels: Mapping[str, Kernel],
    steps: Sequence[Step],
    batch: int,
    reads: Sequence[Span],
    writes: Sequence[Span],
    status: int | None,
    fills: Sequence[Fill] = (),
) -> None:
    """Check each step of each sample, and then run them all.

    With the `status` of a C entry that has refused the call, this only finds out why.
    """
    calls = [
        (
            kernels[step.kernel],
            *_part(reads[step.input], sample, batch, step.input_offset),
            *_part(writes[step.output], sample, batch, step.output_offset),
        )
        for step in steps
        for sample in range(batch)
    ]
    _check_apart(reads, writes)
    for kernel, *buffers in calls:
        if refused := kernel._entries.check(*buffers):
            raise _refusal(kernel, buffers, refused)
    if status:
        raise error_for(status)
    for kernel, *buffers in calls:
        if refused := kernel._entries.run(*buffers):
            raise _refusal(kernel, buffers, refused)
    for fill in fills:
        for sample in range(batch):
            start, _ = _part(writes[fill.output], sample, batch, fill.output_offset)
            ffi.memmove(start, bytes(fill.bytes), fill.bytes)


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


def _refusal(kernel: Kernel, buffers: list[Any], status: int) -> Error:
    if status in (Status.MISALIGNED, Status.OVERLAP):
        error = kernel._output.mismatch(*buffers[2:]) or kernel._error(status, *buffers)
        return BindingError(f"{kernel.name}: {error}")
    return error_for(status)


class WholeCall:
    """The C entry of a stage's `pre` or `post`, which runs all its steps."""

    def __init__(self, library: Compiled, package: str, symbol: str) -> None:
        self._entries, self._new = library.entries(symbol), library.ffi.new
        self._lists = [library.ffi.typeof(f"struct {package}_{side}[]") for side in ("source", "target")]

    def __call__(self, reads: list[Span], writes: list[Span], threads: Any) -> int:
        if threads == 1:
            return self._entries.run(reads, len(reads), writes, len(writes))
        sources, targets = self._new(self._lists[0], reads), self._new(self._lists[1], writes)
        return self._entries.call((sources, len(reads), targets, len(writes)), threads)
