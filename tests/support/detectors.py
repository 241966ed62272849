"""Manifests of detectors, and packs with made-up outputs."""

from dataclasses import dataclass

from support.manifests import Builder, written
from tessgen.planning.detection import Detect
from tessgen.reading import project
from tessgen.reading.packs.boundary import Options

# The divisor and the zero point of each kind of INT8 head.
NUMBERS = {
    "bbox": (13.5, -66),
    "class_prob": (255.0, -128),
    "class_logit": (11.0, 40),
    "keypoint": (20.0, 3),
    "mask_coeff": (40.0, 90),
    "mask": (30.0, -100),
    "ssd_loc": (25.0, 5),
    "ssd_confidence": (11.0, 20),
}


@dataclass(frozen=True)
class Stored:
    """How the MLA holds a head."""

    dtype: str = "int8"
    kind: str | None = "blocked"  # None for no tiles
    tile: tuple = (1, 4096, 4096)
    before: tuple = (0, 0, 0)  # rows, columns and channels that are sliced away
    after: tuple = (0, 0, 0)


BLOCKED = Stored()


def manifest_of(heads, size=(64, 96), stored=(BLOCKED,), batch=1, unpack=True, named=True, numbers=NUMBERS):
    """`heads` holds each one's name and shape. They take turns at the ways of `stored`."""
    b, edges = Builder(batch), []
    image = b.tessellate(b.quantize(b.input("images", (1, *size, 3)), 255.12458585747225, -128), (32, 128, 3))
    ways = [stored[index % len(stored)] for index in range(len(heads))]
    for (name, shape), way in zip(heads, ways, strict=True):
        whole = (1, *map(sum, zip(way.before, shape, way.after, strict=True)))
        tile = tuple(map(min, way.tile, whole[1:]))
        name = f"mla_{name}"
        edges.append(
            b.tiled(name, whole, way.dtype, tile, way.kind) if way.kind else b.edge(name, whole, way.dtype)
        )
    results = []
    for index, (edge, (name, shape), way) in enumerate(
        zip(b.mla([image], edges, unpack), heads, ways, strict=True)
    ):
        x = b.detessellate(edge) if way.kind else edge
        if any(way.before + way.after):
            x = b.slice(x, (0, *way.before), (1, *map(sum, zip(way.before, shape, strict=True))))
        label, kind = f"out_{index}/{name if named else index}", name.rstrip("_0123456789")
        results.append(b.dequantize(x, *numbers[kind], label) if way.dtype == "int8" else b.cast(x, label))
    return b.finish(*results)


def yolo(box=64, classes=20, grids=((8, 12), (4, 6)), scores="class_prob", keypoints=0, masks=None, **how):
    """Heads grouped by role, as the vendor has them. `masks` is the prototypes' shape."""
    channels = {
        "bbox": box,
        scores: classes,
        "keypoint": 3 * keypoints,
        "mask_coeff": masks[2] if masks else 0,
    }
    heads = [
        (f"{kind}_{level}", (*grid, count))
        for kind, count in channels.items()
        for level, grid in enumerate(grids)
        if count
    ]
    return manifest_of(heads + [("mask", masks)] * bool(masks), **how)


def ssd(per_cell=(3, 6, 6), classes=7, grids=((5, 7), (3, 4), (1, 1)), **how):
    """Heads grouped by level."""
    heads = [
        (f"{kind}_{level}", (*grid, count * channels))
        for level, (grid, count) in enumerate(zip(grids, per_cell, strict=True))
        for kind, channels in (("ssd_loc", 4), ("ssd_confidence", classes))
    ]
    return manifest_of(heads, **how)


def project_of(folder, manifest, detect, **options):
    detect = Detect(detect) if isinstance(detect, str) else detect
    return project.read(written(folder, manifest), "model", Options(detect=detect, **options))
