"""A head at the frame's size, by the plain formula in FP64. It shares nothing with the reference."""

import math

import numpy as np


def enlarged(head, placement, size):
    """(height, width, channels) for a head of finite values. A pixel that the model did not see is NaN."""
    source, target, (height, width) = placement
    values = _along_rows(np.swapaxes(head, 0, 1), width, source[0::2], target[0::2], size[1])
    return _along_rows(np.swapaxes(values, 0, 1), height, source[1::2], target[1::2], size[0])


def _along_rows(values, count, source, target, image):
    cells, i = len(values), np.arange(count)
    # Dividing last keeps a centre that lies exactly on the image's edge there.
    t = (i + 0.5 - source[0]) * (target[1] - target[0]) / (source[1] - source[0]) + target[0]
    seen = (source[0] <= i) & (i < source[1]) & (t >= 0) & (t < image)
    first = math.floor(max(target[0], 0) * cells / image)
    last = math.ceil(min(target[1], image) * cells / image) - 1
    p = np.clip(t[seen] * (cells / image) - 0.5, first, last)
    w = (p % 1)[:, None, None]
    result = np.full((count, *values.shape[1:]), np.nan)
    result[seen] = values[np.floor(p).astype(int)] * (1 - w) + values[np.ceil(p).astype(int)] * w
    return result
