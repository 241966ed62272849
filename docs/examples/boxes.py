"""From a decoder's NV12 frame to boxes in that frame.

python docs/examples/boxes.py [DUMP]

DUMP gets the MLA's made-up output, which boxes.cpp reads.
"""

import sys
from pathlib import Path

import numpy as np

import tessgen as tg

path = Path(__file__).with_name("detector_mpk.json")
model = tg.load_pack(path, recipe="yolov8", format="nv12", reverse=True)


def run_mla(tiles):
    """In place of the accelerator: one object of class 17, which two neighbouring anchors both see."""
    boxes, scores = (np.zeros(head.shape, np.float32) for head in model.outputs)
    boxes[..., 3::16] = 12  # each side of each box is three cells away
    scores[0, 10, 7:9, 17] = 0.9, 0.7
    return model.encode_outputs(boxes, scores)


frame = np.zeros((1080 * 3 // 2, 1920), np.uint8)  # as a decoder gives it
found = model.run(frame, run_mla)
for box, score, label in zip(found.boxes, found.scores, found.classes, strict=True):
    print("class {} at ({:.0f}, {:.0f}, {:.0f}, {:.0f}): {:.2f}".format(label, *box, score))
for dump in sys.argv[1:]:
    run_mla(*model.pre(frame))[0].tofile(dump)
