"""Small frames and placements, and what a pack should make of them."""

import random

import numpy as np

import tessgen as tg
from support.exactness import assert_same_bytes
from support.requests import pixel_plan
from tessgen import reference

SIZE, WHOLE, FITS = (20, 22), (0, 0, 22, 20), ("letterbox", "stretch", "crop")
NV12, BGR = tg.Pixels(format="nv12"), tg.Pixels(channel_order=(2, 1, 0))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def nv12(height, width, seed=0):
    return noise(height * 3 // 2, width, seed=seed)


def stretched(size, target=WHOLE, sample=0):
    return tg.Placement(size, (0, 0, *size[::-1]), target, sample)


def composed(frames, places, pixels, fill=0, batch=1, size=SIZE):
    """The floats that a model without pixels would be given."""
    images = []
    for sample in range(batch):
        own = [index for index, place in enumerate(places) if place.sample == sample]
        chosen = [frames[index] for index in own], [places[index] for index in own]
        images.append(reference.compose(*chosen, size, pixels, np.broadcast_to(fill, 3))[0])
    return reference.normalize(np.stack(images), pixels)


def resized_and_cut(frame, place, pixels, fill, size=SIZE):
    """The image of one placement, from the whole of its target."""
    left, top, right, bottom = place.target
    whole = tg.Placement(place.size, place.source, (0, 0, right - left, bottom - top))
    resized = reference.compose([frame], [whole], (bottom - top, right - left), pixels, fill)[0]
    image = np.full((*size, resized.shape[2]), fill, np.uint8)
    shown = resized[max(-top, 0) : size[0] - top, max(-left, 0) : size[1] - left]
    image[max(top, 0) : bottom, max(left, 0) : right] = shown
    return image


def dirty(model):
    return [np.full(size, 0x5A, np.int8) for size in model.mla_input_bytes]


def assert_pre(model, inputs, expected, **options):
    for actual, wanted in zip(model.pre(*inputs, out=dirty(model), **options), expected, strict=True):
        assert_same_bytes(actual.view(np.uint8), wanted.view(np.uint8), options)


def plain_kernel(size, **pixels):
    return tg.prepare(pixel_plan(tg.PixelQuant(1, -128, pixels=tg.Pixels(0, 1, **pixels)), (*size, 3)))


def pixels_of(codes):
    return codes.view(np.uint8) ^ 128


def fittings(count):
    """Sizes, fits, crops, parts of the tensor, and whether to centre. Small sides give many halves."""
    rng = random.Random(5)
    for _ in range(count):
        size = tuple(rng.randint(1, rng.choice((8, 50, 32768))) for _ in range(2))
        left, top, x, y = rng.randint(-9, 30), rng.randint(-9, 30), rng.randrange(22), rng.randrange(20)
        crop = rng.choice((None, (left, top, left + rng.randint(1, 60), top + rng.randint(1, 60))))
        into = rng.choice((None, (x, y, rng.randint(x + 1, 22), rng.randint(y + 1, 20))))
        yield size, rng.choice(FITS), {"crop": crop, "into": into, "center": rng.random() < 0.7}


FRAME, PLACE = nv12(30, 50), stretched((30, 50))
