"""A publisher's settings, each checked as it is read, and the numbers that they make of pixels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tessrun.errors import AdmissionError, brief_repr
from tessrun.frames.placement import MOST_SIDE
from tessrun.recipe import listed_names

T = TypeVar("T")
Floats = NDArray[np.float32]
Stated = dict[str, Any]  # some fields of a recipe

WAY_OUT = "Write a recipe file for this model."
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LEVELS = np.arange(256, dtype=np.float32)
_LEAST, _MOST = 1e-6, 1e6  # of a factor. Within these, no step of a normalization leaves FP32's range


def is_side(value: Any) -> bool:
    return type(value) is int and 1 <= value <= MOST_SIDE


def are_sides(value: Any, count: int) -> bool:
    return isinstance(value, list | tuple) and len(value) == count and all(map(is_side, value))


class Settings:
    """A table whose keys may be in any letter case. One that is absent reads as None."""

    def __init__(self, values: Mapping[str, Any], where: str) -> None:
        self.values, self.where = {key.lower(): value for key, value in values.items()}, where

    def over(self, defaults: Mapping[str, Any]) -> Settings:
        return Settings({**defaults, **self.values}, self.where)

    def get(self, key: str) -> Any:
        return self.values.get(key)

    def refusal(self, key: str, rule: str, way_out: str = WAY_OUT) -> AdmissionError:
        value = brief_repr(self.values[key]) if key in self.values else "missing"
        return AdmissionError(f"{key[:80]} in {self.where} is {value}; {rule}. {way_out}")

    def checked(self, key: str, rule: str, test: Callable[[Any], bool]) -> Any:
        if not test(self.get(key)):
            raise self.refusal(key, f"it must be {rule}", "Mend it, or write a recipe file.")
        return self.get(key)

    def flag(self, key: str) -> bool:
        return bool(self.checked(key, "true or false", lambda value: value in (None, False, True)))

    def text(self, key: str) -> str:
        """In lower case, and empty if there is none."""
        return str(self.checked(key, "a string", lambda value: isinstance(value, str | None)) or "").lower()

    def table(self, key: str) -> Settings | None:
        values = self.checked(key, "an object", lambda value: isinstance(value, dict | None))
        return None if values is None else Settings(values, f"{key} of {self.where}")

    def choice(self, key: str, choices: Mapping[Any, T], rule: str) -> T:
        value = self.get(key)
        value = value.lower() if isinstance(value, str) else value
        if type(value) not in (int, str) or value not in choices:
            raise self.refusal(key, rule)
        return choices[value]

    def factor(self, key: str) -> float:
        return float(self.checked(key, f"a number from {_LEAST:g} to {_MOST:g}", _from(_LEAST)))

    def mean_and_std(self, mean: str, std: str) -> tuple[Floats, Floats]:
        """Each as a column, with a row for each channel."""
        return self._column(mean, -_MOST), self._column(std, _LEAST)

    def _column(self, key: str, least: float) -> Floats:
        def test(value: Any) -> bool:
            items = value if isinstance(value, list | tuple) else [value]
            return len(items) in (1, 3) and all(map(_from(least), items))

        given = self.checked(key, f"one or three numbers, from {least:g} to {_MOST:g}", test)
        return np.broadcast_to(np.asarray(given, np.float32), 3)[:, None]

    def scaled(self, side: int, key: str) -> int:
        """The side that a picture is resized to, so that `side` is the fraction `key` of it."""
        if not is_side(resized := int(side / self.factor(key))):
            raise self.refusal(key, f"it makes a side of {resized}, and sides are from 1 to {MOST_SIDE}")
        return resized

    def check_colours(self, key: str) -> None:
        if self.get(key) not in (None, 3):
            raise self.refusal(key, "only a model of three channels says how a frame's colours reach it")

    def names(self, key: str) -> list[str] | None:
        def test(value: Any) -> bool:
            return value is None or (isinstance(value, list) and all(map(_is_text, value)))

        rule = "a string for each class, in a list or by index"
        return listed_names(self.checked(key, rule, lambda value: test(listed_names(value)))) or None


def _from(least: float) -> Callable[[Any], bool]:
    return lambda value: type(value) in (int, float) and least <= value <= _MOST


def _is_text(value: Any) -> bool:
    """JSON can spell half of a character, which no file of ours could hold."""
    return isinstance(value, str) and not any("\ud800" <= char <= "\udfff" for char in value)


def numbers(table: Floats, mean: Floats, std: Floats) -> Stated:
    """Columns of `mean` and `std` if they give every bit of a publisher's table, and else the table."""
    table = np.broadcast_to(table, (3, 256))
    if np.array_equal((LEVELS - mean) / std, table):
        return {"mean": _short(mean[:, 0]), "std": _short(std[:, 0])}
    return {"values": [_short(row) for row in table]}


def _short(values: Floats) -> list[float]:
    """With the fewest digits that give the same FP32."""
    return [float(np.format_float_scientific(value)) for value in values]
