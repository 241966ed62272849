"""What release 0.1.0 stored, and the requests and inputs that it was given."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np

import tessgen as tg

RELEASE = Path(__file__).parent / "0.1.0"
SPECS = RELEASE / "specs"

# The spec file or manifest of each package, and the flags of its build.
BUILDS = {
    "kernels": "kernels.toml --target portable",
    "detector": "detector_mpk.json --target portable --channel-order 2 1 0",
    "staged": "staged_mpk.json --target portable",
    "device": "device_mpk.json --target ev74",
}

_SHAPE = (1, 3, 5, 20)
_COMPACT = tg.MlaTiled((2, 5, 20))
_PADDED = tg.MlaTiled((1, 3, 4, 20), (-1, 1, 2, 3), "pad16")
_BLOCKED = tg.MlaCBlocked((2, 5, 20))
_PITCHED = tg.Strided((480, 160, 32, 1))


def _side(dtype, layout=None):
    return tg.TensorSpec(_SHAPE, dtype, layout)


def _image(dtype, layout=None, channels=3):
    return tg.TensorSpec((4, 6, channels), dtype, layout)


REQUESTS = {
    "quanttess": (tg.QuantTess(12.5, -3, "toward_zero"), _side("float16"), _side("int8", _PADDED)),
    "quant": (tg.Quant(127.5, 4, "toward_negative"), _side("float32"), _side("int8", _PITCHED)),
    "dequant": (tg.Dequant(0.088, 55), _side("int8", _PITCHED), _side("float32")),
    "dequant_subnormal": (tg.Dequant(2.0**-140, -7), _side("int8"), _side("float32")),
    "detessdequant": (tg.DetessDequant(0.074, -66), _side("int8", _BLOCKED), _side("float32")),
    "tess": (tg.Tess(-128), _side("int8"), _side("int8", _BLOCKED)),
    "detess": (tg.Detess(), _side("int8", _COMPACT), _side("int8", _PITCHED)),
    "detessblocked": (tg.DetessBlocked(), _side("int8", _BLOCKED), _side("int8")),
    "cast": (tg.Cast(), _side("float32"), _side("bfloat16")),
    "casttess": (tg.CastTess(), _side("float32"), _side("bfloat16", _COMPACT)),
    "detesscast": (tg.DetessCast(), _side("bfloat16", _PADDED), _side("float32")),
    "pixelquant": (
        tg.PixelQuant(53.6, -14, pixels=tg.Pixels((123.675, 116.28, 103.53), 58.395, (2, 1, 0))),
        _image("uint8"),
        _image("int8", tg.MlaTiled((3, 6, 3))),
    ),
    "pixelcast": (
        tg.PixelCast(tg.Pixels(values=range(255, -1, -1))),
        _image("uint8", channels=1),
        _image("bfloat16", channels=1),
    ),
    "selectdequant": (tg.SelectDequant(0.0038, -128), _side("int8", _BLOCKED), _side("float32")),
    "selectcast": (tg.SelectCast(), _side("bfloat16"), _side("float32")),
}


def stored(name):
    return json.loads((RELEASE / name).read_text())


def listed(name):
    """The lines of one list, from every release that has it."""
    lines = [line for path in RELEASE.parent.glob(f"*/{name}") for line in path.read_text().splitlines()]
    assert lines
    return [line for line in lines if line and not line.startswith("#")]


def noise(*shape):
    """Bytes by a formula, since NumPy's random streams may change. `client.c` has the same one."""
    values = [(index * index + index) * 2654435761 % 2**32 >> 24 for index in range(math.prod(shape))]
    return np.array(values, np.uint8).reshape(shape)


def floats(*shape):
    return (noise(*shape).astype(np.float32) - 128) / 16


def assert_pinned(name, *results):
    """The results, one after another, are the bytes that the release gave."""
    digest = hashlib.sha256(b"".join(np.asarray(result).tobytes() for result in results)).hexdigest()
    assert digest == stored("digests.json")[name], name
