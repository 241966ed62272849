"""The findings as the plain data that `--json` prints, and as text."""

import math
from collections.abc import Sequence

import numpy as np

from tessgen.planning import describe
from tessgen.tools.explain import text, wording
from tessrun.contents import Record

from . import Finding
from .errors import WORST, cosine

NO_FIT = "None of the known mistakes fits."
_NOISY = 0.95  # a cosine similarity from which an error that has no pattern may be only noise


def facts(findings: Sequence[Finding], steps: float) -> Record:
    """What is not finite is None."""
    tensors = [
        {
            "name": each.tensor.name,
            "expected": each.expected.name,
            "order": each.expected.order,
            "agrees": each.agrees,
            "step": each.tensor.step(each.expected.values),
            "rms_steps": _finite(each.errors.rms),
            "worst_steps": _finite(each.errors.worst),
            "cosine": cosine(each.tensor.values, each.expected.values),
            "outside": each.outside,
            "mistake": each.mistakes[0].kind if each.mistakes else None,
            "also": [mistake.kind for mistake in each.mistakes[1:]],
            "why": None if each.agrees else _why(each),
        }
        for each in findings
    ]
    return {"version": 1, "agrees": all(each.agrees for each in findings), "steps": steps, "tensors": tensors}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def table(found: Record) -> wording.Table:
    def number(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form if abs(value) < 1e6 else ".1e")

    rows: list[tuple[str | int, ...]] = [
        (
            describe.printable(each["name"]),
            describe.printable(each["expected"]) + (", NCHW" if each["order"] == "NCHW" else ""),
            number(each["rms_steps"], ".2f"),
            number(each["worst_steps"], ".1f"),
            number(each["cosine"], ".4f"),
            "<0.01%" if 0 < each["outside"] < 1e-4 else f"{each['outside']:.2%}",
            "agrees" if each["agrees"] else "WRONG",
        )
        for each in found["tensors"]
    ]
    return wording.Table(
        ("tensor", "expected", "RMS steps", "worst", "cosine", "outside", ""), rows, range(2, 6)
    )


def _why(finding: Finding) -> str:
    if finding.mistakes:
        return " Or, with the same bytes: ".join(each.why for each in finding.mistakes[:2])
    if not np.isfinite(finding.expected.values).all():
        return "The expected array holds a NaN or an infinity. Find where that comes from first."
    if (cosine(finding.tensor.values, finding.expected.values) or 0) > _NOISY:
        return f"{NO_FIT} It is close, so this may be the compiled network's own noise: see --steps."
    return f"{NO_FIT} Check that both sides had the same frame, placed alike, and look with --html."


def verdict(found: Record) -> str:
    count, wrong = len(found["tensors"]), sum(not each["agrees"] for each in found["tensors"])
    limits = f"The limits are {found['steps']:g} steps RMS, and {WORST * found['steps']:g} at worst."
    return f"Tensors that agree: {count - wrong} of {count}. {limits}"


def as_text(found: Record) -> str:
    wrong = [
        f"{describe.printable(each['name'])}: {each['why']}"
        for each in found["tensors"]
        if not each["agrees"]
    ]
    return "\n\n".join(["\n".join(text.aligned(table(found))), *wrong, verdict(found)])
