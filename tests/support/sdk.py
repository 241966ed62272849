"""What the vendor's SDK container exports to every user."""

from tessrun import cpu

from .tools import PLATFORMS, need_program

CFLAGS = "-mcpu=cortex-a65 -march=armv8.2-a+crypto"
FOREIGN = next(target for target in PLATFORMS.values() if target.machine not in (None, cpu.machine()))


def environment():
    """The compiler is for another machine than this one, as it is in the container on x86-64."""
    prefix = f"{FOREIGN.machine}-linux-gnu-"
    need_program(f"{prefix}gcc")
    return {
        "CC": f"{prefix}gcc",
        "CXX": f"{prefix}g++",
        "CPP": f"{prefix}gcc -E",
        "LD": f"{prefix}ld",
        "AR": f"{prefix}ar",
        "LDSHARED": f"{prefix}gcc -shared",
        **dict.fromkeys(("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"), CFLAGS),
    }
