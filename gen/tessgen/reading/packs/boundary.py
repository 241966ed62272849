"""Put a manifest's chains together: every stage's plans, and the record that `Pack` runs from."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from tessgen.emitting import names
from tessgen.emitting.entries import DETECT, RECIPE_SUFFIXES
from tessgen.planning import pixel_range
from tessgen.planning.detection import Detect
from tessgen.planning.families import FAMILIES
from tessgen.planning.operations import Dequantizing, PixelOperation, Quantizing
from tessgen.planning.pixels import Pixels
from tessgen.planning.plan import Plan, Request
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.contents.packs import (
    Encoding,
    HeadRecord,
    PackRecord,
    PaddedHead,
    PieceRecord,
    ReverseRecord,
    StageRecord,
    Step,
    TensorRecord,
)
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import limits
from tessrun.files.manifest import Manifest
from tessrun.recipe import Recipe
from tessrun.specs import TensorSpec
from tessrun.specs.storage import alignment

from . import reverse
from .fusion import Fused, fuse_input, fuse_output, fuse_padded_output, fuse_pixels
from .graph import Chain, Graph, StageGraph

Nchw = bool | Literal["inputs", "outputs"]


@dataclass(frozen=True)
class Options:
    """How the caller holds the model's tensors."""

    nchw: Nchw = False
    pixels: Pixels | None = None  # image inputs are uint8 frames
    detect: Detect | None = None
    reverse: bool = False
    recipe: Recipe | None = None  # with one, `pixels` holds only the format, and the recipe all else


def plan_boundary(manifest: Manifest, options: Options) -> tuple[dict[str, Request], PackRecord]:
    """The requests by kernel name, and the pack's record."""
    if not (isinstance(options.nchw, bool | str) and options.nchw in (True, False, "inputs", "outputs")):
        raise AdmissionError(f"nchw is {brief_repr(options.nchw)}; pass True, False, 'inputs' or 'outputs'.")
    if not isinstance(options.reverse, bool):
        raise AdmissionError(f"reverse is {brief_repr(options.reverse)}; pass True or False.")
    boundary = _Boundary(options, manifest)
    graphs = Graph(manifest).stages()
    stages = [boundary.stage(graph) for graph in graphs]
    # These kernels are named last, so that they take no name from the others.
    stages = [boundary.with_padded_rows(*pair) for pair in zip(stages, graphs, strict=True)]
    if options.reverse:
        stages = [boundary.with_reverse(*pair) for pair in zip(stages, graphs, strict=True)]
    if options.pixels is not None and not any(each.kind == "frame" for each in boundary.requests.values()):
        raise AdmissionError(
            "pixels is given, but no input is one FP32 image of up to 4 channels that is only quantized or "
            "cast, and tiled. Build without pixels."
        )
    limits.check_count(len(boundary.requests), "kernels", limits.KERNELS)
    record = PackRecord(manifest.fingerprint, stages, manifest.types_digest)
    return boundary.requests, record


class _Boundary:
    def __init__(self, options: Options, manifest: Manifest) -> None:
        self.options, self._ranges = options, manifest.input_ranges
        self._family = FAMILIES[options.detect.family] if options.detect else None
        self.requests: dict[str, Request] = {}
        self._namer = names.Namer(
            DETECT.suffixes * bool(options.detect) + RECIPE_SUFFIXES * bool(options.recipe)
        )

    def stage(self, graph: StageGraph) -> StageRecord:
        mla, batch = graph.plugin, graph.plugin.batch
        with located(mla):
            limits.check_count(batch, "samples in a batch", limits.BATCH)
            for piece in (*graph.pieces, *(chain.piece for chain in graph.before)):
                if piece.node.size % batch:
                    raise AdmissionError(
                        f"the node {brief_repr(piece.node.name)} states a size of {piece.node.size} bytes, "
                        f"which is not {batch} equal samples. Use the compiler's own manifest."
                    )
        inputs: dict[str, TensorRecord] = {}
        steps = [self._step(graph, chain, inputs) for chain in graph.before]
        return StageRecord(
            name=mla.name,
            batch=batch,
            mla_inputs=[node.size // batch for node in mla.inputs],
            mla_input_names=[node.name for node in mla.inputs],
            mla_outputs=[node.size // batch for node in mla.outputs],
            pieces=[
                PieceRecord(each.buffer, each.offset // batch, each.node.size // batch)
                for each in graph.pieces
            ],
            inputs=list(inputs.values()),
            steps=steps,
            outputs=[self._head(graph, chain) for chain in graph.after],
            fills=list(graph.fills) or None,
        )

    def with_padded_rows(self, stage: StageRecord, graph: StageGraph) -> StageRecord:
        """Add the kernels for each typed MLA output that may come with its rows padded to 16 bytes."""
        pieces, heads = list(stage.pieces), list(stage.outputs)
        for number, piece in enumerate(graph.pieces):
            forms = {
                index: fuse_padded_output(chain, stage.batch, self._nchw_output(chain))
                for index, chain in enumerate(graph.after)
                if chain.piece == piece
            }
            for index, form in forms.items() if all(forms.values()) else ():
                assert form is not None
                fused, nbytes = form
                kernels = self._kernels(
                    f"{heads[index].kernel}_padded",
                    fused,
                    bool(heads[index].no_selection or fused.no_selection),
                )
                heads[index] = heads[index]._replace(padded=PaddedHead(*kernels, fused.offset))
                pieces[number] = pieces[number]._replace(padded_bytes=nbytes)
        return stage._replace(pieces=pieces, outputs=heads)

    def with_reverse(self, stage: StageRecord, graph: StageGraph) -> StageRecord:
        """Add the kernels of `decode_inputs` and `encode_outputs`."""
        inputs: dict[str, TensorRecord] = {}
        decoding, encoding = [], []
        for step, chain in zip(stage.steps, graph.before, strict=True):
            fused = fuse_input(chain, stage.batch, self._nchw_input(chain))
            with located(f"input {brief_repr(chain.tensor.name)} in reverse"):
                plan = reverse.decoding(fused)
            widening = ITEMSIZE[plan.output.dtype] // ITEMSIZE[fused.plan.input.dtype]
            fused = replace(fused, dtype="float32") if widening > 1 else fused
            inputs.setdefault(chain.tensor.name, _tensor(chain, fused, stage.batch))
            kernel = self._request(f"{step.kernel}_decode", plan)
            decoding.append(
                Step(kernel, step.output, step.output_offset, step.input, fused.offset * widening)
            )
        tilers: dict[tuple[int, TensorSpec], str] = {}
        for head, chain in zip(stage.outputs, graph.after, strict=True):
            with located(f"head {brief_repr(chain.tensor.name)} in reverse"):
                plan, offset, tiling = reverse.encoding(
                    fuse_output(chain, stage.batch, self._nchw_output(chain))
                )
            kernel, tiler = self._request(f"{head.kernel}_encode", plan), None
            if tiling:
                key = head.piece, tiling.output
                tiler = tilers[key] = tilers.get(key) or self._request(f"{head.kernel}_tile", tiling)
            encoding.append(Encoding(kernel, offset, tiler))
        return stage._replace(
            reverse=ReverseRecord(
                list(inputs.values()), decoding, encoding, self.options.nchw in (True, "outputs")
            )
        )

    def _request(self, name: str, plan: Plan) -> str:
        kernel = self._namer.name(name, "reverse")
        self.requests[kernel] = Request.of(plan)
        return kernel

    def _step(self, graph: StageGraph, chain: Chain, inputs: dict[str, TensorRecord]) -> Step:
        batch, piece = graph.plugin.batch, chain.piece
        fused = self._frame(chain, batch) or fuse_input(chain, batch, self._nchw_input(chain))
        multiple = alignment(fused.plan.output, writes=True)
        _check_aligned(graph, chain, multiple, graph.plugin.inputs[piece.buffer].size)
        tensor = _tensor(chain, fused, batch)
        first = inputs.setdefault(tensor.name, tensor)
        if (first.shape, first.dtype) != (tensor.shape, tensor.dtype):
            raise AdmissionError(
                f"{graph.plugin}: the input {brief_repr(tensor.name)} reaches it as {first.dtype}"
                f"{first.shape} and as {tensor.dtype}{tensor.shape}; one array cannot be both. "
                "Use the compiler's own manifest."
            )
        kernel = self._namer.name(tensor.name, "input")
        self.requests[kernel] = Request(fused.plan, fused.plan.kind, fill=self._fill(fused.plan))
        return Step(
            kernel, list(inputs).index(tensor.name), fused.offset, piece.buffer, piece.offset // batch
        )

    def _fill(self, plan: Plan) -> tuple[int, ...] | str:
        """The recipe's or the family's, by the frame's channels."""
        if self.options.recipe and (own := self.options.recipe.fill) is not None:
            return own if isinstance(own, str) else (own,) if isinstance(own, int) else (*own, 0)
        if not (self._family and isinstance(plan.op, PixelOperation)):
            return (0,)
        fill = self._family.fill
        by_channel = dict(zip(plan.op.pixels.channel_order or range(3), fill, strict=False))
        return fill if len(fill) == 1 else tuple(by_channel.get(channel, 0) for channel in range(4))

    def _frame(self, chain: Chain, batch: int) -> Fused | None:
        """The kernel for an input that comes as a frame."""
        asked, name = self.options.pixels, chain.tensor.name
        usual = self._family.numbers if self._family else None
        if asked is None or chain.neighbour is not None:
            return None
        pixels = pixel_range.with_usual(asked, usual)
        is_bgr = self._family and self._family.is_bgr and fuse_input(chain, batch, False).shape[-1:] == (3,)
        if is_bgr and isinstance(asked, Pixels) and asked.format and asked.channel_order is None:
            pixels = replace(pixels, channel_order=(2, 1, 0))
        fused = fuse_pixels(chain, pixels, batch)
        if fused and isinstance(fused.plan.op, PixelOperation):
            # An SSD with priors of its own has no publisher whom we know.
            detect, family = self.options.detect, self._family
            is_known = detect and family and not (family.is_ssd and isinstance(detect.priors, tuple))
            with located(f"input {brief_repr(name)}"):
                pixel_range.check(fused.plan.op, asked, self._ranges.get(name), usual if is_known else None)
        return fused

    def _head(self, graph: StageGraph, chain: Chain) -> HeadRecord:
        batch = graph.plugin.batch
        fused = fuse_output(chain, batch, self._nchw_output(chain))
        multiple = alignment(fused.plan.input, writes=False)
        _check_aligned(graph, chain, multiple, graph.plugin.outputs[chain.piece.buffer].size)
        kernel, raw_kernel = self._kernels(chain.tensor.name, fused, bool(fused.no_selection))
        return HeadRecord(
            tensor=_tensor(chain, fused, batch),
            kernel=kernel,
            raw_kernel=raw_kernel,
            no_selection=fused.no_selection,
            positions=list(fused.positions),
            piece=graph.pieces.index(chain.piece),
            offset=fused.offset,
        )

    def _nchw_input(self, chain: Chain) -> bool:
        return chain.neighbour is None and self.options.nchw in (True, "inputs")

    def _nchw_output(self, chain: Chain) -> bool:
        return chain.neighbour is None and self.options.nchw in (True, "outputs")

    def _kernels(self, node: str, fused: Fused, only_decodes: bool) -> tuple[str, str]:
        """Request a head's kernel and its raw one, and return their names."""
        kernel = self._namer.name(node, "output")
        self.requests[kernel] = Request(fused.plan, "tensor" if only_decodes else "head")
        assert fused.raw_plan is not None
        if fused.raw_plan == fused.plan:
            return kernel, kernel
        self.requests[f"{kernel}_raw"] = Request.of(fused.raw_plan)
        return kernel, f"{kernel}_raw"


def _check_aligned(graph: StageGraph, chain: Chain, size: int, buffer_bytes: int) -> None:
    batch = graph.plugin.batch
    for sample in range(min(batch, 2)):
        if (offset := (chain.piece.offset + sample * buffer_bytes) // batch) % size:
            raise AdmissionError(
                f"{graph.plugin}: {brief_repr(chain.piece.node.name)} lies at byte {offset} of its buffer, "
                f"but must be aligned to {size} bytes. Use the compiler's own manifest."
            )


def _tensor(chain: Chain, fused: Fused, batch: int) -> TensorRecord:
    shape, op = list(fused.shape), fused.plan.op
    if batch > 1:
        shape = [batch, *shape[shape[:1] == [1] :]]
    return TensorRecord(
        name=chain.tensor.name,
        shape=shape,
        dtype=fused.dtype,
        mla_dtype=fused.mla_dtype,
        multiplier=op.multiplier if isinstance(op, Quantizing) else None,
        scale=op.scale if isinstance(op, Dequantizing) else None,
        zero_point=op.zero_point if isinstance(op, Quantizing | Dequantizing) else None,
        plugin=chain.neighbour,
        sample_bytes=math.prod(fused.shape) * ITEMSIZE[fused.dtype],
    )
