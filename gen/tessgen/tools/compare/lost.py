"""Channels that share a tensor with far larger ones, as an uncut YOLO's scores do with its boxes."""

import math
from typing import NamedTuple

import numpy as np

from tessrun.arrays.views import Array

from .dump import Dumped
from .mistakes import Mistake
from .standards import are_chances

_GAP = 16  # the least ratio of the large channels' ranges to the small ones'
_LEAST_SHARE = 1 / 8  # of the channels. A trained network has a few dead ones, which are not lost
_LEAST_VALUES = 8  # in a channel
_FINE = 0.05  # a step that serves for probabilities
_LOST, _DEAD = 2, 1e-5  # steps in a channel's whole range


class Groups(NamedTuple):
    axis: int
    is_small: Array  # for each channel
    ranges: Array  # likewise

    def small(self, values: Array) -> Array:
        return np.compress(self.is_small, values, self.axis)


def groups(tensor: Dumped, expected: Array) -> Groups | None:
    """Large channels are large nearly everywhere. That tells them from the classes that a picture shows."""
    axes = [axis for axis, extent in enumerate(expected.shape) if axis and extent > 1]
    # In a matrix, such as ONNX's [84, 8400], the shorter axis may hold the channels.
    for axis in {
        tensor.channel_axis,
        *([min(axes, key=expected.shape.__getitem__)] if len(axes) == 2 else []),
    }:
        rows = np.moveaxis(expected, axis, 0).reshape(expected.shape[axis], -1)
        if len(rows) < 2 or rows.shape[1] < _LEAST_VALUES or not np.isfinite(rows).all():
            continue
        ranges = np.ptp(rows, axis=1)
        ordered = np.sort(ranges)
        gaps = np.flatnonzero(
            (ordered[1:] > _GAP * ordered[:-1]) & (ordered[:-1] > _DEAD * ordered[-1] / 255)
        )
        if gaps.size and gaps[-1] + 1 >= _LEAST_SHARE * len(rows):
            is_small = ranges <= ordered[gaps[-1]]
            typical = np.median(np.abs(rows[~is_small] - np.median(rows[is_small])), axis=1)
            if (typical > np.maximum(2 * ordered[gaps[-1]], ranges[~is_small] / 50)).all():
                return Groups(axis, is_small, ranges)
    return None


def lost(tensor: Dumped, expected: Array, found: Groups | None) -> Mistake | None:
    """The fault of an INT8 tensor whose step is too coarse for its small channels."""
    if not found or not tensor.scale:
        return None
    is_lost = found.is_small & (found.ranges < _LOST * tensor.scale)
    if is_lost.sum() < _LEAST_SHARE * len(is_lost) or found.ranges.max() < _GAP * tensor.scale:
        return None
    if tensor.scale < _FINE and are_chances(found.small(expected)):  # the picture only has no objects
        return None
    numbers = np.flatnonzero(is_lost)
    return Mistake(
        "channels_lost",
        f"{len(numbers)} of its {len(is_lost)} channels are lost, from {numbers[0]} to {numbers[-1]}. None "
        f"of them spans more than {found.ranges[is_lost].max():.3g}, and one step is {tensor.scale:.3g}, "
        f"because they share a scale with channels that span {math.ceil(found.ranges.max() * 100) / 100:g}. "
        "An uncut YOLO does that to its scores. Cut the network before it joins them, or use BF16.",
    )
