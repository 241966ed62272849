"""From the MLA's bytes to boxes, and the whole frame: `detect` against what people compose."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import tessgen as tg
from bench import frames
from bench.calls import aligned, race
from support import detectors, manifests
from tessgen import pipeline
from tessgen.tools.detections import Outputs

GRIDS, STRIDES = ((80, 80), (40, 40), (20, 20)), (8, 16, 32)
BINS = np.arange(16, dtype=np.float32)
FRAME = frames.Row("nv12", 1920, 1080)


def yolov8s(masks=None):
    """A project with the heads of YOLOv8s, that takes NV12."""
    manifest = detectors.yolo(classes=80, grids=GRIDS, masks=masks, size=(640, 640))
    with tempfile.TemporaryDirectory() as folder:
        return detectors.project_of(
            Path(folder), manifest, "yolov8", pixels=tg.Pixels(format="nv12", matrix="bt601")
        )


def scene(project):
    """20 objects, and about 170 candidates around them."""
    outputs, rng = Outputs(project), np.random.default_rng(1)
    (raw,) = outputs.encoded([outputs.objects(rng, 20, around=9)], rng)
    buffer = aligned(raw.shape, np.uint8)
    buffer[:] = raw
    return buffer


def selected(pack, raw, threshold):
    """By `candidates`, `gather` and NumPy: each level's positions, and all boxes, scores and classes."""
    found = [scores.candidates(raw, threshold=threshold) for scores in pack.outputs[3:6]]
    bins = [
        boxes.gather(raw, positions=each.positions) for boxes, each in zip(pack.outputs, found, strict=False)
    ]
    positions, classes, scores = map(np.concatenate, zip(*found, strict=True))
    strides = np.repeat(np.float32(STRIDES), [each.positions.size for each in found])[:, None]
    weights = np.exp(np.concatenate(bins).reshape(-1, 4, 16))
    distances = weights @ BINS / weights.sum(axis=-1)
    y, x = np.divmod(positions, 640 // strides[:, 0].astype(np.int64))
    corners = np.stack([x, y], axis=1).astype(np.float32) + 0.5 - distances[:, :2]
    rectangles = np.hstack([corners, distances[:, :2] + distances[:, 2:]]) * strides  # as OpenCV takes them
    return found, rectangles, scores, classes


def suppressed(rectangles, scores, classes):
    import cv2

    return cv2.dnn.NMSBoxesBatched(rectangles, scores, classes, 0.0, 0.7)[:300]


def composed(pack, raw):
    found, rectangles, scores, classes = selected(pack, raw, 0.25)
    kept = suppressed(rectangles, scores, classes)
    boxes = rectangles[kept]
    boxes[:, 2:] += boxes[:, :2]
    return boxes, scores[kept], classes[kept], kept, found


def boxes_alone(pack, raw, seconds):
    found, (boxes, *_, candidates) = pack.detect(raw), composed(pack, raw)
    assert np.allclose(found.boxes, boxes, atol=0.01)
    times = race(seconds, ours=lambda: pack.detect(raw), peer=lambda: composed(pack, raw))
    count = sum(each.positions.size for each in candidates)
    yield f"{count} candidates to {len(found)} boxes", "selection, NumPy and OpenCV's suppression", times


def whole_frame(pack, raw, seconds):
    frame, tiles = aligned(FRAME.shape, np.uint8), [aligned(pack.mla_input_bytes, np.int8) for _ in range(2)]
    frame[...] = np.random.default_rng(0).integers(0, 256, FRAME.shape)
    place = pack.place((FRAME.height, FRAME.width), "letterbox")
    by_opencv, out = frames.opencv(FRAME, [place])(frame, tiles[1]), tiles[:1]
    corner, edges = np.float32(place.target[:2] * 2), np.float32(place.source[2:] * 2)

    def ours():
        pack.pre(frame, place=place, fill=frames.FILL, out=out)
        return pack.detect(raw, place=place).boxes

    def peer():
        by_opencv()
        boxes = ((composed(pack, raw)[0] - corner) * 3).clip(0, edges)
        return boxes[boxes[:, 3] > boxes[:, 1]]  # those in the border are dropped

    assert np.allclose(ours(), peer(), atol=0.03) and np.abs(np.subtract(*tiles, dtype=int)).max() <= 1
    times = race(seconds, ours=ours, peer=peer)
    yield "**the whole frame**: 1080p NV12 in, boxes out", "OpenCV in front of the next", times


def with_masks(pack, raw, seconds):
    found, out = pack.detect(raw), pack.post(raw)
    lines = np.arange(160, dtype=np.float32)

    def peer():
        """It is given the boxes and the anchors."""
        heads = pack.post(raw, out=out)
        level = np.searchsorted((6400, 8000), found.anchors, "right")
        cells = found.anchors - np.take((0, 6400, 8000), level)
        weights = np.stack(
            [heads[6 + at].reshape(-1, 32)[cell] for at, cell in zip(level, cells, strict=True)]
        )
        x1, y1, x2, y2 = (found.boxes / 4).T[..., None]
        masks = (weights @ heads[9].reshape(-1, 32).T).reshape(-1, 160, 160) > 0
        masks &= ((x1 <= lines) & (lines < x2))[:, None]
        masks &= ((y1 <= lines) & (lines < y2))[..., None]
        return masks

    assert found.masks.any() and np.mean(peer() != found.masks) < 1e-5
    times = race(seconds, ours=lambda: pack.detect(raw), peer=peer)
    yield f"{len(found)} boxes with their masks", "`post` and a NumPy matrix product", times


def every_anchor(pack, raw, seconds):
    _, *candidates = selected(pack, raw, 0.001)
    for limit in (300, 8400):
        times = race(
            seconds,
            ours=lambda limit=limit: pack.detect(raw, threshold=0.001, limit=limit),
            peer=lambda: suppressed(*candidates),
        )
        yield f"{len(candidates[1])} candidates, `limit={limit}`", "OpenCV's suppression alone", times


def overhead(library, raw, seconds):
    """Seconds that `pre` and `detect` take from Python, less those of their C calls with ready arguments.

    The real kernels run, since they push the interpreter out of the caches.
    """
    pack, ffi, lib = library.pack, library._compiled.ffi, library._compiled.lib
    frame, tiles = aligned(FRAME.shape, np.uint8), aligned(pack.mla_input_bytes, np.int8)
    place, held = pack.place((FRAME.height, FRAME.width), "letterbox"), []

    def new(name, *members):
        held.append(ffi.new(f"struct {name}[]", members))
        return held[-1]

    def span(array):
        return ffi.from_buffer(array), array.nbytes

    planes = [(*span(each), FRAME.width) for each in np.split(frame, [FRAME.height])]
    parts = (
        new("tessgen_frame", (planes, *place.size)),
        1,
        new("tessgen_placement", (place.source, place.target)),
    )
    scene = new("tessgen_scene", (*parts, 1, 0, [frames.FILL] * 3))
    room, found = aligned(1 << 20, np.uint8), ffi.new("struct tessgen_detection[]", 300)
    image = new("model_source", (scene, ffi.sizeof(scene)))
    pre = new("model_target", span(room)), image, 1, new("model_target", span(tiles)), 1
    options = new("tessgen_detect_options", (0.25, 0.7, 300))
    detect = new("model_source", span(raw)), 1, options, scene, *span(room), found, ffi.NULL, ffi.NULL, 300
    detect += (ffi.new("size_t *"),)
    extra, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not extra:
        pack.pre(frame, place=place, fill=frames.FILL, out=tiles)
        boxes = pack.detect(raw, place=place, iou=0.7)
        middle = time.perf_counter()
        status = lib.model_pre_scenes(*pre) or lib.model_detect(*detect)
        extra.append(2 * middle - start - time.perf_counter())
        assert not status and detect[-1][0] == len(boxes)
    return statistics.median(extra)


def crops_overhead(library, seconds):
    """Seconds that `crops` and `pre` take for 16 new boxes, less those of `pre`'s C call on the same."""
    pack, ffi, lib = library.pack, library._compiled.ffi, library._compiled.lib
    frame, tiles = aligned(FRAME.shape, np.uint8), aligned(pack.mla_input_bytes, np.int8)
    size, rng, rooms = (FRAME.height, FRAME.width), np.random.default_rng(0), pack.stages[0]._scenes._rooms
    frame[...] = rng.integers(0, 256, FRAME.shape)
    rooms.give_back(room := rooms.take())  # both calls use this workspace, so that it stays in the caches
    planes = [(ffi.from_buffer(each), each.nbytes, FRAME.width) for each in np.split(frame, [FRAME.height])]
    struct = ffi.new("struct tessgen_frame *", (planes, *size))
    scene = ffi.new("struct tessgen_scene *", (struct, 1, ffi.NULL, 16))
    workspace = ffi.new("struct model_target *", room.workspace)
    output = ffi.new("struct model_target *", (ffi.from_buffer(tiles), tiles.nbytes))
    image = ffi.new("struct model_source *", (scene, ffi.sizeof(scene[0])))

    def in_python(boxes):
        for places in pack.crops(size, boxes):
            pack.pre(frame, place=places, out=tiles)

    def in_c(_):
        assert not lib.model_pre_scenes(workspace, image, 1, output, 1)

    extra, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end or len(extra) < 2:
        corners = rng.uniform(0, (1400, 560), (16, 2))
        boxes = np.float32(np.hstack([corners, corners + rng.uniform(100, 500, (16, 2))]))
        (ready,) = pack.crops(size, boxes)
        scene.placements, times = ready.structs, {}
        # Each run on the same boxes is quicker than the last, so the two take turns at going first.
        for call in (in_python, in_c)[:: 1 if len(extra) % 2 else -1] * 2:
            start = time.perf_counter()
            call(boxes)
            times[call] = time.perf_counter() - start
        extra.append(times[in_python] - times[in_c])
    return (statistics.median(extra[::2]) + statistics.median(extra[1::2])) / 2


def classifier():
    """A project for 16 crops of 224x224, that takes NV12."""
    b = manifests.Builder(batch=16)
    image = b.tessellate(b.quantize(b.input("images", (1, 224, 224, 3)), 255.0, -128), (32, 224, 3))
    (head,) = b.mla([image], [b.edge("raw", (1, 16), "int8")])
    with tempfile.TemporaryDirectory() as folder:
        return detectors.project_of(
            Path(folder), b.finish(b.dequantize(head)), None, pixels=tg.Pixels(format="nv12")
        )


def run_overhead(raw, seconds):
    """Seconds that `run` takes, less those of `pre`, the same `mla` and `detect` with a ready placement."""
    manifest = detectors.yolo(classes=80, grids=GRIDS, size=(640, 640))
    with tempfile.TemporaryDirectory() as folder:
        model = tg.load_pack(manifests.written(Path(folder), manifest), recipe="yolov8", format="nv12")
    frame, extra, end = aligned(FRAME.shape, np.uint8), [], time.perf_counter() + seconds
    place, mla = model.place(frame), lambda _: [raw]
    while (start := time.perf_counter()) < end or not extra:
        whole = model.run(frame, mla)
        middle = time.perf_counter()
        stepwise = model.detect(*mla(*model.pre(frame, place=place)), place=place)
        extra.append(2 * middle - start - time.perf_counter())
        assert len(whole) == len(stepwise) > 0
    return statistics.median(extra)


def table(runs, seconds):
    plain, masked = yolov8s(), yolov8s((160, 160, 32))
    libraries = [pipeline.load(each, pipeline.resolve("native")) for each in (plain, masked)]
    boxes, masks = (libraries[0].pack, scene(plain)), (libraries[1].pack, scene(masked))
    yield "| what | tessgen, µs | peer | peer, µs | peer / tessgen |\n|---|--:|---|--:|--:|"
    for job, given in (
        (whole_frame, boxes),
        (boxes_alone, boxes),
        (with_masks, masks),
        (every_anchor, boxes),
    ):
        for rows in zip(*(job(*given, seconds) for _ in range(runs)), strict=True):
            (what, peer, _), races = rows[0], [row[2] for row in rows]
            ours, theirs = (
                statistics.median(each[name] for each in races) * 1e6 for name in ("ours", "peer")
            )
            ratio = statistics.median(each["peer"] / each["ours"] for each in races)
            yield f"| {what} | {ours:,.0f} | {peer} | {theirs:,.0f} | {ratio:.1f} |"
    extra = statistics.median(overhead(libraries[0], boxes[1], seconds) for _ in range(runs))
    yield f"| `pre` with `out=` and `detect`: Python less C | {extra * 1e6:.1f} | | | |"
    extra = statistics.median(run_overhead(boxes[1], seconds) for _ in range(runs))
    yield f"| `run` less its steps | {extra * 1e6:.1f} | | | |"
    library = pipeline.load(classifier(), pipeline.resolve("native"))
    extra = statistics.median(crops_overhead(library, seconds) for _ in range(runs))
    yield f"| `crops` and `pre` with `out=`, for 16 new boxes: Python less C | {extra * 1e6:.1f} | | | |"
