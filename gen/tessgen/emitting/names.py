"""The rules for the names that become Python attributes, C symbols and file names."""

import itertools
import keyword
import re
from collections.abc import Iterable
from pathlib import Path

from tessrun.errors import AdmissionError, brief_repr

from . import entries, taken

LONGEST = 100
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_ENDINGS = re.compile(r"(\.(toml|json|tar|gz|tgz|xz|txz|bz2|tbz2?|zip|txt))+$", re.IGNORECASE)
# Two words that the C and C++ headers or languages already have.
_TAKEN_IN_C = re.compile(
    r"\w+_t|(static|dynamic|const|reinterpret)_cast|static_assert|thread_local|co_(await|return|yield)"
    r"|(and|or|not|xor)_eq|aligned_alloc|quick_exit"
)


def made_safe(text: str, fallback: str) -> str:
    """An identifier like `text`, or one that begins with `fallback` if it cannot begin as it does."""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", text).strip("_")[: LONGEST - len(fallback) - 1]
    if not name[:1].isalpha():
        name = f"{fallback}_{name}".rstrip("_")
    return f"{name}_" if keyword.iskeyword(name) else name


def check(name: str, what: str) -> None:
    """Refuse a name that could not stand in Python, in C and in a path as it is."""
    if not _PLAIN.fullmatch(name) or keyword.iskeyword(name) or len(name) > LONGEST:
        raise AdmissionError(
            f"{what} is {brief_repr(name)}; it must be up to {LONGEST} ASCII letters, digits and "
            f"underscores, begin with a letter, and not be a Python keyword. Try {made_safe(name, 'kernel')}."
        )


def package_name(path: Path, chosen: str | None) -> str:
    """The name that the user chose, or else the file's without its endings and `_mpk`."""
    if chosen is None:
        name = made_safe(
            _ENDINGS.sub("", path.resolve().name if path.is_dir() else path.name).removesuffix("_mpk"),
            "model",
        )
        return f"{name}_kernels" if taken.hidden_by(name) else name
    check(chosen, "the package name")
    if hidden := taken.hidden_by(chosen):
        raise AdmissionError(
            f"the package name {chosen!r} would hide {hidden}. Choose another, such as {chosen}_kernels."
        )
    return chosen


def check_symbols(symbols: Iterable[tuple[str, str]]) -> None:
    """Refuse (C name, owner) pairs that collide. Macros are upper case, so case does not tell names apart."""
    owners: dict[str, str] = {}
    for symbol, owner in symbols:
        if _TAKEN_IN_C.fullmatch(symbol):
            raise AdmissionError(
                f"{owner} would have the C name {symbol}, which C or C++ reserves. Rename it."
            )
        if owners.setdefault(symbol.lower(), owner) != owner:
            raise AdmissionError(
                f"{owners[symbol.lower()]} and {owner} would share the C name {symbol}, apart from case. "
                "Rename one of them."
            )


class Namer:
    """Names a pack's kernels after its nodes, so that no two share a C symbol or a file."""

    _SUFFIXES = (
        *(suffix for family in (entries.TENSOR, entries.SCENE) for suffix in family.suffixes),
        *(f"_raw{suffix}" for suffix in entries.TENSOR.suffixes),
        "_packet",
        "_raw_packet",
    )
    _OURS = re.compile(
        "".join(f"{suffix[1:]}|" for suffix in entries.PACK.suffixes)
        + "".join(
            f"head{suffix}|" for suffix in (entries.HEAD + entries.HEAD_SELECTION + entries.MAPS).suffixes
        )
        + r"model_.*|untile(_.*)?|stage\d+(_.*)?|mla(_(in|out)put.*)?|batch|fingerprint|t|.*_t"
    )

    def __init__(self, suffixes: Iterable[str] = ()) -> None:
        """`suffixes` are those of further entries that this pack has."""
        self._taken = {suffix.removeprefix("_") for suffix in suffixes}

    def name(self, node: str, role: str) -> str:
        """A name from the last part of a node's, numbered if that is taken."""
        stem = made_safe(node.rpartition("/")[2], role)[: LONGEST - 20]
        if self._OURS.fullmatch(stem.lower()):
            stem = f"{role}_{stem}_0"
        for name in (stem if number == 1 else f"{stem}_{number}" for number in itertools.count(1)):
            symbols = {name.lower() + suffix for suffix in self._SUFFIXES}
            if not symbols & self._taken:
                self._taken |= symbols
                break
        return name
