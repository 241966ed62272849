"""Compare kernels with the reference: whole buffers, prefilled, between guard pages."""

import numpy as np

from support.tools import need_target
from tessgen import describe, reference
from tessgen.generate import generate
from tessgen.verifying import samples
from tessgen.verifying.runner import KernelFaultError, Runner

# Most of a test's time is the compiler's, and these tests are about addresses and bits, not optimization.
QUICK = ("-std=c11", "-O1", "-Wall", "-Wextra", "-Werror")


def expected_bytes(plan, source, prefill):
    expected = prefill.copy()
    reference.run(plan, source, expected)
    return expected


def assert_same_bytes(actual, expected, what):
    assert actual.shape == expected.shape, what
    wrong = np.flatnonzero(actual != expected)
    assert not wrong.size, f"{what}: {wrong.size} wrong bytes, the first at {wrong[0]}"


def compiled(plans, target, flags=QUICK, compiler=None):
    """A runner whose kernels are named k0, k1 and so on."""
    need_target(target)
    return Runner(generate("test", {f"k{i}": plan for i, plan in enumerate(plans)}, target), flags, compiler)


def assert_exact(plans, target, flags=QUICK, compiler=None, inputs=None):
    """Run each plan against both guard pages, on `inputs` or on hard and random values."""
    rng = np.random.default_rng(7)
    with compiled(plans, target, flags, compiler) as runner:
        for index, plan in enumerate(plans):
            what = f"{describe.request(plan)}, {describe.numbers(plan)}"
            trials = [(True, 0), (False, None)] + [(True, 1)] * (plan.input.nbytes > 1 << 14 and not inputs)
            for at_end, wild in trials:
                source = inputs[index].view(np.uint8) if inputs else samples.random_input(plan, rng, wild)
                prefill = samples.prefill(plan, rng)
                try:
                    actual = runner.run(f"k{index}", source, prefill, at_end)
                except KernelFaultError as fault:
                    raise AssertionError(f"{what}: {fault}") from None
                assert_same_bytes(actual, expected_bytes(plan, source, prefill), what)
