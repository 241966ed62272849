"""The heads as the vendor's PCIe route gives them: dense, unpadded, and in the model's order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.arrays.views import Array, as_array, element_type
from tessrun.contents.packs import Call, HeadRecord, Step
from tessrun.errors import BindingError
from tessrun.kernels.buffers import squeezed
from tessrun.kernels.tensor import Kernel
from tessrun.specs.layouts import dense_strides


class DenseHead:
    """One head of a pack without tiles. `raw` is its raw kernel, and `step` its part of `call`."""

    def __init__(self, head: HeadRecord, raw: Kernel, call: Call, step: Step) -> None:
        self.nbytes, self._dtype, self._spec = head.dense_bytes, head.tensor.mla_dtype, raw.input
        self.buffer, self._offset = step.input, step.input_offset
        self._batch, self._sample_bytes = call.batch, call.input_bytes[step.input]
        own, held = squeezed((call.batch, *raw.input.shape)), squeezed(head.tensor.shape)
        # What `raw` gives as NCHW has another order, even where it has the same shape.
        self.shapes = {own, held} if raw.output.layout is None else {own} - {held}

    def array(self, buffer: Any) -> Array | None:
        """A buffer as an array, if it is this head: in its shape and dtype, or flat."""
        try:
            array = np.asarray(as_array(buffer, "a head", writes=False))
        except BindingError:
            return None
        shape, dtype = squeezed(array.shape), element_type(array)
        is_typed = dtype.removeprefix("u") == self._dtype
        is_flat = len(shape) <= 1 and (is_typed or dtype in ("int8", "uint8"))
        return (
            array
            if array.nbytes == self.nbytes and (is_flat or (is_typed and shape in self.shapes))
            else None
        )

    def lay(self, array: Array, storage: Array) -> None:
        """Copy it to where the MLA would have written it, in that one of the MLA's buffers."""
        shape, bits = (self._batch, *self._spec.shape), f"i{ITEMSIZE[self._dtype]}"
        strides = self._sample_bytes, *dense_strides(self._spec)
        place = np.ndarray(shape, bits, storage, self._offset, strides)
        place[...] = np.ascontiguousarray(array).reshape(-1).view(bits).reshape(shape)


def dense_heads(heads: Sequence[HeadRecord], raw: Sequence[Kernel], call: Call) -> list[DenseHead]:
    """One for each head, or none for a pack that the route does not take."""
    if any(x.input.tiled for x in raw) or {x.tensor.mla_dtype for x in heads} - {"int8", "bfloat16"}:
        return []
    return [DenseHead(head, x, call, step) for head, x, step in zip(heads, raw, call.steps, strict=True)]
