"""Bring one head in a dump of the MLA's output to a frame, for `tessgen run`."""

import argparse

import numpy as np

from tessgen import pipeline
from tessgen.reading.project import Project
from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError

from . import dumps
from .files import FileArray
from .fitting import Fitting

WORDS = "labels", "to_frame"


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for labels and to_frame")
    group.add_argument(
        "--head-channels", type=int, nargs="+", metavar="C", help="for to_frame (default: all)"
    )


def is_asked(arguments: argparse.Namespace, project: Project) -> bool:
    """Whether the command is for a map. A kernel of the same name goes first, unless a head is named."""
    is_kernel = arguments.what in project.requests and arguments.head is None
    asked = bool(project.pack) and arguments.what in WORDS and not is_kernel
    if arguments.head is not None and not asked and not project.recipe:
        raise AdmissionError("--head is given, but only a pack's labels and to_frame take it. Drop it.")
    if arguments.head_channels and not (asked and arguments.what == "to_frame"):
        raise AdmissionError("--head-channels is given, but only a pack's to_frame takes it. Drop it.")
    return asked


def arrays(
    arguments: argparse.Namespace, project: Project, target: str, inputs: list[FileArray], how: Fitting
) -> dict[str, Array]:
    """The map. In a batch, its first axis is the samples'."""
    assert project.pack
    stage = project.pack.stages[-1]
    key = project.recipe.head if project.recipe else arguments.head
    if key is None and len(stage.outputs) > 1:
        names = ", ".join(repr(head.tensor.name) for head in stage.outputs)
        raise AdmissionError(f"this model has several heads: {names}. Name one with --head.")
    buffers, pack = dumps.buffers(stage, inputs), pipeline.load(project, target).pack
    head, place = pack.head(key or 0), how.of_results(pack, stage.batch)
    if arguments.what == "labels":
        found = head.labels(*buffers, place=place)
    else:
        found = head.to_frame(*buffers, place=place, channels=arguments.head_channels)
    return {arguments.what: np.stack(found) if stage.batch > 1 else found}
