"""Join sources that stand alone into a few files, in which each definition stands once.

Two definitions are the same if their texts are, and those of all that they use. Where different ones of one
name meet in a file, they are renamed.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field

from .c_definitions import COMMENT, STRING, Piece, ScanError, scan

# A name, or a tag with its keyword. Members, comments and strings match too, so that they are passed over.
_NAME = re.compile(
    rf"{COMMENT}|{STRING}|(?:\.|->)\w+|\b(?:struct|union|enum) [A-Za-z_]\w*|\w+", re.DOTALL | re.ASCII
)
_PLAIN_FUNCTION = re.compile(r"^static (?!inline|const \w+ \w+(?:\[| =)|const struct \w+ \w+(?:\[| =))", re.M)


@dataclass(eq=False)
class _Definition:
    text: str
    names: tuple[str, ...]
    uses: dict[str, _Definition]
    users: dict[tuple[str, str], None] = field(default_factory=dict)  # files, and the sources in them
    spelling: dict[str, str] = field(default_factory=dict)
    header: str = ""

    @property
    def files(self) -> set[str]:
        return {file for file, _ in self.users}

    def written(self) -> str:
        spelling = {name: each.spelling[name] for name, each in self.uses.items()} | self.spelling
        return _renamed(self.text, spelling)


def join(
    files: Mapping[str, Mapping[str, str]],
    header_for: Callable[[set[str], tuple[str, ...], set[str]], str] | None = None,
    public: Set[str] = frozenset(),
) -> dict[str, str]:
    """The text of each file, from its sources by their names.

    What several files share goes to a header, which `header_for` chooses by those files, the names that it
    defines, and the headers of what it uses. Headers have a text in the result too. No private name will be
    one of `public`.
    """
    known: dict[object, _Definition] = {}
    bodies = {
        file: [each for source, text in sources.items() for each in _read(text, (file, source), known)]
        for file, sources in files.items()
    }
    shared = [each for each in known.values() if each.names and len(each.files) > 1]
    _spell(shared, public)
    taken = public | {name for each in shared for name in each.spelling.values()}
    texts: dict[str, list[str]] = {}
    for each in shared:  # a file need not use every function of its headers
        assert header_for is not None
        text = _keeping_alignment(each.written(), lambda line: _PLAIN_FUNCTION.sub("static inline ", line))
        each.header = header_for(each.files, each.names, {used.header for used in each.uses.values()})
        texts.setdefault(each.header, []).append(text)
    for file, body in bodies.items():
        own = [each for each in dict.fromkeys(body) if len(each.files) == 1]
        _spell(own, taken)
        if header_for:  # what its sources share comes before them
            own.sort(key=lambda each: len(each.users) == 1)
        texts[file] = [each.written() for each in own]
    return {path: _spaced(parts) for path, parts in texts.items()}


def without(source: str, names: Set[str]) -> str:
    """A source for a file that includes headers: with no directives of its own, and without their `names`."""
    kept = (x for x in _pieces(source) if names.isdisjoint(x.names) and (x.names or not x.is_directive))
    return "".join(piece.text for piece in kept)


def names_in(source: str) -> list[str]:
    """What a source defines for itself alone. A tag has its keyword."""
    return [name for piece in _pieces(source) for name in piece.names]


def _renamed(text: str, spelling: Mapping[str, str]) -> str:
    if all(old == new for old, new in spelling.items()):
        return text
    marked = _NAME.sub(lambda match: f"\0{match[0]}\0" if match[0] in spelling else match[0], text)
    pattern = re.compile("\0(.*?)\0")
    lines = zip(text.split("\n"), pattern.sub(lambda x: spelling[x[1]], marked).split("\n"), strict=True)
    return "\n".join(_aligned(lines))


def _keeping_alignment(text: str, change: Callable[[str], str]) -> str:
    return "\n".join(_aligned((line, change(line)) for line in text.split("\n")))


def _aligned(lines: Iterator[tuple[str, str]]) -> Iterator[str]:
    """The new lines of (old, new) pairs. One that stood under an open bracket does so again."""
    opened: list[tuple[int, int]] = []
    for old, new in lines:
        indent = len(old) - len(old.lstrip())
        if opened and indent >= opened[-1][0]:
            new = " " * (indent - opened[-1][0] + opened[-1][1]) + new.lstrip()
        for before, after in zip(*(re.finditer("[()]", each) for each in (old, new)), strict=True):
            opened = [*opened, (before.end(), after.end())] if before[0] == "(" else opened[:-1]
        yield new


def _pieces(source: str) -> Iterator[Piece]:
    """All from an `#if` to its `#endif` is one piece."""
    group, depth = list[Piece](), 0
    for piece in scan(source):
        group.append(piece)
        depth += piece.nesting
        if not depth:
            text = "".join(each.text for each in group)
            names = (_with_keyword(name, each.text) for each in group for name in each.names)
            yield Piece(text, tuple(dict.fromkeys(names)), group[0].is_directive)
            group = []


def _with_keyword(name: str, text: str) -> str:
    tag = re.search(rf"\b(?:struct|union|enum) {name}(?= \{{)", text)
    return tag[0] if tag else name


@functools.lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_NAME.findall(text)))


def _read(source: str, user: tuple[str, str], known: dict[object, _Definition]) -> Iterator[_Definition]:
    defined: dict[str, _Definition] = {}
    for piece in _pieces(source):
        if not defined.keys().isdisjoint(piece.names):
            raise ScanError("a name is defined twice", piece.text)
        if not piece.text.strip():
            continue
        uses = {word: defined[word] for word in _words(piece.text) if word in defined}
        new = _Definition(piece.text, piece.names, uses)
        definition = known.setdefault((piece.text, *uses.values()), new) if piece.names else new
        definition.users[user] = None
        defined |= dict.fromkeys(piece.names, definition)
        yield definition


def _spell(definitions: list[_Definition], taken: Set[str]) -> None:
    """A name that is not alone gets that of its one source, or else a number."""
    counts, taken = Counter(name for each in definitions for name in each.names), set(taken)
    for each in definitions:
        own = [f"_{source}" for _, source in each.users] if len(each.users) == 1 else []
        for name in each.names:
            endings = itertools.chain([""] * (counts[name] == 1), own, (f"_{n}" for n in itertools.count(1)))
            options = (name + (ending.upper() if name.isupper() else ending) for ending in endings)
            each.spelling[name] = next(
                x for x in options if x not in taken and (x == name or x not in counts)
            )
            taken.add(each.spelling[name])


def _spaced(parts: list[str]) -> str:
    """With a blank line between them, except in a run of macros, or of short functions."""
    text, before = "", ""
    for part in (each.strip("\n") for each in parts):
        kind = part.split()[0] if "\n" not in part else ""
        text += ("\n" if kind == before and kind in ("#define", "#include", "INLINE") else "\n\n") + part
        before = kind
    return text.lstrip("\n") + "\n"
