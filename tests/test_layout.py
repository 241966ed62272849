"""The rules of the tree that the import contracts in pyproject.toml cannot state."""

import ast
import importlib.util
import re

import pytest

from support.paths import ROOT
from tessgen.cpu import isa

PACKAGES = ("gen/tessgen", "runtime/tessrun")
NAMES = set(isa.INSTRUCTION_SETS)
# Each record's module, and the record as the package also has it.
RECORDS = {
    f"{isa.__name__}.{name}"
    for name, value in vars(isa).items()
    if name in NAMES or isinstance(value, isa.InstructionSet)
}
INTRINSIC = re.compile(
    r"\b(?:_mm\d*_\w+|__m\d+\w*|__builtin_(?:ia32|neon)_\w+|\w*intrin\.h|arm_neon\.h"
    r"|v(?:ld|st)\d\w*|v(?!ec_)\w+_(?:[fpsu]|bf)(?:8|16|32|64)|(?:u?int|b?float|poly)\d+(?:x\d+)+_t)\b"
)
NAME = re.compile(rf"(?<![a-z0-9])(?:{'|'.join(NAMES)})(?![a-z0-9])", re.IGNORECASE)


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_has_few_loose_files(package):
    files = [path.name for path in (ROOT / package).glob("[!.]*") if path.is_file()]
    assert 0 < len(files) <= 8, files


def named_in_python(path):
    """The instruction sets' names that a module has as strings, and their records that it imports."""
    package, strings, imports = ".".join(path.relative_to(ROOT).parts[1:-1]), set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Constant):
            strings.add(node.value)
        elif isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            imports |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return strings & NAMES | imports & RECORDS


def inside_and_outside(folder, paths, search):
    """All that `search` finds in a folder's files, and what it finds in each other file."""
    found = {path: set(search(path)) for path in paths}
    inside = [found.pop(path) for path in list(found) if path.is_relative_to(ROOT / folder)]
    return set().union(*inside), {str(path.relative_to(ROOT)): each for path, each in found.items() if each}


def test_no_other_module_names_an_instruction_set():
    modules = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    inside, outside = inside_and_outside("gen/tessgen/cpu/isa", modules, named_in_python)
    assert inside >= NAMES | {f"{isa.__name__}.{name}" for name in NAMES}
    # This one is the vendor's name for a plugin's processor.
    assert outside == {"runtime/tessrun/files/manifest.py": {"a65"}}


@pytest.mark.parametrize("pattern", [INTRINSIC, NAME], ids=["intrinsic", "name"])
def test_no_other_template_knows_an_instruction_set(pattern):
    templates = (ROOT / "templates").rglob("*.j2")
    inside, outside = inside_and_outside(
        "templates/cpu/isa", templates, lambda path: pattern.findall(path.read_text())
    )
    assert inside
    assert outside == {}
