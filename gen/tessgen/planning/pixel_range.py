"""Hold a mean and a deviation to the range of values that the model takes.

A kernel with the wrong numbers is still exact, so nothing else would notice.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError

from .operations import Operation, PixelOperation, PixelQuant
from .pixels import Pixels

Range = tuple[float, float]
_LEAST_SHARE = 0.6  # of the union of the pixels' range and the pack's
_FIELDS = "with the fields mean and std of Pixels, or with --mean and --std"
_ANYWAY = "If the numbers are right, pass Pixels(check_range=False) or --no-range-check."


class Numbers(NamedTuple):
    """A mean and a deviation, in pixel units: one of each, or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def values(self) -> Array:
        values: Array = (np.arange(256) - np.array(self.mean)[:, None]) / np.array(self.std)[:, None]
        return values

    def __str__(self) -> str:
        texts = ([f"{number:.6g}" for number in numbers] for numbers in self)
        mean, std = (" ".join(each if len(set(each)) > 1 else each[:1]) for each in texts)
        return f"mean {mean} and std {std}"


ZERO_TO_ONE, AROUND_ZERO = Numbers((0,), (255,)), Numbers((127.5,), (127.5,))
IMAGENET = Numbers((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
CLIP = Numbers((122.7709383, 116.7460125, 104.09373615), (68.5005327, 66.6321579, 70.32316305))
USUAL = {
    "0 to 1": ZERO_TO_ONE,
    "-1 to 1": AROUND_ZERO,
    "ImageNet's": IMAGENET,
    "CLIP's": CLIP,
    "0 to 255": Numbers((0,), (1,)),
    "-128 to 127": Numbers((128,), (1,)),
    "ImageNet's mean alone": Numbers(IMAGENET.mean, (1,)),
}


def with_usual(pixels: Pixels, usual: Numbers | None) -> Pixels:
    """Pixels that state no numbers get a detector family's `usual` ones."""
    if usual and isinstance(pixels, Pixels) and pixels.mean is pixels.std is pixels.values is None:
        return replace(pixels, mean=usual.mean, std=usual.std)
    return pixels


def check(op: PixelOperation, asked: Pixels, stated: Range | None, usual: Numbers | None) -> None:
    """Refuse a pack's input whose pixels do not fit its range. `op` is what became of the pixels `asked`.

    `usual` holds its publisher's numbers, if those are known.
    """
    if not asked.check_range:
        return
    shown, values, numbers = stated or _range_of_codes(op), values_of(op.pixels), numbers_of(op.pixels)
    is_given = not (asked.mean is asked.std is asked.values is None)
    if shown is None:
        missing = [name for name in ("mean", "std") if getattr(asked, name) is asked.values is None]
        only_scales = missing == ["mean"] and set(numbers.std) in ({1}, {255})
        if missing and not only_scales and (is_given or not usual):
            raise AdmissionError(
                f"no {' or '.join(missing)} is given, and the pack does not show the range of this input. "
                f"{_ways_out(None, len(values))}"
            )
        if _is_for_fractions(op.pixels) or (usual and np.allclose(_times_255(numbers).values, usual.values)):
            raise AdmissionError(f"{_become(op.pixels)}, which it cannot take. {_meant(numbers)} {_ANYWAY}")
    elif not _fits(values, shown):
        whose = "" if is_given else "the family's usual " if usual else "the default "
        source = "the pack's input_range is" if stated else "the pack's codes stand for"
        is_small = is_given and _is_small(op.pixels) and _fits(_times_255(numbers).values, shown)
        raise AdmissionError(
            f"{_become(op.pixels, whose)}, but {source} {shown[0]:.4g} to {shown[1]:.4g}. They must share "
            f"{_LEAST_SHARE:.0%} of their union. "
            f"{_meant(numbers) if is_small else _ways_out(shown, len(values))} {_ANYWAY}"
        )


def warning(op: Operation) -> str | None:
    """What is probably wrong with an operation's pixels, outside a pack."""
    if not isinstance(op, PixelOperation) or not op.pixels.check_range:
        return None
    values, codes = values_of(op.pixels), _range_of_codes(op)
    if codes:
        margin = (codes[1] - codes[0]) / 510  # half a code
        share = ((values < codes[0] - margin) | (values > codes[1] + margin)).mean()
        fault = share > 0.5 and f"{share:.0%} of them saturate the model's {codes[0]:.4g} to {codes[1]:.4g}"
    else:
        fault = _is_for_fractions(op.pixels) and "no model expects that"
    advice = f" {_meant(numbers_of(op.pixels))}" if _is_small(op.pixels) else ""
    return f"{_become(op.pixels)}, and {fault}.{advice}" if fault else None


def _range_of_codes(op: PixelOperation) -> Range | None:
    if not isinstance(op, PixelQuant):
        return None
    return (-128 - op.zero_point) / op.multiplier, (127 - op.zero_point) / op.multiplier


def numbers_of(pixels: Pixels) -> Numbers:
    """Those of admitted pixels."""
    return Numbers(*(tuple(np.array(each, float, ndmin=1).tolist()) for each in (pixels.mean, pixels.std)))


def values_of(pixels: Pixels) -> Array:
    """What the 256 pixels of each channel become."""
    return numbers_of(pixels).values if pixels.values is None else np.array(pixels.values)


def _fits(values: Array, shown: Range) -> bool:
    lows, highs = (values.min(), shown[0]), (values.max(), shown[1])
    return bool(min(highs) - max(lows) >= _LEAST_SHARE * (max(highs) - min(lows)))


def _is_small(pixels: Pixels) -> bool:
    """Whether the numbers could be meant for pixels from 0 to 1."""
    return pixels.values is None and bool(np.abs(numbers_of(pixels)).max() <= 1)


def _is_for_fractions(pixels: Pixels) -> bool:
    """Whether they can be meant for nothing else."""
    mean, std = np.abs(numbers_of(pixels))
    return _is_small(pixels) and bool(std.max() < 1 or mean.any())


def _times_255(numbers: Numbers) -> Numbers:
    return Numbers(*(tuple(255 * number for number in each) for each in numbers))


def _become(pixels: Pixels, whose: str = "") -> str:
    values, given = values_of(pixels), "these values" if pixels.values else f"{whose}{numbers_of(pixels)}"
    return f"with {given}, pixels become {values.min():.4g} to {values.max():.4g}"


def _meant(numbers: Numbers) -> str:
    return f"Both are in pixel units, from 0 to 255: you probably meant {_times_255(numbers)}."


def _ways_out(shown: Range | None, channels: int) -> str:
    fitting = [
        f"{numbers} ({name})"
        for name, numbers in USUAL.items()
        if len(numbers.mean) in (1, channels) and (shown is None or _fits(numbers.values, shown))
    ]
    usual = f"Usual ones{' that fit' if shown else ''}: {'; '.join(fitting)}." if fitting else ""
    return f"Look up the numbers that the model was trained with, and give them {_FIELDS}. {usual}".strip()
