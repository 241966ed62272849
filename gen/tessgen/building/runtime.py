"""Put a copy of `tessrun` beside generated packages, so that their folder is all that a board needs."""

import os
from pathlib import Path

import tessrun
from tessrun.errors import BuildError

from . import folders, units

_OWN = Path(tessrun.__file__).parent
_MARK = "copied-by-tessgen.txt"


def check_place(parent: Path) -> None:
    """Refuse to replace anything but an earlier copy."""
    folder = parent / _OWN.name
    if os.path.lexists(folder) and (folder.is_symlink() or not (folder / _MARK).is_file()):
        raise BuildError(
            f"{folder} exists, and tessgen did not write it, so it is left alone. "
            "Move it, or choose another place with -o."
        )


def write(parent: Path) -> Path:
    """Copy the runtime's sources to a place that has been checked."""
    folder = parent / _OWN.name
    mark = {_MARK: "tessgen build --runtime replaces this folder, with everything in it.\n"}
    folders.publish(folder, lambda staged: units.write_files(staged, _texts() | mark))
    return folder


def changed_file(parent: Path) -> Path | None:
    """The first file of a copy, if there is one, that is missing or is not this release's."""
    folder = parent / _OWN.name
    for name, text in _texts().items() if (folder / _MARK).is_file() else ():
        if not (folder / name).is_file() or (folder / name).read_bytes() != text.encode():
            return folder / name
    return None


def _texts() -> dict[str, str]:
    paths = [*sorted(_OWN.rglob("*.py")), _OWN / "py.typed"]
    return {str(path.relative_to(_OWN)): path.read_text("utf-8") for path in paths}
