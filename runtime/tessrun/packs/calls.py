"""Run a call's steps kernel by kernel: all of them, or none if any check fails."""

from collections.abc import Sequence
from typing import Any

from tessrun.contents.packs import Fill, Step
from tessrun.errors import BindingError, Error
from tessrun.kernels.buffers import Span, address_of, ffi
from tessrun.kernels.entries import WORTH_A_THREAD, Call, Compiled, Entries, check_all
from tessrun.kernels.tensor import Kernel
from tessrun.kernels.threads import admit_threads, has_pool, run_on_threads
from tessrun.status import Status, error_for

# With the kernel's entries, and any arguments that they take before the buffers.
Work = tuple[Step, Kernel, Entries, tuple[Any, ...]]


def plain(step: Step, kernel: Kernel) -> Work:
    """A step that calls a kernel's usual entries."""
    return step, kernel, kernel._entries, ()


def run(
    work: Sequence[Work],
    batch: int,
    reads: Sequence[Span],
    writes: Sequence[Span],
    threads: Any = 1,
    fills: Sequence[Fill] = (),
) -> None:
    """Check each step of each sample, and that no kernel writes what another uses; then run them."""
    calls: list[Call] = []
    for step, _, entries, first in work:
        for sample in range(batch):
            source = _part(reads[step.input], sample, batch, step.input_offset)
            result = _part(writes[step.output], sample, batch, step.output_offset)
            calls.append((entries, (*first, *source, *result)))
    if len(calls) > 1 or fills:  # one kernel makes this check itself
        _check_apart(reads, writes)
    if status := run_on_threads(calls, threads):
        failed = next((at for at, call in enumerate(calls) if check_all([call])), 0)
        raise _refusal(work[failed // batch][1], calls[failed][1][-4:], status)
    for fill in fills:
        for sample in range(batch):
            ffi.memmove(
                _part(writes[fill.output], sample, batch, fill.output_offset)[0],
                bytes(fill.bytes),
                fill.bytes,
            )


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


def _refusal(kernel: Kernel, buffers: tuple[Any, ...], status: int) -> Error:
    if status in (Status.MISALIGNED, Status.OVERLAP):
        error = kernel._output.mismatch(*buffers[2:]) or kernel._error(status, *buffers)
        return BindingError(f"{kernel.name}: {error}")
    return error_for(status)


class WholeCall:
    """The C entry of a stage's `pre` or `post`, which runs all its steps."""

    def __init__(self, library: Compiled, package: str, symbol: str, batch: int) -> None:
        self._run, self._batch = getattr(library.lib, symbol), batch
        self._entries = library.entries(symbol) if library.has(f"{symbol}_part") else None
        self._new = library.ffi.new
        self._lists = [library.ffi.typeof(f"struct {package}_{side}[]") for side in ("source", "target")]

    def __call__(self, reads: list[Span], writes: list[Span], threads: Any) -> bool:
        """Whether it did the call. If not, it wrote nothing, and going kernel by kernel will say why."""
        if threads == 1:
            return not self._run(reads, len(reads), writes, len(writes))
        if self._entries is None or not has_pool(self._entries):
            admit_threads(threads)
            is_small = sum(nbytes for _, nbytes in reads + writes) < WORTH_A_THREAD * self._batch
            return is_small and self(reads, writes, 1)
        sources, targets = self._new(self._lists[0], reads), self._new(self._lists[1], writes)
        return not run_on_threads([(self._entries, (sources, len(reads), targets, len(writes)))], threads)
