"""The one-call functions, and the arrays of other libraries."""

import numpy as np
import pytest

import tessgen as tg
from support.tools import need_module
from tessgen import reference
from tessgen.building import loading

X = np.random.default_rng(0).normal(0, 40, (3, 5, 20)).astype(np.float32)
CODES, WORDS = reference.quantize(X, 1), reference.cast(X)
TILED, BLOCKED = tg.MlaTiled((2, 4, 20), None, "pad16"), tg.MlaCBlocked((2, 4, 20))


def same(actual, expected):
    return (actual.shape, actual.tobytes()) == (expected.shape, expected.tobytes())


def test_each_function():
    need_module("ml_dtypes")
    codes, words = tg.TensorSpec(X.shape, "int8", TILED), tg.TensorSpec(X.shape, "bfloat16", BLOCKED)
    tiles, planes = reference.tile(CODES, TILED, 5), reference.tile(WORDS, BLOCKED)
    quantized = reference.quantize(X, 2.5, -7, "toward_zero")
    assert same(
        tg.quanttess(X, TILED, multiplier=2.5, zero_point=-7, rounding="toward_zero"),
        reference.tile(quantized, TILED, -7),
    )
    assert same(tg.quant(X.T, 2.5, -7, "toward_zero"), quantized.T)
    assert same(
        tg.dequant(CODES, scale=0.1, zero_point=2**24 + 1), reference.dequantize(CODES, 0.1, 2**24 + 1)
    )
    assert same(
        tg.dequant(CODES, scale=1e-40, dtype="bfloat16"), reference.dequantize(CODES, 1e-40, 0, "bfloat16")
    )
    assert same(tg.tess(CODES, TILED, pad_value=5), tiles)
    assert same(tg.cast(X), WORDS)
    assert same(tg.cast(WORDS), reference.cast(WORDS))
    assert same(tg.casttess(X, BLOCKED), planes)
    assert same(tg.detess(tiles, codes), CODES)
    assert same(tg.detessblocked(planes.tobytes(), words), WORDS)
    assert same(tg.detessdequant(tiles, codes, scale=0.3, zero_point=4), reference.dequantize(CODES, 0.3, 4))
    assert same(tg.detesscast(planes, words), reference.cast(WORDS))


def test_out_gives_the_dtype_and_the_strides():
    storage = np.zeros((20, 5, 4), np.uint16)
    out = storage[..., :3].T
    assert tg.dequant(CODES, scale=0.1, out=out) is out
    assert same(out, reference.dequantize(CODES, 0.1, 0, "bfloat16"))
    assert not storage[..., 3].any()
    assert tg.quant(X, 1, out=bytearray(300)) == CODES.tobytes()
    with pytest.raises(tg.BindingError, match="Give only one"):
        tg.dequant(CODES, scale=0.1, dtype="float32", out=out)


def test_changing_the_numbers_compiles_nothing(monkeypatch):
    tg.quanttess(X, BLOCKED, 1.0)
    tg.dequant(CODES, 1.0)
    monkeypatch.setattr(loading, "load", None)
    for factor, zero_point in zip(
        np.geomspace(1e-42, 1e5, 300), np.resize(range(-128, 128), 300), strict=True
    ):
        expected = reference.tile(reference.quantize(X, factor, zero_point), BLOCKED, zero_point)
        assert same(tg.quanttess(X, BLOCKED, factor, zero_point), expected)
        assert same(tg.dequant(CODES, factor, zero_point), reference.dequantize(CODES, factor, zero_point))


class Exporter:
    """A DLPack object over an array, with the habits of some real ones."""

    def __init__(self, array, device=1, legacy=False, copies=False):
        self.array, self.device, self.legacy, self.copies = array, device, legacy, copies

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **options):
        if self.legacy and options:
            raise TypeError("takes no keywords")
        return (self.array.copy() if self.copies else self.array).__dlpack__(**options)


def test_errors_say_what_to_do():
    for call, message in [
        (lambda: tg.quant(X.astype(np.float64), 1), "astype"),
        (lambda: tg.quant(X[::-1], 1), "flipped view with numpy.ascontiguousarray"),
        (lambda: tg.quant(Exporter(X, device=2), 1), r"tensor\.cpu\(\)"),
        (lambda: tg.quant(X.tolist(), 1), "Pass a NumPy array"),
        (lambda: tg.quant(X, [1.0]), "one number"),
        (lambda: (tg.quant(X, 1), tg.quant(X, True)), "multiplier is True"),
        (lambda: tg.quanttess(X, [2, 4], 1), "output layout"),
        (lambda: tg.detess(bytes(9), BLOCKED), "TensorSpec"),
        (lambda: tg.detess(bytes(960), tg.TensorSpec(X.shape, "int8", BLOCKED)), "DetessBlocked"),
    ]:
        with pytest.raises((tg.AdmissionError, tg.BindingError), match=message):
            call()


def test_dlpack_inputs_of_any_age():
    for exporter in (Exporter(X.T), Exporter(X.T, legacy=True), Exporter(X.T, copies=True)):
        assert same(tg.quant(exporter, 1), CODES.T)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="exports only legacy DLPack")
def test_an_out_must_be_shown_to_be_the_callers_own_memory():
    out = np.zeros(X.shape, np.int8)
    frozen = out.view()
    frozen.flags.writeable = False
    for exporter, message in [
        (Exporter(out, copies=True), "hands out a copy"),
        (Exporter(out, legacy=True), "does not say"),
        (Exporter(frozen), "read-only"),
    ]:
        with pytest.raises(tg.BindingError, match=message):
            tg.quant(X, 1, out=exporter)
    assert not out.any()
    exporter = Exporter(out)
    assert tg.quant(X, 1, out=exporter) is exporter
    assert same(out, CODES)


@pytest.mark.slow
def test_pytorch_tensors_go_through_without_a_copy():
    torch = need_module("torch")
    image = torch.from_numpy(X[None]).contiguous(memory_format=torch.channels_last)
    layout = tg.MlaTiled((1, 2, 8, 3), axes=(-1, 2, 3, 1))
    assert same(tg.quanttess(image, layout, 1), reference.tile(CODES[None], layout))
    halves = image.to(torch.bfloat16)
    assert tg.TensorSpec.of(halves) == tg.TensorSpec(halves.shape, "bfloat16", tg.Strided((600, 2, 120, 6)))
    assert same(tg.quant(halves, 3), reference.quantize(WORDS[None], 3))
    out = torch.zeros_like(halves)
    assert tg.cast(image, out=out) is out
    assert torch.equal(out, halves)
    with pytest.raises(tg.BindingError, match="detach"):
        tg.quant(torch.ones(3, requires_grad=True), 1)
    with pytest.raises(tg.AdmissionError, match="float64"):
        tg.quant(image.double(), 1)
