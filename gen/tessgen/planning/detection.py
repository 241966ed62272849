"""What a user may say of a detector, and the plan that a pack's heads then give."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from tessrun.contents.packs import HeadRecord
from tessrun.errors import AdmissionError, brief_repr
from tessrun.frames.placement import Size
from tessrun.recipe import Recipe

from .families import ALIASES, FAMILIES, NAMED_SIZES, Family, Sizes
from .priors import SCHEMES

Key = int | str  # a head, as `Pack.head` takes it
Role = Literal["boxes", "objectness", "scores", "angles", "keypoints", "coefficients"]  # within one level
ROLES: tuple[Role, ...] = ("boxes", "objectness", "scores", "angles", "keypoints", "coefficients")
ACTIVATIONS = ("none", "sigmoid", "softmax")
OFFSETS = ("xy", "yx")
ORDERS = ("anchor_major", "class_major")
MOST_BINS = 256
_CHOICES = {"activation": ACTIVATIONS, "box_activation": ACTIVATIONS[:2], "offsets": OFFSETS, "order": ORDERS}


@dataclass(frozen=True)
class Detect:
    """Build `detect` for a `family`, such as "yolov8". The rest settles what is in doubt.

    `boxes`, `objectness`, `scores`, `angles`, `keypoints` and `coefficients` each list that role's heads, by
    name or index. `prototypes` is the masks' head. `activation` turns a score into a probability: "none",
    "sigmoid" or "softmax". `box_activation` is "sigmoid" if a DETR's or a YOLOv5's boxes still need one, and
    else "none". `size` is the image's (height, width). `strides` has each level's, the finest first. `bins`
    is the number for each side of a YOLOv8's box. `keypoint_shape` is the number of points, and of values in
    each. `names` has one for each class.

    YOLOv5's `priors` are "coco", "coco_v7", or the widths and heights in pixels, as (levels, anchors, 2).
    SSD's are "tensorflow", "torchvision", or a row for each anchor: its centre's x and y, its width and its
    height, as fractions of the image's. `offsets` is their order in a box head: "xy" or "yx". `order` is
    that of a cell's channels: "anchor_major" or "class_major".
    """

    family: str
    _: KW_ONLY
    boxes: Sequence[Key] | None = None
    objectness: Sequence[Key] | None = None
    scores: Sequence[Key] | None = None
    angles: Sequence[Key] | None = None
    keypoints: Sequence[Key] | None = None
    coefficients: Sequence[Key] | None = None
    prototypes: Key | None = None
    activation: str | None = None
    box_activation: str | None = None
    size: Sequence[int] | None = None
    priors: Any = None
    offsets: str | None = None
    order: str | None = None
    strides: Sequence[float] | None = None
    bins: int | None = None
    keypoint_shape: Sequence[int] | None = None
    names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        name = self.family.lower() if isinstance(self.family, str) else ""
        if (family := FAMILIES.get(ALIASES.get(name, name))) is None:
            raise AdmissionError(
                f"the family to detect is {brief_repr(self.family)}; use one of {', '.join(FAMILIES)}. "
                "YOLOv9, YOLO11 and YOLO12 have the heads of yolov8, YOLOv7 those of yolov5, and D-FINE "
                "those of rtdetr. Read any other model with post."
            )
        _check_fields(self, family)
        vars(self).update(
            {role: _keys(getattr(self, role), role) for role in ROLES},
            family=family.name,
            priors=(_rows if family.is_ssd else _sizes)(self.priors),
            size=_pair(self.size, "size", "the image's (height, width)"),
            keypoint_shape=_keypoint_shape(self.keypoint_shape),
            strides=_strides(self.strides),
            bins=_bins(self.bins),
            names=Recipe(names=self.names).names,
        )


@dataclass(frozen=True)
class Level:
    """The heads that share one grid of cells. Queries are a grid of one row."""

    grid: Size
    strides: tuple[float, float]  # along x and y
    per_cell: int  # anchors
    heads: Mapping[Role, int]  # by their index among the outputs
    first_anchor: int

    @property
    def anchors(self) -> int:
        return self.grid[0] * self.grid[1] * self.per_cell


@dataclass(frozen=True)
class Detector:
    """All that is known of a detector before a target is chosen. It reads the last stage's outputs."""

    family: Family
    size: Size  # of the image
    classes: int  # with any background
    levels: tuple[Level, ...]  # the finest first
    activation: str
    box_activation: str
    iou: float
    bins: int
    keypoint_shape: tuple[int, int] | None
    keypoint_channels: int  # of an anchor, with any padding
    names: Sequence[str] | None
    priors: str | tuple[tuple[float, ...], ...] | None  # an SSD's scheme, or the user's own rows
    sizes: Sizes | None  # of each level's priors, in other families
    offsets: str
    order: str
    prototypes: int | None  # their head
    mask_shape: tuple[int, int, int] | None  # the prototypes' rows, columns and channels

    @property
    def anchors(self) -> int:
        return sum(level.anchors for level in self.levels)

    @property
    def keypoints(self) -> int:
        return self.keypoint_shape[0] if self.keypoint_shape else 0

    @property
    def is_oriented(self) -> bool:
        return "angles" in self.levels[0].heads

    @property
    def has_one_head(self) -> bool:
        """Whether that of the boxes also holds the objectness and the classes."""
        return self.levels[0].heads["boxes"] == self.levels[0].heads["scores"]

    @property
    def objects(self) -> range:
        """The classes without the background."""
        background = self.family.background
        return range(background == "first", self.classes - (background == "last"))

    @property
    def most_candidates(self) -> int:
        return self.anchors * (len(self.objects) if self.family.every_class else 1)

    @property
    def roles(self) -> dict[int, str]:
        """Each head that it reads, with a name such as `scores_0`."""
        named = {
            head: f"{role}_{number}"
            for number, level in enumerate(self.levels)
            for role, head in level.heads.items()
        }
        return named if self.prototypes is None else named | {self.prototypes: "prototypes"}

    def greatest_score(self, level: Level, heads: Sequence[HeadRecord]) -> float:
        """The most that a level can give. Calibration may have clipped its heads."""
        product = 1.0
        for role in level.heads.keys() & {"scores", "objectness"}:
            value = heads[level.heads[role]].tensor.range[1]
            by_activation = {"none": max(value, 0), "sigmoid": 0.5 + math.tanh(value / 2) / 2}
            product *= min(by_activation.get(self.activation, 1), 1)
        return math.sqrt(product) if self.family.objectness == "root" else product


def field_or_flag(field: str) -> str:
    """How a user gives one of `Detect`'s fields, for a refusal."""
    return f"with Detect's field {field} or with --detect-{field.replace('_', '-')}"


def power_of_two_stride(size: Size, grid: Size) -> int | None:
    """The least one that gives a grid from an image. Each halving of a network rounds up."""
    strides = (1 << power for power in range(25))
    return next((each for each in strides if tuple(-(-side // each) for side in size) == grid), None)


def _keys(given: Any, role: str) -> tuple[Key, ...] | None:
    if given is None:
        return None
    if isinstance(given, str | int | np.integer):
        return (given,)  # type: ignore[return-value]
    if not isinstance(given, list | tuple | range):
        raise AdmissionError(f"{role} is {brief_repr(given)}; pass a list of heads, by name or by index.")
    return tuple(given)


def _pair(given: Any, name: str, rule: str) -> tuple[int, int] | None:
    if given is None:
        return None
    sides = list(given) if isinstance(given, list | tuple) else []
    if len(sides) != 2 or not all(isinstance(side, int | np.integer) and 0 < side < 2**24 for side in sides):
        raise AdmissionError(f"{name} is {brief_repr(given)}; pass {rule}.")
    return int(sides[0]), int(sides[1])


def _keypoint_shape(given: Any) -> tuple[int, int] | None:
    shape = _pair(given, "keypoint_shape", "(points, values in each)")
    if shape and shape[1] not in (2, 3):
        raise AdmissionError(f"keypoint_shape is {shape}; a point has 2 values, or 3 with its visibility.")
    return shape


def _bins(given: Any) -> int | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, int | np.integer) or not 1 <= given <= MOST_BINS:
        raise AdmissionError(
            f"bins is {brief_repr(given)}; pass a quarter of a box's channels, from 1 to {MOST_BINS}."
        )
    return int(given)


def _strides(given: Any) -> tuple[float, ...] | None:
    if given is None:
        return None
    strides: list[Any] = list(given) if isinstance(given, list | tuple) or np.ndim(given) == 1 else [None]
    if not all(isinstance(each, Real) and 1 <= float(each) < 2**24 for each in strides):
        raise AdmissionError(f"strides is {brief_repr(given)}; pass the pixels in a cell of each level.")
    return tuple(map(float, strides))


def _numbers(given: Any) -> Any:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        return np.zeros(0)


def _rows(given: Any) -> Any:
    if given is None or (isinstance(given, str) and given in SCHEMES):
        return given
    rows = _numbers(given)
    if rows.ndim != 2 or rows.shape[1] != 4 or not (np.abs(rows) <= 16).all() or (rows[:, 2:] <= 0).any():
        raise AdmissionError(
            f"priors is {brief_repr(given)}; pass {' or '.join(SCHEMES)}, or an array of shape (anchors, 4). "
            "Its rows are the centre's x and y, a width and a height, as fractions of the image's size."
        )
    return tuple(map(tuple, rows.tolist()))


def _sizes(given: Any) -> Any:
    if given is None or (isinstance(given, str) and given in NAMED_SIZES):
        return given
    sizes = _numbers(given)
    if sizes.ndim != 3 or sizes.shape[2] != 2 or not sizes.size or not ((sizes > 0) & (sizes < 2**24)).all():
        raise AdmissionError(
            f"priors is {brief_repr(given)}; pass {' or '.join(NAMED_SIZES)}, or an array of shape (levels, "
            "anchors, 2). It holds each anchor's width and height in pixels, the finest level first."
        )
    return tuple(tuple(map(tuple, level)) for level in sizes.tolist())


def _check_fields(detect: Detect, family: Family) -> None:
    has = {
        "objectness": family.objectness,
        "angles": family.angle,
        "box_activation": family.squashed,
        "priors": family.has_priors,
        "strides": family.has_strides,
        "bins": family.bins > 1 or detect.bins == 1,
        **dict.fromkeys(("offsets", "order"), family.is_ssd),
        **dict.fromkeys(("keypoints", "keypoint_shape"), family.keypoint),
        "coefficients": family.has_masks and not family.has_queries,
        "prototypes": family.has_masks,
    }
    for field in has:
        if getattr(detect, field) is not None and not has[field]:
            raise AdmissionError(f"{field} is given, but {family.name} has none. Leave it out.")
    for field, allowed in _CHOICES.items():
        if (value := getattr(detect, field)) is not None and not (
            isinstance(value, str) and value in allowed
        ):
            raise AdmissionError(f"{field} is {brief_repr(value)}; use one of {', '.join(allowed)}.")
    if detect.activation == "softmax" and not family.background:
        raise AdmissionError(
            f"activation is 'softmax', but {family.name} has no background class. Use sigmoid or none."
        )
