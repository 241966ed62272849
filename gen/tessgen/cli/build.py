"""`tessgen build`."""

import argparse
from pathlib import Path

from tessgen import pipeline
from tessgen.building import package
from tessgen.planning import describe
from tessgen.planning.describe import counted

from . import options


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "build", build, "kernels.toml\nkernels.toml --target a65 -o deploy")
    options.add_spec(parser, kernel=False)
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, default=Path("build"), help="default: build"
    )
    parser.add_argument("--name", help="the package's name (default: from the file's)")


def build(arguments: argparse.Namespace) -> None:
    """Generate and compile a Python package, with a C header and sources."""
    target, project = pipeline.resolve(arguments.target), options.read_project(arguments)
    folder = package.write(pipeline.generate(project, target), arguments.output)
    print(f"wrote {folder}: {counted(len(project.requests), 'kernel')} for {target}")
    if project.detector:
        print(f"it detects as {describe.detector(project.detector)}")
    for stage in project.pack.stages if project.pack else ():
        for tensor in (head.tensor for head in stage.outputs if head.tensor.plugin):
            print(f"the output {tensor.name!r} ends at the plugin {tensor.plugin!r}, which is not run here")
