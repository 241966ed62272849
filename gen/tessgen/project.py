"""Read whatever a command is given as its SPEC: a TOML file, or a model pack in any of its forms."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from tessrun import limits
from tessrun.errors import AdmissionError, located
from tessrun.packs import archive, manifest
from tessrun.records import Record
from tessrun.storage import shown

from . import names, specfile
from .bundle import Bundle
from .generate import generate, selecting_heads, with_pack
from .packs.boundary import Options, plan_boundary
from .plan import Plan


@dataclass(frozen=True)
class Project:
    """The kernels that a file asks for."""

    name: str
    plans: dict[str, Plan]
    pack: Record | None = None

    def generate(self, target: str) -> Bundle:
        bundle = generate(self.name, self.plans, target, selecting=selecting_heads(self.pack))
        return with_pack(bundle, self.pack) if self.pack else bundle

    def only(self, kernel: str | None) -> dict[str, Plan]:
        """The plan of one kernel, or all of them for None."""
        if kernel is None:
            return self.plans
        if kernel not in self.plans:
            way_out = specfile.suggestion(kernel, self.plans)
            raise AdmissionError(f"there is no kernel {shown(kernel)}. {way_out}")
        return {kernel: self.plans[kernel]}


def read(path: Path, name: str | None = None, options: Options | None = None) -> Project:
    """Read a spec file or a pack. `name` is the package's, by default the file's. `options` are for packs."""
    name, options = names.package_name(path, name), options or Options()
    with located(path):
        is_pack, text = _text(path)
        if is_pack:
            return Project(name, *plan_boundary(manifest.parse(text), options))
        if options != Options():
            raise AdmissionError(
                "it is a spec file, and the options given are for model packs. Drop them, and describe "
                "each kernel's input in the file."
            )
        return Project(name, specfile.parse(text))


def _text(path: Path) -> tuple[bool, str]:
    """Whether a file is a pack, going by its contents, and its manifest or its TOML."""
    with limits.reading():
        if path.is_dir():
            return True, archive.manifest_text(path)
        with path.open("rb") as file:
            start = file.peek(512)
            is_json = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
            if (
                is_json
                or archive.is_archive(start)
                or path.suffix.lower() in (".json", ".gz", ".tgz", ".tar")
            ):
                return True, archive.text_in(file)
            return False, limits.read_text(file, limits.SPEC_BYTES)
