"""The findings as one page, which loads nothing and runs no script."""

from collections.abc import Sequence

import numpy as np

from tessgen.emitting.environment import render
from tessgen.planning import describe
from tessrun.contents import Record

from . import VERDICTS, Finding, pictures, report

MOST_DRAWN = 32  # tensors, the wrong ones first


def of(name: str, findings: Sequence[Finding], found: Record, of_inputs: bool) -> str:
    """`found` holds the facts of the findings."""
    pairs = zip(findings, found["tensors"], strict=True)
    drawn = sorted(pairs, key=lambda pair: -VERDICTS.index(pair[0].verdict))[:MOST_DRAWN]
    with np.errstate(all="ignore"):
        cards = [
            {
                "name": describe.printable(finding.tensor.name),
                "spec": str(finding.tensor.spec),
                "verdict": finding.verdict,
                "why": facts["why"],
                "plane": pictures.plane(finding, of_inputs),
                "histogram": pictures.histogram(finding),
            }
            for finding, facts in drawn
            if finding.tensor.codes.size
        ]
    parts = {"table": report.table(found), "summary": report.summary(found), "answers": report.answers(found)}
    side = "inputs" if of_inputs else "outputs"
    return render("tools/compare/page.html.j2", name=name, side=side, cards=cards, **parts)
