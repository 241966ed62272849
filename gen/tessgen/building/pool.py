"""The C behind `threads=`: the pool, and the adaptors through which it calls a bundle's `_part` entries.

Only a binary has them. C programs may compile every `.c` file of a package, and need neither.
"""

import os
from typing import Any, NamedTuple

from tessgen.emitting.bundle import Bundle
from tessgen.emitting.entries import Entry
from tessgen.emitting.environment import render
from tessrun.kernels.threads import ADAPTOR, MOST_THREADS

from . import forks, loading
from .loading import Code

_PART = "int {}(const uintptr_t *call, unsigned index, unsigned count)"
_DECLARATIONS = f"""
int tessrun_run_parts({_PART.format("(*part)")}, const uintptr_t *call, unsigned count);
void tessrun_forget_workers(void);
"""


class _Adaptor(NamedTuple):
    symbol: str
    types: str  # what the names of its structs begin with
    entry: Entry

    @property
    def signature(self) -> str:
        return _PART.format(ADAPTOR.format(self.symbol + self.entry.suffix.removesuffix("_part")))


def code_of(bundle: Bundle, with_pool: bool) -> Code:
    """All that is compiled into a bundle's library. Without any `_part` entry, that is its own files."""
    families = [(symbol, bundle.name, family) for symbol, family in bundle.pack_entries.items()]
    families += [(symbol, symbol, family) for own in bundle.entries.values() for symbol, family in own]
    adaptors = [
        _Adaptor(symbol, types, entry)
        for symbol, types, family in families
        for entry in family.entries
        if entry.suffix.endswith("_part")
    ]
    apart, declarations = {}, bundle.declarations + "".join(f"{each.signature};\n" for each in adaptors)
    if adaptors:
        with forks.GUARD:
            source = render("building/adaptors.c.j2", declarations=bundle.declarations, adaptors=adaptors)
        apart = {"adaptors.c": source} | (_files() if with_pool else {})
        declarations += _DECLARATIONS if with_pool else ""
    return Code(bundle.files, declarations, bundle.platform.build_flags, apart)


def load() -> Any:
    """The pool alone, loaded for good, for the kernels that this process compiled."""
    return loading.load(Code(_files(), _DECLARATIONS, ()), os.RTLD_NODELETE)[1]


def _files() -> dict[str, str]:
    with forks.GUARD:
        return {"pool.c": render("building/pool.c.j2", most_workers=MOST_THREADS - 1)}
