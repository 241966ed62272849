"""Camera frames in: every arithmetic, layout and placement, against the definition."""

import random
from dataclasses import replace

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, tessgen
from support.exactness import assert_same_bytes, compiled
from support.paths import REAL_PACKS
from support.requests import pixel_plan, plan_of, random_dense, random_tiled
from support.tools import BOARD_FIRST, CPU_TARGETS
from tessgen import reference
from tessgen.cpu.isa import INSTRUCTION_SETS
from tessgen.cpu.lowering.pixel_arithmetic import cheapest
from tessgen.planning.operations import ROUNDINGS
from tessgen.tools.verify.frame import try_placements

BGR = tg.Pixels(channel_order=(2, 1, 0))
IMAGENET = tg.Pixels((123.675, 116.28, 103.53), (58.395, 57.12, 57.375), (2, 1, 0))
GAMMA = tg.Pixels(values=(np.arange(256) / 255) ** 2.2)
YOLO = 255.12458585747225, -128
ARITHMETIC = [
    (tg.PixelQuant(*YOLO, pixels=BGR), "offset"),
    (tg.PixelQuant(1, 0, pixels=tg.Pixels(128, 1)), "offset"),
    (
        tg.PixelQuant(1, 0, pixels=tg.Pixels(values=np.int8(np.add.outer((0, 5, 9), np.arange(256))))),
        "offset",
    ),
    (tg.PixelQuant(53.6, -14, pixels=IMAGENET), "fixed_point"),
    (tg.PixelQuant(127.56226261952334, pixels=tg.Pixels(127.5, 127.5)), "fixed_point"),
    (tg.PixelQuant(9000, 3, "toward_negative", tg.Pixels(100.3, -255)), "fixed_point"),
    (tg.PixelQuant(*YOLO, pixels=GAMMA), "table"),
    (tg.PixelCast(BGR), "scaled"),
    (tg.PixelCast(IMAGENET), "scaled"),
    (tg.PixelCast(tg.Pixels(7, -3)), "scaled"),
    (tg.PixelCast(tg.Pixels(0, 1e-38)), "table"),
    (tg.PixelCast(GAMMA), "table"),
]


def assert_placed_exactly(plans, target):
    with compiled(plans, target) as runner:
        for index, plan in enumerate(plans):
            try_placements(runner, f"k{index}", plan)
            whole = np.random.default_rng(index).integers(0, 256, plan.input.nbytes, np.uint8)
            expected = np.full(plan.output.nbytes, 0x5A, np.uint8)
            actual = runner.run(f"k{index}", whole, expected)
            reference.run(plan, whole, expected)
            assert_same_bytes(actual, expected, plan)


def test_the_definition_on_literal_values():
    values = reference.normalize(
        np.array([[0, 51, 255]], np.uint8), tg.Pixels((1, 2, 3), (2, 7, 255), (2, 1, 0))
    )
    assert values.tolist() == [[127, 7, np.float32(-3) / np.float32(255)]]


@pytest.mark.parametrize(("op", "kind"), ARITHMETIC, ids=range(len(ARITHMETIC)))
def test_the_cheapest_arithmetic_is_found(op, kind):
    assert cheapest(pixel_plan(op, (2, 2, 3)).op, INSTRUCTION_SETS["a65"])[0].kind == kind


@pytest.mark.parametrize(
    ("op", "target", "why"),
    [
        (tg.PixelQuant(*YOLO, pixels=GAMMA), "a65", "does not give the defined code for all 256 values"),
        (tg.PixelCast(GAMMA), "avx2", "does not give the defined code for all 256 values"),
        (tg.PixelCast(BGR), "portable", "portable has no vector arithmetic for pixels"),
    ],
)
def test_explain_says_when_and_why_a_table_is_used(op, target, why):
    text = pixel_plan(op, (2, 2, 3)).explain(target)
    assert "by a table in scalar code, several times slower" in text
    assert why in text
    assert "by a table" not in pixel_plan(tg.PixelCast(BGR), (2, 2, 3)).explain("a65")


def test_yolo_pixels_take_one_xor():
    source = tg.emit(pixel_plan(ARITHMETIC[0][0], (640, 640, 3), tg.MlaTiled((32, 128, 3))), "a65")
    assert "veorq_u8" in source
    assert "vmulq" not in source and "CODES" not in source and "line[" not in source


@pytest.mark.parametrize("target", BOARD_FIRST)
def test_each_arithmetic_on_all_256_values(target):
    assert_placed_exactly(
        [pixel_plan(op, (1, 7, 75, 3), tg.MlaTiled((4, 40, 3))) for op, _ in ARITHMETIC], target
    )


def random_pixel_plan(seed):
    rng = random.Random(seed)
    shape = (
        *[1] * rng.randint(0, 2),
        rng.randint(4, 9),
        rng.choice((64, 65, 70, 97, 130)),
        rng.choice((1, 2, 3, 3, 4)),
    )
    order = (
        None
        if shape[-1] != 2 and rng.random() < 0.3
        else [rng.randrange(rng.choice((1, 3, 4))) for _ in range(shape[-1])]
    )
    pixels = tg.Pixels([rng.uniform(0, 200) for _ in range(shape[-1])], rng.uniform(20, 255), order)
    op = rng.choice(
        (
            tg.PixelCast(pixels),
            tg.PixelQuant(rng.uniform(10, 300), rng.randint(-128, 127), rng.choice(ROUNDINGS), pixels),
        )
    )
    layout = random_dense(rng, shape, "int8" if isinstance(op, tg.PixelQuant) else "bfloat16")
    while rng.random() < 0.75 or (getattr(layout, "axes", None) and layout.axes[3] != len(shape) - 1):
        layout = random_tiled(rng, shape, (tg.MlaTiled, tg.MlaCBlocked))
    return pixel_plan(op, shape, layout)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_random_layouts_orders_and_placements(target):
    tiny = [pixel_plan(tg.PixelCast(BGR), shape, tg.MlaTiled((1, 2, 3))) for shape in ((1, 1, 3), (3, 5, 3))]
    assert_placed_exactly([*map(random_pixel_plan, range(30)), *tiny], target)


def letterboxed(frame, shape, at, fill):
    image = np.full((*shape[-3:-1], frame.shape[-1]), fill, np.uint8)
    image[at[0] : at[0] + frame.shape[0], at[1] : at[1] + frame.shape[1]] = frame
    return image


@pytest.fixture(scope="module")
def kernel():
    return tg.prepare(
        pixel_plan(tg.PixelQuant(53.6, -14, pixels=IMAGENET), (1, 40, 50, 3), tg.MlaTiled((16, 13, 3)))
    )


def test_crops_and_four_channels_need_no_copy_and_no_new_kernel(kernel):
    camera = np.random.default_rng(0).integers(0, 256, (90, 120, 4), np.uint8)
    for frame, fill, threads in ((camera[5:30:2, 7:44], 114, 1), (camera[:31, :47, :3].copy(), (1, 2, 3), 3)):
        floats = reference.normalize(letterboxed(frame, (40, 50, 3), (9, 3), fill), IMAGENET)
        expected = reference.tile(reference.quantize(floats, 53.6, -14), kernel.output.layout)
        assert kernel(frame, at=(9, 3), fill=fill, threads=threads).tobytes() == expected.tobytes()
    whole = camera[:40, :50, :3].copy()
    assert kernel(whole.tobytes()).tobytes() == kernel(whole[None]).tobytes()


FRAME = np.zeros((40, 50, 3), np.uint8)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME.astype(np.float32), {}, "built for pixels"),
        (FRAME[..., ::-1], {}, "channel_order"),
        (FRAME[::-1], {}, "byte strides"),
        (FRAME[:, ::2], {}, "byte strides"),
        (FRAME[..., 0], {}, "3 or 4 channels"),
        (FRAME[:0], {}, "not be empty"),
        (FRAME, {"at": (1, 0)}, r"40x50 at \(1, 0\)"),
        (FRAME[:9], {"at": (-1, 0)}, "at is"),
        (FRAME[:9], {"at": 3}, "at is"),
        (FRAME, {"fill": 256}, "fill is 256"),
        (FRAME, {"fill": (1, 2)}, "fill is"),
        (bytes(10), {}, "holds 10 bytes"),
    ],
    ids=range(12),
)
def test_a_bad_frame_is_refused_and_nothing_is_written(kernel, frame, options, message):
    out = bytearray(kernel.output.nbytes)
    with pytest.raises(tg.BindingError, match=message):
        kernel(frame, out, **options)
    assert not any(out)


@pytest.mark.parametrize(
    ("pixels", "shape", "message"),
    [
        (tg.Pixels(std=0), (4, 4, 3), "std is 0"),
        (tg.Pixels(mean=(1, 2)), (4, 4, 3), "mean is"),
        (tg.Pixels(mean=np.nan), (4, 4, 3), "finite"),
        (tg.Pixels(channel_order=(0, 1, 4)), (4, 4, 3), "channel_order"),
        (tg.Pixels(channel_order="bgr"), (4, 4, 3), r"\(2, 1, 0\)"),
        (tg.Pixels(values=range(255)), (4, 4, 3), "256 finite numbers"),
        (tg.Pixels(mean=3, values=range(256)), (4, 4, 3), "one or the other"),
        (tg.Pixels(), (4, 4, 2), "Say which with channel_order"),
        (tg.Pixels(), (2, 4, 4, 3), "one image"),
        (tg.Pixels(), (4, 5000, 3), "the most is 24576"),
        ("bgr", (4, 4, 3), "pass a Pixels"),
    ],
    ids=range(11),
)
def test_refused_requests(pixels, shape, message):
    with pytest.raises(tg.AdmissionError, match=message):
        pixel_plan(tg.PixelCast(pixels), shape)


def test_quanttess_refuses_uint8_and_the_ev74_refuses_pixels():
    with pytest.raises(tg.AdmissionError, match="Use PixelQuant"):
        plan_of(tg.QuantTess(1), (4, 4, 3), "uint8", "int8", None, tg.MlaTiled((4, 4, 3)))
    with pytest.raises(tg.AdmissionError, match=r"PixelCast.*CPU target"):
        tg.emit(pixel_plan(tg.PixelCast(), (4, 4, 3)), "ev74")


def assert_same_as_floats(camera, plain, pixels):
    rng, height, width = (
        np.random.default_rng(0),
        *next(t for t in camera.inputs if t.dtype == "uint8").shape[-3:-1],
    )
    for rows, columns, at in ((height, width, (0, 0)), (height - 7, width - 5, (3, 1))):
        frame = rng.integers(0, 256, (rows, columns + 9, 3), np.uint8)[:, :columns]
        others = [rng.random(tensor.shape, np.float32) for tensor in plain.inputs]
        floats = reference.normalize(letterboxed(frame, (height, width, 3), at, 114), pixels)
        sides = [
            [image if t.dtype == "uint8" else other for t, other in zip(camera.inputs, others, strict=True)]
            for image in (frame, floats)
        ]
        assert list(map(bytes, camera.pre(*sides[0], at=at, fill=114))) == list(
            map(bytes, plain.pre(*sides[1]))
        )


@pytest.mark.slow
@pytest.mark.parametrize("pixels", [BGR, IMAGENET], ids=["bgr", "imagenet"])
@pytest.mark.parametrize("path", REAL_PACKS, ids=lambda path: path.stem)
def test_real_packs_on_pixels_equal_the_same_packs_on_floats(path, pixels):
    pixels = replace(pixels, check_range=False)
    if not any(tensor.shape[-1] == 3 for tensor in tg.load_pack(path).inputs):  # no image
        with pytest.raises(tg.AdmissionError, match="Build without pixels"):
            tg.load_pack(path, pixels=pixels)
    else:
        assert_same_as_floats(tg.load_pack(path, pixels=pixels), tg.load_pack(path), pixels)


@pytest.mark.slow
def test_build_flags_make_a_pack_take_frames(tmp_path):
    path = manifests.written(tmp_path, manifests.detector())
    flags = "--mean", *IMAGENET.mean, "--std", *IMAGENET.std, "--channel-order", 2, 1, 0
    assert tessgen("build", path, "-o", tmp_path, "--name", "camera", "--no-range-check", *flags) == 0
    plain = tg.load_pack(path)
    assert_same_as_floats(imported(tmp_path / "camera"), plain, IMAGENET)
    with pytest.raises(tg.BindingError, match="Build it with pixels"):
        plain.pre(np.zeros((20, 22, 3), np.float32), fill=114)
    np.save(tmp_path / "gamma.npy", np.float32(GAMMA.values))
    assert tessgen("verify", path, "images", "--pixel-values", tmp_path / "gamma.npy") == 0
