"""Compile many sources as a few translation units, and link them.

An intrinsics header costs twenty times what a small kernel does, so sources share a unit. A pack's
files have been joined already.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tessgen.emitting import joining

from . import binaries, forks
from .toolchain import Compiler

FLAGS = (
    *("-x", "c"),  # g++ and clang++ would take a .c file for C++, and give its entries other names
    *("-std=c11", "-O2", "-g0", "-fPIC", "-ffp-contract=off"),
    *("-fvisibility=default", "-fno-semantic-interposition"),
)
_SOURCES_A_UNIT = 6, 48  # a second unit pays from the first count on; past the second, gcc slows down


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Write texts under `folder`, by their relative paths."""
    with forks.GUARD:  # a child could flush an open file a second time
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, "utf-8")


def compile_objects(
    compiler: Compiler, folder: Path, files: Mapping[str, str], flags: Sequence[str]
) -> list[str]:
    """Write `files` into `folder`, compile those that end in `.c`, and return the objects' names."""
    write_files(folder, files)
    sources = [path for path in files if path.endswith(".c")]
    # The count depends on the sources alone, so that a build is the same on every machine.
    fewest, most = _SOURCES_A_UNIT
    count = max(1 + (len(sources) >= fewest), -(-len(sources) // most))
    count = len(sources) if any(path.endswith(".h") for path in files) else count
    units = {}  # by the object that each becomes
    for index in range(count if sources else 0):
        members = sources[index::count]
        unit = members[0] if len(members) == 1 else f"unit{index}.c"
        if len(members) > 1:
            with forks.GUARD:
                write_files(folder, joining.join({unit: {Path(x).stem: files[x] for x in members}}))
        units[f"unit{index}.o"] = unit
    compiler.run_each([[*flags, "-c", unit, "-o", output] for output, unit in units.items()], folder)
    return list(units)


def link(compiler: Compiler, folder: Path, objects: Sequence[str]) -> bytes:
    """A shared library of the objects, checked to be for the compiler's machine."""
    # Zig would first build a C library. The process that loads ours has one already.
    # Where a package is deployed, the C++ library that g++ and clang++ add may be absent.
    inputs = ["-nostdlib", *objects] if compiler.is_zig else ["-Wl,--as-needed", *objects, "-lm"]
    compiler.run(["-shared", *inputs, "-o", "library.so"], folder)
    library = (folder / "library.so").read_bytes()
    binaries.require_machine(library, compiler)
    return library
