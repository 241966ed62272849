"""Try a kernel on hard values, on every narrow input and, if asked, on every FP32 pattern."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tessrun.arrays import Array
from tessrun.buffers import allocate_bytes
from tessrun.dtypes import ITEMSIZE
from tessrun.errors import Error
from tessrun.specs import TensorSpec, TiledLayout

from .. import bundle, reference
from ..admission import check_inference
from ..generate import generate
from ..plan import Plan
from ..targets import EV74
from . import samples
from .runner import Runner

# From a kernel's name, its input, its output beforehand and which guard page to touch, to its output.
Call = Callable[[str, Array, Array, bool], Array]

CHUNK = 1 << 20  # FP32 patterns in a call


class MismatchError(Error):
    """A kernel's output differs from the reference's."""


@dataclass(frozen=True)
class Bench:
    """Kernels that are ready to be tried, and where they run."""

    call: Call
    where: str
    runner: Runner | None = None  # on a CPU


def conversion_of(plan: Plan) -> Plan:
    """The same operation, numbers and dtypes on one long run, which has room for a whole input domain."""
    count = CHUNK if plan.input.dtype == "float32" else 1 << 16

    def flat(spec: TensorSpec) -> TensorSpec:
        layout = type(spec.layout)((count,)) if isinstance(spec.layout, TiledLayout) else None
        return TensorSpec((count,), spec.dtype, layout)

    return check_inference(plan.op, flat(plan.input), flat(plan.output))


@contextlib.contextmanager
def compiled(
    name: str, plans: Mapping[str, Plan], target: str, selecting: Collection[str]
) -> Iterator[Bench]:
    """Compile plans as `tessgen build` would, in a form that `check` can call."""
    generated = generate(name, plans, target, selecting=selecting)
    if target != EV74:
        with Runner(generated) as runner:
            yield Bench(runner.run, runner.where, runner)
        return
    kernels = bundle.load(generated).kernels

    def on_the_model(kernel: str, source: Array, prefill: Array, at_end: bool) -> Array:
        buffers = [allocate_bytes(given.size).view(np.uint8) for given in (source, prefill)]
        buffers[0][:], buffers[1][:] = source, prefill
        kernels[kernel](buffers[0].data, out=buffers[1].data)  # the model checks every access itself
        return buffers[1]

    yield Bench(on_the_model, "modelled")


def check(bench: Bench, kernel: str, plan: Plan, source: Array, prefill: Array, at_end: bool = True) -> None:
    """One call, compared with the reference over the whole output."""
    actual, expected = bench.call(kernel, source, prefill, at_end), prefill.copy()
    reference.run(plan, source, expected)
    compare(plan, source, actual, expected)


def compare(plan: Plan, source: Array, actual: Array, expected: Array, context: str = "") -> None:
    """Report the first wrong byte of an output, if there is one."""
    if not np.array_equal(actual, expected):
        raise MismatchError(context + _first_difference(plan, source, actual, expected))


def try_samples(bench: Bench, kernel: str, plan: Plan) -> None:
    """Hard and random values, against the guard page on each side."""
    rng = np.random.default_rng(0)
    for wild in (0, 1, None):
        for at_end in (True, False):
            source, prefill = samples.random_input(plan, rng, wild), samples.prefill(plan, rng)
            check(bench, kernel, plan, source, prefill, at_end)


def try_narrow_domain(bench: Bench, kernel: str, plan: Plan) -> None:
    """Every 8- or 16-bit pattern through a plan from `conversion_of`, by the quick way and the careful."""
    bits = np.arange(1 << 16).astype(f"u{ITEMSIZE[plan.input.dtype]}")
    prefill = samples.prefill(plan, np.random.default_rng(0))
    for order in (samples.tamed(plan, bits), bits, bits[::-1].copy()):  # the last starts with a NaN
        if isinstance(plan.input.layout, TiledLayout):
            order = reference.tile(order if order.itemsize == 2 else order.view(np.int8), plan.input.layout)
        check(bench, kernel, plan, order.view(np.uint8), prefill)


def try_all_floats(bench: Bench, kernel: str, plan: Plan, progress: Callable[[float], None]) -> None:
    """All 2^32 patterns through a plan from `conversion_of`."""
    bits, prefill = np.arange(CHUNK, dtype=np.uint32), samples.prefill(plan, np.random.default_rng(0))
    for start in range(0, 1 << 32, CHUNK):
        check(bench, kernel, plan, (bits + np.uint32(start)).view(np.uint8), prefill)
        progress((start + CHUNK) / (1 << 32))


def _first_difference(plan: Plan, source: Array, actual: Array, expected: Array) -> str:
    wrong = np.flatnonzero(actual != expected)
    offset = int(wrong[0])
    text = f"{wrong.size} wrong bytes, the first at byte offset {offset}"
    index = _owner(plan.output, offset)
    if index is None:
        what = "padding or a gap" if plan.output.tiled else "a hole"
        return f"{text}, which is {what}: expected {expected[offset]:#04x}, got {actual[offset]:#04x}"
    wanted, got = (_element(storage, plan.output, index) for storage in (expected, actual))
    if plan.conversion == "pixels":
        return f"{text}, in element {index}: expected {wanted}, got {got}"
    given = _element(source, plan.input, tuple(map(int, np.add(index, plan.origin))))
    return f"{text}, in element {index}: input {given}, expected {wanted}, got {got}"


def _values(storage: Array, spec: TensorSpec) -> Array:
    return reference.untile(storage, spec) if spec.tiled else reference.view(storage, spec)


def _owner(spec: TensorSpec, offset: int) -> tuple[int, ...] | None:
    """The element that a byte belongs to, by the reference's own account."""
    marked = np.zeros(spec.nbytes, np.uint8)
    marked[offset] = 1
    found = np.argwhere(_values(marked, spec).view(f"u{ITEMSIZE[spec.dtype]}"))
    return tuple(map(int, found[0])) if len(found) else None


def _element(storage: Array, spec: TensorSpec, index: tuple[int, ...]) -> str:
    value = np.asarray(_values(storage, spec)[index])
    number = reference.cast(value) if spec.dtype == "bfloat16" else value
    return f"{number[()]!s} ({int(value.view(f'u{value.itemsize}')):#0{2 + 2 * value.itemsize}x})"
