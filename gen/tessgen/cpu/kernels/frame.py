"""The kernel from a camera frame to a tensor."""

from tessgen.cpu.lowering.frame import lower
from tessgen.cpu.render import Generated, Subject, source
from tessgen.emitting.entries import TENSOR


def generate(subject: Subject) -> Generated:
    schedule, frame = lower(subject.request.plan, subject.isa)
    template = "cpu/kernels/frame/kernel.c.j2"
    kernel = source(template, subject, schedule, schedule.summary, frame=frame, entries=TENSOR)
    record = {"frame_channels": list(frame.source.channels)}
    return Generated(schedule.notes, {subject.path: kernel}, (TENSOR, frame.source.entries), record)
