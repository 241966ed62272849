"""The standard for an image on its way in, and the mistakes that only an image can have."""

import itertools
from collections.abc import Iterator

import numpy as np

from tessgen.planning import pixel_range
from tessgen.planning.pixels import MATRICES, Pixels
from tessrun.arrays.views import Array
from tessrun.frames.formats import FORMATS

from . import alignment
from .dump import Dumped
from .errors import Errors, rms, spread
from .mistakes import Family, Mistake, Trial
from .standards import Input

_LEVELS = np.arange(256)
# In pixel levels. From NV12, photographs differ from their originals by 0.4 in luma, and 0.5 in blocks.
_MOST_LUMA, _MOST_COARSE = 0.6, 1.0
_WORST_LUMA, _COLOUR_EDGE = 40, 12  # likewise; the second is between neighbours
_BLOCK = 8  # pixels along a side, over which the errors of shared chroma and of filters cancel
_LEAST_SIDE = 16  # of a picture that can be aligned
_WITHIN_A_PIXEL = 0.75
_CHECK_FILTER = "Check the recipe's resize, or --resize."


def _to_rgb(name: str) -> Array:
    """The matrix from Y less black, U and V."""
    _, _, y, rv, gu, gv, bu = MATRICES[name]
    return np.ldexp([[y, 0, rv], [y, gu, gv], [y, bu, 0]], -20)


class Image(Input):
    """`pixels` says how frames become the tensor, if that is known."""

    def __init__(self, tensor: Dumped, expected: Array, pixels: Pixels | None) -> None:
        self._table = _table(tensor, expected, pixels)
        self._level = np.ptp(self._table, axis=1) / 255
        self._may_be_yuv = expected.shape[-1] == 3 and not (
            pixels and pixels.format and not FORMATS[pixels.format].is_yuv
        )
        self._block = _BLOCK if min(expected.shape[-3:-1]) >= 8 * _BLOCK else 1
        self._in_levels = min(tensor.step(expected) / float(self._level.mean()), 1)

    def is_close(self, tensor: Dumped, got: Array, held: Array) -> bool:
        """Neighbours in a YUV frame share their chroma, so fine colours may differ. The luma may not."""
        apart = (got - held) / np.maximum(self._level, tensor.step(held))
        if not (self._may_be_yuv or Errors.of(apart).within(self.steps)):
            return False
        luma = _luma(apart) if apart.shape[-1] == 3 else apart * _MOST_LUMA / self.steps
        if (
            self._may_be_yuv
        ):  # where a vivid colour ends, it is clipped, and some of its error goes to the luma
            is_edge, of_colour = _is_colour_edge(held / self._level), np.abs(apart - luma[..., None]).max(-1)
            luma = np.where(is_edge, np.sign(luma) * np.maximum(np.abs(luma) - of_colour, 0), luma)
            apart = np.where(is_edge[..., None], 0, apart)
        is_fine = spread(luma) <= _MOST_LUMA and np.abs(luma).max() <= _WORST_LUMA
        return bool(is_fine) and rms(self._blocks(apart)) <= _MOST_COARSE

    def weighed(self, steps: Array) -> Array:
        return self._blocks(steps * self._in_levels)

    def _blocks(self, values: Array) -> Array:
        for axis in (-3, -2):
            starts = np.arange(0, values.shape[axis], self._block)
            values = np.add.reduceat(values, starts, axis) / self._block
        return values

    def _pixels(self, values: Array) -> Array:
        found = [
            np.interp(each, np.sort(row), np.argsort(row))
            for each, row in zip(np.moveaxis(values, -1, 0), self._table, strict=True)
        ]
        return np.stack(found, -1).astype(np.float32)

    def _values(self, pixels: Array) -> Array:
        levels = np.rint(np.nan_to_num(pixels)).clip(0, 255).astype(np.intp)
        found: Array = self._table[np.arange(len(self._table)), levels]
        return found

    @property
    def families(self) -> list[Family]:
        return [self._of_placement, self._of_colours]

    def _of_colours(self, trial: Trial) -> Iterator[Trial]:
        expected, got = trial.expected, trial.tensor.values
        border = _border(expected)
        if border.any() and not border.all():
            held, wanted = (", ".join(f"{x:.3g}" for x in np.median(x[border], 0)) for x in (got, expected))
            why = f"The border differs: it holds {held}, and not {wanted}. Check the fill."
            yield trial.then(
                "other_fill", why, np.where(border[..., None], np.median(got[border], 0), expected)
            )
        if expected.shape[-1] != 3:
            return
        pixels = self._pixels(expected)

        def recoloured(kind: str, why: str, made: Array) -> Trial:
            return trial.then(kind, why, np.where(border[..., None], expected, self._values(made)))

        why = "Red and blue are swapped. Check the frames' format, and the model's order of colours."
        yield recoloured("channels_reversed", why, pixels[..., ::-1])
        for order in (slice(None), slice(None, None, -1)) if self._may_be_yuv else ():  # RGB or BGR
            for made, read in itertools.product(MATRICES, repeat=2):
                yuv = pixels @ np.linalg.inv(_to_rgb(made)[order]).T.astype(np.float32)
                yuv[..., 0] = np.maximum(yuv[..., 0] + MATRICES[made].black - MATRICES[read].black, 0)
                kind = "other_matrix"
                why = f"The colours are as if {made} frames were read as {read}. Give the matrix {made}."
                if made == read:
                    kind, yuv = "chroma_swapped", yuv[..., [0, 2, 1]]
                    why = "U and V are swapped, as when NV21 is read as NV12. Check the frames' format."
                yield recoloured(kind, why, yuv @ _to_rgb(read)[order].T.astype(np.float32))

    def _of_placement(self, trial: Trial) -> Iterator[Trial]:
        tensor, shape = trial.tensor, trial.expected.shape
        if self.is_close(tensor, tensor.values, trial.expected):
            return
        got, expected = (each.reshape(-1, *shape[-3:]) for each in (tensor.values, trial.expected))
        moved, ignored, reach, why = expected.copy(), np.zeros((*got.shape[:-1], 1), bool), 0.0, ""
        for sample, (own, other) in enumerate(zip(got, expected, strict=True)):
            boxes = _content(own), _content(other)
            first, second = self._pixels(own[boxes[0]]).mean(-1), self._pixels(other[boxes[1]]).mean(-1)
            usable = min(*first.shape, *second.shape) >= _LEAST_SIDE and np.isfinite([own, other]).all()
            if not (usable and (axes := alignment.aligned(first, second))):
                continue
            picture, seen = alignment.warped(np.moveaxis(other[boxes[1]], -1, 0), axes, first.shape)
            moved[sample][boxes[0]] = np.moveaxis(picture, 0, -1)
            # Where the corners of the expected picture are in the dump.
            were = np.array([(each.start, each.stop) for each in boxes[1]])
            are = np.array(
                [(np.array([0, n]) - x.shift) / x.scale for x, n in zip(axes, second.shape, strict=True)]
            )
            are += [[each.start] for each in boxes[0]]
            if (far := float(np.abs(are - were).max())) >= _WITHIN_A_PIXEL:
                ignored[sample] = True
                ignored[sample][boxes[0]] = ~seen[..., None]
            if far > reach:
                reach, why = far, _moved(were, are)
        if reach >= _WITHIN_A_PIXEL:
            yield trial.then("other_placement", why, moved.reshape(shape), ignored.reshape(*shape[:-1], 1))
        elif reach:
            why = f"The filter differs: the picture lies {reach:.2f} of a pixel aside. {_CHECK_FILTER}"
            yield trial.then("other_filter", why, moved.reshape(shape))

    def other_filter(self, trial: Trial) -> Mistake | None:
        """Its error lies along edges, and cancels over a few pixels."""
        got, held = trial.tensor.values, trial.held
        apart = (got - held) / self._level
        # Colours that were clipped before they were resized leave a little error along edges too.
        if self.is_close(trial.tensor, got, held) or (
            trial.mistakes and rms(apart.mean(-1)) < 2.5 * _MOST_LUMA
        ):
            return None
        if self._block == 1 or not rms(self._blocks(apart)) < rms(apart) / 2:
            return None
        edges = [np.hypot(*np.gradient(each.mean(-1), axis=(-2, -1))) for each in (got, held)]
        is_calm = edges[1] <= np.median(edges[1])
        errors = apart.mean(-1)
        if not rms(errors[is_calm]) < 0.92 * rms(errors[~is_calm]):
            return None
        how = "sharper, as if it had less" if rms(edges[0]) > rms(edges[1]) else "softer, as if it had more"
        why = f"The filter differs: only fine detail is off. The dump is {how} antialiasing. {_CHECK_FILTER}"
        return Mistake("other_filter", why)


def _is_colour_edge(pixels: Array) -> Array:
    colours, found = pixels - pixels.mean(-1, keepdims=True), np.zeros(pixels.shape[:-1], bool)
    for axis in (-3, -2):
        found |= (np.abs(colours - np.roll(colours, 1, axis)) > _COLOUR_EDGE).any(-1)
    for axis in (-2, -1):
        found = found | np.roll(found, 1, axis) | np.roll(found, -1, axis) | np.roll(found, -2, axis)
    return found


def _luma(apart: Array) -> Array:
    """By the matrix and the order of colours that leave the least."""
    rows = [np.linalg.inv(_to_rgb(name))[0] for name in MATRICES if not MATRICES[name].black]
    found: Array = min((apart @ row[::way].astype(np.float32) for row in rows for way in (1, -1)), key=rms)
    return found


def _table(tensor: Dumped, expected: Array, pixels: Pixels | None) -> Array:
    """Each channel's 256 values. If none are given: the usual ones that the expected values are among."""
    shape, step = (expected.shape[-1], 256), tensor.step(expected)
    if pixels:
        return np.broadcast_to(pixel_range.values_of(pixels), shape).astype(np.float32)
    some = expected.reshape(-1, shape[0])[:: max(expected.size // 10_000, 1)]
    for mean, std in (each for each in pixel_range.USUAL.values() if len(each.mean) in (1, shape[0])):
        levels = some * std + mean
        if np.abs(levels - np.rint(levels).clip(0, 255)).max() < 0.01 and np.ptp(levels) > 2:
            return np.broadcast_to(pixel_range.Numbers(mean, std).values, shape).astype(np.float32)
    low, high = tensor.record.range if tensor.scale else (np.nanmin(expected), np.nanmax(expected) + step)
    return np.broadcast_to(np.linspace(low, high, 256, dtype=np.float32), shape)


def _border(picture: Array) -> Array:
    """The whole rows and columns that have the colour of a corner."""
    found = np.zeros(picture.shape[:-1], bool)
    for corner in (picture[..., :1, :1, :], picture[..., -1:, -1:, :]):
        is_fill = (picture == corner).all(-1)
        found |= is_fill.all(-1, keepdims=True) | is_fill.all(-2, keepdims=True)
    return found


def _content(picture: Array) -> tuple[slice, slice]:
    """The rows and the columns inside the border."""
    inside = ~_border(picture)
    rows, columns = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
    return np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if rows.size else np.s_[:1, :1]


def _moved(were: Array, are: Array) -> str:
    """Each has the top and the bottom, and then the left and the right."""
    here, there = (
        str(tuple(np.rint(each.T).astype(int).ravel()[[1, 0, 3, 2]].tolist())) for each in (are, were)
    )
    down, across = (np.diff(are) / np.diff(were)).ravel()
    is_shifted = np.abs(np.diff(are) - np.diff(were)).max() < 1.5
    how = "shifted" if is_shifted else f"{across:.3g} times as wide and {down:.3g} times as high"
    return (
        f"The picture is placed otherwise: it is {how}. As (left, top, right, bottom), it lies at {here}, "
        f"and not at {there}. Check the fit, center and shorter of the recipe, and any crop."
    )
