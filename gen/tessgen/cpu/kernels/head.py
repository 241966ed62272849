"""The kernel of a head: that of a tensor, and a second source with its selections."""

from dataclasses import replace

from tessgen.cpu.lowering.head import CHUNK, selection_of
from tessgen.cpu.render import Generated, Subject, source
from tessgen.emitting.entries import SELECTION
from tessgen.planning.describe import counted
from tessrun.specs.storage import alignment
from tessrun.status import Status

from . import tensor


def generate(subject: Subject) -> Generated:
    plain, plan = tensor.generate(subject), subject.request.plan
    schedule, selection = plain.sources[subject.path].context["schedule"], selection_of(plan)
    checks = Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS, Status.FLOAT_FLUSH
    positions, channels = counted(selection.positions, "position"), counted(selection.channels, "channel")
    selecting = source(
        "cpu/kernels/head/kernel.c.j2",
        subject,
        replace(schedule, non_temporal=0, prefetch=0, float_checks=schedule.float_checks or checks),
        f"selection from {positions} of {channels}",
        Status.OVER_CAPACITY,
        selection=selection,
        selection_entries=SELECTION,
        chunk=CHUNK,
        groups=subject.isa.groups,
        vectors=subject.isa.unroll > 1,
        alignments={"in": size} if (size := alignment(plan.input, writes=False)) > 1 else {},
    )
    # No kernel's own name has a hyphen.
    sources = plain.sources | {f"src/{subject.name}-select.c": selecting}
    return Generated(
        plain.notes, sources, (*plain.entries, SELECTION), {"channel_axis": selection.channel_axis}
    )
