"""The files that commands write: never over an input, and whole or not at all."""

import argparse
import contextlib
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path, PosixPath

from tessrun.errors import AdmissionError, Error, located
from tessrun.files import archive

from .files import regular


class Output(PosixPath):
    """The type of a flag that names a file to write. Any other file on a command line is an input."""


def check(arguments: argparse.Namespace) -> None:
    """Refuse outputs that would replace an input, one another, or anything but a file."""
    values = [x for each in vars(arguments).values() for x in (each if isinstance(each, list) else [each])]
    outputs = [each for each in values if isinstance(each, Output)]
    if not outputs:
        return
    # Where a flag takes a word or a file, the file has an ending.
    named = (Path(x) for x in values if type(x) is PosixPath or (isinstance(x, str) and "." in x))
    sources = list(filter(os.path.exists, named))
    for folder in list(filter(Path.is_dir, sources)):
        with contextlib.suppress(AdmissionError):  # a folder that is no pack is refused where it is read
            sources += filter(Path.exists, archive.files_in(folder))
    seen = set()
    for path in outputs:
        with located(path):
            if regular(path).exists() and any(map(path.samefile, sources)):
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
    """Write every file beside its place, and only then move them all there. Each keeps its mode."""
    staged: dict[Path, tuple[Path, Path]] = {}
    try:
        for path, data in files.items():
            real = Path(os.path.realpath(path))  # a link is written through, not replaced
            temporary = real.with_name(f".tessgen-{secrets.token_hex(8)}")
            staged[path] = temporary, real
            temporary.touch(0o600 if real.exists() else 0o666, exist_ok=False)
            temporary.write_bytes(data)
            if real.exists():
                with contextlib.suppress(OSError):  # we may not be in its group
                    os.chown(temporary, -1, real.stat().st_gid)
                shutil.copymode(real, temporary)
        for path in files:
            Path.replace(*staged[path])
    except OSError as error:
        raise Error(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from None
    finally:
        for temporary, _ in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()
