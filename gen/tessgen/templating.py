"""The Jinja2 environment, and the filters with which templates spell C."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from .exact import FLOAT32, float32_text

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


def python_text(text: str) -> str:
    """Text as it can stand inside a Python string."""
    return text.encode("unicode_escape").decode("ascii").replace('"', '\\"')


def counted(count: int, noun: str) -> str:
    """`1 tile`, `2 classes`."""
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


@functools.cache
def environment() -> jinja2.Environment:
    """Templates are inside the installed package, or at the top of a checkout."""
    package = Path(__file__).resolve().parent
    folder = package / "templates" if (package / "templates").is_dir() else package.parents[1] / "templates"
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2", "svg.j2"], default_for_string=False),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        extensions=["jinja2.ext.do"],
    )
    env.filters.update(
        address=address,
        c_comment=c_comment,
        call=call,
        counted=counted,
        float32=float32_text,
        float32_literal=lambda bits: f"{float32_text(bits)}f",
        float32_value=lambda value: float32_text(FLOAT32.encode(*value.as_integer_ratio())),
        python_text=python_text,
        has_remainder=lambda counts, step: any(count % step for count in counts),
        int32=lambda value: "INT32_MIN" if value == -(2**31) else str(value),
        lane=lambda lane: f"{lane:2}" if lane < 16 else "NO",
        less=lambda counts, taken: [count - taken for count in counts],
        times=times,
        zip=zip,
    )
    env.tests["of_type"] = lambda value, name: type(value).__name__ == name
    return env


def render(template: str, /, **context: Any) -> str:
    """Fill in a template, named by its path under `templates/`."""
    return environment().get_template(template).render(context)
