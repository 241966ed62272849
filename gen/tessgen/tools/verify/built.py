"""Verify a built package: its own binary, against the plans of the recipe that it keeps."""

import contextlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from tessgen import pipeline
from tessgen.building import package, runtime
from tessgen.emitting.bundle import Bundle
from tessgen.planning.plan import Plan
from tessgen.reading.project import Project
from tessrun.contents import CONTENTS, EV74, Record
from tessrun.contents.packs import pack_from
from tessrun.errors import AdmissionError, brief_repr
from tessrun.package import open_package

from . import KINDS, detector, pack, trials
from .runner import Runner
from .trials import MismatchError


class BuiltPackage(contextlib.ExitStack):
    """Use it in `with`. Each of `trials` says what it found exact, or raises one of `FAULTS`."""

    def __init__(self, folder: Path, project: Project) -> None:
        super().__init__()
        contents = _contents(folder)
        self.target = pipeline.resolve(contents["target"])
        bundle = pipeline.generate(project, self.target)
        _check_files(bundle, folder, contents)
        runner = None
        if self.target == EV74:
            kernels = trials.modelled(open_package(str(folder / "__init__.py"), 1).kernels)
        else:
            library = (folder / contents["binary"]).read_bytes()
            runner = self.enter_context(Runner(bundle, library=library))
            kernels = trials.Kernels(runner.run, runner.where, runner)
        self.where = kernels.where
        self.trials: dict[str, Callable[[], str]] = {
            name: partial(KINDS[each.kind][0], trials.Trial(kernels, name, each.plan, {}, None))
            for name, each in project.requests.items()
        }
        if runner and project.pack:
            self.trials |= _of_stages(runner, bundle, project.plans)
        if runner and project.detector:
            self.trials["detect"] = partial(detector.verify, runner, project)


def _of_stages(runner: Runner, bundle: Bundle, plans: Mapping[str, Plan]) -> dict[str, Callable[[], str]]:
    found: dict[str, Callable[[], str]] = {}
    for stage in pack_from(bundle.contents["pack"]).stages:
        symbol, room = str(stage.entries).removesuffix("_"), stage.workspace_bytes or 0
        for suffix, call in (("_pre", stage.pre), ("_pre_scenes", stage.pre), ("_post", stage.post)):
            if suffix in bundle.pack_entries[symbol].suffixes:
                name = f"{symbol}{suffix}".removeprefix(f"{bundle.name}_")
                found[name] = partial(pack.verify, runner, symbol, suffix, call, plans, room)
    return found


def _check_files(bundle: Bundle, folder: Path, contents: Record) -> None:
    name = package.changed_file(bundle, folder, contents)
    if changed := folder / name if name else runtime.changed_file(folder.resolve().parent):
        raise MismatchError(
            f"{changed} is missing or has been changed, or is from another release of tessgen. Build again."
        )


def _contents(folder: Path) -> Record:
    try:
        contents: Record = json.loads((folder / CONTENTS).read_bytes())
        binary, _ = contents["binary"], contents["target"]
    except (ValueError, LookupError, TypeError) as error:
        raise AdmissionError(
            f"{folder / CONTENTS} is damaged: {brief_repr(str(error))}. Build it again."
        ) from None
    if not isinstance(binary, str):
        raise AdmissionError(f"{folder} holds only sources. Build it with a compiler, or verify its SPEC.")
    return contents
