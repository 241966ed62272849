"""What a package says of its `detect`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .kernels import Record
from .records import restored


class DetectorRecord(NamedTuple):
    entry: str
    family: str
    size: Sequence[int]  # of the image
    iou: float  # the family's own; 1 drops nothing
    classes: int  # with any background
    background: str | None  # which of them that is: the first or the last
    names: Sequence[str] | None  # of the classes, with the background's or without
    is_oriented: bool
    most_candidates: int  # in one sample
    keypoints: int
    mask_size: Sequence[int] | None
    workspace_bytes: int
    kept_bytes: int  # more of the workspace, for each detection that there is room for
    reach: Sequence[tuple[str, float]]  # the name of each head of scores, and the greatest that it can give


def detector_from(record: Record) -> DetectorRecord:
    detector: DetectorRecord = restored(DetectorRecord, record)
    return detector


def by_class(values: Sequence[Any], filler: Any, record: DetectorRecord) -> list[Any]:
    """One for each channel, from a list that may leave the background out."""
    missing = [filler] * (record.classes - len(values))
    return [*missing, *values] if record.background == "first" else [*values, *missing]
