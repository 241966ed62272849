"""A kernel that reads camera frames, whose size, pitch and place come with each call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tessrun.arrays.views import as_array, untyped_memory
from tessrun.contents import Record
from tessrun.errors import BindingError, brief_repr
from tessrun.status import Status, error_for

from .buffers import Pointer, Span, address_of, first_byte
from .entries import Compiled
from .tensor import Kernel
from .threads import run_on_threads

_INTEGERS = int, np.integer


class PixelKernel(Kernel):
    """A kernel of `PixelQuant` or `PixelCast`. `frame_channels` holds the channel counts that it takes."""

    frame_channels: tuple[int, ...]

    def _attach(self, library: Compiled, record: Record) -> None:
        ffi = library.ffi
        self.frame_channels = tuple(record["frame_channels"])
        self._new_frame = functools.partial(ffi.new, ffi.typeof(f"struct {record['entry']}_frame *"))
        self._placed = library.entries(f"{record['entry']}_placed")

    def __call__(
        self, input: Any, out: Any = None, *, threads: int = 1, at: Any = (0, 0), fill: Any = 0
    ) -> Any:
        """Convert a `uint8` frame, with its corner `at` (top, left) and pixels of `fill` around it."""
        place, (source, source_bytes) = self._place(input, at, fill, "input")
        if out is None:
            out = self._output.allocate()
        result = self._output.take(out)
        if status := run_on_threads([(self._placed, (place, source, source_bytes, *result))], threads):
            if status == Status.OVERLAP:
                raise BindingError(
                    f"the frame at {address_of(source):#x} overlaps the output. Give each its own memory."
                )
            raise self._output.mismatch(*result) or error_for(status)
        return out

    def _place(self, frame: Any, at: Any, fill: Any, role: str) -> tuple[Pointer, Span]:
        """The struct that `_placed` takes for this frame, and the frame's bytes."""
        array = self._rows(frame, role)
        (height, width, channels), (most_height, most_width) = array.shape, self.input.shape[-3:-1]
        top, left = _integers(at, (2,), "at", "(top, left), as integers from 0 up")
        if not (height and width and 0 <= top <= most_height - height and 0 <= left <= most_width - width):
            raise BindingError(
                f"{role} is {height}x{width} at {(top, left)}; it must lie inside the tensor's "
                f"{most_height}x{most_width}, and not be empty. Crop or resize it first."
            )
        fills = _integers(
            fill, (1, channels), "fill", "one value from 0 to 255, or one for each channel", 255
        )
        row = width * channels
        pitch = array.strides[0] if height > 1 else row
        if (
            pitch < row
            or (width > 1 and array.strides[1] != channels)
            or (channels > 1 and array.strides[2] != 1)
        ):
            raise BindingError(
                f"{role} has byte strides {array.strides}; only its rows may have gaps between them. Reverse "
                "channels with channel_order, not a view; copy any other view with numpy.ascontiguousarray."
            )
        place = self._new_frame((height, width, channels, pitch, top, left, fills * (channels // len(fills))))
        return place, (first_byte(array), (height - 1) * pitch + row)

    def _rows(self, frame: Any, role: str) -> Any:
        """A frame as (height, width, channels)."""
        if type(frame) is not np.ndarray and (raw := untyped_memory(frame)) is not None:
            if raw.size != self._input.nbytes:
                raise self._input.wrong_size(raw.size)
            return raw.reshape(self.input.shape[-3:])
        array = as_array(frame, role, writes=False)
        if array.dtype != np.uint8:
            raise BindingError(
                f"{role} has dtype {array.dtype}; this was built for pixels. Pass the uint8 frame itself."
            )
        shape = array.shape
        while array.ndim > 3 and len(array) == 1:
            array = array[0]
        if array.ndim == 2:
            array = array[:, :, None]
        if array.ndim != 3 or array.shape[2] not in self.frame_channels:
            raise BindingError(
                f"{role} has shape {shape}; pass (height, width, channels), with "
                f"{' or '.join(map(str, self.frame_channels))} channels; others need another channel_order."
            )
        return array


def _integers(given: Any, counts: tuple[int, ...], name: str, rule: str, most: int = 2**63) -> list[int]:
    if type(given) is int and 1 in counts and 0 <= given <= most:
        return [given]
    values = given if type(given) is tuple or np.ndim(given) == 1 else [given]
    if len(values) in counts and all(isinstance(value, _INTEGERS) and 0 <= value <= most for value in values):
        return [int(value) for value in values]
    raise BindingError(f"{name} is {brief_repr(given)}; pass {rule}.")
