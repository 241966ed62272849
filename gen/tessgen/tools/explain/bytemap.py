"""Lay out the picture of a tile's bytes, or a dense tensor's: the rows of 16 at which the pattern shows."""

from dataclasses import dataclass

from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs import TensorSpec
from tessrun.specs.layouts import dense_strides
from tessrun.specs.places import Content
from tessrun.specs.tiling import BLOCK, C, TileClass

from . import grid

_WHOLE = 12  # rows that are drawn without leaving any out
_FIRST, _LAST = 6, 2  # rows that are always drawn, at either end


@dataclass(frozen=True)
class Cell:
    """One byte."""

    kind: str  # "payload", "low", "high", "unread", "padding", "gap" or "hole"
    shaded: bool  # alternates, to tell neighbours apart
    label: str
    tip: str


@dataclass(frozen=True)
class Row:
    """Up to 16 bytes from `offset`, after `skipped` bytes that are not drawn."""

    offset: int
    skipped: int
    cells: list[Cell]
    note: str


@dataclass(frozen=True)
class ByteMap:
    caption: str
    note: str
    rows: list[Row]


@dataclass(frozen=True)
class _Subject:
    """The storage that is drawn."""

    spec: TensorSpec
    axis: int | None  # the channel axis, or a dense tensor's fastest; None for a scalar
    read: tuple[range, ...] | None  # the indices that the kernel reads, if they are not all


def telling_class(plan: Plan) -> TileClass:
    """The first class that has a gap or padded channels, or else the first of all."""
    return max(
        plan.tile_classes, key=lambda tiles: tiles.gap_bytes > 0 or tiles.stored_channels > tiles.extents[C]
    )


def of_tile(plan: Plan, tiles: TileClass) -> ByteMap:
    """The first tile of a class."""
    tiling, spec = plan.tiling, plan.input if plan.input.tiled else plan.output
    assert tiling is not None
    nbytes, channels = tiles.payload_bytes + tiles.gap_bytes, tiles.extents[C]
    corner = [0] * len(spec.shape)
    for axis, first, extent in zip(tiling.axes, tiles.first, tiling.tile, strict=True):
        if axis >= 0:
            corner[axis] = first * extent

    # Where the first pixel ends, in each byte plane, and where its second block or the next pixel begins.
    axis = tiling.axes[C]
    marks: list[int] = []
    for channel in (0, channels - 1, BLOCK * (tiling.blocked and channels > BLOCK)):
        marks += spec.offset_of([*corner[:axis], corner[axis] + channel, *corner[axis + 1 :]])
    if not tiling.blocked:
        marks.append(tiles.offset + tiles.stored_channels * tiling.itemsize)
    shape = " \N{MULTIPLICATION SIGN} ".join(
        str(extent) for extent, axis in zip(tiles.extents, tiling.axes, strict=True) if axis >= 0
    )
    return ByteMap(
        f"Tile {grid.number_of(tiling, tiles.first)}: {shape} elements in {nbytes:,} bytes",
        "a cell is a byte, with its channel; the shade changes with the pixel",
        _rows(_subject(plan, spec, axis), tiles.offset, nbytes, marks),
    )


def of_dense(plan: Plan) -> ByteMap:
    """The side that has more to show: a sliced or strided one, or else the narrower."""
    sides = {"input": plan.input, "output": plan.output}
    role = min(sides, key=lambda role: (sides[role].layout is None, ITEMSIZE[sides[role].dtype]))
    role = "input" if plan.is_slice else role
    spec = sides[role]
    steps = sorted((stride, axis) for axis, stride in enumerate(dense_strides(spec)) if spec.shape[axis] > 1)
    axis = steps[0][1] if steps else None
    marks = [stride - before for stride, _ in steps[1:3] for before in (1, 0)]
    return ByteMap(
        f"The {role}: {spec.nbytes:,} bytes",
        "a cell is a byte" + (f", with its element's index on axis {axis}" if steps else ""),
        _rows(_subject(plan, spec, axis), 0, spec.nbytes, marks),
    )


def _subject(plan: Plan, spec: TensorSpec, axis: int | None) -> _Subject:
    if spec.shape == plan.output.shape or not plan.is_slice:
        return _Subject(spec, axis, None)
    box = zip(plan.origin, plan.output.shape, strict=True)
    return _Subject(spec, axis, tuple(range(start, start + extent) for start, extent in box))


def _chosen_rows(count: int, marked: list[int]) -> list[int]:
    if count <= _WHOLE:
        return list(range(count))
    chosen = {*range(_FIRST), *marked, *range(count - _LAST, count)}
    chosen |= {row + 1 for row in chosen if row + 2 in chosen}  # one row takes no more room than its elision
    return sorted(row for row in chosen if row < count)


def _rows(subject: _Subject, start: int, nbytes: int, marks: list[int]) -> list[Row]:
    rows, expected = [], start
    shaded, group = True, None
    for number in _chosen_rows(-(-nbytes // BLOCK), [(mark - start) // BLOCK for mark in marks]):
        first = start + number * BLOCK
        offsets = range(first, min(first + BLOCK, start + nbytes))
        contents, cells = [subject.spec.element_at(offset) for offset in offsets], []
        for offset, content in zip(offsets, contents, strict=True):
            if content.index is not None and (now := _group(subject, content.index)) != group:
                shaded, group = not shaded, now
            cells.append(_cell(subject, offset, content, shaded))
        rows.append(Row(first, first - expected, cells, _note(subject, contents)))
        expected = offsets.stop
    return rows


def _pixel(subject: _Subject, index: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(at for axis, at in enumerate(index) if axis != subject.axis)


def _group(subject: _Subject, index: tuple[int, ...]) -> tuple[int, ...]:
    """What shares a shade: a pixel, or the bytes of one wide dense element."""
    return _pixel(subject, index) if subject.spec.tiled or ITEMSIZE[subject.spec.dtype] == 1 else index


def _cell(subject: _Subject, offset: int, content: Content, shaded: bool) -> Cell:
    spec, index = subject.spec, content.index
    if index is None:
        return Cell(content.kind, False, "", f"byte {offset:,}: {content.kind}")
    kind, part = "payload", f", byte {content.byte}" if ITEMSIZE[spec.dtype] > 1 else ""
    if spec.tiled and spec.dtype == "bfloat16":
        kind = "high" if content.byte else "low"
        part = f", {kind} byte"
    if subject.read and not all(at in read for at, read in zip(index, subject.read, strict=True)):
        kind = "unread"
    label = "" if subject.axis is None or (content.byte and not spec.tiled) else str(index[subject.axis])
    return Cell(kind, shaded, label * (len(label) <= 4), f"byte {offset:,}: element {index}{part}")


def _note(subject: _Subject, contents: list[Content]) -> str:
    """The elements of a row: as a slice if they are of one pixel, and else the first of them."""
    indices = [content.index for content in contents if content.index]
    if not indices:
        return ""
    parts, axis = list(map(str, indices[0])), subject.axis
    along = sorted({index[axis] for index in indices}) if axis is not None else [0]
    if len({_pixel(subject, index) for index in indices}) > 1 or along[-1] - along[0] >= len(along):
        return f"from [{', '.join(parts)}]"
    if axis is not None and len(along) > 1:
        parts[axis] = f"{along[0]}:{along[-1] + 1}"
    return f"[{', '.join(parts)}]"
