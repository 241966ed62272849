"""Lower a pack's boundary: the forms of each of its calls, and the buffers in which each head may come."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.emitting.entries import PACK, Family
from tessgen.planning.plan import Request, widened
from tessrun.contents import Record
from tessrun.contents.kernels import has_format
from tessrun.contents.packs import Call, PackRecord, StageRecord, Step

from . import head


class Job(NamedTuple):
    """One of a stage's calls, with its `_check` and its `_part`."""

    symbol: str
    suffix: str
    forms: dict[str, Call]  # by label. The number of inputs chooses among them
    images: list[Step]  # whose inputs are scenes
    workspace_bytes: int | None

    @property
    def entries(self) -> Family:
        return PACK.only(self.suffix, f"{self.suffix}_check", f"{self.suffix}_part")


class Holder(NamedTuple):
    input: int
    samples: int
    bytes: int
    offset: int
    kernel: int
    row: int | str


@dataclass(frozen=True)
class Holders:
    count: int  # of heads
    forms: list[str]  # the rows hold every head for each of these in turn
    rows: list[Holder]
    labels: list[str]
    kernels: list[tuple[str, str]]  # that decode a head, and that only untile it
    heads: head.Heads | None  # of those that can be selected from

    @property
    def no_row(self) -> int:
        return len(self.heads.labels) if self.heads else 0

    def rows_of(self, number: int) -> list[int]:
        """Those in the table of heads, for each form of one head."""
        return [int(holder.row) for holder in self.rows[number :: self.count]]


def jobs(stage: StageRecord, symbol: str, label: str, kernels: Record) -> list[Job]:
    """Frames of a pixel format are no tensors, so they can only come as scenes."""
    images = [step for step in stage.steps if "scene" in kernels[step.kernel]]
    found = []
    if not any(has_format(kernels[step.kernel]) for step in images):
        found.append(Job(symbol, "_pre", {f"{label}pre": stage.pre}, [], None))
    if images:
        inputs = {step.input for step in images}
        sizes = [0 if index in inputs else size for index, size in enumerate(stage.pre.input_bytes)]
        rest = stage.pre._replace(steps=[x for x in stage.steps if x not in images], input_bytes=sizes)
        room = max(kernels[step.kernel]["scene"]["workspace_bytes"] for step in images)
        found.append(Job(symbol, "_pre_scenes", {f"{label}pre_scenes": rest}, images, room))
    forms = {f"{label}post": stage.post}
    if len(stage.pieces) != len(stage.mla_outputs):
        forms[f"{label}post_by_head"] = stage.post_by_head
    return [*found, Job(symbol, "_post", forms, [], None)]


def holders(pack: PackRecord, requests: Mapping[str, Request], isa: InstructionSet) -> Holders:
    stages = pack.stages_by_heads
    calls = {"the MLA's own buffer": [stage.post for stage in stages]}
    if any(stage.post != stage.post_by_head for stage in stages):
        calls["a buffer of its own"] = [stage.post_by_head for stage in stages]
    if any(stage.post.padded_steps for stage in stages):
        calls |= {f"{form} with padded rows": list(map(_padded, each)) for form, each in calls.items()}
    records = [(stage, record) for stage in stages for record in stage.outputs]
    forms = [(x, stage.batch, record) for stage, record in records for x in (record, record.padded) if x]
    kernels = {form.kernel: form.raw_kernel for form, _, _ in forms}
    readable = {form.kernel: batch for form, batch, record in forms if not record.no_selection}
    numbers, rows = ({name: at for at, name in enumerate(each)} for each in (kernels, readable))
    steps = [(call, step) for each in calls.values() for call in each for step in call.steps]
    return Holders(
        len(records),
        list(calls),
        [
            Holder(x.input, call.batch, call.input_bytes[x.input], x.input_offset, numbers[x.kernel], row)
            for call, x in steps
            for row in [rows.get(x.kernel, "NO_ROW")]
        ],
        [step.kernel for _, step in steps],
        list(kernels.items()),
        head.lower([(x, widened(requests[x].plan), batch) for x, batch in readable.items()], isa)
        if readable
        else None,
    )


def _padded(call: Call) -> Call:
    return (
        call._replace(steps=list(call.padded_steps), input_bytes=list(call.padded_input_bytes))
        if call.padded_steps
        else call
    )
