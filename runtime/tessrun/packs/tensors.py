"""The tensors on the model's side of a stage: its inputs, and its heads."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.types import Buffer, Choice, Integer, Integers, Real
from tessrun.arrays.views import Array, as_array, untyped_memory
from tessrun.contents.packs import HeadRecord, Step, TensorRecord
from tessrun.errors import BindingError, brief_repr
from tessrun.frames.placement import MOST_SIDE, Size
from tessrun.frames.types import PlacesOfInputs
from tessrun.kernels.buffers import Port, Span
from tessrun.kernels.entries import Compiled
from tessrun.kernels.maps import Mapper
from tessrun.kernels.origin import Reloadable
from tessrun.kernels.selection import Candidates, Selected, Selector, TopK
from tessrun.kernels.tensor import Kernel
from tessrun.specs import TensorSpec
from tessrun.status import Status

from . import calls
from .storage import MlaOutputs

_NOT_CONTIGUOUS = (
    "Copy it with numpy.ascontiguousarray, or build for the order in which it lies: NCHW or not."
)


class Tensor(Reloadable):
    """A model's input or output, contiguous, as the caller holds it.

    An INT8 input is quantized with `multiplier`, and an INT8 head dequantized with `scale`, both about
    `zero_point`; each is None where it does not apply. `mla_dtype` is what the MLA sees. `plugin` names the
    compiled plugin that makes or takes the tensor, and is None for the model's own inputs and outputs.
    `range` holds the least and the greatest value that the MLA's side can stand for.
    """

    def __init__(self, record: TensorRecord, role: str, writes: bool) -> None:
        self.name, self.shape, self.plugin = record.name, tuple(record.shape), record.plugin
        self.dtype, self.mla_dtype = record.dtype, record.mla_dtype
        self.multiplier, self.scale, self.zero_point = record.multiplier, record.scale, record.zero_point
        self._record = record
        self._port = self._port_for(self.dtype, f"{role} {self.name!r}", writes)

    @property
    def range(self) -> tuple[float, float]:
        return self._record.range

    def __repr__(self) -> str:
        low, high = self.range
        reach = f", range=({low:.4g}, {high:.4g})" if self.zero_point is not None else ""
        given = (
            f", {key}={value!r}"
            for key in ("multiplier", "scale", "zero_point", "plugin")
            if (value := getattr(self, key)) is not None
        )
        return f"<{type(self).__name__} {self.name!r}: {self._port.spec}{''.join(given)}{reach}>"

    def _port_for(self, dtype: str, role: str, writes: bool) -> Port:
        shape_advice = "Check the batch, the order of the inputs, and whether this was built for NCHW."
        return Port(TensorSpec(self.shape, dtype), role, writes, (shape_advice, _NOT_CONTIGUOUS))

    def _take(self, buffer: Any, port: Port | None = None) -> Span:
        """Check a caller's array, which may have or lack a leading axis of one."""
        port = port or self._port
        if type(buffer) is np.ndarray and buffer.shape == self.shape:
            return port.take(buffer)
        if type(buffer) is not np.ndarray and untyped_memory(buffer) is None:
            buffer = as_array(buffer, port.role, port.writes)
        if isinstance(buffer, np.ndarray) and buffer.shape != self.shape:
            if (1, *buffer.shape) == self.shape:
                buffer = np.asarray(buffer)[None]
            elif buffer.shape == (1, *self.shape):
                buffer = np.asarray(buffer)[0, ...]
        pointer, nbytes = port.take(buffer)
        if nbytes < port.nbytes or (nbytes > port.nbytes and not port.writes):
            raise port.wrong_size(nbytes)
        return pointer, port.nbytes


class Images(NamedTuple):
    """A model's inputs, and the sizes of those that are images, by their index."""

    inputs: tuple[Tensor, ...]
    sizes: Mapping[int, Size]

    def size(self, key: Any = None) -> Size:
        """The height and the width of the input `key`, or else of all the images."""
        found = set(self.sizes.values()) if key is None else {self.sizes.get(find(self.inputs, key, "input"))}
        if len(found) == 1 and (size := found.pop()):
            return size
        if not self.sizes:
            raise BindingError(
                "this model has no image among its inputs. In Python, use a placement from the model that "
                "has the image, or give Placement its tensor_size."
            )
        images = {self.inputs[index].name: size for index, size in self.sizes.items()}
        raise BindingError(
            f"input is {brief_repr(key)}; a placement needs one image, and this model's are "
            f"{brief_repr(images)}. Name one with input."
        )

    def placed(self, place: Any, may_be_bare: bool = True) -> Any:
        """The placements of the one image that a result refers to, from what `pre` takes."""
        if not isinstance(place, Mapping):
            if may_be_bare or place is None or len(self.sizes) < 2:
                return place
        elif len(place) == 1 and find(self.inputs, next(iter(place)), "input") in self.sizes:
            return next(iter(place.values()))
        raise BindingError(
            f"place is {brief_repr(place)}; a result refers to one image, and this model's are "
            f"{[self.inputs[index].name for index in self.sizes]}. Pass a mapping from that image's name "
            "alone to its placements."
        )


class HeadCalls(NamedTuple):
    """What runs a stage's heads."""

    library: Compiled | None  # None on a device, which has only the kernels
    package: str
    first: int  # the number that C gives its first head
    kernels: Mapping[str, Kernel]
    map_bytes: int | None  # the workspace of `labels` and `to_frame`, if the pack has them


class Head(Tensor):
    """One of a model's outputs, which can be decoded alone.

    Each method takes what `post` does, or only the buffer that holds this head, or only its own bytes.
    """

    _images: Images  # the model's, which its pack sets

    def __init__(self, record: HeadRecord, index: int, source: MlaOutputs, calls: HeadCalls) -> None:
        super().__init__(record.tensor, "output", writes=True)
        self._source, self._index, self._calls, self._head = source, index, calls, record
        self._raw_port = self._port_for(self.mla_dtype, self._port.role, writes=True)

    def decode(self, *buffers: Buffer, out: Buffer | None = None) -> Array:
        """This head, as `post` gives it."""
        return self._convert(buffers, out, is_raw=False)

    def raw(self, *buffers: Buffer, out: Buffer | None = None) -> Array:
        """This head in its shape, but still as the MLA's own values: INT8 codes, or BF16."""
        return self._convert(buffers, out, is_raw=True)

    def candidates(
        self,
        *buffers: Buffer,
        threshold: Real,
        capacity: Integer | None = None,
        group: Integer | None = None,
        channels: range | slice | None = None,
        best: Integer | None = None,
        threads: Integer = 1,
    ) -> Candidates:
        """The positions whose greatest channel exceeds `threshold`, with that channel and its value.

        A position is a flat index over all axes but the channels'. With `group`, each run of so many channels
        is a position. Only its `channels` compete. If there are more than `capacity`, this raises
        `CapacityError`, which holds the first of them. With `best`, it keeps so many, the best first.
        """
        return self._selector.candidates(
            self._span(buffers), threshold, capacity, group, channels, best, threads
        )

    def gather(
        self,
        *buffers: Buffer,
        positions: Integers | None = None,
        group: Integer | None = None,
        channels: Choice | None = None,
        window: Integers | None = None,
    ) -> Array:
        """The decoded `channels`, or all, at each of `positions`, in a `window`, or else everywhere.

        A window is (left, top, right, bottom). The channels are the result's last axis.
        """
        return self._selector.gather(self._span(buffers), positions, group, channels, window)

    def argmax(
        self, *buffers: Buffer, group: Integer | None = None, out: Buffer | None = None, threads: Integer = 1
    ) -> Array:
        """The `int32` index of the greatest channel, or with `group` of the greatest in each such run."""
        return self._selector.argmax(self._span(buffers), group, out, threads)

    def top_k(self, *buffers: Buffer, k: Integer, activation: str | None = None) -> TopK:
        """Each position's `k` greatest channels and their values, the greatest first.

        With the `activation` "softmax" or "sigmoid", the values are probabilities.
        """
        return self._selector.top_k(self._span(buffers), k, activation)

    def labels(
        self,
        *buffers: Buffer,
        place: PlacesOfInputs | None = None,
        outside: Integer = 0,
        out: Buffer | Sequence[Buffer] | None = None,
        threads: Integer = 1,
    ) -> Any:
        """The greatest channel at each pixel of the frame of `place`, or else of the model's image.

        Pixels that the model did not see get `outside`. A list of placements gives a list.
        """
        return self._mapper.labels(self._span(buffers), self._images.placed(place), outside, out, threads)

    def to_frame(
        self,
        *buffers: Buffer,
        place: PlacesOfInputs | None = None,
        channels: Choice | None = None,
        outside: Real = 0,
        out: Buffer | Sequence[Buffer] | None = None,
        threads: Integer = 1,
    ) -> Any:
        """`channels`, or all, at each pixel of the frame of `place`, as (height, width, channels) of FP32.

        Pixels that the model did not see get `outside`. A list of placements gives a list.
        """
        mapper, place = self._mapper, self._images.placed(place)
        return mapper.to_frame(self._span(buffers), place, channels, outside, out, threads)

    @functools.cached_property
    def _mapper(self) -> Mapper:
        library, package, first, _, room = self._calls
        if not (library and room and (grid := self._head.grid)):
            why = self._head.no_selection or (
                f"its shape is {self.shape}; a map has rows and columns, of up to {MOST_SIDE}"
                if not self._head.grid
                else "a pack that detects does not enlarge its heads; build it without detect"
                if library
                else "the EV74 does not enlarge; build for a CPU target"
            )
            raise BindingError(f"the head {self.name!r} cannot be brought to a frame: {why}.")
        number, batch = first + self._index, self._source.batch
        return Mapper(library, f"{package}_head", number, grid, batch, room, self._images.size)

    @functools.cached_property
    def _selector(self) -> Selector:
        library, package = self._calls.library, self._calls.package
        if why := self._head.no_selection or (
            not library and "the EV74 does not select; build for a CPU target"
        ):
            raise BindingError(f"nothing can be selected from the head {self.name!r}: {why}.")
        assert library is not None
        shape, batch = tuple(self._head.positions), self._source.batch
        shape = (batch, *shape[shape[:1] == (1,) :]) if batch > 1 else shape
        entries = f"{package}_head", f"struct {package}_query", (self._calls.first + self._index,)
        return Selector(library, Selected(self.name, shape, self._head.channels, self.range[1], *entries))

    def _span(self, buffers: tuple[Any, ...]) -> Span:
        return self._source.take_one(buffers, self._index)[0]

    def _convert(self, buffers: tuple[Any, ...], out: Any, is_raw: bool) -> Array:
        (span, step), port = (
            self._source.take_one(buffers, self._index),
            self._raw_port if is_raw else self._port,
        )
        result: Array = port.allocate() if out is None else out
        written, (library, package, first, kernels, _) = self._take(result, port), self._calls
        entry = library and getattr(library.lib, f"{package}_head_{'raw' if is_raw else 'decode'}")
        status = entry(first + self._index, *span, *written) if entry else None
        if status != Status.OK:
            form = self._head.padded if self._head.padded and step.kernel != self._head.kernel else self._head
            own = Step(form.raw_kernel if is_raw else form.kernel, 0, step.input_offset, 0, 0)
            calls.by_kernels(kernels, [own], self._source.batch, [span], [written], status)
        return result


def find(tensors: tuple[Any, ...], key: Any, what: str) -> int:
    """The index of the tensor that has this index, this name, or this as the last part of its name."""
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        found = [int(key) % len(tensors)] if -len(tensors) <= key < len(tensors) else []
    else:
        found = [index for index, tensor in enumerate(tensors) if tensor.name == key][:1]
        found = found or [i for i, tensor in enumerate(tensors) if tensor.name.rpartition("/")[2] == key]
    if len(found) != 1:
        names = ", ".join(repr(tensors[index].name) for index in found or range(len(tensors)))
        fault = "fits several" if found else "is not known"
        raise BindingError(
            f"the {what} {key!r} {fault}. Give an index below {len(tensors)}, or one of {names}."
        )
    return found[0]


def in_order(tensors: tuple[Tensor, ...], arrays: tuple[Any, ...], what: str) -> Sequence[Any]:
    """An array for each tensor, from so many arguments or from one mapping by name."""
    if len(arrays) == 1 and type(arrays[0]) is not np.ndarray and isinstance(arrays[0], Mapping):
        by_index = {find(tensors, name, what): array for name, array in arrays[0].items()}
        if len(by_index) == len(arrays[0]) == len(tensors):
            return [by_index[index] for index in range(len(by_index))]
        given = f"the {what}s {list(arrays[0])}"
    elif len(arrays) == len(tensors):
        return arrays
    else:
        given = f"{len(arrays)} {what}s"
    raise BindingError(
        f"{given} were given; this model {'takes' if what == 'input' else 'gives'} "
        f"{[tensor.name for tensor in tensors]}. Pass each once, in that order or in one mapping by name."
    )
