"""The model catches faults that are seeded in the workers' text, and counts what moves."""

import math
import re

import numpy as np
import pytest

import tessgen as tg
from ev74 import harness
from ev74.harness import WORKERS, assert_exact, busy_plan, compiled, kernel_of, plan_for, tiles_for
from support.requests import SIZES, f32, permuted, plan_of
from tessgen.ev74 import workers
from tessgen.planning.operations import CORE
from tessrun.kernels.buffers import allocate_bytes

WAIT = re.compile(r"wait_group_events\(1, &[\w\[\]]+\)")
# In the order of the text. Only a worker with a table has the last.
WHEN_EACH_WAIT_IS_MISSING = [
    r"transfer \d+ overflows the queue|in flight under transfer \d+ .* into input_slots",
    r"transfer \d+ overflows the queue|retirement of transfer \d+ .* out of output_slots",
    r"a load of .* input_slots uses a buffer in flight under transfer \d+",
    r"a store of .* output_slots reuses a slot before the retirement of transfer \d+",
    r"at its end, work-group 0: transfer \d+ .* out of output_slots .* was never waited for",
    r"a load of .* table uses a buffer in flight under transfer 1 ",
]
DENSE = plan_of(tg.Dequant(0.5), (100000,), "int8", "float32")
SHORT = plan_of(tg.Dequant(0.5), (64,), "int8", "float32")


def run(plan, device, program=None):
    """The output of a call on zeros."""
    output = allocate_bytes(plan.output.nbytes)
    return kernel_of(plan, device, program)(bytes(plan.input.nbytes), out=memoryview(output))


def edited(plan, *edits):
    """A program whose one worker has each `(old, new)` replaced."""
    worker = workers.worker_for(plan)
    text = workers.source(worker)
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return compiled({worker: text})


@pytest.mark.parametrize("index", range(len(WHEN_EACH_WAIT_IS_MISSING)))
@pytest.mark.slow
def test_removing_any_wait_from_any_worker_is_caught(index):
    mutants = {}
    for worker, text in harness.sources().items():
        waits = list(WAIT.finditer(text))
        assert len(waits) == text.count("wait_group_events") == 5 + worker.table
        if index < len(waits):
            mutants[worker] = f"{text[: waits[index].start()]}(void)0{text[waits[index].end() :]}"
    program = compiled(mutants)
    for worker in mutants:
        for dma in ("deferred", "immediate"):
            # Only the first two waits depend on rows that go one by one.
            device = tg.ev74.Model(dma, pitch_bits=4 if index < 2 else 16)
            with pytest.raises(tg.DeviceError, match=WHEN_EACH_WAIT_IS_MISSING[index]):
                run(busy_plan(worker), device, program)


@pytest.mark.parametrize(
    ("plan", "old", "new", "message"),
    [
        (
            DENSE,
            "next * INPUT_SLOT",
            "in * INPUT_SLOT",
            r"transfer 2 of 8192 .* reuses a slot .* transfer 1 ",
        ),
        (DENSE, "2 * OUTPUT_SLOT)", "OUTPUT_SLOT + 64)", r"a store .* of output_slots is out of bounds"),
        (
            DENSE,
            "load_lanes(from + done)",
            "load_lanes(from + done - 1)",
            r"byte -1 of input_slots is out of",
        ),
        (DENSE, "2 * INPUT_SLOT)", "INPUT_SLOT + 64)", r"transfer 2 .* of input_slots is out of bounds"),
        (DENSE, "memory + box->input", "memory + 1 + box->input", r"transfer \d+ .* mapped for reading"),
        (DENSE, "memory + box->output", "memory + box->input", r"transfer \d+ .* mapped for writing"),
        (
            DENSE,
            "2 * INPUT_SLOT)",
            "3 * INPUT_SLOT)",
            r"local memory to 90288 bytes, over the budget of 83968",
        ),
        (
            DENSE,
            "group * each + min(group, extra)",
            "group * each",
            r"work-group 1: .* work-group 0 has already",
        ),
        (DENSE, "&departed[out]);\n}", "&departed[0]);\n}", r"event \d+ has no transfer in flight"),
        (SHORT, "vector < vectors", "vector <= vectors", r"a load of 16 bytes at device .* out of bounds"),
        (SHORT, "(memory + walk->output)", "(memory + walk->output + 1)", r"a store .* is not aligned"),
        (SHORT, "vload16(vector, from)", "vload16(vector, memory + walk->output)", r"mapped for reading"),
    ],
)
def test_a_fault_is_named(plan, old, new, message):
    program = edited(plan, (old, new))
    for dma in ("deferred", "immediate"):
        with pytest.raises(tg.DeviceError, match=message):
            run(plan, tg.ev74.Model(dma), program)


def test_a_fault_gives_its_line_in_the_source_and_the_model_goes_on():
    device, source = tg.ev74.Model(), tg.emit(SHORT, "ev74").splitlines()
    with pytest.raises(tg.DeviceError, match="tessgen_dequantize_int8_to_float32, line") as caught:
        run(SHORT, device, edited(SHORT, ("vector < vectors", "vector <= vectors")))
    assert "vload16(vector, from)" in source[int(re.search(r"line (\d+)", str(caught.value))[1]) - 1]
    assert_exact(SHORT, kernel_of(SHORT, device), np.random.default_rng(0))


def test_a_pitch_that_the_field_cannot_hold_is_a_fault():
    plan = plan_of(tg.Detess(), (4, 70000), "int8", "int8", tg.MlaTiled((4, 16)))
    assert_exact(plan, kernel_of(plan), np.random.default_rng(0))
    with pytest.raises(tg.DeviceError, match=r"and 70000 bytes; the field has 16 bits"):
        run(plan, tg.ev74.Model(), edited(plan, ("level[1].pitch <= job->widest_pitch ? rows : 1", "rows")))


def test_the_dma_mode_says_when_bytes_move():
    plan = plan_of(tg.Dequant(1.0, -7), (300,), "int8", "float32")
    program = edited(plan, ("out < min(panels, job->output_slots)", "out < 0"))
    for dma, expected in (("deferred", 0.0), ("immediate", 7.0)):
        values = np.zeros(300, np.float32)
        with pytest.raises(tg.DeviceError, match="never waited for"):
            kernel_of(plan, tg.ev74.Model(dma), program)(np.zeros(300, np.int8), out=values)
        assert values.tolist() == [expected] * 300


def test_flushing_is_real_and_stays_inside_the_job():
    """A worker that simply multiplied would be wrong on a device that flushes."""
    plan = plan_of(tg.Quant(2.0**127), (1,), "float32", "int8")
    naive = edited(plan, ("magnitude < LEAST_NORMAL", "magnitude < 0"))
    subnormal = np.array([2.0**-127], np.float32)
    assert kernel_of(plan, tg.ev74.Model(flush=False), naive)(subnormal).tolist() == [1]
    assert kernel_of(plan, None, naive)(subnormal).tolist() == [0]
    assert kernel_of(plan)(subnormal).tolist() == [1]
    assert (subnormal * np.float32(0.5)).view(np.uint32).tolist() == [0x00200000]


@pytest.mark.parametrize("operation", CORE)
def test_each_byte_of_dense_work_crosses_the_dma_once(operation):
    for worker in workers.workers_of(operation):
        plan = plan_for(worker, operation, (40, 50, 48), tiles_for(operation, (20, 50, 16)))
        device = tg.ev74.Model()
        run(plan, device)
        counters, table_bytes = device.counters, 256 * SIZES[plan.output.dtype] * worker.table
        assert counters.dma_bytes_written == plan.output.nbytes
        assert (counters.direct_bytes_read, counters.direct_bytes_written) == (0, 0)
        assert counters.dma_bytes_read == plan.input.nbytes + 4 * table_bytes
        assert counters.peak_work_groups == 4


@pytest.mark.parametrize(("dtype", "slots"), [("float32", 80 << 10), ("bfloat16", 48 << 10)])
@pytest.mark.parametrize("table", [False, True])
def test_dequant_moves_blocks_of_8192_in_the_contracts_local_memory(dtype, slots, table):
    plan = plan_of(tg.Dequant(f32(1) if table else 0.5), (1, 16, 64, 128), "int8", dtype)
    device = tg.ev74.Model()
    run(plan, device)
    guards = 2 * 16 * (1 + SIZES[dtype])
    assert device.counters.transfers == 2 * 16 + 4 * table
    assert device.counters.peak_local_bytes == slots + guards + 256 * SIZES[dtype] * table
    with pytest.raises(tg.DeviceError, match="over the budget"):
        run(plan, tg.ev74.Model(local_bytes=slots))


@pytest.mark.parametrize(
    ("shape", "source", "result", "transfers"),
    [
        ((500, 40), tg.Strided((48, 1)), None, 0),  # short spans
        ((5000,), tg.Strided((3,)), None, 0),  # scatter
        (
            (32, 32, 8),
            permuted((32, 32, 8), "int8", (2, 0, 1)),
            permuted((32, 32, 8), "float32", (2, 0, 1)),
            2,
        ),
        ((64, 128), permuted((64, 128), "int8", (1, 0)), None, 2),  # one gather panel
    ],
)
def test_dequant_takes_the_way_that_suits_its_strides(shape, source, result, transfers):
    device = tg.ev74.Model()
    run(plan_of(tg.Dequant(0.5), shape, "int8", "float32", source, result), device)
    direct = 0 if transfers else math.prod(shape)
    assert device.counters.transfers == transfers
    assert (device.counters.direct_bytes_read, device.counters.direct_bytes_written) == (direct, 4 * direct)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_detess_has_one_work_item_and_one_output_slot_unless_its_output_is_dense(dtype):
    shape, size, tiles = (400, 300), SIZES[dtype], tg.MlaTiled((400, 300))
    dense = plan_of(tg.Detess(), shape, dtype, dtype, tiles)
    one_slot = edited(dense, ("2 * OUTPUT_SLOT)", "OUTPUT_SLOT)"))
    for layout in (tg.Strided((310 * size, size)), permuted(shape, dtype, (1, 0))):
        device = tg.ev74.Model()
        run(plan_of(tg.Detess(), shape, dtype, dtype, tiles, layout), device, one_slot)
        assert device.counters.peak_work_groups == 1
    with pytest.raises(tg.DeviceError, match="output_slots is out of bounds"):
        run(dense, tg.ev74.Model(), one_slot)


def test_there_is_a_worker_for_each_dtype_and_mode():
    counts = {operation.__name__: len(list(workers.workers_of(operation))) for operation in CORE}
    assert (counts["Dequant"], counts["Detess"], counts["QuantTess"], len(WORKERS)) == (4, 2, 12, 24)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dma": "lazy"}, "dma is 'lazy'"),
        ({"flush": 1}, "flush is 1"),
        ({"pitch_bits": 33}, "pitch_bits is 33"),
        ({"local_bytes": "big"}, "local_bytes is 'big'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tg.DeviceError, match=message):
        tg.ev74.Model(**options)


def test_mappings_keep_their_phase_stay_apart_and_fit_32_bits():
    device = tg.ev74.Model()
    first, second = device.map(0x7000_0123, 1 << 31, False), device.map(0x9000_0FFF, 1 << 30, True)
    assert (first % 4096, second % 4096) == (0x123, 0xFFF)
    assert 0 < first < first + (1 << 31) + 4096 <= second <= (1 << 32) - (1 << 30)
    with pytest.raises(tg.DeviceError, match="no room for 1073741824 more bytes"):
        device.map(0x1000, 1 << 30, True)
    device.unmap(first)
    assert device.map(0x1000, 1 << 30, True) < second
