"""Arm Cortex-A65: NEON with FP16 arithmetic."""

from tessgen.emitting.bundle import Platform
from tessgen.planning.conversions import ROUND_TO_BF16
from tessrun.status import Status

from .record import Costs, InstructionSet

A65 = InstructionSet(
    Platform(
        "a65",
        "aarch64",
        # FP16 arithmetic, and what a compiler may use unasked for this core.
        features=("asimd", "fphp", "asimdhp", "asimdrdm", "asimddp"),
        # Any -march outranks -mcpu, and the one in the CFLAGS of the vendor's SDK has no FP16. The last wins.
        flags=("-mcpu=cortex-a65", "-march=armv8.2-a+fp16+dotprod"),
        emulated_cpu="cortex-a76",  # qemu has no A65, and this has the same instructions
    ),
    float_checks=frozenset(
        {Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS, Status.FLOAT_FLUSH, Status.HALF_FORMAT}
    ),
    # In cycles of the port model, tests/bench/ports.py.
    costs=Costs(conversion=14, partial_access=3, scalar_access=2.5, copy=2, merge=3, insert=0.5),
    unroll=4,
    narrow_loads=True,
    writes_once=True,
    movers=frozenset({"run", "gather", "shuffle", "transpose", "interleave"}),
    has_non_temporal_stores=True,
    shortcuts=frozenset(
        {
            "half_product",
            "half_from_bf16",
            "no_zero_point",
            "unsigned_codes",
            "small_zero_point",
            "integer_scale",
            "half_up",
        }
    ),
    fast_paths=frozenset({ROUND_TO_BF16}),  # NEON quantizes NaN and overflow with no further steps
    pixel_arithmetic=frozenset({"offset", "fixed_point", "scaled"}),
    dot_lane=4,
    taps_in_turn=False,  # its widening multiplications take halves
)
