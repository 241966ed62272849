"""Keep our files in a folder up to date, and leave all else in it alone.

A list in the folder says which files are ours, with their digests. The folder itself is never replaced.
"""

import contextlib
import fcntl
import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tessrun.contents import CONTENTS
from tessrun.errors import BuildError

from .unlisted import is_marked

_STAGING = ".tessgen-staging"
_LAST_LINE = "# tessgen build replaces the files above, and no others.\n"
_Listed = set[tuple[str, str]]  # a path, and a digest of what we wrote there


@dataclass(frozen=True)
class Folder:
    path: Path
    list_name: str
    unlisted: Callable[[Path], Iterable[str]]  # finds our files where the list is missing or damaged

    def check(self, files: Mapping[str, bytes]) -> None:
        """Refuse a folder that is wholly someone else's, or has their file in the way of one of these."""
        with self._locked(make=False):
            self._admit(files)

    def publish(self, files: Mapping[str, bytes]) -> None:
        """Write the files that differ, in their order, and remove our earlier ones."""
        staging, is_new = self.path / _STAGING, not os.path.lexists(self.path)
        with self._locked(make=True):
            earlier = self._admit(files)
            try:
                shutil.rmtree(staging, ignore_errors=True)  # that of a build which was killed
                staging.mkdir()
                self._update(files, earlier, staging)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                if is_new:
                    _remove_if_empty(self.path)

    def changed(self) -> list[str]:
        """Our files that are missing, or are not as we wrote them. Without a whole list, the list."""
        listed = self._listed()
        if listed is None:
            return [self.list_name]
        found = ((name, digest, self._read(name)) for name, digest in sorted(listed))
        return [name for name, digest, data in found if data is None or _digest(data) != digest]

    def _listed(self) -> _Listed | None:
        text = (self._read(self.list_name) or b"").decode(errors="replace")
        lines = re.findall(r"^(\w{64})  ([\w./-]+)$", text, re.M)
        return {(name, digest) for digest, name in lines} if text.endswith(_LAST_LINE) else None

    @contextlib.contextmanager
    def _locked(self, make: bool) -> Iterator[None]:
        """Builds take turns. The lock ends with its process."""
        try:
            if os.path.lexists(self.path) and (self.path.is_symlink() or not self.path.is_dir()):
                raise _not_ours(self.path)
            if make:
                self.path.mkdir(parents=True, exist_ok=True)
            with contextlib.ExitStack() as stack:
                if self.path.exists():
                    stack.callback(os.close, handle := os.open(self.path, os.O_RDONLY))
                    with contextlib.suppress(OSError):  # NFS cannot lock a folder
                        fcntl.flock(handle, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise BuildError(
                f"{self.path} cannot be written: {error}. Choose another place with -o."
            ) from error

    def _admit(self, files: Mapping[str, bytes]) -> _Listed:
        """What we wrote here before."""
        if not self.path.exists():
            return set()
        earlier = self._listed()
        if earlier is None:
            marked = (name for name in files if is_marked(self._read(name) or b""))
            found = {name: self._read(name) for name in (*self.unlisted(self.path), *marked)}
            earlier = {(name, _digest(data)) for name, data in found.items() if data is not None}
            if not earlier and any(each.name != _STAGING for each in self.path.iterdir()):
                raise _not_ours(self.path)
        names = {name for name, _ in earlier} | {self.list_name}
        for name, new in {**files, self.list_name: b""}.items():
            for parent in (self.path / each for each in Path(name).parents):
                if os.path.lexists(parent) and (parent.is_symlink() or not parent.is_dir()):
                    raise _not_ours(parent)
            if os.path.lexists(self.path / name) and (old := self._read(name)) != new:
                is_rewritten = old and is_marked(new) and not is_marked(old)
                if old is None or name not in names or is_rewritten:
                    raise _not_ours(self.path / name)
        return earlier

    def _update(self, files: Mapping[str, bytes], earlier: _Listed, staging: Path) -> None:
        """All old files leave before any new one comes, so even a killed build never mixes two builds."""
        changed = [name for name, data in files.items() if self._read(name) != data]
        stale = [
            name
            for name, digest in sorted(earlier)
            if name not in files and (old := self._read(name)) is not None and _digest(old) == digest
        ]
        if changed or stale:  # the last file is away for as long as any other is
            changed = list(dict.fromkeys([*changed, *list(files)[-1:]]))
        leaving = [name for name in (*reversed(changed), *stale) if (self.path / name).exists()]
        moves = [
            (self.path / name, self._refuge(name, earlier) or staging / f"old-{at}")
            for at, name in enumerate(leaving)
        ]
        for at, name in enumerate(changed):
            moves.append((staged := staging / f"new-{at}", self.path / name))
            staged.write_bytes(files[name])
            if name in leaving:
                shutil.copymode(self.path / name, staged)
        now = {(name, _digest(data)) for name, data in files.items()}
        self._write_list(earlier | now, staging)
        begun = []
        try:
            for source, destination in moves:
                destination.parent.mkdir(parents=True, exist_ok=True)
                begun.append((source, destination))
                source.rename(destination)
        except BaseException:
            for source, destination in reversed(begun):
                if not source.exists():
                    destination.rename(source)
            self._write_list(earlier, staging)
            raise
        for name in dict.fromkeys((*changed, *stale)):
            self._tidy(name)
        self._write_list(now, staging)

    def _refuge(self, name: str, earlier: _Listed) -> Path | None:
        """Where a file of ours is kept, if someone has changed it since we wrote it."""
        if (name, _digest(self._read(name) or b"")) in earlier or name.endswith((CONTENTS, ".so")):
            return None
        paths = (self.path / f"{name}.edited{count or ''}" for count in itertools.count())
        return next(path for path in paths if not os.path.lexists(path))

    def _tidy(self, name: str) -> None:
        """Remove a module's bytecode, which Python dates only to the second, and folders that we emptied."""
        path = self.path / name
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc") if path.suffix == ".py" else ():
            compiled.unlink()
            _remove_if_empty(compiled.parent)
        for parent in Path(name).parents[:-1]:
            _remove_if_empty(self.path / parent)

    def _write_list(self, listed: _Listed, staging: Path) -> None:
        lines = (f"{digest}  {name}\n" for name, digest in sorted(listed))
        (staging / "list").write_text("".join(lines) + _LAST_LINE, "utf-8")
        (staging / "list").replace(self.path / self.list_name)

    def _read(self, name: str) -> bytes | None:
        """None for anything but a regular file inside the folder, with no link on the way."""
        root = self.path.resolve()
        path = root / name
        is_inside = path.is_relative_to(root) and os.path.realpath(path) == str(path)
        return path.read_bytes() if is_inside and path.is_file() else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _not_ours(path: Path) -> BuildError:
    return BuildError(
        f"{path} exists, and tessgen did not write it, so it is left alone. "
        "Move it, or choose another place with -o or --name."
    )
