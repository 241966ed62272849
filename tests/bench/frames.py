"""Camera frames into a pack's tiles: one `pre`, against OpenCV, libyuv and the floor.

OpenCV converts and then resizes, which is the definition. libyuv resizes first, and is not exact. Both work
on one thread into ready buffers, and end in the pixel kernel that only places a frame.

The floor only reads the frame's rows that have weight, and writes the output.
"""

import ctypes.util
import functools
import platform
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cffi
import numpy as np

import tessgen as tg
from bench.calls import aligned, yolo_manifest
from bench.workloads import QUANTIZE
from support.manifests import Builder, written
from tessgen.building import loading
from tessgen.cpu.isa import INSTRUCTION_SETS
from tessgen.pipeline import resolve
from tessgen.tools.bench import timing

FILL = 114
FLOORS = ("plain", "prefetching")
LIBYUV_BILINEAR = 2
LIBYUV_DECLARATIONS = """
int NV12Scale(void *, int, void *, int, int, int, void *, int, void *, int, int, int, int);
int NV12ToRAW(void *, int, void *, int, void *, int, int, int);
"""
HEADING = """\
| source | caches | tessgen, µs | OpenCV, µs | libyuv, µs | floor, µs \
| OpenCV / tessgen | libyuv / tessgen | tessgen / floor |
|---|---|--:|--:|--:|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Row:
    """A frame that is letterboxed for YOLOv8s, or whose `crops` are stretched for a classifier."""

    format: str
    width: int
    height: int
    crops: int = 0

    @property
    def name(self):
        crops = f", {self.crops} crops to 224x224" if self.crops else ""
        return f"{self.format.upper()} {self.width}x{self.height}{crops}"

    @property
    def shape(self):
        return (self.height * 3 // 2, self.width) if self.format == "nv12" else (self.height, self.width, 3)


ROWS = [
    Row("nv12", 1920, 1080),
    Row("nv12", 1280, 720),
    Row("nv12", 3840, 2160),
    Row("nv12", 2592, 1944),
    Row("nv12", 1440, 1080),
    Row("nv12", 1024, 768),
    Row("nv12", 640, 480),
    Row("nv12", 320, 240),
    Row("nv12", 1920, 1080, crops=16),
    Row("bgr", 1920, 1080),
    Row("bgr", 2592, 1944),
    Row("bgr", 1280, 720),
    Row("bgr", 1024, 768),
    Row("bgr", 640, 480),
]


def classifier_manifest(batch):
    b = Builder(batch)
    image = b.tessellate(b.quantize(b.input("images", (1, 224, 224, 3)), *QUANTIZE), (32, 224, 3))
    (scores,) = b.mla([image], [b.edge("scores", (1, 1008), "int8")])
    return b.finish(b.dequantize(scores))


@functools.cache
def pack(crops, pixels):
    with tempfile.TemporaryDirectory() as folder:
        manifest = classifier_manifest(crops) if crops else yolo_manifest()
        return tg.load_pack(written(Path(folder), manifest), pixels=pixels)


def placements(row, model):
    size = row.height, row.width
    if not row.crops:
        return [model.place(size, "letterbox")]
    rng = np.random.default_rng(0)
    sides = rng.integers(100, 501, (row.crops, 2))
    corners = rng.integers(0, (row.width, row.height) - sides + 1)
    boxes = np.hstack([corners, corners + sides]).tolist()
    return [model.place(size, "stretch", crop=tuple(box), sample=index) for index, box in enumerate(boxes)]


def extents(rectangle):
    left, top, right, bottom = rectangle
    return right - left, bottom - top


def in_turn(steps):
    def call():
        for step in steps:
            step()

    return call


def last_step(row, place, image, tiles):
    """From a resized image to its sample's tiles. A BGR image has its channels reversed on the way."""
    pixels = tg.Pixels(channel_order=(2, 1, 0)) if row.format == "bgr" else tg.Pixels()
    model, (left, top, _, _) = pack(min(row.crops, 1), pixels), place.target
    out = [tiles.view(np.int8).reshape(-1, *model.mla_input_bytes)[place.sample]]
    return functools.partial(model.pre, image, at=(top, left), fill=FILL, out=out)


def ours(row, model, places):
    place = places if row.crops else places[0]
    return lambda frame, tiles: functools.partial(
        model.pre, frame, place=place, fill=FILL, out=[tiles.view(np.int8)]
    )


def opencv(row, places):
    import cv2

    cv2.setNumThreads(1)
    rgb, size = aligned((row.height, row.width, 3), np.uint8), extents(places[0].target)
    small = aligned((*size[::-1], 3), np.uint8)

    def bind(frame, tiles):
        steps = []
        if row.format == "nv12":
            steps.append(functools.partial(cv2.cvtColor, frame, cv2.COLOR_YUV2RGB_NV12, rgb))
        for place in places:
            left, top, right, bottom = place.source
            image = (rgb if row.format == "nv12" else frame)[top:bottom, left:right]
            if image.shape != small.shape:
                steps.append(functools.partial(cv2.resize, image, size, small))
                image = small
            steps.append(last_step(row, place, image, tiles))
        return in_turn(steps)

    return bind


@functools.cache
def libyuv_library():
    ffi = cffi.FFI()
    ffi.cdef(LIBYUV_DECLARATIONS)
    return ffi, ffi.dlopen(ctypes.util.find_library("yuv") or "libyuv.so, from Debian's libyuv-dev")


def libyuv(row, places):
    (ffi, lib), size = libyuv_library(), extents(places[0].target)
    width, height = size
    small, rgb = aligned((height * 3 // 2, width), np.uint8), aligned((height, width, 3), np.uint8)

    def planes(nv12, left=0, top=0):
        """Each plane's address and pitch. A crop's chroma starts at the pair that holds its corner."""
        y, pitch, luma_rows = ffi.from_buffer(nv12), nv12.shape[1], len(nv12) // 3 * 2
        return y + top * pitch + left, pitch, y + (luma_rows + top // 2) * pitch + left // 2 * 2, pitch

    def bind(frame, tiles):
        steps = []
        for place in places:
            source = planes(frame, *place.source[:2])
            if extents(place.source) != size:
                scale = *source, *extents(place.source), *planes(small), *size, LIBYUV_BILINEAR
                steps.append(functools.partial(lib.NV12Scale, *scale))
                source = planes(small)
            steps.append(functools.partial(lib.NV12ToRAW, *source, ffi.from_buffer(rgb), 3 * width, *size))
            steps.append(last_step(row, place, rgb, tiles))
        return in_turn(steps)

    return bind


def needed_spans(row, places):
    """The offset and the length of each row of a plane that has any weight, in the order of first use."""
    spans, depth = {}, 3 if row.format == "bgr" else 1
    for place in places:
        left, top, _, _ = place.source
        (width, height), (_, count) = extents(place.source), extents(place.target)
        centres = ((np.arange(count) + 0.5) * height / count - 0.5).clip(0, height - 1)
        for y in top + np.union1d(np.floor(centres), np.ceil(centres)).astype(int):
            for stored in (y, row.height + y // 2) if row.format == "nv12" else (y,):
                spans[(stored * row.width + left) * depth, width * depth] = None
    return np.array(list(spans), np.int64)


@functools.cache
def floor_library():
    isa = INSTRUCTION_SETS[resolve("native")]
    source = (
        f"#define VECTOR_BYTES {isa.vector_bytes}\n{Path(__file__).with_name('frame_floor.c').read_text()}"
    )
    declarations = "".join(f"void {kind}(void *, void *, size_t, void *, size_t);" for kind in FLOORS)
    return loading.load(loading.Code({"src/frame_floor.c": source}, declarations, isa.platform.flags))


def floor(kind, spans):
    ffi, lib = floor_library()
    loop, pointer = getattr(lib, kind), ffi.from_buffer
    return lambda frame, tiles: functools.partial(
        loop, pointer(frame), pointer(spans), len(spans), pointer(tiles), tiles.size
    )


def buffers(frame, output_bytes, cold):
    count = max(2, timing.ROTATION_BYTES // (frame.nbytes + output_bytes)) if cold else 1
    pairs = [(aligned(frame.shape, np.uint8), timing.aligned_bytes(output_bytes)) for _ in range(count)]
    for source, _ in pairs:
        source[...] = frame
    return pairs


def check(row, contenders, output_bytes):
    """Hold our result to OpenCV's, and libyuv's near it."""

    def codes(name, frame):
        ((source, tiles),) = buffers(frame, output_bytes, cold=False)
        contenders[name](source, tiles)()
        return tiles.view(np.int8).astype(np.int16)

    noise = np.random.default_rng(0).integers(0, 256, row.shape, np.uint8)
    worst = np.abs(codes("ours", noise) - codes("opencv", noise)).max()
    # OpenCV's wheels for aarch64 resize three channels to within 1.
    assert worst <= (platform.machine() != "x86_64"), f"{row.name}: {worst} codes from OpenCV"
    if "libyuv" in contenders:  # which comes near only on a smooth picture
        y, x = np.ogrid[: row.shape[0], : row.width]
        waves = (128 + 30 * np.sin(y / 23) + 30 * np.sin(x / 31 + x % 2 * 2)).astype(np.uint8)
        mean = np.abs(codes("libyuv", waves) - codes("opencv", waves)).mean()
        assert mean < 4, f"{row.name}: libyuv is {mean:.1f} codes from OpenCV on average"


def lines(row, runs, seconds):
    model = pack(row.crops, tg.Pixels(format=row.format, matrix="bt601"))
    places, (output_bytes,) = placements(row, model), model.mla_input_bytes
    contenders = {"ours": ours(row, model, places), "opencv": opencv(row, places)}
    contenders |= {kind: floor(kind, needed_spans(row, places)) for kind in FLOORS}
    if row.format == "nv12":
        contenders["libyuv"] = libyuv(row, places)
    check(row, contenders, output_bytes)
    frame = np.random.default_rng(0).integers(0, 256, row.shape, np.uint8)
    for caches in ("warm", "cold"):
        pairs = buffers(frame, output_bytes, caches == "cold")
        races = [timing.medians(contenders, pairs, seconds) for _ in range(runs)]
        yield line(row, caches, [race | {"floor": min(map(race.get, FLOORS))} for race in races])


def line(row, caches, races):
    """Medians over the runs. A ratio is taken within each run, where both sides saw the same machine."""

    def micros(name):
        return f"{statistics.median(race[name] for race in races) * 1e6:,.0f}" if name in races[0] else ""

    def ratio(over, under):
        return f"{statistics.median(race[over] / race[under] for race in races):.2f}" if micros(over) else ""

    times = map(micros, ("ours", "opencv", "libyuv", "floor"))
    ratios = ratio("opencv", "ours"), ratio("libyuv", "ours"), ratio("ours", "floor")
    return f"| {' | '.join([row.name, caches, *times, *ratios])} |"


def table(rows, runs, seconds):
    yield HEADING
    for row in rows:
        yield from lines(row, runs, seconds)


def matrices(rows, runs, seconds):
    """What it costs to choose the colour matrix for each frame."""
    yield "| source | auto / bt601 |\n|---|--:|"
    for row in rows:
        models = {
            name: pack(row.crops, tg.Pixels(format=row.format, matrix=name)) for name in ("auto", "bt601")
        }
        contenders = {name: ours(row, model, placements(row, model)) for name, model in models.items()}
        frame = np.random.default_rng(0).integers(0, 256, row.shape, np.uint8)
        pairs = buffers(frame, *models["auto"].mla_input_bytes, cold=False)
        races = [timing.medians(contenders, pairs, seconds) for _ in range(runs)]
        yield f"| {row.name} | {statistics.median(race['auto'] / race['bt601'] for race in races):.3f} |"
