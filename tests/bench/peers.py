"""Other libraries in their best form: buffers bound beforehand, one thread, and the faster way to repack.

One library converts, and one repacks. Padding is filled beforehand. None gives NaN its defined result.
The peers for `yolo_bf16_input` and `padded_input` spend most of their time copying runs of three bytes, so a
better composition may exist.
"""

import ctypes.util
import functools
import os
import warnings

import cffi
import numpy as np

import tessgen as tg
from tessgen.tools import bench
from tessgen.tools.bench import timing, two_pass


class Unsupported(Exception):
    """A library has no way to do this conversion."""


XNNPACK_DECLARATIONS = """
int xnn_initialize(void *allocator);
int xnn_create_convert_nc_f32_qs8(size_t, size_t, size_t, float, int8_t, int8_t, int8_t, uint32_t, void **);
int xnn_create_convert_nc_qs8_f32(size_t, size_t, size_t, float, int8_t, uint32_t, void **);
int xnn_create_convert_nc_f16_f32(size_t, size_t, size_t, uint32_t, void **);
int xnn_setup_convert_nc_f32_qs8(void *, size_t, const void *, void *, void *);
int xnn_setup_convert_nc_qs8_f32(void *, size_t, const void *, void *, void *);
int xnn_setup_convert_nc_f16_f32(void *, size_t, const void *, void *, void *);
int xnn_run_operator(void *, void *);
"""


@functools.cache
def xnnpack_library():
    ffi = cffi.FFI()
    ffi.cdef(XNNPACK_DECLARATIONS)
    lib = ffi.dlopen(ctypes.util.find_library("XNNPACK") or "libXNNPACK.so, from Debian's libxnnpack-dev")
    assert lib.xnn_initialize(ffi.NULL) == 0
    return ffi, lib


def xnnpack_step(kind, source, result, *numbers):
    ffi, lib = xnnpack_library()
    channels = source.size if source.flags.c_contiguous else source.shape[-1]
    pitch = channels if source.flags.c_contiguous else source.strides[-2] // source.itemsize
    operator = ffi.new("void **")
    assert (
        getattr(lib, f"xnn_create_convert_nc_{kind}")(channels, pitch, channels, *numbers, 0, operator) == 0
    )
    pointers = (ffi.cast("void *", array.ctypes.data) for array in (source, result))
    assert (
        getattr(lib, f"xnn_setup_convert_nc_{kind}")(
            operator[0], source.size // channels, *pointers, ffi.NULL
        )
        == 0
    )
    return functools.partial(lib.xnn_run_operator, operator[0], ffi.NULL)


def xnnpack(plan, source, result):
    """XNNPACK has no BF16, so PyTorch casts for it."""
    op, floats = plan.op, two_pass.scratch(source.shape, "float32", "floats")
    if plan.conversion.name == "dequantize":
        if result.dtype == np.float32:
            return [xnnpack_step("qs8_f32", source, result, op.scale, op.zero_point)]
        return [
            xnnpack_step("qs8_f32", source, floats, op.scale, op.zero_point),
            *torch_copier(result, floats),
        ]
    if plan.conversion != "quantize":
        raise Unsupported
    steps = {
        "float32": list,
        "float16": lambda: [xnnpack_step("f16_f32", source, floats)],
        "bfloat16": lambda: torch_copier(floats, source),
    }[plan.input.dtype]()
    numbers = 1 / op.multiplier, op.zero_point, -128, 127
    return [*steps, xnnpack_step("f32_qs8", floats if steps else source, result, *numbers)]


@functools.cache
def torch_module():
    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", message=".*quantize.*")
    return torch


def tensor(array):
    torch = torch_module()
    return (
        torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        if array.dtype == np.uint16
        else torch.from_numpy(array)
    )


def torch_copier(result, source):
    return [functools.partial(tensor(result).copy_, tensor(source))]


def pytorch(plan, source, result):
    torch, op = torch_module(), plan.op
    if plan.conversion.name in ("round_to_bf16", "widen_bf16"):
        return torch_copier(result, source)
    floats = result if result.dtype == np.float32 else two_pass.scratch(source.shape, "float32", "floats")
    if plan.conversion.name == "dequantize":
        values = tensor(floats)
        steps = [*torch_copier(floats, source), lambda: values.sub_(op.zero_point).mul_(op.scale)]
        return steps if floats is result else steps + torch_copier(result, floats)
    # A quantized tensor over the result's own memory, so that one copy_ does the whole conversion.
    codes = torch._empty_affine_quantized(
        (0,), scale=1 / op.multiplier, zero_point=op.zero_point, dtype=torch.qint8
    )
    codes.set_(tensor(result).untyped_storage(), 0, result.shape, result.strides)
    steps = [] if source.dtype == np.float32 else torch_copier(floats, source)
    return [*steps, functools.partial(codes.copy_, tensor(floats if steps else source))]


@functools.cache
def onnx_session(op, dtype):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    import onnxruntime

    if isinstance(op, tg.Quant | tg.QuantTess):
        signature, scale = f"({dtype.removesuffix('32')}[N] x) => (int8[N] y)", 1 / op.multiplier
        body = (
            "f = Cast<to = 1>(x) y = QuantizeLinear(f, s, z)"
            if dtype == "float16"
            else "y = QuantizeLinear(x, s, z)"
        )
    else:
        signature, scale, body = "(int8[N] x) => (float[N] y)", op.scale, "y = DequantizeLinear(x, s, z)"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 13]> g {signature} '
        f"<float s = {{{scale!r}}}, int8 z = {{{op.zero_point}}}> {{ {body} }}"
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def onnx_runtime(plan, source, result):
    if "bfloat16" in (plan.input.dtype, plan.output.dtype) or not source.flags.c_contiguous:
        raise Unsupported
    session = onnx_session(plan.op, plan.input.dtype)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, source.dtype, [source.size], source.ctypes.data)
    binding.bind_output("y", "cpu", 0, result.dtype, [result.size], result.ctypes.data)
    return [functools.partial(session.run_with_iobinding, binding)]


CONVERTERS = {
    "XNNPACK": xnnpack,
    "PyTorch": pytorch,
    "ONNX Runtime": onnx_runtime,
    "NumPy": two_pass.numpy_converter,
}
COPIERS = {"NumPy": two_pass.numpy_copier, "PyTorch": torch_copier}


def compositions(plan):
    converters = {"": two_pass.numpy_converter} if plan.conversion.name == "copy" else CONVERTERS
    copiers = COPIERS if plan.tiling else {"": two_pass.numpy_copier}
    return {
        " + ".join(dict.fromkeys(filter(None, (first, second)))): two_pass.contender(plan, convert, copy)
        for first, convert in converters.items()
        for second, copy in copiers.items()
    }


def finalists(plan):
    """NumPy, and the two fastest compositions in a short trial."""
    pairs, working = timing.buffers(plan, cold=False), {}
    for name, contender in compositions(plan).items():
        try:
            bench.check(plan, name, contender, pairs[0], exact=False)
        except Unsupported:
            continue
        working[name] = contender
    trial = timing.medians(working, pairs, 0)
    return {name: working[name] for name in ("NumPy", *sorted(trial, key=trial.get)[:2])}
