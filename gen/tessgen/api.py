"""From a plan to its source or its kernel, and from a model pack to its boundary."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

from tessrun.errors import AdmissionError, brief_repr
from tessrun.ev74 import DeviceKernel
from tessrun.kernels.frame import PixelKernel
from tessrun.kernels.head import SelectKernel
from tessrun.kernels.tensor import Kernel
from tessrun.packs.pack import Pack

from . import pipeline
from .building import forks
from .planning.admission import require_plan
from .planning.detection import Detect
from .planning.operations import PixelCast, PixelQuant, SelectCast, SelectDequant
from .planning.pixels import Pixels
from .planning.plan import Plan, Request
from .reading import project
from .reading.packs.boundary import Nchw, Options
from .reading.project import Project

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
    nchw: Nchw = False,
    pixels: Pixels | None = None,
    detect: str | Detect | None = None,
    reverse: bool = False,
    device: Any = None,
) -> Pack:
    """Read a model pack, and compile its whole boundary.

    `path` is the compiler's archive, its unpacked folder or its manifest. With `nchw`, tensors of four or
    five axes have their channels second; pass `"inputs"` or `"outputs"` for one side only. With `pixels`,
    each input that is an image is a `uint8` frame. With `detect`, a family or a `Detect`, the pack can
    `detect`. With `reverse`, it can `decode_inputs` and `encode_outputs`.
    """
    if not isinstance(path, str | os.PathLike):
        raise AdmissionError(f"path is {brief_repr(path)}; pass the path of a model pack.")
    if not isinstance(detect, Detect | None):
        detect = Detect(detect)
    with forks.GUARD:
        read = project.read(Path(path), "model", Options(nchw, pixels, detect, reverse))
    if read.pack is None:
        raise AdmissionError(f"{path} is a spec file, not a model pack. Build it with tessgen build.")
    target = pipeline.resolve(target)
    library = pipeline.load(read, target, device)
    with forks.GUARD:  # on Python 3.11, a cached property takes a lock
        pack = library.pack
    pack._explainers = partial(_text_of, read, target), partial(_html_of, read, target)
    return pack


def _text_of(it: Plan | Project, target: str) -> str:
    from .tools.explain import text

    return text.of_plan(it, target) if isinstance(it, Plan) else text.of_project(it, None, target)


def _html_of(it: Plan | Project, target: str) -> str:
    from .tools.explain import page

    return page.of_plan(it, target) if isinstance(it, Plan) else page.of_pack(it, target)


Plan._explainers = _text_of, _html_of
