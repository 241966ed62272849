"""The arguments that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import project, targets
from ..packs.boundary import Nchw, Options

Commands = Any  # argparse does not publish the type of its subparsers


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
        help="a TOML spec file, or a model pack: its .tar.gz, its folder or its manifest",
    )
    if kernel:
        parser.add_argument("kernel", metavar="KERNEL", nargs="?", help="one kernel of it (default: all)")
    parser.add_argument(
        "--target", metavar="T", default="native", help=f"{', '.join(targets.NAMES)} (default: native)"
    )
    packs = parser.add_argument_group("for a model pack")
    packs.add_argument("--nchw", action="store_true", help="the model's inputs and outputs are NCHW")
    packs.add_argument("--nchw-inputs", action="store_true", help="only its inputs are")
    packs.add_argument("--nchw-outputs", action="store_true", help="only its outputs are")


def read_project(arguments: argparse.Namespace) -> project.Project:
    inputs, outputs = arguments.nchw or arguments.nchw_inputs, arguments.nchw or arguments.nchw_outputs
    nchw: Nchw = inputs if inputs == outputs else "inputs" if inputs else "outputs"
    return project.read(arguments.spec, getattr(arguments, "name", None), Options(nchw))
