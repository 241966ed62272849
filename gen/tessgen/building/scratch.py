"""The folder that a compilation works in, and the copy that is kept if it fails."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tessrun.errors import BuildError

from . import forks


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """A temporary folder. `TemporaryDirectory` would also be removed by a forked child, when that exits."""
    owner = os.getpid()
    try:
        with forks.GUARD:
            name = tempfile.mkdtemp(prefix="tessgen-")
        try:
            yield Path(name)
        finally:
            if os.getpid() == owner:
                shutil.rmtree(name, ignore_errors=True)
    except OSError as error:
        raise BuildError(f"the compiler's files cannot be written or read: {error}. Check TMPDIR.") from error


def keep(folder: Path) -> str:
    """Copy a folder whole or not at all, and return a sentence that says where its source is."""
    try:
        with forks.GUARD:
            kept = Path(tempfile.mkdtemp(prefix="tessgen-failed-"))
            try:
                shutil.copytree(folder, kept, dirs_exist_ok=True)
            except BaseException:
                shutil.rmtree(kept, ignore_errors=True)
                raise
    except OSError as error:
        return f"The source could not be kept: {error}"
    sources = sorted(kept.glob("src/*")) or [kept]
    return f"The source is kept in {sources[0] if len(sources) == 1 else kept}"
