"""Frames that are converted, cropped and resized: on every target, each plane between guard pages."""

import contextlib
import functools
import itertools
import platform
import re

import numpy as np
import pytest

import tessgen as tg
from support.exactness import QUICK, assert_same_bytes, compiled
from support.frames import resized_and_cut
from support.requests import pixel_plan
from support.tools import CPU_TARGETS, need_module
from tessgen import reference
from tessgen.planning.pixels import FILTERS, MATRICES, Filter, frame_channels
from tessgen.tools.verify import scenes

HEIGHT, WIDTH = TENSOR = 21, 77
TILES, BLOCKS = tg.MlaTiled((8, 40, 3)), tg.MlaCBlocked((8, 40, 3))
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
TO_RGB = {
    "nv12": "YUV2RGB_NV12",
    "nv21": "YUV2RGB_NV21",
    "i420": "YUV2RGB_I420",
    "yuyv": "YUV2RGB_YUY2",
    "uyvy": "YUV2RGB_UYVY",
    "bgr": "BGR2RGB",
    "rgba": "RGBA2RGB",
    "bgra": "BGRA2RGB",
    "gray": "GRAY2RGB",
}
WHOLE = (1, 2, 3, 4, 5, 6, 10, 18)
# Down and across.
RATIOS = [
    *zip(WHOLE, WHOLE, strict=True),
    *((ratio, ratio) for ratio in (0.01, 0.5, 1.5, 2.45, 2.55, 4.05)),
    *[(1, 2), (2, 1), (3, 2), (2, 6), (1, 3), (3, 1.3), (1.3, 3), (0.3, 7.7), (90, 0.1), (0.1, 90)],
    *[(1, 17), (2.3, 4.9), (2.3, 17.3)],
]


def plain(channels=3, shape=(HEIGHT, WIDTH), layout=TILES, **pixels):
    """A plan whose codes are its pixels less 128, so that no error in a pixel is rounded away."""
    pixels = {"matrix": "bt601"} | pixels  # OpenCV's
    return pixel_plan(tg.PixelQuant(1, -128, pixels=tg.Pixels(0, 1, **pixels)), (1, *shape, channels), layout)


def bfloat16(layout, **pixels):
    return pixel_plan(
        tg.PixelCast(tg.Pixels(MEAN, STD, matrix="bt601", **pixels)), (1, HEIGHT, WIDTH, 3), layout
    )


PLANS = {
    **{name: plain(format=name) for name in (*TO_RGB, "rgb")},
    **{f"{name}_nearest": plain(format=name, resize="nearest") for name in ("nv12", "uyvy")},
    "any_nearest": plain(channel_order=(0, 0, 0), resize="nearest"),
    "any_spread": plain(channel_order=(0, 0, 0)),
    "any_reversed": plain(channel_order=(2, 1, 0)),
    "four": plain(4, layout=None),
    "one_of_gray": plain(1, layout=None, format="gray"),
    "bfloat16_blocked": bfloat16(BLOCKS, format="nv12", channel_order=(2, 0, 1)),
    "bfloat16_dense": bfloat16(None, format="yuyv"),
    "int8_blocked": pixel_plan(
        tg.PixelQuant(53.6, -14, pixels=tg.Pixels(MEAN, STD, (2, 1, 0), format="bgr")),
        (1, HEIGHT, WIDTH, 3),
        BLOCKS,
    ),
}
NAMES = [name if name == "nv12" else pytest.param(name, marks=pytest.mark.slow) for name in PLANS]


@pytest.fixture(scope="module", params=CPU_TARGETS)
def runner_for(request):
    """Compile a plan once for all the tests of a target. At -O2, gcc 12 has mixed up arrays on the stack."""
    flags = (*QUICK, "-O2")
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(compiled([PLANS[name]], request.param, flags)))


def placements(rng, even_height, even_width):
    """Each ratio: on a whole frame, on an odd crop, on one that leaves the frame, and to a sliver."""
    for (down, across), kind in itertools.product(RATIOS, ("whole", "inside", "leaving", "sliver")):
        rows, columns = (int(rng.integers(side // 2, side + 1)) for side in (HEIGHT, WIDTH))
        if kind == "sliver":
            rows, columns = [(1, 1), (2, 2), (1, columns), (rows, 1), (2, columns), (rows, 2)][
                rng.integers(6)
            ]
        y, x = int(rng.integers(HEIGHT - rows + 1)), int(rng.integers(WIDTH - columns + 1))
        height, width = max(int(rows * down), 1), max(int(columns * across), 1)
        margins = {"whole": (0,), "inside": (0, 1, 2, 3, 33)}.get(kind, (0, 1, -1, -2, -7))
        left, top, right, bottom = rng.choice(margins, 4).tolist()
        size = max(top + height + bottom, 1), max(left + width + right, 1)
        size = size[0] + size[0] % 2 * even_height, size[1] + size[1] % 2 * even_width
        yield tg.Placement(size, (left, top, left + width, top + height), (x, y, x + columns, y + rows))


def by_opencv(cv2, planes, place, pixels, fill):
    frame = np.ascontiguousarray(planes[0])
    if len(planes) > 1:
        frame = np.concatenate([plane.reshape(-1) for plane in planes]).reshape(-1, place.size[1])
    if pixels.format in TO_RGB:
        frame = cv2.cvtColor(frame, getattr(cv2, f"COLOR_{TO_RGB[pixels.format]}"))[..., : len(fill)]
    left, top, right, bottom = place.source
    border = max(0, -left, -top, right - place.size[1], bottom - place.size[0])
    bordered = np.full((place.size[0] + 2 * border, place.size[1] + 2 * border, len(fill)), fill, np.uint8)
    bordered[border : border + place.size[0], border : border + place.size[1]] = frame
    source = bordered[border + top : border + bottom, border + left : border + right]
    left, top, right, bottom = place.target
    method = getattr(cv2, f"INTER_{pixels.resize.upper()}")
    resized = cv2.resize(source, (right - left, bottom - top), interpolation=method)
    image = np.full((HEIGHT, WIDTH, len(fill)), fill, np.uint8)
    image[top:bottom, left:right] = np.atleast_3d(resized)
    return image


def trials(runner, plan, even):
    """For each placement: it, a frame, a fill, the kernel's output, and what that held before."""
    rng, pixels = np.random.default_rng(even), plan.op.pixels
    counts = itertools.cycle(frame_channels(pixels, plan.output.shape[-1]))
    some = scenes.format_of(pixels, 3)
    sides = even and len(some.planes) > 1, (even and some.is_yuv) or some.needs_even_width
    for place, count in zip(placements(rng, *sides), counts, strict=False):
        frame = scenes.random_frame(rng, scenes.format_of(pixels, count), place.size)
        fill, at_end, parts = rng.integers(0, 256, count).tolist(), rng.random() < 0.7, rng.integers(1, 3)
        yield place, frame, fill, *scenes.call(runner, "k0", plan, [frame], [place], fill, at_end, int(parts))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="OpenCV's other wheels resize with other code")
@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_kernels_equal_opencv(runner_for, name):
    cv2, plan = need_module("cv2"), PLANS[name]
    for place, frame, fill, actual, prefill in trials(runner_for(name), plan, even=1):
        image = by_opencv(cv2, frame, place, plan.op.pixels, fill)
        assert_same_bytes(actual, scenes.converted(plan, image, prefill), place)


@pytest.mark.parametrize("name", NAMES)
def test_frames_with_odd_sides_equal_the_reference(runner_for, name):
    plan = PLANS[name]
    for place, frame, fill, actual, prefill in trials(runner_for(name), plan, even=0):
        assert_same_bytes(actual, scenes.expected(plan, [frame], [place], fill, prefill), place)


@pytest.mark.parametrize("name", NAMES)
def test_mosaics_and_zero_borders(runner_for, name):
    scenes.try_scenes(runner_for(name), "k0", PLANS[name])


def leaving(rng):
    """Each ratio, to targets that leave the tensor on any sides, from sources in and out of the frame."""
    for (down, across), margins in itertools.product(RATIOS, ((0,), (0, 2, 4), (0, 1, -1, -7))):
        rows, columns = int(rng.integers(2, 2 * HEIGHT)), int(rng.integers(2, 4 * WIDTH))
        y, x = int(rng.integers(1 - rows, HEIGHT // 2)), int(rng.integers(1 - columns, WIDTH // 2))
        height, width = max(int(rows * down), 1), max(int(columns * across), 1)
        left, top, right, bottom = rng.choice(margins, 4).tolist()
        size = max(top + height + bottom, 1), max(left + width + right, 1)
        yield size, (left, top, left + width, top + height), (x, y, x + columns, y + rows)
    yield (9, 40), (0, 0, 40, 9), (-20000, -3, 12768, 30)
    yield (40, 9), (0, 0, 9, 40), (-3, -32750, 30, 18)


@pytest.mark.parametrize("name", NAMES)
def test_a_target_that_leaves_the_tensor_is_resized_whole_and_then_cut(runner_for, name):
    plan, rng = PLANS[name], np.random.default_rng(3)
    pixels = plan.op.pixels
    count = frame_channels(pixels, plan.output.shape[-1])[-1]
    kind = scenes.format_of(pixels, count)
    for (height, width), source, target in leaving(rng):
        place = tg.Placement((height, width + width % 2 * kind.needs_even_width), source, target)
        frame, fill = scenes.random_frame(rng, kind, place.size), rng.integers(0, 256, count).tolist()
        image = resized_and_cut(tuple(frame) if len(frame) > 1 else frame[0], place, pixels, fill, TENSOR)
        at_end, parts = rng.random() < 0.7, int(rng.integers(1, 3))
        actual, prefill = scenes.call(runner_for(name), "k0", plan, [frame], [place], fill, at_end, parts)
        assert_same_bytes(actual, scenes.converted(plan, image, prefill), place)


def test_parts_share_the_pictures_rows_and_the_borders_evenly(runner_for):
    plan, rng = PLANS["nv12"], np.random.default_rng(4)
    places = [tg.Placement((20, 100), (0, 0, 100, 20), (0, 9, WIDTH, 15))]
    frames = [scenes.random_frame(rng, scenes.format_of(plan.op.pixels, 3), places[0].size)]
    runner, scene = runner_for("nv12"), scenes.linked(frames, places, (1, 2, 3))
    room = np.zeros(3 * runner.records["k0"]["scene"]["workspace_bytes"], np.uint8)
    written = []
    for part in range(3):
        before = [np.full(plan.output.nbytes, byte, np.uint8) for byte in (0, 255)]
        first, second = (
            runner.call("k0", "_scene_part", True, scene, room, room.nbytes, each, each.nbytes, part, 3)[1]
            for each in before
        )
        written.append(reference.untile((first == second).view(np.int8), plan.output)[0].any((1, 2)))
    assert np.sum(written, 0).tolist() == [1] * HEIGHT
    assert [(rows[9:15].sum(), rows.sum()) for rows in written] == [(2, 7)] * 3


@pytest.mark.parametrize("size", [(3, 32768), (32768, 3), (1, 1)])
def test_the_longest_and_shortest_sides(runner_for, size):
    plan, rng = PLANS["nv12"], np.random.default_rng(2)
    frames = [scenes.random_frame(rng, scenes.format_of(plan.op.pixels, 3), size)]
    for target in ((0, 0, WIDTH, HEIGHT), (5, 5, 6, 6)):
        places = [tg.Placement(size, (0, 0, *size[::-1]), target)]
        actual, prefill = scenes.call(runner_for("nv12"), "k0", plan, frames, places, (1, 2, 3))
        assert_same_bytes(actual, scenes.expected(plan, frames, places, (1, 2, 3), prefill), places)


@pytest.mark.slow
@pytest.mark.parametrize("matrix", MATRICES)
def test_every_colour(matrix):
    """Each frame has every chroma, with 16 lumas for each."""
    plan, whole = plain(shape=(1024, 1024), layout=None, format="nv12", matrix=matrix), (0, 0, 1024, 1024)
    place = tg.Placement((1024, 1024), whole, whole)
    chroma = np.indices((256, 256), np.uint8).transpose(1, 2, 0).repeat(2, 0).repeat(2, 1).copy()
    with contextlib.ExitStack() as stack:
        runners = {target: stack.enter_context(compiled([plan], target)) for target in CPU_TARGETS}
        for first in range(0, 256, 16):
            luma = np.tile(np.arange(first, first + 16, dtype=np.uint8).reshape(4, 4), (256, 256))
            frame = [plane.flatten().reshape(plane.shape) for plane in (luma[..., None], chroma)]
            expected = reference.to_rgb(tuple(frame), "nv12", matrix).reshape(-1) ^ 128
            for target, runner in runners.items():
                actual, _ = scenes.call(runner, "k0", plan, [frame], [place], (0, 0, 0))
                assert_same_bytes(actual, expected, f"{target}, lumas from {first}")


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_a_source_holds_only_its_own_format(target):
    source = tg.emit(PLANS["nv12"], target)
    assert set(re.findall(r"nv12|nv21|i420|yuyv|uyvy|rgba|bgra?|gray|bt709", source.lower())) == {"nv12"}
    assert not re.search(r"\b(malloc|calloc|alloca)\(", source)


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("format", ["nv12", pytest.param("yuyv", marks=pytest.mark.slow)])
def test_auto_is_the_matrix_of_each_frames_height(format, target):
    plan, rng = plain(format=format, matrix=tg.Pixels().matrix), np.random.default_rng(0)
    heights, kind = (576, 577, 480, 1080), scenes.format_of(plan.op.pixels, 3)
    sources = (0, 0, 38, 10), (0, 0, 76, 20), (0, 0, 60, 480), (0, 9, 114, 39)
    targets = (0, 0, 38, 10), (38, 0, 76, 10), (0, 10, 38, 20), (38, 10, 76, 20)
    places = [tg.Placement((h, 120), *each) for h, *each in zip(heights, sources, targets, strict=True)]
    frames = [scenes.random_frame(rng, kind, place.size) for place in places]
    with compiled([plan], target) as runner:
        actual, _ = scenes.call(runner, next(iter(runner.records)), plan, frames, places, [0, 0, 0])
    image = reference.untile(actual, plan.output)[0].view(np.uint8) ^ 128
    for frame, place, matrix in zip(frames, places, ("bt601", "bt709") * 2, strict=True):
        given = tuple(frame) if len(frame) > 1 else frame[0]
        expected, covered = reference.compose(
            [given], [place], (HEIGHT, WIDTH), tg.Pixels(format=format, matrix=matrix)
        )
        assert np.array_equal(image[covered], expected[covered])


@pytest.mark.parametrize(
    ("row", "grown", "shrunk"),
    [
        (Filter("two_taps", centre=0), [0, 45, 90, 135, 180, 180], [0]),
        pytest.param(Filter("one_tap", centre=0.5), [0, 0, 90, 90, 180, 180], [90], marks=pytest.mark.slow),
    ],
)
def test_a_filter_is_a_row_over_a_resampler(monkeypatch, row, grown, shrunk):
    monkeypatch.setitem(FILTERS, "trial", row)
    kernel = tg.prepare(plain(1, (1, 6), None, format="gray", resize="trial"))
    for expected in (grown, shrunk):
        place = tg.Placement((1, 3), (0, 0, 3, 1), (0, 0, len(expected), 1))
        pixels = kernel(np.uint8([[0, 90, 180]]), place=place).view(np.uint8) ^ 128
        assert pixels.reshape(-1)[: len(expected)].tolist() == expected
