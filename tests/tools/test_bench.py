"""That the benchmarks run, and check what they time. No test asserts a speed."""

import ctypes
import faulthandler
import itertools
import json
import mmap
import os
import re
import resource
import signal
import sys

import numpy as np
import pytest

import tessgen as tg
from support.commands import run, tessgen
from support.paths import EXAMPLES, ROOT
from support.requests import plan_of, random_plan, random_window
from support.tools import missing, need_module
from tessgen.planning.operations import PUBLIC
from tessgen.reading import project
from tessgen.tools import bench
from tessgen.tools.bench import streams, timing, two_pass

GUARD = 1 << 16  # whole pages of any size, and more than an input below


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_numpy_contender_is_right_for_any_request():
    plans = [random_plan(operation, seed) for operation in PUBLIC for seed in range(15)]
    plans += [
        random_window(operation, seed) for operation in (tg.DetessDequant, tg.Dequant) for seed in range(5)
    ]
    for plan in [*plans, *project.read(EXAMPLES / "operations.toml").plans.values()]:
        if not plan.empty:
            bench.check(plan, "NumPy", two_pass.contender(plan), timing.buffers(plan, False)[0], exact=True)


def test_a_wrong_contender_is_not_timed():
    plan = plan_of(tg.Quant(100), (64,), "float32", "int8")
    with pytest.raises(tg.Error, match="idle gives"):
        bench.measure(plan, tg.prepare(plan), False, 0, {"idle": lambda source, result: lambda: None})


@pytest.mark.parametrize("sizes", [(4192, 1056), (1056, 4192), (3296, 4576), (64, 96)])
def test_the_limit_reads_and_writes_as_much_as_a_kernel(sizes):
    """Both sides have vectors left after the main loop, so every word that is read shows in the output."""
    for kind, bind in streams.contenders(*sizes).items():
        source, result = (timing.aligned_bytes(size + 64) for size in sizes)
        call, read = bind(source, result), []
        for word in range(0, source.size, 8):
            source[:], result[:] = 0, 0
            source[word] = 1
            call()
            read += [word] if result.any() else []
        assert read == list(range(0, sizes[0], 8)), kind
        source[:] = 1
        call()
        assert np.flatnonzero(result).tolist() == list(range(sizes[1])), kind


def faults(bind, input_bytes, output_bytes, readable):
    """Whether a loop dies, in a child process, if only `readable` bytes of its input can be read."""
    memory = np.frombuffer(mmap.mmap(-1, 2 * GUARD), np.uint8)
    guard = ctypes.c_void_p(memory[GUARD:].ctypes.data)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(GUARD), 0) == 0
    call = bind(memory[GUARD - readable :][:input_bytes], timing.aligned_bytes(output_bytes))
    child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            call()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSEGV


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("sizes", [(4096, 1024), (4192, 1024)], ids=["no remainder", "a remainder"])
def test_the_limit_keeps_the_reads_that_no_write_depends_on(sizes):
    """A compiler would drop the reads after the last write. They leave no trace but a fault."""
    for kind, bind in streams.contenders(*sizes).items():
        assert faults(bind, *sizes, readable=sizes[0] - 16), kind
        assert not faults(bind, *sizes, readable=sizes[0]), kind


def test_the_bench_command(capsys):
    assert tessgen("bench", EXAMPLES / "operations.toml", "narrow", "--seconds", 0) == 0
    assert re.search(r"^narrow( +\d+\.\d+){5}(  unsteady)?$", capsys.readouterr().out, re.M)
    assert tessgen("bench", EXAMPLES / "kernels.toml", "--target", "ev74") == 1


def test_the_report_has_the_machine_and_the_threads(tmp_path):
    path = tmp_path / "report.json"
    assert tessgen("bench", EXAMPLES / "operations.toml", "narrow", "--seconds", 0, "--report", path) == 0
    report = json.loads(path.read_text())
    assert report["machine"]["processor"]
    assert {"1", str(report["machine"]["threads"])} <= report["kernels"]["narrow"][
        "checked_call_on_threads"
    ].keys()


def test_a_figure_rests_on_undisturbed_batches_and_says_when_they_scatter():
    assert timing.Timing.of([2, 2, 2], [2, 30, 2, 40, 2, 35, 31]) == (2, 0)
    assert timing.Timing.of([5], [9, 5, 4]) == (4, float("inf"))
    scattered, steady = (timing.Times(1, 1, {}, spread) for spread in (0.5, 0.1))
    assert bench.steadiest(iter([scattered, steady]).__next__) is steady
    assert not bench.steadiest(lambda: scattered).is_steady


def test_the_command_says_when_it_is_disturbed(capsys, monkeypatch):
    monkeypatch.setattr(timing, "_preemptions", itertools.count().__next__)
    assert tessgen("bench", EXAMPLES / "operations.toml", "narrow", "--seconds", 0) == 0
    assert re.search(r"unsteady\nDo not trust", capsys.readouterr().out)


@pytest.mark.slow
def test_the_benchmark_writes_its_tables_and_its_chart(tmp_path):
    for name in ("torch", "onnxruntime", "matplotlib"):
        need_module(name)
    if "TESSGEN_ARM_ROOT" not in os.environ:
        missing("TESSGEN_ARM_ROOT, from .ci/arm64-root")
    options = "--only", "ssd", "--runs", 1, "--seconds", 0, "-o", tmp_path
    run(sys.executable, "-m", "bench", "rows", "calls", "a65_rows", *options, cwd=ROOT / "tests")
    assert "geometric mean" in (tmp_path / "rows.md").read_text()
    assert "ssd_head" in (tmp_path / "speed.svg").read_text()
    assert "a bound call" in (tmp_path / "calls.md").read_text()
    # A model, unlike a clock, says the same on every run.
    row = re.search(r"ssd_input \|(.*)", (tmp_path / "a65_rows.md").read_text())[1].split("|")
    assert float(row[0]) <= 0.8 * float(row[4])
