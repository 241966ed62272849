"""The known mistakes. A family of them takes a trial, and gives one for each further mistake."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tessgen import reference
from tessrun.arrays.views import Array
from tessrun.errors import brief_repr
from tessrun.recipe import SOFTMAX_ERROR
from tessrun.specs import MlaCBlocked, MlaTiled, TensorSpec, TiledLayout

from .dump import Dumped
from .errors import correlation, spread
from .standards import DRIFT, beyond_noise, is_scant

Every = Sequence[tuple[Dumped, Array]]  # each tensor with its expected values

_LEAST_FOR_A_LINE, _MOST_FOR_A_LINE = 8, 1 << 17  # values
_MOST_PLACES, _MOST_SOUGHT = 2048, 256 << 20  # where a tensor's bytes are sought, and all the bytes there
_MOST_COLOURS = 4  # channels of an image
_SATURATED = 1e-6  # an FP32 probability so near to 1 no longer tells its logit
_LOST_IN_CODES = 0.5  # of a softmax's sum, whose small terms become zero


class Mistake(NamedTuple):
    kind: str
    why: str  # what is wrong, and the way out


class Trial(NamedTuple):
    """If these mistakes were made, then the dump, read as `tensor`, would hold `expected`."""

    tensor: Dumped
    expected: Array
    mistakes: tuple[Mistake, ...] = ()
    ignored: Array | None = None  # where nothing is known of what it would hold

    @property
    def held(self) -> Array:
        """`expected`, rounded and clipped."""
        held = self.tensor.nearest(self.expected)
        return held if self.ignored is None else np.where(self.ignored, self.tensor.values, held)

    def then(self, kind: str, why: str, change: Dumped | Array, ignored: Array | None = None) -> "Trial":
        """With one more mistake, which changes how the dump is read, or else what is expected."""
        tensor, expected = (change, self.expected) if isinstance(change, Dumped) else (self.tensor, change)
        mistakes = *self.mistakes, Mistake(kind, why)
        return Trial(tensor, expected, mistakes, self.ignored if ignored is None else ignored)


Family = Callable[[Trial], Iterator[Trial]]

BLANK = Mistake(
    "blank",
    "The dump has one value everywhere. Either nothing was written, so check that the run had ended and the "
    "caches were kept in step, or the frame held nothing.",
)


def of_places(every: Every, trial: Trial) -> Iterator[Trial]:
    tensor, way_out = trial.tensor, "Check the order of the buffers, and the names of the expected arrays."
    for other, values in every:
        if other is not tensor and values.shape == trial.expected.shape:
            why = f"Tensors are swapped: this holds the values of {brief_repr(other.name)}. {way_out}"
            yield trial.then("swapped", why, values)
    # In another order, any of the other pieces may come before its own.
    (own, size), starts = tensor.piece, {0}
    most = min(_MOST_PLACES, _MOST_SOUGHT // max(size, 1), _MOST_PLACES * 12 // len(every))
    for start, nbytes in dict.fromkeys(other.piece for other, _ in every):
        starts |= {each + nbytes for each in starts if start != own and len(starts) < most}
    holders = {other.piece[0]: other.name for other, _ in every}
    starts |= {*holders, tensor.memory.shape[1] - own - size}  # the last is for the reverse order
    for start in sorted(starts - {own}):
        if start + size <= tensor.memory.shape[1]:
            place = f"where {brief_repr(holders[start])} belongs" if start in holders else f"at byte {start}"
            why = f"Tensors are swapped: its bytes lie {place}, and not at byte {own}. {way_out}"
            yield trial.then("swapped", why, replace(tensor, start=start + tensor.start - own))


def of_layouts(trial: Trial) -> Iterator[Trial]:
    tensor = trial.tensor
    spec, layout, stored = tensor.spec, tensor.spec.layout, tensor.stored

    def read(kind: str, why: str, storage: Array, held_as: TensorSpec) -> Trial:
        return trial.then(kind, why, replace(tensor, memory=storage, start=0, spec=held_as))

    dense = TensorSpec(spec.shape, spec.dtype)
    if not isinstance(layout, TiledLayout):
        why = "The values lie back to back, without the padding of their rows. Use the MLA's own bytes."
        yield read("not_tiled", why, stored, dense)
        return
    why = "The bytes are not tiled, so reading them as tiles untiles them twice. Use the MLA's own bytes."
    yield read("not_tiled", why, stored, dense)
    layouts: dict[str, TiledLayout] = {"blocked": MlaCBlocked(layout.tile_shape, layout.axes)}
    layouts |= {name: MlaTiled(layout.tile_shape, layout.axes, name) for name in ("pad16", "compact")}
    own = next(name for name, each in layouts.items() if each == layout)
    for name, other in layouts.items():
        if name != own and (held_as := TensorSpec(spec.shape, spec.dtype, other)).nbytes <= spec.nbytes:
            why = f"The tiles are {name}, where this pack has them {own}. Tile and untile them as it does."
            yield read("other_layout", why, stored, held_as)
    if dense.nbytes == spec.nbytes:
        tiled = np.stack([reference.tile(reference.view(np.array(each), dense), layout) for each in stored])
        why = "The bytes have been untiled twice. Use the MLA's own bytes."
        yield read("untiled_twice", why, tiled.view(np.uint8), dense)
        untiled = [reference.untile(np.array(each), spec).reshape(-1).view(np.uint8) for each in stored]
        yield read("tiled_twice", "The bytes have been tiled twice. Tile them once.", np.stack(untiled), spec)


def of_signs(trial: Trial) -> Iterator[Trial]:
    if trial.tensor.scale:
        why = "The codes are unsigned, where the MLA's are signed. Subtract 128 from them."
        yield trial.then("unsigned", why, replace(trial.tensor, memory=trial.tensor.stored ^ 128, start=0))


def of_channels(trial: Trial) -> Iterator[Trial]:
    expected, axis = trial.expected, trial.tensor.channel_axis
    why = "The channels are in reverse order. If this is an image, check --format and --channel-order."
    yield trial.then("channels_reversed", why, np.flip(expected, axis))
    if expected.ndim > 3:
        why = "NCHW values were taken for NHWC. Transpose them, or build with --nchw."
        yield trial.then("channels_first", why, np.moveaxis(expected, axis, 1).reshape(expected.shape))


def of_values(trial: Trial) -> Iterator[Trial]:
    """Those that change values in a way that is known beforehand."""
    tensor, expected = trial.tensor, trial.expected
    if tensor.record.multiplier:
        why = "The input is 255 times too large, so its codes are saturated. Divide the pixels by 255."
        yield trial.then("other_scale", why, expected * 255)
    if tensor.scale:
        why = (
            "The scale is inverted: one side multiplied where it should have divided. A code is its value "
            f"times {1 / tensor.scale:.6g}, plus the zero point."
        )
        for gain in (tensor.scale**2, tensor.scale**-2):
            yield trial.then("scale_inverted", why, expected * gain)
    else:  # floats have no range of their own, but a layer before them may have had one
        low, high = tensor.values.min(), tensor.values.max()
        if low < high:
            yield trial.then(*clipped(low, high, expected), np.clip(expected, low, high))
    yield from _of_activations(trial)


def clipped(low: float, high: float, expected: Array) -> Mistake:
    return Mistake(
        "clipped",
        f"The range is clipped: the dump holds {low:.4g} to {high:.4g}, and the expected values go from "
        f"{expected.min():.4g} to {expected.max():.4g}. Calibrate on data that reaches them.",
    )


def _sigmoid(values: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-values))
    return result


def _is_softmax(values: Array, axis: int, error: float) -> bool:
    return bool(values.shape[axis] > 1 and values.min() >= 0 and np.abs(values.sum(axis) - 1).max() < error)


def _of_activations(trial: Trial) -> Iterator[Trial]:
    got, expected, axis = trial.tensor.values, trial.expected, trial.tensor.channel_axis
    way_out = "Take the expected values from the node at which the compiled model ends."
    if _is_softmax(expected, axis, SOFTMAX_ERROR):
        # A softmax forgets what was added to all of its logits.
        logits = np.log(np.maximum(expected, np.finfo(np.float32).tiny))
        why = f"A softmax is missing: the dump holds the logits of the expected values. {way_out}"
        yield trial.then("softmax_missing", why, logits + np.mean(got - logits, axis, keepdims=True))
    elif _is_softmax(got, axis, _LOST_IN_CODES):
        powers = np.exp(expected - expected.max(axis, keepdims=True))
        why = f"A softmax is extra: the dump holds the probabilities of the expected values. {way_out}"
        yield trial.then("softmax_extra", why, powers / powers.sum(axis, keepdims=True))
    why = f"A sigmoid is repeated or extra: the dump has had one more than the expected values. {way_out}"
    yield trial.then("sigmoid_repeated", why, _sigmoid(expected))
    if expected.min() >= 0 and expected.max() <= 1:
        inside = np.clip(expected, _SATURATED, 1 - _SATURATED)
        logits = np.log(inside / (1 - inside))
        is_beyond = (inside != expected) & (np.abs(got) > np.abs(logits)) & (got * logits > 0)
        is_beyond &= np.abs(got) < 1 / _SATURATED
        # Nor does one that was rounded to BF16, well before that.
        is_beyond |= (got < -np.log(_SATURATED)) & (np.abs(_sigmoid(got) / expected - 1) < 2**-8)
        why = f"A sigmoid is missing: the dump holds the logits of the expected values. {way_out}"
        yield trial.then("sigmoid_missing", why, np.where(is_beyond, got, logits))


def of_lines(trial: Trial) -> Iterator[Trial]:
    """The gain and the offset that fit: for the whole tensor, and then for each channel of an image."""
    tensor, expected = trial.tensor, trial.expected
    way_out = "Check that the pack is the build that ran, and how any input is normalized."
    used = np.isfinite(expected) & np.isfinite(tensor.values)
    used &= True if trial.ignored is None else ~trial.ignored
    line = _line(tensor, expected[used], tensor.values[used])
    if line and not (tensor.is_output and _is_drift(expected[used], *line)):
        gain, offset = line
        shown = offset if abs(offset) > tensor.step(tensor.values) / 10 else 0
        why = f"The scale differs: the dump is {gain:.4g} times the expected values, plus {shown:.3g}."
        if tensor.scale:
            zero_point = round((tensor.record.zero_point or 0) + offset / tensor.scale)
            why += (
                f" That is a step of {tensor.scale / gain:.4g} and a zero point of {zero_point}, where "
                f"this pack has {tensor.scale:.4g} and {tensor.record.zero_point}."
            )
        yield trial.then("other_scale", f"{why} {way_out}", expected * gain + offset)
    if 1 < expected.shape[-1] <= _MOST_COLOURS and not tensor.is_output:
        channels = zip(*(np.moveaxis(each, -1, 0) for each in (expected, tensor.values, used)), strict=True)
        lines = [_line(tensor, x[own], y[own]) for x, y, own in channels]
        if any(lines):
            gains, offsets = np.array([each or (1, 0) for each in lines], np.float32).T
            times, plus = (", ".join(f"{x:.3g}" for x in each) for each in (gains, offsets))
            why = f"The scale differs by channel: the dump is the expected values times {times}, plus {plus}."
            yield trial.then("other_scale", f"{why} {way_out}", expected * gains + offsets)


def _is_drift(expected: Array, gain: float, offset: float) -> bool:
    return abs(gain - 1) < DRIFT and abs(offset) < DRIFT * spread(expected)


def _line(tensor: Dumped, x: Array, y: Array) -> tuple[float, float] | None:
    """The one that gives `x` the mean and the spread of `y`, if noise cannot explain those.

    Least squares would take noise for a smaller gain.
    """
    if x.size < _LEAST_FOR_A_LINE or not any(beyond_noise(y, tensor.nearest(x))):
        return None
    if is_scant(x - np.median(x)) and (offset := float(np.median(y - x))) ** 2 > np.var(y - x):
        return 1, offset
    if x.size > _MOST_FOR_A_LINE and not is_scant(x - np.median(x)):
        chosen = np.random.default_rng(0).integers(0, x.size, _MOST_FOR_A_LINE)
        x, y = x[chosen], y[chosen]
    if correlation(x, y) < 0.3:
        return None
    gain = spread(y) / spread(x)
    offset = float(y.mean() - gain * x.mean())
    for _ in range(20 if tensor.scale else 0):  # the codes' range clips the line
        clipped = np.clip(x * gain + offset, *tensor.record.range)
        change = spread(y) / (spread(clipped) or spread(y))
        gain, offset = gain * change, float((offset - clipped.mean()) * change + y.mean())
    return gain, offset
