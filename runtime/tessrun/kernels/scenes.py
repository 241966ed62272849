"""Make the struct that a kernel's `_scene` entries take, from a caller's frames, placements and fill.

From Python, every frame goes as a scene, in one C call. Checked scenes are kept, so a later call only sets
their pointers. `crops` has C write its placements, which are then one more pointer.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.contents import Record
from tessrun.errors import BindingError, brief_repr
from tessrun.frames.crops import Crops, as_boxes, fitted_boxes
from tessrun.frames.formats import FORMATS, NO_FORMAT
from tessrun.frames.placement import (
    CENTERS,
    FITS,
    MOST_ABREAST,
    Placement,
    Size,
    check_fit,
    check_target,
    frame_size,
    is_inside,
)
from tessrun.frames.planes import Planes, arrays_of, as_bytes, bytes_and_pitch, is_batch, planes_of, sizes_of

from .buffers import Span, address_of, ffi, first_byte
from .entries import Compiled
from .threads import admit_threads

_INTEGERS = int, np.integer
_FILL_RULE = "one value from 0 to 255, one for each channel, or 'zero'"
_MOST_KNOWN = 64  # scenes, which is about one for each camera
_SEVERAL, _PLAIN = (list, tuple, Planes), frozenset((int, str, type(None)))
_FORM = operator.attrgetter("shape", "strides", "dtype")
_GEOMETRY = operator.attrgetter("size", "source", "target", "sample")
_from_buffer, _FLOATS, _BOX_BYTES = ffi.from_buffer, ffi.typeof("float[]"), 16
# An array's number; the index of its first row, if it has gaps; and the struct and the offset of its planes.
_Link = tuple[int, tuple[int, ...], list[tuple[Any, int]]]


@dataclass(slots=True)
class Scene:
    """A struct that has been checked. It serves any frames of the same form, and keeps none alive."""

    span: Span
    links: list[_Link]  # for each array that holds its frames
    placements: Sequence[Placement]
    fill_is_zero: bool
    held: tuple[Any, ...]  # the other structs

    def fault(self) -> BindingError | None:
        """Why an entry found an argument bad. These checks take longer in Python, so C makes them first."""
        for place in self.placements if self.fill_is_zero else ():
            if not is_inside(place.source, place.size):
                return BindingError(
                    f"the source {place.source} leaves its {place.size[0]}x{place.size[1]} frame, and fill "
                    "is 'zero', which is no pixel to be resized. Clip the crop, or fill with a pixel."
                )
        for sample in {place.sample for place in self.placements}:
            targets = [place.target for place in self.placements if place.sample == sample]
            for row in {max(top, 0) for _, top, _, _ in targets}:
                abreast = sorted(target for target in targets if target[1] <= row < target[3])
                for first, second in itertools.pairwise(abreast):
                    if second[0] < first[2]:
                        return BindingError(
                            f"the targets {first} and {second} of sample {sample} overlap. Give each "
                            "placement its own part of the tensor with into, or its own sample."
                        )
                if len(abreast) > MOST_ABREAST:
                    return BindingError(
                        f"row {row} of sample {sample} crosses {len(abreast)} targets; the most is "
                        f"{MOST_ABREAST}. Spread them over more rows."
                    )
        return None


class Room:
    """What a call has to itself: the scenes that are `known` to be sound, and a workspace for its threads."""

    def __init__(self, workspace_bytes: int) -> None:
        self.known: dict[Any, Scene] = {}
        self._bytes, self.workspace = workspace_bytes, (ffi.NULL, 0)
        self.grow(1)

    def grow(self, threads: Any) -> None:
        total = self._bytes * admit_threads(threads)
        if self.workspace[1] < total:
            self.workspace = ffi.from_buffer(np.empty(total, np.uint8)), total


class Scenes:
    """The scenes of one image of a call, which has `batch` samples. Errors call that image `role`."""

    def __init__(self, library: Compiled, record: Record, size: Size, batch: int, role: str) -> None:
        own, self._size, self._batch, self._role = record["scene"], size, batch, role
        self._fill = own["fill"]
        self.format = FORMATS.get(own["format"]) or NO_FORMAT
        self._channels = tuple(record["frame_channels"])
        self._new, self._known_sizes = library.ffi.new, dict[Any, list[Size]]()
        self._types = [
            library.ffi.typeof(f"struct tessgen_{name}") for name in ("frame[]", "placement[]", "scene *")
        ]
        self._fit_boxes = getattr(library.lib, own["entry"].removesuffix("_scene") + "_fit_boxes")

    def crops(self, size: Any, boxes: Any, fit: Any, center: Any, shorter: Any) -> list[Sequence[Placement]]:
        """A placement for each box, by one C call for each batch."""
        try:  # the calls for a stream are all alike, so their arguments are checked once
            size, how = _known_fitting(fit, center, shorter, *size)
        except TypeError:  # one cannot be hashed, and this says which
            size, how = _fitting(fit, center, shorter, *frame_size(size))
        boxes, batch = as_boxes(boxes), self._batch
        floats, left = _from_buffer(_FLOATS, boxes), len(boxes)
        batches: list[Sequence[Placement]] = []
        while left:
            count = left if left < batch else batch
            structs = self._new(self._types[1], count)
            if self._fit_boxes(structs, count, floats, *how):
                return fitted_boxes(self._size, batch, size, boxes, fit, center, shorter)  # names the fault
            batches.append(Crops(self, size, structs))
            floats, left = floats + 4 * count, left - count
        return batches

    def sizes(self, given: Any) -> list[Size]:
        """The height and the width of each frame in what `make` takes."""
        if type(given) is np.ndarray:  # the frames of a stream are all alike
            sizes = self._known_sizes.get(form := _FORM(given))
            if sizes is None:
                if len(self._known_sizes) >= _MOST_KNOWN:
                    self._known_sizes.clear()
                sizes = self._known_sizes[form] = sizes_of(given, self.format, self._channels, self._role)
            return sizes.copy()
        listed = given if isinstance(given, list | tuple) else (given,)
        return [size for each in listed for size in sizes_of(each, self.format, self._channels, self._role)]

    def make(self, known: dict[Any, Scene], given: Any, place: Any, at: Any, fill: Any) -> tuple[Scene, Any]:
        """A scene that points at these frames, and what keeps them alive.

        The calls for a stream differ only in their frames' addresses. So the rest is checked once and kept in
        `known`, which no other call may use meanwhile.
        """
        form: Any
        where: Any
        if type(given) is np.ndarray:
            arrays, form = [given], _FORM(given)
        elif isinstance(given, _SEVERAL):
            listed = (given,) if isinstance(given, Planes) else given
            given = [arrays_of(each, self.format, self._role) for each in listed]
            arrays = list(itertools.chain(*given))
            form = *map(len, given), *map(_FORM, arrays)
        else:
            arrays = arrays_of(given, self.format, self._role)
            return self.make(known, Planes(*arrays) if len(arrays) > 1 else arrays[0], place, at, fill)
        crops = None
        if type(place) is Placement:
            where = _GEOMETRY(place)
        elif type(place) is Crops and place.maker is self and self._is_one_frame(given):
            crops, where = place, (Crops, place.size)  # C has checked them, so any others may replace them
        else:
            where = None if place is None else tuple(map(_GEOMETRY, listed_placements(place)))
        key = self, form, where, at if at is None else _key(at), fill if type(fill) in _PLAIN else _key(fill)
        scene = known.get(key)
        if scene is None:
            if len(known) >= _MOST_KNOWN:
                known.clear()
            scene = known[key] = self._checked(given, place, at, fill)
        for number, row, planes in scene.links:
            start = _from_buffer(arrays[number][row] if row else arrays[number])
            for plane, offset in planes:
                plane.data = start + offset
        if crops is not None:
            struct = scene.span[0]
            struct.placements, struct.placement_count = crops.structs, len(crops.structs)
            scene = Scene(scene.span, scene.links, crops, scene.fill_is_zero, scene.held)
        return scene, arrays

    def _is_one_frame(self, given: Array | list[list[Array]]) -> bool:
        return len(given) == 1 if isinstance(given, list) else not is_batch(given, self.format)

    def _checked(self, given: Array | list[list[Array]], place: Any, at: Any, fill: Any) -> Scene:
        """`given` is one array, or the arrays of each frame. With no `place`, frames keep their size."""
        role = self._role
        if isinstance(given, list):
            frames = given
        else:
            given = as_bytes(given, role)
            frames = [[each] for each in given] if is_batch(given, self.format) else [[given]]
        if place is not None and at is not None:
            raise BindingError("at and place are both given; each says where the frame goes. Give one.")
        placements = self._unscaled(frames, at) if place is None else tuple(listed_placements(place))
        if len(frames) not in (1, len(placements)):
            raise BindingError(
                f"{role} holds {len(frames)} frames, and place {len(placements)} placements. Pass one frame "
                "for all, or one for each. The planes of one frame go in Planes."
            )
        seen: list[list[Array]] = []
        places = []
        for each in placements:
            if len(seen) < len(frames):
                seen.append(planes_of(frames[len(seen)], self.format, self._channels, each.size, role))
            if (size := seen[-1][0].shape[:2]) != each.size:
                raise BindingError(
                    f"{role} is a {size[0]}x{size[1]} frame, and its placement is for "
                    f"{each.size[0]}x{each.size[1]}. {self._size_advice(size, each.size)}"
                )
            check_placement(each, self._size, self._batch)
            places.append((each.source, each.target, len(seen) - 1, each.sample))
        is_own = fill is None and self._fill != "zero"  # one value, or four
        is_zero = not is_own and (fill is None or (isinstance(fill, str) and fill == "zero"))
        counts = (3,) if self.format.name else tuple(planes[0].shape[2] for planes in seen) or self._channels
        fills = (
            self._fill if is_own else _integers(0 if is_zero else fill, (1, *counts), "fill", _FILL_RULE, 255)
        )
        shapes = [
            ([(ffi.NULL, *bytes_and_pitch(plane)) for plane in planes], *planes[0].shape) for planes in seen
        ]
        structs, listed = self._new(self._types[0], shapes), self._new(self._types[1], places)
        members = structs, len(seen), listed, len(places), 0, fills * (4 // len(fills)), is_zero
        scene, links = self._new(self._types[2], members), _links(structs, seen, given)
        return Scene((scene, ffi.sizeof(scene[0])), links, placements, is_zero, (structs, listed))

    def _size_advice(self, size: tuple[int, ...], placed: Size) -> str:
        advice = "Call place with this frame's (height, width)."
        if len(self.format.planes) > 1 and placed == (size[0] * 3 // 2, size[1]):
            return f"{advice} Those are not the array's shape, which also counts the chroma's rows."
        if size[0] >= placed[0] and size[1] >= placed[1]:
            how = "pass Planes of its rows" if len(self.format.planes) > 1 else "slice that off"
            return f"{advice} Or, if the rest is padding, {how}."
        return advice

    def _unscaled(self, frames: list[list[Array]], at: Any) -> Sequence[Placement]:
        """A placement for each sample's frame, at its own size and with its corner `at`."""
        role, (most_height, most_width) = self._role, self._size
        if len(frames) != self._batch:
            raise BindingError(
                f"{role} holds {len(frames)} frames, and the batch has {self._batch}. Pass one for each "
                "sample, or say where each goes with place."
            )
        top, left = _integers((0, 0) if at is None else at, (2,), "at", "(top, left), as integers from 0 up")
        placements = []
        for sample, frame in enumerate(frames):
            height, width, _ = planes_of(frame, self.format, self._channels, self._size, role)[0].shape
            if not (0 < height <= most_height - top and 0 < width <= most_width - left):
                raise BindingError(
                    f"{role} is {height}x{width} at {(top, left)}; it must lie inside the tensor's "
                    f"{most_height}x{most_width}, and not be empty. To resize it, pass place."
                )
            target = left, top, left + width, top + height
            placements.append(Placement((height, width), (0, 0, width, height), target, sample))
        return placements


def _fitting(fit: Any, center: Any, shorter: Any, *sides: Any) -> tuple[Size, tuple[Any, ...]]:
    """A frame's checked size, and the arguments of `_fit_boxes` that follow the boxes."""
    check_fit(fit, center, shorter)
    size = frame_size(sides)
    return size, (_BOX_BYTES, *size, FITS.index(fit), ffi.NULL, shorter or 0, CENTERS.index(center))


_known_fitting = functools.lru_cache(_MOST_KNOWN, typed=True)(_fitting)


def _key(value: Any) -> Any:
    """Several plain integers as a key. Anything else equals no other key, since 1.0 must not pass for 1."""
    return tuple(value) if type(value) in (tuple, list) and {*map(type, value)} == {int} else object()


def _links(structs: Any, frames: list[list[Array]], given: Array | list[list[Array]]) -> list[_Link]:
    """Where the planes of these frames lie in the caller's arrays."""
    links: list[_Link] = []
    for at, planes in enumerate(frames):
        arrays = given[at] if isinstance(given, list) else [given] if at == 0 else []
        for number, plane in enumerate(planes):
            if number < len(arrays):  # or else it lies in the same array as the last
                array = arrays[number]
                start = address_of(first_byte(array))
                links.append((len(links), () if array.flags.c_contiguous else (0,) * (array.ndim - 1), []))
            links[-1][2].append((structs[at].planes[number], address_of(first_byte(plane)) - start))
    return links


def _integers(given: Any, counts: tuple[int, ...], name: str, rule: str, most: int = 2**63) -> list[int]:
    """An argument as a list of one of `counts` integers, from 0 to `most`."""
    values = given if type(given) is tuple or (type(given) is not int and np.ndim(given) == 1) else [given]
    if len(values) in counts and all(isinstance(value, _INTEGERS) and 0 <= value <= most for value in values):
        return [int(value) for value in values]
    raise BindingError(f"{name} is {brief_repr(given)}; pass {rule}.")


def check_placement(placement: Placement, size: Size, batch: int) -> None:
    """Refuse one that was made for another tensor."""
    check_target(placement.target, size)
    if placement.sample >= batch:
        raise BindingError(
            f"a placement is for sample {placement.sample}; the batch has {batch}. Use 0 to {batch - 1}."
        )


def listed_placements(place: Any) -> Sequence[Placement]:
    """One placement or several, as several."""
    if type(place) is Placement:
        return (place,)
    placements = place if isinstance(place, list | tuple) or type(place) is Crops else (place,)
    if not all(isinstance(each, Placement) for each in placements):
        raise BindingError(
            f"place is {brief_repr(place)}; pass what place(size, fit) returned, a list of those, or one "
            "item of what crops returned."
        )
    return placements
