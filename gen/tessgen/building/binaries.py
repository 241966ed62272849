"""Check a linked library by reading it, which works for any machine's and runs none of it."""

import re
import struct
from typing import NamedTuple

from tessrun.errors import BuildError

from .toolchain import OTHER, Compiler

_MACHINES = {62: "x86_64", 183: "aarch64"}  # ELF's numbers
_SHARED_LIBRARY, _DYNAMIC_SYMBOLS = 3, 11
# By the start of a little-endian file of 32 or 64 bits, the fields that are read from:
_LAYOUTS = {
    # the header (type, machine, where the sections are, how many), a section (type, offset, size, link)
    # and a symbol (name, section).
    b"\x7fELF\x01\x01": ("<16xHH12xI12xH", "<4xI8xIII12x", "<I10xH"),
    b"\x7fELF\x02\x01": ("<16xHH20xQ12xH", "<4xI16xQQI20x", "<I2xH16x"),
}


def require_machine(library: bytes, compiler: Compiler) -> None:
    """Refuse anything but a shared library for the machine that `compiler` was chosen for."""
    machine = _read(library, compiler).machine
    if machine != compiler.machine:
        raise _refusal(compiler, f"a library for {machine}, not for {compiler.machine}")


def require_entries(library: bytes, compiler: Compiler, declarations: str) -> None:
    """Refuse a library that does not export every function of the C `declarations`."""
    exported = _read(library, compiler).exported
    functions = re.findall(r"(\w+)\((?!\*)", re.sub(r"/\*.*?\*/", "", declarations, flags=re.S))
    if missing := [name for name in functions if name not in exported]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise _refusal(compiler, f"a library without the entry {missing[0]}{more}")


class Binary(NamedTuple):
    machine: str
    exported: set[str]


def _read(library: bytes, compiler: Compiler) -> Binary:
    found = read(library)
    if found is None:
        raise _refusal(compiler, "a file that is not a whole shared library for little-endian Linux")
    return found


def read(library: bytes) -> Binary | None:
    """None for anything but a whole shared library."""
    try:
        header, section, symbol = _LAYOUTS[library[:6]]
        kind, number, start, count = struct.unpack_from(header, library)
        step = struct.calcsize(section)
        sections = [struct.unpack_from(section, library, start + index * step) for index in range(count)]
        ((_, offset, size, link),) = (each for each in sections if each[0] == _DYNAMIC_SYMBOLS)
        symbols = struct.iter_unpack(symbol, library[offset : offset + size])
        starts = [sections[link][1] + name for name, defined_in in symbols if defined_in]
        exported = {library[at : library.index(0, at)].decode(errors="replace") for at in starts}
    except (LookupError, ValueError, struct.error):
        return None
    is_64_bit = library[4] == 2
    machine = _MACHINES.get(number, OTHER) if is_64_bit else OTHER
    return Binary(machine, exported) if kind == _SHARED_LIBRARY else None


def _refusal(compiler: Compiler, made: str) -> BuildError:
    return BuildError(
        f"the compiler {compiler} made {made}, so it is not used. Name a plain C compiler in CC, or unset it."
    )
