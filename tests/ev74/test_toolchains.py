"""The workers and entries under other tools: clang, PoCL, Oclgrind, the sanitizers and an Arm host."""

import collections
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import tessgen as tg
from ev74 import harness
from ev74.harness import STRICT, WORKERS, busy_plan, plan_for, tiles_for
from support.commands import run
from support.exactness import assert_same_bytes, expected_bytes
from support.requests import random_plan
from support.tools import missing, need_program
from tessgen.building.units import write_files
from tessgen.ev74 import control, generate, workers
from tessgen.planning import describe
from tessgen.planning.operations import CORE
from tessgen.tools.verify import samples
from tessrun.ev74.status import DeviceStatus

HOSTS = Path(__file__).with_name("hosts")
PACKET_AT = 64
OPENCL = ("-target", "spir", "-x", "cl", "-cl-std=CL1.2", *STRICT, "-fsyntax-only")
ARC = ("-target", "arc", "-std=c11", "-ffreestanding", *STRICT, "-fsyntax-only")
MODEL = (
    "-std=c11",
    *generate.MODEL_PLATFORM.flags,
    *STRICT,
    "src/entries.c",
    "model/model.c",
    HOSTS / "model.c",
)
DEQUANT = "src/dequantize_int8_to_float32.cl"


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, generate.files(harness.NAME, harness.sources()))
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def plans_for_every_worker(seeds, most):
    """For each worker: every way of moving that it has, and random requests. Sorted by worker."""
    plans = [busy_plan(worker, 70, 600) for worker in WORKERS]
    for operation in CORE:
        plans += [random_plan(operation, seed, most) for seed in range(seeds)]
        for worker in workers.workers_of(operation):
            for tiles, strides in (
                (tiles_for(operation, (4, 19)), (40, 1)),
                (tiles_for(operation, (9, 35)), None),
                (tg.MlaCBlocked((2, 3)) if operation is tg.DetessBlocked else tg.MlaTiled((2, 3)), (80, 2)),
            ):
                plans.append(plan_for(worker, operation, (9, 35), tiles, (strides, strides)))
    return sorted((plan for plan in plans if not plan.empty), key=lambda plan: workers.worker_for(plan).name)


def write_cases(folder, plans):
    """Write the plans as cases for a host, and return what memory must then hold for each."""
    rng, expected = np.random.default_rng(5), []
    with (folder / "cases").open("wb") as cases:
        for plan in plans:
            packet, source = tg.ev74.encode_relocatable(plan), samples.random_input(plan, rng)
            input = PACKET_AT + len(packet) + 4 * int(rng.integers(1, 16))
            output = (input + source.size + 64) // 16 * 16
            memory = np.frombuffer(rng.bytes(output + plan.output.nbytes + 64), np.uint8).copy()
            bound = tg.ev74.bind(packet, plan, (input, source.size), (output, plan.output.nbytes))
            memory[PACKET_AT : PACKET_AT + len(packet)] = np.frombuffer(bytes(bound), np.uint8)
            memory[input : input + source.size] = source
            cases.write(struct.pack("=56sII", packet.entry.encode(), len(packet), memory.size))
            cases.write(memory)
            memory[output:] = expected_bytes(plan, source, memory[output:])
            expected.append(memory)
    return expected


def assert_host_is_exact(folder, plans, *launcher, **environment):
    """Run the plans on the program `host`, compare all of memory, and return what it printed."""
    expected = write_cases(folder, plans)
    done = run(*launcher, "./host", "cases", "results", cwd=folder, env=os.environ | environment)
    with (folder / "results").open("rb") as results:
        for plan, memory in zip(plans, expected, strict=True):
            assert_same_bytes(
                np.frombuffer(results.read(memory.size), np.uint8), memory, describe.request(plan)
            )
    return done.stdout


def build_opencl_host(folder):
    compiler = need_program("cc")
    if run(compiler, "-E", "-x", "c", "-", input="#include <CL/cl.h>", check=False).returncode:
        missing("the OpenCL headers and loader")
    sources = "src/entries.c", HOSTS / "opencl.c"
    run(compiler, "-O1", *STRICT, "-I.", "-rdynamic", *sources, "-lOpenCL", "-ldl", "-o", "host", cwd=folder)


def oclgrind(folder):
    checks = "--data-races", "--uniform-writes", "--check-api", "--local-mem-size", 82 << 10
    return need_program("oclgrind"), *checks, "--log", folder / "log"


def test_every_worker_passes_clangs_opencl_front_end(folder):
    run(need_program("clang"), *OPENCL, *(worker.path for worker in WORKERS), cwd=folder)


def test_relaxed_math_is_refused(folder):
    done = run(need_program("clang"), *OPENCL, "-cl-fast-relaxed-math", DEQUANT, cwd=folder, check=False)
    assert "without relaxed math" in done.stderr


@pytest.mark.parametrize(("path", "flags"), [("src/entries.c", ARC), (DEQUANT, OPENCL)], ids=["arc", "spir"])
def test_both_compilers_assert_every_offset_of_the_control_block(folder, path, flags):
    clang, text = need_program("clang"), (folder / path).read_text()
    run(clang, *flags, path, cwd=folder)
    for block in control.STRUCTS:
        body = re.search(rf"struct {{\n((?:    .*\n)+)}} {block.name};", text)[1]
        declared = re.findall(r"^    \w+ (\w+)", body, re.MULTILINE)
        assert re.findall(rf"AT\({block.name}, (\w+), \d+\)", text) == declared
    edit(folder / path, " unused;", " unused[2];")
    assert "failed due to requirement" in run(clang, *flags, path, cwd=folder, check=False).stderr


def test_the_entries_need_no_64_bit_division_floating_point_or_library(folder):
    flags = "-target", "arc", "-ffreestanding", "-O0", "-S", "-emit-llvm", "-o", "-"
    code = run(need_program("clang"), *flags, "src/entries.c", cwd=folder).stdout
    assert set(re.findall(r"= [us](?:div|rem) (?:exact )?(\w+)", code)) == {"i32"}
    assert not re.search(r"\b(float|double)\b", code)
    assert all(
        name.startswith("llvm.mem") for name in re.findall(r"^declare .*?@([\w.]+)", code, re.MULTILINE)
    )


@pytest.mark.slow
def test_every_worker_gives_the_same_bytes_on_pocl(folder):
    if not any(Path("/etc/OpenCL/vendors").glob("pocl*")):
        missing("PoCL")
    build_opencl_host(folder)
    environment = {"PLATFORM": "Portable Computing Language", "POCL_CACHE_DIR": str(folder / "pocl")}
    assert_host_is_exact(folder, plans_for_every_worker(40, 30000), **environment)


@pytest.mark.slow
def test_every_worker_leaves_oclgrinds_log_empty(folder):
    build_opencl_host(folder)
    assert_host_is_exact(folder, plans_for_every_worker(6, 1500), *oclgrind(folder), PLATFORM="Oclgrind")
    assert (folder / "log").read_text() == ""


@pytest.mark.slow
def test_oclgrind_would_see_a_race(folder):
    build_opencl_host(folder)
    edit(folder / DEQUANT, "group * each + min(group, extra)", "0")
    write_cases(folder, [busy_plan(next(each for each in WORKERS if each.path == DEQUANT), 70, 200)])
    launcher = *oclgrind(folder), "--max-errors", 1
    run(*launcher, "./host", "cases", "results", cwd=folder, env=os.environ | {"PLATFORM": "Oclgrind"})
    assert "data race" in (folder / "log").read_text()


@pytest.mark.slow
def test_damaged_packets_crash_nothing_and_stay_in_their_buffers(folder):
    sanitizers = "-O0", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    run(need_program("gcc"), *sanitizers, "-DMUTANTS=1000", "-I.", *MODEL, "-o", "host", cwd=folder)
    plans = [plan for plan in plans_for_every_worker(30, 1200) if plan.output.nbytes < 20000]
    # The leak checker needs ptrace, which containers often forbid.
    printed = assert_host_is_exact(folder, plans, ASAN_OPTIONS="detect_leaks=0")
    statuses = collections.Counter(map(int, printed.split()))
    assert set(statuses) == {0, *DeviceStatus} - {DeviceStatus.NOT_COMPOSED}
    assert statuses[0] > 20 * len(plans)  # so that many damaged packets reached a worker


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "launcher"),
    [("clang", ()), ("aarch64-linux-gnu-gcc", ("qemu-aarch64",))],
    ids=["clang", "arm"],
)
def test_the_model_is_exact_from_other_compilers(folder, compiler, launcher):
    run(need_program(compiler), "-O2", "-static", "-DMUTANTS=0", "-I.", *MODEL, "-o", "host", cwd=folder)
    assert_host_is_exact(folder, plans_for_every_worker(20, 6000), *map(need_program, launcher))
