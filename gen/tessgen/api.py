"""From a plan to its source or its kernel, and from a model pack to its boundary."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

from tessrun.contents import Record
from tessrun.errors import AdmissionError, brief_repr
from tessrun.ev74 import DeviceKernel
from tessrun.kernels.frame import PixelKernel
from tessrun.kernels.head import SelectKernel
from tessrun.kernels.tensor import Kernel
from tessrun.packs.pack import Pack
from tessrun.recipe import Recipe

from . import pipeline
from .building import forks
from .planning.admission import require_plan
from .planning.detection import Detect
from .planning.operations import PixelCast, PixelQuant, SelectCast, SelectDequant
from .planning.pixels import Pixels
from .planning.plan import Plan, Request
from .reading import inputs, project
from .reading.packs.boundary import Nchw, Options
from .reading.project import Project
from .reading.recipes import files

_LIBRARY, _KERNEL = "tessgen", "kernel"


def emit(plan: Plan, target: str = "native") -> str:
    """A plan's source, for any target on any machine. On a CPU its entries begin `tessgen_kernel`."""
    require_plan(plan)
    return pipeline.source(_LIBRARY, _KERNEL, Request.of(plan), pipeline.resolve(target))


@overload
def prepare(plan: Plan[PixelQuant | PixelCast], target: str = ..., device: Any = ...) -> PixelKernel: ...  # type: ignore[overload-overlap]
@overload
def prepare(plan: Plan[SelectDequant | SelectCast], target: str = ..., device: Any = ...) -> SelectKernel: ...  # type: ignore[overload-overlap]
@overload
def prepare(plan: Plan, target: Literal["ev74"], device: Any = ...) -> DeviceKernel: ...
@overload
def prepare(plan: Plan, target: str = ..., device: Any = ...) -> Kernel: ...


def prepare(plan: Plan, target: str = "native", device: Any = None) -> Kernel:
    """Emit, compile and load a plan. What is compiled is kept in a cache on disk.

    `device` is for the target `"ev74"`, where the default is `ev74.Model()`.
    """
    require_plan(plan)
    return pipeline.load(Project.of(_LIBRARY, {_KERNEL: plan}), pipeline.resolve(target), device).kernels[
        _KERNEL
    ]


def load_pack(
    path: str | os.PathLike[str],
    target: str = "native",
    *,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    format: str | None = None,
    nchw: Nchw = False,
    pixels: Pixels | None = None,
    detect: str | Detect | None = None,
    reverse: bool = False,
    device: Any = None,
) -> Pack:
    """Read a model pack, and compile its whole boundary.

    `path` is the compiler's archive, its unpacked folder or its manifest. `recipe` is a name, a file, a
    model's folder or a `Recipe`. With one, the pack can `run` frames of the given `format`.

    With `nchw`, tensors of four or
    five axes have their channels second; pass `"inputs"` or `"outputs"` for one side only. With `pixels`,
    each input that is an image is a `uint8` frame. With `detect`, a family or a `Detect`, the pack can
    `detect`. With `reverse`, it can `decode_inputs` and `encode_outputs`.
    """
    if not isinstance(path, str | os.PathLike):
        raise AdmissionError(f"path is {brief_repr(path)}; pass the path of a model pack.")
    if not isinstance(detect, Detect | None):
        detect = Detect(detect)
    options = Options(nchw, pixels, detect, reverse)
    with forks.GUARD:
        if recipe is not None or format is not None:
            options = inputs.options_of(
                _fields(options, format) | {"recipe": None if recipe is None else files.read(recipe)}
            )
        read = project.read(Path(path), "model", options)
    if read.pack is None:
        raise AdmissionError(f"{path} is a spec file, not a model pack. Build it with tessgen build.")
    target = pipeline.resolve(target)
    library = pipeline.load(read, target, device)
    with forks.GUARD:  # on Python 3.11, a cached property takes a lock
        pack = library.pack
    pack._explainers = partial(_text_of, read, target), partial(_html_of, read, target)
    return pack


def _fields(options: Options, format: str | None) -> Record:
    """What some options and a format state."""
    if not isinstance(options.pixels, Pixels | None):
        raise AdmissionError(f"pixels is {brief_repr(options.pixels)}; pass a Pixels.")
    pixels = options.pixels.stated if options.pixels else {}
    if format is not None and pixels.setdefault("format", format) != format:
        raise AdmissionError(
            f"format is {brief_repr(format)}, and that of pixels {pixels['format']!r}. Give one."
        )
    detect = options.detect and {name: x for name, x in vars(options.detect).items() if x is not None}
    return vars(options) | {"pixels": pixels, "detect": detect}


def _text_of(it: Plan | Project, target: str) -> str:
    from .tools.explain import text

    return text.of_plan(it, target) if isinstance(it, Plan) else text.of_project(it, None, target)


def _html_of(it: Plan | Project, target: str) -> str:
    from .tools.explain import page

    return page.of_plan(it, target) if isinstance(it, Plan) else page.of_pack(it, target)


# `Plan.explain` and a plan's notebook picture need a tool, which `planning` may not import.
Plan._explainers = _text_of, _html_of
