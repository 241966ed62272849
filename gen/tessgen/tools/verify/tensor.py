"""Try a kernel on hard values, on every narrow input and, if asked, on every FP32 pattern."""

from collections.abc import Callable

import numpy as np

from tessgen import reference
from tessgen.planning.admission import check_inference
from tessgen.planning.plan import Plan, Request
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs.layouts import TiledLayout
from tessrun.specs.spec import TensorSpec

from . import samples
from .trials import Kernels, Trial, check, try_samples

CHUNK = 1 << 20  # FP32 patterns in a call


def verify(trial: Trial) -> str:
    """Try a tensor's kernel and its conversion, and say on what."""
    kernels, tried = trial.kernels, "hard and random values"
    try_samples(kernels, trial.name, trial.plan)
    whole = conversion_of(trial.plan)
    name = trial.names.get(Request.of(whole))
    if name is None:  # a built package has only its own kernels
        return tried
    if whole.input.dtype != "float32":
        try_narrow_domain(kernels, name, whole)
        return f"{tried}, and every {whole.input.dtype} input"
    try_samples(kernels, name, whole)
    if trial.progress is None:
        return tried
    try_all_floats(kernels, name, whole, trial.progress)
    return f"{tried}, and all 2^32 float32 inputs"


def conversion_of(plan: Plan) -> Plan:
    """The same operation, numbers and dtypes on one long run, which has room for a whole input domain."""
    count = CHUNK if plan.input.dtype == "float32" else 1 << 16

    def flat(spec: TensorSpec) -> TensorSpec:
        layout = type(spec.layout)((count,)) if isinstance(spec.layout, TiledLayout) else None
        return TensorSpec((count,), spec.dtype, layout)

    return check_inference(plan.op, flat(plan.input), flat(plan.output))


def try_narrow_domain(kernels: Kernels, kernel: str, plan: Plan) -> None:
    """Every 8- or 16-bit pattern through a plan from `conversion_of`, by the fast path and the exact one."""
    bits = np.arange(1 << 16).astype(f"u{ITEMSIZE[plan.input.dtype]}")
    prefill = samples.prefill(plan, np.random.default_rng(0))
    for order in (
        samples.without_specials(plan, bits),
        bits,
        bits[::-1].copy(),
    ):  # the last starts with a NaN
        if isinstance(plan.input.layout, TiledLayout):
            order = reference.tile(order if order.itemsize == 2 else order.view(np.int8), plan.input.layout)
        check(kernels, kernel, plan, order.view(np.uint8), prefill.copy())


def try_all_floats(kernels: Kernels, kernel: str, plan: Plan, progress: Callable[[float], None]) -> None:
    """All 2^32 patterns through a plan from `conversion_of`."""
    bits, prefill = np.arange(CHUNK, dtype=np.uint32), samples.prefill(plan, np.random.default_rng(0))
    for start in range(0, 1 << 32, CHUNK):
        check(kernels, kernel, plan, (bits + np.uint32(start)).view(np.uint8), prefill.copy())
        progress((start + CHUNK) / (1 << 32))
