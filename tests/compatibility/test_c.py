"""C that was written against the release's headers works with the packages that are built today."""

import re
from pathlib import Path

import numpy as np
import pytest

from compatibility.release import BUILDS, RELEASE, assert_pinned
from support.commands import run
from support.tools import need_program

# The changelog gives the entries that took the place of these.
CHANGED = re.compile(r"_(raw|placed)(_check|_part)?$|_(candidates|gather)$|^(detector|staged)_.*_argmax$")


@pytest.fixture(scope="module")
def run_c(rebuilt, tmp_path_factory):
    """Compile a program with all of today's packages, and run it in a folder."""
    cc, objects, includes = need_program("cc"), [], []
    for name in BUILDS:
        package, folder = Path(rebuilt(name).__file__).parent, tmp_path_factory.mktemp(name)
        run(cc, "-std=c11", "-fsigned-char", "-c", *package.glob("*/*.c"), cwd=folder)
        objects += folder.glob("*.o")
        includes.append(f"-I{package / 'include'}")

    def compile_and_run(source, folder, *flags):
        run(cc, "-std=c11", "-Werror", *flags, *includes, source, *objects, "-o", folder / "program")
        run(folder / "program", cwd=folder)

    return compile_and_run


def test_a_client_gets_the_same_bytes(run_c, tmp_path):
    run_c(RELEASE / "client.c", tmp_path, "-Wall", "-Wextra")
    results = sorted(tmp_path.glob("*.bin"))
    assert len(results) == 20
    for path in results:
        assert_pinned(path.name.partition(".")[0], np.fromfile(path, np.uint8))


@pytest.mark.parametrize("name", BUILDS)
def test_every_prototype_and_constant_remains(name, run_c, tmp_path):
    header = "".join(path.read_text() for path in (RELEASE / "headers" / name).glob("*.h"))
    functions = re.findall(r"^((?:int |const char \*|tessgen_ev74_entry )(\w+)[^;{]*;)", header, re.M)
    constants = re.findall(r"^#define (\w+) (.+)", header, re.M) + re.findall(
        r"^ +(\w+) = (\d+),", header, re.M
    )
    functions = [each for each in functions if not CHANGED.search(each[1])]
    constants = [each for each in constants if "_RAW_" not in each[0]]
    assert functions and constants
    lines = [
        f'#include "{name}.h"\n#include <assert.h>\n#include <string.h>',
        # Taking its address needs today's declaration and definition. The old declaration must then agree.
        *(
            f"void (*{symbol}_address)(void) = (void (*)(void)){symbol};\n{text}"
            for text, symbol in functions
        ),
        "int main(void) {",
        *(
            f"assert(!strcmp({symbol}, {value}));" if value[0] == '"' else f"assert({symbol} == {value});"
            for symbol, value in constants
        ),
        "}\n",
    ]
    (tmp_path / "header.c").write_text("\n".join(lines))
    run_c(tmp_path / "header.c", tmp_path, "-Wno-tautological-compare")
