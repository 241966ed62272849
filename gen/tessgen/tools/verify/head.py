"""Hold a head's candidates, gather and argmax to NumPy on the fully decoded tensor."""

import numpy as np

from tessgen import reference
from tessgen.planning.plan import Plan
from tessrun.arrays.views import Array
from tessrun.specs import MlaCBlocked, MlaTiled
from tessrun.status import Status

from . import samples, tensor
from .runner import Runner
from .trials import MismatchError, Trial

# Few values, so that ties are common; NaNs, both zeros and subnormals among the BF16 ones.
_TYING_WORDS = np.array(
    [0x3F80, 0x3F80, 0x4000, 0xBF80, 0x0000, 0x8000, 0x0001, 0xFF80] * 8 + [0x7F80, 0xFFC1]
)


def verify(trial: Trial) -> str:
    """Try a head's selections, and its decoding as that of any tensor. Say on what."""
    tried = tensor.verify(trial)
    if trial.kernels.runner is None:  # only a CPU selects
        return tried
    try_selections(trial.kernels.runner, trial.name, trial.plan)
    return f"selections, {tried}"


def try_selections(runner: Runner, kernel: str, plan: Plan) -> None:
    """On random bytes, on bytes with many ties, and on low values with high padding."""
    rng = np.random.default_rng(0)
    for turn in range(3):
        source = _source(plan, rng, turn)
        decoded = _decoded(plan, source)

        def call(suffix: str, *arguments: Array | int, status: Status = Status.OK) -> list[Array]:
            return runner.call(kernel, suffix, turn != 1, source, source.nbytes, *arguments, status=status)  # noqa: B023

        # The maximum alone does not say which zero, or which NaN.
        best = np.take_along_axis(decoded, decoded.argmax(axis=1)[:, None], 1)[:, 0]
        for threshold in (rng.choice(best), np.float32(-np.inf), np.float32(0), np.float32(np.nan)):
            (found,) = np.nonzero(best > threshold)
            capacity = found.size + 1 if turn else found.size // 2
            kept, count = found[:capacity], np.array([found.size], np.int64)
            columns = kept.astype(np.int64), decoded[kept].argmax(axis=1).astype(np.int32), best[kept]
            expected = [np.pad(column, (0, capacity - kept.size)) for column in columns]
            actual = call(
                "_candidates",
                int(threshold.view(np.uint32)),
                *map(np.zeros_like, expected),
                capacity,
                ~count,
                status=Status.OVER_CAPACITY if found.size > capacity else Status.OK,
            )
            names = "positions", "channels", "values", "count"
            for name, ours, theirs in zip(names, actual, [*expected, count], strict=True):
                _compare(f"the {name} of candidates above {threshold!s}", ours, theirs)

        positions = np.append(rng.integers(0, len(decoded), 9), len(decoded) - 1).astype(np.int64)
        values = decoded[positions].reshape(-1)
        (gathered,) = call("_gather", positions, positions.size, np.zeros_like(values), values.nbytes)
        _compare(f"gather at {positions.tolist()}", gathered, values)

        channels = decoded.shape[1]
        divisors = [size for size in range(1, min(channels, 300)) if channels % size == 0]
        for group in {channels, *map(int, rng.choice(divisors or [1], 2))}:
            indices = decoded.reshape(-1, group).argmax(axis=1).astype(np.int32)
            _compare(
                f"argmax in groups of {group}", call("_argmax", group, ~indices, indices.nbytes)[0], indices
            )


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


def _compare(what: str, actual: Array, expected: Array) -> None:
    wrong = np.flatnonzero(actual.view(np.uint8) != expected.view(np.uint8))
    if wrong.size:
        item = int(wrong[0]) // expected.itemsize
        raise MismatchError(
            f"{what}: {wrong.size} wrong bytes, the first in item {item}: "
            f"expected {expected[item]!s}, got {actual[item]!s}"
        )
