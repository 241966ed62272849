"""The planes of PyAV's frames, which are both flat bytes and DLPack tensors."""

import numpy as np
import pytest

import tessgen as tg
from support.frames import FRAME, PLACE, SIZE, plain_kernel
from support.tools import need_module

pytestmark = pytest.mark.slow  # with the others that need a peer


@pytest.mark.parametrize(("theirs", "ours"), [("nv12", "nv12"), ("yuv420p", "i420")])
def test_planes_with_padded_rows(kernel, theirs, ours):
    frame = need_module("av").VideoFrame(50, 30, theirs)
    parts = np.split(FRAME.ravel(), [1500, 1875][: len(frame.planes) - 1])
    for plane, part in zip(frame.planes, parts, strict=True):
        rows = part.reshape(plane.height, -1)
        assert plane.line_size > rows.shape[1]
        plane.update(np.pad(rows, ((0, 0), (0, plane.line_size - rows.shape[1]))))
    kernel = kernel if ours == kernel.format else plain_kernel(SIZE, format=ours)
    assert np.array_equal(kernel(tg.Planes(*frame.planes), place=PLACE), kernel(FRAME, place=PLACE))


@pytest.mark.parametrize(
    ("theirs", "ours", "depth"),
    [("rgb24", "rgb", 3), ("bgra", "bgra", 4), ("gray", "gray", 1)],
)
def test_a_frame_of_one_plane(theirs, ours, depth):
    (plane,) = need_module("av").VideoFrame(50, 30, theirs).planes
    rows = np.random.default_rng(0).integers(0, 256, (30, plane.line_size), np.uint8)
    plane.update(rows)
    kernel, array = plain_kernel(SIZE, format=ours), rows[:, : 50 * depth].reshape(30, 50, depth)
    assert np.array_equal(kernel(tg.Planes(plane), place=PLACE), kernel(array, place=PLACE))
