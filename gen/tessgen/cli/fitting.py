"""Fit the frames in files to a pixel kernel's tensor, for `tessgen run`."""

import argparse
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessgen.planning.describe import counted
from tessgen.planning.operations import PixelOperation
from tessgen.planning.plan import Plan
from tessrun.errors import AdmissionError, BindingError
from tessrun.frames.formats import FORMATS, packed
from tessrun.frames.placement import FITS
from tessrun.frames.planes import Planes
from tessrun.recipe import Recipe

from . import pictures
from .files import FileArray
from .flags import CENTERS

_CHROMA_BELOW = ("nv12", "nv21", "i420")  # whose arrays have half as many rows again as the image


@dataclass(frozen=True)
class Frame:
    array: Any  # or Planes
    size: tuple[int, int]


@dataclass(frozen=True)
class Fitting:
    """What the flags for a picture or a frame ask for."""

    fit: str | None
    fill: int | tuple[int, ...] | str | None
    size: list[int] | None
    crop: list[float] | None
    shorter: int | None
    center: bool | str | None

    @classmethod
    def of(cls, arguments: argparse.Namespace, recipe: Recipe | None) -> "Fitting":
        """A recipe has taken the flags that are its fields."""
        size, crop = arguments.size, arguments.crop
        if recipe:
            return cls(recipe.fit, None, size, crop, int(recipe.shorter or 0) or None, recipe.center)
        return cls(
            arguments.fit, arguments.fill, size, crop, arguments.shorter, CENTERS.get(arguments.center)
        )

    def __post_init__(self) -> None:
        if self.fill is not None and self.fit is None:
            raise AdmissionError("--fill is given without --fit, which makes the border. Add --fit.")
        if self.shorter is not None and self.fit != "crop":
            raise AdmissionError("--shorter is given without --fit crop, which alone takes it. Use that fit.")
        if (self.crop or self.center is not None) and self.fit is None:
            raise AdmissionError(f"--{'crop' if self.crop else 'center'} is given without --fit. Add --fit.")
        if self.crop and (self.crop[0] >= self.crop[2] or self.crop[1] >= self.crop[3]):
            raise AdmissionError(
                f"--crop is {self.crop}, which is empty. Give the left, top, right and bottom edges."
            )
        if self.size and min(self.size) < 1:
            raise AdmissionError(f"--size is {self.size}; give a height and a width of at least 1.")

    @property
    def filling(self) -> dict[str, Any]:
        """The argument `fill`, if there is one. Without it, the kernel or the pack chooses."""
        return {} if self.fill is None else {"fill": self.fill}

    def asker(self, given: list[FileArray]) -> str | None:
        """The flag or the picture that shows these files to be frames, if any."""
        flag = "--fit" if self.fit else "--size" if self.size else None
        return flag or next((str(each.path) for each in given if each.picture), None)

    def named_format(self, given: list[FileArray]) -> str | None:
        """The format that the endings of raw frames state."""
        named = sorted({each.path.suffix[1:].lower() for each in given if self.size} & FORMATS.keys())
        if len(named) > 1:
            raise AdmissionError(
                f"the frames are {' and '.join(named)}; a run has one format. Run each alone."
            )
        return named[0] if named else None

    def check(self, given: list[FileArray], plans: list[Plan]) -> None:
        """Refuse `--fit`, `--size` and pictures if none of these kernels takes a frame."""
        if (asker := self.asker(given)) and not any(isinstance(plan.op, PixelOperation) for plan in plans):
            raise BindingError(
                f"{asker} is for a pixel kernel, or the pre of a pack that takes an image; this is neither. "
                "Pass the tensor in an .npy, without --fit or --size."
            )
        if self.size and not any(each.raw for each in given):
            raise BindingError("--size is for a raw frame, and these files state their own sizes. Drop it.")

    def is_needed(self, given: list[FileArray], plans: list[Plan]) -> bool:
        """Whether these kernels get placements. Otherwise the arrays go to them as they are."""
        self.check(given, plans)
        formats = (plan.op.pixels.format for plan in plans if isinstance(plan.op, PixelOperation))
        return bool(self.asker(given)) or any(formats)

    def frame(self, given: FileArray, plan: Plan) -> Frame:
        assert isinstance(plan.op, PixelOperation)
        format = plan.op.pixels.format
        if given.picture and format not in (None, "rgb"):
            raise BindingError(
                f"{given.path} is a picture, which is decoded to RGB; the kernel's format is {format!r}. "
                f"Use the format 'rgb', or pass an .npy of the {format} frame."
            )
        channels = 3 if format else plan.input.shape[-1]
        if given.raw:
            return self._raw_frame(given, plan, format, channels)
        array = given.outline
        while array.ndim > 3 and len(array) == 1:
            array = array[0]
        found = f"{array.dtype}{list(given.outline.shape)}"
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
        self._check_size(given, plan, height, width)
        pixels = given.array.reshape(array.shape)
        return Frame(pictures.with_channels(pixels, channels) if given.picture else pixels, (height, width))

    def _raw_frame(self, given: FileArray, plan: Plan, name: str | None, channels: int) -> Frame:
        """Its planes follow one another, with no gaps."""
        if not self.size:
            raise BindingError(
                f"{given.path} holds raw bytes, which do not say how large the frame is. Give --size H W."
            )
        (height, width), format = self.size, FORMATS[name] if name else packed(None, "-" * channels)
        ending = given.path.suffix[1:].lower()
        if (ending in FORMATS and ending != name) or (ending == "yuv" and not format.is_yuv):
            raise BindingError(
                f"{given.path} is named as {ending}, and would be read as {name or 'packed pixels'}. "
                "Give its own format with --format, or rename the file."
            )
        extents = [plane.extents(height, width) for plane in format.planes]
        ends = list(itertools.accumulate(rows * row_bytes for rows, row_bytes in extents))
        if given.outline.size != ends[-1]:
            raise BindingError(
                f"{given.path} holds {given.outline.size} bytes; one {height}x{width} frame of "
                f"{name or counted(channels, 'channel')} has exactly {ends[-1]}. Check --size H W and "
                "--format, and that its rows are not padded."
            )
        self._check_size(given, plan, height, width)
        parts = zip(np.split(given.array, ends[:-1]), extents, format.planes, strict=True)
        planes = [part.reshape(rows, -1, plane.bytes) for part, (rows, _), plane in parts]
        return Frame(Planes(*planes) if len(planes) > 1 else planes[0], (height, width))

    def _check_size(self, given: FileArray, plan: Plan, height: int, width: int) -> None:
        rows, columns = plan.output.shape[-3:-1]
        if not self.fit and (height, width) != (rows, columns):
            raise BindingError(
                f"{given.path} is {height}x{width}, and the tensor is {rows}x{columns}. "
                f"Give --fit, with one of {', '.join(FITS)}."
            )

    def place(self, taker: Any, frame: Frame, **where: int) -> Any:
        """A frame's placement, from the kernel or the stage that will take it."""
        how = {"crop": self.crop, "shorter": self.shorter, "center": self.center is None or self.center}
        return taker.place(frame.size, self.fit or "stretch", **how, **where)

    def of_results(self, pack: Any, batch: int) -> Any:
        """The placement of the frame that results are wanted in, if any. A batch has one for each sample."""
        if self.fill is not None:
            raise AdmissionError("--fill is given, but only a frame on its way in has a border. Drop it.")
        if bool(self.size) != bool(self.fit):
            raise AdmissionError(
                f"--{'fit' if self.size else 'size'} is missing. For results in a frame, give its "
                "--size H W, and the --fit or the --recipe that pre had."
            )
        if not self.size:
            return None
        frame = Frame(None, (self.size[0], self.size[1]))
        places = [self.place(pack, frame, sample=sample) for sample in range(batch)]
        return places if batch > 1 else places[0]


def add_flags(parser: argparse.ArgumentParser) -> None:
    frames = parser.add_argument_group("for a picture or a frame")
    frames.add_argument(
        "--crop", type=float, nargs=4, metavar=("L", "T", "R", "B"), help="the part of the frame to use"
    )
    frames.add_argument(
        "--size",
        type=int,
        nargs=2,
        metavar=("H", "W"),
        help="of a raw frame, or of the frame that results are in",
    )
