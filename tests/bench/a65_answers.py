"""The way out in the port model, and how evenly calls share out among the chip's cores. All is modelled."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import tessgen as tg
from bench import a65, families, frames, maps, ports
from support import detectors
from support.detectors import Stored
from tessgen import pipeline
from tessgen.tools.detections import Outputs
from tessgen.tools.verify import detector

PIXELS = 1080 * 1920
TO_A_FRAME = """
static char room[8 * MODEL_MAP_WORKSPACE_BYTES];
const struct tessgen_map map = {{{0, 0, 1920, 1080}, {0, 0, 512, 512}, 0, 0}, 1080, 1920, 0, 0, 0};
"""
DETECTING = """
static char room[8 * WORKSPACE + 32 * 300];
static struct tessgen_detection found[300];
static float keypoints[300 * 64];
const struct model_source source = {in, IN};
const struct tessgen_detect_options options = {.25f, IOU, 300};
const struct tessgen_frame frame = {{{0}}, 1080, 1920, 0};
const struct tessgen_placement place = {{0, 0, 1920, 1080}, {0, 140, 640, 500}, 0, 0};
const struct tessgen_scene scene = {&frame, 1, &place, 1};
size_t count;
"""
A_PART = "room, sizeof room, %s, OUT, part, parts"
DETECT = "model_detect(&source, 1, &options, %s, room, sizeof room, found, keypoints, 0, 300, &count)"


def of_a_map(shape, stored, smoothness=40):
    """How to compile `labels`, or for one channel `to_frame`."""
    values = maps.smooth(np.random.default_rng(0), shape, smoothness)
    project, pack = maps.loaded(detectors.manifest_of([("class_logit", shape)], (512, 512), [stored]))
    bundle, (raw,) = pipeline.generate(project, "a65"), pack.encode_outputs(values)
    setup = TO_A_FRAME.replace("MODEL_MAP_WORKSPACE_BYTES", str(bundle.contents["pack"]["map_bytes"]))
    call = f"model_head_labels_part(0, in, IN, &map, {A_PART % 'out'})"
    if shape[2] == 1:
        call = f"model_head_to_frame_part(0, in, IN, &map, 0, 0, {A_PART % '(float *)out'})"
    return functools.partial(ports.program, raw, 4 * PIXELS, call, bundle.declarations, setup, bundle.files)


def of_a_detector(project, raw, call=DETECT % 0, first=""):
    bundle = pipeline.generate(project, "a65")
    setup = DETECTING.replace("WORKSPACE", str(bundle.contents["detector"]["workspace_bytes"]))
    setup = setup.replace("IOU", str(project.detector.iou)) + first
    files = detector.alone(bundle).files
    return functools.partial(ports.program, raw, 2 * PIXELS, call, bundle.declarations, setup, files)


def of_masks():
    project, _, raw = maps.twenty_objects()
    call = f"model_detect_masks_part(&source, 1, &scene, found, count, {A_PART % '(uint8_t *)out'})"
    return of_a_detector(project, raw, call, f"if ({DETECT % '&scene'} || count != 20) return 3;")


def of_a_family(manifest, detect):
    with tempfile.TemporaryDirectory() as folder:
        project = detectors.project_of(Path(folder), manifest, detect)
    outputs, rng = Outputs(project), np.random.default_rng(1)
    return of_a_detector(project, *outputs.encoded([outputs.objects(rng, 20)], rng))


def of_pre(width, height):
    row, pixels = frames.Row("nv12", width, height), tg.Pixels(format="nv12", matrix="bt601")
    return a65.of_pre(row, pixels, functools.partial(frames.placements, row))[0]


MAPS = {
    "labels from 128x256x19": lambda: of_a_map((128, 256, 19), Stored()),
    "20 masks": of_masks,
    "depth from 518x518": lambda: of_a_map((518, 518, 1), Stored(kind="compact")),
}


def in_thousands(cycles):
    return " | ".join(f"{each / 1e3:,.0f}" for each in cycles)


def answers():
    yield "| call | thousand cycles | clang | worst guess |\n|---|--:|--:|--:|"
    cases = families.cases()
    jobs = MAPS | {name: functools.partial(of_a_family, pack, own or name) for name, pack, own, _ in cases}
    for name, job in jobs.items():
        ours, theirs = (job()(compiler)() for compiler in ("gcc", "clang"))
        cycles = ours.cycles(), theirs.cycles(), ours.worst_cycles()
        yield f"| {name} | {in_thousands(cycles)} |"


def parts():
    """The longest part, in thousands of cycles."""
    yield "| call | whole | 2 parts | 4 | 8 | whole / longest of 8 |\n|---|--:|--:|--:|--:|--:|"
    jobs = {f"`pre`, NV12 {x}x{y}": functools.partial(of_pre, x, y) for x, y in ((1920, 1080), (1280, 720))}
    for name, job in (jobs | MAPS).items():
        traced = job()()
        longest = [max(traced(part, count).cycles() for part in range(count)) for count in (1, 2, 4, 8)]
        yield f"| {name} | {in_thousands(longest)} | {longest[0] / longest[-1]:.1f} |"
