"""The one description of a model: how a picture becomes its input, and what its outputs mean."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .errors import AdmissionError, brief_repr
from .frames.placement import CENTERS, FITS, MOST_SIDE

VERSION = 1
TASKS = ("detect", "classify", "embed", "labels", "map", "tensors")
OWN_SIDE = "side"  # as `shorter`: the tensor's own shorter side
SOFTMAX_ERROR = 1 / 32  # of the sum of a BF16 softmax
_MOST_ITEMS = 1 << 22


class Usual(str):
    """A default that gives way to a recipe. The same word from a user does not."""

    __slots__ = ()


def _is_integer(value: Any, least: int, most: float) -> bool:
    return type(value) is int and least <= value <= most


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < math.inf


def _each(test: Callable[[Any], bool], *counts: int) -> Callable[[Any], bool]:
    """A test of a list, of one of these lengths or of any."""
    return lambda value: (
        type(value) is tuple and (not counts or len(value) in counts) and all(map(test, value))
    )


def _one_or_each(test: Callable[[Any], bool], *counts: int) -> Callable[[Any], bool]:
    return lambda value: test(value) or _each(test, *counts)(value)


def _field(rule: str, test: Callable[[Any], bool]) -> Any:
    """One that may be left unstated. `rule` says what `test` asks of it."""
    return dataclasses.field(default=None, metadata={"rule": rule, "test": test})


def _choice(*choices: Any) -> Any:
    rule = f"one of {', '.join(map(json.dumps, choices))}"
    return _field(rule, lambda value: any(type(value) is type(each) and value == each for each in choices))


def _text(rule: str) -> Any:
    return _field(rule, lambda value: type(value) is str)


def _is_fraction(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each field is a key of a recipe file. One that is None comes from `base`, or from a detector's family.

    `mean`, `std` and `fill` are in pixel units, from 0 to 255. `mean` and `std` are in the model's own
    `order`, and `fill` is RGB. `detect` holds the fields of a `Detect`.
    """

    version: int = VERSION
    base: str | None = _text("the name of a recipe")

    # ---- The way in ----
    size: Sequence[int] | None = _field("(height, width)", _each(lambda x: _is_integer(x, 1, MOST_SIDE), 2))
    resize: str | None = _text("the name of a filter")
    fit: str | None = _choice(*FITS)
    shorter: int | str | None = _field(
        f'a side of up to {MOST_SIDE}, or "{OWN_SIDE}"',
        lambda x: x == OWN_SIDE or _is_integer(x, 1, MOST_SIDE),
    )
    center: bool | str | None = _choice(*CENTERS)
    fill: int | Sequence[int] | str | None = _field(
        'an integer from 0 to 255, three of them, or "zero"',
        lambda value: value == "zero" or _one_or_each(lambda x: _is_integer(x, 0, 255), 3)(value),
    )
    matrix: str | None = _text("the name of a colour matrix")
    order: str | None = _choice("rgb", "bgr")
    channel_order: Sequence[int] | None = _field("a list of channels", _each(lambda x: _is_integer(x, 0, 3)))
    mean: float | Sequence[float] | None = _field(
        "a number, or one for each channel", _one_or_each(_is_number)
    )
    std: float | Sequence[float] | None = _field(
        "a number, or one for each channel", _one_or_each(_is_number)
    )
    values: Any = _field("256 numbers, or 256 for each channel", _each(_one_or_each(_is_number)))
    check_range: bool | None = _choice(True, False)

    # ---- The way out ----
    task: str | None = _choice(*TASKS)
    head: int | str | None = _field("a head's name or index", lambda value: type(value) in (int, str))
    activation: str | None = _choice("softmax", "sigmoid", "none")
    classes: int | None = _field("the number of classes", lambda value: _is_integer(value, 1, 2**31))
    names: Sequence[str] | None = _field(
        "a list with a string for each class", _each(lambda x: type(x) is str)
    )
    threshold: float | Sequence[float] | None = _field(
        "a number from 0 to 1, or one for each class", _one_or_each(_is_fraction)
    )
    iou: float | None = _field("a number from 0 to 1", _is_fraction)
    limit: int | None = _field("an integer from 0 to 2^31", lambda value: _is_integer(value, 0, 2**31))
    detect: Any = _field("a table with the fields of Detect", lambda value: type(value) is dict)

    def __post_init__(self) -> None:
        if not _is_integer(self.version, VERSION, VERSION):
            raise AdmissionError(
                f"version is {brief_repr(self.version)}; this release reads recipes of version {VERSION}. "
                "Write that, or upgrade tessgen."
            )
        detect = {"family": self.detect} if isinstance(self.detect, str) else self.detect
        given = vars(self) | {"names": listed_names(self.names), "detect": detect}
        for field in dataclasses.fields(self)[1:]:
            value = vars(self)[field.name] = _plain(given[field.name])
            if value is not None and not field.metadata["test"](value):
                raise AdmissionError(f"{field.name} is {brief_repr(value)}; give {field.metadata['rule']}.")

    @property
    def stated(self) -> dict[str, Any]:
        """The fields that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def __str__(self) -> str:
        """As a recipe file."""
        own = self.stated
        detect = own.pop("detect", {})
        lines = [*map(_line, own.items()), *["", "[detect]"] * bool(detect), *map(_line, detect.items())]
        return "\n".join(lines) + "\n"


def listed_names(given: Any) -> Any:
    """Names as a list, if they are a mapping by index. COCO's ids have gaps, which get their numbers."""
    if not (isinstance(given, Mapping) and all(re.fullmatch("[0-9]{1,6}", str(key)) for key in given)):
        return given
    by_index = {int(key): name for key, name in given.items()}
    return [by_index.get(index, str(index)) for index in range(max(by_index, default=-1) + 1)]


def _plain(value: Any, depth: int = 5) -> Any:
    """As JSON and TOML hold it, but with tuples for lists. A dataclass gives the fields that it states."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MOST_ITEMS:
        value = value.tolist()
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping) and depth:
        return {key: _plain(each, depth - 1) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple | range) and depth and len(value) <= _MOST_ITEMS:
        return tuple(_plain(each, depth - 1) for each in value)
    return str(value) if isinstance(value, str) else value


def _line(item: tuple[str, Any]) -> str:
    key, value = item
    texts = [_toml(each) for each in value] if isinstance(value, tuple) else []
    if sum(map(len, texts)) < 80:
        return f"{key} = {_toml(value)}"
    rows = [""]
    for text in texts:
        rows += [""] * (bool(rows[-1]) and len(rows[-1]) + len(text) > 100)
        rows[-1] += f" {text},"
    return "\n   ".join([f"{key} = [", *rows]) + "\n]"


def _toml(value: Any) -> str:
    if isinstance(value, str):
        is_plain = (char.isprintable() and char not in '"\\' for char in value)
        chars = (x if plain else f"\\U{ord(x):08X}" for x, plain in zip(value, is_plain, strict=True))
        return f'"{"".join(chars)}"'
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, tuple) else json.dumps(value)
