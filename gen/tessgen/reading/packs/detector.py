"""Plan a detector over a pack's heads."""

from collections.abc import Mapping
from functools import partial

from tessgen.planning.describe import counted
from tessgen.planning.detection import Detect, Detector, Level, field_or_flag
from tessgen.planning.families import FAMILIES
from tessgen.planning.plan import Request, image_sizes
from tessgen.planning.priors import SCHEMES
from tessrun.contents.packs import HeadRecord, PackRecord
from tessrun.errors import AdmissionError, BindingError, brief_repr
from tessrun.frames.placement import MOST_SIDE, Size

from . import activations, anchors, fitting, lookalikes
from .roles import Asked, Heads, Roles

MOST_CANDIDATES = 1 << 28  # anchors times classes
MOST_CLASSES = 1 << 24  # they are compared as floats
MOST_COEFFICIENTS = 512  # their weights are on the stack
_MOST_LEVELS = 24  # their heads' readers are on the stack
_HUMAN_POSE = 17  # points, beside one class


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
    sizes = anchors.sizes_of(detect, family)
    per_cell = len(sizes[0]) if sizes else family.per_cell
    asked = Asked(detect, family, fitting.told_roles(detect, family, heads), per_cell)
    found = fitting.fitted(asked, heads, partial(_is_known, asked, size))
    if len(found.levels) > _MOST_LEVELS:
        raise AdmissionError(
            f"it has {len(found.levels)} levels; the most is {_MOST_LEVELS}. Read it with post."
        )
    grids, counts = _geometry(found.levels, asked)
    name = anchors.scheme_of(detect, size, grids, counts) if family.is_ssd else None
    levels: list[Level] = []
    for level, place, count in zip(found.levels, anchors.cells(asked, size, grids), counts, strict=True):
        numbers = {role: output.number for role, output in level.items()}
        levels.append(Level(*place, count, numbers, sum(each.anchors for each in levels)))
    if sizes:
        anchors.check_sizes(sizes, detect, levels)
    lookalikes.check(found, asked, heads, size)
    scheme, masks = SCHEMES.get(name or ""), found.prototypes
    activation = detect.activation or activations.of_scores(found, heads, family, scheme)
    detector = Detector(
        family=family,
        size=size,
        classes=found.counts.classes,
        levels=tuple(levels),
        activation=activation,
        box_activation=detect.box_activation or activations.of_boxes(found, heads, family, activation),
        iou=(scheme or family).iou,
        bins=found.counts.bins,
        keypoint_shape=_keypoint_shape(found, asked, heads),
        keypoint_channels=found.counts.keypoint_channels,
        names=detect.names,
        priors=(detect.priors or name) if family.is_ssd else None,
        sizes=sizes,
        offsets=detect.offsets or (scheme.offsets if scheme else "xy"),
        order=detect.order or "anchor_major",
        prototypes=masks.number if masks else None,
        mask_shape=(*masks.grid, masks.channels) if masks else None,
    )
    _check_limits(detector, heads)
    _check_names(detector)
    return detector


def _geometry(levels: list[Heads], asked: Asked) -> tuple[list[Size], list[int]]:
    """Each level's grid, and the anchors in each of its cells."""
    return [level["boxes"].grid for level in levels], list(map(asked.anchors_in, levels))


def _is_known(asked: Asked, size: Size, levels: list[Heads]) -> bool:
    """Whether they are those of a published SSD."""
    grids, counts = _geometry(levels, asked)
    if isinstance(priors := asked.detect.priors, str) and priors in SCHEMES:
        return SCHEMES[priors].per_cell(len(counts)) == counts
    return anchors.published_scheme(size, grids, counts) is not None


def _keypoint_shape(found: Roles, asked: Asked, heads: list[HeadRecord]) -> tuple[int, int] | None:
    """How many points an anchor has, and how many values each."""
    given, head = asked.detect.keypoint_shape, found.levels[0].get("keypoints")
    if head is None:
        if given:
            raise AdmissionError(f"keypoint_shape is {given}, but no head holds keypoints. Leave it out.")
        return None
    shape, channels = given or asked.family.keypoint_shape, found.counts.keypoint_channels
    what = f"the head {head.name!r} has {channels} channels for each anchor"
    is_signed = heads[head.number].tensor.range[0] < -0.05
    is_pose = (channels, found.counts.classes) == (3 * _HUMAN_POSE, 1) and is_signed
    if not (head.named_role or asked.detect.keypoints or shape or is_pose):
        raise AdmissionError(
            f"{what}, and no name that says what they hold: keypoints, classes or something else. Say which "
            f"heads hold the scores, {field_or_flag('scores')}, and which the keypoints, "
            f"{field_or_flag('keypoints')}; an empty list says that there are none. "
            f"{fitting.leaving_out(asked.family)}"
        )
    if shape is None and channels % 6 == 3:
        return channels // 3, 3
    if shape is None or (not given and channels != shape[0] * shape[1]):
        triples = f"{channels // 3} points of x, y and visibility, " * (channels % 3 == 0)
        pairs = f"{channels // 2} points of x and y, " * (channels % 2 == 0)
        raise AdmissionError(
            f"{what}: {triples}{pairs}{'or fewer' if triples or pairs else 'some points'} and padding. Give "
            f"the number of points, and of values in each, {field_or_flag('keypoint_shape')}."
        )
    if shape[0] * shape[1] > channels:
        raise AdmissionError(f"{what}, too few for a keypoint_shape of {shape}. Look it up in the model.")
    return shape[0], shape[1]


def _size(detect: Detect, pack: PackRecord, requests: Mapping[str, Request]) -> Size:
    sizes = set(image_sizes(pack, requests).values())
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


def _check_names(detector: Detector) -> None:
    objects = len(detector.objects)
    if detector.names is not None and len(detector.names) not in (detector.classes, objects):
        raise AdmissionError(
            f"names has {len(detector.names)} entries, and the model {counted(objects, 'class')}"
            f"{' besides the background' * bool(detector.family.background)}. Give one name for each."
        )


def _check_limits(detector: Detector, heads: list[HeadRecord]) -> None:
    *sides, channels = detector.mask_shape or (0, 0, 0)
    for count, what, most in (
        (detector.anchors * detector.classes, "scores", MOST_CANDIDATES),
        (detector.classes, "classes", MOST_CLASSES),
        (channels * (not detector.family.has_queries), "coefficients for a mask", MOST_COEFFICIENTS),
        (max(*sides, *detector.size) * bool(channels), "pixels along a side, with masks", MOST_SIDE),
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
