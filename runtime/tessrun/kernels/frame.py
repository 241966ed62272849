"""A kernel that reads camera frames, whose size, pitch and place come with each call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tessrun.arrays.types import Buffer, Integer, Integers
from tessrun.arrays.views import untyped_memory
from tessrun.contents import Record
from tessrun.errors import BindingError, Error
from tessrun.frames.formats import NO_FORMAT
from tessrun.frames.placement import Placement, Size, fitted
from tessrun.frames.planes import Planes, bytes_and_pitch, planes_of
from tessrun.frames.types import Fill, Frames, Places
from tessrun.status import Status, error_for

from .buffers import Pointer, Span, address_of, first_byte
from .entries import Compiled
from .scenes import WORKSPACES, Scenes, corner, integers, take_workspace
from .tensor import BoundKernel, Kernel
from .threads import run_on_threads

_ORIGIN = 0, 0  # the default of `at`, which unlike a given one may stand beside `place`
TOO_OLD = (
    "this was built by tessgen 0.1.0, and takes one frame at its own size. For place, Planes or fill='zero', "
    "build it again."
)


class PixelKernel(Kernel):
    """A kernel of `PixelQuant` or `PixelCast`. `format` is the pixel format that it was built for.

    With no format, `frame_channels` holds the channel counts that it takes.
    """

    frame_channels: tuple[int, ...]
    format: str | None

    def _attach(self, library: Compiled, record: Record) -> None:
        ffi = library.ffi
        self.frame_channels = tuple(record["frame_channels"])
        self._size: Size = self.output.shape[-3], self.output.shape[-2]
        self._any_scenes = Scenes(library, record, self._size) if "scene" in record else None
        self.format = self._any_scenes.format.name if self._any_scenes else None
        self._fill: int = record.get("scene", {}).get("fill", 0)
        if not self.format:
            self._new_frame = functools.partial(ffi.new, ffi.typeof(f"struct {record['entry']}_frame *"))
            self._placed = library.entries(f"{record['entry']}_placed")

    @property
    def _scenes(self) -> Scenes:
        if self._any_scenes is None:
            raise BindingError(TOO_OLD)
        return self._any_scenes

    def place(
        self,
        size: Integers,
        fit: str,
        *,
        crop: Integers | None = None,
        into: Integers | None = None,
        sample: Integer = 0,
        center: bool = True,
    ) -> Placement:
        """Where a frame of `size`, (height, width), goes: by "letterbox", "stretch" or "crop".

        `crop`, in the frame, and `into`, in the tensor, are (left, top, right, bottom).
        """
        return fitted(self._size, size, fit, crop, into, sample, center)

    def __call__(
        self,
        input: Frames,
        out: Buffer | None = None,
        *,
        threads: Integer = 1,
        at: Integers = _ORIGIN,
        fill: Fill | None = None,
        place: Places | None = None,
    ) -> Any:
        """Convert a `uint8` frame, with pixels of `fill` around it.

        It is resized as `place` says, or else keeps its size, with its corner `at` (top, left).
        """
        if place is not None or self._needs_scene(input, fill):
            return self._call_with_scene(input, out, threads, None if at is _ORIGIN else at, fill, place)
        struct, (source, source_bytes) = self._place(input, at, fill, "input")
        if out is None:
            out = self._output.allocate()
        result = self._output.take(out)
        if status := run_on_threads([(self._placed, (struct, source, source_bytes, *result))], threads):
            if status == Status.OVERLAP:
                raise BindingError(
                    f"the frame at {address_of(source):#x} overlaps the output. Give each its own memory."
                )
            raise self._output.mismatch(*result) or error_for(status)
        return out

    def bind(self, input: Buffer, out: Buffer) -> BoundKernel:
        """Check a frame of the tensor's own size and an output once, for a loop that refills them."""
        if self.format:
            raise BindingError(
                f"{self.name} takes {self.format} frames, and bind only a tensor. Call it instead."
            )
        return super().bind(input, out)

    def _needs_scene(self, frame: Any, fill: Any) -> bool:
        """Whether a call with no placement asks for more than the `_placed` entries can do."""
        return bool(self.format) or type(fill) is str or type(frame) is Planes

    def _call_with_scene(self, input: Any, out: Any, threads: Any, at: Any, fill: Any, place: Any) -> Any:
        scenes = self._scenes
        scene = scenes.make(input, place, at, fill, 1, "input")
        if out is None:
            out = self._output.allocate()
        result = self._output.take(out)
        room = take_workspace(scenes.workspace_bytes, threads)
        status = run_on_threads([(scenes.entries, (scene.pointer, *room, *result))], threads)
        WORKSPACES.give_back(room)
        if status:
            raise self._output.mismatch(*result) or scene.fault() or scene_error(status)
        return out

    def _place(self, frame: Any, at: Any, fill: Any, role: str) -> tuple[Pointer, Span]:
        """The struct that `_placed` takes for this frame, and the frame's bytes."""
        if type(frame) is not np.ndarray and (raw := untyped_memory(frame)) is not None:
            if raw.size != self._input.nbytes:
                raise self._input.wrong_size(raw.size)
            frame = raw.reshape(self.input.shape[-3:])
        (array,) = planes_of(frame, NO_FORMAT, self.frame_channels, None, role)
        height, width, channels = array.shape
        top, left = corner(at, (height, width), self._size, role)
        fill = self._fill if fill is None else fill
        fills = integers(fill, (1, channels), "fill", "one value from 0 to 255, or one for each channel", 255)
        nbytes, pitch = bytes_and_pitch(array)
        place = self._new_frame((height, width, channels, pitch, top, left, fills * (channels // len(fills))))
        return place, (first_byte(array), nbytes)


def scene_error(status: int) -> Error:
    """The error for a status of the entries that take scenes."""
    if status == Status.OVERLAP:
        return BindingError("a frame or another buffer overlaps an output. Give each its own memory.")
    return error_for(status)
