"""A model pack's `pre` and `post`: tables of steps that call its kernels."""

from dataclasses import replace

from tessgen.emitting.bundle import Bundle
from tessgen.emitting.c_format import folded
from tessgen.emitting.entries import PACK, SCENE, SCENE_STRUCTS, Family
from tessgen.emitting.environment import render
from tessrun.contents import Record
from tessrun.contents.kernels import has_format
from tessrun.contents.packs import Call, PackRecord, StageRecord, Step, pack_record
from tessrun.status import Status


def generate(bundle: Bundle, pack: PackRecord) -> Bundle:
    """Add a pack's C entries and its record to the bundle of its kernels."""
    name, kernels, several = bundle.name, bundle.contents["kernels"], len(pack.stages) > 1
    symbols = [f"{name}_stage{index}" if several else name for index in range(len(pack.stages))]
    stages = {
        symbol: stage._replace(entries=f"{symbol}_", workspace_bytes=_workspace_bytes(stage, kernels))
        for stage, symbol in zip(pack.stages, symbols, strict=True)
    }
    # The pack's own are the first stage's `pre` and the last one's `post`.
    families = {name: _entries(pack.stages[0], kernels)}
    families |= {symbol: _entries(stage, kernels) for symbol, stage in stages.items()}
    source = render(
        "cpu/kernels/pack/kernel.c.j2",
        name=name,
        target_name=bundle.platform.name,
        stages=stages,
        kernels=kernels,
        symbols={kernel: record["entry"] for kernel, record in kernels.items()},
        images={symbol: _images(stage, kernels) for symbol, stage in stages.items()},
        besides_images={symbol: _besides_images(stage, kernels) for symbol, stage in stages.items()},
        has_fills=any(stage.fills for stage in pack.stages),
        has_padded=any(stage.post.padded_steps for stage in pack.stages),
        has_scenes=any(stage.workspace_bytes for stage in stages.values()),
        families=families,
        entries=PACK,
        scene=SCENE,
        scene_structs=SCENE_STRUCTS,
        statuses=Status,
    )
    declarations = [struct.definition(name) for struct in PACK.structs]
    declarations += [
        f"{entry.signature(symbol, name)};" for symbol in symbols for entry in families[symbol].entries
    ]
    return replace(
        bundle,
        files=bundle.files | {"src/pack-boundary.c": folded(source)},
        declarations=bundle.declarations + "\n".join(declarations) + "\n",
        contents=bundle.contents | {"pack": pack_record(pack._replace(stages=list(stages.values())))},
        pack_entries=families,
    )


def _images(stage: StageRecord, kernels: Record) -> list[Step]:
    return [step for step in stage.steps if "scene" in kernels[step.kernel]]


def _workspace_bytes(stage: StageRecord, kernels: Record) -> int | None:
    sizes: list[int] = [kernels[step.kernel]["scene"]["workspace_bytes"] for step in _images(stage, kernels)]
    return max(sizes, default=None)


def _besides_images(stage: StageRecord, kernels: Record) -> Call:
    """What is left of `pre` where the images come as scenes."""
    images = _images(stage, kernels)
    inputs = {step.input for step in images}
    sizes = [0 if index in inputs else size for index, size in enumerate(stage.pre.input_bytes)]
    return stage.pre._replace(steps=[step for step in stage.steps if step not in images], input_bytes=sizes)


def _entries(stage: StageRecord, kernels: Record) -> Family:
    """Frames of a pixel format are no tensors, so they can only come as scenes."""
    images = _images(stage, kernels)
    absent = ["_pre"] if any(has_format(kernels[step.kernel]) for step in images) else []
    absent += [] if images else ["_pre_scenes"]
    kept = (
        each
        for each in PACK.entries
        if each.suffix.removesuffix("_check").removesuffix("_part") not in absent
    )
    return replace(PACK, entries=tuple(kept))
