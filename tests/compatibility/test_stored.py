"""The release's spec files, fingerprints, pickled plans and EV74 packets still mean what they did."""

import base64
import json
import pickle

import numpy as np
import pytest

import tessgen as tg
from compatibility.release import REQUESTS, SPECS, assert_pinned, noise, stored
from support.commands import tessgen
from tessgen import reference

INPUT, OUTPUT = (0x10000, 4096), (0x20000, 4096)


def explained(name, capsys):
    assert tessgen("explain", SPECS / name, "--json", "--target", "portable") == 0
    return json.loads(capsys.readouterr().out)


def restricted(today, then):
    """`today` without the keys that were added since."""
    if isinstance(today, dict) and isinstance(then, dict):
        return {key: restricted(today[key], then[key]) for key in then if key in today}
    return today


def expected(plan, input):
    output = np.zeros(plan.output.nbytes, np.uint8)
    reference.run(plan, input, output)
    return output.tobytes()


def test_a_spec_file(capsys):
    then = stored("operations.json")
    assert restricted(explained("operations.toml", capsys)["kernels"], then) == then


@pytest.mark.parametrize(("name", "fingerprint"), stored("fingerprints.json").items())
def test_a_fingerprint(name, fingerprint, capsys):
    assert explained(name, capsys)["pack"]["fingerprint"] == fingerprint


def unpickled(name):
    return pickle.loads(base64.b64decode(stored("plans.json")[name]))


@pytest.mark.parametrize("name", stored("plans.json"))
def test_a_pickled_plan_is_todays(name):
    plan, today = unpickled(name), tg.check_inference(*REQUESTS[name])
    assert isinstance(plan, tg.Plan)
    assert plan == today
    assert hash(plan) == hash(today)
    assert tg.emit(plan, "a65") == tg.emit(today, "a65")
    assert plan.explain("avx2") == today.explain("avx2")


@pytest.mark.parametrize("name", ["quanttess", "pixelquant", "selectdequant"])
def test_a_pickled_plan_runs(name):
    plan = unpickled(name)
    input = noise(plan.input.nbytes).view(plan.input.dtype)
    input = input if plan.input.tiled else input.reshape(plan.input.shape)
    result = tg.prepare(plan, "portable")(input)
    assert result.tobytes() == expected(plan, input.tobytes())
    assert_pinned(f"plan_{name}", result)


def packet_of(name):
    return tg.ev74.Packet(bytes.fromhex(stored("packets.json")[name]))


@pytest.mark.parametrize("name", stored("packets.json"))
def test_a_packet_binds(name):
    packet, plan = packet_of(name), tg.check_inference(*REQUESTS[name])
    assert packet.entry == f"tessgen_ev74_{name.partition('_')[0]}_v1"
    addresses = INPUT[0].to_bytes(8, "little") + OUTPUT[0].to_bytes(8, "little")
    bound = tg.ev74.bind(packet, plan, INPUT, OUTPUT)
    assert bytes(bound) == bytes(packet)[:24] + addresses + bytes(packet)[40:]


class Driver(tg.ev74.Device):
    """A user's own device, which has just the release's four methods. It keeps the token of its program."""

    def __init__(self):
        self.model, self.program = tg.ev74.Model(), None

    def probe(self, program):
        self.program = program
        return self.model.probe(program)

    def map(self, host_address, nbytes, writable):
        return self.model.map(host_address, nbytes, writable)

    def unmap(self, address):
        self.model.unmap(address)

    def run(self, program, entry, packet_address, packet_bytes):
        return self.model.run(program, entry, packet_address, packet_bytes)


def test_a_driver_runs_todays_kernels(rebuilt):
    assert_pinned("device_post", rebuilt("device").kernels["scores"].on(Driver())(noise(640)))


@pytest.mark.parametrize(
    "name", ["dequant", "dequant_subnormal", "detessdequant", "tess", "detess", "detessblocked"]
)
def test_a_packet_runs_on_todays_entries(name, rebuilt):
    plan, driver = tg.check_inference(*REQUESTS[name]), Driver()
    if name == "dequant_subnormal":
        tg.prepare(plan, "ev74", driver)
    else:  # the package has the workers already
        rebuilt("device").kernels["scores"].on(driver)

    def mapped(array, writable=False):
        return driver.map(array.ctypes.data, array.nbytes, writable), array.nbytes

    input, output = noise(plan.input.nbytes), np.zeros(plan.output.nbytes, np.uint8)
    bound = tg.ev74.bind(packet_of(name), plan, mapped(input), mapped(output, writable=True))
    data = np.frombuffer(bytes(bound), np.uint8).copy()
    assert driver.run(driver.program, bound.entry, *mapped(data)) == 0
    assert output.tobytes() == expected(plan, input)
    assert_pinned(f"packet_{name}", output)
