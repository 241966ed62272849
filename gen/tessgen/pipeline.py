"""The stages in order.

request --admit--> Plan --lower--> Schedule --render--> source --compile--> library --load--> Kernel
        planning/       cpu/ or ev74/                          building/            tessrun
"""

import os
from dataclasses import replace
from typing import Any

from tessrun.contents import EV74
from tessrun.errors import AdmissionError, BuildError, brief_repr
from tessrun.kernels.origin import Origin
from tessrun.package import Library

from .building import forks, loading, pool
from .cpu import generate as cpu
from .cpu.isa import INSTRUCTION_SETS
from .emitting.bundle import Bundle
from .ev74 import generate as ev74
from .loops.notes import Notes
from .planning.plan import Request
from .reading.project import Project

TARGETS = (*INSTRUCTION_SETS, EV74)


def resolve(target: Any) -> str:
    """A target's own name: `native` becomes the best that this CPU runs. The functions below take one."""
    if not isinstance(target, str) or target not in ("native", *TARGETS):
        raise AdmissionError(f"target is {brief_repr(target)}; use one of native, {', '.join(TARGETS)}.")
    if target == "native":
        return next(name for name, isa in INSTRUCTION_SETS.items() if isa.platform.why_not() is None)
    return target


def notes(request: Request, target: str) -> Notes:
    """Lower one kernel, and say what was chosen."""
    with forks.GUARD:
        return ev74.notes(request) if target == EV74 else cpu.notes(request, INSTRUCTION_SETS[target])


def source(library: str, kernel: str, request: Request, target: str) -> str:
    """Lower and render one kernel, as one source that stands alone."""
    with forks.GUARD:
        if target == EV74:
            return ev74.source(request)
        return cpu.source(library, kernel, request, INSTRUCTION_SETS[target])


def sources(project: Project, kernel: str | None, target: str) -> list[str]:
    """That of one kernel or of the detector, which stands alone; or for None, all of a project's."""
    requests = project.only(kernel)
    if target == EV74 or kernel is None:
        bundle = generate(project, target)
        paths = (bundle.contents["kernels"][name]["source"] for name in requests)
        return [bundle.files[path] for path in (dict.fromkeys(paths) if target == EV74 else bundle.files)]
    if project.pack and (detector := project.detector_for(kernel)):
        return [
            cpu.detector_source(
                project.name, project.requests, project.pack, INSTRUCTION_SETS[target], detector
            )
        ]
    return [source(project.name, kernel, requests[kernel], target)]


def generate(project: Project, target: str) -> Bundle:
    """Lower and render a whole library."""
    with forks.GUARD:
        if target == EV74 and (project.detector or project.recipe):
            raise AdmissionError("the EV74 takes no recipe, and does not detect. Build for a CPU target.")
        if target == EV74:
            bundle = ev74.generate(project.name, project.requests, project.pack)
        else:
            isa = INSTRUCTION_SETS[target]
            bundle = cpu.generate(
                project.name, project.requests, project.pack, isa, project.detector, project.recipe
            )
    recipe = {"recipe": project.recipe.stated} if project.recipe else {}
    return replace(bundle, contents=bundle.contents | recipe | {"warnings": project.warnings})


def load(project: Project, target: str, device: Any = None) -> Library:
    """Generate a library, compile it through the cache, and load it into this process."""
    bundle = generate(project, target)
    if device is not None and target != EV74:
        raise AdmissionError(
            f"a device is given, but the target is {target!r}; only {EV74!r} runs on a device. "
            f"Pass target={EV74!r}, or no device."
        )
    if why_not := bundle.platform.why_not():
        raise BuildError(
            f"target {target!r} cannot run here: {why_not}. Use target 'native', or write a package "
            f"for the other machine with tessgen build --target {target}."
        )
    ffi, lib = loading.load(pool.code_of(bundle, with_pool=False))
    origin = Origin(os.urandom(16).hex(), load, (project, target)) if device is None else None
    with forks.GUARD:
        library = Library(bundle.contents, ffi, lib, bundle.files.__getitem__, device, pool.load, origin)
    library.warn()
    return library
