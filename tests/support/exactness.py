"""Compare kernels with the reference: whole buffers, prefilled, between guard pages."""

import numpy as np

from support.requests import bundle_of
from support.tools import need_target
from tessgen import reference
from tessgen.planning import describe
from tessgen.tools.verify import samples
from tessgen.tools.verify.runner import KernelFaultError, Runner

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
    return Runner(bundle_of("test", {f"k{i}": plan for i, plan in enumerate(plans)}, target), flags, compiler)


def sources_for(plan, given, rng):
    """A given input twice, a given pair, or else random ones with no NaN, with many and perhaps with one."""
    if given is not None:
        return [source.view(np.uint8) for source in (given if isinstance(given, tuple) else (given, given))]
    counts = (0, None, 1) if plan.input.nbytes > 1 << 14 else (0, None)
    return [samples.random_input(plan, rng, specials) for specials in counts]


def assert_exact(plans, target, flags=QUICK, compiler=None, inputs=None):
    """Run each plan against both guard pages, on `inputs` or on hard and random values."""
    rng = np.random.default_rng(7)
    with compiled(plans, target, flags, compiler) as runner:
        for index, plan in enumerate(plans):
            what = f"{describe.request(plan)}, {describe.numbers(plan)}"
            for turn, source in enumerate(sources_for(plan, inputs[index] if inputs else None, rng)):
                prefill = samples.prefill(plan, rng)
                try:
                    actual = runner.run(f"k{index}", source, prefill, turn % 2 == 0)
                except KernelFaultError as fault:
                    raise AssertionError(f"{what}: {fault}") from None
                assert_same_bytes(actual, expected_bytes(plan, source, prefill), what)
