"""A stage the other way round: what the MLA was given, and what it would have written."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.contents.packs import StageRecord
from tessrun.errors import BindingError
from tessrun.kernels.buffers import Span, allocate_bytes, ffi, raw_storage
from tessrun.kernels.tensor import Kernel

from .tensors import Tensor, in_order


class Reverse:
    """It is for tests on a workstation, so it goes kernel by kernel and sample by sample."""

    def __init__(self, stage: StageRecord, kernels: Mapping[str, Kernel]) -> None:
        assert stage.reverse
        self._stage, self._record, self._kernels = stage, stage.reverse, kernels
        self.inputs = [Tensor(tensor, "input", writes=True) for tensor in stage.reverse.inputs]
        self.outputs = tuple(Tensor(head.tensor, "output", writes=False) for head in stage.outputs)
        self.nchw_outputs = stage.reverse.nchw_outputs

    def decode_inputs(self, buffers: Sequence[Any]) -> list[Array]:
        sizes = [size * self._stage.batch for size in self._stage.mla_inputs]
        spans = [raw_storage(each, f"MLA input {index}", False) for index, each in enumerate(buffers)]
        if (given := [nbytes for _, nbytes in spans]) != sizes:
            raise BindingError(
                f"the buffers hold {given} bytes; this model's MLA takes exactly {sizes}. "
                "Pass what pre returned, as in decode_inputs(*buffers)."
            )
        results = [tensor._port.allocate() for tensor in self.inputs]
        reads = [self._samples(span).copy() for span in spans]  # which aligns them
        writes = [self._samples(span) for span in map(Tensor._take, self.inputs, results)]
        for samples in writes:
            samples[:] = 0  # what a slice leaves out
        for step in self._record.decoding:
            for source, result in zip(reads[step.input], writes[step.output], strict=True):
                self._kernels[step.kernel](
                    source[step.input_offset :].data, result[step.output_offset :].data
                )
        return results

    def encode_outputs(self, tensors: tuple[Any, ...]) -> list[Array]:
        spans = list(map(Tensor._take, self.outputs, in_order(self.outputs, tensors, "output")))
        results = [allocate_bytes(size * self._stage.batch) for size in self._stage.mla_outputs]
        for result in results:
            result[:] = 0
        for sample in range(self._stage.batch):
            buffers = [result.reshape(self._stage.batch, -1)[sample] for result in results]
            self._encode([self._samples(span)[sample] for span in spans], buffers)
        return results

    def _encode(self, tensors: list[Array], buffers: list[Array]) -> None:
        """One sample. Values that are in no head stand for zero."""
        pieces = [buffers[each.buffer][each.offset :][: each.bytes] for each in self._stage.pieces]
        dense: dict[tuple[int, str | None], Array] = {}
        for tensor, head, step in zip(tensors, self._stage.outputs, self._record.encoding, strict=True):
            key = head.piece, step.tiler
            if key not in dense:
                dense[key] = allocate_bytes(
                    self._kernels[step.tiler].input.nbytes if step.tiler else pieces[head.piece].size
                )
                dense[key][:] = head.tensor.zero_point if head.tensor.scale else 0
            self._kernels[step.kernel](tensor.data, dense[key][step.offset :].data)
        for (piece, tiler), values in dense.items():
            pieces[piece][:] = self._kernels[tiler](values.data) if tiler else values

    def _samples(self, span: Span) -> Array:
        """A row of bytes for each. The span must outlive them."""
        return np.frombuffer(ffi.buffer(*span), np.uint8).reshape(self._stage.batch, -1)
