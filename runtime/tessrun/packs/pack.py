"""A model's whole boundary: `pre` before each MLA plugin, and `post` after it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from tessrun.arrays.types import Buffer, Choice, Integer, Integers, Real, Reals
from tessrun.arrays.views import Array
from tessrun.contents.detectors import DetectorRecord
from tessrun.contents.packs import PackRecord, StageRecord
from tessrun.errors import AdmissionError, BindingError, brief_repr, located
from tessrun.frames.crops import fitted_boxes
from tessrun.frames.placement import Placement, fitted
from tessrun.frames.types import Box, Boxes, Center, Fill, Inputs, PlacesOfInputs
from tessrun.kernels.buffers import allocate_bytes
from tessrun.kernels.detections import Detections
from tessrun.kernels.detector import Detector
from tessrun.kernels.entries import Compiled
from tessrun.kernels.frame import PixelKernel
from tessrun.kernels.origin import Origin, Reloadable
from tessrun.kernels.tensor import Kernel
from tessrun.kernels.threads import admit_threads

from . import calls, frames, storage
from .reverse import Reverse
from .tensors import Head, HeadCalls, Images, Tensor, find, in_order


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
        size: Integers,
        fit: str,
        *,
        crop: Box | None = None,
        into: Integers | None = None,
        sample: Integer = 0,
        center: Center = True,
        shorter: Integer | None = None,
        input: Integer | str | None = None,
    ) -> Placement:
        """Where a frame of `size`, (height, width), goes: by "letterbox", "stretch" or "crop".

        `crop`, in the frame, and `into`, in the tensor, are (left, top, right, bottom). Of several images,
        `input` names one. With `shorter`, "crop" first resizes the picture to that shorter side.
        """
        return fitted(self._images.size(input), size, fit, crop, into, sample, center, shorter)

    def crops(
        self,
        size: Integers,
        boxes: Boxes,
        fit: str = "stretch",
        *,
        center: Center = True,
        shorter: Integer | None = None,
        input: Integer | str | None = None,
    ) -> list[Sequence[Placement]]:
        """For each batch, the placements of its part of `boxes`, which is (N, 4). Each is a `crop`."""
        if self._scenes and (scenes := self._scenes.of_image(input)):
            return scenes.crops(size, boxes, fit, center, shorter)
        return fitted_boxes(self._images.size(input), self._batch, size, boxes, fit, center, shorter)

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

        If the pack was built for pixels, a frame is surrounded by `fill`: by default its family's, or 0. It
        is resized as `place` says, or else keeps its size, with its corner `at` (top, left).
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


class Pack(Reloadable):
    """A compiled model's boundary. `load_pack` and generated packages make one.

    With several MLA plugins, each of `stages` has a `pre` and a `post`. The pack's own `pre`, `place`,
    `crops` and `inputs` are the first stage's, and its `post`, `outputs` and `head` are the last's.
    """

    # The generator's own, of the text and of the HTML. The runtime cannot import those.
    _explainers: tuple[Callable[[], str], Callable[[], str]] | None = None

    def __init__(
        self,
        package: str,
        record: PackRecord,
        kernels: Mapping[str, Kernel],
        library: Compiled,
        origin: Origin | None,
        detector: DetectorRecord | None = None,
    ) -> None:
        self.kernels = dict(kernels)
        self.fingerprint, self._types_digest = record.fingerprint, record.types_digest
        firsts = (sum(len(x.outputs) for x in record.stages[at + 1 :]) for at in range(len(record.stages)))
        self.stages = tuple(
            Stage(package, stage, kernels, library, first, record.map_bytes)
            for stage, first in zip(record.stages, firsts, strict=True)
        )
        first, last = self.stages[0], self.stages[-1]
        self.pre, self.inputs, self.mla_input_bytes = first.pre, first.inputs, first.mla_input_bytes
        self.post, self.outputs, self.mla_output_bytes = last.post, last.outputs, last.mla_output_bytes
        self.place, self.crops, self.head = first.place, first.crops, last.head
        self.decode_inputs, self.encode_outputs = first.decode_inputs, last.encode_outputs
        self._origin, self._take, self._detector = origin, last._source.take, None
        if detector:
            self._detector = Detector(library, detector, record.stages[-1].batch)
        for number, stage in enumerate(self.stages):
            stage._origin = origin and origin.at("stages", number)
            for head in stage.outputs:
                head._images = first._images
            for side, tensors in (("inputs", stage.inputs), ("outputs", stage.outputs)):
                for index, tensor in enumerate(tensors):
                    tensor._origin = origin and origin.at("stages", number, side, index)

    @overload
    def detect(
        self,
        *buffers: Buffer,
        place: Placement,
        threshold: Real | Reals = ...,
        iou: Real | None = ...,
        limit: Integer = ...,
        classes: Choice | None = ...,
        agnostic: bool = ...,
        merge: bool = ...,
        masks: bool = ...,
    ) -> Detections: ...

    @overload
    def detect(
        self,
        *buffers: Buffer,
        place: PlacesOfInputs | None = ...,
        threshold: Real | Reals = ...,
        iou: Real | None = ...,
        limit: Integer = ...,
        classes: Choice | None = ...,
        agnostic: bool = ...,
        merge: bool = ...,
        masks: bool = ...,
    ) -> Any: ...

    def detect(
        self,
        *buffers: Buffer,
        place: PlacesOfInputs | None = None,
        threshold: Real | Reals = 0.25,
        iou: Real | None = None,
        limit: Integer = 300,
        classes: Choice | None = None,
        agnostic: bool = False,
        merge: bool = False,
        masks: bool = True,
    ) -> Any:
        """The `Detections` in what `post` takes: at most `limit` whose scores exceed `threshold`.

        They are in the frame of `place`, or else in the image. A list of placements gives a list, and so does
        a batch with none. With `merge`, the placements are parts of one frame, and give one result.
        `threshold` may have a number for each class. Only `classes` are kept, if that is given. With
        `agnostic`, boxes of different classes suppress one another too. With `masks=False`, none are made.
        """
        if self._detector is None:
            raise BindingError(
                "this pack was built without a detector. Give its family to load_pack, as in "
                "detect='yolov8', or to tessgen build, with --detect."
            )
        if type(place) is not Placement and place is not None:
            place = self.stages[0]._images.placed(place, may_be_bare=False)
        return self._detector(
            self._take(buffers)[0], place, threshold, classes, iou, limit, agnostic, merge, masks
        )

    def explain(self) -> str:
        """Its inputs and its heads. A pack from `load_pack` also says how each kernel works."""
        if self._explainers:
            return self._explainers[0]()
        kernels = (f"{name}: {each.input} -> {each.output}" for name, each in self.kernels.items())
        return "\n".join([*map(repr, self.inputs), *map(repr, self.outputs), *kernels])

    def _repr_html_(self) -> str | None:
        """The pack as a notebook shows it."""
        return self._explainers[1]() if self._explainers else None

    def check(self, path: str | os.PathLike[str]) -> bool:
        """Whether the pack at `path` has the graph, types, layouts and scales that this was built for."""
        from tessrun.files import archive, manifest

        if not isinstance(path, str | os.PathLike):
            raise AdmissionError(f"path is {brief_repr(path)}; pass the path of a model pack.")
        with located(path):
            found = manifest.parse(archive.manifest_text(Path(path)))
        return found.fingerprint == self.fingerprint and found.types_digest == self._types_digest

    def __repr__(self) -> str:
        return f"<Pack: {list(self.inputs)} -> {list(self.outputs)}>"
