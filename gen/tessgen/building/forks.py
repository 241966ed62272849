"""Let a process fork while another of its threads prepares a kernel.

A child has only the thread that forked, so a lock that any other thread held stays locked for ever. Jinja,
cffi, `tempfile` and every import take such locks. So the work that uses them holds `GUARD`, and a fork waits
for it. Waiting for a compiler does not hold it: threads compile at the same time, and a fork need not wait.
"""

import os
import threading
import weakref
from typing import Any

import cffi
import cffi.cparser
import cffi.model

GUARD = threading.RLock()
_ffis: weakref.WeakSet[Any] = weakref.WeakSet()


def new_ffi() -> cffi.FFI:
    """An `FFI` that a child can go on using. Call it under `GUARD`."""
    ffi = cffi.FFI()
    _ffis.add(ffi)
    return ffi


def _in_child() -> None:
    # cffi also takes its locks outside the guard: when a kernel first names a type, and for other libraries.
    vars(cffi.cparser).update(lock=threading.Lock(), _parser_cache=None)
    vars(cffi.model).update(global_lock=threading.Lock())
    for ffi in _ffis:
        ffi._lock = threading.Lock()
    try:
        GUARD.release()
    except RuntimeError:  # Ctrl-C ended the wait, and Python forks all the same
        GUARD._at_fork_reinit()  # type: ignore[attr-defined]


os.register_at_fork(before=GUARD.acquire, after_in_parent=GUARD.release, after_in_child=_in_child)
