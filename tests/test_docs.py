"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import sys

import pytest

import tessgen as tg
from support.commands import python, run, tessgen
from support.paths import EXAMPLES, ROOT
from support.tools import need_module, need_program, need_target
from tessgen.building import toolchain
from tessgen.cli import parser

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def manual(language):
    """The blocks of the pages under docs/. The README's C is an excerpt, and has its own test."""
    return [text for page in PAGES[1:] for each, text in blocks(page) if each == language]


# A listing gives the entries that any kernel of some kind has. All other C is a whole program.
LISTINGS = [text for text in manual("c") if "NAME_KERNEL" in text]
PROGRAMS = [text for text in manual("c") if text not in LISTINGS]
STRICT = ("-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """Python blocks, and the tessgen commands of `sh` blocks, in order. `console` blocks are only shown."""
    need_module("ml_dtypes")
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


def test_c_programs_run(tmp_path):
    package = build_detector(tmp_path, "--target", "portable")
    build_detector(tmp_path, "--target", "portable", "--name", "decoder", "--format", "nv12")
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
    header = build_detector(tmp_path, "--target", "portable", "--pixels") / "include" / "detector.h"
    declared = tokens(header.read_text())
    assert LISTINGS
    for text in LISTINGS:
        (tmp_path / "listing.c").write_text(f"#include <stddef.h>\n#include <stdint.h>\n{text}")
        run(*toolchain.find().command, *STRICT, "-c", "listing.c", cwd=tmp_path)
        for declaration in re.split(r"\n(?=\w)", text):
            of_each_kind = (declaration.replace("NAME_KERNEL", f"detector_{k}") for k in ("images", "bbox"))
            assert any(tokens(each) in declared for each in of_each_kind), declaration


@pytest.mark.slow
def test_the_cmake_project_builds_the_c_program(tmp_path):
    cmake, (project,) = need_program("cmake"), manual("cmake")
    build_detector(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(project)
    (tmp_path / "main.c").write_text(PROGRAMS[0])
    run(cmake, "-S", tmp_path, "-B", tmp_path / "out")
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


def test_the_example_programs(tmp_path):
    assert (
        run(sys.executable, EXAMPLES / "boxes.py").stdout == "class 17 at [72.0, 80.0, 168.0, 176.0]: 0.91\n"
    )
    assert tessgen("build", EXAMPLES / "detector_mpk.json", "-o", tmp_path) == 0
    assert python((EXAMPLES / "first_frame.py").read_text(), cwd=tmp_path).stdout.startswith("exact")
