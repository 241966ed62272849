"""Lower a detector: which heads it reads and how, its constants in FP32, and its workspace."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tessgen.planning.detection import Detector, power_of_two_stride
from tessgen.planning.floats import FLOAT32
from tessgen.planning.priors import SCHEMES
from tessrun.contents.packs import StageRecord
from tessrun.status import Status

from . import float_state
from .head import Packing
from .pack import Holders
from .schedule import Schedule

KEPT_BYTES = 24  # of the workspace, for each detection that there is room for
_ALIGNMENT = 64


class Activation(NamedTuple):
    """How a class's value becomes its score, in C."""

    cut: str  # the member of a search that the value must exceed
    of_one: str  # the score of `value`
    of_lanes: str  # and of the vector `values`
    is_softmax: bool = False


_ACTIVATIONS = {
    "none": Activation("threshold", "value", ""),
    "sigmoid": Activation("logit", "sigmoid(unfused(value))", "sigmoids(values)"),
    "softmax": Activation("threshold", "", "values / sum", is_softmax=True),
}


@dataclass(frozen=True)
class Lowered:
    schedule: Schedule
    activation: Activation
    read: list[int]  # the heads: each level's in turn, and then any prototypes
    input_counts: list[int]  # of each form in which the buffers may come
    score_rows: list[int]  # in the table of heads
    prototype_rows: list[int]
    prototype_packings: list[Packing]
    levels: list[tuple[int | float, ...]]  # as `struct level` has them
    prior_shapes: list[list[tuple[float, ...]]]  # of each level, for a scheme
    own_priors: list[tuple[float, ...]]
    mask_scale: tuple[float, ...]
    exact_masks: bool  # their dot products are in integers
    most_values: int  # decoded at a time
    workspace_bytes: int  # with room for no detection


def lower(detector: Detector, holders: Holders, stage: StageRecord) -> Lowered:
    assert holders.heads is not None
    heads, roles, (height, width) = holders.heads, detector.roles, detector.size
    of_masks = [number for number, name in roles.items() if name.startswith(("coefficients", "prototypes"))]
    prototype_rows = [] if detector.prototypes is None else holders.rows_of(detector.prototypes)
    rows, columns, _ = detector.mask_shape or (0, 0, 0)
    stride = power_of_two_stride(detector.size, (rows, columns))
    return Lowered(
        replace(heads.schedule, float_checks=(*float_state.ARITHMETIC, Status.FLOAT_FLUSH)),
        _ACTIVATIONS[detector.activation],
        list(roles),
        list(dict.fromkeys([len(stage.mla_outputs), len(stage.pieces)])),
        [row for level in detector.levels for row in holders.rows_of(level.heads["scores"])],
        prototype_rows,
        [heads.packings[packing] for packing, _ in heads.readers_of(prototype_rows)],
        [
            (x.first_anchor, x.per_cell, x.grid[0] * x.grid[1], x.grid[1], *_rounded(*x.strides))
            for x in detector.levels
        ],
        *_priors(detector),
        _rounded(1 / stride, 1 / stride) if stride else _rounded(columns / width, rows / height),
        bool(of_masks) and all(stage.outputs[number].tensor.mla_dtype == "int8" for number in of_masks),
        _most_values(detector),
        workspace_bytes(detector),
    )


def workspace_bytes(detector: Detector) -> int:
    """With room for no detection."""
    scratch = 8 * detector.most_candidates + 4 * (_most_values(detector) + 64) + detector.classes
    return scratch + 16 * KEPT_BYTES + _ALIGNMENT


def _most_values(detector: Detector) -> int:
    coefficients = detector.mask_shape[2] if detector.mask_shape else 0
    return max(detector.classes, detector.family.box_channels, 3 * detector.keypoints, coefficients)


def _priors(detector: Detector) -> tuple[list[list[tuple[float, ...]]], list[tuple[float, ...]]]:
    priors, (height, width), count = detector.priors, detector.size, len(detector.levels)
    if isinstance(priors, str):
        levels = (SCHEMES[priors].shapes(level, count, detector.size) for level in range(count))
        return [[_rounded(*shape) for shape in shapes] for shapes in levels], []
    return [], [_rounded(x * width, y * height, w * width, h * height) for x, y, w, h in priors or ()]


def _rounded(*values: float) -> tuple[float, ...]:
    return tuple(FLOAT32.round(values).tolist())
