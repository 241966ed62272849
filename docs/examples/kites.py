"""Draw boxes, masks and keypoints into a picture. It needs Pillow.

python docs/examples/kites.py kites.png
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import tessgen as tg

SIZE, SKY, STRIDE = (1080, 1920), (200, 220, 240), 16
KITES = {  # each colour is a class, and each corner a keypoint
    (210, 60, 50): [(420, 130), (640, 330), (360, 760), (200, 290)],
    (40, 150, 90): [(1010, 430), (1150, 620), (930, 960), (810, 540)],
    (60, 80, 190): [(1520, 90), (1760, 220), (1660, 660), (1360, 300)],
}

path = Path(__file__).with_name("kites_mpk.json")
model = tg.load_pack(
    path,
    pixels=tg.Pixels(format="nv12", matrix="bt601_full"),
    detect=tg.Detect("yolo26", keypoint_shape=(4, 3)),
    reverse=True,
)


def nv12_of(picture):
    yuv = np.asarray(picture.convert("YCbCr"))
    return np.vstack([yuv[..., 0], yuv[::2, ::2, 1:].reshape(-1, picture.width)])


def run_mla(tiles):
    """In place of the accelerator: find each colour in the image, and answer as YOLO26 would."""
    image = model.decode_inputs(tiles)[0][0] * 255
    heads = [np.zeros(head.shape[1:], np.float32) for head in model.outputs]
    boxes, scores, keypoints, coefficients, prototypes = heads
    for label, colour in enumerate(KITES):
        likeness = 1 - np.abs(image - colour).sum(axis=-1) / 60
        points = (np.argwhere(likeness > 0)[:, ::-1] + 0.5) / STRIDE
        x, y = points.mean(axis=0).astype(int)
        points -= (x + 0.5, y + 0.5)
        corners = points[[*points.argmin(axis=0), *points.argmax(axis=0)]]
        boxes[y, x] = *-points.min(axis=0), *points.max(axis=0)
        keypoints[y, x] = np.column_stack([corners, np.full(4, 5)]).ravel()
        scores[y, x, label], coefficients[y, x, label] = np.median(likeness[likeness > 0]), 1
        prototypes[..., label] = likeness.clip(-1, 1).reshape(len(prototypes), 2, -1, 2).mean(axis=(1, 3))
    return model.encode_outputs(*heads)


def draw(picture, found):
    pen = ImageDraw.Draw(picture)
    for box, score, mask, points in zip(found.boxes, found.scores, found.masks, found.keypoints, strict=True):
        picture.paste("white", Image.fromarray(mask * np.uint8(90)))
        pen.rectangle(box.tolist(), outline="black", width=4)
        pen.text((box[0] + 10, box[1] + 10), f"{score:.2f}", "black")
        for x, y, _ in points[points[:, 2] > 0.5]:
            pen.ellipse((x - 12, y - 12, x + 12, y + 12), "gold", "black", 3)


picture = Image.new("RGB", SIZE[::-1], SKY)
for colour, corners in KITES.items():
    ImageDraw.Draw(picture).polygon(corners, colour)

place = model.place(SIZE, "letterbox")
found = model.detect(*run_mla(*model.pre(nv12_of(picture), place=place)), place=place)
draw(picture, found)
picture.save(sys.argv[1])
print(f"drew {len(found)} kites into {sys.argv[1]}")
