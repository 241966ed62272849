"""Draw a model's answer onto its picture, and say it in words."""

from pathlib import Path
from typing import Any

import numpy as np

from tessgen.planning.describe import printable
from tessrun import Classes, Detections
from tessrun.arrays.views import Array
from tessrun.recipe import Recipe

from . import pictures

_MOST_LINES = 20


def lines(answer: Any, recipe: Recipe) -> list[str]:
    """The answer, for a terminal."""
    if isinstance(answer, Detections):
        boxes = ("({:.0f}, {:.0f}, {:.0f}, {:.0f})".format(*box) for box in answer.boxes)
        found = [f"{label} at {box}" for label, box in zip(_labels(answer), boxes, strict=True)]
        return found or ["nothing was found"]
    if isinstance(answer, Classes):
        return _labels(answer)
    if recipe.task == "labels":
        shares = np.bincount(answer.ravel()) / answer.size
        present = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_LINES)]
        return [
            f"{printable(recipe.names[x]) if recipe.names else f'class {x}'}: {shares[x]:.1%}"
            for x in present
        ]
    arrays = answer if isinstance(answer, list) else [answer]
    return [f"{each.dtype}{list(each.shape)}, from {each.min():.4g} to {each.max():.4g}" for each in arrays]


def _labels(answer: Detections | Classes) -> list[str]:
    names = map(printable, answer.names) if answer.names else (f"class {x}" for x in answer.classes)
    return [f"{name} {score:.2f}" for name, score in zip(names, answer.scores, strict=True)]


def drawn(frame: Array, answer: Any, recipe: Recipe, path: Path) -> bytes:
    """A picture file of an RGB frame with its answer. A map takes the frame's place."""
    from PIL import Image, ImageDraw, ImageFont

    if recipe.task == "map":
        return pictures.of_map(np.atleast_3d(answer), path)
    pixels = frame.copy()
    if recipe.task == "labels":
        pixels = (
            pixels // 2
            + np.array([*map(pictures.colour_of, range(int(answer.max()) + 1))], np.uint8)[answer] // 2
        )
    for each in answer if isinstance(answer, Detections) and answer.mask_crops else ():
        (crop,), (x, y) = each.mask_crops or [], np.ceil(each.boxes[0, :2]).astype(int)
        part = pixels[y : y + crop.shape[0], x : x + crop.shape[1]]
        part[crop] = part[crop] // 2 + np.array(pictures.colour_of(int(each.classes[0])), np.uint8) // 2
    picture = Image.fromarray(pixels)
    pen, height = ImageDraw.Draw(picture), max(max(picture.size) // 45, 10)
    pen.font = ImageFont.load_default(height)
    if isinstance(answer, Detections):
        for each in answer[::-1]:  # the best goes on top
            _detection(pen, each, height, picture.size)
    else:
        _text(pen, (0, 0), "\n".join(lines(answer, recipe)[:8]), (255, 255, 255))
    return pictures.encoded(picture, path)


def _detection(pen: Any, found: Detections, height: int, size: tuple[int, int]) -> None:
    colour, width, far = pictures.colour_of(int(found.classes[0])), max(height // 6, 1), 4 * max(size)
    x1, y1, x2, y2 = np.nan_to_num(found.boxes[0]).clip(-far, far).tolist()
    upright = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    corners = upright if found.corners is None else np.nan_to_num(found.corners[0]).clip(-far, far).tolist()
    pen.line([tuple(each) for each in (*corners, corners[0])], colour, width)
    for x, y, visible in () if found.keypoints is None else found.keypoints[0].tolist():
        if visible > 0.5 and max(abs(x), abs(y)) < far:
            pen.ellipse((x - 2 * width, y - 2 * width, x + 2 * width, y + 2 * width), colour, "black")
    _text(pen, (max(x1, 0), max(y1 - 1.3 * height, 0)), _labels(found)[0], colour)


def _text(pen: Any, corner: tuple[float, float], text: str, background: tuple[int, ...]) -> None:
    *_, right, bottom = pen.textbbox(corner, text)
    pen.rectangle((*corner, right + 4, bottom + 2), background)
    pen.text((corner[0] + 2, corner[1]), text, "black" if np.dot(background, (3, 6, 1)) > 1280 else "white")
