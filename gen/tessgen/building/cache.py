"""Keep compiled libraries on disk, by key.

There is no lock. An entry is written under a temporary name and published by rename, and it ends with a
digest of its key and contents, so a reader gets a whole entry or a miss. The cache is only ever an aid:
where it cannot be read, written or trusted, every look-up misses.
"""

import contextlib
import hashlib
import os
import re
import stat
import tempfile
import time
from pathlib import Path

DEFAULT_LIMIT_MB = 256
_DIGEST_BYTES = 32
_OURS = re.compile(r"[0-9a-f]{64}\.so|tmp\w+\.so")
_ABANDONED_AFTER = 3600  # seconds


def folder() -> Path:
    """Where the entries are: a folder for this user under `TESSGEN_CACHE`, or under the usual place."""
    chosen = os.environ.get("TESSGEN_CACHE")
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tessgen")  # noqa: PTH111
    return (Path(chosen) if chosen else usual).absolute() / f"user-{os.geteuid()}"


def limit_bytes() -> int:
    """The size cap, from `TESSGEN_CACHE_MB`."""
    chosen = os.environ.get("TESSGEN_CACHE_MB", "")
    return (int(chosen) if chosen.isascii() and chosen.isdigit() else DEFAULT_LIMIT_MB) << 20


def why_not_usable() -> str | None:
    """Make the folder if need be, and say why it cannot be used, if it cannot."""
    private = folder()
    try:
        private.parent.mkdir(0o700, parents=True, exist_ok=True)
        private.mkdir(0o700, exist_ok=True)
        own, parent = private.lstat(), private.parent.stat()
    except OSError as error:
        return str(error)
    if not stat.S_ISDIR(own.st_mode) or own.st_uid != os.geteuid() or own.st_mode & 0o077:
        return f"{private} is not a folder private to this user"
    if parent.st_mode & stat.S_IWOTH and not parent.st_mode & stat.S_ISVTX:
        return f"any user could replace what is in {private.parent}"
    return None


def key_of(*parts: object) -> str:
    """A key for everything that a library depends on."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def get(key: str) -> bytes | None:
    """The library stored under `key`, if it is there and whole."""
    if why_not_usable():
        return None
    path = folder() / f"{key}.so"
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    library = entry[:-_DIGEST_BYTES]
    return library if entry[-_DIGEST_BYTES:] == _digest(key, library) else None


def put(key: str, library: bytes) -> None:
    """Store a library, if the disk allows."""
    if why_not_usable():
        return
    with contextlib.suppress(OSError):
        handle, name = tempfile.mkstemp(".so", dir=folder())
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(library + _digest(key, library))
            Path(name).replace(folder() / f"{key}.so")
        finally:
            Path(name).unlink(missing_ok=True)
        trim(limit_bytes())


def entries() -> list[tuple[Path, os.stat_result]]:
    """The files that we wrote, most recently used first."""
    found = []
    for path in folder().glob("*.so"):
        with contextlib.suppress(OSError):  # another process may just have removed it
            if _OURS.fullmatch(path.name) and stat.S_ISREG((status := path.lstat()).st_mode):
                found.append((path, status))
    return sorted(found, key=lambda entry: entry[1].st_mtime_ns, reverse=True)


def trim(limit: int) -> int:
    """Remove the oldest entries beyond `limit` bytes, and what killed processes left. Returns how many."""
    total = removed = 0
    for path, status in entries():
        temporary = path.name.startswith("tmp")
        total += 0 if temporary else max(status.st_size, 1)
        if time.time() - status.st_mtime > _ABANDONED_AFTER if temporary else total > limit:
            path.unlink(missing_ok=True)
            removed += 1
    return removed


def _digest(key: str, library: bytes) -> bytes:
    return hashlib.sha256(key.encode() + library).digest()
