"""Lowering: make every decision about a CPU kernel, and leave the templates none.

regions    cut the plan into boxes whose addresses are linear
routes     apply one of the four routes, built from `rewrites`
choosing   pick each box's innermost function from `movers`, with `shuffles` for short pixels
nests      fuse the remaining loops into one tree, and share it among parts
memory     decide on bands, prefetching and stores past the caches
attempts   mark the stretches that an optimistic kernel may have to redo
shortcuts  prove cheaper arithmetic for the parameters at hand
frames     feed the movers from a camera frame, with `pixel_arithmetic`
selection  address single positions of a head
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tessrun.status import Status

from ..plan import Plan
from ..targets import Target
from . import attempts, choosing, frames, memory, nests, rewrites, routes, shortcuts
from .frames import Frames
from .movers import LONG_RUN, Run
from .regions import Fill, Region, padding_fills
from .shortcuts import Shortcuts
from .sides import Sides

_WORTH_SHARING = 1 << 15  # bytes on both sides together; for less, waking a second core costs more


@dataclass(frozen=True)
class Schedule:
    """All that a template needs to write a kernel."""

    plan: Plan
    target: Target
    route: str
    sides: Sides
    body: tuple[nests.Node, ...]
    shared: bool  # whether the body is divided among parts, or all left to part 0
    float_checks: tuple[Status, ...]  # the floating-point states that the entry refuses
    fixed_parameters: bool = True
    shortcuts: Shortcuts = field(default_factory=dict)
    optimistic: bool = False  # convert without the steps for NaN and overflow, until a value needs them
    prefetch: int = 0  # bytes ahead of its use that the input is asked for, or 0
    streams: int = 0  # store past the caches if the output is so aligned; 0 for never
    frames: Frames | None = None  # for a pixel operation

    def aligns(self, move: nests.Move) -> bool:
        """Whether a move should step to an aligned output: a long run of vectors wider than 16 bytes."""
        # That writes some bytes twice, which is slow past the caches unless the run is endless.
        wide = self.target.groups > 1 and self.sides.output.converts and self.streams <= 1
        return wide and isinstance(move.mover, Run) and move.count >= LONG_RUN


def lower(plan: Plan, target: Target, fixed_parameters: bool = True) -> Schedule:
    """Schedule a plan for a CPU. Unless `fixed_parameters`, the kernel takes its numbers when called."""
    if plan.conversion == "pixels":
        return _lower_pixels(plan, target)
    route, sides = routes.route_of(plan), Sides.of(plan)
    leaves = memory.with_prefetches(plan, target, list(_leaves(plan, route, sides, target)))
    streams = memory.stream_alignment(plan, target, leaves, sides)
    prefetch = memory.prefetch_distance(plan, target, leaves)
    optimistic = sides.input.converts and plan.conversion in target.optimistic
    if optimistic:
        leaves = [piece for leaf in leaves for piece in attempts.in_pieces(leaf)]
    body, nbytes = nests.fuse(leaves, sides), plan.input.nbytes + plan.output.nbytes
    shared = nbytes >= _WORTH_SHARING and nests.can_share(body)
    body = nests.share(body) if shared else body
    proved = shortcuts.find(plan, target) if fixed_parameters else {}
    return Schedule(
        plan=plan,
        target=target,
        route=route,
        sides=sides,
        body=attempts.mark(body) if optimistic else body,
        shared=shared,
        fixed_parameters=fixed_parameters,
        shortcuts=proved,
        optimistic=optimistic,
        prefetch=prefetch,
        streams=streams,
        float_checks=_float_checks(plan, target, proved, fixed_parameters),
    )


def _lower_pixels(plan: Plan, target: Target) -> Schedule:
    sides = frames.sides_of(plan)
    # Not paired along outer loops, so that a run can become a span of the frame.
    body = frames.body(plan, lambda region: _moves(region, sides, target, pairs=False))
    needs = frames.frames_of(plan, target, body)
    return Schedule(
        plan=plan,
        target=target,
        route="general",
        sides=sides,
        body=body,
        shared=nests.is_shared(body),
        float_checks=(Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS) * (needs.arithmetic.kind == "scaled"),
        frames=needs,
    )


def _float_checks(
    plan: Plan, target: Target, proved: Shortcuts, fixed_parameters: bool
) -> tuple[Status, ...]:
    if plan.empty or plan.conversion in ("cast", "copy"):  # these work on bits alone
        return ()
    checks = [Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS]
    # A difference of integers is 0 or at least 1, so only a subnormal scale gives subnormal results.
    if plan.conversion == "quantize" or plan.parameters.factor_bits < 0x00800000 or not fixed_parameters:
        checks.append(Status.FLOAT_FLUSH)
    if target.machine != "x86_64" and (plan.input.dtype == "float16" or shortcuts.uses_half(proved)):
        checks.append(Status.HALF_FORMAT)
    return tuple(checks)


def _leaves(plan: Plan, route: str, sides: Sides, target: Target) -> Iterator[nests.Leaf]:
    """The moves and fills, each with its loops in the order in which they are to nest."""
    banded = memory.wants_bands(plan)
    for item in routes.rewrite(plan, route):
        for part in memory.in_bands(item) if banded and isinstance(item, Region) else [item]:
            for leaf in [part] if isinstance(part, Fill) else _moves(part, sides, target, target.groups == 2):
                loops = rewrites.reorder(rewrites.drop(leaf.loops), sides.leading_stride)
                yield replace(leaf, loops=rewrites.rows_inside_tiles(loops) if banded else loops)


def _moves(region: Region, sides: Sides, target: Target, pairs: bool) -> Iterator[nests.Leaf]:
    for chosen in choosing.choose(region, sides, target):
        for choice in choosing.paired(chosen, sides) if pairs else [chosen]:
            part = choice.region
            offsets = part.input_offset, part.output_offset
            yield nests.Move(part.label, *offsets, choice.outer, choice.mover, choice.along.extent)
            yield from [] if choice.pads else padding_fills(part)
