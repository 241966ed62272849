"""Frames through built packages: from flags and spec files, in the tools, and from C."""

import json
import re

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, run, tessgen
from support.frames import FITS, FRAME, PLACE, SIZE, assert_pre, composed, fittings, noise, stretched
from support.tools import need_program
from tessgen import reference

FLAGGED = tg.Pixels(format="nv12", matrix="bt709", resize="nearest")
SPEC = """
[kernels.camera]
op = "pixelquant"
multiplier = 255
zero_point = -128
pixels = { format = "uyvy", matrix = "bt709_full", resize = "nearest" }
shape = [1, 20, 22, 3]
input = { dtype = "uint8" }
output = { dtype = "int8" }
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    manifest = manifests.written(folder, manifests.detector(2), "net_mpk.json")
    flags = "--format", "NV12", "--matrix", "bt709", "--resize", "nearest"
    assert tessgen("build", manifest, "-o", folder, *flags) == 0
    return folder / "net"


@pytest.mark.slow
def test_a_package_built_with_flags(package, detector):
    net = imported(package)
    assert {"place", "crops"} <= set(net.__all__)
    place = net.place((30, 50), "letterbox", sample=1)
    expected = detector(None, 2).pre(composed([FRAME], [place], FLAGGED, 114, 2))
    assert_pre(net, [FRAME], expected, place=place, fill=114)


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "net.toml").write_text(SPEC)
    return tmp_path / "net.toml"


@pytest.mark.slow
def test_a_spec_file(spec):
    assert tessgen("build", spec, "-o", spec.parent) == 0
    camera, frame = imported(spec.parent / "net").camera, noise(30, 50, 2)
    pixels = tg.Pixels(format="uyvy", matrix="bt709_full", resize="nearest")
    expected = reference.quantize(composed([frame], [PLACE], pixels), 255, -128)
    assert np.array_equal(camera(frame, place=PLACE), expected)
    with pytest.raises(tg.BindingError, match="even width"):
        camera(frame[:, :49], place=stretched((30, 49)))


def test_explain_names_the_options(spec, capsys):
    assert tessgen("explain", spec) == 0
    assert "from uyvy by bt709_full, nearest resizing" in " ".join(capsys.readouterr().out.split())
    assert tessgen("explain", spec, "--json") == 0
    assert "uyvy" in str(json.loads(capsys.readouterr().out))


@pytest.mark.slow
def test_verify_tries_frames(spec, capsys, monkeypatch):
    assert tessgen("verify", spec) == 0
    to_rgb = reference.frames.to_rgb
    monkeypatch.setattr(reference.frames, "to_rgb", lambda frame, format, _: to_rgb(frame, format, "bt601"))
    assert tessgen("verify", spec) == 1
    assert "wrong bytes" in "".join(capsys.readouterr())


@pytest.mark.slow
def test_bench_times_a_frame(spec, capsys):
    assert tessgen("bench", spec, "--seconds", 0) == 0
    assert "camera letterboxes a 1080p frame" in capsys.readouterr().out


CLIENT = """
#include <stdio.h>
#include <string.h>
#include "net.h"

#define CHECK(condition) do { if (!(condition)) return __LINE__; } while (0)

static uint8_t bytes[45 * 50], room[3 * NET_WORKSPACE_BYTES];
static uint8_t outputs[2][OUTPUT_BYTES] __attribute__((aligned(64)));

int main(void)
{
    struct tessgen_rectangle crop, into;
    struct tessgen_placement places[2];
    size_t height, width;
    int fit, center, has_crop, has_into;
    while (scanf("%zu %zu %d %d %d %d %d %d %d %d %d %d %d %d", &height, &width, &fit, &center,
                 &has_crop, &crop.left, &crop.top, &crop.right, &crop.bottom,
                 &has_into, &into.left, &into.top, &into.right, &into.bottom) == 14) {
        CHECK(!FIT(places, height, width, fit, has_crop ? &crop : NULL, has_into ? &into : NULL, center));
        const struct tessgen_rectangle a = places[0].source, b = places[0].target;
        printf("%d %d %d %d %d %d %d %d\\n",
               a.left, a.top, a.right, a.bottom, b.left, b.top, b.right, b.bottom);
    }
    CHECK(FIT(places, 32769, 50, TESSGEN_STRETCH, NULL, NULL, 1));
    CHECK(FIT(places, 30, 50, 3, NULL, NULL, 1));
    CHECK(!FIT(&places[0], 30, 50, TESSGEN_LETTERBOX, NULL, NULL, 1));
    CHECK(!FIT(&places[1], 30, 50, TESSGEN_CROP, NULL, NULL, 1));
    places[1].sample = 1;

    const struct tessgen_detection found[2] = {
        {0.5f, 1, 9.5f, 21, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0}, {7, 7, 7, 1e9f, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0},
    };
    struct tessgen_placement crops[2] = {places[0], places[1]};
#define CROPS(count, pitch, fit, into, shorter, center) \\
    FIT_BOXES(crops, count, &found[0].left, pitch, 30, 50, fit, into, shorter, center)
    const struct tessgen_rectangle half = {0, 0, 22, 10};
    CHECK(CROPS(2, sizeof *found, TESSGEN_STRETCH, NULL, 0, 1));
    CHECK(CROPS(1, 4, TESSGEN_STRETCH, NULL, 0, 1));
    CHECK(CROPS(1, sizeof *found, TESSGEN_STRETCH, NULL, 23, 1));
    CHECK(CROPS(1, sizeof *found, TESSGEN_CROP, &half, 23, 1));
    CHECK(CROPS(1, sizeof *found, TESSGEN_CROP, NULL, 23, 3));
    CHECK(!memcmp(crops, places, sizeof crops));
    CHECK(!CROPS(1, sizeof *found, TESSGEN_STRETCH, &half, 0, 1));
    CHECK(crops[0].source.left == 0 && crops[0].source.right == 10 && crops[0].target.bottom == 10);
    CHECK(!FIT_BOXES(crops, 2, NULL, 0, 30, 50, TESSGEN_CROP, NULL, 23, TESSGEN_CENTER_FLOOR));
    CHECK(crops[1].target.left == -8 && crops[1].target.top == -1 && crops[1].sample == 1);

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * i % 251);
    struct tessgen_frame frame = {{{bytes, 1500, 50}, {bytes + 1500, 750, 50}, {NULL, 0, 0}}, 30, 50, 0};
    struct tessgen_scene scene = {&frame, 1, places, 2, 0, {1, 2, 3, 0}, 0};
    struct net_source input = {&scene, sizeof scene};
    struct net_target workspace = {room, sizeof room};
    struct net_target whole = {outputs[0], OUTPUT_BYTES}, parts = {outputs[1], OUTPUT_BYTES};

#define REFUSED(change, undo) change; CHECK(net_pre_scenes(&workspace, &input, 1, &whole, 1)); undo
    REFUSED(frame.planes[1].bytes--, frame.planes[1].bytes++);
    REFUSED(frame.planes[0].pitch--, frame.planes[0].pitch++);
    REFUSED(frame.planes[0].data = NULL, frame.planes[0].data = bytes);
    REFUSED(places[1].frame++, places[1].frame--);
    REFUSED(places[1].sample = 2, places[1].sample = 1);
    REFUSED(places[1].sample = 0, places[1].sample = 1);
    REFUSED(places[1].target.right += 32768, places[1].target.right -= 32768);
    REFUSED(places[1].target.left = INT32_MIN, places[1].target.left = 0);
    REFUSED(workspace.bytes = NET_WORKSPACE_BYTES / 2, workspace.bytes = sizeof room);
    CHECK(!net_pre_scenes_check(&workspace, &input, 1, &whole, 1));
    CHECK(!memcmp(outputs[0], outputs[1], OUTPUT_BYTES));

    CHECK(!net_pre_scenes(&workspace, &input, 1, &whole, 1));
    for (size_t part = 3; part--;)
        CHECK(!net_pre_scenes_part(&workspace, &input, 1, &parts, 1, part, 3));
    CHECK(!memcmp(outputs[0], outputs[1], OUTPUT_BYTES));
    for (size_t i = 0; i < OUTPUT_BYTES; i++)
        printf("%02x", outputs[0][i]);
    return 0;
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "language"), [("cc", "-xc -std=c11"), ("c++", "-xc++ -std=c++11")])
def test_a_c_program(package, detector, tmp_path, compiler, language):
    header = (package / "include" / "net.h").read_text()
    flags = re.search(r"files in src/ with (.*), and", header)[1].split()
    run(need_program("cc"), *flags, "-O0", "-c", *(package / "src").glob("*.c"), cwd=tmp_path)
    (tmp_path / "client.c").write_text(CLIENT)
    floats, fit_entry = detector(None, 2), re.search(r"int (\w+_fit)\(", header)[1]
    defines = f"-DFIT={fit_entry}", f"-DOUTPUT_BYTES={floats.mla_input_bytes[0]}", f"-I{package}/include"
    defines += (f"-DFIT_BOXES={fit_entry}_boxes",)
    strict = "-Wall", "-Wextra", "-Werror", *language.split()
    run(need_program(compiler), *tmp_path.glob("*.o"), *defines, *strict, "client.c", "-lm", cwd=tmp_path)

    cases, numbers = list(fittings(2000)), []
    for size, fit, options in cases:
        numbers += *size, FITS.index(fit), int(options["center"])
        for box in (options["crop"], options["into"]):
            numbers += (1, *box) if box else (0,) * 5
    *lines, output = run(tmp_path / "a.out", input=" ".join(map(str, numbers))).stdout.splitlines()
    for line, (size, fit, options) in zip(lines, cases, strict=True):
        assert tuple(map(int, line.split())) == sum(reference.fit(size, fit, SIZE, **options), ())

    frame = np.uint8(np.arange(45 * 50) ** 2 % 251).reshape(45, 50)
    places = [floats.place((30, 50), "letterbox"), floats.place((30, 50), "crop", sample=1)]
    (expected,) = floats.pre(composed([frame] * 2, places, FLAGGED, (1, 2, 3), 2))
    assert output == expected.tobytes().hex()


def test_a_node_may_be_named_like_a_scene_entry(tmp_path):
    b = manifests.Builder()
    image = b.quantize(b.input("images", (1, 4, 4, 3)), 255.0, -128)
    (head,) = b.mla([image], [b.edge("raw", (1, 16), "int8")])
    path = manifests.written(tmp_path, b.finish(b.dequantize(head, 2.0, 0, "images_scene")))
    pack = tg.load_pack(path, "portable", pixels=tg.Pixels())
    assert pack.head("images_scene").shape == (1, 16)
    (codes,) = pack.pre(np.full((9, 9, 3), 7, np.uint8), place=pack.place((9, 9), "stretch"))
    assert codes.tolist() == [7 - 128] * 48
