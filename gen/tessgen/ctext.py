"""Read the file-scope definitions of the C that our templates write, to prune or rename them.

This is no C parser. It relies on how the templates are laid out: a definition starts in column 0, with
its comment directly above it, and ends in column 0 or on its first line.
"""

import re
from dataclasses import dataclass

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_WORD = re.compile(r"(?<![.\w])[A-Za-z_]\w*")
_DEFINITION = re.compile(
    r"""
    (?:^/\*(?:[^*]|\*(?!/))*\*/\n)?
    (?: ^\#define\ (?P<macro>\w+).*\n
      | ^typedef\ struct\ \{\n(?:.+\n)+?\}\ (?P<record>\w+);\n
      | ^typedef\ .*?(?P<alias>\w+);\n
      | ^(?:INLINE|static)\ [^(=\n]*?(?P<function>\w+)\((?:.*\}\n|(?:.*\n)+?\}\n)
      | ^static\ const\ [^(=\n]*?(?P<table>\w+)\[[^;]*;\n
    )""",
    re.MULTILINE | re.VERBOSE,
)
_TAG = re.compile(r"^(?:enum|struct) (\w+) \{\n((?:.+\n)+?)\};", re.MULTILINE)


@dataclass(frozen=True)
class _Piece:
    text: str
    name: str | None  # None for text that always stays


def _pieces(source: str) -> list[_Piece]:
    pieces, position = [], 0
    for match in _DEFINITION.finditer(source):
        pieces += [
            _Piece(source[position : match.start()], None),
            _Piece(match[0], match[match.lastgroup or 0]),
        ]
        position = match.end()
    return [*pieces, _Piece(source[position:], None)]


def prune(source: str) -> str:
    """The source without the private definitions that nothing reaches, and with single blank lines."""
    pieces = _pieces(source)
    reached: set[str | None] = set()
    pending: set[str | None] = {None}
    while pending:
        reached |= pending
        code = _COMMENT.sub("", "".join(piece.text for piece in pieces if piece.name in pending))
        pending = set(_WORD.findall(code)) - reached
    return re.sub(r"\n{3,}", "\n\n", "".join(piece.text for piece in pieces if piece.name in reached))


def private_names(source: str) -> tuple[list[str], list[str]]:
    """What a source defines for itself alone: its identifiers, and its macros."""
    names: list[str] = []
    macros: list[str] = []
    for match in _DEFINITION.finditer(source):
        (macros if match["macro"] else names).append(match[match.lastgroup or 0])
    for tag, members in _TAG.findall(source):
        names += [tag, *re.findall(r"^ +(\w+) = ", members, re.MULTILINE)]
    return list(dict.fromkeys(names)), list(dict.fromkeys(macros))
