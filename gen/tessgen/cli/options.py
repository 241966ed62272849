"""The arguments that several commands share."""

import argparse
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tessgen import pipeline
from tessgen.planning.describe import counted
from tessgen.reading import inputs, project
from tessgen.reading.packs.boundary import Options
from tessrun.contents import Record
from tessrun.contents.packs import PackRecord
from tessrun.errors import AdmissionError, RangeWarning

from . import flags

Commands = Any  # argparse does not publish the type of its subparsers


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
    flags.add(parser)


def pack_flags(arguments: argparse.Namespace) -> Record:
    """What the flags state, as `inputs.options_of` takes it."""
    before, after = arguments.nchw or arguments.nchw_inputs, arguments.nchw or arguments.nchw_outputs
    nchw = before if before == after else "inputs" if before else "outputs"
    return flags.stated(arguments) | {"nchw": nchw, "reverse": arguments.reverse}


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
