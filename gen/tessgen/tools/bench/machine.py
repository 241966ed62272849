"""Describe the machine for a report, by what Linux says of it. It holds no name of a host or a user."""

import os
import platform
from pathlib import Path
from typing import Any

import numpy as np

from tessgen.building import toolchain
from tessrun import cpu

_FIRST_CPU = Path("/sys/devices/system/cpu/cpu0")
_NAMING = ("model name", "cpu MHz", "CPU implementer", "CPU part", "CPU variant", "CPU revision")


def describe() -> dict[str, Any]:
    """What Linux does not say is None."""
    lines = (line.partition(":") for line in (_text(Path("/proc/cpuinfo")) or "").splitlines())
    caches = sorted(_FIRST_CPU.glob("cache/index*"))
    return {
        "architecture": cpu.machine(),
        "processor": {key.strip(): value.strip() for key, _, value in lines if key.strip() in _NAMING},
        "most_khz": _text(_FIRST_CPU / "cpufreq/cpuinfo_max_freq"),
        "governor": _text(_FIRST_CPU / "cpufreq/scaling_governor"),
        "threads": len(os.sched_getaffinity(0)),
        "threads_of_first_core": _text(_FIRST_CPU / "topology/thread_siblings_list"),
        "caches": [
            {
                key: _text(each / key)
                for key in ("level", "type", "size", "coherency_line_size", "shared_cpu_list")
            }
            for each in caches
        ],
        "load": os.getloadavg()[0],
        "linux": platform.release(),
        "compiler": toolchain.find().version.partition("\n")[0],
        "python": platform.python_version(),
        "numpy": np.__version__,
    }


def _text(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except OSError:
        return None
