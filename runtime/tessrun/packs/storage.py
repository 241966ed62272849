"""The raw buffers on the MLA's side of a stage."""

from collections.abc import Sequence
from typing import Any

from ..buffers import Pointer, address_of, allocate_bytes, ffi, raw_storage
from ..errors import BindingError
from ..records import Record
from .calls import Span


def exact(buffer: Any, sizes: Sequence[int], role: str, writes: bool = False) -> Span:
    """A raw buffer that has exactly one of the sizes."""
    pointer, nbytes = raw_storage(buffer, role, writes)
    if nbytes not in sizes:
        allowed = " or ".join(map(str, dict.fromkeys(sizes)))
        raise BindingError(
            f"{role} holds {nbytes} bytes; it must hold exactly {allowed}. "
            "Pass the MLA's raw bytes for this very model, not decoded, cut or padded."
        )
    if not writes and address_of(pointer) % 2:  # bytes may lie anywhere, but dense BF16 may not
        moved, _ = raw_storage(allocate_bytes(nbytes), role, True)
        ffi.memmove(moved, pointer, nbytes)
        pointer = moved
    return Span(pointer, nbytes, role)


class MlaOutputs:
    """Finds the heads in what the MLA gave: its own buffers, or one buffer for each head.

    Sizes and offsets in the record are of one sample. In a batch, a buffer holds its samples in turn.
    """

    def __init__(self, stage: Record) -> None:
        self.batch: int = stage["batch"]
        self._whole: list[int] = stage["mla_outputs"]
        self._pieces: list[Record] = stage["pieces"]

    def take(self, buffers: Sequence[Any]) -> list[Span]:
        """Check all of the MLA's output."""
        sizes = (
            self._whole if len(buffers) == len(self._whole) else [piece["bytes"] for piece in self._pieces]
        )
        if len(buffers) != len(sizes):
            by_head = f", or {len(sizes)}, one for each head" * (len(sizes) != len(self._whole))
            raise BindingError(
                f"{len(buffers)} buffers were given; this model's MLA makes {len(self._whole)}{by_head}. "
                "Pass each as an argument of its own, as in post(*buffers)."
            )
        return [
            exact(buffer, (size * self.batch,), f"MLA output {index}")
            for index, (buffer, size) in enumerate(zip(buffers, sizes, strict=True))
        ]

    def find(self, spans: Sequence[Span], piece: int) -> tuple[Pointer, int]:
        """Where one head's first sample is in the spans from `take`, and the step to its next sample."""
        record = self._pieces[piece]
        if len(spans) == len(self._whole):
            return spans[record["buffer"]].pointer + record["offset"], self._whole[record["buffer"]]
        return spans[piece].pointer, record["bytes"]

    def take_one(self, buffers: Sequence[Any], piece: int) -> tuple[list[Span], Pointer, int]:
        """Both of the above for one head, which may also come alone or in the one buffer that holds it."""
        if len(buffers) != 1:
            spans = self.take(buffers)
            return spans, *self.find(spans, piece)
        record = self._pieces[piece]
        whole, own = self._whole[record["buffer"]], record["bytes"]
        span = exact(buffers[0], (whole * self.batch, own * self.batch), "the MLA's output")
        if span.nbytes == own * self.batch:
            return [span], span.pointer, own
        return [span], span.pointer + record["offset"], whole
