"""Check the numbers, lists and ranges that selection and detection take."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError, brief_repr

_NUMBERS = float, int, np.floating, np.integer
_HUGE = 2**200  # beyond any FP32, and still a float


def number(value: Any, name: str) -> float:
    """Any real number."""
    if type(value) is float:
        return value
    if isinstance(value, bool) or not isinstance(value, _NUMBERS):
        raise BindingError(f"{name} is {brief_repr(value)}; pass a number.")
    return float(max(-_HUGE, min(value, _HUGE)) if isinstance(value, int) else value)


def fraction(value: Any, name: str) -> float:
    """A number from 0 to 1."""
    if not 0 <= number(value, name) <= 1:
        raise BindingError(f"{name} is {brief_repr(value)}; pass a number from 0 to 1.")
    return float(value)


def flag(value: Any, name: str) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise BindingError(f"{name} is {brief_repr(value)}; pass True or False.")
    return bool(value)


def count(value: Any, name: str, least: int) -> int:
    """An integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise BindingError(f"{name} is {brief_repr(value)}; pass an integer of at least {least}.")
    return int(value)


def indices(values: Any, name: str) -> Array:
    """A flat list of integers."""
    try:
        given = np.asarray(values)
    except ValueError:  # a ragged list
        given = np.asarray(None)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise BindingError(f"{name} is {brief_repr(values)}; pass a list of integers.")
    return given


def channel_list(values: Any, total: int, name: str = "channels") -> Array:
    """A list of indices below `total`, as `int32`."""
    with contextlib.suppress(TypeError, ValueError):  # what is not of integers stays, and is refused
        if isinstance(values, slice | range):
            values = range(total)[values] if isinstance(values, slice) else values[: total + 1]
        elif isinstance(values, set | frozenset):
            values = sorted(values)
    given = indices(values, name)
    if (wrong := given[(given < 0) | (given >= total)]).size:
        raise BindingError(f"{name} holds {wrong[0]}; there are {total}. Use 0 to {total - 1}.")
    return given.astype(np.int32)


def channel_range(channels: Any, total: int) -> tuple[int, int]:
    """The first and the end of a range of channels."""
    try:
        chosen = range(total)[channels] if isinstance(channels, slice) else channels
    except (TypeError, ValueError):
        chosen = None
    if not (isinstance(chosen, range) and chosen.step == 1 and 0 <= chosen.start < chosen.stop <= total):
        raise BindingError(
            f"channels is {brief_repr(channels)}; pass a range or a slice of step 1 that is not empty, "
            f"within range(0, {total})."
        )
    return chosen.start, chosen.stop


def window(given: Any, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """A rectangle within the last two axes of `shape`."""
    if len(shape) < 2:
        raise BindingError(
            f"window is given, but the positions have shape {shape}, and no rows. Pass positions."
        )
    sides, (height, width) = indices(given, "window").tolist(), shape[-2:]
    if len(sides) != 4 or not (0 <= sides[0] <= sides[2] <= width and 0 <= sides[1] <= sides[3] <= height):
        raise BindingError(
            f"window is {brief_repr(given)}; pass (left, top, right, bottom) within {(0, 0, width, height)}."
        )
    left, top, right, bottom = map(int, sides)
    return left, top, right, bottom
