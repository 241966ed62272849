"""Run the parts of a call on several threads, so that none is still writing when it returns or raises.

A process has one native pool, from the first library that brings one. With only packages that bring none, the
parts run on Python's threads.
"""

from __future__ import annotations

import os
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import _cffi_backend
import numpy as np

from tessrun.arrays.dtypes import is_integer
from tessrun.errors import BindingError, BuildError, brief_repr

from .buffers import address_of, ffi
from .entries import Call, Compiled, Entries, check_all, run_all

MOST_THREADS = 256
# The pool's C interface, with a place for each name. Deployed packages hold it.
FUNCTIONS = {
    "tessrun_run_parts": "int {}(uintptr_t *, size_t, unsigned)",
    "tessrun_forget_workers": "void {}(void)",
}
ARGUMENT_COUNTS = 4, 5, 8  # of the entries that it can call
_UNUSED = (0,) * max(ARGUMENT_COUNTS)

_pool: Any = None


def run_on_threads(calls: Sequence[Call], threads: Any) -> int:
    """Check every call, and then make them all. Returns the status of a failed check, or 0."""
    if type(threads) is not int or not 1 < threads <= MOST_THREADS:
        threads = 1 if threads == 1 else admit_threads(threads)
    if threads > 1 and calls and (library := calls[0][0].library):
        if pool := _pool or _adopt(library):
            words: list[int] = []
            for entries, arguments in calls:
                words += *entries.addresses, len(arguments)
                words += [each if type(each) is int else address_of(each) for each in arguments]
                words += _UNUSED[len(arguments) :]
            status: int = pool.tessrun_run_parts(words, len(calls), threads)
            return status
        from . import python_threads

        return check_all(calls) or python_threads.run(calls, threads)
    return run_all(calls)


def has_pool(entries: Entries) -> bool:
    """Whether these entries would run on the native pool."""
    return bool(_pool or (entries.library and _adopt(entries.library)))


def open_pool(binary: Path) -> Any:
    """A package's pool. It is never unloaded, because its workers outlive the package."""
    library: Any = _cffi_backend.load_library(str(binary), os.RTLD_NOW | os.RTLD_NODELETE)
    functions = {
        name: library.load_function(ffi.typeof(text.format("(*)")), name) for name, text in FUNCTIONS.items()
    }
    return types.SimpleNamespace(library=library, **functions)


def admit_threads(threads: Any) -> int:
    """A number of threads, as an `int`."""
    if not (is_integer(threads) or isinstance(threads, np.integer)) or not 1 <= threads <= MOST_THREADS:
        raise BindingError(f"threads is {brief_repr(threads)}; pass an integer from 1 to {MOST_THREADS}.")
    return int(threads)


def _adopt(library: Compiled) -> Any:
    """Make a library's pool the process's, if it brings one that loads."""
    global _pool
    if library.load_pool:
        try:
            pool = library.load_pool()
        except (OSError, BuildError):
            library.load_pool = None
            return None
        os.register_at_fork(after_in_child=pool.tessrun_forget_workers)
        _pool = pool
    return _pool
