"""Run CPU kernels in a process of their own: between guard pages, and under qemu if need be."""

from __future__ import annotations

import contextlib
import shutil
import signal
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from tessrun import cpu
from tessrun.arrays import Array
from tessrun.errors import BuildError, Error
from tessrun.records import Record
from tessrun.status import MEANINGS, Status

from ..bundle import Bundle
from ..compiling import toolchain, units
from ..targets import Target
from ..templating import render

# qemu has no Cortex-A65; the A76 has the same instructions.
_EMULATED_CPUS = {"aarch64": "cortex-a76", "x86_64": "max"}


class KernelFaultError(Error):
    """A kernel crashed, or refused a call that it should have taken."""


def emulator(target: Target) -> list[str]:
    """The command in front of a target's programs: none if this processor runs them itself."""
    if target.machine is None or target.obstacle() is None:
        return []
    program = shutil.which(f"qemu-{target.machine}") or shutil.which(f"qemu-{target.machine}-static")
    if program is None:
        raise BuildError(
            f"target {target.name!r} cannot run here: {target.obstacle()}, and qemu-{target.machine} is not "
            "installed. Install it (on Debian: qemu-user)."
        )
    return [program, "-cpu", _EMULATED_CPUS[target.machine]]


def build_program(
    bundle: Bundle,
    main: str,
    folder: Path,
    flags: Sequence[str] = units.FLAGS,
    compiler: toolchain.Compiler | None = None,
) -> list[str]:
    """Link a bundle with the C text `main` in `folder`, and return the command that runs the program."""
    target = bundle.target
    quick = () if compiler else target.header_flags  # a compiler of the caller's gets only the caller's flags
    prefix, compiler = emulator(target), compiler or toolchain.find(target.machine)
    flags = [*flags, *target.flags]
    objects = units.compile_objects(compiler, folder, bundle.files, [*flags, *quick])
    (folder / "main.c").write_text(main)
    compiler.run([*flags, "-c", "main.c", "-o", "main.o"], folder)
    # An emulator would have to be told where the other machine's C library is.
    static = [] if target.machine in (None, cpu.machine()) else ["-static"]
    if static and compiler.is_zig:
        static += ["-target", f"{target.machine}-linux-musl"]  # its glibc cannot be linked statically
    sanitizers = [flag for flag in flags if flag.startswith("-fsanitize")]
    compiler.run([*static, *sanitizers, "main.o", *objects, "-o", "program"], folder)
    return [*prefix, str(folder / "program")]


def _modes(record: Record) -> list[str]:
    """The entries that a kernel has."""
    selections = ["candidates", "gather", "argmax"] * ("channel_axis" in record)
    return ["part", *["placed"] * ("frame_channels" in record), *selections]


class Runner:
    """The kernels of a bundle, compiled with `flags` into a program that serves calls. Use it in `with`."""

    def __init__(
        self, bundle: Bundle, flags: Sequence[str] = units.FLAGS, compiler: toolchain.Compiler | None = None
    ) -> None:
        records = bundle.contents["kernels"]
        calls = [(name, mode) for name, record in records.items() for mode in _modes(record)]
        self._indices = {call: index for index, call in enumerate(calls)}
        self._folder = tempfile.TemporaryDirectory(prefix="tessgen-")
        self._process: subprocess.Popen[bytes] | None = None
        entries = [(records[name]["entry"], mode) for name, mode in calls]
        main = render("tools/runner.c.j2", declarations=bundle.declarations, calls=entries, Status=Status)
        self._command = build_program(bundle, main, Path(self._folder.name), flags, compiler)
        self.where = "emulated by qemu" if len(self._command) > 1 else "native"

    def run(
        self, kernel: str, input: Array, prefill: Array, at_end: bool = True, part: int = 0, parts: int = 1
    ) -> Array:
        """The output's bytes after one call. Both buffers end, or else begin, at an unmapped page."""
        return self.call(kernel, "part", input, prefill, at_end, (part, parts))

    def offers(self, kernel: str, mode: str) -> bool:
        return (kernel, mode) in self._indices

    def call(
        self, kernel: str, mode: str, input: Array, prefill: Array, at_end: bool, arguments: Sequence[int]
    ) -> Array:
        """The same for any of a kernel's entries. The program's template says what `arguments` are."""
        if self._process is None:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self._folder.name
            )
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        fields = self._indices[kernel, mode], input.nbytes, prefill.nbytes, at_end, *arguments
        header = struct.pack("<12Q", *fields, *[0] * (12 - len(fields)))
        with contextlib.suppress(BrokenPipeError):
            requests.writelines((header, input.data, prefill.data))
            requests.flush()
        reply = replies.read(1 + prefill.nbytes)
        if len(reply) <= prefill.nbytes:
            code = self._stop()
            if code == -signal.SIGSEGV:
                raise KernelFaultError("it touched memory outside its buffers, or wrote to its input")
            raise KernelFaultError(
                f"it stopped with {signal.strsignal(-code) if code < 0 else f'exit {code}'}"
            )
        if reply[0]:
            raise KernelFaultError(f"it refused a valid call: {MEANINGS[Status(reply[0])]}")
        return np.frombuffer(reply, np.uint8, offset=1)

    def _stop(self) -> int:
        process, self._process = self._process, None
        if process is None:
            return 0
        process.communicate()
        return process.returncode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        self._folder.cleanup()
