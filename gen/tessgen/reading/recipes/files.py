"""Find and read a recipe, and lay over it what the user states."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tessgen.planning.detection import Detect
from tessgen.reading import specfile
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import limits
from tessrun.recipe import Recipe

from . import published
from .named import NAMED

_FIELDS = [field.name for field in dataclasses.fields(Recipe)]
_OF_DETECT = [field.name for field in dataclasses.fields(Detect)]
# A field that is stated takes the place of these too.
_REPLACES = {
    "values": ("mean", "std"),
    "mean": ("values",),
    "std": ("values",),
    "order": ("channel_order",),
    "names": ("classes",),
}
_RESNET = (
    " There is no recipe called resnet, since its weights come with different ones: give their config.json, "
    "or torchvision_v1 or torchvision_v2."
)
_HUB = "tessgen downloads nothing. For a published model, fetch its config files and give their folder."


def read(given: Any) -> Recipe:
    """From a name, a file, a model's folder or a `Recipe`. The result has all that its base has."""
    if isinstance(given, str) and given.lower() in NAMED:
        if Path(given, "config.json").exists():
            raise AdmissionError(
                f"the recipe {given!r} is a name, and also a model's folder here. Write './{given}' for the "
                "folder. For the name, make it the base of a recipe."
            )
        given = NAMED[given.lower()]
    elif isinstance(given, str | os.PathLike) and os.path.exists(given):  # noqa: PTH110, which would raise
        with located(given), limits.reading():
            return read(_of_file(Path(given)))
    elif not isinstance(given, Recipe):
        raise AdmissionError(
            f"the recipe {brief_repr(os.fspath(given) if isinstance(given, os.PathLike) else given)} is no "
            f"file, no folder and no name that tessgen knows. {_names_like(given)}"
        )
    own = given.stated
    if (base := own.pop("base", None)) is not None and base.lower() not in NAMED:
        raise AdmissionError(f"base is {brief_repr(base)}; it must be a named recipe. {_names_like(base)}")
    return overlaid(NAMED[base.lower()] if base else Recipe(), own)


def of_fields(fields: Mapping[str, Any]) -> Recipe:
    """One whose keys come from a file."""
    specfile.check_keys(dict(fields), [], _FIELDS)
    return Recipe(**fields)


def overlaid(recipe: Recipe, fields: Mapping[str, Any]) -> Recipe:
    """A recipe in which some fields are stated anew. Those of `detect` are replaced one by one."""
    own, new = recipe.stated, of_fields(fields).stated
    _check_numbers(own, new)
    for replaced in (each for name in new for each in _REPLACES.get(name, ())):
        own.pop(replaced, None)
    if new.get("fit", "crop") != "crop":
        own.pop("shorter", None)
    if detect := new.get("detect"):
        with located("detect"):
            specfile.check_keys(detect, [], _OF_DETECT)
        new["detect"] = detect = own.get("detect", {}) | detect
        new = ({"names": detect.pop("names")} if "names" in detect else {}) | new
        own.pop("task", None)
    return Recipe(**own | new)


def _check_numbers(own: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """A mean or a std that is stated alone must go with the recipe's other one."""
    for name, other in (("mean", "std"), ("std", "mean")):
        if name not in new or other in new:
            continue
        if "values" in own:
            raise AdmissionError(
                f"{name} is given without {other}, and the recipe has a table of values in their place. "
                "Give both."
            )
        if other in own and 0 < np.abs(new[name]).max() < 1:
            raise AdmissionError(
                f"{name} is {brief_repr(new[name])}, and the recipe's {other} is {brief_repr(own[other])}. "
                "Both are in pixel units, from 0 to 255. Multiply it by 255, or give both."
            )


def _of_file(path: Path) -> Recipe:
    if path.is_dir() or path.suffix.lower() in (".json", ".onnx"):
        return published.read(path)
    with path.open("rb") as file:
        return of_fields(specfile.document(limits.read_text(file, limits.MANIFEST_BYTES)))


def _names_like(word: Any) -> str:
    text = word.lower() if isinstance(word, str) else ""
    if text.count("/") == 1 and not text.endswith((".json", ".toml", ".onnx")):
        return _HUB
    is_resnet = text.startswith("resnet") and "/" not in text
    return specfile.suggestion(word, sorted(NAMED)) + _RESNET * is_resnet
