"""Spell addresses, calls and comments in C, and keep its lines short."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from tessgen.planning.floats import float32_text, nearest_float32

_WIDTH = 120
_LINE = 96  # leaves room for the indentation of a few loops


def address(base: str, offset: str | int, terms: Iterable[tuple[str, str | int]] = ()) -> str:
    """`base + index * stride + ... + offset`, without the terms that are zero."""
    text = " + ".join(filter(None, [base, *(times(index, stride) for index, stride in terms if stride)]))
    last = f" + {offset}".replace("+ -", "- ") if offset else ""
    return text + last if text else str(offset)


def times(index: str | int, stride: str | int) -> str:
    """`index * stride`, worked out if both are numbers."""
    if isinstance(index, int) and isinstance(stride, int):
        return str(index * stride)
    return str(index) if stride == 1 else f"{index} * {stride}"


def call(function: str, arguments: Sequence[str]) -> str:
    """A call on one line, or with its arguments aligned if that would be long."""
    short = f"{function}({', '.join(arguments)})"
    if len(short) <= _LINE:
        return short
    return f"{function}(" + f",\n{' ' * (len(function) + 1)}".join(arguments) + ")"


def signature(function: str, groups: Sequence[str]) -> str:
    """As `call`, with as many groups of parameters on each line as fit."""
    lines = [groups[0]]
    for group in groups[1:]:
        fits = len(f"{function}({lines[-1]}, {group});") <= _WIDTH
        lines[-1:] = [f"{lines[-1]}, {group}"] if fits else [lines[-1], group]
    return f"{function}(" + f",\n{' ' * (len(function) + 1)}".join(lines) + ")"


def c_number(value: object) -> str:
    """An integer, an FP32 value, or text that is C already."""
    if isinstance(value, float):
        return f"{float32_text(nearest_float32(value) or 0)}f"
    return "INT32_MIN" if value == -(2**31) else str(value)


def columns(rows: Sequence[Sequence[object]], headings: Sequence[str], labels: Sequence[str] = ()) -> str:
    """The rows of an array of structs, aligned under a comment that names their fields."""
    cells = [[f"{c_number(cell)}," for cell in row[:-1]] + [c_number(row[-1])] for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    sides = [">" if isinstance(cell, int) else "<" for cell in rows[0]]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    lines = (" ".join(map(format, row, formats)) for row in (headings, *cells))
    heading, notes = f"/* {next(lines)} */", [f" /* {label} */" for label in labels] or [""] * len(rows)
    return "\n".join([heading, *(f"{{  {line} }},{note}" for line, note in zip(lines, notes, strict=True))])


def folded(source: str) -> str:
    """C with its over-long lines broken: code at a comma, +, && or ||, and comments between words."""
    return "\n".join(part for line in source.split("\n") for part in _folded(line))


def _folded(line: str) -> Iterator[str]:
    code, opening, comment = line.partition("/* ")
    indent = " " * (len(line) - len(line.lstrip()))
    if len(line) <= _WIDTH or line.startswith("#"):
        yield line
    elif line.lstrip().startswith(("* ", "/* ")):
        margin = indent + (" * " if line.lstrip().startswith("/") else "* ")
        yield from textwrap.wrap(
            line, _WIDTH, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
        )
    elif opening and comment.endswith("*/") and code.rstrip().endswith((";", "},")):  # the comment goes above
        yield from _folded(indent + opening + comment)
        yield from _folded(code.rstrip())
    else:
        yield from _folded_code(line, len(indent))


def _folded_code(line: str, indent: int) -> Iterator[str]:
    # For each place to break: whether the rest is still too long, how deep in calls it is, whether it splits
    # an argument, and where to go on.
    places, columns = [], [indent]
    for at, character in enumerate(line[:_WIDTH]):
        if line.startswith(("/*", '"'), at):
            break
        if character == "(":
            columns.append(at + 1)
        elif character == ")" and len(columns) > 1:
            columns.pop()
        elif line[at - 1 : at + 1] == ", " or line.startswith((" + ", " && ", " || "), at):
            column = columns[-1] + (
                0 if line[at - 1] == "," or line.lstrip().startswith(("+ ", "&& ", "|| ")) else 4
            )
            if column < at:
                places.append(
                    (column + len(line) - at - 1 > _WIDTH, len(columns), line[at - 1] != ",", -at, column)
                )
    if not places:
        yield line
        return
    *_, before, column = min(places)
    yield line[:-before]
    yield from _folded(" " * column + line[1 - before :])


def c_comment(lines: Sequence[str]) -> str:
    """A block comment. Whatever the lines hold, it stays a comment."""
    safe = (line.encode("unicode_escape").decode("ascii") for line in lines)
    text = "\n * ".join(safe).replace("*/", "* /").replace("/*", "/ *")
    text = re.sub(r"\?(?=\?)", "? ", text)  # or it could hold a trigraph
    return f"/* {text} */"
