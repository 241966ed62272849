"""The spec files, recipes, fingerprints, pickled plans and EV74 packets of 0.2.0 still mean what they did."""

import base64
import json
import pickle
import shutil

import numpy as np
import pytest

import tessgen as tg
from compatibility.release_0_2 import (
    CALLS,
    PACKAGES,
    PACKETS,
    PLANS,
    SPECS,
    digest,
    of_plan,
    packet_input,
    stored,
)
from compatibility.test_stored import Driver
from support.commands import imported, tessgen

DIGESTS = stored("digests.json")
QUICK = ("camera", "curve", "planar", "device")  # to build
RECIPES = [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in DIGESTS["packages"]
]


@pytest.mark.slow
def test_a_spec_file(tmp_path):
    assert tessgen("build", SPECS / "frames.toml", "--target", "portable", "-o", tmp_path) == 0
    assert digest(CALLS["frames"](imported(tmp_path / "frames"))) == DIGESTS["packages"]["frames"]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe(name, tmp_path):
    folder = shutil.copytree(PACKAGES / name, tmp_path / name)
    assert tessgen("build", folder) == 0
    today = imported(folder)
    assert digest(CALLS[name](today)) == DIGESTS["packages"][name]
    if then := stored("fingerprints.json").get(name):
        assert today.fingerprint == then["fingerprint"]
        assert then["types_digest"] in (folder / "tessgen.json").read_text()


def pixels_of(folder):
    return json.loads((folder / "recipe.json").read_text())["options"]["pixels"]


@pytest.mark.slow
def test_numbers_that_were_not_given_become_the_familys_and_the_matrix_stays(tmp_path):
    assert tessgen("build", PACKAGES / "ssd", "-o", tmp_path, "--sources-only") == 0
    assert "mean 127.5" in (tmp_path / "ssd/__init__.py").read_text()
    assert [pixels_of(tmp_path / "ssd")[key] for key in ("mean", "std", "matrix")] == [None, None, "bt601"]


def test_a_recipe_that_is_now_refused_builds_with_the_flag_that_is_named(tmp_path, capsys):
    folder = shutil.copytree(PACKAGES / "camera", tmp_path / "camera")
    recipe = json.loads((folder / "recipe.json").read_text())
    recipe["options"]["pixels"] |= {"mean": 0, "std": 255}  # as without those flags
    (folder / "recipe.json").write_text(text := json.dumps(recipe, indent=1))
    assert tessgen("build", folder) == 1
    assert "--mean and --std" in capsys.readouterr().err
    assert (folder / "recipe.json").read_text() == text
    then = pixels_of(PACKAGES / "camera")
    assert tessgen("build", folder, "--mean", *then["mean"], "--std", *then["std"]) == 0
    assert digest(CALLS["camera"](imported(folder))) == DIGESTS["packages"]["camera"]


def unpickled(name):
    return pickle.loads(base64.b64decode(stored("plans.json")[name]))


@pytest.mark.parametrize("name", stored("plans.json"))
def test_a_pickled_plan_is_todays(name):
    plan, today = unpickled(name), tg.check_inference(*PLANS[name])
    assert plan == today
    assert hash(plan) == hash(today)


@pytest.mark.parametrize("name", stored("plans.json"))
def test_a_pickled_plan_runs(name):
    assert digest(of_plan(tg.prepare(unpickled(name), "portable"))) == DIGESTS["plans"][name]


@pytest.mark.parametrize("name", stored("packets.json"))
def test_a_packet_runs_on_todays_entries(name):
    plan, driver = tg.check_inference(*PACKETS[name]), Driver()
    tg.prepare(plan, "ev74", driver)

    def mapped(array, writable=False):
        return driver.map(array.ctypes.data, array.nbytes, writable), array.nbytes

    packet = tg.ev74.Packet(bytes.fromhex(stored("packets.json")[name]))
    input, output = packet_input(plan), np.zeros(plan.output.nbytes, np.uint8)
    bound = tg.ev74.bind(packet, plan, mapped(input), mapped(output, writable=True))
    data = np.frombuffer(bytes(bound), np.uint8).copy()
    assert driver.run(driver.program, bound.entry, *mapped(data)) == 0
    assert digest([output]) == DIGESTS["packets"][name]
