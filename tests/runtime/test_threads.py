"""`threads=`: nothing writes after a call ends, whatever ends it and whichever threads there are."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, python, run, tessgen
from support.paths import ROOT
from support.requests import bundle_of, plan_of
from support.tools import need_program
from tessgen.building import pool, units
from tessrun.kernels import threads


def model(batch=1, side=48):
    b = manifests.Builder(batch)
    image = b.tessellate(b.quantize(b.input("images", (1, 2 * side, 2 * side, 3)), 255, -128), (8, 32, 3))
    tiles = [b.tiled(name, (1, side, side, 40), "int8", (2, side, 40)) for name in "ab"]
    return b.finish(*(b.dequantize(b.detessellate(head)) for head in b.mla([image], tiles, unpack=True)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    parent = tmp_path_factory.mktemp("threads")
    assert tessgen("build", manifests.written(parent, model(), "net_mpk.json"), "-o", parent) == 0
    return parent


@pytest.fixture
def in_a_process(folder):
    """Run code after `net`, `raw`, `expected` and `right(results)` have been defined."""
    opening = """
import os, sys, numpy as np, net
raw = np.random.default_rng(0).integers(-128, 128, net.mla_output_bytes[0], np.int8)
expected = net.post(raw)
right = lambda results: all(map(np.array_equal, results, expected))
"""
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}}
    return lambda code, *arguments: python(opening + code, *arguments, **options).stdout


@pytest.mark.parametrize("times", [150, pytest.param(2000, marks=pytest.mark.slow)])
def test_an_interrupt_leaves_nothing_writing(in_a_process, times):
    code = """
from support.interrupts import interrupt
out, kernel = [np.empty_like(each) for each in expected], net.kernels[list(net.kernels)[1]]
calls = [
    lambda n: net.post(raw, out=out, threads=n),
    lambda n: net.post(raw, threads=n),
    lambda n: kernel(raw, out[0], threads=n),
]
interrupt(calls, out, expected, int(sys.argv[1]))
"""
    assert in_a_process(code, times) == "0 True\n"


def test_workers_are_started_and_kept(in_a_process):
    code = """
count = lambda: len(os.listdir("/proc/self/task"))
before = count()
print(all(right(net.post(raw, threads=np.int64(4))) for _ in range(50)), count() - before)
"""
    assert in_a_process(code) == "True 3\n"


def test_with_no_thread_to_be_had_the_caller_does_the_work(in_a_process):
    code = """
import resource
out = net.post(raw, threads=2)
for each in out:
    each[...] = 0
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (2 << 20), -1))
net.post(raw, out=out, threads=64)
resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
print(right(out), len(os.listdir("/proc/self/task")) < 32)
"""
    assert in_a_process(code) == "True True\n"


def test_a_thread_that_outlives_the_main_one(in_a_process):
    code = """
import threading
def late():
    threading.main_thread().join()
    print(right(net.post(raw, threads=2)))
threading.Thread(target=late).start()
"""
    assert in_a_process(code) == "True\n"


def test_a_fork_while_another_thread_is_in_a_call(in_a_process):
    code = """
import signal, threading
def busy():
    while True:
        net.post(raw, threads=4)
threading.Thread(target=busy, daemon=True).start()
codes = set()
for _ in range(30):
    net.post(raw, threads=3)
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(not right(net.post(raw, threads=4)))
    codes.add(os.waitpid(child, 0)[1])
print(codes, flush=True)
os._exit(0)
"""
    assert in_a_process(code) == "{0}\n"


def test_workers_and_callers_may_differ_in_their_floating_point_state(in_a_process):
    code = """
import ctypes, ctypes.util, platform, tessrun
round_as = ctypes.CDLL("libm.so.6").fesetround
upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
round_as(upward)
net.kernels[list(net.kernels)[2]](raw, threads=4)  # a copy, which starts the workers in this state
round_as(0)
print(all(right(net.post(raw, threads=4)) for _ in range(50)))
out = [np.zeros_like(each) for each in expected]
round_as(upward)
try:
    net.post(raw, out=out, threads=4)
except tessrun.FloatStateError:
    print(any(each.any() for each in out))
"""
    assert in_a_process(code) == "True\nFalse\n"


def test_a_process_has_one_pool_which_outlives_its_package(folder, tmp_path):
    for name in "ab":
        shutil.copytree(folder / "net", tmp_path / name)
    code = """
import gc, os, sys, numpy, a, b
count, raw = lambda: len(os.listdir("/proc/self/task")), bytes(a.mla_output_bytes[0])
before = count()
a.post(raw, threads=3)
del a, sys.modules["a"]
gc.collect()
print(numpy.array_equal(b.post(raw, threads=3)[0], b.post(raw)[0]), count() - before)
"""
    assert python(code, cwd=tmp_path).stdout == "True 2\n"


def test_prepare_compiles_the_pool_at_its_first_use(tmp_path):
    code = """
import numpy as np, tessgen as tg
from tessgen.building import cache
x = np.ones(4, np.float32)
plan = tg.check_inference(tg.Quant(3), tg.TensorSpec.of(x), tg.TensorSpec((4,), "int8"))
kernel = tg.prepare(plan, "portable")
print(*((int(kernel(x, threads=n)[0]), len(cache.entries())) for n in (1, 2, 3)))
"""
    assert python(code, env=os.environ | {"TESSGEN_CACHE": str(tmp_path)}).stdout == "(3, 1) (3, 2) (3, 2)\n"


def test_callers_on_many_threads_share_the_pool(folder):
    net = imported(folder / "net")
    raws = [
        np.random.default_rng(seed).integers(-128, 128, net.mla_output_bytes, np.int8) for seed in range(64)
    ]
    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(lambda raw: net.post(raw, threads=3), raws))
    assert all(all(map(np.array_equal, ours, net.post(raw))) for ours, raw in zip(results, raws, strict=True))


def test_a_whole_batch_is_one_dispatch(tmp_path, monkeypatch):
    pack = tg.load_pack(manifests.written(tmp_path, model(batch=1024, side=2)))
    raw = np.random.default_rng(0).integers(-128, 128, pack.mla_output_bytes, np.int8)
    frames = np.random.default_rng(1).random(pack.inputs[0].shape, np.float32)
    pack.post(raw, threads=2)
    native, counts = threads._pool, []

    class Counting:
        def tessrun_run_parts(self, part, call, count):
            counts.append(count)
            return native.tessrun_run_parts(part, call, count)

    monkeypatch.setattr(threads, "_pool", Counting())
    assert all(map(np.array_equal, pack.post(raw, threads=5), pack.post(raw)))
    assert all(map(np.array_equal, pack.pre(frames, threads=5), pack.pre(frames)))
    assert counts == [5, 5]


def test_an_ev74_job_runs_with_no_thread_to_be_had(monkeypatch):
    kernel = tg.prepare(plan_of(tg.Dequant(0.5), (3,), "int8", "float32"), "ev74")

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    assert kernel.submit(np.array([2, 4, 6], np.int8)).wait(5).tolist() == [1, 2, 3]


RACING_MAIN = """
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
%s

static void *caller(void *unused)
{
    for (unsigned turn = 0; turn < 400; ++turn) {
        int8_t *codes = malloc(2 * 16384);
        float *values = malloc(2 * 65536);
        memset(codes, (int)turn %% 100, 2 * 16384);
        const uintptr_t call[] = {(uintptr_t)codes, 2 * 16384, (uintptr_t)values, 2 * 65536};
        if (tessrun_run_parts(tessrun_part_t_k, call, 2 + turn %% 5) != 0)
            abort();
        for (size_t at = 0; at < 2 * 16384; at += 61) {
            if (values[at] != (float)(turn %% 100))
                abort();
        }
        free(codes);
        free(values);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[3];
    caller(NULL);
    for (int at = 0; at < 3; ++at)
        pthread_create(&threads[at], NULL, caller, NULL);
    for (int at = 0; at < 3; ++at)
        pthread_join(threads[at], NULL);
}
"""


@pytest.mark.slow
def test_the_pool_is_clean_under_thread_sanitizer(tmp_path):
    bundle = bundle_of("t", {"k": plan_of(tg.Dequant(1), (2 * 16384,), "int8", "float32")}, "portable")
    code = pool.code_of(bundle, with_pool=True)
    files = code.files | code.apart | {"main.c": RACING_MAIN % code.declarations}
    units.write_files(tmp_path, files)
    flags = "-std=c11", "-O1", "-g", "-fsanitize=thread", "-Wall", "-Wextra", "-Werror"
    run(need_program("gcc"), *flags, *files, "-lm", "-o", "program", cwd=tmp_path)
    # The sanitizer cannot map its shadow under the wider address randomization of newer kernels.
    fixed = ["setarch", "-R"] if run("setarch", "-R", "true", check=False).returncode == 0 else []
    assert run(*fixed, tmp_path / "program").stderr == ""


PINNING = """
import os, sys, threading
allowed = sorted(os.sched_getaffinity(0))
if sys.argv[1] == "process":
    os.sched_setaffinity(0, allowed := allowed[:1])
import numpy as np, net
raw, others = np.zeros(net.mla_output_bytes[0], np.int8), set(os.listdir("/proc/self/task"))
workers = set()

def pinned():
    others.add(str(threading.get_native_id()))
    os.sched_setaffinity(0, allowed[:1])
    net.post(raw, threads=3)
    # Listed here, for Linux may leave a thread out while another one exits.
    workers.update(set(os.listdir("/proc/self/task")) - others)

if sys.argv[1] == "main":
    pinned()
    os.sched_setaffinity(0, allowed)
    net.post(raw, threads=3)
else:
    (caller := threading.Thread(target=pinned)).start()
    caller.join()
print([sorted(os.sched_getaffinity(int(x))) == allowed for x in workers])
"""


@pytest.mark.parametrize("pinned", ["thread", "main", "process"])
def test_workers_have_the_processors_of_the_process_and_not_of_one_caller(folder, pinned):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is one processor")
    assert python(PINNING, pinned, cwd=folder).stdout == "[True, True]\n"
