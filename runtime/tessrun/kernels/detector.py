"""Call a pack's `detect` entry, and give what it found as arrays."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tessrun.arrays.views import Array
from tessrun.contents.detectors import DetectorRecord, greatest_score
from tessrun.errors import BindingError, brief_repr, warn_caller
from tessrun.frames.crops import Crops
from tessrun.frames.placement import Placement
from tessrun.status import Status, error_for

from . import arguments
from .buffers import Pointer, Span
from .entries import Compiled
from .scenes import check_placement, listed_placements
from .selection import out_of_reach
from .workspaces import Spares

_FIRST_ROOM = 300  # detections for each sample; a call that finds more makes more room
_MOST_KEPT = 16 << 20  # bytes of a room that has grown; a larger one is freed after its call
_FIELDS = 9  # in a struct tessgen_detection: the box, the score, and then these
_CLASS, _ANCHOR, _SAMPLE, _PLACEMENT = range(5, _FIELDS)


@dataclasses.dataclass(eq=False, slots=True)
class Detections:
    """What `detect` found, the best first.

    `boxes` is (N, 4), as x1, y1, x2, y2. `keypoints` is (N, K, 3), and `masks` is (N, h, w), where the model
    has them. `numpy.asarray` gives (N, 6): the box, the score and the class.
    """

    boxes: Array
    scores: Array
    classes: Array
    anchors: Array
    keypoints: Array | None = None
    masks: Array | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("Detections hold several arrays, so they become one only by a copy.")
        rows = np.column_stack([self.boxes, self.scores, self.classes.astype(np.float32)])
        return rows if dtype is None else rows.astype(dtype)


class _Query(NamedTuple):
    """The structs of one set of arguments. Calls only read them."""

    options: Pointer
    scene: Pointer
    lists: int | None  # of results, where a list is returned
    field: int  # that says which of those a detection belongs to
    most: int  # detections
    held: Any


class _Room:
    """A workspace, and arrays for `capacity` detections."""

    def __init__(self, ffi: Any, record: DetectorRecord, capacity: int) -> None:
        self.capacity, self.count = capacity, ffi.new("size_t *")
        self.floats = np.empty((capacity, _FIELDS), np.float32)
        self.integers = self.floats.view(np.int32)
        self.keypoints = np.empty((capacity, record.keypoints, 3), np.float32) if record.keypoints else None
        self.masks = np.empty((capacity, *record.mask_size), np.bool_) if record.mask_size else None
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
        self.arguments = ffi.from_buffer(workspace), workspace.size, *pointers, capacity, self.count

    def copied(self, rows: Any) -> Detections:
        # Indexing by an array has copied already.
        own = np.ndarray.copy if type(rows) is slice else np.asarray
        return Detections(
            self.floats[rows, :4].copy(),
            self.floats[rows, 4].copy(),
            self.integers[rows, _CLASS].copy(),
            self.integers[rows, _ANCHOR].copy(),
            None if self.keypoints is None else own(self.keypoints[rows]),
            None if self.masks is None else own(self.masks[rows]),
        )


class Detector:
    """The entry `detect`. `heads` holds the name and the greatest value of each output."""

    def __init__(
        self, library: Compiled, record: DetectorRecord, batch: int, heads: Sequence[tuple[str, float]]
    ) -> None:
        self._library, self._record, self._batch = library, record, batch
        self._run = getattr(library.lib, record.entry)
        self._rooms = Spares(functools.partial(_Room, library.ffi, record, _FIRST_ROOM * batch))
        self._known_query = functools.lru_cache(16, typed=True)(self._query)
        # The greatest score of each level, until a warning has been given.
        self._reach = {heads[at][0]: greatest_score(heads[at][1], how) for at, how in record.scores}

    def __call__(
        self, reads: list[Span], place: Any, threshold: Any, iou: Any, limit: Any, classes: Any, agnostic: Any
    ) -> Detections | list[Detections]:
        place = tuple(place) if type(place) in (list, Crops) else place
        if classes is not None:
            classes = tuple(arguments.channel_list(classes, self._record.classes, "classes").tolist())
        try:  # the calls for a stream are all alike, so their arguments are checked once
            query = self._known_query(place, threshold, iou, limit, classes, agnostic)
        except TypeError:  # one cannot be hashed, and this says which
            query = self._query(place, threshold, iou, limit, classes, agnostic)
        room = spare = self._rooms.take()
        while status := self._run(reads, len(reads), query.options, query.scene, *room.arguments):
            if status != Status.OVER_CAPACITY:
                raise error_for(status)
            room = _Room(self._library.ffi, self._record, min(8 * room.capacity, query.most))
        count = room.count[0]
        found: Detections | list[Detections]
        if query.lists is None:
            found = room.copied(slice(count))
        else:
            owners = room.integers[:count, query.field]
            found = [room.copied(np.flatnonzero(owners == each)) for each in range(query.lists)]
        self._rooms.give_back(room if room.nbytes <= _MOST_KEPT else spare)
        return found

    def _query(self, place: Any, threshold: Any, iou: Any, limit: Any, classes: Any, agnostic: Any) -> _Query:
        ffi, record = self._library.ffi, self._record
        threshold = arguments.fraction(threshold, "threshold")
        iou = record.iou if iou is None else arguments.fraction(iou, "iou")
        limit = min(arguments.count(limit, "limit", 0), record.most_candidates)
        if not isinstance(agnostic, bool | np.bool_):
            raise BindingError(f"agnostic is {brief_repr(agnostic)}; pass True or False.")
        listed = ffi.NULL if classes is None else ffi.new("int32_t[]", [*classes, 0])  # not null if empty
        options = ffi.new(
            "struct tessgen_detect_options *",
            (threshold, iou, limit, listed, len(classes or ()), bool(agnostic)),
        )
        most = limit * self._batch
        if place is None:
            query = _Query(options, ffi.NULL, self._batch if self._batch > 1 else None, _SAMPLE, most, listed)
        else:
            placements = listed_placements(place)
            scene, held = self._scene(placements)
            lists = None if isinstance(place, Placement) else len(placements)
            query = _Query(options, scene, lists, _PLACEMENT, most, (listed, held))
        for name, greatest in list(self._reach.items()):
            if threshold >= greatest < 1 and self._reach.pop(name, None) is not None:
                warn_caller(out_of_reach(threshold, name, greatest))
        return query

    def _scene(self, placements: Sequence[Placement]) -> tuple[Pointer, Any]:
        """Each placement gets a frame of its own, of which only the size is read."""
        new = self._library.ffi.new
        for each in placements:
            check_placement(each, (self._record.size[0], self._record.size[1]), self._batch)
        frames = new("struct tessgen_frame[]", [([], *each.size) for each in placements])
        places = [(each.source, each.target, at, each.sample) for at, each in enumerate(placements)]
        listed = new("struct tessgen_placement[]", places)
        return new("struct tessgen_scene *", (frames, len(places), listed, len(places))), (frames, listed)
