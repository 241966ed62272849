"""Turn named plans into a bundle for one target."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from tessrun.package import FORMAT
from tessrun.records import Record
from tessrun.status import Status

from . import ctext, emitter, names
from .bundle import Bundle, kernel_record
from .lowering import lower
from .lowering.selection import selection_of
from .operations import SelectOperation
from .plan import Plan
from .targets import CPU_TARGETS, EV74
from .templating import render


def generate(
    name: str,
    plans: Mapping[str, Plan],
    target: str,
    fixed_parameters: bool = True,
    selecting: Collection[str] = (),
) -> Bundle:
    """Lower and render every plan. `target` is already resolved.

    On a CPU, the kernels named in `selecting` get the entries that a select operation has.
    """
    if target == EV74:
        from .ev74 import bundling

        return bundling.generate(name, plans)
    files, records, symbols = {}, {}, []
    for kernel, plan in plans.items():
        schedule = lower(plan, CPU_TARGETS[target], fixed_parameters)
        entry, path, suffixes = f"{name}_{kernel}", f"src/{kernel}.c", list(names.ENTRY_SUFFIXES)
        files[path] = emitter.c_source(schedule, kernel, entry)
        records[kernel] = kernel_record(plan, schedule.route, path) | {"entry": entry}
        if schedule.frames:
            records[kernel]["frame_channels"] = list(schedule.frames.reorders)
            suffixes += names.FRAME_SUFFIXES
        if kernel in selecting or isinstance(plan.op, SelectOperation):
            selection = selection_of(plan)
            files[selection_path(kernel)] = emitter.selection_source(schedule, selection, kernel, entry)
            records[kernel]["channel_axis"] = selection.channel_axis
            suffixes += names.SELECTION_SUFFIXES
        private, _ = ctext.private_names(files[path])
        symbols += [(symbol, "the emitted code") for symbol in private if symbol == entry]
        symbols += [(entry + suffix, f"the kernel {kernel!r}") for suffix in suffixes]
    names.check_symbols(symbols)
    return Bundle(
        name,
        CPU_TARGETS[target],
        files,
        render("package/declarations.h.j2", records=records.values(), fixed_parameters=fixed_parameters),
        {"format": FORMAT, "name": name, "target": target, "kernels": records},
        {f"include/{name}.h": "package/header.h.j2", "CMakeLists.txt": "package/CMakeLists.txt.j2"},
    )


def selection_path(kernel: str) -> str:
    """Where a kernel's selections are. No kernel's own name has a hyphen."""
    return f"src/{kernel}-select.c"


def selecting_heads(pack: Record | None) -> list[str]:
    """The kernels of those heads of a pack that can be selected from."""
    stages = pack["stages"] if pack else []
    return [head["kernel"] for stage in stages for head in stage["outputs"] if not head["no_selection"]]


def with_pack(bundle: Bundle, pack: Record) -> Bundle:
    """Add a model pack's record to the bundle of its kernels, and on a CPU its C entries."""
    if bundle.contents["target"] == EV74:
        return replace(bundle, contents=bundle.contents | {"pack": pack})
    several = len(pack["stages"]) > 1
    stages = [
        stage | {"entries": f"{bundle.name}_{f'stage{index}_' * several}"}
        for index, stage in enumerate(pack["stages"])
    ]
    bundle = replace(bundle, contents=bundle.contents | {"pack": pack | {"stages": stages}})
    context = {"bundle": bundle, "name": bundle.name, "statuses": Status}
    return replace(
        bundle,
        files=bundle.files | {"src/pack-boundary.c": render("package/pack.c.j2", **context)},
        declarations=bundle.declarations
        + render("package/pack_entries.h.j2", name=bundle.name, stages=stages),
    )
