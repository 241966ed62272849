"""Fit a pack's heads to a family of detector, or say why they do not fit."""

import math
import re
from collections.abc import Callable

from tessgen.planning.detection import ROLES, Detect, field_or_flag
from tessgen.planning.families import Family
from tessrun.contents.packs import HeadRecord
from tessrun.errors import AdmissionError
from tessrun.packs.tensors import find

from . import roles
from .roles import Asked, Heads, Output, Roles

_CHANGING = {"angles": "angles of oriented boxes", "objectness": "objectness"}  # a box or its score


def leaving_out(family: Family) -> str:
    """What to do about a head that has no role."""
    angles = (
        "A further head of one channel may hold angles or objectness. If it holds angles, say so "
        f"{field_or_flag('angles')}. "
    )
    return (
        f"{angles * bool(family.angle)}Only if you know that a head changes no box and no score, leave it "
        "out: list the others with Detect's fields boxes and scores, or with --detect-boxes and "
        "--detect-scores."
    )


def told_roles(detect: Detect, family: Family, heads: list[HeadRecord]) -> dict[int, str]:
    """The roles that the user gave, by a head's number."""
    given = {role: getattr(detect, role) or () for role in ROLES}
    tensors, told = tuple(head.tensor for head in heads), dict[int, str]()
    for role, keys in (given | {"prototypes": [detect.prototypes] * (detect.prototypes is not None)}).items():
        for number in (find(tensors, key, "head") for key in keys):
            if number in told and not (family.one_head and told[number] != role):
                raise AdmissionError(f"the head {tensors[number].name!r} is given twice. Give each one role.")
            told[number] = role
    return told


def fitted(asked: Asked, heads: list[HeadRecord], is_known: Callable[[list[Heads]], bool]) -> Roles:
    """The role of each head that the detector reads."""
    detect, family, told = asked.detect, asked.family, asked.told
    # With both of these given, a head that has no role is no fault.
    may_leave_out = bool(detect.boxes and detect.scores)
    outputs = [
        _output(number, head, family)
        for number, head in enumerate(heads)
        if number in told or not (may_leave_out and _why_unreadable(head, family))
    ]
    untold = [each for each in outputs if each.number not in told]
    # So many names for the classes tell the two kinds of DETR apart.
    named = len(detect.names or ()) + bool(family.background) if family.has_queries and detect.names else 0
    is_sure = bool(detect.scores) or any(each.channels == named for each in outputs)
    for output in untold:
        _check_name(output, family, is_sure)
    found = roles.assign(outputs, asked, is_known)
    if found is None and may_leave_out:
        outputs = [each for each in outputs if each not in untold or each.named_role in _CHANGING]
        found = roles.assign(outputs, asked, is_known)
    if found is None:
        given = " and ".join(dict.fromkeys(told.values()))
        fields = f" the {given} that were given, each for every level" if told else ""
        raise AdmissionError(f"its heads do not fit{fields}. {_why_not(asked, outputs)}")
    return found


def _check_name(output: Output, family: Family, is_sure: bool) -> None:
    """Refuse a head whose name shows another family."""
    role, has = output.named_role or "", {"angles": family.angle, "objectness": family.objectness}
    if role in _CHANGING and not has[role]:
        raise AdmissionError(
            f"the head {output.name!r} is named for {_CHANGING[role]}, which {family.name} does not read. "
            "Without it the results would be wrong. Name the model's own family, or decode it from post."
        )
    if re.fullmatch(family.foreign_names, output.short_name) and not is_sure:
        raise AdmissionError(
            f"the head {output.name!r} has a name that the vendor gives to the heads of another family, with "
            "other formulas. A publisher's own names may differ, so look up what the model is. If it is a "
            f"{family.name}, name its heads of scores {field_or_flag('scores')}."
        )


def _why_not(asked: Asked, outputs: list[Output]) -> str:
    family, anchors = asked.family, asked.per_cell
    if family.has_queries:
        masks = " A grid of masks has a channel for each query." * family.has_masks
        needs = "It needs one head of 4 channels for the queries' boxes, and one of their classes."
        return f"{needs}{masks} {leaving_out(family)}"
    each = "" if anchors == 1 else f", for each of {f'its {anchors}' if anchors else 'its'} anchors"
    classes = {None: "the classes", 1: "1 class"}.get(family.classes, f"{family.classes} classes")
    needs = (
        f"Each grid needs a head of {4 * (asked.detect.bins or family.bins)} channels for its boxes, "
        f"{'one of the objectness, ' * bool(family.objectness)}and one of {classes}{each}."
        f"{' One head may hold them all, in that order.' * family.one_head}"
    )
    if not family.has_masks:
        return f"{needs} Its keypoints add one of 10 channels{each}." if family.keypoint else needs
    boxes = [output for output in outputs if output.named_role == "boxes"] or outputs
    if all(output.channels != 4 * asked.bins_of(output) for output in boxes):
        bins = f"If it has another number of bins, give that {field_or_flag('bins')}. " * (family.bins > 1)
        return (
            f"{needs} It has no such head of boxes. {bins}Do not name another family because the shapes fit "
            "that: the boxes would be wrong."
        )
    return (
        f"{needs} {'Keypoints add one of 2 or 3 channels for each point. ' * bool(family.keypoint)}Masks add "
        "one of coefficients, and one head of prototypes. A head with one of the vendor's names takes only "
        f"that role. {leaving_out(family)}"
    )


def _is_list(head: HeadRecord) -> bool:
    return max(head.positions, default=0) == math.prod(head.positions)


def _why_unreadable(head: HeadRecord, family: Family) -> str | None:
    shape = head.positions
    if head.no_selection:
        return head.no_selection.partition(";")[0]
    if family.has_queries and (_is_list(head) or not family.has_masks):
        return None if _is_list(head) else "it is not a list of queries"
    if len(shape) < 2 or math.prod(shape[:-2]) != 1:
        return "it is not a grid of height, width and channels"
    return None


def _output(number: int, head: HeadRecord, family: Family) -> Output:
    if why := _why_unreadable(head, family):
        raise AdmissionError(
            f"the head {head.tensor.name!r} cannot be read, for {why}. Check the family, and compile the "
            f"model with its raw heads as its outputs. {leaving_out(family)}"
        )
    rows, columns = (1, max(head.positions)) if family.has_queries and _is_list(head) else head.positions[-2:]
    return Output(number, head.tensor.name, (rows, columns), head.channels)
