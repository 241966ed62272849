"""`tessgen build`."""

import argparse
from dataclasses import replace
from pathlib import Path

from tessgen import pipeline
from tessgen.building import package, runtime, unlisted
from tessgen.planning import describe
from tessgen.planning.describe import counted
from tessgen.reading import inputs
from tessrun import __version__
from tessrun.contents import CONTENTS
from tessrun.errors import AdmissionError

from . import options

_NO_OUTPUT = Path("build")  # `is` tells it from the same path on the command line


def register(commands: options.Commands) -> None:
    examples = "kernels.toml\nkernels.toml --target a65 --runtime -o deploy\ndeploy/kernels"
    parser = options.command(commands, "build", build, examples)
    options.add_spec(parser, kernel=False)
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, default=_NO_OUTPUT, help="default: build")
    parser.add_argument("--name", help="the package's name (default: from the file's)")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--runtime", action="store_true", help="also put tessrun in DIR, for a board")
    extent.add_argument("--sources-only", action="store_true", help="compile nothing; for C and C++ projects")


def build(arguments: argparse.Namespace) -> None:
    """Generate and compile a Python package, with its C. SPEC may also be a package, to build it again."""
    spec, name, target, parent = arguments.spec, arguments.name, arguments.target, arguments.output
    if package.is_package(spec):
        source = inputs.of_package(spec, name, options.pack_flags(arguments))
        target = _stored_target(spec) if target is options.NO_TARGET else target
        folder = parent / source.name
        if parent is _NO_OUTPUT:
            folder = spec.resolve() if name is None else spec.resolve().with_name(name)
    else:
        source = options.read_inputs(arguments)
        folder = parent / source.name
    target, project = pipeline.resolve(target), options.read_project(arguments, source)
    if project.recipe:  # as it was understood, so that no later default changes the package
        source = replace(source, options=replace(source.options, recipe=project.recipe))
    # A copy from another release could not open the package.
    copies_runtime = arguments.runtime or (runtime.has_copy(folder.parent) and not arguments.sources_only)
    if copies_runtime:
        runtime.check_place(folder.parent)
    package.write(pipeline.generate(project, target), folder, source.as_files(), not arguments.sources_only)
    print(f"wrote {folder}: {counted(len(project.requests), 'kernel')} for {target}")
    if copies_runtime:
        print(f"wrote {runtime.write(folder.parent)}: the runtime, version {__version__}")
    if recipe := project.recipe:
        print(f"its task is {recipe.task}, from frames that it fits by {recipe.fit} and {recipe.resize}")
    if project.detector:
        print(f"it detects as {describe.detector(project.detector)}")
    for stage in project.pack.stages if project.pack else ():
        for tensor in (head.tensor for head in stage.outputs if head.tensor.plugin):
            print(f"the output {tensor.name!r} ends at the plugin {tensor.plugin!r}, which is not run here")


def _stored_target(folder: Path) -> str:
    target = (unlisted.contents(folder) or {}).get("target")
    if target not in pipeline.TARGETS:
        raise AdmissionError(
            f"{folder / CONTENTS} is missing or damaged, so the package's target is not known. "
            f"Give it with --target: {', '.join(pipeline.TARGETS)}."
        )
    return str(target)
