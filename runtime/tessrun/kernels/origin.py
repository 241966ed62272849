"""Pickle compiled things by naming where they come from, so that another process can load them again."""

import operator
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from tessrun.errors import Error

imported: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()  # packages, by their keys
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


class _Unavailable:
    """What could not be loaded again. It raises when it is used.

    A pool's worker that raises while it unpickles a task loses the task, and the pool waits for it for ever.
    """

    def __init__(self, error: Error) -> None:
        self._error = error

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self  # a method is pickled as an attribute of its object

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise self._error

    def __getitem__(self, key: Any) -> NoReturn:
        raise self._error

    def __repr__(self) -> str:
        return f"<not loaded: {self._error}>"


def _find(origin: Origin) -> Any:
    found = imported.get(origin.key) or _reloaded.get(origin.key)
    if found is None:
        try:
            found = origin.load(*origin.arguments)
        except Error as error:
            return _Unavailable(error)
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
