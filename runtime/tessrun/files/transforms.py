"""Read the parameters of a manifest's transforms, with one spelling for everything that we use."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tessrun.errors import AdmissionError, brief_repr

from .json_fields import Fields, Shape, whole_number, wrong_field

_DTYPES = {
    "int8": "int8",
    "bfloat16": "bfloat16",
    "bf16": "bfloat16",
    "float32": "float32",
    "fp32": "float32",
}
_ROUNDINGS = {
    **dict.fromkeys(("tonearest", "rt_even"), "nearest_even"),
    **dict.fromkeys(("tozero", "rt_zero"), "toward_zero"),
    **dict.fromkeys(("topositiveinfinity", "rt_positve_infinity", "rt_positive_infinity"), "toward_positive"),
    **dict.fromkeys(("tonegativeinfinity", "rt_negative_infinity"), "toward_negative"),
}


@dataclass(frozen=True)
class Transform:
    """A plugin's kind and parameters. Each kind sets only the fields that it has.

    Fingerprints hash the names of the fields that are set. So none is ever renamed, and a new one stays None
    for every manifest that an earlier release could read.
    """

    kind: str
    shape: Shape | None = None  # of the dense tensor that it reads, or that `detessellate` makes
    new_shape: Shape | None = None
    input_dtype: str | None = None
    output_dtype: str | None = None
    factor: float | None = None  # multiplies when quantizing, divides when dequantizing
    zero_point: int | None = None
    rounding: str | None = None
    tile_shape: Shape | None = None
    channels: str | None = None  # "compact", "pad16" or "blocked"
    begin: Shape | None = None
    end: Shape | None = None


def _quantization(params: Fields, kind: str, dtype_key: str) -> Transform:
    if params.get("num_bits", 8) != 8 or str(params.get(dtype_key, "int8")).strip().lower() != "int8":
        key = "num_bits" if params.get("num_bits", 8) != 8 else dtype_key
        raise AdmissionError(
            f"{key} is {brief_repr(params.get(key))}; only INT8 quantization is supported, not INT16 or "
            "INT32. Compile the model with INT8 or BF16 at its boundary."
        )
    pairs = params.items("channel_params")
    if len(pairs) > 1 and all(isinstance(pair, list) for pair in pairs):
        raise AdmissionError(
            f"channel_params has {len(pairs)} pairs; per-channel quantization is not supported. "
            "Compile the model with one scale for each tensor at its boundary."
        )
    pair = pairs[0] if len(pairs) == 1 and isinstance(pairs[0], list) else []
    if len(pair) != 2 or type(pair[0]) not in (int, float) or not 0 < pair[0] < 1e300:
        raise wrong_field(
            "channel_params", pairs, "[[scale, zero_point]], with a scale that is finite and above zero"
        )
    zero_point = whole_number(pair[1], "the zero point in channel_params", -(2**31))
    return Transform(kind, params.agreed_shape(*_SHAPES), factor=float(pair[0]), zero_point=zero_point)


def _quantize(params: Fields) -> Transform:
    common = _quantization(params, "quantize", "output_data_type")
    return replace(common, output_dtype="int8", rounding=params.word("rounding", _ROUNDINGS))


def _dequantize(params: Fields) -> Transform:
    common = _quantization(params, "dequantize", "input_data_type")
    return replace(common, input_dtype="int8", output_dtype="float32")


def _cast(params: Fields) -> Transform:
    floats = {word: name for word, name in _DTYPES.items() if name != "int8"}
    result = params.word("out_dtype", floats)
    source = "float32" if result == "bfloat16" else "bfloat16"
    if "in_dtype" in params and params.word("in_dtype", floats) != source:
        raise wrong_field("in_dtype", params.get("in_dtype"), f"{source}, for a cast to {result}")
    return Transform("cast", params.agreed_shape(*_SHAPES), input_dtype=source, output_dtype=result)


def _tiles(params: Fields, kind: str, *shape_keys: str) -> Transform:
    padded, blocked = params.flag("align_c16"), params.flag("cblock")
    if blocked and not padded:
        raise wrong_field("align_c16", False, "true when cblock is, since no layout has unpadded blocks")
    dtype = params.word("frame_type", {word: name for word, name in _DTYPES.items() if name != "float32"})
    return Transform(
        kind,
        params.agreed_shape(*shape_keys),
        input_dtype=dtype,
        output_dtype=dtype,
        tile_shape=params.shape("slice_shape"),
        channels="blocked" if blocked else "pad16" if padded else "compact",
    )


def _slice(params: Fields) -> Transform:
    shape, begin, end = (
        params.agreed_shape("input_shape", "input_shapes"),
        params.shape("begin", 0),
        params.shape("end"),
    )
    if not len(shape) == len(begin) == len(end) or not all(
        a < b <= n for a, b, n in zip(begin, end, shape, strict=True)
    ):
        raise wrong_field("the slice", [list(begin), list(end)], f"a box inside {list(shape)}")
    box, stated = (
        [b - a for a, b in zip(begin, end, strict=True)],
        params.agreed_shape("output_shape", "output_shapes"),
    )
    if list(stated) != box:
        raise wrong_field("output_shape", list(stated), f"end less begin, {box}")
    return Transform("slice", shape, begin=begin, end=end)


def _reshape(params: Fields) -> Transform:
    # `newshape` may hold -1, so it serves only where the resolved shape is not given.
    result = params.shape("output_shapes" if "output_shapes" in params else "newshape")
    return Transform("reshape", params.shape("input_shapes"), result)


_SHAPES = ("input_shapes", "output_shapes")
TRANSFORMS: dict[str, Callable[[Fields], Transform]] = {
    "quantization_transform": _quantize,
    "dequantization_transform": _dequantize,
    "cast_transform": _cast,
    "cast": _cast,
    "tessellation_transform": lambda params: _tiles(params, "tessellate", "input_shapes"),
    "detessellation_transform": lambda params: _tiles(params, "detessellate", "frame_shape", "output_shapes"),
    "slice_transform": _slice,
    "reshape_transform": _reshape,
    "batch_flatten_transform": _reshape,
    "pack_transform": lambda params: Transform("pack"),
    "unpack_transform": lambda params: Transform("unpack"),
    "pass_through": lambda params: Transform("pass_through"),
}
