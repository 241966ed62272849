"""The boundary of one MLA plugin: `pre` before it, and `post` after it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessrun.arrays.types import Buffer, Integer, Integers
from tessrun.arrays.views import Array
from tessrun.contents.packs import StageRecord
from tessrun.errors import BindingError
from tessrun.frames.crops import fitted_boxes
from tessrun.frames.placement import Placement, Size, fitted
from tessrun.frames.planes import Planes
from tessrun.frames.types import Box, Boxes, Center, Fill, Inputs, PlacesOfInputs
from tessrun.kernels.buffers import allocate_bytes
from tessrun.kernels.entries import Compiled
from tessrun.kernels.frame import PixelKernel
from tessrun.kernels.origin import Reloadable
from tessrun.kernels.tensor import Kernel
from tessrun.kernels.threads import admit_threads
from tessrun.recipe import Recipe, Usual

from . import calls, frames, storage
from .reverse import Reverse
from .tensors import Head, HeadCalls, Images, Tensor, find, in_order


class _Yes(int):
    """A default of True that gives way to a recipe. True from a user does not."""

    def __repr__(self) -> str:
        return "True"


_CENTERED: Any = _Yes(1)
_STRETCH, _MOST_KNOWN = Usual("stretch"), 64


class Stage(Reloadable):
    """The boundary of one MLA plugin.

    `inputs` and `outputs` describe the tensors that `pre` takes and `post` returns. `mla_input_bytes` and
    `mla_output_bytes` are the sizes of the MLA's buffers, in its order.
    """

    def __init__(
        self,
        package: str,
        record: StageRecord,
        kernels: Mapping[str, Kernel],
        library: Compiled,
        first_head: int,
        map_bytes: int | None,
    ) -> None:
        self.name, self._batch, self._fills = record.name, record.batch, record.pre.fills
        # The C entries do a whole call at once. Where there are none, or one refuses, we go kernel by kernel.
        self._whole_pre, self._whole_post = (
            calls.WholeCall(library, package, record.entries + side)
            if record.entries and not (side == "pre" and record.workspace_bytes)
            else None
            for side in ("pre", "post")
        )
        self._record = record
        self._recipe: Recipe | None = None  # which the first stage follows
        self._known_places: dict[tuple[int, ...], Placement] = {}  # by a frame's shape
        self._fitted = functools.lru_cache(_MOST_KNOWN)(lambda size, sample: self.place(size, sample=sample))
        self._kernels, self._source = kernels, storage.MlaOutputs(record, kernels)
        self.inputs = tuple(Tensor(tensor, "input", writes=False) for tensor in record.inputs)
        self._images, self._scenes = Images(self.inputs, frames.image_sizes(record, kernels)), None
        if record.workspace_bytes:
            steps = ((step.input, kernels[step.kernel]) for step in record.steps)
            images = {index: kernel for index, kernel in steps if isinstance(kernel, PixelKernel)}
            self._scenes = frames.SceneCall(library, package, record, self.inputs, images)
        own = HeadCalls(library if record.entries else None, package, first_head, kernels, map_bytes)
        self.outputs = tuple(
            Head(head, index, self._source, own) for index, head in enumerate(record.outputs)
        )
        self.mla_input_bytes = tuple(size * self._batch for size in record.mla_inputs)
        self._forms = [
            storage.Form((size,), f"MLA input {index}") for index, size in enumerate(self.mla_input_bytes)
        ]
        self.mla_output_bytes = tuple(size * self._batch for size in record.mla_outputs)

    def place(
        self,
        size: Integers | Inputs,
        fit: str | None = None,
        *,
        crop: Box | None = None,
        into: Integers | None = None,
        sample: Integer = 0,
        center: Center = _CENTERED,
        shorter: Integer | None = None,
        input: Integer | str | None = None,
    ) -> Placement:
        """Where a frame of `size`, (height, width), goes: by "letterbox", "stretch" or "crop".

        `crop`, in the frame, and `into`, in the tensor, are (left, top, right, bottom). Of several images,
        `input` names one. With `shorter`, "crop" first resizes the picture to that shorter side.

        `size` may also be the frame itself, if the pack takes frames. With no `fit`, it is the recipe's.
        """
        if fit is None:
            fit, center, shorter = self._usual_fit(None, center, shorter)
        return fitted(
            self._images.size(input), self._size_of(size, input), fit, crop, into, sample, center, shorter
        )

    def crops(
        self,
        size: Integers | Inputs,
        boxes: Boxes,
        fit: str = _STRETCH,
        *,
        center: Center = _CENTERED,
        shorter: Integer | None = None,
        input: Integer | str | None = None,
    ) -> list[Sequence[Placement]]:
        """For each batch, the placements of its part of `boxes`, which is (N, 4). Each is a `crop`.

        `size` and `fit` are as for `place`. With no recipe, the default is "stretch".
        """
        if fit is _STRETCH:
            fit, center, shorter = self._usual_fit(fit, center, shorter)
        size = size if type(size) is tuple and size and type(size[0]) is int else self._size_of(size, input)
        if self._scenes and (scenes := self._scenes.of_image(input)):
            return scenes.crops(size, boxes, fit, center, shorter)
        return fitted_boxes(self._images.size(input), self._batch, size, boxes, fit, center, shorter)

    def _usual_fit(self, usual: str | None, center: Any, shorter: Any) -> tuple[Any, Any, Any]:
        if (recipe := self._recipe) is None:
            return usual, center, shorter
        return recipe.fit, recipe.center if center is _CENTERED else center, shorter or recipe.shorter

    def _sizes_of(self, given: Any, key: Any = None) -> list[Size]:
        """Those of an image's frames, from those or from a mapping of all the inputs."""
        assert self._scenes
        index = min(self._images.sizes) if key is None else find(self.inputs, key, "input")
        if isinstance(given, Mapping):
            given = in_order(self.inputs, (given,), "input")[index]
        scenes = self._scenes.of_image(index)
        return scenes.sizes(given) if scenes else []

    def _size_of(self, given: Any, key: Any) -> Any:
        """That of a frame. Anything else is left to be judged as a size."""
        is_listed = isinstance(given, list | tuple) and not any(
            isinstance(x, Planes | list | tuple) or np.ndim(x) for x in given
        )
        if (
            not self._scenes
            or is_listed
            or np.isscalar(given)
            or given is None
            or getattr(given, "shape", ()) == (2,)
        ):
            return given
        if len(sizes := set(self._sizes_of(given, key))) != 1:
            raise BindingError(
                f"size holds frames of the sizes {sorted(sizes)}. Pass one frame, or its size."
            )
        return sizes.pop()

    def _usual_place(self, given: Any) -> Any:
        """The recipe's placement of a frame, or a list with one for each of several."""
        if type(given) is np.ndarray and (known := self._known_places.get(given.shape)):
            return known
        sizes = self._sizes_of(given)
        if len(sizes) > self._batch:
            raise BindingError(
                f"{len(sizes)} frames were given, and the batch has {self._batch}. Pass fewer at a time."
            )
        places = [self._fitted(size, sample) for sample, size in enumerate(sizes)]
        place = places if isinstance(given, list | tuple) or len(places) != 1 else places[0]
        if type(given) is np.ndarray and type(place) is Placement and len(self._known_places) < _MOST_KNOWN:
            self._known_places[given.shape] = place
        return place

    def _for_each_image(self, place: Any) -> Any:
        return place if len(self._images.sizes) == 1 else [place] * len(self._images.sizes)

    def pre(
        self,
        *inputs: Inputs,
        out: Buffer | Sequence[Buffer] | None = None,
        threads: Integer = 1,
        at: Integers | None = None,
        fill: Fill | None = None,
        place: PlacesOfInputs | None = None,
    ) -> list[Array]:
        """The MLA's input buffers, in its order, from the inputs in order or one mapping of them by name.

        If the pack was built for pixels, a frame is surrounded by `fill`: by default the model's own. It
        is resized as `place` says, or else as the recipe does. With neither, or with `at`, it keeps its size
        and has its corner `at` (top, left).
        """
        is_listed = len(inputs) == len(self.inputs) and type(inputs[0]) is np.ndarray
        given = inputs if is_listed else in_order(self.inputs, inputs, "input")
        if not (self._scenes or (at is None and fill is None and place is None)):
            raise BindingError(
                "at, fill and place are for a uint8 frame, and this pack takes none. Build it with pixels."
            )
        forms = self._forms
        if type(out) is np.ndarray and len(forms) == 1:  # the usual call of a stream, with no lists to walk
            results, writes = [out], [storage.writable(out, forms[0])]
        else:
            sizes = self.mla_input_bytes
            results = list(map(allocate_bytes, sizes)) if out is None else _listed(out, len(sizes))
            writes = list(map(storage.writable, results, forms))
        if self._scenes:
            if place is None and at is None and self._recipe:
                place = [self._usual_place(given[index]) for index in self._images.sizes]
                place = place[0] if len(place) == 1 else place
            self._scenes.run(given, writes, place, at, fill, threads)
            return results
        reads = list(map(Tensor._take, self.inputs, given))
        status = self._whole_pre(reads, writes, threads) if self._whole_pre else None
        if status != 0:
            admit_threads(threads)
            calls.by_kernels(
                self._kernels, self._record.steps, self._batch, reads, writes, status, self._fills
            )
        return results

    def post(
        self, *buffers: Buffer, out: Buffer | Sequence[Buffer] | None = None, threads: Integer = 1
    ) -> list[Array]:
        """The outputs, shaped and in the model's order, from the MLA's buffers or from one for each head."""
        (reads, call), heads = self._source.take(buffers), self.outputs
        results = [head._port.allocate() for head in heads] if out is None else _listed(out, len(heads))
        writes = list(map(Tensor._take, heads, results))
        status = self._whole_post(reads, writes, threads) if self._whole_post else None
        if status != 0:
            admit_threads(threads)
            steps = [self._source.step(call, head, reads[step.input]) for head, step in enumerate(call.steps)]
            calls.by_kernels(self._kernels, steps, self._batch, reads, writes, status)
        return results

    def decode_inputs(self, *buffers: Buffer) -> list[Array]:
        """The tensors that the buffers from `pre` give the MLA. A frame comes back as its FP32 values."""
        return self._reverse.decode_inputs(buffers)

    def encode_outputs(self, *tensors: Buffer | Mapping[Any, Buffer]) -> list[Array]:
        """The buffers that the MLA would write for these outputs: in order, or in one mapping by name."""
        return self._reverse.encode_outputs(tensors)

    @functools.cached_property
    def _reverse(self) -> Reverse:
        if self._record.reverse is None:
            raise BindingError(
                "this pack was built for one direction. Pass reverse=True to load_pack, or --reverse to "
                "tessgen build."
            )
        return Reverse(self._record, self._kernels)

    def head(self, key: Integer | str) -> Head:
        """One output: by index, by its node's name, or by the last part of that name."""
        return self.outputs[find(self.outputs, key, "head")]

    def __repr__(self) -> str:
        return f"<Stage {self.name!r}: {len(self.inputs)} in, {len(self.outputs)} out>"


def _listed(out: Any, count: int) -> list[Any]:
    results = list(out) if isinstance(out, (list, tuple)) else [out]
    if len(results) != count:
        raise BindingError(
            f"out holds {len(results)} buffers; there are {count} results. Pass a list of {count}."
        )
    return results
