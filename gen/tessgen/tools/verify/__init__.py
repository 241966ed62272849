"""Hold compiled kernels to the reference, on the user's own machine.

runner   run CPU kernels between guard pages, under qemu if need be
samples  hard and random inputs
trials   calls, and their comparison with the reference
built    the same for the binary of a built package
tensor, frame, scenes, head, detector, pack  what each kind of kernel is tried on
"""

import contextlib
from collections.abc import Callable, Collection

from tessgen import pipeline
from tessgen.planning.plan import Request
from tessgen.reading.project import Project
from tessrun.errors import DeviceError

from . import detector, frame, head, tensor, trials
from .runner import KernelFaultError, Runner

FAULTS = trials.MismatchError, KernelFaultError, DeviceError
# For each kind: its trials, and the further plan that those need compiled, if any.
KINDS = {
    "tensor": (tensor.verify, tensor.conversion_of),
    "frame": (frame.verify, None),
    "head": (head.verify, tensor.conversion_of),
}


class Verifier(contextlib.ExitStack):
    """Kernels compiled together for a resolved target. Use it in `with`."""

    def __init__(self, requests: Collection[Request], target: str) -> None:
        super().__init__()
        further = [Request.of(plan_for(each.plan)) for each in requests if (plan_for := KINDS[each.kind][1])]
        # Names by number, so that no kernel's own name can clash with that of a further one.
        self._names = {request: f"kernel{index}" for index, request in enumerate([*requests, *further])}
        project = Project("verify", {name: request for request, name in self._names.items()})
        self._kernels = self.enter_context(trials.compiled(project, target))
        self.where = self._kernels.where

    def verify(self, request: Request, progress: Callable[[float], None] | None = None) -> str:
        """Say what a kernel was found exact on, or raise one of `FAULTS`.

        With `progress`, an FP32 input is tried on all its 2^32 patterns.
        """
        trial = trials.Trial(self._kernels, self._names[request], request.plan, self._names, progress)
        return KINDS[request.kind][0](trial)


def verify_detector(project: Project, target: str) -> str:
    """Say what a pack's `detect` was found exact on, or raise one of `FAULTS`."""
    with Runner(detector.alone(pipeline.generate(project, target))) as runner:
        return detector.verify(runner, project)
