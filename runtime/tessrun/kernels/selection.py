"""Call the selection entries for one head."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError, CapacityError, Error, brief_repr, warn_caller
from tessrun.specs import TensorSpec
from tessrun.status import error_for

from . import arguments
from .buffers import Port, Span, ffi
from .entries import Compiled
from .threads import admit_threads

_OUT_ADVICE = "Give it that shape.", "Pass a contiguous one."


class Candidates(NamedTuple):
    """Positions, as flat indices over all axes but the channels', each with its best channel and value."""

    positions: Array
    channels: Array
    values: Array

    def __bool__(self) -> bool:
        """Whether there is any candidate. As a tuple of three, it would always be true."""
        return self.positions.size > 0


class TopK(NamedTuple):
    """The greatest channels of each position, and their values."""

    channels: Array
    values: Array


class Selected(NamedTuple):
    """A head, and the entries that select from it."""

    name: str
    shape: tuple[int, ...]  # of its positions, in all samples
    channels: int
    greatest: float  # of its values
    symbol: str  # what the entries' names begin with
    query: str  # the type that `_select` takes
    first: tuple[int, ...] = ()  # the arguments that say which head it is
    mismatch: Callable[..., Error | None] = lambda *span: None  # explains a refused input


def out_of_reach(threshold: float, name: str, greatest: float) -> str:
    """The warning for a threshold that a head cannot exceed."""
    return (
        f"threshold is {threshold}, but no value of {name!r} can exceed {greatest:.4g}, so it will never "
        "have a candidate. That is where calibration clipped it: lower the threshold, or calibrate on data "
        "that scores higher."
    )


class Selector:
    """Each method makes one C call on the `span` that holds the head."""

    def __init__(self, library: Compiled, head: Selected) -> None:
        self._head, self._first, self._shape = head, head.first, head.shape
        self._positions, self._channels = math.prod(head.shape), head.channels
        self._greatest = head.greatest  # until a warning has been given
        self._select, self._argmax = (library.entries(head.symbol + x) for x in ("_select", "_argmax"))
        self._select_part = getattr(library.lib, f"{head.symbol}_select_part")
        self._top_k, self._activated, self._gather_channels, self._gather_window = (
            getattr(library.lib, head.symbol + x)
            for x in ("_top_k", "_top_k_activated", "_gather_channels", "_gather_window")
        )
        self._new, self._from_buffer, self._null = library.ffi.new, library.ffi.from_buffer, library.ffi.NULL
        self._query, self._longs, self._ints, self._floats, self._sizes = map(
            library.ffi.typeof, (f"{head.query} *", "int64_t[]", "int32_t[]", "float[]", "size_t[]")
        )

    def candidates(
        self, span: Span, threshold: Any, capacity: Any, group: Any, channels: Any, best: Any, threads: Any
    ) -> Candidates:
        limit, size = arguments.number(threshold, "threshold"), self._group(group)
        first, end = (0, size) if channels is None else arguments.channel_range(channels, size)
        if capacity is not None and best is not None:
            raise BindingError("capacity and best are both given; each says how many to keep. Give one.")
        groups, most = self._channels // size, capacity if best is None else best
        room, parts = self._positions * groups, 1 if threads == 1 else admit_threads(threads)
        if most is not None:
            room = min(room, arguments.count(most, "capacity" if best is None else "best", 0))
        if limit >= self._greatest < math.inf:
            greatest, self._greatest = self._greatest, math.inf
            warn_caller(out_of_reach(threshold, self._head.name, greatest))

        # Each part lists its own candidates.
        each, found = min(room, -(-self._positions // parts) * groups), self._new(self._sizes, parts)
        arrays = (
            np.empty(each * parts, np.int64),
            np.empty(each * parts, np.int32),
            np.empty(each * parts, np.float32),
        )
        query = self._new(self._query, (limit, best is not None, size, first, end))
        pointers = map(self._from_buffer, (self._longs, self._ints, self._floats), arrays)
        call = *self._first, query, *span, *pointers, each, found
        self._check(self._select_part(*call, 0, 1) if parts == 1 else self._select.call(call, parts), span)
        count = sum(found)
        if parts == 1:
            result = Candidates(arrays[0][:count].copy(), arrays[1][:count].copy(), arrays[2][:count].copy())
        else:
            kept = np.concatenate([at * each + np.arange(min(own, each)) for at, own in enumerate(found)])
            kept = kept if best is None else kept[np.argsort(-arrays[2][kept], kind="stable")]
            result = Candidates(*(array[kept[:room]] for array in arrays))
        if count > room and best is None:
            error = CapacityError(
                f"{count} positions exceed {threshold}; the capacity is {room}. Raise either, or catch "
                "this error and take the first from its candidates."
            )
            error.found, error.candidates = count, result
            raise error
        return result

    def gather(self, span: Span, positions: Any, group: Any, channels: Any, window: Any) -> Array:
        size = self._group(group)
        listed = None if channels is None else arguments.channel_list(channels, size)
        if positions is None and group is None:
            return self._in_window(span, listed, window)
        if positions is None:
            raise BindingError("group is given without positions. Pass those, or reshape the whole result.")
        if window is not None:
            raise BindingError("positions and window are both given; each says where to read. Give one.")
        given, count = arguments.indices(positions, "positions"), self._positions * (self._channels // size)
        indices = given.astype(np.int64)
        if given.size and (wrong := given[indices.view(np.uint64) >= count]).size:
            raise BindingError(
                f"the position {wrong[0]} is out of range; this head has {count}, in {self._shape}"
                f"{f' and groups of {size}' if group else ''}. Use positions from a head of the same size."
            )
        return self._at(span, indices, size, listed)

    def argmax(self, span: Span, group: Any, out: Any, threads: Any) -> Array:
        size = self._group(group)
        shape = self._shape if group is None else (*self._shape, self._channels // size)
        result: Array = np.empty(shape, np.int32) if out is None else out
        if out is None:
            indices = self._from_buffer(self._ints, result), result.nbytes
        else:
            port = Port(TensorSpec(shape, "int32"), "output", True, _OUT_ADVICE)
            pointer, nbytes = port.take(out)
            if mismatch := port.mismatch(pointer, nbytes):
                raise mismatch
            indices = ffi.cast("void *", pointer), nbytes
        self._check(self._argmax.call((*self._first, *span, size, *indices), threads), span)
        return result

    def top_k(self, span: Span, k: Any, activation: Any) -> TopK:
        if not isinstance(activation, str | None) or activation not in (None, "none", "softmax", "sigmoid"):
            raise BindingError(f"activation is {brief_repr(activation)}; use softmax or sigmoid, or none.")
        if arguments.count(k, "k", 1) > self._channels:
            raise BindingError(f"k is {k}; this head has {self._channels} channels. Ask for at most so many.")
        result = TopK(np.empty((*self._shape, k), np.int32), np.empty((*self._shape, k), np.float32))
        pointers = map(self._from_buffer, (self._ints, self._floats), result)
        call, is_plain = (*self._first, *span, k, *pointers, result.values.size), activation in (None, "none")
        self._check(self._top_k(*call) if is_plain else self._activated(*call, activation == "softmax"), span)
        return result

    def _at(self, span: Span, positions: Array, group: int, channels: Array | None) -> Array:
        values = np.empty((*positions.shape, group if channels is None else channels.size), np.float32)
        if values.size:
            wanted = group, self._from_buffer(self._longs, positions), positions.size, *self._listed(channels)
            result = self._from_buffer(self._floats, values), values.nbytes
            self._check(self._gather_channels(*self._first, *span, *wanted, *result), span)
        return values

    def _in_window(self, span: Span, channels: Array | None, window: Any) -> Array:
        shape, rows = self._shape, (0, 1, self._positions, self._positions)
        if window is not None:
            left, top, right, bottom = arguments.window(window, shape)
            *outer, _, pitch = shape
            if math.prod(outer) > 1:  # it lies in several images
                every = np.arange(self._positions).reshape(shape)
                return self._at(span, every[..., top:bottom, left:right].copy(), self._channels, channels)
            shape, rows = (
                (*outer, bottom - top, right - left),
                (top * pitch + left, bottom - top, right - left, pitch),
            )
        values = np.empty((*shape, self._channels if channels is None else channels.size), np.float32)
        if values.size:
            result = self._from_buffer(self._floats, values), values.nbytes
            self._check(
                self._gather_window(*self._first, *span, *rows, *self._listed(channels), *result), span
            )
        return values

    def _listed(self, channels: Array | None) -> tuple[Any, int]:
        return (
            (self._null, 0) if channels is None else (self._from_buffer(self._ints, channels), channels.size)
        )

    def _group(self, group: Any) -> int:
        size = self._channels if group is None else arguments.count(group, "group", 1)
        if self._channels % size:
            raise BindingError(
                f"group is {size}; it must divide the {self._channels} channels. Choose a divisor."
            )
        return size

    def _check(self, status: int, span: Span) -> None:
        if status:
            raise self._head.mismatch(*span) or error_for(status)
