"""Drop each box that overlaps a better one."""

from __future__ import annotations

import numpy as np

from .functions import F32, Flags, Floats, Integers, cos_sin, exp

_BLOCK = 1024  # candidates that are compared with the kept boxes at once
_TINY = F32(1e-7)


def survivors(
    boxes: Floats,
    oriented: Floats | None,
    scores: Floats,
    classes: Integers,
    iou: float,
    limit: int,
    agnostic: bool,
) -> Integers:
    """The first `limit` rows that overlap no kept one, by falling score. Equal scores keep their order."""
    order = np.argsort(-scores, kind="stable")
    if F32(iou) >= 1:
        return order[:limit]
    shapes, overlap = (
        (boxes.T, _rectangles_overlap) if oriented is None else (_gaussians(oriented), _gaussians_overlap)
    )

    def clear_of(kept: list[int], rest: Integers) -> Integers:
        rivals = agnostic | (classes[kept, None] == classes[rest])
        dropped = (rivals & overlap(shapes[:, kept, None], shapes[:, rest], F32(iou))).any(axis=0)
        return np.compress(~dropped, rest)

    kept: list[int] = []
    for start in range(0, len(order), _BLOCK):
        if len(kept) == limit:
            break
        rest = clear_of(kept, order[start : start + _BLOCK])
        while len(rest) and len(kept) < limit:
            kept.append(int(rest[0]))
            rest = clear_of(kept[-1:], rest[1:])
    return np.array(kept, np.intp)


def _rectangles_overlap(a: Floats, b: Floats, iou: np.float32) -> Flags:
    """The coordinates lie along the first axis."""
    w, h = (np.minimum(a[i + 2], b[i + 2]) - np.maximum(a[i], b[i]) for i in (0, 1))
    a_area, b_area = ((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a, b))
    overlap: Flags = (w > 0) & (h > 0) & ((w * h) / ((a_area + b_area) - w * h) > iou)
    return overlap


def _gaussians(oriented: Floats) -> Floats:
    """The cx, cy, A, B, C and root of each box, along the first axis."""
    cx, cy, w, h, angle = oriented.T
    cos, sin = cos_sin(angle)
    p, q, root = (w * w) / F32(12), (h * h) / F32(12), abs(w * h) / F32(12)
    a, b = p * (cos * cos) + q * (sin * sin), p * (sin * sin) + q * (cos * cos)
    return np.stack([cx, cy, a, b, (p - q) * (cos * sin), root])


def _gaussians_overlap(kept: Floats, other: Floats, iou: np.float32) -> Flags:
    """Whether `1 - sqrt(1 - exp(-distance) + _TINY) > iou`, in a form that needs no logarithm.

    The Bhattacharyya distance is `(far + ln(unlike)) / 2`.
    """
    dx, dy = (kept[i] - other[i] for i in (0, 1))
    a, b, c = (kept[i] + other[i] for i in (2, 3, 4))
    d = a * b - c * c
    far = ((a * (dy * dy) + b * (dx * dx)) - (c + c) * (dx * dy)) / ((d + _TINY) * F32(2))
    unlike = d / ((kept[5] * other[5]) * F32(4) + _TINY) + _TINY
    t = iou * (F32(2) - iou) + _TINY
    overlap: Flags = (unlike > 0) & (exp(-far) > (t * t) * unlike)
    return overlap
