"""Call the entries that enlarge one head to a frame."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tessrun.arrays.views import Array, as_array
from tessrun.contents.packs import MOST_LABELS, Grid
from tessrun.errors import BindingError, brief_repr
from tessrun.frames.placement import Placement, Size
from tessrun.status import error_for

from . import arguments
from .buffers import Span, allocate_bytes
from .entries import Compiled
from .scenes import check_placement, listed_placements
from .threads import admit_threads
from .workspaces import Spares


class Mapper:
    """Each result is one C call. `image_size` gives that of the model's image, or says why it cannot."""

    def __init__(
        self,
        library: Compiled,
        symbol: str,
        head: int,
        grid: Grid,
        batch: int,
        workspace_bytes: int,
        image_size: Callable[[], Size],
    ) -> None:
        self._ffi, self._head, self._grid, self._batch = library.ffi, head, grid, batch
        self._labels, self._to_frame = (library.entries(symbol + x) for x in ("_labels", "_to_frame"))
        self._workspace_bytes, self._image_size = workspace_bytes, image_size
        self._rooms = Spares(lambda: np.empty(0, np.uint8))

    def labels(self, span: Span, place: Any, outside: Any, out: Any, threads: Any) -> Any:
        channels = self._grid.channels
        if self._grid.is_flat or channels > MOST_LABELS:
            raise BindingError(
                f"this head has {'no axis of' if self._grid.is_flat else channels} channels; labels needs "
                f"one of up to {MOST_LABELS}. Use to_frame."
            )
        dtype = np.dtype(np.uint8 if channels <= 256 else np.uint16)
        if arguments.count(outside, "outside", 0) >> 8 * dtype.itemsize:
            raise BindingError(f"outside is {outside}; the labels are {dtype}. Pass one that fits.")
        return self._each(self._labels, span, (), (), dtype, place, outside, out, threads)

    def to_frame(self, span: Span, place: Any, channels: Any, outside: Any, out: Any, threads: Any) -> Any:
        listed, count = self._ffi.NULL, self._grid.channels
        if channels is not None:
            chosen = arguments.channel_list(channels, count)
            listed, count = self._ffi.from_buffer("int32_t[]", chosen), chosen.size
        outside, dtype = arguments.number(outside, "outside"), np.dtype(np.float32)
        return self._each(
            self._to_frame, span, (listed, count), (count,), dtype, place, outside, out, threads
        )

    def _each(
        self,
        entries: Any,
        span: Span,
        chosen: tuple[Any, ...],
        last: tuple[int, ...],
        dtype: np.dtype[Any],
        place: Any,
        outside: float,
        out: Any,
        threads: Any,
    ) -> Any:
        """Everything is checked before the first result is written."""
        ffi, parts, places = self._ffi, admit_threads(threads), self._placements(place)
        is_alone = isinstance(place, Placement) or (place is None and self._batch == 1)
        given = [None] * len(places) if out is None else [out] if is_alone else out
        if not isinstance(given, list | tuple) or len(given) != len(places):
            raise BindingError(
                f"out is {brief_repr(out)}; pass a list of {len(places)}, one for each result."
            )
        maps = [self._map(each, outside) for each in places]
        results = [_result((*x.size, *last), dtype, each) for x, each in zip(places, given, strict=True)]
        if out is not None and any(np.may_share_memory(*pair) for pair in itertools.combinations(results, 2)):
            raise BindingError(
                "out has arrays that overlap; each result is written whole. Give each its own."
            )
        room = self._rooms.take()
        if room.size < parts * self._workspace_bytes:
            room = np.empty(parts * self._workspace_bytes, np.uint8)
        for struct, result in zip(maps, results, strict=True):
            written = ffi.from_buffer("float[]" if last else "char[]", result), result.nbytes
            call = self._head, *span, struct, *chosen, ffi.from_buffer(room), room.size, *written
            if result.size and (status := entries.call(call, parts)):
                raise error_for(status)
        self._rooms.give_back(room)
        results = results if out is None else list(given)
        return results[0] if is_alone else results

    def _placements(self, place: Any) -> Sequence[Placement]:
        if place is not None:
            return listed_placements(place)
        height, width = size = self._image_size()
        whole = 0, 0, width, height
        return [Placement(size, whole, whole, sample) for sample in range(self._batch)]

    def _map(self, place: Placement, outside: float) -> Any:
        image = place.tensor_size or self._image_size()
        check_placement(place, image, self._batch)
        placement = place.source, place.target, 0, place.sample
        return self._ffi.new("struct tessgen_map *", (placement, *place.size, outside, *image))


def _result(shape: tuple[int, ...], dtype: np.dtype[Any], out: Any) -> Array:
    if out is None:
        return np.ndarray(shape, dtype, allocate_bytes(math.prod(shape) * dtype.itemsize))
    array = as_array(out, "out", True)
    fits = array.dtype == dtype and array.shape in (shape, shape[:2] if shape[2:] == (1,) else shape)
    if not (fits and array.flags.c_contiguous and array.flags.writeable and array.flags.aligned):
        raise BindingError(
            f"out is {array.dtype}{list(array.shape)}; pass a contiguous {dtype}{list(shape)} that can be "
            "written."
        )
    return array
