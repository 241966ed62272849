"""Lower a kernel from one tensor to another. The passes are here, in their order."""

from collections.abc import Iterator
from dataclasses import replace

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.movers.sides import Sides
from tessgen.loops import rewrites, routes
from tessgen.loops.notes import Notes
from tessgen.loops.regions import Fill, Region
from tessgen.planning.plan import Plan, Request

from . import choosing, fast_path, float_state, memory, nests, schedule, shortcuts, staging
from .schedule import Schedule

_WORTH_SHARING = 1 << 15  # bytes on both sides together; for less, waking a second core costs more


def lower(request: Request, isa: InstructionSet) -> Schedule:
    """Schedule a request for an instruction set."""
    plan, sides = request.plan, Sides.of(request.plan)
    ranked = routes.choose(plan)
    work = routes.rewrite(plan, ranked[-1].name)
    staged, direct = staging.take(plan, work, sides, isa) if ranked[-1].name == "general" else ([], work)
    leaves = memory.with_prefetches(plan, isa.caches, [*staged, *_leaves(plan, direct, sides, isa)])
    non_temporal, store_notes = memory.non_temporal(plan, isa.caches, leaves, sides)
    prefetch = memory.prefetch_distance(plan, isa.caches, leaves)
    is_fast = plan.conversion in isa.fast_paths
    if is_fast:
        leaves = [piece for leaf in leaves for piece in fast_path.in_pieces(leaf)]
    body = nests.fuse(leaves, sides)
    if memory.traffic(plan) >= _WORTH_SHARING and nests.can_share(body):
        body = nests.share(list(nests.collapsed(body)), isa.groups)
    if is_fast:
        body = fast_path.mark(body)
    if isa.unroll > 1:
        body = nests.unrolled(body)
    # Aligning writes some bytes twice, which is slow with non-temporal stores unless the run is endless.
    alignment = isa.store_alignment if sides.output.converts and non_temporal <= 1 else 0
    proved, shortcut_notes = shortcuts.find(plan, isa) if request.fixed_parameters else ({}, [])

    moves = schedule.move_notes(body)
    paths = [
        *choosing.notes((item for item in work if isinstance(item, Region)), moves, sides, isa),
        *([fast_path.NOTE] if is_fast else []),
        *store_notes,
        schedule.sharing_note(body),
    ]
    return Schedule(
        plan=plan,
        sides=sides,
        body=body,
        functions=schedule.functions(body, isa, alignment),
        float_checks=float_state.checks(request, isa, proved),
        notes=Notes(ranked, moves, shortcut_notes, paths) if moves else Notes(ranked, []),
        shortcuts=proved,
        fast_path=is_fast,
        prefetch=prefetch,
        non_temporal=non_temporal,
    )


def _leaves(plan: Plan, work: list[Region | Fill], sides: Sides, isa: InstructionSet) -> Iterator[nests.Leaf]:
    """The moves and fills, each with its loops in the order in which they are to nest."""
    banded = memory.wants_bands(plan, isa.caches)
    for item in work:
        for part in memory.in_bands(item, isa.caches) if banded and isinstance(item, Region) else [item]:
            for leaf in [part] if isinstance(part, Fill) else choosing.leaves(part, sides, isa):
                loops = rewrites.reorder(rewrites.drop(leaf.loops), sides.leading_stride)
                yield replace(leaf, loops=rewrites.rows_inside_tiles(loops) if banded else loops)
