"""The array files that commands read, and writing results whole or not at all."""

import contextlib
import os
import re
import secrets
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError, Error, brief_repr, located
from tessrun.files import archive, limits

from . import pictures

_UNNAMED = re.compile(r"arr_(\d{1,9})")  # what NumPy calls the arrays that it is given in order


@dataclass(frozen=True, eq=False)
class FileArray:
    """One array from a file, or a raw file's bytes."""

    path: Path
    key: str | None  # its name in an .npz
    array: Array
    raw: bool
    alone: bool = True  # its file holds no other
    picture: bool = False  # decoded to RGBA

    @property
    def is_named(self) -> bool:
        return self.key is not None and not _UNNAMED.fullmatch(self.key)

    @property
    def buffer(self) -> Array | memoryview:
        """For the runtime to judge: an array with its shape, and raw bytes with none."""
        return self.array.data if self.raw else self.array


def read_arrays(path: Path) -> list[FileArray]:
    """The arrays of an `.npy` or an `.npz`, the pixels of a picture, or the bytes of any other file."""
    suffix = path.suffix.lower()
    with located(path), limits.reading(), _regular(path).open("rb") as file:
        if suffix in pictures.SUFFIXES:
            return [FileArray(path, None, pictures.decode(file), raw=False, picture=True)]
        if suffix not in (".npy", ".npz"):
            return [FileArray(path, None, np.fromfile(file, np.uint8), raw=True)]
        try:
            return (
                [FileArray(path, None, _array(file), raw=False)] if suffix == ".npy" else _members(path, file)
            )
        except Exception as error:  # NumPy, zipfile and each decompressor have errors of their own for damage
            raise AdmissionError(
                f"it is not a whole {suffix} file of numbers: {brief_repr(str(error))}. Nothing is ever "
                "unpickled; save plain arrays with NumPy, or give raw bytes the ending .bin."
            ) from None


def _members(path: Path, file: IO[bytes]) -> list[FileArray]:
    """Named arrays as they lie, and then the others by their numbers."""
    arrays = []
    with zipfile.ZipFile(file) as npz:
        for entry in npz.infolist():
            with npz.open(entry) as member:
                key, alone = entry.filename.removesuffix(".npy"), len(npz.infolist()) == 1
                arrays.append(FileArray(path, key, _array(member), raw=False, alone=alone))
    return sorted(arrays, key=lambda each: -1 if each.is_named else int(str(each.key).removeprefix("arr_")))


def _array(file: IO[bytes]) -> Array:
    array: Array = np.lib.format.read_array(file, allow_pickle=False)
    if array.dtype == np.dtype("V2"):  # how NumPy saves the BF16 of ml_dtypes
        array = array.view(np.uint16)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _regular(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise AdmissionError("it is a folder, a pipe or a device. Name a regular file.")
    return path


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path | None]) -> None:
    """Refuse outputs that would replace an input, one another, or anything but a file."""
    sources = [path for path in inputs if path and path.exists()]
    for folder in list(filter(Path.is_dir, sources)):
        with contextlib.suppress(AdmissionError):  # a folder that is no pack is refused where it is read
            sources.append(archive.manifest_in(folder))
    seen = set()
    for path in outputs:
        with located(path):
            if _regular(path).exists() and any(map(path.samefile, sources)):
                raise AdmissionError(
                    "it is also an input, and an input is never replaced. Name another file."
                )
            if not Path(real := os.path.realpath(path)).parent.is_dir():
                raise AdmissionError(
                    "it cannot be written, for its folder does not exist. Choose another place."
                )
            if real in seen:
                raise AdmissionError("it is named twice as an output. Give each result a file of its own.")
            seen.add(real)


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only then move them all there."""
    staged: dict[Path, tuple[Path, Path]] = {}
    try:
        for path, data in files.items():
            real = Path(os.path.realpath(path))  # a link is written through, not replaced
            staged[path] = real.with_name(f".tessgen-{secrets.token_hex(8)}"), real
            staged[path][0].write_bytes(data)
        for path in files:
            Path.replace(*staged[path])
    except OSError as error:
        raise Error(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from None
    finally:
        for temporary, _ in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()
