"""The findings as one page, which loads nothing and runs no script."""

from collections.abc import Sequence

import numpy as np

from tessgen.emitting.environment import render
from tessgen.planning import describe
from tessrun.contents import Record

from . import Finding, pictures, report

MOST_DRAWN = 32  # tensors, the wrong ones first


def of(name: str, findings: Sequence[Finding], found: Record, of_inputs: bool) -> str:
    """`found` holds the facts of the findings."""
    drawn = sorted(zip(findings, found["tensors"], strict=True), key=lambda pair: pair[0].agrees)[:MOST_DRAWN]
    with np.errstate(all="ignore"):
        cards = [
            {
                "name": describe.printable(finding.tensor.name),
                "spec": str(finding.tensor.spec),
                "why": facts["why"],
                "plane": pictures.plane(finding, found["steps"], of_inputs),
                "histogram": pictures.histogram(finding),
            }
            for finding, facts in drawn
            if finding.tensor.codes.size
        ]
    side, table, verdict = "inputs" if of_inputs else "outputs", report.table(found), report.verdict(found)
    return render(
        "tools/compare/page.html.j2", name=name, side=side, table=table, verdict=verdict, cards=cards
    )
