"""Replace a folder whole or not at all."""

import ctypes
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from tessrun.errors import BuildError


def publish(folder: Path, fill: Callable[[Path], object]) -> None:
    """Have `fill` make a folder beside `folder`, and then put that in its place."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            staged = Path(scratch, "new")
            fill(staged)
            _swap(staged, folder)
    except OSError as error:
        raise BuildError(f"{folder} cannot be written: {error}. Choose another place with -o.") from error


def _swap(staged: Path, folder: Path) -> None:
    """Put `staged` at `folder`: in one step where the system can, and else in two with a way back."""
    if not folder.exists():
        staged.rename(folder)
        return
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 and renameat2(here, bytes(staged), here, bytes(folder), exchange) == 0:
        return
    old = folder.rename(staged.with_name("old"))
    try:
        staged.rename(folder)
    except BaseException:
        shutil.move(old, folder)
        raise
