"""The kernel from a camera frame to a tensor."""

from tessgen.cpu.lowering import float_state
from tessgen.cpu.lowering.frame import lower
from tessgen.cpu.render import Generated, Subject, source
from tessgen.emitting.entries import SCENE, SCENE_STRUCTS, TENSOR
from tessrun.frames.placement import CENTERS, FITS


def generate(subject: Subject) -> Generated:
    schedule, frame = lower(subject.request.plan, subject.isa)
    resize, reader = frame.resize, frame.resize.reader
    symbol = subject.symbol_for(SCENE, "_frames")
    # Taps are found in floating point, whatever the pixel arithmetic is.
    checks = [status for status in float_state.ARITHMETIC if status in subject.isa.float_checks]
    kernel = source(
        "cpu/kernels/frame/kernel.c.j2",
        subject,
        schedule,
        schedule.summary,
        frame=frame,
        entries=TENSOR,
        family=SCENE,
        scene_symbol=symbol,
        fits=FITS,
        centers=CENTERS,
        scene_structs=SCENE_STRUCTS,
        statuses=checks,
        float_checks=[status.name for status in checks],
    )
    scene = {
        "entry": f"{symbol}_scene",
        "format": reader.format.name,
        "planes": len(reader.format.planes),
        "workspace_bytes": resize.workspace_bytes,
        "fill": subject.request.fill,
    }
    # A frame with no format can also be a plain tensor.
    families = ((symbol, SCENE),) if reader.format.name else ((subject.symbol, TENSOR), (symbol, SCENE))
    record = {"frame_channels": list(reader.channels), "scene": scene}
    return Generated(schedule.notes, kernel, families, record)
