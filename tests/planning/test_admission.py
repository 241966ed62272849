"""What admission takes, what it refuses, and what a plan is."""

import dataclasses
import pickle
import random
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tessgen as tg
from support.requests import f32, plan_of, quanttess, random_plan
from tessgen import reference
from tessgen.planning.floats import BFLOAT16, FLOAT16, FLOAT32
from tessgen.planning.operations import PUBLIC

TILES = tg.MlaTiled((2, 3))


def request(op=None, shape=(2, 3), dtype="float32", dense=None, tiles=TILES, result="int8"):
    return plan_of(op or tg.QuantTess(1.0), shape, dtype, result, dense, tiles)


REFUSALS = [
    *(
        ({"op": tg.QuantTess(value)}, "multiplier")
        for value in (0, -1.0, 1e-46, 1e39, 10**400, True, "1", None)
    ),
    *(({"op": tg.QuantTess(value)}, "multiplier") for value in (np.nan, np.inf, [1.0], np.float32(-1))),
    ({"op": tg.QuantTess(1.0, 128)}, "zero_point is 128; QuantTess takes -128 to 127. For a uint8"),
    *(({"op": tg.QuantTess(1.0, value)}, "zero_point") for value in (-129, 1.0, None, True, 10**5000)),
    *(({"op": tg.QuantTess(1.0, 0, value)}, "rounding") for value in ("up", None, ["nearest_even"])),
    ({"op": tg.QuantTess}, "pass an instance"),
    ({"op": "quanttess"}, "pass an instance"),
    *(
        ({"dtype": value}, "input dtype")
        for value in ("uint8", "int16", np.int32, np.float64, ">f4", None, [])
    ),
    ({"dtype": np.dtype(">f4")}, "native byte order"),
    ({"dtype": "int8"}, "Use Tess"),
    ({"result": "bfloat16"}, "Use CastTess"),
    ({"tiles": None}, "Use Quant"),
    ({"dense": TILES}, "input layout is MlaTiled"),
    ({"tiles": (2, 3)}, "output layout"),
    *(
        ({"shape": value}, "input shape")
        for value in ((0, -1), (2.0, 3), 6, None, "23", (True, 3), (2**63, 0))
    ),
    ({"shape": ()}, "scalar"),
    ({"shape": (1,) * 7}, "rank 7"),
    ({"shape": (2**31, 2**31)}, "63 bits"),
    ({"shape": (2**60, 1), "tiles": tg.MlaTiled((1, 1))}, "output needs"),
    ({"dense": tg.Strided((2**63 - 4, 4))}, "63 bits"),
    ({"dense": tg.Strided((-12, 4))}, "flipped"),
    ({"dense": tg.Strided((0, 4))}, "overlap"),
    ({"dense": tg.Strided((8, 4))}, "axis 0 needs a stride of at least 12"),
    ({"dense": tg.Strided((14, 4))}, "multiple of 4"),
    ({"dense": tg.Strided((4,))}, "one stride for each axis"),
    ({"dense": tg.Strided(4)}, "byte_strides"),
    ({"shape": (1, 3), "dense": tg.Strided((2, 4))}, "multiple of 4"),
    *(({"tiles": tg.MlaTiled(value)}, "tile_shape") for value in ((), (0, 3), (1, 2, 3), (2.0, 3), 3, None)),
    ({"tiles": tg.MlaTiled((2, 3), channels="pad8")}, "channels"),
    ({"tiles": tg.MlaTiled((2, 3), (0, 1))}, "four of each"),
    ({"tiles": tg.MlaTiled((1, 1, 2, 1), (-1, -1, 0, -1))}, "Only D, H and W"),
    ({"tiles": tg.MlaTiled((1, 1, 2, 3), (-1, -1, 1, 1))}, "different axes"),
    ({"tiles": tg.MlaTiled((1, 1, 2, 3), (-1, -1, 0, 2))}, "from 0 to 1"),
    ({"tiles": tg.MlaTiled((1, 1, 2, 3), (-2, -1, 0, 1))}, "axes"),
    ({"tiles": tg.MlaTiled((1, 2, 2, 3), (-1, -1, 0, 1))}, "missing axis"),
]


@pytest.mark.parametrize(("change", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_quanttess_refusals(change, message):
    with pytest.raises(tg.AdmissionError, match=message):
        request(**change)


@pytest.mark.parametrize(
    ("op", "source", "result", "layouts", "message"),
    [
        (tg.Detess(), "int8", "int8", (tg.MlaCBlocked((2, 3)), None), "Use DetessBlocked"),
        (tg.DetessBlocked(), "int8", "int8", (TILES, None), "Use Detess "),
        (tg.Detess(), "int8", "bfloat16", (TILES, None), "Use DetessDequant"),
        (tg.Detess(), "float32", "float32", (TILES, None), "input dtype"),
        (tg.Detess(), "int8", "int8", (TILES, TILES), "output layout"),
        (tg.Detess(), "int8", "int8", (TILES, tg.Strided((0, 1))), "overlap"),
        (tg.Detess(), "int8", "int8", (TILES, tg.Strided((3, -1))), "negative"),
        (tg.Dequant(1.0, 2**31), "int8", "float32", (None, None), "zero_point"),
        (tg.Dequant(0.0), "int8", "float32", (None, None), "scale"),
        (tg.Dequant(1.0), "int8", "float16", (None, None), "float32 or bfloat16"),
        (tg.Cast(), "float32", "float32", (None, None), "takes bfloat16"),
        (tg.Tess(), "int8", "int8", (None, tg.MlaCBlocked((2, 3))), "pad_value"),
        (tg.Tess(200), "int8", "int8", (None, TILES), "pad_value is 200"),
    ],
)
def test_refusals_of_the_other_operations(op, source, result, layouts, message):
    with pytest.raises(tg.AdmissionError, match=message):
        plan_of(op, (2, 3), source, result, *layouts)


def test_shapes_must_agree_and_arguments_must_be_specs_and_plans():
    with pytest.raises(tg.AdmissionError, match=r"\(2, 3\) and output \(3, 2\)"):
        tg.check_inference(tg.Cast(), tg.TensorSpec((2, 3), "float32"), tg.TensorSpec((3, 2), "bfloat16"))
    with pytest.raises(tg.AdmissionError, match="TensorSpec"):
        tg.check_inference(tg.Cast(), np.zeros(3), None)
    with pytest.raises(tg.AdmissionError, match="check_inference"):
        tg.emit("plan")
    with pytest.raises(tg.AdmissionError, match="target is 'arm'"):
        tg.emit(request(), target="arm")


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.integers(-2, 5) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=1), inner, max_size=1),
    max_leaves=6,
)


@given(st.integers(0, 8), junk)
def test_any_value_anywhere_is_admitted_or_refused_by_our_own_error(position, value):
    given = [1.0, 0, "toward_zero", (2, 3), "float32", (12, 4), (1, 1, 2, 3), (-1, -1, 0, 1), "pad16"]
    given[position] = value
    dense, tiles = tg.Strided(given[5]), tg.MlaTiled(*given[6:])
    try:
        plan = request(tg.QuantTess(*given[:3]), given[3], given[4], dense, tiles)
    except tg.AdmissionError:
        return
    assert plan.output.nbytes == reference.storage_bytes(plan.output)


def test_what_is_unusual_but_valid():
    assert request(shape=(1, 3), dense=tg.Strided((0, 4))).input.nbytes == 12
    assert request(shape=(1, 3), dense=tg.Strided((2**62, 4))).input.nbytes == 12
    assert request(shape=(0, 3), dense=tg.Strided((0, 4))).output.nbytes == 0
    assert request(tiles=tg.MlaTiled((100, 100))).output.nbytes == 16
    assert request(shape=np.array([2, 3]), dtype=np.float32, result=np.dtype("i1")) == request()
    assert request(tg.QuantTess(np.float32(1), np.int8(0))) == request(tg.QuantTess(1))
    assert plan_of(tg.Tess(), (2, 16), "int8", "int8", None, tg.MlaCBlocked((2, 16))).output.nbytes == 32


def test_a_plan_is_frozen_hashable_picklable_and_does_not_grow_with_its_tiles():
    small, huge = (quanttess((n, n, n, n), tg.MlaTiled((2, 2, 2, 2))) for n in (3, 20001))
    assert len(small.tile_classes) == len(huge.tile_classes) == 16
    assert len(pickle.dumps(huge)) < 1.5 * len(pickle.dumps(small))
    assert {pickle.loads(pickle.dumps(huge)): 1}[huge] == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        small.op = None


@pytest.mark.parametrize("operation", PUBLIC)
def test_sizes_agree_with_the_reference(operation):
    for seed in range(60):
        plan = random_plan(operation, seed)
        assert plan.input.nbytes == reference.storage_bytes(plan.input)
        assert plan.output.nbytes == reference.storage_bytes(plan.output)


def test_a_parameter_is_the_nearest_float32():
    rng = random.Random(1)
    values = [2.0 ** rng.uniform(-149, 127.9) for _ in range(3000)]
    values += [(f32(bits) + f32(bits + 1)) / 2 for bits in (1, 2, 0x7FFFFF, 0x3F800000, 0x3F800001)]
    for value in values:
        assert FLOAT32.encode(*value.as_integer_ratio()) == struct.unpack("<I", struct.pack("<f", value))[0]
    assert request(tg.QuantTess(0.1)).op.multiplier == f32(0x3DCCCCCD)
    assert request(tg.QuantTess(2**-149)).parameters.factor_bits == 1
    assert request(tg.QuantTess(2**53 + 2**29 + 1)).op.multiplier == 2**53 + 2**30  # not by way of a double


def test_exact_formats_agree_with_numpy():
    bits = np.arange(1 << 16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(FLOAT16.decode(bits), bits.view(np.float16).astype(np.float64))
        np.testing.assert_array_equal(BFLOAT16.decode(bits), reference.cast(bits).astype(np.float64))
        products = BFLOAT16.decode(bits) * f32(0x3DCCCCCD)
        np.testing.assert_array_equal(FLOAT32.round(products), products.astype(np.float32))
        np.testing.assert_array_equal(FLOAT16.round(products), products.astype(np.float16))


def test_the_spec_of_an_array():
    array = np.zeros((4, 1, 6), np.float32)
    assert tg.TensorSpec.of(array) == tg.TensorSpec((4, 1, 6), "float32")
    assert tg.TensorSpec.of(array[:, ::-1, ::2]) == tg.TensorSpec(
        (4, 1, 3), "float32", tg.Strided((24, 12, 8))
    )
    assert tg.TensorSpec.of(np.zeros(3, np.uint16)).dtype == "bfloat16"
    with pytest.raises(tg.AdmissionError, match="flipped"):
        tg.check_inference(tg.Cast(), tg.TensorSpec.of(array[::-1]), tg.TensorSpec(array.shape, "bfloat16"))
