"""The families of detector, as records. The templates and the reference each interpret them."""

from typing import Literal, NamedTuple

from .pixel_range import AROUND_ZERO, ZERO_TO_ONE, Numbers

Curve = Literal["none", "exp", "sigmoid"]


class Point(NamedTuple):
    """How a value `v` becomes a coordinate.

    Of a cell it is `(curve(v) * gain + (cell + shift)) * stride`, and of a prior
    `prior's centre + (curve(v) * gain) * prior's size`.
    """

    gain: float = 1
    shift: float = 0
    curve: Curve = "none"


class Extent(NamedTuple):
    """How a value `v` becomes a width or a height: `curve(v * gain)`, times the stride or the prior's."""

    curve: Curve
    gain: float = 1


class Family(NamedTuple):
    name: str
    box: tuple[Point, Point | Extent]  # its two corners, or its centre and its size
    bins: int = 1  # each of a box's four values is the mean of a softmax over so many
    has_priors: bool = False  # otherwise each cell is one anchor
    clips: bool = False  # boxes to the image, before suppression
    keypoint: Point | None = None  # a family that may have keypoints may have masks too
    first_class: int = 0  # those before it are background
    every_class: bool = False  # is a candidate; otherwise only an anchor's best
    misnames_logits: bool = False  # the vendor's heads named `class_prob` may hold them
    iou: float = 0.7  # at which it suppresses unless told; 1 is never
    numbers: Numbers = ZERO_TO_ONE  # of its publishers' pixels
    fill: int = 114  # and of their letterbox

    @property
    def box_channels(self) -> int:
        """Those of one anchor."""
        return 4 * self.bins


DISTANCES = Point(-1, 0.5), Point(1, 0.5)  # from the centre of a cell to each side

FAMILIES = {
    family.name: family
    for family in (
        Family("yolov8", DISTANCES, bins=16, keypoint=Point(2)),
        Family("yolo26", DISTANCES, keypoint=Point(1, 0.5), every_class=True, misnames_logits=True),
        Family(
            "ssd",
            (Point(0.1), Extent("exp", 0.2)),
            has_priors=True,
            clips=True,
            first_class=1,
            every_class=True,
            iou=0.45,
            numbers=AROUND_ZERO,
            fill=0,
        ),
    )
}
# These have the heads of YOLOv8.
ALIASES = {f"yolo{v}{number}": "yolov8" for v in ("", "v") for number in (8, 9, 11, 12)}
ALIASES["yolov26"] = "yolo26"
