"""Gather the facts about plans and packs as plain data. Programs read it, so keys are only ever added."""

import dataclasses
import math

from tessgen import pipeline
from tessgen.loops.notes import Note
from tessgen.planning import describe
from tessgen.planning.detection import Detector
from tessgen.planning.plan import Request
from tessgen.reading.project import Project
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.contents import Record
from tessrun.contents.packs import StageRecord, TensorRecord
from tessrun.errors import located
from tessrun.specs import MlaTiled, TensorSpec
from tessrun.specs.layouts import dense_strides
from tessrun.specs.tiling import C, TileClass, Tiling

VERSION = 1


def of_project(project: Project, kernel: str | None, target: str) -> Record:
    """One kernel of a project, or all of them for None. `target` is already resolved."""
    kernels = {}
    for name, request in project.only(kernel).items():
        with located(name):
            kernels[name] = of_request(request, target)
    pack = project.pack and {
        "fingerprint": project.pack.fingerprint,
        "stages": [_stage(stage) for stage in project.pack.stages],
    }
    found = {"version": VERSION, "name": project.name, "target": target, "kernels": kernels, "pack": pack}
    if project.recipe:
        found["recipe"] = project.recipe.stated
    if project.pack and (detector := project.detector_for(kernel)):
        found["detector"] = _detector(detector, project.pack.stages[-1])
    return found


def of_request(request: Request, target: str) -> Record:
    """One kernel. `target` is already resolved."""
    plan = request.plan
    return {
        "op": type(plan.op).__name__.lower(),
        "summary": describe.request(plan),
        "parameters": dataclasses.asdict(plan.op),
        "origin": plan.origin,
        "input": _side(plan.input),
        "output": _side(plan.output),
    } | choices(request, target)


def choices(request: Request, target: str) -> Record:
    """The part that depends on the target: what its lowering noted."""
    notes = pipeline.notes(request, target)
    return {
        "route": notes.route,
        "routes": list(map(_note, notes.routes)),
        "moves": [
            {"region": move.region, "kind": move.kind, "count": move.length, "summary": move.summary}
            for move in notes.moves
        ],
        "shortcuts": list(map(_note, notes.shortcuts)),
        "paths": list(map(_note, notes.paths)),
        "device": notes.device,
    }


def _note(note: Note) -> Record:
    return {"name": note.name, "title": note.title, "taken": note.taken, "why_not": note.why_not}


def _side(spec: TensorSpec) -> Record:
    nbytes, values = spec.nbytes, math.prod(spec.shape) * ITEMSIZE[spec.dtype]
    tiling = Tiling.of(spec) if spec.tiled else None
    gaps = sum(_count(tiling, tiles) * tiles.gap_bytes for tiles in tiling.classes) if tiling else 0
    return {
        "shape": spec.shape,
        "dtype": spec.dtype,
        "layout": type(spec.layout).__name__.lower() if spec.layout else "contiguous",
        "channels": spec.layout.channels if isinstance(spec.layout, MlaTiled) else None,
        "byte_strides": None if tiling else dense_strides(spec),
        "bytes": nbytes,
        "value_bytes": values,
        "padding_bytes": nbytes - values - gaps if tiling else 0,
        "gap_bytes": gaps,
        "hole_bytes": 0 if tiling else nbytes - values,
        "overhead": (nbytes - values) / values if values else 0.0,
        "tiles": _tiles(tiling) if tiling else None,
    }


def _count(tiling: Tiling, tiles: TileClass) -> int:
    return tiling.slices * math.prod(tiles.counts)


def _tiles(tiling: Tiling) -> Record:
    classes = [
        {
            "boundary": [name for name, first in zip("DHWC", tiles.first, strict=True) if first],
            "count": _count(tiling, tiles),
            "shape": tiles.extents,
            "offset": tiles.offset,
            "bytes": tiles.payload_bytes + tiles.gap_bytes,
            "padding_bytes": tiles.pixels * (tiles.stored_channels - tiles.extents[C]) * tiling.itemsize,
            "gap_bytes": tiles.gap_bytes,
        }
        for tiles in tiling.classes
    ]
    return {
        "axes": tiling.axes,
        "shape": tiling.tile,
        "grid": tiling.grid,
        "slices": tiling.slices,
        "slice_bytes": tiling.slice_bytes,
        "count": tiling.tile_count,
        "classes": classes,
    }


def _stage(stage: StageRecord) -> Record:
    """Sizes and offsets are of one sample, as in the pack's own record."""
    inputs = [
        _tensor(stage.inputs[step.input])
        | {"kernel": step.kernel, "buffer": step.output, "offset": step.output_offset}
        | {"skipped_bytes": step.input_offset}
        for step in sorted(stage.steps, key=lambda step: step.input)
    ]
    heads = [
        _tensor(head.tensor)
        | {"kernel": head.kernel, "raw_kernel": head.raw_kernel}
        | {key: getattr(stage.pieces[head.piece], key) for key in ("buffer", "offset", "bytes")}
        | {"skipped_bytes": head.offset}
        for head in stage.outputs
    ]
    return {
        "name": stage.name,
        "batch": stage.batch,
        "mla_input_bytes": stage.mla_inputs,
        "mla_output_bytes": stage.mla_outputs,
        "inputs": inputs,
        "heads": heads,
    }


def _detector(detector: Detector, stage: StageRecord) -> Record:
    heads = []
    for number, level in enumerate(detector.levels):
        for role, index in level.heads.items():
            tensor = stage.outputs[index].tensor
            heads.append(_tensor(tensor) | {"index": index, "role": role, "level": number})
            if role == "scores":
                greatest = detector.greatest_score(level, stage.outputs)
                heads[-1] |= {"activation": detector.activation, "greatest_score": greatest}
            elif role == "objectness" or (role == "boxes" and detector.family.squashed):
                heads[-1]["activation"] = detector.box_activation if role == "boxes" else detector.activation
    if (masks := detector.prototypes) is not None:
        heads.append(
            _tensor(stage.outputs[masks].tensor) | {"index": masks, "role": "prototypes", "level": None}
        )
    return {
        "family": detector.family.name,
        "summary": describe.detector(detector),
        "iou": detector.iou,
        "strides": [level.strides[0] for level in detector.levels] if detector.family.has_strides else None,
        **{key: getattr(detector, key) for key in ("size", "classes", "anchors", "keypoints", "mask_shape")},
        **{key: getattr(detector, key) for key in ("bins", "is_oriented", "names")},
        "heads": heads,
    }


def _tensor(tensor: TensorRecord) -> Record:
    fields = {key: getattr(tensor, key) for key in ("name", "shape", "dtype", "mla_dtype", "plugin")}
    return fields | {"range": tensor.range if all(map(math.isfinite, tensor.range)) else None}
