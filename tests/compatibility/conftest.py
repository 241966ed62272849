"""Each package twice: as the release wrote it, and as today's generator does."""

import functools
import json
import platform
import shutil
import sysconfig
from pathlib import Path

import cffi
import pytest

from compatibility.release import BUILDS, RELEASE, SPECS
from support.commands import imported, run, tessgen
from support.tools import missing, need_program


def _extension_source(folder, module):
    """Have cffi write the C of an extension module, as the release did. Returns its compiler arguments."""
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").is_file():
        missing("Python's headers")
    declarations = (RELEASE / "packages" / f"{folder.name}.cdef").read_text()
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    ffi.set_source(module, f"#include <stddef.h>\n#include <stdint.h>\n{declarations}")
    ffi.emit_c_code(str(folder.parent / "extension.c"))
    return [folder.parent / "extension.c", f"-I{headers}"]


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Import a stored package, with its binary compiled again and nothing but its machine changed."""

    @functools.cache
    def package(name):
        folder = shutil.copytree(RELEASE / "packages" / name, tmp_path_factory.mktemp("released") / name)
        contents = json.loads((folder / "tessgen.json").read_text())
        (folder / "tessgen.json").write_text(json.dumps(contents | {"machine": platform.machine()}))
        arguments = sorted(folder.glob("*/*.c"))
        if contents["declarations"] is None:
            arguments += _extension_source(folder, contents["binary"].partition(".")[0])
        flags = "-std=c11", "-shared", "-fPIC", "-fsigned-char", "-ffp-contract=off"
        run(need_program("cc"), *flags, *arguments, "-o", folder / contents["binary"])
        return imported(folder)

    return package


@pytest.fixture(scope="session")
def rebuilt(tmp_path_factory):
    """Build a package today with the command that built the stored one, and import it."""
    parent = tmp_path_factory.mktemp("rebuilt")

    @functools.cache
    def package(name):
        spec, *flags = BUILDS[name].split()
        assert tessgen("build", SPECS / spec, *flags, "-o", parent) == 0
        return imported(parent / name)

    return package
