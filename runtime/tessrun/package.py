"""Open a generated package.

A package's `__init__.py` calls `open_package` and reads `kernels` and `pack` from the result. That, and the
contents file, is all that deployed packages ask of this library, so it stays as it is.
"""

from __future__ import annotations

import functools
import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import cpu
from .contents import CONTENTS, EV74, FORMAT, Record, spec_from
from .contents.kernels import kind_of
from .contents.packs import pack_from
from .errors import BuildError
from .kernels import CLASSES
from .kernels.entries import Entries
from .kernels.tensor import Kernel
from .packs.pack import Pack


class PackageError(BuildError, ImportError):
    """A generated package that cannot be imported here."""


class Library:
    """The kernels of one compiled library, made from the record of its contents."""

    def __init__(
        self, contents: Record, ffi: Any, lib: Any, read_file: Callable[[str], str], device: Any = None
    ) -> None:
        self.contents, self.ffi, self.lib, self._read_file = contents, ffi, lib, read_file
        if contents["target"] == EV74:
            from .ev74.library import kernels

            self.kernels: dict[str, Kernel] = kernels(contents, ffi, lib, read_file, device)
        else:
            self.kernels = {name: self._kernel(name, record) for name, record in contents["kernels"].items()}

    @functools.cached_property
    def pack(self) -> Pack:
        """The boundary of the model pack that the library was built from."""
        return Pack(pack_from(self.contents["pack"]), self.kernels, self.lib)

    def _kernel(self, name: str, record: Record) -> Kernel:
        specs = spec_from(record["input"]), spec_from(record["output"])
        source = functools.partial(self._read_file, record["source"])
        entries = Entries.of(self.lib, record["entry"])
        kind = CLASSES[kind_of(record)]
        kernel = kind(name, *specs, self.contents["target"], record["route"], source, entries)
        kernel._attach(self.ffi, self.lib, record)
        return kernel


def open_package(init_file: str, format: int) -> Library:
    """Load the package whose `__init__.py` is `init_file`, once it is known to run on this processor."""
    folder = Path(init_file).resolve().parent
    if format > FORMAT:
        raise PackageError(
            f"{folder} has package format {format}; this tessrun reads up to {FORMAT}. Upgrade tessgen here."
        )
    try:
        contents = json.loads((folder / CONTENTS).read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(folder, error) from error
    built = f"{folder} was built for {contents['target']}"
    if why_not := cpu.why_not_runnable(contents["machine"], contents["features"]):
        raise PackageError(
            f"{built}, and cannot run here: {why_not}. Copy it to the machine that it is for, "
            "or run tessgen build again with --target native."
        )
    if contents["binary"] is None:
        raise PackageError(
            f"{built} without a compiler, and holds only sources. Install one and build again."
        )
    try:
        ffi, lib = _load(folder, contents)
    except (OSError, ImportError) as error:
        raise _damaged(folder, error) from error
    return Library(contents, ffi, lib, lambda path: (folder / path).read_text("utf-8"))


def _damaged(folder: Path, cause: object) -> PackageError:
    return PackageError(f"{folder} cannot be loaded: {cause}. Copy the whole folder, or build it again.")


def _load(folder: Path, contents: Record) -> tuple[Any, Any]:
    binary = folder / contents["binary"]
    if _cut_short(binary):
        raise OSError(f"{binary.name} is cut short")  # loading it would crash the process
    if contents["declarations"] is None:
        extension = _module(binary)
        return extension.ffi, extension.lib
    ffi = _module(folder / contents["declarations"]).ffi
    return ffi, ffi.dlopen(str(binary))


def _cut_short(binary: Path) -> bool:
    """Whether an ELF file ends before its section table does."""
    with binary.open("rb") as file:
        header = file.read(64)
    table, size, count = (int.from_bytes(header[a:b], "little") for a, b in ((40, 48), (58, 60), (60, 62)))
    is_elf = header.startswith(b"\x7fELF\x02")
    return len(header) < 64 or (is_elf and binary.stat().st_size < table + size * count)


def _module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.name.partition(".")[0], path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
