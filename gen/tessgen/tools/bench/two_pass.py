"""A plan done as a careful user of an array library would: convert in one pass, and repack in another.

Nothing is allocated in a call, padding is filled beforehand, and runs are copied as single wide items.
Unlike a kernel, none of this gives NaN its defined result.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tessgen import reference
from tessgen.loops import regions, rewrites
from tessgen.planning.operations import Cast, Dequantizing, PixelOperation, Quant, Quantizing
from tessgen.planning.pixel_range import numbers_of
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import HELD_AS, ITEMSIZE
from tessrun.arrays.views import Array
from tessrun.specs import Strided, TensorSpec
from tessrun.specs.layouts import contiguous_strides, dense_strides

from .timing import Contender, aligned_bytes

Step = Callable[[], object]
Converter = Callable[[Plan, Array, Array], list[Step]]  # between two arrays of one shape
Copier = Callable[[Array, Array], list[Step]]  # the same, for bytes; the destination comes first

_ROUNDERS: dict[str, Any] = {
    "nearest_even": np.rint,
    "toward_zero": np.trunc,
    "toward_positive": np.ceil,
    "toward_negative": np.floor,
}


@functools.lru_cache(maxsize=8)
def scratch(shape: tuple[int, ...], dtype: str, purpose: str) -> Array:
    """A temporary that all the bindings of a contender share, as one program's calls would."""
    return aligned_bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def _call(function: Any, *arguments: Any, **options: Any) -> Step:
    return functools.partial(function, *arguments, **options)


def numpy_converter(plan: Plan, source: Array, result: Array) -> list[Step]:
    """The plan's arithmetic in NumPy's own loops. BF16 arrays are `uint16`."""
    op, steps = plan.op, []
    floats = result if result.dtype == np.float32 else scratch(source.shape, "float32", "floats")
    if source.dtype == np.uint16:
        steps.append(_call(np.left_shift, source, 16, out=floats.view(np.uint32), dtype=np.uint32))
        source = floats
    if isinstance(op, Quantizing):
        return [
            *steps,
            _call(np.multiply, source, np.float32(op.multiplier), out=floats, dtype=np.float32),
            _call(_ROUNDERS[op.rounding], floats, out=floats),
            _call(np.add, floats, np.float32(op.zero_point), out=floats),
            _call(np.clip, floats, np.float32(-128), np.float32(127), out=floats),
            _call(np.copyto, result, floats, casting="unsafe"),
        ]
    if isinstance(op, Dequantizing):
        steps.append(_call(np.subtract, source, np.float32(op.zero_point), out=floats, dtype=np.float32))
        steps.append(_call(np.multiply, floats, np.float32(op.scale), out=floats))
        source = floats
    if result.dtype == np.uint16:
        bits, sums = source.view(np.uint32), scratch(source.shape, "uint32", "sums")
        steps += [
            _call(np.right_shift, bits, 16, out=sums),
            _call(np.bitwise_and, sums, 1, out=sums),
            _call(np.add, sums, bits, out=sums),
            _call(np.add, sums, 0x7FFF, out=sums),
            _call(np.right_shift, sums, 16, out=result, casting="unsafe"),
        ]
    return steps


def numpy_copier(result: Array, source: Array) -> list[Step]:
    """Copy bytes between views. NumPy is slow on a short last axis, so that becomes one item or a loop."""
    # Items of three bytes have no quick loop of their own.
    if source.ndim and source.strides[-1] == result.strides[-1] == 1 and source.shape[-1] != 3:
        item = f"V{source.shape[-1]}"
        return [_call(np.copyto, result.view(item), source.view(item))]
    if source.ndim > 1 and source.shape[-1] <= 4:
        return [_call(np.copyto, result[..., index], source[..., index]) for index in range(source.shape[-1])]
    return [_call(np.copyto, result, source)]


def contender(plan: Plan, convert: Converter = numpy_converter, copy: Copier = numpy_copier) -> Contender:
    """The plan as a conversion on the side of the wider dtype, and copies of the narrower one."""
    if isinstance(plan.op, PixelOperation):
        return _by_way_of_floats(plan, plan.op)
    narrows = ITEMSIZE[plan.input.dtype] > ITEMSIZE[plan.output.dtype] or plan.output.tiled
    wide, narrow = (plan.input, plan.output) if narrows else (plan.output, plan.input)
    order = sorted(range(len(wide.shape)), key=dense_strides(wide).__getitem__, reverse=True)
    shape = tuple(wide.shape[axis] for axis in order)

    def bind(source: Array, result: Array) -> Step:
        for region in regions.regions(plan):
            for fill in regions.padding_fills(region):
                extents, strides = zip(
                    *((loop.extent, loop.output_stride) for loop in fill.loops), (fill.nbytes, 1), strict=True
                )
                np.ndarray(extents, np.int8, result, fill.output_offset, strides).fill(plan.parameters.pad)
        wide_bytes, narrow_bytes = (source, result) if narrows else (result, source)
        values = reference.view(wide_bytes, wide).transpose(order)
        if not narrow.tiled and narrow.shape == wide.shape and wide.dtype != narrow.dtype:
            codes = reference.view(narrow_bytes, narrow).transpose(order)
            steps = convert(plan, values, codes) if narrows else convert(plan, codes, values)
        elif wide.dtype == narrow.dtype:
            steps = _repack(plan, order, values, narrow_bytes, narrows, copy)
        else:
            codes = scratch(shape, HELD_AS[narrow.dtype].name, "codes")
            copies = _repack(plan, order, codes, narrow_bytes, narrows, copy)
            steps = (
                convert(plan, values, codes) + copies if narrows else copies + convert(plan, codes, values)
            )
        return lambda: [step() for step in steps]

    return bind


def _by_way_of_floats(plan: Plan, op: PixelOperation) -> Contender:
    """Normalize a frame channel by channel, and go on as for any FP32 input."""
    rest = Quant(op.multiplier, op.zero_point, op.rounding) if isinstance(op, Quantizing) else Cast()
    afterwards = contender(replace(plan, op=rest, input=TensorSpec(plan.output.shape, "float32")))
    pixels, channels = op.pixels, plan.output.shape[-1]

    def bind(source: Array, result: Array) -> Step:
        frame, floats = source.reshape(plan.input.shape), scratch(plan.output.shape, "float32", "frame")
        steps = []
        for channel, origin in enumerate(pixels.channel_order or range(channels)):
            given, values = frame[..., origin], floats[..., channel]
            if pixels.values:
                steps.append(
                    _call(np.take, np.float32(pixels.values[channel]), given, out=values, mode="wrap")
                )
                continue
            mean, std = (np.float32(each[channel]) for each in numbers_of(pixels))
            if mean:
                steps.append(_call(np.subtract, given, mean, out=values, dtype=np.float32))
            steps.append(_call(np.divide, values if mean else given, std, out=values, dtype=np.float32))
        steps.append(afterwards(floats.reshape(-1).view(np.uint8), result))
        return lambda: [step() for step in steps]

    return bind


def _repack(
    plan: Plan, order: list[int], codes: Array, storage: Array, into: bool, copy: Copier
) -> list[Step]:
    """Copies between `codes`, whose axes are in `order`, and the other side's storage."""
    if not (plan.input.tiled or plan.output.tiled):
        other = reference.view(storage, plan.output if into else plan.input)
        box = tuple(slice(start, start + n) for start, n in zip(plan.origin, plan.output.shape, strict=True))
        other = (other[box] if box else other).transpose(order)
        return [_call(np.copyto, *((other, codes) if into else (codes, other)))]

    # Byte planes are split, or joined, in whole contiguous passes.
    planes = [scratch(codes.shape, "uint8", f"plane {index}") for index in range(codes.itemsize)]
    if codes.itemsize == 1:
        ends = []
        if not codes.flags.c_contiguous:
            ends.append(_call(np.copyto, *(planes[0], codes)[:: 1 if into else -1], casting="unsafe"))
        else:
            planes = [codes.view(np.uint8)]
    elif into:
        ends = [
            _call(np.copyto, planes[0], codes, "unsafe"),
            _call(np.right_shift, codes, 8, out=planes[1], casting="unsafe"),
        ]
    else:
        ends = [
            _call(np.left_shift, planes[1], 8, out=codes, dtype=np.uint16),
            _call(np.bitwise_or, codes, planes[0], out=codes),
        ]

    strides = dict(zip(order, contiguous_strides(codes.shape, 1), strict=True))
    flat = TensorSpec(plan.output.shape, "int8", Strided([strides[axis] for axis in range(len(order))]))
    moved = replace(plan, input=flat) if into else replace(plan, output=flat)
    copies = []
    for index, plane in enumerate(planes):
        sides = (storage, plane.reshape(-1)) if into else (plane.reshape(-1), storage)
        for views in _region_views(moved, sides[0], sides[1], index):
            copies += copy(*views)
    return ends + copies if into else copies + ends


def _region_views(plan: Plan, result: Array, source: Array, plane: int) -> Iterator[tuple[Array, Array]]:
    """Each region as two views of bytes, with its axes in the order of the result."""
    for region in regions.regions(plan):
        loops = rewrites.reorder(rewrites.merge(region.loops), lambda loop: loop.output_stride)
        shape, shift = [loop.extent for loop in loops], region.planes * plane
        starts = (
            region.output_offset + shift * plan.output.tiled,
            region.input_offset + shift * plan.input.tiled,
        )
        yield (
            np.ndarray(shape, np.uint8, result, starts[0], [loop.output_stride for loop in loops]),
            np.ndarray(shape, np.uint8, source, starts[1], [loop.input_stride for loop in loops]),
        )
