"""Lower a pixel operation: the ordinary movers, fed with spans of a frame whose place comes with the call.

The converted image is treated as a dense tensor whose rows lie so far apart that no loop merges across them.
An input offset in it is then a row and a column of the image, which the emitted code looks up in the frame.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from tessrun.dtypes import ITEMSIZE
from tessrun.specs import Strided, TensorSpec

from ..operations import PixelOperation
from ..pixels import frame_channels
from ..plan import Plan
from ..targets import Target
from . import nests, rewrites, shuffles
from .movers import Mover, Run
from .pixel_arithmetic import Arithmetic, cheapest
from .regions import Fill, Loop, Region, gap_fills, regions
from .sides import LANES, Side, Sides

ROW = 1 << 32
SLACK = 64  # bytes on each side of the staged row, which movers may read


@dataclass(frozen=True)
class Span(Mover):
    """Pixels of one row, converted straight into the output, or into the staged row for other movers."""

    kind = "span"
    staged: bool

    def describe(self, count: int) -> str:
        return f"{'staged rows' if self.staged else 'spans'} of {count} pixels"


@dataclass(frozen=True)
class Frames:
    """What a pixel kernel needs besides its loops."""

    arithmetic: Arithmetic
    order: tuple[int, ...]
    reorders: dict[int, shuffles.Pattern]  # by the frame's channel count: 16 pixels into the tensor's order
    pixel_bytes: int  # once converted
    line_bytes: int  # of the staged row; 0 if none is staged


def as_copy(plan: Plan) -> Plan:
    """The plan from the converted image on. Only lowering reads it, which does not look at its operation."""
    shape, size = plan.output.shape, ITEMSIZE[plan.output.dtype]
    strides = (*[0] * (len(shape) - 3), ROW, shape[-1] * size, size)
    return replace(plan, input=TensorSpec(shape, plan.output.dtype, Strided(strides)))


def sides_of(plan: Plan) -> Sides:
    line = plan.output.shape[-2] * plan.output.shape[-1] * ITEMSIZE[plan.output.dtype]
    return replace(Sides.of(as_copy(plan)), follows_input=True, readable_bytes=line + 2 * SLACK)


def body(plan: Plan, moves: Callable[[Region], Iterable[nests.Leaf]]) -> tuple[nests.Node, ...]:
    """The loops over rows, each with the moves that `moves` chooses for the regions within a row."""
    copy, sides = as_copy(plan), sides_of(plan)
    groups: dict[tuple[int, object], list[nests.Leaf]] = {}
    for region in regions(copy):
        loops = rewrites.merge(region.loops)
        rows = rewrites.reorder((loop for loop in loops if loop.input_stride >= ROW), sides.leading_stride)
        first_row, within = divmod(region.input_offset, ROW)
        inside = replace(region, input_offset=within + SLACK, loops=tuple(x for x in loops if x not in rows))
        key = first_row, tuple((loop.name, loop.extent, loop.input_stride) for loop in rows)
        for leaf in moves(inside):
            groups.setdefault(key, []).append(
                replace(leaf, loops=rows + rewrites.reorder(rewrites.drop(leaf.loops), sides.leading_stride))
            )
    trees = [_rows(plan, leaves, sides, key[0]) for key, leaves in groups.items()]
    gaps = [rewrites.with_loops(fill, rewrites.drop(fill.loops)) for fill in gap_fills(copy)]
    nodes = (*trees, *nests.share(nests.fuse(gaps, sides)))
    return nodes if nests.is_shared(nodes) else nests.unshared(nodes)


def _rows(plan: Plan, leaves: list[nests.Leaf], sides: Sides, first_row: int) -> nests.Node:
    """One nest of row loops. Parts share out whole rows, so that none needs another's staged row."""
    channels, width = plan.output.shape[-1], plan.output.shape[-2]
    pixel = channels * sides.code_bytes
    rows = tuple(itertools.takewhile(lambda loop: loop.input_stride >= ROW, leaves[0].loops))
    moves = [leaf for leaf in leaves if isinstance(leaf, nests.Move)]
    if all(_is_whole_pixels(move, channels) for move in moves):
        span, base = Span(pixel, pixel, 0, staged=False), first_row * ROW - SLACK
        leaves = [
            leaf
            if isinstance(leaf, Fill)
            else replace(
                leaf, mover=span, count=leaf.count // channels, input_offset=leaf.input_offset + base
            )
            for leaf in leaves
        ]
    else:
        stage = nests.Move(
            leaves[0].label, first_row * ROW, 0, rows, Span(pixel, pixel, 0, staged=True), width
        )
        leaves = [stage, *leaves]
    nodes = nests.fuse(leaves, sides, len(rows))
    longest = max(rows, key=lambda loop: min(loop.extent, nests.ENOUGH_STEPS), default=None)
    for loop in reversed(rows):
        nodes = (nests.For(loop.name, loop.extent, nodes, shared=loop == longest),)
    return nodes[0] if rows else nests.FirstPart(nodes)


def _is_whole_pixels(move: nests.Move, channels: int) -> bool:
    return (
        isinstance(move.mover, Run)
        and not move.mover.planes
        and move.count >= 2 * LANES * channels
        and move.count % channels == 0
    )


def frames_of(plan: Plan, target: Target, nodes: tuple[nests.Node, ...]) -> Frames:
    assert isinstance(plan.op, PixelOperation)
    channels, pixels = plan.output.shape[-1], plan.op.pixels
    order, pixel = tuple(pixels.channel_order or range(channels)), channels * ITEMSIZE[plan.output.dtype]
    byte = Side(1, planar=False, converts=False)
    plain = Sides(byte, byte, code_bytes=1, follows_input=True, readable_bytes=1)
    reorders = {}
    for count in frame_channels(pixels, channels):
        group, inner = Loop("", LANES, count, channels), Loop("", channels, 1, 1)
        pattern = shuffles.pattern(plain, group, inner, 0, 0, (0, 0), order)
        assert pattern is not None
        reorders[count] = pattern
    staged = any(isinstance(move.mover, Span) and move.mover.staged for move in nests.moves(nodes))
    line = sides_of(plan).readable_bytes if staged else 0
    return Frames(cheapest(plan.op, "shuffle" in target.abilities), order, reorders, pixel, line)
