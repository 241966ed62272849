"""Named tuples as the plain data that JSON holds, and back."""

from types import UnionType
from typing import Any, get_args


def stored(value: Any) -> Any:
    """A named tuple becomes a dict of its fields, at any depth."""
    if hasattr(value, "_asdict"):
        return {name: stored(each) for name, each in value._asdict().items()}
    return list(map(stored, value)) if isinstance(value, list | tuple) else value


def restored(kind: Any, value: Any) -> Any:
    """What `stored` was given, which had the type `kind`. In a union, None comes last."""
    if not isinstance(value, dict | list):
        return value
    if isinstance(kind, UnionType):
        return restored(get_args(kind)[0], value)
    if isinstance(value, list):
        return [restored(get_args(kind)[0], each) for each in value]
    return kind(*(restored(each, value[name]) for name, each in kind.__annotations__.items()))
