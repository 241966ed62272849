"""A pack's generated package, from Python and from C++."""
# ruff: noqa: E501

import json
import subprocess

import cffi
import numpy as np
import pytest

from support import manifests
from support.commands import imported, run, tessgen
from support.manifests import Builder, written
from support.tools import need_program
from support.unfused import assert_matches_unfused, run_transforms


@pytest.mark.slow
def test_the_module_is_the_pack(tmp_path, capsys):
    path = written(tmp_path, manifests.staged(), "three-stage_mpk.json")
    assert tessgen("build", path, "-o", tmp_path) == 0
    assert "ends at the plugin 'APU_1'" in capsys.readouterr().out
    module = imported(tmp_path / "three_stage")
    assert_matches_unfused(module, manifests.staged())
    assert module.check(path)
    assert "for the plugin APU_1, which is not run here" in module.__doc__
    assert set(module.__all__) <= set(vars(module))


@pytest.mark.slow
def test_awkward_node_names_stay_text(tmp_path):
    names = [
        'a/"""\nimport os*/ int x; /*',
        "x*/y",
        "x-y",
        "x_y",
        "X_Y",
        "class",
        "pre",
        "x_y_part",
        "\ud800é\\",
        "9",
        "t",
    ]
    b = Builder()
    heads = b.mla(
        [b.quantize(b.input('in"""put*/', (16,)))],
        [b.edge(f"h{i}", (16,), "int8") for i in range(len(names))],
    )
    manifest = b.finish(*(b.dequantize(head, name=name) for head, name in zip(heads, names, strict=True)))
    assert tessgen("build", written(tmp_path, manifest), "-o", tmp_path, "--name", "odd") == 0
    module = imported(tmp_path / "odd")
    assert [head.name for head in module.outputs] == names
    assert all(name in module.__doc__ for name in names)
    assert_matches_unfused(module, manifest)
    run(
        need_program("g++"),
        "-fsyntax-only",
        "-Wall",
        "-Werror",
        "-x",
        "c++",
        tmp_path / "odd" / "include" / "odd.h",
    )


PROGRAM = r"""
#include <cstdio>
#include <cstdlib>
#include <vector>
#include "first.h"
#include "second.h"
#define REQUIRE(status, call) if ((call) != (status)) { std::fputs(#call, stderr); return 1; }

using Bytes = std::vector<unsigned char>;
static Bytes receive(size_t size) { Bytes b(size); if (std::fread(b.data(), 1, size, stdin) != size) std::exit(2); return b; }
static void send(const Bytes &b) { std::fwrite(b.data(), 1, b.size(), stdout); }

int main()
{
    Bytes frame = receive(FIRST_IMAGES_INPUT_BYTES), raw = receive(FIRST_MLA_OUTPUT_0_BYTES), x = receive(SECOND_X_INPUT_BYTES);
    Bytes tiles(FIRST_MLA_INPUT_0_BYTES), boxes(FIRST_BBOX_0_OUTPUT_BYTES), scores(FIRST_SCORE_0_OUTPUT_BYTES);
    const first_source image = {frame.data(), frame.size()}, whole = {raw.data(), raw.size()}, cut = {raw.data(), raw.size() - 1};
    const first_target input = {tiles.data(), tiles.size()}, heads[] = {{boxes.data(), boxes.size()}, {scores.data(), scores.size()}};
    const first_target same[] = {heads[0], heads[0]}, odd[] = {heads[0], {frame.data() + 1, frame.size() - 1}};
    REQUIRE(FIRST_WRONG_SIZE, first_post(&cut, 1, heads, 2));
    REQUIRE(FIRST_BAD_ARGUMENT, first_post(&whole, 1, heads, 1));
    REQUIRE(FIRST_NULL_POINTER, first_post(nullptr, 1, heads, 2));
    REQUIRE(FIRST_OVERLAP, first_post(&whole, 1, same, 2));
    REQUIRE(FIRST_MISALIGNED, first_post(&whole, 1, odd, 2));
    REQUIRE(true, boxes == Bytes(boxes.size()));

    REQUIRE(FIRST_OK, first_pre(&image, 1, &input, 1));
    REQUIRE(FIRST_OK, first_post(&whole, 1, heads, 2));
    send(tiles), send(boxes), send(scores);

    const first_source apart[] = {{raw.data(), FIRST_BBOX_0_INPUT_BYTES}, {&raw[FIRST_SCORE_0_OFFSET], FIRST_SCORE_0_INPUT_BYTES}};
    scores.assign(scores.size(), 0);
    REQUIRE(FIRST_OK, first_post(apart, 2, heads, 2));
    send(scores);
    scores.assign(scores.size(), 0);
    REQUIRE(FIRST_OK, first_score_0(apart[1].data, apart[1].bytes, scores.data(), scores.size()));
    send(scores);
    REQUIRE(true, FIRST_SCORE_0_SCALE == 1.0f / 255.3f && FIRST_SCORE_0_ZERO_POINT == -128);

    Bytes codes(SECOND_STAGE0_MLA_INPUT_0_BYTES);
    const second_source from = {x.data(), x.size()};
    const second_target to = {codes.data(), codes.size()};
    REQUIRE(SECOND_OK, second_pre(&from, 1, &to, 1));
    send(codes);
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(both C CXX)
add_compile_options(-Wall -Wextra -Werror -ffast-math)
add_subdirectory(first)
add_subdirectory(second)
add_executable(both main.cpp)
target_link_libraries(both PRIVATE first second::second)
"""


@pytest.mark.slow
def test_a_cmake_project_links_two_packages(tmp_path):
    cmake, _ = need_program("cmake"), need_program("c++")
    first, second = manifests.detector(), manifests.staged()
    for name, manifest in (("first", first), ("second", second)):
        assert tessgen("build", written(tmp_path, manifest, f"{name}_mpk.json"), "-o", tmp_path) == 0
    (tmp_path / "main.cpp").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run(cmake, "-S", tmp_path, "-B", tmp_path / "out")
    run(cmake, "--build", tmp_path / "out", "-j2")

    rng = np.random.default_rng(0)
    given = {"images": rng.random(1320, np.float32), "MLA_0": rng.integers(0, 256, 1440, np.uint8)}
    x = rng.normal(0, 2, 40).astype(np.float32)
    done = subprocess.run(
        tmp_path / "out" / "both", input=b"".join(map(bytes, (*given.values(), x))), capture_output=True
    )
    assert done.returncode == 0, done.stderr
    values = run_transforms(first, given)
    expected = [values[name] for name in ("tessellation_1", "out_0", "out_1", "out_1", "out_1")]
    assert done.stdout == b"".join(
        map(bytes, (*expected, run_transforms(second, {"x": x})["quantization_0"]))
    )


def test_a_batch_in_c_matches_python(tmp_path):
    assert (
        tessgen("build", written(tmp_path, manifests.detector(3)), "-o", tmp_path, "--name", "batched") == 0
    )
    module, ffi = imported(tmp_path / "batched"), cffi.FFI()
    ffi.cdef(
        "struct b { void *data; size_t bytes; }; int batched_post(struct b *, size_t, struct b *, size_t);"
    )
    lib = ffi.dlopen(
        str(tmp_path / "batched" / json.loads((tmp_path / "batched" / "tessgen.json").read_text())["binary"])
    )
    raw = np.random.default_rng(0).integers(0, 256, (3, 1440), np.uint8)
    for buffers in ([raw], [raw[:, :960].copy(), raw[:, 960:].copy()]):
        out = [np.zeros(head.shape, np.float32) for head in module.outputs]
        sides = [[(ffi.from_buffer(array), array.nbytes) for array in side] for side in (buffers, out)]
        assert lib.batched_post(sides[0], len(buffers), sides[1], 2) == 0
        assert list(map(bytes, out)) == list(map(bytes, module.post(raw)))
