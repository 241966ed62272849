"""The known mistakes. Each guess says what the dump would hold after one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tessgen import reference
from tessrun.arrays.views import Array
from tessrun.errors import brief_repr
from tessrun.specs import MlaCBlocked, MlaTiled, TensorSpec, TiledLayout

from .dump import Dumped

Every = Sequence[tuple[Dumped, Array]]  # each tensor with its expected values

_LEAST_FOR_A_LINE = 8  # values
_MOST_PLACES, _MOST_SOUGHT = 2048, 256 << 20  # where a tensor's bytes are sought, and all the bytes there
_MOST_COLOURS = 4  # channels of an image
_SATURATED = 1e-6  # an FP32 probability so near to 1 no longer tells its logit


class Mistake(NamedTuple):
    kind: str
    why: str  # what is wrong, and the way out


class Guess(NamedTuple):
    mistake: Mistake
    got: Array
    expected: Array


BLANK = Mistake(
    "blank",
    "The dump has one value everywhere. Either nothing was written, so check that the run had ended and the "
    "caches were kept in step, or the frame held nothing.",
)


def of_order(tensor: Dumped, expected: Array, every: Every) -> Iterator[Guess]:
    """Those that only move values."""
    yield from _of_places(tensor, expected, every)
    yield from _of_layouts(tensor, expected)
    yield from _of_channels(tensor, expected)


def of_values(tensor: Dumped, expected: Array) -> Iterator[Guess]:
    """Those that change values in a way that is known beforehand."""
    if tensor.record.multiplier:
        why = "The input is 255 times too large, so its codes are saturated. Divide the pixels by 255."
        yield Guess(Mistake("other_scale", why), tensor.values, expected * 255)
    if tensor.scale:
        why = (
            "The scale is inverted: one side multiplied where it should have divided. A code is its value "
            f"times {1 / tensor.scale:.6g}, plus the zero point."
        )
        for gain in (tensor.scale**2, tensor.scale**-2):
            yield Guess(Mistake("scale_inverted", why), tensor.values, expected * gain)
        why = "The codes are unsigned, where the MLA's are signed. Subtract 128 from them."
        yield Guess(Mistake("unsigned", why), tensor.decoded(tensor.codes ^ np.int8(-128)), expected)
    yield from _of_sigmoids(tensor, expected)
    yield from _of_border(tensor, expected)


def _of_places(tensor: Dumped, expected: Array, every: Every) -> Iterator[Guess]:
    way_out = "Check the order of the buffers, and the names of the expected arrays."
    for other, values in every:
        if other is not tensor and values.shape == expected.shape:
            why = f"Tensors are swapped: this holds the values of {brief_repr(other.name)}. {way_out}"
            yield Guess(Mistake("swapped", why), tensor.values, values)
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
            codes = tensor.read(tensor.stored(start + tensor.start - own), tensor.spec)
            yield Guess(Mistake("swapped", why), tensor.decoded(codes), expected)


def _of_layouts(tensor: Dumped, expected: Array) -> Iterator[Guess]:
    spec, layout, stored = tensor.spec, tensor.spec.layout, tensor.stored(tensor.start)

    def guess(kind: str, why: str, storage: Array, held_as: TensorSpec) -> Guess:
        return Guess(Mistake(kind, why), tensor.decoded(tensor.read(storage, held_as)), expected)

    dense = TensorSpec(spec.shape, spec.dtype)
    if not isinstance(layout, TiledLayout):
        why = "The values lie back to back, without the padding of their rows. Use the MLA's own bytes."
        yield guess("not_tiled", why, stored, dense)
        return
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


def _of_channels(tensor: Dumped, expected: Array) -> Iterator[Guess]:
    axis = tensor.channel_axis
    why = "The channels are in reverse order. If this is an image, check --format and --channel-order."
    yield Guess(Mistake("channels_reversed", why), tensor.values, np.flip(expected, axis))
    if expected.ndim > 3:
        why = "NCHW values were taken for NHWC. Transpose them, or build with --nchw."
        planar = np.moveaxis(expected, axis, 1).reshape(expected.shape)
        yield Guess(Mistake("channels_first", why), tensor.values, planar)


def _of_border(tensor: Dumped, expected: Array) -> Iterator[Guess]:
    if expected.ndim < 4 or expected.shape[-1] > _MOST_COLOURS:
        return
    for corner in ((0,) * (expected.ndim - 1), (-1,) * (expected.ndim - 1)):
        is_fill = (expected == expected[corner]).all(-1, keepdims=True)
        border = is_fill.all(-2, keepdims=True) | is_fill.all(-3, keepdims=True)
        got, wanted = (", ".join(f"{x:.3g}" for x in each[corner]) for each in (tensor.values, expected))
        why = f"Only the border differs: it holds {got}, and not {wanted}. Check the fill."
        if not border.all():
            yield Guess(
                Mistake("other_fill", why), tensor.values, np.where(border, tensor.values[corner], expected)
            )


def _sigmoid(values: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-values))
    return result


def _of_sigmoids(tensor: Dumped, expected: Array) -> Iterator[Guess]:
    way_out = "Take the expected values from the node at which the compiled model ends."
    why = f"A sigmoid is repeated or extra: the dump has had one more than the expected values. {way_out}"
    yield Guess(Mistake("sigmoid_repeated", why), tensor.values, _sigmoid(expected))
    if expected.min() >= 0 and expected.max() <= 1:
        inside = np.clip(expected, _SATURATED, 1 - _SATURATED)
        logits = np.log(inside / (1 - inside))
        is_beyond = (
            (inside != expected) & (np.abs(tensor.values) > np.abs(logits)) & (tensor.values * logits > 0)
        )
        why = f"A sigmoid is missing: the dump holds the logits of the expected values. {way_out}"
        is_beyond &= np.abs(tensor.values) < 1 / _SATURATED
        # Nor does one that was rounded to BF16, well before that.
        is_beyond |= (tensor.values < -np.log(_SATURATED)) & (
            np.abs(_sigmoid(tensor.values) / expected - 1) < 2**-8
        )
        yield Guess(
            Mistake("sigmoid_missing", why), tensor.values, np.where(is_beyond, tensor.values, logits)
        )


def of_range(tensor: Dumped, expected: Array) -> Iterator[Guess]:
    """Floats have no range of their own, but a layer before them may have had one."""
    low, high = tensor.record.range if tensor.scale else (tensor.values.min(), tensor.values.max())
    clipped = np.clip(expected, low, high)
    beyond = np.abs(tensor.values - clipped)[clipped != expected]
    if beyond.size and beyond.max() < (high - low) / 10:  # or they are lost, and not held at the ends
        why = (
            f"The range is clipped: the dump holds {low:.4g} to {high:.4g}, and the expected values go from "
            f"{expected.min():.4g} to {expected.max():.4g}. Calibrate on data that reaches them."
        )
        yield Guess(Mistake("clipped", why), tensor.values, clipped)


def of_lines(tensor: Dumped, expected: Array, steps: float) -> Iterator[Guess]:
    """The gain and the offset that fit best: for the whole tensor, and then for each channel of an image."""
    # Noise moves some saturated codes back inside the range.
    margin, way_out = (
        min(steps, 16),
        "Check that the pack is the build that ran, and how any input is normalized.",
    )
    used = np.abs(tensor.codes + 0.5) < 127 - margin if tensor.scale else np.isfinite(expected)
    if line := _line(expected[used], tensor.values[used]):
        gain, offset = line
        shown = offset if abs(offset) > tensor.step(tensor.values) / 10 else 0
        why = f"The scale differs: the dump is {gain:.4g} times the expected values, plus {shown:.3g}."
        if tensor.scale:
            zero_point = round((tensor.record.zero_point or 0) + offset / tensor.scale)
            why += (
                f" That is a step of {tensor.scale / gain:.4g} and a zero point of {zero_point}, where "
                f"this pack has {tensor.scale:.4g} and {tensor.record.zero_point}."
            )
        yield Guess(Mistake("other_scale", f"{why} {way_out}"), tensor.values, expected * gain + offset)
    if 1 < expected.shape[-1] <= _MOST_COLOURS:
        channels = zip(*(np.moveaxis(each, -1, 0) for each in (expected, tensor.values, used)), strict=True)
        lines = [_line(x[own], y[own]) for x, y, own in channels]
        if all(lines):
            gains, offsets = np.array(lines, np.float32).T
            times, plus = (", ".join(f"{x:.3g}" for x in each) for each in (gains, offsets))
            why = f"The scale differs by channel: the dump is the expected values times {times}, plus {plus}."
            yield Guess(Mistake("other_scale", f"{why} {way_out}"), tensor.values, expected * gains + offsets)


def _line(x: Array, y: Array) -> tuple[float, float] | None:
    x, y = x.astype(np.float64), y.astype(np.float64)
    # Among many values, a few objects in noise correlate only weakly, and yet not by chance.
    if x.size < _LEAST_FOR_A_LINE or not np.corrcoef(x, y)[0, 1] > np.clip(10 / np.sqrt(x.size), 0.3, 0.8):
        return None
    gain = float(np.cov(x, y)[0, 1] / np.var(x, ddof=1))
    return gain, float(y.mean() - gain * x.mean())
