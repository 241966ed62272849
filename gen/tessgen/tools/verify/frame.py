"""Try a pixel kernel on frames of other sizes, pitches, places and channel counts."""

import numpy as np

from tessgen import reference
from tessgen.planning.admission import check_inference
from tessgen.planning.operations import PixelOperation
from tessgen.planning.pixels import frame_channels
from tessgen.planning.plan import Plan
from tessrun.arrays.views import Array
from tessrun.frames.placement import MOST_SIDE, Placement
from tessrun.specs import TensorSpec

from . import scenes
from .runner import Runner
from .trials import Trial, compare, try_samples


def verify(trial: Trial) -> str:
    """Try a pixel kernel, and say on what."""
    assert trial.kernels.runner is not None and isinstance(trial.plan.op, PixelOperation)
    scenes.try_scenes(trial.kernels.runner, trial.name, trial.plan)
    if trial.plan.op.pixels.format:
        return "random frames at every kind of ratio, crops and mosaics"
    try_samples(trial.kernels, trial.name, trial.plan)
    try_placements(trial.kernels.runner, trial.name, trial.plan)
    return "hard and random values, placed and resized frames, and every value of each channel"


def try_placements(runner: Runner, kernel: str, plan: Plan, rounds: int = 8) -> None:
    """Each round is one frame for each channel count. Together they hold every value of every channel."""
    assert isinstance(plan.op, PixelOperation)
    rng, (*leading, height, width, channels) = np.random.default_rng(0), plan.output.shape
    for count in frame_channels(plan.op.pixels, channels):
        whole = check_inference(plan.op, TensorSpec((*leading, height, width, count), "uint8"), plan.output)
        fills = [_bytes(rng, count) for _ in range(rounds)]
        # On an image too small to hold all 256 values, the rest go round as fills and first pixels.
        fills += [np.full(count, value, np.uint8) for value in range(256) if height * width < 256]
        for turn, fill in enumerate(fills):
            _try_frame(runner, kernel, whole, rng, fill, turn, marked=turn >= rounds)


def _try_frame(
    runner: Runner, kernel: str, whole: Plan, rng: np.random.Generator, fill: Array, turn: int, marked: bool
) -> None:
    """One frame, which on turn 0 is the whole image. If `marked`, its first pixel is the fill."""
    height, width, count = whole.input.shape[-3:]
    sides = min(height, MOST_SIDE), width
    rows, columns = (most if turn == 0 else int(rng.integers(1, most + 1)) for most in sides)
    top, left = (int(rng.integers(0, room + 1)) for room in (height - rows, width - columns))
    pitch = columns * count + int(rng.choice((0, 1, 7, 64)))
    storage = _bytes(rng, (rows - 1) * pitch + columns * count)
    frame: Array = np.ndarray((rows, columns, count), np.uint8, storage, strides=(pitch, count, 1))
    if turn == 0:  # each channel counts the pixels, from a start of its own
        along_row = (np.arange(columns)[:, None] + 85 * np.arange(count)).astype(np.uint8)
        np.add((np.arange(rows) * columns).astype(np.uint8)[:, None, None], along_row, out=frame)
    if marked:
        frame[0, 0] = fill

    place = Placement((rows, columns), (0, 0, columns, rows), (left, top, left + columns, top + rows))
    actual, output = scenes.call(runner, kernel, whole, [[frame]], [place], fill.tolist(), turn % 2 == 0)
    image = np.full((height, width, count), fill)
    image[top : top + rows, left : left + columns] = frame
    del frame, storage
    source = image.reshape(-1)
    reference.run(whole, source, output)
    compare(whole, source, actual, output, f"with a {rows}x{columns}x{count} frame at {(top, left)}, ")


def _bytes(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(0, 256, count, np.uint8)
