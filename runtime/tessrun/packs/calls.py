"""Run several kernels as one call: all of them, or none if any check fails."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..buffers import Pointer, address_of
from ..errors import BindingError
from ..kernel import Entries
from ..status import error_for


class Span(NamedTuple):
    """A caller's buffer: where it is, how much of it is used, and its name in errors."""

    pointer: Pointer
    nbytes: int
    role: str


class Call(NamedTuple):
    entries: Entries
    arguments: tuple[Any, ...]


def run(calls: Sequence[Call], reads: Sequence[Span], writes: Sequence[Span], threads: int) -> None:
    """Check every call, and that no kernel writes what another uses; then make them."""
    spans = [
        (address_of(span.pointer), span, written)
        for written, side in enumerate((reads, writes))
        for span in side
    ]
    furthest: list[tuple[int, str]] = [(0, ""), (0, "")]  # the end of any span so far, and of a written one
    for start, span, written in sorted(spans, key=lambda entry: entry[0]):
        end, other = furthest[not written]
        if start < end:
            raise BindingError(
                f"{other} and {span.role} overlap, and one of them is written. Give each memory of its own."
            )
        for kind in range(1 + written):
            furthest[kind] = max(furthest[kind], (start + span.nbytes, span.role))
    for entries, arguments in calls:
        if status := entries.check(*arguments):
            raise error_for(status)
    for entries, arguments in calls:
        if status := entries.on_threads(threads, *arguments):
            raise error_for(status)
