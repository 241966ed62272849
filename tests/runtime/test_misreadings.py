"""Buffers and numbers that look valid, and would give a wrong result in silence."""

import ctypes
import itertools
import random
import warnings

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, tessgen
from support.paths import EXAMPLES, REAL_PACKS
from support.requests import plan_of, random_shape, random_tiled
from support.tools import need_module
from tessrun.arrays import dlpack
from tessrun.specs.places import lies_as

SHAPE = (1, 4, 6, 32)


def one_head(tile=(2, 6, 32), kind="blocked", image=None):
    b = manifests.Builder()
    x = b.input("images", (1, 8, 8, 3))
    b.manifest["input_nodes"][0]["input_range"] = image and [0, 1]
    x = b.cast(x) if image == "bfloat16" else b.quantize(x, 255.12458585747225, -128)
    (head,) = b.mla(
        [x], [b.tiled("raw", SHAPE, "int8", tile, kind) if tile else b.edge("raw", SHAPE, "int8")]
    )
    return b.finish(b.dequantize(b.detessellate(head) if tile else head, 622.0, -128, "class_prob"))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    return lambda manifest, **options: tg.load_pack(
        manifests.written(tmp_path_factory.mktemp("p"), manifest), **options
    )


@pytest.mark.parametrize(("tile", "nchw"), [((2, 6, 32), False), ((2, 6, 32), True), (None, True)])
def test_what_raw_gives_is_not_the_mlas_bytes(load, tile, nchw):
    pack = load(one_head(tile), nchw=nchw)
    head, tiles = pack.head(0), np.arange(np.prod(SHAPE)).astype(np.int8)
    untiled = head.raw(tiles)
    calls = pack.post, head.decode, head.raw, head.argmax, lambda x: head.gather(x, positions=[0])
    forms = (
        untiled,
        untiled[0],
        untiled.view(np.uint8),
        untiled.data,
        *([tiles.reshape(SHAPE)] if tile else []),
    )
    for call, given in itertools.product(calls, forms):
        with pytest.raises(tg.BindingError, match=r"which is the tensor's own.*reshape"):
            call(given)
    assert np.array_equal(head.decode(tiles.reshape(2, -1)), head.decode(tiles))


@pytest.mark.parametrize("tile", [None, (2, 6, 32)])
def test_it_is_taken_where_the_order_is_the_same(load, tile):
    head, tiles = load(one_head(tile, "compact")).head(0), np.arange(np.prod(SHAPE)).astype(np.int8)
    assert np.array_equal(head.decode(head.raw(tiles)), head.decode(tiles))


def test_an_untiled_array_is_no_input_for_a_kernel_on_tiles():
    spec = tg.TensorSpec(SHAPE, "int8", tg.MlaTiled((2, 3, 32)))
    with pytest.raises(tg.BindingError, match="which is the tensor's own"):
        tg.detess(tg.detess(bytes(spec.nbytes), spec), spec)


def test_which_layouts_keep_the_dense_order():
    rng, answers = random.Random(0), set()
    for _ in range(1500):
        shape = tuple(rng.choice((1, 2, 3, 4, 16, 32)) for _ in random_shape(rng, rng.randint(1, 3), 99))
        spec = tg.TensorSpec(shape, "int8", random_tiled(rng, shape, (tg.MlaTiled, tg.MlaCBlocked)))
        values = np.random.default_rng(0).integers(1, 127, shape, np.int8)
        same = tg.reference.tile(values, spec.layout).tobytes() == values.tobytes()
        assert lies_as(spec, tg.TensorSpec(shape, "int8")) == same, spec
        answers.add(same)
    assert answers == {True, False}


def test_a_memoryview_with_several_axes_is_the_array_that_it_describes(load):
    frames = load(one_head(), pixels=tg.Pixels())
    with pytest.raises(tg.BindingError, match=r"shape \(6, 8, 4\)"):
        frames.pre(np.zeros((6, 8, 4), np.uint8).data)  # as many bytes as 8x8x3
    crop = np.arange(6 * 8 * 3, dtype=np.uint8).reshape(6, 8, 3)
    assert np.array_equal(frames.pre(crop.data)[0], frames.pre(crop)[0])
    kernel = tg.prepare(plan_of(tg.Quant(1), (2, 3), "float32", "int8"))
    with pytest.raises(tg.BindingError, match="dtype uint8"):
        kernel(np.zeros((4, 6), np.uint8).data)
    with pytest.raises(tg.BindingError, match=r"output has shape \(3, 2\)"):
        kernel(np.zeros((2, 3), np.float32), np.zeros((3, 2), np.int8).data)


@pytest.mark.slow
def test_a_tensor_with_the_negative_bit_or_no_memory_is_refused():
    torch = need_module("torch")
    negative = torch.complex(torch.zeros(4), torch.ones(4)).conj().imag
    with pytest.raises(tg.BindingError, match="resolve_neg"):
        tg.quant(negative, 1)
    with pytest.raises(tg.BindingError, match="negative bit"):
        tg.dequant(np.ones(4, np.int8), 1, out=negative)
    assert tg.quant(negative.resolve_neg(), 1).tolist() == [-1] * 4
    with pytest.raises(tg.BindingError):
        tg.quant(torch._efficientzerotensor(4), 1)


def test_another_major_version_of_dlpack_is_refused():
    managed, name = dlpack._Versioned(version=(2, 0)), b"dltensor_versioned"
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)

    class Future:
        def __dlpack__(self, **options):
            return signature(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(managed), name, None)

    with pytest.raises(tg.BindingError, match=r"DLPack 2\.0"):
        tg.quant(Future(), 1)


def test_outside_a_pack_pixels_that_saturate_are_warned_of(tmp_path, capsys):
    spec = tmp_path / "camera.toml"
    spec.write_text(
        '[kernels.image]\nop = "pixelquant"\nmultiplier = 255.0\nzero_point = -128\nshape = [2, 2, 3]\n'
        'pixels = { std = 1 }\ninput = { dtype = "uint8" }\noutput = { dtype = "int8" }\n'
    )
    assert tessgen("build", spec, "-o", tmp_path) == 0
    assert capsys.readouterr().err.count("tessgen: warning: image:") == 1
    with pytest.warns(tg.RangeWarning, match="saturate.*probably meant mean 0 and std 255"):
        imported(tmp_path / "camera")


@pytest.mark.filterwarnings("error")
def test_fitting_pixels_are_not():
    for multiplier, pixels in ((1, tg.Pixels(0, 1)), (255, tg.Pixels(0, 1, check_range=False))):
        op = tg.PixelQuant(multiplier, -128, pixels=pixels)
        assert (
            tg.prepare(plan_of(op, (2, 2, 3), "uint8", "int8"))(np.zeros((2, 2, 3), np.uint8)).min() == -128
        )


def test_a_threshold_out_of_reach_is_warned_of_once(load):
    head = load(one_head()).head(0)
    kernel = tg.prepare(plan_of(tg.SelectDequant(0.001), (2, 2), "int8", "float32"))
    top = np.full(np.prod(SHAPE), 127, np.int8)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert head.candidates(top, threshold=0.4)
        assert not caught
        for _ in range(3):
            assert not head.candidates(top, threshold=0.5)
            assert not kernel.candidates(top[:4].data, 0.5)
    assert [(each.category, each.filename) for each in caught] == [(tg.RangeWarning, __file__)] * 2
    assert "threshold is 0.5, but no value of 'class_prob' can exceed 0.41" in str(caught[0].message)


def test_every_tensor_shows_its_range(load, capsys):
    pack = load(one_head())
    ends = [pack.head(0).decode(np.full(np.prod(SHAPE), code, np.int8)).item(0) for code in (-128, 127)]
    assert pack.outputs[0].range == tuple(ends)
    assert pack.inputs[0].range == pytest.approx((0, 255 / 255.12458585747225))
    assert "range=(0, 0.41)" in repr(pack.outputs)
    assert load(one_head(image="bfloat16")).inputs[0].range == (-np.inf, np.inf)
    assert tessgen("explain", EXAMPLES / "detector_mpk.json") == 0
    assert " 0 to 0.9995 " in capsys.readouterr().out


@pytest.mark.parametrize("path", [path for path in REAL_PACKS if "yolo_v8s" in path.name])
def test_the_reach_of_a_real_head(path, capsys):
    assert tessgen("explain", path) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "/class_prob_0 " in line)
    assert " 0 to 0.4" in line


def test_an_oversized_out_of_pre_is_told_how_to_size_it(load):
    pack = load(one_head())
    with pytest.raises(tg.BindingError, match="Size it from mla_input_bytes"):
        pack.pre(np.zeros((8, 8, 3), np.float32), out=[bytearray(1000)])


def test_the_raw_storage_of_ctypes_is_taken_in_any_form(load):
    pack, size = load(one_head()), 4 * 6 * 32

    class Packed(ctypes.Structure):
        _pack_, _fields_ = 1, [("bytes", ctypes.c_uint8 * size)]

    raw = random.Random(0).randbytes(size)
    expected = pack.post(raw)[0].tobytes()
    assert pack.post((ctypes.c_char * (size // 2) * 2).from_buffer_copy(raw))[0].tobytes() == expected
    if memoryview(Packed()).format == "B":  # later Pythons describe its fields
        assert pack.post(Packed.from_buffer_copy(raw))[0].tobytes() == expected
