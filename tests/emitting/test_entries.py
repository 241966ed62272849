"""The table of entries is what libraries export, and what kernels' names keep clear of."""

import pytest

import tessgen as tg
from support import manifests
from support.commands import run
from support.requests import bundle_of, plan_of
from support.tools import need_program
from tessgen import pipeline
from tessgen.building import loading, toolchain
from tessgen.cpu.kernels import KINDS
from tessgen.emitting.entries import HEAD, HEAD_SELECTION, MAPS, PACK, SCENE, SELECTION, TENSOR
from tessgen.reading import project

SHAPE = (1, 2, 2, 3)
PLANS = {
    "tensor": plan_of(tg.Quant(2), SHAPE, "float32", "int8"),
    "frame": plan_of(tg.PixelQuant(255, -128), SHAPE, "uint8", "int8"),
    "head": plan_of(tg.SelectDequant(0.5), SHAPE, "int8", "float32"),
}
FAMILIES = {
    "tensor": (TENSOR,),
    "frame": (TENSOR, SCENE),
    "head": (TENSOR, SELECTION),
}


def symbols(prefix, *families):
    return {prefix + entry.suffix for family in families for entry in family.entries}


def symbols_without_pixels(prefix):
    return {name for name in symbols(prefix, PACK) if not name.startswith(f"{prefix}_pre_scenes")}


def symbols_of_kernels(name, pack):
    """A pack's heads share their other entries."""
    found = symbols(f"{name}_head", HEAD, HEAD_SELECTION)
    if any(head.grid for stage in pack.pack.stages for head in stage.outputs):
        found |= symbols(f"{name}_head", MAPS)
    for kernel, request in pack.requests.items():
        own = f"untile_{kernel.removesuffix('_raw')}" if kernel in pack.pack.raw_kernels else kernel
        found |= symbols(f"{name}_{own}", TENSOR, *[SCENE] * (request.kind == "frame"))
    return found


def exported(bundle, folder):
    """What the compiled library defines for others, but for the linker's own marks."""
    nm, library = need_program("nm"), folder / "library.so"
    library.write_bytes(loading.link_library(toolchain.find(), loading.Code(bundle.files, "", ["-O0"])))
    names = {line.split()[-1] for line in run(nm, "-D", "--defined-only", library).stdout.splitlines()}
    return {name for name in names if not name.startswith("_")}


def test_each_kind_of_kernel_exports_its_families(tmp_path):
    assert PLANS.keys() == KINDS.keys()
    bundle = bundle_of("net", PLANS, "portable")
    expected = set().union(*(symbols(f"net_{kind}", *families) for kind, families in FAMILIES.items()))
    assert exported(bundle, tmp_path) == expected


def with_heads(folder, *names):
    b = manifests.Builder()
    raw = [b.edge(f"mla_{index}", (1, 16), "int8") for index in range(len(names))]
    b.mla([b.quantize(b.input("image", (1, 16)))], raw)
    heads = [b.dequantize(head, name=name) for head, name in zip(raw, names, strict=True)]
    return project.read(manifests.written(folder, b.finish(*heads)), "net")


def test_a_pack_exports_pre_and_post_too(tmp_path):
    pack = with_heads(tmp_path, "x", "x_part")
    assert {"x", "x_part_2"} < pack.requests.keys()
    expected = symbols_of_kernels("net", pack) | symbols_without_pixels("net")
    assert exported(pipeline.generate(pack, "portable"), tmp_path) == expected


def test_a_pack_with_pixels_exports_every_entry(tmp_path):
    options = project.Options(pixels=tg.Pixels())
    pack = project.read(manifests.written(tmp_path, manifests.detector()), "net", options)
    expected = symbols_of_kernels("net", pack) | symbols("net", PACK)
    assert exported(pipeline.generate(pack, "portable"), tmp_path) == expected


def test_each_stage_of_a_pack_exports_its_own(tmp_path):
    pack = project.read(manifests.written(tmp_path, manifests.staged()), "net")
    stages = [symbols_without_pixels(prefix) for prefix in ("net", "net_stage0", "net_stage1", "net_stage2")]
    expected = symbols_of_kernels("net", pack).union(*stages)
    assert exported(pipeline.generate(pack, "portable"), tmp_path) == expected


ENDINGS = [suffix for family in (TENSOR, SCENE) for suffix in family.suffixes if suffix]


@pytest.mark.parametrize("ending", [*ENDINGS, "_PART", "_raw", "_raw_part"])
def test_a_node_named_like_the_entry_of_another_gets_a_number(ending, tmp_path):
    for first, second in (("x", f"x{ending}"), (f"x{ending}", "x")):
        (stage,) = with_heads(tmp_path, first, second).pack.stages
        assert [step.kernel for step in stage.post.steps] == [first, f"{second}_2"]


@pytest.mark.parametrize("name", [suffix[1:] for suffix in PACK.suffixes])
def test_a_node_named_like_an_entry_of_the_pack_is_renamed(name, tmp_path):
    (stage,) = with_heads(tmp_path, name).pack.stages
    assert [step.kernel for step in stage.post.steps] == [f"output_{name}_0"]


def test_a_head_may_have_the_name_of_anything_in_its_package(tmp_path):
    names = ["head", "calls", "select", "detect", "query", "heads", "head_raw", "untile_x", "x", "x_select"]
    pack = pipeline.load(with_heads(tmp_path, *names), "portable").pack
    for name in names:
        head = pack.head(name)
        assert head.top_k(bytes(range(16)), k=2).channels.tolist() == [[15, 14]]
        assert head.raw(bytes(range(16))).tolist() == [list(range(16))]


def test_scenes_give_way_to_a_kernel_that_has_the_name_of_one():
    bundle = bundle_of("net", {"a": PLANS["frame"], "a_fit": PLANS["tensor"]}, "portable")
    assert "int net_a_frames_fit(" in bundle.declarations
    assert "int net_a_fit(const void *input" in bundle.declarations
