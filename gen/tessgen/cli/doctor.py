"""`tessgen doctor`: what this machine has, and what to do about the rest."""

import argparse
import importlib.util
import platform
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tessgen import api, pipeline
from tessgen.building import cache, loading, toolchain
from tessgen.cpu.isa import INSTRUCTION_SETS
from tessgen.planning.admission import check_inference
from tessgen.planning.describe import counted
from tessgen.planning.operations import Quant
from tessgen.planning.plan import Plan
from tessrun import BuildError, FloatStateError, TensorSpec, __version__, cpu

from . import options
from .cache import REMEDY, usage

_PLATFORMS = [isa.platform for isa in INSTRUCTION_SETS.values()]
_OK, _OPTIONAL, _BROKEN = "ok", "missing", "FAILED"


@dataclass(frozen=True)
class _Finding:
    status: str
    subject: str
    text: str  # with the remedy, unless all is well


def register(commands: options.Commands) -> None:
    options.command(commands, "doctor", doctor, "")


def doctor(arguments: argparse.Namespace) -> int:
    """Check the compilers, the processor, the floating-point state and the cache."""
    print(f"tessgen {__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    broken = False
    for check in (_processor, _host, _other_targets, _bfloat16, _cache):
        for finding in check():
            print(f"{finding.status:9}{finding.subject:16}{finding.text}", flush=True)
            broken |= finding.status == _BROKEN
    return int(broken)


def _trial() -> Plan:
    """Quantizing FP16 checks every part of the floating-point state."""
    return check_inference(Quant(2.0), TensorSpec((3,), "float16"), TensorSpec((3,), "int8"))


def _named(compiler: toolchain.Compiler) -> str:
    return f"{compiler}: {compiler.version.splitlines()[0]}"


def _processor() -> Iterator[_Finding]:
    used = cpu.features() & {feature for target in _PLATFORMS for feature in target.features}
    features = ", ".join(sorted(used)) or "no vector features that a target uses"
    yield _Finding(_OK, "processor", f"{cpu.machine()} with {features}")
    native = pipeline.resolve("native")
    better = [
        f"; not {target.name}, because {target.why_not()}"
        for target in _PLATFORMS
        if target.machine == cpu.machine() and target.why_not()
    ]
    yield _Finding(_OK, "native target", native + "".join(better))


def _host() -> Iterator[_Finding]:
    """A kernel is compiled, loaded and run, since a compiler that is there may still not work."""
    try:
        compiler, kernel = toolchain.find(), api.prepare(_trial())
    except BuildError as error:
        yield _Finding(_BROKEN, "C compiler", _indented(error))
        yield _Finding(
            _OPTIONAL, "floating point", "not checked, since a kernel reads it. Mend the compiler."
        )
        return
    yield _Finding(_OK, "C compiler", _named(compiler))
    if (chosen := toolchain.from_environment()) and chosen != compiler:
        yield _Finding(_OK, "CC", f"{chosen} compiles for {chosen.machine}, so it is not used for this one")
    try:
        codes = kernel(np.array([0.25, 0.75, -100], np.float16)).tolist()
    except FloatStateError as error:
        yield _Finding(_BROKEN, "floating point", str(error))
        return
    yield _Finding(_OK, "floating point", "rounds to nearest, keeps subnormals, traps nothing")
    if codes != [0, 2, -128]:
        yield _Finding(
            _BROKEN, "trial kernel", f"gave {codes}, not [0, 2, -128]. Name another compiler in CC."
        )


def _other_targets() -> Iterator[_Finding]:
    for target in _PLATFORMS:
        if target.machine not in (None, cpu.machine()):
            try:
                compiler = toolchain.find(target.machine)
                # A cross compiler is often installed without its C library.
                files = {"src/trial.c": api.emit(_trial(), target.name)}
                loading.link_library(compiler, loading.Code(files, "", target.flags))
                yield _Finding(_OK, f"{target.name} compiler", _named(compiler))
            except BuildError as error:
                yield _Finding(_OPTIONAL, f"{target.name} compiler", _indented(error))
        if target.why_not():
            try:
                yield _Finding(_OK, f"{target.name} emulator", shlex.join(toolchain.emulator(target)))
            except BuildError as error:
                yield _Finding(_OPTIONAL, f"{target.name} emulator", str(error))


def _bfloat16() -> Iterator[_Finding]:
    if importlib.util.find_spec("ml_dtypes"):
        yield _Finding(_OK, "BF16 arrays", "ml_dtypes is installed")
    else:
        text = "a new BF16 result needs ml_dtypes. Run pip install ml_dtypes, or pass out= as uint16."
        yield _Finding(_OPTIONAL, "BF16 arrays", text)


def _cache() -> Iterator[_Finding]:
    if why_not := cache.why_not_usable():
        yield _Finding(_OPTIONAL, "cache", f"{why_not}, so every run compiles again. {REMEDY}")
    else:
        count, size, cap = usage()
        yield _Finding(_OK, "cache", f"{cache.folder()}: {counted(count, 'kernel file')}, {size} of {cap}")


def _indented(error: BuildError) -> str:
    """A compiler's log under its finding, without the advice to run this very command."""
    return str(error).replace(", or run tessgen doctor", "").replace("\n", "\n" + " " * 25)
