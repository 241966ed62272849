"""`tessgen verify`."""

import argparse
import functools
import sys

from tessrun.errors import DeviceError

from .. import targets
from ..generate import selecting_heads
from ..plan import Plan
from ..templating import counted
from . import options


def register(commands: options.Commands) -> None:
    examples = "yolo_v8s_mpk.tar.gz\nyolo_v8s_mpk.tar.gz --target a65\nkernels.toml camera --exhaustive"
    parser = options.command(commands, "verify", verify, examples)
    options.add_spec(parser)
    parser.add_argument("--exhaustive", action="store_true", help="also try all 2^32 FP32 inputs (minutes)")


def verify(arguments: argparse.Namespace) -> int:
    """Run each kernel against the reference, bit for bit."""
    from ..verifying import frames, selections, trials
    from ..verifying.runner import KernelFaultError

    target, project = targets.resolve(arguments.target), options.read_project(arguments)
    plans = project.only(arguments.kernel)
    # Names by number, so that no kernel's own name can clash with that of another's conversion.
    kernels = {plan: f"kernel{index}" for index, plan in enumerate(plans.values())}
    wholes = {plan: trials.conversion_of(plan) for plan in kernels if plan.conversion != "pixels"}
    conversions = {whole: f"conversion{index}" for index, whole in enumerate(wholes.values())}
    everything = {name: plan for named in (kernels, conversions) for plan, name in named.items()}

    def try_one(name: str, plan: Plan) -> str:
        tried = "hard and random values"
        trials.try_samples(bench, kernels[plan], plan)
        if bench.runner and bench.runner.offers(kernels[plan], "placed"):
            frames.try_placements(bench.runner, kernels[plan], plan)
            return f"{tried}, placed frames, and every value of each channel"
        if bench.runner and bench.runner.offers(kernels[plan], "argmax"):
            selections.try_selections(bench.runner, kernels[plan], plan)
            tried += ", selections"
        whole = wholes[plan]
        if plan.input.dtype != "float32":
            trials.try_narrow_domain(bench, conversions[whole], whole)
            return f"{tried}, and every {plan.input.dtype} input"
        trials.try_samples(bench, conversions[whole], whole)
        if arguments.exhaustive:
            trials.try_all_floats(bench, conversions[whole], whole, functools.partial(_show_progress, name))
            return f"{tried}, and all 2^32 float32 inputs"
        return tried

    failures, selecting = 0, [kernels[plans[name]] for name in selecting_heads(project.pack) if name in plans]
    with trials.compiled("verify", everything, target, selecting) as bench:
        for name, plan in plans.items():
            try:
                print(f"{name}: exact on {try_one(name, plan)}", flush=True)
            except (trials.MismatchError, KernelFaultError, DeviceError) as fault:
                failures += 1
                print(f"{name}: FAILED: {fault}", flush=True)
    print(f"{len(plans) - failures} of {counted(len(plans), 'kernel')} exact for {target} ({bench.where})")
    return 1 if failures else 0


def _show_progress(name: str, done: float) -> None:
    """A bar that redraws itself on a terminal, and elsewhere prints a line for each eighth."""
    bar = f"{name} [{'#' * int(32 * done):32}] {done:4.0%}"
    if sys.stderr.isatty():
        print(f"\r{bar}", end="\r\033[K" * (done == 1), file=sys.stderr, flush=True)
    elif (8 * done).is_integer():
        print(bar, file=sys.stderr, flush=True)
