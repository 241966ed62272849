"""A model pack's boundary as typed records. The C entries and `Pack` both run from their steps.

Sizes and offsets are of one sample. In a batch, a buffer holds its samples in turn.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.frames.placement import MOST_SIDE

from .kernels import Record
from .records import restored, stored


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


class Grid(NamedTuple):
    """A head that covers the model's image."""

    rows: int
    columns: int
    channels: int
    is_flat: bool  # it has no axis of channels, so its last axis is its columns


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

    @property
    def channels(self) -> int:
        return self.tensor.sample_bytes // ITEMSIZE[self.tensor.dtype] // math.prod(self.positions)

    @property
    def dense_bytes(self) -> int:
        """The size of the MLA's values for all its samples, with no tiles and no padding."""
        return math.prod(self.tensor.shape) * ITEMSIZE[self.tensor.mla_dtype]

    @property
    def grid(self) -> Grid | None:
        """Its shape as a map, if it is one."""
        *outer, rows, columns = 1, 1, *self.positions
        if self.no_selection or math.prod(outer) > 1:
            return None
        is_flat = rows == 1 < min(columns, self.channels)
        grid = Grid(columns, self.channels, 1, True) if is_flat else Grid(rows, columns, self.channels, False)
        return grid if 1 < max(grid[:2]) <= MOST_SIDE else None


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
    nchw_outputs: bool


class StageRecord(NamedTuple):
    """The boundary of one MLA plugin."""

    name: str
    batch: int
    mla_inputs: list[int]
    mla_input_names: list[str]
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


MOST_LABELS = 1 << 16


class PackRecord(NamedTuple):
    fingerprint: str
    stages: list[StageRecord]
    types_digest: str
    map_bytes: int | None = None  # the workspace of each part of `labels` and `to_frame`, if it has those

    @property
    def stages_by_heads(self) -> list[StageRecord]:
        """In the order in which C numbers their heads: the model's own outputs come first."""
        return self.stages[::-1]

    @property
    def raw_kernels(self) -> set[str]:
        """Those that only untile a head which another decodes."""
        forms = [x for stage in self.stages for head in stage.outputs for x in (head, head.padded) if x]
        return {form.raw_kernel for form in forms if form.raw_kernel != form.kernel}


def pack_record(pack: PackRecord) -> Record:
    """A pack as JSON can hold it."""
    return dict(stored(pack))


def pack_from(record: Record) -> PackRecord:
    """The pack that `pack_record` stored."""
    pack: PackRecord = restored(PackRecord, record)
    return pack
