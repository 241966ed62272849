"""Sources that are joined keep their meanings, and share what is the same."""

import pytest

from support.commands import run
from support.tools import need_program
from tessgen.building.units import write_files
from tessgen.emitting.c_definitions import ScanError
from tessgen.emitting.joining import join


def source(name, step):
    """`twice` has one text in every source, but means another thing for each `step`."""
    return (
        f"#define STEP {step}\n\nstruct pair {{ int STEP_count, twice; }};\n\n"
        "static int same(void) { return 100; }\n\n"
        "static int twice(void) { return 2 * STEP; /* not twice STEP */ }\n\n"
        f"int {name}(void)\n{{\n    const struct pair p = {{0, twice()}};\n    return same() + p.twice;\n}}\n"
    )


def test_a_definition_is_shared_only_if_all_that_it_uses_is(tmp_path):
    files = {"x.c": {"a": source("a", 1), "b": source("b", 2)}, "y.c": {"c": source("c", 2)}}
    texts = join(files, lambda *_: "shared.h")
    whole = "".join(texts.values())
    assert [whole.count(each) for each in ("int same(", "struct pair {", "2 * STEP")] == [1, 1, 2]
    assert whole.count("/* not twice STEP */") == 2
    texts = {path: f'#include "shared.h"\n{text}' if ".c" in path else text for path, text in texts.items()}
    main = "#include <stdio.h>\nint a(void), b(void), c(void);\n"
    main += 'int main(void) { printf("%d %d %d", a(), b(), c()); }\n'
    write_files(tmp_path, texts | {"main.c": main})
    run(need_program("cc"), "-Wall", "-Werror", "main.c", "x.c", "y.c", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "102 104 104"


def test_a_header_is_chosen_knowing_those_of_what_a_definition_uses():
    files = {f"{name}.c": {name: source(name, 1)} for name in "ab"}
    texts = join(
        files, lambda _, names, needed: "late.h" if "STEP" in names or "late.h" in needed else "early.h"
    )
    assert "int twice(" in texts["late.h"]
    assert "int same(" in texts["early.h"]


def test_a_private_name_keeps_clear_of_public_ones():
    assert "int same(" not in join({"x.c": {"a": source("a", 1)}}, public={"same"})["x.c"]


def test_a_name_that_is_defined_twice_is_refused():
    with pytest.raises(ScanError, match="defined twice"):
        join({"x.c": {"a": "static int x;\n\nstatic int x;\n"}})
