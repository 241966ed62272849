"""What a package says of its `detect`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .kernels import Record
from .records import restored


class DetectorRecord(NamedTuple):
    entry: str
    family: str
    size: Sequence[int]  # of the image
    iou: float  # the family's own; 1 drops nothing
    classes: int
    most_candidates: int  # in one sample
    keypoints: int
    mask_size: Sequence[int] | None
    workspace_bytes: int
    kept_bytes: int  # more of the workspace, for each detection that there is room for
    scores: Sequence[tuple[int, str]]  # of each level: the index of the head, and its activation


def detector_from(record: Record) -> DetectorRecord:
    detector: DetectorRecord = restored(DetectorRecord, record)
    return detector


def greatest_score(greatest_value: float, activation: str) -> float:
    """The most that a head of scores can give."""
    if activation == "sigmoid":
        return 0.5 + math.tanh(greatest_value / 2) / 2
    return greatest_value if activation == "none" else 1.0
