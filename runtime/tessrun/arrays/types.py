"""What calls take, for type checkers. A call checks its own arguments, whatever these say."""

from collections.abc import Sequence
from typing import Any, Protocol

from .views import Array


class _Exporter(Protocol):
    """`bytes`, `bytearray`, `mmap`, `memoryview` and their like."""

    def __buffer__(self, flags: int, /) -> memoryview: ...


class _Dlpack(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


Buffer = Array | _Exporter | _Dlpack
Integers = Sequence[int] | Array  # a size, a corner, a rectangle or a list of indices
