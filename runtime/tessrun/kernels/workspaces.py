"""Memory that calls use again and again, so that a call allocates only its results."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Spares(Generic[T]):
    """Each call takes one and gives it back. So there are as many as calls have ever run at once.

    A call that is interrupted in between only loses its own.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._free = make, list[T]()
        self.give_back = self._free.append

    def take(self) -> T:
        try:
            return self._free.pop()
        except IndexError:
            return self._make()
