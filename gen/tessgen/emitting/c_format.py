"""Spell addresses, calls and comments in C, and keep its lines short."""

from collections.abc import Iterable, Iterator, Sequence

_WIDTH = 120
_LINE = 96  # leaves room for the indentation of a few loops


def address(base: str, offset: int, terms: Iterable[tuple[str, int]] = ()) -> str:
    """`base + index * stride + ... + offset`, without the terms that are zero."""
    text = " + ".join(filter(None, [base, *(times(index, stride) for index, stride in terms if stride)]))
    if not text:
        return str(offset)
    return text if offset == 0 else f"{text} {'+' if offset > 0 else '-'} {abs(offset)}"


def times(index: str | int, stride: int) -> str:
    """`index * stride`, worked out if both are numbers."""
    if isinstance(index, int):
        return str(index * stride)
    return index if stride == 1 else f"{index} * {stride}"


def call(function: str, arguments: Sequence[str]) -> str:
    """A call on one line, or with its arguments aligned if that would be long."""
    short = f"{function}({', '.join(arguments)})"
    if len(short) <= _LINE:
        return short
    return f"{function}(" + f",\n{' ' * (len(function) + 1)}".join(arguments) + ")"


def folded(source: str) -> str:
    """C with its over-long statements broken after a comma or before a plus, and aligned in their call."""
    return "\n".join(part for line in source.split("\n") for part in _folded(line))


def _folded(line: str) -> Iterator[str]:
    indent = len(line) - len(line.lstrip())
    if len(line) <= _WIDTH or not indent or "*/" in line or line.lstrip().startswith(("*", "/*")):
        yield line
        return
    # For each place to break: how deep in calls it is, whether it splits an argument, and where to go on.
    places, columns = [], [indent]
    for at, character in enumerate(line[:_WIDTH]):
        if character == "(":
            columns.append(at + 1)
        elif character == ")" and len(columns) > 1:
            columns.pop()
        elif line[at - 1 : at + 1] == ", " or line.startswith(" + ", at):
            column = columns[-1] + 4 * (line[at - 1] != ",")
            if column < at and column + len(line) - at - 1 <= _WIDTH:
                places.append((len(columns), line[at - 1] != ",", -at, column))
    if not places:
        yield line
        return
    *_, before, column = min(places)
    yield line[:-before]
    yield " " * column + line[1 - before :]


def c_comment(lines: Sequence[str]) -> str:
    """A block comment. Whatever the lines hold, it stays a comment."""
    safe = (line.encode("unicode_escape").decode("ascii") for line in lines)
    text = "\n * ".join(safe).replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")
    return f"/* {text} */"
