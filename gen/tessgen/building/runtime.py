"""Put a copy of `tessrun` beside generated packages, so that their folder is all that a board needs."""

import contextlib
import os
from pathlib import Path

import tessrun
from tessrun.errors import BuildError

from . import folders, units

_OWN = Path(tessrun.__file__).parent


def check_place(parent: Path) -> None:
    """Refuse to replace anything but an earlier copy, which is known by its first line."""
    folder = parent / _OWN.name
    if not os.path.lexists(folder):
        return
    with contextlib.suppress(OSError):
        first, ours = ((each / "__init__.py").read_bytes().splitlines()[:1] for each in (folder, _OWN))
        if first == ours and not folder.is_symlink() and not folder.samefile(_OWN):
            return
    raise BuildError(
        f"{folder} exists, and is not a copy of the runtime, so it is left alone. "
        "Move it, or choose another place with -o."
    )


def write(parent: Path) -> Path:
    """Copy the runtime's sources to a place that has been checked."""
    folder, paths = parent / _OWN.name, [*_OWN.rglob("*.py"), _OWN / "py.typed"]
    texts = {str(path.relative_to(_OWN)): path.read_text("utf-8") for path in paths}
    folders.publish(folder, lambda staged: units.write_files(staged, texts))
    return folder
