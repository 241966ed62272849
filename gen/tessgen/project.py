"""Read whatever a command is given as its SPEC."""

from dataclasses import dataclass
from pathlib import Path

from tessrun.errors import AdmissionError
from tessrun.storage import shown

from . import bundle, limits, names, specfile
from .generate import generate
from .plan import Plan


@dataclass(frozen=True)
class Project:
    """The kernels that a file asks for."""

    name: str
    plans: dict[str, Plan]

    def generate(self, target: str) -> bundle.Bundle:
        return generate(self.name, self.plans, target)

    def only(self, kernel: str | None) -> dict[str, Plan]:
        """The plan of one kernel, or all of them for None."""
        if kernel is None:
            return self.plans
        if kernel not in self.plans:
            raise AdmissionError(
                f"there is no kernel {shown(kernel)}. {specfile.suggestion(kernel, self.plans)}"
            )
        return {kernel: self.plans[kernel]}


def read(path: Path, name: str | None = None) -> Project:
    """Read a spec file. `name` is the package's, by default the file's."""
    with specfile.located(path):
        try:
            with path.open("rb") as file:
                plans = specfile.parse(limits.read_text(file, limits.SPEC_BYTES))
        except OSError as error:
            raise AdmissionError(f"it cannot be read: {error.strerror}. Check the path.") from None
    return Project(names.package_name(path, name), plans)
