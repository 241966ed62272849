"""The raw buffers on the MLA's side of a stage."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.contents.packs import Call, StageRecord, Step
from tessrun.errors import BindingError, brief_repr
from tessrun.kernels.buffers import Shape, Span, address_of, allocate_bytes, ffi, raw_storage, squeezed
from tessrun.kernels.tensor import Kernel
from tessrun.specs import TensorSpec

from .dense import dense_heads

_INT8, _BYTES = np.dtype(np.int8), ffi.typeof("char[]")


class Form(NamedTuple):
    """What a buffer may be."""

    sizes: Sequence[int]
    role: str  # its name in errors
    is_untiled: Callable[[Shape], bool] | None = None


def writable(buffer: Any, form: Form) -> Span:
    """One of the MLA's inputs."""
    if type(buffer) is np.ndarray and buffer.dtype is _INT8 and buffer.shape == form.sizes:
        try:  # what `pre` returned needs no closer look
            return ffi.from_buffer(_BYTES, buffer, True), len(buffer)
        except (ValueError, BufferError):
            pass  # strided or read-only, which is explained below
    return _exact(buffer, form, True)


def _exact(buffer: Any, form: Form, writes: bool) -> Span:
    sizes, role, is_untiled = form
    span = raw_storage(buffer, role, writes, is_untiled)
    if span[1] not in sizes:
        allowed = " or ".join(map(str, dict.fromkeys(sizes)))
        way_out = (
            "Size it from mla_input_bytes, or pass that much of a larger buffer."
            if writes
            else "Pass what this very model's MLA wrote, not decoded, cut or padded."
        )
        raise BindingError(f"{role} holds {span[1]} bytes; it must hold exactly {allowed}. {way_out}")
    return span


class MlaOutputs:
    """Finds the heads in what the MLA gave: its own buffers, one buffer for each head, or dense heads."""

    def __init__(self, stage: StageRecord, kernels: Mapping[str, Kernel]) -> None:
        self.batch = stage.batch
        self._whole, self._by_head = stage.post, stage.post_by_head
        self._has_bf16 = any(head.tensor.mla_dtype == "bfloat16" for head in stage.outputs)
        self._raw = [(head.tensor.shape, kernels[head.raw_kernel]) for head in stage.outputs]
        # By the number of buffers given.
        self._forms = {
            len(call.input_bytes): (
                [self._form(f"MLA output {index}", (call, index)) for index in range(len(call.input_bytes))],
                call,
            )
            for call in (self._by_head, self._whole)
        }
        self._lone_forms = [
            self._form("the MLA's output", (self._whole, whole.input), (self._by_head, own.input))
            for whole, own in zip(self._whole.steps, self._by_head.steps, strict=True)
        ]
        self._dense = dense_heads(stage.outputs, [kernel for _, kernel in self._raw], self._whole)
        self._has_two_orders = self._dense_sizes_mislead()

    def take(self, buffers: Sequence[Any]) -> tuple[list[Span], Call]:
        """Check all of the MLA's output, and say which form of the call it is for."""
        if self._has_two_orders and (arrays := self._dense_by_shape(buffers)):
            return self._padded(arrays), self._whole
        try:
            if len(buffers) not in self._forms:
                raise self._wrong_count(len(buffers))
            forms, call = self._forms[len(buffers)]
            return list(map(self._readable, buffers, forms)), call
        except BindingError as error:
            if not self._dense or self._has_two_orders:
                raise
            if arrays := self._dense_arrays(buffers):
                return self._padded(arrays), self._whole
            sizes = brief_repr([head.nbytes for head in self._dense])
            raise BindingError(
                f"{error} Or pass all the heads dense, in the model's order, with {sizes} bytes."
            ) from None

    def take_one(self, buffers: Sequence[Any], head: int) -> tuple[Span, Step]:
        """The buffer that holds one head, and the step that decodes it. That buffer may also come alone."""
        if len(buffers) == 1:
            try:
                span, own = self._readable(buffers[0], self._lone_forms[head]), self._by_head
            except BindingError:
                if not self._dense or (array := self._dense[head].array(buffers[0])) is None:
                    raise
                return self._padded({head: array})[self._dense[head].buffer], self._whole.steps[head]
            call = own if span[1] == own.input_bytes[own.steps[head].input] * self.batch else self._whole
        else:
            spans, call = self.take(buffers)
            span = spans[call.steps[head].input]
        return span, self.step(call, head, span)

    def step(self, call: Call, head: int, span: Span) -> Step:
        """How to decode a head from the buffer that holds it, whose size says whether its rows are padded."""
        step = call.steps[head]
        return step if span[1] == call.input_bytes[step.input] * self.batch else call.padded_steps[head]

    def _wrong_count(self, count: int) -> BindingError:
        whole, pieces = len(self._whole.input_bytes), len(self._by_head.input_bytes)
        by_head = f", or {pieces}, one for each head" if pieces != whole else ""
        return BindingError(
            f"{count} buffers were given; this model's MLA makes {whole}{by_head}. "
            "Pass each as an argument of its own, as in post(*buffers), and any option by name."
        )

    def _dense_sizes_mislead(self) -> bool:
        """Whether the dense heads have the sizes of the MLA's buffers, and yet are not those."""
        if not self._dense or len(self._dense) not in self._forms:
            return False
        forms, call = self._forms[len(self._dense)]
        fit = all(head.nbytes in form.sizes for head, form in zip(self._dense, forms, strict=True))
        return fit and any(step.input != step.output for step in call.steps)

    def _dense_arrays(self, buffers: Sequence[Any]) -> dict[int, Array]:
        """Every head by its index, or none if these are not the dense heads."""
        found = enumerate(head.array(each) for head, each in zip(self._dense, buffers, strict=False))
        arrays = {index: array for index, array in found if array is not None}
        return arrays if len(arrays) == len(buffers) == len(self._dense) else {}

    def _dense_by_shape(self, buffers: Sequence[Any]) -> dict[int, Array]:
        """The same where sizes do not tell. Flat buffers are the MLA's own."""
        if all(type(each) is bytes or getattr(each, "ndim", 0) == 1 for each in buffers):
            return {}
        arrays, steps = self._dense_arrays(buffers), self._forms[len(self._dense)][1].steps
        shapes = {index: squeezed(array.shape) for index, array in arrays.items() if array.ndim > 1}
        if not shapes or any(
            len(shapes.get(step.input, ())) > 1 and shapes[step.input] not in head.shapes
            for head, step in zip(self._dense, steps, strict=True)
        ):
            return arrays if shapes else {}
        order = [step.output for step in sorted(steps, key=lambda step: step.input)]
        raise BindingError(
            "these arrays fit the heads in the model's order and in the MLA's, and the two differ. Flatten "
            f"each with reshape(-1), and pass them in the MLA's order, which is the heads {order}."
        )

    def _padded(self, arrays: Mapping[int, Array]) -> list[Span]:
        """The MLA's own buffers, with these dense heads in them."""
        buffers = [np.zeros(size * self.batch, np.int8) for size in self._whole.input_bytes]
        for index, array in arrays.items():
            self._dense[index].lay(array, buffers[self._dense[index].buffer])
        return [raw_storage(each, "a head", False) for each in buffers]

    def _form(self, role: str, *inputs: tuple[Call, int]) -> Form:
        """A buffer that may be any of these inputs of these calls."""
        sizes = [
            each[index]
            for call, index in inputs
            for each in (call.input_bytes, call.padded_input_bytes)
            if each
        ]
        call, index = inputs[-1]
        return Form(
            [size * self.batch for size in sizes],
            role,
            functools.partial(_is_untiled, self._raw, call, index),
        )

    def _readable(self, buffer: Any, form: Form) -> Span:
        span = _exact(buffer, form, False)
        if self._has_bf16 and address_of(span[0]) % 2:  # bytes may lie anywhere, but dense BF16 may not
            moved = raw_storage(allocate_bytes(span[1]), form.role, True)
            ffi.memmove(moved[0], *span)
            return moved
        return span


def _is_untiled(raw: list[tuple[list[int], Kernel]], call: Call, index: int, shape: Shape) -> bool:
    """Whether `shape` is what `raw` gives for a head in one input, in another order than the MLA's."""
    from tessrun.specs.places import lies_as

    for step, (held, kernel) in zip(call.steps, raw, strict=True):
        # A head that is held as NCHW may also come with its channels last.
        own = kernel.output.shape
        for spec, form in ((kernel.output, held), (TensorSpec(own, kernel.output.dtype), own)):
            if step.input == index and squeezed(form) == shape and not lies_as(kernel.input, spec):
                return True
    return False
