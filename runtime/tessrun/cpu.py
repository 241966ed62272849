"""Ask what this processor can run, before running it."""

import functools
import platform
from collections.abc import Sequence
from pathlib import Path

# Bits of the kernel's AT_HWCAP, by the names that /proc/cpuinfo gives them.
_ARM_HWCAP = {"asimd": 1, "fphp": 9, "asimdhp": 10, "asimdrdm": 12, "asimddp": 20}
_AT_HWCAP = 16


def machine() -> str:
    """The architecture, by its Linux name."""
    name = platform.machine().lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)


@functools.cache
def features() -> frozenset[str]:
    """This processor's features, by their Linux names."""
    if machine() == "aarch64":
        # Not from /proc/cpuinfo, which under an emulator describes the host.
        import ctypes

        getauxval = getattr(ctypes.CDLL(None), "getauxval", lambda key: 0)
        return frozenset(name for name, bit in _ARM_HWCAP.items() if getauxval(_AT_HWCAP) >> bit & 1)
    try:
        with Path("/proc/cpuinfo").open() as lines:
            flags = next((line.split() for line in lines if line.startswith("flags")), [])
    except OSError:
        flags = []
    return frozenset(flags)


def why_not_runnable(wanted_machine: str | None, wanted_features: Sequence[str]) -> str | None:
    """Why code built for a machine and its features cannot run here, or None if it can."""
    if wanted_machine not in (None, machine()):
        return f"it needs an {wanted_machine} processor, and this one is {machine()}"
    missing = [name for name in wanted_features if name not in features()]
    return f"this processor lacks {', '.join(missing)}" if missing else None
