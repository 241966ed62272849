"""A model pack's `pre` and `post`: tables of steps that call its kernels."""

from dataclasses import replace

from tessgen.emitting.bundle import Bundle
from tessgen.emitting.c_format import folded
from tessgen.emitting.entries import PACK
from tessgen.emitting.environment import render
from tessrun.contents.packs import PackRecord, pack_record
from tessrun.status import Status


def generate(bundle: Bundle, pack: PackRecord) -> Bundle:
    """Add a pack's C entries and its record to the bundle of its kernels."""
    name, several = bundle.name, len(pack.stages) > 1
    symbols = [f"{name}_stage{index}" if several else name for index in range(len(pack.stages))]
    stages = [
        stage._replace(entries=f"{symbol}_") for stage, symbol in zip(pack.stages, symbols, strict=True)
    ]
    source = render(
        "cpu/kernels/pack/kernel.c.j2",
        name=name,
        target_name=bundle.platform.name,
        stages=dict(zip(symbols, stages, strict=True)),
        symbols={kernel: record["entry"] for kernel, record in bundle.contents["kernels"].items()},
        has_fills=any(stage.fills for stage in stages),
        has_padded=any(stage.post.padded_steps for stage in stages),
        entries=PACK,
        statuses=Status,
    )
    declarations = [struct.definition(name) for struct in PACK.structs]
    declarations += [f"{entry.signature(symbol, name)};" for symbol in symbols for entry in PACK.entries]
    return replace(
        bundle,
        files=bundle.files | {"src/pack-boundary.c": folded(source)},
        declarations=bundle.declarations + "\n".join(declarations) + "\n",
        contents=bundle.contents | {"pack": pack_record(pack._replace(stages=stages))},
    )
