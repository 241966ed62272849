"""How C is laid out."""

import pytest

from tessgen.emitting.c_format import c_comment, columns, folded


def test_any_text_stays_inside_a_comment():
    comment = c_comment(["a */ b /* c ??/ ???/", "d\n#error e\\"])
    assert comment.count("*/") == comment.count("/*") == comment.count("\n") == 1
    assert "??" not in comment


TERMS = " + ".join(f"index{number} * stride{number}" for number in range(20))


@pytest.mark.parametrize(
    "line",
    [
        f"        move(input + {TERMS}, output + {TERMS}, 16);",
        f"int entry({', '.join(f'size_t number{number}' for number in range(20))});",
    ],
)
def test_folding_changes_only_the_white_space(line):
    assert max(map(len, folded(line).splitlines())) <= 120
    assert folded(line).split() == line.split()


def test_a_long_comment_is_wrapped_or_goes_above_its_statement():
    words = "word " * 22
    assert folded(f"/* {words}{words}*/") == f"/* {words}word\n * {'word ' * 21}*/"
    assert folded(f"    call(first, second); /* {words}*/") == f"    /* {words}*/\n    call(first, second);"


def test_a_string_is_never_broken():
    line = f'    puts("{TERMS}");'
    assert folded(line) == line


def test_columns_are_aligned_under_their_names():
    assert columns([("first", 5), ("b", 1024)], ["name", "size"]).splitlines() == [
        "/* name   size */",
        "{  first,    5 },",
        "{  b,     1024 },",
    ]
