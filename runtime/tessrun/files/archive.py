"""Read the manifest out of a model pack: an archive, an unpacked folder, or the bare file."""

import codecs
import collections
import contextlib
import gzip
import io
import itertools
import json
import os
import re
import shutil
import stat
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, cast

from tessrun.errors import AdmissionError, brief_repr, located

from . import limits
from .streams import CHUNK, Metered, Unpacked, Xz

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
_ZIP_STORED_OR_DEFLATED = 0, 8


def is_pack(start: bytes, name: str) -> bool:
    """Whether a file of this name, which begins with these bytes, is meant as a pack."""
    return bool(_format(start)) or _is_json(start) or name.lower().endswith((".json", *_ENDINGS))


def manifest_text(path: Path) -> str:
    """The text of a pack's one manifest."""
    with limits.reading():
        if path.is_dir():
            return _from_folder(path)
        with path.open("rb") as file:
            return text_in(file, path.name)


def files_in(folder: Path) -> list[Path]:
    """What is read of a folder: its manifest, if it has one, and the archives that may be of the same pack.

    Only if its top two levels have no manifest is the rest searched for one.
    """
    near = sorted(itertools.chain(folder.glob("*"), folder.glob("*/*")))
    found = [file for file in near if _is_manifest(file.name) and not file.is_dir()]
    found = found or sorted(file for file in _walk(folder) if _is_manifest(file.name) and file.is_file())
    if found:
        _check_one([str(file.relative_to(folder)) for file in found[:2]])
    beside = {*folder.glob("*"), *(found[0].parent.glob("*") if found else ())}
    archives = {file for file in near if _is_named_as_pack(file.name)} | beside
    return found + sorted(file for file in archives if _is_archive(file.name) and file.is_file())


def _from_folder(folder: Path) -> str:
    texts = {}
    for file in files_in(folder):
        name = str(file.relative_to(folder))
        try:
            with located(name) if _is_archive(name) else contextlib.nullcontext():
                texts[name] = manifest_text(file)
        except AdmissionError as error:
            if _is_manifest(name) or (_is_named_as_pack(name) and not texts):
                raise
            if _is_named_as_pack(name):  # any other archive need not be a pack
                raise AdmissionError(f"{error} Or pass {brief_repr(next(iter(texts)))} itself.") from None
    return _agreed(texts)


def _agreed(texts: Mapping[str, str]) -> str:
    """The manifest that all these files hold, however each spaces it."""
    _check_one(list(texts)[:1])
    (first, text), *others = texts.items()
    for name, other in others:
        with contextlib.suppress(ValueError, RecursionError):
            if text == other or json.loads(text) == json.loads(other):
                continue
        raise AdmissionError(
            f"it holds {brief_repr(first)} and {brief_repr(name)}, whose manifests differ; a pack has one. "
            "Pass the file that you mean, or remove the other."
        )
    return text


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


def _unpacked(file: IO[bytes], kind: str, outermost: Metered | None = None) -> IO[bytes]:
    """A tar's own bytes. `outermost` is the file of the zip that it is in, if any."""
    if kind == "tar":
        return file
    packed: Any = Metered(file)
    stream: Any
    if kind == "bzip2":
        import bz2  # a Python may be built without it

        stream = bz2.BZ2File(packed)
    else:
        stream = gzip.GzipFile(fileobj=packed, mode="rb") if kind == "gzip" else Xz(packed)
    return cast(IO[bytes], Unpacked(stream, packed, outermost or packed))


def _from_tar(stream: IO[bytes]) -> str:
    """One pass, forward only, that keeps nothing but the manifest."""
    names, data, metered = [], b"", Metered(stream)
    header = limits.TAR_HEADER_BYTES, "the header of one of its files, with the name,"
    metered.allow(*header)
    with tarfile.open(fileobj=cast(IO[bytes], metered), mode="r:") as archive:
        for count, member in enumerate(iter(archive.next, None), 1):
            _check_members(count)
            if metered.total - len(data) > limits.TAR_HEADERS_BYTES:
                raise AdmissionError(
                    f"the headers of its files are larger than {limits.TAR_HEADERS_BYTES >> 20} MiB, the "
                    "limit. Pass the manifest itself."
                )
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
    """Reads the directory, the manifest and a pack's tar, and no other file."""
    import zipfile

    metered = Metered(file)
    metered.allow(limits.ZIP_DIRECTORY_BYTES, "its list of files")
    with zipfile.ZipFile(cast(IO[bytes], metered)) as archive:
        _check_members(len(archive.infolist()))
        members = [
            (member.filename.replace("\\", "/"), member)  # as some Windows tools write it
            for member in archive.infolist()
            if not stat.S_ISLNK(member.external_attr >> 16)
        ]
        manifests = [member for name, member in members if _is_manifest(name)]
        tars = [member for name, member in members if _is_named_as_pack(name)]
        if not manifests and not tars:
            tars = [member for name, member in members if _is_archive(name)]
        texts = {}
        for found, read in ((manifests, _zipped_manifest), (tars, _zipped_tar)):
            if found:
                _check_one([member.filename for member in found])
                texts[found[0].filename] = read(archive, found[0], metered)
        return _agreed(texts)


def _zipped_manifest(archive: Any, member: Any, metered: Metered) -> str:
    limits.check_size(member.file_size, limits.MANIFEST_BYTES)
    metered.allow(limits.MANIFEST_BYTES + CHUNK, "its packed manifest")
    with _opened(archive, member) as packed, io.BytesIO() as data:
        shutil.copyfileobj(packed, data, packed.MIN_READ_SIZE)
        return limits.decoded(data.getvalue())


def _zipped_tar(archive: Any, member: Any, metered: Metered) -> str:
    metered.allow(CHUNK, "the header of its archive")
    with _opened(archive, member) as packed, located(brief_repr(member.filename)):
        unpacked = Unpacked(packed, metered, metered, packed.MIN_READ_SIZE)
        file = io.BufferedReader(unpacked)
        if (kind := _format(start := file.peek(512))) == "zip":
            raise AdmissionError("it is a zip in a zip. Unpack the outer one, and pass the inner.")
        if kind is None:
            raise _no_archive(start)
        if kind != "tar":
            unpacked.free_bytes = limits.TWICE_PACKED_BYTES
        return _from_tar(_unpacked(file, kind, metered))


def _opened(archive: Any, member: Any) -> Any:
    """A zip's member. Read no more than its `MIN_READ_SIZE` at a time."""
    if member.flag_bits & 1:
        raise AdmissionError(
            f"its file {brief_repr(member.filename)} is encrypted. Unpack it with its password, and "
            "pass the folder."
        )
    try:
        packed = archive.open(member)
    except RuntimeError as error:  # a method that zipfile lacks, or that this Python was built without
        raise AdmissionError(
            f"its file {brief_repr(member.filename)} is compressed by zip's method {member.compress_type}, "
            f"which this Python cannot read: {error}. Unpack it, and pass its folder or its manifest."
        ) from None
    # zipfile expands at once all the bzip2 or LZMA that it reads, and 4 KiB can hold gigabytes.
    packed.MIN_READ_SIZE = CHUNK if member.compress_type in _ZIP_STORED_OR_DEFLATED else _ZIP_STEP
    return packed


def _is_archive(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name.endswith(_ENDINGS) and not name.startswith("._")


def _is_named_as_pack(path: str) -> bool:
    return _is_archive(path) and bool(re.search(r"(^|[_/])mpk\.[^/]*$", path.lower()))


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
            "it holds no manifest; a pack has one NAME_mpk.json. Pass the compiler's output, NAME_mpk.tar.gz."
        )
    if len(names) > 1:
        raise AdmissionError(
            f"it holds several manifests, {brief_repr(names[0])} and {brief_repr(names[1])}; a pack has one. "
            "Pass the one that you mean."
        )
