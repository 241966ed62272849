"""What a detector found, as arrays that are indexed together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.frames.placement import Size

_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2  # in widths and heights from the centre


class MaskCrops(NamedTuple):
    """Masks in a frame of `size`, each only within its box."""

    crops: list[Array]
    corners: Array  # the left and the top of each
    size: Size

    def picked(self, rows: Array) -> MaskCrops:
        return MaskCrops([self.crops[each] for each in rows], self.corners[rows], self.size)


class Detections:
    """What `detect` found, the best first. An index, a slice or a mask picks some, as `Detections` again.

    `boxes` is (N, 4), as x1, y1, x2, y2. Where the model has them, `keypoints` is (N, K, 3), and `oriented`
    is (N, 5): the centre's x and y, the width, the height and the angle in radians. `numpy.asarray` gives
    (N, 6): the box, the score and the class.
    """

    __slots__ = (
        "_class_names",
        "_crops",
        "_masks",
        "anchors",
        "boxes",
        "classes",
        "keypoints",
        "oriented",
        "scores",
    )

    def __init__(
        self,
        boxes: Array,
        scores: Array,
        classes: Array,
        anchors: Array,
        keypoints: Array | None = None,
        masks: Array | None = None,
        oriented: Array | None = None,
        _class_names: Sequence[str] | None = None,
        _crops: MaskCrops | None = None,
    ) -> None:
        self.boxes, self.scores, self.classes, self.anchors = boxes, scores, classes, anchors
        self.keypoints, self.oriented = keypoints, oriented
        self._masks, self._class_names, self._crops = masks, _class_names, _crops

    @property
    def mask_crops(self) -> list[Array] | None:
        """With a placement, each mask within its box: the pixels from `ceil(x1)` up to `ceil(x2)`."""
        return self._crops.crops if self._crops else None

    @property
    def masks(self) -> Array | None:
        """(N, height, width) of `bool`: the frame's size, or with no placement the prototypes'.

        Those of a frame are made from `mask_crops` when they are first read.
        """
        if self._masks is None and self._crops:
            planes = np.zeros((len(self._crops.crops), *self._crops.size), np.bool_)
            for plane, crop, (x, y) in zip(
                planes, self._crops.crops, self._crops.corners.tolist(), strict=True
            ):
                plane[y : y + crop.shape[0], x : x + crop.shape[1]] = crop
            self._masks = planes
        return self._masks

    @masks.setter
    def masks(self, masks: Array | None) -> None:
        self._masks, self._crops = masks, None

    @property
    def names(self) -> list[str] | None:
        """Each detection's class name, if the model has names."""
        known = self._class_names
        return None if known is None else [known[each] for each in self.classes.tolist()]

    @property
    def corners(self) -> Array | None:
        """Those of the oriented boxes, as (N, 4, 2). With no angle: bottom right first, then top right."""
        if self.oriented is None:
            return None
        x, y, width, height, angle = self.oriented.astype(np.float64).T[..., None]
        with np.errstate(all="ignore"):
            along, aside = _CORNERS[:, 0] * width, _CORNERS[:, 1] * height
            cos, sin = np.cos(angle), np.sin(angle)
            points = x + along * cos - aside * sin, y + along * sin + aside * cos
            return np.stack(points, axis=-1).astype(np.float32)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Detections:
        rows = np.arange(len(self))[index]
        if isinstance(index, tuple) or rows.ndim > 1:
            raise IndexError("Detections have one axis. For a column, index a field, such as found.boxes.")
        rows = rows.reshape(-1)
        arrays = self.keypoints, self._masks, self.oriented
        keypoints, masks, oriented = (None if each is None else each[rows] for each in arrays)
        own = self.boxes[rows], self.scores[rows], self.classes[rows], self.anchors[rows]
        crops = self._crops.picked(rows) if self._crops else None
        return Detections(*own, keypoints, masks, oriented, self._class_names, crops)

    def __reduce__(self) -> tuple[Any, ...]:
        """Whole planes that were made from crops are left out."""
        own = self.boxes, self.scores, self.classes, self.anchors, self.keypoints
        return Detections, (
            *own,
            None if self._crops else self._masks,
            self.oriented,
            self._class_names,
            self._crops,
        )

    def __repr__(self) -> str:
        return f"Detections(boxes={self.boxes!r}, scores={self.scores!r}, classes={self.classes!r})"

    def __iter__(self) -> Iterator[Detections]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("Detections hold several arrays, so they become one only by a copy.")
        rows = np.column_stack([self.boxes, self.scores, self.classes.astype(np.float32)])
        return rows if dtype is None else rows.astype(dtype)
