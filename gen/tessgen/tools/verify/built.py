"""Verify a built package: its own binary, against the plans of the recipe that it keeps."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from tessgen import pipeline
from tessgen.building import package, runtime
from tessgen.emitting.bundle import Bundle
from tessgen.reading.project import Project
from tessrun.contents import CONTENTS, EV74, FORMAT, Record
from tessrun.errors import AdmissionError, brief_repr
from tessrun.package import open_package

from . import trials
from .runner import Runner
from .trials import MismatchError


def target_of(folder: Path) -> str:
    return pipeline.resolve(_contents(folder)["target"])


@contextlib.contextmanager
def kernels(project: Project, target: str, folder: Path) -> Iterator[trials.Kernels]:
    """Those of a package's binary, once its files are known to be what the project gives."""
    contents, bundle = _contents(folder), pipeline.generate(project, target)
    _check_files(bundle, folder)
    if target == EV74:
        yield trials.modelled(open_package(str(folder / "__init__.py"), FORMAT).kernels)
        return
    with Runner(bundle, library=(folder / contents["binary"]).read_bytes()) as runner:
        yield trials.Kernels(runner.run, runner.where, runner)


def _check_files(bundle: Bundle, folder: Path) -> None:
    name = package.changed_file(bundle, folder)
    if changed := folder / name if name else runtime.changed_file(folder.resolve().parent):
        raise MismatchError(
            f"{changed} is missing or has been changed, or is from another release of tessgen. "
            f"Build it again with: tessgen build {folder}"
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
