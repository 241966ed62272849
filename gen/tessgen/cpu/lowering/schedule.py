"""The schedule: all that lowering decided about a kernel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.movers.mover import LONG_RUN, Mover, Steps
from tessgen.cpu.movers.run import Run
from tessgen.cpu.movers.sides import Sides
from tessgen.loops.notes import MoveNote, Note, Notes
from tessgen.planning.describe import counted
from tessgen.planning.plan import Plan
from tessrun.status import Status

from . import nests
from .shortcuts import Shortcuts
from .strides import Strides, named_strides

# Any other mover's function is named as its kind is.
_NAMES = {
    "copy": "copy_runs",
    "run": "move_run",
    "short_run": "move_short_run",
    "shuffle": "shuffle_pixels",
}


class Function(NamedTuple):
    """The C function of a mover."""

    name: str
    steps: Steps


@dataclass(frozen=True)
class Schedule:
    """All that a template needs to write a kernel's traversal."""

    plan: Plan
    sides: Sides
    body: tuple[nests.Node, ...]
    functions: dict[Mover, Function]
    float_checks: tuple[Status, ...]  # the floating-point states that the entry refuses
    notes: Notes
    shortcuts: Shortcuts = field(default_factory=dict)
    fast_path: bool = False  # convert without the steps for NaN and overflow, until a value needs them
    prefetch: int = 0  # bytes ahead of its use that the input is asked for, or 0
    non_temporal: int = 0  # stores are non-temporal if the output is so aligned; 0 for never

    @property
    def shared(self) -> bool:
        """Whether the body is divided among parts, or all left to part 0."""
        return nests.is_shared(self.body)

    @property
    def strides(self) -> Strides:
        """Those of the traversal's own leaves. Each stretch has its own."""
        return named_strides(self.body)

    @property
    def stretches(self) -> dict[nests.Stretch, Strides]:
        return {
            node: named_strides(node.body)
            for node in nests.walk(self.body)
            if isinstance(node, nests.Stretch)
        }

    @property
    def partial_unrolls(self) -> list[int]:
        """The factors of the loops that are unrolled, but not whole."""
        loops = (node for node in nests.walk(self.body) if isinstance(node, nests.For))
        return sorted({loop.unroll for loop in loops if 1 < loop.unroll < loop.extent})

    @property
    def labelled(self) -> bool:
        """Whether its moves are of several regions, so that each should say which."""
        return len({move.region for move in self.notes.moves}) > 1

    @property
    def summary(self) -> str:
        """`general traversal: 100 tiles in 1 class, runs of 384 elements`."""
        plan, facts = self.plan, []
        if plan.tiling and not plan.empty:
            facts.append(
                f"{counted(plan.tiling.tile_count, 'tile')} in {counted(len(plan.tile_classes), 'class')}"
            )
        kinds = list(dict.fromkeys(move.summary for move in self.notes.moves))
        facts += kinds if len(kinds) <= 2 else [kinds[0], f"and {len(kinds) - 1} other moves"]
        return f"{self.notes.routes[-1].title}: {', '.join(facts) or 'no elements'}"


def functions(body: Sequence[nests.Node], isa: InstructionSet, alignment: int = 0) -> dict[Mover, Function]:
    """A function for each mover, numbered where a kind occurs more than once.

    Runs that are always long first step to an output that is aligned to `alignment` bytes.
    """
    calls: dict[Mover, list[nests.Move]] = {}
    for move in nests.moves(body):
        calls.setdefault(move.mover, []).append(move)
    totals = Counter(mover.kind for mover in calls)
    seen: Counter[str] = Counter()
    found = {}
    for mover, moves in calls.items():
        # A share of a count is some whole steps, or those and the count's own remainder.
        counts = [count for move in moves for count in (move.count, move.share_step) if count]
        if isinstance(mover, Run) and all(move.count >= LONG_RUN for move in moves):
            steps = mover.steps(counts, isa, alignment)
        else:
            steps = mover.steps(counts, isa)
        seen[mover.kind] += 1
        name = _NAMES.get(mover.kind, mover.kind)
        found[mover] = Function(f"{name}_{seen[mover.kind]}" if totals[mover.kind] > 1 else name, steps)
    return found


def move_notes(body: Sequence[nests.Node]) -> list[MoveNote]:
    return [node.note for node in nests.walk(body) if isinstance(node, nests.Move | nests.Span)]


def sharing_note(body: Sequence[nests.Node]) -> Note:
    why_not = None if nests.is_shared(body) else "there is too little work to divide"
    return Note("threads", "splitting among threads", why_not)
