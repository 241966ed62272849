"""Split C source into its file-scope definitions, to prune or rename the private ones.

This is a scanner, not a parser. It follows brackets, passes over comments and strings, and then classifies
each piece by how it begins. It raises on a piece that it cannot classify, and never guesses.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

COMMENT = r"/\*(?>.*?\*/)|//(?>(?:\\\n|[^\n])*)"
STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_DIRECTIVE = rf"^[ \t]*#(?:{COMMENT}|{STRING}|\\\n|[^\n])*"
_LINKAGE = r'extern\s*"C"\s*\{'
_STRAYS = ("/*", '"', "'", "#")  # tokens by themselves only if they begin none of the above
_TOKEN = re.compile(
    rf"""{_LINKAGE}|{_DIRECTIVE}|{COMMENT}|{STRING}|/\*|[{{}};"'#]""", re.DOTALL | re.MULTILINE
)
_NOT_CODE = re.compile(rf"{COMMENT}|{STRING}|\\\n", re.DOTALL)
_REST_OF_LINE = re.compile(rf"(?:[ \t]*(?:{COMMENT}))*[ \t]*(?:\n|\Z)|", re.DOTALL)
# Up to the last blank line that is not inside a comment. A comment after it belongs to what follows.
_LOOSE_TEXT = re.compile(rf"(?:(?>\s*(?:{COMMENT}))*[ \t]*\n|\s*)(?:[ \t]*\n)+|\n*", re.DOTALL)
_BRACKETS = re.compile(r"\([^(){}\[\]]*\)|\{[^(){}\[\]]*\}|\[[^(){}\[\]]*\]")
_WORD = re.compile(r"(?<![.\w])[A-Za-z_]\w*")
_PRIVATE = ("static", "INLINE", "typedef")
_BASIC = r"(?:void|char|short|int|long|float|double|(?:un)?signed)\b"
_STORAGE = "|".join((*_PRIVATE, "extern", "inline", "_Thread_local", "__kernel", "__constant"))
_QUALIFIER = rf"(?:{_STORAGE}|const|volatile|restrict|_Atomic)\b"
_NAME = rf"(?!{_BASIC}|{_QUALIFIER}|__asm__\b)\w+\b"
# A declaration has one type. A further word may be a macro, and then either word could be the name.
_TYPE = re.compile(rf"^(?:{_QUALIFIER}\s*)*+(?:{_BASIC}(?:\s*(?:{_BASIC}|{_QUALIFIER}))*+|{_NAME})")
_DECLARATOR = re.compile(rf"(?:[\s*]|{_QUALIFIER})*({_NAME})\s*@?\s*(?:=[^()\[\]{{}}]*)?")
_ASSERTION = re.compile(r"(?:_Static_assert|static_assert|AT)\s*@")  # AT is the EV74's, of a member's offset
_TYPE_WITH_TAG = re.compile(r"\b(struct|union|enum)\b\s*(\w*)\s*(\$?)")
# In the body of a type, these would define further names at file scope, or hide some.
_NESTED = re.compile(r"\benum\b[\w\s]*\{|\b(?:struct|union)\s+\w+\s*\{|#")


class ScanError(Exception):
    """A template wrote C that the scanner does not understand. This is our fault, never a user's."""

    def __init__(self, reason: str, text: str) -> None:
        super().__init__(f"{reason}: {text.strip()[:200]!r}")


@dataclass(frozen=True)
class Piece:
    """A stretch of a source. Together, the pieces are all of it."""

    text: str
    names: tuple[str, ...] = ()  # the private names that it defines; text with none always stays
    is_directive: bool = False
    nesting: int = 0  # how it changes the depth of `#if`


def scan(source: str) -> list[Piece]:
    """Each definition with its comments, and the text in between."""
    pieces, conditions = [], 0
    for text in _split(source):
        loose, piece = _classify(text)
        conditions += piece.nesting
        # A macro or a struct under a condition stands in for one that the including code may have.
        is_shared = conditions and (
            piece.is_directive or _NOT_CODE.sub("", piece.text).split()[:1] == ["struct"]
        )
        pieces += [loose, replace(piece, names=()) if is_shared else piece]
    if conditions:
        raise ScanError("#if and #endif do not match", source)
    return pieces


@functools.lru_cache(maxsize=4096)  # most definitions are the same in every kernel
def _classify(text: str) -> tuple[Piece, Piece]:
    """The text before a definition, and the definition."""
    loose = _LOOSE_TEXT.match(text)
    assert loose is not None
    own = text[loose.end() :]
    code = _NOT_CODE.sub(" ", own).strip()
    directive = re.match(r"#\s*(\w*)\s*(\w*)", code)
    if directive is None:
        return Piece(loose[0]), Piece(own, _private_names(code))
    if "##" in code:
        raise ScanError("cannot tell which names a macro that pastes tokens uses", code)
    if directive[1] == "define" and not directive[2]:
        raise ScanError("a macro has no name", code)
    names = (directive[2],) if directive[1] == "define" else ()
    return Piece(loose[0]), Piece(own, names, True, directive[1].startswith("if") - (directive[1] == "endif"))


def _split(source: str) -> Iterator[str]:
    """Cut after each directive, declaration and function at brace depth 0, and the comment on its line."""
    start = depth = linkages = 0
    in_function = False
    for match in _TOKEN.finditer(source):
        token = match[0]
        if token in _STRAYS or (token == "}" and not depth and not linkages):
            raise ScanError(f"a stray {token}", source[match.start() :])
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
        if ends:
            line = _REST_OF_LINE.match(source, match.end())
            assert line is not None
            yield source[start : line.end()]
            start = line.end()
    if depth or linkages or _NOT_CODE.sub("", source[start:]).strip():
        raise ScanError("braces do not match, or a definition does not end", source[start:])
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
    outline = _outline(head if brace and _is_function(head) else code.removesuffix(";"))
    tag = _TYPE_WITH_TAG.search(outline)
    names = [tag[2]] if tag and tag[2] and tag[3] else []
    if tag and tag[1] == "enum" and tag[3]:
        names += re.findall(r"(?:^|,)\s*(\w+)", _outline(body.partition("}")[0]))
    if (tag and tag[3] and _NESTED.search(body)) or re.search(r"#\s*define\b", body):
        raise ScanError("move the inner definition to file scope", code)
    if (tag and tag[0] == outline) or _ASSERTION.fullmatch(outline):
        return tuple(names)
    rest, has_type = _TYPE.subn("", _TYPE_WITH_TAG.sub("int ", outline))
    declared = [_DECLARATOR.fullmatch(each) for each in rest.split(",")]
    if not has_type or not all(declared):
        raise ScanError("cannot tell what this defines", code)
    is_private = any(word in _PRIVATE for word in outline.split())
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
