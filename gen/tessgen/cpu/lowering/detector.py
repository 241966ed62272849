"""Lower a detector: which heads it reads and how, its constants in FP32, and its workspace."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tessgen.planning.detection import Detector, Role, power_of_two_stride
from tessgen.planning.floats import FLOAT32
from tessgen.planning.priors import SCHEMES
from tessrun.contents.packs import StageRecord
from tessrun.specs.tiling import round_up

from .head import Packing, with_all_checks
from .maps import ENLARGER_BYTES, Maps
from .pack import Holders
from .schedule import Schedule

_ALIGNMENT = 64
_MOST_SPREAD = 80  # of a side's bins; the exponential of minus this is still a normal float
# What suppression keeps of a box.
_UPRIGHT, _ORIENTED = ("x1", "y1", "x2", "y2", "area", "kind"), ("x", "y", "xx", "yy", "xy", "root", "kind")


class Activation(NamedTuple):
    """How a class's value becomes its probability, in C."""

    cut: str  # the member of a search that the value must exceed
    of_one: str  # the probability of one value
    of_lanes: str  # and of the vector `values`
    is_softmax: bool = False


_ACTIVATIONS = {
    "none": Activation("least", "%s", ""),
    "sigmoid": Activation("logit", "sigmoid(unfused(%s))", "sigmoids(values)"),
    "softmax": Activation("least", "", "values / sum", is_softmax=True),
}


class Channels(NamedTuple):
    """Where a role's values begin in a cell: at `first`, and `pitch` further for each anchor."""

    first: int
    pitch: int


class Gate(NamedTuple):
    """The test that rejects most anchors before anything of them is decoded."""

    role: Role  # of the heads that are scanned
    rows: list[int]  # those in the table of heads
    # Of one channel; of the only class's lead over the background; of an anchor's classes; or of a cell's.
    test: Literal["one", "lead", "range", "cell"]
    channel: int  # that one, among an anchor's
    width: int  # an anchor's channels


@dataclass(frozen=True)
class Lowered:
    schedule: Schedule
    activation: Activation
    gate: Gate
    offers_later: bool  # an anchor that passes is found again, by code that all levels share
    shares_cells: bool  # anchors do
    scans_runs: bool  # several cells are rejected at once
    bins_are_near: bool  # no exponential of theirs can underflow
    channels: dict[Role, Channels]
    read: list[int]  # the heads: each level's in turn, and then any prototypes
    input_counts: list[int]  # of each form in which the buffers may come
    prototype_rows: list[int]
    prototype_packings: list[Packing]
    levels: list[tuple[int | float, ...]]  # as `struct level` has them
    prior_shapes: list[list[tuple[float, ...]]]  # of each level, where all its cells have the same
    own_priors: list[tuple[float, ...]]
    bin_room: int  # for each side's bins, in whole groups
    taylor: tuple[float, ...]  # the cosine's and the sine's coefficients, by power
    mask_scale: tuple[float, ...]
    exact_masks: bool  # their dot products are in integers
    maps: Maps
    kept: tuple[str, ...]
    most_values: int  # decoded at a time
    kept_bytes: int  # of the workspace, for each detection that there is room for
    workspace_bytes: int  # with room for none


def lower(detector: Detector, holders: Holders, stage: StageRecord) -> Lowered:
    assert holders.heads is not None
    heads, roles, (height, width) = holders.heads, detector.roles, detector.size
    of_masks = [number for number, name in roles.items() if name.startswith(("coefficients", "prototypes"))]
    prototypes = [] if detector.prototypes is None else [detector.prototypes]
    prototype_rows = [row for head in prototypes for row in holders.rows_of(head)]
    rows, columns, _ = detector.mask_shape or (0, 0, 0)
    stride, channels = power_of_two_stride(detector.size, (rows, columns)), _channels(detector)
    gate, kept = _gate(detector, holders, channels), _ORIENTED if detector.is_oriented else _UPRIGHT
    is_best_softmax = (
        detector.activation == "softmax" and gate.test == "range" and not detector.family.every_class
    )
    most_values = max(detector.classes, 4 * round_up(detector.bins), 3 * detector.keypoints, columns)
    scratch = 8 * detector.most_candidates + 4 * (most_values + 64 + detector.classes)
    is_exact = len(of_masks) > 1 and all(stage.outputs[x].tensor.mla_dtype == "int8" for x in of_masks)
    prior_shapes, own_priors = _priors(detector)
    shares_cells = gate.test == "cell" or any(level.per_cell > 1 for level in detector.levels)
    is_plain = gate.test == "range" and not shares_cells and detector.activation != "softmax"
    box_ranges = [stage.outputs[level.heads["boxes"]].tensor.range for level in detector.levels]
    return Lowered(
        schedule=with_all_checks(heads.schedule),
        activation=_ACTIVATIONS[detector.activation],
        gate=gate,
        offers_later=gate.role == "objectness" or gate.test == "cell" or is_best_softmax,
        shares_cells=shares_cells,
        scans_runs=is_plain and any(heads.packings[heads.readers[row][0]].scans_runs for row in gate.rows),
        bins_are_near=detector.bins % 16 == 0
        and all(0 < high - low < _MOST_SPREAD for low, high in box_ranges),
        channels=channels,
        read=[head for level in detector.levels for head in level.heads.values()] + prototypes,
        input_counts=list(dict.fromkeys([len(stage.mla_outputs), len(stage.pieces)])),
        prototype_rows=prototype_rows,
        prototype_packings=[heads.packings[packing] for packing, _ in heads.readers_of(prototype_rows)],
        levels=[
            (x.first_anchor, x.per_cell, x.grid[0] * x.grid[1], x.grid[1], *_rounded(*x.strides))
            for x in detector.levels
        ],
        prior_shapes=prior_shapes,
        own_priors=own_priors,
        bin_room=round_up(detector.bins),
        taylor=_rounded(*((-1) ** (power // 2) / math.factorial(power) for power in range(14))),
        mask_scale=_rounded(1 / stride, 1 / stride) if stride else _rounded(columns / width, rows / height),
        exact_masks=is_exact,
        maps=Maps(are_finite=is_exact),
        kept=kept,
        most_values=most_values,
        kept_bytes=4 * len(kept),
        workspace_bytes=max(scratch + 16 * 4 * len(kept), ENLARGER_BYTES * bool(prototypes)) + _ALIGNMENT,
    )


def _channels(detector: Detector) -> dict[Role, Channels]:
    if detector.has_one_head:
        whole = 5 + detector.classes
        return {"boxes": Channels(0, whole), "objectness": Channels(4, whole), "scores": Channels(5, whole)}
    widths = {"boxes": 4 * detector.bins, "scores": detector.classes, "keypoints": detector.keypoint_channels}
    take_turns = detector.order == "class_major"
    return {role: Channels(0, 1 if take_turns else widths.get(role, 1)) for role in detector.levels[0].heads}


def _gate(detector: Detector, holders: Holders, channels: dict[Role, Channels]) -> Gate:
    role: Role = "objectness" if detector.family.objectness else "scores"
    rows = [row for level in detector.levels for row in holders.rows_of(level.heads[role])]
    if role == "objectness":
        return Gate(role, rows, "one", *channels[role])
    gate = Gate(role, rows, "range", detector.objects.start, detector.classes)
    if detector.order == "class_major":
        return gate._replace(test="cell")
    if len(detector.objects) == 1:
        return gate._replace(test="lead" if detector.activation == "softmax" else "one")
    return gate


def _priors(detector: Detector) -> tuple[list[list[tuple[float, ...]]], list[tuple[float, ...]]]:
    priors, (height, width), count = detector.priors, detector.size, len(detector.levels)
    if detector.sizes:
        return [[_rounded(*shape) for shape in shapes] for shapes in detector.sizes], []
    if isinstance(priors, str):
        levels = (SCHEMES[priors].shapes(level, count, detector.size) for level in range(count))
        return [[_rounded(*shape) for shape in shapes] for shapes in levels], []
    return [], [_rounded(x * width, y * height, w * width, h * height) for x, y, w, h in priors or ()]


def _rounded(*values: float) -> tuple[float, ...]:
    return tuple(FLOAT32.round(values).tolist())
