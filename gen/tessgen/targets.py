"""The CPU targets, and what each one needs of a compiler and a processor."""

from dataclasses import dataclass
from typing import Any

from tessrun import cpu
from tessrun.errors import AdmissionError
from tessrun.storage import shown

EV74 = "ev74"


@dataclass(frozen=True)
class Target:
    """An instruction set. Its macros are in `templates/cpu/isa/NAME.c.j2`."""

    name: str
    machine: str | None  # the architecture that runs it; None for any
    features: tuple[str, ...]  # as `tessrun.cpu` names them
    flags: tuple[str, ...]
    header_flags: tuple[str, ...] = ()  # make our own builds quicker, and change nothing in the result
    groups: int = 1  # of 16 elements in a vector, each loaded and stored at an address of its own
    unroll: int = 1  # vectors in a step of a long run
    # What it can do: "shuffle" bytes, "interleave" as it loads and stores, "prefetch" to measured gain,
    # "stream" past the caches, compute in "half" precision, and "widen" codes best as it loads them.
    abilities: frozenset[str] = frozenset()
    optimistic: tuple[str, ...] = ()  # conversions in which noticing a NaN costs less than handling it

    @property
    def build_flags(self) -> tuple[str, ...]:
        return self.flags + self.header_flags

    def obstacle(self) -> str | None:
        """Why this machine cannot run the target, or None if it can."""
        return cpu.obstacle(self.machine, self.features)


# Most of the time to compile a kernel goes on the parts of <immintrin.h> that are for later processors.
_WITHOUT_AVX512 = (
    "-D_IMMINTRIN_H_INCLUDED",  # gcc's guard
    "-D__IMMINTRIN_H",  # clang's
    *(f"-include{name}intrin.h" for name in ("smm", "avx", "avx2", "f16c")),
)

# Best first.
CPU_TARGETS = {
    "a65": Target(
        "a65",
        "aarch64",
        cpu.A65_FEATURES,
        ("-mcpu=cortex-a65",),
        unroll=4,
        abilities=frozenset({"shuffle", "interleave", "half"}),
        optimistic=("cast",),
    ),
    "avx2": Target(
        "avx2",
        "x86_64",
        ("avx2", "f16c"),
        ("-mavx2", "-mf16c"),
        header_flags=_WITHOUT_AVX512,
        groups=2,
        unroll=2,
        abilities=frozenset({"shuffle", "prefetch", "stream", "widen"}),
        optimistic=("quantize", "cast"),
    ),
    "portable": Target("portable", None, (), ()),
}
NAMES = ("native", *CPU_TARGETS, EV74)


def resolve(name: Any) -> str:
    """A target's own name: `native` becomes the best that this CPU runs."""
    if not isinstance(name, str) or name not in NAMES:
        raise AdmissionError(f"target is {shown(name)}; use one of {', '.join(NAMES)}.")
    if name == "native":
        return next(target.name for target in CPU_TARGETS.values() if target.obstacle() is None)
    return name
