"""Plan a chain the other way round, so that a workstation can stand in for the MLA."""

from dataclasses import replace

from tessgen.planning import operations as ops
from tessgen.planning.admission import check_inference
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs import Strided, TensorSpec
from tessrun.specs.layouts import dense_strides

from .fusion import Fused, operation


def decoding(fused: Fused) -> Plan:
    """From the MLA's input to the model's. FP16 comes back as FP32, since no kernel writes it."""
    source, result = fused.plan.output, fused.plan.input
    if fused.dtype == "float16" and source.dtype == "int8" != result.dtype:
        result = TensorSpec(result.shape, "float32", Strided([2 * each for each in dense_strides(result)]))
    return _inverse(fused, source, result)


def encoding(fused: Fused) -> tuple[Plan, int, Plan | None]:
    """From a head to the MLA's values, and the byte at which those begin. Then the plan that tiles them.

    Tiles are made from a whole dense tensor, of which several heads may each be a slice.
    """
    tiles, tensor = fused.plan.input, fused.plan.output
    if not tiles.tiled:
        return _inverse(fused, tensor, tiles), fused.offset, None
    whole = TensorSpec(tiles.shape, tiles.dtype)
    strides = dense_strides(whole)
    box = TensorSpec(tensor.shape, tiles.dtype, Strided(strides)) if fused.plan.is_slice else whole
    converting = _inverse(fused, tensor, box)
    start = sum(at * stride for at, stride in zip(fused.plan.origin, strides, strict=True))
    pad = converting.parameters.zero_point if ITEMSIZE[tiles.dtype] == 1 else None
    return converting, start, check_inference(ops.Tess(pad), whole, tiles)


def _inverse(fused: Fused, source: TensorSpec, result: TensorSpec) -> Plan:
    step = fused.quantization
    if step is not None:
        step = replace(step, rounding=None if step.rounding else "nearest_even")
    return check_inference(operation(source, result, step), source, result)
