"""A kernel that reads camera frames, whose size, pitch and place come with each call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tessrun.arrays.types import Buffer, Integer, Integers
from tessrun.contents import Record
from tessrun.errors import BindingError, Error
from tessrun.frames.placement import Placement, Size, fitted
from tessrun.frames.types import Box, Boxes, Center, Fill, Frames, Places
from tessrun.status import Status, error_for

from .entries import Compiled
from .scenes import Room, Scenes
from .tensor import BoundKernel, Kernel
from .workspaces import Spares

_ORIGIN = 0, 0  # the default of `at`, which unlike a given one may stand beside `place`


class PixelKernel(Kernel):
    """A kernel of `PixelQuant` or `PixelCast`. `format` is the pixel format that it was built for.

    With no format, `frame_channels` holds the channel counts that it takes.
    """

    frame_channels: tuple[int, ...]
    format: str | None

    def _attach(self, library: Compiled, record: Record) -> None:
        scene, self.frame_channels = record["scene"], tuple(record["frame_channels"])
        self._size: Size = self.output.shape[-3], self.output.shape[-2]
        self._scenes_for = functools.partial(Scenes, library, record, self._size)
        self._scenes = self._scenes_for(1, "input")
        self.format = self._scenes.format.name
        self._rooms = Spares(functools.partial(Room, scene["workspace_bytes"]))
        self._scene_entries = library.entries(scene["entry"])

    def place(
        self,
        size: Integers,
        fit: str,
        *,
        crop: Box | None = None,
        into: Integers | None = None,
        sample: Integer = 0,
        center: Center = True,
        shorter: Integer | None = None,
    ) -> Placement:
        """Where a frame of `size`, (height, width), goes: by "letterbox", "stretch" or "crop".

        `crop`, in the frame, and `into`, in the tensor, are (left, top, right, bottom).
        With `shorter`, "crop" first resizes the picture so that its shorter side is that long.
        """
        return fitted(self._size, size, fit, crop, into, sample, center, shorter)

    def crops(
        self,
        size: Integers,
        boxes: Boxes,
        fit: str = "stretch",
        *,
        center: Center = True,
        shorter: Integer | None = None,
    ) -> list[Sequence[Placement]]:
        """For each batch, the placements of its part of `boxes`, which is (N, 4). Each is a `crop`."""
        return self._scenes.crops(size, boxes, fit, center, shorter)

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
        room = self._rooms.take()
        scene, _alive = self._scenes.make(room.known, input, place, None if at is _ORIGIN else at, fill)
        if out is None:
            out = self._output.allocate()
        result = self._output.take(out)
        if threads != 1:
            room.grow(threads)
        status = self._scene_entries.call((scene.span[0], *room.workspace, *result), threads)
        self._rooms.give_back(room)
        if status:
            raise self._output.mismatch(*result) or scene.fault() or scene_error(status)
        return out

    def bind(self, input: Buffer, out: Buffer) -> BoundKernel:
        """Check a frame of the tensor's own size and an output once, for a loop that refills them."""
        if self.format:
            raise BindingError(
                f"{self.name} takes {self.format} frames, and bind only a tensor. Call it instead."
            )
        return super().bind(input, out)


def scene_error(status: int) -> Error:
    """The error for a status of the entries that take scenes."""
    if status == Status.OVERLAP:
        return BindingError("a frame or another buffer overlaps an output. Give each its own memory.")
    return error_for(status)
