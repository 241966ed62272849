"""Time a pack's `detect` on a made-up frame of 20 objects."""

import timeit
from functools import partial

import numpy as np

from tessgen.reading.project import Project
from tessgen.tools.detections import Outputs
from tessrun.arrays.views import Array
from tessrun.errors import Error
from tessrun.packs.pack import Pack

from . import streams, timing

OBJECTS = 20


def measure(project: Project, pack: Pack, cold: bool, seconds: float) -> timing.Times:
    """Seconds of `detect`, of only reading the heads of scores, and of the reference."""
    outputs, rng = Outputs(project), np.random.default_rng(0)
    buffers = outputs.encoded([outputs.objects(rng, OBJECTS) for _ in range(outputs.batch)], rng)
    ends = np.cumsum([each.size for each in buffers])[:-1]

    def by_numpy() -> list[Array]:
        return [outputs.expected(buffers, sample).boxes for sample in range(outputs.batch)]

    found = pack.detect(*buffers)
    if not all(
        map(np.array_equal, (each.boxes for each in (found if outputs.batch > 1 else [found])), by_numpy())
    ):
        raise Error("tessgen finds other boxes than the reference, so it is not timed.")
    scanned = (level.heads.get("objectness", level.heads["scores"]) for level in outputs.detector.levels)
    scores = sum(map(outputs.nbytes, scanned))
    limits = streams.contenders(min(scores * outputs.batch, sum(each.size for each in buffers)), 64)
    ours: dict[str, timing.Contender] = {
        "tessgen": lambda source, _: partial(pack.detect, *np.split(source, ends))
    }
    timings = timing.race(ours | limits, timing.copies(np.concatenate(buffers), 64, cold), seconds)
    numpy = min(timeit.repeat(by_numpy, number=1, repeat=3))
    return timing.Times.of(timings, limits, {"NumPy": numpy})
