"""The streaming limit: the fastest of a few loops that only read and write a kernel's bytes."""

import functools
from fractions import Fraction
from typing import Any

from tessgen.building import loading
from tessgen.cpu.isa import INSTRUCTION_SETS
from tessgen.emitting.environment import render
from tessgen.pipeline import resolve
from tessrun.arrays.views import Array

from .timing import Contender


def contenders(input_bytes: int, output_bytes: int) -> dict[str, Contender]:
    """A plain and a prefetching loop, and a non-temporal one where there is such a store."""
    isa = INSTRUCTION_SETS[resolve("native")]  # the limit is the machine's, whatever the kernel's target
    width = isa.vector_bytes
    reads, writes = input_bytes // width, output_bytes // width
    # Reads and writes are interleaved as closely as a short loop allows, in whole cache lines.
    small, large = sorted((max(reads, 1), max(writes, 1)))
    ratio = max(Fraction(small, large).limit_denominator(8), Fraction(1, 16))
    step = [count * 64 // width for count in (ratio.numerator, ratio.denominator)]
    step_reads, step_writes = step if reads < writes else reversed(step)
    kinds = ["plain", "prefetching", *(["non_temporal"] if isa.has_non_temporal_stores else [])]
    source = render(
        "tools/bench/streams.c.j2",
        isa_part=isa.template,
        kinds=kinds,
        width=width,
        reads=reads,
        writes=writes,
        step_reads=step_reads,
        step_writes=step_writes,
        steps=min(reads // step_reads, writes // step_writes),
    )
    declarations = "".join(f"void {kind}(const void *, void *);" for kind in kinds)
    ffi, lib = loading.load(loading.Code({"src/streams.c": source}, declarations, isa.platform.flags))

    def bind(kind: str, source: Array, result: Array) -> Any:
        call = functools.partial(getattr(lib, kind), ffi.from_buffer(source), ffi.from_buffer(result))
        vars(call)["library"] = lib  # a function alone does not keep its library loaded
        return call

    return {f"{kind} loop": functools.partial(bind, kind) for kind in kinds}
