"""Time the rows beside the limit and the peers, and report them as a table and a chart.

"cold" rotates through buffers that outgrow the caches. "tenfold" is the same row with ten times the height.
Both are times over the limit.

On AVX2, the rows furthest from the limit have 16-bit inputs or BF16 outputs, and are compute-bound. They need
10 to 16 vector instructions per 16 elements, at 2.5 to 3 per cycle. Their memory traffic takes 2 to 5 cycles.
The slowest random rows add a transposition into many BF16 planes. With cold caches, the limit wins by its
non-temporal stores.
"""

import statistics
from dataclasses import dataclass

import tessgen as tg
from bench import peers
from tessgen.tools import bench


@dataclass(frozen=True)
class Result:
    """Each figure is the median over the runs, and each ratio is of times from one run."""

    name: str
    microseconds: float
    warm: float
    cold: float
    numpy: float
    peer: float
    peer_name: str
    tenfold: float


def measure(row, runs, seconds):
    plan, large = row.plan, row.times(10).plan
    kernel, finalists = tg.prepare(plan), peers.finalists(plan)
    warm = [bench.measure(plan, kernel, False, seconds, finalists) for _ in range(runs)]
    cold = [bench.measure(plan, kernel, True, seconds / 2, {}) for _ in range(runs)]
    tenfold = [bench.measure(large, tg.prepare(large), False, seconds / 2, {}) for _ in range(runs)]
    best = min(finalists, key=lambda name: statistics.median(times.peers[name] for times in warm))
    return Result(
        row.name,
        statistics.median(times.ours for times in warm) * 1e6,
        *(statistics.median(times.ours / times.limit for times in each) for each in (warm, cold)),
        *(statistics.median(times.peers[name] / times.ours for times in warm) for name in ("NumPy", best)),
        best,
        statistics.median(times.ours / times.limit for times in tenfold),
    )


HEADING = (
    "| row | µs | ours / limit | cold | tenfold | NumPy / ours | best peer / ours | best peer |\n"
    "|---|--:|--:|--:|--:|--:|--:|---|"
)


def line(result):
    return (
        f"| {result.name} | {result.microseconds:.0f} | {result.warm:.2f} | {result.cold:.2f} | "
        f"{result.tenfold:.2f} | {result.numpy:.1f} | {result.peer:.2f} | {result.peer_name} |"
    )


def means(results):
    fields = ("warm", "cold", "tenfold", "numpy", "peer")
    figures = (statistics.geometric_mean(getattr(result, field) for result in results) for field in fields)
    return (
        "| **geometric mean** | | **{:.2f}** | **{:.2f}** | **{:.2f}** | **{:.1f}** | **{:.2f}** | |".format(
            *figures
        )
    )


def chart(results, path):
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    figure, axes = pyplot.subplots(figsize=(7.5, 0.28 * len(results) + 1.3), layout="constrained")
    names = [result.name for result in results]
    axes.axvline(1, color="black", linewidth=1)
    axes.scatter([r.warm * r.numpy for r in results], names, label="NumPy", color="#8c8c8c", marker="x")
    axes.scatter([r.warm * r.peer for r in results], names, label="best peer", color="#d9822b", marker="s")
    axes.scatter([r.warm for r in results], names, label="tessgen", color="#1f6fd1", zorder=3)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("time / streaming limit, warm caches (1 is the limit)")
    axes.invert_yaxis()
    axes.grid(color="#e6e6e6")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, reverse=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def over_the_limit(rows, runs, seconds):
    """Each row's name, microseconds and time over the limit."""
    for row in rows:
        kernel = tg.prepare(row.plan)
        found = [bench.measure(row.plan, kernel, False, seconds, {}) for _ in range(runs)]
        yield (
            row.name,
            statistics.median(each.ours for each in found) * 1e6,
            statistics.median(each.ours / each.limit for each in found),
        )


def brief_table(rows, runs, seconds, worst=None):
    """All the rows, or only the `worst` so many, and the mean of all."""
    found = list(over_the_limit(rows, runs, seconds))
    yield "| row | µs | ours / limit |\n|---|--:|--:|"
    for each in sorted(found, key=lambda each: -each[2])[:worst] if worst else found:
        yield "| {} | {:.0f} | {:.2f} |".format(*each)
    mean = statistics.geometric_mean(each[2] for each in found)
    yield f"| **geometric mean of {len(found)}** | | **{mean:.2f}** |"
