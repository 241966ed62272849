"""`detect` in C, on each target: whole arrays against the reference, between guard pages."""

import numpy as np
import pytest

import tessgen as tg
from support import detectors
from support.exactness import QUICK
from support.paths import REAL_PACKS
from support.tools import CPU_TARGETS, compiler_for, need_target
from tessgen import pipeline
from tessgen.reading import project
from tessgen.reading.packs.boundary import Options
from tessgen.tools.detections import Outputs
from tessgen.tools.verify import detector
from tessgen.tools.verify.runner import PACK, Linked, Runner
from tessrun.status import Status

slow = pytest.mark.slow
MAIN_CASES = *list(detectors.CASES)[:3], "oriented", "yunet"
QUICK_CASES = MAIN_CASES[0], MAIN_CASES[-1]
# Whatever a compiler may do unasked: on x86-64 too, it may fuse products with sums.
FUSING = ("-O3", "-ffp-contract=fast", "-Wall", "-Wextra", "-Werror")


def detector_runner(read, target, flags=QUICK, compiler=None):
    """Only the detector's source, which stands alone."""
    need_target(target)
    return Runner(detector.alone(pipeline.generate(read, target)), flags, compiler)


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[] if name in QUICK_CASES else slow) for name in detectors.CASES]
)
def test_it_equals_the_reference(case, target, tmp_path):
    read = detectors.project_of(tmp_path, *detectors.CASES[case]())
    with detector_runner(read, target) as runner:
        detector.verify(runner, read)
        outputs, rng = Outputs(read), np.random.default_rng(5)
        buffers = outputs.encoded([outputs.objects(rng, 9) for _ in range(outputs.batch)], rng)
        for spare in (0, -1, -10_000):  # just room, and too little
            assert detector.try_call(runner, outputs, buffers, spare=spare) > 2
        for byte in (0x00, 0x7F, 0x80, 0xFF):  # all tie, and in BF16 are huge or NaN
            detector.try_call(
                runner, outputs, [np.full_like(each, byte) for each in buffers], threshold=0, limit=9
            )


@slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_the_parts_of_masks_write_each_pixel_once_or_refuse(target, tmp_path):
    read = detectors.project_of(tmp_path, detectors.yolo(masks=(16, 24, 32)), "yolov8")
    outputs, rng = Outputs(read), np.random.default_rng(1)
    buffers = outputs.encoded([outputs.objects(rng, 5)], rng)
    place = tg.Placement((481, 641), (0, 0, 641, 481), (0, 0, 96, 64))
    found = detector._rows(outputs, buffers, 0, [place], {"iou": 0.7})[0]
    crops = outputs.crops(buffers, [(each["anchor"], each["box"], place) for each in found])
    expected = np.concatenate([crop.ravel() for crop in crops])
    sources = Linked(np.uint64([(0, buffers[0].nbytes)]), {0: buffers[0]})
    given = sources, 1, detector._scene_struct([place], False), found, len(found)
    with detector_runner(read, target) as runner:

        def call(part, parts, short=0, status=Status.OK):
            room = np.zeros(parts * runner.contents["detector"]["workspace_bytes"] - short, np.uint8)
            own = room, room.nbytes, np.full(expected.size, 7, np.uint8), expected.size, part, parts
            return runner.call(PACK, "_detect_masks_part", True, *given, *own, status=status)[1]

        made = np.array([call(part, 8) for part in range(8)])
        assert (call(2, 2, status=Status.BAD_ARGUMENT) == 7).all()
        assert (call(0, 3, 1, Status.TOO_SMALL) == 7).all()
    assert ((made != 7).sum(0) == 1).all() and np.array_equal(made.min(0), expected)
    assert (made != 7).mean(1).max() < 0.15


@slow
@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("name", ["gcc", "clang"])
@pytest.mark.parametrize("case", [*MAIN_CASES, "yolov5", "retinaface", "detr"])
def test_no_compiler_changes_a_bit(case, name, target, tmp_path):
    read = detectors.project_of(tmp_path, *detectors.CASES[case]())
    compiler = compiler_for(name, target)
    flags = (*FUSING, "-mfma") if target == "avx2" else FUSING
    with detector_runner(read, target, flags, compiler) as runner:
        detector.verify(runner, read, seed=1)


@slow
@pytest.mark.parametrize("case", [*MAIN_CASES, "yolov8, mixed", "class-major", "padded points, 33 bins"])
def test_under_the_sanitizers(case, tmp_path):
    read = detectors.project_of(tmp_path, *detectors.CASES[case]())
    flags = "-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
    with detector_runner(read, pipeline.resolve("native"), flags) as runner:
        detector.verify(runner, read)


FAMILIES = {
    "yolo_v8s": "yolov8",
    "yolov8n_bf16": "yolov8",
    "ssd_mobilenet_v2_w8a8": "ssd",
    "made/yolov8_pose": "yolov8",
}


@slow
@pytest.mark.skipif(not REAL_PACKS, reason="needs the vendor's manifests")
@pytest.mark.parametrize("target", ["avx2", "a65"])
@pytest.mark.parametrize("name", FAMILIES)
def test_real_packs_need_only_their_family(name, target):
    read = project.read(
        REAL_PACKS[0].parent / f"{name}_mpk.json", "model", Options(detect=tg.Detect(FAMILIES[name]))
    )
    with detector_runner(read, target) as runner:
        detector.verify(runner, read)
