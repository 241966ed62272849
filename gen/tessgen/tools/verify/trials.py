"""What every kind of kernel is tried with: calls, and their comparison with the reference."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tessgen import pipeline, reference
from tessgen.planning.plan import Plan, Request
from tessgen.reading.project import Project
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.arrays.views import Array
from tessrun.contents import EV74
from tessrun.errors import Error
from tessrun.kernels.buffers import allocate_bytes
from tessrun.kernels.tensor import Kernel
from tessrun.specs import TensorSpec

from . import samples
from .runner import Runner

# From a kernel's name, its input, its output beforehand and which guard page to touch, to its output.
Call = Callable[[str, Array, Array, bool], Array]


class MismatchError(Error):
    """A kernel's output differs from the reference's."""


@dataclass(frozen=True)
class Kernels:
    """Kernels that are ready to be tried, and where they run."""

    call: Call
    where: str
    runner: Runner | None = None  # on a CPU


@dataclass(frozen=True)
class Trial:
    """One kernel to verify."""

    kernels: Kernels
    name: str
    plan: Plan
    names: Mapping[Request, str]  # of all that were compiled
    progress: Callable[[float], None] | None  # given where all 2^32 FP32 patterns are to be tried


@contextlib.contextmanager
def compiled(project: Project, target: str) -> Iterator[Kernels]:
    """Compile kernels as `tessgen build` would, in a form that `check` can call."""
    if target != EV74:
        with Runner(pipeline.generate(project, target)) as runner:
            yield Kernels(runner.run, runner.where, runner)
        return
    yield modelled(pipeline.load(project, target).kernels)


def modelled(kernels: Mapping[str, Kernel]) -> Kernels:
    """The EV74's kernels, on its model."""

    def on_the_model(kernel: str, source: Array, prefill: Array, at_end: bool) -> Array:
        buffers = [allocate_bytes(given.size).view(np.uint8) for given in (source, prefill)]
        buffers[0][:], buffers[1][:] = source, prefill
        kernels[kernel](buffers[0].data, out=buffers[1].data)  # the model checks every access itself
        return buffers[1]

    return Kernels(on_the_model, "modelled")


def check(
    kernels: Kernels, kernel: str, plan: Plan, source: Array, prefill: Array, at_end: bool = True
) -> None:
    """One call, compared with the reference over the whole output. `prefill` is used up."""
    actual = kernels.call(kernel, source, prefill, at_end)
    reference.run(plan, source, prefill)
    compare(plan, source, actual, prefill)


def compare(plan: Plan, source: Array, actual: Array, expected: Array, context: str = "") -> None:
    """Report the first wrong byte of an output, if there is one."""
    count, offset = differences(actual, expected)
    if count:
        what = _difference_at(offset, plan, source, actual, expected)
        raise MismatchError(f"{context}{count} wrong bytes, the first at byte offset {offset}, {what}")


def differences(actual: Array, expected: Array) -> tuple[int, int]:
    """How many bytes of two flat arrays differ, and the offset of the first."""
    count = first = 0
    pairs = zip(samples.parts(actual.view(np.uint8)), samples.parts(expected.view(np.uint8)), strict=True)
    for number, (ours, theirs) in enumerate(pairs):
        wrong = ours != theirs
        if not count:
            first = number * samples.PART + int(wrong.argmax())
        count += int(np.count_nonzero(wrong))
    return count, first


def try_samples(kernels: Kernels, kernel: str, plan: Plan) -> None:
    """Hard and random values, against the guard page on each side."""
    rng = np.random.default_rng(0)
    for specials in (0, 1, None):
        for at_end in (True, False):
            source, prefill = samples.random_input(plan, rng, specials), samples.prefill(plan, rng)
            check(kernels, kernel, plan, source, prefill, at_end)
            del source, prefill  # before the next are made


def _difference_at(offset: int, plan: Plan, source: Array, actual: Array, expected: Array) -> str:
    index = _owner(plan.output, offset)
    if index is None:
        what = "padding or a gap" if plan.output.tiled else "a hole"
        return f"which is {what}: expected {expected[offset]:#04x}, got {actual[offset]:#04x}"
    wanted, got = (_element(storage, plan.output, index) for storage in (expected, actual))
    if plan.input.dtype == "uint8":  # a pixel may come from any of the frame's channels
        return f"in element {index}: expected {wanted}, got {got}"
    given = _element(source, plan.input, tuple(map(int, np.add(index, plan.origin))))
    return f"in element {index}: input {given}, expected {wanted}, got {got}"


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
