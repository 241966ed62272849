"""Hold a head's candidates, gather and argmax to NumPy on the fully decoded tensor."""

import numpy as np

from tessrun.arrays import Array
from tessrun.specs import MlaCBlocked, MlaTiled

from .. import reference
from ..plan import Plan
from . import samples
from .runner import Runner
from .trials import MismatchError

# Few values, so that ties are common; NaNs, both zeros and subnormals among the BF16 ones.
_TYING_WORDS = np.array(
    [0x3F80, 0x3F80, 0x4000, 0xBF80, 0x0000, 0x8000, 0x0001, 0xFF80] * 8 + [0x7F80, 0xFFC1]
)


def try_selections(runner: Runner, kernel: str, plan: Plan) -> None:
    """On random bytes, on bytes with many ties, and on low values with high padding."""
    rng = np.random.default_rng(0)
    for turn in range(3):
        source = _source(plan, rng, turn)
        decoded = _decoded(plan, source)

        def call(mode: str, prefill: Array, *arguments: int) -> Array:
            return runner.call(kernel, mode, source, prefill, turn != 1, arguments)  # noqa: B023

        channels = decoded.shape[1]
        # The maximum alone does not say which zero, or which NaN.
        best = np.take_along_axis(decoded, decoded.argmax(axis=1)[:, None], 1)[:, 0]
        for threshold in (rng.choice(best), np.float32(-np.inf), np.float32(0), np.float32(np.nan)):
            (found,) = np.nonzero(best > threshold)
            capacity = found.size + 1 if turn else found.size // 2
            expected = np.zeros(8 + 16 * capacity, np.uint8)
            kept = found[:capacity]
            arrays = (
                np.array([found.size], np.int64),
                kept.astype(np.int64),
                decoded[kept].argmax(axis=1).astype(np.int32),
            )
            for start, array in zip(
                (0, 8, 8 + 8 * capacity, 8 + 12 * capacity), (*arrays, best[kept]), strict=True
            ):
                expected[start : start + array.nbytes] = array.view(np.uint8)
            actual = call("candidates", np.zeros_like(expected), int(threshold.view(np.uint32)), capacity)
            _compare(f"candidates above {threshold!s}", actual, expected, np.int32)

        positions = np.append(rng.integers(0, len(decoded), 9), len(decoded) - 1).astype(np.int64)
        expected = np.concatenate([decoded[positions].reshape(-1).view(np.uint8), positions.view(np.uint8)])
        prefill = np.concatenate(
            [np.zeros(expected.size - positions.nbytes, np.uint8), positions.view(np.uint8)]
        )
        _compare(
            f"gather at {positions.tolist()}", call("gather", prefill, positions.size), expected, np.float32
        )

        divisors = [size for size in range(1, min(channels, 300)) if channels % size == 0]
        for group in {channels, *map(int, rng.choice(divisors or [1], 2))}:
            expected = decoded.reshape(-1, group).argmax(axis=1).astype(np.int32).view(np.uint8)
            _compare(f"argmax in groups of {group}", call("argmax", ~expected, group), expected, np.int32)


def _source(plan: Plan, rng: np.random.Generator, turn: int) -> Array:
    spec = plan.input
    if turn == 0:
        return samples.random_input(plan, rng)
    values = (
        rng.choice(_TYING_WORDS, spec.shape).astype(np.uint16)
        if spec.dtype == "bfloat16"
        else rng.integers(-128, -125, spec.shape, np.int8)
    )
    if turn == 2 and spec.dtype == "bfloat16":
        values = rng.integers(0xBF80, 0xC000, spec.shape, np.uint16)  # all below the zeros of the padding
    if isinstance(spec.layout, MlaTiled | MlaCBlocked):
        return reference.tile(values, spec.layout, 127 if spec.dtype == "int8" else 0).view(np.uint8)
    storage = np.full(spec.nbytes, 0x7F, np.uint8)
    reference.view(storage, spec)[...] = values
    return storage


def _decoded(plan: Plan, source: Array) -> Array:
    """The reference's result, as positions by channels."""
    storage = np.zeros(plan.output.nbytes, np.uint8)
    reference.run(plan, source, storage)
    axes = getattr(plan.input.layout, "axes", None)
    values = np.moveaxis(reference.view(storage, plan.output), axes[3] if axes else -1, -1)
    return np.ascontiguousarray(values).reshape(-1, values.shape[-1])


def _compare(what: str, actual: Array, expected: Array, dtype: type) -> None:
    wrong = np.flatnonzero(actual != expected)
    if wrong.size:
        item = int(wrong[0]) // 4
        raise MismatchError(
            f"{what}: {wrong.size} wrong bytes, the first at byte offset {wrong[0]} of its results: "
            f"expected {expected.view(dtype)[item]!s}, got {actual.view(dtype)[item]!s}"
        )
