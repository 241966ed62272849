"""Notice a mean and a deviation that put most pixels outside what the model takes.

Such a kernel is still exact, so nothing else would. The usual cause is numbers meant for pixels from 0 to 1.
"""

import numpy as np

from tessrun.arrays.views import Array

from .operations import Operation, PixelOperation, PixelQuant

Range = tuple[float, float]


def warning(op: Operation, calibrated: Range | None = None) -> str | None:
    """What is probably wrong with an operation's pixels. `calibrated` is the input's stated range."""
    if not isinstance(op, PixelOperation):
        return None
    pixels = op.pixels
    codes = _range_of_codes(op) if isinstance(op, PixelQuant) else None
    mean, std = np.atleast_1d(pixels.mean), np.atleast_1d(pixels.std)
    values = _values(mean, std) if pixels.values is None else np.array(pixels.values)
    in_units = pixels.values is None and max(abs(mean).max(), abs(std).max()) <= 1
    fault = _fault(values, codes, calibrated)
    if fault is None and codes is calibrated is None and in_units and mean.any() and abs(std).max() < 1:
        fault = "no model expects that"
    if fault is None:
        return None
    given = "these values" if pixels.values else _numbers(mean, std)
    text = f"with {given}, pixels become {values.min():.4g} to {values.max():.4g}, and {fault}."
    if in_units:
        meant = _numbers(255 * mean, 255 * std)
        text += f" Both are in pixel units, from 0 to 255: you probably meant {meant}."
    if (span := calibrated or codes) and (
        not in_units or _fault(_values(255 * mean, 255 * std), codes, calibrated)
    ):
        deviation = np.array([255 / (span[1] - span[0])])
        text += f" The model's own range suggests {_numbers(0 - span[0] * deviation, deviation)}."
    return text


def _range_of_codes(op: PixelQuant) -> Range:
    return (-128 - op.zero_point) / op.multiplier, (127 - op.zero_point) / op.multiplier


def _values(mean: Array, std: Array) -> Array:
    values: Array = (np.arange(256) - mean[:, None]) / std[:, None]
    return values


def _fault(values: Array, codes: Range | None, calibrated: Range | None) -> str | None:
    if codes and (share := _outside(values, codes, 0.5 / 255)) > 0.5:
        return f"{share:.0%} of them saturate the model's {codes[0]:.4g} to {codes[1]:.4g}"
    if calibrated and (share := _outside(values, calibrated, 1)) > 0.5:
        low, high = calibrated
        return f"{share:.0%} of them lie far outside the {low:.4g} to {high:.4g} seen in calibration"
    return None


def _outside(values: Array, span: Range, widths: float) -> float:
    """The share of the values that lie more than some of its widths beyond a range."""
    margin = widths * (span[1] - span[0])
    return float(((values < span[0] - margin) | (values > span[1] + margin)).mean())


def _numbers(mean: Array, std: Array) -> str:
    def listed(numbers: Array) -> str:
        texts = [f"{number:.6g}" for number in numbers]
        return " ".join(texts if len(set(texts)) > 1 else texts[:1])

    return f"mean {listed(mean)} and std {listed(std)}"
