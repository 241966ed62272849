"""C11 for any little-endian processor. It has no byte shuffles, so it gets only runs, copies and gathers."""

from tessgen.emitting.bundle import Platform
from tessrun.status import Status

from .record import InstructionSet

PORTABLE = InstructionSet(
    Platform("portable"),
    float_checks=frozenset(
        {Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS, Status.FLOAT_FLUSH, Status.HALF_FORMAT}
    ),
)
