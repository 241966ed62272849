"""The checks in the emitted C entry, seen from C."""

import pytest

import tessgen as tg
from support.commands import run
from support.requests import bundle_of, plan_of, quanttess
from support.tools import CPU_TARGETS, need_target
from tessgen.tools.verify.runner import build_program
from tessrun import cpu
from tessrun.status import Status

TILES = tg.MlaTiled((2, 20))
PLANS = {
    "quantize": quanttess((2, 20), TILES),
    "half": quanttess((2, 20), TILES, "float16", tg.QuantTess(0.1)),
    "native_bf16": quanttess((2, 20), TILES, "bfloat16", tg.QuantTess(1.0)),
    "dequant": plan_of(tg.Dequant(0.1), (2, 20), "int8", "float32"),
    "tiny_dequant": plan_of(tg.Dequant(1e-40), (2, 20), "int8", "float32"),
    "cast": plan_of(tg.Cast(), (2, 20), "float32", "bfloat16"),
    "detess": plan_of(tg.Detess(), (2, 20), "int8", "int8", TILES),
    "empty": quanttess((0, 20), TILES),
}

MAIN = r"""
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
%s
#ifdef __aarch64__
static uint64_t get(void) { uint64_t r; __asm__ volatile("mrs %%0, fpcr" : "=r"(r)); return r; }
static void set(uint64_t r) { __asm__ volatile("msr fpcr, %%0" : : "r"(r)); }
#else
static uint64_t get(void) { uint32_t r; __asm__ volatile("stmxcsr %%0" : "=m"(r)); return r & ~0x3Fu; }
static void set(uint64_t v) { uint32_t r = (uint32_t)v; __asm__ volatile("ldmxcsr %%0" : : "m"(r)); }
#endif
alignas(64) static uint8_t in[1024], before[1024];
static uint8_t *const out = in + 512, *const top = (uint8_t *)(UINTPTR_MAX - 15);

/* Prints the status, whether memory changed, and whether the control register did. */
#define TRY(flip, call) do { \
    memset(in, 0xFF, sizeof in); memset(out, 0x3C, 512); memcpy(before, in, sizeof in); \
    const uint64_t usual = get(); set(usual ^ (flip)); \
    const uint64_t state = get(); const int status = (call), moved = get() != state; set(usual); \
    printf("%%d %%d %%d\n", status, memcmp(before, in, sizeof in) != 0, moved); \
} while (0)

int main(void) { (void)top; %s return 0; }
"""


def assert_statuses(target, folder, cases):
    """Each case is (bits to flip in the control register, a C call, its status)."""
    need_target(target)
    bundle = bundle_of("t", PLANS, target)
    main = MAIN % (bundle.declarations, "".join(f"TRY({flip}, t_{call});\n" for flip, call, _ in cases))
    lines = run(*build_program(bundle, main, folder)).stdout.splitlines()
    for (flip, call, status), line in zip(cases, lines, strict=True):
        writes = status == Status.OK and "empty" not in call and "_check" not in call
        assert line == f"{status.value} {writes:d} 0", f"{call} with {flip:#x} flipped"


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_buffer_checks(target, tmp_path):
    cases = {
        "quantize(in, 160, out, 48)": Status.OK,
        "quantize(in + 4, 500, out + 16, 100)": Status.OK,
        "quantize(out - 160, 160, out, 48)": Status.OK,  # adjacent
        "quantize(out + 48, 160, out, 48)": Status.OK,
        "quantize_check(in, 160, out, 48)": Status.OK,
        "quantize(NULL, 160, out, 48)": Status.NULL_POINTER,
        "quantize(in, 160, NULL, 48)": Status.NULL_POINTER,
        "quantize(in, 159, out, 48)": Status.TOO_SMALL,
        "quantize(in, 160, out, 47)": Status.TOO_SMALL,
        "quantize(in + 2, 160, out, 48)": Status.MISALIGNED,
        "quantize(in, 160, out + 8, 48)": Status.MISALIGNED,
        "quantize(out - 156, 160, out, 48)": Status.OVERLAP,
        "quantize(out + 44, 160, out, 48)": Status.OVERLAP,
        "quantize(top, 160, out, 48)": Status.ADDRESS_WRAP,
        "quantize(in, 160, top, 48)": Status.ADDRESS_WRAP,
        "quantize_part(in, 160, out, 48, 2, 2)": Status.BAD_ARGUMENT,
        "quantize_part(in, 160, out, 48, 0, 0)": Status.BAD_ARGUMENT,
        "half(in + 2, 80, out, 48)": Status.OK,
        "half(in + 1, 80, out, 48)": Status.MISALIGNED,
        "dequant(in + 1, 40, out + 2, 160)": Status.MISALIGNED,
        "detess(in + 1, 48, out + 3, 40)": Status.OK,
        "detess(out, 48, out, 40)": Status.OVERLAP,
        "empty(NULL, 0, NULL, 0)": Status.OK,
    }
    assert_statuses(target, tmp_path, [(0, call, status) for call, status in cases.items()])


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_floating_point_state(target, tmp_path):
    if target == "a65" or (target == "portable" and cpu.machine() == "aarch64"):
        # Trap bits need not be writable, so the next test hands them to the predicate.
        rounding, flush, traps, half = (1 << 22, 2 << 22, 3 << 22), (1 << 24,), (), (1 << 19, 1 << 26)
    else:
        rounding, flush, half = (1 << 13, 2 << 13, 3 << 13), (1 << 15, 1 << 6), ()
        traps = tuple(1 << bit for bit in range(7, 13))
    arithmetic = {"quantize", "half", "native_bf16", "dequant", "tiny_dequant"}
    states = [
        (rounding, Status.FLOAT_ROUNDING, arithmetic),
        (traps, Status.FLOAT_TRAPS, arithmetic),
        (flush, Status.FLOAT_FLUSH, arithmetic - {"dequant"}),
        (half, Status.HALF_FORMAT, {"half", "native_bf16"} if target == "a65" else {"half"}),
    ]
    cases = [
        (flip, f"{name}(in, 512, out, 512)", status if name in refusing else Status.OK)
        for flips, status, refusing in states
        for flip in flips
        for name in PLANS
    ]
    assert_statuses(target, tmp_path, cases)


def test_arm_trap_enables_are_refused(tmp_path):
    need_target("a65")
    bundle = bundle_of("t", {"unused": PLANS["cast"]}, "a65")
    bits = (8, 9, 10, 11, 12, 15, 25)  # six traps; and default NaN, which changes no result
    prints = "".join(f'printf("%d ", control_status(1u << {bit}));' for bit in bits)
    main = f"{tg.emit(PLANS['quantize'], 'a65')}\n#include <stdio.h>\nint main(void) {{ {prints} }}"
    assert run(*build_program(bundle, main, tmp_path)).stdout.split() == [f"{Status.FLOAT_TRAPS:d}"] * 6 + [
        "0"
    ]
