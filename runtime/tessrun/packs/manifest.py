"""Parse a pack's manifest into plugins, with one spelling for everything that we use."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .. import limits
from ..errors import AdmissionError, located
from ..storage import MAX_SIZE, is_integer, shown

MLA, A65 = "mla", "a65"
Shape = tuple[int, ...]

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
class Node:
    """One end of an edge: a buffer's name and its size in bytes."""

    name: str
    size: int


@dataclass(frozen=True)
class Transform:
    """A plugin's kind and parameters. Each kind sets only the fields that it has."""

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


@dataclass(frozen=True)
class Plugin:
    name: str
    transform: Transform
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    batch: int = 1

    @property
    def kind(self) -> str:
        return self.transform.kind

    def __str__(self) -> str:
        return f"plugin {self.name!r}" if len(self.name) < 200 else f"plugin {shown(self.name)}"


@dataclass(frozen=True)
class Manifest:
    inputs: tuple[Node, ...]
    plugins: tuple[Plugin, ...]

    @property
    def fingerprint(self) -> str:
        """A digest of the graph, layouts and scales. Packages store it, so its recipe never changes."""
        plugins = sorted(
            json.dumps(
                [_given(p.transform), [_given(n) for n in p.inputs], [_given(n) for n in p.outputs], p.batch]
            )
            for p in self.plugins
        )
        return hashlib.sha256(
            json.dumps([[_given(node) for node in self.inputs], plugins]).encode()
        ).hexdigest()


def _given(record: object) -> dict[str, Any]:
    fields = sorted(vars(record).items())
    return {
        key: value.hex() if isinstance(value, float) else value for key, value in fields if value is not None
    }


class _Fields:
    """A JSON object whose fields are read by type. A null field counts as missing."""

    def __init__(self, value: Any, what: str) -> None:
        if not isinstance(value, dict):
            raise _wrong(what, value, "a JSON object")
        self._values = {key: field for key, field in value.items() if field is not None}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self and default is None:
            raise AdmissionError(f"{key} is missing; the compiler always writes it. Use its own manifest.")
        return self._values.get(key, default)

    def text(self, key: str) -> str:
        if not isinstance(value := self.get(key), str):
            raise _wrong(key, value, "a string")
        return value

    def items(self, key: str) -> list[Any]:
        if not isinstance(value := self.get(key), list):
            raise _wrong(key, value, "a list")
        return value

    def flag(self, key: str) -> bool:
        if (value := self.get(key)) not in (True, False):
            raise _wrong(key, value, "true or false")
        return bool(value)

    def word(self, key: str, meanings: dict[str, str]) -> str:
        if (word := self.text(key).strip().lower()) not in meanings:
            raise AdmissionError(
                f"{key} is {shown(self.get(key))}; tessgen supports {', '.join(meanings)}. "
                "Compile the model with one of these."
            )
        return meanings[word]

    def shape(self, key: str, lowest: int = 1) -> Shape:
        """The shape in a field, or the only one in a list of shapes."""
        value: Any = self.items(key)
        if key.endswith("_shapes"):
            value = value[0] if len(value) == 1 else None
        if not isinstance(value, list) or len(value) > limits.MANIFEST_RANK:
            raise _wrong(key, self.get(key), f"one shape of up to {limits.MANIFEST_RANK} axes")
        return tuple(_whole(extent, f"an entry of {key}", lowest) for extent in value)

    def agreed_shape(self, *keys: str) -> Shape:
        """A shape that the manifest may state more than once."""
        first, *others = [key for key in keys if key in self] or keys[:1]
        for other in others:
            if [n for n in self.shape(other) if n > 1] != [n for n in self.shape(first) if n > 1]:
                raise _wrong(other, self.get(other), f"what {first} says, {self.get(first)}")
        return self.shape(first)

    def nodes(self, key: str) -> tuple[Node, ...]:
        nodes = [_Fields(node, f"an entry of {key}") for node in self.items(key)]
        with located(key):
            return tuple(Node(node.text("name"), _whole(node.get("size"), "size", 1)) for node in nodes)


def _wrong(what: str, value: Any, rule: str) -> AdmissionError:
    return AdmissionError(f"{what} is {shown(value)}; it must be {rule}. Use the compiler's own manifest.")


def _whole(value: Any, what: str, lowest: int) -> int:
    number = int(value) if isinstance(value, float) and value.is_integer() else value
    if not is_integer(number) or not lowest <= number <= MAX_SIZE:
        raise _wrong(what, value, f"a whole number from {lowest} to 2**63 - 1")
    return int(number)


def _quantization(params: _Fields, kind: str, dtype_key: str) -> Transform:
    if params.get("num_bits", 8) != 8 or str(params.get(dtype_key, "int8")).strip().lower() != "int8":
        key = "num_bits" if params.get("num_bits", 8) != 8 else dtype_key
        raise AdmissionError(
            f"{key} is {shown(params.get(key))}; only INT8 quantization is supported, not INT16 or INT32. "
            "Compile the model with INT8 or BF16 at its boundary."
        )
    pairs = params.items("channel_params")
    if len(pairs) > 1 and all(isinstance(pair, list) for pair in pairs):
        raise AdmissionError(
            f"channel_params has {len(pairs)} pairs; per-channel quantization is not supported. "
            "Compile the model with one scale for each tensor at its boundary."
        )
    pair = pairs[0] if len(pairs) == 1 and isinstance(pairs[0], list) else []
    if len(pair) != 2 or type(pair[0]) not in (int, float) or not 0 < pair[0] < 1e300:
        raise _wrong(
            "channel_params", pairs, "[[scale, zero_point]], with a scale that is finite and above zero"
        )
    zero_point = _whole(pair[1], "the zero point in channel_params", -(2**31))
    return Transform(kind, params.agreed_shape(*_SHAPES), factor=float(pair[0]), zero_point=zero_point)


def _quantize(params: _Fields) -> Transform:
    common = _quantization(params, "quantize", "output_data_type")
    return replace(common, output_dtype="int8", rounding=params.word("rounding", _ROUNDINGS))


def _dequantize(params: _Fields) -> Transform:
    common = _quantization(params, "dequantize", "input_data_type")
    return replace(common, input_dtype="int8", output_dtype="float32")


def _cast(params: _Fields) -> Transform:
    floats = {word: name for word, name in _DTYPES.items() if name != "int8"}
    result = params.word("out_dtype", floats)
    source = "float32" if result == "bfloat16" else "bfloat16"
    if "in_dtype" in params and params.word("in_dtype", floats) != source:
        raise _wrong("in_dtype", params.get("in_dtype"), f"{source}, for a cast to {result}")
    return Transform("cast", params.agreed_shape(*_SHAPES), input_dtype=source, output_dtype=result)


def _tiles(params: _Fields, kind: str, *shape_keys: str) -> Transform:
    padded, blocked = params.flag("align_c16"), params.flag("cblock")
    if blocked and not padded:
        raise _wrong("align_c16", False, "true when cblock is, since no layout has unpadded blocks")
    dtype = params.word("frame_type", {word: name for word, name in _DTYPES.items() if name != "float32"})
    return Transform(
        kind,
        params.agreed_shape(*shape_keys),
        input_dtype=dtype,
        output_dtype=dtype,
        tile_shape=params.shape("slice_shape"),
        channels="blocked" if blocked else "pad16" if padded else "compact",
    )


def _slice(params: _Fields) -> Transform:
    shape, begin, end = (
        params.agreed_shape("input_shape", "input_shapes"),
        params.shape("begin", 0),
        params.shape("end"),
    )
    if not len(shape) == len(begin) == len(end) or not all(
        a < b <= n for a, b, n in zip(begin, end, shape, strict=True)
    ):
        raise _wrong("the slice", [list(begin), list(end)], f"a box inside {list(shape)}")
    box, stated = (
        [b - a for a, b in zip(begin, end, strict=True)],
        params.agreed_shape("output_shape", "output_shapes"),
    )
    if list(stated) != box:
        raise _wrong("output_shape", list(stated), f"end less begin, {box}")
    return Transform("slice", shape, begin=begin, end=end)


def _reshape(params: _Fields) -> Transform:
    # `newshape` may hold -1, so it serves only where the resolved shape is not given.
    result = params.shape("output_shapes" if "output_shapes" in params else "newshape")
    return Transform("reshape", params.shape("input_shapes"), result)


_SHAPES = ("input_shapes", "output_shapes")
_TRANSFORMS: dict[str, Callable[[_Fields], Transform]] = {
    "quantization_transform": _quantize,
    "dequantization_transform": _dequantize,
    "cast_transform": _cast,
    "tessellation_transform": lambda params: _tiles(params, "tessellate", "input_shapes"),
    "detessellation_transform": lambda params: _tiles(params, "detessellate", "frame_shape", "output_shapes"),
    "slice_transform": _slice,
    "reshape_transform": _reshape,
    "batch_flatten_transform": _reshape,
    "pack_transform": lambda params: Transform("pack"),
    "unpack_transform": lambda params: Transform("unpack"),
    "pass_through": lambda params: Transform("pass_through"),
}


def _plugin(value: Any, position: int) -> Plugin:
    with located(f"plugins[{position}]"):
        fields = _Fields(value, "it")
        plugin = Plugin(fields.text("name"), Transform(""), (), ())
    with located(plugin):
        config = _Fields(fields.get("config_params", {}), "config_params")
        batch = 1
        if "kernel" in config:
            kernel = config.text("kernel").strip().lower()
            if kernel not in _TRANSFORMS:
                raise AdmissionError(
                    f"its kernel {shown(config.get('kernel'))} is an unknown transform; tessgen knows "
                    f"{', '.join(_TRANSFORMS)}. Compile the model with that step on the MLA or the A65."
                )
            transform = _TRANSFORMS[kernel](_Fields(config.get("params", {}), "params"))
        else:
            transform = Transform(fields.word("processor", {MLA: MLA, A65: A65}))
            batch = _whole(config.get("actual_batch_size", 1), "actual_batch_size", 1)
        return Plugin(
            plugin.name, transform, fields.nodes("input_nodes"), fields.nodes("output_nodes"), batch
        )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the field {shown(key)} is given twice, with different values")
    return fields


def parse(text: str) -> Manifest:
    """The manifest in a JSON text. Fields that we do not use are ignored."""
    limits.check_nesting(text, limits.JSON_TOKENS)
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise AdmissionError(
            f"not a valid JSON manifest: {error}. Mend it, or use the compiler's own."
        ) from None
    top = _Fields(document, "the manifest")
    limits.check_count(len(top.items("plugins")), "plugins", limits.PLUGINS)
    return Manifest(
        top.nodes("input_nodes"), tuple(_plugin(p, i) for i, p in enumerate(top.items("plugins")))
    )
