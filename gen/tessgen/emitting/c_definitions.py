"""Split C source into its file-scope definitions, to prune or rename the private ones.

This is a scanner, not a parser. It follows brackets, passes over comments and strings, and then classifies
each piece by how it begins. It raises on a piece that it cannot classify, and never guesses.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

_COMMENT = r"/\*.*?\*/|//[^\n]*"
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_DIRECTIVE = rf"^[ \t]*#(?:{_COMMENT}|{_STRING}|\\\n|[^\n])*"
_LINKAGE = r'extern "C" \{'
_TOKEN = re.compile(rf"{_LINKAGE}|{_DIRECTIVE}|{_COMMENT}|{_STRING}|[{{}};]", re.DOTALL | re.MULTILINE)
_NOT_CODE = re.compile(rf"{_COMMENT}|{_STRING}", re.DOTALL)
_REST_OF_LINE = re.compile(r"(?:[ \t]*(?:/\*[^\n]*?\*/|//[^\n]*))*[ \t]*\n|")
# Up to the last blank line that is not inside a comment. A comment after it belongs to what follows.
_LOOSE_TEXT = re.compile(rf"(?:(?>\s*(?:{_COMMENT}))*[ \t]*\n|\s*)(?:[ \t]*\n)+|\n*", re.DOTALL)
_BRACKETS = re.compile(r"\([^(){}\[\]]*\)|\{[^(){}\[\]]*\}|\[[^(){}\[\]]*\]")
_WORD = re.compile(r"(?<![.\w])[A-Za-z_]\w*")
_PRIVATE = ("static", "INLINE", "typedef")


class ScanError(Exception):
    """A template wrote C that the scanner does not understand. This is our fault, never a user's."""


@dataclass(frozen=True)
class Piece:
    """A stretch of a source. Together, the pieces are all of it."""

    text: str
    names: tuple[str, ...] = ()  # the private names that it defines; text with none always stays
    is_macro: bool = False


def scan(source: str) -> list[Piece]:
    """Each definition with its comments, and the text in between."""
    pieces, conditions = [], 0
    for text in _split(source):
        loose, piece, nesting = _classify(text)
        conditions += nesting
        # A macro under a condition stands in for one that the including code may have.
        pieces += [loose, Piece(piece.text) if piece.is_macro and conditions else piece]
    return pieces


@functools.lru_cache(maxsize=4096)  # most definitions are the same in every kernel
def _classify(text: str) -> tuple[Piece, Piece, int]:
    """The text before a definition, the definition, and how it changes the depth of `#if`."""
    loose = _LOOSE_TEXT.match(text)
    assert loose is not None
    own = text[loose.end() :]
    code = _NOT_CODE.sub(" ", own).strip()
    directive = re.match(r"#\s*(\w+)\s*(\w*)", code)
    if directive is None:
        return Piece(loose[0]), Piece(own, _private_names(code)), 0
    piece = Piece(own, (directive[2],), is_macro=True) if directive[1] == "define" else Piece(own)
    return Piece(loose[0]), piece, directive[1].startswith("if") - (directive[1] == "endif")


def _split(source: str) -> Iterator[str]:
    """Cut after each directive, declaration and function at brace depth 0, and the comment on its line."""
    start = depth = linkages = 0
    in_function = False
    for match in _TOKEN.finditer(source):
        token = match[0]
        if token == "{":
            if not depth:
                in_function = _is_function(source[start : match.start()])
            depth += 1
            continue
        if token == "}" and depth:
            depth -= 1
            ends = in_function and not depth
        elif token == "}" or token.startswith("extern"):
            linkages += -1 if token == "}" else 1
            ends = True
        else:
            ends = not depth and (token == ";" or token.lstrip().startswith("#"))
        if ends and linkages >= 0:
            line = _REST_OF_LINE.match(source, match.end())
            assert line is not None
            yield source[start : line.end()]
            start = line.end()
    if depth or linkages or _NOT_CODE.sub("", source[start:]).strip():
        raise ScanError(f"braces do not match, or a definition does not end: {source[start:][:200]!r}")
    yield source[start:]


def _outline(code: str) -> str:
    """Code without its attributes, in which each outermost pair of brackets is one mark."""
    marks, count = {"(": " @ ", "{": " $ ", "[": " "}, 1
    while count:
        code, count = _BRACKETS.subn(lambda match: marks[match[0][0]], code)
    return re.sub(r"\b(?:__attribute__|alignas|_Alignas)\s*@", " ", code).strip()


@functools.lru_cache(maxsize=4096)
def _is_function(head: str) -> bool:
    """Whether the brace that follows this text opens a function's body."""
    outline = _outline(_NOT_CODE.sub(" ", head))
    return outline.endswith("@") and "=" not in outline


def _private_names(code: str) -> tuple[str, ...]:
    """What a declaration or a function defines for its own source alone."""
    if code in ("", "}") or re.fullmatch(r"extern\s+\{", code):
        return ()
    head, brace, body = code.partition("{")
    outline = _outline(f"{head};" if brace and _is_function(head) else code)  # a function as its prototype
    tag = re.search(r"\b(struct|union|enum)\s+(\w*)\s*\$", outline)
    names = [tag[2]] if tag and tag[2] else []
    if tag and tag[1] == "enum":
        names += re.findall(r"(?:^|,)\s*(\w+)", _outline(body.rpartition("}")[0]))
    declarators = outline[tag.end() if tag else 0 : -1].split(",")
    declared = [re.search(r"([A-Za-z_]\w*)\s*@?\s*$", each.partition("=")[0]) for each in declarators]
    is_private = any(word in _PRIVATE for word in outline.split())
    if tag and declarators[0].strip() == "" and not is_private:
        return tuple(names)
    if not all(declared) or len(outline.split()) < 2 or re.search(r"[()\[\]{}]", outline):
        raise ScanError(f"cannot tell what this defines: {code[:200]!r}")
    return (*names, *(match[1] for match in declared if match)) if is_private else ()


def prune(source: str) -> str:
    """The source without the private definitions that nothing reaches, and with single blank lines."""
    pieces = scan(source)
    unreached = [piece for piece in pieces if piece.names]
    reached = [piece for piece in pieces if not piece.names]
    while reached:
        used = set(_WORD.findall(_NOT_CODE.sub(" ", "".join(piece.text for piece in reached))))
        reached = [piece for piece in unreached if not used.isdisjoint(piece.names)]
        unreached = [piece for piece in unreached if used.isdisjoint(piece.names)]
    dropped = set(unreached)
    return re.sub(r"\n{3,}", "\n\n", "".join(piece.text for piece in pieces if piece not in dropped))


def private_names(source: str) -> tuple[list[str], list[str]]:
    """What a source defines for itself alone: its identifiers, and its macros."""
    names: dict[str, None] = {}
    macros: dict[str, None] = {}
    for piece in sorted(scan(source), key=lambda p: bool(re.search(r"^(enum|struct) \w+ \{", p.text, re.M))):
        (macros if piece.is_macro else names).update(dict.fromkeys(piece.names))
    return list(names), list(macros)
