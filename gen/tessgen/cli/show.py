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
    kernels, bundle = project.only(arguments.kernel), pipeline.generate(project, target)
    names = [*kernels, *(["detect"] if project.detector_for(arguments.kernel) else [])]
    paths = dict.fromkeys(path for name in names for path in bundle.sources[name])
    print("\n".join(bundle.files[path] for path in paths), end="")
