"""What release 0.2.0 stored, and the requests and calls that gave its results."""

import hashlib
import json
from pathlib import Path

import numpy as np

import tessgen as tg
from compatibility.release import floats, noise

RELEASE = Path(__file__).parent / "0.2.0"
SPECS, PACKAGES = RELEASE / "specs", RELEASE / "packages"

SHORT, TALL = (36, 50), (600, 20)  # frames of fewer rows than 576, and of more


def _pixels(dtype, channels=3, **fields):
    pixels, shape = tg.Pixels(**fields), (6, 8, channels)
    op = tg.PixelQuant(255.12, -128, pixels=pixels) if dtype == "int8" else tg.PixelCast(pixels)
    return op, tg.TensorSpec(shape, "uint8"), tg.TensorSpec(shape, dtype, tg.MlaTiled((4, 8, channels)))


PLANS = {
    "nv12": _pixels("int8", format="nv12", matrix="bt601"),  # which was the default
    "nv21": _pixels("bfloat16", format="nv21", matrix="bt709", mean=127.5, std=(127.5, 100, 64)),
    "i420": _pixels("int8", format="i420", matrix="bt601_full", resize="nearest", channel_order=(2, 1, 0)),
    "yuyv": _pixels("bfloat16", format="yuyv", matrix="bt709_full", values=range(255, -1, -1)),
    "bgra": _pixels("int8", format="bgra", values=np.arange(256) ** 2 / 2**16),
    "gray": _pixels("int8", 1, format="gray"),
}


def _side(dtype, layout=None):
    return tg.TensorSpec((1, 2, 3, 20), dtype, layout)


_BLOCKED = tg.MlaCBlocked((2, 2, 20))
PACKETS = {
    "dequant": (tg.Dequant(2.0**-130, 9), _side("int8"), _side("bfloat16")),
    "detessdequant": (tg.DetessDequant(0.074, -66), _side("int8", _BLOCKED), _side("bfloat16")),
    "quanttess": (tg.QuantTess(12.5, 7, "toward_positive"), _side("float32"), _side("int8", _BLOCKED)),
}


def stored(name):
    return json.loads((RELEASE / name).read_text())


def digest(results):
    return hashlib.sha256(b"".join(np.asarray(result).tobytes() for result in results)).hexdigest()


def frame(format, size):
    height, width = size
    if format in ("nv12", "nv21", "i420"):
        return noise(height * 3 // 2, width)
    return noise(height, width, {"gray": 1, "yuyv": 2, "uyvy": 2, "rgba": 4, "bgra": 4}.get(format, 3))


def resized(convert, place, format, *sizes):
    """What a pixel kernel, or a pack's `pre`, makes of frames."""
    return [
        convert(frame(format, size), place=place(size, fit), fill=114)
        for size in sizes
        for fit in ("letterbox", "stretch", "crop")
    ]


def of_plan(kernel):
    return resized(kernel, kernel.place, kernel.format, SHORT, TALL)


def packet_input(plan):
    return floats(*plan.input.shape) if plan.input.dtype == "float32" else noise(plan.input.nbytes)


def _raw(package):
    return [noise(size) for size in package.mla_output_bytes]


def _detected(package, **options):
    found = package.detect(*_raw(package), threshold=0.3, **options)
    assert len(found) > 1
    extras = [each for each in (found.keypoints, found.masks) if each is not None]
    return [found.boxes, found.scores, found.classes, found.anchors, *extras]


def _frames(package):
    results = resized(package.unstated, package.unstated.place, "nv12", SHORT)
    return results + of_plan(package.stated) + of_plan(package.high) + of_plan(package.packed)


def _camera(package):
    return resized(package.pre, package.place, "nv12", SHORT, TALL) + list(package.post(*_raw(package)))


def _curve(package):
    return resized(package.pre, package.place, "bgr", SHORT, TALL)


def _planar(package):
    tiles, heads = package.pre(floats(1, 3, 6, 8)), package.post(*_raw(package))
    return [*tiles, *package.decode_inputs(*tiles), *heads, *package.encode_outputs(*heads)]


def _boxes(package):
    found = _detected(package, iou=0.5, place=package.place(SHORT, "stretch"))
    return resized(package.pre, package.place, "nv12", SHORT) + found


def _roles(package):
    return _detected(package, iou=0.3)


def _own_priors(package):
    return _detected(package, iou=0.4)


def _named_priors(package):
    boxes, *rest = _detected(package, iou=1)
    return [boxes.clip(0, np.float32([48, 32, 48, 32])), *rest]  # 0.2.0 did not clip them to the image


def _device(package):
    return [*package.pre(floats(1, 2, 3, 16)), *package.post(*_raw(package))]


# The calls whose results are pinned, for each package.
CALLS = {
    "frames": _frames,
    "camera": _camera,
    "curve": _curve,
    "planar": _planar,
    "boxes": _boxes,
    "roles": _roles,
    "own_priors": _own_priors,
    "named_priors": _named_priors,
    "device": _device,
}
