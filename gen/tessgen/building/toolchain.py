"""Find a C compiler for a machine and run it, and find an emulator for what it makes."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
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
OTHER = "another machine"  # any but those, under 64-bit little-endian Linux


class NoCompilerError(BuildError):
    """No compiler for the machine is installed."""


@dataclass(frozen=True)
class Compiler:
    """A compiler command, and what it says of itself."""

    command: tuple[str, ...]
    version: str
    machine: str  # that it compiles for, or OTHER

    def __str__(self) -> str:
        return shlex.join(self.command)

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
    wanted = machine if machine in _DEBIAN_ARCHITECTURES else OTHER
    chosen = from_environment()
    if chosen and chosen.machine == wanted:
        return chosen
    names = (["cc", "gcc", "clang"] if native else []) + [f"{machine}-linux-gnu-gcc"]
    for command in filter(None, [*((name,) for name in names), _zig(machine)]):
        with contextlib.suppress(OSError):
            if (found := _identify(command)).machine == wanted:
                return found
    debian = (
        "gcc"
        if native
        else (
            f"gcc-{machine.replace('_', '-')}-linux-gnu and libc6-dev-{_DEBIAN_ARCHITECTURES[machine]}-cross"
        )
    )
    passed_over = f" CC is {chosen}, which compiles for {chosen.machine}." if chosen else ""
    raise NoCompilerError(
        f"no C compiler for {machine} was found.{passed_over} Install one (on Debian: {debian}), "
        "name one in CC, or pip install ziglang."
    )


def from_environment() -> Compiler | None:
    """The compiler that `CC` names, whatever it compiles for."""
    chosen = os.environ.get("CC", "").strip()
    if not chosen:
        return None
    try:
        command = (chosen,) if shutil.which(chosen) else tuple(shlex.split(chosen))
    except ValueError as error:
        raise BuildError(f"CC is {chosen!r}, which is not a command: {error}. Mend or unset it.") from None
    try:
        return _identify(command)
    except OSError as error:
        raise NoCompilerError(
            f"CC is {chosen!r}, which cannot be run: {error}. Name a C compiler in it, or unset it."
        ) from None


def _zig(machine: str) -> tuple[str, ...]:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        return ()
    return str(Path(spec.origin).with_name("zig")), "cc", "-target", f"{machine}-linux-gnu"


def _identify(command: tuple[str, ...]) -> Compiler:
    """Raises `OSError` for what is not a working compiler."""
    program = shutil.which(command[0])
    if program is None:
        raise OSError("there is no such program")
    status = Path(program).stat()
    return _ask((str(Path(program).absolute()), *command[1:]), status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=32)
def _ask(command: tuple[str, ...], modified: int, size: int) -> Compiler:
    """Asked once for each state of the program's file. A failure may pass, and is not remembered."""
    # Its macros follow flags such as -m32, and its answer to -dumpmachine does not.
    version, macros = (
        subprocess.run(
            [*command, *flags], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        for flags in (["--version"], ["-dM", "-E", "-x", "c", os.devnull])
    )
    defined = dict(re.findall(r"^#define (\w+) (.*)", macros.stdout, re.M))
    if macros.returncode or not defined:
        raise OSError(macros.stderr.strip().partition("\n")[0] or "it does not preprocess C")
    usual = {"__linux__", "__LP64__"} <= set(defined) and "BIG" not in defined.get("__BYTE_ORDER__", "")
    machine = next((name for name in _DEBIAN_ARCHITECTURES if usual and f"__{name}__" in defined), OTHER)
    return Compiler(command, f"{version.stdout.strip()}\n{modified} {size}", machine)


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


def root_of(compiler: Compiler) -> str:
    """The folder in which an emulator finds the C library of a cross compiler."""
    if chosen := os.environ.get("QEMU_LD_PREFIX"):
        return chosen
    asked = subprocess.run([*compiler.command, "-print-file-name=libc.so.6"], capture_output=True, text=True)
    library = Path(asked.stdout.strip())
    for root in reversed(library.resolve().parents) if library.is_absolute() else ():
        if any(root.glob(f"lib*/ld-linux-{compiler.machine.replace('_', '-')}.so.*")):
            return str(root)
    raise BuildError(
        f"{compiler} has no C library for {compiler.machine} that qemu can load. Install Debian's "
        f"libc6-{_DEBIAN_ARCHITECTURES[compiler.machine]}-cross, or name a folder with one in QEMU_LD_PREFIX."
    )
