"""A package's C, built by CMake and by hand under the flags of the vendor's SDK container."""

import os
import re

import pytest

from support import sdk
from support.commands import run, tessgen
from support.paths import EXAMPLES, ROOT
from support.tools import PLATFORMS, emulator, need_program, need_target

COMPILERS = {"gcc": "aarch64-linux-gnu-gcc", "clang": "clang --target=aarch64-linux-gnu"}
SPEC = """
[kernels.halves]
op = "quant"
multiplier = 2
shape = [32]
input = { dtype = "float16" }
output = { dtype = "int8" }
"""
MAIN = """
#include "net.h"

int main(void)
{
    uint16_t halves[32] = {0x4200}; /* 3 */
    int8_t codes[32];
    return net_halves(halves, sizeof halves, codes, sizeof codes) || codes[0] != 6;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(user C)
add_subdirectory(net)
add_executable(program main.c)
target_link_libraries(program PRIVATE net)
"""


@pytest.fixture
def package(tmp_path):
    need_target("a65")
    (tmp_path / "net.toml").write_text(SPEC)
    assert tessgen("build", tmp_path / "net.toml", "-o", tmp_path, "--target", "a65") == 0
    assert "_s16_f16(" in (tmp_path / "net/src/halves.c").read_text()
    return tmp_path / "net"


def cmake(folder, compiler):
    need_program(compiler.split()[0])
    environment = os.environ | {"CC": compiler, "CFLAGS": sdk.CFLAGS, "LDFLAGS": "-static"}
    run(need_program("cmake"), "-S", folder, "-B", folder / "out", env=environment)
    assert "warning" not in run("cmake", "--build", folder / "out", env=environment).stderr


@pytest.mark.parametrize("name", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_the_header_the_manual_and_the_error_give_flags_that_hold(package, name):
    program, *options = COMPILERS[name].split()
    command = need_program(program), *options, *sdk.CFLAGS.split(), "-Werror", "-c", "src/halves.c"
    flags = re.search(r"files in src/ with (.*), and", (package / "include/net.h").read_text())[1]
    run(*command, *flags.split(), cwd=package)
    assert f"`{flags}`" in (ROOT / "docs/c.md").read_text()
    assert flags in run(*command, cwd=package, check=False).stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILERS)
def test_cmake_builds_a_program_that_runs(package, tmp_path, name):
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    cmake(tmp_path, COMPILERS[name])
    run(*emulator(PLATFORMS["a65"]), tmp_path / "out/program")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a65", "portable", "ev74"])
def test_cmake_builds_a_model_pack(tmp_path, target):
    need_target("a65")
    assert tessgen("build", EXAMPLES / "detector_mpk.json", "-o", tmp_path, "--target", target) == 0
    cmake(tmp_path / "detector", COMPILERS["gcc"])
