"""Read only what is wanted from a head's raw bytes: candidates, chosen positions, or an argmax."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.contents import Record
from tessrun.errors import BindingError, CapacityError, Error, brief_repr, warn_caller
from tessrun.specs import TensorSpec
from tessrun.status import Status, error_for

from .buffers import Port, Span, first_byte
from .entries import Compiled
from .tensor import Kernel

_NUMBERS = float, int, np.floating, np.integer


class Candidates(NamedTuple):
    """Positions, as flat indices over all axes but the channels', each with its best channel and value."""

    positions: Array
    channels: Array
    values: Array

    def __bool__(self) -> bool:
        """Whether there is any candidate. As a tuple of three, it would always be true."""
        return self.positions.size > 0


class SelectKernel(Kernel):
    """A kernel of `SelectDequant` or `SelectCast`. Each method equals NumPy on what calling it would give."""

    def _attach(self, library: Compiled, record: Record) -> None:
        ffi, lib = library.ffi, library.lib
        axis, shape = record["channel_axis"], self.output.shape
        self._channels, self._shape = shape[axis], shape[:axis] + shape[axis + 1 :]
        self._positions = math.prod(self._shape)
        self._greatest: float = record.get("greatest", math.inf)  # until a warning has been given
        self._new, self._cast, self._from_buffer = ffi.new, ffi.cast, ffi.from_buffer
        self._types = [ffi.typeof(f"{name}[]") for name in ("int64_t", "int32_t", "float", "size_t")]
        self._functions = {
            kind: getattr(lib, f"{record['entry']}_{kind}") for kind in ("candidates", "gather", "argmax")
        }

    def candidates(self, input: Any, threshold: float, capacity: int | None = None) -> Candidates:
        """The positions whose greatest channel exceeds `threshold`, as an FP32, in logical order.

        If there are more than `capacity`, this raises `CapacityError`, which holds the first of them.
        """
        return self._candidates(self._input.take(input), threshold, capacity)

    def gather(self, input: Any, positions: Any) -> Array:
        """The FP32 channels at each position: an array of shape (len(positions), channels)."""
        return self._gather(self._input.take(input), positions)

    def argmax(self, input: Any, group: int | None = None, out: Any = None) -> Array:
        """The `int32` index of the greatest channel, or with `group` of the greatest in each such run."""
        return self._argmax(self._input.take(input), self._shape, group, out)

    def _candidates(self, source: Span, threshold: Any, capacity: Any) -> Candidates:
        if isinstance(threshold, bool) or not isinstance(threshold, _NUMBERS):
            raise BindingError(f"threshold is {brief_repr(threshold)}; pass a number.")
        if threshold >= self._greatest < math.inf:
            greatest, self._greatest = self._greatest, math.inf
            warn_caller(
                f"threshold is {threshold}, but no value of {self.name!r} can exceed {greatest:.4g}, so it "
                "will never have a candidate. That is where calibration clipped it: lower the threshold, or "
                "calibrate on data that scores higher."
            )
        room = self._positions if capacity is None else min(_count(capacity, "capacity", 0), self._positions)
        longs, ints, floats, sizes = self._types
        positions, channels, values = (
            np.empty(room, np.int64),
            np.empty(room, np.int32),
            np.empty(room, np.float32),
        )
        pointer, found = self._from_buffer, self._new(sizes, 1)
        arrays = pointer(longs, positions), pointer(ints, channels), pointer(floats, values)
        status = self._functions["candidates"](*source, float(threshold), *arrays, room, found)
        count = found[0]
        result = Candidates(positions[:count], channels[:count], values[:count])
        if status == Status.OVER_CAPACITY:
            error = CapacityError(
                f"{count} positions exceed {threshold}; the capacity is {room}. Raise either, or catch "
                "this error and take the first from its candidates."
            )
            error.found, error.candidates = count, result
            raise error
        if status:
            raise self._refusal(status, source)
        return result

    def _gather(self, source: Span, positions: Any) -> Array:
        try:
            given = np.asarray(positions)
        except ValueError:  # a ragged list
            given = np.asarray(None)
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise BindingError(
                f"positions is {brief_repr(positions)}; pass a list of integers, as candidates gives."
            )
        indices, values = (
            given.astype(np.int64),
            np.empty((given.size, self._channels), np.float32),
        )
        arrays = self._from_buffer(self._types[0], indices), self._from_buffer(self._types[2], values)
        status = self._functions["gather"](*source, arrays[0], given.size, arrays[1], values.nbytes)
        if status == Status.BAD_ARGUMENT:
            wrong = given[(indices < 0) | (indices >= self._positions)][0]
            raise BindingError(
                f"the position {wrong} is out of range; this head has {self._positions}, in {self._shape}. "
                "Use positions from a head of the same size."
            )
        if status:
            raise self._refusal(status, source)
        return values

    def _argmax(self, source: Span, positions: tuple[int, ...], group: Any, out: Any) -> Array:
        size = self._channels if group is None else _count(group, "group", 1)
        if self._channels % size:
            raise BindingError(
                f"group is {size}; it must divide the {self._channels} channels. Choose a divisor."
            )
        shape = positions if group is None else (*positions, self._channels // size)
        result: Array = np.empty(shape, np.int32) if out is None else out
        if out is None:
            target, nbytes = first_byte(result), result.nbytes
        else:
            port = Port(
                TensorSpec(shape, "int32"), "output", True, ("Give it that shape.", "Pass a contiguous one.")
            )
            target, nbytes = port.take(out)
            if mismatch := port.mismatch(target, nbytes):
                raise mismatch
        if status := self._functions["argmax"](*source, size, self._cast("int32_t *", target), nbytes):
            raise self._refusal(status, source)
        return result

    def _refusal(self, status: int, source: Span) -> Error:
        return self._input.mismatch(*source) or error_for(status)


def _count(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise BindingError(f"{name} is {brief_repr(value)}; pass an integer of at least {least}, or None.")
    return int(value)
