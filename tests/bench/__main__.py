"""The benchmark. It prints Markdown tables, and writes them and a chart into a folder.

PYTHONPATH=tests python -m bench [PART ...]

It needs the `peers` extra and Debian's libxnnpack-dev and libyuv-dev. The A65's parts need qemu, clang, gcc
and g++ for aarch64, and TESSGEN_ARM_ROOT from `.ci/arm64-root --peers`.
"""

import argparse
from pathlib import Path

from bench import a65, a65_answers, calls, detection, families, filters, frames, maps, rows, verdicts
from bench.workloads import AWKWARD, ROWS, random_rows


def timed_rows(chosen, options):
    yield rows.HEADING
    results = []
    for row in chosen:
        results.append(rows.measure(row, options.runs, options.seconds))
        yield rows.line(results[-1])
    yield rows.means(results)
    rows.chart(results, options.output / "speed.svg")


# Each part's rows, and what makes its table from those that are chosen.
PARTS = {
    "detection": ((), lambda _, options: detection.table(options.runs, options.seconds)),
    "rows": (ROWS, timed_rows),
    "calls": ((), lambda _, options: calls.table(options.runs, options.seconds)),
    "families": ((), lambda _, options: families.table(options.runs, options.seconds)),
    "maps": ((), lambda _, options: maps.table(options.runs, options.seconds)),
    "frames": (frames.ROWS, lambda chosen, options: frames.table(chosen, options.runs, options.seconds)),
    "filters": (filters.ROWS, lambda chosen, options: filters.table(chosen, options.runs, options.seconds)),
    "matrices": (
        [row for row in frames.ROWS if row.format == "nv12"],
        lambda chosen, options: frames.matrices(chosen, options.runs, options.seconds),
    ),
    "awkward": (AWKWARD, lambda chosen, options: rows.brief_table(chosen, options.runs, options.seconds)),
    "random": (
        list(random_rows(60)),
        lambda chosen, options: rows.brief_table(chosen, options.runs, options.seconds / 4, 5),
    ),
    "verdicts": ((), lambda *_: verdicts.table()),
    "a65_rows": (ROWS, lambda chosen, _: a65.tensors(chosen)),
    "a65_awkward": (AWKWARD, lambda chosen, _: a65.tensors(chosen)),
    "a65_profiles": ([*ROWS, *AWKWARD], lambda chosen, _: a65.profiles(chosen)),
    "a65_others": ((), lambda *_: a65.others()),
    "a65_filters": (filters.ROWS, lambda chosen, _: a65.filters(chosen)),
    "a65_answers": ((), lambda *_: a65_answers.answers()),
    "a65_parts": ((), lambda *_: a65_answers.parts()),
    "a65_calls": (frames.ROWS, lambda chosen, _: a65.calls(chosen)),
}


def main():
    parser = argparse.ArgumentParser(
        "bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: the first three)"
    )
    parser.add_argument("--only", default="", help="the rows whose names contain this")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.6, help="of each run of each row")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/bench"))
    options = parser.parse_args()
    parts = options.parts or list(PARTS)[:3]
    chosen = {
        part: [row for row in PARTS[part][0] if options.only in row.name] for part in parts if part in PARTS
    }
    if set(parts) != set(chosen) or any(PARTS[part][0] and not rows for part, rows in chosen.items()):
        parser.error("there is no such row or part")
    options.output.mkdir(parents=True, exist_ok=True)
    for part in chosen:
        with (options.output / f"{part}.md").open("w") as file:
            for line in PARTS[part][1](chosen[part], options):
                print(line, flush=True)
                print(line, file=file)
        print()


main()
