"""Write a bundle as a Python package with a C header, in place of an earlier one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tessgen.emitting.bundle import Bundle
from tessgen.emitting.entries import DETECT, DETECT_STRUCTS, SCENE_STRUCTS
from tessgen.emitting.environment import render
from tessrun import cpu
from tessrun.contents import CONTENTS, Record, spec_from
from tessrun.contents.kernels import kind_of
from tessrun.contents.packs import pack_from
from tessrun.errors import BuildError
from tessrun.frames.placement import FITS
from tessrun.kernels import CLASSES
from tessrun.status import MEANINGS

from . import binaries, cache, extension, folders, loading, pool, toolchain, unlisted

_DECLARATIONS = "_declarations.py"
_LIST = "tessgen-files.txt"


@dataclass(frozen=True)
class _Binding:
    """A bundle's compiled code, and how `tessrun` is to load it."""

    binary: str | None = None
    code: bytes = b""
    declarations: str | None = None  # the module for `dlopen`; None for an extension module
    pool: bytes = b""  # the library of threads, for a CPU target


def write(
    bundle: Bundle, parent: Path, further: Mapping[str, str] | None = None, compiles: bool = True
) -> Path:
    """Compile a bundle and write it as `parent/NAME`, with any `further` texts by their paths.

    Without a compiler, write its sources and raise.
    """
    folder, further = parent / bundle.name, dict(further or {})
    _place(folder).check({})
    earlier = unlisted.contents(folder)
    if not compiles and earlier and earlier.get("binary"):
        raise BuildError(
            f"{folder} is a compiled package, which its sources alone would replace. Remove it, or choose "
            "another place with -o."
        )
    if not compiles:
        _publish(bundle, _Binding(), further, folder)
        return folder
    try:
        compiler = toolchain.find(bundle.platform.machine)
    except toolchain.NoCompilerError as error:
        if earlier and earlier.get("binary"):  # a package that works is not given up for one that cannot
            folder = parent / f"{bundle.name}-sources"
        _publish(bundle, _Binding(), further, folder)
        raise BuildError(f"{error} The sources alone are in {folder}.") from None
    binding = _bind(bundle, compiler)
    binding = replace(binding, pool=pool.link(compiler)) if bundle.entries else binding
    _publish(bundle, binding, further, folder)
    return folder


def changed_file(bundle: Bundle, folder: Path, contents: Record) -> str | None:
    """The first file of a compiled package that is missing, or is not what a build of the bundle writes."""
    stem, binary = _binary_stem(bundle.files), contents["binary"]
    binding = _Binding(
        binary, b"", None if binary.endswith(".abi3.so") else _DECLARATIONS, b"?" * bool(bundle.entries)
    )
    if binary not in (f"{stem}.abi3.so", f"lib{stem}.so"):
        return CONTENTS
    has_sources = (folder / "src").exists()  # Python needs none of the C project
    for name, text in _texts(bundle, binding).items():
        path, is_needed = folder / name, has_sources or name.endswith((".py", ".json"))
        if not path.is_file():
            if is_needed:
                return name
        elif name != _DECLARATIONS and path.read_bytes() != text.encode():  # that one differs with cffi
            return name
    libraries = [binary, *([pool.BINARY] if binding.pool else [])]
    return next(
        (x for x in libraries if not ((folder / x).is_file() and binaries.read((folder / x).read_bytes()))),
        None,
    )


def _place(folder: Path) -> folders.Folder:
    return folders.Folder(folder, _LIST, unlisted.of_package)


def _binary_stem(files: Mapping[str, str]) -> str:
    """From the sources. A process never loads one path twice, so a rebuilt package needs another name."""
    return f"_kernels_{cache.key_of(dict(files))[:12]}"


def _bind(bundle: Bundle, compiler: toolchain.Compiler) -> _Binding:
    stem, flags = _binary_stem(bundle.files), bundle.platform.build_flags
    if bundle.platform.machine in (None, cpu.machine()) and extension.can_build(compiler):
        code = extension.build(compiler, stem, bundle.files, bundle.declarations, flags)
        binaries.require_entries(code, compiler, bundle.declarations, f"PyInit_{stem}")
        return _Binding(f"{stem}.abi3.so", code)
    code = loading.link_library(compiler, bundle.files, flags)
    binaries.require_entries(code, compiler, bundle.declarations)
    return _Binding(f"lib{stem}.so", code, _DECLARATIONS)


def _texts(bundle: Bundle, binding: _Binding) -> dict[str, str]:
    contents: Record = {"generator": "tessgen", **bundle.contents} | {
        "machine": bundle.platform.machine or cpu.machine(),
        "features": bundle.platform.features,
        "binary": binding.binary,
        "declarations": binding.declarations,
    }
    if binding.pool:
        contents["pool"] = pool.BINARY
    context = {
        "bundle": bundle,
        "name": bundle.name,
        "kernels": contents["kernels"],
        "classes": {kernel: CLASSES[kind_of(record)] for kernel, record in contents["kernels"].items()},
        "pack": pack_from(contents["pack"]) if "pack" in contents else None,
        "scene_structs": SCENE_STRUCTS,
        "detect_structs": DETECT_STRUCTS,
        "detect_entry": DETECT["_detect"],
        "fits": FITS,
        "statuses": MEANINGS,
        "spec_from": spec_from,
    }
    texts = bundle.headers(bundle)
    texts["CMakeLists.txt"] = render("package/CMakeLists.txt.j2", sources=[*texts, *bundle.files], **context)
    texts["__init__.py"] = render("package/__init__.py.j2", **context)
    if binding.declarations:
        texts[binding.declarations] = extension.declarations_module("_declarations", bundle.declarations)
    return texts | bundle.files | {CONTENTS: json.dumps(contents, indent=1) + "\n", "py.typed": ""}


def _publish(bundle: Bundle, binding: _Binding, further: dict[str, str], folder: Path) -> None:
    files = {path: text.encode() for path, text in (_texts(bundle, binding) | further).items()}
    if binding.binary:
        files[binding.binary] = binding.code
    if binding.pool:
        files[pool.BINARY] = binding.pool
    files[CONTENTS] = files.pop(CONTENTS)  # the last to come, for without it nothing is imported
    _place(folder).publish(files)
