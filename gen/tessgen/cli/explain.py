"""`tessgen explain`."""

import argparse
import json

from tessgen import pipeline

from . import options
from .outputs import Output, write_whole

_EXAMPLES = """\
model_mpk.tar.gz
model_mpk.tar.gz --html model.html
kernels.toml camera --target a65 --json"""


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "explain", explain, _EXAMPLES)
    options.add_spec(parser)
    parser.add_argument("--json", action="store_true", help="print the facts for a program to read")
    parser.add_argument(
        "--html", metavar="FILE", type=Output, help="write one page with pictures and each target's source"
    )


def explain(arguments: argparse.Namespace) -> None:
    """Show each kernel's layouts, storage and route, and why no faster path applies."""
    from tessgen.tools.explain import facts, page, text

    target, project = pipeline.resolve(arguments.target), options.read_project(arguments)
    if (
        project.recipe
        and arguments.kernel == "recipe" not in project.requests
        and not (arguments.json or arguments.html)
    ):
        print(project.recipe, end="")
        return
    subject = project, arguments.kernel, target
    if arguments.html:
        write_whole({arguments.html: page.of_project(*subject).encode()})
    if arguments.json:
        print(json.dumps(facts.of_project(*subject), indent=2))
    else:
        print(f"wrote {arguments.html}" if arguments.html else text.of_project(*subject))
