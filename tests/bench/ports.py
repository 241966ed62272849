"""The port model of the Cortex-A65: trace a call under qemu, and add up guessed costs.

The A65 has two 64-bit ports, so arithmetic bounds it where memory bounds a workstation. A call's cycles are
the greatest of three sums, with perfect caches. An instruction adds these cycles to each:

arithmetic        1 on 128 bits, and 0.5 otherwise. `tbl` takes that for each table register, and `tbx` for
                  one more. Reductions, `raddhn` and `rsubhn` take twice as much
loads and stores  1 for each 8 bytes loaded, or 16 stored. `ld2` to `ld4` and `st2` to `st4` take 1 more
decoding          0.5

The sums are over a whole call. So where a kernel converts into a block on the stack and then copies from it,
the model assumes that the two overlap. That flatters such a kernel.
"""

import functools
import os
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.commands import run
from support.tools import PLATFORMS
from tessgen.building.units import write_files

COMPILERS = {
    "g++": ("aarch64-linux-gnu-g++",),
    "gcc": ("aarch64-linux-gnu-gcc",),
    "clang": ("clang", "--target=aarch64-linux-gnu"),
}
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char *mapped(size_t high_word, size_t bytes)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    return (char *)mmap((void *)(high_word << 32), bytes + 4096, PROT_READ | PROT_WRITE, flags, -1, 0);
}

int main(int argument_count, char **arguments)
{
    const unsigned part = (unsigned)atoi(arguments[1]), parts = (unsigned)atoi(arguments[2]);
    volatile char *mark = mapped(0x10, 1);
    char *in = mapped(0x11, IN), *out = mapped(0x12, OUT);
    if (fread(in, 1, IN, fopen("input", "rb")) != IN)
        return 1;
    SETUP
    for (volatile int call = 0; call < 2; call = call + 1) {
        if (call)
            *mark = 1;
        if (CALL)
            return 2;
        __asm__ __volatile__("" ::: "memory");
    }
    *mark = 0;
    return 0;
}
"""
SIZES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}


@dataclass(frozen=True)
class Costs:
    """Guesses from the Cortex-A55. In cycles."""

    table_register: float = 1  # each after the first, and the destination of `tbx`
    reduction: float = 2
    lane: float = 0.5  # moving one
    load_bytes: int = 8  # in a cycle
    structured: float = 1  # more for `ld2` to `ld4`, and `st2` to `st4`


USUAL = Costs()
# The other way on one guess at a time, so that a gain which rests on it shows.
OTHERS = Costs(table_register=0), Costs(reduction=4), Costs(lane=1), Costs(load_bytes=16), Costs(structured=3)


def cost_of(text, costs):
    """One instruction's cycles of arithmetic, and of loading and storing."""
    name, _, operands = text.partition(" ")
    listed = re.search(r"\{v(\d+)\.(\d*)(\w)(?:[^}]*v(\d+)\.\w+)?\}", operands)
    registers = (int(listed[4] or listed[1]) - int(listed[1])) % 32 + 1 if listed else 1
    if name.startswith(("ld", "st")):
        if listed:
            nbytes = registers * SIZES[listed[3]] * (1 if name.endswith("r") else int(listed[2] or 1))
        else:
            nbytes = SIZES[operands[0]] * (2 if re.match("(ld|st)n?p", name) else 1)
        cycles = -(-nbytes // (costs.load_bytes if name.startswith("ld") else 16))
        return 0, cycles + (costs.structured if name[2] in "234" else 0)
    if name.startswith("prf"):
        return 0, 1
    if name in ("mov", "ins") and "[" in operands:
        return costs.lane, 0
    cycles = 1 if re.search(r"\.(16b|8h|4s|2d)", operands.partition("{")[0]) else 0.5
    if name in ("tbl", "tbx"):
        return cycles * (1 + costs.table_register * (registers - (name == "tbl"))), 0
    is_slow = re.fullmatch(r"([suf]?(add|max|min)(l|nm)?v|r(add|sub)hn2?)", name)
    return cycles * (costs.reduction if is_slow else 1), 0


@dataclass(frozen=True)
class Trace:
    """One call. Sizes are in bytes."""

    instructions: Counter  # by their text
    read: int  # from the input
    written: int  # to the output
    reread: int  # from the output
    stack: int
    lines: int  # of the output, each time that writing comes to one
    partial_lines: int  # those that it left before they were whole

    def sums(self, costs=USUAL):
        """Arithmetic, loads and stores, and decoding."""
        rows = [(*cost_of(text, costs), 0.5) for text in self.instructions]
        return np.array(list(self.instructions.values())) @ np.array(rows)

    def cycles(self, costs=USUAL):
        return self.sums(costs).max()

    def worst_cycles(self):
        return max(map(self.cycles, OTHERS))

    def profile(self):
        """The cycles of each mnemonic, the greatest first."""
        found = Counter()
        for text, count in self.instructions.items():
            found[text.partition(" ")[0]] += count * sum(cost_of(text, USUAL))
        return found.most_common()


@functools.cache
def plugin():
    folder = tempfile.TemporaryDirectory()
    run(
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        Path(__file__).with_name("trace_plugin.c"),
        "-o",
        "trace.so",
        cwd=folder.name,
    )
    return folder


def trace(*arguments, **options):
    """Trace one whole call. It takes what `program` does."""
    return program(*arguments, **options)()


def program(source, output_bytes, call, header="", setup="", files=None, compiler="gcc", flags=()):
    """Compile the C expression `call`, in which `in` holds `source`, and `out` has `output_bytes`.

    Returns a function that traces it, for a `part` of some `parts`.
    """
    files, kept = files or {}, tempfile.TemporaryDirectory()
    folder, sizes = Path(kept.name), f"#define IN {source.nbytes}\n#define OUT {output_bytes}\n"
    main = f"#include <stddef.h>\n#include <stdint.h>\n{header}\n{sizes}"
    write_files(folder, files | {"main.c": main + MAIN.replace("SETUP", setup).replace("CALL", call)})
    sources = "main.c", *(path for path in files if path.endswith(".c"))
    source.tofile(folder / "input")
    run(*COMPILERS[compiler], "-O2", *PLATFORMS["a65"].flags, *sources, "-o", "main", *flags, cwd=folder)
    return lambda part=0, parts=1: traced(Path(kept.name), part, parts)


def traced(folder, part, parts):
    root, tracer = os.environ["TESSGEN_ARM_ROOT"], f"{plugin().name}/trace.so"
    emulator = "qemu-aarch64", "-cpu", "cortex-a76", "-L", root, "-plugin", tracer
    traffic, *rows = run(*emulator, "main", str(part), str(parts), cwd=folder).stderr.splitlines()
    words, counts = np.array([row.split() for row in rows], np.int64).T
    words.astype("<u4").tofile(folder / "words")
    listing = run("aarch64-linux-gnu-objdump", "-Dz", "-b", "binary", "-m", "aarch64", "words", cwd=folder)
    instructions = Counter()
    for text, count in zip(re.findall(r"^ +\w+:\t\w+ \t(.*)", listing.stdout, re.M), counts, strict=True):
        instructions[text.replace("\t", " ")] += int(count)
    return Trace(instructions, *map(int, traffic.split()))
