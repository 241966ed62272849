"""Every kind of kernel in the port model, beside XNNPACK, OpenCV and a plain copy. All of it is modelled.

The columns of the tables:

cycles, clang  for each element, with gcc and with clang, at -O2. `a65_profiles` lists them by instruction
worst guess    with gcc, the worst result when any one of five costs is guessed the other way
copy           only loading and storing all the bytes of both sides
XNNPACK        Debian's arm64 build, converting as many contiguous elements, with no repacking
OpenCV         Debian's arm64 build, only converting and resizing
read, written  bytes over the size of that side. These matter because the MLA's buffers may be uncached
partial lines  the share of visits to an output cache line that leave it partly written
stack          bytes of stack traffic for each element

The tables of whole calls give millions of cycles, and megabytes.
"""

import functools
import math
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np

import tessgen as tg
from bench import detection, frames, ports
from bench.calls import yolo_manifest
from bench.workloads import DEQUANTIZE, QUANTIZE
from support.manifests import written
from support.requests import pixel_plan, plan_of
from tessgen import pipeline, reference
from tessgen.reading import project
from tessgen.tools.bench.timing import usual_input
from tessgen.tools.verify import detector

XNNPACK = {
    ("float32", "int8"): ("f32_qs8", "1 / 255.12459f, -128, -128, 127"),
    ("int8", "float32"): ("qs8_f32", "0.074f, -66"),
}
HEADING = """\
| row | cycles | clang | worst guess | copy | XNNPACK | read | written | partial lines | stack |
|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|"""


def with_libraries(*names):
    root = os.environ["TESSGEN_ARM_ROOT"]
    found = [next(Path(root, "usr/lib/aarch64-linux-gnu").glob(f"lib{name}.so*")) for name in names]
    return "-idirafter", f"{root}/usr/include", *found, "-Wl,--allow-shlib-undefined"


def of_kernel(plan, compiler="gcc", call="tessgen_kernel(in, IN, out, OUT)", source=None, output_bytes=None):
    bundle = pipeline.generate(project.Project.of("tessgen", {"kernel": plan}), "a65")
    source = usual_input(plan) if source is None else source
    return ports.trace(
        source, output_bytes or plan.output.nbytes, call, bundle.declarations, "", bundle.files, compiler
    )


def of_xnnpack(plan):
    """Its conversion of as many contiguous elements, without the repacking that a tiled row would need."""
    if (plan.input.dtype, plan.output.dtype) not in XNNPACK:
        return None
    (kind, numbers), count = XNNPACK[plan.input.dtype, plan.output.dtype], math.prod(plan.output.shape)
    setup = (
        "xnn_operator_t op; if (xnn_initialize(NULL) "
        f"|| xnn_create_convert_nc_{kind}(1, 1, 1, {numbers}, 0, &op) "
        f"|| xnn_setup_convert_nc_{kind}(op, {count}, in, out, NULL)) return 3;"
    )
    call, header = "xnn_run_operator(op, NULL)", "#include <xnnpack.h>"
    return ports.trace(
        usual_input(plan), plan.output.nbytes, call, header, setup, flags=with_libraries("XNNPACK")
    )


def copy_cycles(input_bytes, output_bytes):
    """Of only loading and storing so many bytes."""
    return input_bytes / ports.USUAL.load_bytes + output_bytes / 16


def figures(traced, count, input_bytes, output_bytes, peer=None):
    """A row of the table. `traced` takes a compiler's name."""
    ours = traced("gcc")
    assert not ours.reread, "a kernel read its output"
    cycles = (
        ours.cycles(),
        traced("clang").cycles(),
        ours.worst_cycles(),
        copy_cycles(input_bytes, output_bytes),
    )
    return (
        *(each / count for each in cycles),
        peer and peer.cycles() / count,
        ours.read / input_bytes,
        ours.written / output_bytes,
        ours.partial_lines / ours.lines,
        ours.stack / count,
    )


def line(name, numbers):
    cells = (
        "" if each is None else format(each, ".0%" if at == 7 else ".2f") for at, each in enumerate(numbers)
    )
    return f"| {name} | {' | '.join(cells)} |"


def of_plan(plan):
    sizes = math.prod(plan.output.shape), plan.input.nbytes, plan.output.nbytes
    return figures(lambda compiler: of_kernel(plan, compiler), *sizes, of_xnnpack(plan))


def tensors(rows):
    yield HEADING
    found = []
    for row in rows:
        found.append(of_plan(row.plan))
        yield line(row.name, found[-1])
    yield line(
        "**geometric mean**",
        [*map(statistics.geometric_mean, list(zip(*found, strict=True))[:4]), *[None] * 5],
    )


def profiles(rows):
    """Where the cycles of each row go, for each element."""
    for row in rows:
        count, trace = math.prod(row.plan.output.shape), of_kernel(row.plan)
        yield f"- {row.name}: " + ", ".join(
            f"{name} {each / count:.2f}" for name, each in trace.profile()[:10]
        )


IMAGE, IMAGENET = (1, 224, 224, 3), tg.Pixels(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375))
PIXELS = {
    "BGR pixels": pixel_plan(
        tg.PixelQuant(*QUANTIZE, pixels=tg.Pixels(channel_order=(2, 1, 0))),
        (1, 640, 640, 3),
        tg.MlaTiled((32, 128, 3)),
    ),
    "ImageNet pixels": pixel_plan(
        tg.PixelQuant(53.6, -14, pixels=IMAGENET), IMAGE, tg.MlaTiled((32, 224, 3))
    ),
    "BF16 pixels": pixel_plan(tg.PixelCast(), (1, 640, 640, 3), tg.MlaTiled((640, 32, 3))),
}


def selections():
    """Each one's name, plan, input, call and output bytes."""
    for name, shape, layout, group in (
        ("argmax in groups of 18", (1, 50, 50, 288), None, 18),
        ("argmax over 21 blocked channels", (1, 128, 128, 21), tg.MlaCBlocked((16, 128, 21)), 21),
    ):
        plan = plan_of(tg.SelectDequant(*DEQUANTIZE), shape, "int8", "float32", layout)
        call = f"tessgen_kernel_argmax(in, IN, {group}, (int32_t *)out, OUT)"
        yield name, plan, usual_input(plan), call, 4 * math.prod(shape) // group
    scores = np.random.default_rng(0).uniform(0, 0.01, (1, 80, 80, 80)).astype(np.float32)
    scores.reshape(-1)[::10_001] = 0.9
    for name, op, codes, tile in (
        (
            "INT8 candidates",
            tg.SelectDequant(1 / 255, -128),
            reference.quantize(scores, 255, -128),
            (1, 80, 80),
        ),
        ("BF16 candidates", tg.SelectCast(), reference.cast(scores), (16, 4, 80)),
    ):
        layout = tg.MlaCBlocked(tile)
        plan = plan_of(op, scores.shape, name.split()[0].lower().replace("bf", "bfloat"), "float32", layout)
        arrays = "(int64_t *)out, (int32_t *)(out + 416), (float *)(out + 624), 52, &(size_t){0}"
        yield (
            name,
            plan,
            reference.tile(codes, layout),
            f"tessgen_kernel_select(&(struct tessgen_kernel_query){{0.25f, 0, 80, 0, 80}}, in, IN, {arrays})",
            832,
        )


def others():
    yield HEADING
    for name, plan in PIXELS.items():
        yield line(name, of_plan(plan))
    for name, plan, source, call, nbytes in selections():
        traced = functools.partial(of_kernel, plan, call=call, source=source, output_bytes=nbytes)
        yield line(name, figures(traced, math.prod(plan.output.shape), source.nbytes, nbytes))


SCENE = """
static char room[8 * WORKSPACE];
const struct tessgen_frame frame = {
    {{in, PITCH * H, PITCH}, {in + W * H, W * H / 2, W}, {0, 0, 0}}, H, W, 0,
};
const struct tessgen_scene scene = {&frame, 1, places, sizeof places / sizeof *places, 0, {114, 114, 114}, 0};
const struct net_source source = {&scene, sizeof scene};
const struct net_target workspace = {room, sizeof room}, target = {out, OUT};
"""
OPENCV = """
#include <opencv2/imgproc.hpp>

static int by_opencv(char *in, char *out)
{
    static cv::Mat rgb;
    cv::setNumThreads(0);
    cv::cvtColor(cv::Mat(H * 3 / 2, W, CV_8UC1, in), rgb, cv::COLOR_YUV2RGB_NV12);
    for (const tessgen_placement &place : places) {
        const tessgen_rectangle from = place.source, to = place.target;
        cv::Mat small(to.bottom - to.top, to.right - to.left, CV_8UC3, out);
        const cv::Mat crop = rgb(cv::Range(from.top, from.bottom), cv::Range(from.left, from.right));
        if (small.size() != rgb.size())
            cv::resize(crop, small, small.size());
    }
    return 0;
}
"""


def braced(values):
    return "{" + ", ".join(map(str, values)) + "}"


def of_pre(row, pixels, placements):
    """How to compile `pre`. `placements` takes the pack. Also gives the C that describes the frame."""
    manifest = frames.classifier_manifest(row.crops) if row.crops else yolo_manifest()
    with tempfile.TemporaryDirectory() as folder:
        read = project.read(written(Path(folder), manifest), "net", project.Options(pixels=pixels))
    bundle, model = pipeline.generate(read, "a65"), frames.pack(row.crops, pixels)
    places = (braced([braced(x.source), braced(x.target), 0, x.sample]) for x in placements(model))
    depth = 1 if row.format == "nv12" else 3
    header = f"{bundle.declarations}\nenum {{ H = {row.height}, W = {row.width}, PITCH = {depth} * W }};\n"
    header += f"static const struct tessgen_placement places[] = {braced(places)};\n"
    setup = SCENE.replace("WORKSPACE", str(bundle.contents["pack"]["stages"][0]["workspace_bytes"]))
    given = np.random.default_rng(0).integers(0, 256, row.shape, np.uint8), *model.mla_input_bytes
    call = "net_pre_scenes_part(&workspace, &source, 1, &target, 1, part, parts)"
    return functools.partial(ports.program, *given, call, header, setup, bundle.files), given, header


def of_frame(row):
    """How to trace our `pre`, and OpenCV's converting and resizing alone."""
    pixels = tg.Pixels(format="nv12", matrix="bt601")
    ours, given, header = of_pre(row, pixels, functools.partial(frames.placements, row))
    include = f"-I{os.environ['TESSGEN_ARM_ROOT']}/usr/include/opencv4"
    flags = include, *with_libraries("opencv_imgproc", "opencv_core")
    return ours, ports.trace(*given, "by_opencv(in, out)", header + OPENCV, compiler="g++", flags=flags)


def filters(rows):
    yield "| source | to | filter | Mcycles | clang | worst guess |\n|---|---|---|--:|--:|--:|"
    for row in rows:
        traced, *_ = of_pre(row.frame, row.pixels, lambda model, row=row: [row.place(model)])
        ours = traced()()
        cycles = ours.cycles(), traced("clang")().cycles(), ours.worst_cycles()
        yield f"| {' | '.join([*row.cells, *(f'{each / 1e6:.2f}' for each in cycles)])} |"


def of_detector(masks):
    read = detection.yolov8s(masks)
    bundle, raw = pipeline.generate(read, "a65"), detection.scene(read)
    setup = f"static char room[{bundle.contents['detector']['workspace_bytes']} + 24 * 300]; size_t count;"
    setup += "const struct model_source source = {in, IN};"
    setup += "const struct tessgen_detect_options options = {.25f, .45f, 300};"
    arrays = "(struct tessgen_detection *)out, 0, (uint8_t *)out + 64 * 300, 300, &count"
    call = f"model_detect(&source, 1, &options, 0, room, sizeof room, {arrays})"
    files = detector.alone(bundle).files
    return functools.partial(
        ports.program, raw, 300 * (64 + 160 * 160), call, bundle.declarations, setup, files
    ), None


def calls(rows):
    yield "| call | Mcycles | clang | worst guess | OpenCV | MB read | written | partial lines | MB stack |"
    yield "|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    jobs = {row.name: functools.partial(of_frame, row) for row in rows if row.format == "nv12"}
    jobs |= {
        "`detect`, YOLOv8s": lambda: of_detector(None),
        "the same with 20 masks": lambda: of_detector((160, 160, 32)),
    }
    for name, job in jobs.items():
        traced, theirs = job()
        ours = traced()()
        cycles = ours.cycles(), traced("clang")().cycles(), ours.worst_cycles(), theirs and theirs.cycles()
        cells = [f"{each / 1e6:.2f}" if each else "" for each in (*cycles, ours.read, ours.written)]
        cells += f"{ours.partial_lines / ours.lines:.0%}", f"{ours.stack / 1e6:.2f}"
        yield f"| {name} | {' | '.join(cells)} |"
