"""Every operation on every CPU target, over random ranks, layouts and strides, and on literal bytes."""

import numpy as np
import pytest

import tessgen as tg
from support.exactness import assert_exact, assert_same_bytes, compiled, expected_bytes
from support.requests import permuted, plan_of, quanttess, random_plan, random_window, schedule_of
from support.tools import BOARD_FIRST, CPU_TARGETS
from tessgen.cpu.lowering import nests
from tessgen.planning.operations import PUBLIC, Copy
from tessgen.tools.verify import samples


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("operation", PUBLIC)
@pytest.mark.parametrize(
    "seeds", [range(10), pytest.param(range(10, 40), marks=pytest.mark.slow)], ids=["first", "more"]
)
def test_random_requests(seeds, operation, target):
    assert_exact([random_plan(operation, seed) for seed in seeds], target)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_600_random_dequant_requests(target):
    assert_exact([random_plan(tg.Dequant, seed) for seed in range(40, 640)], target)


@pytest.mark.parametrize("target", BOARD_FIRST)
def test_random_slices_of_the_input(target):
    operations = (tg.DetessDequant, tg.DetessCast, tg.Dequant, Copy)
    assert_exact([random_window(operation, seed) for operation in operations for seed in range(15)], target)


def image_plans():
    """Each conversion between planar or interleaved pixels and each layout, for few channels and for many."""
    for channels in (1, 3, 4, 9, 37):
        shape = (3, 37, channels)
        layouts = [
            tg.MlaTiled((2, 37, 20)),
            tg.MlaTiled((2, 37, 64), None, "pad16"),
            tg.MlaCBlocked((3, 20, 64)),
        ]
        for order in ((0, 1, 2), (2, 0, 1)):
            wide = permuted(shape, "float32", order)
            for layout in layouts:
                yield plan_of(tg.QuantTess(9.5, -7), shape, "float32", "int8", wide, layout)
                yield plan_of(tg.CastTess(), shape, "float32", "bfloat16", wide, layout)
                yield plan_of(tg.DetessDequant(0.3, 4), shape, "int8", "float32", layout, wide)
                yield plan_of(tg.DetessCast(), shape, "bfloat16", "float32", layout, wide)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_images_reach_every_mover(target):
    plans = list(image_plans())
    kinds = {move.mover.kind for plan in plans for move in nests.moves(schedule_of(plan, target).body)}
    assert kinds >= ({"run", "gather"} if target == "portable" else {"run", "shuffle", "transpose"})
    assert_exact(plans, target)


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_parts_write_disjoint_bytes_that_add_up_to_the_whole(target):
    plans = [random_plan(operation, seed, most=200_000) for operation in PUBLIC for seed in range(100, 112)]
    plans = [plan for plan in plans if schedule_of(plan, target).shared and plan.output.nbytes < 1 << 20][:24]
    plans += [
        plan_of(tg.Quant(2.0), (50_003,), "float32", "int8"),
        quanttess((2, 20_001), tg.MlaTiled((20_001,))),
    ]
    rng, busiest = np.random.default_rng(3), []
    with compiled(plans, target) as runner:
        for index, plan in enumerate(plans):
            source, prefill = samples.random_input(plan, rng), samples.prefill(plan, rng)
            writers, whole = np.zeros(prefill.size, int), prefill
            for part in range(3):
                # A byte that is written differs from at least one of two opposite prefills.
                first, second = (
                    runner.run(f"k{index}", source, old, True, part, 3) for old in (prefill, ~prefill)
                )
                written = (first != prefill) | (second != ~prefill)
                writers, whole = writers + written, np.where(written, first, whole)
                busiest.append(written.mean())
            assert writers.max() == 1
            assert_same_bytes(whole, expected_bytes(plan, source, prefill), str(plan.output))
    assert len(plans) > 12
    assert max(busiest[-6:]) < 0.4


def quantized(values, layout, multiplier=0.5, zero_point=-3):
    output = tg.TensorSpec(values.shape, "int8", layout)
    plan = tg.check_inference(tg.QuantTess(multiplier, zero_point), tg.TensorSpec.of(values), output)
    return tg.prepare(plan)(values, out=np.full(output.nbytes, 0x55, np.int8)).tobytes().hex(" ")


def test_literal_padding_and_strides():
    values = np.array([[2, 4, 6], [8, 10, 12]], np.float32)
    assert (
        quantized(values, tg.MlaTiled((2, 3), None, "pad16"))
        == "fe ff 00" + " fd" * 13 + " 01 02 03" + " fd" * 13
    )
    assert quantized(values, tg.MlaTiled((2, 3))) == "fe ff 00 01 02 03" + " 00" * 10
    turned = np.arange(6, dtype=np.float32).reshape(2, 3).T
    assert quantized(turned, tg.MlaTiled((3, 2)), 1, 0) == "00 03 01 04 02 05" + " 00" * 10


@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "nbytes"),
    [
        ((256, 704, 3), "bfloat16", tg.MlaTiled((13, 141, 3)), 1_082_272),
        ((1, 601, 601), "int8", tg.MlaCBlocked((67, 601)), 365_408),
        ((1, 768, 1), "bfloat16", tg.MlaCBlocked((768, 1)), 24_576),
        ((1, 213), "bfloat16", tg.MlaCBlocked((213,)), 448),
        ((2, 3, 33), "int8", tg.MlaCBlocked((2, 3, 33)), 288),
        ((2, 3, 33), "bfloat16", tg.MlaCBlocked((2, 3, 33)), 576),
    ],
)
def test_sizes_of_real_models(shape, dtype, layout, nbytes):
    assert tg.TensorSpec(shape, dtype, layout).nbytes == nbytes


def test_byte_positions_of_real_models():
    storage = np.zeros(365_408, np.int8)
    storage[1072] = 1
    plan = plan_of(tg.DetessBlocked(), (1, 601, 601), "int8", "int8", tg.MlaCBlocked((67, 601)))
    assert np.argwhere(tg.prepare(plan)(storage)).tolist() == [[0, 0, 16]]

    storage = np.random.default_rng(0).integers(0, 256, 24_576, np.uint8)
    plan = plan_of(tg.DetessBlocked(), (1, 768, 1), "bfloat16", "bfloat16", tg.MlaCBlocked((768, 1)))
    values = tg.prepare(plan)(storage, out=np.empty((1, 768, 1), np.uint16))
    assert values.ravel().tolist() == (storage[0::32] + 256 * storage[16::32].astype(int)).tolist()
