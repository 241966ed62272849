"""All that a project is planned from. A package keeps it, so that it can be verified on its own."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tessgen.emitting import names
from tessgen.planning.detection import Detect
from tessgen.planning.pixels import Pixels
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import archive, limits

from .packs.boundary import Options

FILE = "recipe.json"


@dataclass(frozen=True)
class Recipe:
    name: str  # the package's
    is_pack: bool
    text: str  # the manifest, or the TOML
    options: Options

    def as_files(self) -> dict[str, str]:
        return {FILE: json.dumps(asdict(self), indent=1, default=lambda number: number.item()) + "\n"}


def read(path: Path, name: str | None = None, options: Options | None = None) -> Recipe:
    """From a spec file or a pack, which are told apart by their contents."""
    name = names.package_name(path, name)
    with located(path), limits.reading():
        return Recipe(name, *_text(path), options or Options())


def _text(path: Path) -> tuple[bool, str]:
    if path.is_dir():
        return True, archive.manifest_text(path)
    with path.open("rb") as file:
        if archive.is_pack(file.peek(512), path.name):
            return True, archive.text_in(file, path.name)
        return False, limits.read_text(file, limits.SPEC_BYTES)


def of_package(folder: Path) -> Recipe:
    """The one that a built package keeps."""
    try:
        stored = json.loads((folder / FILE).read_bytes())
        given = stored["options"]
        pixels, detect = (
            given["pixels"] and Pixels(**given["pixels"]),
            given["detect"] and Detect(**given["detect"]),
        )
        options = Options(given["nchw"], pixels, detect, given["reverse"])
        name = names.package_name(folder, str(stored["name"]))
        return Recipe(name, stored["is_pack"], str(stored["text"]), options)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise AdmissionError(
            f"{folder} has no whole {FILE}: {brief_repr(str(error))}. Packages of tessgen 0.1.0 have none. "
            "Build it again."
        ) from None
