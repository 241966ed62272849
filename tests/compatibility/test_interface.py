"""Every released name, parameter, flag and key is still there. Additions pass."""

import argparse
import importlib
import inspect
import json
import re

import numpy as np
import pytest

import tessgen as tg
import tessrun
from compatibility import release_0_2
from compatibility.release import REQUESTS, SPECS, floats, listed, noise
from support.commands import tessgen
from tessgen.cli import parser

MODULES = ("tessgen", "tessgen.ev74", "tessgen.reference", "tessrun", "tessrun.ev74")


@pytest.fixture(scope="module")
def subjects(rebuilt):
    """What the lines of `python.txt` begin with: the modules, and one object of each kind."""
    kernels, package = rebuilt("kernels"), rebuilt("detector")
    device_kernel, plan = rebuilt("device").kernels["scores"], tg.check_inference(*REQUESTS["quanttess"])
    job = device_kernel.submit(noise(640))
    job.wait(timeout=60)
    objects = {
        "package": package,
        "pack": package.pack,
        "stage": package.stages[0],
        "input": package.inputs[0],
        "head": package.head(0),
        "kernel": kernels.plain,
        "bound_kernel": kernels.plain.bind(floats(1, 50, 48, 3), np.empty(7200, np.int8)),
        "pixel_kernel": kernels.camera,
        "select_kernel": kernels.scores,
        "candidates": kernels.scores.candidates(noise(640), 0.5),
        "top_k": kernels.scores.top_k(noise(640), 2),
        "placement": package.place((4, 4), "stretch"),
        "detect": tg.Detect("ssd"),
        "detections": tg.Detections(floats(1, 4), floats(1), np.int32([0]), np.int32([0])),
        "device_kernel": device_kernel,
        "job": job,
        "model": device_kernel.device,
        "counters": device_kernel.device.counters,
        "packet": device_kernel.packet,
        "plan": plan,
        "spec": plan.output,
        "content": plan.output.element_at(0),
        "strided": tg.Strided((1,)),
        "mlatiled": tg.MlaTiled((1,)),
        "mlacblocked": tg.MlaCBlocked((1,)),
        "pixels": tg.Pixels(),
    }
    operations = {type(op).__name__.lower(): op for op, _, _ in REQUESTS.values()}
    modules = {name: importlib.import_module(name) for name in (*MODULES, "tessrun.package", "tessgen.cli")}
    return objects | operations | modules


THE_MODELS_OWN = "mean", "std", "fill"  # their defaults now come from the model, as the changelog says


def parameters(text):
    """The parameters that a line lists. A default of `...` stands for one that is no literal."""
    return list(inspect.signature(eval(f"lambda {text}: None")).parameters.values())


def breakage(then, today):
    """Why a call that fitted the parameters `then` could fail or differ today, or None."""
    by_name = {parameter.name: parameter for parameter in today}
    for position, old in enumerate(then):
        if old.kind is old.VAR_POSITIONAL:
            if [new.kind for new in today[position : position + 1]] != [old.kind]:
                return f"*{old.name} is gone or has moved"
            continue
        new = by_name.pop(old.name, None)
        if new is None or new.kind not in (old.kind, old.POSITIONAL_OR_KEYWORD):
            return f"{old.name} is gone, or is passed in another way"
        if old.kind is not old.KEYWORD_ONLY and today.index(new) != position:
            return f"{old.name} has moved"
        if old.default is not old.empty and not (old.name in THE_MODELS_OWN and new.default is None):
            same = new.default is not new.empty if old.default is ... else new.default == old.default
            if not same:
                return f"the default of {old.name} has changed"
    for new in by_name.values():
        if new.default is new.empty and new.kind not in (new.VAR_POSITIONAL, new.VAR_KEYWORD):
            return f"{new.name} is new and has no default"
    return None


def test_names_and_parameters(subjects):
    broken = {}
    for line in listed("python.txt"):
        owner, name, text = re.fullmatch(r"([\w.]+)\.(\w+)(?:\((.*)\))?", line).groups()
        subject = subjects[owner]
        if not hasattr(subject, name) or (owner in MODULES and name not in subject.__all__):
            broken[line] = "it is gone"
        elif text is not None:
            today = list(inspect.signature(getattr(subject, name)).parameters.values())
            if why := breakage(parameters(text), today):
                broken[line] = why
    assert not broken


def test_classes_keep_their_relations():
    """For `except` and `isinstance`, whichever package a program took the class from."""
    errors = tg.AdmissionError, tg.BindingError, tg.BuildError, tg.CapacityError, tg.DeviceError
    assert all(issubclass(error, tg.Error) for error in (*errors, tg.FloatStateError))
    assert issubclass(tg.AdmissionError, ValueError) and issubclass(tg.BindingError, ValueError)
    kinds = tessrun.PixelKernel, tessrun.SelectKernel, tg.ev74.DeviceKernel
    assert all(issubclass(kind, tg.Kernel) for kind in kinds)
    assert issubclass(tg.ev74.Model, tg.ev74.Device)
    for generator, runtime in ((tg, tessrun), (tg.ev74, importlib.import_module("tessrun.ev74"))):
        for name in set(generator.__all__) & set(runtime.__all__):
            assert getattr(generator, name) is getattr(runtime, name), name


def command_lines(name, command):
    """The lines of `commands.txt` for a parser and its subcommands."""
    position = 0
    yield name
    for action in command._actions:
        if action.nargs == argparse.PARSER:
            for word, subcommand in action.choices.items():
                yield from command_lines(f"{name} {word}", subcommand)
            continue
        position += not action.option_strings
        takes = {None: "one", 0: "nothing", "?": "one or none", "+": "one or more"}.get(action.nargs, "more")
        unset = any(action.default is nothing for nothing in (None, False, argparse.SUPPRESS))
        default = "" if unset else f", default {action.default}"
        for flag in action.option_strings or [f"argument {position}"]:
            yield f"{name} {flag}: takes {takes}{default}{', required' if action.required else ''}"


def test_commands_and_flags():
    then, today = set(listed("commands.txt")), set(command_lines("tessgen", parser()))
    # `run --network` has its picture in the place of the kernel. Without that flag, an input is still needed.
    # `compare --steps` is a hard limit only if it is given.
    assert then - today == {
        "tessgen run argument 3: takes one or more, required",
        "tessgen compare --steps: takes one, default 3.0",
    }
    required = [line for line in today - then if line.endswith(", required") and "run argument 3" not in line]
    assert not [line for line in required if " ".join(line.split()[:2]) in then]


def key_paths(value, path=""):
    """A path for each key, with `*` for any kernel's name and `[]` for any item of a list."""
    if isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{'*' if path == '.kernels' else key}"
            yield inner
            yield from key_paths(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")


def test_the_keys_of_explain(capsys):
    today = set()
    for arguments in (
        (SPECS / "operations.toml", "--target", "a65"),
        (SPECS / "device_mpk.json", "--target", "ev74"),
        (release_0_2.SPECS / "frames.toml",),
        (release_0_2.SPECS / "boxes_mpk.json", "--detect", "yolov8"),
    ):
        assert tessgen("explain", *arguments, "--json") == 0
        facts = json.loads(capsys.readouterr().out)
        assert facts["version"] == 1
        today.update(key_paths(facts))
    assert not set(listed("explain.txt")) - today


def test_the_keys_of_compare(tmp_path, capsys):
    path = release_0_2.SPECS / "boxes_mpk.json"
    pack = tg.load_pack(path, "portable")
    raw = [noise(size) for size in pack.mla_output_bytes]
    dumps = [tmp_path / f"{index}.bin" for index in range(len(raw))]
    for buffer, dump in zip(raw, dumps, strict=True):
        buffer.tofile(dump)
    np.savez(tmp_path / "expected.npz", *pack.post(*raw))
    assert tessgen("compare", path, *dumps, tmp_path / "expected.npz", "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["version"] == 1
    assert not set(listed("compare.txt")) - set(key_paths(facts))
