"""Pickle compiled things by naming where they come from, so that another process can load them again."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

_KEPT = 8  # libraries that were loaded again, since a pool's worker is sent the same one with every task
_reloaded: dict[str, Any] = {}


class Origin(NamedTuple):
    """A library, and the way from it to one of its objects."""

    key: str  # the same for the same library
    load: Callable[..., Any]
    arguments: tuple[Any, ...]
    path: tuple[str | int, ...] = ()  # attributes, and the keys and indices in those that are containers

    def at(self, *steps: str | int) -> "Origin":
        return self._replace(path=self.path + steps)


class Reloadable:
    """Something that pickles as its origin."""

    _origin: Origin | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin is None:
            raise TypeError(
                f"{self!r} runs on a device of this process, so it cannot be pickled. Prepare it in each "
                "process, or use the default device."
            )
        return _find, (self._origin,)


def _find(origin: Origin) -> Any:
    found = _reloaded.get(origin.key)
    if found is None:
        found = origin.load(*origin.arguments)
        if len(_reloaded) >= _KEPT:
            _reloaded.clear()
        _reloaded[origin.key] = found
    for step in origin.path:
        found = (
            operator.getitem(found, step)
            if isinstance(step, int) or isinstance(found, dict)
            else getattr(found, step)
        )
    return found
