"""Short ways to write a request, and seeded random ones."""

import math
import random

import numpy as np

import tessgen as tg
from tessgen import pipeline
from tessgen.cpu.isa import INSTRUCTION_SETS
from tessgen.cpu.lowering.tensor import lower
from tessgen.planning.admission import check_window
from tessgen.planning.operations import ROUNDINGS, TABLE, Dequantizing, Quantizing
from tessgen.planning.pixels import with_frame_channels
from tessgen.planning.plan import Request
from tessgen.reading.project import Project

SIZES = {"float32": 4, "float16": 2, "bfloat16": 2, "int8": 1}
FLOATS = ("float32", "float16", "bfloat16")


def f32(bits):
    return float(np.uint32(bits).view(np.float32))


def plan_of(op, shape, source, result, source_layout=None, result_layout=None):
    return tg.check_inference(
        op, tg.TensorSpec(shape, source, source_layout), tg.TensorSpec(shape, result, result_layout)
    )


def quanttess(shape, layout, dtype="float32", op=None, strides=None):
    dense = tg.Strided(strides) if strides else None
    return plan_of(op or tg.QuantTess(0.5, -3), shape, dtype, "int8", dense, layout)


def permuted(shape, dtype, order):
    """The layout of a tensor whose axes lie in memory in `order`, slowest first."""
    strides, step = [0] * len(shape), SIZES[dtype]
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return tg.Strided(strides)


def random_shape(rng, rank, most):
    extents = (1, 1, 2, 3, 3, 4, 5, 7, 8, 12, 15, 16, 17, 20, 31, 32, 33, 48, 64, 65, 97, 130)
    shape = [rng.choice(extents) for _ in range(rank)]
    while math.prod(shape) > most:
        shape[rng.randrange(rank)] = rng.choice((1, 2, 3))
    if rank and rng.random() < 0.02:
        shape[rng.randrange(rank)] = 0
    return tuple(shape)


def random_dense(rng, shape, dtype):
    if rng.random() < 0.35:
        return None
    order = list(range(len(shape)))
    if rng.random() < 0.6:
        rng.shuffle(order)
    strides, step = [0] * len(shape), SIZES[dtype] * rng.choice((1,) * 7 + (2, 3))
    for axis in reversed(order):
        strides[axis] = step if shape[axis] > 1 else rng.choice((0, step, 1 << 40))
        step = step * max(shape[axis], 1) + SIZES[dtype] * rng.choice((0, 0, 0, 0, 1, 5, 13))
    return tg.Strided(strides)


def random_tiled(rng, shape, kinds):
    count = rng.randint(1, min(len(shape), 4))
    if rng.random() < 0.5:
        axes, mapped = None, range(len(shape) - count, len(shape))
    else:
        channel, *spatial = rng.sample(range(len(shape)), count)
        spatial += [-1] * (4 - count)
        rng.shuffle(spatial)
        axes = mapped = (*spatial, channel)
    wholes = [shape[axis] if axis >= 0 else None for axis in mapped]
    tile = [
        1
        if n is None
        else max(1, rng.choice((n, n, n + 3, n // 2, n // 2 + 1, 16, 17, 32, rng.randint(1, 8))))
        for n in wholes
    ]
    if rng.choice(kinds) is tg.MlaCBlocked:
        return tg.MlaCBlocked(tile, axes)
    return tg.MlaTiled(tile, axes, rng.choice(("compact", "pad16")))


def random_op(rng, operation):
    if issubclass(operation, Quantizing):
        factor = rng.choice((1.0, 0.5, 4.0, 0.1, 255.12458585747225, 2.0**-127, 1e30, rng.uniform(0.01, 300)))
        return operation(factor, rng.choice((0, -128, 127, rng.randint(-128, 127))), rng.choice(ROUNDINGS))
    if issubclass(operation, Dequantizing):
        normal, subnormal = rng.randrange(0x00800000, 0x7F800000), rng.randrange(1, 0x00800000)
        scale = rng.choice((1.0, 0.074, rng.random(), f32(normal), f32(subnormal), f32(1), 3e38))
        wide = rng.randint(-(2**31), 2**31 - 1)
        return operation(
            scale, rng.choice((0, -66, rng.randint(-128, 127), 2**24 + 1, -(2**31), 2**31 - 1, wide))
        )
    return operation(rng.randint(-128, 127)) if operation is tg.Tess else operation()


def random_plan(operation, seed, most=6000):
    """A request of any rank, layout and strides that the operation admits, of up to `most` elements."""
    rng, row = random.Random(f"{operation.__name__} {seed}"), TABLE[operation]
    tiled = tg.Strided not in row.input_layouts or tg.Strided not in row.output_layouts
    shape = random_shape(rng, rng.choice((int(tiled), 1, 2, 2, 3, 3, 3, 4, 4, 5, 6)), most)
    source = rng.choice(list(row.dtypes))
    result = rng.choice(row.dtypes[source])
    layouts = [
        random_dense(rng, shape, dtype) if tg.Strided in kinds else random_tiled(rng, shape, kinds)
        for dtype, kinds in ((source, row.input_layouts), (result, row.output_layouts))
    ]
    return plan_of(random_op(rng, operation), shape, source, result, *layouts)


def random_window(operation, seed):
    """A request that reads only a box of its input, as a pack's slice does."""
    plan, rng = random_plan(operation, seed), random.Random(seed)
    origin = tuple(
        rng.randrange(extent) if extent and rng.random() < 0.5 else 0 for extent in plan.input.shape
    )
    left = [whole - start for whole, start in zip(plan.input.shape, origin, strict=True)]
    shape = tuple(rng.choice((most, rng.randint(min(most, 1), most))) for most in left)
    output = tg.TensorSpec(shape, plan.output.dtype, random_dense(rng, shape, plan.output.dtype))
    return check_window(plan.op, plan.input, output, origin)


def schedule_of(plan, target):
    """A tensor's schedule for a CPU target."""
    return lower(Request.of(plan), INSTRUCTION_SETS[target])


def bundle_of(name, plans, target):
    return pipeline.generate(Project.of(name, plans), target)


def pixel_plan(op, shape, layout=None):
    output = tg.TensorSpec(shape, "int8" if isinstance(op, tg.PixelQuant) else "bfloat16", layout)
    return tg.check_inference(op, with_frame_channels(tg.TensorSpec(shape, "uint8"), op.pixels), output)


def selectable(plan):
    op = (
        tg.SelectDequant(plan.op.scale, plan.op.zero_point) if plan.input.dtype == "int8" else tg.SelectCast()
    )
    return check_window(op, plan.input, tg.TensorSpec(plan.output.shape, "float32"), plan.origin)


def random_heads(count):
    for operation in (tg.DetessDequant, tg.DetessCast, tg.Dequant, tg.Cast):
        for seed in range(count):
            plan = (random_window if seed % 3 == 2 else random_plan)(operation, seed)
            if plan.output.shape and math.prod(plan.output.shape) and plan.input.dtype != "float32":
                yield selectable(plan)


def varied_frames():
    """Pixel requests with each arithmetic, as spans and as staged rows."""
    bgr, curve = tg.Pixels(channel_order=(2, 1, 0)), tg.Pixels(values=(np.arange(256) / 255) ** 2.2)
    imagenet = tg.Pixels((123.675, 116.28, 103.53), (58.395, 57.12, 57.375), (2, 1, 0))
    ops = [
        tg.PixelQuant(255.12458585747225, -128, pixels=bgr),
        tg.PixelQuant(53.6, -14, pixels=imagenet),
        tg.PixelQuant(255, -128, pixels=curve),
        tg.PixelCast(imagenet),
    ]
    layouts = tg.MlaTiled((32, 128, 3)), tg.MlaCBlocked((7, 30, 3))
    return [pixel_plan(op, (1, 300, 640, 3), layout) for op in ops for layout in layouts]
