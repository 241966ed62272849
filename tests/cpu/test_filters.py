"""Each filter, and grey, against the reference: on every target, each plane between guard pages."""

import contextlib
import functools
import itertools

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import tessgen
from support.exactness import assert_same_bytes, compiled
from support.frames import SIZE, composed, nv12
from support.requests import pixel_plan
from support.tools import CPU_TARGETS, need_target
from tessgen.building import units
from tessgen.planning.pixels import FILTERS, MATRICES, frame_channels
from tessgen.reference.filters import METHODS
from tessgen.tools.verify import scenes
from tessrun.frames.formats import FORMATS
from tessrun.frames.placement import MOST_ABREAST, MOST_SIDE

HEIGHT, WIDTH = 37, 141
TILES, BLOCKS, PADDED = (
    tg.MlaTiled((8, 40, 3)),
    tg.MlaCBlocked((8, 40, 3)),
    tg.MlaTiled((5, 64, 3), None, "pad16"),
)
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# Down and across.
RATIOS = [
    *((ratio, ratio) for ratio in (0.01, 0.5, 0.93, 1, 1.07, 1.5, 2, 3, 4.22, 8)),
    *[(1, 2), (2, 1), (1, 0.6), (0.6, 1), (3, 1.3), (0.3, 7.7), (17, 33), (90, 0.1), (0.1, 90)],
]


def plain(resize, format, channels=3, layout=TILES, **pixels):
    """A plan whose codes are its pixels less 128, so that no error in a pixel is rounded away."""
    op = tg.PixelQuant(1, -128, pixels=tg.Pixels(0, 1, format=format, resize=resize, **pixels))
    return pixel_plan(op, (1, HEIGHT, WIDTH, channels), layout)


def imagenet(op, layout, resize, format, **pixels):
    pixels = tg.Pixels(MEAN, STD, format=format, resize=resize, **pixels)
    return pixel_plan(op(pixels=pixels), (1, HEIGHT, WIDTH, 3), layout)


# Readers, filters and arithmetic are separate parts of a kernel, so not every combination is tried.
PLANS = {
    "pillow_bicubic-nv12": lambda: plain("pillow_bicubic", "nv12"),
    "pillow_bicubic-bgra": lambda: plain("pillow_bicubic", "bgra", layout=BLOCKS),
    "pillow_bilinear-rgb": lambda: plain("pillow_bilinear", "rgb", layout=None),
    "pillow_bilinear-any": lambda: plain("pillow_bilinear", None, channel_order=(0, 0, 0)),
    "torch_bilinear-bgr": lambda: plain("torch_bilinear", "bgr"),
    "torch_bilinear-gray": lambda: plain("torch_bilinear", "gray"),
    "torch_bicubic-i420": lambda: plain("torch_bicubic", "i420", layout=PADDED, matrix="bt709"),
    "torch_bicubic-four": lambda: plain("torch_bicubic", None, 4, None),
    "area-nv21": lambda: plain("area", "nv21", matrix="bt601_full"),
    "cubic-uyvy": lambda: plain("cubic", "uyvy", matrix="bt709_full"),
    "linear_tf1-rgba": lambda: plain("linear_tf1", "rgba"),
    "bfloat16": lambda: imagenet(tg.PixelCast, BLOCKS, "pillow_bilinear", "yuyv", matrix="bt601"),
    "int8": lambda: imagenet(
        functools.partial(tg.PixelQuant, 53.6, -14), TILES, "area", "bgr", channel_order=(2, 0, 1)
    ),
    "one_of_gray": lambda: plain("cubic", "gray", 1, None),
    "one_picked": lambda: plain("torch_bilinear", "nv12", 1, None, channel_order=(1,)),
    "grey-pillow_bicubic-bgr": lambda: plain("pillow_bicubic", "bgr", 1, tg.MlaTiled((8, 40, 1))),
    "grey-linear-nv12": lambda: plain("linear", "nv12", 1, None),
    "grey-nearest-rgba": lambda: plain("nearest", "rgba", 1, None),
    "grey-area-yuyv": lambda: plain("area", "yuyv", 1, None),
}
QUICK = {
    *(("pillow_bicubic-nv12", target) for target in CPU_TARGETS),
    ("torch_bilinear-bgr", "a65"),
    ("grey-linear-nv12", "portable"),
}


class Trials:
    """One compiled plan, and seeded frames for it."""

    def __init__(self, runner, plan):
        self.runner, self.plan, self.rng = runner, plan, np.random.default_rng(0)
        self.counts = itertools.cycle(frame_channels(plan.op.pixels, plan.output.shape[-1]))
        self.even = scenes.format_of(plan.op.pixels, 3).needs_even_width

    def placed(self, height, width, target, margins=(0,)):
        """A source of that size. Each of its sides lies one of the `margins` inside its frame."""
        left, top, right, bottom = self.rng.choice(margins, 4).tolist()
        rows, columns = (
            min(max(side, 1), MOST_SIDE) for side in (top + height + bottom, left + width + right)
        )
        size = rows, columns + columns % 2 * self.even
        return tg.Placement(size, (left, top, left + width, top + height), target)

    def check(self, *places):
        rng, pixels, count = self.rng, self.plan.op.pixels, next(self.counts)
        frames = [scenes.random_frame(rng, scenes.format_of(pixels, count), each.size) for each in places]
        if rng.random() < 0.3:  # only the least and the greatest bytes, which make a filter overshoot
            for plane in itertools.chain(*frames):
                plane[...] = plane // 128 * 255
        fill, how = (
            scenes.random_fill(rng, pixels, count),
            (rng.random() < 0.6, int(rng.choice((1, 1, 2, 5)))),
        )
        scenes.try_scene(self.runner, "k0", self.plan, frames, list(places), fill, *how)


@pytest.fixture(scope="module")
def runner_for():
    """Compile a plan once for all its tests."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name, target: stack.enter_context(compiled([PLANS[name]()], target)))


@pytest.fixture
def trials(request, runner_for):
    name, target = request.param
    return Trials(runner_for(name, target), PLANS[name]())


def tried_on(names, quick):
    """Run a test for these plans on every target. All but the `quick` pairs are slow."""
    cases = [
        pytest.param(each, id="-".join(each), marks=() if each in quick else pytest.mark.slow)
        for each in itertools.product(names, CPU_TARGETS)
    ]
    return pytest.mark.parametrize("trials", cases, indirect=True)


every_plan = tried_on(PLANS, QUICK)
# The long tests take one plan for each way to find weights.
each_kind_of_filter = tried_on(
    ["pillow_bicubic-nv12", "torch_bilinear-bgr", "area-nv21", "cubic-uyvy", "linear_tf1-rgba"],
    {("pillow_bicubic-nv12", "avx2")},
)


def test_every_filter_format_and_matrix_is_tried():
    tried = [plan().op.pixels for plan in PLANS.values()]
    assert {each.resize for each in tried} == set(FILTERS) == set(METHODS)
    assert {each.format for each in tried} == {*FORMATS, None}
    assert {each.matrix for each in tried} == {*MATRICES, "auto"}


@every_plan
def test_each_ratio_on_whole_frames_and_on_crops_that_may_leave_them(trials):
    for (down, across), margins in itertools.product(RATIOS, [(0,), (0, 1, 2, 3, 33, -1, -2, -7)]):
        rows, columns = (int(trials.rng.integers(1, side + 1)) for side in (HEIGHT, WIDTH))
        y, x = (int(trials.rng.integers(room + 1)) for room in (HEIGHT - rows, WIDTH - columns))
        size = max(int(rows * down), 1), max(int(columns * across), 1)
        trials.check(trials.placed(*size, (x, y, x + columns, y + rows), margins))


@each_kind_of_filter
def test_the_smallest_sizes(trials):
    for height, width, rows, columns in [(1, 1, 1, 1), *trials.rng.integers(1, 6, (20, 4)).tolist()]:
        trials.check(trials.placed(height, width, (WIDTH - columns, HEIGHT - rows, WIDTH, HEIGHT)))


@every_plan
def test_a_source_that_misses_its_frame_or_dwarfs_it(trials):
    for source in [(50, 0, 250, 9), (-300, -99, -1, -1), (0, 9, 10, 70), (-200, -100, 300, 100)]:
        trials.check(tg.Placement((9, 10), source, (3, 2, 90, 30)))


@every_plan
def test_targets_that_leave_the_tensor(trials):
    for (down, across), margins in zip(RATIOS[:-3], itertools.cycle([(0,), (0, 3, -2, -9)])):
        left, top, right, bottom = trials.rng.choice((-5, 0, 1, 16, 43), 4).tolist()
        target = -left, -top, WIDTH + right, HEIGHT + bottom
        size = max(int((target[3] + top) * down), 1), max(int((target[2] + left) * across), 1)
        trials.check(trials.placed(*size, target, margins))
    # Only a corner of each shows, and of the first only one pixel.
    corners = (-59, -39, 1, 1), (70, -30, 200, 20), (WIDTH - 1, 20, 300, 90), (-99, HEIGHT - 9, 77, 80)
    trials.check(*(trials.placed(131, 203, target) for target in corners))


@each_kind_of_filter
@pytest.mark.parametrize("size", [(1, 1), (3, MOST_SIDE), (MOST_SIDE - 1, 2)], ids=str)
def test_the_greatest_ratios(trials, size):
    vast = -20000, HEIGHT - MOST_SIDE, MOST_SIDE - 20000, HEIGHT
    for target in ((0, 0, WIDTH, HEIGHT), (5, 5, 6, 6), (1, 1, 4, 3), vast):
        trials.check(trials.placed(*size, target))


@each_kind_of_filter
def test_the_most_targets_abreast_with_wide_sources(trials):
    widths = itertools.cycle((8191, 1, 700, 2, 33, MOST_SIDE, 3, 1920))
    targets = [(2 * at, at % 5, 2 * at + 2, HEIGHT - at % 7) for at in range(MOST_ABREAST)]
    places = [
        trials.placed(2 if width > 1000 else 60, width, target)
        for width, target in zip(widths, targets, strict=False)
    ]
    trials.check(*places)


@tried_on(["pillow_bicubic-nv12", "bfloat16", "int8", "grey-pillow_bicubic-bgr"], quick=())
def test_the_scenes_of_verify(trials):
    """They have mosaics, zero borders, and frames that are tall enough for the other matrix."""
    scenes.try_scenes(trials.runner, "k0", trials.plan)


@pytest.mark.slow
@pytest.mark.parametrize("resize", ["pillow_bicubic", "torch_bilinear"])
def test_a_frame_of_8k_with_the_flags_of_a_release(resize):
    op = tg.PixelQuant(1, -128, pixels=tg.Pixels(0, 1, format="nv12", resize=resize))
    plan, rng = pixel_plan(op, (1, 224, 224, 3), tg.MlaTiled((32, 128, 3))), np.random.default_rng(0)
    places = [tg.Placement((4320, 7680), (0, 0, 7680, 4320), (-116, -16, 339, 240))]
    frames, expected = [scenes.random_frame(rng, FORMATS["nv12"], places[0].size)], None
    for target in CPU_TARGETS:
        with compiled([plan], target, units.FLAGS) as runner:
            actual, prefill = scenes.call(runner, "k0", plan, frames, places, (1, 2, 3), parts=2)
        if expected is None:
            expected = scenes.expected(plan, frames, places, (1, 2, 3), prefill)
        assert_same_bytes(actual, expected, target)


@pytest.mark.slow
def test_a_batch_whose_samples_have_mosaics(tmp_path):
    path, pixels = (
        manifests.written(tmp_path, manifests.detector(3)),
        tg.Pixels(format="nv12", resize="torch_bicubic"),
    )
    frames = [nv12(90, 120), nv12(8, 6), nv12(600, 40)]
    places = [
        tg.Placement((90, 120), (-4, 3, 111, 95), (-7, -2, 11, 25), sample=2),
        tg.Placement((8, 6), (0, 0, 6, 8), (11, 1, 40, 19), sample=2),
        tg.Placement((600, 40), (0, 0, 40, 600), (0, 0, SIZE[1], SIZE[0])),
    ]
    (expected,) = tg.load_pack(path).pre(composed(frames, places, pixels, 114, batch=3))
    (actual,) = tg.load_pack(path, pixels=pixels).pre(frames, place=places, fill=114)
    assert_same_bytes(actual, expected, places)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_verify_finds_a_batch_exact(tmp_path, capsys, target):
    need_target(target)
    flags = "--format", "nv12", "--resize", "pillow_bilinear", "--target", target
    assert tessgen("verify", manifests.written(tmp_path, manifests.detector(3)), *flags) == 0
    assert "pre_scenes: exact" in capsys.readouterr().out
