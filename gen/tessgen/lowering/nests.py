"""Arrange moves and fills into one tree of loops, and share that tree out among parts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .movers import LONG_RUN, Mover, Run
from .regions import Fill, Loop
from .sides import Sides

ENOUGH_STEPS = 16  # a loop this long shares out well enough among the chip's eight cores
_TINY = 256  # elements


@dataclass(frozen=True)
class Move:
    """One call of a mover at each point of `loops`."""

    label: str
    input_offset: int
    output_offset: int
    loops: tuple[Loop, ...]
    mover: Mover
    count: int
    shared: bool = False  # each part moves its own share of the count


@dataclass(frozen=True)
class For:
    """A loop. The leaves under it know their own strides along it."""

    name: str
    extent: int
    body: tuple[Node, ...]
    shared: bool = False  # each part takes its own share of the extent

    @property
    def unroll(self) -> int:
        """How many steps to do at a time, where the body is so small that counting is much of its cost."""
        leaves = [node for node in self.body if isinstance(node, Move | Fill)]
        elements = sum(move.count if isinstance(move.mover, Run) else _TINY for move in moves(leaves))
        if self.shared or len(leaves) < len(self.body) or not elements:
            return 1
        if self.extent * elements <= _TINY and self.extent <= 16:
            return self.extent
        return 4 if 8 * elements <= _TINY else 1


@dataclass(frozen=True)
class FirstPart:
    """Work too small to share, which part 0 does."""

    body: tuple[Node, ...]


@dataclass(frozen=True)
class Attempt:
    """Work that is tried the quick way, and done the careful way if that fails or has failed before."""

    body: tuple[Node, ...]


Leaf = Move | Fill
Node = For | FirstPart | Attempt | Move | Fill


def fuse(leaves: Sequence[Leaf], sides: Sides, depth: int = 0) -> tuple[Node, ...]:
    """Nest the leaves, those that walk the leading side in step under one loop, so that it is read once."""
    groups: dict[object, list[Leaf]] = {}
    for position, leaf in enumerate(leaves):
        loop = leaf.loops[depth] if depth < len(leaf.loops) else None
        key = (loop.name, loop.extent, sides.leading_stride(loop)) if loop else position
        groups.setdefault(key, []).append(leaf)
    return tuple(
        For(key[0], key[1], fuse(group, sides, depth + 1)) if isinstance(key, tuple) else group[0]
        for key, group in groups.items()
    )


def share(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Mark one loop or count on the way to each leaf as shared, so that every byte belongs to one part."""
    shared: list[Node] = []
    for node in nodes:
        if isinstance(node, For) and node.extent < ENOUGH_STEPS and _steps(node) > 2 * node.extent:
            shared.append(replace(node, body=share(node.body)))
        elif isinstance(node, For | Move) and _steps(node) > 1:
            shared.append(replace(node, shared=True))
        elif shared and isinstance(previous := shared[-1], FirstPart):
            shared[-1] = FirstPart((*previous.body, node))
        else:
            shared.append(FirstPart((node,)))
    return tuple(shared)


def can_share(nodes: Sequence[Node]) -> bool:
    """Whether any work could go to a second part."""
    return any(_steps(node) > 1 for node in nodes)


def is_shared(nodes: Sequence[Node]) -> bool:
    """Whether `share` found anything to share out."""
    return any(
        isinstance(node, For | Move) and (node.shared or (isinstance(node, For) and is_shared(node.body)))
        for node in nodes
    )


def unshared(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Nodes that are all part 0's, without the marks that say so."""
    return tuple(inner for node in nodes for inner in (node.body if isinstance(node, FirstPart) else [node]))


def _steps(node: Node) -> int:
    """The most pieces that one loop or count in a node can be cut into."""
    if isinstance(node, For):
        return max(node.extent, *map(_steps, node.body))
    # A count is worth cutting only into pieces of many vectors.
    return node.count // LONG_RUN if isinstance(node, Move) else 0


def moves(nodes: Sequence[Node]) -> Iterator[Move]:
    """The moves of a tree, in order."""
    for node in nodes:
        if isinstance(node, Move):
            yield node
        elif not isinstance(node, Fill):
            yield from moves(node.body)
