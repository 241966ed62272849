"""A stage's `pre` for frames that come with placements: one C call, whatever those are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tessrun.errors import BindingError, brief_repr
from tessrun.frames.placement import Placement, Size
from tessrun.kernels.buffers import Span
from tessrun.kernels.entries import Compiled
from tessrun.kernels.frame import PixelKernel, scene_error
from tessrun.kernels.scenes import workspace
from tessrun.kernels.threads import run_on_threads

from .tensors import Tensor, find


class SceneCall:
    """The entry `pre_scenes`. `kernels` holds a pixel kernel for each image input, by its index."""

    def __init__(
        self,
        library: Compiled,
        package: str,
        symbol: str,
        inputs: tuple[Tensor, ...],
        kernels: Mapping[int, PixelKernel],
        batch: int,
        workspace_bytes: int,
    ) -> None:
        self._entries, self._new = library.entries(symbol), library.ffi.new
        self._inputs, self._kernels, self._batch = inputs, kernels, batch
        self._workspace_bytes, self._scene_bytes = workspace_bytes, library.ffi.sizeof("struct tessgen_scene")
        self._lists = [library.ffi.typeof(f"struct {package}_{side}[]") for side in ("source", "target")]

    def __call__(
        self, given: Sequence[Any], writes: list[Span], place: Any, at: Any, fill: Any, threads: int
    ) -> None:
        scenes = {
            index: kernel._scenes.make(
                given[index], own, at, fill, self._batch, self._inputs[index]._port.role
            )
            for (index, kernel), own in zip(self._kernels.items(), self._for_each_image(place), strict=True)
        }
        reads = [
            (scenes[index].pointer, self._scene_bytes) if index in scenes else tensor._take(given[index])
            for index, tensor in enumerate(self._inputs)
        ]
        room = [workspace(self._workspace_bytes, threads)]
        if threads == 1:
            status = self._entries.run(room, reads, len(reads), writes, len(writes))
        else:
            sources, targets = self._new(self._lists[0], reads), self._new(self._lists[1], writes)
            arguments = self._new(self._lists[1], room), sources, len(reads), targets, len(writes)
            status = run_on_threads([(self._entries, arguments)], threads)
        if status:
            raise next(filter(None, (scene.fault() for scene in scenes.values())), scene_error(status))

    def _for_each_image(self, place: Any) -> Sequence[Any]:
        if type(place) is Placement or place is None:
            return [place] * len(self._kernels)
        if isinstance(place, Mapping):
            by_index = {find(self._inputs, name, "input"): each for name, each in place.items()}
            if by_index.keys() <= self._kernels.keys():
                return [by_index.get(index) for index in self._kernels]
        elif len(self._kernels) == 1:
            return [place]
        elif isinstance(place, list | tuple) and len(place) == len(self._kernels):
            return place
        names = [self._inputs[index].name for index in self._kernels]
        raise BindingError(
            f"place is {brief_repr(place)}; the images are {names}. "
            "Pass a placement or a list of them for each, in that order or in one mapping by name."
        )


def image_size(inputs: tuple[Tensor, ...], key: int | str | None) -> Size:
    """The height and the width of an input, by default the first that is an image."""
    for tensor in inputs if key is None else [inputs[find(inputs, key, "input")]]:
        shape = tensor.shape
        if len(shape) >= 3 and shape[-1] <= 4:
            return shape[-3], shape[-2]
        if len(shape) >= 3 and shape[-3] <= 4:  # NCHW
            return shape[-2], shape[-1]
    raise BindingError(
        f"place needs an image of up to 4 channels, and the inputs are {brief_repr(list(inputs))}. "
        "Name one with input, or make a Placement yourself."
    )
