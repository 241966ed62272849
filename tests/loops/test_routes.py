"""The four routes: when each is chosen, and that each is exact."""

import itertools

import pytest

import tessgen as tg
from support.exactness import assert_exact
from support.paths import EXAMPLES
from support.requests import FLOATS, permuted, plan_of, quanttess, schedule_of
from support.tools import CPU_TARGETS
from tessgen.building.units import FLAGS
from tessgen.cpu.lowering import nests, staging
from tessgen.loops import routes
from tessgen.planning.operations import ROUNDINGS
from tessgen.reading import project


def route_of(plan):
    return routes.choose(plan)[-1].name


def tiled(*tile, channels="compact", axes=None):
    return tg.MlaTiled(tile, axes, channels)


SIX = (2, 3, 4, 5)
ROUTES = [
    ("joined_prefix", quanttess((97,), tiled(32))),
    ("joined_prefix", quanttess((1, 1, 96), tiled(1, 1, 32, channels="pad16"))),
    ("joined_prefix", quanttess((1, 97), tg.MlaCBlocked((32,)))),
    ("joined_prefix", quanttess((97, 1), tiled(1, 1, 1, 32, axes=(-1, -1, 1, 0)))),
    ("channel_walker", quanttess((97,), tiled(17))),
    ("channel_walker", quanttess((97,), tiled(17, channels="pad16"))),
    ("channel_walker", quanttess((51,), tg.MlaCBlocked((17,)))),
    ("channel_walker", quanttess((900,), tiled(3))),
    ("channel_walker", plan_of(tg.CastTess(), (97,), "float32", "bfloat16", None, tiled(32))),
    ("direct_call", quanttess((64,), tiled(32))),  # only two C tiles
    ("direct_call", quanttess((2, 97), tiled(32))),  # two outer slices, eight tiles
    ("direct_call", quanttess((2, 97), tiled(1, 32))),  # two pixels
    ("direct_call", quanttess((7, 33), tiled(33))),
    ("direct_call", quanttess((8, 33), tiled(33, channels="pad16"))),
    ("direct_call", quanttess((1, 1, 1, 1, 2, 3), tiled(1, 1, 2, 3, axes=SIX))),
    ("direct_call", quanttess((7, 5, 3), tiled(2, 5, 3))),
    ("general", quanttess((9, 33), tiled(33))),  # nine calls
    ("general", quanttess((97,), tiled(32), strides=(8,))),
    ("general", quanttess((2, 3), tiled(2, 3, channels="pad16"))),
    ("general", quanttess((2, 32), tiled(2, 16))),
    ("general", quanttess((2, 32), tg.MlaCBlocked((2, 32)))),
    ("general", quanttess((1, 1, 1, 2, 5, 3), tiled(1, 2, 4, 3, axes=SIX))),
    ("general", quanttess((0, 97), tiled(32))),
    ("general", plan_of(tg.Quant(1.0), (97,), "float32", "int8")),
]


@pytest.mark.parametrize(("route", "plan"), ROUTES)
def test_the_route_follows_the_conditions(route, plan):
    assert route_of(plan) == route


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.slow
def test_each_side_of_each_condition_is_exact(target):
    assert_exact([plan for _, plan in ROUTES], target)


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.slow
def test_all_48_combinations(target):
    plans = list(project.read(EXAMPLES / "routes.toml").plans.values())
    assert len({(plan.input.dtype, plan.op.rounding, route_of(plan)) for plan in plans}) == 48
    assert_exact(plans, target, FLAGS)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_channel_runs_in_three_dimensions(target):
    cases = itertools.product((17, 32), ("compact", "pad16"), FLOATS, ROUNDINGS)
    plans = [
        quanttess((13, 17, 33), tiled(4, 5, c, channels=channels), dtype, tg.QuantTess(3.3, 5, rounding))
        for c, channels, dtype, rounding in cases
    ]
    assert {len(plan.tile_classes) for plan in plans} == {8}
    assert_exact(plans, target)


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.slow
def test_sixteen_classes_with_outer_axes_and_permuted_channels(target):
    shape = (2, 5, 7, 3, 9, 37)
    layouts = [tiled(2, 3, 4, 20, axes=(1, 2, 4, 5)), tg.MlaCBlocked((3, 2, 20, 4), (2, 1, 5, 4))]
    planar = permuted(shape, "float32", (0, 5, 1, 2, 3, 4)).byte_strides
    plans = [quanttess(shape, layout, strides=strides) for layout in layouts for strides in (None, planar)]
    assert {len(plan.tile_classes) for plan in plans} == {16}
    assert_exact(plans, target)


def test_the_worked_size():
    assert quanttess((1, 1, 1, 2, 5, 3), tiled(1, 2, 4, 3, axes=SIX)).output.nbytes == 48


def calls(plan):
    """The loop extents and the run lengths in a kernel's traversal."""
    body = schedule_of(plan, "portable").body
    loops = [node.extent for node in nests.walk(body) if isinstance(node, nests.For)]
    return [loops, [move.count for move in nests.moves(body)]]


def test_each_route_has_its_own_loops_and_calls():
    assert calls(quanttess((97,), tiled(32))) == [[], [96, 1]]
    assert calls(quanttess((101,), tiled(17))) == [[5], [17, 16]]
    assert calls(quanttess((7, 33), tiled(33))) == [[], [33] * 7]
    assert calls(quanttess((9, 33), tiled(33))) == [[9], [33]]


@pytest.mark.parametrize(
    ("tile", "run"), [((2, 4, 6, 20), 960), ((2, 2, 6, 20), 240), ((2, 2, 3, 20), 60), ((2, 2, 3, 16), 16)]
)
def test_the_general_route_takes_the_largest_run(tile, run, monkeypatch):
    monkeypatch.setattr(staging, "_MARGIN", 0)
    plan = quanttess((9, 2, 4, 6, 20), tiled(*tile), strides=(4000, 1920, 480, 80, 4))
    assert route_of(plan) == "general"
    assert calls(plan)[1][0] == run
