"""The two published SSDs whose priors are built in."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tessrun.frames.placement import Size

Shapes = list[tuple[float, float]]  # the width and the height of each prior of a cell, in pixels


class Scheme(NamedTuple):
    """One project's priors, and what else its SSD does."""

    shapes: Callable[[int, int, Size], Shapes]  # from a level's number, their count and the image's size
    offsets: str
    activation: str
    iou: float
    resize: str
    side: int  # of the published model's image
    grids: tuple[int, ...]  # and of its levels

    def per_cell(self, levels: int) -> list[int]:
        return [len(self.shapes(level, levels, (1, 1))) for level in range(levels)]

    def is_published_as(self, size: Size, grids: list[Size], counts: list[int]) -> bool:
        """Other SSDs share the counts or the grids, and have other priors."""
        own = [(side, side) for side in (self.side, *self.grids)]
        return own == [size, *grids] and counts == self.per_cell(len(grids))


def _scales(level: int, levels: int) -> tuple[float, float]:
    """A level's scale, and the one between that and the next."""
    own, after = (0.2 + 0.75 * at / max(levels - 1, 1) if at < levels else 1.0 for at in (level, level + 1))
    return own, math.sqrt(own * after)


def _tensorflow(level: int, levels: int, size: Size) -> Shapes:
    scale, between = _scales(level, levels)
    if level == 0:
        priors = [(0.1, 1.0), (scale, 2.0), (scale, 0.5)]
    else:
        priors = [*((scale, ratio) for ratio in (1.0, 2.0, 0.5, 3.0, 0.3333)), (between, 1.0)]
    return [(s * math.sqrt(ratio) * min(size), s / math.sqrt(ratio) * min(size)) for s, ratio in priors]


def _torchvision(level: int, levels: int, size: Size) -> Shapes:
    scale, between = _scales(level, levels)
    priors = [(scale, 1.0), (between, 1.0), *((scale, ratio) for ratio in (2.0, 1 / 2, 3.0, 1 / 3))]
    return [(min(s * math.sqrt(r), 1) * size[1], min(s / math.sqrt(r), 1) * size[0]) for s, r in priors]


SCHEMES = {
    "tensorflow": Scheme(_tensorflow, "yx", "sigmoid", 0.6, "linear_tf1", 300, (19, 10, 5, 3, 2, 1)),
    "torchvision": Scheme(_torchvision, "xy", "softmax", 0.55, "linear", 320, (20, 10, 5, 3, 2, 1)),
}
