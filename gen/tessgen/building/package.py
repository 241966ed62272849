"""Write a bundle as a Python package with a C header, in place of an earlier one."""

import contextlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tessgen.emitting.bundle import Bundle
from tessgen.emitting.entries import DETECT, DETECT_STRUCTS, SCENE_STRUCTS
from tessgen.emitting.environment import render
from tessrun import cpu
from tessrun.contents import CONTENTS, FORMAT, spec_from
from tessrun.contents.kernels import kind_of
from tessrun.contents.packs import pack_from
from tessrun.errors import BuildError
from tessrun.frames.placement import FITS
from tessrun.kernels import CLASSES
from tessrun.package import DECLARATIONS
from tessrun.status import MEANINGS

from . import binaries, cache, folders, forks, loading, pool, scratch, toolchain, unlisted

_LIST = "tessgen-files.txt"


def write(bundle: Bundle, folder: Path, further: Mapping[str, str], compiles: bool = True) -> None:
    """Compile a bundle and write it in `folder`, with `further` texts by their paths.

    Without a compiler, write its sources and raise.
    """
    _place(folder).check({})
    is_compiled = (unlisted.contents(folder) or {}).get("binary")
    if not compiles and is_compiled:
        raise BuildError(
            f"{folder} is a compiled package, which its sources alone would replace. Remove it, or choose "
            "another place with -o."
        )
    if not compiles:
        _publish(bundle, folder, further, {})
        return
    try:
        compiler = toolchain.find(bundle.platform.machine)
    except toolchain.NoCompilerError as error:
        if is_compiled:  # a package that works is not given up for one that cannot
            folder = folder.with_name(f"{bundle.name}-sources")
        _publish(bundle, folder, further, {})
        raise BuildError(f"{error} The sources alone are in {folder}.") from None
    code = pool.code_of(bundle, with_pool=True)
    binary = {_binary_name(code): loading.library(compiler, code)}
    _publish(bundle, folder, {**further, DECLARATIONS: _parsed(code.declarations)}, binary)


def is_package(folder: Path) -> bool:
    """Whether a build wrote this folder, even if it has been damaged since."""
    return folder.is_dir() and ((folder / CONTENTS).is_file() or bool(unlisted.of_package(folder)))


def changed_file(bundle: Bundle, folder: Path) -> str | None:
    """The first file of a compiled package that is missing, or is not as a build of the bundle wrote it.

    The binary need only be whole, for it is there to be tried.
    """
    binary = _binary_name(pool.code_of(bundle, with_pool=True))
    has_sources = (folder / "src").exists()  # Python needs none of the C project
    for name in _place(folder).changed():
        if name != binary and (has_sources or name.endswith((".py", ".json")) or (folder / name).exists()):
            return name
    if (folder / CONTENTS).read_bytes() != _contents(bundle, binary).encode():
        return CONTENTS
    return None if (folder / binary).is_file() and binaries.read((folder / binary).read_bytes()) else binary


def _place(folder: Path) -> folders.Folder:
    return folders.Folder(folder, _LIST, unlisted.of_package)


def _binary_name(code: loading.Code) -> str:
    """From the sources. A process never loads one path twice, so a rebuilt package needs another name."""
    return f"lib_kernels_{cache.key_of(code)[:12]}.so"


def _parsed(declarations: str) -> str:
    """Python text that holds the declarations already parsed, so that importing it needs no C parser."""
    with forks.GUARD, scratch.folder() as folder, contextlib.redirect_stdout(io.StringIO()):
        ffi: Any = forks.new_ffi()
        ffi.cdef(declarations)
        ffi.set_source("_declarations", None)
        ffi.emit_python_code(str(folder / DECLARATIONS))
        return (folder / DECLARATIONS).read_text()


def _contents(bundle: Bundle, binary: str | None) -> str:
    contents = {"generator": "tessgen", "format": FORMAT, **bundle.contents} | {
        "machine": bundle.platform.machine or cpu.machine(),
        "features": bundle.platform.features,
        "binary": binary,
    }
    return json.dumps(contents, indent=1) + "\n"


def _texts(bundle: Bundle) -> dict[str, str]:
    contents = bundle.contents
    context = {
        "bundle": bundle,
        "format": FORMAT,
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
    return texts | bundle.files | {"py.typed": ""}


def _publish(bundle: Bundle, folder: Path, further: Mapping[str, str], binary: dict[str, bytes]) -> None:
    """`binary` has the library by its name, or nothing."""
    files = {path: text.encode() for path, text in {**_texts(bundle), **further}.items()} | binary
    # It is the last to come, for without it nothing is imported.
    files[CONTENTS] = _contents(bundle, next(iter(binary), None)).encode()
    _place(folder).publish(files)
