"""Find a C compiler for a machine and run it, and find an emulator for what it makes."""

from __future__ import annotations

import functools
import importlib.util
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tessgen.emitting.bundle import Platform
from tessrun import cpu
from tessrun.errors import BuildError

from . import processes

_DEBIAN_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}


class NoCompilerError(BuildError):
    """No compiler for the machine is installed."""


@dataclass(frozen=True)
class Compiler:
    """A compiler command, and what it says of itself."""

    command: tuple[str, ...]
    version: str
    machine: str

    @property
    def is_zig(self) -> bool:
        return Path(self.command[0]).name == "zig"

    def run(self, arguments: Sequence[str], folder: Path) -> None:
        """Run in `folder`. A failure keeps a copy of it, and says where."""
        self.run_each([arguments], folder)

    def run_each(self, runs: Sequence[Sequence[str]], folder: Path) -> None:
        """The same for several lists of arguments, side by side."""
        processes.run([[*self.command, *self._spelled(arguments)] for arguments in runs], folder)

    def _spelled(self, arguments: Sequence[str]) -> Sequence[str]:
        if not self.is_zig:
            return arguments
        # Zig spells processor names with an underscore, and takes -march for one of them.
        return [
            "-" + each[1:].replace("-", "_") if each.startswith("-mcpu=") else each
            for each in arguments
            if not each.startswith("-march=")
        ]


def find(machine: str | None = None) -> Compiler:
    """A compiler for `machine`, by default this one: `CC` if it is for that machine, else one on the path."""
    machine = machine or cpu.machine()
    native = machine == cpu.machine()
    if chosen := os.environ.get("CC", "").strip():
        compiler = _from_environment(chosen)
        if native or compiler.machine == machine:
            return compiler
    names = (["cc", "gcc", "clang"] if native else []) + [f"{machine}-linux-gnu-gcc"]
    for command in [*((name,) for name in names), _zig(machine)]:
        if command and (found := _identify(command)) and found.machine == machine:
            return found
    debian = (
        "gcc"
        if native
        else (
            f"gcc-{machine.replace('_', '-')}-linux-gnu and libc6-dev-{_DEBIAN_ARCHITECTURES[machine]}-cross"
        )
    )
    raise NoCompilerError(
        f"no C compiler for {machine} was found. Install one (on Debian: {debian}), name one in CC, "
        "or pip install ziglang."
    )


def _from_environment(chosen: str) -> Compiler:
    try:
        command = (chosen,) if shutil.which(chosen) else tuple(shlex.split(chosen))
    except ValueError as error:
        raise BuildError(f"CC is {chosen!r}, which is not a command: {error}. Mend or unset it.") from None
    if compiler := _identify(command):
        return compiler
    raise NoCompilerError(f"CC is {chosen!r}, which cannot be run. Name a C compiler in it, or unset it.")


def _zig(machine: str) -> tuple[str, ...]:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        return ()
    return str(Path(spec.origin).with_name("zig")), "cc", "-target", f"{machine}-linux-gnu"


def _identify(command: tuple[str, ...]) -> Compiler | None:
    program = shutil.which(command[0])
    if program is None:
        return None
    status = Path(program).stat()
    return _ask((str(Path(program).absolute()), *command[1:]), status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=32)
def _ask(command: tuple[str, ...], modified: int, size: int) -> Compiler | None:
    """Asked once for each state of the program's file."""
    try:
        version, triple = (
            subprocess.run(
                [*command, flag], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            ).stdout.strip()
            for flag in ("--version", "-dumpmachine")
        )
    except OSError:
        return None
    machine = triple.partition("-")[0].replace("arm64", "aarch64")
    return Compiler(command, f"{version}\n{modified} {size}", machine)


def emulator(target: Platform) -> list[str]:
    """The command in front of a target's programs: none if this processor runs them itself."""
    if target.machine is None or target.why_not() is None:
        return []
    program = shutil.which(f"qemu-{target.machine}") or shutil.which(f"qemu-{target.machine}-static")
    if program is None:
        raise BuildError(
            f"target {target.name!r} cannot run here: {target.why_not()}, and qemu-{target.machine} is not "
            "installed. Install it (on Debian: qemu-user)."
        )
    return [program, "-cpu", target.emulated_cpu]
