"""`tessgen verify`."""

import argparse
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace

from tessgen import pipeline
from tessgen.planning.describe import counted
from tessgen.reading import inputs
from tessgen.reading.packs.boundary import Options
from tessgen.reading.project import Project
from tessgen.reading.specfile import suggestion
from tessrun.contents import CONTENTS
from tessrun.errors import AdmissionError, brief_repr

from . import options


def register(commands: options.Commands) -> None:
    examples = "yolo_v8s_mpk.tar.gz\ndeploy/yolo_v8s\nkernels.toml camera --exhaustive"
    parser = options.command(commands, "verify", verify, examples)
    options.add_spec(parser)
    parser.add_argument("--exhaustive", action="store_true", help="also try all 2^32 FP32 inputs (minutes)")


def verify(arguments: argparse.Namespace) -> int:
    """Run each kernel against the reference, bit for bit. SPEC may also be a built package."""
    from tessgen.tools.verify import Verifier

    folder = arguments.spec if (arguments.spec / CONTENTS).is_file() else None
    if not folder and (inside := sorted(arguments.spec.glob(f"*/{CONTENTS}"))):
        raise AdmissionError(f"{arguments.spec} holds built packages. Name one, such as {inside[0].parent}.")
    target, project = (
        _built(arguments) if folder else (pipeline.resolve(arguments.target), options.read_project(arguments))
    )
    if not folder and not project.pack:
        project = replace(project, requests=project.only(arguments.kernel))
    with Verifier(project, target, folder, _show_progress if arguments.exhaustive else None) as verifier:
        chosen = arguments.kernel
        trials = {
            name: trial
            for name, trial in verifier.trials.items()
            if chosen in (None, name, name.replace("pre_scenes", "pre"))
        }
        if chosen and not trials:
            raise AdmissionError(
                f"there is no kernel {brief_repr(chosen)}. {suggestion(chosen, verifier.trials)}"
            )
        return _run(trials, target, verifier.where)


def _built(arguments: argparse.Namespace) -> tuple[str, Project]:
    from tessgen.tools.verify.built import target_of

    if arguments.exhaustive or options.pack_options(arguments) != Options():
        raise AdmissionError(
            f"{arguments.spec} is a built package, which is verified as it was built. Drop the flags, or "
            "give the SPEC that it was built from."
        )
    project, target = (
        options.read_project(arguments, inputs.of_package(arguments.spec)),
        target_of(arguments.spec),
    )
    if arguments.target not in ("native", target):
        raise AdmissionError(f"--target is {arguments.target}, but it is built for {target}. Drop it.")
    return target, project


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
