"""Lower a detector: a reader for each of its heads, its constants in FP32, and its workspace."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.planning.detection import Detector, Level, power_of_two_stride
from tessgen.planning.floats import FLOAT32
from tessgen.planning.plan import Plan, Request
from tessgen.planning.priors import SCHEMES
from tessrun.contents.packs import StageRecord, Step
from tessrun.status import Status

from . import float_state, head
from .head import HeadReader
from .schedule import Schedule

KEPT_BYTES = 24  # of the workspace, for each detection that there is room for
_ALIGNMENT = 64


class Head(NamedTuple):
    """One form of a head: as the manifest states it, or with padded rows."""

    name: str  # such as `scores_0`
    reader: HeadReader
    whole: Step  # where it is among the MLA's own buffers
    by_head: Step  # and among one buffer for each head
    level: Level | None

    @property
    def role(self) -> str:
        return self.name.partition("_")[0]


@dataclass(frozen=True)
class Lowered:
    schedule: Schedule
    heads: list[Head]
    padded_heads: list[Head]  # the same again, if any may come with padded rows
    strides: list[tuple[float, ...]]  # of each level, along x and y
    prior_shapes: list[list[tuple[float, ...]]]  # of each level, for a scheme
    own_priors: list[tuple[float, ...]]
    mask_scale: tuple[float, ...]
    exact_masks: bool  # their dot products are in integers
    most_values: int  # decoded at a time
    workspace_bytes: int  # with room for no detection

    @property
    def forms(self) -> list[Head]:
        """Each head that has a reader of its own."""
        return list({each.reader.prefix: each for each in (*self.heads, *self.padded_heads)}.values())


def lower(
    detector: Detector, stage: StageRecord, requests: Mapping[str, Request], isa: InstructionSet
) -> Lowered:
    roles, whole, by_head = detector.roles, stage.post, stage.post_by_head
    of_masks = [number for number, name in roles.items() if name.startswith(("coefficients", "prototypes"))]
    exact_masks = bool(of_masks) and all(
        stage.outputs[number].tensor.mla_dtype == "int8" for number in of_masks
    )
    forms = [
        (whole.steps, by_head.steps),
        *([(whole.padded_steps, by_head.padded_steps)] * bool(whole.padded_steps)),
    ]

    prefixes: dict[str, str] = {}  # by kernel
    plans: dict[str, Plan] = {}
    for number, name in roles.items():
        for (steps, _), form in zip(forms, ("", "padded_"), strict=False):
            plan = requests[steps[number].kernel].plan
            prefix = prefixes.setdefault(steps[number].kernel, f"{form}{name}_")
            plans[prefix] = _unscaled(plan) if exact_masks and number in of_masks else plan
    schedule, readers = head.lower(plans, isa)
    by_prefix = {reader.prefix: reader for reader in readers}
    levels = {number: level for level in detector.levels for number in level.heads.values()}
    heads = [
        [
            Head(
                name,
                by_prefix[prefixes[steps[number].kernel]],
                steps[number],
                own[number],
                levels.get(number),
            )
            for number, name in roles.items()
        ]
        for steps, own in forms
    ]

    height, width = detector.size
    rows, columns, coefficients = detector.mask_shape or (0, 0, 0)
    stride = power_of_two_stride(detector.size, (rows, columns))
    most_values = max(detector.classes, detector.family.box_channels, 3 * detector.keypoints, coefficients)
    fixed = 8 * detector.most_candidates + 4 * (most_values + 64) + detector.classes + 16 * KEPT_BYTES
    return Lowered(
        replace(schedule, float_checks=(*float_state.ARITHMETIC, Status.FLOAT_FLUSH)),
        heads[0],
        heads[1] if len(heads) > 1 else [],
        [_rounded(*level.strides) for level in detector.levels],
        *_priors(detector),
        _rounded(1 / stride, 1 / stride) if stride else _rounded(columns / width, rows / height),
        exact_masks,
        most_values,
        fixed + _ALIGNMENT,
    )


def _unscaled(plan: Plan) -> Plan:
    """A plan that decodes to its codes minus its zero point."""
    return replace(plan, parameters=replace(plan.parameters, factor_bits=FLOAT32.encode(1)))


def _priors(detector: Detector) -> tuple[list[list[tuple[float, ...]]], list[tuple[float, ...]]]:
    priors, (height, width), count = detector.priors, detector.size, len(detector.levels)
    if isinstance(priors, str):
        levels = (SCHEMES[priors].shapes(level, count, detector.size) for level in range(count))
        return [[_rounded(*shape) for shape in shapes] for shapes in levels], []
    return [], [_rounded(x * width, y * height, w * width, h * height) for x, y, w, h in priors or ()]


def _rounded(*values: float) -> tuple[float, ...]:
    return tuple(FLOAT32.round(values).tolist())
