"""Plan a detector over a pack's heads, or say why they do not fit its family."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tessgen.planning.detection import ROLES, Detect, Detector, Level, field_or_flag
from tessgen.planning.families import DISTANCES, FAMILIES, Family
from tessgen.planning.plan import Request
from tessgen.planning.priors import SCHEMES
from tessrun.contents.packs import HeadRecord, PackRecord
from tessrun.errors import AdmissionError, BindingError, brief_repr
from tessrun.frames.placement import Size
from tessrun.packs.frames import image_sizes
from tessrun.packs.tensors import find

from . import anchors, roles
from .activations import activation_of
from .roles import Heads, Output, Roles

MOST_CANDIDATES = 1 << 28  # anchors times classes
MOST_CLASSES = 1 << 24  # they are compared as floats
MOST_COEFFICIENTS = 512  # their weights are on the stack
_MOST_LEVELS = 24  # their heads' readers are on the stack
_HUMAN_POSE = 17  # points, beside one class
# Heads that change a box or its score, and that no family here reads.
_UNREAD = {"angles of oriented boxes": r"angle(_\w+)?", "objectness": r"obj(ectness)?(_\w+)?"}
_LEAVING_OUT = (
    "A further head of one channel may hold angles or objectness: then this family would be wrong, so read "
    "the model with post. Only if you know that a head changes no box and no score, as with sums of scores, "
    "leave it out: list the others with Detect's fields boxes and scores, or with --detect-boxes and "
    "--detect-scores."
)


def plan_detector(detect: Detect, pack: PackRecord, requests: Mapping[str, Request]) -> Detector:
    heads = pack.stages[-1].outputs
    try:
        return _plan(detect, heads, _size(detect, pack, requests))
    except (AdmissionError, BindingError) as error:
        listed = "".join(
            f"\n  {index}: {brief_repr(head.tensor.name)}, {head.tensor.mla_dtype}{head.tensor.shape}"
            for index, head in enumerate(heads)
        )
        raise AdmissionError(
            f"it cannot detect as {detect.family}: {error}\nIts heads are:{listed}"
        ) from None


def _plan(detect: Detect, heads: list[HeadRecord], size: Size) -> Detector:
    family = FAMILIES[detect.family]
    found = _roles(detect, family, heads, size)
    if len(found.levels) > _MOST_LEVELS:
        raise AdmissionError(
            f"it has {len(found.levels)} levels; the most is {_MOST_LEVELS}. Read it with post."
        )
    grids, counts = _geometry(found.levels, family)
    if family.has_priors:
        name = anchors.scheme_of(detect, size, grids, counts)
        strides = [(size[1] / columns, size[0] / rows) for rows, columns in grids]
    else:
        name, strides = None, [(each, each) for each in anchors.strides_of(detect.strides, size, grids)]
    if (family.box, family.bins) == (DISTANCES, 1):
        _check_distances([level["boxes"] for level in found.levels], heads, size)
    scheme, first = SCHEMES.get(name or ""), found.levels[0]
    scores = [heads[level["scores"].number].tensor for level in found.levels]
    activation = detect.activation or activation_of(scores, family, scheme)
    levels: list[Level] = []
    for level, grid, stride, count in zip(found.levels, grids, strides, counts, strict=True):
        numbers = {role: output.number for role, output in level.items()}
        levels.append(Level(grid, stride, count, numbers, sum(each.anchors for each in levels)))
    classes = first["scores"].channels // counts[0]
    points = _keypoints(detect, first.get("keypoints"), classes, heads)
    detector = Detector(family, size, classes, tuple(levels), activation, (scheme or family).iou, points)
    if masks := found.prototypes:
        detector = replace(detector, prototypes=masks.number, mask_shape=(*masks.grid, masks.channels))
    if family.has_priors:
        offsets = detect.offsets or SCHEMES[name or ""].offsets
        detector = replace(detector, priors=detect.priors or name, offsets=offsets)
    _check_limits(detector, heads)
    return detector


def _geometry(levels: list[Heads], family: Family) -> tuple[list[Size], list[int]]:
    """Each level's grid, and the anchors in each of its cells."""
    return [level["boxes"].grid for level in levels], [roles.per_cell(level, family) for level in levels]


def _check_distances(boxes: list[Output], heads: list[HeadRecord], size: Size) -> None:
    """Distances are in cells. The range of INT8 codes shows boxes that are in other units."""
    reach = {each: heads[each.number].tensor.range[1] for each in boxes}
    for output, greatest in reach.items():
        in_pixels = max(4 * max(output.grid), max(size) / 4, 32) < greatest < math.inf
        if in_pixels or max(reach.values()) <= 1.5:
            raise AdmissionError(
                f"the head {output.name!r} reaches {greatest:.4g}, on a grid of {output.grid[0]}x"
                f"{output.grid[1]}. So it holds no distances in cells, but boxes in "
                f"{'pixels' if in_pixels else 'fractions of the image'}, which detect does not read. Cut "
                "the model before it decodes its boxes, and compile it again."
            )


def _keypoints(detect: Detect, head: Output | None, classes: int, heads: list[HeadRecord]) -> int:
    """How many points an anchor has."""
    shape = detect.keypoint_shape
    if head is None:
        if shape:
            raise AdmissionError(f"keypoint_shape is {shape}, but no head holds keypoints. Leave it out.")
        return 0
    what = f"the head {head.name!r} has {head.channels} channels"
    is_pose = (head.channels, classes) == (3 * _HUMAN_POSE, 1) and heads[head.number].tensor.range[0] < -0.05
    if not (head.named_role or detect.keypoints or shape or is_pose):
        raise AdmissionError(
            f"{what}, and no name that says what they hold: keypoints, classes or something else. Say which "
            f"heads hold the scores, {field_or_flag('scores')}, and which the keypoints, "
            f"{field_or_flag('keypoints')}; an empty list says that there are none. {_LEAVING_OUT}"
        )
    if shape is None and head.channels % 6 == 0:
        raise AdmissionError(
            f"{what}: {head.channels // 3} points of x, y and visibility, {head.channels // 2} points of x "
            f"and y, or fewer and padding. If it is the first, say so {field_or_flag('keypoint_shape')}."
        )
    if head.channels % 3 or tuple(shape or ()) not in ((), (head.channels // 3, 3)):
        raise AdmissionError(
            f"{what}{f', and keypoint_shape is {shape}' if shape else ''}; detect reads only points of three "
            "values, with no padding. Read others with gather. To go without them, list the heads of boxes "
            f"and of scores, and give an empty list {field_or_flag('keypoints')}."
        )
    return head.channels // 3


def _size(detect: Detect, pack: PackRecord, requests: Mapping[str, Request]) -> Size:
    stage = pack.stages[0]
    sizes = set(
        image_sizes(stage, {step.kernel: requests[step.kernel].plan for step in stage.steps}).values()
    )
    if detect.size:
        size = detect.size[0], detect.size[1]
        if len(sizes) == 1 and size not in sizes:
            raise AdmissionError(f"size is {size}, but the model's image is {sizes.pop()}. Leave size out.")
        return size
    if len(sizes) != 1:
        raise AdmissionError(
            f"it has {len(sizes) or 'no'} sizes of image among its inputs. Give the height and the width "
            f"that boxes refer to, {field_or_flag('size')}."
        )
    return sizes.pop()


def _roles(detect: Detect, family: Family, heads: list[HeadRecord], size: Size) -> Roles:
    def is_known(levels: list[Heads]) -> bool:
        grids, counts = _geometry(levels, family)
        if isinstance(detect.priors, str):
            return SCHEMES[detect.priors].per_cell(len(counts)) == counts
        return anchors.published_scheme(size, grids, counts) is not None

    given: dict[str, Any] = {role: getattr(detect, role) for role in ROLES}
    given["prototypes"] = None if detect.prototypes is None else [detect.prototypes]
    tensors, told = tuple(head.tensor for head in heads), dict[int, str]()
    for role, keys in given.items():
        for number in (find(tensors, key, "head") for key in keys or ()):
            if number in told:
                raise AdmissionError(f"the head {tensors[number].name!r} is given twice. Give each one role.")
            told[number] = role
    none_of = [role for role, keys in given.items() if keys is not None]
    # With both of these given, a head that has no role is no fault.
    may_leave_out = bool(detect.boxes and detect.scores)
    outputs = [
        _output(number, head)
        for number, head in enumerate(heads)
        if number in told or not (may_leave_out and _why_unreadable(head))
    ]
    for output in (each for each in outputs if each.number not in told):
        for what, pattern in _UNREAD.items():
            if re.fullmatch(pattern, output.name.rpartition("/")[2].lower()):
                raise AdmissionError(
                    f"the head {output.name!r} is named for {what}, which {family.name} does not read. "
                    "Without it the results would be wrong. Decode this model from post."
                )
    found = roles.assign(outputs, family, told, none_of, is_known)
    if found is None and may_leave_out:
        outputs = [each for each in outputs if each.number in told]
        found = roles.assign(outputs, family, told, none_of, is_known)
    if found is None:
        fields = f" the {' and '.join(none_of)} that were given, each for every level" if told else ""
        raise AdmissionError(f"its heads do not fit{fields}. {_why_not(family, outputs)}")
    return found


def _why_not(family: Family, outputs: list[Output]) -> str:
    if family.has_priors:
        return (
            "Each grid needs a head of 4 channels for each prior, and one of all the classes for each prior."
        )
    needs = f"Each grid needs a head of {family.box_channels} channels for its boxes, and one of the classes."
    boxes = [each for each in outputs if each.named_role == "boxes"] or outputs
    if all(each.channels != family.box_channels for each in boxes):
        return (
            f"{needs} It has no such head of boxes. If it is a {family.name}, cut it before it decodes its "
            "boxes, and compile it again. Do not name another family because the shapes fit that: the boxes "
            "would be wrong."
        )
    return (
        f"{needs} Keypoints add one of 3 channels for each point. Masks add one of coefficients, and one "
        f"head of prototypes. A head with one of the vendor's names takes only that role. {_LEAVING_OUT}"
    )


def _why_unreadable(head: HeadRecord) -> str | None:
    shape = head.positions
    if head.no_selection:
        return head.no_selection.partition(";")[0]
    if len(shape) < 2 or math.prod(shape[:-2]) != 1 or (len(shape) == 2 and shape[0] == 1 < shape[1]):
        return "it is not a grid of height, width and channels"
    return None


def _output(number: int, head: HeadRecord) -> Output:
    if why := _why_unreadable(head):
        raise AdmissionError(
            f"the head {head.tensor.name!r} cannot be read, for {why}. Compile the model with each level's "
            f"raw heads as its outputs. {_LEAVING_OUT}"
        )
    cells = math.prod(head.positions)
    grid = head.positions[-2], head.positions[-1]
    return Output(number, head.tensor.name, grid, head.tensor.sample_bytes // 4 // cells)


def _check_limits(detector: Detector, heads: list[HeadRecord]) -> None:
    coefficients = detector.mask_shape[2] if detector.mask_shape else 0
    for count, what, most in (
        (detector.anchors * detector.classes, "scores", MOST_CANDIDATES),
        (detector.classes, "classes", MOST_CLASSES),
        (coefficients, "coefficients for a mask", MOST_COEFFICIENTS),
    ):
        if count > most:
            raise AdmissionError(f"it has {count} {what}; the most is {most}. Use candidates and gather.")
    for number, role in detector.roles.items():
        tensor = heads[number].tensor
        if role.startswith(("coefficients", "prototypes")) and not -128 <= (tensor.zero_point or 0) <= 127:
            raise AdmissionError(
                f"the head {tensor.name!r} has the zero point {tensor.zero_point}; that of a mask's head "
                "must be from -128 to 127. Use the compiler's own manifest."
            )
