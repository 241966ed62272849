"""Turn named plans into a bundle: their workers, the native entries, and the model that runs both."""

import dataclasses
import functools
from collections.abc import Mapping

from tessrun.errors import AdmissionError
from tessrun.ev74 import model, packet, status
from tessrun.ev74.library import INTERFACE
from tessrun.package import FORMAT
from tessrun.records import Record
from tessrun.status import Status

from .. import ctext, names
from ..bundle import Bundle, kernel_record
from ..operations import CORE
from ..plan import Plan
from ..targets import EV74, Target
from ..templating import render
from . import codec, control, workers
from .workers import Worker

# OpenCL's `char` is signed, and that of aarch64 is not. No wide vector crosses the library's boundary.
MODEL_TARGET = Target(EV74, None, (), ("-fsigned-char", "-Wno-psabi"))

# The templates of the files that are the same in every library, by their paths there.
_COMMON_FILES = {f"src/entries.{ending}": f"ev74/entries/entries.{ending}.j2" for ending in "hc"} | {
    f"model/{part}.h": f"ev74/model/{part}.h.j2"
    for part in ("job", "state", "memory", "dma", "platform", "opencl")
}
_MODEL_FUNCTIONS = ("probe", "run", "call", "enter")
_COUNTERS = [field.name for field in dataclasses.fields(model.Counters)]


def generate(name: str, plans: Mapping[str, Plan]) -> Bundle:
    """Encode every plan. The files depend on the workers alone, so most plans share a compiled library."""
    names.check_symbols(
        [(f"{name}_model_{function}", "the model") for function in _MODEL_FUNCTIONS]
        + [(f"{name}_{kernel}{end}", f"the kernel {kernel!r}") for kernel in plans for end in ("", "_packet")]
    )
    records = {kernel: _record(name, kernel, plan) for kernel, plan in plans.items()}
    needed = sorted({workers.worker_for(plan) for plan in plans.values()}, key=lambda worker: worker.name)
    return Bundle(
        name=name,
        target=MODEL_TARGET,
        files=files(name, {worker: workers.source(worker) for worker in needed}),
        declarations=render("ev74/model/declarations.h.j2", name=name, counters=_COUNTERS),
        contents={
            "format": FORMAT,
            "name": name,
            "target": EV74,
            "ev74_interface": INTERFACE,
            "kernels": records,
        },
        package_templates={
            f"include/{name}.h": "ev74/package/header.h.j2",
            "CMakeLists.txt": "package/CMakeLists.txt.j2",
        },
    )


def files(name: str, sources: Mapping[Worker, str]) -> dict[str, str]:
    """The files of a library whose workers have these sources."""
    included = [(worker, *ctext.private_names(text)) for worker, text in sources.items()]
    entries = [packet.entry_name(operation) for operation in packet.OPERATIONS]
    context = {"workers": included, "entries": entries, "model": model, "packet": packet, "Status": Status}
    unit = render("ev74/model/model.c.j2", name=name, **context)
    return (
        {worker.path: text for worker, text in sources.items()}
        | _common_files(name)
        | {"model/model.c": unit}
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
    return {path: render(template, **context) for path, template in _COMMON_FILES.items()}
