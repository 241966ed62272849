"""A bundle: all the text of a library of kernels, whether it is loaded in process or written as a package."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tessgen.planning import describe
from tessgen.planning.plan import Plan
from tessrun import cpu
from tessrun.contents import Record
from tessrun.contents.kernels import spec_record

from .entries import Family


@dataclass(frozen=True)
class Platform:
    """What a bundle's `.c` files need of a compiler and a processor."""

    name: str  # the target's
    machine: str | None = None  # the architecture that runs them; None for any
    features: tuple[str, ...] = ()  # as Linux names them
    flags: tuple[str, ...] = ()
    header_flags: tuple[str, ...] = ()  # make our own builds quicker, and change nothing in the result
    emulated_cpu: str = "max"  # what qemu is to be, on a machine that cannot run them

    @property
    def build_flags(self) -> tuple[str, ...]:
        return self.flags + self.header_flags

    def why_not(self) -> str | None:
        """Why this machine cannot run the code, or None if it can."""
        return cpu.why_not_runnable(self.machine, self.features)


@dataclass(frozen=True)
class Bundle:
    """A library before it is compiled."""

    name: str
    platform: Platform
    files: dict[str, str]  # by relative path; those that end in `.c` are compiled
    declarations: str  # for cffi
    contents: Record  # what `tessrun` needs to make the kernels
    headers: Callable[["Bundle"], dict[str, str]]  # further files, which only a package needs
    entries: dict[
        str, tuple[tuple[str, Family], ...]
    ]  # by kernel, on a CPU; with what their names begin with
    pack_entries: dict[str, Family] = field(default_factory=dict)  # by what their names begin with
    alternatives: tuple[Platform, ...] = ()  # every CPU target, for advice where this is the wrong one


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
