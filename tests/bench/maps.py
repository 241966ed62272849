"""Labels, masks and depth to 1080p: from the MLA's bytes, against OpenCV and PyTorch on decoded heads.

PyTorch is the usual `interpolate` of whole planes.
"""

import statistics
import tempfile
import timeit
from pathlib import Path

import numpy as np

from bench.calls import aligned, race
from support import detectors
from support.detectors import Stored
from tessgen import pipeline
from tessgen.tools.detections import Outputs

FRAME = 1080, 1920


def smooth(rng, shape, cells):
    """Noise that changes over so many cells."""
    import cv2

    coarse = rng.normal(0, 3, (shape[2], shape[0] // cells + 2, shape[1] // cells + 2)).astype(np.float32)
    return np.dstack([cv2.resize(each, shape[1::-1], interpolation=cv2.INTER_CUBIC) for each in coarse])


def loaded(manifest, detect=None):
    with tempfile.TemporaryDirectory() as folder:
        project = detectors.project_of(Path(folder), manifest, detect, reverse=True)
    return project, pipeline.load(project, pipeline.resolve("native")).pack


def one_head(values, stored):
    """The head, its bytes, the placement, and its decoded values."""
    _, pack = loaded(detectors.manifest_of([("class_logit", values.shape)], (512, 512), [stored]))
    (raw,) = pack.encode_outputs(values)
    return pack.outputs[0], raw, pack.place(FRAME, "stretch"), pack.post(raw)[0][0]


def by_torch(decoded):
    import torch

    torch.set_num_threads(1)
    planes = torch.tensor(decoded).permute(2, 0, 1)[None].contiguous()
    return lambda: torch.nn.functional.interpolate(planes, FRAME, mode="bilinear")[0]


def labels(values, stored):
    import cv2

    head, raw, place, decoded = one_head(values, stored)
    planes, out = np.ascontiguousarray(decoded.transpose(2, 0, 1)), aligned(FRAME, np.uint8)
    best, plane, wins = aligned(FRAME, np.float32), aligned(FRAME, np.float32), aligned(FRAME, np.uint8)
    theirs, enlarged = aligned(FRAME, np.uint8), by_torch(decoded)

    def opencv():
        """A plane at a time, with the best so far, and no allocation."""
        cv2.resize(planes[0], FRAME[::-1], best)
        theirs[:] = 0
        for label in range(1, len(planes)):
            cv2.resize(planes[label], FRAME[::-1], plane)
            cv2.compare(plane, best, cv2.CMP_GT, wins)
            cv2.max(plane, best, best)
            cv2.max(theirs, cv2.bitwise_and(wins, label, wins), theirs)
        return theirs

    assert np.mean(head.labels(raw, place=place) != opencv()) < 1e-3
    return lambda: head.labels(raw, place=place, out=out), opencv, lambda: enlarged().argmax(0)


def depth(values, stored):
    import cv2

    head, raw, place, decoded = one_head(values, stored)
    out, theirs = aligned((*FRAME, 1), np.float32), aligned(FRAME, np.float32)
    assert np.allclose(head.to_frame(raw, place=place)[..., 0], cv2.resize(decoded, FRAME[::-1]), atol=1e-3)
    return (
        lambda: head.to_frame(raw, place=place, out=out),
        lambda: cv2.resize(decoded, FRAME[::-1], theirs),
        by_torch(decoded),
    )


def twenty_objects():
    """A project, its pack, and bytes with 20 boxes of 100 to 500 pixels."""
    grids, rng = ((80, 80), (40, 40), (20, 20)), np.random.default_rng(0)
    project, pack = loaded(
        detectors.yolo(4, 80, grids, "class_logit", masks=(160, 160, 32), size=(640, 640)), "yolo26"
    )
    heads = Outputs(project).objects(rng, 0)
    heads[9] = smooth(rng, (160, 160, 32), 8) / 3
    for label in range(20):
        cell = rng.integers(14, 26), rng.integers(6, 34)
        heads[1][cell], heads[4][cell][label] = np.tile(rng.uniform(100, 500, 2), 2) / 96, 3
    return project, pack, *pack.encode_outputs(*map(heads.get, range(10)))


def masks():
    """The peers are given the boxes and the coefficients."""
    import cv2
    import torch

    _, pack, raw = twenty_objects()
    place = pack.place(FRAME, "letterbox")
    found, decoded = pack.detect(raw, place=place), pack.post(raw)
    weights, prototypes = decoded[7].reshape(-1, 32)[found.anchors - 6400], decoded[9][0, 35:125]

    def opencv():
        """Only the cells under each box are multiplied and enlarged."""
        crops = []
        for (x1, y1, x2, y2), own in zip(np.ceil(found.boxes).astype(int).tolist(), weights, strict=True):
            left, top = max(x1 // 12 - 1, 0), max(y1 // 12 - 1, 0)
            logits = cv2.resize(prototypes[top : y2 // 12 + 2, left : x2 // 12 + 2] @ own, None, fx=12, fy=12)
            crops.append(logits[y1 - 12 * top : y2 - 12 * top, x1 - 12 * left : x2 - 12 * left] > 0)
        return crops

    def whole_planes():
        logits = (torch.tensor(prototypes) @ torch.tensor(weights).T).permute(2, 0, 1)[None].contiguous()
        return torch.nn.functional.interpolate(logits, FRAME, mode="bilinear") > 0

    assert len(found) == 20 and all(
        np.mean(a != b) < 1e-3 for a, b in zip(found.mask_crops, opencv(), strict=True)
    )
    return lambda: pack.detect(raw, place=place), opencv, whole_planes


def jobs():
    rng, blocked, compact = np.random.default_rng(0), Stored(), Stored(kind="compact")
    yield "labels from 128x256x19", lambda: labels(smooth(rng, (128, 256, 19), 40), blocked)
    yield "labels from 128x256x19, BF16", lambda: labels(smooth(rng, (128, 256, 19), 40), Stored("bfloat16"))
    yield "labels from 128x128x150", lambda: labels(smooth(rng, (128, 128, 150), 48), blocked)
    for shape in ((128, 256, 19), (128, 128, 150)):
        name = f"labels from {'x'.join(map(str, shape))} of white noise"
        yield name, lambda shape=shape: labels(rng.normal(0, 3, shape).astype(np.float32), blocked)
    yield "20 masks as crops, with `detect`", masks
    yield "depth from 518x518", lambda: depth(smooth(rng, (518, 518, 1), 40), compact)
    yield (
        "depth from 518x518, BF16",
        lambda: depth(smooth(rng, (518, 518, 1), 40), Stored("bfloat16", "compact")),
    )
    yield "depth from 518x518, padded to 16 channels", lambda: depth(smooth(rng, (518, 518, 1), 40), blocked)


def row(name, job, runs, seconds, with_torch=True):
    import cv2

    cv2.setNumThreads(1)
    ours, opencv, torch = job()
    races = [race(seconds, ours=ours, opencv=opencv) for _ in range(runs)]
    own, theirs = (statistics.median(each[who] for each in races) * 1e3 for who in ("ours", "opencv"))
    ratio = statistics.median(each["opencv"] / each["ours"] for each in races)
    slow = min(timeit.repeat(torch, number=1, repeat=2)) * 1e3 if with_torch else 0
    return f"| {name} | {own:.2f} | {theirs:,.2f} | {ratio:.1f} | {slow:,.1f} |"


def table(runs, seconds):
    yield "| to 1080p | tessgen, ms | OpenCV, ms | OpenCV / tessgen | PyTorch, ms |\n|---|--:|--:|--:|--:|"
    for name, job in jobs():
        yield row(name, job, runs, seconds)
