"""Gather the facts about plans and packs as plain data. Programs read it, so keys are only ever added."""

import dataclasses
import math

from tessrun.dtypes import ITEMSIZE
from tessrun.errors import located
from tessrun.records import Record
from tessrun.specs import MlaTiled, TensorSpec, dense_strides
from tessrun.tiling import C, TileClass, Tiling

from .. import describe
from ..plan import Plan
from ..project import Project
from . import choices

VERSION = 1


def of_project(project: Project, kernel: str | None, target: str) -> Record:
    """One kernel of a project, or all of them for None. `target` is already resolved."""
    kernels = {}
    for name, plan in project.only(kernel).items():
        with located(name):
            kernels[name] = of_plan(plan, target)
    pack = project.pack and {
        "fingerprint": project.pack["fingerprint"],
        "stages": [_stage(stage) for stage in project.pack["stages"]],
    }
    return {"version": VERSION, "name": project.name, "target": target, "kernels": kernels, "pack": pack}


def of_plan(plan: Plan, target: str) -> Record:
    """One kernel. `target` is already resolved."""
    return {
        "op": type(plan.op).__name__.lower(),
        "summary": describe.request(plan),
        "parameters": dataclasses.asdict(plan.op),
        "origin": plan.origin,
        "input": _side(plan.input),
        "output": _side(plan.output),
    } | choices.of_plan(plan, target)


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


def _stage(stage: Record) -> Record:
    """Sizes and offsets are of one sample, as in the pack's own record."""
    inputs = [
        _tensor(stage["inputs"][step["input"]])
        | {"kernel": step["kernel"], "buffer": step["buffer"], "offset": step["offset"]}
        | {"skipped_bytes": step["input_offset"]}
        for step in stage["steps"]
    ]
    heads = []
    for head in stage["outputs"]:
        piece = stage["pieces"][head["piece"]]
        kernels = {key: head[key] for key in ("kernel", "raw_kernel")}
        place = {key: piece[key] for key in ("buffer", "offset", "bytes")}
        heads.append(_tensor(head) | kernels | place | {"skipped_bytes": head["offset"]})
    order = [tensor["name"] for tensor in stage["inputs"]]
    return {
        "name": stage["name"],
        "batch": stage["batch"],
        "mla_input_bytes": stage["mla_inputs"],
        "mla_output_bytes": stage["mla_outputs"],
        "inputs": sorted(inputs, key=lambda tensor: order.index(tensor["name"])),
        "heads": heads,
    }


def _tensor(tensor: Record) -> Record:
    return {key: tensor[key] for key in ("name", "shape", "dtype", "mla_dtype", "plugin")}
