"""The flags that describe a model. There is one for each field of a recipe, and of its detector."""

import argparse
import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tessgen.planning.detection import ACTIVATIONS, OFFSETS, ORDERS, ROLES, Detect
from tessgen.planning.families import FAMILIES, NAMED_SIZES
from tessgen.planning.pixels import FILTERS, MATRICES
from tessgen.planning.priors import SCHEMES
from tessgen.reading.recipes import files
from tessgen.reading.recipes.settling import OF_PIXELS
from tessrun.contents import Record
from tessrun.errors import AdmissionError, located
from tessrun.files import limits
from tessrun.frames.formats import FORMATS
from tessrun.frames.placement import FITS
from tessrun.recipe import TASKS, Recipe

CENTERS: dict[str, bool | str] = {"yes": True, "floor": "floor", "no": False}
_ONLY_IN_FILES = "version", "base", "size", "classes", "detect"


class _Flag(NamedTuple):
    metavar: Any
    help: str
    type: Any = str
    nargs: int | str | None = None
    read: Any = None  # makes the field from what was parsed
    name: str | None = None  # where it is not the field's


def head_key(word: str) -> int | str:
    """A head's index, or else its name."""
    return int(word) if re.fullmatch(r"-?[0-9]{1,9}", word) else word


def _heads(text: str) -> list[int | str]:
    return [head_key(word.strip()) for word in text.split(",") if word.strip()]


def _fill(text: str) -> int | tuple[int, ...] | str:
    if text == "zero":
        return text
    try:
        values = bytes(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"it is {text!r}; give a value from 0 to 255, one for each channel as in 124,116,104, or zero"
        ) from None
    return values[0] if len(values) == 1 else tuple(values)


def _word_of(choices: Any) -> Any:
    def checked(word: str) -> str:
        if word not in choices:
            raise argparse.ArgumentTypeError(f"invalid choice: {word!r} (choose from {', '.join(choices)})")
        return word

    return checked


def _array(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise AdmissionError(f"{path}: {error}. Write it with numpy.save.") from None


def _priors(word: str) -> Any:
    return _array(Path(word)) if word.lower().endswith(".npy") else word


def _lines(path: Path) -> list[str]:
    with located(path), limits.reading(), path.open("rb") as file:
        return [line.strip() for line in limits.read_text(file, limits.SPEC_BYTES).rstrip().splitlines()]


_NAMES = _Flag("TXT", "the classes' names, one on each line", Path, read=_lines)
_OF_A_RECIPE = {
    "resize": _Flag("HOW", f"{', '.join(FILTERS)} (default: linear)"),
    "fit": _Flag("FIT", f"how a frame meets the tensor: {', '.join(FITS)}", _word_of(FITS)),
    "shorter": _Flag("N", "with --fit crop, first resize to this shorter side", int),
    "center": _Flag(
        "HOW", "yes; floor, to round the offset of --shorter down; or no", _word_of(CENTERS), read=CENTERS.get
    ),
    "fill": _Flag("V", "the border: a pixel value, R,G,B, or zero for the tensor's own zero", _fill),
    "matrix": _Flag("NAME", f"for YUV: {', '.join(MATRICES)} (default: auto)"),
    "order": _Flag("ORDER", "of the model's colours: rgb or bgr"),
    "channel_order": _Flag("C", "with no --format: 2 1 0 for BGR frames", int, "+"),
    "mean": _Flag(None, "in pixel units, 0 to 255", float, "+"),
    "std": _Flag(None, "in pixel units too", float, "+"),
    "values": _Flag("NPY", "each channel's 256 FP32 values", Path, read=_array, name="pixel-values"),
    "check_range": _Flag(
        None, "take a mean and std that do not fit the pack's range", None, name="no-range-check"
    ),
    "task": _Flag("TASK", ", ".join(TASKS)),
    "head": _Flag("HEAD", "that the task reads, by name or index", head_key),
    "activation": _Flag("HOW", "of a classifier: softmax, sigmoid or none"),
    "names": _NAMES,
    "threshold": _Flag("P", "that a detection's score must exceed (default: 0.25)", float),
    "iou": _Flag("P", "at which boxes suppress (default: the family's)", float),
    "limit": _Flag("N", "of detections in each sample (default: 300)", int),
}
_OF_DETECT: dict[str, _Flag] = {
    "family": _Flag("FAMILY", f"also build detect: {', '.join(FAMILIES)}", name="detect"),
    **{str(role): _Flag("A,B", f"the heads of {role}, by name or index", _heads) for role in ROLES},
    "prototypes": _Flag("HEAD", "the head of the masks' prototypes", head_key),
    "activation": _Flag("HOW", f"of the scores: {', '.join(ACTIVATIONS)}"),
    "box_activation": _Flag("HOW", "that a DETR's or a YOLOv5's boxes lack: none or sigmoid"),
    "size": _Flag(("H", "W"), "of the image", int, 2),
    "priors": _Flag("WHOSE", f"an .npy, or one of {', '.join([*SCHEMES, *NAMED_SIZES])}", read=_priors),
    "offsets": _Flag("ORDER", f"for ssd: {' or '.join(OFFSETS)}"),
    "order": _Flag("ORDER", f"for ssd: {' or '.join(ORDERS)}"),
    "strides": _Flag("S", "of each level, the finest first", float, "+"),
    "bins": _Flag("N", "for yolov8: of each side of a box", int),
    "keypoint_shape": _Flag(("K", "N"), "K points of N values", int, 2),
    "names": _NAMES,
}
# By the name that argparse keeps each under. A field with no row above is a KeyError here.
_FLAGS = {
    prefix + field.name: rows[field.name]
    for record, prefix, rows in ((Recipe, "", _OF_A_RECIPE), (Detect, "detect_", _OF_DETECT))
    for field in dataclasses.fields(record)
    if prefix + field.name not in _ONLY_IN_FILES
}
_SPELLINGS = {key: f"--{flag.name or key.replace('_', '-')}" for key, flag in _FLAGS.items()}
NUMBER_LISTS = [_SPELLINGS[key] for key, flag in _FLAGS.items() if flag.nargs]


def add(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("for a model", "A flag replaces that field of the recipe.")
    detector = parser.add_argument_group("for a detector", "Most packs need only the family.")
    model.add_argument("--recipe", metavar="RECIPE", help="a name, a file, or a model's folder")
    model.add_argument(
        "--format", type=str.lower, metavar="NAME", help=f"of the frames: {', '.join(FORMATS)}"
    )
    model.add_argument("--pixels", action="store_true", help="with no --format, images are uint8 frames")
    for key, flag in _FLAGS.items():
        takes: dict[str, Any] = {"metavar": flag.metavar, "type": flag.type, "nargs": flag.nargs}
        (detector if key.startswith("detect_") else model).add_argument(
            _SPELLINGS[key],
            dest=key,
            help=flag.help,
            **(takes if flag.type else {"action": "store_const", "const": False}),
        )


def stated(arguments: argparse.Namespace) -> Record:
    """What the flags state, as `inputs.options_of` takes it."""
    parsed = {key: value for key in _FLAGS if (value := getattr(arguments, key)) is not None}
    given = {key: _FLAGS[key].read(x) if _FLAGS[key].read else x for key, x in parsed.items()}
    detect = {key.removeprefix("detect_"): given.pop(key) for key in parsed if key.startswith("detect_")}
    pixels = {key: given.pop(key) for key in OF_PIXELS if key in given}
    pixels |= {"format": arguments.format} if arguments.format else {}
    if arguments.recipe is None:  # then the command may take these for its own call
        given = {
            key: value for key, value in given.items() if key not in getattr(arguments, "of_the_call", ())
        }
    return {
        "recipe": None if arguments.recipe is None else files.read(arguments.recipe),
        "pixels": pixels if pixels or arguments.pixels else None,
        "detect": detect,
        "stated": given,
    }
