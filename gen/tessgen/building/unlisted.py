"""Recognize our files in a folder that has no list of them, as 0.1.0 and 0.2.0 wrote it.

The names here are those releases', and do not follow the files of today's packages.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from tessrun.contents import CONTENTS, Record

RUNTIME_NOTE = "copied-by-tessgen.txt"

_START_BYTES = 4096
_MARK = re.compile(rb"Generated[\s*]+by[\s*]+tessgen[\s*]+for\b")
_MARKED = re.compile(
    r"__init__\.py|CMakeLists\.txt|src/(pack-(boundary|detect)\.c|entries\.[ch])"
    r"|src/[a-z]+_[a-z]+[0-9]+_to_[a-z]+[0-9]+(_nearest_even|_toward_[a-z]+|_table)?\.cl"
    r"|model/(model\.c|(job|state|memory|dma|platform|opencl)\.h)"
)
_SELF_NAMED = re.compile(r"src/(\w+)(?:-select)?\.c|include/(\w+)\.h")  # a copy has another's name inside
_BINARY = re.compile(r"(lib)?_kernels_[0-9a-f]{12}(\.abi3)?\.so|libtessrun_pool\.so")
_PHRASES = {"_declarations.py": b"_cffi_backend.FFI('_declarations'", "recipe.json": b'\n "is_pack": '}
_RUNTIME_MODULES = {
    "arrays": "dlpack dtypes types views",
    "contents": "detectors kernels packs",
    ".": "cpu errors package status",
    "ev74": "device jobs kernel library model packet status",
    "files": "archive json_fields limits manifest streams transforms",
    "frames": "formats placement planes types",
    "kernels": "arguments buffers detector entries frame head origin python_threads scenes selection "
    "tensor threads workspaces",
    "packs": "calls frames pack reverse storage tensors",
    "specs": "layouts places spec storage tiling",
}


def is_marked(data: bytes) -> bool:
    """Whether a file opens by saying that we generated it."""
    return bool(_MARK.search(data[:_START_BYTES]))


def contents(folder: Path) -> Record | None:
    """What a package says of itself, unless that is missing or damaged."""
    try:
        found = json.loads((folder / CONTENTS).read_bytes()) if (folder / CONTENTS).is_file() else None
    except (OSError, ValueError, RecursionError):
        return None
    if isinstance(found, dict) and found.get("generator") == "tessgen":
        return found if isinstance(found.get("kernels"), dict) else None
    return None


def of_package(folder: Path) -> list[str]:
    """A file must have both a name that we gave, and the opening that we gave it."""
    paths = (path for each in ("", "src", "include", "model") for path in (folder / each).glob("*"))
    said = contents(folder)
    names = [str(path.relative_to(folder)) for path in paths if path.is_file()]
    found = [name for name in names if _is_generated(folder, name, said)]
    if "__init__.py" not in found and "CMakeLists.txt" not in found and not said:
        return []
    is_empty = "py.typed" in names and not (folder / "py.typed").stat().st_size
    return [*found, CONTENTS, *["py.typed"] * is_empty, *filter(_BINARY.fullmatch, names)]


def of_runtime(folder: Path) -> Iterator[str]:
    if (folder / RUNTIME_NOTE).is_file():
        yield "py.typed"
        for package, modules in _RUNTIME_MODULES.items():
            yield from (str(Path(package, f"{module}.py")) for module in ("__init__", *modules.split()))


def _is_generated(folder: Path, name: str, said: Record | None) -> bool:
    own = None if _MARKED.fullmatch(name) else _SELF_NAMED.fullmatch(name)
    if own and said and (own[1] or own[2]) not in (said.get("name"), *said.get("kernels", ())):
        return False  # another package's
    if not (own or name in _PHRASES or _MARKED.fullmatch(name)):
        return False
    with (folder / name).open("rb") as file:
        start = file.read(_START_BYTES)
    if name in _PHRASES:
        return _PHRASES[name] in start
    opening = rf"/\*[\s*]+{own[1] or own[2]}:" if own else ""
    return is_marked(start) and bool(re.match(opening.encode(), start))
