"""Call a pack's `detect` entry, and give what it found as arrays."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tessrun.contents.detectors import DetectorRecord, by_class
from tessrun.errors import BindingError, warn_caller
from tessrun.frames.crops import Crops
from tessrun.frames.placement import Placement, Size
from tessrun.status import Status, error_for

from . import arguments
from .buffers import Pointer, Span
from .detections import Detections, MaskCrops
from .entries import Compiled
from .scenes import check_placement, listed_placements
from .selection import out_of_reach
from .threads import admit_threads
from .workspaces import Spares

_FIRST_ROOM = 300  # detections for each sample; a call that finds more makes more room
_MOST_KEPT = 16 << 20  # bytes of a room that has grown; a larger one is freed after its call
# The columns of a struct tessgen_detection. The box comes first, and the oriented one last.
_SCORE, _CLASS, _ANCHOR, _SAMPLE, _PLACEMENT, _ORIENTED = range(4, 10)
_FIELDS = _ORIENTED + 5


class _Query(NamedTuple):
    """The structs of one set of arguments. Calls only read them."""

    options: Pointer
    scene: Pointer
    lists: int | None  # of results, where a list is returned
    field: int  # that says which of those a detection belongs to
    most: int  # detections
    has_masks: bool  # of the prototypes' size
    frames: Sequence[Size] | None  # of each result, if masks are made in those
    threads: int  # that make those
    held: Any


class _Room:
    """A workspace, and arrays for `capacity` detections. `masks` are those of the prototypes' size."""

    def __init__(self, ffi: Any, record: DetectorRecord, has_masks: bool, capacity: int) -> None:
        self.capacity, self.count = capacity, ffi.new("size_t *")
        self.floats = np.empty((capacity, _FIELDS), np.float32)
        integers = self.integers = self.floats.view(np.int32)
        self._columns = self.floats[:, :4], self.floats[:, _SCORE], integers[:, _CLASS], integers[:, _ANCHOR]
        self._oriented = self.floats[:, _ORIENTED:] if record.is_oriented else None
        self._names = None if record.names is None else tuple(by_class(record.names, "", record))
        self.keypoints = np.empty((capacity, record.keypoints, 3), np.float32) if record.keypoints else None
        self.masks = np.empty((capacity, *(record.mask_size or ())), np.bool_) if has_masks else None
        workspace = np.empty(record.workspace_bytes + record.kept_bytes * capacity, np.uint8)
        arrays = {
            "struct tessgen_detection[]": self.floats,
            "float[]": self.keypoints,
            "uint8_t[]": self.masks,
        }
        pointers = (
            ffi.NULL if each is None else ffi.from_buffer(type, each) for type, each in arrays.items()
        )
        self.nbytes = sum(each.nbytes for each in (workspace, *arrays.values()) if each is not None)
        self.of_masks = ffi.from_buffer(workspace)  # which grows for threads
        self.arguments = self.of_masks, workspace.size, *pointers, capacity, self.count

    def copied(self, rows: Any) -> Detections:
        # Indexing by an array has copied already.
        own = np.ndarray.copy if type(rows) is slice else np.asarray
        boxes, scores, classes, anchors = self._columns
        return Detections(
            own(boxes[rows]),
            own(scores[rows]),
            own(classes[rows]),
            own(anchors[rows]),
            None if self.keypoints is None else own(self.keypoints[rows]),
            None if self.masks is None else own(self.masks[rows]),
            None if self._oriented is None else own(self._oriented[rows]),
            self._names,
        )


class Detector:
    """The entry `detect`."""

    def __init__(self, library: Compiled, record: DetectorRecord, batch: int) -> None:
        self._library, self._record, self._batch = library, record, batch
        self._run = getattr(library.lib, record.entry)
        if record.mask_size:
            self._masks = library.entries(f"{record.entry}_masks")
            self._sources = library.ffi.typeof(f"struct {record.entry.removesuffix('_detect')}_source[]")
        self._make_room = functools.partial(_Room, library.ffi, record)
        self._rooms = [
            Spares(functools.partial(self._make_room, x, _FIRST_ROOM * batch)) for x in (False, True)
        ]
        self._known_query = functools.lru_cache(16, typed=True)(self._query)
        self._reach = dict(record.reach)  # until a warning has been given

    def __call__(self, reads: list[Span], place: Any, threshold: Any, classes: Any, *options: Any) -> Any:
        """`options` are the other arguments of `_query`."""
        place = tuple(place) if type(place) in (list, Crops) else place
        if type(threshold) is not float:
            threshold = self._thresholds(threshold)
        if classes is not None:
            classes = tuple(arguments.channel_list(classes, self._record.classes, "classes").tolist())
        try:  # the calls for a stream are all alike, so their arguments are checked once
            query = self._known_query(place, threshold, classes, *options)
        except TypeError:  # one cannot be hashed, and this says which
            query = self._query(place, threshold, classes, *options)
        rooms = self._rooms[query.has_masks]
        room = spare = rooms.take()
        while status := self._run(reads, len(reads), query.options, query.scene, *room.arguments):
            if status != Status.OVER_CAPACITY:
                raise error_for(status)
            room = self._make_room(query.has_masks, min(8 * room.capacity, query.most))
        count = room.count[0]
        if query.lists is None:
            found: Any = self._result(reads, query, room, slice(count), 0)
        else:
            owners = room.integers[:count, query.field]
            found = [
                self._result(reads, query, room, np.flatnonzero(owners == x), x) for x in range(query.lists)
            ]
        rooms.give_back(room if room.nbytes <= _MOST_KEPT else spare)
        return found

    def _result(self, reads: list[Span], query: _Query, room: _Room, rows: Any, number: int) -> Detections:
        """The size of the masks' crops is known only now, so they take a call of their own."""
        found = room.copied(rows)
        if query.frames is None:
            return found
        edges, ffi = np.ceil(found.boxes).astype(np.intp), self._library.ffi
        shapes = [(max(y2 - y1, 0), max(x2 - x1, 0)) for x1, y1, x2, y2 in edges.tolist()]
        starts = list(itertools.accumulate(itertools.starmap(operator.mul, shapes), initial=0))
        pixels, structs = (
            np.empty(starts[-1], np.bool_),
            ffi.from_buffer("struct tessgen_detection[]", room.floats[rows]),
        )
        workspace, nbytes = room.of_masks, query.threads * self._record.workspace_bytes
        if len(workspace) < nbytes:
            workspace = ffi.new("char[]", nbytes)
            room.of_masks = workspace if room.nbytes + nbytes <= _MOST_KEPT else room.of_masks
        sources = ffi.new(self._sources, reads), len(reads), query.scene, structs, len(shapes)
        written = workspace, nbytes, ffi.from_buffer("uint8_t[]", pixels), pixels.size
        if status := self._masks.call((*sources, *written), query.threads):
            raise error_for(status)
        crops = [
            np.ndarray(shape, np.bool_, pixels, start) for shape, start in zip(shapes, starts, strict=False)
        ]
        found._crops = MaskCrops(crops, edges[:, :2], query.frames[number])
        return found

    def _thresholds(self, given: Any) -> Any:
        """A list as a tuple with one for each channel. Anything else is judged with the other arguments."""
        values, record = given.tolist() if isinstance(given, np.ndarray) else given, self._record
        if not isinstance(values, list | tuple):
            return values
        objects = record.classes - bool(record.background)
        if len(values) not in (record.classes, objects):
            raise BindingError(
                f"threshold has {len(values)} numbers; pass one number, or one for each of {objects} classes."
            )
        return tuple(by_class(values, 1.0, record))

    def _query(
        self,
        place: Any,
        threshold: Any,
        classes: Any,
        iou: Any,
        limit: Any,
        agnostic: Any,
        merge: Any,
        masks: Any,
        threads: Any,
    ) -> _Query:
        ffi, record, is_listed = self._library.ffi, self._record, type(threshold) is tuple
        thresholds = [arguments.fraction(x, "threshold") for x in (threshold if is_listed else [threshold])]
        placements = None if place is None else listed_placements(place)
        if arguments.flag(merge, "merge"):
            _check_merge(placements, record, iou)
        limit, least = (
            min(arguments.count(limit, "limit", 0), record.most_candidates * self._batch),
            min(thresholds),
        )
        members = {
            "threshold": least,
            "iou": record.iou if iou is None else arguments.fraction(iou, "iou"),
            "limit": limit,
            "classes": ffi.NULL if classes is None else ffi.new("int32_t[]", [*classes, 0]),  # never null
            "class_count": len(classes or ()),
            "agnostic": arguments.flag(agnostic, "agnostic"),
            "thresholds": ffi.new("float[]", thresholds) if is_listed else ffi.NULL,
            "merge": bool(merge),
        }
        options = ffi.new("struct tessgen_detect_options *", members)
        most = min(limit, record.most_candidates) * self._batch
        masks, threads = arguments.flag(masks, "masks") and bool(record.mask_size), admit_threads(threads)
        if placements is None:
            lists = self._batch if self._batch > 1 else None
            query = _Query(options, ffi.NULL, lists, _SAMPLE, most, masks, None, threads, members)
        else:
            scene, held = self._scene(placements, merge)
            lists = None if merge or isinstance(place, Placement) else len(placements)
            frames = [each.size for each in placements] if masks and placements else None
            query = _Query(options, scene, lists, _PLACEMENT, most, False, frames, threads, (members, held))
        for name, greatest in list(self._reach.items()):
            if least >= greatest < 1 and self._reach.pop(name, None) is not None:
                warn_caller(out_of_reach(least, name, greatest))
        return query

    def _scene(self, placements: Sequence[Placement], merge: bool) -> tuple[Pointer, Any]:
        """Unless they are merged, each placement gets a frame of its own. Only a frame's size is read."""
        new, size = self._library.ffi.new, (self._record.size[0], self._record.size[1])
        for each in placements:
            if each.tensor_size not in (None, size):
                raise BindingError(
                    f"a placement is for an image of {each.tensor_size}, and this model's boxes are in "
                    f"one of {size}. Pass the placement that its pre got."
                )
            check_placement(each, size, self._batch)
            if self._record.is_oriented:
                _check_shape(each)
        frames = new("struct tessgen_frame[]", [([], *each.size) for each in placements])
        places = [(x.source, x.target, 0 if merge else at, x.sample) for at, x in enumerate(placements)]
        listed = new("struct tessgen_placement[]", places)
        return new("struct tessgen_scene *", (frames, len(places), listed, len(places))), (frames, listed)


def _check_merge(placements: Sequence[Placement] | None, record: DetectorRecord, iou: Any) -> None:
    if placements is None or len({each.size for each in placements}) > 1:
        found = (
            f"its frames have the sizes {sorted({x.size for x in placements})}"
            if placements
            else "it is None"
        )
        raise BindingError(f"merge needs a place that lists parts of one frame, and {found}. Pass those.")
    if iou is None and record.iou >= 1:
        raise BindingError(
            f"merge is given without iou. {record.family} does not suppress, so an object in two tiles would "
            "come twice. Pass the overlap at which two boxes are one object, such as iou=0.5."
        )


def _check_shape(place: Placement) -> None:
    (a, b), (c, d) = (
        (right - left, bottom - top) for left, top, right, bottom in (place.source, place.target)
    )
    if abs(a * d - b * c) > max(a, b, c, d):
        raise BindingError(
            f"a placement stretches {b}x{a} to {d}x{c}, and a stretched oriented box is no rectangle. Fit "
            "the frame with 'letterbox' or 'crop'."
        )
