"""Take a picture the whole way, with a float network in the MLA's place, for `tessgen run --network`."""

import argparse
from pathlib import Path

import numpy as np

from tessgen import pipeline
from tessrun.errors import AdmissionError
from tessrun.frames.placement import Placement

from . import drawing, options, pictures
from .files import read_arrays
from .outputs import write_whole


def run(arguments: argparse.Namespace) -> None:
    """Print the answer, and draw it."""
    paths, outputs = [Path(arguments.what), *arguments.inputs], arguments.output
    if arguments.recipe is None:
        raise AdmissionError("--network is given without --recipe, which says what to do with it. Add that.")
    for what, given in (("input", paths), ("output", outputs)):
        if len(given) > 1 or given[0].suffix.lower() not in pictures.SUFFIXES:
            raise AdmissionError(
                f"the {what} is {' and '.join(map(str, given))}; with --network it is one picture, such as a "
                ".jpg or a .png. Call it as: "
                "tessgen run PACK --recipe R photo.jpg --network net.onnx -o out.png"
            )
    for flag in ("crop", "size", "stage", "head_channels"):
        if getattr(arguments, flag) is not None:
            raise AdmissionError(
                f"--{flag.replace('_', '-')} is given, but --network does not take it. Drop it."
            )
    (picture,) = read_arrays(paths[0])
    # A picture is decoded to RGB, whatever the frames on the board will be.
    implied = {"format": "rgb", "matrix": "auto", "reverse": True}
    project = options.read_project(argparse.Namespace(**vars(arguments) | implied))
    pack = pipeline.load(project, pipeline.resolve(arguments.target)).pack
    frame = pictures.with_channels(picture.array, 3)
    assert pack.recipe
    answer = pack.run(frame, pack.stand_in(arguments.network))
    if pack.recipe.task in ("labels", "map"):
        seen = _seen(pack.place(frame))
        frame, answer = frame[seen], answer[seen]
    write_whole({outputs[0]: drawing.drawn(frame, answer, pack.recipe, outputs[0])})
    print(*drawing.lines(answer, pack.recipe), f"wrote {outputs[0]}", sep="\n")


def _seen(place: Placement) -> tuple[slice, slice]:
    """The rows and the columns of a frame that reach the model."""
    assert place.tensor_size
    shown = np.clip(place.target, 0, place.tensor_size[::-1] * 2)
    left, top, right, bottom = place.to_frame(shown).round().astype(int)
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))
