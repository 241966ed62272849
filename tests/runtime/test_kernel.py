"""Calling a kernel from Python."""

import array
import gc
import mmap
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tessgen as tg
from support.commands import python, run
from support.requests import plan_of, quanttess
from support.tools import HOST_TARGETS, PLATFORMS, need_module
from tessgen import reference
from tessgen.building import toolchain

SHAPE, LAYOUT = (5, 7, 3), tg.MlaTiled((2, 4, 3))
VALUES = np.random.default_rng(0).normal(0, 99, SHAPE).astype(np.float32)


def tiles_of(values, layout=LAYOUT):
    return reference.tile(reference.quantize(values, 0.5, -3), layout, -3).tobytes()


@pytest.fixture(scope="module")
def kernel():
    return tg.prepare(quanttess(SHAPE, LAYOUT))


def test_a_new_result_is_flat_int8(kernel):
    result = kernel(VALUES)
    assert (result.dtype, result.ndim, result.tobytes()) == (np.int8, 1, tiles_of(VALUES))
    assert kernel.route == "general"
    assert kernel.source == tg.emit(quanttess(SHAPE, LAYOUT))
    assert "float32[5,7,3]" in repr(kernel)


def test_raw_storage_may_be_larger_and_the_rest_is_untouched(kernel):
    size, expected = kernel.output.nbytes, tiles_of(VALUES)
    mapped = mmap.mmap(-1, size + 16)
    for out in (
        mapped,
        bytearray(size + 16),
        np.zeros((2, size // 2 + 8), np.uint8),
        memoryview(bytearray(size + 16)),
    ):
        assert kernel(VALUES.tobytes() + b"spare", out=out) is out
        assert bytes(out) == expected + bytes(16)


def test_typed_buffers_and_read_only_inputs(kernel):
    frozen = VALUES.copy()
    frozen.flags.writeable = False
    assert kernel(frozen).tobytes() == kernel(memoryview(VALUES)).tobytes() == tiles_of(VALUES)
    widen = tg.prepare(plan_of(tg.Cast(), (2,), "bfloat16", "float32"))
    assert widen(array.array("H", [0x3F80, 0xC000]), out=array.array("f", [0, 0])).tolist() == [1, -2]


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (VALUES.astype(np.float64), r"dtype float64.*astype\('float32'\)"),
        (VALUES.astype(">f4"), "byte-swapped"),
        (VALUES.view(np.uint8), "dtype uint8.*build with pixels"),
        (VALUES.ravel(), r"shape \(105,\)"),
        (np.asfortranarray(VALUES), r"byte strides \(4, 20, 140\).*TensorSpec.of"),
        (VALUES[::-1], "flipped"),
        (unaligned(VALUES), "input is unaligned"),
        (VALUES.tobytes()[:-1], "input holds 419 bytes"),
        (VALUES.tolist(), "Pass a NumPy array"),
        (None, "input is None"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_is_refused_and_nothing_is_written(kernel, source, message):
    out = np.full(kernel.output.nbytes, 7, np.int8)
    for call in (kernel, kernel.bind):
        with pytest.raises(tg.BindingError, match=message):
            call(source, out)
    assert (out == 7).all()


def test_a_bad_output_is_refused(kernel):
    size = kernel.output.nbytes
    storage = np.zeros(2048, np.int8)
    cases = {
        "output is read-only": bytes(size),
        "read-only": np.frombuffer(bytes(size), np.int8),
        f"output holds {size - 1} bytes": storage[: size - 1],
        "aligned to 16": storage[8:],
        "non-contiguous": storage[::2],
        "a float32 array": storage.view(np.float32),
    }
    for message, out in cases.items():
        with pytest.raises(tg.BindingError, match=message):
            kernel(VALUES, out=out)
    with pytest.raises(tg.BindingError, match="overlap"):
        kernel(storage[: VALUES.nbytes].view(np.float32).reshape(SHAPE), out=storage[16:])
    assert not storage.any()


def test_strided_arrays_in_and_out():
    codes = np.arange(60, dtype=np.int8).reshape(3, 1, 20)[:, ::-1, 2:19:2]
    planned = tg.TensorSpec(codes.shape, "float32", tg.Strided((4, 0, 16)))
    kernel = tg.prepare(tg.check_inference(tg.Dequant(0.5), tg.TensorSpec.of(codes), planned))
    result = kernel(codes)
    assert result.strides == (4, 0, 16)
    np.testing.assert_array_equal(result, codes * np.float32(0.5))
    result.flags.writeable = False
    with pytest.raises(tg.BindingError, match="read-only"):
        kernel(codes, out=result)


def test_scalars_and_empty_tensors():
    scalar = tg.prepare(plan_of(tg.Dequant(0.5, 1), (), "int8", "float32"))
    assert scalar(np.int8(7)).shape == ()
    assert scalar(np.array(7, np.int8)) == 3
    empty = tg.prepare(quanttess((0, 3), tg.MlaTiled((2, 3))))
    assert empty(np.zeros((0, 3), np.float32)).size == empty(None).size == 0
    assert empty(b"", out=bytearray()) == b""


def test_bf16_as_ml_dtypes_or_as_bits():
    values = VALUES.astype(need_module("ml_dtypes").bfloat16)
    kernel = tg.prepare(quanttess(SHAPE, LAYOUT, "bfloat16"))
    assert kernel(values).tobytes() == kernel(values.view(np.uint16)).tobytes() == tiles_of(values)


def test_only_a_new_bf16_result_needs_ml_dtypes():
    code = """
import sys; sys.modules["ml_dtypes"] = None
import numpy as np, tessgen as tg
specs = tg.TensorSpec((1,), "float32"), tg.TensorSpec((1,), "bfloat16")
kernel = tg.prepare(tg.check_inference(tg.Cast(), *specs))
print(kernel(np.ones(1, "f4"), out=np.empty(1, "u2")))
kernel(np.ones(1, "f4"))
"""
    done = python(code, check=False)
    assert done.stdout == "[16256]\n"
    assert "BindingError: a new bfloat16 array needs the package ml_dtypes" in done.stderr


@pytest.mark.parametrize("target", HOST_TARGETS)
def test_elements_four_gibibytes_apart_with_nothing_mapped_between(target):
    code = """
import ctypes, mmap, sys, numpy as np, tessgen as tg
memory = mmap.mmap(-1, 2**32 + mmap.PAGESIZE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000)  # no reserve
values = np.ndarray((2,), np.float32, memory, strides=(2**32,))
values[:] = 1, 2
between = ctypes.c_void_p(values.ctypes.data + mmap.PAGESIZE), ctypes.c_size_t(2**32 - mmap.PAGESIZE)
assert ctypes.CDLL(None).mprotect(*between, 0) == 0
tiles = tg.TensorSpec((2,), "int8", tg.MlaTiled((2,)))
plan = tg.check_inference(tg.QuantTess(1), tg.TensorSpec.of(values), tiles)
print(tg.prepare(plan, sys.argv[1])(values)[:3])
"""
    assert python(code, target).stdout == "[1 2 0]\n"


def test_a_binding_holds_its_buffers_until_it_is_closed(kernel):
    source, out = VALUES.copy(), bytearray(kernel.output.nbytes)
    again, alive = kernel.bind(source, out), weakref.ref(source)
    source *= 2
    del source
    assert again() is out
    assert out == tiles_of(VALUES * 2)
    with pytest.raises(BufferError):
        out.extend(bytes(1 << 20))
    again.close()
    assert alive() is None
    out.clear()
    with pytest.raises(tg.BindingError, match="closed"):
        again()


def test_a_kernel_or_a_binding_alone_keeps_its_library_loaded():
    plan = quanttess(SHAPE, LAYOUT)
    kernel, bound = tg.prepare(plan), tg.prepare(plan).bind(VALUES, bytearray(plan.output.nbytes))
    gc.collect()
    assert kernel(VALUES).tobytes() == bound() == tiles_of(VALUES)


@pytest.fixture(scope="module")
def frame_kernel():
    return tg.prepare(quanttess((256, 256, 3), tg.MlaTiled((13, 100, 3))))


def test_eight_threads_share_one_kernel(frame_kernel):
    frames = np.random.default_rng(1).normal(0, 99, (8, 256, 256, 3)).astype(np.float32)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda frame: {frame_kernel(frame).tobytes() for _ in range(50)}, frames)
    assert list(results) == [{tiles_of(frame, frame_kernel.output.layout)} for frame in frames]


def test_one_call_on_several_threads(frame_kernel):
    frame = np.random.default_rng(2).normal(0, 99, (256, 256, 3)).astype(np.float32)
    expected = tiles_of(frame, frame_kernel.output.layout)
    for threads in (2, 3, 8, 50):
        assert frame_kernel(frame, out=bytearray(b"\x55" * len(expected)), threads=threads) == expected
    for threads in (0, -1, 2.5, None, 10**6):
        with pytest.raises(tg.BindingError, match="threads"):
            frame_kernel(frame, threads=threads)
    with pytest.raises(tg.BindingError, match="holds 16 bytes"):
        frame_kernel(frame, out=bytearray(16), threads=2)


def test_a_call_releases_the_gil(frame_kernel):
    """With switching all but off, another thread runs only if this one lets go of the GIL."""
    call = frame_kernel.bind(np.zeros((256, 256, 3), np.float32), bytearray(frame_kernel.output.nbytes))
    start, ran, interval = threading.Event(), [], sys.getswitchinterval()
    thread = threading.Thread(target=lambda: ran.append(start.wait()))
    sys.setswitchinterval(1000)
    try:
        thread.start()
        start.set()
        assert any(call() is not None and ran for _ in range(200_000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.slow
def test_a_million_calls_leak_nothing():
    code = """
import resource, sys, numpy as np, tessgen as tg
x = np.zeros((2, 194), np.float32)[:, ::2]
kernel = tg.prepare(tg.check_inference(tg.Quant(1), tg.TensorSpec.of(x), tg.TensorSpec(x.shape, "int8")))
raw, out = bytes(kernel.input.nbytes), kernel(x)
def calls(count):
    for _ in range(count // 10):
        kernel(x); kernel(raw, out)
        with kernel.bind(x, out) as again:
            for _ in range(8): again()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, sys.getallocatedblocks()
print(*np.subtract(*[calls(10_000), calls(1_000_000)][::-1]))
"""
    kibibytes, blocks = map(int, python(code).stdout.split())
    assert kibibytes < 1024
    assert blocks < 100


def test_another_library_turns_on_flush_to_zero(tmp_path):
    (tmp_path / "flush.c").write_text("""
__attribute__((constructor)) static void flush(void) {
#ifdef __aarch64__
    __asm__ volatile("msr fpcr, %0" : : "r"(1ul << 24));
#else
    __builtin_ia32_ldmxcsr(0x9FC0);
#endif
}""")
    run(*toolchain.find().command, "-shared", "-fPIC", "flush.c", "-o", "flush.so", cwd=tmp_path)
    code = """
import ctypes, sys, numpy as np, tessgen as tg
from tessgen.cpu.lowering import shortcuts
tiny = np.uint32(5).view(np.float32)
spec = lambda dtype: tg.TensorSpec((3,), dtype)
def plans():
    for factor in (1.0, 2.0**-140, tiny):
        for dtype in ("float32", "float16", "bfloat16"):
            yield tg.check_inference(tg.Quant(factor, 0, "toward_positive"), spec(dtype), spec("int8"))
        yield tg.check_inference(tg.Dequant(factor), spec("int8"), spec("bfloat16"))
sources = lambda: [(plan, tg.emit(plan, target)) for plan in plans() for target in ("a65", "avx2")]
before = sources()
ctypes.CDLL(sys.argv[1])
assert tiny * np.float32(1) == 0
for value in vars(shortcuts).values():
    getattr(value, "cache_clear", int)()
assert sources() == before
out = np.full(3, 9, np.int8)
try:
    tg.prepare(before[0][0])(np.ones(3, np.float32), out=out)
except tg.FloatStateError as error:
    print(out, error)
"""
    assert python(code, tmp_path / "flush.so").stdout.startswith("[9 9 9] this thread flushes subnormals")


def test_preparing_for_another_cpu_points_to_build():
    foreign = next(target.name for target in PLATFORMS.values() if target.why_not())
    with pytest.raises(tg.BuildError, match=f"tessgen build --target {foreign}"):
        tg.prepare(quanttess(SHAPE, LAYOUT), target=foreign)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_in_a_forked_child(frame_kernel):
    frame = np.ones((256, 256, 3), np.float32)
    expected = frame_kernel(frame, threads=2).tobytes()
    child = os.fork()
    if child == 0:
        os._exit(int(frame_kernel(frame, threads=2).tobytes() != expected))
    assert os.waitpid(child, 0)[1] == 0
