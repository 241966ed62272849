"""Find each tensor's bytes in a dump of the MLA's buffers, and decode them."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessgen import reference
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import HELD_AS, ITEMSIZE
from tessrun.arrays.views import Array
from tessrun.contents.packs import Call, StageRecord, TensorRecord
from tessrun.errors import BindingError
from tessrun.specs import Strided, TensorSpec
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import C, Tiling

from .errors import differences

_BF16_BITS = 8  # that are significant
_TYPICAL, _ENOUGH = 0.9, 1 << 14  # the share of magnitudes below a typical one, and how many tell that


@dataclass(frozen=True, eq=False)
class Dumped:
    """A tensor as the MLA holds it. Its arrays have an axis of samples, and then the axes of `shape`."""

    record: TensorRecord
    kernel: str
    spec: TensorSpec  # of the MLA's bytes
    origin: tuple[int, ...]  # of the box that a slice keeps
    shape: tuple[int, ...]  # of that box
    dense: tuple[
        TensorSpec, int
    ]  # where the box lies in one sample of the model's tensor, and from which byte
    memory: Array  # the whole dump: all buffers in turn, in a row for each sample
    start: int
    piece: tuple[int, int]  # the start and the size of the stretch that holds it
    is_output: bool

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def tiling(self) -> Tiling | None:
        return Tiling.of(self.spec) if self.spec.tiled else None

    @property
    def channel_axis(self) -> int:
        return 1 + self.tiling.axes[C] if self.tiling else len(self.shape)

    @property
    def scale(self) -> float | None:
        """The value of one step, if it is quantized."""
        return self.record.scale or (1 / self.record.multiplier if self.record.multiplier else None)

    @functools.cached_property
    def codes(self) -> Array:
        box = tuple(slice(at, at + extent) for at, extent in zip(self.origin, self.shape, strict=True))
        return np.stack([_whole(np.array(sample), self.spec)[box] for sample in self.stored])

    @functools.cached_property
    def values(self) -> Array:
        return self.decoded(self.codes)

    @property
    def stored(self) -> Array:
        """The bytes of each sample."""
        return self.memory[:, self.start : self.start + self.spec.nbytes]

    def decoded(self, codes: Array) -> Array:
        if self.scale:
            return (codes.astype(np.float32) - np.float32(self.record.zero_point or 0)) * np.float32(
                self.scale
            )
        return reference.cast(codes) if self.spec.dtype == "bfloat16" else floats(codes)

    def nearest(self, values: Array) -> Array:
        """What it would hold for these values: INT8 rounds and clips them."""
        if not self.scale:
            return values
        return self.decoded(np.clip(np.rint(values / self.scale) + (self.record.zero_point or 0), -128, 127))

    def step(self, expected: Array) -> float:
        """The unit of errors. For floats, it is BF16's step at a typical magnitude, not an outlier's."""
        if self.scale or self.is_exact:
            return self.scale or 1.0
        some = np.abs(expected.reshape(-1)[:: expected.size // _ENOUGH | 1])
        some = some[np.isfinite(some) & (some > 0)]
        typical = float(np.quantile(some, _TYPICAL, method="lower")) if some.size else 1
        return math.ldexp(1, math.frexp(typical)[1] - _BF16_BITS)

    def steps_apart(self, got: Array, expected: Array, step: float | None = None) -> Array:
        """A float that is greater than is typical has the coarser step of its own magnitude."""
        steps: Any = step or self.step(expected)
        if not (self.scale or self.is_exact):
            steps = np.maximum(np.ldexp(np.float32(expected != 0), np.frexp(expected)[1] - _BF16_BITS), steps)
        apart: Array = differences(got, expected) / steps
        return apart

    @property
    def is_exact(self) -> bool:
        """Integers that stand for themselves, such as indices, must be equal."""
        return "int" in self.spec.dtype and not self.scale

    def is_mostly_outside(self, expected: Array) -> bool:
        return bool(self.scale) and self.share_outside(expected) > 0.5

    def share_outside(self, expected: Array) -> float:
        (low, high), half = self.record.range, (self.scale or 0) / 2
        return np.count_nonzero((expected < low - half) | (expected > high + half)) / max(expected.size, 1)


def floats(array: Array) -> Array:
    """FP32, or FP64 where that is needed to hold integers."""
    return array.astype(np.float64 if array.dtype.kind in "iu" and array.itemsize > 2 else np.float32)


def _whole(stored: Array, spec: TensorSpec) -> Array:
    if spec.tiled:
        return reference.untile(stored, spec)
    return np.ndarray(spec.shape, HELD_AS[spec.dtype], stored, strides=dense_strides(spec))


def _sides(plan: Plan, tensor: TensorRecord) -> tuple[TensorSpec, TensorSpec, tuple[int, ...]]:
    """A plan's input, output and origin. One that copies wide elements has a last axis for their bytes."""
    if tensor.mla_dtype in (plan.input.dtype, plan.output.dtype):
        return plan.input, plan.output, plan.origin
    source, result = (
        TensorSpec(each.shape[:-1], tensor.dtype, Strided(dense_strides(each)[:-1]))
        for each in (plan.input, plan.output)
    )
    return source, result, plan.origin[:-1]


def check_outputs(stage: StageRecord, sizes: list[int]) -> Call:
    """Refuse the wrong sizes for the MLA's outputs. Returns the form of `post` that takes them."""
    call = stage.post if len(sizes) == len(stage.mla_outputs) else stage.post_by_head
    if len(sizes) != len(call.input_bytes) or not all(_fits(call, *each) for each in enumerate(sizes)):
        forms = [stage.post.input_bytes, stage.post_by_head.input_bytes]
        raise _wrong_size(stage, sizes, "outputs", forms, [head.tensor for head in stage.outputs])
    return call


def check_inputs(stage: StageRecord, sizes: list[int]) -> None:
    """Refuse the wrong sizes for the MLA's inputs."""
    if sizes != [size * stage.batch for size in stage.mla_inputs]:
        raise _wrong_size(stage, sizes, "inputs", [stage.mla_inputs], stage.inputs)


def of_outputs(stage: StageRecord, plans: Mapping[str, Plan], buffers: Sequence[Array]) -> list[Dumped]:
    """The heads, from the MLA's buffers or from one buffer for each head."""
    sizes = [each.nbytes for each in buffers]
    call = check_outputs(stage, sizes)
    memory, starts = _joined(buffers, stage.batch)
    found = []
    for number, (head, step) in enumerate(zip(stage.outputs, call.steps, strict=True)):
        size, within = stage.pieces[head.piece].bytes, head.offset
        if head.padded and sizes[step.input] != call.input_bytes[step.input] * stage.batch:
            step, size, within = (
                call.padded_steps[number],
                sizes[step.input] // stage.batch,
                head.padded.offset,
            )
        spec, dense, origin = _sides(plans[step.kernel], head.tensor)
        start = starts[step.input] + step.input_offset
        place = origin, dense.shape, (dense, 0), memory, start, (start - within, size)
        found.append(Dumped(head.tensor, head.kernel, spec, *place, is_output=True))
    return found


def of_inputs(stage: StageRecord, plans: Mapping[str, Plan], buffers: Sequence[Array]) -> list[Dumped]:
    """What each kernel of `pre` gave the MLA."""
    check_inputs(stage, [each.nbytes for each in buffers])
    memory, starts = _joined(buffers, stage.batch)
    found = []
    for step in stage.steps:
        dense, spec, origin = _sides(plans[step.kernel], stage.inputs[step.input])
        start = starts[step.output] + step.output_offset
        place = origin, spec.shape, (dense, step.input_offset), memory, start, (start, spec.nbytes)
        found.append(Dumped(stage.inputs[step.input], step.kernel, spec, *place, is_output=False))
    return found


def _fits(call: Call, index: int, nbytes: int) -> bool:
    return any(
        each and nbytes == each[index] * call.batch for each in (call.input_bytes, call.padded_input_bytes)
    )


def _joined(buffers: Sequence[Array], batch: int) -> tuple[Array, list[int]]:
    rows = [np.frombuffer(each.tobytes(), np.uint8).reshape(batch, -1) for each in buffers]
    return np.concatenate(rows, axis=1), [0, *itertools.accumulate(each.shape[1] for each in rows)]


def _wrong_size(
    stage: StageRecord, given: list[int], side: str, forms: list[list[int]], tensors: Sequence[TensorRecord]
) -> BindingError:
    wanted = [[size * stage.batch for size in form] for form in forms]
    other = stage.mla_inputs if side == "outputs" else stage.mla_outputs
    counts = [(math.prod(each.shape), each) for each in tensors]
    if sorted(given) in map(sorted, wanted):
        way_out = "Those are the right sizes in another order. Pass the files in the MLA's order."
    elif sum(given) == sum(other) * stage.batch:
        way_out = f"That is the size of its other side. {'Add' if side == 'outputs' else 'Drop'} --inputs."
    elif sum(given) == sum(count * ITEMSIZE[each.dtype] for count, each in counts):
        way_out = "That is the size of the decoded tensors. Dump the MLA's own bytes."
    elif sum(given) == sum(count * ITEMSIZE[each.mla_dtype] for count, each in counts) != sum(wanted[0]):
        way_out = (
            "That is their size with no padding, so these bytes are not tiled. Dump the MLA's own bytes."
        )
    elif (extra := sum(given) - sum(wanted[0])) > 0:
        way_out = f"That is {extra} too many. Cut off any padding, and check that it is from this pack."
    else:
        way_out = "Check that the dump is whole, and is from this pack."
    by_head = f", or {wanted[-1]} head by head" if wanted[-1] != wanted[0] else ""
    return BindingError(
        f"the dump's buffers hold {given} bytes; the MLA's {side} have {wanted[0]}{by_head}. {way_out}"
    )
