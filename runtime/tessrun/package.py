"""Open a generated package.

A package's `__init__.py` calls `open_package` and reads `kernels` and `pack` from the result.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import os
import shlex
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import cpu
from .contents import CONTENTS, EV74, FORMAT, RECIPE, Record, spec_from
from .contents.detectors import detector_from
from .contents.kernels import has_format, kind_of
from .contents.packs import pack_from
from .errors import BuildError, warn_caller
from .kernels import CLASSES
from .kernels.entries import Compiled
from .kernels.origin import Origin, imported
from .kernels.tensor import Kernel
from .packs.pack import Pack
from .recipe import Recipe

DECLARATIONS = "_declarations.py"  # of the binary, as cffi has parsed them


class PackageError(BuildError, ImportError):
    """A generated package that cannot be imported here."""


class Library:
    """The kernels of one compiled library, made from the record of its contents.

    `load_pool` gives a library with the pool of threads. `origin` says how another process can load this one.
    """

    def __init__(
        self,
        contents: Record,
        ffi: Any,
        lib: Any,
        read_file: Callable[[str], str],
        device: Any,
        load_pool: Callable[[], Any],
        origin: Origin | None,
    ) -> None:
        self.contents, self._origin = contents, origin
        self._compiled = Compiled(ffi, lib, load_pool)
        if contents["target"] == EV74:
            from .ev74.library import kernels

            self.kernels: dict[str, Kernel] = kernels(contents, ffi, lib, read_file, device)
        else:
            self.kernels = {
                name: self._kernel(name, record, read_file) for name, record in contents["kernels"].items()
            }
        for name, kernel in self.kernels.items():
            kernel._origin = origin and origin.at("kernels", name)

    def warn(self) -> None:
        """Repeat the warnings of its build. They run the user's handlers, so hold no lock."""
        for warning in self.contents["warnings"]:
            warn_caller(warning)

    @functools.cached_property
    def pack(self) -> Pack:
        """The boundary of the model pack that the library was built from."""
        record, origin = pack_from(self.contents["pack"]), self._origin and self._origin.at("pack")
        detector = detector_from(self.contents["detector"]) if "detector" in self.contents else None
        recipe = Recipe(**self.contents["recipe"]) if "recipe" in self.contents else None
        return Pack(self.contents["name"], record, self.kernels, self._compiled, origin, detector, recipe)

    def _kernel(self, name: str, record: Record, read_file: Callable[[str], str]) -> Kernel:
        specs = spec_from(record["input"]), spec_from(record["output"])
        source = functools.partial(read_file, record["source"])
        # A kernel for a pixel format has only the entries that take a scene.
        entries = self._compiled.entries(record["scene"]["entry"] if has_format(record) else record["entry"])
        kernel = CLASSES[kind_of(record)](
            name, *specs, self.contents["target"], record["route"], source, entries
        )
        kernel._attach(self._compiled, record)
        return kernel


def open_package(init_file: str, format: int) -> Library:
    """Load the package whose `__init__.py` is `init_file`, once it is known to run on this processor."""
    folder = Path(init_file).resolve().parent
    _require_format(folder, format)
    try:
        stored = (folder / CONTENTS).read_bytes()
        contents = json.loads(stored)
        _require_format(folder, contents["format"])
        built = f"{folder} was built for {contents['target']}"
        why_not = cpu.why_not_runnable(contents["machine"], contents["features"])
    except (OSError, ValueError) as error:
        raise _damaged(folder, error) from error
    except (LookupError, TypeError) as error:
        raise _damaged(folder, f"its {CONTENTS} is damaged") from error
    if why_not:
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
    except (OSError, ImportError, SyntaxError, AttributeError) as error:
        raise _damaged(folder, error) from error
    key = f"{contents['binary']} {zlib.crc32(stored)}"
    origin = Origin(key, _open_again, (str(folder), contents["name"], key))
    library = Library(contents, ffi, lib, _sources(folder, contents), None, lambda: lib, origin)
    library.warn()
    imported[key] = library
    return library


def _require_format(folder: Path, format: int) -> None:
    if format == FORMAT:
        return
    if format > FORMAT:
        way_out = "Upgrade tessgen here."
    elif (folder / RECIPE).exists():
        way_out = f"Build it again with: tessgen build {shlex.quote(str(folder))}"
    else:
        way_out = f"It has no {RECIPE} for tessgen build PACKAGE. Run the command that first built it again."
    raise PackageError(f"{folder} has package format {format}; this tessrun opens only {FORMAT}. {way_out}")


def _open_again(folder: str, name: str, key: str) -> Library:
    """For unpickling: the package in `folder`, or on a machine without that folder, the one of its name."""
    if not Path(folder, CONTENTS).exists():
        spec = importlib.util.find_spec(name)
        folder = str(Path(spec.origin).parent) if spec and spec.origin else folder
    library = open_package(f"{folder}/__init__.py", FORMAT)
    if library._origin is None or library._origin.key != key:
        raise PackageError(
            f"{folder} has been built again since this was pickled from it. Import it anew, and pickle that."
        )
    return library


def _sources(folder: Path, contents: Record) -> Callable[[str], str]:
    """Read the sources now, because a later build may replace them. A package also works without them."""
    texts: dict[str, bytes] = {}
    for path in {record["source"] for record in contents["kernels"].values()}:
        with contextlib.suppress(OSError):
            texts[path] = (folder / path).read_bytes()

    def read(path: str) -> str:
        if path not in texts:
            raise _damaged(folder, f"it had no {path} when it was imported")
        return texts[path].decode()

    return read


def _damaged(folder: Path, cause: object) -> PackageError:
    return PackageError(f"{folder} cannot be loaded: {cause}. Copy the whole folder, or build it again.")


def _load(folder: Path, contents: Record) -> tuple[Any, Any]:
    """The binary is never unloaded, because the workers of its pool outlive the package."""
    spec = importlib.util.spec_from_file_location("_declarations", folder / DECLARATIONS)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    binary = _whole(folder / contents["binary"])
    return module.ffi, module.ffi.dlopen(str(binary), os.RTLD_NOW | os.RTLD_NODELETE)


def _whole(binary: Path) -> Path:
    """Refuse an ELF file that ends before its section table does. Loading it would crash the process."""
    with binary.open("rb") as file:
        header = file.read(64)
    table, size, count = (int.from_bytes(header[a:b], "little") for a, b in ((40, 48), (58, 60), (60, 62)))
    is_elf = header.startswith(b"\x7fELF\x02")
    if len(header) < 64 or (is_elf and binary.stat().st_size < table + size * count):
        raise OSError(f"{binary.name} is cut short")
    return binary
