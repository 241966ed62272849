"""The kernel from one tensor to another."""

from tessgen.cpu.lowering.tensor import lower
from tessgen.cpu.render import Generated, Subject, source
from tessgen.emitting.entries import TENSOR


def generate(subject: Subject) -> Generated:
    request = subject.request
    schedule, entries = lower(request, subject.isa), TENSOR
    if not request.fixed_parameters:
        entries = entries.after(f"uint32_t {request.plan.conversion.factor}_bits, int32_t zero_point")
    kernel = source("cpu/kernels/tensor/kernel.c.j2", subject, schedule, schedule.summary, entries=entries)
    return Generated(schedule.notes, kernel, ((subject.symbol, entries),))
