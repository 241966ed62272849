"""A package's C, built by CMake and by hand under the flags of the vendor's SDK container."""

import json
import os
import re
import shutil

import pytest

from support import manifests, sdk
from support.commands import WITH_TESSGEN, run, tessgen
from support.paths import EXAMPLES, ROOT
from support.tools import PLATFORMS, emulator, need_program, need_target
from tessgen.emitting.environment import templates_folder
from tessrun import __version__, cpu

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


@pytest.mark.slow
def test_a_package_for_another_machine_stops_cmake_with_the_remedy(tmp_path):
    assert (
        tessgen("build", EXAMPLES / "kernels.toml", "-o", tmp_path, "--target", "avx2", "--sources-only") == 0
    )
    command = need_program("cmake"), "-S", tmp_path / "kernels", "-B", tmp_path / "out"
    done = run(*command, env=os.environ | {"CC": need_program(COMPILERS["gcc"])}, check=False)
    assert done.returncode
    assert re.search(r"generated for avx2.*--target .* a65 for aarch64", " ".join(done.stderr.split()))


@pytest.mark.slow
def test_cmake_generates_again_when_the_recipe_changes(tmp_path):
    options = "RECIPE r.toml TARGET portable OPTIONS --format rgb"
    generating = f'tessgen_generate(net SPEC "{EXAMPLES}/detector_mpk.json" {options})'
    project = PROJECT.replace("add_subdirectory(net)", f"find_package(tessgen REQUIRED)\n{generating}")
    (tmp_path / "CMakeLists.txt").write_text(project)
    (tmp_path / "main.c").write_text('#include "net.h"\nint main(void) { return NET_RECIPE_LIMIT; }\n')
    folder, out = f"-Dtessgen_DIR={templates_folder() / 'cmake'}", tmp_path / "out"
    for limit in (7, 9):
        (tmp_path / "r.toml").write_text(f'base = "yolov8"\nlimit = {limit}')
        if not out.exists():
            run(need_program("cmake"), "-S", tmp_path, "-B", out, folder, env=WITH_TESSGEN)
        run("cmake", "--build", out)
        assert run(out / "program", check=False).returncode == limit


@pytest.mark.slow
def test_cmake_generates_for_its_compiler_and_again_when_the_spec_changes(tmp_path):
    need_target("a65")
    folder, out = tmp_path / "a project", tmp_path / "out"
    folder.mkdir()
    generating = "find_package(tessgen REQUIRED)\ntessgen_generate(net SPEC net.toml)"
    (folder / "CMakeLists.txt").write_text(PROJECT.replace("add_subdirectory(net)", generating))
    (folder / "main.c").write_text(MAIN)
    (folder / "net.toml").write_text(SPEC)
    environment = WITH_TESSGEN | {"CC": COMPILERS["gcc"], "CFLAGS": sdk.CFLAGS, "LDFLAGS": "-static"}
    configure = (
        need_program("cmake"),
        "-S",
        folder,
        "-B",
        out,
        f"-Dtessgen_DIR={templates_folder() / 'cmake'}",
    )
    assert "generated net for a65" in run(*configure, env=environment).stdout
    run("cmake", "--build", out)
    run(*emulator(PLATFORMS["a65"]), out / "program")
    run(*configure)
    assert "Building" not in run("cmake", "--build", out).stdout

    (folder / "net.toml").write_text(SPEC.replace("multiplier = 2", "multiplier = 4"))
    run("cmake", "--build", out)
    assert run(*emulator(PLATFORMS["a65"]), out / "program", check=False).returncode == 1
    (folder / "net.toml").write_text(SPEC.replace("quant", "quantum"))
    assert "quantum" in run("cmake", "--build", out, check=False).stderr


@pytest.mark.slow
def test_cmake_refuses_a_c_compiler_for_another_machine_than_cpp(tmp_path):
    if cpu.machine() == "aarch64":
        pytest.skip("the cross compiler is this machine's own")
    command = (
        need_program("cmake"),
        "-S",
        EXAMPLES,
        "-B",
        tmp_path,
        f"-Dtessgen_DIR={templates_folder() / 'cmake'}",
    )
    done = run(*command, env=WITH_TESSGEN | {"CXX": need_program("aarch64-linux-gnu-g++")}, check=False)
    assert "set CC as well as CXX" in " ".join(done.stderr.split())


HEADS = """
#include <stdio.h>
#include "net.h"

int main(void)
{
    const size_t shape[NET_IMAGES_RANK] = NET_IMAGES_SHAPE;
    printf("%zu %s\\n", shape[2], net_status_text(NET_TOO_SMALL));
    for (const struct net_head_info *head = net_heads; head < net_heads + NET_HEAD_COUNT; ++head)
        printf("%s %zu %zu %zu %.4f %d\\n", head->name, head->shape[head->rank - 1], head->bytes,
               head->offset, head->scale, (int)head->zero_point);
}
"""


@pytest.mark.parametrize("compiler", ["gcc -std=c11", "g++ -x c++"])
def test_the_header_has_shapes_and_a_table_of_heads(compiler, tmp_path):
    name = 'é "*/ ??/, \\n' + "x, " * 50
    manifest = json.loads(
        json.dumps(manifests.detector(2)).replace("dequantize_3/score_0", json.dumps(name)[1:-1])
    )
    path = manifests.written(tmp_path, manifest)
    assert tessgen("build", path, "-o", tmp_path, "--name", "net", "--sources-only") == 0
    (tmp_path / "main.c").write_text(HEADS)
    program, *flags = compiler.split()
    run(
        need_program(program),
        *flags,
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        "-Inet/include",
        "main.c",
        cwd=tmp_path,
    )
    shape, *heads = run(tmp_path / "a.out").stdout.splitlines()
    assert shape.startswith("22 a buffer")
    assert heads == ["dequantize_2/bbox_0 20 4800 0 0.0740 -66", f"{name} 3 720 960 0.0039 -128"]


def configured(folder, lines, *flags):
    """Configure a project of these lines, which can find tessgen."""
    folder.mkdir(exist_ok=True)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.19)\nproject(user C)\n{lines}\n"
    )
    command = need_program("cmake"), "-S", folder, "-B", folder / "out", *flags
    return run(*command, f"-Dtessgen_DIR={templates_folder() / 'cmake'}", env=WITH_TESSGEN, check=False)


def test_find_package_takes_this_version_or_an_earlier_one(tmp_path):
    wanted = {"0.2": 1, f"{__version__} EXACT": 1, "0.1...99": 1, "0.1 EXACT": 0, f"{__version__}.1": 0}
    wanted |= {"99": 0, f"0.1...<{__version__}": 0}
    lines = [
        f'set(tessgen_DIR "{templates_folder() / "cmake"}" CACHE PATH "" FORCE)\n'
        f'find_package(tessgen {version} QUIET)\nmessage("found ${{tessgen_FOUND}}")'
        for version in wanted
    ]
    found = re.findall(r"found (\d)", configured(tmp_path, "\n".join(lines)).stderr)
    assert dict(zip(wanted, map(int, found), strict=True)) == wanted


@pytest.mark.slow
def test_a_generated_target_is_installed_without_stale_sources_and_used(tmp_path):
    library, user, prefix = tmp_path / "library", tmp_path / "user", tmp_path / "prefix"
    library.mkdir()
    lines = """find_package(tessgen REQUIRED)
tessgen_generate(net SPEC net.toml)
install(TARGETS net EXPORT net)
install(EXPORT net FILE netConfig.cmake NAMESPACE net:: DESTINATION lib/cmake/net)"""
    for text in (SPEC.replace("halves", "stale"), SPEC + SPEC.replace("halves", "others")):
        (library / "net.toml").write_text(text)
        done = configured(library, lines, f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCMAKE_UNITY_BUILD=ON")
        assert (done.returncode, done.stderr) == (0, "")
    assert not list(library.rglob("stale.c"))
    run("cmake", "--build", library / "out", "--target", "install")
    shutil.rmtree(library)
    user.mkdir()
    (user / "main.c").write_text(MAIN)
    lines = "find_package(net REQUIRED)\nadd_executable(p main.c)\ntarget_link_libraries(p PRIVATE net::net)"
    assert configured(user, lines, f"-DCMAKE_PREFIX_PATH={prefix}").returncode == 0
    run("cmake", "--build", user / "out")
    run(user / "out/p")


UNITY = """
#include "{source}"
int theirs(int x) {{ return x; }}
_Static_assert(!__builtin_has_attribute(theirs, optimize), "a pragma is still on");
"""


@pytest.mark.slow
def test_each_a65_source_restores_its_pragma(tmp_path):
    flags = "--target", "a65", "--sources-only", "--format", "nv12", "--detect", "yolov8"
    assert tessgen("build", EXAMPLES / "detector_mpk.json", "-o", tmp_path, *flags) == 0
    sources = list(tmp_path.glob("detector/src/*.c"))
    assert len(sources) > 2
    for source in sources:
        command = need_program(COMPILERS["gcc"]), *PLATFORMS["a65"].flags, "-O2", "-fsyntax-only", "-xc", "-"
        run(*command, input=UNITY.format(source=source))
