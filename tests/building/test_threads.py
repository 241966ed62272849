"""Compiling where threads are scarce, while another thread forks, and under Ctrl-C."""

import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from support.commands import python
from support.paths import EXAMPLES
from tessgen.building import toolchain

PRELUDE = """
import faulthandler, itertools, os, random, signal, sys, threading, time, warnings
import numpy as np, tessgen as tg

warnings.filterwarnings("ignore", ".*fork")

def works(size=2):
    specs = (tg.TensorSpec((size,), dtype) for dtype in ("float32", "int8"))
    kernel = tg.prepare(tg.check_inference(tg.Quant(3), *specs), "portable")
    return kernel(np.ones(size, np.float32)).tolist() == [3] * size

def child_works(leave=os._exit):
    if (child := os.fork()) == 0:
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(30)
        leave(int(not works(1)))
    return os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """An empty cache, and the folder for temporary files."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("TESSGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "tmp"


@pytest.fixture
def before_compiling(tmp_path, monkeypatch):
    """Have the compiler first run a shell command, in the test's folder."""

    def install(command):
        script, real = tmp_path / "cc", shlex.join(toolchain.find().command)
        script.write_text(
            f'#!/bin/sh\ncase "$*" in *" -c "*) cd "{tmp_path}"; {command}; cd "$OLDPWD";; esac\n'
            f'exec {real} "$@"\n'
        )
        script.chmod(0o755)
        monkeypatch.setenv("CC", str(script))

    return install


def test_a_thread_that_outlives_the_main_thread_compiles():
    code = """
def late():
    threading.main_thread().join()
    print(works())
threading.Thread(target=late).start()
"""
    assert python(PRELUDE + code).stdout == "True\n"


def test_compiling_needs_no_thread():
    code = """
threading.stack_size(1 << 60)
try:
    threading.Thread().start()
except RuntimeError:
    print(works(), len(tg.load_pack(sys.argv[1], "portable").outputs))
"""
    assert python(PRELUDE + code, EXAMPLES / "detector_mpk.json").stdout == "True 2\n"


@pytest.mark.parametrize("lock", ["cffi's parser", "Jinja's cache", "an import"])
@pytest.mark.slow
def test_a_fork_while_prepare_holds_a_lock(lock):
    code = """
inside = threading.Event()
def linger(frame, event, argument):
    name, file = frame.f_code.co_name, frame.f_code.co_filename
    here = {
        "cffi's parser": name == "_get_parser",
        "Jinja's cache": name == "__setitem__" and "jinja2" in file and event == "c_call",
        "an import": name == "<module>" and file.endswith("ext.py"),
    }
    if here[sys.argv[1]] and not inside.is_set():
        inside.set()
        time.sleep(0.2)
threading.setprofile(linger)
threading.Thread(target=works).start()
print(inside.wait(60), child_works())
"""
    assert python(PRELUDE + code, lock).stdout == "True True\n"


def test_a_fork_does_not_wait_for_the_handler_of_a_warning():
    code = """
import warnings
warned, forked = threading.Event(), threading.Event()
warnings.showwarning = lambda *_: (warned.set(), print(forked.wait(20)))
op = tg.PixelQuant(255.0, -128, pixels=tg.Pixels(mean=0, std=1))
specs = tg.TensorSpec((8, 8, 3), "uint8"), tg.TensorSpec((8, 8, 3), "int8", tg.MlaTiled((4, 8, 3)))
threading.Thread(target=tg.prepare, args=[tg.check_inference(op, *specs)]).start()
warned.wait(60)
if not os.fork():
    os._exit(0)
forked.set()
"""
    assert python(PRELUDE + code).stdout == "True\n"


def test_a_fork_while_another_library_is_inside_cffi():
    code = """
import cffi.cparser, cffi.model
with cffi.cparser.lock, cffi.model.global_lock:
    print(child_works())
"""
    assert python(PRELUDE + code).stdout == "True\n"


def test_a_fork_does_not_wait_for_a_compiler_and_the_child_leaves_its_files_alone(before_compiling):
    before_compiling("if mkdir started; then timeout 60 sh -c 'until [ -e go ]; do sleep 0.02; done'; fi")
    code = """
thread = threading.Thread(target=lambda: print(works()))
thread.start()
while not os.path.exists("started"):
    time.sleep(0.01)
print(child_works(sys.exit), thread.is_alive(), flush=True)
open("go", "w").close()
thread.join()
"""
    assert python(PRELUDE + code).stdout == "True True\nTrue\n"


@pytest.mark.parametrize("forks", [5, pytest.param(200, marks=pytest.mark.slow)])
def test_forks_at_random_moments(forks, temporary):
    code = """
done, results = threading.Event(), []
def prepare_again_and_again():
    for turn in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
        results.append(works(2 + turn // 30))  # mostly cached, or the compiler would take all the time
thread = threading.Thread(target=prepare_again_and_again)
thread.start()
try:
    for _ in range(int(sys.argv[1])):
        time.sleep(random.uniform(0, 0.05))
        assert child_works(random.choice([os._exit, sys.exit]))
    assert thread.is_alive()
finally:
    done.set()
    thread.join()
print(set(results))
"""
    done = python(PRELUDE + code, forks)
    assert (done.stdout, done.stderr) == ("{True}\n", "")
    assert not list(temporary.iterdir())


def interrupted(*arguments):
    """Run Python in a process group of its own, as a terminal does."""
    return subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        timeout=100,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("whom", ["0", "$PPID"], ids=["terminal", "notebook"])
def test_ctrl_c_leaves_no_folder_and_no_compiler(before_compiling, temporary, tmp_path, whom):
    before_compiling(f"echo $$ > pid; sleep 0.1; kill -INT {whom}; exec sleep 5")
    (tmp_path / "net.toml").write_text(
        '[kernels.k]\nop = "cast"\nshape = [2]\ninput.dtype = "float32"\noutput.dtype = "bfloat16"'
    )
    done = interrupted("-m", "tessgen", "build", "net.toml")
    assert (done.returncode, done.stderr) == (130, "")
    assert not list(temporary.iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_ctrl_c_while_another_thread_compiles(before_compiling, temporary):
    before_compiling("kill -INT 0")
    code = """
signal.signal(signal.SIGINT, lambda *_: None)
threading.Thread(target=works).start()
"""
    assert "the compiler was interrupted" in interrupted("-c", PRELUDE + code).stderr
    assert not list(temporary.iterdir())


def test_ctrl_c_while_a_failure_is_being_kept(temporary, tmp_path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.setattr(shutil, "copytree", interrupt)
    with pytest.raises(KeyboardInterrupt):
        toolchain.find().run(["absent.c"], tmp_path)
    assert not list(temporary.iterdir())
