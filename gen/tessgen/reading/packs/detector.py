"""Plan a detector over a pack's heads, or say why they do not fit its family."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tessgen.planning.detection import FAMILIES, ROLES, Detect, Detector, Family, Level
from tessgen.planning.plan import Request
from tessgen.planning.priors import SCHEMES
from tessrun.contents.packs import HeadRecord, PackRecord, TensorRecord
from tessrun.errors import AdmissionError, BindingError, brief_repr
from tessrun.frames.placement import Size
from tessrun.packs.frames import image_sizes
from tessrun.packs.tensors import find

from . import roles
from .roles import Output, Roles

MOST_CANDIDATES = 1 << 28  # anchors times classes
MOST_CLASSES = 1 << 24  # they are compared as floats
MOST_COEFFICIENTS = 512  # their weights are on the stack
_PROBABILITIES = 1.1  # an INT8 head holds them if none of its codes decodes to more than this either way


def plan_detector(
    detect: Detect, pack: PackRecord, requests: Mapping[str, Request]
) -> tuple[Detector, tuple[str, ...]]:
    """The detector, and any warnings."""
    heads = pack.stages[-1].outputs
    try:
        detector = _plan(detect, heads, _size(detect, pack, requests))
    except (AdmissionError, BindingError) as error:
        listed = "".join(
            f"\n  {index}: {brief_repr(head.tensor.name)}, {head.tensor.mla_dtype}{head.tensor.shape}"
            for index, head in enumerate(heads)
        )
        raise AdmissionError(f"it cannot detect as {detect.family}: {error} Its heads are:{listed}") from None
    return detector, () if detect.activation else tuple(_warnings(detector, heads))


def _warnings(detector: Detector, heads: list[HeadRecord]) -> Iterator[str]:
    remedy = "with Detect's field activation or with --detect-activation."
    activations = [level.activation for level in detector.levels]
    if len(set(activations)) > 1:
        yield (
            f"the levels' scores seem to need different activations: {', '.join(activations)}. That is "
            f"unusual. If they need one and the same, give it {remedy}"
        )
    for level in detector.levels:
        scores = heads[level.heads["scores"]].tensor
        low, high = scores.range
        if level.activation == "none" and scores.mla_dtype == "int8" and max(-low, high) > 2 * _PROBABILITIES:
            yield (
                f"the head {scores.name!r} is named for probabilities, but ranges from {low:.3g} to "
                f"{high:.3g}, as logits do. Say which it holds, {remedy}"
            )


def _plan(detect: Detect, heads: list[HeadRecord], size: Size) -> Detector:
    family = FAMILIES[detect.family]
    found = _roles(detect, family, heads)
    counts = [roles.per_cell(level, family) for level in found.levels]
    grids = [level["boxes"].grid for level in found.levels]
    anchors = [count * math.prod(grid) for count, grid in zip(counts, grids, strict=True)]
    scheme = _scheme(detect, counts, sum(anchors)) if family.has_priors else None
    levels = tuple(
        Level(
            grids[at],
            counts[at],
            {role: output.number for role, output in level.items()},
            detect.activation or _activation(heads[level["scores"].number].tensor, family, scheme),
            sum(anchors[:at]),
        )
        for at, level in enumerate(found.levels)
    )
    first = found.levels[0]
    keypoints = first["keypoints"].channels // 3 if "keypoints" in first else 0
    detector = Detector(family, size, first["scores"].channels // counts[0], levels, keypoints)
    if masks := found.prototypes:
        detector = replace(detector, prototypes=masks.number, mask_shape=(*masks.grid, masks.channels))
    if family.has_priors:
        offsets = detect.offsets or SCHEMES[scheme or ""].offsets
        detector = replace(detector, priors=detect.priors or scheme, offsets=offsets)
    _check_limits(detector, heads)
    return detector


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
            "that boxes refer to, with Detect's field size or with --detect-size."
        )
    return sizes.pop()


def _roles(detect: Detect, family: Family, heads: list[HeadRecord]) -> Roles:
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
    found = roles.assign(outputs, family, told, none_of)
    if found is None and may_leave_out:
        found = roles.assign([each for each in outputs if each.number in told], family, told, none_of)
    if found is None and told:
        raise AdmissionError(
            f"its heads do not fit the {' and '.join(none_of)} that were given. {_shapes_of(family)} "
            "A field must list that role's head in every level."
        )
    if found is None:
        raise AdmissionError(f"its heads do not fit. {_shapes_of(family)} {_other_family(outputs, family)}")
    return found


def _shapes_of(family: Family) -> str:
    if family.has_priors:
        return (
            "Each grid needs a head of 4 channels for each prior, and one of all the classes for each prior."
        )
    return (
        f"Each grid needs a head of {family.box_channels} channels and one of the classes. Keypoints "
        "add one of 3 channels for each point. Masks add one of coefficients, and one head of prototypes."
    )


def _other_family(outputs: list[Output], given: Family) -> str:
    for family in FAMILIES.values():
        try:
            found = family != given and roles.assign(outputs, family, {}, ())
        except AdmissionError:
            continue
        if found and (not family.has_priors or roles.has_known_priors(found.levels, family)):
            return f"They would fit {family.name}."
    return (
        "A head with one of the vendor's names takes only that role. To overrule a name, or to leave other "
        "heads out, list the heads with Detect's fields boxes and scores."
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
            "raw heads as its outputs. To leave a head out, name the others with Detect's fields boxes and "
            "scores."
        )
    cells = math.prod(head.positions)
    grid = head.positions[-2], head.positions[-1]
    return Output(number, head.tensor.name, grid, head.tensor.sample_bytes // 4 // cells)


def _scheme(detect: Detect, counts: list[int], anchors: int) -> str | None:
    """The project whose SSD has these priors in each level's cells, if any does."""
    fitting = next((name for name, each in SCHEMES.items() if each.per_cell(len(counts)) == counts), None)
    if isinstance(detect.priors, tuple):
        if len(detect.priors) != anchors:
            raise AdmissionError(
                f"priors has {len(detect.priors)} rows; give one for each of {anchors} anchors."
            )
        if not (fitting or detect.offsets):
            raise AdmissionError(
                "the order of a box's offsets is not known. Give it with Detect's field offsets or with "
                "--detect-offsets: xy for (dx, dy, dw, dh), or yx."
            )
    elif fitting is None or detect.priors not in (None, fitting):
        known = " and ".join(f"{name} has {each.per_cell(len(counts))}" for name, each in SCHEMES.items())
        raise AdmissionError(
            f"its levels have {counts} priors in a cell, while {known}. Give the model's own with Detect's "
            "field priors or with --detect-priors."
        )
    return fitting


def _activation(scores: TensorRecord, family: Family, scheme: str | None) -> str:
    name, (low, high) = scores.name.rpartition("/")[2].lower(), scores.range
    is_int8, is_logits = scores.mla_dtype == "int8", name.startswith("class_logit")
    if name.startswith("class_prob") or (not is_logits and max(-low, high) <= _PROBABILITIES):
        return "none"
    if scheme:
        return SCHEMES[scheme].activation
    if (is_logits or is_int8) and not family.has_priors:
        return "sigmoid"
    raise AdmissionError(
        f"nothing says how the values of {scores.name!r} become probabilities. Say it with Detect's field "
        f"activation or with --detect-activation: none, sigmoid{' or softmax' if family.has_priors else ''}."
    )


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
