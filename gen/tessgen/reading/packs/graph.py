"""Check a manifest's edges, and find the chains of transforms around each MLA plugin."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator
from dataclasses import dataclass

from tessrun.contents.packs import Fill
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import limits
from tessrun.files.manifest import A65, MLA, Manifest, Node, Plugin, StatedType
from tessrun.specs.tiling import BLOCK

_JUNCTIONS = (MLA, A65, "pack", "unpack", "pass_through")


@dataclass(frozen=True)
class Chain:
    """Transforms of one input and one output each, between a tensor and a place in an MLA buffer."""

    tensor: Node
    neighbour: str | None  # the compiled plugin beyond the tensor; None at the model's own edge
    plugins: tuple[Plugin, ...]  # in the order in which they run
    piece: Piece
    # What the compiled plugins state for its first node and its last, where they do.
    source_type: StatedType | None
    result_type: StatedType | None


@dataclass(frozen=True)
class Piece:
    """The part of an MLA buffer that one node is. The offset, like the size, covers the whole batch."""

    node: Node
    buffer: int
    offset: int
    is_whole: bool  # it is all of the buffer


@dataclass(frozen=True)
class StageGraph:
    plugin: Plugin
    before: tuple[Chain, ...]  # in the model's order of inputs
    after: tuple[Chain, ...]  # in the model's order of outputs
    pieces: tuple[Piece, ...]  # of its outputs, in the MLA's order
    fills: tuple[Fill, ...]  # of its inputs, where a `pack` rounds a part up


class Graph:
    """A manifest whose edges are known to be sound."""

    def __init__(self, manifest: Manifest) -> None:
        self._inputs = manifest.inputs
        self._types = {name: each for plugin in manifest.plugins for name, each in plugin.types.items()}
        self._makers: dict[str, tuple[Plugin | None, Node]] = {}
        self._takers: dict[str, list[Plugin]] = {}
        for maker, nodes in [
            (None, manifest.inputs),
            *((plugin, plugin.outputs) for plugin in manifest.plugins),
        ]:
            for node in nodes:
                if node.name in self._makers:
                    raise AdmissionError(
                        f"{maker or 'input_nodes'}: the node {brief_repr(node.name)} is made twice; names "
                        "are the edges, so each has one maker. Use the compiler's own manifest."
                    )
                self._makers[node.name] = maker, node
        for plugin in manifest.plugins:
            with located(plugin):
                self._connect(plugin)
        self._plugins = self._sorted(manifest.plugins)

    def _connect(self, plugin: Plugin) -> None:
        counts = len(plugin.inputs), len(plugin.outputs)
        many = {"pack": (True, False), "unpack": (False, True)}.get(
            plugin.kind, (plugin.kind in _JUNCTIONS,) * 2
        )
        if any(count < 1 or (count > 1 and not allowed) for count, allowed in zip(counts, many, strict=True)):
            raise AdmissionError(
                f"it has {counts[0]} inputs and {counts[1]} outputs, which its kind cannot have. "
                "Use the compiler's own manifest."
            )
        for node in plugin.inputs:
            if node.name not in self._makers:
                raise AdmissionError(
                    f"its input {brief_repr(node.name)} is a dangling edge; no plugin makes it and it is not "
                    "in input_nodes. Use the compiler's own manifest."
                )
            check_size(node, self._makers[node.name][1].size, "the node that it comes from states")
            self._takers.setdefault(node.name, []).append(plugin)
        if plugin.kind == "unpack":
            check_size(plugin.inputs[0], sum(node.size for node in plugin.outputs), "its parts add up to")

    def _sorted(self, plugins: tuple[Plugin, ...]) -> list[Plugin]:
        """In an order in which they can run."""
        position = {id(plugin): index for index, plugin in enumerate(plugins)}
        needs = {
            index: [position[id(maker)] for node in plugin.inputs if (maker := self._makers[node.name][0])]
            for index, plugin in enumerate(plugins)
        }
        try:
            return [plugins[index] for index in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError as error:
            raise AdmissionError(
                f"{plugins[error.args[1][0]]}: it is on a cycle of edges, so it could never run. "
                "Use the compiler's own manifest."
            ) from None

    def stages(self) -> list[StageGraph]:
        """Each MLA plugin with its chains."""
        mlas = [plugin for plugin in self._plugins if plugin.kind == MLA]
        if not mlas:
            raise AdmissionError(
                "no plugin has processor MLA, so there is no boundary. Pass a compiled model."
            )
        before = [self._before(mla) for mla in mlas]
        ends = self._ends() + [
            (chain.tensor, mla.name) for mla, chains in zip(mlas, before, strict=True) for chain in chains
        ]
        limits.check_count(len(ends), "inputs and outputs", limits.KERNELS)
        traced = [(tensor, taker, *self._trace(tensor)) for tensor, taker in ends]
        stages = []
        for mla, chains in zip(mlas, before, strict=True):
            pieces = {
                piece.node.name: piece for piece in self._pieces(mla, "unpack") if isinstance(piece, Piece)
            }
            after = [
                self._chain(tensor, taker, plugins, pieces[start.name])
                for tensor, taker, start, plugins in traced
                if start.name in pieces
            ]
            fills = tuple(fill for fill in self._pieces(mla, "pack") if isinstance(fill, Fill))
            stages.append(StageGraph(mla, chains, tuple(after), tuple(pieces.values()), fills))
        self._check_all_used(stages, traced)
        return stages

    def _chain(self, tensor: Node, neighbour: str | None, plugins: tuple[Plugin, ...], piece: Piece) -> Chain:
        ends = (plugins[0].inputs[0], plugins[-1].outputs[0]) if plugins else (piece.node, piece.node)
        return Chain(tensor, neighbour, plugins, piece, *(self._types.get(node.name) for node in ends))

    def _pieces(self, mla: Plugin, junction: str) -> Iterator[Piece | Fill]:
        """An MLA's inputs, cut where a `pack` joins them; or its outputs, where an `unpack` splits them."""
        for index, buffer in enumerate(mla.inputs if junction == "pack" else mla.outputs):
            pending: list[Node | int] = [buffer]  # a number stands for that many zeros
            offset = 0
            while pending:
                node = pending.pop()
                if isinstance(node, int):
                    yield Fill(index, offset // mla.batch, node // mla.batch)
                    offset += node
                    continue
                near = [self._makers[node.name][0]] if junction == "pack" else self._takers.get(node.name, [])
                if len(near) == 1 and near[0] and near[0].kind == junction:
                    pending += reversed(
                        _packed(near[0], mla.batch) if junction == "pack" else near[0].outputs
                    )
                else:
                    yield Piece(node, index, offset, node == buffer)
                    offset += node.size

    def _trace(self, node: Node) -> tuple[Node, tuple[Plugin, ...]]:
        """The node at which the chain that makes `node` begins, and the chain."""
        plugins: list[Plugin] = []
        while (maker := self._makers[node.name][0]) and maker.kind not in _JUNCTIONS:
            plugins.append(maker)
            node = maker.inputs[0]
        return node, tuple(reversed(plugins))

    def _before(self, mla: Plugin) -> tuple[Chain, ...]:
        chains: list[Chain] = []
        for piece in (each for each in self._pieces(mla, "pack") if isinstance(each, Piece)):
            limits.check_count(len(chains) + 1, "inputs", limits.KERNELS)
            start, plugins = self._trace(piece.node)
            maker = self._origin(start)
            if maker and maker.kind == MLA:
                # Between two MLA plugins, the second stage begins where the first one's decoding ends.
                cut = max((index + 1 for index, plugin in enumerate(plugins) if _decodes(plugin)), default=0)
                start, plugins = plugins[cut - 1].outputs[0] if cut else start, plugins[cut:]
            chains.append(self._chain(start, maker.name if maker else None, plugins, piece))
        order = {node.name: index for index, node in enumerate(self._inputs)}
        return tuple(sorted(chains, key=lambda chain: order.get(chain.tensor.name, len(order))))

    def _origin(self, node: Node) -> Plugin | None:
        """The plugin whose result a node is, or is a part of."""
        while (maker := self._makers[node.name][0]) and maker.kind == "unpack":
            node = maker.inputs[0]
        return maker

    def _ends(self) -> list[tuple[Node, str | None]]:
        """The model's outputs in order, then what the A65 plugins take."""
        outputs = [
            node for plugin in self._plugins if plugin.kind == "pass_through" for node in plugin.inputs
        ]
        if not outputs:
            outputs = [
                node for maker, node in self._makers.values() if maker and node.name not in self._takers
            ]
        taken = [
            (node, plugin.name) for plugin in self._plugins if plugin.kind == A65 for node in plugin.inputs
        ]
        return [(node, None) for node in outputs] + list(taken)

    def _check_all_used(
        self, stages: list[StageGraph], traced: list[tuple[Node, str | None, Node, tuple[Plugin, ...]]]
    ) -> None:
        """Refuse a junction in a place where the chains around the MLA would pass it by in silence."""
        pieces = {piece.node.name for stage in stages for piece in stage.pieces}
        for _, _, start, _ in traced:
            maker, origin = self._makers[start.name][0], self._origin(start)
            if origin and origin.kind != A65 and start.name not in pieces:
                raise AdmissionError(
                    f"{maker}: its output {brief_repr(start.name)} is used in a way that cannot be fused; "
                    "pack and unpack must be next to the MLA, and pass_through last. "
                    "Use the compiler's own manifest."
                )


def _packed(pack: Plugin, batch: int) -> list[Node | int]:
    """The parts of a `pack`. Its size tells whether zeros round each up to a multiple of 16 bytes."""
    whole, tight = pack.outputs[0], sum(node.size for node in pack.inputs)
    if whole.size == tight:
        return list(pack.inputs)
    zeros = [-(node.size // batch) % BLOCK * batch for node in pack.inputs]
    with located(pack):
        rounded = f" {tight}, or with each rounded up to {BLOCK} bytes to" if any(zeros) else ""
        check_size(whole, tight + sum(zeros), f"its parts add up to{rounded}")
    return [part for pair in zip(pack.inputs, zeros, strict=True) for part in pair if part]


def _decodes(plugin: Plugin) -> bool:
    return plugin.kind == "detessellate" or plugin.transform.output_dtype == "float32"


def check_size(node: Node, expected: int, source: str) -> None:
    """Refuse a node whose stated size is not what `source` makes it."""
    if node.size != expected:
        raise AdmissionError(
            f"the node {brief_repr(node.name)} states a size of {node.size} bytes, but {source} {expected}. "
            "The sizes must agree: use the compiler's own manifest."
        )
