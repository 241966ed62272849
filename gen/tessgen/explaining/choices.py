"""Report what lowering chose for a target, and why it passed over each faster way.

Whether a path is taken is always read from the schedule. Only the reasons are worked out here.
"""

from collections.abc import Iterator
from dataclasses import replace

from tessrun.records import Record

from ..emitter import c_source
from ..ev74 import codec, workers
from ..ev74 import nests as device_nests
from ..lowering import Schedule, lower, nests, routes
from ..lowering.regions import Region
from ..lowering.sides import LANES
from ..plan import Plan
from ..targets import CPU_TARGETS, EV74

_RUNS = ("run", "short_run", "span")
_SHORTCUTS = {
    "half_product": "multiplying in FP16",
    "half_from_bf16": "rescaling BF16 into FP16",
    "small_zero_point": "subtracting an INT8 zero point as the codes are widened",
    "half_up": "rounding to BF16 by adding a half",
    "integer_scale": "scaling by an INT16, which is close enough for BF16",
    "no_zero_point": "adding no zero point",
    "unsigned_codes": "adding a zero point of -128 by flipping the top bit",
}


def of_plan(plan: Plan, target: str) -> Record:
    """The route, moves, shortcuts and other paths of a plan on a resolved target."""
    if target == EV74:
        return _on_the_device(plan)
    schedule = lower(plan, CPU_TARGETS[target])
    moves = [
        _move(move.label, move.mover.kind, move.count, move.mover.describe(move.count))
        for move in nests.moves(schedule.body)
    ]
    return {
        "route": schedule.route,
        "routes": _routes(routes.obstacles(plan), schedule.route),
        "moves": moves,
        "shortcuts": list(_shortcuts(schedule)) if moves else [],
        "paths": list(_paths(schedule, {move["kind"] for move in moves})) if moves else [],
        "device": None,
    }


def _move(region: str, kind: str, count: int, summary: str) -> Record:
    return {"region": region, "kind": kind, "count": count, "summary": summary}


def _option(name: str, title: str, taken: bool, why_not: str | None) -> Record:
    return {"name": name, "title": title, "taken": taken, "why_not": None if taken else why_not}


def _routes(obstacles: dict[str, str | None], chosen: str) -> list[Record]:
    """The chosen route, after those that rank before it."""
    ranked = list(obstacles)
    return [
        _option(route, routes.TITLES[route], route == chosen, obstacles[route])
        for route in ranked[: ranked.index(chosen) + 1]
    ]


def _shortcuts(schedule: Schedule) -> Iterator[Record]:
    unproved = _candidates(schedule)
    for name in dict.fromkeys([*unproved, *schedule.shortcuts]):
        title = _SHORTCUTS.get(name, name.replace("_", " "))
        if name in schedule.shortcuts:
            unused = f"it is exact here, but the {schedule.target.name} code has no use for it"
            yield _option(name, title, _changes_the_source(schedule, name), unused)
        else:
            yield _option(name, title, False, unproved[name])


def _candidates(schedule: Schedule) -> dict[str, str]:
    """The shortcuts that exist for this conversion, each with what it means if it was not proved."""
    plan, target, candidates = schedule.plan, schedule.target, {}
    if plan.conversion == "quantize" and plan.input.dtype != "float32":
        candidates["half_product" if plan.input.dtype == "float16" else "half_from_bf16"] = (
            "with these parameters it is not exact on all 65,536 inputs"
            if "half" in target.abilities
            else f"{target.name} has no FP16 arithmetic"
        )
    if plan.conversion == "dequantize":
        candidates["small_zero_point"] = f"the zero point, {plan.parameters.zero_point}, is not an INT8"
        if plan.output.dtype == "bfloat16" and "integer_scale" not in schedule.shortcuts:
            candidates["integer_scale"] = (
                "it needs an INT8 zero point, and a scale from 2^-18 to 2^14 that 15 bits can stand for"
            )
            candidates["half_up"] = "some code lands on a tie that must round down to even"
    return candidates


def _changes_the_source(schedule: Schedule, shortcut: str) -> bool:
    """Lowering offers every shortcut that it proves, and an instruction set may ignore the offer."""
    others = {name: value for name, value in schedule.shortcuts.items() if name != shortcut}
    return c_source(schedule, "k", "k") != c_source(replace(schedule, shortcuts=others), "k", "k")


def _paths(schedule: Schedule, kinds: set[str]) -> Iterator[Record]:
    target, only_runs = schedule.target, kinds <= set(_RUNS)
    yield _option("runs", "contiguous runs", only_runs, None if only_runs else _why_not_runs(schedule))
    if not only_runs:
        why_not = (
            "for some region none fits, or a gather costs less"
            if "shuffle" in target.abilities
            else f"{target.name} has no byte shuffles"
        )
        yield _option("shuffles", "shuffles in place of gathers", "gather" not in kinds, why_not)
    if schedule.optimistic:
        yield _option("optimistic", "no steps for NaN or overflow until a value needs them", True, None)
    if "stream" in target.abilities:
        why_not = "it pays only for tensors that outgrow them, written in whole cache lines"
        yield _option("streaming", "storing past the caches", schedule.streams > 0, why_not)
    yield _option("threads", "splitting among threads", schedule.shared, "there is too little work to divide")


def _why_not_runs(schedule: Schedule) -> str:
    """What breaks the runs, over all regions."""
    sides, lengths, reasons = schedule.sides, [], []
    for region in routes.rewrite(schedule.plan, schedule.route):
        if not isinstance(region, Region):
            continue
        loops = [loop for loop in region.loops if loop.extent > 1]
        reads = {loop for loop in loops if loop.input_stride == sides.input.unit}
        writes = {loop for loop in loops if loop.output_stride == sides.output.unit}
        if reads & writes or not loops:
            lengths.append(max((loop.extent for loop in reads & writes), default=1))
        elif reads and writes:
            reasons.append("the two sides are contiguous along different axes")
        else:
            reasons.append(f"neighbouring elements lie apart in the {'output' if reads else 'input'}")
    if lengths and min(lengths) < LANES:
        reasons.append(f"a vector takes {LANES} elements, and the shortest run has {min(lengths)}")
    return "; ".join(dict.fromkeys(reasons)) or "this conversion has a mover of its own"


def _on_the_device(plan: Plan) -> Record:
    packet = codec.encode_relocatable(plan)
    moves = []
    for region in device_nests.moves(plan):
        extents = [loop.extent for loop in region.loops]
        summary = f"a nest of {'x'.join(map(str, extents))} elements"
        moves.append(_move(region.label, "nest", extents[-1], summary))
    paths = []
    if moves:
        why_not = "the output is not contiguous, so one work-item writes it all"
        paths.append(
            _option(
                "work_groups",
                "several work-groups, if a region is large",
                not device_nests.is_serial(plan),
                why_not,
            )
        )
    if moves and plan.conversion == "dequantize":
        why_not = "the scale is subnormal, which the device may flush, so the packet holds a table"
        paths.append(_option("arithmetic", "multiplying by the scale", not codec.needs_table(plan), why_not))
    return {
        "route": "general",
        "routes": _routes(dict.fromkeys(routes.TITLES, "only a CPU has this route"), "general"),
        "moves": moves,
        "shortcuts": [],
        "paths": paths,
        "device": {
            "entry": packet.entry,
            "worker": workers.worker_for(plan).name,
            "packet_bytes": len(bytes(packet)),
        },
    }
