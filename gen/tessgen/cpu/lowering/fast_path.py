"""Divide a kernel into stretches, each of which is redone if the fast path met a special value in it.

The fast path leaves out the steps that only NaN and overflow need, and notes whether it saw such a value. The
exact path then serves for the rest of the call, so at most one stretch is wasted. A stretch should be a small
share of the work, and yet long enough that testing its outcome costs nothing.

The steps that it leaves out are up to two fifths of a Cast, and of quantizing on AVX2.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tessgen.loops import rewrites
from tessgen.loops.notes import Note
from tessgen.loops.regions import Loop

from .nests import FirstPart, For, Leaf, Move, Node, Staged, Stretch, moves, walk

NOTE = Note("optimistic", "no steps for NaN or overflow until a value needs them")

_ENOUGH_STRETCHES = 8
_SHORT_STEP, _PIECE = 1 << 10, 8 << 10  # bytes of input


def in_pieces(leaf: Leaf) -> Iterator[Leaf]:
    """A leaf whose loop around the stretches has steps of a useful size."""
    if isinstance(leaf, Staged):
        yield leaf
        return
    stretches = 1
    for loop in leaf.loops:
        stretches *= loop.extent
        if stretches >= _ENOUGH_STRETCHES:
            steps = _steps_of_a_piece(loop.extent, loop.input_stride)
            yield from rewrites.split(leaf, loop, steps, f"{loop.name}_piece") if steps else [leaf]
            return
    if isinstance(leaf, Move) and (steps := _steps_of_a_piece(leaf.count, leaf.mover.input_stride)):
        yield from _count_in_pieces(leaf, steps)
    else:
        yield leaf


def _steps_of_a_piece(extent: int, stride: int) -> int:
    """A power of two, or 0 for a loop that is best left whole."""
    if not 0 < stride < _SHORT_STEP or extent * stride < 4 * _PIECE:
        return 0
    return _PIECE >> (stride.bit_length() - 1)


def _count_in_pieces(move: Move, steps: int) -> Iterator[Move]:
    """Whole pieces, and the rest. A rest too short for the mover takes the last piece with it."""
    pieces, rest = divmod(move.count, steps)
    if 0 < rest < move.mover.step:
        pieces, rest = pieces - 1, rest + steps
    loop = Loop("piece", pieces, move.mover.input_stride * steps, move.mover.output_stride * steps)
    yield replace(move, loops=rewrites.drop((*move.loops, loop)), count=steps)
    if rest:
        yield replace(rewrites.advanced(move, loop, pieces), count=rest)


def mark(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Put every move in one stretch, and number the stretches if there are several."""
    marked = _marked(nodes, (), 1)
    several = sum(isinstance(node, Stretch) for node in walk(marked)) > 1
    return _numbered(marked, itertools.count(1)) if several else marked


def _marked(nodes: Sequence[Node], indices: tuple[str, ...], repeats: int) -> tuple[Node, ...]:
    """The loops around these nodes have `indices`, and run them `repeats` times."""
    marked: list[Node] = []
    for node in nodes:
        if isinstance(node, FirstPart):
            marked.append(FirstPart(_marked(node.body, indices, repeats)))
        elif isinstance(node, For) and repeats < _ENOUGH_STRETCHES and _has_long_steps(node):
            marked.append(
                replace(node, body=_marked(node.body, (*indices, *node.indices), repeats * node.extent))
            )
        elif marked and isinstance(previous := marked[-1], Stretch):
            marked[-1] = replace(previous, body=(*previous.body, node))
        else:
            marked.append(Stretch((node,), indices) if any(moves([node])) else node)
    return tuple(marked)


def _numbered(nodes: Sequence[Node], numbers: Iterator[int]) -> tuple[Node, ...]:
    named: list[Node] = []
    for node in nodes:
        if isinstance(node, Stretch):
            node = replace(node, name=f"{node.name}_{next(numbers)}")
        elif not isinstance(node, Leaf):
            node = replace(node, body=_numbered(node.body, numbers))
        named.append(node)
    return tuple(named)


def _has_long_steps(node: For) -> bool:
    loops = (loop for move in moves(node.body) for loop in move.loops if loop.name == node.name)
    is_staged = any(isinstance(each, Staged) for each in walk(node.body))
    return is_staged or any(loop.input_stride >= _SHORT_STEP for loop in loops)
