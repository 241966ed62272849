"""A stream's calls are checked once, and each still reads its own frame."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tessgen as tg
from support.frames import NV12, PLACE, assert_pre, composed, noise, nv12, stretched
from tessrun.kernels import scenes


def pitched(frame, pitch=64):
    wide = noise(len(frame), pitch, seed=9)[:, : frame.shape[1]]
    wide[...] = frame
    return wide


FORMS = {
    "array": lambda frame: frame,
    "pitched": pitched,
    "bytes": np.ndarray.tobytes,
    "planes": lambda frame: tg.Planes(pitched(frame[:30]), pitched(frame[30:], 70)),
    "list": lambda frame: [frame],
}


@pytest.fixture
def checks(monkeypatch):
    """It gains an item each time that a frame's planes are checked."""
    made, planes_of = [], scenes.planes_of
    monkeypatch.setattr(scenes, "planes_of", lambda *given: made.append(None) or planes_of(*given))
    return made


@pytest.mark.parametrize("form", FORMS)
def test_cameras_that_take_turns_are_checked_once_each(detector, checks, form):
    for turn in range(9):
        if turn == 3:
            checks.clear()
        frame, place = nv12(30, 50, turn), stretched((30, 50), (turn % 3, 0, 22, 20))
        expected = detector().pre(composed([frame], [place], NV12, (1, 2, 3)))
        assert_pre(detector(NV12), [FORMS[form](frame)], expected, place=place, fill=(1, 2, 3))
    assert not checks


def test_a_corner_is_checked_once(kernel, checks):
    first = kernel(nv12(6, 10), at=(3, 5))
    checks.clear()
    assert np.array_equal(kernel(nv12(6, 10), at=(3, 5)), first) and not checks
    assert np.array_equal(kernel(nv12(6, 10), at=(4, 5))[1:], first[:-1])


def test_a_call_that_differs_is_checked_again(kernel):
    frame, places = nv12(6, 10), [stretched((6, 10))]
    for good, bad in (
        ({"fill": 1}, {"fill": 1.0}),
        ({"fill": (1, 2, 3)}, {"fill": (1, 2, 3.0)}),
        ({"at": (1, 2)}, {"at": (1.0, 2)}),
        ({}, {"input": frame.view(np.int8)}),
        ({}, {"input": frame[::-1]}),
    ):
        kernel(frame, **good)
        with pytest.raises(tg.BindingError):
            kernel(**{"input": frame} | bad)
    kernel(frame, place=places)
    places[0] = stretched((6, 12))
    with pytest.raises(tg.BindingError, match="placement is for 6x12"):
        kernel(frame, place=places)


def test_no_frame_is_kept_alive(kernel):
    frame = nv12(8, 14)
    watch = weakref.ref(frame)
    kernel(frame)
    del frame
    assert watch() is None


def test_threads_that_share_a_pack_get_their_own_frames(detector):
    model, frames = detector(NV12), [nv12(30, 50, seed) for seed in range(4)]
    expected = [detector().pre(composed([frame], [PLACE], NV12)) for frame in frames]

    def stream(frame, wanted):
        for _ in range(300):
            assert_pre(model, [frame], wanted, place=PLACE)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stream, frames, expected))
