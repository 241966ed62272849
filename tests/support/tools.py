"""Skip a test for a missing tool, by name. Where every tool should be installed, fail it instead."""

import dataclasses
import importlib
import os
import shutil

import pytest

from tessgen import pipeline
from tessgen.building import toolchain
from tessgen.building.toolchain import emulator
from tessgen.cpu.isa import INSTRUCTION_SETS
from tessrun import BuildError

PLATFORMS = {name: isa.platform for name, isa in INSTRUCTION_SETS.items()}
CPU_TARGETS = tuple(PLATFORMS)
HOST_TARGETS = tuple(dict.fromkeys((pipeline.resolve("native"), "portable")))


def missing(what):
    if os.environ.get("TESSGEN_REQUIRE_TOOLS"):
        pytest.fail(f"needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def need_program(name):
    return shutil.which(name) or missing(name)


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the Python package {name}")


def need_target(name):
    """A compiler for a CPU target, and an emulator if this machine cannot run it."""
    target = PLATFORMS[name]
    try:
        toolchain.find(target.machine)
        emulator(target)
    except BuildError as error:
        missing(f"tools for {name}: {error}")


def compiler_for(name, target):
    need_target(target)
    machine = PLATFORMS[target].machine
    gcc = toolchain.find(machine)
    if name == "clang":
        return dataclasses.replace(gcc, command=(need_program("clang"), f"--target={gcc.machine}-linux-gnu"))
    return gcc


# For a test that takes long: the board's target in every run, and the others with the slow tests.
BOARD_FIRST = [name if name == "a65" else pytest.param(name, marks=pytest.mark.slow) for name in CPU_TARGETS]
