"""What calls take, for type checkers. A call checks its own arguments, whatever these say."""

from collections.abc import Sequence, Set
from typing import Any, Protocol, TypeAlias

import numpy as np

from .views import Array


class _Exporter(Protocol):
    """`bytes`, `bytearray`, `mmap`, `memoryview` and their like."""

    def __buffer__(self, flags: int, /) -> memoryview: ...


class _Dlpack(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


Buffer = Array | _Exporter | _Dlpack
Integer: TypeAlias = "int | np.integer[Any]"
Real: TypeAlias = "float | np.floating[Any] | np.integer[Any]"
Reals: TypeAlias = "Sequence[Real] | Array"
Integers: TypeAlias = "Sequence[Integer] | Array"  # a size, a corner, a rectangle or a list of indices
Choice: TypeAlias = "Integers | slice | Set[Integer]"  # of channels or classes
