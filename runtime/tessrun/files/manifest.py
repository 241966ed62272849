"""Parse a pack's manifest into plugins, and take its fingerprint."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.errors import AdmissionError, brief_repr, located

from . import limits
from .json_fields import Fields, Shape, whole_number
from .transforms import TRANSFORMS, Transform

MLA, A65 = "mla", "a65"
_SCALARS = {name: name for name in ITEMSIZE} | {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}


@dataclass(frozen=True)
class Node:
    """One end of an edge: a buffer's name and its size in bytes. Fingerprints hash these fields' names."""

    name: str
    size: int


class StatedType(NamedTuple):
    """The dtype and shape that an MLA or A65 plugin gives for one of its nodes."""

    dtype: str
    shape: Shape


@dataclass(frozen=True)
class Plugin:
    name: str
    transform: Transform
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    batch: int = 1
    # By the node's name. Earlier releases did not read these, so they are no part of the fingerprint.
    types: Mapping[str, StatedType] = field(default_factory=dict, compare=False)

    @property
    def kind(self) -> str:
        return self.transform.kind

    def __str__(self) -> str:
        return f"plugin {self.name!r}" if len(self.name) < 200 else f"plugin {brief_repr(self.name)}"


@dataclass(frozen=True)
class Manifest:
    inputs: tuple[Node, ...]
    plugins: tuple[Plugin, ...]
    input_ranges: Mapping[str, tuple[float, float]]  # as seen in calibration, for the inputs that state one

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

    @property
    def types_digest(self) -> str:
        """A digest of the stated types, which the fingerprint leaves out. Packages store this too."""
        stated = sorted(pair for plugin in self.plugins for pair in plugin.types.items())
        return hashlib.sha256(json.dumps(stated).encode()).hexdigest()


def _given(record: object) -> dict[str, Any]:
    fields = sorted(vars(record).items())
    return {
        key: value.hex() if isinstance(value, float) else value for key, value in fields if value is not None
    }


def _nodes(fields: Fields, key: str) -> tuple[Node, ...]:
    nodes = [Fields(node, f"an entry of {key}") for node in fields.items(key)]
    with located(key):
        return tuple(Node(node.text("name"), whole_number(node.get("size"), "size", 1)) for node in nodes)


def _types(config: Fields, key: str, nodes: tuple[Node, ...]) -> dict[str, StatedType]:
    """Types are optional, so one that we cannot read counts as not stated."""
    found = {}
    with contextlib.suppress(AdmissionError, ValueError):
        for node, value in list(zip(nodes, config.items(key), strict=True)):
            with contextlib.suppress(AdmissionError):
                stated = Fields(value, key)
                found[node.name] = StatedType(stated.word("scalar", _SCALARS), stated.shape("shape"))
    return found


def _input_ranges(top: Fields) -> dict[str, tuple[float, float]]:
    """The compiler writes null, or [0, 0], for a range that it does not know."""
    ranges = {}
    for node in top.items("input_nodes"):
        match node.get("input_range"):
            case [int() | float() as low, int() | float() as high] if -1e38 < low < high < 1e38:
                ranges[node["name"]] = float(low), float(high)
    return ranges


def _plugin(value: Any, position: int) -> Plugin:
    with located(f"plugins[{position}]"):
        fields = Fields(value, "it")
        plugin = Plugin(fields.text("name"), Transform(""), (), ())
    with located(plugin):
        config = Fields(fields.get("config_params", {}), "config_params")
        batch = 1
        if "kernel" in config:
            kernel = config.text("kernel").strip().lower()
            if kernel not in TRANSFORMS:
                raise AdmissionError(
                    f"its kernel {brief_repr(config.get('kernel'))} is an unknown transform; tessgen knows "
                    f"{', '.join(TRANSFORMS)}. Compile the model with that step on the MLA or the A65."
                )
            transform = TRANSFORMS[kernel](Fields(config.get("params", {}), "params"))
        else:
            transform = Transform(fields.word("processor", {MLA: MLA, A65: A65}))
            batch = whole_number(config.get("actual_batch_size", 1), "actual_batch_size", 1)
        inputs, outputs = _nodes(fields, "input_nodes"), _nodes(fields, "output_nodes")
        types = _types(config, "input_types", inputs) | _types(config, "output_types", outputs)
        return Plugin(plugin.name, transform, inputs, outputs, batch, types)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the field {brief_repr(key)} is given twice, with different values")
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
    top = Fields(document, "the manifest")
    limits.check_count(len(top.items("plugins")), "plugins", limits.PLUGINS)
    inputs = _nodes(top, "input_nodes")
    plugins = tuple(_plugin(plugin, position) for position, plugin in enumerate(top.items("plugins")))
    return Manifest(inputs, plugins, _input_ranges(top))
