"""The arguments that several commands share."""

import argparse
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tessgen import pipeline
from tessgen.planning.describe import counted
from tessgen.planning.detection import ACTIVATIONS, OFFSETS, ORDERS, ROLES
from tessgen.planning.families import FAMILIES, NAMED_SIZES
from tessgen.planning.pixels import FILTERS, MATRICES
from tessgen.planning.priors import SCHEMES
from tessgen.reading import inputs, project
from tessgen.reading.packs.boundary import Options
from tessrun.contents import Record
from tessrun.contents.packs import PackRecord
from tessrun.errors import AdmissionError, RangeWarning, located
from tessrun.files import limits
from tessrun.frames.formats import FORMATS

Commands = Any  # argparse does not publish the type of its subparsers
# The flags of `add_spec` that take several numbers.
NUMBER_LISTS = "--mean", "--std", "--channel-order", "--detect-size", "--detect-strides"


class _Default(str):
    """A flag's default, which `is` tells from the same word on the command line."""


NO_TARGET = _Default("native")


def command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int | None], examples: str
) -> argparse.ArgumentParser:
    """Add a subcommand, described by its function's docstring."""
    summary = (run.__doc__ or "").strip()
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary[:1].lower() + summary[1:].rstrip("."),
        description=summary,
        epilog="examples:\n" + "".join(f"  tessgen {name} {line}\n" for line in examples.split("\n")),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    return parser


def add_spec(parser: argparse.ArgumentParser, kernel: bool = True) -> None:
    """SPEC, the target, and optionally one kernel's name."""
    parser.add_argument(
        "spec",
        metavar="SPEC",
        type=Path,
        help="a TOML spec file, or a model pack: its archive, its folder or its manifest",
    )
    if kernel:
        parser.add_argument("kernel", metavar="KERNEL", nargs="?", help="one kernel of it (default: all)")
    parser.add_argument(
        "--target",
        metavar="T",
        default=NO_TARGET,
        help=f"native, {', '.join(pipeline.TARGETS)} (default: native)",
    )
    packs = parser.add_argument_group("for a model pack")
    packs.add_argument("--nchw", action="store_true", help="the model's inputs and outputs are NCHW")
    packs.add_argument("--nchw-inputs", action="store_true", help="only its inputs are")
    packs.add_argument("--nchw-outputs", action="store_true", help="only its outputs are")
    packs.add_argument("--reverse", action="store_true", help="also build decode_inputs and encode_outputs")
    packs.add_argument(
        "--pixels", action="store_true", help="images are uint8 frames; implied by those below"
    )
    packs.add_argument("--mean", type=float, nargs="+", help="in pixel units, 0 to 255")
    packs.add_argument("--std", type=float, nargs="+", help="in pixel units too")
    packs.add_argument(
        "--no-range-check",
        dest="check_range",
        action="store_const",
        const=False,
        help="take a mean and std that do not fit the pack's range",
    )
    packs.add_argument("--channel-order", type=int, nargs="+", metavar="C", help="2 1 0 for BGR frames")
    packs.add_argument(
        "--format", type=str.lower, metavar="NAME", help=f"of the frames: {', '.join(FORMATS)}"
    )
    packs.add_argument("--matrix", metavar="NAME", help=f"for YUV: {', '.join(MATRICES)} (default: auto)")
    packs.add_argument("--resize", metavar="HOW", help=f"{', '.join(FILTERS)} (default: linear)")
    packs.add_argument("--pixel-values", type=Path, metavar="NPY", help="each channel's 256 FP32 values")
    _add_detect(parser)


def _add_detect(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a detector", "Most packs need only the family.")
    group.add_argument("--detect", metavar="FAMILY", help=f"also build detect: {', '.join(FAMILIES)}")
    for role in ROLES:
        group.add_argument(f"--detect-{role}", metavar="A,B", help=f"the heads of {role}, by name or index")
    group.add_argument("--detect-prototypes", metavar="HEAD", help="the head of the masks' prototypes")
    group.add_argument("--detect-activation", metavar="HOW", help=f"of the scores: {', '.join(ACTIVATIONS)}")
    group.add_argument(
        "--detect-box-activation",
        metavar="HOW",
        help="that a DETR's or a YOLOv5's boxes lack: none or sigmoid",
    )
    group.add_argument("--detect-bins", type=int, metavar="N", help="for yolov8: of each side of a box")
    group.add_argument(
        "--detect-names", type=Path, metavar="TXT", help="the classes' names, one on each line"
    )
    group.add_argument("--detect-size", type=int, nargs=2, metavar=("H", "W"), help="of the image")
    group.add_argument(
        "--detect-priors",
        metavar="WHOSE",
        help=f"an .npy; or for ssd {' or '.join(SCHEMES)}, and for yolov5 {' or '.join(NAMED_SIZES)}",
    )
    group.add_argument("--detect-offsets", metavar="ORDER", help=f"for ssd: {' or '.join(OFFSETS)}")
    group.add_argument("--detect-order", metavar="ORDER", help=f"for ssd: {' or '.join(ORDERS)}")
    group.add_argument(
        "--detect-strides", type=float, nargs="+", metavar="S", help="of each level, the finest first"
    )
    group.add_argument(
        "--detect-keypoint-shape", type=int, nargs=2, metavar=("K", "N"), help="K points of N values"
    )


def pack_flags(arguments: argparse.Namespace) -> Record:
    """What the flags state, as `inputs.options_of` takes it."""
    before, after = arguments.nchw or arguments.nchw_inputs, arguments.nchw or arguments.nchw_outputs
    nchw = before if before == after else "inputs" if before else "outputs"
    return {
        "nchw": nchw,
        "pixels": _pixels(arguments),
        "detect": _detect(arguments),
        "reverse": arguments.reverse,
    }


def pack_options(arguments: argparse.Namespace) -> Options:
    return inputs.options_of(pack_flags(arguments))


def read_inputs(arguments: argparse.Namespace) -> inputs.BuildInputs:
    return inputs.read(arguments.spec, getattr(arguments, "name", None), pack_options(arguments))


def read_project(arguments: argparse.Namespace, source: inputs.BuildInputs | None = None) -> project.Project:
    read = project.planned(source or read_inputs(arguments), arguments.spec)
    for warning in read.warnings:
        print(f"tessgen: warning: {warning}", file=sys.stderr)
        warnings.filterwarnings("ignore", re.escape(warning), RangeWarning)  # loading it would say so again
    return read


def stage_number(pack: PackRecord, given: int | None, of_inputs: bool) -> int:
    """That of --stage. By default, inputs are the first stage's, and outputs the last's."""
    count = len(pack.stages)
    if given is None:
        return 0 if of_inputs else count - 1
    if not 0 <= given < count:
        raise AdmissionError(
            f"--stage is {given}; this pack has {counted(count, 'stage')}. Use 0 to {count - 1}."
        )
    return given


def _pixels(arguments: argparse.Namespace) -> Record | None:
    flags = "mean", "std", "channel_order", "format", "matrix", "resize", "check_range"
    given = {name: getattr(arguments, name) for name in flags}
    if arguments.pixel_values:
        given["values"] = _loaded(arguments.pixel_values)
    given = {name: value for name, value in given.items() if value is not None}
    return given if given or arguments.pixels else None


def _detect(arguments: argparse.Namespace) -> Record:
    flags = (
        name for name, value in vars(arguments).items() if name.startswith("detect_") and value is not None
    )
    given = {name.removeprefix("detect_"): getattr(arguments, name) for name in flags}
    for role in given.keys() & set(ROLES):
        given[role] = [head_key(word.strip()) for word in given[role].split(",") if word.strip()]
    if "prototypes" in given:
        given["prototypes"] = head_key(given["prototypes"])
    if given.get("priors", "").lower().endswith(".npy"):
        given["priors"] = _loaded(Path(given["priors"]))
    if "names" in given:
        with located(given["names"]), limits.reading(), given["names"].open("rb") as file:
            given["names"] = [
                x.strip() for x in limits.read_text(file, limits.SPEC_BYTES).rstrip().splitlines()
            ]
    return given if arguments.detect is None else given | {"family": arguments.detect}


def head_key(word: str) -> int | str:
    """A head's index, or else its name."""
    return int(word) if re.fullmatch(r"-?[0-9]{1,9}", word) else word


def _loaded(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise AdmissionError(f"{path}: {error}. Write it with numpy.save.") from None
