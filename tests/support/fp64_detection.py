"""The formulas of detection in plain FP64, to bound the error of the FP32 steps that define it."""

from typing import NamedTuple

import numpy as np

PIXEL_TOLERANCE = 0.01
SCORE_TOLERANCE = 1e-6


class Decoded(NamedTuple):
    boxes: np.ndarray  # (anchors, 4)
    scores: np.ndarray  # (anchors, classes), with an SSD's background
    keypoints: np.ndarray | None  # (anchors, K, 3)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


ACTIVATIONS = {"none": lambda x: x, "sigmoid": sigmoid, "softmax": softmax}


def stride_of(size, grid):
    return min(2**n for n in range(32) if (np.ceil(np.divide(size, 2**n)) == grid).all())


def decode(
    family, size, boxes, scores, *, activation, keypoints=None, priors=None, offsets="xy", strides=None
):
    """Every anchor's box, scores and keypoints. The arguments are `reference.detect`'s; priors are rows."""
    all_boxes, all_scores, all_points = [], [], []
    with np.errstate(all="ignore"):
        for level, head in enumerate(boxes):
            rows, columns, _ = head.shape
            cell = np.array([(x, y) for y in range(rows) for x in range(columns)])
            box = head.astype(np.float64)
            box = (
                softmax(box.reshape(-1, 4, 16)) @ np.arange(16) if family == "yolov8" else box.reshape(-1, 4)
            )
            if family == "ssd":
                first = sum(map(len, all_boxes))
                prior = np.asarray(priors, np.float64)[first : first + len(box)]
                box = box[:, [1, 0, 3, 2]] if offsets == "yx" else box
                centre = prior[:, :2] + 0.1 * box[:, :2] * prior[:, 2:]
                sides = np.exp(0.2 * box[:, 2:]) * prior[:, 2:]
                corners = np.hstack([centre - sides / 2, centre + sides / 2])
                all_boxes.append(corners.clip(0, np.tile(size[::-1], 2)))
            else:
                stride = stride_of(size, (rows, columns)) if strides is None else strides[level]
                all_boxes.append((np.tile(cell + 0.5, 2) + box * (-1, -1, 1, 1)) * stride)

            activate = ACTIVATIONS[activation if isinstance(activation, str) else activation[level]]
            all_scores.append(activate(scores[level].astype(np.float64).reshape(len(box), -1)))

            if keypoints is not None:
                triples = keypoints[level].astype(np.float64).reshape(len(box), -1, 3)
                pairs = 2 * triples[..., :2] if family == "yolov8" else triples[..., :2] + 0.5
                all_points.append(np.dstack([(pairs + cell[:, None]) * stride, sigmoid(triples[..., 2])]))
    points = np.concatenate(all_points) if all_points else None
    return Decoded(np.concatenate(all_boxes), np.concatenate(all_scores), points)


def assert_close(found, decoded):
    """Hold detections in tensor pixels to the stated bounds."""

    def close(ours, theirs, tolerance):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)

    close(found.boxes, decoded.boxes[found.anchors], PIXEL_TOLERANCE)
    close(found.scores, decoded.scores[found.anchors, found.classes], SCORE_TOLERANCE)
    if decoded.keypoints is not None:
        close(found.keypoints[..., :2], decoded.keypoints[found.anchors, :, :2], PIXEL_TOLERANCE)
        close(found.keypoints[..., 2], decoded.keypoints[found.anchors, :, 2], SCORE_TOLERANCE)
