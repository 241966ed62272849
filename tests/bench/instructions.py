"""Instructions that an A65 would execute for each row, counted under qemu. These are not times."""

import contextlib
import math
import os
import re
import tempfile
from pathlib import Path

import numpy as np

import tessgen as tg
from support.commands import run
from tessgen.tools.bench.timing import usual_input

MAIN = """
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    void *in = aligned_alloc(64, IN + 64), *out = aligned_alloc(64, OUT + 64);
    if (argc != 2 || fread(in, 1, IN, fopen("input", "rb")) != IN)
        return 1;
    SETUP
    for (int calls = atoi(argv[1]); calls > 0; --calls)
        if (CALL)
            return 2;
    return 0;
}
"""
XNNPACK = {
    ("float32", "int8"): ("f32_qs8", "1 / 255.12459f, -128, -128, 127"),
    ("int8", "float32"): ("qs8_f32", "0.074f, -66"),
}


def count(folder, plan, *program):
    """All instructions and vector instructions an element."""
    return count_call(folder, plan.input.nbytes, plan.output.nbytes, *program) / math.prod(plan.output.shape)


def count_call(folder, input_bytes, output_bytes, header, setup, call, flags):
    """The same for a whole call: a run of two calls, less a run of one."""
    root = os.environ["TESSGEN_ARM_ROOT"]
    sizes = f"#define IN {input_bytes}\n#define OUT {output_bytes}\n"
    (folder / "main.c").write_text(header + sizes + MAIN.replace("SETUP", setup).replace("CALL", call))
    run("aarch64-linux-gnu-gcc", "-mcpu=cortex-a65", "main.c", "-o", "main", *flags, cwd=folder)
    emulator = "qemu-aarch64", "-cpu", "cortex-a76", "-L", root, "-plugin", folder / "count.so"
    logs = [run(*emulator, "main", calls, cwd=folder).stderr for calls in (1, 2)]
    once, twice = (np.array(re.search(r"counted (\d+) (\d+)", log).groups(), int) for log in logs)
    return twice - once


def count_ours(folder, plan, target, level):
    # In a file of its own, or the compiler would see that nothing reads the output.
    (folder / "kernel.c").write_text(tg.emit(plan, target))
    header = "int tessgen_kernel(const void *, unsigned long, void *, unsigned long);\n"
    return count(folder, plan, header, "", "tessgen_kernel(in, IN, out, OUT)", [level, "kernel.c"])


def count_xnnpack(folder, plan):
    """Its conversion of as many contiguous elements, without the repacking that a tiled row would need."""
    if (plan.input.dtype, plan.output.dtype) not in XNNPACK:
        return None
    kind, numbers = XNNPACK[plan.input.dtype, plan.output.dtype]
    setup = (
        "xnn_operator_t op; if (xnn_initialize(NULL) "
        f"|| xnn_create_convert_nc_{kind}(1, 1, 1, {numbers}, 0, &op) "
        f"|| xnn_setup_convert_nc_{kind}(op, {math.prod(plan.output.shape)}, in, out, NULL)) return 3;"
    )
    root = os.environ["TESSGEN_ARM_ROOT"]
    libraries = f"{root}/usr/lib/aarch64-linux-gnu"
    flags = (
        "-O2",
        "-idirafter",
        f"{root}/usr/include",
        f"{libraries}/libXNNPACK.so",
        "-Wl,--allow-shlib-undefined",
    )
    return count(folder, plan, "#include <xnnpack.h>\n", setup, "xnn_run_operator(op, NULL)", flags)[0]


@contextlib.contextmanager
def with_plugin():
    """A folder that holds qemu's counting plugin."""
    with tempfile.TemporaryDirectory() as name:
        plugin = Path(__file__).with_name("count_plugin.c")
        run("cc", "-O2", "-shared", "-fPIC", plugin, "-o", "count.so", cwd=name)
        yield Path(name)


def table(rows):
    yield "| row | `a65` | of which vector | `portable` at `-O3` | XNNPACK's conversion alone |"
    yield "|---|--:|--:|--:|--:|"
    with with_plugin() as folder:
        for row in rows:
            plan = row.plan
            usual_input(plan).tofile(folder / "input")
            ours, vector = count_ours(folder, plan, "a65", "-O2")
            portable, _ = count_ours(folder, plan, "portable", "-O3")
            theirs = count_xnnpack(folder, plan)
            peer = f"{theirs:.2f}" if theirs else ""
            yield f"| {row.name} | {ours:.2f} | {vector / ours:.0%} | {portable:.2f} | {peer} |"
