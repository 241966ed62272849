"""Turn named plans into a bundle for one target."""

from collections.abc import Mapping
from dataclasses import replace

from tessrun.package import FORMAT
from tessrun.records import Record, spec_from
from tessrun.status import Status

from . import names
from .bundle import Bundle, kernel_record
from .emitter import c_source
from .lowering import lower
from .plan import Plan
from .targets import CPU_TARGETS, EV74
from .templating import render

ENTRY_SUFFIXES = ("", "_check", "_part")


def generate(name: str, plans: Mapping[str, Plan], target: str, fixed_parameters: bool = True) -> Bundle:
    """Lower and render every plan. `target` is already resolved."""
    names.check_symbols(
        (f"{name}_{kernel}{suffix}", f"the kernel {kernel!r}")
        for kernel in plans
        for suffix in ENTRY_SUFFIXES
    )
    if target == EV74:
        from .ev74 import bundling

        return bundling.generate(name, plans)
    files, records = {}, {}
    for kernel, plan in plans.items():
        schedule = lower(plan, CPU_TARGETS[target], fixed_parameters)
        entry, path = f"{name}_{kernel}", f"src/{kernel}.c"
        files[path] = c_source(schedule, kernel, entry)
        records[kernel] = kernel_record(plan, schedule.route, path) | {"entry": entry}
    entries = [record["entry"] for record in records.values()]
    return Bundle(
        name,
        CPU_TARGETS[target],
        files,
        render("package/declarations.h.j2", entries=entries, fixed_parameters=fixed_parameters),
        {"format": FORMAT, "name": name, "target": target, "kernels": records},
        {f"include/{name}.h": "package/header.h.j2", "CMakeLists.txt": "package/CMakeLists.txt.j2"},
    )


def with_pack(bundle: Bundle, pack: Record) -> Bundle:
    """Add a model pack's record to the bundle of its kernels, and on a CPU its C entries."""
    bundle = replace(bundle, contents=bundle.contents | {"pack": pack})
    if bundle.contents["target"] == EV74:
        return bundle
    source = render(
        "package/pack.c.j2", bundle=bundle, name=bundle.name, spec_from=spec_from, statuses=Status
    )
    return replace(bundle, files=bundle.files | {"src/pack.c": source})
