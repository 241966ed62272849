"""Run the parts of a call on Python's threads, for packages that bring no pool of their own.

An interrupt is raised only between bytecodes. So all that lies between waking the workers and knowing that
they have stopped is one chain of calls in C, with no bytecode in it.
"""

import _thread
import contextlib
import ctypes
import itertools
import operator
import os
import queue
from collections.abc import Iterator, Sequence
from typing import Any

from .entries import WORTH_A_THREAD, Call, run_all

_libc = ctypes.CDLL(None)
_Gate = ctypes.c_uint64 * 32  # zeroed, this is an unlocked pthread_rwlock_t
_Job = tuple[Any, Iterator[int], list[bool]]  # a gate, the parts that are left, and any refusals

_jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
_workers: list[int] = []


def _forget_workers() -> None:
    """A forked child has none of its parent's threads."""
    global _jobs, _workers
    _jobs, _workers = queue.SimpleQueue(), []


os.register_at_fork(after_in_child=_forget_workers)


def run(calls: Sequence[Call], threads: int) -> int:
    """Make calls that have passed their checks on this thread."""
    parts = []
    for entries, arguments in calls:
        if arguments[-3] + arguments[-1] < WORTH_A_THREAD:
            entries.run(*arguments)
        else:
            parts += [(entries.part, *arguments, part, threads) for part in range(threads)]
    if not parts:
        return 0
    with contextlib.suppress(RuntimeError, MemoryError):  # then this thread does more of the parts
        while len(_workers) < threads - 1:
            _workers.append(_thread.start_new_thread(_work, (_jobs,)))

    gate, left = _Gate(), itertools.starmap(operator.call, parts)
    refusals: list[bool] = []
    wake = (_jobs.put, (gate, left, refusals))
    # Taking the gate for writing waits for the workers that are inside, and keeps late ones out for good.
    chain = [*[wake] * min(threads - 1, len(_workers)), (sum, left), (_libc.pthread_rwlock_wrlock, gate)]
    list(itertools.starmap(operator.call, chain))
    # A worker refuses if it was started under another floating-point state. This thread's is good.
    return run_all(calls) if refusals else 0


def _work(jobs: queue.SimpleQueue[_Job]) -> None:
    while True:
        gate, left, refusals = jobs.get()
        if _libc.pthread_rwlock_tryrdlock(gate) == 0:
            try:
                if any(left):
                    refusals.append(True)
            finally:
                _libc.pthread_rwlock_unlock(gate)
