"""Whole jobs and fixed costs: a pack, NaNs, one call, preparing, frames in and candidates out."""

import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import tessgen as tg
from bench.workloads import QUANTIZE, ROWS
from support.commands import python
from support.manifests import Builder, detector, written
from support.requests import plan_of, quanttess
from tessgen.tools.bench import streams, timing


def yolo_manifest():
    """The boundary of YOLOv8s: one 640x640 input, and boxes and class scores at three scales."""
    b, sides = Builder(), (80, 40, 20)
    image = b.tessellate(b.quantize(b.input("images", (1, 640, 640, 3)), *QUANTIZE), (32, 128, 3))
    names = [f"{kind}_{index}" for kind in ("bbox", "class_prob") for index in range(3)]
    shapes = [(1, side, side, channels) for channels in (64, 80) for side in sides]
    tiles = [b.tiled(f"head{i}", shape, "int8", (1, *shape[2:])) for i, shape in enumerate(shapes)]
    heads = zip(b.mla([image], tiles, unpack=True), names, strict=True)
    numbers = {"b": (13.5, -66), "c": (262.5, -128)}
    return b.finish(*(b.dequantize(b.detessellate(head), *numbers[name[0]], name) for head, name in heads))


def aligned(shape, dtype):
    return timing.aligned_bytes(np.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def race(seconds, **calls):
    return timing.medians(
        {name: lambda *pair, call=call: call for name, call in calls.items()}, [((), ())], seconds
    )


def limits(source, result):
    loops = streams.contenders(source.nbytes, result.nbytes)
    return {name: bind(source.reshape(-1), result.reshape(-1)) for name, bind in loops.items()}


def whole_pack(pack, seconds):
    """The boundary is 12 MB, which may outgrow the last-level cache though each of its tensors fits.

    Python's checks of the nine buffers take 10 to 20 µs, and several times that once the kernels have evicted
    the interpreter from the caches.
    """
    frame, (tiles,) = (
        aligned((1, 640, 640, 3), np.float32),
        [aligned(n, np.int8) for n in pack.mla_input_bytes],
    )
    frame[...] = np.random.default_rng(0).random(frame.shape)
    raw, out = (
        aligned(pack.mla_output_bytes, np.int8),
        [aligned(head.shape, np.float32) for head in pack.outputs],
    )
    ends = np.cumsum([array.size for array in out])
    sides = [limits(frame, tiles), *map(limits, np.split(raw, ends[:-1]), out)]
    loops = {f"{index} {name}": call for index, side in enumerate(sides) for name, call in side.items()}
    in_turn = {kind: lambda kind=kind: [side[kind]() for side in sides] for kind in sides[0]}
    times = race(
        seconds, ours=lambda: (pack.pre(frame, out=[tiles]), pack.post(raw, out=out)), **loops, **in_turn
    )
    limit = sum(min(times[f"{index} {name}"] for name in side) for index, side in enumerate(sides))
    yield "YOLOv8s `pre` and `post` with `out=`, µs", times["ours"] * 1e6
    yield "the same / the sum of its limits", times["ours"] / limit
    yield (
        "the same / its limit loops run in turn, as its kernels are",
        times["ours"] / min(map(times.get, in_turn)),
    )


def nans(seconds):
    ratios = []
    for row in (ROWS[0], ROWS[5], ROWS[14]):
        (clean, result), kernel = timing.buffers(row.plan, False)[0], tg.prepare(row.plan)
        dirty = timing.aligned_bytes(clean.size)
        dirty[:] = clean
        values = dirty.view(row.source)
        values[np.random.default_rng(0).random(values.size) < 0.02] = np.nan
        times = race(
            seconds, clean=kernel.bind(clean.data, result.data), dirty=kernel.bind(dirty.data, result.data)
        )
        ratios.append(times["dirty"] / times["clean"])
    yield "2% NaNs / clean input, worst of `yolo_input`, `sam_input`, `half_features`", max(ratios)


def small_calls(seconds):
    layout, x = tg.MlaTiled((32,)), np.ones(97, np.float32)
    kernel = tg.prepare(quanttess((97,), layout))
    out, multipliers = kernel(x), itertools.count(1.0, 0.001)
    times = race(
        seconds,
        checked=lambda: kernel(x, out),
        bound=kernel.bind(x, out),
        oneshot=lambda: tg.quanttess(x, layout, multiplier=0.5, zero_point=-3, out=out),
        changing=lambda: tg.quanttess(x, layout, multiplier=next(multipliers), out=out),
    )
    yield "a checked call on 97 elements, µs", times["checked"] * 1e6
    yield "a bound call, µs", times["bound"] * 1e6
    yield "`tg.quanttess`, µs", times["oneshot"] * 1e6
    yield "`tg.quanttess` with a new multiplier each time, µs", times["changing"] * 1e6


def elapsed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def preparing(path):
    code = """
import time, tessgen as tg
from bench.workloads import ROWS
for _ in range(2):
    start = time.perf_counter(); tg.prepare(ROWS[0].plan); print(time.perf_counter() - start)
"""
    with tempfile.TemporaryDirectory() as folder:
        cold, cached = map(float, python(code, env=os.environ | {"TESSGEN_CACHE": folder}).stdout.split())
        yield "`prepare` in a new process with an empty cache, s", cold
        yield "`prepare` from the disk cache, ms", cached * 1e3
        command = "import sys, tessgen.cli; tessgen.cli.main(sys.argv[1:])"
        yield "`tessgen build` of YOLOv8s, s", elapsed(lambda: python(command, "build", path, "-o", folder))
        code = (
            "import time, numpy; start = time.perf_counter(); import yolo; print(time.perf_counter() - start)"
        )
        yield (
            "importing it, beyond NumPy, ms",
            min(float(python(code, cwd=folder).stdout) for _ in range(3)) * 1e3,
        )


def frames_in(path, pack, seconds):
    camera = tg.load_pack(path, pixels=tg.Pixels(channel_order=(2, 1, 0)))
    frame, floats, tiles = (
        aligned((640, 640, 3), np.uint8),
        aligned((640, 640, 3), np.float32),
        aligned(1228800, np.int8),
    )
    frame[...] = np.random.default_rng(0).integers(0, 256, frame.shape)

    def by_floats():
        for channel in range(3):  # faster than dividing the reversed view
            np.divide(frame[..., 2 - channel], np.float32(255), out=floats[..., channel], dtype=np.float32)
        return pack.pre(floats, out=[tiles])

    assert by_floats()[0].tobytes() == camera.pre(frame)[0].tobytes()
    loops = limits(frame, tiles)
    times = race(seconds, ours=lambda: camera.pre(frame, out=[tiles]), numpy=by_floats, **loops)
    yield "a BGR frame into YOLOv8s, µs", times["ours"] * 1e6
    yield "the same / its limit", times["ours"] / min(times[name] for name in loops)
    yield "floats by NumPy, then `pre` / the same", times["numpy"] / times["ours"]


def candidates_out(pack, seconds):
    rng = np.random.default_rng(0)
    raw, out = (
        rng.integers(-128, -100, pack.mla_output_bytes, np.int8),
        pack.post(bytes(*pack.mla_output_bytes)),
    )
    raw[rng.integers(8400 * 64, raw.size, 50)] = 100
    pairs = list(zip(pack.outputs[:3], pack.outputs[3:], strict=True))

    def ours():
        found = [scores.candidates(raw, threshold=0.25) for _, scores in pairs]
        return [
            (*f, boxes.gather(raw, positions=f.positions)) for f, (boxes, _) in zip(found, pairs, strict=True)
        ]

    def by_numpy():
        heads, results = pack.post(raw, out=out), []
        for boxes, scores in zip(heads[:3], heads[3:], strict=True):
            rows = scores.reshape(-1, 80)
            (kept,) = np.nonzero(rows.max(axis=1) > 0.25)
            results.append(
                (kept, rows[kept].argmax(axis=1), rows[kept].max(axis=1), boxes.reshape(-1, 64)[kept])
            )
        return results

    assert all(map(np.array_equal, itertools.chain(*ours()), itertools.chain(*by_numpy())))
    times = race(seconds, ours=ours, numpy=by_numpy)
    yield "YOLOv8s candidates and their 50 boxes, µs", times["ours"] * 1e6
    yield "`post` and NumPy / the same", times["numpy"] / times["ours"]


def grouped_argmax(seconds):
    shape = (1, 200, 200, 288)
    kernel = tg.prepare(plan_of(tg.SelectDequant(0.074, -66), shape, "int8", "float32"))
    codes, floats = np.random.default_rng(0).integers(-128, 128, shape, np.int8), aligned(shape, np.float32)

    def by_numpy():
        return kernel(codes, floats).reshape(*shape[:3], 16, 18).argmax(axis=-1)

    assert np.array_equal(kernel.argmax(codes, 18), by_numpy())
    times = race(seconds, ours=lambda: kernel.argmax(codes, 18), numpy=by_numpy)
    yield "argmax of INT8 [1,200,200,288] in groups of 18, ms", times["ours"] * 1e3
    yield "our Dequant and NumPy / the same", times["numpy"] / times["ours"]


def two_threads(seconds):
    plan = ROWS[0].times(10).plan
    (source, result), kernel = timing.buffers(plan, False)[0], tg.prepare(plan)
    times = race(
        seconds, one=lambda: kernel(source.data, result), two=lambda: kernel(source.data, result, threads=2)
    )
    yield "tenfold `yolo_input`, one thread / two", times["one"] / times["two"]


def dispatch(seconds):
    """What threads add to a call that is too small to gain by them."""
    with tempfile.TemporaryDirectory() as folder:
        pack = tg.load_pack(written(Path(folder), detector()))
    raw = np.zeros(pack.mla_output_bytes, np.int8)
    out = pack.post(raw)
    times = race(seconds, one=lambda: pack.post(raw, out=out), two=lambda: pack.post(raw, out=out, threads=2))
    yield "what `threads=2` adds to a small `post`, µs", (times["two"] - times["one"]) * 1e6


def table(runs, seconds):
    with tempfile.TemporaryDirectory() as folder:
        path = written(Path(folder), yolo_manifest(), "yolo_mpk.json")
        pack, figures = tg.load_pack(path), {}
        for _ in range(runs):
            for name, figure in itertools.chain(
                whole_pack(pack, seconds),
                nans(seconds / 2),
                small_calls(seconds),
                preparing(path),
                frames_in(path, pack, seconds),
                candidates_out(pack, seconds),
                grouped_argmax(seconds),
                two_threads(seconds),
                dispatch(seconds),
            ):
                figures.setdefault(name, []).append(figure)
    yield "| what | figure |\n|---|--:|"
    for name, values in figures.items():
        yield f"| {name} | {statistics.median(values):.3g} |"
