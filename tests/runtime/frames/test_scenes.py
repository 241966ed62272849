"""What kernels and packs make of frames: formats, fills, mosaics and batches."""

import pickle

import numpy as np
import pytest

import tessgen as tg
import tessrun
from support import manifests
from support.frames import (
    BGR,
    FITS,
    NV12,
    SIZE,
    assert_pre,
    composed,
    noise,
    nv12,
    pixels_of,
    plain_kernel,
    stretched,
)
from support.requests import pixel_plan
from tessgen import reference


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
        tg.Pixels(-255, 510, format="nv12", check_range=False),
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
    pixels = tg.Pixels(0, 255, format="nv12")
    model, floats = (load(two_images_and_two_stages(), pixels=each) for each in (pixels, None))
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
