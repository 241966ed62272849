"""The findings as the plain data that `--json` prints, and as text."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tessgen.planning import describe
from tessgen.tools.explain import text, wording
from tessrun.contents import Record

from . import AGREES, CLOSE, VERDICTS, WRONG, Finding
from .errors import WORST, cosine
from .standards import likeness

NO_FIT = "None of the known mistakes fits."
CHECK_INPUTS = (
    "A close tensor differs as a quantized network's do, and no known mistake reduces its error. A slightly "
    "wrong input looks the same here: only --inputs can clear the way in."
)
_SHARED_CHROMA = "Only fine detail of colour differs, as it does between a YUV frame and its RGB original."
_MOST_ITEMS = 20  # of an answer, that a table lists
_NOUNS = {"detect": "detections", "classify": "best classes", "labels": "classes"}


def facts(findings: Sequence[Finding], answers: Record | None) -> Record:
    """What is not finite is None."""
    with np.errstate(all="ignore"):
        tensors = list(map(_of_tensor, findings))
    worst = max((each.verdict for each in findings), key=VERDICTS.index, default=AGREES)
    steps = max((each.steps for each in findings), default=0)
    whole = {"version": 1, "agrees": worst == AGREES, "verdict": worst, "steps": steps}
    return whole | {"tensors": tensors, "answers": answers}


def _of_tensor(finding: Finding) -> Record:
    tensor, expected = finding.tensor, finding.expected.values
    made = [each.kind for cause in finding.causes[:1] for each in cause]
    others = dict.fromkeys(each.kind for cause in finding.causes[1:] for each in cause)
    return {
        "name": tensor.name,
        "expected": finding.expected.name,
        "order": finding.expected.order,
        "agrees": finding.verdict == AGREES,
        "verdict": finding.verdict,
        "step": tensor.step(expected),
        "rms_steps": _finite(finding.errors.rms),
        "worst_steps": _finite(finding.errors.worst),
        "cosine": cosine(tensor.values, expected),
        "correlation": likeness(tensor, tensor.values, expected)[0] or None,
        "outside": tensor.share_outside(expected),
        "mistake": made[0] if made else None,
        "mistakes": made,
        "also": [kind for kind in others if kind not in made],
        "why": _why(finding),
    }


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
            number(each["correlation"], ".3f"),
            "<0.01%" if 0 < each["outside"] < 1e-4 else f"{each['outside']:.2%}",
            "WRONG" if each["verdict"] == WRONG else each["verdict"],
        )
        for each in found["tensors"]
    ]
    headings = "tensor", "expected", "RMS steps", "worst", "cosine", "correlation", "outside", "verdict"
    return wording.Table(headings, rows, range(2, 7))


def _why(finding: Finding) -> str | None:
    of_a_network = finding.standard.has_noise
    if finding.verdict != WRONG:
        return None if finding.verdict == AGREES else CHECK_INPUTS if of_a_network else _SHARED_CHROMA
    if finding.causes:
        texts = (" Besides that: ".join(each.why for each in cause) for cause in finding.causes[:2])
        return " Or, with the same bytes: ".join(texts)
    if not np.isfinite(finding.expected.values).all():
        return "The expected array holds a NaN or an infinity. Find where that comes from first."
    if not np.isfinite(finding.tensor.values).all():
        return f"{NO_FIT} The dump holds a NaN or an infinity. Check that these are the MLA's own bytes."
    if finding.is_close:
        return f"{NO_FIT} It is beyond --steps: {finding.steps:g} RMS, or {WORST * finding.steps:g} at worst."
    if not np.ptp(finding.expected.values):
        return f"{NO_FIT} The expected array has one value everywhere. Check how it was made."
    if not of_a_network:
        return f"{NO_FIT} Check that both sides had the same frame, and look with --html."
    advice = f"{NO_FIT} Check that both sides had the same frame and network, and then try --inputs."
    return advice + " If all that is right, quantizing has harmed the network." * bool(finding.tensor.scale)


def answers(found: Record) -> tuple[str, wording.Table] | None:
    """A sentence, and the items: first those that differ."""
    if not found["answers"]:
        return None
    task, items = found["answers"]["task"], found["answers"]["items"]
    counts = Counter(each["outcome"] for each in items)
    sentence = (
        f"Of the expected {_NOUNS[task]}, the dump has {counts['matches']} and has lost {counts['lost']}. "
        f"It adds {counts['new'] or 'none'}.{f' {_MOST_ITEMS} are listed.' * (len(items) > _MOST_ITEMS)}"
    )
    is_batch = any(each["sample"] for each in items)
    rows: list[tuple[str | int, ...]] = [
        (
            f"sample {each['sample']}: " * is_batch
            + describe.printable(each["name"] or f"class {each['class']}")
            + (" at ({:.0f}, {:.0f}, {:.0f}, {:.0f})".format(*each["box"]) if "box" in each else ""),
            *("-" if each[side] is None else f"{each[side]:.2f}" for side in ("expected", "got")),
            each["outcome"],
        )
        for each in sorted(items, key=lambda each: each["outcome"] == "matches")[:_MOST_ITEMS]
    ]
    return sentence, wording.Table(("answer", "expected", "got", "outcome"), rows, range(1, 3))


def summary(found: Record) -> str:
    counts = Counter(each["verdict"] for each in found["tensors"])
    agreeing = f"Tensors that agree: {counts[AGREES]} of {len(found['tensors'])}."
    return f"{agreeing} Close: {counts[CLOSE]}. Wrong: {counts[WRONG]}."


def as_text(found: Record) -> str:
    parts = ["\n".join(text.aligned(table(found)))]
    parts += [
        f"{describe.printable(x['name'])}: {x['why']}" for x in found["tensors"] if x["verdict"] == WRONG
    ]
    parts += dict.fromkeys(each["why"] for each in found["tensors"] if each["verdict"] == CLOSE)
    if said := answers(found):
        parts.append("\n".join([said[0], *(text.aligned(said[1]) if said[1].texts else ())]))
    return "\n\n".join([*parts, summary(found)])
