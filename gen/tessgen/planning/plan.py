"""The plan: an admitted request, as plain data that every target starts from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import numpy as np

from tessrun.contents.kernels import Kind
from tessrun.contents.packs import PackRecord
from tessrun.frames.placement import Size
from tessrun.packs import frames
from tessrun.specs import TensorSpec
from tessrun.specs.tiling import TileClass, Tiling

from .conversions import Conversion
from .floats import FLOAT32, Doubles
from .operations import TABLE, Cast, DetessCast, Operation

# A plan's operation tells a type checker which kind of kernel `prepare` gives.
if TYPE_CHECKING:
    import typing_extensions

    Op = typing_extensions.TypeVar("Op", bound=Operation, covariant=True, default=Operation)
else:
    Op = TypeVar("Op")


@dataclass(frozen=True)
class Parameters:
    """The numbers of a conversion. An operation leaves those that it lacks at their defaults."""

    factor_bits: int = 0  # the FP32 multiplier or scale
    zero_point: int = 0
    rounding: str = "nearest_even"
    pad: int = 0  # the signed byte that padded channels get


@dataclass(frozen=True)
class Plan(Generic[Op]):
    """An admitted request. Make one with `check_inference`.

    `op`, `input` and `output` are public; the other fields are the generator's own. Users pickle plans, so
    the fields of this class and of those that it holds keep their names, and a new one needs a default.
    """

    op: Op
    input: TensorSpec
    output: TensorSpec
    parameters: Parameters
    tiling: Tiling | None  # of the tiled side, if there is one
    tile_classes: tuple[TileClass, ...]
    origin: tuple[int, ...]  # the input index of the output's first element: zeros, but for a pack's slices
    # Of the text and of the HTML, for a target. `api` sets them, since planning cannot import the tools.
    _explainers: ClassVar[tuple[Callable[["Plan", str], str], Callable[["Plan", str], str]]]

    @property
    def conversion(self) -> Conversion:
        return TABLE[type(self.op)].conversion(self.input.dtype)

    @property
    def kind(self) -> Kind:
        """The kind of kernel that the operation gets."""
        return TABLE[type(self.op)].kind

    @property
    def is_slice(self) -> bool:
        """Whether only a box of the input is read. A frame's channels are not a slice of it."""
        return self.input.shape != self.output.shape and self.kind != "frame"

    @property
    def empty(self) -> bool:
        return 0 in self.output.shape

    def explain(self, target: str = "native") -> str:
        """The layouts, the storage, what a target's kernel does, and why it takes no faster path."""
        return self._explainers[0](self, target)

    def _repr_html_(self) -> str:
        """The plan as a notebook shows it."""
        return self._explainers[1](self, "native")


@dataclass(frozen=True)
class Request:
    """A plan, and what kernel is wanted for it."""

    plan: Plan
    kind: Kind  # the plan's own, but that a model pack also selects from its plain outputs
    fixed_parameters: bool = True  # else the entries take the factor's bits and the zero point first
    fill: tuple[int, ...] | str = (
        0,
    )  # around a frame, unless a call gives another: one value, four or "zero"

    @classmethod
    def of(cls, plan: Plan, fixed_parameters: bool = True) -> "Request":
        return cls(plan, plan.kind, fixed_parameters)


def image_sizes(pack: PackRecord, requests: Mapping[str, Request]) -> dict[int, Size]:
    """Those of a model's inputs that are images, by their index."""
    stage = pack.stages[0]
    return frames.image_sizes(stage, {step.kernel: requests[step.kernel].plan for step in stage.steps})


def widened(plan: Plan) -> Plan:
    """A head's plan as selections read it. They give FP32, also of a head that a pack leaves in BF16."""
    if plan.output.dtype == "float32":
        return plan
    op = DetessCast() if plan.input.tiled else Cast()
    return replace(plan, op=op, output=TensorSpec(plan.output.shape, "float32"))


def dequantized(parameters: Parameters, codes: Sequence[int]) -> Doubles:
    """What some codes decode to."""
    differences = FLOAT32.round(np.asarray(codes) - FLOAT32.round(parameters.zero_point))
    return FLOAT32.round(differences * FLOAT32.value(parameters.factor_bits))
