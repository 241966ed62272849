"""`tessgen build` and `tessgen show`."""

import argparse
from pathlib import Path

from .. import packaging, targets
from ..generate import selection_path
from ..templating import counted
from . import options


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "build", build, "kernels.toml\nkernels.toml --target a65 -o deploy")
    options.add_spec(parser, kernel=False)
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, default=Path("build"), help="default: build"
    )
    parser.add_argument("--name", help="the package's name (default: from the file's)")
    parser = options.command(commands, "show", show, "kernels.toml\nkernels.toml camera --target a65")
    options.add_spec(parser)


def build(arguments: argparse.Namespace) -> None:
    """Generate and compile a Python package, with a C header and sources."""
    target, project = targets.resolve(arguments.target), options.read_project(arguments)
    folder = packaging.write(project.generate(target), arguments.output)
    print(f"wrote {folder}: {counted(len(project.plans), 'kernel')} for {target}")
    for stage in project.pack["stages"] if project.pack else ():
        for head in (head for head in stage["outputs"] if head["plugin"]):
            print(f"the output {head['name']!r} ends at the plugin {head['plugin']!r}, which is not run here")


def show(arguments: argparse.Namespace) -> None:
    """Print the emitted source."""
    target, project = targets.resolve(arguments.target), options.read_project(arguments)
    kernels, bundle = project.only(arguments.kernel), project.generate(target)
    paths = dict.fromkeys(bundle.contents["kernels"][kernel]["source"] for kernel in kernels)
    paths |= dict.fromkeys(path for kernel in kernels if (path := selection_path(kernel)) in bundle.files)
    print("\n".join(bundle.files[path] for path in paths), end="")
