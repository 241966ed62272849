"""The process's one pool of threads. It comes from the first library that is called with `threads=`."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from tessrun.arrays.dtypes import is_integer
from tessrun.errors import BindingError, brief_repr

MOST_THREADS = 256
ADAPTOR = "tessrun_part_{}"  # the C name of a `_part` entry in the form that the pool calls

_pool: Any = None


def pool(load: Callable[[], Any]) -> Any:
    """The library that has the pool. `load` gives one that is never unloaded, if there is none yet."""
    global _pool
    if _pool is None:
        loaded = load()
        os.register_at_fork(after_in_child=loaded.tessrun_forget_workers)
        _pool = _pool or loaded  # another thread may have been quicker
    return _pool


def admit_threads(threads: Any) -> int:
    """A number of threads, as an `int`."""
    if not (is_integer(threads) or isinstance(threads, np.integer)) or not 1 <= threads <= MOST_THREADS:
        raise BindingError(f"threads is {brief_repr(threads)}; pass an integer from 1 to {MOST_THREADS}.")
    return int(threads)
