"""The Jinja2 environment, and the filters that templates may use."""

import functools
import re
from pathlib import Path
from typing import Any

import jinja2

from tessgen.planning.describe import counted
from tessgen.planning.floats import float32_text

from .c_format import address, c_comment, c_number, call, columns, times


def python_text(text: str) -> str:
    """Text as it can stand inside a Python string."""
    return text.encode("unicode_escape").decode("ascii").replace('"', '\\"')


def c_string(text: str) -> str:
    """A C string of any text. All but the plainest bytes are escaped, so that none can end it or a line."""
    plain = (
        chr(x) if re.fullmatch(rb"[\w/.:, -]", bytes([x])) else f"\\{x:03o}"
        for x in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'


def templates_folder() -> Path:
    """Inside the installed package, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "templates" if (package / "templates").is_dir() else package.parents[1] / "templates"


@functools.cache
def environment() -> jinja2.Environment:
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(templates_folder()),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2", "svg.j2"], default_for_string=False),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # folding constants costs more than a few renderings save
        extensions=["jinja2.ext.do"],
    )
    env.filters.update(
        address=address,
        c_comment=c_comment,
        c_string=c_string,
        call=call,
        columns=columns,
        counted=counted,
        float32=float32_text,
        float32_literal=lambda bits: f"{float32_text(bits)}f",
        c_float=lambda value: c_number(float(value)),
        c_name=lambda declaration: re.findall(r"\w+", declaration)[-1],
        c_number=c_number,
        python_text=python_text,
        lane=lambda lane: f"{lane:2}" if lane < 16 else "NO",
        times=times,
        zip=zip,
    )
    env.tests["of_type"] = lambda value, name: type(value).__name__ == name
    return env


def render(template: str, /, **context: Any) -> str:
    """Fill in a template, named by its path under `templates/`."""
    return environment().get_template(template).render(context)
