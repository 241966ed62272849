"""Run CPU kernels in a process of their own: between guard pages, and under qemu if need be."""

from __future__ import annotations

import contextlib
import signal
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tessgen.building import binaries, toolchain, units
from tessgen.emitting.bundle import Bundle
from tessgen.emitting.environment import render
from tessrun import cpu
from tessrun.arrays.views import Array
from tessrun.errors import Error
from tessrun.status import Status

PACK = "/"  # in place of a kernel's name, stands for the package's in the symbol of a pack's entries
_MOST_PARAMETERS = 16
_NULL = 2**64 - 1  # the word for a null pointer


class KernelFaultError(Error):
    """A kernel crashed, or refused a call that it should have taken."""


class Linked(NamedTuple):
    """A struct's bytes, and the arrays that its pointers lead to, by each pointer's offset."""

    array: Array
    links: dict[int, Array | Linked]


def _sent(value: Array | Linked) -> Iterator[bytes | memoryview]:
    array, links = value if isinstance(value, Linked) else (value, {})
    yield from (array.data, struct.pack("<Q", len(links)))
    for offset, linked in links.items():
        yield struct.pack("<2Q", offset, _word(linked))
        yield from _sent(linked)


def _word(value: Array | Linked | int) -> int:
    return (
        value.array.nbytes
        if isinstance(value, Linked)
        else value.nbytes
        if isinstance(value, np.ndarray)
        else value
    )


def build_program(
    bundle: Bundle,
    main: str,
    folder: Path,
    flags: Sequence[str] = units.FLAGS,
    compiler: toolchain.Compiler | None = None,
) -> list[str]:
    """Link a bundle with the C text `main` in `folder`, and return the command that runs the program."""
    target = bundle.platform
    quick = () if compiler else target.header_flags  # a compiler of the caller's gets only the caller's flags
    prefix, compiler = toolchain.emulator(target), compiler or toolchain.find(target.machine)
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


def link_program(bundle: Bundle, main: str, folder: Path, library: bytes) -> list[str]:
    """The same with a shared library that was built from the bundle earlier."""
    compiler, prefix = toolchain.find(bundle.platform.machine), toolchain.emulator(bundle.platform)
    found = binaries.read(library)
    if found is None or found.machine != compiler.machine:
        raise Error(
            f"its binary is not a whole library for {compiler.machine}. Verify it on its own machine."
        )
    # The pool needs libm. A library from Zig does not say so, and Zig links only what the program names.
    (folder / "main.c").write_text(f"{main}#include <fenv.h>\nint (*uses_libm)(fenv_t *) = fegetenv;\n")
    (folder / "libbuilt.so").write_bytes(library)
    compiler.run([*units.FLAGS, "-c", "main.c", "-o", "main.o"], folder)
    compiler.run(["main.o", "./libbuilt.so", "-pthread", "-lm", "-o", "program"], folder)
    is_foreign = compiler.machine != cpu.machine()
    return [*prefix, *(["-L", toolchain.root_of(compiler)] if is_foreign else []), str(folder / "program")]


class Runner:
    """The kernels of a bundle, in a program that serves calls. Use it in `with`.

    They are compiled with `flags`, unless they come in a `library`.
    """

    def __init__(
        self,
        bundle: Bundle,
        flags: Sequence[str] = units.FLAGS,
        compiler: toolchain.Compiler | None = None,
        library: bytes | None = None,
    ) -> None:
        families = [(kernel, *each) for kernel, own in bundle.entries.items() for each in own]
        families += [
            (symbol.replace(bundle.name, PACK, 1), symbol, each)
            for symbol, each in bundle.pack_entries.items()
        ]
        calls = {(key, x.suffix): (symbol, x) for key, symbol, family in families for x in family.entries}
        self._calls = {key: (index, entry) for index, (key, (_, entry)) in enumerate(calls.items())}
        self.contents, self.records = bundle.contents, bundle.contents["kernels"]
        self._folder = tempfile.TemporaryDirectory(prefix="tessgen-")
        self._process: subprocess.Popen[bytes] | None = None
        main = render(
            "tools/verify/runner.c.j2",
            declarations=bundle.declarations,
            calls=calls.values(),
            most=_MOST_PARAMETERS,
        )
        folder = Path(self._folder.name)
        self._command = (
            build_program(bundle, main, folder, flags, compiler)
            if library is None
            else link_program(bundle, main, folder, library)
        )
        self.where = "emulated by qemu" if len(self._command) > 1 else "native"

    def has(self, kernel: str, suffix: str) -> bool:
        return (kernel, suffix) in self._calls

    def run(
        self, kernel: str, input: Array, prefill: Array, at_end: bool = True, part: int = 0, parts: int = 1
    ) -> Array:
        """The output's bytes after one call of a tensor's entry."""
        (output,) = self.call(
            kernel, "_part", at_end, input, input.nbytes, prefill, prefill.nbytes, part, parts
        )
        return output

    def call(
        self,
        kernel: str,
        suffix: str,
        at_end: bool,
        *arguments: Array | Linked | int,
        status: Status = Status.OK,
    ) -> list[Array]:
        """Call any entry, expect `status`, and return what each array that it may write then holds.

        A pointer is given as a contiguous array or as 0, and a number as its bits. Every array ends, or else
        begins, at an unmapped page.
        """
        if self._process is None:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self._folder.name
            )
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        index, entry = self._calls[kernel, suffix]
        given = list(zip(entry.parameters, arguments, strict=True))
        arrays = [(parameter, value) for parameter, value in given if not isinstance(value, int | np.integer)]
        written = [
            np.asarray(each)
            for parameter, array in arrays
            for each in (array.links.values() if isinstance(array, Linked) else [array])
            if parameter.is_written or parameter.holds_targets
        ]
        words = [
            _NULL if each.is_pointer and isinstance(value, int) else _word(value) for each, value in given
        ]
        words += [0] * (_MOST_PARAMETERS - len(words))
        with contextlib.suppress(BrokenPipeError):
            requests.write(struct.pack(f"<{2 + len(words)}Q", index, at_end, *words))
            requests.writelines(part for _, array in arrays for part in _sent(array))
            requests.flush()
        starts = np.cumsum([1, *(array.nbytes for array in written)]).tolist()
        reply = replies.read(starts[-1])
        if len(reply) < starts[-1]:
            code = self._stop()
            if code == -signal.SIGSEGV:
                raise KernelFaultError("it touched memory outside its buffers, or wrote to its input")
            raise KernelFaultError(
                f"it stopped with {signal.strsignal(-code) if code < 0 else f'exit {code}'}"
            )
        if reply[0] != status:
            raise KernelFaultError(f"it answered {Status(reply[0]).name}, not {status.name}")
        return [
            np.frombuffer(reply, array.dtype, array.size, at)
            for array, at in zip(written, starts, strict=False)
        ]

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
