"""A recipe's task: from the MLA's bytes to the model's answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError
from tessrun.frames.placement import Placement
from tessrun.kernels.scenes import listed_placements
from tessrun.recipe import SOFTMAX_ERROR, Recipe

from .tensors import Head

NO_PLACE = (
    "place is missing; this model has a recipe, so its results belong in a frame. Pass the placement that "
    "pre used, as in place=model.place(frame), or call run."
)
OPTIONS = {
    "detect": {"threshold", "classes", "iou", "limit", "agnostic", "merge", "masks", "threads"},
    "classify": {"k"},
    "embed": set(),
    "labels": {"outside", "out", "threads"},
    "map": {"channels", "outside", "out", "threads"},
    "tensors": {"out", "threads"},
}


class Classes(NamedTuple):
    """A classifier's best classes, the best first. `scores` are probabilities."""

    classes: Array
    scores: Array
    names: list[str] | None


class Task:
    """Each of a recipe's tasks but `detect` is a method. It takes what `post` does, and its options."""

    def __init__(
        self, recipe: Recipe, head: Head | None, post: Callable[..., list[Array]], batch: int
    ) -> None:
        self._recipe, self._post, self._batch = recipe, post, batch
        self._head: Any = head

    def classify(self, *buffers: Any, place: Any = None, k: Any = None) -> Any:
        head, names = self._head, self._recipe.names
        k = min(5, head._head.channels) if k is None else k
        if self._recipe.activation is None:
            _check_logits(head, head.gather(*buffers).reshape(self._batch, -1)[0])
        found = head.top_k(*buffers, k=k, activation=self._recipe.activation or "softmax")
        channels, values = found.channels.reshape(self._batch, -1), found.values.reshape(self._batch, -1)

        def of(sample: int) -> Classes:
            own = channels[sample]
            return Classes(own, values[sample], None if names is None else [names[x] for x in own.tolist()])

        return self._picked(place, of)

    def embed(self, *buffers: Any, place: Any = None) -> Any:
        vectors = self._head.gather(*buffers).reshape(self._batch, -1).astype(np.float64)

        def of(sample: int) -> Array:
            own = vectors[sample]
            with np.errstate(invalid="ignore"):
                unit: Array = (own / (math.sqrt(own @ own) or 1)).astype(np.float32)
            return unit

        return self._picked(place, of)

    def labels(self, *buffers: Any, place: Any = None, **options: Any) -> Any:
        return self._head.labels(*buffers, place=_needed(place), **options)

    def map(self, *buffers: Any, place: Any = None, **options: Any) -> Any:
        found = self._head.to_frame(*buffers, place=_needed(place), **options)
        flat = [x[..., 0] if x.shape[2:] == (1,) else x for x in (found if type(found) is list else [found])]
        return flat if type(found) is list else flat[0]

    def tensors(self, *buffers: Any, place: Any = None, **options: Any) -> Any:
        """With a list of placements, each gets its own sample of every tensor."""
        found = self._post(*buffers, **options)
        if place is None or type(place) is Placement:
            return found
        return self._picked(
            place, lambda x: [each[x : x + 1] for each in found] if self._batch > 1 else found
        )

    def _picked(self, place: Any, of: Callable[[int], Any]) -> Any:
        """The answer of a placement's sample. Several give a list, and so does a batch with none."""
        if place is None:
            return of(0) if self._batch == 1 else list(map(of, range(self._batch)))
        places: Sequence[Placement] = listed_placements(place)
        if (last := max((each.sample for each in places), default=0)) >= self._batch:
            raise BindingError(
                f"a placement is for sample {last}; the batch has {self._batch}. Use a lower one."
            )
        return of(place.sample) if type(place) is Placement else [of(each.sample) for each in places]


def _check_logits(head: Head, values: Array) -> None:
    """For a head whose pack does not show whether the network has had its softmax."""
    if values.min() > 0 and abs(values.sum(dtype=np.float64) - 1) < SOFTMAX_ERROR:
        raise BindingError(
            f"the values of the head {head.name!r} are positive and sum to 1, so they are not logits. If the "
            'network ends in a softmax, give the recipe activation = "none", or use --activation none.'
        )


def _needed(place: Any) -> Any:
    if place is None:
        raise BindingError(NO_PLACE)
    return place
