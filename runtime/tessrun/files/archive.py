"""Read the manifest out of a model pack: an archive, an unpacked folder, or the bare file."""

import codecs
import collections
import contextlib
import gzip
import io
import itertools
import os
import re
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from tessrun.errors import AdmissionError, brief_repr

from . import limits
from .streams import CHUNK, Metered, Xz

# How each format begins.
_FORMATS = {
    "gzip": rb"\x1f\x8b",
    "tar": rb"(?s).{257}ustar[\0 ]",
    "xz": rb"\xfd7zXZ\0",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zip": rb"PK(\x03\x04|\x05\x06|\x07\x08)",
}
# The endings that promise an archive. We read none of the last three.
_ENDINGS = (".tar", ".gz", ".tgz", ".xz", ".txz", ".bz2", ".tbz", ".tbz2", ".zip", ".zst", ".7z", ".rar")
_LFS_POINTER = b"version https://git-lfs"
_ZIP_STEP = 32


def is_pack(start: bytes, name: str) -> bool:
    """Whether a file of this name, which begins with these bytes, is meant as a pack."""
    return bool(_format(start)) or _is_json(start) or name.lower().endswith((".json", *_ENDINGS))


def manifest_text(path: Path) -> str:
    """The text of a pack's one manifest."""
    with limits.reading():
        if path.is_dir():
            path = manifest_in(path)
        with path.open("rb") as file:
            return text_in(file, path.name)


def manifest_in(folder: Path) -> Path:
    """A folder's one manifest. Only if its top two levels have none is the rest searched."""
    near = itertools.chain(folder.glob("*"), folder.glob("*/*"))
    found = sorted(file for file in near if _is_manifest(file.name) and not file.is_dir())
    found = found or sorted(file for file in _walk(folder) if _is_manifest(file.name) and file.is_file())
    _check_one([str(file.relative_to(folder)) for file in found[:2]])
    return found[0]


def text_in(file: io.BufferedReader, name: str) -> str:
    """The manifest in an open file, which is an archive or the manifest itself."""
    start = file.peek(512)
    kind = _format(start)
    if kind is None:
        if start.startswith(_LFS_POINTER) or (name.lower().endswith(_ENDINGS) and not _is_json(start)):
            raise _no_archive(start)
        return limits.read_text(file, limits.MANIFEST_BYTES)
    if kind in ("tar", "zip") and not file.seekable():
        raise AdmissionError(
            f"it is a {kind} archive in a pipe; that kind is read by seeking. Pass a regular file."
        )
    try:
        return _from_zip(file) if kind == "zip" else _from_tar(_unpacked(file, kind))
    except AdmissionError:
        raise
    except ImportError as error:
        raise AdmissionError(
            f"it is compressed with {kind}, which this Python cannot read: {error}. "
            "Unpack it, and pass its folder or its manifest."
        ) from None
    except Exception as error:  # tarfile, zipfile and each decompressor have errors of their own for damage
        raise AdmissionError(
            f"it is not a whole {'zip' if kind == 'zip' else 'tar'} archive: "
            f"{str(error)[:200] or 'it ends too soon'}. Download or pack it again."
        ) from None


def _format(start: bytes) -> str | None:
    return next((kind for kind, magic in _FORMATS.items() if re.match(magic, start)), None)


def _is_json(start: bytes) -> bool:
    return start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def _no_archive(start: bytes) -> AdmissionError:
    if not start:
        return AdmissionError("it is no archive, but an empty file. Download or pack it again.")
    if start.startswith(_LFS_POINTER):
        return AdmissionError("it is no archive, but a Git LFS pointer. Fetch the file with git lfs pull.")
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
        return AdmissionError(
            "it is no archive, but a web page. Download the file itself; the site may want you to log in."
        )
    return AdmissionError(
        f"it is no archive that tessgen reads: it begins {start[:16]!r}. Pass a zip, a tar (plain, gzip, xz "
        "or bzip2), or the unpacked folder."
    )


def _walk(folder: Path) -> Iterator[Path]:
    """All that is under a folder, up to the limit. As in an archive, links to folders are not followed."""
    pending, count = collections.deque([folder]), itertools.count(1)
    while pending:
        with contextlib.suppress(PermissionError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                _check_members(next(count))
                yield Path(entry)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry))


def _unpacked(file: IO[bytes], kind: str) -> IO[bytes]:
    if kind == "bzip2":
        import bz2  # a Python may be built without it

        return bz2.BZ2File(file)
    return cast(
        IO[bytes], gzip.GzipFile(fileobj=file) if kind == "gzip" else Xz(file) if kind == "xz" else file
    )


def _from_tar(stream: IO[bytes]) -> str:
    """One pass, forward only, that keeps nothing but the manifest."""
    names, data, metered = [], b"", Metered(stream)
    header = limits.TAR_HEADER_BYTES, "the header of one of its files, with the name,"
    metered.allow(*header)
    with tarfile.open(fileobj=cast(IO[bytes], metered), mode="r:") as archive:
        for count, member in enumerate(iter(archive.next, None), 1):
            _check_members(count)
            if member.isfile() and _is_manifest(member.name):
                names.append(member.name)
                _check_one(names)
                limits.check_size(member.size, limits.MANIFEST_BYTES)
                metered.allow(limits.MANIFEST_BYTES, "its manifest")
                data = cast(IO[bytes], archive.extractfile(member)).read()
            cast(Any, archive).members, archive.pax_headers = [], {}  # tarfile would keep every header
            metered.allow(*header)
    while stream.read(CHUNK):  # a compressed stream's sum is checked only at its very end
        pass
    _check_one(names)
    return limits.decoded(data)


def _from_zip(file: IO[bytes]) -> str:
    """Reads the directory and the manifest, and no other file."""
    import zipfile

    metered = Metered(file)
    metered.allow(limits.ZIP_DIRECTORY_BYTES, "its list of files")
    with zipfile.ZipFile(cast(IO[bytes], metered)) as archive, io.BytesIO() as data:
        _check_members(len(archive.infolist()))
        found = [
            member
            for member in archive.infolist()
            if _is_manifest(member.filename.replace("\\", "/"))  # as some Windows tools write it
            and not stat.S_ISLNK(member.external_attr >> 16)
        ]
        _check_one([member.filename for member in found])
        member = found[0]
        if member.flag_bits & 1:
            raise AdmissionError(
                f"its manifest {brief_repr(member.filename)} is encrypted. Unpack it with its password, and "
                "pass the folder."
            )
        limits.check_size(member.file_size, limits.MANIFEST_BYTES)
        metered.allow(limits.MANIFEST_BYTES + CHUNK, "its packed manifest")
        try:
            packed: Any = archive.open(member)
        except RuntimeError as error:  # a method that zipfile lacks, or that this Python was built without
            raise AdmissionError(
                f"its manifest is compressed by zip's method {member.compress_type}, which this Python "
                f"cannot read: {error}. Unpack it, and pass its folder or its manifest."
            ) from None
        with packed:
            # zipfile expands at once all the bzip2 or LZMA that it reads, and 4 KiB can hold gigabytes.
            packed.MIN_READ_SIZE = _ZIP_STEP
            shutil.copyfileobj(packed, data, _ZIP_STEP)
        return limits.decoded(data.getvalue())


def _is_manifest(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    # macOS adds a "._" twin of every file to an archive.
    return (name.endswith("_mpk.json") or name == "mpk.json") and not name.startswith("._")


def _check_members(count: int) -> None:
    if count > limits.ARCHIVE_MEMBERS:
        raise AdmissionError(
            f"it holds more than {limits.ARCHIVE_MEMBERS} files, the limit. Pass the manifest itself."
        )


def _check_one(names: list[str]) -> None:
    if not names:
        raise AdmissionError(
            "it holds no manifest; a pack has one NAME_mpk.json. Pass the compiler's output, and not an "
            "archive or a folder around that."
        )
    if len(names) > 1:
        raise AdmissionError(
            f"it holds several manifests, {brief_repr(names[0])} and {brief_repr(names[1])}; a pack has one. "
            "Pass the one that you mean."
        )
