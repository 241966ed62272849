"""The kernel of a head: that of a tensor, and a second source with its selections."""

import math
from dataclasses import replace

from tessgen.cpu.lowering import head, tensor
from tessgen.cpu.render import Generated, Subject, source
from tessgen.emitting.entries import FURTHER_SELECTION, SELECTION, TENSOR
from tessgen.planning.conversions import DEQUANTIZE
from tessgen.planning.describe import counted
from tessgen.planning.plan import dequantized
from tessrun.contents import Record
from tessrun.specs.storage import alignment
from tessrun.status import Status


def generate(subject: Subject) -> Generated:
    plan = subject.request.plan
    decoding = tensor.lower(subject.request, subject.isa)
    selecting, (reader,) = head.lower({"": plan}, subject.isa)
    summary = (
        f"selection from {counted(reader.positions, 'position')} of {counted(reader.channels, 'channel')}"
    )
    further = FURTHER_SELECTION.clear_of(subject.name, subject.neighbours, "_head")
    own = {
        "statuses": [Status.OVER_CAPACITY],
        "readers": [reader],
        "selection": SELECTION,
        "further": further,
        "head_alignment": alignment(plan.input, writes=False),
    }
    sources = {
        subject.path: source(
            "cpu/kernels/tensor/kernel.c.j2", subject, decoding, decoding.summary, entries=TENSOR
        ),
        # No kernel's own name has a hyphen.
        f"src/{subject.name}-select.c": source(
            "cpu/kernels/head/kernel.c.j2", subject, selecting, summary, **own
        ),
    }
    joined = source(
        "cpu/kernels/head/joined.c.j2",
        subject,
        replace(decoding, float_checks=selecting.float_checks),
        f"{decoding.summary}; {summary}",
        entries=TENSOR,
        checks_floats=bool(decoding.float_checks),
        **own,
    )
    record: Record = {"channel_axis": reader.channel_axis, "infix": further.infix}
    if plan.conversion == DEQUANTIZE and math.isfinite(greatest := dequantized(plan.parameters, [127])[0]):
        record["greatest"] = float(greatest)
    return Generated(decoding.notes, sources, (TENSOR, SELECTION, further), record, joined)
