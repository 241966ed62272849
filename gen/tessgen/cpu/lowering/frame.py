"""Lower a pixel operation: a reader and a resampler, the pixel arithmetic, and then the ordinary movers.

Long spans of a row are converted straight into the output. Otherwise the row is staged on the stack, and
movers take it from there. So the layout is planned as a copy from an image that is made of staged rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.movers import patterns
from tessgen.cpu.movers.run import Run
from tessgen.cpu.movers.sides import LANES, Side, Sides
from tessgen.loops import rewrites, routes
from tessgen.loops.notes import Notes
from tessgen.loops.regions import Fill, Loop, Region, gap_fills, regions
from tessgen.planning.conversions import COPY
from tessgen.planning.operations import PixelOperation
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs.layouts import Strided
from tessrun.specs.spec import TensorSpec

from . import choosing, float_state, nests, schedule
from .nests import Move
from .pixel_arithmetic import Arithmetic, cheapest
from .resizing import Resize, resize_for
from .schedule import Schedule

_SLACK = 64  # bytes on each side of the staged row, which movers may read


@dataclass(frozen=True)
class Image:
    """The converted image, as staged rows."""

    width: int
    channels: int
    pixel_bytes: int
    slack: int = _SLACK

    @property
    def pitch(self) -> int:
        return self.width * self.pixel_bytes + 2 * self.slack


@dataclass(frozen=True)
class Frame:
    """What a pixel kernel needs besides its schedule."""

    resize: Resize
    image: Image
    staged: bool  # whether any row goes through the stack
    arithmetic: Arithmetic
    width: int  # pixels that one step of the arithmetic converts
    order: tuple[int, ...]  # the source's channel for each of the tensor's
    reorders: dict[int, patterns.Pattern]  # by the source's channel count: 16 pixels into that order

    @property
    def unrolls(self) -> bool:
        """Whether counting a span's steps would cost about as much as their arithmetic."""
        return self.arithmetic.kind == "offset" and len(self.resize.reader.delivers) == 1

    def is_bytewise(self, count: int) -> bool:
        """Whether pixels of `count` bytes keep their order, and every byte gets the same arithmetic."""
        return self.order == tuple(range(count)) and self.arithmetic.function in (None, "flip_top_bits")


def lower(plan: Plan, isa: InstructionSet) -> tuple[Schedule, Frame]:
    """Schedule a pixel operation for an instruction set."""
    assert isinstance(plan.op, PixelOperation)
    *leading, _, width, channels = plan.output.shape
    size = ITEMSIZE[plan.output.dtype]
    image = Image(width, channels, channels * size)
    strides = Strided((*(0 for _ in leading), image.pitch, image.pixel_bytes, size))
    copy = replace(plan, input=TensorSpec(plan.output.shape, plan.output.dtype, strides))
    sides = replace(
        Sides.between(copy.input, copy.output, COPY), follows_input=True, readable_bytes=image.pitch
    )

    work = [rewrites.with_loops(region, rewrites.merge(region.loops)) for region in regions(copy)]
    gaps = [rewrites.with_loops(fill, rewrites.drop(fill.loops)) for fill in gap_fills(copy)]
    body = (*_row_nests(work, image, sides, isa), *nests.share(nests.fuse(gaps, sides), isa.groups))
    if isa.unroll > 1:
        body = nests.unrolled(body)

    resize = resize_for(plan.op.pixels, width, channels, isa)
    arithmetic, arithmetic_notes = cheapest(plan.op, isa)
    colours = (0,) if resize.reader.grey else resize.reader.colours
    order = tuple(map(colours.index, plan.op.pixels.channel_order or range(channels)))
    staged = any(isinstance(node, nests.Span) and node.staged for node in nests.walk(body))
    reorders = {count: _reorder(count, order, isa) for count in resize.reader.delivers}
    moves = schedule.move_notes(body)
    paths = [*choosing.notes(work, moves, sides, isa), schedule.sharing_note(body)]
    notes = Notes(routes.only_general(routes.NO_WHOLE_TILES), moves, list(arithmetic_notes), paths)
    checks = float_state.ARITHMETIC if arithmetic.kind == "scaled" else ()
    return (
        Schedule(plan, sides, body, schedule.functions(body, isa), checks, notes),
        Frame(resize, image, staged, arithmetic, LANES * isa.groups, order, reorders),
    )


def _row_nests(work: list[Region], image: Image, sides: Sides, isa: InstructionSet) -> Iterator[nests.Node]:
    """One nest of row loops for all the regions that cover the same rows."""
    groups: dict[tuple[int, object], tuple[tuple[Loop, ...], list[Move | Fill]]] = {}
    for region in work:
        rows = rewrites.reorder(
            (x for x in region.loops if x.input_stride >= image.pitch), sides.leading_stride
        )
        first_row, within = divmod(region.input_offset, image.pitch)
        inside = replace(region, input_offset=image.slack + within, loops=region.without(*rows))
        key = first_row, tuple((loop.name, loop.extent, loop.input_stride) for loop in rows)
        in_place = tuple(replace(loop, input_stride=0) for loop in rows)  # one buffer serves every row
        # With no partners, so that a run can become a span.
        for leaf in choosing.leaves(inside, sides, isa, partners=False):
            loops = in_place + rewrites.reorder(rewrites.drop(leaf.loops), sides.leading_stride)
            groups.setdefault(key, (rows, []))[1].append(replace(leaf, loops=loops))
    for (first_row, _), (rows, leaves) in groups.items():
        row = nests.Index(first_row, tuple((loop.name, loop.input_stride // image.pitch) for loop in rows))
        # Parts share out whole rows, so that none needs another's staged row.
        node: nests.Node = nests.OwnRow(row, nests.fuse(_from_source(leaves, row, image), sides, len(rows)))
        for loop in reversed(rows):
            node = nests.For(loop.name, loop.extent, (node,))
        yield node


def _from_source(leaves: list[Move | Fill], row: nests.Index, image: Image) -> list[nests.Leaf]:
    """The leaves of one row, with spans in place of its moves, or else with a span that stages the row."""
    if not all(isinstance(leaf, Fill) or _is_whole_pixels(leaf, image.channels) for leaf in leaves):
        return [
            nests.Span(leaves[0].label, row, nests.Index(0, ()), 0, (), image.width, staged=True),
            *leaves,
        ]
    return [leaf if isinstance(leaf, Fill) else _span(leaf, row, image) for leaf in leaves]


def _is_whole_pixels(move: Move, channels: int) -> bool:
    return (
        isinstance(move.mover, Run)
        and not move.mover.planes
        and move.count >= 2 * LANES * channels
        and move.count % channels == 0
    )


def _span(run: Move, row: nests.Index, image: Image) -> nests.Span:
    steps = tuple((loop.name, loop.input_stride // image.pixel_bytes) for loop in run.loops)
    column = nests.Index((run.input_offset - image.slack) // image.pixel_bytes, steps)
    return nests.Span(
        run.label, row, column, run.output_offset, run.loops, run.count // image.channels, False
    )


def _reorder(count: int, order: tuple[int, ...], isa: InstructionSet) -> patterns.Pattern:
    byte = Side(1, planar=False, converts=False)
    plain = Sides(byte, byte, code_bytes=1, follows_input=True, readable_bytes=1)
    group, inner = Loop("", LANES, count, len(order)), Loop("", len(order), 1, 1)
    pattern = patterns.pattern(plain, group, inner, 0, 0, (0, 0), order)
    assert pattern is not None
    return patterns.with_inserts(pattern) if isa.costs.insert else pattern
