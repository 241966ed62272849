"""Verify a built package: its own binary, against the plans of the recipe that it keeps."""

import contextlib
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tessgen import pipeline
from tessgen.building import package, runtime
from tessgen.emitting.bundle import Bundle
from tessgen.reading.project import Project
from tessrun.contents import CONTENTS, EV74, Record
from tessrun.errors import AdmissionError, brief_repr
from tessrun.package import open_package

from . import KINDS, detector, pack, trials
from .runner import Runner
from .trials import MismatchError


class BuiltPackage(contextlib.ExitStack):
    """Use it in `with`. Each of `trials` says what it found exact, or raises one of `FAULTS`."""

    def __init__(self, folder: Path, project: Project) -> None:
        super().__init__()
        self._contents = _contents(folder)
        self.target = pipeline.resolve(self._contents["target"])
        self._bundle = pipeline.generate(project, self.target)
        _check_files(self._bundle, folder, self._contents)
        runner = None
        if self.target == EV74:
            kernels = trials.modelled(open_package(str(folder / "__init__.py"), 1).kernels)
        else:
            library = (folder / self._contents["binary"]).read_bytes()
            runner = self.enter_context(Runner(self._bundle, library=library))
            kernels = trials.Kernels(runner.run, runner.where, runner)
        self.where = kernels.where
        self.trials: dict[str, Callable[[], str]] = {
            name: partial(KINDS[each.kind][0], trials.Trial(kernels, name, each.plan, {}, None))
            for name, each in project.requests.items()
        }
        if runner and project.pack:
            for stage, record in zip(
                project.pack.stages, self._bundle.contents["pack"]["stages"], strict=True
            ):
                symbol = record["entries"].removesuffix("_")
                for suffix, call in (("_pre", stage.pre), ("_pre_scenes", stage.pre), ("_post", stage.post)):
                    if suffix in self._bundle.pack_entries[symbol].suffixes:
                        name = f"{symbol}{suffix}".removeprefix(f"{project.name}_")
                        self.trials[name] = partial(
                            pack.verify,
                            runner,
                            symbol,
                            suffix,
                            call,
                            project.plans,
                            record.get("workspace_bytes", 0),
                        )
        if runner and project.detector:
            self.trials["detect"] = partial(detector.verify, runner, project)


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
