"""A kernel's C functions, and running them on one thread or several."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tessrun.arrays.dtypes import is_integer
from tessrun.errors import BindingError, brief_repr
from tessrun.status import Status

Entry = Callable[..., int]


class Entries(NamedTuple):
    """A kernel's functions. Each takes (input, input_bytes, output, output_bytes) and returns a status."""

    run: Entry
    check: Entry
    part: Entry | None  # also takes (part, parts); None where a target shares the work out itself
    owner: object  # whatever keeps the functions loaded

    @classmethod
    def of(cls, lib: Any, symbol: str) -> Entries:
        return cls(getattr(lib, symbol), getattr(lib, f"{symbol}_check"), getattr(lib, f"{symbol}_part"), lib)

    def given(self, *first: Any) -> Entries:
        """The same functions with their first arguments filled in."""
        part = self.part and functools.partial(self.part, *first)
        return Entries(
            functools.partial(self.run, *first), functools.partial(self.check, *first), part, self.owner
        )

    def on_threads(self, threads: int, *buffers: Any) -> int:
        """Run on several threads, and return the status."""
        if threads == 1:
            return self.run(*buffers)
        from .threads import MOST_THREADS, run_parts

        if not is_integer(threads) or not 1 <= threads <= MOST_THREADS:
            raise BindingError(f"threads is {brief_repr(threads)}; pass an integer from 1 to {MOST_THREADS}.")
        if self.part is None:
            return self.run(*buffers)
        status = self.check(*buffers)
        if status == Status.OK:
            run_parts(functools.partial(self.part, *buffers), threads)
        return status
