"""A bundle: all the text of a library of kernels, whether it is loaded in process or written as a package."""

from dataclasses import dataclass
from typing import Any

from tessrun.errors import AdmissionError, BuildError
from tessrun.package import Library
from tessrun.records import Record, spec_record

from . import describe
from .compiling import loading
from .plan import Plan
from .targets import EV74, Target


@dataclass(frozen=True)
class Bundle:
    """A library before it is compiled."""

    name: str
    target: Target  # the processor that the `.c` files are compiled for, and their flags
    files: dict[str, str]  # by relative path; those that end in `.c` are compiled
    declarations: str  # for cffi
    contents: Record  # what `tessrun` needs to make the kernels
    package_templates: dict[str, str]  # further files that only a package gets: path, template


def kernel_record(plan: Plan, route: str, source: str) -> Record:
    """What every target's record of a kernel holds. `source` is a path among the bundle's files."""
    return {
        "request": describe.request(plan),
        "numbers": describe.numbers(plan),
        "input": spec_record(plan.input),
        "output": spec_record(plan.output),
        "route": route,
        "source": source,
    }


def load(bundle: Bundle, device: Any = None) -> Library:
    """Compile a bundle through the cache, and load it into this process."""
    target = bundle.target
    if device is not None and bundle.contents["target"] != EV74:
        raise AdmissionError(
            f"a device is given, but the target is {target.name!r}; only {EV74!r} runs on a device. "
            f"Pass target={EV74!r}, or no device."
        )
    if obstacle := target.obstacle():
        raise BuildError(
            f"target {target.name!r} cannot run here: {obstacle}. Use target 'native', or write a package "
            f"for the other machine with tessgen build --target {target.name}."
        )
    ffi, lib = loading.load(bundle.files, bundle.declarations, target.build_flags)
    return Library(bundle.contents, ffi, lib, bundle.files.__getitem__, device)
