"""Hold a head's selections to NumPy on the fully decoded tensor."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tessgen import reference
from tessgen.planning.plan import Plan, widened
from tessgen.tools.detections import decode
from tessrun.arrays.views import Array
from tessrun.contents import Record
from tessrun.contents.packs import pack_from
from tessrun.specs import MlaCBlocked, MlaTiled
from tessrun.status import Status

from . import samples, structs, tensor
from .runner import PACK, Runner
from .trials import MismatchError, Trial, differences

_Call = Callable[..., list[Array]]  # an entry, by its suffix, on one source

# Few values, so that ties are common; NaNs, both zeros and subnormals among the BF16 ones.
_TYING_WORDS = np.array(
    [0x3F80, 0x3F80, 0x4000, 0xBF80, 0x0000, 0x8000, 0x0001, 0xFF80] * 8 + [0x7F80, 0xFFC1]
)


def verify(trial: Trial) -> str:
    """Try a head's selections, and its decoding as that of any tensor. Say on what."""
    tried, runner = tensor.verify(trial), trial.kernels.runner
    if runner is None:  # only a CPU selects
        return tried
    held: list[Holder | None] = list(forms_of(runner.contents, trial.name))
    for holder in held or [None]:
        try_selections(runner, trial.name, widened(trial.plan), holder)
    return f"selections, {tried}"


class Holder(NamedTuple):
    """A buffer that a pack's head may come in."""

    number: int  # of the head
    batch: int
    nbytes: int  # of each sample
    offset: int


def forms_of(contents: Record, kernel: str) -> Iterator[Holder]:
    """Each buffer from which a pack's kernel reads."""
    first = 0
    for stage in pack_from(contents["pack"]).stages_by_heads if "pack" in contents else ():
        yield from {
            Holder(first + step.output, stage.batch, sizes[step.input], step.input_offset): None
            for call in (stage.post, stage.post_by_head)
            for steps, sizes in ((call.steps, call.input_bytes), (call.padded_steps, call.padded_input_bytes))
            for step in steps
            if step.kernel == kernel
        }
        first += len(stage.outputs)


def try_selections(runner: Runner, kernel: str, plan: Plan, holder: Holder | None = None) -> None:
    """On random bytes, on bytes with many ties, and on low values with high padding."""
    rng = np.random.default_rng(0)
    for turn in range(3):
        _try_source(runner, kernel, plan, rng, turn, holder)


def _try_source(
    runner: Runner, kernel: str, plan: Plan, rng: np.random.Generator, turn: int, holder: Holder | None
) -> None:
    if holder:
        whole = np.full((holder.batch, holder.nbytes), 0x7F, np.uint8)
        own = whole[:, holder.offset :][:, : plan.input.nbytes]
        own[:] = [_source(plan, rng, turn) for _ in own]
        source, decoded = whole.reshape(-1), np.concatenate([_decoded(plan, each) for each in own])
    else:
        source = _source(plan, rng, turn)
        decoded = _decoded(plan, source)
    owner, head = (f"{PACK}_head", [holder.number]) if holder else (kernel, [])

    def call(suffix: str, *arguments: Array | int, status: Status = Status.OK) -> list[Array]:
        first = 1 if "_select" in suffix else 0  # a query comes before the head's bytes
        given = *head, *arguments[:first], source, source.nbytes, *arguments[first:]
        return runner.call(owner, suffix, turn != 1, *given, status=status)

    _try_gather(call, decoded, np.append(rng.integers(0, len(decoded), 9), len(decoded) - 1).astype(np.int64))
    channels = decoded.shape[1]
    divisors = [size for size in range(1, min(channels, 300)) if channels % size == 0]
    for group in {channels, *map(int, rng.choice(divisors or [1], 2))}:
        _try_argmax(call, decoded, group)
        _try_channels(call, decoded, group, rng)
        _try_query(call, decoded, group, rng)
    _try_top_k(call, decoded, min(channels, int(rng.integers(1, 40)), 1 + samples.PART // len(decoded)))

    indices = _argmax(decoded, np.min_scalar_type(channels))
    # The maximum alone does not say which zero, or which NaN.
    best = np.take_along_axis(decoded, indices[:, None], 1)[:, 0]
    del decoded
    for threshold in (rng.choice(best), np.float32(-np.inf), np.float32(0), np.float32(np.nan)):
        _try_candidates(call, best, indices, channels, threshold, has_room=turn > 0)


def _try_gather(call: _Call, decoded: Array, positions: Array) -> None:
    """In one call, unless that would give more than a whole large head."""
    step = max(len(decoded), samples.PART // decoded.shape[1])
    for some in np.split(positions, range(step, positions.size, step)):
        nbytes = some.size * decoded[0].nbytes
        (gathered,) = call(
            "_gather_channels", decoded.shape[1], some, some.size, 0, 0, np.zeros(nbytes, np.uint8), nbytes
        )
        _compare(f"gather at {some.tolist()}", gathered.view(decoded.dtype), decoded[some].reshape(-1))
        del gathered  # before the next is made


def _try_argmax(call: _Call, decoded: Array, group: int) -> None:
    indices = _argmax(decoded.reshape(-1, group), np.dtype(np.int32))
    # The output begins with every bit wrong.
    (actual,) = call("_argmax", group, np.invert(indices, out=indices), indices.nbytes)
    _compare(f"argmax in groups of {group}", actual, np.invert(indices, out=indices))


def _try_channels(call: _Call, decoded: Array, group: int, rng: np.random.Generator) -> None:
    """A few channels: at some groups, and in a window."""
    rows, listed = decoded.reshape(-1, group), rng.integers(0, group, 3, np.int32)
    positions, room = rng.integers(0, len(rows), 5, np.int64), np.zeros(15, np.float32)
    (actual,) = call("_gather_channels", group, positions, 5, listed, 3, room, room.nbytes)
    _compare(
        f"the channels {listed} in groups of {group}", actual, rows[positions[:, None], listed].reshape(-1)
    )
    pitch = int(rng.integers(1, min(len(decoded), 200) + 1))
    height, width = min(len(decoded) // pitch, 3), int(rng.integers(1, pitch + 1))
    first = len(decoded) - (height - 1) * pitch - width
    window = first + pitch * np.arange(height)[:, None] + np.arange(width)
    expected = decoded[window.reshape(-1, 1), listed].reshape(-1)
    (actual,) = call(
        "_gather_window", first, height, width, pitch, listed, 3, ~expected.view(np.int32), expected.nbytes
    )
    _compare(f"a window of the channels {listed}", actual.view(np.float32), expected)


def _try_query(call: _Call, decoded: Array, group: int, rng: np.random.Generator) -> None:
    """The best few, among a range of each group's channels."""
    first, last = sorted(rng.integers(0, group, 2).tolist())
    rows, threshold = decoded.reshape(-1, group)[:, first : last + 1], rng.choice(decoded[0])
    items: list[tuple[float, int, int]] = []
    for start in range(0, len(rows), samples.PART):
        part = rows[start : start + samples.PART]
        channels = part.argmax(axis=1)
        values = part[np.arange(len(part)), channels]
        above = np.flatnonzero(values > threshold)
        kept = above[np.argsort(-values[above], kind="stable")[:7]]
        items += zip(-values[kept], kept + start, channels[kept] + first, strict=True)
    expected: list[Array] = [np.zeros(7, type) for type in (np.int64, np.int32, np.float32)]
    expected.append(np.zeros(1, np.int64))
    results = call("_select", _query(threshold, True, group, first, last + 1), *expected[:3], 7, expected[3])
    for at, (value, position, channel) in enumerate(sorted(items)[:7]):
        expected[0][at], expected[1][at], expected[2][at], expected[3][0] = position, channel, -value, at + 1
    for actual, column in zip(results, expected, strict=True):
        _compare(f"the best of the channels {first} to {last} in groups of {group}", actual, column)


def _query(threshold: float, best: bool, group: int, first: int, end: int) -> Array:
    return structs.array("query", [(threshold, best, int(group), int(first), int(end))])


def _top_k(rows: Array, k: int) -> Array:
    """The order of a stable sort, which for long rows is that of the best in each stretch."""
    starts = range(0, rows.shape[1], samples.PART)
    best = np.hstack(
        [at + np.argsort(-rows[:, at : at + samples.PART], kind="stable")[:, :k] for at in starts]
    )
    order = np.argsort(-np.take_along_axis(rows, best, 1), kind="stable")[:, :k]
    return np.take_along_axis(best, order, 1)


def _try_top_k(call: _Call, decoded: Array, k: int) -> None:
    count, step = len(decoded) * k, max(samples.PART // decoded.shape[1], 1)
    results = call("_top_k", k, np.zeros(count, np.int32), np.zeros(count, np.float32), count)
    activation = "softmax" if k % 2 else "sigmoid"
    _, activated = call("_top_k_activated", k, *results, count, k % 2)
    for start in range(0, len(decoded), step):
        part, own = decoded[start : start + step], slice(start * k, (start + step) * k)
        order = _top_k(part, k)
        _compare(f"the channels of the top {k}", results[0][own], order.astype(np.int32).reshape(-1))
        _compare(
            f"the values of the top {k}", results[1][own], np.take_along_axis(part, order, 1).reshape(-1)
        )
        if part.size <= samples.PART:  # the reference takes several copies of a row
            expected = np.take_along_axis(reference.probabilities(part, activation), order, 1)
            _compare(f"the {activation} of the top {k}", activated[own], expected.reshape(-1))


def _try_candidates(
    call: _Call, best: Array, indices: Array, group: int, threshold: np.float32, has_room: bool
) -> None:
    above = best > threshold
    found = int(np.count_nonzero(above))
    capacity, count = found + 1 if has_room else found // 2, np.array([found], np.int64)
    positions, channels, values, counted = call(
        "_select",
        _query(float(threshold), False, group, 0, group),
        *(np.zeros(capacity, dtype) for dtype in (np.int64, np.int32, best.dtype)),
        capacity,
        ~count,
        status=Status.OVER_CAPACITY if found > capacity else Status.OK,
    )

    def compare(name: str, actual: Array, column: Array) -> None:
        expected = np.zeros_like(actual)
        expected[: column.size] = column[: actual.size]
        _compare(f"the {name} of candidates above {threshold!s}", actual, expected)

    compare("positions", positions, np.flatnonzero(above))
    compare("channels", channels, indices[above])
    compare("values", values, best[above])
    compare("count", counted, count)


def _argmax(rows: Array, dtype: np.dtype[Any]) -> Array:
    """NumPy's, a few rows at a time, since its own indices take eight bytes each."""
    indices = np.empty(len(rows), dtype)
    for start in range(0, len(rows), samples.PART):
        indices[start : start + samples.PART] = rows[start : start + samples.PART].argmax(axis=1)
    return indices


def _source(plan: Plan, rng: np.random.Generator, turn: int) -> Array:
    spec = plan.input
    if turn == 0:
        return samples.random_input(plan, rng)
    values: Array
    if spec.dtype != "bfloat16":
        values = rng.integers(-128, -125, spec.shape, np.int8)
    elif turn == 2:
        values = rng.integers(0xBF80, 0xC000, spec.shape, np.uint16)  # all below the zeros of the padding
    else:
        values = np.empty(spec.shape, np.uint16)
        for part in samples.parts(values.reshape(-1)):
            part[:] = rng.choice(_TYING_WORDS, part.size)
    if isinstance(spec.layout, MlaTiled | MlaCBlocked):
        return reference.tile(values, spec.layout, 127 if spec.dtype == "int8" else 0).view(np.uint8)
    storage = np.full(spec.nbytes, 0x7F, np.uint8)
    reference.view(storage, spec)[...] = values
    return storage


def _decoded(plan: Plan, source: Array) -> Array:
    """The reference's result, as positions by channels."""
    values = decode(plan, source)
    return np.ascontiguousarray(values).reshape(-1, values.shape[-1])


def _compare(what: str, actual: Array, expected: Array) -> None:
    count, offset = differences(actual, expected)
    if count:
        item = offset // expected.itemsize
        raise MismatchError(
            f"{what}: {count} wrong bytes, the first in item {item}: "
            f"expected {expected[item]!s}, got {actual[item]!s}"
        )
