"""Read whatever a command is given as its SPEC: a TOML file, or a model pack in any of its forms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tessgen.planning import pixel_range
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Plan, Request, image_sizes
from tessrun.contents.packs import PackRecord
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import manifest
from tessrun.recipe import Recipe

from . import inputs, specfile
from .packs.boundary import Options, plan_boundary
from .packs.detector import plan_detector
from .recipes import settling


@dataclass(frozen=True)
class Project:
    """The kernels of one library, by name, and the model pack that they serve, if any."""

    name: str
    requests: dict[str, Request]
    pack: PackRecord | None = None
    warnings: tuple[str, ...] = ()  # given when it is built, and whenever it is loaded
    detector: Detector | None = None
    recipe: Recipe | None = None  # as it was understood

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
            return (_with_recipe if options.recipe else _of_pack)(name, manifest.parse(source.text), options)
        if options != Options():
            raise AdmissionError(
                "it is a spec file, and the options given are for model packs. Drop them, and describe "
                "each kernel's input in the file."
            )
        return Project.of(name, specfile.parse(source.text))


def _of_pack(name: str, read: manifest.Manifest, options: Options) -> Project:
    requests, pack = plan_boundary(read, options)
    detector = plan_detector(options.detect, pack, requests) if options.detect else None
    return Project(name, requests, pack, detector=detector)


def _with_recipe(name: str, read: manifest.Manifest, options: Options) -> Project:
    """The heads come first, for they say whose detector it is, and so how its pictures are resized."""
    assert options.recipe and options.pixels
    options = replace(options, detect=settling.detect_of(options.recipe))
    plain = _of_pack(name, read, replace(options, pixels=None, nchw=False, reverse=False))
    assert plain.pack and options.recipe and options.pixels
    recipe = settling.with_input(
        options.recipe, plain.detector, settling.image_size(plain.pack, plain.requests)
    )
    channels = plain.pack.stages[0].inputs[min(image_sizes(plain.pack, plain.requests))].shape[-1]
    pixels = settling.pixels_of(recipe, options.pixels.format, channels, plain.detector)
    requests, pack = plan_boundary(read, replace(options, pixels=pixels))
    recipe = settling.understood(recipe, pack, requests, plain.detector)
    return Project(name, requests, pack, detector=plain.detector, recipe=recipe)
