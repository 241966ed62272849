"""Run plans on the model through one library that has every worker, so that it is compiled once."""

import functools

import numpy as np

import tessgen as tg
from support.exactness import assert_same_bytes, expected_bytes
from support.requests import SIZES, bundle_of, f32, plan_of
from tessgen.building import loading
from tessgen.ev74 import generate, workers
from tessgen.planning import describe
from tessgen.planning.operations import CORE, Dequantizing, Quantizing
from tessgen.tools.verify import samples
from tessrun.ev74.device import Program
from tessrun.kernels.buffers import allocate_bytes
from tessrun.package import Library

NAME = "test"
GUARD = 128
STRICT = ("-Wall", "-Wextra", "-Werror")
MODES = [(dma, flush) for dma in ("deferred", "immediate") for flush in (True, False)]

# Each worker with an operation that it serves: a dense one, where there is one.
WORKERS = {
    worker: operation
    for operation in sorted(CORE, key=lambda each: any(workers.tiled_sides(each)), reverse=True)
    for worker in workers.workers_of(operation)
}


def sources():
    return {worker: workers.source(worker) for worker in WORKERS}


def compiled(texts, flags=("-O0",)):
    """A program whose workers have these texts."""
    declarations = bundle_of(NAME, {}, "ev74").declarations
    all_flags = (*generate.MODEL_PLATFORM.flags, *flags)
    return Program(NAME, *loading.load(loading.Code(generate.files(NAME, texts), declarations, all_flags)))


@functools.cache
def every_worker():
    return compiled(sources(), ("-O1", *STRICT))  # which compiles faster; `prepare` covers -O2


def kernel_of(plan, device=None, program=None):
    program = program or every_worker()
    bundle = bundle_of(NAME, {"kernel": plan}, "ev74")
    library = Library(bundle.contents, program.ffi, program.lib, bundle.files.__getitem__, device, None, None)
    return library.kernels["kernel"]


def guarded(contents, phase):
    """A copy of some bytes, `phase` bytes past a multiple of 64, and the allocation around it."""
    whole = allocate_bytes(4096 + contents.size + 2 * GUARD).view(np.uint8)
    whole[:] = 0xC3
    view = whole[GUARD + phase : GUARD + phase + contents.size]
    view[:] = contents
    return view, whole


def assert_exact(plan, kernel, rng, phases=(0, 0), source=None):
    """One call on guarded subviews. All of both allocations is compared, holes and guards included."""
    source = samples.random_input(plan, rng) if source is None else source.view(np.uint8)
    prefill = samples.prefill(plan, rng)
    input, around_input = guarded(source, phases[0])
    output, around_output = guarded(prefill, phases[1])
    kernel(memoryview(input), out=memoryview(output))
    what = f"{describe.request(plan)}, {describe.numbers(plan)}, on {kernel.device}"
    assert_same_bytes(around_output, guarded(expected_bytes(plan, source, prefill), phases[1])[1], what)
    assert_same_bytes(around_input, guarded(source, phases[0])[1], what)


def assert_exact_in_every_mode(plan, rng, source=None, **options):
    kernel = kernel_of(plan)
    for dma, flush in MODES:
        assert_exact(plan, kernel.on(tg.ev74.Model(dma, flush, **options)), rng, source=source)


def plan_for(worker, operation, shape, layout=None, strides=(None, None)):
    """A plan that a worker serves. `layout` is for a tiled side, and `strides` count elements."""
    if issubclass(operation, Quantizing):
        op = operation(0.1, -3, worker.rounding)
    elif issubclass(operation, Dequantizing):
        op = operation(f32(0x00012345) if worker.table else 0.1, -3)
    else:
        op = operation(-3) if operation is tg.Tess else operation()
    dtypes = worker.input.dtype, worker.output.dtype
    layouts = [
        layout if tiled else steps and tg.Strided([step * SIZES[dtype] for step in steps])
        for tiled, dtype, steps in zip(workers.tiled_sides(operation), dtypes, strides, strict=True)
    ]
    plan = plan_of(op, shape, *dtypes, *layouts)
    assert workers.worker_for(plan) == worker
    return plan


def tiles_for(operation, tile_shape):
    if operation is tg.DetessBlocked:
        return tg.MlaCBlocked(tile_shape)
    return tg.MlaTiled(tile_shape, channels="pad16")


def busy_plan(worker, rows=100, columns=1000):
    """A transposition with many rows on both sides of each panel, and several panels for each group."""
    operation = WORKERS[worker]
    across, along = (1, rows + 1), (columns + 1, 1)
    strides = (None, across) if workers.tiled_sides(operation)[0] else (across, along)
    return plan_for(worker, operation, (rows, columns), tiles_for(operation, (rows, columns)), strides)
