"""Hold a pack's `detect` to the reference: on objects and on random bytes, between guard pages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessgen import reference
from tessgen.emitting.bundle import Bundle
from tessgen.emitting.entries import DETECT
from tessgen.planning.detection import Detector
from tessgen.reading.project import Project
from tessgen.reference.detection import Found
from tessgen.tools.detections import Outputs
from tessrun.arrays.views import Array
from tessrun.contents.detectors import detector_from
from tessrun.frames.placement import Placement
from tessrun.status import Status

from . import structs
from .runner import PACK, Linked, Runner
from .trials import MismatchError, differences

_DETECTION = np.dtype(
    [
        ("box", "f4", 4),
        ("score", "f4"),
        *((name, "i4") for name in ("class", "anchor", "sample", "placement")),
        ("oriented", "f4", 5),
    ]
)
_UNWRITTEN = 0xA5
_MOST_CROPS = 4  # of one call, for the reference is slow


def alone(bundle: Bundle) -> Bundle:
    """A pack's bundle with no source but the detector's."""
    files = {path: text for path, text in bundle.files.items() if path.endswith((".h", "/detect.c"))}
    own = set(DETECT.suffixes) & set(bundle.pack_entries[bundle.name].suffixes)
    return replace(
        bundle,
        files=files,
        entries={},
        pack_entries={bundle.name: bundle.pack_entries[bundle.name].only(*sorted(own))},
    )


def verify(runner: Runner, project: Project, seed: int = 0) -> str:
    """Try each way of passing the buffers. Say on what."""
    rng = np.random.default_rng(seed)
    for turn, options in enumerate(_options(project, rng)):
        outputs = Outputs(project, by_head=turn % 3 == 1, padded=turn % 2 == 1)
        if turn % 4 == 3:
            buffers = outputs.random(rng)
        else:
            buffers = outputs.encoded([outputs.objects(rng, 12) for _ in range(outputs.batch)], rng)
        places = _mosaic(outputs.detector, outputs.batch, rng) if turn % 5 > 2 else None
        try_call(runner, outputs, buffers, places, turn % 2 == 0, **options)
    return "objects and random bytes, in the image and in frames"


def _options(project: Project, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    assert project.detector
    some = rng.integers(0, project.detector.classes, 1 + project.detector.classes // 2).tolist()
    yield from ({}, {"threshold": 0.5, "classes": some}, {"threshold": 0.002, "iou": 0.7, "limit": 40})
    yield from ({"limit": 40}, {"iou": 0.1, "agnostic": True}, {"iou": 1.0, "limit": 30}, {"iou": 0.0})
    yield {"threshold": 0.0, "limit": 20, "iou": 0.3}
    yield {"merge": True, "iou": 0.2, "limit": 14}
    yield {"threshold": rng.uniform(0.1, 0.9, project.detector.classes).tolist(), "classes": some}


def _mosaic(detector: Detector, batch: int, rng: np.random.Generator) -> list[Placement]:
    """Two parts of a frame side by side in each sample. One's source leaves the frame."""
    (height, width), places = detector.size, []
    targets = (0, 0, max(width // 3, 1), height), (width // 2, height // 4, width, height)
    for sample in range(batch):
        for left, target in zip((-30, 101), targets, strict=True):
            rows = int(rng.integers(100, 1200))
            same_shape = max(rows * (target[2] - target[0]) // (target[3] - target[1]), 1)
            right = left + same_shape if detector.is_oriented else 1900 - 3 * left
            places.append(Placement((1080, 1920), (left, 7, right, 7 + rows), target, sample))
    return places


def try_call(
    runner: Runner,
    outputs: Outputs,
    buffers: Sequence[Array],
    places: Sequence[Placement] | None = None,
    at_end: bool = True,
    spare: int = 1,
    **options: Any,
) -> int:
    """Compare whole arrays, with room for `spare` more than it should find. Return how many that is."""
    record = detector_from(runner.contents["detector"])
    samples = range(outputs.batch) if places is None else sorted({each.sample for each in places})
    what, merge, options = f"with {options}", options.pop("merge", False), {"iou": record.iou} | options
    parts = [_rows(outputs, buffers, each, places, options) for each in samples]
    rows = [np.concatenate(each) for each in zip(*parts, strict=True)]
    count = len(rows[0])
    capacity = max(count + spare, 0)
    rows = [each[:capacity] for each in rows]
    if merge:
        kept = _merged(rows[0], record.is_oriented, options)
        rows = [each[kept] for each in rows]
    sizes = _DETECTION.itemsize, 12 * record.keypoints, int(np.prod(record.mask_size or 0))
    prefills = [np.full(capacity * size, _UNWRITTEN, np.uint8) for size in sizes]
    workspace = np.full(record.workspace_bytes + record.kept_bytes * capacity, _UNWRITTEN, np.uint8)
    sources = np.array([(0, each.nbytes) for each in buffers], np.uint64)
    inputs = Linked(sources, {16 * at: each for at, each in enumerate(buffers)}), len(buffers)
    arrays: list[Array | int] = [workspace, workspace.nbytes, *prefills, capacity, np.full(1, -1, np.int64)]
    _, *actual = runner.call(
        PACK,
        "_detect",
        at_end,
        *inputs,
        _options_struct(merge=merge, **options),
        0 if places is None else _scene_struct(places, merge),
        *arrays,
        status=Status.OVER_CAPACITY if count > capacity else Status.OK,
    )
    for written, prefill in zip(rows, prefills, strict=True):
        prefill[: written.nbytes] = np.frombuffer(written.tobytes(), np.uint8)
    if merge:  # what was dropped may be left after the results
        prefills[0][rows[0].nbytes :] = actual[0][rows[0].nbytes :]
    expected: list[Array] = [*prefills, np.array([len(rows[0])], np.int64)]
    for name, size, ours, theirs in zip(
        ("box", "keypoints", "mask", "count"), (*sizes, 8), actual, expected, strict=True
    ):
        wrong, offset = differences(ours, theirs)
        if wrong:
            raise MismatchError(
                f"{what}, {wrong} wrong bytes, the first in the {name} of detection {offset // size}"
            )
    if places and record.mask_size:
        found = rows[0][:_MOST_CROPS]
        crops = outputs.crops(buffers, ((x["anchor"], x["box"], places[x["placement"]]) for x in found))
        pixels = np.concatenate([np.zeros(0, np.bool_), *map(np.ravel, crops)])
        made, shares = ~pixels.view(np.uint8), 1 + count % 3
        room = np.full(shares * record.workspace_bytes, _UNWRITTEN, np.uint8)
        for part in range(shares):
            given = _scene_struct(places, merge), found, len(found), room, room.nbytes, made, made.size
            _, made = runner.call(PACK, "_detect_masks_part", at_end, *inputs, *given, part, shares)
        wrong, offset = differences(made, pixels)
        if wrong:
            raise MismatchError(f"{what}, {wrong} wrong pixels in the masks' crops, the first at {offset}")
    return count


def _rows(
    outputs: Outputs,
    buffers: Sequence[Array],
    sample: int,
    places: Sequence[Placement] | None,
    options: dict[str, Any],
) -> list[Array]:
    """One sample's detections, keypoints and masks, as C writes them."""
    own = {at: (x.source, x.target, x.size) for at, x in enumerate(places or ()) if x.sample == sample}
    found = outputs.expected(buffers, sample, placements=list(own.values()) or None, **options)
    rows = np.zeros(len(found.scores), _DETECTION)
    rows["box"], rows["score"], rows["class"], rows["anchor"] = found[:4]
    rows["sample"], rows["placement"] = sample, -1
    rows["oriented"] = 0 if found.oriented is None else found.oriented
    points = np.zeros((len(rows), 0), np.float32) if found.keypoints is None else found.keypoints.copy()
    numbered = found._replace(anchors=np.arange(len(rows), dtype=np.int32))
    moved = reference.to_frames(numbered, list(own.values()), outputs.detector.size)
    for index, part in zip(own, moved, strict=True):
        rows["box"][part.anchors], rows["placement"][part.anchors] = part.boxes, index
        rows["oriented"][part.anchors] = 0 if part.oriented is None else part.oriented
        if part.keypoints is not None:
            points[part.anchors] = part.keypoints
    return [rows, points, np.zeros((len(rows), 0)) if found.masks is None else found.masks]


def _merged(rows: Array, is_oriented: bool, options: dict[str, Any]) -> Array:
    """The indices of those that are left, in their order."""
    numbers, oriented = np.arange(len(rows), dtype=np.int32), rows["oriented"] if is_oriented else None
    found = Found(rows["box"], rows["score"], rows["class"], numbers, None, None, oriented)
    return reference.merge(
        [found], options["iou"], options.get("limit", 300), options.get("agnostic", False)
    ).anchors


def _options_struct(threshold: Any = 0.25, classes: Sequence[int] | None = None, **members: Any) -> Linked:
    links: dict[tuple[int | str, ...], Array] = {}
    if classes is not None:
        links[0, "classes"], members["class_count"] = np.array(classes, np.int32), len(classes)
    if np.ndim(threshold):
        links[0, "thresholds"], threshold = np.array(threshold, np.float32), 1
    return structs.linked("detect_options", [{"threshold": threshold, "limit": 300} | members], links)


def _scene_struct(places: Sequence[Placement], in_one_frame: bool) -> Linked:
    frames = structs.array("frame", [([], *each.size) for each in places])
    return structs.scene(frames, places, in_one_frame)
