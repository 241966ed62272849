"""`tessgen show`."""

import argparse

from tessgen import pipeline

from . import options


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "show", show, "kernels.toml\nkernels.toml camera --target a65")
    options.add_spec(parser)


def show(arguments: argparse.Namespace) -> None:
    """Print the emitted source."""
    target, project = pipeline.resolve(arguments.target), options.read_project(arguments)
    print("\n".join(pipeline.sources(project, arguments.kernel, target)), end="")
