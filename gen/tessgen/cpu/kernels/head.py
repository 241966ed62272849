"""The kernel of a head: that of a tensor, and a second source with its selections."""

import functools
from dataclasses import replace

from tessgen.cpu.lowering import float_state
from tessgen.cpu.lowering.head import CHUNK, reader_of
from tessgen.cpu.lowering.tensor import lower
from tessgen.cpu.render import Generated, Subject, source
from tessgen.emitting.entries import SELECTION, TENSOR
from tessgen.planning.describe import counted
from tessrun.specs.storage import alignment
from tessrun.status import Status


def generate(subject: Subject) -> Generated:
    plan = subject.request.plan
    schedule, reader = lower(subject.request, subject.isa), reader_of(plan, subject.isa)
    summary = (
        f"selection from {counted(reader.positions, 'position')} of {counted(reader.channels, 'channel')}"
    )
    # BF16 values are compared with one another and with a threshold, and any of those may be subnormal.
    checks = schedule.float_checks or (*float_state.ARITHMETIC, Status.FLOAT_FLUSH)
    head = functools.partial(
        source,
        subject=subject,
        float_checks=checks,
        statuses=(Status.OVER_CAPACITY,),
        readers=[reader],
        chunk=CHUNK,
        entries=TENSOR,
        selection=SELECTION,
        head_alignment=alignment(plan.input, writes=False),
    )
    decoding = source("cpu/kernels/tensor/kernel.c.j2", subject, schedule, schedule.summary, entries=TENSOR)
    selecting = head(
        "cpu/kernels/head/kernel.c.j2", schedule=replace(schedule, non_temporal=0), summary=summary
    )
    return Generated(
        schedule.notes,
        {subject.path: decoding, f"src/{subject.name}-select.c": selecting},  # no kernel's name has a hyphen
        (TENSOR, SELECTION),
        {"channel_axis": reader.channel_axis},
        joined=head(
            "cpu/kernels/head/joined.c.j2", schedule=schedule, summary=f"{schedule.summary}; {summary}"
        ),
    )
