"""Have cffi make the binding of a generated package: an extension module, or declarations for `dlopen`."""

import contextlib
import io
import multiprocessing
import os
import shlex
import sys
import sysconfig
import tempfile
import traceback
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import cffi

from . import toolchain, units

_KEPT_AWAY = ("CFLAGS", "CPPFLAGS", "LDFLAGS")


def can_build(compiler: toolchain.Compiler) -> bool:
    """Whether this Python's headers are here. Zig would first build a C library for them, which is slow."""
    return Path(sysconfig.get_path("include"), "Python.h").is_file() and not compiler.is_zig


def build(
    compiler: toolchain.Compiler, name: str, files: Mapping[str, str], declarations: str, flags: Sequence[str]
) -> bytes:
    """The extension module `name`, for Python's stable ABI."""
    with tempfile.TemporaryDirectory(prefix="tessgen-") as temporary:
        folder = Path(temporary)
        objects = units.compile_objects(compiler, folder, files, [*units.FLAGS, *flags])
        ffi = _declared(declarations)
        ffi.set_source(
            name,
            f"#include <stddef.h>\n#include <stdint.h>\n{declarations}",
            extra_objects=objects,
            extra_compile_args=["-O1", "-g0"],
            py_limited_api=True,
        )
        # cffi changes directory and reads the environment, so it gets a process of its own.
        child = multiprocessing.get_context("fork").Process(target=_compile, args=(ffi, compiler, folder))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child.start()
        child.join()
        if child.exitcode:
            log = (folder / "cffi.log").read_text(errors="replace")
            raise toolchain.failure(f"cffi compile, with {shlex.join(compiler.command)}", log, folder)
        return (folder / "extension.so").read_bytes()


def declarations_module(name: str, declarations: str) -> str:
    """Python text that holds the declarations already parsed, so that importing it needs no C parser."""
    ffi = _declared(declarations)
    ffi.set_source(name, None)
    with tempfile.TemporaryDirectory(prefix="tessgen-") as folder, contextlib.redirect_stdout(io.StringIO()):
        ffi.emit_python_code(f"{folder}/{name}.py")
        return Path(folder, f"{name}.py").read_text()


def _declared(declarations: str) -> cffi.FFI:
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    return ffi


def _compile(ffi: cffi.FFI, compiler: toolchain.Compiler, folder: Path) -> None:
    with (folder / "cffi.log").open("w") as log:
        sys.stdout = sys.stderr = log
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        for variable in _KEPT_AWAY:
            os.environ.pop(variable, None)
        # Python's own link command may add a search path that exists only on this machine.
        os.environ.update(
            CC=shlex.join(compiler.command), LDSHARED=shlex.join([*compiler.command, "-shared"])
        )
        try:
            os.chdir(folder)
            Path(ffi.compile(verbose=True)).rename("extension.so")
        except Exception:
            traceback.print_exc(limit=0)
            log.flush()
            os._exit(1)
    os._exit(0)
