"""Read a TOML spec file into plans."""

import dataclasses
import difflib
import inspect
import tomllib
from collections.abc import Collection
from typing import Any

from tessgen.emitting import names
from tessgen.planning.admission import check_inference
from tessgen.planning.operations import NAMED, TABLE
from tessgen.planning.pixels import Pixels, with_frame_channels
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import is_integer
from tessrun.contents import LAYOUTS
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import limits
from tessrun.specs import TensorSpec

VERSION = 1
_OPERATIONS = {operation.__name__.lower(): operation for operation in NAMED}

_FACTORS = {"multiplier", "scale"}

Table = dict[str, Any]


def document(text: str) -> Table:
    """Any TOML file's keys."""
    limits.check_nesting(text, limits.TOML_TOKENS)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise AdmissionError(f"not valid TOML: {error}. Mend that line.") from None


def parse(text: str) -> dict[str, Plan]:
    """The plans of a spec file, by kernel name."""
    whole = document(text)
    version = whole.get("version", VERSION)
    if not is_integer(version) or version != VERSION:
        raise AdmissionError(
            f"version is {brief_repr(version)}; this tessgen reads {VERSION}. "
            + (
                "Correct it, or upgrade tessgen."
                if is_integer(version)
                else "Write a number, without quotes."
            )
        )
    check_keys(whole, required=["kernels"], optional=["version"])
    kernels = _table(whole["kernels"], "kernels")
    if not kernels:
        raise AdmissionError("kernels is empty; a spec needs at least one. Add a [kernels.NAME] table.")
    limits.check_count(len(kernels), "kernels", limits.KERNELS)
    plans = {}
    for name, kernel in kernels.items():
        names.check(name, "a kernel's name")
        with located(f"kernels.{name}"):
            plans[name] = _plan(_table(kernel, "it"))
    return plans


def _plan(kernel: Table) -> Plan:
    if "op" not in kernel:
        fields = {field.name for op in _OPERATIONS.values() for field in dataclasses.fields(op)}
        check_keys(kernel, required=["op"], optional=["shape", "input", "output", *sorted(fields)])
    operation = _OPERATIONS[_one_of(kernel["op"], "op", _OPERATIONS)]
    takes_frames = TABLE[operation].kind == "frame"
    if takes_frames and "pixels" in kernel:
        with located("pixels"):
            kernel = kernel | {"pixels": _construct(Pixels, _table(kernel["pixels"], "it"), required=[])}
    op = _construct(operation, kernel, required=["op", "shape", "input", "output"])
    specs = []
    for role in ("input", "output"):
        with located(role):
            specs.append(_spec(kernel["shape"], _table(kernel[role], "it")))
    if takes_frames:
        specs[0] = with_frame_channels(specs[0], op.pixels)
    return check_inference(op, *specs)


def _spec(shape: Any, side: Table) -> TensorSpec:
    layout = _one_of(side.get("layout", "contiguous"), "layout", ["contiguous", *LAYOUTS])
    if "layout" not in side:
        for key in side.keys() & {"tile_shape", "byte_strides"}:
            fitting = " or ".join(
                f'"{name}"' for name in LAYOUTS if (name == "strided") == (key == "byte_strides")
            )
            raise AdmissionError(
                f"{key} is given, but no layout; a contiguous tensor has none. Add layout = {fitting}."
            )
    built = _construct(LAYOUTS.get(layout, lambda: None), side, required=["dtype"], optional=["layout"])
    return TensorSpec(shape, side["dtype"], built)


def _construct(make: Any, table: Table, required: list[str], optional: Collection[str] = ()) -> Any:
    """Call `make` with the keys of a table that are its parameters. Any other key must be named."""
    parameters = inspect.signature(make).parameters
    needed = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    check_keys(table, [*required, *needed], [*optional, *parameters])
    return make(**{name: table[name] for name in parameters if name in table})


def _table(value: Any, what: str) -> Table:
    if not isinstance(value, dict):
        raise AdmissionError(f"{what} is {brief_repr(value)}; write it as a table of keys and values.")
    return value


def check_keys(table: Table, required: list[str], optional: list[str]) -> None:
    """Refuse a table that lacks a key, or has one that is not known."""
    known = list(dict.fromkeys(required + optional))
    for key in table:
        if key in _FACTORS and key not in known and _FACTORS & set(known):
            raise AdmissionError(
                f"the key {key!r} is not known here; quantizing takes a multiplier and dequantizing a scale, "
                "and each is the other's reciprocal. Give the other one."
            )
        if key not in known:
            raise AdmissionError(f"the key {brief_repr(key)} is not known here. {suggestion(key, known)}")
    for key in required:
        if key not in table:
            raise AdmissionError(f"the key {key!r} is missing; {', '.join(required)} must be given. Add it.")


def _one_of(value: Any, what: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise AdmissionError(
            f"{what} is {brief_repr(value)}, which is not known. {suggestion(value, choices)}"
        )
    return value


def suggestion(given: object, choices: Collection[str]) -> str:
    """The way out of a wrong word: the right one if it is close, or else all of them."""
    word = given[: names.LONGEST].lower() if isinstance(given, str) else ""
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of {', '.join(choices)}."
