"""The raw buffers on the MLA's side of a stage."""

from collections.abc import Sequence
from typing import Any

from tessrun.contents.packs import StageRecord, Step
from tessrun.errors import BindingError
from tessrun.kernels.buffers import Span, address_of, allocate_bytes, ffi, raw_storage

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
    """Finds the heads in what the MLA gave: its own buffers, or one buffer for each head."""

    def __init__(self, stage: StageRecord) -> None:
        self.batch = stage.batch
        self._whole, self._by_head = stage.post, stage.post_by_head
        self._has_bf16 = any(head.tensor.mla_dtype == "bfloat16" for head in stage.outputs)
        # By the number of buffers given.
        self._forms = {
            len(call.input_bytes): (
                [
                    ((size * self.batch,), f"MLA output {index}")
                    for index, size in enumerate(call.input_bytes)
                ],
                call.steps,
            )
            for call in (self._by_head, self._whole)
        }

    def take(self, buffers: Sequence[Any]) -> tuple[list[Span], list[Step]]:
        """Check all of the MLA's output. The steps say where each head is in it."""
        if len(buffers) not in self._forms:
            whole, pieces = len(self._whole.input_bytes), len(self._by_head.input_bytes)
            by_head = f", or {pieces}, one for each head" if pieces != whole else ""
            raise BindingError(
                f"{len(buffers)} buffers were given; this model's MLA makes {whole}{by_head}. "
                "Pass each as an argument of its own, as in post(*buffers)."
            )
        forms, steps = self._forms[len(buffers)]
        return list(map(self._readable, buffers, forms)), steps

    def take_one(self, buffers: Sequence[Any], head: int) -> tuple[Span, int]:
        """The buffer that holds one head, and the head's offset in it. That buffer may also come alone."""
        if len(buffers) != 1:
            spans, steps = self.take(buffers)
            return spans[steps[head].input], steps[head].input_offset
        in_whole, in_own = self._whole.steps[head], self._by_head.steps[head]
        whole = self._whole.input_bytes[in_whole.input] * self.batch
        own = self._by_head.input_bytes[in_own.input] * self.batch
        span = self._readable(buffers[0], ((whole, own), "the MLA's output"))
        return span, (in_own if span[1] == own else in_whole).input_offset

    def _readable(self, buffer: Any, form: Form) -> Span:
        span = _exact(buffer, form, False)
        if self._has_bf16 and address_of(span[0]) % 2:  # bytes may lie anywhere, but dense BF16 may not
            moved = raw_storage(allocate_bytes(span[1]), form[1], True)
            ffi.memmove(moved[0], *span)
            return moved
        return span
