"""The raw buffers on the MLA's side of a stage."""

from collections.abc import Sequence
from typing import Any

from ..buffers import Pointer, Span, address_of, allocate_bytes, ffi, raw_storage
from ..errors import BindingError
from ..records import Record

Form = tuple[Sequence[int], str]  # the sizes that a buffer may have, and its name in errors


def writable(buffer: Any, form: Form) -> Span:
    """One of the MLA's inputs."""
    return _exact(buffer, form, True)


def _exact(buffer: Any, form: Form, writes: bool) -> Span:
    sizes, role = form
    span = raw_storage(buffer, role, writes)
    if span[1] not in sizes:
        allowed = " or ".join(map(str, dict.fromkeys(sizes)))
        raise BindingError(
            f"{role} holds {span[1]} bytes; it must hold exactly {allowed}. "
            "Pass what this very model's MLA wrote, not decoded, cut or padded."
        )
    return span


class MlaOutputs:
    """Finds the heads in what the MLA gave: its own buffers, or one buffer for each head.

    Sizes and offsets in the record are of one sample. In a batch, a buffer holds its samples in turn.
    """

    def __init__(self, stage: Record) -> None:
        self.batch: int = stage["batch"]
        self._whole: list[int] = stage["mla_outputs"]
        self._pieces: list[Record] = stage["pieces"]
        self._has_bf16 = any(head["mla_dtype"] == "bfloat16" for head in stage["outputs"])
        # By the number of buffers given.
        self._forms = {
            len(sizes): [((size * self.batch,), f"MLA output {index}") for index, size in enumerate(sizes)]
            for sizes in ([piece["bytes"] for piece in self._pieces], self._whole)
        }

    def take(self, buffers: Sequence[Any]) -> list[Span]:
        """Check all of the MLA's output."""
        form = self._forms.get(len(buffers))
        if form is None:
            by_head = f", or {len(self._pieces)}, one for each head" * (len(self._forms) > 1)
            raise BindingError(
                f"{len(buffers)} buffers were given; this model's MLA makes {len(self._whole)}{by_head}. "
                "Pass each as an argument of its own, as in post(*buffers)."
            )
        return list(map(self._readable, buffers, form))

    def find(self, spans: Sequence[Span], piece: int) -> tuple[Pointer, int]:
        """Where one head's first sample is in the spans from `take`, and the step to its next sample."""
        record = self._pieces[piece]
        if len(spans) == len(self._whole):
            return spans[record["buffer"]][0] + record["offset"], self._whole[record["buffer"]]
        return spans[piece][0], record["bytes"]

    def take_one(self, buffers: Sequence[Any], piece: int) -> tuple[list[Span], Pointer, int]:
        """Both of the above for one head, which may also come alone or in the one buffer that holds it."""
        if len(buffers) != 1:
            spans = self.take(buffers)
            return spans, *self.find(spans, piece)
        record = self._pieces[piece]
        whole, own = self._whole[record["buffer"]], record["bytes"]
        span = self._readable(buffers[0], ((whole * self.batch, own * self.batch), "the MLA's output"))
        if span[1] == own * self.batch:
            return [span], span[0], own
        return [span], span[0] + record["offset"], whole

    def _readable(self, buffer: Any, form: Form) -> Span:
        span = _exact(buffer, form, False)
        if self._has_bf16 and address_of(span[0]) % 2:  # bytes may lie anywhere, but dense BF16 may not
            moved = raw_storage(allocate_bytes(span[1]), form[1], True)
            ffi.memmove(moved[0], *span)
            return moved
        return span
