"""The C functions of a kernel or a pack, and calling them on one thread or several."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .buffers import address_of
from .threads import ADAPTOR, MOST_THREADS, admit_threads, pool

Entry = Callable[..., int]


class Compiled:
    """Code for a CPU, loaded. Whatever holds this keeps it loaded."""

    def __init__(self, ffi: Any, lib: Any, load_pool: Callable[[], Any]) -> None:
        self.ffi, self.lib, self.load_pool = ffi, lib, load_pool

    def entries(self, symbol: str, run: str | None = None) -> Entries:
        """Those whose names begin with `symbol`. `run` is the name of the plain one, if it has another."""

        def check(*arguments: Any) -> Any:  # looked up late, for not every entry has one
            return getattr(self.lib, f"{symbol}_check")(*arguments)

        return Entries(getattr(self.lib, run or symbol), check, self, symbol)


class Entries:
    """Functions that return a status. `library` is None on a device, which shares the work out itself."""

    def __init__(self, run: Entry, check: Entry, library: Compiled | None = None, symbol: str = "") -> None:
        self.run, self.check, self._library = run, check, library
        self._adaptor = getattr(library.lib, ADAPTOR.format(symbol)) if library else None

    def call(self, arguments: Sequence[Any], threads: Any) -> int:
        """Make one call, in a part for each thread. When it returns or raises, none is still writing.

        With several threads, each argument must be an `int` or a cffi pointer.
        """
        if type(threads) is not int or not 1 < threads <= MOST_THREADS:
            threads = 1 if threads == 1 else admit_threads(threads)
        if threads == 1 or self._library is None:
            return self.run(*arguments)
        words = [each if type(each) is int else address_of(each) for each in arguments]
        status: int = pool(self._library.load_pool).tessrun_run_parts(self._adaptor, words, threads)
        return status
