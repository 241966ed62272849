"""`build` and `show` for the EV74, and the package that they give."""

import os

import pytest

from support.commands import python, run, tessgen
from support.tools import need_program

SPEC = """
[kernels.scores]
op = "dequant"
scale = 0.5
zero_point = -1
shape = [4]
input = { dtype = "int8" }
output = { dtype = "float32" }

[kernels.boxes]
op = "detessdequant"
scale = 2.0
shape = [2, 3]
input = { dtype = "int8", layout = "mlacblocked", tile_shape = [2, 3] }
output = { dtype = "float32" }
"""
PROGRAM = r"""
#include <stdio.h>

#include "first.h"
#include "second.h"

int main(void)
{
    const signed char codes[SECOND_BOXES_INPUT_BYTES] = {1, 2, 3, 4};
    float values[7] = {0};
    tessgen_ev74_entry *entry = FIRST_SCORES_ENTRY;
    printf("%d ", first_scores(codes, 4, values, 15) == FIRST_TOO_SMALL && values[0] == 0);
    printf("%d ", first_scores(NULL, 4, values, 16) == FIRST_NULL_POINTER);
    printf("%d ", first_scores(values, 4, values, 16) == FIRST_OVERLAP);
    printf("%d ", first_scores(codes, 4, (char *)values + 1, 16) == TESSGEN_EV74_BAD_ADDRESS);
    const int unbound = entry(NULL, first_scores_packet, sizeof first_scores_packet, 64);
    printf("%d ", unbound == TESSGEN_EV74_UNRESOLVED);
    if (first_scores(codes, sizeof codes, values, sizeof values) == FIRST_OK)
        printf("%g %g ", values[0], values[3]);
    if (second_boxes(codes, sizeof codes, values, sizeof values) == SECOND_OK)
        printf("%g %g\n", values[2], values[3]);
    return 0;
}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    (folder / "spec.toml").write_text(SPEC)
    for name in ("first", "second"):
        assert tessgen("build", folder / "spec.toml", "-o", folder, "--name", name, "--target", "ev74") == 0
    return folder


@pytest.mark.slow
def test_show_prints_the_one_worker_that_both_kernels_share(built, capsys):
    (worker,) = (built / "first" / "src").glob("*.cl")
    capsys.readouterr()
    assert tessgen("show", built / "spec.toml", "boxes", "--target", "ev74") == 0
    assert capsys.readouterr().out == worker.read_text()
    assert f'#include "../src/{worker.name}"' in (built / "first" / "model" / "model.c").read_text()


def test_a_package_runs_on_the_model_without_the_generator_or_a_compiler(built):
    code = """
import sys, numpy as np, first, second
from tessrun.ev74 import Model
print(first.scores(np.array([1, 2, 3, 4], np.int8)).tolist(), first.scores.device.counters.jobs)
print(second.boxes.on(Model("immediate")).submit(bytes(range(32))).wait().tolist())
print([name for name in ("tessgen", "jinja2", "pycparser") if name in sys.modules])
"""
    done = python(code, cwd=built, env=os.environ | {"PATH": "", "CC": "none"})
    assert done.stdout == "[1.0, 1.5, 2.0, 2.5] 1\n[[0.0, 2.0, 4.0], [32.0, 34.0, 36.0]]\n[]\n"


@pytest.mark.parametrize("language", ["c", "c++"])
def test_one_program_links_two_packages(built, tmp_path, language):
    compiler, flags = need_program("cc"), ("-Wall", "-Wextra", "-Werror", "-fsigned-char")
    (tmp_path / "main.txt").write_text(PROGRAM)
    includes = [f"-I{built / name / 'include'}" for name in ("first", "second")]
    sources = ("-x", language, "main.txt", "-x", "c", *built.glob("*/*/*.c"))
    run(compiler, *flags, *includes, *sources, "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main").stdout == "1 1 1 1 1 1 2.5 6 0\n"


def test_a_kernel_may_not_take_a_name_of_the_models(tmp_path, capsys):
    (tmp_path / "spec.toml").write_text(SPEC.replace("kernels.boxes", "kernels.model_run"))
    assert tessgen("build", tmp_path / "spec.toml", "-o", tmp_path, "--target", "ev74") != 0
    assert "would share the C name spec_model_run" in capsys.readouterr().err
