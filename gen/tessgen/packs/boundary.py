"""Put a manifest's chains together: every stage's plans, and the record that `Pack` runs from."""

import math
from dataclasses import dataclass
from typing import Literal

from tessrun import limits
from tessrun.dtypes import ITEMSIZE
from tessrun.errors import AdmissionError, located
from tessrun.packs.manifest import Manifest
from tessrun.records import Record
from tessrun.status import alignment
from tessrun.storage import shown

from .. import names
from ..operations import Dequantizing, Quantizing
from ..pixels import Pixels
from ..plan import Plan
from .fusion import Fused, fuse_input, fuse_output, fuse_pixels
from .graph import Chain, Graph, StageGraph

Nchw = bool | Literal["inputs", "outputs"]


@dataclass(frozen=True)
class Options:
    """How the caller holds the model's tensors."""

    nchw: Nchw = False
    pixels: Pixels | None = None  # image inputs are uint8 frames


def plan_boundary(manifest: Manifest, options: Options) -> tuple[dict[str, Plan], Record]:
    """The plans by kernel name, and the pack's record."""
    if not (isinstance(options.nchw, bool | str) and options.nchw in (True, False, "inputs", "outputs")):
        raise AdmissionError(f"nchw is {shown(options.nchw)}; pass True, False, 'inputs' or 'outputs'.")
    boundary = _Boundary(options)
    stages = [boundary.stage(stage) for stage in Graph(manifest).stages()]
    if options.pixels is not None and not any(
        plan.conversion == "pixels" for plan in boundary.plans.values()
    ):
        raise AdmissionError(
            "pixels is given, but no input is one FP32 image of up to 4 channels that is only quantized or "
            "cast, and tiled. Build without pixels."
        )
    limits.check_count(len(boundary.plans), "kernels", limits.KERNELS)
    return boundary.plans, {"fingerprint": manifest.fingerprint, "stages": stages}


class _Boundary:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.plans: dict[str, Plan] = {}
        self._namer = names.Namer()

    def stage(self, graph: StageGraph) -> Record:
        mla, batch = graph.plugin, graph.plugin.batch
        with located(mla):
            limits.check_count(batch, "samples in a batch", limits.BATCH)
            for piece in (*graph.pieces, *(chain.piece for chain in graph.before)):
                if piece.node.size % batch:
                    raise AdmissionError(
                        f"the node {shown(piece.node.name)} states a size of {piece.node.size} bytes, which "
                        f"is not {batch} equal samples. Use the compiler's own manifest."
                    )
        inputs: dict[str, Record] = {}
        steps = [self._step(graph, chain, inputs) for chain in graph.before]
        return {
            "name": mla.name,
            "batch": batch,
            "mla_inputs": [node.size // batch for node in mla.inputs],
            "mla_outputs": [node.size // batch for node in mla.outputs],
            "pieces": [
                {"buffer": piece.buffer, "offset": piece.offset // batch, "bytes": piece.node.size // batch}
                for piece in graph.pieces
            ],
            "inputs": list(inputs.values()),
            "steps": steps,
            "outputs": [self._head(graph, chain) for chain in graph.after],
        }

    def _step(self, graph: StageGraph, chain: Chain, inputs: dict[str, Record]) -> Record:
        batch = graph.plugin.batch
        own, pixels = chain.neighbour is None, self.options.pixels
        fused = fuse_pixels(chain, pixels) if pixels is not None and own and batch == 1 else None
        fused = fused or fuse_input(chain, batch, own and self.options.nchw in (True, "inputs"))
        _check_aligned(
            graph,
            chain,
            alignment(fused.plan.output, writes=True),
            graph.plugin.inputs[chain.piece.buffer].size,
        )
        tensor = _tensor(chain, fused, batch)
        first = inputs.setdefault(chain.tensor.name, tensor)
        if (first["shape"], first["dtype"]) != (tensor["shape"], tensor["dtype"]):
            raise AdmissionError(
                f"{graph.plugin}: the input {shown(chain.tensor.name)} reaches it as {first['dtype']}"
                f"{first['shape']} and as {tensor['dtype']}{tensor['shape']}; one array cannot be both. "
                "Use the compiler's own manifest."
            )
        return {
            "kernel": self._add(self._namer.name(chain.tensor.name, "input"), fused.plan),
            "input": list(inputs).index(chain.tensor.name),
            "input_offset": fused.offset,
            "buffer": chain.piece.buffer,
            "offset": chain.piece.offset // batch,
        }

    def _head(self, graph: StageGraph, chain: Chain) -> Record:
        batch = graph.plugin.batch
        fused = fuse_output(chain, batch, chain.neighbour is None and self.options.nchw in (True, "outputs"))
        _check_aligned(
            graph,
            chain,
            alignment(fused.plan.input, writes=False),
            graph.plugin.outputs[chain.piece.buffer].size,
        )
        kernel = self._add(self._namer.name(chain.tensor.name, "output"), fused.plan)
        assert fused.raw_plan is not None
        return _tensor(chain, fused, batch) | {
            "kernel": kernel,
            "raw_kernel": kernel
            if fused.raw_plan == fused.plan
            else self._add(f"{kernel}_raw", fused.raw_plan),
            "no_selection": "it has a batch of more than one; use decode and NumPy"
            if batch > 1
            else fused.no_selection,
            "positions": list(fused.positions),
            "piece": graph.pieces.index(chain.piece),
            "offset": fused.offset,
        }

    def _add(self, name: str, plan: Plan) -> str:
        self.plans[name] = plan
        return name


def _check_aligned(graph: StageGraph, chain: Chain, size: int, buffer_bytes: int) -> None:
    batch = graph.plugin.batch
    for sample in range(min(batch, 2)):
        if (offset := (chain.piece.offset + sample * buffer_bytes) // batch) % size:
            raise AdmissionError(
                f"{graph.plugin}: {shown(chain.piece.node.name)} lies at byte {offset} of its buffer, but "
                f"must be aligned to {size} bytes. Use the compiler's own manifest."
            )


def _tensor(chain: Chain, fused: Fused, batch: int) -> Record:
    shape, op = list(fused.shape), fused.plan.op
    if batch > 1:
        shape = [batch, *shape[shape[:1] == [1] :]]
    record: Record = {
        "name": chain.tensor.name,
        "shape": shape,
        "dtype": fused.dtype,
        "mla_dtype": fused.mla_dtype,
    }
    if isinstance(op, Quantizing):
        record |= {"multiplier": op.multiplier, "zero_point": op.zero_point}
    if isinstance(op, Dequantizing):
        record |= {"scale": op.scale, "zero_point": op.zero_point}
    return record | {
        "plugin": chain.neighbour,
        "sample_bytes": math.prod(fused.shape) * ITEMSIZE[fused.dtype],
    }
