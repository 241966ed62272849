"""The bytes of the structs that entries take, as cffi lays them out."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessgen.building import forks
from tessgen.emitting.entries import DETECT_STRUCTS, MAP_STRUCTS, SCENE_STRUCTS, SELECTION
from tessrun.arrays.views import Array
from tessrun.frames.placement import Placement

from .runner import Linked


@functools.cache
def _ffi() -> Any:
    with forks.GUARD:
        ffi = forks.new_ffi()
        ffi.cdef(SCENE_STRUCTS + DETECT_STRUCTS + MAP_STRUCTS + SELECTION.structs[0].definition("tessgen"))
    return ffi


def array(name: str, members: Sequence[Any]) -> Array:
    """Of `struct tessgen_NAME`, each from its members in order or by name."""
    return np.frombuffer(_ffi().buffer(_ffi().new(f"struct tessgen_{name}[]", members)), np.uint8)


def linked(
    name: str, members: Sequence[Any], links: Mapping[tuple[int | str, ...], Array | Linked]
) -> Linked:
    """The same, with what its pointers point to. A pointer's path begins with its struct's index."""
    offsets = {_ffi().offsetof(f"struct tessgen_{name}[]", *path): each for path, each in links.items()}
    return Linked(array(name, members), offsets)


def scene(
    frames: Array | Linked, places: Sequence[Placement], in_one: bool = False, **members: Any
) -> Linked:
    """One in which each placement has its own frame, unless all are `in_one`."""
    rows = [(x.source, x.target, 0 if in_one else at, x.sample) for at, x in enumerate(places)]
    listed = array("placement", rows)
    members |= {"frame_count": len(places), "placement_count": len(places)}
    return linked("scene", [members], {(0, "frames"): frames, (0, "placements"): listed})
