"""What lowering does for the memory system: bands of rows, prefetching, and stores past the caches.

The thresholds come from the benchmark's machine. docs/speed.md has the reason for each.
"""

from collections.abc import Sequence
from dataclasses import replace

from tessrun.tiling import C, W

from ..plan import Plan
from ..targets import Target
from . import rewrites
from .movers import Mover, Run, Shuffle, Transpose
from .nests import Leaf, Move
from .regions import Region
from .sides import LANES, Sides

_BAND_ROWS = 4
_LINE, _PAGE = 64, 4096
_BEYOND_L2, _STRAINS_L3, _BEYOND_THE_CACHES = 512 << 10, 8 << 20, 24 << 20  # bytes on both sides together
_MOST_READ_STREAMS, _MOST_WRITE_STREAMS = 12, 24  # that the processor's own prefetcher keeps up with
# Bursts so long that a split cache line at each end does not matter, and that one written twice does not.
_LONG_BURST, _ENDLESS_BURST = 1 << 10, 1 << 18


def wants_bands(plan: Plan) -> bool:
    """Whether a dense row crosses too many tiles, each of which is a stream of its own."""
    most = _MOST_WRITE_STREAMS if plan.output.tiled else _MOST_READ_STREAMS
    return plan.tiling is not None and plan.tiling.grid[W] * plan.tiling.grid[C] > most


def in_bands(region: Region) -> list[Region]:
    """Cut the rows of tall tiles into bands. A tile of two bands is better finished at once."""
    row = region.loop("row")
    return rewrites.split(region, row, _BAND_ROWS, "band") if row.extent > 2 * _BAND_ROWS else [region]


def prefetch_distance(plan: Plan, target: Target, leaves: Sequence[Leaf]) -> int:
    """How many bytes ahead a converting load asks for its input, or 0 if it does not.

    That helps where one stream of input sets the pace. Several planes keep enough lines coming unasked.
    """
    if not _worth_prefetching(plan, target) or plan.input.nbytes < plan.output.nbytes:
        return 0
    if any(isinstance(leaf, Move) and _reads_planes(leaf.mover) for leaf in leaves):
        return 0
    # Where only some lines come from main memory, the processor's own prefetcher does not run far enough.
    return 6400 if _STRAINS_L3 <= _nbytes(plan) < _BEYOND_THE_CACHES else 1024


def _reads_planes(mover: Mover) -> bool:
    if isinstance(mover, Shuffle):
        return mover.pattern.loads[-1] > _PAGE
    return isinstance(mover, Transpose) and mover.loads.stride > _PAGE


def with_prefetches(plan: Plan, target: Target, leaves: list[Leaf]) -> list[Leaf]:
    """The leaves, in which a direct run that hops among too many streams asks for its next cache lines."""
    return list(map(_with_prefetch, leaves)) if _worth_prefetching(plan, target) else leaves


def _worth_prefetching(plan: Plan, target: Target) -> bool:
    return "prefetch" in target.abilities and _nbytes(plan) >= _BEYOND_L2


def _nbytes(plan: Plan) -> int:
    return plan.input.nbytes + plan.output.nbytes


def _with_prefetch(leaf: Leaf) -> Leaf:
    if not (isinstance(leaf, Move) and isinstance(leaf.mover, Run) and leaf.mover.direct and leaf.loops):
        return leaf
    hop = leaf.loops[-1]
    scattered = hop.extent > _MOST_READ_STREAMS and leaf.count < _LINE and hop.input_stride > 2 * _LINE
    return replace(leaf, mover=replace(leaf.mover, ahead=2 * _LINE)) if scattered else leaf


def stream_alignment(plan: Plan, target: Target, leaves: Sequence[Leaf], sides: Sides) -> int:
    """The alignment of the output at which it is stored past the caches, or 0 if it never is.

    That pays for an output that could not stay in them, and only if cache lines are written whole: part of
    a line costs several times as much as all of it.
    """
    if "stream" not in target.abilities or _nbytes(plan) < _BEYOND_THE_CACHES:
        return 0
    needs = [_alignment(leaf, sides) if isinstance(leaf, Move) else 0 for leaf in leaves]
    return max(needs, default=0) if all(needs) else 0


def _alignment(move: Move, sides: Sides) -> int:
    """The alignment of the output at which a move writes nearly all its lines whole, or 0 if at none."""
    mover, burst = move.mover, _burst(move.mover, move.count, sides)
    # How the bursts repeat, innermost first.
    repeats = [(2, mover.twin[1])] if mover.twin else []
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
        return nbytes * (whole and not sides.output.planar)
    if count % mover.step:
        return 0
    if isinstance(mover, Shuffle):
        offsets = [store.offset for store in mover.pattern.stores if store.count == LANES]
        solid = len(offsets) * LANES * unit == mover.step * mover.output_stride
        return nbytes * (solid and offsets == [index * LANES * unit for index in range(len(offsets))])
    line_a_step = mover.step * mover.output_stride == LANES * unit == _LINE
    return nbytes * (isinstance(mover, Transpose) and line_a_step)
