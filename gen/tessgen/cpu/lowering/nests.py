"""Arrange moves and fills into one tree of loops, and share that tree out among parts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tessgen.cpu.movers.mover import LONG_RUN, Mover
from tessgen.cpu.movers.run import Run
from tessgen.cpu.movers.sides import Sides
from tessgen.loops.notes import MoveNote
from tessgen.loops.regions import Fill, Loop

ENOUGH_STEPS = 16  # a loop this long shares out well enough among the chip's eight cores
_TINY = 256  # elements
_WHOLE_UNROLL, _PARTIAL_UNROLL = 16, 4  # steps. Counting a few short runs took up to a tenth of the time


@dataclass(frozen=True)
class Move:
    """One call of a mover at each point of `loops`."""

    label: str
    input_offset: int
    output_offset: int
    loops: tuple[Loop, ...]
    mover: Mover
    count: int
    share_step: int = 0  # if not 0, each part moves its own share of the count, in multiples of this
    stage: Literal["input", "output"] | None = None  # the side that is a stage, and not the kernel's own

    @property
    def note(self) -> MoveNote:
        return MoveNote(self.label, self.mover.kind, self.count, self.mover.describe(self.count))


class Index(NamedTuple):
    """`offset` plus each loop's index times its step."""

    offset: int
    terms: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Span:
    """`count` pixels of a row source, converted straight into the output, or into the staged row."""

    label: str
    row: Index
    column: Index
    output_offset: int
    loops: tuple[Loop, ...]
    count: int
    staged: bool

    @property
    def note(self) -> MoveNote:
        summary = f"{'staged rows' if self.staged else 'spans'} of {self.count} pixels"
        return MoveNote(self.label, "span", self.count, summary)


@dataclass(frozen=True)
class Staged:
    """At each point of `loops`, its body fills a stage on the stack and then empties it."""

    loops: tuple[Loop, ...]
    nbytes: int
    slack: int  # of those, at each end
    summary: str
    body: tuple[Node, ...]


@dataclass(frozen=True)
class For:
    """A loop. The leaves under it know their own strides along it."""

    name: str
    extent: int
    body: tuple[Node, ...]
    shared: bool = False  # each part takes its own share of the extent
    unroll: int = 1  # steps at a time
    collapsed: tuple[Loop, ...] = ()  # the loops that it counts through, if it stands for several

    @property
    def indices(self) -> tuple[str, ...]:
        return tuple(loop.name for loop in self.collapsed) or (self.name,)

    @property
    def divisors(self) -> list[int]:
        """The steps of it in one step of each collapsed loop."""
        return [math.prod(x.extent for x in self.collapsed[at + 1 :]) for at in range(len(self.collapsed))]


@dataclass(frozen=True)
class FirstPart:
    """Work too small to share, which part 0 does."""

    body: tuple[Node, ...]


@dataclass(frozen=True)
class OwnRow:
    """The work on one row of an image, which the part that owns this row does."""

    row: Index
    body: tuple[Node, ...]


@dataclass(frozen=True)
class Stretch:
    """Work that takes the fast path, and the exact path if a special value is seen in it or before it."""

    body: tuple[Node, ...]
    indices: tuple[str, ...]  # of the loops around it
    name: str = "stretch"  # of its function

    @property
    def shared(self) -> bool:
        return is_shared(self.body)


Leaf = Move | Span | Fill | Staged
Node = For | FirstPart | OwnRow | Stretch | Leaf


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


def collapsed(nodes: Sequence[Node]) -> Iterator[Node]:
    """Stages hide their rows and tiles from sharing. Where the loops around them are short, join those."""
    for node in nodes:
        leaves = list(_leaves([node]))
        if _steps(node) >= 4 * ENOUGH_STEPS or not all(isinstance(each, Staged) for each in leaves):
            yield node
            continue
        for leaf in leaves:
            steps = math.prod(loop.extent for loop in leaf.loops)
            if leaf.loops[1:]:
                yield For("step", steps, (leaf,), collapsed=leaf.loops)
            else:
                yield For(leaf.loops[0].name, steps, (leaf,)) if leaf.loops else leaf


def _leaves(nodes: Sequence[Node]) -> Iterator[Leaf]:
    for node in nodes:
        yield from [node] if isinstance(node, Leaf) else _leaves(node.body)


def share(nodes: Sequence[Node], groups: int) -> tuple[Node, ...]:
    """Mark one loop or count on the way to each leaf as shared, so that every byte belongs to one part."""
    shared: list[Node] = []
    for node in nodes:
        if isinstance(node, For) and node.extent < ENOUGH_STEPS and _steps(node) > 2 * node.extent:
            shared.append(replace(node, body=share(node.body, groups)))
        elif isinstance(node, For) and _steps(node) > 1:
            shared.append(replace(node, shared=True))
        elif isinstance(node, Move) and _steps(node) > 1:
            shared.append(replace(node, share_step=node.mover.step * groups))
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
        isinstance(node, OwnRow)
        or (isinstance(node, For) and node.shared)
        or (isinstance(node, Move) and node.share_step > 0)
        for node in walk(nodes)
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


def unrolled(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Unroll each innermost loop whose body is so small that counting is much of its cost."""
    done: list[Node] = []
    for node in nodes:
        if not isinstance(node, Leaf):
            node = replace(node, body=unrolled(node.body))
        done.append(replace(node, unroll=_unroll(node)) if isinstance(node, For) else node)
    return tuple(done)


def _unroll(loop: For) -> int:
    if loop.shared or not all(isinstance(node, Move | Fill) for node in loop.body):
        return 1
    elements = sum(move.count if isinstance(move.mover, Run) else _TINY for move in moves(loop.body))
    if 0 < loop.extent * elements <= _TINY and loop.extent <= _WHOLE_UNROLL:
        return loop.extent
    return _PARTIAL_UNROLL if 0 < 8 * elements <= _TINY else 1


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    """Every node of a tree, each before its body."""
    for node in nodes:
        yield node
        if isinstance(node, Staged) or not isinstance(node, Leaf):
            yield from walk(node.body)


def moves(nodes: Sequence[Node]) -> Iterator[Move]:
    """The moves of a tree, in order."""
    return (node for node in walk(nodes) if isinstance(node, Move))
