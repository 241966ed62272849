"""Where a layout keeps its bytes: `offset_of` and `element_at`."""

import random

import numpy as np
import pytest

import tessgen as tg
from support.requests import SIZES, random_plan
from tessgen import reference

OPERATIONS = (tg.QuantTess, tg.Dequant, tg.Detess, tg.DetessBlocked, tg.Cast, tg.CastTess)
RAGGED = tg.TensorSpec((9, 11, 11), "bfloat16", tg.MlaTiled((2, 3, 11), channels="pad16"))


def reference_offsets(spec):
    """For each element, the offsets that the reference reads its bytes from."""
    size, offsets = SIZES[spec.dtype], np.zeros((*spec.shape, SIZES[spec.dtype]), np.int64)
    for shift in range(0, spec.nbytes.bit_length(), 8):  # each byte holds one digit of its own offset
        storage = (np.arange(spec.nbytes) >> shift).astype(np.uint8)
        values = reference.untile(storage, spec) if spec.tiled else reference.view(storage, spec)
        offsets |= values.flatten().view(np.uint8).reshape(*spec.shape, size).astype(np.int64) << shift
    return offsets


def reference_padding(spec):
    """The offsets of channel padding: the reference gives it the pad value, and gives gaps zero."""
    codes = np.zeros(spec.shape, np.int8)
    padding = np.flatnonzero(reference.tile(codes, spec.layout, pad=1))
    return set(padding.tolist())


@pytest.mark.parametrize("operation", OPERATIONS)
def test_places_agree_with_the_reference(operation):
    rng = random.Random(0)
    plans = [plan for seed in range(25) if not (plan := random_plan(operation, seed, most=600)).empty]
    for spec in (spec for plan in plans for spec in (plan.input, plan.output)):
        expected = reference_offsets(spec)
        owners = {int(offset): (at[:-1], at[-1]) for at, offset in np.ndenumerate(expected)}
        for index in rng.choices(list(np.ndindex(spec.shape)), k=20):
            assert spec.offset_of(index) == tuple(expected[index].tolist()), (spec, index)
        spare = [offset for offset in range(spec.nbytes) if offset not in owners]
        for offset in [0, spec.nbytes - 1, *rng.choices(list(owners), k=20), *spare[:: len(spare) // 15 + 1]]:
            found = spec.element_at(offset)
            assert (found.index, found.byte) == owners.get(offset, (None, None)), (spec, offset)
            if offset in owners or not spec.tiled:
                assert found.kind == ("element" if offset in owners else "hole")
            elif spec.dtype == "int8":
                assert found.kind == ("padding" if offset in reference_padding(spec) else "gap")
            else:  # padded tiles fill whole blocks, so a layout has one or the other
                assert found.kind == (
                    "gap" if getattr(spec.layout, "channels", "") == "compact" else "padding"
                )


def test_places_of_real_models():
    assert tg.TensorSpec((1, 601, 601), "int8", tg.MlaCBlocked((67, 601))).offset_of((0, 0, 16)) == (1072,)
    column = tg.TensorSpec((1, 768, 1), "bfloat16", tg.MlaCBlocked((768, 1)))
    assert column.offset_of(np.array([0, 5, 0])) == (160, 176)
    assert column.offset_of([-1, np.int8(-1), 0]) == (32 * 767, 32 * 767 + 16)
    assert tg.TensorSpec((), "float32").offset_of(()) == (0, 1, 2, 3)
    assert tg.TensorSpec((5,), "float16").offset_of(2) == (4, 5)


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("offset_of", (1, 2), "one integer for each axis"),
        ("offset_of", (0, 0.0, 0), "one integer for each axis"),
        ("offset_of", (0, 11, 0), "axis 1 of .* has extent 11"),
        ("offset_of", (-10, 0, 0), "axis 0 of .* has extent 9"),
        *(("element_at", offset, "from 0 to 3167") for offset in (-1, 3168, True, "0")),
    ],
)
def test_places_out_of_range_are_refused(method, argument, message):
    with pytest.raises(tg.AdmissionError, match=message):
        getattr(RAGGED, method)(argument)


def test_empty_and_malformed_specs_have_no_places():
    with pytest.raises(tg.AdmissionError, match="is empty"):
        tg.TensorSpec((0, 3), "int8").element_at(0)
    with pytest.raises(tg.AdmissionError, match="tile_shape"):
        tg.TensorSpec((3,), "int8", tg.MlaTiled((0,))).offset_of(0)
