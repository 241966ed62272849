"""Call a head's selection entries, for one sample or a batch."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.contents import Record
from tessrun.errors import BindingError, CapacityError, warn_caller
from tessrun.specs import TensorSpec
from tessrun.status import Status, error_for

from . import arguments
from .buffers import Port, Span, address_of, first_byte
from .entries import Call, Compiled, Entries
from .threads import admit_threads, has_pool, run_on_threads

_TOO_OLD = "this was built by tessgen 0.1.0, which cannot select in that way. Build it again."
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


class Samples(NamedTuple):
    """A head's bytes in each sample, and the shape of all their positions."""

    spans: list[Span]
    shape: tuple[int, ...]
    held: Any  # what keeps those bytes alive


def out_of_reach(threshold: float, name: str, greatest: float) -> str:
    """The warning for a threshold that a head cannot exceed."""
    return (
        f"threshold is {threshold}, but no value of {name!r} can exceed {greatest:.4g}, so it will never "
        "have a candidate. That is where calibration clipped it: lower the threshold, or calibrate on data "
        "that scores higher."
    )


class Selector:
    """The entries of one head. The packages of 0.1.0 have only `_candidates`, `_gather` and `_argmax`."""

    def __init__(
        self, library: Compiled, record: Record, name: str, input: Port, shape: tuple[int, ...], channels: int
    ) -> None:
        self._library, self._name, self._input = library, name, input
        self._positions, self._channels = math.prod(shape), channels
        self._symbol, self._infix = record["entry"], record.get("infix")
        self._entries: dict[str, Entries] = {}
        self.greatest: float = record.get("greatest", math.inf)  # until a warning has been given
        self._new, self._from_buffer = library.ffi.new, library.ffi.from_buffer
        self._longs, self._ints, self._floats, self._sizes = (
            library.ffi.typeof(f"{type}[]") for type in ("int64_t", "int32_t", "float", "size_t")
        )

    def candidates(
        self,
        samples: Samples,
        threshold: Any,
        capacity: Any,
        group: Any,
        channels: Any,
        best: Any,
        threads: Any,
    ) -> Candidates:
        limit = arguments.number(threshold, "threshold")
        size = self._group(group)
        first, end = (0, size) if channels is None else arguments.channel_range(channels, size)
        if capacity is not None and best is not None:
            raise BindingError("capacity and best are both given; each says how many to keep. Give one.")
        rows, most = self._positions * (self._channels // size), capacity if best is None else best
        room = rows * len(samples.spans)
        if most is not None:
            room = min(room, arguments.count(most, "capacity" if best is None else "best", 0))
        parts = self._threads(threads)
        if limit >= self.greatest < math.inf:
            greatest, self.greatest = self.greatest, math.inf
            warn_caller(out_of_reach(threshold, self._name, greatest))

        if end - first == self._channels and best is None and parts == len(samples.spans) == 1:
            result, count = self._plain_candidates(samples.spans[0], limit, room)
        else:
            result, count = self._select(samples, (limit, best is not None, size, first, end), room, parts)
        if count > room and best is None:
            error = CapacityError(
                f"{count} positions exceed {threshold}; the capacity is {room}. Raise either, or catch "
                "this error and take the first from its candidates."
            )
            error.found, error.candidates = count, result
            raise error
        return result

    def gather(self, samples: Samples, positions: Any, group: Any, channels: Any, window: Any) -> Array:
        size = self._group(group)
        listed = None if channels is None else arguments.channel_list(channels, size)
        if positions is None and group is None:
            return self._gather_window(samples, listed, window)
        if positions is None:
            raise BindingError("group is given without positions. Pass those, or reshape the whole result.")
        if window is not None:
            raise BindingError("positions and window are both given; each says where to read. Give one.")
        given, rows = arguments.indices(positions, "positions"), self._positions * (self._channels // size)
        indices, count = given.astype(np.int64), rows * len(samples.spans)
        if given.size and (wrong := given[indices.view(np.uint64) >= count]).size:
            raise BindingError(
                f"the position {wrong[0]} is out of range; this head has {count}, in {samples.shape}"
                f"{f' and groups of {size}' if group else ''}. Use positions from a head of the same size."
            )
        if len(samples.spans) == 1:
            return self._gather(samples.spans[0], indices, size, listed)
        values = np.empty((given.size, size if listed is None else listed.size), np.float32)
        for sample, span in enumerate(samples.spans):
            own = indices // rows == sample
            values[own] = self._gather(span, indices[own] % rows, size, listed)
        return values

    def argmax(self, samples: Samples, group: Any, out: Any, threads: Any) -> Array:
        size = self._group(group)
        shape = samples.shape if group is None else (*samples.shape, self._channels // size)
        result: Array = np.empty(shape, np.int32) if out is None else out
        if out is None:
            target = first_byte(result)
        else:
            port = Port(TensorSpec(shape, "int32"), "output", True, _OUT_ADVICE)
            target, nbytes = port.take(out)
            if mismatch := port.mismatch(target, nbytes):
                raise mismatch
            last, length = samples.spans[-1]
            if -port.nbytes < address_of(target) - address_of(samples.spans[0][0]) and (
                address_of(target) < address_of(last) + min(length, self._input.nbytes)
            ):
                raise error_for(Status.OVERLAP)  # C sees only one sample at a time
        indices, count = self._library.ffi.cast("int32_t *", target), self._positions * self._channels // size
        calls = [(*span, size, indices + at * count, 4 * count) for at, span in enumerate(samples.spans)]
        if self._infix is None:
            self._threads(threads)
            status = self._released("argmax")(*calls[0])
        else:
            status = run_on_threads([(self._parts("argmax"), call) for call in calls], self._threads(threads))
        self._check(status, samples.spans[0])
        return result

    def top_k(self, samples: Samples, k: Any) -> TopK:
        if arguments.count(k, "k", 1) > self._channels:
            raise BindingError(f"k is {k}; this head has {self._channels} channels. Ask for at most so many.")
        result = TopK(np.empty((*samples.shape, k), np.int32), np.empty((*samples.shape, k), np.float32))
        channels, values = map(self._from_buffer, (self._ints, self._floats), result)
        count = self._positions * int(k)
        for at, span in enumerate(samples.spans):
            self._check(
                self._further("top_k")(*span, k, channels + at * count, values + at * count, count), span
            )
        return result

    def _plain_candidates(self, span: Span, threshold: float, room: int) -> tuple[Candidates, int]:
        (positions, channels, values), pointers = self._candidate_arrays(room)
        found = self._new(self._sizes, 1)
        status = self._released("candidates")(*span, threshold, *pointers, room, found)
        self._check(0 if status == Status.OVER_CAPACITY else status, span)
        count = found[0]
        return Candidates(positions[:count].copy(), channels[:count].copy(), values[:count].copy()), count

    def _select(
        self, samples: Samples, query: tuple[Any, ...], room: int, parts: int
    ) -> tuple[Candidates, int]:
        """Each part of each sample lists its own candidates. This joins the lists."""
        entries, groups = self._parts("select"), self._channels // query[2]
        each = min(room, -(-self._positions // parts) * groups)
        struct = self._new(f"struct {self._symbol}{self._infix}_query *", query)
        arrays, pointers = self._candidate_arrays(each * parts * len(samples.spans))
        found = self._new(self._sizes, parts * len(samples.spans))
        calls: list[Call] = [
            (entries, (struct, *span, *(at + n * parts * each for at in pointers), each, found + n * parts))
            for n, span in enumerate(samples.spans)
        ]
        if parts == 1:  # the plain entry counts too many candidates as a failure
            assert entries.part is not None
            status = max(entries.part(*call, 0, 1) for _, call in calls)
        else:
            status = run_on_threads(calls, parts)
        self._check(status, samples.spans[0])
        lists = [slice(at * each, at * each + min(count, each)) for at, count in enumerate(found)]
        for at, own in enumerate(lists[parts:], parts):
            arrays.positions[own] += at // parts * self._positions * groups
        joined = [np.concatenate([array[own] for own in lists]) for array in arrays]
        kept = np.argsort(-joined[2], kind="stable")[:room] if query[1] and len(lists) > 1 else slice(room)
        return Candidates(*(array[kept].copy() for array in joined)), sum(found)

    def _candidate_arrays(self, room: int) -> tuple[Candidates, list[Any]]:
        arrays = Candidates(np.empty(room, np.int64), np.empty(room, np.int32), np.empty(room, np.float32))
        return arrays, list(map(self._from_buffer, (self._longs, self._ints, self._floats), arrays))

    def _gather(self, span: Span, positions: Array, group: int, channels: Array | None) -> Array:
        values = np.empty((positions.size, group if channels is None else channels.size), np.float32)
        wanted = self._from_buffer(self._longs, positions), positions.size
        result = self._from_buffer(self._floats, values), values.nbytes
        if channels is None and group == self._channels:
            self._check(self._released("gather")(*span, *wanted, *result), span)
        elif values.size:
            self._check(
                self._further("gather_channels")(*span, group, *wanted, *self._listed(channels), *result),
                span,
            )
        return values

    def _gather_window(self, samples: Samples, channels: Array | None, window: Any) -> Array:
        function, width = (
            self._further("gather_window"),
            self._channels if channels is None else channels.size,
        )
        if window is None:
            shape, height, pitch = samples.shape, 1, self._positions
            left, top, right, bottom = 0, 0, pitch, 1
        else:
            left, top, right, bottom = arguments.window(window, samples.shape[len(samples.spans) > 1 :])
            *outer, height, pitch = samples.shape
            shape = (*outer, bottom - top, right - left)
        values = np.empty((*shape, width), np.float32)
        to, count = self._from_buffer(self._floats, values), (bottom - top) * (right - left) * width
        for image in range(values.size // count if count else 0):
            sample, start = divmod(image * height * pitch, self._positions)
            span, rows = (
                samples.spans[sample],
                (start + top * pitch + left, bottom - top, right - left, pitch),
            )
            self._check(function(*span, *rows, *self._listed(channels), to + image * count, 4 * count), span)
        return values

    def _listed(self, channels: Array | None) -> tuple[Any, int]:
        if channels is None:
            return self._library.ffi.NULL, 0
        return self._from_buffer(self._ints, channels), channels.size

    def _group(self, group: Any) -> int:
        size = self._channels if group is None else arguments.count(group, "group", 1)
        if self._channels % size:
            raise BindingError(
                f"group is {size}; it must divide the {self._channels} channels. Choose a divisor."
            )
        return size

    def _threads(self, threads: Any) -> int:
        """How many to use. Without the native pool, that is one."""
        if threads == 1:
            return 1
        count = admit_threads(threads)
        return count if self._infix is not None and has_pool(self._parts("argmax")) else 1

    def _released(self, name: str) -> Any:
        return getattr(self._library.lib, f"{self._symbol}_{name}")

    def _further(self, name: str) -> Any:
        if self._infix is None:
            raise BindingError(_TOO_OLD)
        return getattr(self._library.lib, f"{self._symbol}{self._infix}_{name}")

    def _parts(self, name: str) -> Entries:
        if name not in self._entries:
            self._further(f"{name}_part")
            run = f"{self._symbol}_argmax" if name == "argmax" else None
            self._entries[name] = self._library.entries(f"{self._symbol}{self._infix}_{name}", run)
        return self._entries[name]

    def _check(self, status: int, span: Span) -> None:
        if status:
            raise self._input.mismatch(*span) or error_for(status)
