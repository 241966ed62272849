"""Time a kernel of a pixel format. It has no input of a fixed size, so it gets a letterboxed 1080p frame."""

import timeit
from functools import partial

import numpy as np

from tessgen import reference
from tessgen.planning.operations import PixelOperation
from tessgen.planning.plan import Plan
from tessrun.arrays.views import Array
from tessrun.errors import Error
from tessrun.frames.formats import FORMATS
from tessrun.frames.placement import Placement
from tessrun.kernels.frame import PixelKernel

from . import streams, timing

SIZE = 1080, 1920


def sample(kernel: PixelKernel) -> tuple[Array, Placement]:
    """A frame of random bytes, and its placement."""
    assert kernel.format
    planes = FORMATS[kernel.format].planes
    shape = (SIZE[0] * 3 // 2, SIZE[1]) if len(planes) > 1 else (*SIZE, planes[0].bytes)
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8), kernel.place(SIZE, "letterbox")


def measure(plan: Plan, kernel: PixelKernel, cold: bool, seconds: float) -> timing.Times:
    """Seconds of the kernel, of streaming the whole frame and the output, and of the reference."""
    assert isinstance(plan.op, PixelOperation) and kernel.format
    pixels, (frame, place) = plan.op.pixels, sample(kernel)
    shape = frame.shape
    pairs = timing.copies(frame.reshape(-1), plan.output.nbytes, cold)

    def by_numpy(source: Array, result: Array) -> None:
        *size, channels = plan.output.shape[-3:]
        image, _ = reference.compose([source.reshape(shape)], [place], size, pixels, channels=channels)
        reference.run(plan, np.ascontiguousarray(image[..., : plan.input.shape[-1]]).reshape(-1), result)

    source, result = pairs[0]
    expected = result.copy()
    by_numpy(source, expected)
    kernel(frame, result.data, place=place)
    if not np.array_equal(result, expected):
        raise Error(f"tessgen gives {np.count_nonzero(result != expected)} wrong bytes, so it is not timed.")
    limits = streams.contenders(frame.nbytes, plan.output.nbytes)
    ours: dict[str, timing.Contender] = {
        "tessgen": lambda source, result: partial(kernel, source.reshape(shape), result.data, place=place)
    }
    timings = timing.race(ours | limits, pairs, seconds)
    numpy = min(timeit.repeat(partial(by_numpy, source, result), number=1, repeat=3))
    return timing.Times.of(timings, limits, {"NumPy": numpy})
