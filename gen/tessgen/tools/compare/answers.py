"""A recipe's answer from the expected tensors and from the dump, and what the dump has lost of it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tessgen import reference
from tessgen.planning.detection import Detector
from tessgen.reading.project import Project
from tessgen.tools import detections
from tessrun.arrays.views import Array
from tessrun.contents import Record
from tessrun.contents.packs import HeadRecord
from tessrun.packs.tensors import find
from tessrun.recipe import Recipe

from . import Finding

LEAST_OVERLAP = 0.5  # of two boxes of one class that match: their intersection over their union
BEST = 5  # classes of a classifier


def facts(project: Project, findings: Sequence[Finding]) -> Record | None:
    """Each item has what either side says of it, or None where one lacks it. Other tasks have no items."""
    assert project.pack
    detector, heads = project.detector, project.pack.stages[-1].outputs
    recipe = project.recipe or Recipe(task="detect" if detector else None)
    if recipe.task not in ("detect", "classify", "labels"):
        return None
    names, items = recipe.names or (detector and detector.names), []
    for sample in range(project.pack.stages[-1].batch):
        sides = [
            [_of_sample(each.expected.values, each, sample) for each in findings],
            [_of_sample(each.tensor.values, each, sample) for each in findings],
        ]
        with np.errstate(all="ignore"):
            if detector:
                found = _detections(*(_detected(detector, recipe, heads, each) for each in sides))
            else:
                head = find(tuple(each.tensor for each in heads), recipe.head, "head")
                values = (each[head].reshape(-1, heads[head].channels) for each in sides)
                found = (_classes if recipe.task == "classify" else _labels)(recipe, *values)
            items += [
                {"sample": sample, "class": label, "name": names[label] if names else None} | rest
                for label, rest in found
            ]
    return {"task": recipe.task, "items": items}


def _of_sample(values: Array, finding: Finding, sample: int) -> Array:
    return np.asarray(np.moveaxis(values, finding.tensor.channel_axis, -1)[sample], np.float32)


def _item(label: Any, expected: Any, got: Any, **more: Any) -> tuple[int, Record]:
    outcome = "new" if expected is None else "lost" if got is None else "matches"
    expected, got = (None if x is None else round(float(np.nan_to_num(x)), 4) for x in (expected, got))
    return int(label), {"outcome": outcome, "expected": expected, "got": got} | more


def _detected(detector: Detector, recipe: Recipe, heads: Sequence[HeadRecord], values: list[Array]) -> Any:
    shaped = {x: values[x].reshape(detections.shape(detector, heads, x)) for x in detector.roles}
    options = detections.arguments(detector, shaped)
    options.update(prototypes=None, coefficients=None, iou=detector.iou)
    options |= {key: value for key, value in recipe.stated.items() if key in ("threshold", "iou", "limit")}
    if isinstance(listed := recipe.threshold, tuple) and len(listed) < detector.classes:
        options["threshold"] = np.ones(detector.classes)  # the list leaves the background out
        options["threshold"][detector.objects] = listed
    return reference.detect(detector.family, detector.size, **options)


def _detections(expected: Any, got: Any) -> Iterator[tuple[int, Record]]:
    """The best first. Each expected box takes the box of its class that overlaps it most."""

    def shown(box: Array) -> list[float]:
        return [round(each, 1) for each in np.nan_to_num(box).tolist()]

    is_free = np.ones(len(got.boxes), bool)
    for box, score, label in zip(expected.boxes, expected.scores, expected.classes, strict=True):
        shared = (
            (np.minimum(box[2:], got.boxes[:, 2:]) - np.maximum(box[:2], got.boxes[:, :2])).clip(0).prod(1)
        )
        both = (box[2:] - box[:2]).prod() + (got.boxes[:, 2:] - got.boxes[:, :2]).prod(1) - shared
        overlaps = np.where((got.boxes == box).all(1), 1, np.nan_to_num(shared / both))
        overlaps *= is_free & (got.classes == label)
        match = overlaps.argmax() if overlaps.max(initial=0) >= LEAST_OVERLAP else None
        if match is not None:
            is_free[match] = False
        yield _item(label, score, None if match is None else got.scores[match], box=shown(box))
    for at in np.flatnonzero(is_free):
        yield _item(got.classes[at], None, got.scores[at], box=shown(got.boxes[at]))


def _classes(recipe: Recipe, *sides: Array) -> Iterator[tuple[int, Record]]:
    """The best few of either side, with their probabilities."""
    activation = recipe.activation or "softmax"
    scores = [x[0] if activation == "none" else reference.probabilities(x, activation)[0] for x in sides]
    best = [np.argsort(-each[0], kind="stable")[:BEST].tolist() for each in sides]
    for label in dict.fromkeys(best[0] + best[1]):
        yield _item(label, *(x[label] if label in own else None for x, own in zip(scores, best, strict=True)))


def _labels(_: Recipe, *sides: Array) -> Iterator[tuple[int, Record]]:
    """Each class with its share of the head's cells. It is lost if most of its cells have another."""
    expected, got = (each.argmax(1) for each in sides)
    shares = [np.bincount(each, minlength=sides[0].shape[1]) / len(each) for each in (expected, got)]
    kept = np.bincount(expected[expected == got], minlength=len(shares[0])) / len(got)
    for label in np.argsort(-shares[0], kind="stable"):
        if shares[0][label]:
            yield _item(
                label, shares[0][label], shares[1][label] if kept[label] >= shares[0][label] / 2 else None
            )
        elif shares[1][label]:
            yield _item(label, None, shares[1][label])
