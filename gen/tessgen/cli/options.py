"""The arguments that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import project, targets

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
    parser.add_argument("spec", metavar="SPEC", type=Path, help="a TOML spec file")
    if kernel:
        parser.add_argument("kernel", metavar="KERNEL", nargs="?", help="one kernel of it (default: all)")
    parser.add_argument(
        "--target", metavar="T", default="native", help=f"{', '.join(targets.NAMES)} (default: native)"
    )


def read_project(arguments: argparse.Namespace) -> project.Project:
    return project.read(arguments.spec, getattr(arguments, "name", None))
