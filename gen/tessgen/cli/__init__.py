"""The `tessgen` command. Each subcommand has a module of its name, which adds it to the parser."""

import argparse
import os
import sys
from collections.abc import Sequence

from tessrun import Error, __version__

from . import bench, build, cache, doctor, explain, run, show, verify

_EXAMPLES = """\
examples:
  tessgen build model_mpk.tar.gz                  write the package build/model, with pre and post
  tessgen build model_mpk.tar.gz --target a65     the same for the board
  tessgen explain model_mpk.tar.gz --html m.html  draw its layouts, and show each target's source
  tessgen run model_mpk.tar.gz post dump.bin -o heads.npz
                                                  decode what the MLA gave
  tessgen show kernels.toml camera                print the source of one kernel of a spec file
  tessgen doctor                                  check this machine

Each command has its own --help.
"""


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="tessgen",
        description="Generate exact, vectorized kernels for the tensors at the edge of SiMa.ai's MLA.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"tessgen {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (build, show, explain, run, verify, bench, doctor, cache):
        module.register(commands)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    top = parser()
    arguments, extra = top.parse_known_args(argv)
    # argparse gives up on an optional KERNEL once it has seen a flag after SPEC.
    if len(extra) == 1 and not extra[0].startswith("-") and getattr(arguments, "kernel", "") is None:
        arguments.kernel = extra.pop()
    if extra:
        top.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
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
