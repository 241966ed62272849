"""Hold the reference to literal goldens, and to the contracts stated one element at a time."""

import dataclasses
import itertools
import math
import mmap
import random
from fractions import Fraction

import numpy as np
import pytest

import tessgen as tg
from tessgen import reference
from tessgen.planning.operations import CORE, Copy

pytestmark = pytest.mark.filterwarnings("error")

Spec = tg.TensorSpec
NANS = [0x7FC00000, 0xFFC00000, 0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF]
ALL_16_BITS = np.arange(65536, dtype=np.uint16)


def f32(*values):
    return np.array(values, np.float32)


def from_bits(*words):
    return np.array(words, np.uint32).view(np.float32)


def number(word):
    return float(from_bits(word)[0])


def bits(values):
    return values.view(f"u{values.itemsize}").tolist()


def unhex(*rows):
    return bytes.fromhex(" ".join(rows))


def run(op, source, target, data, size):
    """The bytes of an output of `size` bytes that was full of 0xAA."""
    output = bytearray(b"\xaa" * size)
    reference.run(tg.check_inference(op, source, target), data, output)
    return bytes(output)


# Arithmetic


@pytest.mark.parametrize(
    ("values", "parameters", "codes"),
    [
        (f32(2147483520, 2**31, 1e10, np.inf, -1e10, -np.inf), (1, 5), [127] * 4 + [-128] * 2),
        (f32(*[2**32] * 10), (2, 1), [127] * 10),
        (from_bits(*NANS), (2, -3), [-3] * 6),
        (np.array([0x7E00, 0x7C01, 0xFC01], np.uint16).view(np.float16), (2, -3), [-3] * 3),
        (np.array([0x7FC0, 0x7F81, 0xFF81], np.uint16), (2, -3), [-3] * 3),
        (f32(200), (1, -128), [72]),
        (f32(0.5, 1.5, 2.5, -0.5, -1.5), (1, 1), [1, 3, 3, 1, -1]),
        (f32(5, 25, 45), (0.1, 0), [0, 2, 4]),
        (from_bits(0x3EFFFFFF), (1, 0), [0]),
        (f32(-2.5), (51, 25), [-103]),
        (f32(2.0**127), (2.0**-127, 0), [1]),
        (from_bits(1), (1, 0, "toward_positive"), [1]),
        (from_bits(1), (0.25, 0, "toward_positive"), [0]),
        (f32(3e38, -3e38), (3e38, 0), [127, -128]),
        (f32(1.5, -1.5), (1, 0, "toward_zero"), [1, -1]),
        (f32(1.5, -1.5), (1, 0, "toward_positive"), [2, -1]),
        (f32(1.5, -1.5), (1, 0, "toward_negative"), [1, -2]),
        (np.array([0x3C00], np.uint16).view(np.float16), (100, 0), [100]),
        (np.array([0x3C00], np.uint16), (128, 0), [1]),
    ],
)
def test_quantize(values, parameters, codes):
    result = reference.quantize(values, *parameters)
    assert (result.dtype, result.tolist()) == (np.int8, codes)


@pytest.mark.parametrize(
    ("code", "scale", "zero_point", "dtype", "word"),
    [
        (1, 1, 2**24 + 1, "float32", 0xCB7FFFFF),  # -16777215
        (3, 0.1, 3, "float32", 0),
        (-3, number(1), 0, "float32", 0x80000003),
        (2, number(0x7F7FFFFF), 0, "float32", 0x7F800000),
        (1, number(0x3F808000), 0, "bfloat16", 0x3F80),
        (1, number(0x3F818000), 0, "bfloat16", 0x3F82),
        (1, number(0x7F7FFFFF), 0, "bfloat16", 0x7F80),
        (-1, number(1), 0, "bfloat16", 0x8000),
    ],
)
def test_dequantize(code, scale, zero_point, dtype, word):
    result = reference.dequantize(np.int8(code), scale, zero_point, dtype)
    assert result.dtype == (np.float32 if dtype == "float32" else np.uint16)
    assert bits(result) == word


def test_cast_keeps_a_nan_and_makes_it_quiet():
    assert bits(reference.cast(from_bits(*NANS))) == [0x7FC0, 0xFFC0, 0x7FC0, 0xFFC0, 0x7FFF, 0xFFFF]
    assert bits(reference.cast(from_bits(0x7F800000, 0xFF800000, 0x7F950000))) == [0x7F80, 0xFF80, 0x7FD5]


def test_cast_widens_every_pattern():
    assert bits(reference.cast(ALL_16_BITS)) == [word << 16 for word in range(65536)]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 2, 1, 2, 1, 2)])
def test_conversions_keep_the_shape(shape):
    for result, dtype in [
        (reference.quantize(np.ones(shape, np.float32), 1), np.int8),
        (reference.quantize(np.ones(shape, np.uint16), 1), np.int8),
        (reference.dequantize(np.ones(shape, np.int8), 1), np.float32),
        (reference.dequantize(np.ones(shape, np.int8), 1, 0, "bfloat16"), np.uint16),
        (reference.cast(np.ones(shape, np.float32)), np.uint16),
        (reference.cast(np.ones(shape, np.uint16)), np.float32),
    ]:
        assert (type(result), result.shape, result.dtype) == (np.ndarray, shape, dtype)


def test_ml_dtypes_arrays_are_their_bits():
    values = ALL_16_BITS.view(pytest.importorskip("ml_dtypes").bfloat16)
    layout = tg.MlaTiled((5000,))
    assert bits(reference.cast(values)) == bits(reference.cast(ALL_16_BITS))
    assert np.array_equal(reference.quantize(values[::3], 3), reference.quantize(ALL_16_BITS[::3], 3))
    assert np.array_equal(reference.tile(values, layout), reference.tile(ALL_16_BITS, layout))


# Layouts


@pytest.mark.parametrize(
    ("spec", "size"),
    [
        (Spec((256, 704, 3), "bfloat16", tg.MlaTiled((13, 141, 3))), 1_082_272),
        (Spec((256, 704, 3), "bfloat16"), 1_081_344),
        (Spec((1, 601, 601), "int8", tg.MlaCBlocked((67, 601))), 365_408),
        (Spec((1, 768, 1), "bfloat16", tg.MlaCBlocked((768, 1))), 24_576),
        (Spec((1, 213), "bfloat16", tg.MlaCBlocked((213,))), 448),
        (Spec((2, 3, 33), "int8", tg.MlaCBlocked((2, 3, 33))), 288),
        (Spec((2, 3, 33), "bfloat16", tg.MlaCBlocked((2, 3, 33))), 576),
        (Spec((2, 3, 33), "bfloat16", tg.MlaTiled((2, 3, 33), channels="pad16")), 576),
        (Spec((2**40, 3), "int8", tg.MlaTiled((1, 3))), 2**44),
        (Spec((0, 3), "int8", tg.MlaTiled((1, 3))), 0),
        (Spec((2, 1, 3), "float32", tg.Strided((100, 2**40, 8))), 120),
        (Spec((2, 0), "float32", tg.Strided((100, 4))), 0),
        (Spec((), "float16"), 2),
    ],
)
def test_storage_bytes(spec, size):
    assert reference.storage_bytes(spec) == size


def test_blocks_lie_inside_a_spatial_tile():
    values = np.zeros((1, 601, 601), np.int8)
    values[0, 0, 16] = 1
    assert np.flatnonzero(reference.tile(values, tg.MlaCBlocked((67, 601)))).tolist() == [1072]


def test_one_blocked_bf16_channel():
    storage = np.random.default_rng(0).integers(0, 256, 24_576, np.uint8)
    values = reference.untile(storage, Spec((1, 768, 1), "bfloat16", tg.MlaCBlocked((768, 1))))
    data = storage.tolist()
    assert values.ravel().tolist() == [data[32 * i] + 256 * data[32 * i + 16] for i in range(768)]


def counting(*shape):
    return np.arange(1, math.prod(shape) + 1, dtype=np.int8).reshape(shape)


def slots(*rows, fill="00"):
    """Each row of hex, filled out to 16 bytes."""
    return b"".join(unhex(row).ljust(16, unhex(fill)) for row in rows)


BF16_2X2 = np.array([[0xA101, 0xA202], [0xA303, 0xA404]], np.uint16)
BF16_2X17 = np.array([range(0xA000, 0xA011), range(0xB020, 0xB031)], np.uint16)
LOW_0 = "00 01 02 03 04 05 06 07 08 09 0a 0b 0c 0d 0e 0f"
LOW_1 = "20 21 22 23 24 25 26 27 28 29 2a 2b 2c 2d 2e 2f"
TILINGS = {
    "the contract's 48 bytes": (
        counting(1, 1, 1, 2, 5, 3),
        tg.MlaTiled((1, 2, 4, 3), axes=(2, 3, 4, 5)),
        unhex(
            "01 02 03 04 05 06 07 08 09 0a 0b 0c 10 11 12 13",
            "14 15 16 17 18 19 1a 1b 00 00 00 00 00 00 00 00",
            "0d 0e 0f 1c 1d 1e 00 00 00 00 00 00 00 00 00 00",
        ),
    ),
    "BF16 compact": (BF16_2X2, tg.MlaTiled((2, 2)), slots("01 02 a1 a2 03 04 a3 a4")),
    "BF16 pad16": (
        BF16_2X17,
        tg.MlaTiled((2, 17), channels="pad16"),
        slots(LOW_0, "10", "a0" * 16, "a0", LOW_1, "30", "b0" * 16, "b0"),
    ),
    "BF16 blocked": (
        BF16_2X17,
        tg.MlaCBlocked((2, 17)),
        slots(LOW_0, "a0" * 16, LOW_1, "b0" * 16, "10", "a0", "30", "b0"),
    ),
    "INT8 blocked": (
        BF16_2X17.astype(np.int8),
        tg.MlaCBlocked((2, 17)),
        slots(LOW_0, LOW_1, "10", "30", fill="f9"),
    ),
    "tiles go C, D, H, W": (
        counting(2, 2, 2, 2),
        tg.MlaTiled((1, 1, 1, 1)),
        slots(*(f"{code:02x}" for code in (1, 3, 5, 7, 9, 11, 13, 15, 2, 4, 6, 8, 10, 12, 14, 16))),
    ),
    "a tile goes D, H, W, C": (counting(2, 2, 2, 2), tg.MlaTiled((2, 2, 2, 2)), bytes(range(1, 17))),
    "outer axes lead": (counting(2, 3), tg.MlaTiled((2,)), slots("01 02", "03", "04 05", "06")),
    "outer axes on both sides of C": (
        counting(2, 2, 2),
        tg.MlaTiled((1, 1, 1, 2), axes=(-1, -1, -1, 1)),
        slots("01 03", "02 04", "05 07", "06 08"),
    ),
    "channels first": (
        counting(2, 2, 3),
        tg.MlaTiled((1, 2, 2, 2), axes=(-1, 1, 2, 0)),
        slots("01 07 02 08 04 0a 05 0b", "03 09 06 0c"),
    ),
    "a tile larger than the tensor": (counting(2, 2), tg.MlaTiled((9, 99)), slots("01 02 03 04")),
    "empty": (counting(0, 3), tg.MlaTiled((2, 3)), b""),
}


@pytest.mark.parametrize(("values", "layout", "storage"), TILINGS.values(), ids=TILINGS)
def test_tilings(values, layout, storage):
    tiled = reference.tile(values, layout, pad=-7)
    assert (tiled.dtype, tiled.shape, tiled.tobytes()) == (np.int8, (len(storage),), storage)
    dtype = "int8" if values.dtype == np.int8 else "bfloat16"
    untiled = reference.untile(storage, Spec(values.shape, dtype, layout))
    assert untiled.dtype == values.dtype
    assert np.array_equal(untiled, values)


def test_view_shares_the_storage():
    spec, storage = Spec((2,), "bfloat16", tg.Strided((4,))), bytearray(8)
    reference.view(storage, spec)[:] = [0x0101, 0x0202]
    assert storage == unhex("01 01 00 00 02 02 00 00")
    assert not reference.view(bytes(storage), spec).flags.writeable
    assert reference.view(b"", Spec((2, 0), "int8", tg.Strided((8, 1)))).shape == (2, 0)


# Whole plans


@pytest.mark.parametrize(
    ("channels", "storage"),
    [("pad16", slots("fe ff 00", "01 02 03", fill="fd")), ("compact", slots("fe ff 00 01 02 03"))],
)
def test_channels_are_padded_with_the_zero_point_and_gaps_with_zero(channels, storage):
    source, target = Spec((2, 3), "float32"), Spec((2, 3), "int8", tg.MlaTiled((2, 3), channels=channels))
    output = run(tg.QuantTess(0.5, -3), source, target, f32(2, 4, 6, 8, 10, 12).tobytes(), 40)
    assert output == storage.ljust(40, b"\xaa")


def test_input_strides():
    base = np.arange(6, dtype=np.float32).reshape(2, 3)
    source = Spec((3, 2), "float32", tg.Strided(base.T.strides))
    target = Spec((3, 2), "int8", tg.MlaTiled((3, 2)))
    assert run(tg.QuantTess(1), source, target, base.tobytes(), 16) == slots("00 03 01 04 02 05")


def test_elements_four_gibibytes_apart(tmp_path):
    source = Spec((2,), "float32", tg.Strided((2**32,)))
    with (tmp_path / "sparse").open("w+b") as file:
        file.truncate(2**32 + 4)
        storage = mmap.mmap(file.fileno(), 0)
    (tmp_path / "sparse").unlink()
    storage[:4], storage[-4:] = f32(1).tobytes(), f32(2).tobytes()
    assert run(tg.Quant(1), source, Spec((2,), "int8"), storage, 2) == b"\x01\x02"


def test_detess_keeps_every_bf16_pattern():
    storage = b"".join(bytes(range(256)) + bytes([high]) * 256 for high in range(256))
    source, target = Spec((256, 256), "bfloat16", tg.MlaTiled((256, 256))), Spec((256, 256), "bfloat16")
    assert run(tg.Detess(), source, target, storage, 131072) == ALL_16_BITS.tobytes()


@pytest.mark.parametrize(
    ("op", "layout"), [(Copy(), None), (tg.Detess(), tg.MlaTiled((3, 4)))], ids=["dense", "tiled"]
)
def test_the_output_is_the_box_at_the_origin(op, layout):
    whole = tg.check_inference(op, Spec((3, 4), "int8", layout), Spec((3, 4), "int8"))
    plan = dataclasses.replace(whole, output=Spec((2, 2), "int8", tg.Strided((3, 1))), origin=(1, 2))
    output = bytearray(b"\xaa" * 6)
    reference.run(plan, bytes(range(16)), output)
    assert output == unhex("06 07 aa 0a 0b aa")


def test_an_empty_plan_writes_nothing():
    source, target = Spec((0, 3), "float32"), Spec((0, 3), "int8", tg.MlaTiled((2, 3)))
    assert run(tg.QuantTess(1), source, target, b"", 2) == b"\xaa\xaa"


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (reference.quantize, (np.ones(2), 1), "float64"),
        (reference.quantize, (np.ones(2, ">f4"), 1), ">f4"),
        (reference.quantize, (f32(1), 1e-50), "multiplier"),
        (reference.quantize, (f32(1), 1e50), "multiplier"),
        (reference.quantize, (f32(1), "1"), "multiplier"),
        (reference.quantize, (f32(1), 1, 128), "zero_point"),
        (reference.quantize, (f32(1), 1, 0, "up"), "rounding"),
        (reference.dequantize, (np.ones(2, np.uint8), 1), "uint8"),
        (reference.dequantize, (counting(2), 1, 0, "float16"), "float16"),
        (reference.cast, (np.ones(2, np.float16),), "dtype float16"),
        (reference.tile, (f32(1), tg.MlaTiled((1,))), "float32"),
        (reference.tile, (counting(2), tg.Strided((1,))), "Strided"),
        (reference.tile, (counting(2), tg.MlaTiled((1, 1))), "tile_shape"),
        (reference.untile, (bytes(16), Spec((1,), "float32", tg.MlaTiled((1,)))), "float32"),
        (reference.view, (f32(1), Spec((1,), "float32")), "raw storage"),
        (reference.view, (bytes(16), Spec((1,), "int8", tg.MlaTiled((1,)))), "untile"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(tg.AdmissionError, match=message):
        function(*arguments)


def test_unusable_storage_is_refused():
    plan = tg.check_inference(tg.Cast(), Spec((2,), "float32"), Spec((2,), "bfloat16"))
    with pytest.raises(tg.BindingError, match="has 7 bytes"):
        reference.run(plan, bytes(7), bytearray(4))
    with pytest.raises(tg.BindingError, match="read-only"):
        reference.run(plan, bytes(8), bytes(4))
    with pytest.raises(tg.BindingError, match="contiguous"):
        reference.run(plan, bytes(8), np.zeros(8, np.uint8)[::2])


# The contracts for one element, in exact arithmetic

ITEMSIZE = {"float32": 4, "float16": 2, "bfloat16": 2, "int8": 1}
FORMATS = {"float32": (8, 23), "float16": (5, 10), "bfloat16": (8, 7)}  # exponent and fraction bits
ROUND = {
    "nearest_even": round,
    "toward_zero": math.trunc,
    "toward_positive": math.ceil,
    "toward_negative": math.floor,
}


def decode(word, dtype):
    """A Fraction, or a float for infinity and NaN."""
    exponent_bits, fraction_bits = FORMATS[dtype]
    rest, fraction = divmod(word, 2**fraction_bits)
    negative, exponent = divmod(rest, 2**exponent_bits)
    if exponent == 2**exponent_bits - 1:
        size = math.nan if fraction else math.inf
    else:
        significand = Fraction(fraction, 2**fraction_bits) + (exponent > 0)
        size = significand * Fraction(2) ** (max(exponent, 1) - 2 ** (exponent_bits - 1) + 1)
    return -size if negative else size


def encode(value, dtype):
    """The bits of the FP32 or BF16 number nearest to a value whose denominator is a power of two."""
    _, fraction_bits = FORMATS[dtype]
    word = 255 << fraction_bits
    if abs(value) != math.inf:
        size = abs(Fraction(value))
        exponent = max(size.numerator.bit_length() - size.denominator.bit_length(), -126) if size else -126
        significand = round(size / Fraction(2) ** (exponent - fraction_bits))
        word = min(word, ((exponent + 126) << fraction_bits) + significand)
    return word | (value < 0) << (8 + fraction_bits)


def fp32(value):
    return decode(encode(value, "float32"), "float32")


def narrow(word):
    value = decode(word, "float32")
    if value != value:
        return word >> 16 | 0x40
    return encode(value, "bfloat16") | (word >> 16 & 0x8000)


def convert(op, word, source, target):
    """The output bits for the input bits `word`."""
    conversion = CORE[type(op)].conversion(source).name
    if conversion == "quantize":
        value = decode(word, source)
        if value != value:
            return op.zero_point % 256
        product = max(-1000, min(1000, fp32(value * fp32(op.multiplier))))
        return max(-128, min(127, ROUND[op.rounding](product) + op.zero_point)) % 256
    if conversion == "dequantize":
        code = word - 256 * (word > 127)
        word = encode(fp32(code - fp32(op.zero_point)) * fp32(op.scale), "float32")
        return word if target == "float32" else narrow(word)
    if conversion in ("round_to_bf16", "widen_bf16"):
        return word << 16 if target == "float32" else narrow(word)
    return word


def up16(count):
    return -(-count // 16) * 16


def addresses(spec):
    """For each index the offsets of its bytes, lowest first; the offsets of padded channels; the size."""
    e, layout = ITEMSIZE[spec.dtype], spec.layout
    indices = list(itertools.product(*map(range, spec.shape)))
    if not spec.tiled:
        strides = layout.byte_strides if layout else np.empty(spec.shape, f"u{e}").strides
        starts = {index: sum(map(math.prod, zip(index, strides, strict=True))) for index in indices}
        return {index: range(at, at + e) for index, at in starts.items()}, [], max(starts.values()) + e

    blocked = isinstance(layout, tg.MlaCBlocked)
    extents = [(*spec.shape, 1)[axis] for axis in layout.axes]
    tiles = {}
    for index in indices:
        dhwc = [(*index, 0)[axis] for axis in layout.axes]
        (td, th, tw, tc), inside = zip(*map(divmod, dhwc, layout.tile_shape), strict=True)
        outer = tuple(at for axis, at in enumerate(index) if axis not in layout.axes)
        tiles.setdefault((outer, tc, td, th, tw), []).append((index, inside))

    places, padding, base = {}, [], 0
    for (_, tc, td, th, tw), members in sorted(tiles.items()):
        cuts = zip(extents, layout.tile_shape, (td, th, tw, tc), strict=True)
        d, h, w, c = (min(step, extent - count * step) for extent, step, count in cuts)
        pixels, stored = d * h * w, up16(c) if blocked or layout.channels == "pad16" else c
        offsets = {
            (p, k): [
                base
                + (((k // 16 * pixels + p) * e + b) * 16 + k % 16 if blocked else (p * e + b) * stored + k)
                for b in range(e)
            ]
            for p in range(pixels)
            for k in range(stored)
        }
        places |= {index: offsets[(z * h + y) * w + x, k] for index, (z, y, x, k) in members}
        padding += [at for (_, k), element in offsets.items() if k >= c for at in element]
        base += up16(pixels * stored * e)
    return places, padding, base


def random_layout(rng, kind, shape, dtype, axes):
    if kind is tg.Strided:
        strides, step = [0] * len(shape), ITEMSIZE[dtype]
        for axis in rng.sample(range(len(shape)), len(shape)):
            strides[axis] = step + rng.randrange(2) * ITEMSIZE[dtype]
            step = strides[axis] * shape[axis]
        return tg.Strided(strides)
    if kind is type(None):
        return None
    tile_shape = [1 if axis == -1 else rng.randint(1, shape[axis] + 1) for axis in axes]
    if kind is tg.MlaTiled:
        return tg.MlaTiled(tile_shape, axes, rng.choice(["compact", "pad16"]))
    return tg.MlaCBlocked(tile_shape, axes)


def random_plan(rng, kind):
    row = CORE[kind]
    dense = tg.Strided in row.input_layouts and tg.Strided in row.output_layouts
    shape = [rng.randint(1, 3) for _ in range(rng.randint(0 if dense else 1, 5))]
    axes = []
    if shape:
        channel, *spatial = rng.sample(range(len(shape)), rng.randint(1, min(len(shape), 4)))
        axes = [*rng.sample(spatial + [-1] * (3 - len(spatial)), 3), channel]
        shape[channel] = rng.choice([1, 3, 16, 17, 35])
    source = rng.choice(list(row.dtypes))
    target = rng.choice(row.dtypes[source])

    factor = rng.choice([0.1, 0.5, 255.12, number(rng.randrange(1, 2**23)), 2.0 ** rng.uniform(-126, 127)])
    byte = rng.randint(-128, 127)
    if row.conversion(source).name == "quantize":
        op = kind(factor, byte, rng.choice(list(ROUND)))
    elif row.conversion(source).name == "dequantize":
        op = kind(factor, rng.choice([byte, 2**24 + byte, rng.randrange(-(2**31), 2**31)]))
    else:
        op = kind(byte) if kind is tg.Tess else kind()
    return tg.check_inference(
        op,
        Spec(shape, source, random_layout(rng, rng.choice(row.input_layouts), shape, source, axes)),
        Spec(shape, target, random_layout(rng, rng.choice(row.output_layouts), shape, target, axes)),
    )


def random_word(rng, op, dtype):
    """Any bits; or, half the time, bits at or beside a point where the result steps."""
    word = rng.getrandbits(8 * ITEMSIZE[dtype])
    if rng.random() < 0.5:
        return word
    if hasattr(op, "multiplier"):
        with np.errstate(all="ignore"):
            step = np.array(rng.randint(-300, 300) / 2 / op.multiplier)
            word = bits(step.astype(np.float16 if dtype == "float16" else np.float32))
        word >>= 16 * (dtype == "bfloat16")
    elif dtype == "float32":
        word = word & 0xFFFF0000 | 0x8000
    return (word + rng.randint(-1, 1)) % 256 ** ITEMSIZE[dtype]


@pytest.mark.parametrize("kind", CORE, ids=lambda kind: kind.__name__)
def test_run_agrees_with_the_scalar_statement(kind):
    rng = random.Random(kind.__name__)
    for _ in range(25):
        plan = random_plan(rng, kind)
        op, source, target = plan.op, plan.input, plan.output
        reads, _, input_size = addresses(source)
        writes, padding, output_size = addresses(target)
        assert reference.storage_bytes(source) == input_size, source
        assert reference.storage_bytes(target) == output_size, target

        data, output = bytearray(rng.randbytes(input_size + 5)), bytearray(rng.randbytes(output_size + 5))
        expected = output.copy()
        if target.tiled:
            expected[:output_size] = bytes(output_size)
        if target.dtype == "int8":
            for at in padding:
                expected[at] = (op.pad_value if kind is tg.Tess else op.zero_point) % 256
        for index in reads:
            word = random_word(rng, op, source.dtype)
            for byte, at in enumerate(reads[index]):
                data[at] = word >> 8 * byte & 0xFF
            result = convert(op, word, source.dtype, target.dtype)
            for byte, at in enumerate(writes[index]):
                expected[at] = result >> 8 * byte & 0xFF

        reference.run(plan, bytes(data), output)
        assert output == expected, (op, source, target)
