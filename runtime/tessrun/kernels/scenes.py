"""Make the struct that a kernel's `_scene` entries take, from a caller's frames, placements and fill."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.contents import Record
from tessrun.errors import BindingError, brief_repr
from tessrun.frames.formats import FORMATS, NO_FORMAT
from tessrun.frames.placement import MOST_ABREAST, Placement, Size, check_inside, is_inside
from tessrun.frames.planes import bytes_and_pitch, is_batch, planes_of

from .buffers import Pointer, Span, address_of, ffi, first_byte
from .entries import Compiled
from .threads import admit_threads
from .workspaces import Spares

_INTEGERS = int, np.integer
_FILL_RULE = "one value from 0 to 255, one for each channel, or 'zero'"
WORKSPACES: Spares[Span] = Spares(lambda: (ffi.NULL, 0))


class Scene(NamedTuple):
    """It keeps alive all that its struct points to."""

    pointer: Pointer
    placements: Sequence[Placement]
    fill_is_zero: bool
    held: list[Any]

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
            for row in {top for _, top, _, _ in targets}:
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


class _Layout(NamedTuple):
    """All of a scene but the addresses of its frames."""

    frames: list[Any]  # structs, to be copied
    members: tuple[Any, ...]  # of the struct, after its frames
    placements: Sequence[Placement]


class Scenes:
    """A kernel's `_scene` entries, and the making of their arguments."""

    def __init__(self, library: Compiled, record: Record, size: Size) -> None:
        own, self._size = record["scene"], size
        self.entries = library.entries(own["entry"])
        self.workspace_bytes: int = own["workspace_bytes"]
        self._fill: int = own.get("fill", 0)
        self.format = FORMATS.get(own["format"]) or NO_FORMAT
        self._channels = (self.format.planes[0].bytes,) if own["format"] else tuple(record["frame_channels"])
        self._new = library.ffi.new
        self._last: tuple[Any, _Layout, list[int]] | None = None
        self._types = [
            library.ffi.typeof(f"struct tessgen_{name}") for name in ("frame[]", "placement[]", "scene *")
        ]

    def make(self, given: Any, place: Any, at: Any, fill: Any, batch: int, role: str) -> Scene:
        """With no `place`, each sample has one frame, at its own size."""
        fill = self._fill if fill is None else fill
        is_usual = type(given) is np.ndarray and given.flags.c_contiguous and at is None
        if not (is_usual and type(place) in (Placement, list) and type(fill) in (int, str)):
            frames, layout = self._checked(given, place, at, fill, batch, role)
            starts = [first_byte(plane) for planes in frames for plane in planes]
            return self._scene(layout, starts, starts)
        # The calls for a stream differ only in the address of their frame, so the rest is checked once.
        key = given.shape, given.dtype, tuple(listed_placements(place)), fill, batch
        start, last = ffi.from_buffer(given), self._last
        if last is None or last[0] != key:
            frames, layout = self._checked(given, place, at, fill, batch, role)
            addresses = (address_of(first_byte(plane)) for planes in frames for plane in planes)
            last = self._last = key, layout, [address - address_of(start) for address in addresses]
        return self._scene(last[1], map(start.__add__, last[2]), start)

    def _scene(self, layout: _Layout, starts: Iterable[Pointer], owners: Any) -> Scene:
        """`starts` holds each plane of each frame, and `owners` keep those alive."""
        frames, count = self._new(self._types[0], layout.frames), len(self.format.planes)
        for at, start in enumerate(starts):
            frames[at // count].planes[at % count].data = start
        pointer = self._new(self._types[2], (frames, len(frames), *layout.members))
        return Scene(pointer, layout.placements, layout.members[-1], [frames, layout, owners])

    def _checked(
        self, given: Any, place: Any, at: Any, fill: Any, batch: int, role: str
    ) -> tuple[list[list[Array]], _Layout]:
        is_list = isinstance(given, list | tuple) or is_batch(given, self.format)
        frames = given if is_list else (given,)
        if place is None:
            placements = self._unscaled(frames, at, batch, role)
        elif at is not None:
            raise BindingError("at and place are both given; each says where the frame goes. Give one.")
        else:
            placements = listed_placements(place)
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
            check_placement(each, self._size, batch)
            places.append((each.source, each.target, len(seen) - 1, each.sample))
        is_zero = isinstance(fill, str) and fill == "zero"
        counts = (3,) if self.format.name else tuple(planes[0].shape[2] for planes in seen) or self._channels
        fills = integers(0 if is_zero else fill, (1, *counts), "fill", _FILL_RULE, 255)
        members = self._new(self._types[1], places), len(places), 0, fills * (4 // len(fills)), is_zero
        shapes = [
            ([(ffi.NULL, *bytes_and_pitch(plane)) for plane in planes], *planes[0].shape) for planes in seen
        ]
        structs = [self._new("struct tessgen_frame *", shape)[0] for shape in shapes]
        return seen, _Layout(structs, members, tuple(placements))

    def _size_advice(self, size: tuple[int, ...], placed: Size) -> str:
        advice = "Call place with this frame's (height, width)."
        if len(self.format.planes) > 1 and placed == (size[0] * 3 // 2, size[1]):
            return f"{advice} Those are not the array's shape, which also counts the chroma's rows."
        if size[0] >= placed[0] and size[1] >= placed[1]:
            how = "pass Planes of its rows" if len(self.format.planes) > 1 else "slice that off"
            return f"{advice} Or, if the rest is padding, {how}."
        return advice

    def _unscaled(self, frames: Sequence[Any], at: Any, batch: int, role: str) -> Sequence[Placement]:
        if len(frames) != batch:
            raise BindingError(
                f"{role} holds {len(frames)} frames, and the batch has {batch}. Pass one for each sample, "
                "or say where each goes with place."
            )
        placements = []
        for sample, frame in enumerate(frames):
            height, width, _ = planes_of(frame, self.format, self._channels, self._size, role)[0].shape
            top, left = corner(at, (height, width), self._size, role)
            target = left, top, left + width, top + height
            placements.append(Placement((height, width), (0, 0, width, height), target, sample))
        return placements


def take_workspace(nbytes: int, threads: Any) -> Span:
    """Room for each thread's tables and rows. Give it back to `WORKSPACES`."""
    total = nbytes * (1 if threads == 1 else admit_threads(threads))
    room = WORKSPACES.take()
    return room if room[1] >= total else (ffi.from_buffer(np.empty(total, np.uint8)), total)


def corner(at: Any, size: Size, tensor_size: Size, role: str) -> list[int]:
    """The top and the left of a frame that is not resized."""
    (height, width), (most_height, most_width) = size, tensor_size
    top, left = integers((0, 0) if at is None else at, (2,), "at", "(top, left), as integers from 0 up")
    if not (height and width and 0 <= top <= most_height - height and 0 <= left <= most_width - width):
        raise BindingError(
            f"{role} is {height}x{width} at {(top, left)}; it must lie inside the tensor's "
            f"{most_height}x{most_width}, and not be empty. To resize it, pass place."
        )
    return [top, left]


def integers(given: Any, counts: tuple[int, ...], name: str, rule: str, most: int = 2**63) -> list[int]:
    """An argument as a list of one of `counts` integers, from 0 to `most`."""
    if type(given) is int and 1 in counts and 0 <= given <= most:
        return [given]
    values = given if type(given) is tuple or np.ndim(given) == 1 else [given]
    if len(values) in counts and all(isinstance(value, _INTEGERS) and 0 <= value <= most for value in values):
        return [int(value) for value in values]
    raise BindingError(f"{name} is {brief_repr(given)}; pass {rule}.")


def check_placement(placement: Placement, size: Size, batch: int) -> None:
    """Refuse one that was made for another tensor."""
    check_inside(placement.target, size, "a target")
    if placement.sample >= batch:
        raise BindingError(
            f"a placement is for sample {placement.sample}; the batch has {batch}. Use 0 to {batch - 1}."
        )


def listed_placements(place: Any) -> Sequence[Placement]:
    """One placement or several, as several."""
    if type(place) is Placement:
        return (place,)
    placements = place if isinstance(place, list | tuple) else (place,)
    if not all(isinstance(each, Placement) for each in placements):
        raise BindingError(
            f"place is {brief_repr(place)}; pass what place(size, fit) returned, or a list of those."
        )
    return placements
