"""Turn named requests into a bundle for one instruction set."""

from collections.abc import Mapping

from tessgen.emitting import c_definitions, names
from tessgen.emitting.bundle import Bundle, kernel_record
from tessgen.emitting.entries import SCENE_STRUCTS
from tessgen.loops.notes import Notes
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Request
from tessrun.contents.kernels import has_format
from tessrun.contents.packs import PackRecord

from .isa import INSTRUCTION_SETS
from .isa.record import InstructionSet
from .kernels import KINDS
from .kernels import detector as detector_kernel
from .kernels import pack as pack_kernel
from .render import Subject


def generate(
    name: str,
    requests: Mapping[str, Request],
    pack: PackRecord | None,
    isa: InstructionSet,
    detector: Detector | None = None,
) -> Bundle:
    """Lower and render every request."""
    files: dict[str, str] = {}
    records, sources, entries, declarations, symbols = {}, {}, {}, [], []
    for kernel, request in requests.items():
        subject = Subject(request, kernel, f"{name}_{kernel}", isa, requests)
        generated, symbol = KINDS[request.kind](subject), subject.symbol
        files |= {path: source.text() for path, source in generated.sources.items()}
        record = kernel_record(request.plan, generated.notes.route, subject.path)
        records[kernel] = record | {"entry": symbol} | generated.record
        sources[kernel], entries[kernel] = list(generated.sources), generated.entries
        declarations += [family.declarations(symbol) for family in generated.entries]
        if symbol in c_definitions.private_names(files[subject.path])[0]:
            symbols.append((symbol, "the emitted code"))
        suffixes = (suffix for family in generated.entries for suffix in family.suffixes)
        symbols += [(symbol + suffix, f"the kernel {kernel!r}") for suffix in suffixes]
    names.check_symbols(symbols)
    if detector or any("scene" in record for record in records.values()):
        declarations.insert(0, f"{SCENE_STRUCTS}\n")
    # A runtime that reads only format 1 knows no pixel formats.
    format = 2 if any(map(has_format, records.values())) else pack.format if pack else 1
    bundle = Bundle(
        name=name,
        platform=isa.platform,
        files=files,
        declarations="".join(declarations),
        contents={"format": format, "name": name, "target": isa.name, "kernels": records},
        package_templates={
            f"include/{name}.h": "package/header.h.j2",
            "CMakeLists.txt": "package/CMakeLists.txt.j2",
        },
        sources=sources,
        entries=entries,
        alternatives=tuple(each.platform for each in INSTRUCTION_SETS.values()),
    )
    if pack is None:
        return bundle
    bundle = pack_kernel.generate(bundle, pack)
    return detector_kernel.generate(bundle, detector, pack.stages[-1], requests, isa) if detector else bundle


def source(library: str, kernel: str, request: Request, isa: InstructionSet) -> str:
    """All of one kernel, as one source."""
    subject = Subject(request, kernel, f"{library}_{kernel}", isa)
    generated = KINDS[request.kind](subject)
    return (generated.joined or generated.sources[subject.path]).text()


def notes(request: Request, isa: InstructionSet) -> Notes:
    """What lowering chose. Nothing is rendered."""
    return KINDS[request.kind](Subject(request, "kernel", "kernel", isa)).notes
