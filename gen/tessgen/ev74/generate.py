"""Turn named plans into a bundle: their workers, the native entries, and the model that runs both."""

import dataclasses
import functools
from collections.abc import Mapping

from tessgen.emitting import c_definitions, names
from tessgen.emitting.bundle import Bundle, Platform, kernel_record
from tessgen.emitting.c_format import folded
from tessgen.emitting.environment import render
from tessgen.loops import routes
from tessgen.loops.notes import MoveNote, Note, Notes
from tessgen.planning.conversions import DEQUANTIZE
from tessgen.planning.operations import CORE
from tessgen.planning.plan import Plan, Request
from tessrun.contents import EV74, Record, spec_from
from tessrun.contents.packs import PackRecord, pack_from, pack_record
from tessrun.errors import AdmissionError
from tessrun.ev74 import model, packet, status
from tessrun.status import MEANINGS, Status

from . import codec, control, lower, workers
from .workers import Worker

# OpenCL's `char` is signed, and that of aarch64 is not. No wide vector crosses the library's boundary.
MODEL_PLATFORM = Platform(EV74, flags=("-fsigned-char", "-Wno-psabi"))

# The templates of the files that are the same in every library, by their paths there.
_COMMON_FILES = {f"src/entries.{ending}": f"ev74/entries/entries.{ending}.j2" for ending in "hc"} | {
    f"model/{part}.h": f"ev74/model/{part}.h.j2"
    for part in ("job", "state", "memory", "dma", "platform", "opencl")
}
_MODEL_FUNCTIONS = ("probe", "run", "call", "enter")
_COUNTERS = [field.name for field in dataclasses.fields(model.Counters)]


def generate(name: str, requests: Mapping[str, Request], pack: PackRecord | None) -> Bundle:
    """Encode every plan. The files depend on the workers alone, so most plans share a compiled library."""
    plans = {kernel: request.plan for kernel, request in requests.items()}
    names.check_symbols(
        [(f"{name}_model_{function}", "the model") for function in _MODEL_FUNCTIONS]
        + [(f"{name}_{kernel}{end}", f"the kernel {kernel!r}") for kernel in plans for end in ("", "_packet")]
    )
    records = {kernel: _record(name, kernel, plan) for kernel, plan in plans.items()}
    needed = sorted({workers.worker_for(plan) for plan in plans.values()}, key=lambda worker: worker.name)
    return Bundle(
        name=name,
        platform=MODEL_PLATFORM,
        files=files(name, {worker: workers.source(worker) for worker in needed}),
        declarations=render("ev74/model/declarations.h.j2", name=name, counters=_COUNTERS),
        contents={"name": name, "target": EV74, "kernels": records}
        | ({"pack": pack_record(pack)} if pack else {}),
        headers=_headers,
        entries={},
    )


def _headers(bundle: Bundle) -> dict[str, str]:
    contents = bundle.contents
    pack = pack_from(contents["pack"]) if "pack" in contents else None
    context = {"name": bundle.name, "kernels": contents["kernels"], "pack": pack, "spec_from": spec_from}
    header = render("ev74/package/header.h.j2", bundle=bundle, statuses=MEANINGS, **context)
    return {f"include/{bundle.name}.h": folded(header)}


def source(request: Request) -> str:
    """The worker that serves a request."""
    return workers.source(workers.worker_for(codec.check_inference(request.plan)))


def notes(request: Request) -> Notes:
    """How the device runs a request."""
    plan, moves, paths = request.plan, [], []
    encoded = codec.encode_relocatable(plan)
    for region in lower.moves(plan):
        extents = [loop.extent for loop in region.loops]
        summary = f"a nest of {'x'.join(map(str, extents))} elements"
        moves.append(MoveNote(region.label, "nest", extents[-1], summary))
    if moves:
        serial = "the output is not contiguous, so one work-item writes it all"
        title = "several work-groups, if a region is large"
        paths.append(Note("work_groups", title, serial if lower.is_serial(plan) else None))
    if moves and plan.conversion == DEQUANTIZE:
        table = "the scale is subnormal, which the device may flush, so the packet holds a table"
        paths.append(
            Note("arithmetic", "multiplying by the scale", table if codec.needs_table(plan) else None)
        )
    worker = workers.worker_for(plan).name
    return Notes(
        routes.only_general("only a CPU has this route"),
        moves,
        paths=paths,
        device={"entry": encoded.entry, "worker": worker, "packet_bytes": len(bytes(encoded))},
    )


def _private_names(source: str) -> tuple[list[str], list[str]]:
    """What a worker defines for itself alone: its identifiers, and its macros."""
    names: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for piece in c_definitions.scan(source):
        names[piece.is_directive] |= dict.fromkeys(piece.names)
    return list(names[False]), list(names[True])


def files(name: str, sources: Mapping[Worker, str]) -> dict[str, str]:
    """The files of a library whose workers have these sources."""
    included = [(worker, *_private_names(text)) for worker, text in sources.items()]
    entries = [packet.entry_name(operation) for operation in packet.OPERATIONS]
    context = {"workers": included, "entries": entries, "model": model, "packet": packet, "Status": Status}
    unit = render("ev74/model/model.c.j2", name=name, **context)
    return (
        {worker.path: text for worker, text in sources.items()}
        | _common_files(name)
        | {"model/model.c": folded(unit)}
    )


def _record(name: str, kernel: str, plan: Plan) -> Record:
    try:
        encoded = codec.encode_relocatable(plan)
    except AdmissionError as error:
        raise AdmissionError(f"{kernel}: {error}") from None
    worker = workers.worker_for(plan)
    return kernel_record(plan, "general", worker.path) | {
        "entry": f"{name}_{kernel}",
        "native_entry": encoded.entry,
        "worker": worker.name,
        "packet": bytes(encoded).hex(),
    }


@functools.lru_cache(maxsize=8)
def _common_files(name: str) -> dict[str, str]:
    """The entries and the model, which are the same in every library but for its name."""
    operations = {codec.operation_name(operation): operation for operation in CORE}
    served: dict[Worker, list[str]] = {}
    for operation in packet.OPERATIONS:
        for worker in workers.workers_of(operations[operation]):
            served.setdefault(worker, []).append(operation)
    tiled = {each: workers.tiled_sides(operations[each]) for each in packet.OPERATIONS}
    context = {
        "name": name,
        "served": served,
        "tiled_inputs": [each for each, sides in tiled.items() if sides[0]],
        "tiled_outputs": [each for each, sides in tiled.items() if sides[1]],
        "statuses": status.MEANINGS,
        "counters": _COUNTERS,
        "codec": codec,
        "control": control,
        "packet": packet,
    }
    return {path: folded(render(template, **context)) for path, template in _COMMON_FILES.items()}
