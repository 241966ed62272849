"""The C functions of a kernel or a pack, and calling several as one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .buffers import address_of

Entry = Callable[..., int]
WORTH_A_THREAD = 1 << 15  # bytes on both sides together; a smaller kernel never shares its work


class Compiled:
    """Code for a CPU, loaded. Whatever holds this keeps it loaded."""

    def __init__(self, ffi: Any, lib: Any, load_pool: Callable[[], Any] | None) -> None:
        self.ffi, self.lib, self.load_pool = ffi, lib, load_pool

    def has(self, symbol: str) -> bool:
        """Whether it has an entry, as the packages of earlier releases may not."""
        return hasattr(self.lib, symbol)

    def entries(self, symbol: str, run: str | None = None) -> Entries:
        """Those whose names begin with `symbol`. `run` is the name of the plain one, if it has another."""
        names = run or symbol, f"{symbol}_check", f"{symbol}_part"
        whole, check, part = (getattr(self.lib, name, None) for name in names)
        return Entries(whole, check, part, self, symbol)


class Entries:
    """Three functions that return a status. Their arguments are pointers and sizes.

    `part` also takes a part and the number of parts. It and `library` are None on a device, which shares the
    work out itself.
    """

    def __init__(
        self,
        run: Entry,
        check: Entry,
        part: Entry | None = None,
        library: Compiled | None = None,
        symbol: str = "",
    ) -> None:
        self.run, self.check, self.part, self.library, self._symbol = run, check, part, library, symbol

    def call(self, arguments, threads):
        return self.run(*arguments)

    @functools.cached_property
    def addresses(self) -> list[int]:
        """Those of `check` and `part`."""
        assert self.library is not None
        ffi, lib = self.library.ffi, self.library.lib
        return [address_of(ffi.addressof(lib, self._symbol + suffix)) for suffix in ("_check", "_part")]


Call = tuple[Entries, tuple[Any, ...]]  # with its arguments


def check_all(calls: Sequence[Call]) -> int:
    """The status of the first call that would fail, or 0."""
    return next((status for entries, arguments in calls if (status := entries.check(*arguments))), 0)


def run_all(calls: Sequence[Call]) -> int:
    """Make all the calls on this thread, or none if any would fail."""
    if len(calls) > 1 and (status := check_all(calls)):  # one call makes its checks itself
        return status
    return next((status for entries, arguments in calls if (status := entries.run(*arguments))), 0)
