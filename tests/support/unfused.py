"""Run a manifest's transforms one at a time on plain bytes, with the reference and nothing else of ours."""

import math

import numpy as np

import tessgen as tg
from support.manifests import layout_of
from tessgen import reference

HELD = {"float32": np.float32, "bfloat16": np.uint16, "int8": np.int8}
ROUNDINGS = {"TONEAREST": "nearest_even", "TOZERO": "toward_zero"}


def run_transforms(manifest, known):
    """Every node's bytes that follow from `known`, which holds the model's inputs or the MLA's outputs."""
    values, pads = (
        {name: np.ascontiguousarray(data).ravel().view(np.uint8) for name, data in known.items()},
        {},
    )
    for plugin in manifest["plugins"]:
        config, names = plugin["config_params"], [node["name"] for node in plugin["input_nodes"]]
        if "kernel" not in config or not all(name in values for name in names):
            continue
        params, outputs = config["params"], plugin["output_nodes"]
        pad = params["channel_params"][0][1] if "num_bits" in params else pads.get(names[0], 0)
        results = apply(
            config["kernel"].removesuffix("_transform"),
            params,
            [values[name] for name in names],
            outputs,
            pad,
        )
        for node, result in zip(outputs, results, strict=True):
            values.setdefault(node["name"], np.ascontiguousarray(result).ravel().view(np.uint8))
            pads[node["name"]] = pad
            assert result.nbytes == node["size"]
    return values


def apply(kernel, params, inputs, outputs, pad):
    data = inputs[0]
    match kernel:
        case "quantization":
            return [
                reference.quantize(
                    data.view(np.float32), *params["channel_params"][0], ROUNDINGS[params["rounding"]]
                )
            ]
        case "dequantization":
            divisor, zero_point = params["channel_params"][0]
            return [reference.dequantize(data.view(np.int8), np.float32(1) / np.float32(divisor), zero_point)]
        case "cast":
            return [reference.cast(data.view(np.float32 if params["out_dtype"] == "bfloat16" else np.uint16))]
        case "tessellation":
            values = data.view(HELD[params["frame_type"]]).reshape(params["input_shapes"][0])
            return [reference.tile(values, layout_of(params), pad if values.itemsize == 1 else 0)]
        case "detessellation":
            return [
                reference.untile(
                    data, tg.TensorSpec(params["frame_shape"], params["frame_type"], layout_of(params))
                )
            ]
        case "slice":
            shape = params["input_shape"]
            return [
                data.reshape(*shape, data.size // math.prod(shape))[
                    tuple(map(slice, params["begin"], params["end"]))
                ]
            ]
        case "unpack":
            return np.split(data, np.cumsum([node["size"] for node in outputs])[:-1])
        case "pack":
            return [np.concatenate(inputs)]
        case "reshape" | "batch_flatten" | "pass_through":
            return inputs
    raise AssertionError(kernel)


def undo_transforms(manifest, known):
    """The bytes of each node before those of `known`. What a slice leaves out stands for zero."""
    values = {name: np.ascontiguousarray(data).ravel().view(np.uint8) for name, data in known.items()}
    zeros = {}
    for plugin in reversed(manifest["plugins"]):
        config, names = plugin["config_params"], [node["name"] for node in plugin["output_nodes"]]
        if "kernel" not in config or not all(name in values for name in names):
            continue
        kernel, params, data = config["kernel"].removesuffix("_transform"), config["params"], values[names[0]]
        (first, *_), zero = plugin["input_nodes"], zeros.get(names[0], 0)
        match kernel:
            case "dequantization":
                results = [reference.quantize(data.view(np.float32), *params["channel_params"][0])]
                zero = params["channel_params"][0][1]
            case "quantization":
                results, zero = apply("dequantization", params, [data], None, 0), 0
            case "cast":
                results = [reference.cast(data.view(HELD[params["out_dtype"]]))]
            case "tessellation":
                results = apply(
                    "detessellation", params | {"frame_shape": params["input_shapes"][0]}, [data], None, 0
                )
            case "detessellation":
                results = apply(
                    "tessellation", params | {"input_shapes": [params["frame_shape"]]}, [data], None, zero
                )
            case "slice":
                whole = values.get(first["name"], np.full(first["size"], zero % 256, np.uint8))
                (box,) = apply("slice", params, [whole], None, 0)
                box[...], results = data.reshape(box.shape), [whole]
            case _:
                inverse = {"pack": "unpack", "unpack": "pack"}.get(kernel, kernel)
                results = apply(inverse, params, [values[name] for name in names], plugin["input_nodes"], 0)
        for node, result in zip(plugin["input_nodes"], results, strict=True):
            values[node["name"]], zeros[node["name"]] = (
                np.ascontiguousarray(result).ravel().view(np.uint8),
                zero,
            )
    return values


def random_like(tensor, rng):
    if tensor.dtype == "float32":
        return rng.normal(0.3, 0.6, tensor.shape).astype(np.float32)
    return rng.integers(-128, 128, tensor.shape).astype(HELD.get(tensor.dtype, tensor.dtype))


def assert_matches_unfused(pack, manifest, seed=0):
    """Every stage's `pre` and `post`, into prefilled buffers, against the transforms run one at a time."""
    rng = np.random.default_rng(seed)
    mlas = [plugin for plugin in manifest["plugins"] if plugin["processor"] == "MLA"]
    for stage, mla in zip(pack.stages, mlas, strict=True):
        inputs = {tensor.name: random_like(tensor, rng) for tensor in stage.inputs}
        values = run_transforms(manifest, inputs)
        results = stage.pre(
            *inputs.values(), out=[np.full(node["size"], 0x55, np.int8) for node in mla["input_nodes"]]
        )
        for result, node in zip(results, mla["input_nodes"], strict=True):
            assert result.tobytes() == values[node["name"]].tobytes(), node["name"]

        raw = {node["name"]: rng.integers(0, 256, node["size"], np.uint8) for node in mla["output_nodes"]}
        values = run_transforms(manifest, raw)
        results = stage.post(*raw.values(), out=[random_like(head, rng) for head in stage.outputs])
        assert results
        for result, head in zip(results, stage.outputs, strict=True):
            assert result.tobytes() == values[head.name].tobytes(), head.name
