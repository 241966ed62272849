"""Tell which head has which role in a detector: by the user's word, or else by its shape and its name."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tessgen.planning.detection import ROLES, Role, field_or_flag
from tessgen.planning.families import Family
from tessrun.errors import AdmissionError
from tessrun.frames.placement import Size

# The vendor's names, as the last part of a node's.
_NAMES = {
    "boxes": r"(bbox|ssd_loc)(_\d+)?",
    "scores": r"(class_prob|class_logit|ssd_confidence)(_\d+)?",
    "keypoints": r"keypoint(_\d+)?",
    "coefficients": r"mask_coeff(_\d+)?",
    "prototypes": r"mask(_proto)?",
}


class Output(NamedTuple):
    """A head that is a grid of cells."""

    number: int
    name: str
    grid: Size
    channels: int

    @property
    def named_role(self) -> str | None:
        last = self.name.rpartition("/")[2].lower()
        return next((role for role, pattern in _NAMES.items() if re.fullmatch(pattern, last)), None)


Heads = dict[Role, Output]  # of one level


class Roles(NamedTuple):
    levels: list[Heads]  # the finest first
    prototypes: Output | None


class _Reading(NamedTuple):
    """One count of classes, keypoints and coefficients, and each level's ways of having those."""

    ways: list[list[Heads]]
    prototypes: Output | None


def assign(
    outputs: Sequence[Output],
    family: Family,
    told: Mapping[int, str],
    none_of: Sequence[str],
    is_known: Callable[[list[Heads]], bool],
) -> Roles | None:
    """The one way in which all of `outputs` fit the family, or None if there is none.

    `told` holds the roles that the user gave, by a head's number. No other head may have one of `none_of`.
    Of several ways, that of a model which `is_known` is taken.
    """

    def may(output: Output, role: str) -> bool:
        if output.number in told:
            return told[output.number] == role
        return role not in none_of and output.named_role in (None, role)

    readings = list(_readings(outputs, family, told, may))
    readings = [each for each in readings if is_known([ways[0] for ways in each.ways])] or readings
    if doubted := _in_doubt(readings):
        output, roles = doubted
        raise AdmissionError(
            f"the head {output.name!r} could hold the {' or the '.join(roles)}. Say which heads hold the "
            f"{roles[0]}, {field_or_flag(roles[0])}."
        )
    return Roles([ways[0] for ways in readings[0].ways], readings[0].prototypes) if readings else None


def per_cell(heads: Heads, family: Family) -> int:
    """The anchors in each cell of a level."""
    return heads["boxes"].channels // family.box_channels


def _readings(
    outputs: Sequence[Output], family: Family, told: Mapping[int, str], may: Callable[[Output, str], bool]
) -> Iterator[_Reading]:
    for prototypes in (None, *(each for each in outputs if family.keypoint and may(each, "prototypes"))):
        levels = _levels([each for each in outputs if each != prototypes], told)
        by_counts = [_ways(level, family, prototypes, told, may) for level in levels]
        for counts in by_counts[0] if by_counts else ():
            if all(counts in ways for ways in by_counts):
                yield _Reading([ways[counts] for ways in by_counts], prototypes)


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


def _ways(
    level: list[Output],
    family: Family,
    prototypes: Output | None,
    told: Mapping[int, str],
    may: Callable[[Output, str], bool],
) -> dict[tuple[int, int], list[Heads]]:
    """How a level's heads can take their roles, by the classes and the keypoints that this gives."""
    roles: list[Role] = ["boxes", "scores", *(ROLES[3:] if prototypes else ())]
    if family.keypoint and len(level) == len(roles) + 1:
        roles.insert(2, "keypoints")
    found: dict[tuple[int, int], list[Heads]] = {}
    for order in itertools.permutations(level) if len(level) == len(roles) else ():
        heads = dict(zip(roles, order, strict=True))
        anchors, spare = divmod(heads["boxes"].channels, family.box_channels)
        if spare or (anchors > 1 and not family.has_priors) or not all(map(may, order, roles)):
            continue
        classes, spare = divmod(heads["scores"].channels, anchors)
        points = heads.get("keypoints")
        fits_points = not points or points.channels % 3 == 0 or points.number in told or points.named_role
        fits_masks = not prototypes or heads["coefficients"].channels == prototypes.channels
        if not spare and fits_points and classes > family.first_class and fits_masks:
            found.setdefault((classes, points.channels if points else 0), []).append(heads)
    return found


def _in_doubt(readings: Sequence[_Reading]) -> tuple[Output, list[str]] | None:
    """A head that could have several roles, and those."""
    possible: dict[Output, set[str]] = {}
    for reading in readings:
        for heads in itertools.chain.from_iterable(reading.ways):
            for role, output in heads.items():
                possible.setdefault(output, set()).add(role)
        if reading.prototypes:
            possible.setdefault(reading.prototypes, set()).add("prototypes")
    doubted = (output for output in sorted(possible) if len(possible[output]) > 1)
    return next(((output, [role for role in _NAMES if role in possible[output]]) for output in doubted), None)
