"""A model's whole boundary, and with a recipe the whole way from a frame to its answer."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, overload

from tessrun.arrays.types import Buffer, Choice, Integer, Real, Reals
from tessrun.arrays.views import Array
from tessrun.contents.detectors import DetectorRecord
from tessrun.contents.packs import PackRecord
from tessrun.errors import AdmissionError, BindingError, brief_repr, located
from tessrun.frames.placement import Placement
from tessrun.frames.types import Boxes, Inputs, PlacesOfInputs
from tessrun.kernels.detections import Detections
from tessrun.kernels.detector import Detector
from tessrun.kernels.entries import Compiled
from tessrun.kernels.origin import Origin, Reloadable
from tessrun.kernels.tensor import Kernel
from tessrun.recipe import Recipe

from .answers import NO_PLACE, OPTIONS, Task
from .stage import Stage

# Defaults that give way to a recipe's. `is` tells them from the same numbers from a caller.
_THRESHOLD, _LIMIT = float("0.25"), int("300")
_NO_RECIPE = (
    "this pack was built without a recipe. Give one and a format to load_pack, as in recipe='yolov8', "
    "format='nv12', or to tessgen build, with --recipe and --format."
)


class Pack(Reloadable):
    """A compiled model's boundary. `load_pack` and generated packages make one.

    With several MLA plugins, each of `stages` has a `pre` and a `post`. The pack's own `pre`, `place`,
    `crops` and `inputs` are the first stage's, and its `post`, `outputs` and `head` are the last's.
    `recipe` is what was understood of the model, or None.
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
        detector: DetectorRecord | None,
        recipe: Recipe | None,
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
        self.recipe = recipe
        self._usual: tuple[Any, Any, Any] = _THRESHOLD, None, _LIMIT
        if recipe:
            first._recipe = recipe
            head = None if recipe.head is None else self.head(recipe.head)
            task = Task(recipe, head, self.post, last._batch)
            self._task = getattr(self if detector else task, recipe.task or "")
            self._usual = recipe.threshold, recipe.iou, recipe.limit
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
        threads: Integer = ...,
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
        threads: Integer = ...,
    ) -> Any: ...

    def detect(
        self,
        *buffers: Buffer,
        place: PlacesOfInputs | None = None,
        threshold: Real | Reals = _THRESHOLD,
        iou: Real | None = None,
        limit: Integer = _LIMIT,
        classes: Choice | None = None,
        agnostic: bool = False,
        merge: bool = False,
        masks: bool = True,
        threads: Integer = 1,
    ) -> Any:
        """The `Detections` in what `post` takes: at most `limit` whose scores exceed `threshold`.

        They are in the frame of `place`, or else in the image. A list of placements gives a list, and so does
        a batch with none. With `merge`, the placements are parts of one frame, and give one result.
        `threshold` may have a number for each class. Only `classes` are kept, if that is given. With
        `agnostic`, boxes of different classes suppress one another too. With `masks=False`, none are made.
        `threads` share the making of masks in a frame.
        """
        if self._detector is None:
            raise BindingError(
                "this pack was built without a detector. Give its family to load_pack, as in "
                "detect='yolov8', or to tessgen build, with --detect."
            )
        if type(place) is not Placement:
            if place is None and self.recipe:
                raise BindingError(NO_PLACE)
            place = self.stages[0]._images.placed(place, may_be_bare=bool(self.recipe))
        usual = self._usual
        threshold, limit = (
            usual[0] if threshold is _THRESHOLD else threshold,
            usual[2] if limit is _LIMIT else limit,
        )
        iou = usual[1] if iou is None and not (merge and usual[1] == 1) else iou
        return self._detector(
            self._take(buffers)[0], place, threshold, classes, iou, limit, agnostic, merge, masks, threads
        )

    def run(
        self,
        frame: Inputs,
        mla: Callable[..., Any],
        *,
        boxes: Boxes | Detections | None = None,
        **options: Any,
    ) -> Any:
        """The recipe's answer for a frame: `pre`, then `mla`, then `answer` with these options.

        `mla` takes the input buffers as its arguments, and returns the output buffers. With `boxes`, there
        is a list with an answer for each box. A list of frames gives a list too.
        """
        if not self.recipe or len(self.stages) > 1 or not callable(mla):
            raise BindingError(self._why_not_run(mla))
        first, task = self.stages[0], self._task
        if options:
            _check_options(self.recipe, options)
        if boxes is None:
            batches: Any = [first._usual_place(frame)]
        else:
            batches = first.crops(frame, boxes.boxes if isinstance(boxes, Detections) else boxes)
        answers = []
        for place in batches:
            found = mla(*first.pre(frame, place=first._for_each_image(place)))
            buffers = found if type(found) in (list, tuple) else (found,)
            answers.append(task(*buffers, place=place, **options))
        return answers[0] if boxes is None else [each for batch in answers for each in batch]

    def _why_not_run(self, mla: Any) -> str:
        if not self.recipe:
            return _NO_RECIPE
        if len(self.stages) > 1:
            return f"this pack has {len(self.stages)} MLA plugins, and run takes one. Use stages and answer."
        return (
            f"mla is {brief_repr(mla)}; pass a function from the MLA's input buffers to its output buffers, "
            "such as tessrun.neat.Mla on a board, or what stand_in returns."
        )

    def answer(self, *buffers: Buffer, place: PlacesOfInputs | None = None, **options: Any) -> Any:
        """The recipe's task alone, on what `post` takes. `place` is the placement that `pre` used."""
        if not self.recipe:
            raise BindingError(_NO_RECIPE)
        _check_options(self.recipe, options)
        return self._task(*buffers, place=self.stages[0]._images.placed(place), **options)

    def stand_in(self, network: Callable[..., Any] | str | os.PathLike[str]) -> Callable[..., list[Array]]:
        """An `mla` for a workstation, from a function of the float inputs or from an ONNX file."""
        from . import standing_in

        if len(self.stages) > 1:
            raise BindingError(
                f"this pack has {len(self.stages)} MLA plugins, and a stand-in is for one. Use each stage's "
                "decode_inputs and encode_outputs."
            )
        return standing_in.mla_of(network, self.stages[0]._reverse)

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


def _check_options(recipe: Recipe, options: Mapping[str, Any]) -> None:
    known = OPTIONS[recipe.task or ""]
    if unknown := options.keys() - known:
        raise BindingError(
            f"{min(unknown)} is no option of the task {recipe.task}, which has "
            f"{', '.join(sorted(known)) or 'none'}. Drop it."
        )
