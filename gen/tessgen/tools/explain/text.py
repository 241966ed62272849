"""Lay an explanation out for a terminal."""

from tessgen import pipeline
from tessgen.planning import describe
from tessgen.planning.plan import Plan, Request
from tessgen.reading.project import Project
from tessrun.contents import Record

from . import facts, wording

_LABEL_WIDTH = 12


def of_plan(plan: Plan, target: str) -> str:
    """What `Plan.explain` returns."""
    target = pipeline.resolve(target)
    return _kernel(type(plan.op).__name__, plan, facts.of_request(Request.of(plan), target), target)


def of_project(project: Project, kernel: str | None, target: str) -> str:
    """One kernel, or for None a pack's stages and then every kernel. `target` is already resolved."""
    found = facts.of_project(project, kernel, target)
    parts = []
    for stage in found["pack"]["stages"] if found["pack"] and kernel is None else ():
        parts.append(f"{describe.printable(stage['name'])}: the MLA {wording.stage_summary(stage)}")
        parts += ["\n".join(f"  {line}" for line in aligned(table)) for table in wording.stage_tables(stage)]
    if detector := found.get("detector"):
        parts.append(
            "\n  ".join([f"detect: {detector['summary']}", *aligned(wording.detector_table(detector))])
        )
    for name, record in found["kernels"].items():
        plan = project.requests[name].plan
        parts.append(_kernel(f"{name}: {type(plan.op).__name__}", plan, record, target))
    text = "\n\n".join(parts)
    if project.recipe and kernel is None:  # all of it is then a recipe file
        return (
            "".join(f"# {line}".rstrip() + "\n" for line in text.split("\n")) + f"\n{project.recipe}".rstrip()
        )
    return text


def _kernel(heading: str, plan: Plan, kernel: Record, target: str) -> str:
    lines = wording.storage(plan, kernel) | wording.traversal(kernel, target)
    if classes := wording.tile_classes(kernel):
        lines["tiles"] += aligned(classes)
    body = (
        f"  {'' if number else label:{_LABEL_WIDTH}}{line}"
        for label, texts in lines.items()
        for number, line in enumerate(texts)
    )
    return "\n".join([heading, *body])


def aligned(table: wording.Table) -> list[str]:
    """The lines of a table."""
    rows = [list(table.headings), *table.texts]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'>' if right else '<'}{width}" for right, width in zip(table.numeric, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]
