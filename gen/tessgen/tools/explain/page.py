"""Render an explanation as SVG, as a notebook's HTML, and as a page that stands alone."""

import functools
import re

from markupsafe import Markup

from tessgen import pipeline
from tessgen.emitting.environment import render
from tessgen.planning import describe
from tessgen.planning.plan import Plan, Request
from tessgen.reading.project import Project
from tessrun.contents import Record
from tessrun.errors import AdmissionError

from . import bytemap, facts, grid, text, wording

MOST_IN_FULL = 16  # kernels with pictures and sources, which take 100 to 300 KB each
_MOST_IN_A_NOTEBOOK = 8

# Spaces, names, operators and punctuation keep the text's colour, and their tags would be most of the page.
_UNSTYLED = re.compile(r'<span class="[wnop]">([^<]*)</span>')


def picture(plan: Plan) -> Markup:
    """The tile grid beside the byte map of one tile; which is all that a dense plan has."""
    if plan.empty:
        return Markup()
    if plan.tiling is None:
        tiles, bytes_ = None, bytemap.of_dense(plan)
    else:
        mapped = bytemap.telling_class(plan)
        tiles, bytes_ = grid.draw(plan.tiling, mapped), bytemap.of_tile(plan, mapped)
    return Markup(render("tools/explain/layout.svg.j2", grid=tiles, grid_width=grid.WIDTH, map=bytes_))


def of_plan(plan: Plan, target: str) -> str:
    """A fragment with no style sheet, which could leak into the notebook around it."""
    return render("tools/explain/plan.html.j2", picture=picture(plan), text=text.of_plan(plan, target))


def of_pack(project: Project, target: str) -> str:
    """The same for a pack: its tables, and the layout of each input and head."""
    assert project.pack
    found, stages = facts.of_project(project, None, target), project.pack.stages
    names = [each.kernel for each in (*stages[0].steps, *stages[-1].post.steps)]
    tiled = [name for name in names if project.requests[name].plan.tiling]
    return render(
        "tools/explain/pack.html.j2",
        stages=found["pack"]["stages"],
        detector=found.get("detector"),
        pictures=[
            (name, found["kernels"][name]["summary"], picture(project.requests[name].plan))
            for name in (tiled or names)[:_MOST_IN_A_NOTEBOOK]
        ],
        wording=wording,
        printable=describe.printable,
    )


def of_project(project: Project, kernel: str | None, target: str) -> str:
    """A page that loads nothing and runs no script. It opens on `target`, which is already resolved."""
    found = facts.of_project(project, kernel, target)
    stages = found["pack"]["stages"] if found["pack"] and kernel is None else []
    # A head's raw kernel reads the same layout as the one before it, so it starts folded.
    folded = {
        head["raw_kernel"]
        for stage in stages
        for head in stage["heads"]
        if head["raw_kernel"] != head["kernel"]
    }
    in_full = set(sorted(found["kernels"], key=folded.__contains__)[:MOST_IN_FULL])
    kernels = [
        {
            "name": name,
            "summary": record["summary"],
            "folded": name in folded or name not in in_full,
            "storage": wording.storage(plan := project.requests[name].plan, record),
            "classes": wording.tile_classes(record),
            "picture": picture(plan) if name in in_full else None,
            "tabs": [
                _tab(project.name, name, project.requests[name], each)
                for each in pipeline.TARGETS
                if name in in_full
            ],
        }
        for name, record in found["kernels"].items()
    ]
    return render(
        "tools/explain/page.html.j2",
        name=project.name,
        recipe=project.recipe if kernel is None else None,
        target=target,
        stages=stages,
        detector=found.get("detector"),
        kernels=kernels,
        in_full=len(in_full),
        wording=wording,
        printable=describe.printable,
    )


def _tab(package: str, kernel: str, request: Request, target: str) -> Record:
    """One target's choices and source, or its refusal. A kernel that it cannot take spoils no other."""
    try:
        lines = wording.traversal(facts.choices(request, target), target)
        bundle = pipeline.generate(Project(package, {kernel: request}), target)
    except AdmissionError as error:
        return {"target": target, "lines": {"refused": [str(error)]}, "source": None}
    path = bundle.contents["kernels"][kernel]["source"]
    source = bundle.files[path]
    return {
        "target": target,
        "lines": lines,
        "path": path,
        "length": source.count("\n"),
        "source": _highlighted(source),
    }


@functools.lru_cache(maxsize=16)  # many kernels share an EV74 worker
def _highlighted(source: str) -> Markup:
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    spans = highlight(source, get_lexer_by_name("c"), HtmlFormatter(nowrap=True))
    return Markup(_UNSTYLED.sub(r"\1", spans))
