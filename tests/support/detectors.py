"""Manifests of detectors, and packs with made-up outputs."""

from dataclasses import dataclass

import numpy as np
import pytest

from support.manifests import Builder, written
from tessgen import pipeline
from tessgen.planning.detection import Detect
from tessgen.reading import project
from tessgen.reading.packs.boundary import Options
from tessgen.tools.detections import Outputs

# The divisor and the zero point of each kind of INT8 head.
NUMBERS = {
    "bbox": (13.5, -66),
    "class_prob": (255.0, -128),
    "class_logit": (11.0, 40),
    "keypoint": (20.0, 3),
    "mask_coeff": (40.0, 90),
    "mask": (30.0, -100),
    "masks": (30.0, 9),
    "ssd_loc": (25.0, 5),
    "ssd_confidence": (11.0, 20),
    "objectness_logit": (11.0, 30),
    "angle": (30.0, 0),
    "output": (12.0, 10),
    **dict.fromkeys(("cls", "obj", "pred_boxes", "dets"), (255.0, -128)),
    "kps": (20.0, 3),
    **dict.fromkeys(("logits", "pred_logits", "labels"), (9.0, 25)),
    "box_logits": (20.0, -4),
}


@dataclass(frozen=True)
class Stored:
    """How the MLA holds a head."""

    dtype: str = "int8"
    kind: str | None = "blocked"  # None for no tiles
    tile: tuple = (1, 4096, 4096)
    before: tuple = (0, 0, 0)  # rows, columns and channels that are sliced away
    after: tuple = (0, 0, 0)
    is_left: bool = False  # as a typed output, with no cast


BLOCKED = Stored()


def manifest_of(heads, size=(64, 96), stored=(BLOCKED,), batch=1, unpack=True, named=True, numbers=NUMBERS):
    """`heads` holds each one's name and shape. They take turns at the ways of `stored`."""
    b, edges = Builder(batch), []
    image = b.tessellate(b.quantize(b.input("images", (1, *size, 3)), 255.12458585747225, -128), (32, 128, 3))
    ways = [stored[index % len(stored)] for index in range(len(heads))]
    for (name, shape), way in zip(heads, ways, strict=True):
        whole = (
            (1, *map(sum, zip(way.before, shape, way.after, strict=True)))
            if len(shape) == 3
            else (*[1] * (way is DENSE), *shape)
        )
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
        if way.is_left:
            x.name = b.manifest["plugins"][2]["output_nodes"][index]["name"] = label
            mla = b.manifest["plugins"][2]["config_params"]
            mla.setdefault("output_types", []).append({"scalar": way.dtype, "shape": list(x.shape)})
            results.append(x)
        else:
            results.append(
                b.dequantize(x, *numbers[kind], label) if way.dtype == "int8" else b.cast(x, label)
            )
    return b.finish(*results)


def of_levels(channels, grids=((8, 12), (4, 6), (2, 3)), numbers=(0, 1, 2), **how):
    """A head for each of `channels`, by name, in each level."""
    heads = [
        (f"{kind}_{number}", (*grid, count))
        for kind, count in channels.items()
        for number, grid in zip(numbers, grids, strict=False)
    ]
    return manifest_of(heads, numbers=NUMBERS | how.pop("ranges", {}), **how)


def of_queries(channels, count=30, leading=(1,), **how):
    return manifest_of([(name, (*leading, count, each)) for name, each in channels.items()], **how)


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


MIXED = (
    Stored("int8", "compact", (3, 5, 7)),
    Stored("bfloat16", "blocked", (2, 4096, 4096)),
    Stored("int8", None, before=(0, 1, 3), after=(1, 0, 2)),
    Stored("bfloat16", "pad16", (4, 4, 32), before=(1, 0, 5)),
    Stored("int8", "blocked", (5, 7, 32), after=(0, 0, 9)),
    Stored("bfloat16", None, after=(0, 0, 1)),
    Stored("bfloat16", "compact", (2, 3, 4096)),
)
INT8S = tuple(each for each in MIXED if each.dtype == "int8")
OWN_PRIORS = np.random.default_rng(0).uniform(0.05, 0.9, (5 * 7 * 2 + 3 * 4 * 5 + 1, 4))
TENSORFLOW = Detect("ssd", priors="tensorflow", offsets="yx", activation="sigmoid")
TORCHVISION = Detect("ssd", priors="torchvision", offsets="xy", activation="softmax")
# Each gives a manifest and its `Detect`. The first three have every piece between them.
CASES = {
    "yolov8, all INT8": lambda: (
        yolo(keypoints=5, masks=(16, 24, 32), scores="class_logit", batch=2),
        "yolov8",
    ),
    "yolo26, mixed": lambda: (
        yolo(4, 19, keypoints=17, masks=(10, 15, 21), stored=MIXED, unpack=False),
        Detect("yolo26", activation="none"),
    ),
    "torchvision": lambda: (ssd((6, 6, 6), 21, stored=MIXED[1:]), TORCHVISION),
    "yolov8, mixed": lambda: (
        yolo(classes=300, masks=(9, 13, 32), stored=MIXED[::-1], size=(70, 101)),
        Detect("yolov8", strides=[8.4, 17]),
    ),
    "yolov8, one class": lambda: (
        yolo(classes=1, grids=((3, 5),), masks=(7, 9, 5), stored=INT8S, size=(41, 70)),
        "yolov8",
    ),
    "yolov8, BF16 logits": lambda: (yolo(scores="class_logit", stored=MIXED[1:2], keypoints=1), "yolov8"),
    "yolo26, logits": lambda: (
        yolo(4, 3, scores="class_logit", masks=(8, 8, 40), stored=INT8S[::-1]),
        "yolo26",
    ),
    "tensorflow": lambda: (ssd(batch=3), TENSORFLOW),
    "own priors": lambda: (
        ssd((2, 5, 1), 2, stored=MIXED, unpack=False),
        Detect("ssd", priors=OWN_PRIORS, offsets="yx", activation="softmax"),
    ),
    "padded rows": lambda: (
        with_stated_types(yolo(4, 5, masks=(6, 6, 7), stored=[Stored("bfloat16", None)], unpack=False)),
        Detect("yolo26", activation="none"),
    ),
}

DENSE, TYPED = Stored(kind=None), Stored("bfloat16", None, is_left=True)
YOLOX = {"bbox": 4, "objectness_logit": 1, "class_logit": 21}
YUNET = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
SCRFD = {"class_logit": 2, "bbox": 8, "keypoint": 20}
RETINAFACE = {"bbox": 8, "class_logit": 4, "keypoint": 20}
DETR, RFDETR = {"logits": 22, "box_logits": 4}, {"dets": 4, "labels": 19}
PIXELS = {"bbox": (2.5, -128)}
# The other families, and the other forms of the first three. The first five have most pieces between them.
CASES |= {
    "oriented": lambda: (
        of_levels({"bbox": 28, "class_logit": 15, "angle": 1}, stored=MIXED, batch=2),
        "yolov8",
    ),
    "yunet": lambda: (of_levels(YUNET, numbers=(8, 16, 32), stored=MIXED[:5]), "yunet"),
    "yolov5": lambda: (of_levels({"output": 3 * 12}, stored=MIXED), Detect("yolov5", priors="coco")),
    "detr": lambda: (of_queries(DETR, batch=2), "detr"),
    "class-major": lambda: (
        ssd((2, 5, 1), 5, stored=MIXED),
        Detect("ssd", priors=OWN_PRIORS, offsets="xy", activation="softmax", order="class_major"),
    ),
    "class-major, sigmoid": lambda: (
        ssd((2, 5, 1), 2),
        Detect("ssd", priors=OWN_PRIORS, offsets="yx", activation="sigmoid", order="class_major"),
    ),
    "oriented yolo26": lambda: (
        of_levels({"bbox": 4, "class_logit": 1, "angle": 1}, stored=MIXED[1::2]),
        "yolo26",
    ),
    "yolo_decoded": lambda: (
        yolo(4, masks=(16, 24, 32), numbers=NUMBERS | PIXELS, stored=MIXED[:3]),
        "yolo_decoded",
    ),
    "yolox": lambda: (of_levels(YOLOX, stored=MIXED[::-1]), "yolox"),
    "yolox, one flat head": lambda: (
        of_levels({"output": 5 + 3}, ((1, 96), (1, 24)), stored=MIXED[1:3]),
        Detect("yolox", activation="none"),
    ),
    "yolov5, activated": lambda: (
        of_levels({"output": 2 * 6}, ((8, 12),), ranges={"output": (255.0, -128)}, batch=2),
        Detect("yolov7", priors=[[(10.3, 13), (31, 17.7)]]),
    ),
    "scrfd": lambda: (of_levels(SCRFD, stored=MIXED, named=False), "scrfd"),
    "retinaface": lambda: (of_levels(RETINAFACE, stored=MIXED[::-1], unpack=False), "retinaface"),
    "rfdetr, typed": lambda: (of_queries(RFDETR, leading=(), stored=[TYPED], unpack=False), "rfdetr"),
    "rfdetr, masks": lambda: (
        manifest_of(
            [("dets", (1, 30, 4)), ("labels", (1, 30, 7)), ("masks", (16, 24, 30))],
            stored=MIXED[::2],
            batch=2,
        ),
        "rfdetr",
    ),
    "dfine": lambda: (of_queries({"pred_boxes": 4, "pred_logits": 33}, stored=INT8S), "dfine"),
    "padded points, 33 bins": lambda: (
        of_levels({"bbox": 4 * 33, "class_prob": 2, "keypoint": 16}, stored=INT8S),
        Detect("yolov8", keypoint_shape=(7, 2)),
    ),
}


def with_stated_types(manifest):
    """Dense outputs that state their types may also come with padded rows."""
    mla, *after = manifest["plugins"][2:-1]
    shapes = [plugin["config_params"]["params"]["input_shapes"][0] for plugin in after]
    mla["config_params"]["output_types"] = [{"scalar": "bfloat16", "shape": shape} for shape in shapes]
    return manifest


def project_of(folder, manifest, detect, **options):
    detect = Detect(detect) if isinstance(detect, str) else detect
    return project.read(written(folder, manifest), "model", Options(detect=detect, **options))


FIELDS = "boxes", "scores", "classes", "anchors", "keypoints", "masks", "oriented"


class Model:
    def __init__(self, folder, manifest, detect):
        read = project_of(folder, manifest, detect)
        self.pack, self.outputs = pipeline.load(read, pipeline.resolve("native")).pack, Outputs(read)
        self.rng = np.random.default_rng(0)

    def scene(self, count=6):
        return self.outputs.encoded(
            [self.outputs.objects(self.rng, count) for _ in range(self.outputs.batch)], self.rng
        )

    def first(self, found):
        return found[0] if self.outputs.batch > 1 else found

    def blank(self):
        return [np.zeros(head.shape[1:], np.float32) for head in self.pack.outputs]

    def detect(self, heads, **options):
        return self.pack.detect(*self.outputs.encoded([dict(enumerate(heads))], self.rng), **options)


def model_fixture(manifest, detect):
    return pytest.fixture(scope="module")(
        lambda tmp_path_factory: Model(tmp_path_factory.mktemp("pack"), manifest, detect)
    )


def assert_same(found, expected):
    for name in FIELDS:
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert (ours is theirs is None) or (ours.shape, ours.dtype, ours.tobytes()) == (
            theirs.shape,
            theirs.dtype,
            theirs.tobytes(),
        ), name
