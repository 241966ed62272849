"""Skip a test for a missing tool, by name. Where every tool should be installed, fail it instead."""

import importlib
import os
import shutil

import pytest

from tessgen import targets
from tessgen.compiling import toolchain
from tessgen.verifying.runner import emulator
from tessrun import BuildError

CPU_TARGETS = tuple(targets.CPU_TARGETS)
HOST_TARGETS = tuple(dict.fromkeys((targets.resolve("native"), "portable")))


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
    target = targets.CPU_TARGETS[name]
    try:
        toolchain.find(target.machine)
        emulator(target)
    except BuildError as error:
        missing(f"tools for {name}: {error}")
