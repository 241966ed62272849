"""Inputs that bring out faults: the values at which libraries go wrong, among random ones."""

from collections.abc import Iterator

import numpy as np

from tessgen.planning.floats import FORMATS
from tessgen.planning.operations import Quantizing
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import HELD_AS
from tessrun.arrays.views import Array

PART = 1 << 16

_SPECIAL_FLOATS = np.array(
    [
        *(0x00000000, 0x00000001, 0x007FFFFF, 0x00800000),  # zero, subnormals, the least normal
        *(0x3EFFFFFF, 0x3F000000, 0x3FC00000, 0x40200000),  # around a half
        *(0x3F807FFF, 0x3F808000, 0x3F808001, 0x3F818000),  # around BF16 ties
        *(0x46FFFE00, 0x47000000, 0x47800000, 0x4EFFFFFF, 0x4F000000, 0x4F800000),  # past INT16 and INT32
        *(0x7F000000, 0x7F7F7FFF, 0x7F7F8000, 0x7F7FFFFF, 0x7F800000),  # overflow, infinity
        *(0x7F800001, 0x7F808000, 0x7F810000, 0x7FBFFFFF, 0x7FC00000, 0x7FFF8000, 0x7FFFFFFF),  # NaNs
    ],
    np.uint32,
)


def hard_values(plan: Plan) -> Array:
    """Input bit patterns that are hard for this plan: specials, and every rounding boundary."""
    dtype = plan.input.dtype
    if dtype in ("int8", "uint8"):
        return np.arange(256, dtype=np.uint8)
    floats = np.concatenate([_SPECIAL_FLOATS, _SPECIAL_FLOATS | np.uint32(1 << 31)]).view(np.float32)
    with np.errstate(all="ignore"):
        if isinstance(plan.op, Quantizing):
            products = np.arange(-260, 260) / 2 - plan.op.zero_point
            edges = (products / plan.op.multiplier).astype(np.float32)
            floats = np.concatenate([np.tile(floats, 3), edges])
        bits = floats.astype(np.float16).view(np.uint16) if dtype == "float16" else floats.view(np.uint32)
    if dtype == "bfloat16":
        bits = (bits >> 16).astype(np.uint16)
    one = bits.dtype.type(1)
    return np.concatenate([bits, bits, bits + one, bits - one])


def random_input(plan: Plan, rng: np.random.Generator, specials: int | None = None) -> Array:
    """Storage for the input, as bytes. Holes and padding get the same mix as the elements.

    A kernel may switch to its exact path near its first NaN or overflow. With `specials`, there are only so
    many of those.
    """
    storage = random_bytes(rng, plan.input.nbytes)
    if plan.input.tiled:
        return storage
    elements, values = storage.view(f"u{HELD_AS[plan.input.dtype].itemsize}"), hard_values(plan)
    is_special = _is_special(plan, values)
    rationed = specials is not None and elements.size and is_special.any()
    for part in parts(elements):
        hard = rng.random(part.size, np.float32) < 0.8
        part[hard] = rng.choice(values, np.count_nonzero(hard))
        if rationed:
            replaced = _is_special(plan, part)
            part[replaced] = rng.choice(values[~is_special], np.count_nonzero(replaced))
    if rationed:
        elements[rng.integers(0, elements.size, specials)] = rng.choice(values[is_special], specials)
    return storage


def random_bytes(rng: np.random.Generator, count: int) -> Array:
    """As `rng.bytes`, which would hold several copies of them."""
    return rng.integers(0, 1 << 32, -(-count // 4), np.uint32).view(np.uint8)[:count]


def parts(flat: Array) -> Iterator[Array]:
    """Views that cover a flat array, each so small that the arrays made from it cost little."""
    return (flat[start : start + PART] for start in range(0, flat.size, PART))


def without_specials(plan: Plan, bits: Array) -> Array:
    """Input patterns with zeros in place of any that would send a kernel to its exact path."""
    return np.where(_is_special(plan, bits), 0, bits)


def _is_special(plan: Plan, bits: Array) -> Array:
    if plan.input.dtype not in FORMATS:
        return np.zeros(bits.shape, bool)
    magnitudes = np.abs(FORMATS[plan.input.dtype].decode(bits))
    return ~(magnitudes < (30_000 / plan.op.multiplier if isinstance(plan.op, Quantizing) else np.inf))


def prefill(plan: Plan, rng: np.random.Generator) -> Array:
    """What the output holds before a call, so that a byte left out or a hole written shows."""
    return random_bytes(rng, plan.output.nbytes)
