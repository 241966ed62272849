"""Find the objects in a dump of the MLA's output, for `tessgen run`."""

import argparse
from typing import Any

import numpy as np

from tessgen import pipeline
from tessgen.reading.project import Project
from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError

from . import dumps
from .files import FileArray
from .fitting import Fitting

_FLAGS = "threshold", "iou", "limit"


def is_asked(arguments: argparse.Namespace, project: Project) -> bool:
    """Whether the command is for the detector. If it is not, the detector's flags are refused."""
    if project.detector_for(arguments.what):
        return True
    if arguments.what == "detect" and "detect" not in project.requests:
        raise AdmissionError("there is no detector. Give a model pack, and its family with --detect.")
    for flag in () if project.recipe else _given(arguments):
        raise AdmissionError(f"--{flag} is given, but only detect takes it. Drop it.")
    return False


def arrays(
    arguments: argparse.Namespace, project: Project, target: str, inputs: list[FileArray], how: Fitting
) -> dict[str, Array]:
    """The arrays of `Detections`. In a batch, `samples` says whose each row is."""
    assert project.pack
    stage = project.pack.stages[-1]
    buffers, pack = dumps.buffers(stage, inputs), pipeline.load(project, target).pack
    found = pack.detect(*buffers, place=how.of_results(pack, stage.batch), **_given(arguments))
    lists = found if isinstance(found, list) else [found]
    joined = {
        name: np.concatenate([getattr(each, name) for each in lists])
        for name in ("boxes", "scores", "classes", "anchors", "keypoints", "masks", "oriented")
        if getattr(lists[0], name) is not None
    }
    if "masks" in joined:
        joined["masks"] = joined["masks"].view(np.uint8)
    if len(lists) > 1:
        joined["samples"] = np.repeat(np.arange(len(lists), dtype=np.int32), list(map(len, lists)))
    return joined


def _given(arguments: argparse.Namespace) -> dict[str, Any]:
    return {flag: getattr(arguments, flag) for flag in _FLAGS if getattr(arguments, flag) is not None}
