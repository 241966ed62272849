"""The known mistakes. Each says what the dump would hold after it, and fits if the dump then agrees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tessgen import reference
from tessrun.arrays.views import Array
from tessrun.errors import brief_repr
from tessrun.specs import MlaCBlocked, MlaTiled, TensorSpec, TiledLayout

from .dump import Dumped
from .errors import Errors, measure

_LEAST_VALUES = 4  # with fewer, random bytes would often fit some mistake
_LEAST_FOR_A_LINE = 8
_MOST_PLACES = 256  # where a tensor's bytes are sought
_EXPLAINED = 0.7  # a mistake leaves at most this share of the error, or it only fits the noise
_SATURATED = 1e-6  # an FP32 probability so near to 1 no longer tells its logit


class Mistake(NamedTuple):
    kind: str
    why: str  # what is wrong, and the way out


class _Guess(NamedTuple):
    mistake: Mistake
    got: Array
    expected: Array


def fitting(
    tensor: Dumped, readings: Sequence[Array], every: Sequence[tuple[Dumped, Array]], steps: float
) -> list[Mistake]:
    """The mistakes that fit best, which are several only if they give the same bytes.

    `readings` are those of its expected array, and `every` holds each tensor with its expected values.
    """
    if tensor.codes.size < _LEAST_VALUES:
        return []
    for expected in readings:
        plain = measure(tensor.values, expected, tensor.step(expected))
        fits = list(_fits(tensor, _guesses(tensor, expected, every), plain, steps))
        least = min((error for error, _ in fits), default=np.inf)
        for error, mistake in _fits(tensor, _another_line(tensor, expected), plain, steps):
            if error + 1 < least:  # a line has two free numbers, so it must be clearly better
                return [mistake]
        if fits:
            return [mistake for error, mistake in fits if error == least]
    why = "Every code is the same, so nothing was written. Check that the run had ended, and the caches."
    return [Mistake("blank", why)] if _is_blank(tensor) else []


def likeliest(fits: Sequence[Mistake], votes: Counter[str]) -> Mistake | None:
    """The one that fits the most tensors. It also names any that nothing tells from it."""
    if not fits:
        return None
    best = max(fits, key=lambda each: votes[each.kind])
    others = [each for each in fits if each.kind != best.kind and votes[each.kind] == votes[best.kind]]
    return best._replace(why=" Or, with the same bytes: ".join(each.why for each in (best, *others[:1])))


def _fits(
    tensor: Dumped, guesses: Iterator[_Guess], plain: Errors, steps: float
) -> Iterator[tuple[float, Mistake]]:
    """`plain` holds the errors with no mistake assumed."""
    for mistake, got, expected in guesses:
        errors = measure(got, tensor.nearest(expected), tensor.step(expected))
        explains = errors.rms < _EXPLAINED * plain.rms or errors.worst < _EXPLAINED * plain.worst
        if explains and errors.within(tensor.bound(steps)):
            yield errors.rms, mistake


def _is_blank(tensor: Dumped) -> bool:
    return bool((tensor.codes == tensor.codes.flat[0]).all())


def _guesses(tensor: Dumped, expected: Array, every: Sequence[tuple[Dumped, Array]]) -> Iterator[_Guess]:
    if not _is_blank(tensor):
        yield from _of_places(tensor, expected, every)
        yield from _of_layouts(tensor, expected)
        yield from _of_channels(tensor, expected)
        yield from _of_sigmoids(tensor, expected)
        yield from _of_range(tensor, expected)
    # An inverted scale can leave only zeros.
    if tensor.scale and not (_is_blank(tensor) and tensor.values.any()):
        why = (
            f"The scale is inverted: one side multiplied by {tensor.scale:.6g} where it should have divided. "
            f"A code is its value times {1 / tensor.scale:.6g}, plus the zero point."
        )
        for gain in (tensor.scale**2, tensor.scale**-2):
            yield _Guess(Mistake("scale_inverted", why), tensor.values, expected * gain)


def _of_places(tensor: Dumped, expected: Array, every: Sequence[tuple[Dumped, Array]]) -> Iterator[_Guess]:
    way_out = "Check the order of the buffers, and the names of the expected arrays."
    for other, values in every:
        if other is not tensor and values.shape == expected.shape:
            why = f"Tensors are swapped: this holds the values of {brief_repr(other.name)}. {way_out}"
            yield _Guess(Mistake("swapped", why), tensor.values, values)
    # In another order, any of the other pieces may come before its own.
    (own, size), starts = tensor.piece, {0}
    for start, nbytes in dict.fromkeys(other.piece for other, _ in every):
        starts |= {each + nbytes for each in starts if start != own and len(starts) < _MOST_PLACES}
    holders = {other.piece[0]: other.name for other, _ in every}
    for start in sorted((starts | holders.keys()) - {own}):
        if start + size <= tensor.memory.shape[1]:
            place = f"where {brief_repr(holders[start])} belongs" if start in holders else f"at byte {start}"
            why = f"Tensors are swapped: its bytes lie {place}, and not at byte {own}. {way_out}"
            codes = tensor.read(tensor.stored(start + tensor.start - own), tensor.spec)
            yield _Guess(Mistake("swapped", why), tensor.decoded(codes), expected)


def _of_layouts(tensor: Dumped, expected: Array) -> Iterator[_Guess]:
    spec, layout, stored = tensor.spec, tensor.spec.layout, tensor.stored(tensor.start)
    if not isinstance(layout, TiledLayout):
        return

    def guess(kind: str, why: str, storage: Array, held_as: TensorSpec) -> _Guess:
        return _Guess(Mistake(kind, why), tensor.decoded(tensor.read(storage, held_as)), expected)

    dense = TensorSpec(spec.shape, spec.dtype)
    why = "The bytes are not tiled, so reading them as tiles untiles them twice. Use the MLA's own bytes."
    yield guess("not_tiled", why, stored, dense)
    layouts: dict[str, TiledLayout] = {"blocked": MlaCBlocked(layout.tile_shape, layout.axes)}
    layouts |= {name: MlaTiled(layout.tile_shape, layout.axes, name) for name in ("pad16", "compact")}
    own = next(name for name, each in layouts.items() if each == layout)
    for name, other in layouts.items():
        if name != own and (held_as := TensorSpec(spec.shape, spec.dtype, other)).nbytes <= spec.nbytes:
            why = f"The tiles are {name}, where this pack has them {own}. Tile and untile them as it does."
            yield guess("other_layout", why, stored, held_as)
    if dense.nbytes == spec.nbytes:
        tiled = np.stack([reference.tile(reference.view(np.array(each), dense), layout) for each in stored])
        yield guess(
            "untiled_twice", "The bytes have been untiled twice. Use the MLA's own bytes.", tiled, dense
        )
        untiled = np.stack(
            [reference.untile(np.array(each), spec).reshape(-1).view(np.uint8) for each in stored]
        )
        yield guess("tiled_twice", "The bytes have been tiled twice. Tile them once.", untiled, spec)


def _of_channels(tensor: Dumped, expected: Array) -> Iterator[_Guess]:
    axis = tensor.channel_axis
    why = "The channels are in reverse order. If this is an image, check --format and --channel-order."
    yield _Guess(Mistake("channels_reversed", why), tensor.values, np.flip(expected, axis))
    if expected.ndim > 3:
        why = "NCHW values were taken for NHWC. Transpose them, or build with --nchw."
        planar = np.moveaxis(expected, axis, 1).reshape(expected.shape)
        yield _Guess(Mistake("channels_first", why), tensor.values, planar)
    if tensor.scale:
        why = "The codes are unsigned, where the MLA's are signed. Subtract 128 from them."
        yield _Guess(Mistake("unsigned", why), tensor.decoded(tensor.codes ^ np.int8(-128)), expected)


def _of_sigmoids(tensor: Dumped, expected: Array) -> Iterator[_Guess]:
    way_out = "Take the expected values from the node at which the compiled model ends."
    why = f"A sigmoid is repeated: the dump has had one more than the expected values. {way_out}"
    yield _Guess(Mistake("sigmoid_repeated", why), tensor.values, 1 / (1 + np.exp(-expected)))
    if expected.min() >= 0 and expected.max() <= 1:
        inside = np.clip(expected, _SATURATED, 1 - _SATURATED)
        logits = np.log(inside / (1 - inside))
        is_beyond = (
            (inside != expected) & (np.abs(tensor.values) > np.abs(logits)) & (tensor.values * logits > 0)
        )
        why = f"A sigmoid is missing: the dump holds the logits of the expected values. {way_out}"
        is_beyond &= np.abs(tensor.values) < 1 / _SATURATED
        yield _Guess(
            Mistake("sigmoid_missing", why), tensor.values, np.where(is_beyond, tensor.values, logits)
        )


def _of_range(tensor: Dumped, expected: Array) -> Iterator[_Guess]:
    """Floats have no range of their own, but a layer before them may have had one."""
    low, high = tensor.record.range if tensor.scale else (tensor.values.min(), tensor.values.max())
    if ((expected < low) | (expected > high)).any():
        why = (
            f"The range is clipped: the dump holds {low:.4g} to {high:.4g}, and the expected values go from "
            f"{expected.min():.4g} to {expected.max():.4g}. Calibrate on data that reaches them."
        )
        yield _Guess(Mistake("clipped", why), tensor.values, np.clip(expected, low, high))


def _another_line(tensor: Dumped, expected: Array) -> Iterator[_Guess]:
    """The gain and the offset that fit best, by the codes that are not saturated."""
    used = (tensor.codes > -128) & (tensor.codes < 127) if tensor.scale else np.isfinite(expected)
    x, y = (each[used].astype(np.float64) for each in (expected, tensor.values))
    if x.size < _LEAST_FOR_A_LINE or not np.corrcoef(x, y)[0, 1] > 0.8:
        return
    gain = float(np.cov(x, y)[0, 1] / np.var(x, ddof=1))
    offset = float(y.mean() - gain * x.mean())
    why = f"The scale is another: the dump is {gain:.4g} times the expected values, plus {offset:.3g}."
    if tensor.scale:
        zero_point = (tensor.record.zero_point or 0) + offset / tensor.scale
        why += (
            f" That is a step of {tensor.scale / gain:.4g} and a zero point of {round(zero_point)}, where "
            f"this pack has {tensor.scale:.4g} and {tensor.record.zero_point}."
        )
    why += " Check that the pack is the build that ran, and the mean and the deviation of any input."
    yield _Guess(Mistake("other_scale", why), tensor.values, expected * gain + offset)
