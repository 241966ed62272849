"""`tessgen build`."""

import argparse
from pathlib import Path

from tessgen import pipeline
from tessgen.building import package, runtime
from tessgen.planning import describe
from tessgen.planning.describe import counted
from tessrun import __version__

from . import options


def register(commands: options.Commands) -> None:
    parser = options.command(
        commands, "build", build, "kernels.toml\nkernels.toml --target a65 --runtime -o deploy"
    )
    options.add_spec(parser, kernel=False)
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, default=Path("build"), help="default: build"
    )
    parser.add_argument("--name", help="the package's name (default: from the file's)")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--runtime", action="store_true", help="also put tessrun in DIR, for a board")
    extent.add_argument("--sources-only", action="store_true", help="compile nothing; for C and C++ projects")


def build(arguments: argparse.Namespace) -> None:
    """Generate and compile a Python package, with a C header and sources."""
    target, recipe = pipeline.resolve(arguments.target), options.read_recipe(arguments)
    project = options.read_project(arguments, recipe)
    if arguments.runtime:
        runtime.check_place(arguments.output)
    bundle = pipeline.generate(project, target)
    folder = package.write(bundle, arguments.output, recipe.as_files(), compiles=not arguments.sources_only)
    print(f"wrote {folder}: {counted(len(project.requests), 'kernel')} for {target}")
    if arguments.runtime:
        print(f"wrote {runtime.write(arguments.output)}: the runtime, version {__version__}")
    if project.detector:
        print(f"it detects as {describe.detector(project.detector)}")
    for stage in project.pack.stages if project.pack else ():
        for tensor in (head.tensor for head in stage.outputs if head.tensor.plugin):
            print(f"the output {tensor.name!r} ends at the plugin {tensor.plugin!r}, which is not run here")
