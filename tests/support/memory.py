"""Measure the memory that Python, NumPy and the decompressors allocate."""

import contextlib
import tracemalloc

MIB = 1 << 20


@contextlib.contextmanager
def at_most(nbytes):
    """Fail if the block ever holds more than this. Memory that is allocated but not touched counts."""
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= nbytes, f"it took {peak / MIB:.1f} MiB, and may take {nbytes / MIB:.1f}"
