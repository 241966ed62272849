"""Order and merge a plan's loops for the device, whose panels span the last three loops of a nest."""

from operator import attrgetter

from tessgen.loops.regions import CHANNEL, Loop, Region, gap_fills, regions
from tessgen.loops.rewrites import merge, reorder, with_loops
from tessgen.planning.conversions import COPY
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.specs.layouts import contiguous_strides, dense_strides

PANEL_AXES = 3

_input_stride, _output_stride = attrgetter("input_stride"), attrgetter("output_stride")


def is_serial(plan: Plan) -> bool:
    """Whether one work-item does it all, as the Detess contract has it for output that is not dense."""
    if plan.conversion != COPY or not plan.input.tiled or plan.empty:
        return False
    shape = plan.output.shape
    usual = contiguous_strides(shape, ITEMSIZE[plan.output.dtype])
    axes = zip(shape, dense_strides(plan.output), usual, strict=True)
    return any(extent > 1 and stride != dense for extent, stride, dense in axes)


def moves(plan: Plan) -> list[Region]:
    """The regions of a plan, each with at least one loop."""
    serial = is_serial(plan)
    return [with_loops(region, _ordered(region, serial)) for region in regions(plan)]


def gaps(plan: Plan) -> list[Region]:
    """The alignment gaps of a tiled output, as regions of bytes that have no input."""
    found = []
    for fill in gap_fills(plan):
        loops = (*fill.loops, Loop("byte", fill.nbytes, 0, 1))
        merged = merge(Loop(loop.name, loop.extent, 0, loop.output_stride) for loop in loops)
        found.append(Region(fill.label, 0, fill.output_offset, reorder(merged, _output_stride) or loops[-1:]))
    return found


def _ordered(region: Region, serial: bool) -> tuple[Loop, ...]:
    """In the output's physical order, except that the input's fastest loop joins the panel."""
    if region.padding:  # it follows the channels, so that loop stays whole and last
        channel = region.loop(CHANNEL)
        loops = (*reorder(merge(region.without(channel)), _output_stride), channel)
    else:
        loops = reorder(merge(region.loops), _output_stride) or (Loop("element", 1, 0, 0),)
    if serial or len(loops) <= PANEL_AXES:
        return loops
    fastest = min(loops[:-1], key=_input_stride)
    if fastest in loops[-PANEL_AXES:]:
        return loops
    others = [loop for loop in loops if loop != fastest]
    others.insert(1 - PANEL_AXES, fastest)
    return tuple(others)
