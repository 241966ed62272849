"""The geometry of a placement, apart from any frame."""

import dataclasses
import pickle

import numpy as np
import pytest

import tessgen as tg
import tessrun
from support import manifests
from support.frames import (
    SIZE,
    fittings,
    stretched,
)
from tessgen import reference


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


@pytest.mark.parametrize(
    ("size", "options", "target"),
    [
        ((1080, 1920), {"shorter": 23}, (-9, -2, 31, 21)),
        ((1080, 1920), {"shorter": 23, "center": "floor"}, (-9, -1, 31, 22)),
        ((1080, 1920), {"shorter": 23, "center": False}, (0, 0, 40, 23)),
        ((1920, 1080), {"shorter": 23}, (0, -10, 23, 30)),
        ((9, 9), {"shorter": 25, "crop": (0, 0, 2, 4)}, (-2, -15, 23, 35)),
        ((9, 9), {"shorter": 19}, (1, 0, 20, 19)),
        ((9, 9), {"shorter": 19, "center": "floor"}, (2, 1, 21, 20)),
        ((9, 36), {"shorter": 10, "into": (0, 10, 22, 20)}, (-9, 10, 31, 20)),
    ],
)
def test_a_shorter_side(kernel, detector, size, options, target):
    source = options.get("crop", (0, 0, *size[::-1]))
    for taker in (kernel, detector()):
        assert taker.place(size, "crop", **options) == tg.Placement(size, source, target)


def test_a_float_crop_is_rounded_outwards(kernel):
    for crop, source in (
        ((0.9, -0.1, 3.1, 4), (0, -1, 4, 4)),
        (np.float32([2, 3.5, 2, 3.5]), (2, 3, 3, 4)),
    ):
        assert kernel.place((9, 9), "stretch", crop=crop).source == source


def test_a_placement_is_frozen_data():
    place = tessrun.Placement([np.int64(4), 6], np.array([0, 0, 6, 4]), [1, 2, 3, 4], 1)
    assert {pickle.loads(pickle.dumps(place))} == {stretched((4, 6), (1, 2, 3, 4), 1)}
    with pytest.raises(dataclasses.FrozenInstanceError):
        place.sample = 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": (32769, 4)}, "1 to 32768"),
        ({"size": (0, 4)}, "1 to 32768"),
        ({"size": (4, 4, 3)}, r"\(height, width\)"),
        ({"fit": "pad"}, "letterbox, stretch, crop"),
        ({"crop": (3, 0, 3, 4)}, "crop .* empty"),
        ({"into": (0.5, 0, 3, 4)}, "integers"),
        *(({"crop": (0, 0, 3, side)}, "finite") for side in (np.nan, np.inf, np.float32("-inf"))),
        ({"crop": (0, 0, 3.0)}, "four finite"),
        ({"crop": (0, 0, 3, 1e30)}, "up to 32768"),
        *(({"center": center}, "True, False or 'floor'") for center in ("round", 2, None, np.ones(2))),
        ({"shorter": 30}, "only 'crop'"),
        *(({"fit": "crop", "shorter": side}, "from 1 to 32768") for side in (0, 32769, 30.0, True)),
        ({"fit": "crop", "shorter": 30, "size": (1, 2000)}, "30x60000"),
        ({"fit": "crop", "shorter": 30, "into": (0, 0, 11, 20)}, "own edges"),
        ({"crop": (0, 0, 32769, 4)}, "up to 32768"),
        ({"into": (0, 5, 4, 2)}, "into .* empty"),
        ({"into": (0, 0, 22, 21)}, "into .* within"),
        ({"sample": -1}, "count from 0"),
    ],
)
def test_refused_placements(kernel, options, cause):
    with pytest.raises(tg.BindingError, match=cause):
        kernel.place(**{"size": (4, 4), "fit": "stretch"} | options)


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
