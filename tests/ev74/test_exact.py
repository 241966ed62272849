"""Every operation gives the reference's bytes on the model, in both DMA modes, flushing or not."""

import random

import numpy as np
import pytest

import tessgen as tg
from ev74.harness import MODES, WORKERS, assert_exact, assert_exact_in_every_mode, busy_plan, kernel_of
from support.requests import FLOATS, SIZES, f32, permuted, plan_of, random_plan
from tessgen.planning.admission import check_window
from tessgen.planning.operations import CORE, ROUNDINGS

SCALES = pytest.mark.parametrize("scale", [0.074, f32(0x00345677)], ids=["arithmetic", "table"])
RESULTS = pytest.mark.parametrize("dtype", ["float32", "bfloat16"])


@pytest.fixture
def rng():
    return np.random.default_rng(74)


@pytest.mark.slow
@pytest.mark.parametrize("hundred", range(7))
def test_generated_dequant_cases(hundred, rng):
    for seed in range(100 * hundred, 100 * hundred + 100):
        assert_exact_in_every_mode(random_plan(tg.Dequant, seed, 3000 if seed % 5 else 80000), rng)


@pytest.mark.parametrize("operation", [operation for operation in CORE if operation is not tg.Dequant])
@pytest.mark.slow
def test_generated_cases_of_the_other_operations(operation, rng):
    for seed in range(60):
        plan = random_plan(operation, seed, 3000 if seed % 4 else 60000)
        assert_exact_in_every_mode(plan, rng, pitch_bits=(16, 16, 6)[seed % 3])


@pytest.mark.parametrize(
    "operation", [each for each, row in CORE.items() if tg.Strided in row.output_layouts]
)
def test_windows(operation, rng):
    for seed in range(25):
        whole, choose = random_plan(operation, seed, 20000), random.Random(seed)
        origin = tuple(choose.randrange(extent or 1) for extent in whole.input.shape)
        shape = [choose.randint(min(n, 1), n - at) for n, at in zip(whole.input.shape, origin, strict=True)]
        plan = check_window(whole.op, whole.input, tg.TensorSpec(shape, whole.output.dtype), origin)
        assert_exact_in_every_mode(plan, rng)


@pytest.mark.parametrize("worker", WORKERS, ids=lambda worker: worker.stem)
@pytest.mark.slow
def test_many_panels_with_pitches_that_fit_and_that_do_not(worker, rng):
    plan = busy_plan(worker)
    kernel = kernel_of(plan)
    wide, narrow = tg.ev74.Model("immediate"), tg.ev74.Model(pitch_bits=4)
    assert_exact(plan, kernel.on(wide), rng)
    assert_exact(plan, kernel.on(narrow), rng)
    assert narrow.counters.transfers > 20 * wide.counters.transfers


@SCALES
@RESULTS
def test_dequant_around_vectors_and_blocks(scale, dtype, rng):
    blocks = [count * 8192 + beyond for count in (1, 2, 4, 5, 9) for beyond in (-16, -1, 0, 1, 17)]
    for length in (*range(1, 35), 255, 256, 257, *blocks):
        assert_exact_in_every_mode(plan_of(tg.Dequant(scale, -66), (length,), "int8", dtype), rng)


@SCALES
@RESULTS
@pytest.mark.parametrize("columns", [15, 16, 17, 255, 256, 4095, 4097, 8193])
def test_dequant_of_pitched_rows(scale, dtype, columns, rng):
    layouts = tg.Strided((columns + 3, 1)), tg.Strided(((columns + 5) * SIZES[dtype], SIZES[dtype]))
    assert_exact_in_every_mode(plan_of(tg.Dequant(scale, 9), (7, columns), "int8", dtype, *layouts), rng)


@SCALES
@RESULTS
@pytest.mark.parametrize("length", [47, 8192 + 47])
def test_dequant_repeatedly_at_every_address_phase(scale, dtype, length, rng):
    plan = plan_of(tg.Dequant(scale, 5), (length,), "int8", dtype)
    kernels = [kernel_of(plan, tg.ev74.Model(*mode)) for mode in MODES]
    input_sweep = [(phase, 0) for phase in range(64)]
    output_sweep = [(1, phase) for phase in range(0, 64, SIZES[dtype])]
    for phases in input_sweep + output_sweep:
        for kernel in kernels:
            assert_exact(plan, kernel, rng, phases)


@RESULTS
def test_dequant_of_every_code_with_hard_parameters(dtype, rng):
    scales = 1, 0x00008000, 0x007FFFFF, 0x00800000, 0x3DCCCCCD, 0x3F800000, 0x3F808000, 0x3F818000, 0x7F7FFFFF
    for scale in scales:
        for zero_point in (0, 3, 2**24 + 1, 2**24 + 3, -(2**24) - 1, 2**31 - 1, -(2**31)):
            plan = plan_of(tg.Dequant(f32(scale), zero_point), (256,), "int8", dtype)
            assert_exact_in_every_mode(plan, rng, np.arange(256, dtype=np.uint8))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_quantizing_subnormal_operands_and_products(rounding, rng):
    """The inputs lie around where a product rounds to zero, becomes normal, and reaches each half."""
    multipliers = [
        1,
        2,
        3,
        0x00400000,
        0x007FFFFF,
        0x00800000,
        0x3F000000,
        0x3F800000,
        0x4AFFFFFF,
        0x4B000000,
    ]
    multipliers += [0x7E800000, 0x7F7FFFFF, *rng.integers(1, 0x7F800000, 12), *rng.integers(1, 1 << 23, 4)]
    for bits in multipliers:
        products = np.array([2.0**-150, 2.0**-149, 2.0**-126, 2.0**-103, *np.arange(1, 9) / 2])
        centres = np.minimum(products / f32(bits), 3e38).astype(np.float32).view(np.int32)
        near = np.maximum(centres[:, None] + np.arange(-3, 4), 0).ravel()
        magnitudes = np.concatenate([near, rng.integers(0, 1 << 23, 200)]).astype(np.uint32)
        source = np.concatenate([magnitudes, magnitudes | np.uint32(1 << 31)])
        plan = plan_of(tg.Quant(f32(bits), 1, rounding), source.shape, "float32", "int8")
        assert_exact_in_every_mode(plan, rng, source)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", FLOATS[1:])
def test_quantizing_every_16_bit_pattern(rounding, dtype, rng):
    for multiplier, zero_point in ((1.0, 0), (255.12, -128), (2.0**-127, 5), (3e38, 127), (2.0**22, -1)):
        plan = plan_of(tg.Quant(multiplier, zero_point, rounding), (65536,), dtype, "int8")
        assert_exact_in_every_mode(plan, rng, np.arange(65536, dtype=np.uint16))


@pytest.mark.parametrize("channels", ["compact", "pad16"])
def test_detess_keeps_every_bfloat16_pattern(channels):
    bits = np.resize(np.arange(65536, dtype=np.uint16), (1873, 35))
    layout = tg.MlaTiled((500, 35), channels=channels)
    kernel = kernel_of(plan_of(tg.Detess(), bits.shape, "bfloat16", "bfloat16", layout))
    assert np.array_equal(kernel(tg.reference.tile(bits, layout), out=np.zeros_like(bits)), bits)


@pytest.mark.parametrize(
    ("channels", "expected"),
    [("compact", "feff00010203" + "00" * 10), ("pad16", "feff00" + "fd" * 13 + "010203" + "fd" * 13)],
)
def test_padding_and_gaps_against_literal_bytes(channels, expected):
    layout = tg.MlaTiled((2, 3), channels=channels)
    kernel = kernel_of(plan_of(tg.QuantTess(0.5, -3), (2, 3), "float32", "int8", None, layout))
    values = np.array([[2, 4, 6], [8, 10, 12]], np.float32)
    assert kernel(values, out=np.full(len(expected) // 2, 77, np.int8)).tobytes().hex() == expected


@pytest.mark.parametrize("channels", [8177, 8193, 16390])
def test_padded_pixels_that_fill_or_outgrow_a_slot(channels, rng):
    layout = tg.MlaTiled((3, channels), channels="pad16")
    for dense in (None, permuted((3, channels), "bfloat16", (1, 0))):
        plan = plan_of(tg.Tess(), (3, channels), "bfloat16", "bfloat16", dense, layout)
        assert_exact_in_every_mode(plan, rng)


def test_spans_that_nearly_fill_the_address_space():
    """Only the pages that hold elements are ever touched."""
    stride = (1 << 31) - (1 << 20)
    plan = plan_of(
        tg.Dequant(0.5, 1), (2, 300), "int8", "float32", tg.Strided((stride, 1)), tg.Strided((stride, 4))
    )
    codes, values = (np.zeros(spec.nbytes, np.uint8) for spec in (plan.input, plan.output))
    tg.reference.view(codes, plan.input)[:] = [[3], [5]]
    kernel_of(plan)(memoryview(codes), out=memoryview(values))
    assert tg.reference.view(values, plan.output).tolist() == [[1.0] * 300, [2.0] * 300]
