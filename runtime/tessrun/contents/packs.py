"""A model pack's boundary as typed records. The C entries and `Pack` both run from their steps.

Sizes and offsets are of one sample. In a batch, a buffer holds its samples in turn.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .kernels import Record

# Keys that are left out where they are None.
_OPTIONAL = (
    "multiplier",
    "scale",
    "zero_point",
    "entries",
    "padded",
    "padded_bytes",
    "fills",
    "workspace_bytes",
    "reverse",
)


class Step(NamedTuple):
    """One kernel of a call: which of the call's buffers it reads and writes, and where in them."""

    kernel: str
    input: int
    input_offset: int
    output: int
    output_offset: int


class Fill(NamedTuple):
    """Bytes of an MLA input that no kernel writes, and that get zeros."""

    output: int
    output_offset: int
    bytes: int


class Call(NamedTuple):
    """One form of `pre` or `post`."""

    steps: list[Step]
    input_bytes: list[int]
    output_bytes: list[int]
    batch: int
    mla_is_input: bool
    fills: Sequence[Fill] = ()
    # Where an input may also come with padded rows: the sizes and the steps then, for all inputs and steps.
    padded_input_bytes: Sequence[int] = ()
    padded_steps: Sequence[Step] = ()


class TensorRecord(NamedTuple):
    """A tensor on the model's side. `shape` counts the batch."""

    name: str
    shape: list[int]
    dtype: str
    mla_dtype: str
    multiplier: float | None
    scale: float | None
    zero_point: int | None
    plugin: str | None  # the compiled plugin beyond the tensor; None at the model's own edge
    sample_bytes: int

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest value that the MLA's side can stand for."""
        if self.zero_point is None:
            if "int" not in self.mla_dtype:
                return -math.inf, math.inf
            limits = np.iinfo(self.mla_dtype)
            return int(limits.min), int(limits.max)
        with np.errstate(all="ignore"):
            steps = np.array([-128, 127], np.float32) - np.float32(self.zero_point)
            ends = steps * np.float32(self.scale) if self.scale else steps / np.float32(self.multiplier or 1)
        return float(ends[0]), float(ends[1])


class PaddedHead(NamedTuple):
    """How a head is decoded if the rows of its piece are padded."""

    kernel: str
    raw_kernel: str
    offset: int


class HeadRecord(NamedTuple):
    """An output, and how it is decoded."""

    tensor: TensorRecord
    kernel: str
    raw_kernel: str
    no_selection: str | None  # why nothing can be selected from it
    positions: list[int]  # its shape without the channels
    piece: int
    offset: int  # from the start of its piece to its kernel's input
    padded: PaddedHead | None = None


class PieceRecord(NamedTuple):
    """The part of an MLA output that holds one head, or several that are sliced from it."""

    buffer: int
    offset: int
    bytes: int
    padded_bytes: int | None = (
        None  # its other size, with each row padded to 16 bytes; only for a whole buffer
    )


class Encoding(NamedTuple):
    """How a head becomes the MLA's bytes again."""

    kernel: str  # to the MLA's values, in their piece or in the dense tensor that `tiler` reads
    offset: int  # of those values there
    tiler: str | None


class ReverseRecord(NamedTuple):
    """A stage the other way round."""

    inputs: list[TensorRecord]  # as `decode_inputs` gives them
    decoding: list[Step]
    encoding: list[Encoding]  # for each head


class StageRecord(NamedTuple):
    """The boundary of one MLA plugin."""

    name: str
    batch: int
    mla_inputs: list[int]
    mla_outputs: list[int]
    pieces: list[PieceRecord]
    inputs: list[TensorRecord]
    steps: list[Step]  # of `pre`
    outputs: list[HeadRecord]
    entries: str | None = None  # what the names of its C entries begin with, if it has any
    fills: list[Fill] | None = None
    workspace_bytes: int | None = None  # for each part of `pre_scenes`, if it has that entry
    reverse: ReverseRecord | None = None

    @property
    def pre(self) -> Call:
        sizes = [tensor.sample_bytes for tensor in self.inputs]
        return Call(self.steps, sizes, self.mla_inputs, self.batch, False, self.fills or ())

    @property
    def post(self) -> Call:
        """From the MLA's own buffers."""
        return self._post([(piece.buffer, piece.offset) for piece in self.pieces], self.mla_outputs)

    @property
    def post_by_head(self) -> Call:
        """From one buffer for each piece."""
        starts = [(index, 0) for index in range(len(self.pieces))]
        return self._post(starts, [piece.bytes for piece in self.pieces])

    def _post(self, starts: list[tuple[int, int]], input_bytes: list[int]) -> Call:
        """`starts` holds the buffer and the offset of each piece."""
        steps, padded_steps, padded_bytes = [], [], list(input_bytes)
        for index, head in enumerate(self.outputs):
            (buffer, offset), padded = starts[head.piece], head.padded or head
            steps.append(Step(head.kernel, buffer, offset + head.offset, index, 0))
            padded_steps.append(Step(padded.kernel, buffer, offset + padded.offset, index, 0))
        for (buffer, _), piece in zip(starts, self.pieces, strict=True):
            padded_bytes[buffer] = piece.padded_bytes or padded_bytes[buffer]
        call = Call(steps, input_bytes, [head.tensor.sample_bytes for head in self.outputs], self.batch, True)
        if padded_bytes == input_bytes:
            return call
        return call._replace(padded_input_bytes=padded_bytes, padded_steps=padded_steps)


class PackRecord(NamedTuple):
    fingerprint: str
    stages: list[StageRecord]
    types_digest: str | None = None  # absent from the packages of 0.1.0, which read no stated types

    @property
    def stages_by_heads(self) -> list[StageRecord]:
        """In the order in which C numbers their heads: the model's own outputs come first."""
        return self.stages[::-1]

    @property
    def raw_kernels(self) -> set[str]:
        """Those that only untile a head which another decodes."""
        forms = [x for stage in self.stages for head in stage.outputs for x in (head, head.padded) if x]
        return {form.raw_kernel for form in forms if form.raw_kernel != form.kernel}

    @property
    def format(self) -> int:
        """That of its package. A runtime that reads only format 1 knows no fills and no reverse, and in a
        batch it neither takes frames nor selects."""
        batched = [stage for stage in self.stages if stage.batch > 1]
        takes_frames = any(tensor.dtype == "uint8" for stage in batched for tensor in stage.inputs)
        selects = any(head.no_selection is None for stage in batched for head in stage.outputs)
        return (
            2 if takes_frames or selects or any(stage.fills or stage.reverse for stage in self.stages) else 1
        )


_STEP_KEYS = ("kernel", "input", "input_offset", "buffer", "offset")


def pack_record(pack: PackRecord) -> Record:
    """A pack as JSON can hold it."""
    stages = [
        _given(stage._asdict())
        | {
            "pieces": [_given(piece._asdict()) for piece in stage.pieces],
            "inputs": [_given(tensor._asdict()) for tensor in stage.inputs],
            "steps": [dict(zip(_STEP_KEYS, step, strict=True)) for step in stage.steps],
            "outputs": [_flat(head) for head in stage.outputs],
        }
        | ({"reverse": _reverse_record(stage.reverse)} if stage.reverse else {})
        for stage in pack.stages
    ]
    return {"fingerprint": pack.fingerprint, "types_digest": pack.types_digest, "stages": stages}


def _reverse_record(reverse: ReverseRecord) -> Record:
    return {key: [_given(each._asdict()) for each in listed] for key, listed in reverse._asdict().items()}


def _flat(head: HeadRecord) -> Record:
    fields = head._asdict()
    return _given(fields.pop("tensor")._asdict()) | _given(fields)


def _given(fields: Record) -> Record:
    return {key: value for key, value in fields.items() if value is not None or key not in _OPTIONAL}


def pack_from(record: Record) -> PackRecord:
    """The pack that `pack_record` stored. Keys that a later release may have added are passed over."""
    stages = []
    for stage in record["stages"]:
        typed = stage | {
            "pieces": [PieceRecord(*_values(piece, PieceRecord._fields)) for piece in stage["pieces"]],
            "inputs": list(map(_tensor_from, stage["inputs"])),
            "steps": [Step(*_values(step, _STEP_KEYS)) for step in stage["steps"]],
            "outputs": [_head_from(head) for head in stage["outputs"]],
            "fills": [Fill(*fill) for fill in stage.get("fills", ())] or None,
            "reverse": stage.get("reverse") and _reverse_from(stage["reverse"]),
        }
        stages.append(StageRecord(*_values(typed, StageRecord._fields)))
    return PackRecord(record["fingerprint"], stages, record.get("types_digest"))


def _reverse_from(record: Record) -> ReverseRecord:
    return ReverseRecord(
        list(map(_tensor_from, record["inputs"])),
        [Step(*_values(step, Step._fields)) for step in record["decoding"]],
        [Encoding(*_values(each, Encoding._fields)) for each in record["encoding"]],
    )


def _head_from(record: Record) -> HeadRecord:
    head = HeadRecord(_tensor_from(record), *_values(record, HeadRecord._fields[1:]))
    return head._replace(padded=head.padded and PaddedHead(*head.padded))


def _tensor_from(record: Record) -> TensorRecord:
    return TensorRecord(*_values(record, TensorRecord._fields))


def _values(record: Record, keys: tuple[str, ...]) -> list[Any]:
    return [record.get(key) if key in _OPTIONAL else record[key] for key in keys]
