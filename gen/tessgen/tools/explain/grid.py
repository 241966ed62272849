"""Lay out the picture of a tensor's tiles. Long axes lose their middle, so its size is bounded."""

import itertools
import math
from dataclasses import dataclass

from tessrun.specs.tiling import TILE_ORDER, C, D, H, TileClass, Tiling, W

WIDTH = 310
_NAMES = "DHWC"
_LEFT, _TOP, _BELOW = 46, 36, 16  # room around a sheet, for its labels
_HEIGHT = 250  # that the sheets aim to share
_LEAST_ROW, _WIDEST_COLUMN, _ELISION = 22, 120, 16
_MOST_ROWS, _MOST_COLUMNS, _MOST_SHEETS = 10, 6, 3
_DIGIT = 6.5  # the width of one


@dataclass(frozen=True)
class Band:
    """A row or a column of tiles, or with no `tile` those that are left out."""

    tile: int | None
    start: float
    size: float


@dataclass(frozen=True)
class Box:
    """One tile."""

    column: Band
    row: Band
    kind: str  # "full", "boundary", or "mapped" for the one in the byte map
    label: str
    tip: str


@dataclass(frozen=True)
class Sheet:
    """The tiles along two axes, at one tile index on each of the others."""

    top: float
    title: str
    boxes: list[Box]


@dataclass(frozen=True)
class Grid:
    """Sheets, one below the other, that all have the same rows and columns."""

    caption: str
    note: str
    names: tuple[str, str]  # of the axes that run down and across; empty for a missing one
    rows: list[Band]
    columns: list[Band]
    row_ticks: list[tuple[float, int]]  # a position, and the coordinate there
    column_ticks: list[tuple[float, int]]
    sheets: list[Sheet]
    left: float
    height: float


def number_of(tiling: Tiling, tile: tuple[int, ...]) -> int:
    """A tile's place in the storage order of its slice."""
    number = 0
    for axis in TILE_ORDER:
        number = number * tiling.grid[axis] + tile[axis]
    return number


def draw(tiling: Tiling, mapped: TileClass) -> Grid:
    """The grid of the first slice, in which the first tile of `mapped` stands out."""
    down, across = _axes(tiling)
    others = [axis for axis in TILE_ORDER if axis not in (down, across)]
    places = _sheet_places(tiling, others)
    left = max(_LEFT, 20 + _DIGIT * len(str(tiling.extents[down])))

    shares = _shares(tiling, across, _MOST_COLUMNS)
    width = min(_fitting(shares, WIDTH - left), _WIDEST_COLUMN)
    columns = _bands(shares, width, 0)
    shares = _shares(tiling, down, _MOST_ROWS if len(places) == 1 else _MOST_ROWS // 2)
    to_scale = width * tiling.tile[down] / tiling.tile[across]
    rows = _bands(shares, min(to_scale, _fitting(shares, _HEIGHT / len(places))), _LEAST_ROW)

    above = _TOP + 16 * (len(places) > 1)
    step = above + rows[-1].start + rows[-1].size + _BELOW
    sheets = []
    for number, place in enumerate(places):
        boxes = [
            _box(tiling, place | {down: row.tile, across: column.tile}, column, row, mapped)
            for row, column in itertools.product(rows, columns)
            if row.tile is not None and column.tile is not None
        ]
        title = ", ".join(_range(tiling, axis, tile) for axis, tile in place.items() if tiling.grid[axis] > 1)
        sheets.append(Sheet(number * step + above, title, boxes))
    count, layers = math.prod(tiling.grid), math.prod(tiling.grid[axis] for axis in others)
    return Grid(
        caption=f"{count:,} tile{'s' * (count > 1)}{' in each slice' * (tiling.slices > 1)}",
        note="numbered in storage order"
        + (f"; {len(places)} of {layers:,} layers" if len(places) < layers else ""),
        names=(
            _NAMES[down] if tiling.axes[down] >= 0 else "",
            _NAMES[across] if tiling.axes[across] >= 0 else "",
        ),
        rows=rows,
        columns=columns,
        row_ticks=_ticks(tiling, down, rows, 12),
        column_ticks=_ticks(tiling, across, columns, _DIGIT * len(str(tiling.extents[across])) + 4),
        sheets=sheets,
        left=left,
        height=len(places) * step,
    )


def _axes(tiling: Tiling) -> tuple[int, int]:
    """The axes that run down and across: H and W, unless others have more to show."""
    ranked = sorted((H, W, C, D), key=lambda axis: tiling.extents[axis] == 1)
    if tiling.grid[H] * tiling.grid[W] == 1:
        ranked.sort(key=lambda axis: tiling.grid[axis] == 1)
    down, across = sorted(ranked[:2])
    return down, across


def _sheet_places(tiling: Tiling, axes: list[int]) -> list[dict[int, int]]:
    """Every sheet if there are few, and else the first and the last along each axis."""
    counts = [tiling.grid[axis] for axis in axes]
    few = math.prod(counts) <= _MOST_SHEETS
    along = [list(range(count)) if few else sorted({0, count - 1}) for count in counts]
    return [dict(zip(axes, place, strict=True)) for place in itertools.product(*along)]


def _span(tiling: Tiling, axis: int, tile: int) -> tuple[int, int]:
    start = tile * tiling.tile[axis]
    return start, min(start + tiling.tile[axis], tiling.extents[axis])


def _range(tiling: Tiling, axis: int, tile: int) -> str:
    return "{} {}:{}".format(_NAMES[axis], *_span(tiling, axis, tile))


def _shares(tiling: Tiling, axis: int, most: int) -> dict[int | None, float]:
    """The tiles to draw along an axis, each with its size as a share of a full one's."""
    count = tiling.grid[axis]
    shares: dict[int | None, float] = dict.fromkeys(range(count - 1 if count <= most else most - 2), 1)
    if count > most:
        shares[None] = 0
    start, end = _span(tiling, axis, count - 1)
    return shares | {count - 1: max((end - start) / tiling.tile[axis], 0.45)}  # enough to hold a label


def _fitting(shares: dict[int | None, float], room: float) -> float:
    return (room - _ELISION * (None in shares)) / sum(shares.values())


def _bands(shares: dict[int | None, float], full: float, least: float) -> list[Band]:
    full = max(full, least)
    sizes = [
        _ELISION if tile is None else round(max(share * full, least * 0.75)) for tile, share in shares.items()
    ]
    return list(map(Band, shares, itertools.accumulate(sizes, initial=0), sizes))


def _ticks(tiling: Tiling, axis: int, bands: list[Band], apart: float) -> list[tuple[float, int]]:
    """The coordinates of the edges, from the last one back, without those that would touch."""
    if tiling.axes[axis] < 0:
        return []
    ticks = [(bands[-1].start + bands[-1].size, tiling.extents[axis])]
    for band in reversed(bands):
        if band.tile is not None and ticks[-1][0] - band.start >= apart:
            ticks.append((band.start, band.tile * tiling.tile[axis]))
    return ticks


def _box(tiling: Tiling, place: dict[int, int], column: Band, row: Band, mapped: TileClass) -> Box:
    tile = tuple(place[axis] for axis in range(4))
    full = all(
        (at + 1) * size <= whole for at, size, whole in zip(tile, tiling.tile, tiling.extents, strict=True)
    )
    kind = "mapped" if tile == mapped.first else "full" if full else "boundary"
    number = str(number_of(tiling, tile))
    ranges = ", ".join(_range(tiling, axis, at) for axis, at in enumerate(tile) if tiling.axes[axis] >= 0)
    return Box(
        column, row, kind, number * (_DIGIT * len(number) + 3 <= column.size), f"tile {number}: {ranges}"
    )
