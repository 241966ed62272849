"""The kernel of a head outside a pack: that of a tensor, with selections."""

import math
from dataclasses import replace

from tessgen.cpu.lowering import head, tensor
from tessgen.cpu.render import Generated, Subject, source
from tessgen.emitting.entries import SELECTION, TENSOR
from tessgen.planning.conversions import DEQUANTIZE
from tessgen.planning.describe import counted
from tessgen.planning.plan import dequantized
from tessrun.contents import Record
from tessrun.status import Status


def generate(subject: Subject) -> Generated:
    plan, selector = subject.request.plan, subject.symbol_for(SELECTION, "_head")
    decoding, heads = tensor.lower(subject.request, subject.isa), head.lower([("", plan, 1)], subject.isa)
    positions, channels = (int(heads.table.constants[name]) for name in ("positions", "channels"))
    kernel = source(
        "cpu/kernels/head/kernel.c.j2",
        subject,
        replace(decoding, float_checks=heads.schedule.float_checks),
        f"{decoding.summary}; selection from {counted(positions, 'position')} of "
        f"{counted(channels, 'channel')}",
        entries=TENSOR,
        checks_floats=bool(decoding.float_checks),
        statuses=[Status.OVER_CAPACITY],
        heads=heads,
        selection=SELECTION,
        selector=selector,
    )
    record: Record = {"channel_axis": head.channel_axis(plan), "selector": selector}
    if plan.conversion == DEQUANTIZE and math.isfinite(greatest := dequantized(plan.parameters, [127])[0]):
        record["greatest"] = float(greatest)
    return Generated(decoding.notes, kernel, ((subject.symbol, TENSOR), (selector, SELECTION)), record)
