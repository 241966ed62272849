"""Have cffi write the binding of a generated package: an extension module, or declarations for `dlopen`."""

import contextlib
import io
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import forks, scratch, toolchain, units

# A Python that was configured with one of these makes modules that no other can load.
_OWN_ABI = ("Py_GIL_DISABLED", "Py_DEBUG", "Py_TRACE_REFS")


def has_stable_abi() -> bool:
    """Whether other Pythons can load an extension module that is built for this one."""
    return not any(map(sysconfig.get_config_var, _OWN_ABI))


def can_build(compiler: toolchain.Compiler) -> bool:
    """Whether to build an extension module. Zig would first build a C library for it, which is slow."""
    has_headers = Path(sysconfig.get_path("include"), "Python.h").is_file()
    return has_headers and has_stable_abi() and not compiler.is_zig


def build(
    compiler: toolchain.Compiler, name: str, files: Mapping[str, str], declarations: str, flags: Sequence[str]
) -> bytes:
    """The extension module `name`, for Python's stable ABI.

    cffi only writes its C. Its own `compile` would take tools and flags from the environment, from
    setuptools' configuration files and from how this Python was built, and any may be for another machine.
    """
    source = _emitted(name, declarations, f"#include <stddef.h>\n#include <stdint.h>\n{declarations}")
    headers = [f"-I{sysconfig.get_path(kind)}" for kind in ("include", "platinclude")]
    with scratch.folder() as folder:
        objects = units.compile_objects(compiler, folder, files, [*units.FLAGS, *flags])
        units.write_files(folder, {"extension.c": source})
        own_flags = [*units.FLAGS, "-O1", "-DNDEBUG", "-fno-strict-aliasing", *headers]
        compiler.run([*own_flags, "-c", "extension.c", "-o", "extension.o"], folder)
        return units.link(compiler, folder, ["extension.o", *objects])


def declarations_module(name: str, declarations: str) -> str:
    """Python text that holds the declarations already parsed, so that importing it needs no C parser."""
    return _emitted(name, declarations, None)


def _emitted(name: str, declarations: str, preamble: str | None) -> str:
    """cffi's text of a module: C if there is a preamble, and else Python."""
    with forks.GUARD, scratch.folder() as folder, contextlib.redirect_stdout(io.StringIO()):
        ffi = forks.new_ffi()
        ffi.cdef(declarations)
        ffi.set_source(name, preamble)
        emit = ffi.emit_python_code if preamble is None else ffi.emit_c_code
        emit(str(folder / name))
        return (folder / name).read_text()
