"""The cache of compiled kernels, under the faults of real machines."""

import errno
import os
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import pytest

import tessgen as tg
from support.requests import plan_of
from tessgen.building import cache, toolchain
from tessrun import cpu

PROGRAM = """
import numpy as np, tessgen as tg
plan = tg.check_inference(tg.Quant(3), tg.TensorSpec((2,), "float32"), tg.TensorSpec((2,), "int8"))
assert tg.prepare(plan, "portable")(np.ones(2, np.float32)).tolist() == [3, 3]
"""


def works(multiplier=3):
    kernel = tg.prepare(plan_of(tg.Quant(multiplier), (2,), "float32", "int8"), "portable")
    return kernel(np.ones(2, np.float32)).tolist() == [multiplier] * 2


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """An empty cache with an awkward name, and a compiler that counts kernels and obeys $BEFORE."""
    log, script = tmp_path / "log", tmp_path / "counting cc"
    real = " ".join(toolchain.find().command)
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *" -c src/"*) echo >> "{log}"; eval "$BEFORE";; esac\nexec {real} "$@"\n'
    )
    script.chmod(0o755)
    log.touch()
    monkeypatch.setenv("CC", str(script))
    monkeypatch.setenv("TESSGEN_CACHE", str(tmp_path / "a b" / "é'c"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return lambda: len(log.read_text())


def test_a_second_prepare_is_a_hit_in_a_private_folder(compiles):
    assert works()
    assert works()
    assert compiles() == 1
    assert works(4)
    assert compiles() == 2
    assert stat.S_IMODE(cache.folder().stat().st_mode) == 0o700


def test_another_cpu_compiler_or_flag_is_a_miss(compiles, monkeypatch, tmp_path):
    assert works()
    monkeypatch.setattr(cpu, "features", lambda: frozenset({"other"}))
    assert works()
    with (tmp_path / "counting cc").open("a") as script:
        script.write("# upgraded\n")
    assert works()
    monkeypatch.setenv("CC", f"'{tmp_path}/counting cc' -O1")
    assert works()
    assert compiles() == 4


@pytest.mark.parametrize(
    "damage", [lambda data: data[:3000], lambda data: b"", lambda data: data[:900] + b"?" + data[901:]]
)
def test_a_damaged_entry_is_a_miss_and_cannot_hurt_a_loaded_kernel(compiles, damage):
    kernel = tg.prepare(plan_of(tg.Quant(3), (2,), "float32", "int8"), "portable")
    ((path, _),) = cache.entries()
    path.write_bytes(damage(path.read_bytes()))
    assert kernel(np.ones(2, np.float32))[0] == 3
    assert works()
    assert works()
    assert compiles() == 2


def test_an_entry_under_another_name_is_a_miss(compiles):
    assert works(3)
    assert works(4)
    (first, _), (second, _) = cache.entries()
    first.write_bytes(second.read_bytes())
    assert works(3)
    assert works(4)
    assert compiles() == 3


def test_a_folder_that_others_can_write_is_not_trusted(compiles):
    assert works()
    cache.folder().chmod(0o777)
    assert works()
    assert compiles() == 2
    assert "private" in cache.why_not_usable()


def test_a_cache_that_cannot_be_written(compiles, monkeypatch):
    monkeypatch.setenv("TESSGEN_CACHE", "/proc/version/cache")
    assert works()


def test_a_full_disk(compiles, monkeypatch):
    def full(handle, mode):
        os.close(handle)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache.os, "fdopen", full)
    assert works()
    assert not list(cache.folder().iterdir())


def test_a_killed_compiler_is_a_build_error_and_the_next_run_succeeds(compiles, monkeypatch):
    monkeypatch.setenv("BEFORE", "kill -9 $$")
    with pytest.raises(tg.BuildError, match="killed by signal 9"):
        works()
    monkeypatch.delenv("BEFORE")
    assert works()


def test_a_compiler_that_is_not_there(monkeypatch):
    monkeypatch.setenv("CC", "/no/such/cc")
    with pytest.raises(tg.BuildError, match="CC is '/no/such/cc'"):
        works()


@pytest.mark.slow
def test_eight_processes_race_and_one_is_killed_while_compiling(compiles):
    doomed = subprocess.Popen(
        [sys.executable, "-c", PROGRAM], env=os.environ | {"BEFORE": "kill -9 $PPID $$"}
    )
    others = [subprocess.Popen([sys.executable, "-c", PROGRAM]) for _ in range(7)]
    assert [process.wait(300) for process in others] == [0] * 7
    assert doomed.wait(300) in (-signal.SIGKILL, 0)  # 0 if another had already filled the cache
    before = compiles()
    assert works()
    assert compiles() == before
    assert len(list(cache.folder().iterdir())) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_compiles_and_its_parent_finds_the_result(compiles):
    assert works(3)
    if (child := os.fork()) == 0:
        os._exit(int(not works(4)))
    assert os.waitpid(child, 0)[1] == 0
    assert works(4)
    assert compiles() == 2


def test_the_least_recently_used_entries_go_first(compiles, monkeypatch):
    monkeypatch.setenv("TESSGEN_CACHE_MB", "1")
    keys, library = [cache.key_of(number) for number in range(3)], bytes(400_000)
    for age, key in zip((300, 200), keys, strict=False):
        cache.put(key, library)
        os.utime(cache.folder() / f"{key}.so", (time.time() - age,) * 2)
    for name in ("tmpleft.so", "theirs.so"):
        (cache.folder() / name).touch()
        os.utime(cache.folder() / name, (0, 0))
    assert cache.get(keys[0]) == library
    cache.put(keys[2], library)
    assert {path.stem for path in cache.folder().iterdir()} == {keys[0], keys[2], "theirs"}
