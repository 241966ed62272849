"""Fuse one chain of transforms into one plan, for one sample of the batch."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tessgen.planning import operations as ops
from tessgen.planning.admission import check_inference, check_window
from tessgen.planning.conversions import COPY
from tessgen.planning.floats import FLOAT32
from tessgen.planning.pixels import Pixels, with_frame_channels
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files.json_fields import Shape
from tessrun.files.manifest import Node, Plugin
from tessrun.files.transforms import Transform
from tessrun.specs import MlaCBlocked, MlaTiled, Strided, TensorSpec, TiledLayout
from tessrun.specs.storage import MAX_RANK
from tessrun.specs.tiling import round_up

from .graph import Chain, check_size
from .views import DenseView, TiledView, channels_second, not_a_view

_INTEGERS = {1: "int8", 2: "int16", 4: "int32", 8: "int64"}


@dataclass(frozen=True)
class Fused:
    """A chain as one kernel."""

    plan: Plan
    offset: int  # bytes from the start of the chain's source to the kernel's input
    shape: Shape  # of the tensor on the model's side, as the caller holds one sample of it
    dtype: str  # of that tensor
    mla_dtype: str
    raw_plan: Plan | None = None  # after the MLA: the same without the arithmetic
    no_selection: str | None = None  # why there can be no candidates or argmax, if there cannot
    positions: Shape = ()  # the tensor's shape without its channels
    quantization: Transform | None = None  # the step that quantizes or dequantizes


@dataclass(frozen=True)
class _Walk:
    """A chain's data after some of its transforms: a view of the source, and the arithmetic so far."""

    view: DenseView | TiledView
    shape: Shape  # differs from the view's after a reshape, which is applied only if something needs it
    dtypes: tuple[str, ...]  # the source's, and the result of each conversion
    quantization: Transform | None = None
    tiles: tuple[Shape, TiledLayout] | None = None  # of the result


def fuse_input(chain: Chain, batch: int, nchw: bool) -> Fused:
    """The kernel from a tensor to the MLA."""
    dtype, shape = _source(chain, chain.tensor, batch)
    planar = nchw and len(shape) in (4, 5)
    walk = _walked(chain.plugins, _Walk(DenseView.of(shape, planar), shape, (dtype,)), batch)
    with located(chain.plugins[-1] if chain.plugins else chain.tensor.name):
        if isinstance(walk.view, TiledView):
            raise _unfusable("a tensor is untiled on its way to the MLA")
        view = walk.view.reshaped(walk.tiles[0]) if walk.tiles else walk.view
        if view is None:
            raise not_a_view(walk.view.shape, walk.shape)
        result = (
            TensorSpec(view.shape, walk.dtypes[-1], walk.tiles[1]) if walk.tiles else DenseView.of(view.shape)
        )
        plan = _plan(view, result, walk.dtypes, walk.quantization)
    held = channels_second(shape) if planar else shape
    return Fused(
        plan, view.offset * ITEMSIZE[dtype], held, dtype, walk.dtypes[-1], quantization=walk.quantization
    )


def fuse_pixels(chain: Chain, pixels: Pixels, batch: int) -> Fused | None:
    """The kernel from a `uint8` frame to the MLA, if the chain's tensor is an image."""
    floats = fuse_input(chain, batch, False)
    op, shape = floats.plan.op, floats.shape
    is_image = len(shape) >= 3 and math.prod(shape[:-3]) == 1 and shape[-1] <= 4
    if not is_image or floats.plan.input != TensorSpec(shape, "float32") or floats.dtype != "float32":
        return None
    pixel_op = (
        ops.PixelQuant(op.multiplier, op.zero_point, op.rounding, pixels)
        if isinstance(op, ops.Quantizing)
        else ops.PixelCast(pixels)
    )
    with located(f"input {brief_repr(chain.tensor.name)}"):
        plan = check_inference(
            pixel_op, with_frame_channels(TensorSpec(shape, "uint8"), pixels), floats.plan.output
        )
    return replace(floats, plan=plan, shape=plan.input.shape, dtype="uint8")


def fuse_output(chain: Chain, batch: int, nchw: bool) -> Fused:
    """The kernel from the MLA to a tensor."""
    if not chain.plugins:  # then the node's own size may be that of padded rows
        for rows, nbytes in _padded_rows(chain, batch):
            if nbytes * batch == chain.piece.node.size and chain.source_type:
                return _from_view(chain, rows, chain.source_type.dtype, rows.shape, batch, nchw)
    dtype, shape = _source(chain, chain.piece.node, batch)
    return _from_view(chain, DenseView.of(shape), dtype, shape, batch, nchw)


def fuse_padded_output(chain: Chain, batch: int, nchw: bool) -> tuple[Fused, int] | None:
    """The same from a typed MLA output whose rows are padded to 16 bytes, and the size of a sample then."""
    for rows, nbytes in _padded_rows(chain, batch):
        assert chain.source_type is not None
        # A stated type that the chain does not bear out, or a view that strides cannot express, gives none.
        with contextlib.suppress(AdmissionError):
            dtype, shape = _source(chain, chain.piece.node, batch)
            if dtype == chain.source_type.dtype and math.prod(shape) == math.prod(rows.shape):
                return _from_view(chain, rows, dtype, shape, batch, nchw), nbytes
    return None


def _padded_rows(chain: Chain, batch: int) -> Iterator[tuple[DenseView, int]]:
    """One sample of a typed MLA output with padded rows, and its bytes. Its shape may count the batch."""
    stated, tiled = chain.source_type, any(plugin.kind == "detessellate" for plugin in chain.plugins)
    if stated is None or not stated.shape or not chain.piece.is_whole or tiled:
        return
    size, (*outer, row) = ITEMSIZE[stated.dtype], stated.shape
    pitch = round_up(row * size)
    readings = [outer, [1, *outer[1:]]] if batch > 1 and outer[:1] == [batch] else [outer]
    for leading in readings if pitch != row * size else ():
        if chain.piece.node.size in (math.prod(leading) * nbytes * batch for nbytes in (row * size, pitch)):
            yield DenseView.of_rows((*leading, row), pitch // size), math.prod(leading) * pitch


def _from_view(chain: Chain, source: DenseView, dtype: str, shape: Shape, batch: int, nchw: bool) -> Fused:
    walk = _walked(chain.plugins, _Walk(source, shape, (dtype,)), batch)
    with located(chain.plugins[-1] if chain.plugins else chain.tensor.name):
        if walk.tiles:
            raise _unfusable("a tensor is tiled on its way from the MLA")
        view, planar = walk.view, nchw and len(walk.shape) in (4, 5)
        if isinstance(view, DenseView):
            view = view.reshaped(walk.shape) or view
        result = DenseView.of(walk.shape, planar).reshaped(view.shape)
        if result is None:
            raise not_a_view(view.shape, walk.shape)
        plan, raw = _plan(view, result, walk.dtypes, walk.quantization), _plan(view, result, (dtype,), None)
    offset = view.offset * ITEMSIZE[dtype] if isinstance(view, DenseView) else 0
    no_selection = None
    if plan.output.dtype != "float32" and walk.dtypes != ("bfloat16",):
        no_selection = "it is not decoded to FP32; use decode and NumPy"
    elif plan.output.shape[-1:] != walk.shape[-1:] or not 0 < max(walk.shape, default=0) < 2**31:
        no_selection = "a reshape regroups its channels; use decode and NumPy"
    held = channels_second(walk.shape) if planar else walk.shape
    return Fused(
        plan, offset, held, walk.dtypes[-1], dtype, raw, no_selection, walk.shape[:-1], walk.quantization
    )


def _unfusable(what: str) -> AdmissionError:
    return AdmissionError(
        f"{what}, which no one kernel does. Compile the model with that step on the MLA or the A65."
    )


def _source(chain: Chain, node: Node, batch: int) -> tuple[str, Shape]:
    """The dtype and shape with which a chain begins. With no type anywhere, the sizes imply an integer."""
    plugins, stated = chain.plugins, chain.source_type or chain.result_type
    if not plugins:
        with located(f"the stated type of {brief_repr(node.name)}"):
            return (
                (stated.dtype, _one_sample(stated.shape, stated.dtype, node, batch))
                if stated
                else ("int8", (node.size // batch,))
            )
    first, shape = plugins[0], plugins[0].transform.shape
    assert shape is not None
    typed = next((plugin.transform for plugin in plugins if plugin.transform.output_dtype), None)
    if typed and first.kind == "detessellate":
        return typed.input_dtype or "", shape  # the walk replaces this view
    width = node.size // (math.prod(shape) * (1 if shape[:1] == (batch,) else batch))
    if typed:
        half = (
            chain.source_type
            and "float" in chain.source_type.dtype
            and width == 2
            and chain.source_type.dtype
        )
        dtype = typed.input_dtype or half or "float32"
    else:
        dtype = stated.dtype if stated and ITEMSIZE[stated.dtype] == width else _INTEGERS.get(width, "int8")
    with located(first):
        return dtype, _one_sample(shape, dtype, node, batch)


def _one_sample(shape: Shape, dtype: str, node: Node, batch: int) -> Shape:
    """The shape of one sample of a dense node. Its size tells whether `shape` already counts the batch."""
    size = math.prod(shape) * ITEMSIZE[dtype]
    if shape[:1] == (batch,) and node.size == size:
        return (1, *shape[1:])
    samples = f"{batch} samples of " if batch > 1 else ""
    check_size(node, size * batch, f"{samples}{dtype}{list(shape)} would take")
    return shape


def _walked(plugins: tuple[Plugin, ...], walk: _Walk, batch: int) -> _Walk:
    for position, plugin in enumerate(plugins):
        with located(plugin):
            if walk.tiles or (plugin.kind == "detessellate" and position):
                raise _unfusable("it has tiles between two other transforms")
            walk = _step(walk, plugin, batch)
    return walk


def _step(walk: _Walk, plugin: Plugin, batch: int) -> _Walk:
    step, dtype, source, result = plugin.transform, walk.dtypes[-1], plugin.inputs[0], plugin.outputs[0]
    assert step.shape is not None
    if (step.input_dtype or dtype) != dtype or (step.kind == "quantize" and dtype == "int8"):
        raise AdmissionError(
            f"it takes {step.input_dtype or 'floats'}, but gets {dtype}. Use the compiler's own manifest."
        )
    if step.kind == "detessellate":
        shape = _one_sample(step.shape, dtype, result, batch)
        whole, layout = _tiles(step, shape, source, batch)
        return replace(walk, view=TiledView(whole, layout, (0,) * len(whole), whole), shape=shape)
    shape = _one_sample(step.shape, dtype, source, batch)
    if step.kind == "tessellate":
        return replace(walk, shape=shape, tiles=_tiles(step, shape, result, batch))
    if step.begin is not None and step.end is not None:
        end = step.end
        if shape != step.shape:  # the slice counts the batch, and must keep all of it
            end = (end[0] - batch + 1, *end[1:])
        box = tuple(stop - start for start, stop in zip(step.begin, end, strict=True))
        if min(box, default=1) < 1:
            raise _unfusable("it slices across the batch")
        _one_sample(box, dtype, replace(result, size=result.size // batch), 1)
        return replace(walk, view=walk.view.sliced(shape, step.begin, end), shape=box)
    if step.new_shape is not None:
        check_size(result, source.size, "a reshape's input has")
        return replace(walk, shape=_one_sample(step.new_shape, dtype, result, batch))
    assert step.output_dtype is not None
    _one_sample(step.shape, step.output_dtype, result, batch)
    quantization = walk.quantization if step.kind == "cast" else step
    return replace(walk, shape=shape, dtypes=(*walk.dtypes, step.output_dtype), quantization=quantization)


def _tiles(step: Transform, shape: Shape, node: Node, batch: int) -> tuple[Shape, TiledLayout]:
    """The tiled tensor's shape and layout, held to its node's size."""
    assert step.tile_shape is not None and step.channels is not None
    tile = step.tile_shape
    readings = [((1,) * (len(tile) - len(shape)) + shape, tile)]
    if len(shape) == 2 and len(tile) <= 3:  # not (N, C) but (H, W), with one channel
        readings.append(((*shape, 1), (*tile, 1)[:3]))
    specs = [
        TensorSpec(
            whole,
            step.input_dtype,
            MlaCBlocked(tile) if step.channels == "blocked" else MlaTiled(tile, None, step.channels),
        )
        for whole, tile in readings
    ]
    spec = next((spec for spec in specs if spec.nbytes * batch == node.size), specs[0])
    check_size(node, spec.nbytes * batch, f"{spec} would take")
    assert isinstance(spec.layout, TiledLayout)
    return spec.shape, spec.layout


def _plan(
    source: DenseView | TiledView,
    result: DenseView | TensorSpec,
    dtypes: tuple[str, ...],
    step: Transform | None,
) -> Plan:
    # Widening BF16 changes no value, and Dequant's last stage is itself the cast to BF16.
    if len(dtypes) > 2 and dtypes not in (("bfloat16", "float32", "int8"), ("int8", "float32", "bfloat16")):
        raise _unfusable(f"its chain converts {' to '.join(dtypes)}")
    as_bytes = len(dtypes) == 1 and dtypes[0] not in COPY.inputs
    output = result if isinstance(result, TensorSpec) else _dense(result, dtypes[-1], as_bytes)
    if isinstance(source, TiledView):
        input = TensorSpec(source.whole, dtypes[0], source.layout)
        return check_window(operation(input, output, step), input, output, source.origin)
    input = _dense(source, dtypes[0], as_bytes)
    return check_inference(operation(input, output, step), input, output)


def _dense(view: DenseView, dtype: str, as_bytes: bool) -> TensorSpec:
    """A view's spec. A dtype that no kernel copies is copied `as_bytes`, along one more axis."""
    size = ITEMSIZE[dtype]
    axes = [(extent, stride * size) for extent, stride in zip(view.shape, view.strides, strict=True)]
    if as_bytes:
        axes, dtype = [*axes, (size, 1)], "int8"
    if len(axes) > MAX_RANK:
        axes = [axis for axis in axes if axis[0] > 1]
    spec = TensorSpec([extent for extent, _ in axes], dtype)
    usual = DenseView.of(spec.shape).strides
    if all(n == 1 or stride == own * ITEMSIZE[dtype] for (n, stride), own in zip(axes, usual, strict=True)):
        return spec
    return TensorSpec(spec.shape, dtype, Strided([stride for _, stride in axes]))


def operation(input: TensorSpec, output: TensorSpec, step: Transform | None) -> ops.Operation:
    """The one between two specs, with the numbers of `step`."""
    if step is None:
        if input.dtype != output.dtype:
            return ops.CastTess() if output.tiled else ops.DetessCast() if input.tiled else ops.Cast()
        if input.tiled:
            return ops.DetessBlocked() if isinstance(input.layout, MlaCBlocked) else ops.Detess()
        return ops.Tess(0) if output.tiled else ops.Copy()  # without a quantization, no zero point is known
    assert step.factor is not None and step.zero_point is not None
    if step.rounding:
        return (ops.QuantTess if output.tiled else ops.Quant)(step.factor, step.zero_point, step.rounding)
    return (ops.DetessDequant if input.tiled else ops.Dequant)(_reciprocal(step.factor), step.zero_point)


def _reciprocal(divisor: float) -> float:
    """`float32(1) / float32(divisor)`, as in the vendor's runtime. In doubles, one in four differs."""
    bits = FLOAT32.encode(*divisor.as_integer_ratio())
    if not 0 < bits < FLOAT32.infinity:
        raise AdmissionError(
            f"the scale in channel_params is {divisor!r}; as an FP32 it must be finite and above zero. "
            "Use the compiler's own manifest."
        )
    numerator, denominator = FLOAT32.value(bits).as_integer_ratio()
    return FLOAT32.value(FLOAT32.encode(denominator, numerator))
