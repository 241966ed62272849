"""The emitted source: how it reads, and that it holds under other people's compilers and flags."""

import os
import re

import pytest

import tessgen as tg
from support import detectors, manifests
from support.commands import run, tessgen
from support.exactness import assert_exact
from support.paths import EXAMPLES, ROOT
from support.requests import (
    bundle_of,
    permuted,
    pixel_plan,
    plan_of,
    quanttess,
    random_heads,
    random_plan,
    schedule_of,
    varied_frames,
)
from support.tools import CPU_TARGETS, PLATFORMS, compiler_for
from tessgen import pipeline
from tessgen.building.units import write_files
from tessgen.cpu.lowering import nests
from tessgen.planning.operations import PUBLIC
from tessgen.reading import project

GOLDEN = ROOT / "tests" / "golden"
FRAME, HEAD = (1, 640, 640, 3), (1, 80, 80, 80)
CAMERA = quanttess(FRAME, tg.MlaTiled((32, 128, 3)), op=tg.QuantTess(255.12458585747225, -128))
FORMATS = [
    pixel_plan(tg.PixelQuant(255, -128, pixels=pixels), (1, 64, 96, 3), tg.MlaTiled((32, 96, 3)))
    for pixels in (
        tg.Pixels(format="nv12"),
        tg.Pixels(format="i420", matrix="bt709_full", resize="nearest"),
        tg.Pixels(format="uyvy"),
        tg.Pixels(format="bgra", resize="nearest"),
        tg.Pixels(format="gray"),
        tg.Pixels(format="nv21", resize="torch_bicubic"),
        tg.Pixels(format="bgr", resize="area"),
        tg.Pixels(format="yuyv", resize="cubic"),
    )
]
SCORES = plan_of(
    tg.DetessDequant(0.074, -66),
    HEAD,
    "int8",
    "float32",
    tg.MlaCBlocked((1, 80, 80)),
    permuted(HEAD, "float32", (0, 3, 1, 2)),
)
WARNINGS = ("-Wall", "-Wextra", "-Werror")


BGR = tg.PixelQuant(255.12458585747225, -128, pixels=tg.Pixels(channel_order=(2, 1, 0)))
NV12 = tg.PixelQuant(255.12458585747225, -128, pixels=tg.Pixels(format="nv12"))
CLASSES = plan_of(
    tg.SelectDequant(0.074, -66), (1, 20, 20, 80), "int8", "float32", tg.MlaCBlocked((8, 20, 80))
)
GOLDEN_SOURCES = {
    "camera_a65.c": lambda: tg.emit(CAMERA, "a65"),
    "scores_nchw_avx2.c": lambda: tg.emit(SCORES, "avx2"),
    "walker_portable.c": lambda: tg.emit(
        quanttess((97,), tg.MlaTiled((17,), None, "pad16"), "float16"), "portable"
    ),
    "cast_a65.c": lambda: tg.emit(plan_of(tg.Cast(), (1, 300, 300, 3), "float32", "bfloat16"), "a65"),
    "frame_a65.c": lambda: tg.emit(pixel_plan(BGR, FRAME, CAMERA.output.layout), "a65"),
    "frame_nv12_a65.c": lambda: tg.emit(pixel_plan(NV12, FRAME, CAMERA.output.layout), "a65"),
    "head_a65.c": lambda: bundle_of("net", {"scores": CLASSES}, "a65").files["src/scores.c"],
    "pack_post_a65.c": lambda: example("src/post.c"),
    "pack_heads_a65.h": lambda: example("src/heads.h"),
    "pack_detect_a65.c": lambda: example("src/detect.c"),
    "worker.cl": lambda: tg.emit(plan_of(tg.Dequant(0.074, -66), HEAD, "int8", "float32"), "ev74"),
}


def example(path):
    return pack_sources(EXAMPLES / "detector_mpk.json", "a65", detect=tg.Detect("yolov8"))[path]


def pack_sources(path, target, **options):
    return pipeline.generate(project.read(path, None, project.Options(**options)), target).files


@pytest.mark.parametrize("name", GOLDEN_SOURCES)
def test_golden_sources(name):
    """After a change that is meant, run with TESSGEN_UPDATE_GOLDEN=1 and read the diff."""
    if os.environ.get("TESSGEN_UPDATE_GOLDEN"):
        (GOLDEN / name).write_text(GOLDEN_SOURCES[name]())
    assert GOLDEN_SOURCES[name]() == (GOLDEN / name).read_text()


def varied(count):
    plans = [random_plan(operation, seed, 1500) for operation in PUBLIC for seed in range(700, 700 + count)]
    return [*plans, CAMERA, SCORES, quanttess((0, 3), tg.MlaTiled((3,)))]


def every_kind_of_package(count, target, folder):
    """The files of tensors, frames and heads, and of packs."""
    heads = [*random_heads(count), plan_of(tg.SelectCast(), (5500, 1024), "bfloat16", "float32")]
    plans = {
        f"k{index}": plan for index, plan in enumerate([*varied(count), *varied_frames(), *FORMATS, *heads])
    }
    detecting = (detectors.project_of(folder, *make()) for make in detectors.CASES.values())
    return [
        bundle_of("test", plans, target).files,
        pack_sources(manifests.written(folder, manifests.staged()), target, reverse=True),
        *(pipeline.generate(each, target).files for each in detecting),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_clean_and_exact_with_no_flags_of_ours(name, level, target):
    assert_exact(varied(3), target, (level, *WARNINGS), compiler_for(name, target))


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_clean_and_exact_when_optimized_over_many_requests(name, target):
    assert_exact(varied(14), target, ("-O3", "-Wpedantic", *WARNINGS), compiler_for(name, target))


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_a_source_stands_alone_in_c_and_cpp_and_holds_nothing_unused(target, tmp_path):
    """Unlike gcc, clang reports unused inline functions and macros, though only in the main file."""
    paths = []
    for index, files in enumerate(every_kind_of_package(3, target, tmp_path)):
        write_files(tmp_path / f"p{index}", files)
        paths += [tmp_path / f"p{index}" / name for name in files if name.endswith(".c")]
    clang = *compiler_for("clang", target).command, *PLATFORMS[target].build_flags, "-fsyntax-only"
    assert run(*clang, "-std=c11", "-Wunused-macros", *WARNINGS, *paths).stderr == ""
    assert run(*clang, "-x", "c++", "-std=c++17", *WARNINGS, *paths[::-2]).stderr == ""


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("flag", ["-ffast-math", "-ffinite-math-only"])
def test_fast_math_is_a_compile_error(target, flag):
    command = (
        *compiler_for("gcc", target).command,
        *PLATFORMS[target].flags,
        flag,
        "-E",
        "-x",
        "c",
        "-",
    )
    done = run(*command, input=tg.emit(CAMERA, target), check=False)
    assert done.returncode
    assert "without -ffast-math" in done.stderr


def test_it_opens_by_saying_what_it_is():
    assert tg.emit(CAMERA, "a65").splitlines()[:4] == [
        "/* kernel: QuantTess, float32[1,640,640,3] -> int8 in compact tiles of 32x128x3",
        " * multiplier 255.12459, zero point -128, nearest even",
        " * general traversal: 100 tiles in 1 class, runs of 384 elements",
        " * Generated by tessgen for a65. */",
    ]


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_a_billion_tiles_take_no_more_code_than_a_thousand(target):
    plans = [quanttess((n, n, 33), tg.MlaTiled((8, 5, 17))) for n in (323, 160_003)]
    few, many = (schedule_of(plan, target) for plan in plans)
    assert len(list(nests.moves(many.body))) == len(list(nests.moves(few.body)))
    assert len(many.functions) == len(few.functions)
    sources = [tg.emit(plan, target) for plan in plans]
    assert len(sources[1]) < 1.2 * len(sources[0])
    assert not re.search(r"malloc|alloca|[ \t]\n|\n\n\n", sources[1])


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_lines_are_indented_and_no_wider_than_a_screen(target, tmp_path):
    sources = [text for files in every_kind_of_package(3, target, tmp_path) for text in files.values()]
    assert [line for source in sources for line in source.splitlines() if len(line) > 120] == []
    assert re.findall(r"^ {4}.*[;{,]\n[^\s#}].*", "\n\n".join(sources), re.M) == []


@pytest.mark.parametrize("target", ["portable", "ev74"])
def test_no_line_of_a_package_is_wider_than_a_screen(target, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "none")  # so that only the sources are written
    tessgen(
        "build",
        EXAMPLES / "detector_mpk.json",
        "--target",
        target,
        "-o",
        tmp_path,
        "--name",
        "a_long_model_name",
        *(["--detect", "yolov8"] if target != "ev74" else []),
    )
    paths = [path for path in tmp_path.rglob("*") if path.suffix in (".c", ".h", ".cl")]
    assert len(paths) > 5
    assert [line for path in paths for line in path.read_text().splitlines() if len(line) > 120] == []
