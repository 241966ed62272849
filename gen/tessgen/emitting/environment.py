"""The Jinja2 environment, and the filters that templates may use."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from tessgen.planning.describe import counted
from tessgen.planning.floats import FLOAT32, float32_text

from .c_format import address, c_comment, call, columns, times


def python_text(text: str) -> str:
    """Text as it can stand inside a Python string."""
    return text.encode("unicode_escape").decode("ascii").replace('"', '\\"')


@functools.cache
def environment() -> jinja2.Environment:
    """Templates are inside the installed package, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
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
        columns=columns,
        counted=counted,
        float32=float32_text,
        float32_literal=lambda bits: f"{float32_text(bits)}f",
        float32_value=lambda value: float32_text(FLOAT32.encode(*value.as_integer_ratio())),
        c_float=lambda value: f"{float32_text(FLOAT32.encode(*value.as_integer_ratio()))}f",
        python_text=python_text,
        int32=lambda value: "INT32_MIN" if value == -(2**31) else str(value),
        lane=lambda lane: f"{lane:2}" if lane < 16 else "NO",
        times=times,
        zip=zip,
    )
    env.tests["of_type"] = lambda value, name: type(value).__name__ == name
    return env


def render(template: str, /, **context: Any) -> str:
    """Fill in a template, named by its path under `templates/`."""
    return environment().get_template(template).render(context)
