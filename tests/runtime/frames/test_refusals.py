"""Frames, calls and requests that are refused, by name and before anything is written."""

import numpy as np
import pytest

import tessgen as tg
from support.frames import BGR, FRAME, NV12, PLACE, SIZE, WHOLE, dirty, noise, nv12, stretched
from support.requests import pixel_plan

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
    (FRAME, {"place": stretched((30, 50), (22, 0, 23, 20))}, "must overlap"),
    (FRAME, {"place": stretched((30, 50), (0, -9, 22, 0))}, "must overlap"),
    (FRAME, {"place": stretched((30, 50), (-32760, 0, 9, 20))}, "up to 32768"),
    (FRAME, {"place": [stretched((30, 50), box) for box in ((-5, -9, 9, 1), (8, -3, 40, 20))]}, "0 overlap"),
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


def test_a_refusal_in_the_last_sample_writes_no_sample(detector):
    model = detector(NV12, 3)
    out, places = dirty(model), [stretched((4, 4), sample=sample) for sample in (0, 1, 2, 2)]
    with pytest.raises(tg.BindingError, match="sample 2 overlap"):
        model.pre(nv12(4, 4), place=places, out=out, threads=2)
    with pytest.raises(tg.BindingError, match="2 frames, and the batch has 3"):
        model.pre([nv12(*SIZE)] * 2, out=out)
    assert (out[0] == 0x5A).all()


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (tg.Pixels(format="p010"), "format is 'p010'.*nv12"),
        (tg.Pixels(format="nv12", matrix="bt2020"), "matrix is 'bt2020'.*bt709"),
        (tg.Pixels(format="bgr", matrix="bt709"), "only a YUV format"),
        (tg.Pixels(resize="lanczos"), "resize is 'lanczos'.*nearest"),
        (tg.Pixels(format="rgba", channel_order=(0, 1, 3)), "becomes RGB"),
    ],
)
def test_refused_requests(pixels, cause):
    with pytest.raises(tg.AdmissionError, match=cause):
        pixel_plan(tg.PixelCast(pixels), (4, 4, 3))


@pytest.mark.slow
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
