"""Put facts into the labelled lines and tables that the terminal and the page share."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from tessgen.loops import routes
from tessgen.planning import describe
from tessgen.planning.describe import counted
from tessgen.planning.plan import Plan
from tessrun.contents import Record

Lines = dict[str, list[str]]  # by label


@dataclass(frozen=True)
class Table:
    """Cells under headings. A column of integers is set flush right."""

    headings: tuple[str, ...]
    rows: list[tuple[str | int, ...]]
    figures: Container[int] = ()  # other columns that are set so

    @property
    def numeric(self) -> list[bool]:
        return [isinstance(cell, int) or at in self.figures for at, cell in enumerate(self.rows[0])]

    @property
    def texts(self) -> list[list[str]]:
        return [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in self.rows]


def storage(plan: Plan, kernel: Record) -> Lines:
    """What is the same on every target."""
    lines = {"numbers": [describe.numbers(plan)]} if describe.numbers(plan) else {}
    for role, spec in (("input", plan.input), ("output", plan.output)):
        lines[role] = [f"{spec}{'' if spec.layout else ', contiguous'}", _bytes(kernel[role])]
    if plan.is_slice:
        lines["origin"] = [f"the output begins at element {plan.origin} of the input"]
    if tiles := _tiles(kernel):
        slices = f", in each of {tiles['slices']:,} slices" if tiles["slices"] > 1 else ""
        lines["tiles"] = [
            f"{tiles['count']:,} in {counted(len(tiles['classes']), 'class')}: a grid of "
            f"{_extents(tiles, tiles['grid'])} along {_extents(tiles, 'DHWC', ', ')}{slices}"
        ]
    return lines


def tile_classes(kernel: Record) -> Table | None:
    """One row for each class, or None without tiles. Sizes are of one tile."""
    if not (tiles := _tiles(kernel)):
        return None
    rows = [
        (
            f"boundary in {', '.join(each['boundary'])}" if each["boundary"] else "full",
            _extents(tiles, each["shape"]),
            *(each[key] for key in ("count", "bytes", "padding_bytes", "gap_bytes", "offset")),
        )
        for each in tiles["classes"]
    ]
    return Table(("class", "shape", "tiles", "bytes each", "padding", "gap", "first at"), rows)


def traversal(choices: Record, target: str) -> Lines:
    """What one target does, and what it does not."""
    regions: dict[str, dict[str, None]] = {}
    for move in choices["moves"]:
        regions.setdefault(move["summary"], {})[move["region"]] = None
    passed: dict[str, list[str]] = {}
    for option in (*choices["routes"], *choices["shortcuts"], *choices["paths"]):
        if not option["taken"]:
            passed.setdefault(option["why_not"], []).append(option["title"])
    device = choices["device"]
    lines = {
        "route": [f"{routes.TITLES[choices['route']]}, on {target}"],
        "worker": [f"{device['worker']}, from a packet of {device['packet_bytes']:,} bytes"]
        if device
        else [],
        "moves": [
            f"{summary} ({_regions(list(labels))})" if len(regions) > 1 and any(labels) else summary
            for summary, labels in regions.items()
        ],
        "shortcuts": [option["title"] for option in choices["shortcuts"] if option["taken"]],
        "fast paths": [option["title"] for option in choices["paths"] if option["taken"]],
        "not taken": [f"{', '.join(titles)}: {why_not}" for why_not, titles in passed.items()],
    }
    return {label: texts for label, texts in lines.items() if texts}


def stage_summary(stage: Record) -> str:
    """`takes 1 buffer of 1,228,800 bytes, and gives 1 buffer of 1,209,600 bytes`."""
    takes, gives = (
        f"{counted(len(sizes), 'buffer')} of {sum(sizes):,} bytes{' in all' if len(sizes) > 1 else ''}"
        for sizes in (stage["mla_input_bytes"], stage["mla_output_bytes"])
    )
    batch = f", for each of {stage['batch']} samples" if stage["batch"] > 1 else ""
    return f"takes {takes}, and gives {gives}{batch}"


def stage_tables(stage: Record) -> list[Table]:
    """A stage's inputs and its heads, each with its place in the MLA's buffers."""
    headings = "tensor", "range", "on the MLA", "kernel", "buffer", "offset"
    tables = (
        Table(("input", *headings), [_tensor(each, "from") for each in stage["inputs"]]),
        Table(
            ("head", *headings, "bytes"), [(*_tensor(each, "to"), each["bytes"]) for each in stage["heads"]]
        ),
    )
    return [table for table in tables if table.rows]


def detector_table(detector: Record) -> Table:
    """Each head's role and range."""
    rows: list[tuple[str | int, ...]] = [
        (
            describe.printable(head["name"]),
            head["role"],
            "" if head["level"] is None else str(head["level"]),
            _range(head),
            head.get("activation", ""),
            f"{head['greatest_score']:.3g}" if "greatest_score" in head else "",
        )
        for head in detector["heads"]
    ]
    return Table(("head", "role", "level", "range", "activation", "greatest score"), rows)


def _range(tensor: Record) -> str:
    return "{:.4g} to {:.4g}".format(*tensor["range"]) if tensor["range"] else "any"


def _tensor(tensor: Record, direction: str) -> tuple[str | int, ...]:
    plugin = f" ({direction} {tensor['plugin']})" if tensor["plugin"] else ""
    return (
        describe.printable(tensor["name"] + plugin),
        f"{tensor['dtype']}[{','.join(map(str, tensor['shape']))}]",
        _range(tensor),
        *(tensor[key] for key in ("mla_dtype", "kernel", "buffer", "offset")),
    )


def _tiles(kernel: Record) -> Record | None:
    tiles: Record | None = kernel["input"]["tiles"] or kernel["output"]["tiles"]
    return tiles if tiles and tiles["classes"] else None


def _extents(tiles: Record, values: Sequence[object], between: str = "x") -> str:
    """Of four values in D, H, W, C order, those whose axis the layout has."""
    return between.join(str(value) for value, axis in zip(values, tiles["axes"], strict=True) if axis >= 0)


def _bytes(side: Record) -> str:
    kinds = {"padding_bytes": "channel padding", "gap_bytes": "gaps", "hole_bytes": "holes"}
    extras = [f"{side[key]:,} of {kind}" for key, kind in kinds.items() if side[key]]
    if not extras:
        return f"{side['bytes']:,} bytes, no overhead"
    overhead = f"{side['overhead']:,.1%}" if side["overhead"] >= 0.001 else "under 0.1%"
    parts = ", ".join([f"{side['value_bytes']:,} of values", *extras])
    return f"{side['bytes']:,} bytes: {parts}; {overhead} overhead"


def _regions(labels: list[str]) -> str:
    return "; ".join(labels) if len(labels) <= 2 else f"{labels[0]}; {len(labels) - 1} more regions"
