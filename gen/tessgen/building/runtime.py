"""Put a copy of `tessrun` beside generated packages, so that their folder is all that a board needs."""

from pathlib import Path

import tessrun

from . import folders, unlisted

_OWN = Path(tessrun.__file__).parent


def has_copy(parent: Path) -> bool:
    return (parent / _OWN.name / unlisted.RUNTIME_NOTE).is_file()


def check_place(parent: Path) -> None:
    """Refuse to replace anything but an earlier copy."""
    _place(parent).check(_files())


def write(parent: Path) -> Path:
    """Copy the runtime's sources."""
    _place(parent).publish(_files())
    return parent / _OWN.name


def changed_file(parent: Path) -> Path | None:
    """The first file of a copy, if there is one, that is missing or is not this release's."""
    folder = parent / _OWN.name
    for name, data in _files().items() if has_copy(parent) else ():
        if not (folder / name).is_file() or (folder / name).read_bytes() != data:
            return folder / name
    return None


def _place(parent: Path) -> folders.Folder:
    return folders.Folder(parent / _OWN.name, unlisted.RUNTIME_NOTE, unlisted.of_runtime)


def _files() -> dict[str, bytes]:
    """Every package imports `package.py`, so that comes last."""
    paths = sorted([*_OWN.rglob("*.py"), _OWN / "py.typed"], key=lambda x: (x == _OWN / "package.py", x))
    return {str(path.relative_to(_OWN)): path.read_bytes() for path in paths}
