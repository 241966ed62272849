"""Agreement with libraries that we did not write, where they follow the same rules."""

import numpy as np
import pytest

import tessgen as tg
from support.requests import plan_of
from support.tools import need_module


def onnx_result(monkeypatch, operator, values, scale, zero_point):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    onnx, runtime = need_module("onnx"), need_module("onnxruntime")
    source, result = ("float", "int8") if operator == "QuantizeLinear" else ("int8", "float")
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 13]> g ({source}[N] x, float s, int8 z) => ({result}[N] y) '
        f"{{ y = {operator}(x, s, z) }}"
    )
    feed = {"x": values, "s": np.array(scale, np.float32), "z": np.array(zero_point, np.int8)}
    return runtime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "zero_point"), [(1.0, 0), (0.25, -3), (2.0**-7, -128), (8.0, 127)])
def test_quant_agrees_with_onnx_runtime(monkeypatch, scale, zero_point):
    ties = np.arange(-600, 600) / 2 * scale
    noise = np.random.default_rng(0).normal(0, 100 * scale, 5000)
    values = np.concatenate([ties, noise, [np.inf, -np.inf, 1e30, -1e30]]).astype(np.float32)
    kernel = tg.prepare(plan_of(tg.Quant(1 / scale, zero_point), values.shape, "float32", "int8"))
    expected = onnx_result(monkeypatch, "QuantizeLinear", values, scale, zero_point)
    assert kernel(values).tobytes() == expected.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "zero_point"), [(0.074, -66), (0.1, 3), (1e-3, 127), (37.7, -128)])
def test_dequant_agrees_with_onnx_runtime(monkeypatch, scale, zero_point):
    codes = np.arange(-128, 128).astype(np.int8)
    kernel = tg.prepare(plan_of(tg.Dequant(scale, zero_point), codes.shape, "int8", "float32"))
    expected = onnx_result(monkeypatch, "DequantizeLinear", codes, scale, zero_point)
    assert kernel(codes).tobytes() == expected.tobytes()


def test_cast_agrees_with_ml_dtypes_but_for_nan_payloads():
    bfloat16 = need_module("ml_dtypes").bfloat16
    values = np.random.default_rng(0).integers(0, 2**32, 1 << 18, np.uint32).view(np.float32)
    values = values[~np.isnan(values)]
    narrowed = tg.prepare(plan_of(tg.Cast(), values.shape, "float32", bfloat16))(values)
    assert narrowed.dtype == bfloat16
    assert narrowed.tobytes() == values.astype(bfloat16).tobytes()
    widened = tg.prepare(plan_of(tg.Cast(), values.shape, bfloat16, "float32"))(narrowed)
    assert widened.tobytes() == narrowed.astype(np.float32).tobytes()
