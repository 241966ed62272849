"""Convert and lay out tensors.

BF16 is taken as `ml_dtypes.bfloat16` or as `uint16` bits, and is returned as bits.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tessgen.planning import operations as ops
from tessrun.errors import AdmissionError, BindingError
from tessrun.specs import MlaCBlocked, MlaTiled, Strided, TensorSpec

if TYPE_CHECKING:
    from tessgen.planning.pixels import Pixels
    from tessgen.planning.plan import Plan

_DTYPES: dict[str, np.dtype[Any]] = {
    "float32": np.dtype(np.float32),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(np.uint16),
    "int8": np.dtype(np.int8),
    "uint8": np.dtype(np.uint8),
}
_PART = 1 << 16  # elements that `run` converts at once, so that its temporary arrays stay small
_ROUND: dict[str, np.ufunc] = {
    "nearest_even": np.rint,
    "toward_zero": np.trunc,
    "toward_positive": np.ceil,
    "toward_negative": np.floor,
}


def quantize(
    values: ArrayLike, multiplier: float, zero_point: int = 0, rounding: str = "nearest_even"
) -> NDArray[np.int8]:
    """`saturate_int8(round(float32(x * multiplier)) + zero_point)` of FP32, FP16 or BF16 values.

    A NaN gives `zero_point`.
    """
    array, dtype = _typed(values, "quantize", "float32", "float16", "bfloat16")
    factor = _factor("multiplier", multiplier)
    _check_integer("zero_point", zero_point, bits=8)
    if not isinstance(rounding, str) or rounding not in _ROUND:
        raise AdmissionError(f"rounding is {rounding!r}; it must be one of {', '.join(_ROUND)}.")
    with np.errstate(all="ignore"):
        exact = cast(array) if dtype == "bfloat16" else array.astype(np.float32, copy=False)
        rounded = _ROUND[rounding](exact.reshape(-1) * factor)
        rounded[np.isnan(rounded)] = 0
        # This sum is inexact only beyond 2**24, where it saturates anyway.
        codes = np.clip(rounded + np.float32(zero_point), -128, 127)
    return np.asarray(codes, np.int8).reshape(array.shape)


def dequantize(codes: ArrayLike, scale: float, zero_point: int = 0, dtype: str = "float32") -> NDArray[Any]:
    """`(float32(q) - float32(zero_point)) * scale` of INT8 codes, as FP32 or as BF16 bits.

    The zero point, the difference and the product are each rounded to FP32, before any rounding to BF16.
    """
    array, _ = _typed(codes, "dequantize", "int8")
    factor = _factor("scale", scale)
    _check_integer("zero_point", zero_point, bits=32)
    if dtype not in ("float32", "bfloat16"):
        raise AdmissionError(f"dtype is {dtype!r}; dequantize gives 'float32' or 'bfloat16'.")
    with np.errstate(all="ignore"):
        values = np.asarray((array.astype(np.float32) - np.float32(zero_point)) * factor)
    return values if dtype == "float32" else cast(values)


def cast(values: ArrayLike) -> NDArray[Any]:
    """Round FP32 to BF16 bits, ties to even, or widen BF16 to FP32.

    A narrowed NaN keeps its sign and top payload bits and becomes quiet. Widening changes no bit.
    """
    array, dtype = _typed(values, "cast", "float32", "bfloat16")
    flat = array.reshape(-1)  # NumPy 1 would promote a rank-0 array's integers to 64 bits
    if dtype == "bfloat16":
        return (flat.astype(np.uint32) << 16).view(np.float32).reshape(array.shape)
    bits = flat.view(np.uint32)
    kept, dropped = (bits >> 16).astype(np.uint16), bits.astype(np.uint16)
    round_up = (dropped > 0x8000) | ((dropped == 0x8000) & (kept & 1 == 1))
    nan = (bits & 0x7FFFFFFF) > 0x7F800000
    return np.where(nan, kept | 0x40, kept + round_up).reshape(array.shape)


def tile(values: ArrayLike, layout: MlaTiled | MlaCBlocked, pad: int = 0) -> NDArray[np.int8]:
    """The flat storage of INT8 or BF16 values in a tiled layout.

    Padded INT8 channels get `pad`. Padded BF16 channels and the gap after each tile are zero.
    """
    array, dtype = _typed(values, "tile", "int8", "bfloat16")
    _check_integer("pad", pad, bits=8)
    spec = TensorSpec(array.shape, dtype, layout)
    storage = np.zeros(storage_bytes(spec), np.uint8)
    _tile_into(storage, array, spec, pad)
    return storage.view(np.int8)


def untile(storage: Any, spec: TensorSpec) -> NDArray[Any]:
    """The logical array, INT8 or BF16 bits, that raw storage holds under a tiled spec."""
    if spec.dtype not in ("int8", "bfloat16"):
        raise AdmissionError(f"the spec's dtype is {spec.dtype}; untile takes int8 or bfloat16.")
    array = np.zeros(spec.shape, _dtype(spec))
    tensor = _as_dhwc(array, spec)
    for box, records in _tiles(_raw(storage, spec), spec):
        *_, blocks, _, itemsize, width = records.shape
        words = records[..., 0, :].swapaxes(-3, -2).astype(f"u{itemsize}", order="C")
        if itemsize == 2:
            words |= np.left_shift(records[..., 1, :].swapaxes(-3, -2), 8, dtype=np.uint16)
        target = tensor[box]
        padded = words.view(array.dtype).reshape(*target.shape[:-1], blocks * width)
        target[...] = padded[..., : target.shape[-1]]
    return array


def storage_bytes(spec: TensorSpec) -> int:
    """The bytes that a tensor spans in any layout, holes and padding included."""
    itemsize = _dtype(spec).itemsize
    if 0 in spec.shape:
        return 0
    if spec.layout is None:
        return math.prod(spec.shape) * itemsize
    if isinstance(spec.layout, Strided):
        steps = zip(spec.shape, spec.layout.byte_strides, strict=True)
        return sum((extent - 1) * stride for extent, stride in steps) + itemsize

    outer, dhwc, tile_shape = _geometry(spec)
    cuts = []  # for each axis, (how many tiles, of what extent): the whole tiles, then what is left
    for extent, step in zip(dhwc, tile_shape, strict=True):
        cuts.append([(extent // step, step), (1, extent % step)])
    return math.prod(outer) * sum(
        nd * nh * nw * nc * _up16(d * h * w * _stored_channels(c, spec) * itemsize)
        for (nd, d), (nh, h), (nw, w), (nc, c) in itertools.product(*cuts)
    )


def view(storage: Any, spec: TensorSpec) -> NDArray[Any]:
    """The typed array of a dense spec over raw storage; it is writable if the storage is."""
    if isinstance(spec.layout, MlaTiled | MlaCBlocked):
        raise AdmissionError(f"the spec is {spec}; view takes a dense spec. Use untile.")
    raw = _raw(storage, spec)
    strides = spec.layout.byte_strides if spec.layout is not None and raw.size else None
    return np.ndarray(spec.shape, _dtype(spec), buffer=raw, strides=strides)


def normalize(frame: ArrayLike, pixels: Pixels) -> NDArray[np.float32]:
    """The FP32 tensor that `pixels` defines for a `uint8` frame whose last axis is its channels."""
    frame = np.asarray(frame)
    if pixels.channel_order is not None:
        frame = np.take(frame, pixels.channel_order, axis=-1)
    if pixels.values is not None:
        table = np.broadcast_to(np.asarray(pixels.values, np.float32), (frame.shape[-1], 256))
        return np.ascontiguousarray(table[np.arange(frame.shape[-1]), frame])
    with np.errstate(over="ignore"):
        mean = np.asarray(0 if pixels.mean is None else pixels.mean, np.float32)
        std = np.asarray(255 if pixels.std is None else pixels.std, np.float32)
        return (frame.astype(np.float32) - mean) / std


def run(plan: Plan, input: Any, output: Any) -> None:
    """Do what a plan's kernel must, from raw storage to raw storage.

    Holes in the output, and its bytes beyond the plan's span, are left as they were.
    """
    op, source, target = plan.op, plan.input, plan.output
    if 0 in target.shape:
        return
    values = view(input, source) if isinstance(source.layout, Strided | None) else untile(input, source)
    box = tuple(slice(start, start + extent) for start, extent in zip(plan.origin, target.shape, strict=True))
    values = values if isinstance(op, ops.PixelOperation) else np.asarray(values[box])

    raw = _raw(output, target)
    if not raw.flags.writeable:
        raise BindingError("output is read-only; pass a writable buffer.")
    if np.may_share_memory(values, raw):
        values = values.copy()
    is_tiled = isinstance(target.layout, MlaTiled | MlaCBlocked)
    result = np.empty(target.shape, _dtype(target)) if is_tiled else view(raw, target)
    for part in _parts(target.shape):
        result[part] = _converted(op, values[part], target.dtype)
    if is_tiled:
        pad = op.zero_point if isinstance(op, ops.Quantizing) else getattr(op, "pad_value", None) or 0
        raw[:] = 0
        _tile_into(raw, result, target, pad)


def _converted(op: object, values: NDArray[Any], dtype: str) -> NDArray[Any]:
    if isinstance(op, ops.PixelOperation):
        values = normalize(values, op.pixels)
    if isinstance(op, ops.Quantizing):
        return quantize(values, op.multiplier, op.zero_point, op.rounding)
    if isinstance(op, ops.Dequantizing):
        return dequantize(values, op.scale, op.zero_point, dtype)
    if isinstance(op, ops.Cast | ops.CastTess | ops.DetessCast | ops.PixelCast | ops.SelectCast):
        return cast(values)
    if isinstance(op, ops.Tess | ops.Detess | ops.DetessBlocked | ops.Copy):
        return values
    raise AdmissionError(f"the plan's op is {op!r}, which the reference does not know.")


def _parts(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into parts of up to `_PART` elements. A short last axis stays whole."""
    if math.prod(shape) <= _PART:
        yield (...,)
    elif step := _PART // math.prod(shape[1:]):
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
    else:
        yield from ((index, *rest) for index in range(shape[0]) for rest in _parts(shape[1:]))


def _tile_into(zeros: NDArray[np.uint8], array: NDArray[Any], spec: TensorSpec, pad: int) -> None:
    tensor = _as_dhwc(array, spec)
    for box, records in _tiles(zeros, spec):
        *outer, blocks, pixels, itemsize, width = records.shape
        source = tensor[box]
        padded = np.full((*source.shape[:-1], blocks * width), pad if itemsize == 1 else 0, array.dtype)
        padded[..., : source.shape[-1]] = source
        words = padded.view(f"u{itemsize}").reshape(*outer, pixels, blocks, width).swapaxes(-3, -2)
        for byte in range(itemsize):
            records[..., byte, :] = words  # which keeps the low byte
            if itemsize == 2:
                words >>= 8


def _up16(count: int) -> int:
    return (count + 15) // 16 * 16


def _stored_channels(channels: int, spec: TensorSpec) -> int:
    compact = isinstance(spec.layout, MlaTiled) and spec.layout.channels == "compact"
    return channels if compact else _up16(channels)


def _mapping(spec: TensorSpec) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The logical axes, -1 for a missing one, and the tile's extents, both in D, H, W, C order."""
    layout, rank = spec.layout, len(spec.shape)
    if not isinstance(layout, MlaTiled | MlaCBlocked):
        raise AdmissionError(f"the layout is {layout!r}; it must be MlaTiled or MlaCBlocked.")
    if layout.axes is not None:
        return layout.axes, layout.tile_shape
    count = len(layout.tile_shape)
    if not 1 <= count <= min(rank, 4):
        raise AdmissionError(f"tile_shape has {count} extents; it takes one to four, and at most {rank}.")
    return (-1,) * (4 - count) + tuple(range(rank - count, rank)), (1,) * (4 - count) + layout.tile_shape


def _geometry(spec: TensorSpec) -> tuple[list[int], list[int], tuple[int, ...]]:
    """The outer extents, the tensor's D, H, W and C extents, and the tile's."""
    axes, tile_shape = _mapping(spec)
    outer = [extent for axis, extent in enumerate(spec.shape) if axis not in axes]
    return outer, [1 if axis == -1 else spec.shape[axis] for axis in axes], tile_shape


def _as_dhwc(array: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
    """A view of a logical array with its outer axes first, then D, H, W and C."""
    axes, _ = _mapping(spec)
    order = [axis for axis in range(array.ndim) if axis not in axes] + [axis for axis in axes if axis != -1]
    missing = [place - 4 for place, axis in enumerate(axes) if axis == -1]
    return np.expand_dims(array.transpose(order), missing)


def _tiles(raw: NDArray[np.uint8], spec: TensorSpec) -> Iterator[tuple[tuple[Any, ...], NDArray[np.uint8]]]:
    """Each tile in storage order, in all outer slices at once: its index into `_as_dhwc`, and its bytes.

    The bytes are a view shaped `[*outer, block, pixel, byte of the element, channel of the block]`.
    `MlaCBlocked` has blocks of 16 channels; in `MlaTiled`, one block holds all that a pixel stores.
    """
    if 0 in spec.shape:
        return
    outer, dhwc, tile_shape = _geometry(spec)
    itemsize = _dtype(spec).itemsize
    slices = raw.reshape(*outer, -1)
    along_d, along_h, along_w, along_c = (
        [slice(start, min(start + step, extent)) for start in range(0, extent, step)]
        for extent, step in zip(dhwc, tile_shape, strict=True)
    )
    offset = 0
    for c, d, h, w in itertools.product(along_c, along_d, along_h, along_w):
        pixels = math.prod(cut.stop - cut.start for cut in (d, h, w))
        stored = _stored_channels(c.stop - c.start, spec)
        width = 16 if isinstance(spec.layout, MlaCBlocked) else stored
        size = pixels * stored * itemsize
        records = slices[..., offset : offset + size].reshape(*outer, -1, pixels, itemsize, width)
        yield (..., d, h, w, c), records
        offset += _up16(size)


def _dtype(spec: TensorSpec) -> np.dtype[Any]:
    if spec.dtype not in _DTYPES:
        raise AdmissionError(f"the spec's dtype is {spec.dtype}; it must be one of {', '.join(_DTYPES)}.")
    return _DTYPES[spec.dtype]


def _raw(storage: Any, spec: TensorSpec) -> NDArray[np.uint8]:
    """The bytes of `storage` that `spec` spans, without a copy."""
    if isinstance(storage, np.ndarray) and storage.dtype not in (np.int8, np.uint8):
        raise AdmissionError(f"storage has dtype {storage.dtype}; raw storage is int8 or uint8. View it so.")
    try:
        raw = np.frombuffer(storage, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        raise BindingError(f"storage must be a contiguous buffer of bytes: {error}") from None
    needed = storage_bytes(spec)
    if raw.size < needed:
        raise BindingError(f"storage has {raw.size} bytes; {spec} needs {needed}.")
    return raw[:needed]


def _typed(values: ArrayLike, function: str, *dtypes: str) -> tuple[NDArray[Any], str]:
    """An array, with BF16 as bits, and which of `dtypes` it has."""
    array = np.asarray(values)
    bfloat16 = array.dtype.name == "bfloat16" and array.dtype.isnative
    typed = array.view(np.uint16) if bfloat16 else array
    for name in dtypes:
        if typed.dtype == _DTYPES[name]:
            return typed, name
    takes = " or ".join(dtypes).replace("bfloat16", "bfloat16 (or its uint16 bits)")
    raise AdmissionError(f"the array has dtype {array.dtype}; {function} takes {takes}. Convert it first.")


def _factor(name: str, value: float) -> np.float32:
    try:
        with np.errstate(all="ignore"):
            factor = np.float32(math.nan if isinstance(value, str | bytes) else float(value))
    except (TypeError, ValueError, OverflowError):
        factor = np.float32(math.nan)
    if not 0 < factor < math.inf:
        raise AdmissionError(f"{name} is {value!r}; as an FP32 number it must be positive and finite.")
    return factor


def _check_integer(name: str, value: int, bits: int) -> None:
    limit = 2 ** (bits - 1)
    if not isinstance(value, int | np.integer) or not -limit <= value < limit:
        raise AdmissionError(f"{name} is {value!r}; it must be an integer from {-limit} to {limit - 1}.")
