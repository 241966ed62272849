"""The host codec: what a packet holds, and what `bind` accepts."""

import dataclasses
import pickle
import struct

import numpy as np
import pytest

import tessgen as tg
from support.commands import python
from support.requests import f32, permuted, plan_of
from tessgen.ev74 import codec

PLAN = plan_of(tg.Dequant(0.5, -3), (2, 3), "int8", "bfloat16", tg.Strided((4, 1)))
INPUT, OUTPUT = (0x1001, 7), (0x2002, 12)


def words(*values, code="I", fill=0):
    return struct.pack(f"<{len(values) + fill}{code}", *values, *[0] * fill)


def test_version_1_of_the_dequant_packet():
    expected = (
        b"TGEV"
        + words(1, 0, code="H")
        + words(216)
        + bytes([0, 1, 0, 0])
        + words(2, 0)
        + words(0, 0, 6, 7, 12, code="Q")
        + b"".join(words(*pair, code="Q", fill=4) for pair in ((2, 3), (4, 1), (6, 2)))
        + words(0x3F000000, 0xFFFFFFFD)
    )
    packet = tg.ev74.encode_relocatable(PLAN)
    assert bytes(packet) == packet.bytes() == expected
    assert packet.entry == "tessgen_ev74_dequant_v1"


def test_version_1_of_the_region_packet():
    op, layout = tg.QuantTess(2.0, -3, "toward_zero"), tg.MlaTiled((4, 3))
    move = words(0, 0, 0, 0, 0, 2, 0) + b"".join(words(*pair, fill=9) for pair in ((2, 12), (48, 4), (16, 1)))
    gap = words(0, 12, 0, 0, 1, 2, 0) + b"".join(words(*pair, fill=9) for pair in ((2, 4), (0, 0), (16, 1)))
    expected = (
        b"TGEV"
        + words(1, 2, code="H")
        + words(392)
        + bytes([3, 0, 1, 0xFD])
        + words(2, 2)
        + words(0, 0, 24, 96, 32, code="Q")
        + words(0x40000000, 0xFFFFFFFD)
    )
    plan = plan_of(op, (8, 3), "float32", "int8", None, layout)
    assert bytes(tg.ev74.encode_relocatable(plan)) == expected + move + gap


@pytest.mark.parametrize(("dtype", "size"), [("bfloat16", 728), ("float32", 1240)])
def test_the_table_is_the_staged_arithmetic(dtype, size):
    rng, codes = np.random.default_rng(3), np.arange(256, dtype=np.uint8).view(np.int8)
    for bits in (1, 0x8000, 0x18000, 0x7FFFFF, *rng.integers(1, 1 << 23, 6)):
        for zero_point in (0, -128, 2**24 + 1, 2**31 - 1, -(2**31), int(rng.integers(-(2**31), 2**31))):
            plan = plan_of(tg.Dequant(f32(bits), zero_point), (5,), "int8", dtype)
            data = bytes(tg.ev74.encode_relocatable(plan))
            assert len(data) == size
            assert struct.unpack_from("<Ii", data, 208) == (bits, zero_point)
            assert data[216:] == tg.reference.dequantize(codes, f32(bits), zero_point, dtype).tobytes()


@pytest.mark.parametrize(
    ("shape", "source", "result", "axes"),
    [
        ((), None, None, [(1, 0, 0)]),
        ((2, 3, 4, 1, 5, 6), None, None, [(720, 1, 4)]),
        ((1, 5), tg.Strided((1 << 40, 2)), None, [(5, 2, 4)]),
        ((4, 5), permuted((4, 5), "int8", (1, 0)), permuted((4, 5), "float32", (1, 0)), [(20, 1, 4)]),
        ((4, 5), None, permuted((4, 5), "float32", (1, 0)), [(5, 1, 16), (4, 5, 4)]),
        ((3, 0), None, None, []),
    ],
)
def test_axes_are_merged_in_physical_order(shape, source, result, axes):
    data = bytes(
        tg.ev74.encode_relocatable(plan_of(tg.Dequant(1.0), shape, "int8", "float32", source, result))
    )
    table = np.frombuffer(data, "<u8", 18, 64).reshape(3, 6).T
    assert struct.unpack_from("<I", data, 16) == (len(axes),)
    assert list(map(tuple, table.tolist())) == axes + [(0, 0, 0)] * (6 - len(axes))


def test_binding_fills_the_two_slots_of_a_copy_and_keeps_the_table(monkeypatch):
    plan = plan_of(tg.Dequant(f32(77)), (2, 3), "int8", "bfloat16")
    packet, direct = tg.ev74.encode_relocatable(plan), tg.ev74.encode(plan, INPUT, OUTPUT)
    monkeypatch.delattr(codec, "_table")
    bound, data = tg.ev74.bind(packet, plan, INPUT, OUTPUT), bytes(packet)
    assert data[24:40] == bytes(16)
    assert bytes(bound) == data[:24] + words(0x1001, 0x2002, code="Q") + data[40:]
    assert bound == direct == tg.ev74.bind(bound, plan, np.array(INPUT), list(OUTPUT))


@pytest.mark.parametrize(
    "other",
    [
        plan_of(tg.Dequant(0.25, -3), (2, 3), "int8", "bfloat16", tg.Strided((4, 1))),
        plan_of(tg.Dequant(0.5, 3), (2, 3), "int8", "bfloat16", tg.Strided((4, 1))),
        plan_of(tg.Dequant(0.5, -3), (2, 3), "int8", "float32", tg.Strided((4, 1))),
        plan_of(tg.Dequant(0.5, -3), (2, 3), "int8", "bfloat16"),
        plan_of(tg.Cast(), (2, 3), "float32", "bfloat16"),
    ],
)
def test_binding_refuses_the_packet_of_another_plan(other):
    with pytest.raises(tg.BindingError, match="is not this plan's"):
        tg.ev74.bind(tg.ev74.encode_relocatable(other), PLAN, INPUT, OUTPUT)


@pytest.mark.parametrize(
    ("input", "output", "message"),
    [
        ((0, 7), OUTPUT, "input is at address 0"),
        ((-8, 7), OUTPUT, "input is at address -8"),
        ((2**32 - 6, 7), OUTPUT, "from 1 to 4294967289"),
        (INPUT, (2**32, 12), "output is at address 4294967296"),
        (INPUT, (0x2001, 12), "a multiple of 2"),
        ((0x1001, 6), OUTPUT, "input holds 6 bytes"),
        ((0x200D, 7), OUTPUT, "overlap"),
        (0x1001, OUTPUT, r"as two integers, \(address, nbytes\)"),
        ((1.0, 7), OUTPUT, r"as two integers, \(address, nbytes\)"),
    ],
)
def test_binding_refuses_bad_buffers(input, output, message):
    with pytest.raises(tg.BindingError, match=message):
        tg.ev74.encode(PLAN, input, output)


def test_binding_accepts_neighbours_the_last_address_and_nothing_for_an_empty_plan():
    assert bytes(tg.ev74.encode(PLAN, (2**32 - 19, 99), (2**32 - 12, 12)))[32:40] == words(2**32 - 12, 0)
    empty = plan_of(tg.Dequant(1.0), (0, 1 << 40), "int8", "float32")
    assert tg.ev74.encode(empty, (0, 0), (0, 0)) == tg.ev74.encode_relocatable(empty)


def test_spans_must_fit_32_bits_together():
    fits = plan_of(tg.Dequant(1.0), ((2**32 - 1) // 5,), "int8", "float32")
    assert tg.ev74.check_inference(fits) is fits
    far_apart = plan_of(tg.Quant(1.0), (2,), "float32", "int8", tg.Strided((2**32,)))
    for plan in (far_apart, plan_of(tg.Dequant(1.0), (2**32 // 5 + 1,), "int8", "float32")):
        for function in (tg.ev74.check_inference, tg.ev74.encode_relocatable, lambda it: tg.emit(it, "ev74")):
            with pytest.raises(tg.AdmissionError, match="32-bit addresses"):
                function(plan)


def test_wrong_types_are_refused():
    with pytest.raises(tg.AdmissionError, match="plan is 3"):
        tg.ev74.encode_relocatable(3)
    with pytest.raises(tg.BindingError, match="pass a Packet"):
        tg.ev74.bind(b"TGEV", PLAN, INPUT, OUTPUT)
    with pytest.raises(tg.BindingError, match="opened from bytes"):
        tg.ev74.Packet(216)


def test_a_packet_is_an_immutable_value():
    packet = tg.ev74.encode_relocatable(PLAN)
    stored = bytearray(bytes(packet))
    opened = tg.ev74.Packet(stored)
    stored[100] = 1
    assert {packet, opened, pickle.loads(pickle.dumps(packet))} == {packet}
    with pytest.raises(dataclasses.FrozenInstanceError):
        packet._data = b""


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:40], "at least 64 bytes"),
        (lambda data: b"X" + data[1:], "begins with b'TGEV'"),
        (lambda data: data[:4] + b"\2" + data[5:], "version 2"),
        (lambda data: data[:6] + b"\x63" + data[7:], "operation 99"),
        (lambda data: data[:-1], "215 bytes, but its header says 216"),
    ],
)
def test_damaged_packets_do_not_open(damage, message):
    with pytest.raises(tg.BindingError, match=message):
        tg.ev74.Packet(damage(bytes(tg.ev74.encode_relocatable(PLAN))))


def test_another_floating_point_state_changes_neither_the_table_nor_a_job():
    code = """
import ctypes, ctypes.util, platform, struct
import numpy as np, tessgen as tg

def results():
    for scale in (1e-41, 0.1):
        spec = lambda dtype: tg.TensorSpec((256,), dtype)
        plan = tg.check_inference(tg.Dequant(scale, 2**24 + 1), spec("int8"), spec("float32"))
        yield bytes(tg.ev74.encode_relocatable(plan))
    yield tg.prepare(plan, "ev74")(np.arange(256).astype(np.int8)).tobytes()

before = list(results())
libm, state = ctypes.CDLL(ctypes.util.find_library("m")), ctypes.create_string_buffer(64)
libm.fegetenv(state)
at, bits = (28, 0x8040 | 0x4000) if platform.machine() == "x86_64" else (0, 1 << 24 | 1 << 22)
struct.pack_into("I", state, at, struct.unpack_from("I", state, at)[0] | bits)  # flush, and round up
libm.fesetenv(state)
assert list(results()) == before
assert np.float32(2.0**-126) * np.float32(0.5) == 0 and np.float32(1) + np.float32(1e-20) > 1
print("same")
"""
    assert python(code).stdout == "same\n"
