"""Compile sources into a plain library, through the cache, and load it with cffi."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tessrun import cpu
from tessrun.errors import BuildError

from . import binaries, cache, forks, scratch, toolchain, units


class Code(NamedTuple):
    """What a library is made of. Files map relative paths to texts."""

    files: Mapping[str, str]  # those that end in `.c` are compiled with `flags`
    declarations: str  # of all that it must export
    flags: Sequence[str]
    apart: Mapping[str, str] = {}  # further sources, each compiled on its own and without `flags`


def load(code: Code, mode: int = 0) -> tuple[Any, Any]:
    """The `ffi` and `lib` of code for this machine. `mode` holds further flags for `dlopen`."""
    with forks.GUARD:
        compiler = toolchain.find()
    binary = library(compiler, code)
    with forks.GUARD:
        ffi = forks.new_ffi()
        ffi.cdef(code.declarations)
        return ffi, _open(ffi, binary, mode)


def library(compiler: toolchain.Compiler, code: Code) -> bytes:
    """A shared library: from the cache, or else compiled, checked and put there."""
    with forks.GUARD:
        key = cache.key_of(code, units.FLAGS, compiler, cpu.machine(), sorted(cpu.features()))
        binary = cache.get(key)
    if binary is None:
        binary = link_library(compiler, code)
        with forks.GUARD:
            cache.put(key, binary)
    return binary


def link_library(compiler: toolchain.Compiler, code: Code) -> bytes:
    """Compile, link and check a shared library, in a folder that is then removed."""
    with scratch.folder() as folder:
        objects = units.compile_objects(compiler, folder, code.files, [*units.FLAGS, *code.flags])
        units.write_files(folder, code.apart)
        compiler.run_each([[*units.FLAGS, "-c", path, "-o", f"{path}.o"] for path in code.apart], folder)
        binary = units.link(compiler, folder, [*objects, *(f"{path}.o" for path in code.apart)])
    binaries.require_entries(binary, compiler, code.declarations)
    return binary


def _open(ffi: Any, library: bytes, mode: int) -> Any:
    """Load from a private copy, so that nothing done to the cache later can reach running code."""
    faults = []
    for folder in [None] if cache.why_not_usable() else [None, cache.folder()]:  # either may forbid execution
        try:
            with tempfile.NamedTemporaryFile(suffix=".so", dir=folder) as copy:
                copy.write(library)
                copy.flush()
                return ffi.dlopen(copy.name, mode)
        except OSError as error:
            faults.append(str(error))
    raise BuildError(
        f"the compiled kernel cannot be loaded: {faults[0]}. Check that the flags in CC need no other "
        "library, and that TMPDIR or TESSGEN_CACHE has room and allows execution."
    )
