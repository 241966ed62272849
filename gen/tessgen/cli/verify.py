"""`tessgen verify`."""

import argparse
import functools
import sys
from collections.abc import Callable

from tessgen import pipeline
from tessgen.planning.describe import counted

from . import options


def register(commands: options.Commands) -> None:
    examples = "yolo_v8s_mpk.tar.gz\nyolo_v8s_mpk.tar.gz --target a65\nkernels.toml camera --exhaustive"
    parser = options.command(commands, "verify", verify, examples)
    options.add_spec(parser)
    parser.add_argument("--exhaustive", action="store_true", help="also try all 2^32 FP32 inputs (minutes)")


def verify(arguments: argparse.Namespace) -> int:
    """Run each kernel against the reference, bit for bit."""
    from tessgen.tools.verify import FAULTS, Verifier, verify_detector

    target, project = pipeline.resolve(arguments.target), options.read_project(arguments)
    requests, failures = project.only(arguments.kernel), 0
    with Verifier(requests.values(), target) as verifier:
        trials: dict[str, Callable[[], str]] = {}
        for name, request in requests.items():
            progress = functools.partial(_show_progress, name) if arguments.exhaustive else None
            trials[name] = functools.partial(verifier.verify, request, progress)
        if project.detector_for(arguments.kernel):
            trials["detect"] = functools.partial(verify_detector, project, target)
        for name, trial in trials.items():
            try:
                print(f"{name}: exact on {trial()}", flush=True)
            except FAULTS as fault:
                failures += 1
                print(f"{name}: FAILED: {fault}", flush=True)
    exact = f"{len(trials) - failures} of {counted(len(trials), 'kernel')} exact"
    print(f"{exact} for {target} ({verifier.where})")
    return 1 if failures else 0


def _show_progress(name: str, done: float) -> None:
    """A bar that redraws itself on a terminal, and elsewhere prints a line for each eighth."""
    bar = f"{name} [{'#' * int(32 * done):32}] {done:4.0%}"
    if sys.stderr.isatty():
        print(f"\r{bar}", end="\r\033[K" if done == 1 else "", file=sys.stderr, flush=True)
    elif (8 * done).is_integer():
        print(bar, file=sys.stderr, flush=True)
