"""Try a pixel kernel on frames of other sizes, pitches, places and channel counts."""

import numpy as np

from tessgen.planning.operations import PixelOperation
from tessgen.planning.pixels import frame_channels
from tessgen.planning.plan import Plan
from tessrun.frames.placement import MOST_SIDE, Placement

from . import scenes
from .runner import Runner
from .trials import Trial, try_samples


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
    rng, (height, width, channels) = np.random.default_rng(0), plan.output.shape[-3:]
    for count in frame_channels(plan.op.pixels, channels):
        fills = rng.integers(0, 256, (rounds, count)).tolist()
        # On an image too small to hold all 256 values, the rest go round as fills and first pixels.
        fills += [[value] * count for value in range(256) if height * width < 256]
        for turn, fill in enumerate(fills):
            sides = min(height, MOST_SIDE), width
            rows, columns = (most if turn == 0 else int(rng.integers(1, most + 1)) for most in sides)
            top, left = (int(rng.integers(0, room + 1)) for room in (height - rows, width - columns))
            (frame,) = scenes.random_frame(rng, scenes.format_of(plan.op.pixels, count), (rows, columns))
            if turn == 0:  # the whole image, in which each channel counts the pixels from a start of its own
                along_row = (np.arange(columns)[:, None] + 85 * np.arange(count)).astype(np.uint8)
                np.add((np.arange(rows) * columns).astype(np.uint8)[:, None, None], along_row, out=frame)
            if turn >= rounds:
                frame[0, 0] = fill
            place = Placement((rows, columns), (0, 0, columns, rows), (left, top, left + columns, top + rows))
            scenes.try_scene(runner, kernel, plan, [[frame]], [place], fill, turn % 2 == 0, 1)
