"""`tessgen verify` works on a large tensor in parts: it takes little memory, and misses nothing."""

import numpy as np
import pytest

import tessgen as tg
from support.memory import MIB, at_most
from support.requests import quanttess, random_plan
from tessgen import reference
from tessgen.planning.operations import PUBLIC
from tessgen.reading import project
from tessgen.tools.verify import Verifier, samples, trials

QUANTIZE, DEQUANTIZE = "multiplier = 40\nzero_point = -3", "scale = 0.5\nzero_point = -3"
CASES = {
    "tensor": ("quanttess", QUANTIZE, "float16", "int8", (512, 512, 16)),
    "words": ("detesscast", "", "bfloat16", "float32", (512, 512, 16)),
    "frame": ("pixelquant", f"{QUANTIZE}\npixels = {{}}", "uint8", "int8", (1024, 1024, 3)),
    "head": ("selectdequant", DEQUANTIZE, "int8", "float32", (512, 512, 16)),
    "two channels": ("selectcast", "", "bfloat16", "float32", (1024, 1024, 2)),
    "one channel": ("selectdequant", DEQUANTIZE, "int8", "float32", (2048, 1024, 1)),
    "one position": ("selectdequant", DEQUANTIZE, "int8", "float32", (1, 1, 1 << 22)),
}


@pytest.mark.parametrize(
    "case", [case if case == "tensor" else pytest.param(case, marks=pytest.mark.slow) for case in CASES]
)
def test_verify_takes_a_small_multiple_of_a_kernels_buffers(case, tmp_path):
    """Each has one tile, which is the reference's worst case."""
    op, parameters, source, result, shape = CASES[case]
    tiles = f', layout = "mlatiled", tile_shape = {list(shape)}'
    sides = ("", tiles) if "quant" in op and "dequant" not in op else (tiles, "")
    (tmp_path / "k.toml").write_text(
        f'[kernels.k]\nop = "{op}"\n{parameters}\nshape = {list(shape)}\n'
        f'input = {{ dtype = "{source}"{sides[0]} }}\noutput = {{ dtype = "{result}"{sides[1]} }}'
    )
    request = (read := project.read(tmp_path / "k.toml")).requests["k"]
    buffers = request.plan.input.nbytes + request.plan.output.nbytes
    # The arrays that candidates are written to are allocated twice, though one copy is never touched.
    candidates = 32 * shape[0] * shape[1] if request.kind == "head" else 0
    with Verifier(read, "portable") as verifier, at_most(3 * buffers + candidates + 4 * MIB):
        verifier.trials["k"]()


@pytest.mark.parametrize("operation", PUBLIC)
def test_the_reference_gives_the_same_in_parts_and_in_place(operation, monkeypatch):
    rng = np.random.default_rng(0)
    for plan in (random_plan(operation, seed) for seed in range(4)):
        source, before = samples.random_input(plan, rng), samples.prefill(plan, rng)
        shared = np.concatenate([source, before])
        whole = shared[: before.size].copy()
        reference.run(plan, source, whole)
        with monkeypatch.context() as patch:
            patch.setattr(reference.tensors, "_PART", 37)
            reference.run(plan, shared, shared)
        assert np.array_equal(shared[: before.size], whole)


def test_every_part_of_an_input_has_hard_values_and_no_special_one_too_many():
    plan = quanttess((3 * samples.PART + 500,), tg.MlaTiled((64,)))
    bits = samples.random_input(plan, np.random.default_rng(0), specials=1).view(np.uint32)
    assert all(np.isin(part, samples.hard_values(plan)).mean() > 0.7 for part in samples.parts(bits))
    assert np.count_nonzero(samples.without_specials(plan, bits) != bits) == 1


def test_a_large_mismatch_is_counted_whole_in_little_memory():
    plan = quanttess((4 * MIB,), tg.MlaTiled((MIB,)))
    source, expected, actual = np.zeros(16 * MIB, np.uint8), *np.zeros((2, 4 * MIB), np.uint8)
    actual[MIB + 5 :] = 1
    words = rf"{3 * MIB - 5} wrong bytes, the first at byte offset {MIB + 5}, in element \({MIB + 5},\)"
    with at_most(16 * MIB), pytest.raises(trials.MismatchError, match=words):
        trials.compare(plan, source, actual, expected)
