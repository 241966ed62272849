"""Build the pool of threads behind `threads=`. It is a separate library, so that kernels need none."""

import os
from typing import Any

from tessgen.emitting.c_format import folded
from tessgen.emitting.environment import render
from tessrun.kernels.threads import ARGUMENT_COUNTS, FUNCTIONS, MOST_THREADS

from . import binaries, forks, loading, toolchain

BINARY = "libtessrun_pool.so"
_DECLARATIONS = "".join(f"{function.format(name)};" for name, function in FUNCTIONS.items())


def files() -> dict[str, str]:
    """Its source. A package does not hold that, since C programs may compile every `.c` file there."""
    with forks.GUARD:
        source = render("building/pool.c.j2", most_workers=MOST_THREADS - 1, argument_counts=ARGUMENT_COUNTS)
        return {"src/pool.c": folded(source)}


def link(compiler: toolchain.Compiler) -> bytes:
    """The library, for a package."""
    library = loading.link_library(compiler, files(), ())
    binaries.require_entries(library, compiler, _DECLARATIONS)
    return library


def load() -> Any:
    """The library, loaded for good, for the kernels that this process compiled."""
    return loading.load(files(), _DECLARATIONS, (), os.RTLD_NODELETE)[1]
