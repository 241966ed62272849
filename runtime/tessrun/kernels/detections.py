"""What a detector found, as arrays that are indexed together."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tessrun.arrays.views import Array

_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2  # in widths and heights from the centre


@dataclasses.dataclass(eq=False, slots=True)
class Detections:
    """What `detect` found, the best first. An index, a slice or a mask picks some, as `Detections` again.

    `boxes` is (N, 4), as x1, y1, x2, y2. Where the model has them, `keypoints` is (N, K, 3), `masks` is
    (N, h, w), and `oriented` is (N, 5): the centre's x and y, the width, the height and the angle in radians.
    `numpy.asarray` gives (N, 6): the box, the score and the class.
    """

    boxes: Array
    scores: Array
    classes: Array
    anchors: Array
    keypoints: Array | None = None
    masks: Array | None = None
    oriented: Array | None = None
    _class_names: Sequence[str] | None = dataclasses.field(default=None, repr=False)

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
        arrays = self.keypoints, self.masks, self.oriented
        keypoints, masks, oriented = (None if each is None else each[rows] for each in arrays)
        own = self.boxes[rows], self.scores[rows], self.classes[rows], self.anchors[rows]
        return Detections(*own, keypoints, masks, oriented, self._class_names)

    def __iter__(self) -> Iterator[Detections]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("Detections hold several arrays, so they become one only by a copy.")
        rows = np.column_stack([self.boxes, self.scores, self.classes.astype(np.float32)])
        return rows if dtype is None else rows.astype(dtype)
