"""A model pack as one C file for each job. They are joined from its kernels' sources and their calls."""

import re
from collections.abc import Mapping
from dataclasses import replace

from tessgen.cpu import headers
from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.lowering import maps
from tessgen.cpu.lowering import pack as lowering
from tessgen.cpu.lowering.head import with_all_checks
from tessgen.cpu.render import Source, context
from tessgen.emitting import joining, names
from tessgen.emitting.bundle import Bundle
from tessgen.emitting.c_format import folded
from tessgen.emitting.entries import HEAD, HEAD_SELECTION, MAPS, PACK, Family
from tessgen.emitting.environment import render
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Request, image_sizes
from tessrun.contents.packs import PackRecord, pack_record
from tessrun.recipe import Recipe
from tessrun.status import Status

from . import detector as detector_kernel
from . import recipe as recipe_kernel

_SUMMARIES = {
    "src/common.h": "what the sources beside this share: vectors, checks and the floating-point state",
    "src/heads.h": "the heads as rows of tables, and how any of them is read",
    "src/pre.c": "from the model's inputs to the MLA's bytes",
    "src/post.c": "from the MLA's bytes to the model's outputs",
    "src/raw.c": "each head in its shape, but still as the MLA's own values",
    "src/select.c": "finding and decoding only what is wanted of a head",
    "src/maps.c": "a head's labels or values at the size of a frame",
    "src/detect.c": "from the MLA's bytes to boxes",
    "src/recipe.c": "the short way for one frame, as the recipe says",
    "src/reverse.c": "standing in for the MLA, on a workstation",
}
_COMMON, _HEADS, _PRE, _POST, _RAW, _SELECT, _MAPS, _DETECT, _RECIPE, _REVERSE = _SUMMARIES


def _paths(pack: PackRecord) -> dict[str, str]:
    """The file of each kernel but those of the reverse."""
    forms = [x for stage in pack.stages for head in stage.outputs for x in (head, head.padded) if x]
    paths = {form.raw_kernel: _RAW for form in forms} | {form.kernel: _POST for form in forms}
    return paths | {step.kernel: _PRE for stage in pack.stages for step in stage.steps}


def generate(
    bundle: Bundle,
    sources: Mapping[str, Source],
    pack: PackRecord,
    requests: Mapping[str, Request],
    isa: InstructionSet,
    detector: Detector | None,
    recipe: Recipe | None,
) -> Bundle:
    """Add a pack's files, entries and record to the bundle of its kernels, whose `sources` these are."""
    name, kernels, several = bundle.name, bundle.contents["kernels"], len(pack.stages) > 1
    stages, jobs = [], list[lowering.Job]()
    for index, stage in enumerate(pack.stages):
        label = f"stage{index}_" * several
        own = lowering.jobs(stage, f"{name}_{label}"[:-1], label, kernels)
        room = max(job.workspace_bytes or 0 for job in own)
        stages.append(stage._replace(entries=f"{name}_{label}", workspace_bytes=room or None))
        jobs += own
    pack, holders = pack._replace(stages=stages), lowering.holders(pack, requests, isa)
    # The pack's own calls are the first stage's `pre` and the last one's `post`.
    aliases = [x for x in jobs if several and x.symbol == jobs[-1 if x.suffix == "_post" else 0].symbol]
    families = {symbol: Family(()) for symbol in (name, *(job.symbol for job in jobs))}
    families[name] = Family((), PACK.structs)
    for symbol, job in [*((job.symbol, job) for job in jobs), *((name, job) for job in aliases)]:
        families[symbol] += job.entries

    variables = {
        "name": name,
        "kernels": kernels,
        "holders": holders,
        "entries": PACK,
        "isa_part": isa.template,
    }
    variables |= {"has_fills": any(stage.fills for stage in stages)}
    variables |= {"has_padded": any(stage.post.padded_steps for stage in stages)}
    files: dict[str, dict[str, Source]] = {path: {} for path in _SUMMARIES}
    paths = _paths(pack)
    for kernel, source in sources.items():
        kernels[kernel]["source"] = path = paths.get(kernel, _REVERSE)
        files[path][kernel] = source
    for path, is_post in ((_PRE, False), (_POST, True)):
        own, also = ([x for x in each if (x.suffix == "_post") == is_post] for each in (jobs, aliases))
        files[path][_free("calls", sources)] = Source(
            "cpu/kernels/pack/calls.c.j2", variables | {"jobs": own, "aliases": also}
        )
    if holders.count:
        families[f"{name}_head"] = HEAD
        for path, entry, at in ((_POST, HEAD["_decode"], 0), (_RAW, HEAD["_raw"], 1)):
            chosen = [
                (kernels[pair[at]]["entry"], requests[pair[at]].plan.output) for pair in holders.kernels
            ]
            files[path][_free("head", sources)] = Source(
                "cpu/kernels/pack/head.c.j2", variables | {"entry": entry, "chosen": chosen}
            )
    if heads := holders.heads:
        families[f"{name}_head"] += HEAD_SELECTION
        selecting = {"heads": heads, "selection": HEAD_SELECTION, "selector": f"{name}_head"}
        common = context(heads.schedule, isa, ())
        files[_SELECT]["select"] = Source("cpu/kernels/pack/select.c.j2", variables | common | selecting)
        if not detector and (lowered := maps.lower(pack, holders, set(image_sizes(pack, requests).values()))):
            families[f"{name}_head"] += MAPS
            pack = pack._replace(map_bytes=lowered.workspace_bytes)
            mapping = context(with_all_checks(heads.schedule), isa, ()) | {"entries": MAPS, "maps": lowered}
            files[_MAPS]["maps"] = Source("cpu/kernels/map/kernel.c.j2", variables | selecting | mapping)

    bundle = replace(bundle, contents=bundle.contents | {"pack": pack_record(pack)}, pack_entries=families)
    if detector:
        files[_DETECT]["detect"] = source = detector_kernel.source(name, detector, holders, stages[-1], isa)
        bundle = detector_kernel.added_to(bundle, detector, source.context["lowered"], stages[-1])
    if recipe and (way := recipe_kernel.lower(recipe, bundle, pack)):
        bundle, files[_RECIPE]["recipe"] = recipe_kernel.added_to(bundle, way, isa)
    declared = (family.declarations(symbol, name) for symbol, family in bundle.pack_entries.items())
    bundle = replace(bundle, declarations=bundle.declarations + "".join(declared))
    public = headers.of(bundle)
    of_heads = (
        joining.names_in(render("cpu/kernels/pack/holders.c.j2", holders=holders)) if holders.count else []
    )
    names.check_symbols(
        [(each, "the emitted code") for each in of_heads if not each.isupper()]
        + [
            (record["entry"], f"the kernel {kernel!r} of the package {name!r}")
            for kernel, record in kernels.items()
        ]
    )
    return replace(bundle, files=public | _joined(files, public, of_heads, name, isa))


def _free(label: str, kernels: Mapping[str, Source]) -> str:
    """A label for a source that is no kernel's."""
    return _free(f"{label}_", kernels) if label in kernels else label


def _joined(
    files: dict[str, dict[str, Source]],
    public: dict[str, str],
    of_heads: list[str],
    name: str,
    isa: InstructionSet,
) -> dict[str, str]:
    declared = "".join(public.values())
    known = {"enum status", *re.findall(r"^(struct \w+) \{", declared, re.M)}
    with_heads: set[str] = set()

    def header_for(users: set[str], defined: tuple[str, ...], needed: set[str]) -> str:
        if users <= {_SELECT, _MAPS, _DETECT} or defined[0] in of_heads or _HEADS in needed:
            with_heads.update(users)
            return _HEADS
        return _COMMON

    texts = {
        path: {label: joining.without(_unsigned(source.text), known) for label, source in sources.items()}
        for path, sources in files.items()
        if sources
    }
    bodies = {_COMMON: ""} | joining.join(
        texts, header_for, set(re.findall(rf"\b{name}_\w+", declared, re.I))
    )
    included = {_COMMON: f"../include/{name}.h"} | dict.fromkeys(with_heads, "heads.h")
    return {
        path: folded(
            render(
                "cpu/kernels/pack/file.c.j2",
                heading=[f"{name}: {summary}.", f"Generated by tessgen for {isa.name}."],
                guard=f"{name}_{path[4:-2]}_h".upper() if path.endswith(".h") else None,
                included=included.get(path, "common.h"),
                is_first=path == _COMMON,
                isa_part=isa.template,
                statuses=Status,
                body=bodies[path],
            )
        )
        for path, summary in _SUMMARIES.items()
        if path in bodies
    }


def _unsigned(source: str) -> str:
    """A file says once who generated it."""
    return re.sub(r"\A/\* Generated by .*|\n \* Generated by .*\.(?= \*/)", "", source, count=1)
