"""`CC` is used only for what it compiles for, and what it makes is checked."""

import re
import shlex
import shutil
import sys

import numpy as np
import pytest

import tessgen as tg
from support import sdk
from support.commands import imported, tessgen
from support.requests import plan_of
from support.tools import need_program, need_target
from tessgen.building import toolchain
from tessrun import cpu

SPEC = """
[kernels.camera]
op = "quanttess"
multiplier = 2
shape = [2, 3]
input = { dtype = "float32" }
output = { dtype = "int8", layout = "mlatiled", tile_shape = [2, 3] }
"""
ONES = np.ones((2, 3), np.float32)
SLOW = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "net.toml").write_text(SPEC)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TESSGEN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def container(monkeypatch):
    for name, value in sdk.environment().items():
        monkeypatch.setenv(name, value)


def build(target="portable"):
    return tessgen("build", "net.toml", "-o", ".", "--target", target)


def prepared():
    return tg.prepare(plan_of(tg.Quant(2), (2, 3), "float32", "int8"), "portable")


@pytest.mark.parametrize("target", ["native", "portable", pytest.param("ev74", marks=SLOW)])
def test_in_the_container_a_package_for_this_machine_runs(container, tmp_path, target):
    assert build(target) == 0
    assert imported(tmp_path / "net").camera(ONES)[0] == 2


def test_in_the_container_prepare_and_one_call_work(container):
    assert prepared()(ONES)[0, 0] == 2
    assert tg.quant(np.ones((7, 1, 13), np.float32), 3)[0, 0, 0] == 3


@SLOW
@pytest.mark.parametrize("target", ["native", "portable", "ev74", sdk.FOREIGN.name])
def test_in_the_container_verify_works(container, target):
    need_target(sdk.FOREIGN.name)
    assert tessgen("verify", "net.toml", "--target", target) == 0


def test_in_the_container_doctor_says_what_cc_is_for(container, capsys):
    assert tessgen("doctor") == 0
    assert re.search(f"ok +CC .*compiles for {sdk.FOREIGN.machine}", capsys.readouterr().out)


def test_a_cross_compiler_is_used_for_its_own_machine_and_named_where_it_is_the_only_one(monkeypatch):
    program = need_program(sdk.environment()["CC"])
    monkeypatch.setenv("CC", f"{program} -pipe")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert toolchain.find(sdk.FOREIGN.machine).command == (program, "-pipe")
    with pytest.raises(tg.BuildError, match=f"CC is .*-pipe, which compiles for {sdk.FOREIGN.machine}"):
        toolchain.find()


def test_a_flag_in_cc_can_make_it_another_machines(monkeypatch):
    flag = {"x86_64": "-m32", "aarch64": "-mbig-endian"}[cpu.machine()]
    monkeypatch.setenv("CC", f"{need_program('gcc')} {flag}")
    assert flag not in toolchain.find().command


@pytest.mark.parametrize("command", ["true", "false", "cc --not-a-flag"])
def test_what_is_no_compiler_is_refused(monkeypatch, command):
    monkeypatch.setenv("CC", command)
    with pytest.raises(tg.BuildError, match=f"CC is '{command}', which cannot be run: .* or unset it"):
        prepared()


@pytest.mark.parametrize(
    "command",
    ["g++", *(pytest.param(each, marks=SLOW) for each in ("clang++", "clang", "gcc -fvisibility=hidden"))],
)
def test_other_drivers_compile_c(monkeypatch, tmp_path, command):
    need_program(command.split()[0])
    monkeypatch.setenv("CC", command)
    assert build() == 0
    assert imported(tmp_path / "net").camera(ONES)[0] == prepared()(ONES)[0, 0] == 2
    assert {b"libstdc++" in binary.read_bytes() for binary in tmp_path.glob("net/*.so")} == {False}
    assert tessgen("verify", "net.toml", "--target", "portable") == 0


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    parent = tmp_path_factory.mktemp("earlier")
    (parent / "net.toml").write_text(SPEC.replace("multiplier = 2", "multiplier = 5"))
    assert tessgen("build", parent / "net.toml", "-o", parent, "--target", "portable") == 0
    return parent / "net"


# What a compiler does to library.so once it has linked it, and what is then said.
DAMAGE = {
    "machine": ("$FOREIGN -shared -nostdlib -x c /dev/null -o library.so", f"for {sdk.FOREIGN.machine}, not"),
    "entry": ("sed -i 's/_part\\x00/_trap\\x00/g' library.so", r"without the entry \w+_part"),
    "cut short": ("truncate -s 3000 library.so", "not a whole shared library"),
    "empty": (": > library.so", "not a whole shared library"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_wrong_binary_is_neither_published_nor_cached(earlier, tmp_path, monkeypatch, capsys, damage):
    command, message = DAMAGE[damage]
    script, real = tmp_path / "cc", shlex.join(toolchain.find().command)
    script.write_text(f'#!/bin/sh\n{real} "$@" || exit\ncase "$*" in *library.so) {command};; esac\n')
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))
    monkeypatch.setenv("FOREIGN", sdk.environment()["CC"])
    shutil.copytree(earlier, tmp_path / "net")
    assert build() == 1
    assert re.search(message, capsys.readouterr().err)
    assert imported(tmp_path / "net").camera(ONES)[0] == 5
    with pytest.raises(tg.BuildError, match=message):
        prepared()
    assert not list(tmp_path.glob("cache/*/*"))


@SLOW
def test_the_entries_of_an_ev74_package_are_checked_too(monkeypatch, capsys):
    monkeypatch.setenv("CC", "cc -Dnet_model_run=another")
    assert build("ev74") == 1
    assert "without the entry net_model_run" in capsys.readouterr().err
