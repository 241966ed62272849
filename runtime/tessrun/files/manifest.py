"""Parse a pack's manifest into plugins, and take its fingerprint."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from tessrun.errors import AdmissionError, brief_repr, located

from . import limits
from .json_fields import Fields, whole_number
from .transforms import TRANSFORMS, Transform

MLA, A65 = "mla", "a65"


@dataclass(frozen=True)
class Node:
    """One end of an edge: a buffer's name and its size in bytes. Fingerprints hash these fields' names."""

    name: str
    size: int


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
        return f"plugin {self.name!r}" if len(self.name) < 200 else f"plugin {brief_repr(self.name)}"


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


def _nodes(fields: Fields, key: str) -> tuple[Node, ...]:
    nodes = [Fields(node, f"an entry of {key}") for node in fields.items(key)]
    with located(key):
        return tuple(Node(node.text("name"), whole_number(node.get("size"), "size", 1)) for node in nodes)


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
        return Plugin(
            plugin.name, transform, _nodes(fields, "input_nodes"), _nodes(fields, "output_nodes"), batch
        )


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
    return Manifest(
        _nodes(top, "input_nodes"), tuple(_plugin(p, i) for i, p in enumerate(top.items("plugins")))
    )
