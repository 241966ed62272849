"""Made-up heads of a detector, which hold objects as a trained network's would."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tessgen.planning.detection import Detector, Level, Role
from tessgen.planning.families import Extent
from tessrun.arrays.views import Array

Values = dict[int, Array]  # by head: rows, columns and channels of FP32
_IN_ONE_HEAD = {"boxes": slice(4), "objectness": slice(4, 5), "scores": slice(5, None)}


def with_objects(
    detector: Detector,
    shapes: Mapping[int, tuple[int, ...]],
    rng: np.random.Generator,
    count: int,
    around: int,
) -> Values:
    """One sample with `count` objects. Each is seen by `around` anchors, or by one query."""
    values = {head: rng.normal(0, 1, shape).astype(np.float32) for head, shape in shapes.items()}
    levels = [{role: _by_anchor(detector, x, role, values) for role in x.heads} for x in detector.levels]
    for heads in levels:
        for role in heads.keys() & {"scores", "objectness"}:
            heads[role][:] = _before(detector.activation, rng.uniform(0.0001, 0.004, heads[role].shape))
        heads["scores"][..., _background(detector)] = _before(detector.activation, 0.9)
    for _ in range(count):
        at = rng.integers(len(levels))
        _add_object(
            detector, detector.levels[at], levels[at], rng, 1 if detector.family.has_queries else around
        )
    return values


def _by_anchor(detector: Detector, level: Level, role: Role, values: Values) -> Array:
    """A view of a role's values: by cell, by anchor in that, and by channel."""
    head, cells = values[level.heads[role]], level.anchors // level.per_cell
    if detector.order == "class_major":
        return head.reshape(cells, -1, level.per_cell).swapaxes(1, 2)
    return head.reshape(cells, level.per_cell, -1)[
        ..., _IN_ONE_HEAD[role] if detector.has_one_head else slice(None)
    ]


def _background(detector: Detector) -> list[int]:
    return {"first": [0], "last": [-1], None: []}[detector.family.background]


def _before(activation: str, probabilities: Any) -> Array:
    """The values from which an activation gives about these."""
    if activation == "none":
        return np.asarray(probabilities)
    values: Array = np.log(probabilities if activation == "softmax" else probabilities / (1 - probabilities))
    return values


def _add_object(
    detector: Detector, level: Level, heads: Mapping[Role, Array], rng: np.random.Generator, around: int
) -> None:
    label, in_cell = rng.integers(detector.objects.start, detector.objects.stop), rng.integers(level.per_cell)
    centre, half = rng.uniform(0, level.grid), rng.uniform(2, 6, 2)  # in cells
    cells, own = np.indices(level.grid).reshape(2, -1).T, {role: x[:, in_cell] for role, x in heads.items()}
    nearest = np.argsort(np.square(cells + 0.5 - centre).sum(axis=1))[:around]
    for cell in nearest:
        probability = rng.uniform(0.3, 0.95, 1)
        own["scores"][cell, label] = _before(detector.activation, probability)[0]
        own["scores"][cell, _background(detector)] = _before(detector.activation, 1 - probability)[0]
        if "objectness" in own:
            own["objectness"][cell] = _before(detector.activation, np.sqrt(probability))
        if "angles" in own:
            own["angles"][cell] = own["angles"][nearest[0]]
        seen = np.hstack([centre - half, centre + half])[[1, 0, 3, 2]] + rng.normal(0, 0.1, 4) * (
            -1,
            -1,
            1,
            1,
        )
        if (box := _coded(detector, level, seen, cells[cell, ::-1], rng)) is not None:
            own["boxes"][cell] = box


def _coded(detector: Detector, level: Level, box: Array, cell: Array, rng: np.random.Generator) -> Any:
    """The values that give about this box, which is in cells. None where any do."""
    point, second = detector.family.box
    centre, size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    if not isinstance(second, Extent):
        distances = np.hstack([cell + point.shift - box[:2], box[2:] - cell - point.shift])
        bins = np.maximum(8 - 4 * np.square(np.arange(detector.bins) - distances[:, None]), -3)
        return bins.reshape(-1) if detector.bins > 1 else distances
    if point.unit == "pixel":
        return np.hstack([centre, size]) * level.strides[0]
    if detector.family.squashed:  # any place will do for a query, and the prior's size for a YOLOv5
        near = ((centre - cell - point.shift) / point.gain).clip(0.02, 0.98)
        fractions = rng.uniform(0.1, 0.9, 4) if point.unit == "image" else np.hstack([near, 0.8, 0.8])
        return _before(detector.box_activation, fractions)
    if point.unit == "cell":
        return np.hstack([centre - cell, np.log(size)])
    if not detector.sizes:
        return None
    prior = np.array(detector.sizes[detector.levels.index(level)][0]) / level.strides[0]
    return np.hstack([(centre - cell - 0.5) / prior / point.gain, np.log(size / prior) / second.gain])
