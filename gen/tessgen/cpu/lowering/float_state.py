"""Find the floating-point states that would change a kernel's result, which its entries then refuse."""

from tessgen.cpu.isa.record import InstructionSet
from tessgen.planning.conversions import QUANTIZE
from tessgen.planning.floats import FLOAT32
from tessgen.planning.plan import Request
from tessrun.status import Status

from .shortcuts import Shortcuts, uses_half

ARITHMETIC = (Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS)
_LEAST_NORMAL = 1 << FLOAT32.fraction_bits


def checks(request: Request, isa: InstructionSet, shortcuts: Shortcuts) -> tuple[Status, ...]:
    """Those of a tensor's conversion."""
    plan = request.plan
    if plan.empty or plan.conversion.factor is None:  # the others work on bits alone
        return ()
    found = list(ARITHMETIC)
    # A difference of integers is 0 or at least 1, so only a subnormal scale gives subnormal results.
    if (
        plan.conversion == QUANTIZE
        or plan.parameters.factor_bits < _LEAST_NORMAL
        or not request.fixed_parameters
    ):
        found.append(Status.FLOAT_FLUSH)
    if plan.input.dtype == "float16" or uses_half(shortcuts):
        found.append(Status.HALF_FORMAT)
    return tuple(status for status in found if status in isa.float_checks)
