"""The formulas of detection in plain FP64, to bound the error of the FP32 steps that define it.

Each family is written out by its name. Nothing here reads a family's record, so a wrong record shows.
"""

from typing import NamedTuple

import numpy as np

from tessgen import reference

PIXEL_TOLERANCE = 0.01
SCORE_TOLERANCE = 1e-6
ANGLE_TOLERANCE = 1e-6

ALIASES = {"yolov26": "yolo26", "yolov7": "yolov5", "dfine": "rtdetr"}
ALIASES |= {f"yolo{v}{number}": "yolov8" for v in ("", "v") for number in (8, 9, 11, 12)}
DETRS = ("detr", "rtdetr", "rfdetr")
RETINAFACE_SIZES = [[(side, side) for side in level] for level in [(16, 32), (64, 128), (256, 512)]]
YOLO_SIZES = {
    "coco": [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326],
    "coco_v7": [12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401],
}
# The keywords of `reference.detect` that change no anchor's box, scores or keypoints.
UNUSED = {
    "coefficients",
    "prototypes",
    "exact",
    "placements",
    "threshold",
    "iou",
    "limit",
    "classes",
    "agnostic",
}


class Decoded(NamedTuple):
    boxes: np.ndarray  # (anchors, 4)
    scores: np.ndarray  # (anchors, classes), with any background
    candidates: np.ndarray  # which of those scores may become detections
    keypoints: np.ndarray | None  # (anchors, K, 3)
    oriented: np.ndarray | None  # (anchors, 5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


ACTIVATIONS = {"none": lambda x: x, "sigmoid": sigmoid, "softmax": softmax}


def stride_of(size, grid):
    return min((2**n for n in range(32) if (np.ceil(np.divide(size, 2**n)) == grid).all()), default=np.nan)


def centred(centre, sides):
    return np.hstack([centre - sides / 2, centre + sides / 2])


def box_of(family, v, cell, s, prior, size):
    first, second, image = v[:, :2], v[:, 2:], np.array(size[::-1])
    match family:
        case "yolov8" | "yolo26":
            return np.hstack([cell + 0.5 - first, cell + 0.5 + second]) * s
        case "scrfd":
            return np.hstack([cell - first, cell + second]) * s
        case "yolo_decoded":
            return centred(first, second)
        case "yolox" | "yunet":
            return centred((first + cell) * s, np.exp(second) * s)
        case "yolov5":
            return centred((2 * first - 0.5 + cell) * s, (2 * second) ** 2 * prior[:, 2:])
        case "ssd" | "retinaface":
            box = centred(prior[:, :2] + 0.1 * first * prior[:, 2:], np.exp(0.2 * second) * prior[:, 2:])
            return box.clip(0, np.tile(image, 2)) if family == "ssd" else box
        case "detr" | "rtdetr" | "rfdetr":
            return centred(first * image, second * image)
    raise ValueError(f"{family} has no formula here")


def oriented_of(family, distances, value, cell, s):
    a = {"yolov8": (sigmoid(value) - 0.25) * np.pi, "yolo26": value}[family]
    (left, top, right, bottom), (x, y) = distances.T, cell.T
    u, v = (right - left) / 2, (bottom - top) / 2
    cx, cy = x + 0.5 + u * np.cos(a) - v * np.sin(a), y + 0.5 + u * np.sin(a) + v * np.cos(a)
    return np.column_stack([cx * s, cy * s, (left + right) * s, (top + bottom) * s, a])


def around(oriented):
    """The upright boxes, from the four corners of each oriented one."""
    cx, cy, w, h, a = np.asarray(oriented, np.float64).T
    z = np.array([cx + 1j * cy + (i * w + 1j * j * h) / 2 * np.exp(1j * a) for i in (-1, 1) for j in (-1, 1)])
    return np.column_stack([z.real.min(axis=0), z.imag.min(axis=0), z.real.max(axis=0), z.imag.max(axis=0)])


def points_of(family, v, cell, s, prior):
    match family:
        case "yolov8":
            return (2 * v + cell[:, None]) * s
        case "yolo26":
            return (v + cell[:, None] + 0.5) * s
        case "yunet" | "scrfd":
            return (v + cell[:, None]) * s
        case "retinaface":
            return prior[:, None, :2] + v * 0.1 * prior[:, None, 2:]
    raise ValueError(f"{family} has no keypoints")


def scores_of(family, values, objectness, activate):
    if family in ("yolox", "yolov5", "yunet"):
        product = activate(objectness).clip(0, 1) * activate(values).clip(0, 1)
        return np.sqrt(product) if family == "yunet" else product
    return activate(values)


def candidates_of(family, values):
    label = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    if family in ("ssd", "retinaface"):
        return label > 0
    if family in ("yolo26", "rtdetr", "rfdetr"):
        return label >= 0
    return label == (values[:, :-1] if family == "detr" else values).argmax(axis=1)[:, None]


def decode(
    family,
    size,
    boxes,
    scores,
    *,
    activation,
    keypoints=None,
    priors=None,
    offsets="xy",
    strides=None,
    objectness=None,
    angles=None,
    bins=None,
    box_activation=None,
    keypoint_shape=None,
    order="anchor_major",
    **unused,
):
    """Every anchor's box, scores and keypoints. The arguments are `reference.detect`'s."""
    assert unused.keys() <= UNUSED
    family = ALIASES.get(family, family)
    bins = bins or (16 if family == "yolov8" else 1)
    box_activation = box_activation or ("sigmoid" if family in ("yolov5", *DETRS) else "none")
    if isinstance(priors, str) and family == "ssd":
        priors = reference.priors(priors, size, [head.shape[:2] for head in boxes])
    elif isinstance(priors, str):
        priors = np.reshape(YOLO_SIZES[priors], (3, 3, 2))
    elif priors is None and family == "retinaface":
        priors = RETINAFACE_SIZES

    def decode_level(level, first_anchor):
        rows, columns, channels = boxes[level].shape
        s = stride_of(size, (rows, columns)) if strides is None else strides[level]
        has_sizes = family in ("yolov5", "retinaface")
        n = len(priors[level]) if has_sizes else {"ssd": channels // (4 * bins), "scrfd": 2}.get(family, 1)
        cell = np.array([(x, y) for y in range(rows) for x in range(columns) for _ in range(n)])
        prior = None
        if has_sizes:
            prior = np.hstack([(cell + 0.5) * s, np.tile(priors[level], (rows * columns, 1))])
        elif family == "ssd":
            prior = np.asarray(priors, np.float64)[first_anchor : first_anchor + len(cell)]

        def read(heads):
            head = heads[level].astype(np.float64)
            if order == "class_major":
                head = np.dstack([head[..., anchor::n] for anchor in range(n)])
            return head.reshape(len(cell), -1)

        if scores is None:
            v, present, values = np.hsplit(read(boxes), [4 * bins, 4 * bins + 1])
        else:
            v, present, values = read(boxes), objectness and read(objectness), read(scores)
        v = softmax(v.reshape(-1, 4, bins)) @ np.arange(bins) if bins > 1 else v
        v = ACTIVATIONS[box_activation](v[:, [1, 0, 3, 2]] if (family, offsets) == ("ssd", "yx") else v)
        oriented = None if angles is None else oriented_of(family, v, read(angles)[:, 0], cell, s)
        box = box_of(family, v, cell, s, prior, size) if angles is None else around(oriented)

        points = None
        if keypoints is not None:
            own = read(keypoints)
            usual = (5, 2) if family in ("yunet", "scrfd", "retinaface") else (own.shape[1] // 3, 3)
            count, each = keypoint_shape or usual
            own = own[:, : count * each].reshape(-1, count, each)
            seen = sigmoid(own[..., 2]) if each == 3 else np.ones(own.shape[:2])
            points = np.dstack([points_of(family, own[..., :2], cell, s, prior), seen])

        activate = ACTIVATIONS[activation if isinstance(activation, str) else activation[level]]
        chances = scores_of(family, values, present, activate)
        return Decoded(box, chances, candidates_of(family, values), points, oriented)

    levels = []
    with np.errstate(all="ignore"):
        for level in range(len(boxes)):
            levels.append(decode_level(level, sum(len(each.boxes) for each in levels)))
    return Decoded(
        *(None if parts[0] is None else np.concatenate(parts) for parts in zip(*levels, strict=True))
    )


def rotated_overlap(first, second):
    """The overlap of oriented boxes as Gaussians, from 0 to 1. Their five numbers lie along the last axis."""

    def gaussian(box):
        x, y, w, h, angle = np.moveaxis(np.asarray(box, np.float64), -1, 0)
        cos, sin = np.cos(angle), np.sin(angle)
        a, b = (w**2 * cos**2 + h**2 * sin**2) / 12, (w**2 * sin**2 + h**2 * cos**2) / 12
        c = (w**2 - h**2) * cos * sin / 12
        return x, y, a, b, c, np.maximum(a * b - c**2, 0)

    (x1, y1, a1, b1, c1, d1), (x2, y2, a2, b2, c2, d2) = gaussian(first), gaussian(second)
    dx, dy, a, b, c, e = x1 - x2, y1 - y2, a1 + a2, b1 + b2, c1 + c2, 1e-7
    d = a * b - c**2
    distance = (a * dy**2 + b * dx**2) / (4 * (d + e)) - c * dx * dy / (2 * (d + e))
    distance += np.log(d / (4 * np.sqrt(d1 * d2) + e) + e) / 2
    return 1 - np.sqrt(1 - np.exp(-distance.clip(e, 100)) + e)


def assert_close(found, decoded):
    """Hold detections in tensor pixels to the stated bounds."""

    def close(ours, theirs, tolerance):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)

    assert decoded.candidates[found.anchors, found.classes].all()
    close(found.boxes, decoded.boxes[found.anchors], PIXEL_TOLERANCE)
    close(found.scores, decoded.scores[found.anchors, found.classes], SCORE_TOLERANCE)
    if decoded.keypoints is not None:
        close(found.keypoints[..., :2], decoded.keypoints[found.anchors, :, :2], PIXEL_TOLERANCE)
        close(found.keypoints[..., 2], decoded.keypoints[found.anchors, :, 2], SCORE_TOLERANCE)
    if decoded.oriented is not None:
        close(found.oriented[:, :4], decoded.oriented[found.anchors, :4], PIXEL_TOLERANCE)
        close(found.oriented[:, 4], decoded.oriented[found.anchors, 4], ANGLE_TOLERANCE)
