"""`tessgen bench`."""

import argparse
import json
import math
from dataclasses import replace
from functools import partial
from typing import Any

from tessgen import __version__, pipeline
from tessgen.planning import describe
from tessgen.reading.project import Project
from tessrun.contents import EV74
from tessrun.errors import AdmissionError

from . import options, outputs


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "bench", run, "yolo_v8s_mpk.tar.gz\nkernels.toml camera --cold")
    options.add_spec(parser)
    parser.add_argument("--cold", action="store_true", help="rotate buffers, so that none is in a cache")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each kernel (default: 0.5)")
    parser.add_argument(
        "--report",
        type=outputs.Output,
        metavar="FILE",
        help="also time threads, and write all as JSON, with the processor",
    )


def run(arguments: argparse.Namespace) -> None:
    """Time kernels on this machine, beside its streaming limit and NumPy."""
    from tessgen.tools import bench
    from tessgen.tools.bench import detector, machine, timing

    target, project = pipeline.resolve(arguments.target), options.read_project(arguments)
    if target == EV74:
        raise AdmissionError("target 'ev74' runs on a model, whose time says nothing. Time a CPU target.")
    if not 0 <= arguments.seconds <= 3600:
        raise AdmissionError(f"--seconds is {arguments.seconds}; give a number from 0 to 3600.")
    plans = {name: each.plan for name, each in project.only(arguments.kernel).items() if not each.plan.empty}
    kernels = pipeline.load(Project.of(project.name, plans), target).kernels if plans else {}
    width = max(map(len, ["kernel", *plans]))
    print(f"{target}, one thread, {'cold' if arguments.cold else 'warm'} caches; medians in microseconds")
    print(f"{'kernel':{width}} {'tessgen':>10} {'limit':>10} {'NumPy':>10} {'/ limit':>8} {'NumPy /':>8}")
    rows = {name: partial(bench.measure, plan, kernels[name]) for name, plan in plans.items()}
    if detects := project.detector_for(arguments.kernel):
        rows["detect"] = partial(
            detector.measure, project, pipeline.load(replace(project, recipe=None), target).pack
        )
    reported: dict[str, dict[str, Any]] = {}
    for name, measure in rows.items():
        times = bench.steadiest(partial(measure, arguments.cold, arguments.seconds))
        numpy, mark = times.peers["NumPy"], "" if times.is_steady else "  unsteady"
        print(
            f"{name:{width}} {times.ours * 1e6:10.1f} {times.limit * 1e6:10.1f} {numpy * 1e6:10.1f} "
            f"{times.ours / times.limit:8.2f} {numpy / times.ours:8.1f}{mark}",
            flush=True,
        )
        reported[name] = {
            "seconds": times.ours,
            "limit": times.limit,
            "numpy": numpy,
            "steady": times.is_steady,
        }
        reported[name]["spread"] = times.spread if math.isfinite(times.spread) else None
    if not all(each["steady"] for each in reported.values()):
        print("Do not trust an unsteady row: other work disturbed it. Stop that work, or raise --seconds.")
    for name in (name for name, kernel in kernels.items() if getattr(kernel, "format", None)):
        print(
            f"{name} letterboxes a 1080p frame. Its limit reads all of that, and its NumPy is the reference."
        )
    if detects:
        print("detect finds 20 objects. Its limit only reads the scores, and its NumPy is the reference.")
    if arguments.report:
        for name, plan in plans.items():
            timings = bench.scaling(plan, kernels[name], arguments.cold, arguments.seconds)
            reported[name] |= {"summary": describe.request(plan), "numbers": describe.numbers(plan)}
            reported[name]["checked_call_on_threads"] = {
                count: {"seconds": each.seconds, "steady": each.spread <= timing.STEADY}
                for count, each in timings.items()
            }
        report = {
            "tessgen": __version__,
            "target": target,
            "cold": arguments.cold,
            "seconds": arguments.seconds,
            "machine": machine.describe(),
        }
        outputs.write_whole({arguments.report: json.dumps(report | {"kernels": reported}, indent=1).encode()})
