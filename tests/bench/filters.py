"""The antialiasing filters from 1080p, against the libraries that define them, and one that only comes near.

Each peer converts with OpenCV, resizes the whole picture on one thread, and ends in our pixel kernel.
"""

import functools
import itertools
import statistics
from dataclasses import dataclass

import numpy as np

import tessgen as tg
from bench import frames
from bench.calls import aligned
from tessgen.tools.bench import timing

SIZE = 1080, 1920
HEADING = """\
| source | to | filter | tessgen, µs | cold, µs | its library, µs \
| library / tessgen | cykooz.resizer / tessgen |
|---|---|---|--:|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Row:
    format: str
    shorter: int | None  # with a crop of 224; or else the frame is stretched to 640x640
    resize: str

    @property
    def cells(self):
        return self.format.upper(), "256, then 224" if self.shorter else "640x640", f"`{self.resize}`"

    @property
    def name(self):
        return " ".join(self.cells)

    @property
    def frame(self):
        return frames.Row(self.format, *SIZE[::-1], crops=int(bool(self.shorter)))

    @property
    def pixels(self):
        return tg.Pixels(format=self.format, resize=self.resize, matrix="bt601")

    def place(self, model):
        return (
            model.place(SIZE, "crop", shorter=self.shorter) if self.shorter else model.place(SIZE, "stretch")
        )


FILTERS = "pillow_bilinear", "pillow_bicubic", "torch_bilinear", "torch_bicubic"
ROWS = [Row(*each) for each in itertools.product(("nv12", "rgb"), (256, None), FILTERS)]


def by_pillow(image, size, is_cubic):
    from PIL import Image

    return np.asarray(Image.fromarray(image).resize(size, Image.BICUBIC if is_cubic else Image.BILINEAR))


def by_torch(image, size, is_cubic):
    import torch

    torch.set_num_threads(1)
    planes, mode = torch.from_numpy(image)[None].permute(0, 3, 1, 2), "bicubic" if is_cubic else "bilinear"
    resized = torch.nn.functional.interpolate(planes, size[::-1], mode=mode, antialias=True)
    return resized[0].permute(1, 2, 0).contiguous().numpy()


@functools.cache
def cykooz_call(size, is_cubic):
    """It reads a `bytes`, so its copy of the picture is made beforehand, and not timed."""
    import cykooz_resizer as peer

    kind = peer.FilterType.catmull_rom if is_cubic else peer.FilterType.bilinear
    source = peer.ImageData(*SIZE[::-1], peer.PixelType.U8x3, np.random.default_rng(0).bytes(3 * 1080 * 1920))
    options = peer.ResizeOptions(peer.ResizeAlg.convolution(kind))
    return functools.partial(
        peer.Resizer().resize, source, peer.ImageData(*size, peer.PixelType.U8x3), options
    )


def by_cykooz(_, size, is_cubic):
    cykooz_call(size, is_cubic)()
    return np.empty((*size[::-1], 3), np.uint8)


def composed(row, place, resize):
    import cv2

    cv2.setNumThreads(1)
    model, (left, top, _, _) = frames.pack(row.frame.crops, tg.Pixels()), place.target
    rgb, size, side = aligned((*SIZE, 3), np.uint8), frames.extents(place.target), model.inputs[0].shape[-2]

    def call(frame, tiles):
        image = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, rgb) if row.format == "nv12" else frame
        small = resize(image, size, "cubic" in row.resize)
        model.pre(small[-top : side - top, -left : side - left], out=tiles.view(np.int8))

    return lambda *pair: functools.partial(call, *pair)


def line(row, runs, seconds):
    model = frames.pack(row.frame.crops, row.pixels)
    place, (output_bytes,) = row.place(model), model.mla_input_bytes
    contenders = {
        "ours": lambda frame, tiles: functools.partial(
            model.pre, frame, place=place, out=tiles.view(np.int8)
        ),
        "library": composed(row, place, by_pillow if "pillow" in row.resize else by_torch),
        "cykooz": composed(row, place, by_cykooz),
    }
    frame = np.random.default_rng(0).integers(0, 256, row.frame.shape, np.uint8)
    (pair,) = frames.buffers(frame, output_bytes, cold=False)
    contenders["library"](*pair)()
    assert np.array_equal(model.pre(frame, place=place)[0], pair[1].view(np.int8)), row.name
    races = [timing.medians(contenders, [pair], seconds) for _ in range(runs)]
    cold = timing.medians({"ours": contenders["ours"]}, frames.buffers(frame, output_bytes, True), seconds)
    ours, theirs = (statistics.median(race[name] for race in races) for name in ("ours", "library"))
    ratios = (statistics.median(race[x] / race["ours"] for race in races) for x in ("library", "cykooz"))
    micros = (f"{each * 1e6:,.0f}" for each in (ours, cold["ours"], theirs))
    return f"| {' | '.join([*row.cells, *micros, *(f'{each:.1f}' for each in ratios)])} |"


def table(rows, runs, seconds):
    yield HEADING
    for row in rows:
        yield line(row, runs, seconds)
