"""Name the strides of a loop nest, so that its addresses read as sums of named terms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tessgen.loops.regions import Fill, Loop

from .nests import FirstPart, For, Leaf, Move, Node, Span, Staged

Direction = Literal["in", "out"]


class StrideLine(NamedTuple):
    """Strides of one loop that are declared together."""

    values: dict[str, int]
    label: str  # of the region that first needs them; empty for the loop's first line


@dataclass(frozen=True)
class Strides:
    """The strides that one C function uses."""

    names: dict[tuple[str, str, int], str]  # by the buffer, the loop's name and the bytes
    lines: list[StrideLine]

    def terms(self, leaf: Leaf, side: Direction) -> list[tuple[str, str | int]]:
        """The index and the stride of each loop around a leaf."""
        strides = ((loop.name, _stride(loop, side)) for loop in leaf.loops)
        return [
            (name, self.names.get((_buffer(leaf, side), name, nbytes), nbytes)) for name, nbytes in strides
        ]


def named_strides(body: Sequence[Node]) -> Strides:
    """`in_per_row`, `out_per_row`, and `out_per_row_2` for a region whose rows have another pitch."""
    names: dict[tuple[str, str, int], str] = {}
    lines: dict[str, list[StrideLine]] = {}
    variants: Counter[str] = Counter()
    for leaf in _own_leaves(body):
        sides: tuple[Direction, ...] = ("in", "out") if isinstance(leaf, Move) else ("out",)
        for loop in leaf.loops:
            values = {}
            for side in sides:
                nbytes, buffer = _stride(loop, side), _buffer(leaf, side)
                stem = f"{buffer}_per_{loop.name}"
                if nbytes > 1 and (buffer, loop.name, nbytes) not in names:
                    variants[stem] += 1
                    name = names[buffer, loop.name, nbytes] = (
                        stem if variants[stem] == 1 else f"{stem}_{variants[stem]}"
                    )
                    values[name] = nbytes
            if values:
                earlier = lines.setdefault(loop.name, [])
                earlier.append(StrideLine(values, leaf.label if earlier else ""))
    return Strides(names, [line for of_a_loop in lines.values() for line in of_a_loop])


def _buffer(leaf: Leaf, side: Direction) -> str:
    return "stage" if isinstance(leaf, Move) and leaf.stage == f"{side}put" else side


def _stride(loop: Loop, side: Direction) -> int:
    return loop.input_stride if side == "in" else loop.output_stride


def _own_leaves(nodes: Sequence[Node]) -> Iterator[Move | Span | Fill]:
    """Not those of stretches, which are functions of their own."""
    for node in nodes:
        if isinstance(node, For | FirstPart | Staged):
            yield from _own_leaves(node.body)
        elif isinstance(node, Move | Span | Fill):
            yield node
