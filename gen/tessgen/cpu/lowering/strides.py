"""Name a loop nest's strides, and where its staged regions start, so that addresses read as named terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tessgen.loops.regions import Fill, Loop

from .nests import FirstPart, For, Leaf, Move, Node, OwnRow, Span, Staged

Direction = Literal["in", "out"]


class Line(NamedTuple):
    """Numbers that are declared together: a loop's strides, or where a region starts."""

    values: dict[str, int]
    label: str  # of the region that first needs them; empty for a loop's first line


@dataclass(frozen=True)
class Strides:
    """The strides and starts that one C function uses."""

    names: dict[tuple[str, int], str]  # by their stem and their bytes
    lines: list[Line]
    starts: list[Line]

    def terms(self, leaf: Leaf, side: Direction) -> list[tuple[str, str | int]]:
        """The index and the stride of each loop around a leaf."""
        keys = ((loop.name, _key(leaf, side, loop)) for loop in leaf.loops)
        return [(index, self.names.get(key, key[1])) for index, key in keys]

    def start(self, leaf: Leaf, side: Direction) -> str | int:
        """A leaf's offset, by its name if the leaf fills or empties a stage."""
        key = _key(leaf, side, None)
        return self.names.get(key, key[1]) if _is_staged(leaf) else key[1]


def named_strides(body: Sequence[Node]) -> Strides:
    """`in_per_row`, `out_per_row`, `out_per_row_2` for rows of another pitch, and `stage_start`."""
    names: dict[tuple[str, int], str] = {}
    lines: dict[str, list[Line]] = {}
    for leaf in _own_leaves(body):
        sides: tuple[Direction, ...] = ("in", "out") if isinstance(leaf, Move) else ("out",)
        for loop in (*leaf.loops, None) if _is_staged(leaf) else leaf.loops:
            values = {}
            for stem, nbytes in (_key(leaf, side, loop) for side in sides):
                if nbytes > (1 if loop else 0) and (stem, nbytes) not in names:
                    variant = 1 + sum(stem == other for other, _ in names)
                    names[stem, nbytes] = stem if variant == 1 else f"{stem}_{variant}"
                    values[names[stem, nbytes]] = nbytes
            if values:
                earlier = lines.setdefault(loop.name if loop else "", [])
                earlier.append(Line(values, leaf.label if earlier or not loop else ""))
    starts = lines.pop("", [])
    return Strides(names, [line for of_a_loop in lines.values() for line in of_a_loop], starts)


def _is_staged(leaf: Leaf) -> bool:
    return isinstance(leaf, Move) and leaf.stage is not None


def _key(leaf: Leaf, side: Direction, loop: Loop | None) -> tuple[str, int]:
    """The stem of a name and its bytes: of a loop's stride, or with no loop, of the leaf's offset."""
    buffer = "stage" if isinstance(leaf, Move) and leaf.stage == f"{side}put" else side
    if loop is None:
        return f"{buffer}_start", getattr(leaf, f"{side}put_offset")
    return f"{buffer}_per_{loop.name}", loop.input_stride if side == "in" else loop.output_stride


def _own_leaves(nodes: Sequence[Node]) -> Iterator[Move | Span | Fill]:
    """Not those of stretches, which are functions of their own."""
    for node in nodes:
        if isinstance(node, For | FirstPart | OwnRow | Staged):
            yield from _own_leaves(node.body)
        elif isinstance(node, Move | Span | Fill):
            yield node
