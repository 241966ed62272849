"""Fit the frames in files to a pixel kernel's tensor, for `tessgen run`."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessgen.planning.operations import PixelOperation
from tessgen.planning.plan import Plan
from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError, BindingError

from . import pictures
from .files import FileArray

_FITS = ("letterbox", "stretch", "crop")
_CHROMA_BELOW = ("nv12", "nv21", "i420")  # whose arrays have half as many rows again as the image


@dataclass(frozen=True)
class Frame:
    array: Array
    size: tuple[int, int]


@dataclass(frozen=True)
class Fitting:
    """What `--fit` and `--fill` ask for."""

    fit: str | None
    fill: int | tuple[int, ...] | str | None

    def __post_init__(self) -> None:
        if self.fill is not None and self.fit is None:
            raise AdmissionError("--fill is given without --fit, which makes the border. Add --fit.")

    def check(self, given: list[FileArray], plans: list[Plan]) -> None:
        """Refuse `--fit` and pictures if none of these kernels takes a frame."""
        asker = "--fit" if self.fit else next((str(each.path) for each in given if each.picture), None)
        if asker and not any(isinstance(plan.op, PixelOperation) for plan in plans):
            raise BindingError(
                f"{asker} is for a pixel kernel, or the pre of a pack that takes an image; this is neither. "
                "Pass the tensor in an .npy, without --fit."
            )

    def is_needed(self, given: list[FileArray], plans: list[Plan]) -> bool:
        """Whether these kernels get placements. Otherwise the arrays go to them as they are."""
        self.check(given, plans)
        formats = (plan.op.pixels.format for plan in plans if isinstance(plan.op, PixelOperation))
        return bool(self.fit) or any(each.picture for each in given) or any(formats)

    def frame(self, given: FileArray, plan: Plan) -> Frame:
        assert isinstance(plan.op, PixelOperation)
        format = plan.op.pixels.format
        if given.picture and format not in (None, "rgb"):
            raise BindingError(
                f"{given.path} is a picture, which is decoded to RGB; the kernel's format is {format!r}. "
                f"Use the format 'rgb', or pass an .npy of the {format} frame."
            )
        channels = 3 if format else plan.input.shape[-1]
        array = pictures.with_channels(given.array, channels) if given.picture else given.array
        while array.ndim > 3 and len(array) == 1:
            array = array[0]
        found = "raw bytes" if given.raw else f"{array.dtype}{list(given.array.shape)}"
        if array.dtype != np.uint8 or array.ndim not in (2, 3) or not array.size:
            raise BindingError(
                f"{given.path} holds {found}; a frame is uint8, with a height and a width. "
                "Pass a picture, or one frame in an .npy."
            )
        height, width = array.shape[:2]
        if format in _CHROMA_BELOW:
            if height % 3 or width % 2 or array.size != height * width:
                raise BindingError(
                    f"{given.path} holds {found}; {format} is (height * 3 / 2, width), with an even height "
                    "and width. Save it in that shape, or name its own format."
                )
            height = height // 3 * 2
        rows, columns = plan.output.shape[-3:-1]
        if not self.fit and (height, width) != (rows, columns):
            raise BindingError(
                f"{given.path} is {height}x{width}, and the tensor is {rows}x{columns}. "
                f"Give --fit, with one of {', '.join(_FITS)}."
            )
        return Frame(array, (height, width))

    def place(self, taker: Any, frame: Frame, **where: int) -> Any:
        """A frame's placement, from the kernel or the stage that will take it."""
        return taker.place(frame.size, self.fit or "stretch", **where)


def add_flags(parser: argparse.ArgumentParser) -> None:
    frames = parser.add_argument_group("for a picture or a frame")
    frames.add_argument("--fit", choices=_FITS, help="how it is resized to the tensor; implies --pixels")
    frames.add_argument(
        "--fill",
        type=_fill,
        metavar="V",
        help="the border: a pixel value, R,G,B, or zero for the tensor's own zero (default: 0)",
    )


def _fill(text: str) -> int | tuple[int, ...] | str:
    if text == "zero":
        return text
    try:
        values = bytes(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"it is {text!r}; give a value from 0 to 255, one for each channel as in 124,116,104, or zero"
        ) from None
    return values[0] if len(values) == 1 else tuple(values)
