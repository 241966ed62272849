"""The benchmark's rows. The first twelve are tensors of real models; the rest cover the other layouts."""

import math
import random
from dataclasses import dataclass, replace

import tessgen as tg
from support.requests import permuted, plan_of

QUANTIZE, DEQUANTIZE = (255.12458585747225, -128), (0.074, -66)
OPS = {
    "QuantTess": tg.QuantTess(*QUANTIZE),
    "Quant": tg.Quant(*QUANTIZE),
    "Dequant": tg.Dequant(*DEQUANTIZE),
    "DetessDequant": tg.DetessDequant(*DEQUANTIZE),
}


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    shape: tuple
    source: str
    result: str
    tiles: object = None
    nchw: bool = False
    pitch: int = 0  # of the input's pixels, in elements

    @property
    def plan(self):
        op = OPS.get(self.op) or getattr(tg, self.op)()
        reads_tiles = self.op.startswith("Detess")
        dense = (
            permuted(self.shape, self.result if reads_tiles else self.source, (0, 3, 1, 2))
            if self.nchw
            else None
        )
        if self.pitch:
            dense = permuted((*self.shape[:3], self.pitch), self.source, range(4))
        layouts = (self.tiles, dense) if reads_tiles else (dense, self.tiles)
        return plan_of(op, self.shape, self.source, self.result, *layouts)

    def times(self, factor):
        """The same row with `factor` times the height."""
        return replace(self, shape=(self.shape[0], self.shape[1] * factor, *self.shape[2:]))


def padded(*tile):
    return tg.MlaTiled(tile, channels="pad16")


F32, F16, BF16, I8 = "float32", "float16", "bfloat16", "int8"
FRAME, HEAD = (1, 640, 640, 3), (1, 80, 80, 80)
ROWS = [
    Row("yolo_input", "QuantTess", FRAME, F32, I8, tg.MlaTiled((32, 128, 3))),
    Row("yolo_input_nchw", "QuantTess", FRAME, F32, I8, tg.MlaTiled((32, 128, 3)), nchw=True),
    Row("detr_input", "QuantTess", (1, 480, 640, 3), F32, I8, tg.MlaTiled((48, 64, 3))),
    Row("yolo_bf16_input", "CastTess", FRAME, F32, BF16, tg.MlaTiled((640, 32, 3))),
    Row("ssd_input", "Quant", (1, 300, 300, 3), F32, I8),
    Row("sam_input", "Cast", (1, 1008, 1008, 3), F32, BF16),
    Row("yolo_head", "DetessDequant", HEAD, I8, F32, tg.MlaCBlocked((1, 80, 80))),
    Row("yolo_head_nchw", "DetessDequant", HEAD, I8, F32, tg.MlaCBlocked((1, 80, 80)), nchw=True),
    Row("yolo_bf16_head", "DetessCast", HEAD, BF16, F32, tg.MlaCBlocked((16, 4, 80))),
    Row("lightglue_head", "DetessDequant", (1, 1, 601, 601), I8, F32, tg.MlaCBlocked((1, 67, 601))),
    Row("ssd_head", "Dequant", (1, 19, 19, 273), I8, F32, pitch=288),
    Row("occupancy_head", "Dequant", (1, 200, 200, 288), I8, F32),
    Row("padded_input", "QuantTess", FRAME, F32, I8, padded(32, 128, 3)),
    Row("channel_tiles", "QuantTess", (1, 80, 80, 64), F32, I8, tg.MlaTiled((16, 16, 32))),
    Row("half_features", "QuantTess", (1, 56, 56, 256), F16, I8, tg.MlaTiled((7, 28, 64))),
    Row("bf16_features", "QuantTess", (1, 56, 56, 256), BF16, I8, tg.MlaTiled((7, 28, 64))),
    Row("ragged", "QuantTess", (4, 52, 68, 33), F32, I8, padded(8, 5, 17)),
    Row("dequant_bf16", "Dequant", (1, 80, 80, 64), I8, BF16),
    Row("detess_bf16", "Detess", (1, 80, 80, 64), BF16, BF16, padded(10, 16, 64)),
    Row("detess_narrow", "Detess", (1, 160, 160, 4), I8, I8, padded(10, 80, 4)),
]

# Layouts that were chosen to be slow.
GREY, SMALL, compact, blocked = (1, 640, 640, 1), (1, 416, 416, 3), tg.MlaTiled, tg.MlaCBlocked
AWKWARD = [
    Row("grey_padded", "QuantTess", GREY, F32, I8, padded(640, 26, 1)),
    Row("grey_bf16", "CastTess", GREY, F32, BF16, compact((640, 17, 1))),
    Row("narrow_rgb", "QuantTess", SMALL, F16, I8, compact((32, 7, 3))),
    Row("narrow_bf16", "CastTess", SMALL, F32, BF16, compact((32, 17, 3))),
    Row("narrow_planar_in", "QuantTess", (1, 256, 704, 3), F32, I8, compact((256, 7, 3)), nchw=True),
    Row("narrow_planar_out", "DetessDequant", (1, 64, 64, 32), I8, F32, blocked((16, 5, 32)), nchw=True),
    Row("few_planes_out", "DetessDequant", (1, 128, 128, 4), I8, F32, blocked((16, 13, 4)), nchw=True),
    Row("depth_map", "DetessCast", (1, 256, 256, 1), BF16, F32, blocked((1, 10, 1))),
    Row("planar_cast", "Cast", (1, 80, 80, 12), F32, BF16, nchw=True),
    Row("planar_bf16_out", "DetessDequant", (1, 52, 52, 80), I8, BF16, blocked((2, 52, 16)), nchw=True),
    Row("two_channels", "DetessDequant", (1, 160, 160, 2), I8, F32, blocked((160, 4, 2))),
    Row("partial_block", "DetessDequant", (1, 40, 40, 35), I8, F32, blocked((2, 40, 35))),
]


def random_rows(count, seed=0):
    """Requests that lean to such layouts: few channels, narrow tiles, and planes."""
    rng = random.Random(seed)
    for _ in range(count):
        channels = rng.choice((1, 2, 3, 3, 4, 6, 12, 17, 21, 32, 35, 51, 64, 91))
        side = round(math.sqrt(rng.uniform(1e5, 4e5) / channels))
        height, width = side + rng.randrange(9), side + rng.randrange(9)
        tile = rng.choice((1, 2, 8, 16, height)), rng.choice((4, 5, 7, 10, 13, 17, 26, 32, width)), channels
        op, source, result = rng.choice(
            [("QuantTess", F32, I8), ("QuantTess", F16, I8), ("CastTess", F32, BF16), ("Cast", F32, BF16)]
            + [("DetessDequant", I8, F32), ("DetessCast", BF16, F32)] * 2
            + [("DetessDequant", I8, BF16)]
        )
        kind = rng.choice(
            ("compact", "compact", "pad16") if "Tess" in op else ("blocked", "blocked", "compact")
        )
        tiles = None if op == "Cast" else blocked(tile) if kind == "blocked" else compact(tile, channels=kind)
        nchw = op == "Cast" or rng.random() < 0.4
        layout = f" in {kind} tiles of {'x'.join(map(str, tile))}" if tiles else ""
        name = f"{op} of {source}[{height},{width},{channels}] to {result}{layout}{', NCHW' if nchw else ''}"
        yield Row(name, op, (1, height, width, channels), source, result, tiles, nchw)
