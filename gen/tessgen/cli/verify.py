"""`tessgen verify`."""

import argparse
import functools
import sys
from collections.abc import Callable, Mapping

from tessgen import pipeline
from tessgen.planning.describe import counted
from tessgen.reading import recipe
from tessgen.reading.packs.boundary import Options
from tessrun.contents import CONTENTS
from tessrun.errors import AdmissionError

from . import options


def register(commands: options.Commands) -> None:
    examples = "yolo_v8s_mpk.tar.gz\ndeploy/yolo_v8s\nkernels.toml camera --exhaustive"
    parser = options.command(commands, "verify", verify, examples)
    options.add_spec(parser)
    parser.add_argument("--exhaustive", action="store_true", help="also try all 2^32 FP32 inputs (minutes)")


def verify(arguments: argparse.Namespace) -> int:
    """Run each kernel against the reference, bit for bit. SPEC may also be a built package."""
    from tessgen.tools.verify import Verifier, verify_detector

    if (arguments.spec / CONTENTS).is_file():
        return _verify_built(arguments)
    if inside := sorted(arguments.spec.glob(f"*/{CONTENTS}")):
        raise AdmissionError(f"{arguments.spec} holds built packages. Name one, such as {inside[0].parent}.")
    target, project = pipeline.resolve(arguments.target), options.read_project(arguments)
    requests = project.only(arguments.kernel)
    with Verifier(requests.values(), target) as verifier:
        trials: dict[str, Callable[[], str]] = {}
        for name, request in requests.items():
            progress = functools.partial(_show_progress, name) if arguments.exhaustive else None
            trials[name] = functools.partial(verifier.verify, request, progress)
        if project.detector_for(arguments.kernel):
            trials["detect"] = functools.partial(verify_detector, project, target)
        return _run(trials, target, verifier.where)


def _verify_built(arguments: argparse.Namespace) -> int:
    from tessgen.tools.verify.built import BuiltPackage

    if arguments.exhaustive or options.pack_options(arguments) != Options():
        raise AdmissionError(
            f"{arguments.spec} is a built package, which is verified as it was built. Drop the flags, or "
            "give the SPEC that it was built from."
        )
    project = options.read_project(arguments, recipe.of_package(arguments.spec))
    project.only(arguments.kernel)
    with BuiltPackage(arguments.spec, project) as built:
        if arguments.target not in ("native", built.target):
            raise AdmissionError(
                f"--target is {arguments.target}, but it is built for {built.target}. Drop it."
            )
        trials = {name: trial for name, trial in built.trials.items() if arguments.kernel in (None, name)}
        return _run(trials, built.target, built.where)


def _run(trials: Mapping[str, Callable[[], str]], target: str, where: str) -> int:
    from tessgen.tools.verify import FAULTS

    failures = 0
    for name, trial in trials.items():
        try:
            print(f"{name}: exact on {trial()}", flush=True)
        except FAULTS as fault:
            failures += 1
            print(f"{name}: FAILED: {fault}", flush=True)
    print(f"{len(trials) - failures} of {counted(len(trials), 'kernel')} exact for {target} ({where})")
    return 1 if failures else 0


def _show_progress(name: str, done: float) -> None:
    """A bar that redraws itself on a terminal, and elsewhere prints a line for each eighth."""
    bar = f"{name} [{'#' * int(32 * done):32}] {done:4.0%}"
    if sys.stderr.isatty():
        print(f"\r{bar}", end="\r\033[K" if done == 1 else "", file=sys.stderr, flush=True)
    elif (8 * done).is_integer():
        print(bar, file=sys.stderr, flush=True)
