"""Lowering: make every decision about a CPU kernel, and leave the templates none.

regions    cut the plan into boxes whose addresses are linear
routes     apply one of the four routes, built from `rewrites`
movers     choose each box's innermost function, with `shuffles` for short pixels
nests      fuse the remaining loops into one tree, and share it among parts
shortcuts  prove cheaper arithmetic for the parameters at hand
"""

from dataclasses import dataclass, replace

from tessrun.status import Status

from ..plan import Plan
from ..targets import Target
from . import movers, nests, rewrites, routes, shortcuts
from .regions import Fill, Region, padding_fills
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
    shortcut: shortcuts.Shortcut | None
    fixed_parameters: bool
    float_checks: tuple[Status, ...]  # the floating-point states that the entry refuses


def lower(plan: Plan, target: Target, fixed_parameters: bool = True) -> Schedule:
    """Schedule a plan for a CPU. Unless `fixed_parameters`, the kernel takes its numbers when called."""
    route, sides = routes.route_of(plan), Sides.of(plan)
    leaves = [
        replace(leaf, loops=rewrites.reorder(rewrites.drop(leaf.loops), sides.leading_stride))
        for item in routes.rewrite(plan, route)
        for leaf in ([item] if isinstance(item, Fill) else _leaves(item, sides, target))
    ]
    body = nests.fuse(leaves, sides)
    shared = plan.input.nbytes + plan.output.nbytes >= _WORTH_SHARING and nests.can_share(body)
    shortcut = shortcuts.find(plan, target) if fixed_parameters else None
    body = nests.share(body) if shared else body
    checks = _float_checks(plan, target, shortcut, fixed_parameters)
    return Schedule(plan, target, route, sides, body, shared, shortcut, fixed_parameters, checks)


def _float_checks(
    plan: Plan, target: Target, shortcut: shortcuts.Shortcut | None, fixed_parameters: bool
) -> tuple[Status, ...]:
    if plan.empty or plan.conversion in ("cast", "copy"):  # these work on bits alone
        return ()
    checks = [Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS]
    # A difference of integers is 0 or at least 1, so only a subnormal scale gives subnormal results.
    if plan.conversion == "quantize" or plan.parameters.factor_bits < 0x00800000 or not fixed_parameters:
        checks.append(Status.FLOAT_FLUSH)
    if target.machine != "x86_64" and (plan.input.dtype == "float16" or (shortcut and shortcut.uses_half)):
        checks.append(Status.HALF_FORMAT)
    return tuple(checks)


def _leaves(region: Region, sides: Sides, target: Target) -> list[nests.Leaf]:
    leaves: list[nests.Leaf] = []
    for choice in movers.choose(region, sides, target.rearranges_bytes):
        part = choice.region
        offsets = part.input_offset, part.output_offset
        leaves.append(nests.Move(part.label, *offsets, choice.outer, choice.mover, choice.along.extent))
        leaves += [] if choice.pads else padding_fills(part)
    return leaves
