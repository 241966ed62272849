"""The native entries refuse a bad packet from its bytes alone, before anything is dispatched."""

import struct

import numpy as np
import pytest

import tessgen as tg
from ev74.harness import compiled, every_worker
from support.requests import f32, plan_of
from tessrun.ev74.status import DeviceStatus as S
from tessrun.kernels.buffers import allocate_bytes

DEQUANT = plan_of(tg.Dequant(0.5, -3), (2, 3), "int8", "float32", tg.Strided((4, 1)))
TABLE = plan_of(tg.Dequant(f32(9)), (6,), "int8", "float32")
EMPTY = plan_of(tg.Dequant(0.5), (0,), "int8", "float32")
# A region of full tiles at byte 72, its fields in 32-bit words, and their gaps at byte 232.
QUANTTESS = plan_of(tg.QuantTess(2.0, -3), (8, 3), "float32", "int8", None, tg.MlaTiled((4, 3)))
PADDED = plan_of(tg.CastTess(), (4, 3), "float32", "bfloat16", None, tg.MlaTiled((4, 3), channels="pad16"))
DETESS = plan_of(tg.Detess(), (4, 3), "bfloat16", "bfloat16", tg.MlaTiled((4, 3)))
EXTENTS, INPUT_STRIDES, OUTPUT_STRIDES = 100, 144, 188


def enter(plan, *edits, resize=0, entry=None, program=None):
    """Bind a plan's packet, set `(offset, format, value)` fields, and return the status and the output.

    A value may be a function of the input's, the output's and the packet's addresses.
    """
    device, packet = tg.ev74.Model(), tg.ev74.encode_relocatable(plan)
    sizes = plan.input.nbytes, plan.output.nbytes, len(packet) + resize
    input, output, data = buffers = [allocate_bytes(size + 16).view(np.uint8)[:size] for size in sizes]
    addresses = [device.map(each.ctypes.data, each.size, each is output) for each in buffers]
    input[:], output[:] = 1, 0
    bound = bytearray(bytes(tg.ev74.bind(packet, plan, *zip(addresses[:2], sizes, strict=False))) + bytes(64))
    for offset, format, value in edits:
        struct.pack_into(f"<{format}", bound, offset, value(*addresses) if callable(value) else value)
    data[:] = bound[: data.size]
    status = device.run(program or every_worker(), entry or packet.entry, addresses[2], data.size)
    assert (device.counters.peak_work_groups == 0) == (status != 0 or plan.empty)
    assert output.any() == (status == 0 and not plan.empty)
    return status, output


@pytest.mark.parametrize("plan", [DEQUANT, TABLE, EMPTY, QUANTTESS, PADDED, DETESS])
def test_the_packets_below_pass_until_they_are_changed(plan):
    assert enter(plan)[0] == 0


@pytest.mark.parametrize(
    ("plan", "offset", "format", "value", "status"),
    [
        (DEQUANT, 0, "I", 0, S.BAD_HEADER),
        (DEQUANT, 4, "H", 2, S.BAD_HEADER),
        (DEQUANT, 6, "H", 1, S.BAD_HEADER),
        (DEQUANT, 8, "I", 728, S.BAD_SIZE),
        (DEQUANT, 12, "B", 3, S.BAD_CONVERSION),
        (DEQUANT, 13, "B", 2, S.BAD_CONVERSION),
        (DEQUANT, 14, "B", 1, S.BAD_CONVERSION),
        (DEQUANT, 15, "B", 1, S.BAD_PARAMETER),
        (DEQUANT, 16, "I", 7, S.BAD_SHAPE),
        (DEQUANT, 16, "I", 3, S.BAD_SHAPE),
        (DEQUANT, 16, "I", 1, S.BAD_SHAPE),
        (DEQUANT, 16, "I", 0, S.BAD_SPAN),
        (DEQUANT, 20, "I", 1, S.BAD_SIZE),
        (DEQUANT, 20, "I", 4, S.BAD_FLAGS),
        (DEQUANT, 20, "I", 1 << 31, S.BAD_FLAGS),
        (DEQUANT, 24, "Q", 0, S.UNRESOLVED),
        (DEQUANT, 32, "Q", 0, S.UNRESOLVED),
        (DEQUANT, 24, "Q", lambda input, *_: input + 2**32, S.BAD_ADDRESS),
        (DEQUANT, 24, "Q", 2**32 - 6, S.BAD_ADDRESS),
        (DEQUANT, 24, "Q", 2**64 - 1, S.BAD_ADDRESS),
        (DEQUANT, 32, "Q", lambda _, output, __: output + 2, S.BAD_ADDRESS),
        (DEQUANT, 24, "Q", lambda _, output, __: output + 23, S.ALIASED),
        (DEQUANT, 24, "Q", lambda _, output, __: output - 6, S.ALIASED),
        (DEQUANT, 32, "Q", lambda _, __, packet: packet + 212, S.ALIASED),
        (DEQUANT, 40, "Q", 6 + 2**32, S.BAD_SHAPE),
        (DEQUANT, 48, "Q", 6, S.BAD_SPAN),
        (DEQUANT, 48, "Q", 8, S.BAD_SPAN),
        (DEQUANT, 56, "Q", 24 + 2**32, S.BAD_SPAN),
        (DEQUANT, 64, "Q", 2 + 2**32, S.BAD_SHAPE),
        (DEQUANT, 64, "Q", 2**32 - 1, S.BAD_SPAN),
        (DEQUANT, 112, "Q", 4 + 2**32, S.BAD_SPAN),
        (DEQUANT, 112, "Q", 2, S.BAD_STRIDE),
        (DEQUANT, 120, "Q", 0, S.BAD_STRIDE),
        (DEQUANT, 160, "Q", 4, S.BAD_STRIDE),
        (DEQUANT, 168, "Q", 3, S.BAD_STRIDE),
        (DEQUANT, 200, "Q", 4, S.BAD_SHAPE),
        *((DEQUANT, 208, "I", bits, S.BAD_PARAMETER) for bits in (0, 0x7F800000, 0x7FC00000, 0xBF800000)),
        (DEQUANT, 208, "I", 0x007FFFFF, S.BAD_FLAGS),
        (TABLE, 208, "I", 0x00800000, S.BAD_FLAGS),
        (TABLE, 13, "B", 1, S.BAD_SIZE),
        (EMPTY, 40, "Q", 1, S.BAD_SHAPE),
        (EMPTY, 64, "Q", 1, S.BAD_SHAPE),
        (QUANTTESS, 14, "B", 4, S.BAD_CONVERSION),
        (QUANTTESS, 15, "B", 0, S.BAD_PARAMETER),
        (QUANTTESS, 16, "I", 1, S.BAD_SIZE),
        (QUANTTESS, 16, "I", 2 + 2**27, S.BAD_SHAPE),
        (QUANTTESS, 20, "I", 0, S.BAD_FLAGS),
        (QUANTTESS, 32, "Q", lambda _, output, __: output + 8, S.BAD_ADDRESS),
        (QUANTTESS, 68, "i", 253, S.BAD_PARAMETER),
        (QUANTTESS, 72, "I", 2, S.BAD_STRIDE),
        (QUANTTESS, 72, "I", 4, S.BAD_SPAN),
        (QUANTTESS, 76, "I", 2**32 - 1, S.BAD_SPAN),
        (QUANTTESS, 80, "I", 1, S.BAD_STRIDE),
        (QUANTTESS, 84, "I", 3, S.BAD_SHAPE),
        (QUANTTESS, 88, "I", 2, S.BAD_FLAGS),
        (QUANTTESS, 92, "I", 12, S.BAD_SHAPE),
        (QUANTTESS, 96, "I", 1, S.BAD_FLAGS),
        (QUANTTESS, 236, "I", 13, S.BAD_SPAN),  # in the last region, so the first must not have run
        (PADDED, 80, "I", 15, S.BAD_STRIDE),
        (PADDED, 80, "I", 17, S.BAD_SPAN),
        (PADDED, 84, "I", 29, S.BAD_SHAPE),
        (PADDED, OUTPUT_STRIDES + 4, "I", 2, S.BAD_SHAPE),
        (PADDED, 64, "I", 0x3F800000, S.BAD_PARAMETER),
        (DETESS, 80, "I", 0, S.BAD_STRIDE),
        (DETESS, 84, "I", 13, S.BAD_SHAPE),
        (DETESS, 88, "I", 1, S.BAD_FLAGS),
        (DETESS, EXTENTS, "I", 0, S.BAD_SHAPE),
        (DETESS, INPUT_STRIDES, "I", 5, S.BAD_STRIDE),
    ],
)
def test_a_bad_field_is_refused(plan, offset, format, value, status):
    assert enter(plan, (offset, format, value))[0] == status


@pytest.mark.parametrize("resize", [-216, -153, -1, 1, 8])
def test_a_wrong_length_is_refused_even_if_the_header_agrees(resize):
    assert enter(DEQUANT, (8, "I", 216 + resize), resize=resize)[0] == S.BAD_SIZE


def test_a_singletons_strides_are_ignored_however_wide():
    plan = plan_of(tg.Dequant(0.5, -3), (6,), "int8", "float32")
    singleton = (16, "I", 2), (72, "Q", 1), (120, "Q", 2**63), (168, "Q", 2**40 + 1)
    status, output = enter(plan, *singleton)
    assert (status, output.view(np.float32).tolist()) == (0, [2.0] * 6)


def test_nothing_runs_in_the_place_of_a_missing_entry_or_worker():
    assert enter(DEQUANT, entry="tessgen_ev74_detessdequant_v1")[0] == S.BAD_HEADER
    assert enter(DEQUANT, entry="tessgen_ev74_dequant_v2")[0] == S.NOT_COMPOSED
    assert enter(DEQUANT, program=compiled({}))[0] == S.NOT_COMPOSED
