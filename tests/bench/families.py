"""Each family of detector at its usual size: `detect` against `post`, careful NumPy and OpenCV."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

import tessgen as tg
from bench.calls import aligned, race
from support import detectors
from support.detectors import RETINAFACE, SCRFD, YUNET, of_levels, of_queries
from tessgen import pipeline
from tessgen.planning.families import NAMED_SIZES
from tessgen.tools.detections import Outputs

STRIDES, THRESHOLD = (8, 16, 32), np.float32(0.25)
LOGIT = np.log(THRESHOLD / (1 - THRESHOLD))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def levels(channels, side=640, **how):
    return of_levels(channels, [(side // s,) * 2 for s in STRIDES], size=(side, side), **how)


class Peer:
    """It rejects on raw values, decodes only candidates, and has its tables of anchors ready."""

    def __init__(self, side=640, per_cell=1, sizes=None):
        cells = [np.indices((side // s,) * 2, np.float32)[::-1].reshape(2, -1).T for s in STRIDES]
        counts = [len(each) * per_cell for each in cells]
        self.cells, self.firsts = np.concatenate(cells).repeat(per_cell, 0), np.cumsum([0, *counts[:2]])
        self.strides = np.repeat(np.float32(STRIDES), counts)[:, None]
        if sizes:
            self.sizes = np.vstack(
                [np.tile(np.float32(x), (len(c), 1)) for x, c in zip(sizes, cells, strict=True)]
            )
        self.side, self.per_cell = side, per_cell

    def rows(self, heads):
        """By role, and then by level."""
        rows = [head.reshape(-1, head.shape[-1] // self.per_cell) for head in heads]
        return [rows[at : at + 3] for at in range(0, len(rows), 3)]

    def picked(self, found, *roles):
        """The anchors that each level has found, and their values in each role."""
        numbers = np.concatenate([each + first for each, first in zip(found, self.firsts, strict=True)])
        values = (np.concatenate([x[each] for x, each in zip(role, found, strict=True)]) for role in roles)
        return numbers, *values

    def above(self, role, least):
        """Comparing all at once is quicker than a maximum along each short row."""
        return [np.unique(np.flatnonzero(x.ravel() > least) // x.shape[1]) for x in role]

    def suppressed(self, centres, sizes, scores, classes, iou):
        import cv2

        boxes = np.hstack([centres - sizes / 2, sizes])
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, THRESHOLD, iou)[:300]
        boxes = boxes[kept]
        boxes[:, 2:] += boxes[:, :2]
        return boxes, kept

    def yolo_decoded(self, heads):
        boxes, scores = self.rows(heads)
        _, boxes, scores = self.picked(self.above(scores, THRESHOLD), boxes, scores)
        return self.suppressed(boxes[:, :2], boxes[:, 2:], scores.max(1), scores.argmax(1), 0.7)

    def yolox(self, heads):
        roles = self.rows(heads)
        at, boxes, objectness, scores = self.picked([np.flatnonzero(x > LOGIT) for x in roles[1]], *roles)
        centres, sizes = (
            (boxes[:, :2] + self.cells[at]) * self.strides[at],
            np.exp(boxes[:, 2:]) * self.strides[at],
        )
        best = sigmoid(objectness[:, 0]) * sigmoid(scores.max(1))
        return self.suppressed(centres, sizes, best, scores.argmax(1), 0.65)

    def yolov5(self, heads):
        (rows,) = self.rows(heads)
        at, rows = self.picked([np.flatnonzero(x[:, 4] > LOGIT) for x in rows], rows)
        first = sigmoid(rows[:, :5])
        centres = (first[:, :2] * 2 - 0.5 + self.cells[at]) * self.strides[at]
        sizes, best = np.square(first[:, 2:4] * 2) * self.sizes[at], first[:, 4] * sigmoid(rows[:, 5:].max(1))
        return self.suppressed(centres, sizes, best, rows[:, 5:].argmax(1), 0.45)

    def faces(self, centres, sizes, scores, iou, points, origins, units):
        boxes, kept = self.suppressed(centres, sizes, scores, np.zeros(len(scores), np.int32), iou)
        return boxes, points[kept].reshape(-1, 5, 2) * units[kept, None] + origins[kept, None]

    def yunet(self, heads):
        roles = self.rows(heads)
        at, a, b, boxes, points = self.picked([np.flatnonzero(x > THRESHOLD**2) for x in roles[1]], *roles)
        strides, scores = self.strides[at], np.sqrt(a.clip(0, 1) * b.clip(0, 1))[:, 0]
        origins = self.cells[at] * strides
        centres, sizes = boxes[:, :2] * strides + origins, np.exp(boxes[:, 2:]) * strides
        return self.faces(centres, sizes, scores, 0.45, points, origins, strides)

    def scrfd(self, heads):
        roles = self.rows(heads)
        at, scores, boxes, points = self.picked([np.flatnonzero(x > LOGIT) for x in roles[0]], *roles)
        strides = self.strides[at]
        origins, sizes = self.cells[at] * strides, (boxes[:, :2] + boxes[:, 2:]) * strides
        centres = origins + (boxes[:, 2:] - boxes[:, :2]) * strides / 2
        return self.faces(centres, sizes, sigmoid(scores[:, 0]), 0.4, points, origins, strides)

    def retinaface(self, heads):
        roles = self.rows(heads)
        found = [np.flatnonzero(x[:, 1] - x[:, 0] > LOGIT) for x in roles[1]]
        at, boxes, scores, points = self.picked(found, *roles)
        origins, priors = (self.cells[at] + 0.5) * self.strides[at], self.sizes[at]
        centres, sizes = origins + boxes[:, :2] * 0.1 * priors, np.exp(boxes[:, 2:] * 0.2) * priors
        return self.faces(
            centres, sizes, sigmoid(scores[:, 1] - scores[:, 0]), 0.4, points, origins, priors * 0.1
        )

    def oriented(self, heads):
        """OpenCV suppresses by the polygons' IoU, so it keeps slightly other boxes."""
        import cv2

        roles = self.rows(heads)
        at, boxes, scores, angles = self.picked(self.above(roles[1], LOGIT), *roles)
        if boxes.shape[1] > 4:
            weights = np.exp(boxes.reshape(-1, 4, 16))
            boxes = weights @ np.arange(16, dtype=np.float32) / weights.sum(-1)
            angles = (sigmoid(angles) - 0.25) * np.pi
        (u, v), cos, sin = (boxes[:, 2:] - boxes[:, :2]).T / 2, np.cos(angles[:, 0]), np.sin(angles[:, 0])
        centres = (np.stack([u * cos - v * sin, u * sin + v * cos], 1) + self.cells[at] + 0.5) * self.strides[
            at
        ]
        sizes, apart = (
            (boxes[:, :2] + boxes[:, 2:]) * self.strides[at],
            centres + 4096 * scores.argmax(1)[:, None],
        )
        turned = list(zip(apart.tolist(), sizes.tolist(), np.degrees(angles[:, 0]).tolist(), strict=True))
        kept = cv2.dnn.NMSBoxesRotated(turned, sigmoid(scores.max(1)), THRESHOLD, 0.7)[:300]
        return (np.hstack([centres, sizes, angles])[kept],)

    def queries(self, boxes, scores, classes):
        order = np.argsort(-scores, kind="stable")[:300]
        centres, halves = boxes[order, :2], boxes[order, 2:] / 2
        return np.hstack([centres - halves, centres + halves]) * self.side, scores[order], classes[order]

    def detr(self, heads):
        logits, boxes = (head.reshape(-1, head.shape[-1]) for head in heads)
        e = np.exp(logits)  # INT8 logits cannot overflow
        scores = e[:, :-1].max(1) / e.sum(1)
        (at,) = np.nonzero(scores > THRESHOLD)
        return self.queries(sigmoid(boxes[at]), scores[at], e[at, :-1].argmax(1))

    def rtdetr(self, heads):
        boxes, logits = heads[0].reshape(-1, 4), heads[1].ravel()
        pairs = np.flatnonzero(logits > LOGIT)
        at, classes = np.divmod(pairs, heads[1].shape[-1])
        return self.queries(boxes[at], sigmoid(logits[pairs]), classes)


def cases():
    """Each row's label, its manifest, its family and its peer."""
    plain, oriented = Peer(), {"class_logit": 15, "angle": 1}
    yield (
        "yolo_decoded",
        levels({"bbox": 4, "class_prob": 80}, ranges={"bbox": (255 / 700, -128)}),
        None,
        plain.yolo_decoded,
    )
    yield "yolox", levels(detectors.YOLOX | {"class_logit": 80}), None, plain.yolox
    coco = tg.Detect("yolov5", priors="coco")
    yield "yolov5", levels({"output": 255}), coco, Peer(640, 3, NAMED_SIZES["coco"]).yolov5
    yield "yunet", levels(YUNET, numbers=STRIDES), None, plain.yunet
    yield "scrfd", levels(SCRFD), None, Peer(640, 2).scrfd
    sizes = [[(side, side), (2 * side, 2 * side)] for side in (16, 64, 256)]
    yield "retinaface", levels(RETINAFACE), None, Peer(640, 2, sizes).retinaface
    for family, channels in (("yolov8", 64), ("yolo26", 4)):
        yield f"{family}, oriented", levels({"bbox": channels} | oriented, 1024), family, Peer(1024).oriented
    yield "detr", of_queries({"logits": 92, "box_logits": 4}, 100, size=(640, 640)), None, plain.detr
    yield "rtdetr", of_queries({"pred_boxes": 4, "pred_logits": 80}, 300, size=(640, 640)), None, plain.rtdetr


def loaded(manifest, detect, objects=20, around=9):
    """A pack, and the MLA's bytes for a scene."""
    with tempfile.TemporaryDirectory() as folder:
        project = detectors.project_of(Path(folder), manifest, detect)
    outputs, rng = Outputs(project), np.random.default_rng(1)
    (made,) = outputs.encoded([outputs.objects(rng, objects, around)], rng)
    raw = aligned(made.shape, np.uint8)
    raw[:] = made
    return pipeline.load(project, pipeline.resolve("native")).pack, raw


def row(label, manifest, detect, peer, runs, seconds):
    pack, raw = loaded(manifest, detect or label)
    found, out = pack.detect(raw), pack.post(raw)
    theirs = peer(out)[0]
    if found.oriented is None:
        assert np.allclose(np.sort(found.boxes, 0), np.sort(theirs, 0), atol=0.01)
    else:
        assert np.mean(np.abs(found.oriented[:, None] - theirs).max(2).min(1) < 0.01) > 0.9
    jobs = {"ours": lambda: pack.detect(raw), "peer": lambda: peer(pack.post(raw, out=out))}
    races = [race(seconds, **jobs) for _ in range(runs)]
    ours, other = (statistics.median(each[name] for each in races) * 1e6 for name in jobs)
    ratio = statistics.median(each["peer"] / each["ours"] for each in races)
    return f"| `{label}` | {len(found)} | {ours:,.1f} | {other:,.0f} | {ratio:.1f} |".replace(
        ", oriented`", "`, oriented"
    )


def growth(seconds):
    """Oriented suppression at its worst: all boxes are of one class, and none is dropped."""
    heads = levels({"bbox": 4, "class_logit": 1, "angle": 1}, 1024)
    yield "\n| oriented candidates | `limit` | µs | ns for each candidate times `limit` |\n|--:|--:|--:|--:|"
    for objects in (250, 1000, 4000):
        pack, raw = loaded(heads, "yolo26", objects, 1)
        count = len(pack.detect(raw, iou=1, limit=10**6))
        for limit in (300, count):
            took = race(seconds, ours=lambda p=pack, r=raw, n=limit: p.detect(r, iou=0.999, limit=n))["ours"]
            yield f"| {count:,} | {limit:,} | {took * 1e6:,.0f} | {took * 1e9 / count / limit:.2f} |"


def table(runs, seconds):
    yield "| family | boxes | tessgen, µs | peer, µs | peer / tessgen |\n|---|--:|--:|--:|--:|"
    for case in cases():
        yield row(*case, runs, seconds)
    yield from growth(seconds)
