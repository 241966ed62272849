"""The families of detector, as records. The templates and the reference each interpret them.

tessgen.reference defines each field's steps to the bit; docs/arithmetic.md gives the formulas.
"""

import math
from typing import Literal, NamedTuple

from .pixel_range import AROUND_ZERO, IMAGENET, ZERO_TO_ONE, Numbers

# What a box's values count in: the stride, the prior's size, the image's size, or single pixels.
Unit = Literal["cell", "prior", "image", "pixel"]
Sizes = tuple[tuple[tuple[float, float], ...], ...]  # of each level's priors: widths and heights in pixels


class Point(NamedTuple):
    """How a value `v` becomes a coordinate.

    Of a cell it is `(v * gain + (cell + shift)) * stride`, and of a prior
    `prior's centre + (v * gain) * prior's size`. Otherwise it is `v` times the unit.
    """

    gain: float = 1
    shift: float = 0
    unit: Unit = "cell"


class Extent(NamedTuple):
    """How a value `v` becomes a width or a height: `curve(v * gain)`, times the unit."""

    curve: Literal["none", "exp", "square"] = "none"
    gain: float = 1
    unit: Unit = "cell"


class Angle(NamedTuple):
    """How a value `v` becomes radians: `(activation(v) + shift) * gain`."""

    activation: Literal["none", "sigmoid"] = "none"
    shift: float = 0
    gain: float = 1


class Family(NamedTuple):
    """This record is private. To take it from users, we would have to publish four classes and over twenty
    fields, judge every combination of them, and keep them all readable in stored packages.
    """

    name: str
    box: tuple[Point, Point | Extent]  # its two corners, or its centre and its size

    # ---- Anchors ----
    has_queries: bool = False  # the rows of one head, in place of grids of cells
    per_cell: int | None = 1  # None for as many as it has priors
    sizes: Sizes | None = None  # of its priors, where they are the same in every model

    # ---- Boxes, and what goes with them ----
    bins: int = 1  # usually. Each of a box's four values is the mean of a softmax over so many
    squashed: bool = False  # those values come out of a sigmoid, which a head may lack
    clips: bool = False  # boxes to the image, before suppression
    angle: Angle | None = None
    keypoint: Point | None = None
    keypoint_shape: tuple[int, int] | None = None  # where it is the same in every model
    has_masks: bool = False  # from prototypes and coefficients; or a channel of one head for each query

    # ---- Scores ----
    classes: int | None = None  # with any background, where they are the same in every model
    background: Literal["first", "last"] | None = None
    every_class: bool = False  # is a candidate; otherwise only an anchor's best
    objectness: Literal["product", "root"] | None = None  # how it joins the best class's probability
    one_head: bool = False  # may hold an anchor's box, its objectness and its classes, in that order
    activation: str | None = None  # that its heads lack, where neither a name nor a range can say
    misnames_logits: bool = False  # the vendor's heads named `class_prob` may hold them
    foreign_names: str = ""  # a pattern: of the heads of other families that have its shapes
    iou: float = 0.7  # at which it suppresses unless told; 1 is never

    # ---- Its publishers' input ----
    numbers: Numbers | None = ZERO_TO_ONE
    is_bgr: bool = False
    fit: str = "letterbox"
    resize: str = "linear"
    fill: tuple[int, ...] = (114,)  # of a letterbox: for all of the model's channels, or for each

    @property
    def has_priors(self) -> bool:
        return any(rule.unit == "prior" for rule in self.box)

    @property
    def has_distances(self) -> bool:
        """Whether a box is two points of a cell."""
        return isinstance(self.box[1], Point)

    @property
    def is_ssd(self) -> bool:
        """Whether its priors may lie anywhere. Otherwise any are centred on cells of a stride."""
        return self.box[0].unit == "prior" and self.sizes is None

    @property
    def has_strides(self) -> bool:
        return not (self.is_ssd or self.has_queries)


_DISTANCES = Point(-1, 0.5), Point(1, 0.5)  # from the centre of a cell to each side
_FROM_A_CELL = Point(), Extent("exp")
_FROM_A_PRIOR = Point(0.1, unit="prior"), Extent("exp", 0.2, "prior")
_BYTES, _FIVE_POINTS = Numbers((0,), (1,)), (5, 2)
_OF_YUNET = "(cls|obj)_(8|16|32)"

_RTDETR = Family(
    "rtdetr",
    (Point(unit="image"), Extent(unit="image")),
    has_queries=True,
    squashed=True,
    has_masks=True,
    every_class=True,
    activation="sigmoid",
    foreign_names=r"(box_)?logits|class_(logit|prob)_\d+",
    iou=1,
    fit="stretch",
    resize="pillow_bilinear",
    fill=(0,),
)
FAMILIES = {
    family.name: family
    for family in (
        Family(
            "yolov8",
            _DISTANCES,
            bins=16,
            angle=Angle("sigmoid", -0.25, math.pi),
            keypoint=Point(2),
            has_masks=True,
        ),
        Family(
            "yolo26",
            _DISTANCES,
            angle=Angle(),
            keypoint=Point(1, 0.5),
            has_masks=True,
            every_class=True,
            misnames_logits=True,
        ),
        Family("yolo_decoded", (Point(unit="pixel"), Extent(unit="pixel")), has_masks=True),
        Family(
            "yolox",
            _FROM_A_CELL,
            objectness="product",
            one_head=True,
            activation="sigmoid",
            foreign_names=_OF_YUNET,
            iou=0.65,
            numbers=_BYTES,
            is_bgr=True,
        ),
        Family(
            "yolov5",
            (Point(2, -0.5), Extent("square", 2, "prior")),
            per_cell=None,
            squashed=True,
            objectness="product",
            one_head=True,
            activation="sigmoid",
            foreign_names=_OF_YUNET,
            iou=0.45,
        ),
        Family(
            "ssd",
            _FROM_A_PRIOR,
            per_cell=None,
            clips=True,
            background="first",
            every_class=True,
            iou=0.45,
            numbers=AROUND_ZERO,
            fit="stretch",
            fill=(0,),
        ),
        Family(
            "yunet",
            _FROM_A_CELL,
            keypoint=Point(),
            keypoint_shape=_FIVE_POINTS,
            classes=1,
            objectness="root",
            activation="none",
            foreign_names=r"(objectness|class)_logit.*",
            iou=0.45,
            numbers=_BYTES,
            is_bgr=True,
            fill=(0,),
        ),
        Family(
            "scrfd",
            (Point(-1), Point(1)),
            per_cell=2,
            keypoint=Point(),
            keypoint_shape=_FIVE_POINTS,
            classes=1,
            activation="sigmoid",
            iou=0.4,
            numbers=None,
            fill=(0,),
        ),
        Family(
            "retinaface",
            _FROM_A_PRIOR,
            per_cell=None,
            sizes=tuple(((side, side), (2 * side, 2 * side)) for side in (16, 64, 256)),
            keypoint=_FROM_A_PRIOR[0],
            keypoint_shape=_FIVE_POINTS,
            classes=2,
            background="first",
            every_class=True,
            activation="softmax",
            foreign_names="ssd_.*",
            iou=0.4,
            numbers=Numbers((104, 117, 123), (1,)),
            is_bgr=True,
            fill=(104, 117, 123),
        ),
        _RTDETR._replace(
            name="detr",
            has_masks=False,
            background="last",
            every_class=False,
            activation="softmax",
            foreign_names=r"pred_logits|labels|dets|class_(logit|prob)_\d+",
            numbers=IMAGENET,
        ),
        _RTDETR,
        _RTDETR._replace(name="rfdetr", numbers=IMAGENET),
    )
}
ALIASES = {f"yolo{v}{number}": "yolov8" for v in ("", "v") for number in (8, 9, 11, 12)}
ALIASES |= {"yolov26": "yolo26", "yolov7": "yolov5", "dfine": "rtdetr"}

# The priors of YOLOv5 and of YOLOv7, as they are published for COCO.
NAMED_SIZES: dict[str, Sizes] = {
    "coco": (
        ((10, 13), (16, 30), (33, 23)),
        ((30, 61), (62, 45), (59, 119)),
        ((116, 90), (156, 198), (373, 326)),
    ),
    "coco_v7": (
        ((12, 16), (19, 36), (40, 28)),
        ((36, 75), (76, 55), (72, 146)),
        ((142, 110), (192, 243), (459, 401)),
    ),
}
