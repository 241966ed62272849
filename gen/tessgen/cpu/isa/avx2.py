"""x86-64 with AVX2 and F16C. Its shuffles work within 128-bit halves, so each half is a group of its own.

The upper half of a vector is a mover's next step. If those steps pair badly, it is the next step of an outer
loop. Widening runs take one group at a time straight from memory, which needs no shuffle across the halves.
"""

from tessgen.emitting.bundle import Platform
from tessgen.planning.conversions import QUANTIZE, ROUND_TO_BF16
from tessrun.status import Status

from .record import ZEN_3, Costs, InstructionSet

# Most of the time to compile a kernel goes on the parts of <immintrin.h> that are for later processors.
_WITHOUT_AVX512 = (
    "-D_IMMINTRIN_H_INCLUDED",  # gcc's guard
    "-D__IMMINTRIN_H",  # clang's
    *(f"-include{name}intrin.h" for name in ("smm", "avx", "avx2", "f16c")),
)

AVX2 = InstructionSet(
    Platform("avx2", "x86_64", ("avx2", "f16c"), ("-mavx2", "-mf16c"), _WITHOUT_AVX512),
    float_checks=frozenset({Status.FLOAT_ROUNDING, Status.FLOAT_TRAPS, Status.FLOAT_FLUSH}),
    caches=ZEN_3,
    costs=Costs(copy=3),
    groups=2,
    unroll=2,
    movers=frozenset({"run", "gather", "shuffle", "transpose", "short_run", "spread", "zipped_copy"}),
    widens_from_memory=True,
    rounds_in_groups=True,
    store_alignment=32,  # aligned stores keep more cache lines on their way at once
    has_non_temporal_stores=True,
    shortcuts=frozenset({"no_zero_point", "unsigned_codes", "small_zero_point", "integer_scale", "half_up"}),
    fast_paths=frozenset({QUANTIZE, ROUND_TO_BF16}),
    pixel_arithmetic=frozenset({"offset", "fixed_point", "scaled"}),
    dot_lane=2,
)
