"""A pack's `detect`: one source that reads several heads, and writes a list."""

from collections.abc import Mapping
from dataclasses import replace

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.lowering import detector as lowering
from tessgen.cpu.render import Source, context
from tessgen.emitting.bundle import Bundle
from tessgen.emitting.entries import DETECT, DETECT_STRUCTS, PACK, SCENE_STRUCTS
from tessgen.planning import describe
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Request
from tessrun.contents.detectors import DetectorRecord
from tessrun.contents.packs import StageRecord
from tessrun.status import Status

_PATH = "src/pack-detect.c"  # no kernel's own name has a hyphen


def generate(
    bundle: Bundle,
    detector: Detector,
    stage: StageRecord,
    requests: Mapping[str, Request],
    isa: InstructionSet,
) -> Bundle:
    """Add the detector's source, its entry and its record to the bundle of a pack."""
    name, lowered = bundle.name, lowering.lower(detector, stage, requests, isa)
    heading = f"{name}: detect, from the MLA's bytes to boxes", describe.detector(detector)
    variables = context(lowered.schedule, isa, heading, (Status.WRONG_SIZE, Status.OVER_CAPACITY))
    variables |= {
        "name": name,
        "detector": detector,
        "family": detector.family,
        "lowered": lowered,
        "stage": stage,
        "readers": [each.reader for each in lowered.forms],
        "kept_bytes": lowering.KEPT_BYTES,
        "entries": DETECT,
        "source_struct": PACK.structs[0],
        "scene_structs": SCENE_STRUCTS,
        "detect_structs": DETECT_STRUCTS,
    }
    record = DetectorRecord(
        entry=f"{name}_detect",
        family=detector.family.name,
        size=detector.size,
        iou=detector.iou,
        classes=detector.classes,
        most_candidates=detector.most_candidates,
        keypoints=detector.keypoints,
        mask_size=list(detector.mask_shape[:2]) if detector.mask_shape else None,
        workspace_bytes=lowered.workspace_bytes,
        kept_bytes=lowering.KEPT_BYTES,
        scores=[(level.heads["scores"], level.activation) for level in detector.levels],
    )
    return replace(
        bundle,
        files=bundle.files | {_PATH: Source("cpu/kernels/detector/kernel.c.j2", variables).text()},
        declarations=f"{bundle.declarations}{DETECT_STRUCTS}\n{DETECT.declarations(name)}",
        # A runtime that reads only format 1 cannot detect.
        contents=bundle.contents | {"format": 2, "detector": record._asdict()},
        sources=bundle.sources | {"detect": [_PATH]},
    )
