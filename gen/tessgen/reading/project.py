"""Read whatever a command is given as its SPEC: a TOML file, or a model pack in any of its forms."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tessgen.planning import pixel_range
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Plan, Request
from tessrun.contents.packs import PackRecord
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import manifest

from . import inputs, specfile
from .packs.boundary import Options, plan_boundary
from .packs.detector import plan_detector


@dataclass(frozen=True)
class Project:
    """The kernels of one library, by name, and the model pack that they serve, if any."""

    name: str
    requests: dict[str, Request]
    pack: PackRecord | None = None
    warnings: tuple[str, ...] = ()  # given when it is built, and whenever it is loaded
    detector: Detector | None = None

    @classmethod
    def of(cls, name: str, plans: Mapping[str, Plan]) -> "Project":
        """Each plan with the kernel that its operation gets."""
        warnings = (
            f"{kernel}: {text}" for kernel, plan in plans.items() if (text := pixel_range.warning(plan.op))
        )
        return cls(name, {kernel: Request.of(plan) for kernel, plan in plans.items()}, None, tuple(warnings))

    @property
    def plans(self) -> dict[str, Plan]:
        return {kernel: request.plan for kernel, request in self.requests.items()}

    def detector_for(self, kernel: str | None) -> Detector | None:
        """The detector, if there is one and a command is for it or for all kernels."""
        return self.detector if kernel in (None, "detect") else None

    def only(self, kernel: str | None) -> dict[str, Request]:
        """The request of one kernel, or all of them for None. A detector has none."""
        if kernel is None:
            return self.requests
        if self.detector_for(kernel):
            return {}
        if kernel not in self.requests:
            way_out = specfile.suggestion(kernel, self.requests)
            raise AdmissionError(f"there is no kernel {brief_repr(kernel)}. {way_out}")
        return {kernel: self.requests[kernel]}


def read(path: Path, name: str | None = None, options: Options | None = None) -> Project:
    """Read a spec file or a pack. `name` is the package's, by default the file's. `options` are for packs."""
    return planned(inputs.read(path, name, options), path)


def planned(source: inputs.BuildInputs, path: Path) -> Project:
    """`path` is where the inputs came from, for any refusal."""
    name, options = source.name, source.options
    with located(path):
        if source.is_pack:
            requests, pack = plan_boundary(manifest.parse(source.text), options)
            detector = plan_detector(options.detect, pack, requests) if options.detect else None
            return Project(name, requests, pack, detector=detector)
        if options != Options():
            raise AdmissionError(
                "it is a spec file, and the options given are for model packs. Drop them, and describe "
                "each kernel's input in the file."
            )
        return Project.of(name, specfile.parse(source.text))
