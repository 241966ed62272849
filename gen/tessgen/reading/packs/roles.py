"""Tell which head has which role in a detector: by the user's word, or else by its shape and its name."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tessgen.planning.detection import MOST_BINS, ROLES, Detect, Role, field_or_flag
from tessgen.planning.families import Family
from tessrun.errors import AdmissionError
from tessrun.frames.placement import Size

# The vendor's names, as the last part of a node's.
_STRIDE = "(8|16|32|64|128)"
_NAMES = {
    "boxes": rf"(bbox|ssd_loc)(_\d+)?|stride_{_STRIDE}_bbox|box_logits|pred_boxes|dets",
    "objectness": r"obj(ectness)?(_\w+)?",
    "scores": rf"(class_prob|class_logit|ssd_confidence)(_\d+)?|cls_{_STRIDE}|stride_{_STRIDE}_cls"
    "|(pred_)?logits|labels",
    "angles": r"angle(_\w+)?",
    "keypoints": rf"keypoint(_\d+)?|kps_{_STRIDE}|stride_{_STRIDE}_kps",
    "coefficients": r"mask_coeff(_\d+)?",
    "prototypes": r"mask(_proto)?|(pred_)?masks",
}
_BEFORE_CLASSES = 5  # in one head: the box and the objectness


class Output(NamedTuple):
    """A head that is a grid of cells, or a row of queries."""

    number: int
    name: str
    grid: Size
    channels: int

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2].lower()

    @property
    def named_role(self) -> str | None:
        return next((role for role, names in _NAMES.items() if re.fullmatch(names, self.short_name)), None)


Heads = dict[Role, Output]  # of one level


class Counts(NamedTuple):
    """What all levels agree in."""

    classes: int
    bins: int
    keypoint_channels: int  # of an anchor
    roles: tuple[Role, ...]
    has_one_head: bool


class Roles(NamedTuple):
    levels: list[Heads]  # the finest first
    prototypes: Output | None
    counts: Counts


class _Reading(NamedTuple):
    """Each level's ways of having some counts."""

    ways: list[list[Heads]]
    prototypes: Output | None
    counts: Counts


@dataclass(frozen=True)
class Asked:
    """A family, and what the user said of its heads."""

    detect: Detect
    family: Family
    told: Mapping[int, str]  # roles, by a head's number
    per_cell: int | None  # anchors, unless the heads of boxes show them

    def may(self, output: Output, role: str) -> bool:
        if output.number in self.told:
            return self.told[output.number] == role
        named = (role,) if role == "angles" else (role, None)  # one channel could be anything
        return getattr(self.detect, role) is None and output.named_role in named

    def anchors_in(self, level: Heads) -> int:
        """Those of each of its cells."""
        return self.per_cell or level["boxes"].channels // 4

    def bins_of(self, boxes: Output) -> int:
        """A name shows their number. 80 channels with no name are more likely classes than 20 bins."""
        is_shown = self.family.bins > 1 and re.fullmatch(r"bbox(_\d+)?", boxes.short_name)
        return self.detect.bins or (min(boxes.channels // 4, MOST_BINS) if is_shown else self.family.bins)


def assign(outputs: Sequence[Output], asked: Asked, is_known: Callable[[list[Heads]], bool]) -> Roles | None:
    """The one way in which all of `outputs` fit the family, or None if there is none.

    Of several ways, that of a model which `is_known` is taken.
    """
    readings = list(_readings(outputs, asked))
    readings = [each for each in readings if is_known([ways[0] for ways in each.ways])] or readings
    if doubted := _in_doubt(readings):
        output, roles = doubted
        raise AdmissionError(
            f"the head {output.name!r} could hold the {' or the '.join(roles)}. Say which heads hold the "
            f"{roles[0]}, {field_or_flag(roles[0])}."
        )
    return Roles([ways[0] for ways in readings[0].ways], *readings[0][1:]) if readings else None


def _readings(outputs: Sequence[Output], asked: Asked) -> Iterator[_Reading]:
    of_masks = (each for each in outputs if asked.family.has_masks and asked.may(each, "prototypes"))
    for prototypes in (None, *of_masks):
        levels = _levels([each for each in outputs if each != prototypes], asked.told)
        by_counts = [_ways(level, asked, prototypes) for level in levels]
        for counts in by_counts[0] if by_counts else ():
            if all(counts in ways for ways in by_counts):
                yield _Reading([ways[counts] for ways in by_counts], prototypes, counts)


def _levels(outputs: Sequence[Output], told: Mapping[int, str]) -> list[list[Output]]:
    """The heads by grid. Where the user gave one role to several of a grid, those are levels in turn."""
    levels: dict[tuple[Size, int], list[Output]] = {}
    seen: list[tuple[Size, str]] = []
    order = {number: at for at, number in enumerate(told)}
    for output in sorted(outputs, key=lambda each: order.get(each.number, len(order))):
        key = output.grid, told.get(output.number, str(output.number))
        levels.setdefault((output.grid, seen.count(key)), []).append(output)
        seen.append(key)
    return sorted(levels.values(), key=lambda level: -level[0].grid[0] * level[0].grid[1])


def _ways(level: list[Output], asked: Asked, prototypes: Output | None) -> dict[Counts, list[Heads]]:
    """How a level's heads can take their roles."""
    found: dict[Counts, list[Heads]] = {}
    for heads in _orders(level, asked, bool(prototypes) and not asked.family.has_queries):
        count = heads["coefficients"].channels if "coefficients" in heads else heads["boxes"].grid[1]
        fits_masks = not prototypes or count == prototypes.channels
        if fits_masks and (counts := _counts(heads, asked)):
            found.setdefault(counts, []).append(heads)
    return found


def _orders(level: list[Output], asked: Asked, has_masks: bool) -> Iterator[Heads]:
    """Each way to give every head a role that it may have."""
    family = asked.family
    if family.has_queries and level[0].grid[0] > 1:
        return
    if family.one_head and len(level) == 1 and (level[0].number in asked.told or not level[0].named_role):
        yield dict.fromkeys(ROLES[:3], level[0])
    needed = {"boxes", "scores", family.objectness and "objectness", has_masks and "coefficients"}
    for extra in {None, family.keypoint and "keypoints", family.angle and not has_masks and "angles"}:
        roles = [role for role in ROLES if role in needed or role == extra]
        for order in itertools.permutations(level) if len(level) == len(roles) else ():
            heads = dict(zip(roles, order, strict=True))
            if all(map(asked.may, order, roles)) and not _is_mirrored(heads, asked):
                yield heads


def _is_mirrored(heads: Heads, asked: Asked) -> bool:
    """The objectness and a single class give one product either way round. So only one way counts."""
    objectness, scores = heads.get("objectness", heads["scores"]), heads["scores"]
    is_free = asked.may(objectness, "scores") and asked.may(scores, "objectness")
    return is_free and objectness.channels == scores.channels and objectness.number > scores.number


def _counts(heads: Heads, asked: Asked) -> Counts | None:
    """What heads in these roles would mean, if their channels fit."""
    family, anchors, bins = asked.family, asked.anchors_in(heads), asked.bins_of(heads["boxes"])
    if not anchors or any(head.channels % anchors for head in heads.values()):
        return None
    each = {role: head.channels // anchors for role, head in heads.items()}
    if has_one_head := heads["boxes"] == heads["scores"]:
        each = {"boxes": 4, "scores": each["scores"] - _BEFORE_CLASSES}
    classes, points = each["scores"], each.get("keypoints", 0)
    fits = (
        (each["boxes"], each.get("objectness", 1), each.get("angles", 1)) == (4 * bins, 1, 1)
        and classes > bool(family.background)
        and family.classes in (None, classes)
        and (not points or _may_be_points(heads["keypoints"], points, asked))
    )
    return Counts(classes, bins, points, tuple(heads), has_one_head) if fits else None


def _may_be_points(head: Output, channels: int, asked: Asked) -> bool:
    if head.named_role or head.number in asked.told:
        return True
    if shape := asked.detect.keypoint_shape or asked.family.keypoint_shape:
        used = shape[0] * shape[1]
        return channels in (used, -(-used // 16) * 16)
    return channels % 3 == 0


def _in_doubt(readings: Sequence[_Reading]) -> tuple[Output, list[str]] | None:
    """A head that could have several roles, and those."""
    possible: dict[Output, set[str]] = {}
    for reading in readings:
        for heads in itertools.chain.from_iterable(reading.ways):
            for output, role in {output: role for role, output in heads.items()}.items():
                possible.setdefault(output, set()).add(role)
        if reading.prototypes:
            possible.setdefault(reading.prototypes, set()).add("prototypes")
    doubted = (output for output in sorted(possible) if len(possible[output]) > 1)
    return next(((output, [role for role in _NAMES if role in possible[output]]) for output in doubted), None)
