"""The four routes: when each applies, and how it rewrites a plan's regions.

joined prefix   as the next, and full tiles are multiples of 16 INT8 channels: one run, then the final tile
channel walker  one pixel in three or more C tiles, with contiguous channels: a loop, then the final tile
direct calls    at most eight tiles, each of them one run: a call for each tile, with no loop
general         always: loops merged into the longest runs
"""

from dataclasses import replace

from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import BLOCK, C, D, H, TileClass, Tiling, W

from . import rewrites
from .notes import Note
from .regions import Fill, Region, gap_fills, regions

MOST_DIRECT_CALLS = 8
NO_WHOLE_TILES = "the kernel does not move whole tiles"

TITLES = {
    "joined_prefix": "joined prefix",
    "channel_walker": "channel walker",
    "direct_call": "direct calls",
    "general": "general traversal",
}


def choose(plan: Plan) -> list[Note]:
    """The first route that applies, after those that rank before it."""
    tiling = plan.tiling
    if tiling is None or plan.empty or plan.is_slice:
        return only_general("the tensor is empty" if plan.empty else NO_WHOLE_TILES)
    dense = plan.input if plan.output.tiled else plan.output
    strides = [dense_strides(dense)[axis] if axis >= 0 else 0 for axis in tiling.axes]
    walker = _why_not_walker(tiling, strides[C] == ITEMSIZE[dense.dtype])
    joinable = tiling.tile[C] % BLOCK == 0 and tiling.itemsize == 1
    return _ranked(
        walker or (None if joinable else "a full C tile is not a multiple of 16 INT8 values"),
        walker,
        _why_not_direct(tiling, plan.tile_classes, strides, ITEMSIZE[dense.dtype]),
    )


def only_general(why_not: str) -> list[Note]:
    """The same where one reason rules out all the other routes."""
    return _ranked(why_not, why_not, why_not)


def _ranked(*reasons: str | None) -> list[Note]:
    every = (*reasons, None)
    return list(map(Note, TITLES, TITLES.values(), every[: every.index(None) + 1]))


def _why_not_walker(tiling: Tiling, contiguous_channels: bool) -> str | None:
    if tiling.grid[C] < 3:
        return "there are fewer than three C tiles"
    if tiling.slices > 1 or max(tiling.extents[:C]) > 1:
        return "there is more than one pixel"
    return None if contiguous_channels else "the dense side's channels are not contiguous"


def _why_not_direct(
    tiling: Tiling, classes: tuple[TileClass, ...], strides: list[int], itemsize: int
) -> str | None:
    if tiling.tile_count > MOST_DIRECT_CALLS:
        return f"there are more than {MOST_DIRECT_CALLS} tiles"
    for tiles in classes:
        run = 1
        for axis in (C, W, H, D):
            if tiles.extents[axis] > 1 and strides[axis] != run * itemsize:
                return "a tile is not one run on the dense side"
            run *= tiles.extents[axis]
        channels = tiles.extents[C]
        in_order = channels == tiles.stored_channels and not (tiling.blocked and channels > BLOCK)
        if tiles.pixels > 1 and not (in_order and tiling.itemsize == 1):
            return "padding, blocks or byte planes separate the pixels of a tile"
    return None


def rewrite(plan: Plan, route: str) -> list[Region | Fill]:
    """A plan's regions and its alignment gaps, shaped as the route visits them."""
    work: list[Region | Fill] = [*regions(plan), *gap_fills(plan)]
    if route == "general":
        return [_merged(item) for item in work]
    if route == "direct_call":
        calls = [call for item in work for call in _each_tile(item)]
        position = "output_offset" if plan.output.tiled else "input_offset"
        return sorted(calls, key=lambda call: getattr(call, position))
    assert plan.tiling is not None
    tiles = plan.tiling.grid[C]
    full: list[Region | Fill] = []
    final: list[Region | Fill] = []
    for item in work:
        between = next(loop for loop in item.loops if loop.name == "tile_c")
        if between.extent == tiles:  # the final tile is full too, and still a call of its own
            item, last = rewrites.peel(item, between)
            final.append(last)
        (full if between.extent > 1 else final).append(item)
    if route == "joined_prefix":
        full = [_labelled(_merged(item), "the full tiles, joined") for item in full]
    else:
        full = [_labelled(_merged(item, kept_whole="tile_c"), "each full tile") for item in full]
    return full + [_labelled(_merged(item), "the final tile") for item in final]


def _merged(item: Region | Fill, kept_whole: str = "") -> Region | Fill:
    kept = tuple(loop for loop in item.loops if loop.name == kept_whole)
    return rewrites.with_loops(item, kept + rewrites.merge(loop for loop in item.loops if loop not in kept))


def _labelled(item: Region | Fill, label: str) -> Region | Fill:
    return replace(item, label=label) if isinstance(item, Region) else item


def _each_tile(item: Region | Fill) -> list[Region | Fill]:
    between = tuple(loop for loop in item.loops if loop.between_tiles)
    return [_labelled(_merged(tile), "one tile") for tile in rewrites.unroll(item, between)]
