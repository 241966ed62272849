"""Turn named requests into a bundle for one instruction set."""

from collections.abc import Mapping
from dataclasses import replace

from tessgen.emitting import joining, names
from tessgen.emitting.bundle import Bundle, kernel_record
from tessgen.emitting.entries import DETECT_STRUCTS, MAP_STRUCTS, SCENE_STRUCTS
from tessgen.loops.notes import Notes
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Request
from tessrun.contents.packs import PackRecord
from tessrun.recipe import Recipe

from . import headers
from .isa import INSTRUCTION_SETS
from .isa.record import InstructionSet
from .kernels import KINDS
from .kernels import detector as detector_kernel
from .kernels import pack as pack_kernel
from .lowering.pack import holders
from .render import Subject


def generate(
    name: str,
    requests: Mapping[str, Request],
    pack: PackRecord | None,
    isa: InstructionSet,
    detector: Detector | None = None,
    recipe: Recipe | None = None,
) -> Bundle:
    """Lower and render every request."""
    records, sources, entries, declarations, symbols = {}, {}, {}, [], []
    private = pack.raw_kernels if pack else set()
    for kernel, request in requests.items():
        symbol = f"{name}_untile_{kernel.removesuffix('_raw')}" if kernel in private else f"{name}_{kernel}"
        # A pack's heads share their selections.
        kind = "tensor" if pack and request.kind == "head" else request.kind
        generated = KINDS[kind](Subject(request, kernel, symbol, isa, requests))
        record = kernel_record(request.plan, generated.notes.route, f"src/{kernel}.c")
        records[kernel] = record | {"entry": symbol} | generated.record
        sources[kernel], entries[kernel] = generated.source, generated.entries
        for prefix, family in generated.entries:
            declarations.append(family.declarations(prefix))
            symbols += [(prefix + suffix, f"the kernel {kernel!r}") for suffix in family.suffixes]
        if symbol in joining.names_in(generated.source.text):
            symbols.append((symbol, "the emitted code"))
    names.check_symbols(symbols)
    shared = [SCENE_STRUCTS] * (bool(pack) or any("scene" in record for record in records.values()))
    shared += [DETECT_STRUCTS if detector else MAP_STRUCTS] * bool(pack)
    bundle = Bundle(
        name=name,
        platform=isa.platform,
        files={f"src/{kernel}.c": source.text for kernel, source in sources.items()},
        declarations="\n".join([*shared, "".join(declarations)]),
        contents={"name": name, "target": isa.name, "kernels": records},
        headers=headers.of,
        entries=entries,
        alternatives=tuple(each.platform for each in INSTRUCTION_SETS.values()),
    )
    if pack is None:
        return bundle
    return replace(
        pack_kernel.generate(bundle, sources, pack, requests, isa, detector, recipe), headers=lambda _: {}
    )


def source(library: str, kernel: str, request: Request, isa: InstructionSet) -> str:
    """All of one kernel, as one source."""
    return KINDS[request.kind](Subject(request, kernel, f"{library}_{kernel}", isa)).source.text


def detector_source(
    name: str, requests: Mapping[str, Request], pack: PackRecord, isa: InstructionSet, detector: Detector
) -> str:
    """A pack's `detect`, as one source."""
    return detector_kernel.source(name, detector, holders(pack, requests, isa), pack.stages[-1], isa).text


def notes(request: Request, isa: InstructionSet) -> Notes:
    """What lowering chose. Nothing is rendered."""
    return KINDS[request.kind](Subject(request, "kernel", "kernel", isa)).notes
