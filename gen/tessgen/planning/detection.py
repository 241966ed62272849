"""The families of detector, what a user may say of one, and the plan that a pack's heads then give."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from tessrun.errors import AdmissionError, brief_repr
from tessrun.frames.placement import Size

from .families import ALIASES, FAMILIES, Family
from .priors import SCHEMES

Key = int | str  # a head, as `Pack.head` takes it
Role = Literal["boxes", "scores", "keypoints", "coefficients"]  # of the heads of one level
ROLES: tuple[Role, ...] = ("boxes", "scores", "keypoints", "coefficients")
ACTIVATIONS = ("none", "sigmoid", "softmax")
OFFSETS = ("xy", "yx")
ORDERS = ("anchor_major", "class_major")


@dataclass(frozen=True)
class Detect:
    """Build `detect` for a `family`: "yolov8", "yolo26" or "ssd". The rest settles what is in doubt.

    `boxes`, `scores`, `keypoints` and `coefficients` each list that role's heads, by name or index.
    `prototypes` is the masks' head. `activation` turns a score into a probability: "none", "sigmoid" or
    "softmax". `size` is the image's (height, width). `strides` has each level's, the finest first.
    `keypoint_shape` is the number of points, and of values in each.

    SSD's `priors` are "tensorflow", "torchvision", or a row for each anchor: its centre's x and y, its width
    and its height, as fractions of the image's. `offsets` is their order in a box head: "xy" or "yx".
    `order` is that of a cell's channels: "anchor_major" or "class_major".
    """

    family: str
    _: KW_ONLY
    boxes: Sequence[Key] | None = None
    scores: Sequence[Key] | None = None
    keypoints: Sequence[Key] | None = None
    coefficients: Sequence[Key] | None = None
    prototypes: Key | None = None
    activation: str | None = None
    size: Sequence[int] | None = None
    priors: Any = None
    offsets: str | None = None
    order: str | None = None
    strides: Sequence[float] | None = None
    keypoint_shape: Sequence[int] | None = None

    def __post_init__(self) -> None:
        name = self.family.lower() if isinstance(self.family, str) else ""
        fields: dict[str, Any] = {"family": ALIASES.get(name, name), "priors": _priors(self.priors)}
        if fields["family"] not in FAMILIES:
            raise AdmissionError(
                f"the family to detect is {brief_repr(self.family)}; use one of {', '.join(FAMILIES)}. "
                "YOLOv9, YOLO11 and YOLO12 have the heads of yolov8. Read any other model with post."
            )
        fields |= {role: _keys(getattr(self, role), role) for role in ROLES}
        for field, allowed in (("activation", ACTIVATIONS), ("offsets", OFFSETS), ("order", ORDERS)):
            if (value := getattr(self, field)) is not None and not (
                isinstance(value, str) and value in allowed
            ):
                raise AdmissionError(f"{field} is {brief_repr(value)}; use one of {', '.join(allowed)}.")
        fields["size"] = _pair(self.size, "size", "the image's (height, width)")
        fields["keypoint_shape"] = _pair(self.keypoint_shape, "keypoint_shape", "(points, values in each)")
        vars(self).update(fields, strides=_strides(self.strides))
        _check_fields(self, FAMILIES[self.family])


@dataclass(frozen=True)
class Level:
    """The heads that share one grid of cells."""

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
    iou: float
    keypoints: int = 0
    prototypes: int | None = None  # their head
    mask_shape: tuple[int, int, int] | None = None  # the prototypes' rows, columns and channels
    priors: str | tuple[tuple[float, ...], ...] | None = None  # a scheme, or the user's own
    offsets: str = "xy"

    @property
    def anchors(self) -> int:
        return sum(level.anchors for level in self.levels)

    @property
    def most_candidates(self) -> int:
        return self.anchors * (self.classes - self.family.first_class if self.family.every_class else 1)

    @property
    def roles(self) -> dict[int, str]:
        """Each head that it reads, with a name such as `scores_0`."""
        named = {
            head: f"{role}_{number}"
            for number, level in enumerate(self.levels)
            for role, head in level.heads.items()
        }
        return named if self.prototypes is None else named | {self.prototypes: "prototypes"}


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


def _strides(given: Any) -> tuple[float, ...] | None:
    if given is None:
        return None
    strides: list[Any] = list(given) if isinstance(given, list | tuple) or np.ndim(given) == 1 else [None]
    if not all(isinstance(each, Real) and 1 <= float(each) < 2**24 for each in strides):
        raise AdmissionError(f"strides is {brief_repr(given)}; pass the pixels in a cell of each level.")
    return tuple(map(float, strides))


def _priors(given: Any) -> Any:
    if given is None or (isinstance(given, str) and given in SCHEMES):
        return given
    try:
        rows = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        rows = np.zeros(0)
    if rows.ndim != 2 or rows.shape[1] != 4 or not (np.abs(rows) <= 16).all() or (rows[:, 2:] <= 0).any():
        raise AdmissionError(
            f"priors is {brief_repr(given)}; pass {' or '.join(SCHEMES)}, or an array of shape (anchors, 4). "
            "Its rows are the centre's x and y, a width and a height, as fractions of the image's size."
        )
    return tuple(map(tuple, rows.tolist()))


def _check_fields(detect: Detect, family: Family) -> None:
    foreign = ["strides"] if family.has_priors else ["priors", "offsets", "order"]
    foreign += [] if family.keypoint else ["keypoints", "keypoint_shape", "coefficients", "prototypes"]
    for field in foreign:
        if getattr(detect, field) is not None:
            raise AdmissionError(f"{field} is given, but {family.name} has none. Leave it out.")
    if detect.activation == "softmax" and not family.first_class:
        raise AdmissionError(
            f"activation is 'softmax', but {family.name} has no background class. Use sigmoid or none."
        )
