"""A pack's `detect`: one source that reads several heads, and writes a list."""

from dataclasses import replace

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.lowering import detector as lowering
from tessgen.cpu.lowering.pack import Holders
from tessgen.cpu.render import Source, context
from tessgen.emitting.bundle import Bundle
from tessgen.emitting.entries import DETECT, DETECT_STRUCTS, PACK, SCENE_STRUCTS
from tessgen.planning import describe
from tessgen.planning.detection import Detector
from tessrun.contents.detectors import DetectorRecord
from tessrun.contents.packs import StageRecord
from tessrun.status import Status


def source(
    name: str, detector: Detector, holders: Holders, stage: StageRecord, isa: InstructionSet
) -> Source:
    lowered = lowering.lower(detector, holders, stage)
    heading = f"detect: {describe.detector(detector)}"
    variables = context(lowered.schedule, isa, [heading], (Status.WRONG_SIZE, Status.OVER_CAPACITY))
    variables |= {
        "name": name,
        "detector": detector,
        "family": detector.family,
        "lowered": lowered,
        "maps": lowered.maps,
        "stage": stage,
        "holders": holders,
        "heads": holders.heads,
        "entries": DETECT,
        "source_struct": PACK.structs[0],
        "scene_structs": SCENE_STRUCTS,
        "detect_structs": DETECT_STRUCTS,
    }
    return Source("cpu/kernels/detector/kernel.c.j2", variables)


def added_to(bundle: Bundle, detector: Detector, lowered: lowering.Lowered, stage: StageRecord) -> Bundle:
    """The bundle of a pack, with the detector's entry and its record."""
    names = [head.tensor.name for head in stage.outputs]
    record = DetectorRecord(
        entry=f"{bundle.name}_detect",
        family=detector.family.name,
        size=detector.size,
        iou=detector.iou,
        classes=detector.classes,
        background=detector.family.background,
        names=detector.names,
        is_oriented=detector.is_oriented,
        most_candidates=detector.most_candidates,
        keypoints=detector.keypoints,
        mask_size=list(detector.mask_shape[:2]) if detector.mask_shape else None,
        workspace_bytes=lowered.workspace_bytes,
        kept_bytes=lowered.kept_bytes,
        reach=[
            (names[x.heads["scores"]], detector.greatest_score(x, stage.outputs)) for x in detector.levels
        ],
    )
    entries = DETECT if detector.mask_shape else DETECT.only("_detect")
    return replace(
        bundle,
        contents=bundle.contents | {"detector": record._asdict()},
        pack_entries=bundle.pack_entries | {bundle.name: bundle.pack_entries[bundle.name] + entries},
    )
