"""Run the parts of one call on several threads."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 256


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "tessrun")  # it starts a thread only when none is idle


os.register_at_fork(after_in_child=_executor.cache_clear)  # a child has none of its parent's threads


def run_parts(run_part: Callable[[int, int], int], parts: int) -> None:
    """Call `run_part(part, parts)` for every part. The calling thread has passed the kernel's checks."""
    others = {part: _executor().submit(run_part, part, parts) for part in range(1, parts)}
    run_part(0, parts)
    for part, future in others.items():
        # A worker refuses if it was started under another floating-point state. This thread's is good.
        if future.result():
            run_part(part, parts)
