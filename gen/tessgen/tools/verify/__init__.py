"""Hold compiled kernels to the reference, on the user's own machine.

runner   run CPU kernels between guard pages, under qemu if need be
structs  the bytes of the structs that entries take
samples  hard and random inputs
trials   calls, and their comparison with the reference
built    the same for the binary of a built package
tensor, frame, scenes, head, maps, detector, pack  what each kind of kernel is tried on

A trial holds up to three times its kernel's input and output, and the runner one more copy of both.
These peaks are of `tessgen verify` for avx2, by /usr/bin/time, in MiB:

kernel                                           input + output   peak
QuantTess of float32[1280,1280,32]                    200 +  50    397
QuantTess of float16[1280,1280,64], in one tile       200 + 100    646
DetessDequant to float32[1280,1280,32]                 50 + 200    545
a frame of uint8[8192,8192,3]                         192 + 192    814
an INT8 head of [1280,1280,32]                         50 + 200    696
a BF16 head of [5120,5120,2]                          100 + 200   1115
"""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from tessgen.planning.plan import Request
from tessgen.reading.project import Project
from tessrun.errors import DeviceError

from . import built, frame, head, pack, tensor, trials
from .runner import KernelFaultError

FAULTS = trials.MismatchError, KernelFaultError, DeviceError
# For each kind: its trials, and the further plan that those need compiled, if any.
KINDS = {
    "tensor": (tensor.verify, tensor.conversion_of),
    "frame": (frame.verify, None),
    "head": (head.verify, tensor.conversion_of),
}


class Verifier(contextlib.ExitStack):
    """Use it in `with`. Each of `trials` says what it found exact, or raises one of `FAULTS`.

    It compiles a project for a resolved target, or else takes the binary in `folder`. With `progress`, an
    FP32 input is tried on all its 2^32 patterns.
    """

    def __init__(
        self,
        project: Project,
        target: str,
        folder: Path | None = None,
        progress: Callable[[str, float], None] | None = None,
    ) -> None:
        super().__init__()
        further = {
            Request.of(of(each.plan)): None
            for each in project.requests.values()
            if (of := KINDS[each.kind][1])
        }
        # A built package has only its own kernels.
        free = (
            name for number in itertools.count() if (name := f"model_whole{number}") not in project.requests
        )
        names = {} if folder else dict(zip(further, free, strict=False))
        whole = replace(project, requests=project.requests | {name: each for each, name in names.items()})
        kernels = self.enter_context(
            built.kernels(project, target, folder) if folder else trials.compiled(whole, target)
        )
        self.where = kernels.where
        self.trials: dict[str, Callable[[], str]] = {
            name: partial(
                KINDS[x.kind][0],
                trials.Trial(kernels, name, x.plan, names, progress and partial(progress, name)),
            )
            for name, x in project.requests.items()
        }
        if kernels.runner:
            self.trials |= pack.trials(kernels.runner, project)
