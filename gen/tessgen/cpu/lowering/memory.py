"""What lowering does for the memory system: bands of rows, prefetching, and non-temporal stores."""

from collections.abc import Sequence
from dataclasses import replace

from tessgen.cpu.isa.record import Caches
from tessgen.cpu.movers.mover import Mover
from tessgen.cpu.movers.run import Run
from tessgen.cpu.movers.shuffle import Shuffle
from tessgen.cpu.movers.sides import LANES, Sides
from tessgen.cpu.movers.transpose import Transpose
from tessgen.loops import rewrites
from tessgen.loops.notes import Note
from tessgen.loops.regions import Region
from tessgen.planning.plan import Plan
from tessrun.specs.tiling import C, W

from .nests import Leaf, Move, moves

_LINE, _PAGE = 64, 4096
_NEAR, _FAR = 1024, 6400  # bytes ahead that an input is prefetched
# Bursts so long that a split cache line at each end does not matter, and that one written twice does not.
_LONG_BURST, _ENDLESS_BURST = 1 << 10, 1 << 18


def traffic(plan: Plan) -> int:
    """The bytes on both sides together."""
    return plan.input.nbytes + plan.output.nbytes


def wants_bands(plan: Plan, caches: Caches) -> bool:
    """Whether a dense row crosses too many tiles, each of which is a stream of its own."""
    most = caches.write_streams if plan.output.tiled else caches.read_streams
    return plan.tiling is not None and plan.tiling.grid[W] * plan.tiling.grid[C] > most


def in_bands(region: Region, caches: Caches) -> list[Region]:
    """Cut the rows of tall tiles into bands. A tile of two bands is better finished at once."""
    row, rows = region.loop("row"), caches.band_rows
    return rewrites.split(region, row, rows, "band") if row.extent > 2 * rows else [region]


def prefetch_distance(plan: Plan, caches: Caches, leaves: Sequence[Leaf]) -> int:
    """How many bytes ahead a converting load asks for its input, or 0 if it does not.

    That helps where one stream of input sets the pace. Several planes keep enough lines coming unasked.
    """
    if not _reaches(plan, caches.prefetch_from) or plan.input.nbytes < plan.output.nbytes:
        return 0
    if any(_reads_planes(move.mover) for move in moves(leaves)):
        return 0
    # Where only some lines come from main memory, the processor's own prefetcher does not run far enough.
    return _FAR if traffic(plan) in caches.far_prefetch else _NEAR


def _reaches(plan: Plan, threshold: int | None) -> bool:
    return threshold is not None and traffic(plan) >= threshold


def _reads_planes(mover: Mover) -> bool:
    if isinstance(mover, Shuffle):
        return mover.pattern.loads[-1] > _PAGE
    return isinstance(mover, Transpose) and mover.loads.stride > _PAGE


def with_prefetches(plan: Plan, caches: Caches, leaves: list[Leaf]) -> list[Leaf]:
    """The leaves, in which a direct run that hops among too many streams asks for its next cache lines."""
    return (
        [_with_prefetch(leaf, caches) for leaf in leaves] if _reaches(plan, caches.prefetch_from) else leaves
    )


def _with_prefetch(leaf: Leaf, caches: Caches) -> Leaf:
    if not (isinstance(leaf, Move) and isinstance(leaf.mover, Run) and leaf.mover.direct and leaf.loops):
        return leaf
    hop = leaf.loops[-1]
    scattered = hop.extent > caches.read_streams and leaf.count < _LINE and hop.input_stride > 2 * _LINE
    return replace(leaf, mover=replace(leaf.mover, ahead=2 * _LINE)) if scattered else leaf


def non_temporal(plan: Plan, caches: Caches, leaves: Sequence[Leaf], sides: Sides) -> tuple[int, list[Note]]:
    """The alignment of the output at which its stores are non-temporal, or 0 if they never are.

    That pays for an output that could not stay in the caches, and only if cache lines are written whole:
    part of a line costs several times as much as all of it. So short bursts need an output that is aligned to
    a line, as the results that we allocate are.
    """
    if caches.non_temporal_from is None:
        return 0, []
    note = Note("streaming", "non-temporal stores")
    if not _reaches(plan, caches.non_temporal_from):
        return 0, [note._replace(why_not="they pay only for tensors that outgrow the caches")]
    needs = [_alignment(leaf, sides) if isinstance(leaf, Move) else 0 for leaf in leaves]
    if not all(needs):
        return 0, [note._replace(why_not="they pay only where whole cache lines are written")]
    return max(needs, default=0), [note]


def _alignment(move: Move, sides: Sides) -> int:
    """The alignment of the output at which a move writes nearly all its lines whole, or 0 if at none."""
    mover, burst = move.mover, _burst(move.mover, move.count, sides)
    # How the bursts repeat, innermost first.
    repeats = [(2, mover.half_offsets[1])] if mover.half_offsets else []
    repeats += [(loop.extent, loop.output_stride) for loop in reversed(move.loops)]
    if isinstance(mover, Transpose):  # it writes a line of each plane in turn
        burst, repeats = min(burst, _LINE), [(1, mover.stores.stride), *repeats]
    while repeats and repeats[0][1] == burst:
        burst *= repeats.pop(0)[0]
    if burst >= _LONG_BURST:
        return 1 if burst >= _ENDLESS_BURST else 16
    edges = burst, move.output_offset, *(stride for _, stride in repeats)
    return _LINE if burst and not any(edge % _LINE for edge in edges) else 0


def _burst(mover: Mover, count: int, sides: Sides) -> int:
    """The bytes that a call writes end to end in whole vectors, or 0 if it does not write that way."""
    nbytes, unit = count * mover.output_stride, sides.output.unit
    if isinstance(mover, Run):
        nbytes += mover.padding
        whole = (count + mover.padding) % LANES == 0 or nbytes >= _ENDLESS_BURST
        return nbytes * (whole and (mover.direct or not sides.output.planar))
    if count % mover.step:
        return 0
    if isinstance(mover, Shuffle):
        offsets = [store.offset for store in mover.pattern.stores if store.count == LANES]
        solid = len(offsets) * LANES * unit == mover.step * mover.output_stride
        return nbytes * (solid and offsets == [index * LANES * unit for index in range(len(offsets))])
    line_a_step = mover.step * mover.output_stride == LANES * unit == _LINE
    return nbytes * (isinstance(mover, Transpose) and line_a_step)
