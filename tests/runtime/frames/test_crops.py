"""Crops from boxes, whose placements C makes."""

import pickle

import numpy as np
import pytest

import tessgen as tg
from support.frames import FITS, FRAME, NV12, assert_pre, composed, dirty, nv12
from tessrun.frames.crops import Crops, fitted_boxes
from tessrun.kernels import scenes

SIZE = 30, 50


def random_boxes(rng, count):
    """Some leave the frame, some lie on whole pixels, and some are empty or inside out."""
    corners = rng.uniform(-9, 50, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(-3, 40, (count, 2)) * (rng.random((count, 2)) < 0.9)])
    return np.float32(np.where(rng.random((count, 4)) < 0.3, boxes.round(), boxes))


@pytest.mark.parametrize("center", [True, False, "floor"])
def test_each_box_gets_what_place_gives_it(detector, kernel, center):
    rng = np.random.default_rng(0)
    for fit, shorter in (*((fit, None) for fit in FITS), *(("crop", side) for side in (1, 17, 22, 23, 256))):
        boxes, how = random_boxes(rng, 50), {"center": center, "shorter": shorter}
        for taker, batch, kind in ((kernel, 1, Crops), (detector(NV12, 3), 3, Crops), (detector(), 1, list)):
            sound = np.hstack([boxes[:, :2], np.maximum(boxes[:, :2], boxes[:, 2:])])
            places = [taker.place(SIZE, fit, crop=x, sample=at % batch, **how) for at, x in enumerate(sound)]
            batches = taker.crops(SIZE, boxes, fit, **how)
            assert batches == [places[at : at + batch] for at in range(0, 50, batch)]
            assert {type(each) for each in batches} == {kind}


def test_a_very_thin_box_loses_its_ends_and_spoils_no_other(kernel):
    boxes = [[1920, 300, 1920, 500], [0, 7, 1000, 9], [10, 10, 200, 300]]
    batches = kernel.crops((1080, 1920), boxes, "crop", shorter=256)
    sources = [(1920, 336, 1921, 464), (372, 7, 628, 9), (10, 10, 200, 300)]
    assert [list(each) for each in batches] == [
        [kernel.place((1080, 1920), "crop", crop=source, shorter=256)] for source in sources
    ]
    size = kernel.output.shape[-3:-1]
    assert fitted_boxes(size, 1, (1080, 1920), boxes, "crop", True, 256) == batches


def test_place_refuses_a_box_that_is_inside_out(kernel):
    with pytest.raises(tg.BindingError, match="right beyond left"):
        kernel.place((512, 512), "stretch", crop=(300.0, 200.0, 50.0, 60.0))


def test_boxes_of_any_numbers(kernel):
    wide = np.zeros((1, 6), np.float32)
    wide[0, :4] = 1, 2, 4, 5
    nearly = [(2 - 1e-12, 2, 3 + 1e-12, 5)]  # FP32 would round these inwards
    for boxes in (wide[:, :4], [(1, 2, 4, 5)], np.uint8([[1, 2, 4, 5]]), np.float16(wide[:, :4]), nearly):
        assert kernel.crops(SIZE, boxes)[0][0].source == (1, 2, 4, 5)
    assert kernel.crops(SIZE, [(3, 3, 3, 3)])[0][0].source == (3, 3, 4, 4)
    assert kernel.crops(SIZE, []) == kernel.crops(SIZE, wide[:0, :4]) == []


def test_a_batch_is_a_sequence(detector):
    (places,) = detector(NV12, 3).crops(SIZE, random_boxes(np.random.default_rng(1), 3))
    listed = list(places)
    assert (len(places), places[-1], places[1:], repr(places)) == (3, listed[2], listed[1:], repr(listed))
    assert pickle.loads(pickle.dumps(places)) == listed


def test_new_boxes_need_no_new_scene(detector, monkeypatch):
    model, rng, checks, planes_of = detector(NV12, 3), np.random.default_rng(2), [], scenes.planes_of
    monkeypatch.setattr(scenes, "planes_of", lambda *given: checks.append(None) or planes_of(*given))
    for turn, count in enumerate((1, 7, 3, 2)):
        frame = nv12(*SIZE, turn)
        for places in model.crops(SIZE, random_boxes(rng, count)):
            expected = detector(None, 3).pre(composed([frame] * 3, places, NV12, 9, 3))
            assert_pre(model, [frame], expected, place=places, fill=9, threads=1 + turn % 2)
    assert len(checks) == 1


def test_crops_serve_wherever_a_list_does(detector, kernel):
    model, frames = detector(NV12, 3), [nv12(*SIZE, seed) for seed in range(3)]
    (places,) = model.crops(SIZE, random_boxes(np.random.default_rng(3), 3))
    for given in (frames, np.stack(frames), tg.Planes(FRAME[:30], FRAME[30:]), FRAME.tobytes()):
        assert_pre(model, [given], model.pre(given, place=list(places)), place=places)
    with pytest.raises(tg.BindingError, match="sample 1; the batch has 1"):
        kernel(FRAME, place=places)
    with pytest.raises(tg.BindingError, match="its placement is for 30x50"):
        model.pre(nv12(30, 48), place=places)
    with pytest.raises(tg.BindingError, match="one item of what crops returned"):
        model.pre(FRAME, place=[places])


def test_a_refusal_names_the_crops_of_its_own_call(detector):
    model = detector(NV12, 3)
    model.pre(FRAME, place=model.crops(SIZE, [(0, 0, 9, 9)])[0], fill="zero")
    out, (places,) = dirty(model), model.crops(SIZE, [(0, 0, 9, 9), (-1, 0, 9, 9)])
    with pytest.raises(tg.BindingError, match=r"\(-1, 0, 9, 9\) leaves"):
        model.pre(FRAME, place=places, fill="zero", out=out)
    assert (out[0] == 0x5A).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"boxes": [(0, 0, 4, 4), (0, 0, x, 4)]}, "box 1.*finite") for x in (np.nan, np.inf, -np.inf)),
        ({"boxes": [(0, 0, 4e4, 4)]}, "box 0.*up to 32768"),
        *(({"boxes": x}, r"an \(N, 4\) array") for x in (np.ones((2, 6)), [1, 2, 3, 4], [[1], [1, 2]], None)),
        ({"size": (0, 4)}, "1 to 32768"),
        ({"fit": "pad"}, "letterbox, stretch, crop"),
        ({"shorter": 30}, "only 'crop'"),
    ],
)
def test_refused_crops(detector, kernel, options, cause):
    for taker in (kernel, detector()):
        with pytest.raises(tg.BindingError, match=cause):
            taker.crops(**{"size": SIZE, "boxes": []} | options)
