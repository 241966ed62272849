"""A stage's `pre` for frames: one C call, whatever their placements are."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tessrun.contents.packs import StageRecord
from tessrun.errors import BindingError, Error, brief_repr
from tessrun.frames.crops import Crops
from tessrun.frames.placement import Placement, Size
from tessrun.kernels.buffers import Span, address_of
from tessrun.kernels.entries import Compiled
from tessrun.kernels.frame import PixelKernel, scene_error
from tessrun.kernels.scenes import Room, Scene, Scenes
from tessrun.kernels.workspaces import Spares
from tessrun.status import Status

from .tensors import Tensor, find

_OF_ONE_IMAGE = frozenset((Placement, Crops, type(None)))


class SceneCall:
    """The entry `pre_scenes`. `kernels` holds a pixel kernel for each image input, by its index."""

    def __init__(
        self,
        library: Compiled,
        package: str,
        record: StageRecord,
        inputs: tuple[Tensor, ...],
        kernels: Mapping[int, PixelKernel],
    ) -> None:
        self._entries, self._inputs = library.entries(f"{record.entries}pre_scenes"), inputs
        self._images = {
            index: kernels[index]._scenes_for(record.batch, inputs[index]._port.role)
            for index in sorted(kernels)
        }
        self._only_image = self._images[0] if len(inputs) == 1 else None
        self._are_alike = len({kernel._size for kernel in kernels.values()}) == 1
        self._rooms = Spares(functools.partial(Room, record.workspace_bytes or 0))
        self._new = library.ffi.new
        self._lists = [library.ffi.typeof(f"struct {package}_{side}[]") for side in ("source", "target")]

    def of_image(self, key: Any) -> Scenes | None:
        """The scenes of the input `key`, or else of the only input."""
        return self._only_image if key is None else self._images.get(find(self._inputs, key, "input"))

    def run(
        self, given: Sequence[Any], writes: list[Span], place: Any, at: Any, fill: Any, threads: Any
    ) -> None:
        room = self._rooms.take()
        if self._only_image and (type(place) in _OF_ONE_IMAGE):  # with no lists to walk
            made = [self._only_image.make(room.known, given[0], place, at, fill)]
            reads = [made[0][0].span]
        else:
            made, reads = self._sources(room, given, place, at, fill)
        if threads == 1:
            status = self._entries.run([room.workspace], reads, len(reads), writes, len(writes))
        else:
            room.grow(threads)
            sources, targets = self._new(self._lists[0], reads), self._new(self._lists[1], writes)
            arguments = self._new(self._lists[1], [room.workspace]), sources, len(reads), targets, len(writes)
            status = self._entries.call(arguments, threads)
        self._rooms.give_back(room)
        if status:
            raise self._error(status, [scene for scene, _ in made], reads, writes)

    def _sources(
        self, room: Room, given: Sequence[Any], place: Any, at: Any, fill: Any
    ) -> tuple[list[tuple[Scene, Any]], list[Span]]:
        made = {
            index: scenes.make(room.known, given[index], own, at, fill)
            for (index, scenes), own in zip(self._images.items(), self._for_each_image(place), strict=True)
        }
        reads = [
            made[index][0].span if index in made else tensor._take(given[index])
            for index, tensor in enumerate(self._inputs)
        ]
        return list(made.values()), reads

    def _error(self, status: int, scenes: list[Scene], reads: list[Span], writes: list[Span]) -> Error:
        if status != Status.MISALIGNED:
            return next(filter(None, map(Scene.fault, scenes)), scene_error(status))
        others = (index for index in range(len(reads)) if index not in self._images)
        if error := next(filter(None, (self._inputs[at]._port.mismatch(*reads[at]) for at in others)), None):
            return error
        addresses = ", ".join(f"{address_of(pointer):#x}" for pointer, _ in writes)
        return BindingError(
            f"out is unaligned, at {addresses}; an MLA input must be aligned to 16 bytes. Use a buffer of "
            "its own, or an offset that is a multiple of 16."
        )

    def _for_each_image(self, place: Any) -> Sequence[Any]:
        if place is None or (type(place) is Placement and self._are_alike):
            return [place] * len(self._images)
        if isinstance(place, Mapping):
            by_index = {find(self._inputs, name, "input"): each for name, each in place.items()}
            if by_index.keys() <= self._images.keys():
                return [by_index.get(index) for index in self._images]
        elif len(self._images) == 1:
            return [place]
        elif isinstance(place, list | tuple) and len(place) == len(self._images):
            return place
        names = [self._inputs[index].name for index in self._images]
        raise BindingError(
            f"place is {brief_repr(place)}; the images are {names}. "
            "Pass a placement or a list of them for each image, in that order or in one mapping by name."
        )


def image_sizes(record: StageRecord, kernels: Mapping[str, Any]) -> dict[int, Size]:
    """By input: those of up to 4 channels, as their kernels, or the plans of those, read them."""
    sizes = {}
    for step in record.steps:
        shape, held = kernels[step.kernel].input.shape, record.inputs[step.input].shape
        is_nchw = len(shape) >= 3 and held[-3:] == [shape[-1], *shape[-3:-1]]
        if len(shape) >= 3 and shape[-1] <= 4 and (is_nchw or held[-3:] == list(shape[-3:])):
            sizes[step.input] = shape[-3], shape[-2]
    return sizes
