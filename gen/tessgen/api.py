"""From one plan to its source, or to a kernel that is ready to call."""

from typing import Any

from tessrun.kernel import Kernel

from . import bundle, targets
from .admission import require_plan
from .generate import generate
from .plan import Plan

_LIBRARY, _KERNEL = "tessgen", "kernel"


def emit(plan: Plan, target: str = "native") -> str:
    """A plan's source, for any target on any machine. On a CPU its entry is `tessgen_kernel`."""
    generated = _generate(plan, target)
    return generated.files[generated.contents["kernels"][_KERNEL]["source"]]


def prepare(plan: Plan, target: str = "native", device: Any = None) -> Kernel:
    """Emit, compile and load a plan. What is compiled is kept in a cache on disk.

    `device` is for the target `"ev74"`, where the default is `ev74.Model()`.
    """
    return bundle.load(_generate(plan, target), device).kernels[_KERNEL]


def _generate(plan: Plan, target: str) -> bundle.Bundle:
    require_plan(plan)
    return generate(_LIBRARY, {_KERNEL: plan}, targets.resolve(target))
