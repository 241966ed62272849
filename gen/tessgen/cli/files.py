"""The array files that commands read. A file's shape is known before its contents are read."""

import contextlib
import functools
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import limits
from tessrun.files.streams import Metered

from . import pictures

_HEADER_BYTES = 64 << 10
_UNNAMED = re.compile(r"arr_(\d{1,9})")  # what NumPy calls the arrays that it is given in order


@dataclass(frozen=True, eq=False)
class FileArray:
    """One array from a file, or a raw file's bytes."""

    path: Path
    key: str | None  # its name in an .npz
    outline: Array  # with its dtype and shape, for checks that need not read it
    read: Callable[[], Array]
    raw: bool
    alone: bool = True  # its file holds no other
    picture: bool = False  # decoded to RGBA

    @functools.cached_property
    def array(self) -> Array:
        return self.read()

    @property
    def is_named(self) -> bool:
        return self.key is not None and not _UNNAMED.fullmatch(self.key)

    @property
    def buffer(self) -> Array | memoryview:
        """For the runtime to judge: an array with its shape, and raw bytes with none."""
        return self.array.data if self.raw else self.array


def read_arrays(path: Path, among_others: bool = False) -> list[FileArray]:
    """The arrays of an `.npy` or an `.npz`, the pixels of a picture, or the bytes of any other file.

    With `among_others`, an `.npz` may hold anything else too, as long as nobody reads it.
    """
    suffix, read = path.suffix.lower(), functools.partial(_contents, path)
    with _opened(path) as file:
        if suffix in pictures.SUFFIXES:
            pixels = pictures.decode(file)
            return [FileArray(path, None, pixels, lambda: pixels, raw=False, picture=True)]
        if suffix == ".npy":
            return [FileArray(path, None, _outline(file), read, raw=False)]
        if suffix != ".npz":
            return [FileArray(path, None, np.broadcast_to(np.uint8(0), path.stat().st_size), read, raw=True)]
        arrays = []
        with zipfile.ZipFile(file) as npz:
            for entry in (x for x in npz.infolist() if x.filename.endswith(".npy") or not among_others):
                with npz.open(entry) as member:
                    key, alone = entry.filename.removesuffix(".npy"), len(npz.infolist()) == 1
                    own = functools.partial(read, entry)
                    outline = _outline(member, among_others)
                    arrays.append(FileArray(path, key, outline, own, raw=False, alone=alone))
    # Named arrays as they lie, and then the others by their numbers.
    return sorted(arrays, key=lambda each: -1 if each.is_named else int(str(each.key).removeprefix("arr_")))


def regular(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise AdmissionError("it is a folder, a pipe or a device. Name a regular file.")
    return path


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with located(path), limits.reading(), regular(path).open("rb") as file:
        try:
            yield file
        except Exception as error:  # NumPy, zipfile and each decompressor have errors of their own for damage
            if (suffix := path.suffix.lower()) not in (".npy", ".npz"):
                raise
            raise AdmissionError(
                f"it is not a whole {suffix} file of numbers: {brief_repr(str(error))}. Nothing is ever "
                "unpickled; save plain arrays with NumPy, or give raw bytes the ending .bin."
            ) from None


def _outline(file: IO[bytes], of_any_type: bool = False) -> Array:
    header: Any = Metered(file)
    header.allow(_HEADER_BYTES, "its header")
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(header) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(header)
    if dtype.kind not in "biufc" and dtype != np.dtype("V2"):
        if not of_any_type:
            raise ValueError(f"it holds {dtype}")
        dtype = np.dtype(object)
    return np.broadcast_to(_native(np.zeros((), dtype)), shape)


def _contents(path: Path, entry: zipfile.ZipInfo | None = None) -> Array:
    with _opened(path) as file:
        if entry:
            with zipfile.ZipFile(file) as npz, npz.open(entry) as member:
                return _native(np.lib.format.read_array(member, allow_pickle=False))
        if path.suffix.lower() == ".npy":
            return _native(np.lib.format.read_array(file, allow_pickle=False))
        return np.fromfile(file, np.uint8)


def _native(array: Array) -> Array:
    if array.dtype == np.dtype("V2"):  # how NumPy saves the BF16 of ml_dtypes
        array = array.view(np.uint16)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")
