"""Find the shift and the stretch that take one picture to another."""

from typing import NamedTuple

import numpy as np

from tessrun.arrays.views import Array

from .errors import correlation

_COARSE, _SIDES, _TURNS = 32, (32, 64, 128), 5  # the sides of thumbnails, and the corrections at each
_SCALES, _SHIFTS = 2 ** np.linspace(-1.25, 1.25, 25), np.linspace(-0.4, 0.4, 25)
_LEAST_OVERLAP = 0.4  # along each axis
_LEAST_CORRELATION = 0.9


class Axis(NamedTuple):
    """The place `x` of the first picture shows the place `scale * x + shift` of the second, in pixels."""

    scale: float
    shift: float

    def weights(self, count: int, extent: int) -> tuple[Array, Array]:
        """The matrix that makes `count` pixels from the second's `extent`, and which of them lie in it."""
        places = self.scale * (np.arange(count) + 0.5) + self.shift
        apart = np.abs(np.arange(extent) + 0.5 - places.clip(0.5, extent - 0.5)[:, None])
        weights = np.maximum(1 - apart / max(self.scale, 1), 0).astype(np.float32)
        margin = self.scale / 2 - 0.25
        return weights / weights.sum(1, keepdims=True), (places >= margin) & (places <= extent - margin)


def warped(picture: Array, axes: tuple[Axis, Axis], size: tuple[int, ...]) -> tuple[Array, Array]:
    """A picture whose last two axes are its rows and columns, at `size`; and where it has pixels."""
    (down, rows), (across, columns) = map(Axis.weights, axes, size, picture.shape[-2:])
    return down @ picture @ across.T, rows[:, None] & columns


def aligned(first: Array, second: Array) -> tuple[Axis, Axis] | None:
    """The axes down and across for two grey pictures, or None if they do not show the same."""
    first, second = first - first.mean(), second - second.mean()
    numbers = _searched(_thumbnail(first, _COARSE), _thumbnail(second, _COARSE))
    for side in _SIDES:
        own, places = _thumbnail(first, side), (np.arange(side) + 0.5) / side
        for _ in range(_TURNS):  # Gauss and Newton's method, with a free gain and offset
            other, seen = warped(second, _in_pixels(numbers, (side, side), second.shape), own.shape)
            down, across = (
                x * side / scale for x, scale in zip(np.gradient(other), numbers[:, 0], strict=True)
            )
            terms = down * places[:, None], down, across * places, across, other, np.ones_like(other)
            if seen.mean() < _LEAST_OVERLAP**2 / 2 or not (likeness := correlation(own[seen], other[seen])):
                return None
            *change, gain, _ = np.linalg.lstsq(np.stack(terms, -1)[seen], own[seen], rcond=None)[0]
            numbers = numbers + np.reshape(change, (2, 2)) / max(gain, 1e-3)
            if not (numbers[:, 0] > 0.1).all():
                return None
    return _in_pixels(numbers, first.shape, second.shape) if likeness > _LEAST_CORRELATION else None


def _in_pixels(numbers: Array, first: tuple[int, ...], second: tuple[int, ...]) -> tuple[Axis, Axis]:
    """From a scale and a shift for each axis that count in whole pictures."""
    down, across = (
        Axis(scale * other / own, shift * other)
        for (scale, shift), own, other in zip(numbers.tolist(), first, second, strict=True)
    )
    return down, across


def _thumbnail(picture: Array, side: int) -> Array:
    return warped(picture, _in_pixels(np.array([[1, 0]] * 2), (side, side), picture.shape), (side, side))[0]


def _searched(first: Array, second: Array) -> Array:
    """The best of a grid of scales and shifts. The axes are separate, so all pairs take a few products."""
    tried = np.array([(scale, (1 - scale) / 2 + shift) for scale in _SCALES for shift in _SHIFTS])
    matrices = [Axis(scale, shift * _COARSE).weights(_COARSE, _COARSE) for scale, shift in tried]
    weights, seen = (np.array(each, np.float32) for each in zip(*matrices, strict=True))
    usable = seen.mean(1) * np.minimum(tried[:, 0], 1) >= _LEAST_OVERLAP
    tried, seen, weights = tried[usable], seen[usable], (weights * seen[..., None])[usable]
    reach = weights.sum(1)
    count = np.outer(seen.sum(1), seen.sum(1))
    own, own_squares = (seen @ each @ seen.T for each in (first, first**2))
    other, other_squares = (reach @ each @ reach.T for each in (second, second**2))
    products = (first.T @ weights @ second).reshape(len(tried), -1) @ weights.reshape(len(tried), -1).T
    variances = (own_squares - own**2 / count) * (other_squares - other**2 / count)
    scores = np.nan_to_num((products - own * other / count) / np.sqrt(variances), posinf=0)
    scores += count / count.max() / 20  # a small overlap fits more easily
    best: Array = tried[list(np.unravel_index(scores.argmax(), scores.shape))]
    return best
