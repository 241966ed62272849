"""Candidates, gather and argmax straight from a head's bytes, against NumPy on the decoded tensor."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.exactness import QUICK, compiled
from support.requests import bundle_of, plan_of, random_heads
from support.tools import CPU_TARGETS, need_target
from tessgen.reading import project
from tessgen.tools.verify import Verifier
from tessgen.tools.verify.head import try_selections
from tessgen.tools.verify.runner import Runner
from tessgen.tools.verify.trials import Kernels, try_samples


@pytest.mark.slow
@pytest.mark.parametrize("target", CPU_TARGETS)
def test_heads_in_any_layout(target):
    plans = [
        *random_heads(12),
        plan_of(tg.SelectDequant(0.074, -66), (1, 6, 7, 80), "int8", "float32", tg.MlaCBlocked((4, 3, 80))),
        plan_of(tg.SelectDequant(1, 2**31 - 1), (5, 288), "int8", "float32"),  # many codes decode alike
        plan_of(tg.SelectDequant(3e38), (3, 2 * 18 * 71), "int8", "float32", tg.MlaTiled((2, 1001))),
        plan_of(tg.SelectCast(), (3, 2 * 18 * 71), "bfloat16", "float32", tg.MlaCBlocked((2, 1001))),
    ]
    with compiled(plans, target) as runner:
        for index, plan in enumerate(plans):
            try_selections(runner, f"k{index}", plan)


@pytest.fixture(scope="module")
def kernel():
    return tg.prepare(plan_of(tg.SelectDequant(0.5), (2, 2, 4), "int8", "float32"))


CODES = np.array([[[0, 9, 9, 1], [2, 2, 2, 2]], [[-5, 0, 1, 8], [1, 1, 1, 1]]], np.int8)


def test_literal_results(kernel):
    assert [array.tolist() for array in kernel.candidates(CODES, 1)] == [[0, 2], [1, 3], [4.5, 4]]
    assert kernel.gather(CODES, [2, 1]).tolist() == [[-2.5, 0, 0.5, 4], [1, 1, 1, 1]]
    assert kernel.gather(CODES, []).shape == (0, 4)
    assert kernel.argmax(CODES).tolist() == [[1, 0], [3, 0]]
    out = np.empty((2, 2, 2), np.int32)
    assert kernel.argmax(CODES, 2, out) is out
    assert out.tolist() == [[[1, 0], [0, 0]], [[1, 1], [0, 0]]]


def test_too_many_candidates_are_reported(kernel):
    with pytest.raises(tg.CapacityError, match="4 positions exceed 0; the capacity is 3") as caught:
        kernel.candidates(CODES, 0, capacity=3)
    assert (caught.value.found, caught.value.candidates.positions.tolist()) == (4, [0, 1, 2])
    assert not kernel.candidates(CODES, 9, capacity=0)
    assert kernel.candidates(CODES, 4)


def test_refusals(kernel):
    for call, message in [
        (lambda: kernel.gather(CODES, [0, 4]), "position 4 is out of range"),
        (lambda: kernel.gather(CODES, [-1]), "position -1"),
        (lambda: kernel.gather(CODES, np.array([2**63], np.uint64)), "out of range"),
        (lambda: kernel.gather(CODES, [0.5]), "list of integers"),
        (lambda: kernel.gather(CODES, [True]), "list of integers"),
        (lambda: kernel.argmax(CODES, 3), "must divide the 4 channels"),
        (lambda: kernel.argmax(CODES, 0), "group is 0"),
        (lambda: kernel.argmax(CODES, out=np.empty((2, 2), np.int64)), "int32"),
        (lambda: kernel.argmax(bytes(15)), "holds 15 bytes"),
        (lambda: kernel.candidates(CODES, "1"), "threshold"),
        (lambda: kernel.candidates(CODES, 1, -1), "capacity"),
    ]:
        with pytest.raises(tg.BindingError, match=message):
            call()
    with pytest.raises(tg.AdmissionError, match=r"SelectCast.*CPU target"):
        tg.prepare(plan_of(tg.SelectCast(), (4,), "bfloat16", "float32"), "ev74")


def test_argmax_allocates_only_its_result():
    codes = np.zeros((2000, 288), np.int8)
    kernel = tg.prepare(plan_of(tg.SelectDequant(1), codes.shape, "int8", "float32"))
    kernel.argmax(codes)  # the first call also parses a C type
    tracemalloc.start()
    result = kernel.argmax(codes, 18)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.nbytes <= peak < result.nbytes + 5000


@pytest.mark.slow
def test_the_heads_of_a_pack(tmp_path):
    pack = tg.load_pack(manifests.written(tmp_path, manifests.assorted()))
    buffers = [np.random.default_rng(0).integers(0, 256, size, np.uint8) for size in pack.mla_output_bytes]
    for head, decoded in list(zip(pack.outputs, pack.post(*buffers), strict=True))[:3]:
        rows = decoded.reshape(-1, decoded.shape[-1])
        (kept,) = np.nonzero(rows.max(axis=1) > 3)
        assert kept.size
        assert head.candidates(*buffers, threshold=3).positions.tolist() == kept.tolist()
        assert head.gather(*buffers, positions=kept).tobytes() == rows[kept].tobytes()
        assert head.argmax(*buffers).tolist() == decoded.argmax(axis=-1).tolist()
    with pytest.raises(tg.BindingError, match="not decoded to FP32"):
        pack.head(4).argmax(*buffers)
    on_device = tg.load_pack(manifests.written(tmp_path, manifests.detector()), "ev74")
    with pytest.raises(tg.BindingError, match="the EV74 does not select"):
        on_device.head(0).candidates(bytes(1440), threshold=0)


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_emit_gives_one_source_with_every_entry(target):
    need_target(target)
    plans = {
        "kernel": plan_of(tg.SelectCast(), (1, 6, 7, 21), "bfloat16", "float32", tg.MlaCBlocked((4, 3, 21))),
    }
    bundle = bundle_of("tessgen", plans, target)
    with Runner(replace(bundle, files={"src/all.c": tg.emit(plans["kernel"], target)}), QUICK) as runner:
        try_selections(runner, "kernel", plans["kernel"])
        try_samples(Kernels(runner.run, runner.where), "kernel", plans["kernel"])


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_heads_that_share_a_reader_keep_their_own_numbers(target, tmp_path):
    """A shortcut that holds for one head's numbers is not used for another's."""
    need_target(target)
    b = manifests.Builder()
    raw = [b.edge(f"mla_{index}", (1, 5, 40), "int8") for index in range(3)]
    b.mla([b.quantize(b.input("image", (1, 16)))], raw)
    numbers = zip(raw, (2.0, 0.3, 1e-30), (-5, 300, -(2**31)), strict=True)
    heads = [b.dequantize(head, scale, zero, f"h{at}") for at, (head, scale, zero) in enumerate(numbers)]
    with Verifier(project.read(manifests.written(tmp_path, b.finish(*heads))), target) as verifier:
        assert all("selections" in verifier.trials[f"h{at}"]() for at in range(3))


ALTERNATE_MAXIMA = """#include <arm_neon.h>
#define vmaxq_f32(a, b) vbslq_f32(vcgtq_f32(a, b), a, b)
static inline float larger(float a, float b) { return a > b ? a : b; }
#define vmaxvq_f32(x) larger(larger((x)[0], (x)[1]), larger((x)[2], (x)[3]))
"""


def test_argmax_finds_nans_where_a_maximum_drops_them():
    """Under FPCR.AH a maximum with a NaN is its second operand. qemu lacks it, so macros stand in."""
    need_target("a65")
    plan = plan_of(tg.SelectCast(), (300, 20), "bfloat16", "float32")
    bundle = bundle_of("t", {"k": plan}, "a65")
    files = {
        path: text.replace("#include <arm_neon.h>\n", ALTERNATE_MAXIMA) for path, text in bundle.files.items()
    }
    assert files != bundle.files
    with Runner(replace(bundle, files=files), QUICK) as runner:
        try_selections(runner, "k", plan)
