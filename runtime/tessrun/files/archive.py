"""Read the manifest out of a model pack: an archive, an unpacked folder, or the bare file."""

import gzip
import io
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, cast

from tessrun.errors import AdmissionError, brief_repr

from . import limits

_CHUNK = 1 << 20


class _Unzipped(gzip.GzipFile):
    """Refuses the one huge read that a damaged tar header would ask for."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= limits.MANIFEST_BYTES + _CHUNK:
            raise tarfile.ReadError(f"a header claims {size} bytes")
        return super().read(size)


def is_archive(start: bytes) -> bool:
    """Whether a file that begins with these bytes is gzip or tar."""
    return start.startswith(b"\x1f\x8b") or start[257:263] in (b"ustar\0", b"ustar ")


def manifest_text(path: Path) -> str:
    """The text of a pack's one manifest."""
    with limits.reading():
        if path.is_dir():
            found = [
                file
                for pattern in ("*", "*/*")
                for file in sorted(path.glob(pattern))
                if _is_manifest(file.name)
            ]
            _check_one([str(file.relative_to(path)) for file in found])
            path = found[0]
        with path.open("rb") as file:
            return text_in(file)


def text_in(file: io.BufferedReader) -> str:
    """The manifest in an open file, which is an archive or the manifest itself."""
    start = file.peek(512)
    if not is_archive(start):
        return limits.read_text(file, limits.MANIFEST_BYTES)
    try:
        return _from_archive(cast(IO[bytes], _Unzipped(fileobj=file)) if start[0] == 0x1F else file)
    except AdmissionError:
        raise
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, ValueError, RecursionError) as error:
        raise AdmissionError(f"it is not a whole tar archive: {error}. Download or pack it again.") from None


def _from_archive(stream: IO[bytes]) -> str:
    """One pass, forward only, that keeps nothing but the manifest."""
    names, text = [], ""
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            if count > limits.ARCHIVE_MEMBERS:
                raise AdmissionError(
                    f"it holds more than {limits.ARCHIVE_MEMBERS} files, the limit. Pass the manifest itself."
                )
            if member.isfile() and _is_manifest(PurePosixPath(member.name).name):
                names.append(member.name)
                _check_one(names)
                text = limits.read_text(cast(IO[bytes], archive.extractfile(member)), limits.MANIFEST_BYTES)
    while stream.read(_CHUNK):  # gzip checks its sum only at the very end
        pass
    _check_one(names)
    return text


def _is_manifest(name: str) -> bool:
    # macOS adds a "._" twin of every file to an archive.
    return (name.lower().endswith("_mpk.json") or name.lower() == "mpk.json") and not name.startswith("._")


def _check_one(names: list[str]) -> None:
    if not names:
        raise AdmissionError(
            "it holds no manifest; a pack has one NAME_mpk.json. Pass the compiler's output."
        )
    if len(names) > 1:
        raise AdmissionError(
            f"it holds several manifests, {brief_repr(names[0])} and {brief_repr(names[1])}; a pack has one. "
            "Pass the one that you mean."
        )
