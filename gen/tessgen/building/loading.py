"""Compile sources for this machine, through the cache, and load them with cffi."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from tessrun import cpu
from tessrun.errors import BuildError

from . import binaries, cache, forks, scratch, toolchain, units


def load(files: Mapping[str, str], declarations: str, flags: Sequence[str], mode: int = 0) -> tuple[Any, Any]:
    """The `ffi` and `lib` of the `.c` files among `files`, which map relative paths to texts.

    `mode` holds further flags for `dlopen`.
    """
    with forks.GUARD:
        compiler = toolchain.find()
        key = cache.key_of(dict(files), units.FLAGS, flags, compiler, cpu.machine(), sorted(cpu.features()))
        library = cache.get(key)
    fresh = library is None
    if library is None:
        library = link_library(compiler, files, flags)
        binaries.require_entries(library, compiler, declarations)
    with forks.GUARD:
        ffi = forks.new_ffi()
        ffi.cdef(declarations)
        lib = _open(ffi, library, mode)
        if fresh:
            cache.put(key, library)
    return ffi, lib


def link_library(compiler: toolchain.Compiler, files: Mapping[str, str], flags: Sequence[str]) -> bytes:
    """Compile and link a plain shared library, in a folder that is then removed."""
    with scratch.folder() as folder:
        objects = units.compile_objects(compiler, folder, files, [*units.FLAGS, *flags])
        return units.link(compiler, folder, objects)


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
