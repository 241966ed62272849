"""The arithmetic of each conversion, on every target: whole input domains, and the known hard values."""

import itertools

import numpy as np
import pytest

import tessgen as tg
from support.exactness import assert_exact, assert_same_bytes, compiled
from support.requests import f32, plan_of, quanttess, schedule_of
from support.tools import CPU_TARGETS
from tessgen import reference
from tessgen.building.units import FLAGS
from tessgen.planning.operations import ROUNDINGS
from tessgen.tools.verify import samples

ALL_WORDS = np.arange(1 << 16, dtype=np.uint16)
HALVES = ("float16", "bfloat16")


def floats(*values):
    """FP32 values; an int stands for bits."""
    bits = [value if isinstance(value, int) else np.float32(value).view(np.uint32) for value in values]
    return np.array(bits, np.uint32)


def every_word(dtype, multiplier, zero_point, rounding):
    return quanttess(
        (1 << 16,), tg.MlaTiled((1 << 16,)), dtype, tg.QuantTess(multiplier, zero_point, rounding)
    )


def native_half(plan):
    return "_s16_f16(" in tg.emit(plan, "a65")


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_all_16_bit_inputs_in_each_rounding_mode(target):
    numbers = [
        (1.0, 0),
        (0.5, -3),
        (0.1, 127),
        (255.12458585747225, -128),
        (2.0**-127, 5),
        (16.0, 9),
        (3e38, 1),
    ]
    plans = [every_word(dtype, *pair, mode) for dtype in HALVES for pair in numbers for mode in ROUNDINGS]
    # Reversed, they start with a NaN, which sends all of them the careful way.
    inputs = [(samples.without_specials(plan, ALL_WORDS), ALL_WORDS[::-1].copy()) for plan in plans]
    assert_exact(plans, target, FLAGS, inputs=inputs)


@pytest.mark.parametrize("dtype", HALVES)
def test_which_requests_take_the_native_fp16_path(dtype):
    assert all(native_half(every_word(dtype, 1.0, 0, mode)) for mode in ROUNDINGS)
    assert all(native_half(every_word(dtype, 0.5, -3, mode)) for mode in ("nearest_even", "toward_zero"))
    assert not any(native_half(every_word(dtype, m, 0, "nearest_even")) for m in (0.1, 3.0, 2.0**-140))


def test_half_of_the_least_fp16_is_lost_in_fp16_so_rounding_up_must_widen():
    assert reference.quantize(np.uint16(1).view(np.float16), 0.5, 0, "toward_positive") == 1
    assert not native_half(every_word("float16", 0.5, 0, "toward_positive"))


@pytest.mark.slow
def test_every_eligible_power_of_two_is_exact_on_the_a65():
    exponents = (-130, -100, -30, -24, -14, -9, -2, 3, 8, 15, 60, 112)
    cases = itertools.product(HALVES, exponents, ("nearest_even", "toward_negative"))
    eligible = list(filter(native_half, (every_word(dtype, 2.0**e, 7, mode) for dtype, e, mode in cases)))
    assert len(eligible) > 20
    assert_exact(eligible, "a65", inputs=[ALL_WORDS] * len(eligible))


NANS = floats(0x7FC00000, 0xFFC00000, 0x7F800001, 0xFFFFFFFF, 0x7FBFFFFF)
ONE = np.array([1], np.int8)
HARD = [
    (
        tg.Quant(1, 5),
        floats(2147483520.0, 2.0**31, 1e10, np.inf, -1e10, -np.inf),
        "int8",
        [127] * 4 + [-128] * 2,
    ),
    (tg.Quant(2, 1), floats(2.0**32), "int8", [127]),
    (tg.Quant(2, -3), NANS, "int8", [-3] * 5),
    (tg.Quant(1, -128), floats(200.0), "int8", [72]),
    (tg.Quant(1, 1), floats(0.5, 1.5, 2.5, -0.5, -1.5), "int8", [1, 3, 3, 1, -1]),
    (tg.Quant(0.1), floats(5.0, 25.0, 45.0), "int8", [0, 2, 4]),
    (tg.Quant(1), floats(0x3EFFFFFF), "int8", [0]),
    (tg.Quant(51, 25), floats(-2.5), "int8", [-103]),
    (tg.Quant(2.0**-127), floats(2.0**127), "int8", [1]),
    (tg.Quant(1, 0, "toward_positive"), floats(0x00000001), "int8", [1]),
    (tg.Dequant(1, 2**24 + 1), ONE, "float32", floats(-16777215.0)),
    (tg.Dequant(0.1, 3), 3 * ONE, "float32", [0]),
    (tg.Dequant(f32(0x3F808000)), ONE, "bfloat16", [0x3F80]),
    (tg.Dequant(f32(0x3F818000)), ONE, "bfloat16", [0x3F82]),
    (tg.Dequant(f32(0x7F7FFFFF)), ONE, "bfloat16", [0x7F80]),
    (tg.Dequant(f32(0x00000001)), -ONE, "bfloat16", [0x8000]),
    (tg.Cast(), floats(0x7F800001, 0x7FFFFFFF), "bfloat16", [0x7FC0, 0x7FFF]),
]
BITS = {"int8": np.int8, "bfloat16": np.uint16, "float32": np.uint32}


def hard_cases():
    """Each row at lengths around the vector width; quantizing also on each route, where one tile is dense."""
    for op, values, result, answers in HARD:
        source = "int8" if values.dtype == np.int8 else "float32"
        for length in (1, 10, 16, 17, 83):
            yield plan_of(op, (length,), source, result), values, np.array(answers, BITS[result]), None
        if isinstance(op, tg.Quant):
            fused = tg.QuantTess(op.multiplier, op.zero_point, op.rounding)
            for shape, tile in (((49,), 16), ((49,), 17), ((2, 17), 17), ((9, 17), 17)):
                plan = quanttess(shape, tg.MlaTiled((tile,)), op=fused)
                yield plan, values, np.array(answers, np.int8), plan.output.layout


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_hard_values_in_every_lane(target):
    cases = list(hard_cases())
    with compiled([case[0] for case in cases], target) as runner:
        for index, (plan, values, answers, layout) in enumerate(cases):
            for turn in range(len(values)):
                source, expected = (np.resize(np.roll(a, turn), plan.input.shape) for a in (values, answers))
                expected = reference.tile(expected, layout) if layout else expected
                actual = runner.run(f"k{index}", source, np.full(plan.output.nbytes, 0x55, np.uint8))
                assert_same_bytes(actual, expected.view(np.uint8), f"{plan.op} {plan.output}")


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_dequant_of_all_codes(target):
    scales = (1.0, 0.074, f32(0x3F808000), f32(1), f32(0x007FFFFF), f32(0x00012345), 2.0**-126, 1e30, 3.4e38)
    zero_points = (0, -66, 127, 1000, 40000, 2**24 + 1, -(2**31), 2**31 - 1)
    cases = itertools.product(scales, zero_points, ("float32", "bfloat16"))
    plans = [plan_of(tg.Dequant(scale, zero), (256,), "int8", dtype) for scale, zero, dtype in cases]
    assert_exact(plans, target, inputs=[np.arange(256, dtype=np.uint8)] * len(plans))


@pytest.mark.parametrize("target", ["a65", "avx2"])
def test_an_integer_scale_gives_every_code_its_bf16(target):
    rng = np.random.default_rng(5)
    numbers = [(10 ** rng.uniform(-5, 4), int(rng.integers(-128, 128))) for _ in range(30)]
    numbers += [(1.0, 127), (0.99999, -128), (2.0**-18, 0), (16383.9, 3), (f32(0x3F808000), 0), (3.0, -66)]
    plans = [plan_of(tg.Dequant(*pair), (256,), "int8", "bfloat16") for pair in numbers]
    scales = [schedule_of(plan, target).shortcuts.get("integer_scale") for plan in plans]
    assert None in scales
    assert sum(scale.half == 0x8000 for scale in filter(None, scales)) > 10
    assert any(scale.half != 0x8000 for scale in filter(None, scales))
    assert_exact(plans, target, inputs=[np.arange(256, dtype=np.uint8)] * len(plans))


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_all_bf16_patterns_survive(target):
    shape, plans, inputs = (64, 32, 32), [], []
    for layout in (
        tg.MlaTiled((7, 5, 3)),
        tg.MlaTiled((7, 5, 20), None, "pad16"),
        tg.MlaCBlocked((7, 5, 32)),
    ):
        detess = tg.Detess() if isinstance(layout, tg.MlaTiled) else tg.DetessBlocked()
        plans.append(plan_of(tg.Tess(), shape, "bfloat16", "bfloat16", None, layout))
        plans.append(plan_of(detess, shape, "bfloat16", "bfloat16", layout))
        plans.append(plan_of(tg.DetessCast(), shape, "bfloat16", "float32", layout))
        inputs += [ALL_WORDS, *[reference.tile(ALL_WORDS.reshape(shape), layout)] * 2]
    assert_exact(plans, target, inputs=inputs)


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_cast_of_every_high_half_at_each_rounding_boundary(target):
    lows = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    values = (ALL_WORDS.astype(np.uint32)[:, None] << 16 | lows).ravel()
    plans = [
        plan_of(tg.Cast(), values.shape, "float32", "bfloat16"),
        plan_of(tg.Cast(), (1 << 16,), "bfloat16", "float32"),
    ]
    assert_exact(
        plans,
        target,
        FLAGS,
        inputs=[(samples.without_specials(plans[0], values), values[::-1].copy()), ALL_WORDS],
    )
