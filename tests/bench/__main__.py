"""The benchmark. It prints Markdown tables, and writes them and a chart into a folder.

PYTHONPATH=tests python -m bench [detection] [rows] [calls] [frames] [instructions] [frame_instructions]

It needs the `peers` extra and Debian's libxnnpack-dev and libyuv-dev. The last two need qemu, an aarch64
compiler, and TESSGEN_ARM_ROOT from .ci/arm64-root.
"""

import argparse
from pathlib import Path

from bench import calls, detection, frame_instructions, frames, instructions, rows
from bench.workloads import ROWS


def timed_rows(chosen, options):
    yield rows.HEADING
    results = []
    for row in chosen:
        results.append(rows.measure(row, options.runs, options.seconds))
        yield rows.line(results[-1])
    yield rows.means(results)
    rows.chart(results, options.output / "speed.svg")


PARTS = {
    "detection": lambda chosen, options: detection.table(options.runs, options.seconds),
    "rows": timed_rows,
    "calls": lambda chosen, options: calls.table(options.runs, options.seconds),
    "frames": lambda chosen, options: frames.table(chosen, options.runs, options.seconds),
    "instructions": lambda chosen, options: instructions.table(chosen),
    "frame_instructions": lambda chosen, options: frame_instructions.table(chosen),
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
    chosen = {
        part: [row for row in (frames.ROWS if part.startswith("frame") else ROWS) if options.only in row.name]
        for part in options.parts or list(PARTS)[:3]
    }
    if not all(chosen.values()) or not set(chosen) <= set(PARTS):
        parser.error("there is no such row or part")
    options.output.mkdir(parents=True, exist_ok=True)
    for part in chosen:
        with (options.output / f"{part}.md").open("w") as file:
            for line in PARTS[part](chosen[part], options):
                print(line, flush=True)
                print(line, file=file)
        print()


main()
