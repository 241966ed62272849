"""Frames and their placements, as callers give them: to kernels, packs and packages, from Python and C."""

import dataclasses
import functools
import json
import pickle
import random
import re

import numpy as np
import pytest

import tessgen as tg
import tessrun
from support import manifests
from support.commands import imported, run, tessgen
from support.exactness import assert_same_bytes
from support.requests import pixel_plan
from support.tools import need_program
from tessgen import reference

SIZE, WHOLE, FITS = (20, 22), (0, 0, 22, 20), ("letterbox", "stretch", "crop")
NV12, BGR = tg.Pixels(format="nv12"), tg.Pixels(channel_order=(2, 1, 0))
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


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def nv12(height, width, seed=0):
    return noise(height * 3 // 2, width, seed=seed)


def stretched(size, target=WHOLE, sample=0):
    return tg.Placement(size, (0, 0, *size[::-1]), target, sample)


def composed(frames, places, pixels, fill=0, batch=1, size=SIZE):
    """The floats that a model without pixels would be given."""
    images = []
    for sample in range(batch):
        own = [index for index, place in enumerate(places) if place.sample == sample]
        chosen = [frames[index] for index in own], [places[index] for index in own]
        images.append(reference.compose(*chosen, size, pixels, np.broadcast_to(fill, 3))[0])
    return reference.normalize(np.stack(images), pixels)


def dirty(model):
    return [np.full(size, 0x5A, np.int8) for size in model.mla_input_bytes]


def assert_pre(model, inputs, expected, **options):
    for actual, wanted in zip(model.pre(*inputs, out=dirty(model), **options), expected, strict=True):
        assert_same_bytes(actual.view(np.uint8), wanted.view(np.uint8), options)


def plain_kernel(size, **pixels):
    return tg.prepare(pixel_plan(tg.PixelQuant(1, -128, pixels=tg.Pixels(0, 1, **pixels)), (*size, 3)))


def pixels_of(codes):
    return codes.view(np.uint8) ^ 128


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def pack(manifest, **options):
        return tg.load_pack(manifests.written(tmp_path_factory.mktemp("pack"), manifest), **options)

    return pack


@pytest.fixture(scope="module")
def detector(load):
    return functools.cache(lambda pixels=None, batch=1: load(manifests.detector(batch), pixels=pixels))


@pytest.fixture(scope="module")
def kernel():
    return plain_kernel(SIZE, format="nv12")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    manifest = manifests.written(folder, manifests.detector(2), "net_mpk.json")
    flags = "--format", "NV12", "--matrix", "bt709", "--resize", "nearest"
    assert tessgen("build", manifest, "-o", folder, *flags) == 0
    return folder / "net"


def fittings(count):
    """Sizes, fits, crops, parts of the tensor, and whether to centre. Small sides give many halves."""
    rng = random.Random(5)
    for _ in range(count):
        size = tuple(rng.randint(1, rng.choice((8, 50, 32768))) for _ in range(2))
        left, top, x, y = rng.randint(-9, 30), rng.randint(-9, 30), rng.randrange(22), rng.randrange(20)
        crop = rng.choice((None, (left, top, left + rng.randint(1, 60), top + rng.randint(1, 60))))
        into = rng.choice((None, (x, y, rng.randint(x + 1, 22), rng.randint(y + 1, 20))))
        yield size, rng.choice(FITS), {"crop": crop, "into": into, "center": rng.random() < 0.7}


def test_place_equals_the_reference(kernel, detector):
    for size, fit, options in fittings(1000):
        expected = tg.Placement(size, *reference.fit(size, fit, SIZE, **options))
        assert kernel.place(size, fit, **options) == detector().place(size, fit, **options) == expected


@pytest.mark.slow
def test_place_on_a_channels_first_pack(load):
    model = load(manifests.detector(), nchw=True)
    assert model.inputs[0].shape == (1, 3, *SIZE)
    assert model.place((40, 88), "letterbox").target == (0, 5, 22, 15)


def test_points_and_boxes_go_back_to_the_frame():
    place = tg.Placement((100, 200), (10, 20, 110, 50), (2, 5, 22, 15))
    assert place.to_frame([[2, 5, 22, 15], [3, 6, 0, 0]]).tolist() == [[10, 20, 110, 50], [15, 23, 0, 5]]
    assert place.to_frame(np.float32([2.5, 5])).dtype == np.float32
    assert place.to_frame(np.empty((0, 4))).shape == (0, 4)
    with pytest.raises(tg.BindingError, match="x and y"):
        place.to_frame([1, 2, 3])


def test_a_placement_is_frozen_data():
    place = tessrun.Placement([np.int64(4), 6], np.array([0, 0, 6, 4]), [1, 2, 3, 4], 1)
    assert {pickle.loads(pickle.dumps(place))} == {stretched((4, 6), (1, 2, 3, 4), 1)}
    with pytest.raises(dataclasses.FrozenInstanceError):
        place.sample = 0


@pytest.mark.slow
def test_a_pickled_pack_keeps_its_format(detector):
    model, frame, place = detector(NV12), nv12(30, 50), stretched((30, 50))
    expected = detector().pre(composed([frame], [place], NV12))
    assert_pre(pickle.loads(pickle.dumps(model)), [frame], expected, place=place)


def test_chroma_follows_the_stored_rows(kernel):
    stored = np.full((5, 8), 81, np.uint8)
    stored.reshape(-1)[32:34] = 90, 240
    codes = kernel(tg.Planes(stored[:2, :2], stored[4:, :2]))
    assert pixels_of(codes)[:2, :2].reshape(4, 3).tolist() == [[254, 0, 0]] * 4


@pytest.mark.parametrize(
    ("matrix", "rgb"),
    [
        ("bt601", (213, 54, 21)),
        pytest.param("bt709", (227, 68, 18), marks=pytest.mark.slow),
        pytest.param("bt601_full", (201, 62, 33), marks=pytest.mark.slow),
        pytest.param("bt709_full", (213, 73, 29), marks=pytest.mark.slow),
    ],
)
def test_each_matrix_on_a_literal_colour(matrix, rgb):
    frame = np.uint8([[100, 100], [100, 100], [90, 200]])
    codes = plain_kernel(SIZE, format="nv12", matrix=matrix)(frame, place=stretched((2, 2)))
    assert (pixels_of(codes) == rgb).all()


def test_resizing_does_not_align_corners(kernel):
    frame = tg.Planes(np.uint8([[16, 102]]), np.uint8([[128, 128]]))  # greys of 0 and 100
    codes = kernel(frame, place=stretched((1, 2), (0, 0, 4, 1)))
    assert pixels_of(codes)[0, :4].T.tolist() == [[0, 25, 75, 100]] * 3


def test_no_pixel_gives_the_border_of_zero():
    op = tg.PixelQuant(127.56, 0, pixels=tg.Pixels(127.5, 127.5))
    kernel = tg.prepare(pixel_plan(op, (3, 256, 3)))
    ramp = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
    codes = kernel(ramp, np.ones((3, 256, 3), np.int8), at=(1, 0), fill="zero")
    assert not codes[::2].any()
    assert codes[1].all()


@pytest.mark.slow
def test_a_row_crosses_up_to_64_targets():
    kernel, frames = plain_kernel((2, 65), format="gray"), list(noise(65, 1, 1))
    places = [stretched((1, 1), (x, 0, x + 1, 2)) for x in range(65)]
    codes = kernel(frames[:64], place=places[:64], fill=9)
    assert (pixels_of(codes) == np.append(frames[:64], 9)[:, None]).all()
    before = codes.copy()
    with pytest.raises(tg.BindingError, match="65 targets; the most is 64"):
        kernel(frames, codes, place=places)
    assert np.array_equal(codes, before)


@pytest.mark.slow
def test_a_pack_pads_with_its_zero_point(detector):
    pixels, frame, place = (
        tg.Pixels(-255, 510, format="nv12"),
        nv12(30, 50),
        stretched((30, 50), (3, 5, 22, 9)),
    )
    floats = np.zeros((1, *SIZE, 3), np.float32)
    floats[:, 5:9, 3:] = composed([frame], [place], pixels)[:, 5:9, 3:]
    assert_pre(detector(pixels), [frame], detector().pre(floats), place=place, fill="zero")


def test_every_form_of_a_frame(detector):
    frame, place = nv12(30, 50), detector().place((30, 50), "letterbox")
    wide, wider = noise(45, 64), noise(15, 71)
    wide[:, :50], wider[:, 3:53] = frame, frame[30:]
    forms = [
        frame,
        frame[..., None],
        frame.tobytes(),
        frame.reshape(-1),
        [frame],
        wide[:, :50],
        tg.Planes(wide[:30, :50], wider[:, 3:53]),
        tessrun.Planes(frame[:30], frame[30:].reshape(15, 25, 2)),
    ]
    expected = detector().pre(composed([frame], [place], NV12, 114))
    for form in forms:
        assert_pre(detector(NV12), [form], expected, place=place, fill=114)


@pytest.mark.slow
def test_three_planes_and_one_array():
    kernel, pixels = plain_kernel(SIZE, format="i420"), tg.Pixels(format="i420")
    planes = noise(31, 60)[:, :49], noise(16, 25, seed=1), noise(16, 40, seed=2)[:, 1:26]
    for given, frame, size in ((tg.Planes(*planes), planes, (31, 49)), (nv12(30, 50),) * 2 + ((30, 50),)):
        image, _ = reference.compose([frame], [stretched(size)], SIZE, pixels)
        assert np.array_equal(pixels_of(kernel(given, place=stretched(size))), image)
    with pytest.raises(tg.BindingError, match=r"Planes\(y, u, v\)"):
        kernel(nv12(30, 64)[:, :50], place=stretched((30, 50)))


@pytest.mark.parametrize(
    "fill", [0, 114, np.uint8(7), (1, 2, 250), [1, 2, 250], np.uint8([9, 8, 7])], ids=repr
)
@pytest.mark.parametrize("pixels", [NV12, BGR], ids=["nv12", "no_format"])
def test_fill_is_around_the_target_and_beyond_the_frame(detector, pixels, fill):
    frame = nv12(30, 50) if pixels.format else noise(30, 50, 3)
    place = detector(pixels).place((30, 50), "letterbox", crop=(-9, 11, 57, 38))
    expected = detector().pre(composed([frame], [place], pixels, fill))
    assert_pre(detector(pixels), [frame], expected, place=place, fill=fill)


def test_a_frame_without_a_placement_keeps_its_size(detector):
    frame = nv12(6, 10)
    expected = detector().pre(composed([frame], [stretched((6, 10), (5, 3, 15, 9))], NV12, 9))
    assert_pre(detector(NV12), [frame], expected, at=(3, 5), fill=9)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_mosaic(detector, threads):
    sizes, cells = [(30, 50), (8, 6), (64, 20)], [(11, 9, 22, 20), (0, 0, 11, 20), (11, 0, 21, 9)]
    frames = [nv12(*size, seed) for seed, size in enumerate(sizes)]
    places = [
        detector().place(size, fit, into=cell) for size, fit, cell in zip(sizes, FITS, cells, strict=True)
    ]
    expected = detector().pre(composed(frames, places, NV12, (3, 4, 5)))
    assert_pre(detector(NV12), [frames], expected, place=places, fill=(3, 4, 5), threads=threads)


def test_no_placements_leave_only_fill(detector):
    expected = detector().pre(composed([], [], NV12, (3, 4, 5)))
    for frames in ([], nv12(4, 4)):
        assert_pre(detector(NV12), [frames], expected, place=[], fill=(3, 4, 5))


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    "pixels", [NV12, pytest.param(BGR, marks=pytest.mark.slow)], ids=["nv12", "no_format"]
)
def test_batches(detector, pixels, threads):
    model, floats = detector(pixels, 3), detector(None, 3)

    def check(given, frames, places, **options):
        expected = floats.pre(composed(frames, places, pixels, options.get("fill", 0), 3))
        assert_pre(model, [given], expected, threads=threads, **options)

    def stack(height, width):
        return noise(3, height * 3 // 2, width) if pixels.format else noise(3, height, width, 3)

    frames = stack(*SIZE)
    for given in (frames, list(frames)):
        check(given, frames, [stretched(SIZE, sample=sample) for sample in range(3)])
    frames = stack(30, 50)
    places = [model.place((30, 50), fit, sample=2 - index) for index, fit in enumerate(FITS)]
    check(frames, frames, places, place=places, fill=114)
    crops = [
        model.place((30, 50), "letterbox", crop=crop, sample=sample)
        for sample, crop in ((2, (3, 5, 20, 12)), (0, (41, -3, 55, 29)))
    ]
    check(frames[0], [frames[0]] * 2, crops, place=crops, fill=114)


def test_a_refusal_in_the_last_sample_writes_no_sample(detector):
    model = detector(NV12, 3)
    out, places = dirty(model), [stretched((4, 4), sample=sample) for sample in (0, 1, 2, 2)]
    with pytest.raises(tg.BindingError, match="sample 2 overlap"):
        model.pre(nv12(4, 4), place=places, out=out, threads=2)
    with pytest.raises(tg.BindingError, match="2 frames, and the batch has 3"):
        model.pre([nv12(*SIZE)] * 2, out=out)
    assert (out[0] == 0x5A).all()


def two_images_and_two_stages():
    b = manifests.Builder()
    left, text, right = (
        b.input("left", (1, *SIZE, 3)),
        b.input("text", (1, 7, 16)),
        b.input("right", (1, 9, 12, 3)),
    )
    left = b.tessellate(b.quantize(left, 255.0, -128), (8, 16, 3))
    right = b.tessellate(b.cast(right), (4, 12, 3), "blocked")
    (middle,) = b.mla([b.pack(right, left), b.cast(text)], [b.edge("middle", (1, 32), "int8")])
    (mixed,) = b.plugin("A65", [b.dequantize(middle)], [b.edge("mixed", (1, 32), "float32")], "APU_1")
    late = b.quantize(b.input("late", (1, 8, 6, 3)), 255.0, -128)
    (last,) = b.mla([b.cast(mixed), late], [b.edge("last", (1, 16), "bfloat16")])
    return b.finish(b.cast(last, "result"))


@pytest.mark.slow
def test_several_images_and_stages(load):
    model, floats = (load(two_images_and_two_stages(), pixels=pixels) for pixels in (NV12, None))
    left, right, text = nv12(30, 50), nv12(16, 8, 1), np.float32(noise(1, 7, 16))
    first = model.place((30, 50), "letterbox", input="left")
    second = model.place((16, 8), "crop", input="right")
    assert second.target == (0, 0, 12, 9)
    images = composed([left], [first], NV12, 7), composed([right], [second], NV12, 7, size=(9, 12))
    expected = floats.pre({"left": images[0], "text": text, "right": images[1]})
    inputs = [{"left": left, "text": text, "right": right}]
    for threads, place in enumerate(([first, second], [[first], [second]], {"right": second, "left": first})):
        assert_pre(model, inputs, expected, place=place, fill=7, threads=threads + 1)
    for place in ([first], {"text": first}):
        with pytest.raises(tg.BindingError, match="the images are"):
            model.pre(*inputs, place=place)

    stage, mixed = model.stages[1], np.float32(noise(1, 32))
    place = stage.place((30, 50), "stretch")
    expected = floats.stages[1].pre({"mixed": mixed, "late": composed([left], [place], NV12, size=(8, 6))})
    assert_pre(stage, [{"mixed": mixed, "late": left}], expected, place=place)


FRAME, PLACE = nv12(30, 50), stretched((30, 50))
REFUSALS = [
    (nv12(30, 48), {}, "30x48 frame, and its placement is for 30x50"),
    (noise(30, 50, 3), {}, r"nv12 takes \(height \* 3 / 2, width\)"),
    (FRAME[:44], {}, "Planes for odd sides"),
    (np.float32(FRAME), {}, "dtype float32"),
    (FRAME[::-1], {}, "byte strides"),
    (nv12(30, 100)[:, ::2], {}, "byte strides"),
    (FRAME.tobytes()[1:], {}, "2249 bytes.* 2250"),
    (tg.Planes(FRAME[:30], FRAME[31:]), {}, r"plane 1 .* must have \(15, 50\)"),
    (tg.Planes(FRAME[:30], noise(15, 25), noise(15, 25)), {}, r"3 planes.*Planes\(y, uv\)"),
    ([FRAME] * 2, {"place": [PLACE] * 3}, "2 frames, and place 3"),
    (FRAME, {"place": None}, "To resize it, pass place"),
    (FRAME, {"place": "letterbox"}, r"what place\(size, fit\) returned"),
    (FRAME, {"at": (0, 0)}, "at and place"),
    (FRAME, {"place": stretched((30, 50), (0, 0, 23, 20))}, "must lie within"),
    (FRAME, {"place": stretched((30, 50), (0, -1, 22, 20))}, "must lie within"),
    (FRAME, {"place": stretched((30, 50), sample=1)}, "sample 1; the batch has 1"),
    (FRAME, {"place": [stretched((30, 50), box) for box in ((0, 0, 9, 19), (8, 18, 22, 20))]}, "overlap"),
    (FRAME, {"place": tg.Placement((30, 50), (0, 0, 51, 30), WHOLE), "fill": "zero"}, "leaves its 30x50"),
    *((FRAME, {"fill": fill}, "fill is") for fill in (256, -1, 1.5, (1, 2), (1, 2, 3, 4), "black")),
    (FRAME, {"threads": 0}, "threads"),
]


@pytest.mark.parametrize(("frame", "options", "cause"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refused_call_names_its_cause_and_writes_nothing(kernel, detector, frame, options, cause):
    model = detector(NV12)
    for call, out in ((kernel, np.full((*SIZE, 3), 0x5A, np.int8)), (model.pre, *dirty(model))):
        with pytest.raises(tg.BindingError, match=cause):
            call(frame, out=out, **{"place": PLACE} | options)
        assert (out == 0x5A).all()


def test_a_frame_may_not_overlap_the_output(kernel):
    out = np.full((*SIZE, 3), 0x5A, np.int8)
    frame = tg.Planes(noise(4, 4), out.view(np.uint8).reshape(-1, 4)[-2:])
    with pytest.raises(tg.BindingError, match="overlaps"):
        kernel(frame, out, place=stretched((4, 4)))
    assert (out == 0x5A).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": (32769, 4)}, "1 to 32768"),
        ({"size": (0, 4)}, "1 to 32768"),
        ({"size": (4, 4, 3)}, r"\(height, width\)"),
        ({"fit": "pad"}, "letterbox, stretch, crop"),
        ({"crop": (3, 0, 3, 4)}, "crop .* empty"),
        ({"crop": (0.5, 0, 3, 4)}, "integers"),
        ({"crop": (0, 0, 32769, 4)}, "up to 32768"),
        ({"into": (0, 5, 4, 2)}, "into .* empty"),
        ({"into": (0, 0, 22, 21)}, "into .* within"),
        ({"sample": -1}, "count from 0"),
    ],
)
def test_refused_placements(kernel, options, cause):
    with pytest.raises(tg.BindingError, match=cause):
        kernel.place(**{"size": (4, 4), "fit": "stretch"} | options)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (tg.Pixels(format="p010"), "format is 'p010'.*nv12"),
        (tg.Pixels(format="nv12", matrix="bt2020"), "matrix is 'bt2020'.*bt709"),
        (tg.Pixels(format="bgr", matrix="bt709"), "only a YUV format"),
        (tg.Pixels(resize="cubic"), "resize is 'cubic'.*nearest"),
        (tg.Pixels(format="rgba", channel_order=(0, 1, 3)), "becomes RGB"),
    ],
)
def test_refused_requests(pixels, cause):
    with pytest.raises(tg.AdmissionError, match=cause):
        pixel_plan(tg.PixelCast(pixels), (4, 4, 3))


def test_a_pack_built_otherwise_says_how_to_build(detector):
    for options in ({}, {"place": PLACE}):
        for frame in (FRAME, tg.Planes(FRAME[:30], FRAME[30:])):
            with pytest.raises(tg.BindingError, match="format='nv12'"):
                detector(BGR).pre(frame, **options)
    with pytest.raises(tg.BindingError, match="Build it with pixels"):
        detector().pre(FRAME, place=PLACE)


def test_the_ev74_refuses_by_name():
    with pytest.raises(tg.AdmissionError, match=r"PixelCast.*CPU target"):
        tg.emit(pixel_plan(tg.PixelCast(NV12), (4, 4, 3)), "ev74")


def package_format(folder):
    return int(
        re.search(r"open_package\(__file__, (?:format=)?(\d+)", (folder / "__init__.py").read_text())[1]
    )


@pytest.mark.slow
def test_a_package_built_with_flags(package, detector):
    net = imported(package)
    assert "place" in net.__all__
    assert package_format(package) == 2
    place = net.place((30, 50), "letterbox", sample=1)
    expected = detector(None, 2).pre(composed([FRAME], [place], FLAGGED, 114, 2))
    assert_pre(net, [FRAME], expected, place=place, fill=114)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("batch", "flags", "format"), [(1, "--pixels", 1), (2, "--pixels", 2), (1, "--format=gray", 2)]
)
def test_only_formats_and_batches_need_a_newer_runtime(tmp_path, batch, flags, format):
    manifest = manifests.written(tmp_path, manifests.detector(batch), "net_mpk.json")
    assert tessgen("build", manifest, "-o", tmp_path, "--target", "portable", flags) == 0
    assert package_format(tmp_path / "net") == format


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "net.toml").write_text(SPEC)
    return tmp_path / "net.toml"


@pytest.mark.slow
def test_a_spec_file(spec):
    assert tessgen("build", spec, "-o", spec.parent) == 0
    assert package_format(spec.parent / "net") == 2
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
    REFUSED(places[1].target.right++, places[1].target.right--);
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


def test_a_kernel_named_like_a_scene_entry_keeps_its_name(tmp_path):
    b = manifests.Builder()
    image = b.quantize(b.input("images", (1, 4, 4, 3)), 255.0, -128)
    (head,) = b.mla([image], [b.edge("raw", (1, 16), "int8")])
    path = manifests.written(tmp_path, b.finish(b.dequantize(head, 2.0, 0, "images_scene")))
    pack = tg.load_pack(path, "portable", pixels=tg.Pixels())
    assert "images_scene" in pack.kernels
    (codes,) = pack.pre(np.full((9, 9, 3), 7, np.uint8), place=pack.place((9, 9), "stretch"))
    assert codes.tolist() == [7 - 128] * 48


@pytest.mark.parametrize("nchw", [False, True])
def test_images_of_different_sizes_must_be_named(tmp_path, nchw):
    b = manifests.Builder()
    shapes = {"small": (1, 5, 4, 3), "large": (1, 9, 70, 3), "text": (1, 17, 256)}
    (head,) = b.mla([b.quantize(b.input(*each)) for each in shapes.items()], [b.edge("raw", (1, 16), "int8")])
    pack = tg.load_pack(manifests.written(tmp_path, b.finish(b.dequantize(head))), "portable", nchw=nchw)
    targets = [pack.place((8, 8), "stretch", input=key).target for key in ("small", 1)]
    assert targets == [(0, 0, 4, 5), (0, 0, 70, 9)]
    for key in (None, "text"):
        with pytest.raises(tg.BindingError, match="Name one with input"):
            pack.place((8, 8), "stretch", input=key)
