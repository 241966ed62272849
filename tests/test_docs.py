"""The manual's examples run, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
import sys
import tomllib

import numpy as np
import pytest

import tessgen as tg
from support.commands import WITH_TESSGEN, followed, run, tessgen
from support.paths import EXAMPLES, ROOT
from support.tools import need_module, need_program, need_target
from tessgen.building import toolchain
from tessgen.cli import parser
from tessgen.reading.recipes import files
from tessrun import cpu

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def manual(language):
    """The blocks of the pages under docs/. The README's C is an excerpt, and has its own test."""
    return [text for page in PAGES[1:] for each, text in blocks(page) if each == language]


# A listing gives the entries that any kernel of some kind has. All other C is a whole program.
LISTINGS = [text for text in manual("c") if "NAME_" in text]
PROGRAMS = [text for text in manual("c") if text not in LISTINGS]
STRICT = ("-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror")


FIRST_PAGES = "README.md", "tutorial.md"


@pytest.mark.parametrize(
    "page",
    [pytest.param(x, marks=() if x.name in FIRST_PAGES else pytest.mark.slow, id=x.name) for x in PAGES],
)
def test_examples_run(page, tmp_path, monkeypatch):
    """Python blocks, and the tessgen commands of `sh` blocks, in order. `console` blocks are only shown."""
    need_module("ml_dtypes")
    if "import supervision" in page.read_text():
        need_module("supervision")
    if re.search(r"^tessgen (build|verify).*a65", page.read_text(), re.M):
        need_target("a65")
    shutil.copytree(EXAMPLES, tmp_path / "docs" / "examples")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "build")
    namespace = {}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "toml" and "[kernels" not in text:
            assert files.read(tg.Recipe(**tomllib.loads(text))).fit
        elif language == "toml":
            (tmp_path / "example.toml").write_text(text)
            assert tessgen("explain", "example.toml") == 0
        elif language == "sh":
            for line in re.findall(r"^tessgen (.*)", text, re.M):
                assert tessgen(*shlex.split(line, comments=True)) == 0, line
    for name in ("detector", "kernels"):
        sys.modules.pop(name, None)


def build_detector(folder, *options):
    assert tessgen("build", EXAMPLES / "detector_mpk.json", "-o", folder / "build", *options) == 0
    return folder / "build" / "detector"


@pytest.mark.slow
def test_c_programs_run(tmp_path):
    package = build_detector(tmp_path, "--target", "portable")
    build_detector(tmp_path, "--target", "portable", "--name", "decoder", "--format", "nv12")
    build_detector(
        tmp_path, "--target", "portable", "--name", "camera", "--format", "nv12", "--recipe", "yolov8"
    )
    assert PROGRAMS
    for text in PROGRAMS:
        package = package.with_name(re.search(r'#include "(\w+).h"', text)[1])
        sources = f"-I{package / 'include'}", "main.c", *package.glob("src/*.c")
        (tmp_path / "main.c").write_text(text)
        run(*toolchain.find().command, *STRICT, *sources, "-o", "main", cwd=tmp_path)
        run(tmp_path / "main")


def tokens(text):
    return " ".join(re.findall(r"\w+|\S", re.sub(r"/\*.*?\*/", "", text, flags=re.S)))


def test_c_listings_are_in_the_header_word_for_word(tmp_path):
    package = build_detector(tmp_path, "--target", "portable", "--pixels", "--detect", "yolov8")
    declared = tokens("".join(path.read_text() for path in package.glob("include/*.h")))
    assert LISTINGS
    for text in LISTINGS:
        (tmp_path / "listing.c").write_text(f"#include <stddef.h>\n#include <stdint.h>\n{text}")
        run(*toolchain.find().command, *STRICT, "-c", "listing.c", cwd=tmp_path)
        for declaration in re.split(r"\n(?=\w)", text):
            own = declaration.replace("NAME_KERNEL", "detector_images").replace("NAME", "detector")
            assert tokens(own) in declared, declaration


@pytest.mark.slow
def test_the_cmake_project_builds_the_c_program(tmp_path):
    cmake, (project,) = need_program("cmake"), manual("cmake")
    shutil.copy(EXAMPLES / "detector_mpk.json", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(project)
    (tmp_path / "main.c").write_text(PROGRAMS[0])
    folder = run("tessgen", "--cmake-dir", env=WITH_TESSGEN).stdout.strip()
    run(cmake, "-S", tmp_path, "-B", tmp_path / "out", f"-Dtessgen_DIR={folder}", env=WITH_TESSGEN)
    run(cmake, "--build", tmp_path / "out")
    run(tmp_path / "out" / "your_program")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ], anchor


def test_the_readme_shows_real_emitted_neon():
    (shown,) = [text for language, text in blocks(ROOT / "README.md") if language == "c"]
    source = (ROOT / "tests" / "golden" / "camera_a65.c").read_text()
    assert all(line in source for line in shown.splitlines() if line.strip() != "...")


def test_the_references_name_everything_public():
    assert not [
        name
        for name in tg.__all__
        if not re.search(rf"\b{name}\b", (ROOT / "docs" / "python.md").read_text())
    ]
    page = (ROOT / "docs" / "commands.md").read_text()
    for name, command in parser()._subparsers._group_actions[0].choices.items():
        assert f"tessgen {name}" in page
        assert not [flag for flag in re.findall(r"--[\w-]+", command.format_usage()) if flag not in page]


FOUND = "class 17 at (432, 300, 1008, 876): 0.90\n"


@pytest.mark.slow
def test_the_first_example():
    assert run(sys.executable, EXAMPLES / "boxes.py").stdout == FOUND


def test_the_report_that_the_manual_shows(tmp_path, monkeypatch, capsys):
    (_, code), (_, shown) = blocks(ROOT / "docs" / "compare.md")
    shutil.copytree(EXAMPLES, tmp_path / "docs" / "examples")
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    command, _, output = shown.partition("\n")
    assert tessgen(*command.split()[2:]) == 1
    assert capsys.readouterr().out == output


@pytest.mark.slow
def test_the_tutorial_cross_builds_its_cpp(tmp_path):
    if cpu.machine() == "aarch64":
        pytest.skip("these lines are for a workstation of another architecture")
    for name in ("cmake", "aarch64-linux-gnu-g++", "qemu-aarch64"):
        need_program(name)
    shutil.copytree(EXAMPLES, tmp_path / "docs" / "examples")
    run(sys.executable, EXAMPLES / "boxes.py", tmp_path / "dump.bin")
    assert followed(ROOT / "docs" / "tutorial.md", tmp_path).endswith(FOUND)


@pytest.mark.slow
def test_the_examples_pass_mypy_and_bad_calls_do_not(tmp_path):
    need_module("mypy")
    build_detector(tmp_path, "--sources-only", "--format", "nv12", "--recipe", "yolov8", "--reverse")
    assert tessgen("build", EXAMPLES / "kernels.toml", "-o", tmp_path / "build", "--sources-only") == 0
    for page in PAGES:
        code = "".join(text for language, text in blocks(page) if language == "python")
        (tmp_path / f"page_{page.stem.replace('-', '_')}.py").write_text(code)
    (tmp_path / "bad.py").write_text(GOOD + BAD)
    paths = os.pathsep.join(map(str, (ROOT / "gen", ROOT / "runtime", tmp_path / "build")))
    command = (
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        *sorted(tmp_path.glob("*.py")),
        EXAMPLES / "boxes.py",
    )
    report = run(*command, cwd=tmp_path, env=os.environ | {"MYPYPATH": paths}, check=False).stdout
    wrong = {(name, int(line)) for name, line in re.findall(r"(\w+)\.py:(\d+): error", report)}
    first = GOOD.count("\n") + 1
    assert wrong == {("bad", first + number) for number in range(BAD.count("\n"))}, report


GOOD = """\
import detector, numpy as np, tessgen as tg
x, spec = np.zeros(3), tg.TensorSpec((3,), "int8")
place = detector.place((2, 2), "letterbox")
tg.prepare(tg.check_inference(tg.SelectCast(), spec, spec)).argmax(x)
tg.prepare(tg.check_inference(tg.PixelCast(), spec, spec))(x, at=(1, 2), fill="zero")
detector.post(b"", bytearray(), memoryview(b""), out=[x], threads=np.int64(2))
detector.detect(x, threshold=np.float32(0.3), classes=frozenset({1}), limit=np.int32(3))
detector.pre(x, at=(np.int64(1), 2), fill=np.uint8(114))
"""
BAD = """\
detector.pre("text")
detector.pre(3)
detector.pre(x, at="x")
detector.pre(x, place=(1080, 1920))
detector.detect(x, place=place).box
detector.detect(x, 0.25)
detector.head(0).candidates(x)
tg.prepare(tg.check_inference(tg.Cast(), spec, spec)).argmax(x)
tg.prepare(tg.check_inference(tg.Cast(), spec, spec))(x, at=(1, 2))
tg.quant([1.0], 2)
"""


@pytest.mark.slow
def test_from_nv12_to_boxes_in_python_and_cpp(tmp_path):
    assert run(sys.executable, EXAMPLES / "boxes.py", tmp_path / "dump.bin").stdout == FOUND
    package = build_detector(tmp_path, "--target", "portable", "--format", "nv12", "--recipe", "yolov8")
    sources = f"-I{package / 'include'}", EXAMPLES / "boxes.cpp", *package.glob("src/*.c")
    run(need_program("g++"), "-std=c++17", *STRICT[1:], *sources, "-o", tmp_path / "boxes")
    assert run(tmp_path / "boxes", tmp_path / "dump.bin").stdout == FOUND


@pytest.mark.slow
def test_onnx_runtime_in_the_place_of_the_mla(monkeypatch):
    need_module("onnxruntime")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    assert (
        run(sys.executable, EXAMPLES / "without_a_board.py").stdout
        == "boxes: [[816.0, 300.0, 1200.0, 684.0]]\n"
    )


@pytest.mark.slow
def test_the_kites_are_found_and_the_picture_shows_them(tmp_path, monkeypatch):
    need_module("PIL")
    monkeypatch.setattr(sys, "argv", ["kites.py", str(tmp_path / "kites.png")])
    example = runpy.run_path(str(EXAMPLES / "kites.py"))
    found, corners = example["found"], np.array(list(example["KITES"].values()))
    assert sorted(found.classes) == [0, 1, 2] and (tmp_path / "kites.png").exists()
    assert np.abs(found.boxes - np.hstack([corners.min(1), corners.max(1)])[found.classes]).max() < 15
    for label, mask in zip(found.classes, found.masks, strict=True):
        drawn = need_module("PIL.Image").new("1", mask.shape[::-1])
        need_module("PIL.ImageDraw").Draw(drawn).polygon(corners[label].ravel().tolist(), 1)
        assert (mask & drawn).sum() > 0.95 * (mask | drawn).sum()
    path = ROOT / "docs" / "images" / "kites.svg"
    if os.environ.get("TESSGEN_UPDATE_GOLDEN"):
        path.write_text(kites_svg(example))
    assert path.read_text() == kites_svg(example)


def kites_svg(example):
    """What the example draws, as text that can be committed."""
    found = example["found"]
    shapes = [f'<rect width="1920" height="1080" fill="rgb{example["SKY"]}"/>']
    for colour, corners in example["KITES"].items():
        shapes.append(f'<polygon points="{" ".join(f"{x},{y}" for x, y in corners)}" fill="rgb{colour}"/>')
    for box, label, mask, points in zip(
        found.boxes.round(), found.classes, found.masks, found.keypoints.round(), strict=True
    ):
        rows = np.flatnonzero(mask.any(axis=1))[::4]  # a kite is convex, so each row is one run
        lefts = mask[rows].argmax(axis=1)
        outline = zip([*lefts, *(lefts + mask[rows].sum(axis=1))[::-1]], [*rows, *rows[::-1]], strict=True)
        shapes.append(
            f'<polygon points="{" ".join(f"{x},{y}" for x, y in outline)}" fill="white" opacity=".35"/>'
        )
        shapes.append(
            '<path d="M{0:g} {1:g}H{2:g}V{3:g}H{0:g}z" fill="none" stroke="#222" stroke-width="5"/>'.format(
                *box
            )
        )
        shapes.append(f'<text x="{box[0]:g}" y="{box[1] - 16:g}">class {label}</text>')
        shapes += [
            f'<circle cx="{x:g}" cy="{y:g}" r="14" fill="gold" stroke="#222" stroke-width="4"/>'
            for x, y, _ in points
        ]
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1920 1080" width="640"',
            ' font-family="sans-serif" font-size="44">',
            *shapes,
            "</svg>\n",
        ]
    )
