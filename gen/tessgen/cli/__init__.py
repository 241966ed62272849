"""The `tessgen` command. Each subcommand has a module of its name, which adds it to the parser."""

import argparse
import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tessgen.emitting.environment import templates_folder
from tessrun import Error, __version__

from . import bench, build, cache, compare, doctor, explain, flags, outputs, run, show, verify

_EXAMPLES = """\
examples:
  tessgen build model_mpk.tar.gz                  write the package build/model, with pre and post
  tessgen build model_mpk.tar.gz --target a65     the same for the board
  tessgen explain model_mpk.tar.gz --html m.html  draw its layouts, and show each target's source
  tessgen run model_mpk.tar.gz post dump.bin -o heads.npz
                                                  decode what the MLA gave
  tessgen compare model_mpk.tar.gz dump.bin onnx.npz
                                                  say why a dump is not what was expected
  tessgen show kernels.toml camera                print the source of one kernel of a spec file
  tessgen doctor                                  check this machine

Each command has its own --help.
"""


class _CmakeDir(argparse.Action):
    """As `--version`, which would break a long path across lines."""

    def __call__(self, parser: argparse.ArgumentParser, *given: Any, **named: Any) -> None:
        print(templates_folder() / "cmake")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="tessgen",
        description="Generate exact, vectorized kernels for the tensors at the edge of SiMa.ai's MLA.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"tessgen {__version__}")
    top.add_argument(
        "--cmake-dir", action=_CmakeDir, nargs=0, help="print the folder for find_package(tessgen)"
    )
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (build, show, explain, run, compare, verify, bench, doctor, cache):
        module.register(commands)
    return top


def _lists_last(words: list[str]) -> list[str]:
    """Move each flag with a list of numbers to the end, where argparse cannot add SPEC to the list."""
    end = words.index("--") if "--" in words else len(words)
    pending, others, lists = words[:end], list[str](), list[str]()
    while pending:
        word = pending.pop(0)
        takes_list = word.startswith("--") and any(flag.startswith(word) for flag in flags.NUMBER_LISTS)
        numbers = list(itertools.takewhile(_is_number, pending)) if takes_list else []
        (lists if numbers else others).extend([word, *numbers])
        del pending[: len(numbers)]
    return [*others, *lists, *words[end:]]


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _parse(words: list[str]) -> argparse.Namespace:
    top = parser()
    arguments, extra = top.parse_known_args(_lists_last(words))
    # argparse gives up on an optional KERNEL, and on further INPUTs, once it has seen a flag before them.
    if not any(word.startswith("-") for word in extra):
        if len(extra) == 1 and getattr(arguments, "kernel", "") is None:
            arguments.kernel = extra.pop()
        while extra and hasattr(arguments, "inputs"):
            arguments.inputs.append(Path(extra.pop(0)))
    if extra:
        top.error(f"unrecognized arguments: {' '.join(extra)}")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    try:
        outputs.check(arguments)
        status: int = arguments.run(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as from `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Error, OSError, MemoryError) as error:
        print(f"tessgen: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
