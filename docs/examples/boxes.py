"""From a BGR camera frame to YOLO's surviving boxes, without making either FP32 tensor.

python docs/examples/boxes.py
"""

from pathlib import Path

import numpy as np

import tessgen as tg

SIDE, STRIDE, BINS, TOP = 20, 16, 16, 40

pack = tg.load_pack(Path(__file__).with_name("detector_mpk.json"), pixels=tg.Pixels(channel_order=(2, 1, 0)))
boxes, scores = pack.head("bbox"), pack.head("class_prob")


def made_up_mla(tiles):
    """In place of the accelerator: one object of class 17, which two neighbouring anchors both see."""
    distances = np.full((1, SIDE, SIDE, 4, BINS), -128, np.int8)
    distances[..., 3] = 127  # each side of each box is three cells away
    classes = np.full((1, SIDE, SIDE, 80), -128, np.int8)
    classes[0, 10, 7, 17], classes[0, 10, 8, 17] = 110, 60
    heads = distances.reshape(1, SIDE, SIDE, 64), classes
    return np.concatenate([tg.reference.tile(head, tg.MlaCBlocked((4, 20, 80))) for head in heads])


def corners(positions, logits):
    """YOLOv8 gives each side's distance as a distribution over 16 bins."""
    weights = np.exp(logits.reshape(-1, 4, BINS))
    distances = weights @ np.arange(BINS) / weights.sum(axis=-1)
    centres = np.stack([positions % SIDE, positions // SIDE], axis=1) + 0.5
    return np.hstack([centres - distances[:, :2], centres + distances[:, 2:]]) * STRIDE


def overlap(a, b):
    """Intersection over union."""
    common = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


frame = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)  # as OpenCV would give it
raw = made_up_mla(*pack.pre(frame, at=(TOP, 0), fill=114))

found = scores.candidates(raw, threshold=0.25, capacity=300)
rectangles = corners(found.positions, boxes.gather(raw, positions=found.positions)) - (0, TOP, 0, TOP)

kept = []
for index in np.argsort(-found.values):
    if all(overlap(rectangles[index], rectangles[other]) < 0.5 for other in kept):
        kept.append(index)
for index in kept:
    print(f"class {found.channels[index]} at {rectangles[index].round().tolist()}: {found.values[index]:.2f}")
