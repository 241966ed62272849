"""What lowering does for the memory system: bands of rows, prefetching, and stores past the caches.

The thresholds come from the benchmark's machine. docs/speed.md has the reason for each.
"""

from collections.abc import Sequence
from dataclasses import replace

from tessrun.tiling import C, W

from ..plan import Plan
from ..targets import Target
from .movers import Mover, Run, Shuffle, Transpose
from .nests import Leaf, Move
from .sides import LANES, Sides

BAND_ROWS = 4
_LINE = 64
_BEYOND_L2, _FILLS_L3, _BEYOND_THE_CACHES = 512 << 10, 4 << 20, 24 << 20  # bytes on both sides together
_MOST_READ_STREAMS, _MOST_WRITE_STREAMS = 12, 24  # that the processor's own prefetcher keeps up with
# Bursts so long that a split cache line at each end does not matter, and that one written twice does not.
_LONG_BURST, _ENDLESS_BURST = 1 << 10, 1 << 18


def wants_bands(plan: Plan) -> bool:
    """Whether a dense row crosses too many tiles, each of which is a stream of its own."""
    most = _MOST_WRITE_STREAMS if plan.output.tiled else _MOST_READ_STREAMS
    return plan.tiling is not None and plan.tiling.grid[W] * plan.tiling.grid[C] > most


def prefetch_distance(plan: Plan, target: Target) -> int:
    """How many bytes ahead a converting load asks for its input, or 0 if it does not."""
    nbytes = plan.input.nbytes + plan.output.nbytes
    if "prefetch" not in target.abilities or nbytes < _BEYOND_L2:
        return 0
    # Where only some lines come from main memory, the processor's own prefetcher does not run far enough.
    return 6400 if _FILLS_L3 <= nbytes < _BEYOND_THE_CACHES else 1024


def with_prefetch(leaf: Leaf) -> Leaf:
    """A direct run that asks for its next cache lines, if it hops among too many streams."""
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
    if "stream" not in target.abilities or plan.input.nbytes + plan.output.nbytes < _BEYOND_THE_CACHES:
        return 0
    needs = [_alignment(leaf, sides) if isinstance(leaf, Move) else 0 for leaf in leaves]
    return max(needs) if all(needs) else 0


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
    return nbytes * (
        isinstance(mover, Transpose) and mover.step * mover.output_stride == LANES * unit == _LINE
    )
