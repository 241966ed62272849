"""Made-up MLA outputs for a detector, and what the reference finds in any. No kernel is involved."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tessgen import reference
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Plan, widened
from tessgen.reading.project import Project
from tessgen.reference.detection import Found
from tessrun.arrays.views import Array
from tessrun.contents.packs import HeadRecord, Step
from tessrun.frames.placement import Placement
from tessrun.specs import MlaCBlocked, MlaTiled

from .objects import Values, with_objects


class Outputs:
    """One way to pass the MLA's output: its own buffers or one for each head, with padded rows or without."""

    def __init__(self, project: Project, by_head: bool = False, padded: bool = False) -> None:
        assert project.pack and project.detector
        self.detector, self._stage, self._plans = project.detector, project.pack.stages[-1], project.plans
        call = self._stage.post_by_head if by_head else self._stage.post
        padded = padded and bool(call.padded_steps)
        self._steps = call.padded_steps if padded else call.steps
        self._sizes, self.batch = call.padded_input_bytes if padded else call.input_bytes, call.batch

    def shape(self, head: int) -> tuple[int, int, int]:
        return shape(self.detector, self._stage.outputs, head)

    def nbytes(self, head: int) -> int:
        return self._plans[self._steps[head].kernel].input.nbytes

    def random(self, rng: np.random.Generator) -> list[Array]:
        return [rng.integers(0, 256, size * self.batch, np.uint8) for size in self._sizes]

    def encoded(self, samples: Sequence[Values], rng: np.random.Generator) -> list[Array]:
        """Buffers that hold the nearest codes. Any other channel in them is random."""
        buffers = self.random(rng)
        for sample, values in enumerate(samples):
            for head, tensor in values.items():
                encode(*self._storage(buffers, self._steps[head], sample), tensor)
        return buffers

    def decoded(self, buffers: Sequence[Array], sample: int = 0) -> Values:
        storages = {head: self._storage(buffers, self._steps[head], sample) for head in self.detector.roles}
        return {head: decode(*each).reshape(self.shape(head)) for head, each in storages.items()}

    def expected(self, buffers: Sequence[Array], sample: int = 0, **options: Any) -> Found:
        """What the reference finds in one sample."""
        detector, options = self.detector, {"iou": self.detector.iou} | options
        return reference.detect(detector.family, detector.size, **self.arguments(buffers, sample), **options)

    def arguments(self, buffers: Sequence[Array], sample: int = 0) -> dict[str, Any]:
        """One sample's heads and how they are read, as the reference takes them."""
        levels, prototypes = self.detector.levels, self.detector.prototypes
        heads = arguments(self.detector, self.decoded(buffers, sample))
        if prototypes is not None and "coefficients" in heads:
            of_masks = [*(level.heads["coefficients"] for level in levels), prototypes]
            if all(self._stage.outputs[head].tensor.mla_dtype == "int8" for head in of_masks):
                *weights, basis = (self._steps_from_zero(buffers, head, sample) for head in of_masks)
                heads["exact"] = weights, basis
        return heads

    def crops(self, buffers: Sequence[Array], rows: Iterable[tuple[int, Array, Placement]]) -> list[Array]:
        """The reference's masks in frames. A row is an anchor, its box there, and its placement."""
        heads, crops = functools.cache(functools.partial(self.arguments, buffers)), []
        for anchor, box, place in rows:
            own = heads(place.sample)
            logits = reference.mask_logits(
                anchor, *own.get("exact", (own.get("coefficients"), own["prototypes"]))
            )
            where = place.source, place.target, place.size
            crops.append(reference.mask_crop(logits, box.tolist(), where, self.detector.size))
        return crops

    def objects(self, rng: np.random.Generator, count: int, around: int = 8) -> Values:
        """A sample as a network gives it: `count` objects, each seen by about `around` anchors."""
        return with_objects(
            self.detector, {x: self.shape(x) for x in self.detector.roles}, rng, count, around
        )

    def _storage(self, buffers: Sequence[Array], step: Step, sample: int) -> tuple[Plan, Array]:
        plan, start = widened(self._plans[step.kernel]), sample * self._sizes[step.input] + step.input_offset
        return plan, buffers[step.input].view(np.uint8)[start : start + plan.input.nbytes]

    def _steps_from_zero(self, buffers: Sequence[Array], head: int, sample: int) -> Array:
        plan, storage = self._storage(buffers, self._steps[head], sample)
        codes = _channels_last(plan, _codes(plan, storage)[_box(plan)]).reshape(self.shape(head))
        steps: Array = codes.astype(np.int32) - plan.parameters.zero_point
        return steps


def shape(detector: Detector, heads: Sequence[HeadRecord], head: int) -> tuple[int, int, int]:
    """A head's rows, columns and channels, as the reference takes it."""
    grids = {number: level.grid for level in detector.levels for number in level.heads.values()}
    rows, columns = grids.get(head) or heads[head].positions[-2:]
    return rows, columns, heads[head].channels


def arguments(detector: Detector, values: Values) -> dict[str, Any]:
    """One sample's heads and how they are read, as the reference takes them."""
    levels = detector.levels
    heads: dict[str, Any] = {
        role: [values[level.heads[role]] for level in levels] for role in levels[0].heads
    }
    if detector.prototypes is not None:
        heads["prototypes"] = values[detector.prototypes]
    if detector.has_one_head:
        heads |= {"scores": None, "objectness": None}
    if detector.priors:
        heads["priors"] = reference.priors(detector.priors, detector.size, [each.grid for each in levels])
    elif detector.family.has_strides:
        heads |= {"strides": [level.strides[0] for level in levels], "priors": detector.sizes}
    fields = "activation", "box_activation", "offsets", "order", "bins", "keypoint_shape"
    return heads | {field: getattr(detector, field) for field in fields}


def _codes(plan: Plan, storage: Array) -> Array:
    return reference.untile(storage, plan.input) if plan.input.tiled else reference.view(storage, plan.input)


def _box(plan: Plan) -> tuple[slice, ...]:
    return tuple(slice(at, at + size) for at, size in zip(plan.origin, plan.output.shape, strict=True))


def _channels_last(plan: Plan, array: Array) -> Array:
    axes = getattr(plan.input.layout, "axes", None)
    return np.moveaxis(array, axes[3] if axes else -1, -1)


def decode(plan: Plan, storage: Array) -> Array:
    """A head's values, with its channels last."""
    result = np.zeros(plan.output.nbytes, np.uint8)
    reference.run(plan, storage, result)
    return _channels_last(plan, reference.view(result, plan.output))


def encode(plan: Plan, storage: Array, values: Array) -> None:
    """Write the nearest codes for such values."""
    codes, layout = _codes(plan, storage), plan.input.layout
    own = _channels_last(plan, codes[_box(plan)])
    if scale := getattr(plan.op, "scale", None):
        steps = np.rint(values.astype(np.float64) / scale) + plan.parameters.zero_point
        own[...] = steps.clip(-128, 127).reshape(own.shape)
    else:
        own[...] = reference.cast(values).reshape(own.shape)
    if isinstance(layout, MlaTiled | MlaCBlocked):
        storage[:] = reference.tile(codes, layout, 127 if scale else 0).view(np.uint8)
