"""With every default, a pack gives its publisher's answer, or is refused with the way to that answer."""

import json

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests
from support.commands import tessgen
from support.detectors import NUMBERS, Stored, manifest_of, ssd, yolo
from support.paths import EXAMPLES, REAL_PACKS

NV12 = tg.Pixels(format="nv12")
IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
BF16 = [Stored("bfloat16")]
TENSORFLOW = {"per_cell": (3, 6, 6, 6, 6, 6), "grids": [(n, n) for n in (19, 10, 5, 3, 2, 1)]}
TORCHVISION = {"per_cell": (6,) * 6, "grids": [(n, n) for n in (20, 10, 5, 3, 2, 1)]}


@pytest.fixture
def load(tmp_path):
    return lambda manifest, **options: tg.load_pack(manifests.written(tmp_path, manifest), **options)


@pytest.fixture
def planned(tmp_path):
    return lambda manifest, detect: detectors.project_of(tmp_path, manifest, detect).detector


def refused(message):
    return pytest.raises(tg.AdmissionError, match=message)


def classifier(codes=None, stated=None):
    """`codes` is the range of its INT8 input. Without that it takes BF16."""
    b = manifests.Builder()
    x = b.input("images", (1, 8, 8, 3))
    b.manifest["input_nodes"][0]["input_range"] = stated
    multiplier = codes and 255 / (codes[1] - codes[0])
    x = b.quantize(x, multiplier, round(-128 - codes[0] * multiplier)) if codes else b.cast(x)
    return b.finish(b.dequantize(*b.mla([x], [b.edge("raw", (1, 16), "int8")])))


def blank(pack):
    """Heads in which no anchor is a candidate."""
    lows = (
        max(head.range[0], -20) if "class" in head.name or "conf" in head.name else 0 for head in pack.outputs
    )
    return [np.full(head.shape[1:], low, np.float32) for head, low in zip(pack.outputs, lows, strict=True)]


def found_in(pack, heads, **options):
    return pack.detect(*pack.encode_outputs(*heads), **options)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (classifier((-2.118, 2.64)), r"codes stand for -2.1.*fit: mean 123.675 116.28 103.53 and std 58.395"),
        (classifier((0, 255)), r"default mean 0 and std 255, pixels become 0 to 1.*fit: mean 0 and std 1 "),
        (
            classifier((0, 1), [-1, 1]),
            r"input_range is -1 to 1.*fit: mean 127.5 and std 127.5 \(-1 to 1\)\. ",
        ),
        (classifier(None, [0, 0]), "does not show the range.*--mean and --std"),
        (classifier(), "does not show the range"),
    ],
)
def test_no_numbers_are_guessed(manifest, message, load):
    with refused(message):
        load(manifest, pixels=NV12)


@pytest.mark.parametrize(
    ("manifest", "pixels", "message"),
    [
        (classifier((0, 1)), {"mean": 127.5, "std": 127.5}, "must share 60%.*--no-range-check"),
        (classifier((0, 1)), {"mean": 0, "std": 1}, "probably meant mean 0 and std 255"),
        (classifier((0, 1)), {"values": np.arange(256)}, "with these values"),
        (classifier((-1, 1)), {"mean": 0.5, "std": 0.5}, "probably meant mean 127.5 and std 127.5"),
        (classifier(), {"mean": 0.5, "std": 0.5}, "probably meant mean 127.5 and std 127.5"),
        (classifier(), {"mean": IMAGENET[0]}, "no std is given"),
        (classifier(), {"std": IMAGENET[1]}, "no mean is given"),
        (classifier(), {"mean": 0.5, "std": 1}, "probably meant mean 127.5 and std 255"),
        (classifier(None, [0, 1.7]), {"std": 255}, "must share 60%"),
    ],
)
def test_numbers_that_do_not_fit_are_refused(manifest, pixels, message, load):
    with refused(message):
        load(manifest, pixels=tg.Pixels(**pixels))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("manifest", "flags"),
    [
        (classifier((0, 1), [0, 0]), ["--pixels"]),
        (classifier(None, [0, 1.6]), ["--pixels"]),
        (classifier((-2.118, 2.64)), ["--mean", *IMAGENET[0], "--std", *IMAGENET[1]]),
        (classifier(), ["--std", 1]),
        (classifier(), ["--no-range-check"]),
        (classifier((0, 1)), ["--mean", 127.5, "--std", 127.5, "--no-range-check"]),
    ],
)
def test_numbers_that_fit_or_are_insisted_on_are_taken(manifest, flags, tmp_path, capsys):
    assert tessgen("explain", manifests.written(tmp_path, manifest), *flags) == 0
    assert not capsys.readouterr().err


def test_where_a_pack_shows_no_range_only_a_known_publisher_does(load):
    with refused("probably meant mean 0 and std 255"):
        load(classifier(), pixels=tg.Pixels(0, 1), detect="yolov8")
    with refused("no mean or std is given"):
        load(classifier(), pixels=NV12, detect=tg.Detect("ssd", priors=[(0.5,) * 4]))


def test_a_familys_numbers_are_held_to_the_pack_too(load):
    with refused("the family's usual mean 127.5 and std 127.5, pixels become -1 to 1"):
        load(ssd(**TENSORFLOW, size=(300, 300)), pixels=NV12, detect="ssd")


@pytest.mark.parametrize(("geometry", "side", "iou"), [(TENSORFLOW, 300, 0.6), (TORCHVISION, 320, 0.55)])
def test_a_published_ssd_is_read_as_its_publisher_does(geometry, side, iou, tmp_path):
    manifest = ssd(**geometry, size=(side, side), named=False)
    manifest["input_nodes"][0]["input_range"] = [-1, 1]
    read = detectors.project_of(tmp_path, manifest, "ssd", pixels=NV12)
    pixels, detector = read.plans["images"].op.pixels, read.detector
    assert (pixels.mean, pixels.std, detector.iou) == ((127.5,) * 3, (127.5,) * 3, iou)
    expected = ("yx", "sigmoid") if side == 300 else ("xy", "softmax")
    assert (detector.offsets, detector.activation) == expected


@pytest.mark.slow
@pytest.mark.parametrize("path", [x for x in REAL_PACKS if x.name.startswith(("ssd", "yolo"))], ids=str)
def test_the_real_detectors_need_only_a_format_and_a_family(path):
    is_ssd = path.name.startswith("ssd")
    pack = tg.load_pack(path, pixels=NV12, detect="ssd" if is_ssd else "yolov8", reverse=True)
    frame = np.full((1620, 1920), 128, np.uint8)
    frame[:540], frame[540:1080] = 16, 235
    place = pack.place((1080, 1920), "stretch" if is_ssd else "letterbox")
    (image,) = pack.decode_inputs(*pack.pre(frame, place=place))
    expected = (-1, -1, 1) if is_ssd else (114 / 255, 0, 1)
    assert image[0, [0, 145, 299 if is_ssd else 499], 0, 0] == pytest.approx(expected, abs=0.005)


def test_a_yolo_fills_its_letterbox_with_114(tmp_path):
    path = EXAMPLES / "detector_mpk.json"
    pack, frame = tg.load_pack(path, pixels=tg.Pixels(), detect="yolov8"), np.zeros((90, 160, 3), np.uint8)
    for how in ({"place": pack.place((90, 160), "letterbox")}, {"at": (9, 9)}):
        assert pack.pre(frame, **how)[0][0] == pack.kernels["images"](frame, **how)[0] == 114 - 128
        assert pack.pre(frame, **how, fill=0)[0][0] == -128
    assert tessgen("build", path, "--pixels", "--detect", "yolov8", "--sources-only", "-o", tmp_path) == 0
    assert "#define DETECTOR_FILL 114" in (tmp_path / "detector/include/detector.h").read_text()


@pytest.mark.parametrize("family", ["yolov8", "yolo26"])
@pytest.mark.parametrize("numbers", [(255 / 640, -128), (255.0, -128)], ids=["pixels", "fractions"])
def test_decoded_boxes_are_no_distances(family, numbers, planned):
    grids = (80, 80), (40, 40), (20, 20)
    with refused("before it decodes its boxes") as caught:
        planned(yolo(4, 80, grids, size=(640, 640), numbers=NUMBERS | {"bbox": numbers}), family)
    assert family == "yolo26" or "yolo26" not in str(caught.value)


@pytest.mark.parametrize("detect", ["yolo26", tg.Detect("yolo26", strides=[6.4], activation="sigmoid")])
def test_queries_are_no_grid(detect, planned):
    detr = manifest_of([("class_logit", (1, 100, 92)), ("bbox", (1, 100, 4))], (640, 640), named=False)
    with refused("no stride gives a grid of 1x100 on an image of 640x640"):
        planned(detr, detect)


def test_a_third_head_needs_its_role_named(planned):
    heads = [("bbox_0", (8, 12, 64)), ("class_logit_0", (8, 12, 15)), ("class_logit_1", (8, 12, 1))]
    manifest = manifest_of(heads, named=False)
    for detect in ("yolov8", tg.Detect("yolov8", scores=[2]), tg.Detect("yolov8", boxes=[0], scores=[2])):
        with refused(
            "has 15 channels for each anchor, and no name.*--detect-keypoints.*angles or objectness"
        ):
            planned(manifest, detect)
    sums = planned(manifest, tg.Detect("yolov8", boxes=[0], scores=[1]))
    pose = planned(manifest, tg.Detect("yolov8", scores=[2], keypoints=[1]))
    assert (sums.classes, sums.keypoints, pose.classes, pose.keypoints) == (15, 0, 1, 5)
    assert planned(yolo(classes=1, keypoints=17, named=False), "yolov8").keypoints == 17
    for classes, numbers in ((2, NUMBERS), (1, NUMBERS | {"keypoint": (255.0, -128)})):
        with refused("has 51 channels for each anchor, and no name"):
            planned(yolo(classes=classes, keypoints=17, named=False, numbers=numbers), "yolov8")


@pytest.mark.parametrize(("name", "family"), [("angle_0", "yolo_decoded"), ("objectness_logit_0", "yolo26")])
def test_a_head_that_changes_the_answer_is_never_left_out(name, family, planned):
    heads = [("bbox_0", (8, 12, 4)), ("class_logit_0", (8, 12, 15)), (name, (8, 12, 1))]
    with refused("the results would be wrong"):
        planned(manifest_of(heads, stored=BF16), tg.Detect(family, boxes=[0], scores=[1]))


def test_an_even_count_of_keypoint_channels_needs_its_shape(planned):
    with refused("8 points of x, y and visibility, 12 points of x and y.*--detect-keypoint-shape"):
        planned(yolo(keypoints=8), "yolov8")
    for shape in ((8, 3), (12, 2), (7, 3)):
        assert planned(yolo(keypoints=8), tg.Detect("yolov8", keypoint_shape=shape)).keypoint_shape == shape
    with refused("too few"):
        planned(yolo(keypoints=8), tg.Detect("yolov8", keypoint_shape=(9, 3)))
    kites = "explain", EXAMPLES / "kites_mpk.json", "--detect", "yolo26"
    assert (tessgen(*kites), tessgen(*kites, "--detect-keypoint-shape", 4, 3)) == (1, 0)


@pytest.mark.parametrize(
    ("name", "numbers", "activation"),
    [
        ("class_prob", (11.0, 40), "sigmoid"),
        ("class_prob", (255.0, -128), "none"),
        ("class_prob", (127.0, 0), "none"),
        ("class_logit", (255.0, -128), "none"),
        ("class_logit", (255.0, 0), "sigmoid"),
        ("class_prob", (56.0, -16), "sigmoid"),
        ("class_prob", (82.0, -46), None),
        ("class_prob", (80.0, 0), None),
        ("class_prob", (20.0, -128), None),
    ],
)
def test_the_range_of_scores_decides_against_their_name(name, numbers, activation, planned):
    manifest = yolo(4, scores=name, numbers=NUMBERS | {name: numbers})
    if activation:
        assert planned(manifest, "yolo26").activation == activation
    else:
        with refused("could hold probabilities or logits.*--detect-activation"):
            planned(manifest, "yolo26")


def test_scores_that_show_nothing_or_disagree_need_their_activation(planned):
    with refused("decodes its boxes to pixels.*has no range.*--detect-activation"):
        planned(yolo(4, stored=BF16), "yolo26")
    heads = [
        ("bbox_0", (8, 12, 4)),
        ("class_prob_0", (8, 12, 5)),
        ("bbox_1", (4, 6, 4)),
        ("class_logit_1", (4, 6, 5)),
    ]
    with refused("unlike 'out_1/class_prob_0'"):
        planned(manifest_of(heads), "yolo26")


@pytest.mark.parametrize(
    ("sides", "per_cell", "side"),
    [
        ((40, 20, 10, 5, 3), (6,) * 5, 320),
        ((19, 10, 5, 3, 2, 1), (6,) * 6, 300),
        ((20, 10, 5, 3, 2, 1), (3, 6, 6, 6, 6, 6), 320),
        ((19, 10, 5, 3, 2, 1), (3, 6, 6, 6, 6, 6), 304),
    ],
)
def test_no_other_ssd_gets_built_in_priors(sides, per_cell, side, planned):
    manifest = ssd(per_cell, 3, [(n, n) for n in sides], size=(side, side))
    count = sum(n * n * each for n, each in zip(sides, per_cell, strict=True))
    fields = {"priors": np.full((count, 4), 0.5), "offsets": "xy", "activation": "softmax"}
    for missing in fields:
        with refused(f"missing:\n- {missing}, .*\nIts heads") as caught:
            planned(manifest, tg.Detect("ssd", **fields | {missing: None}))
        assert "torchvision" not in str(caught.value)
    assert planned(manifest, tg.Detect("ssd", **fields)).iou == 0.45


def test_ssd300_needs_its_order(planned):
    manifest = ssd((4, 6, 6, 6, 4, 4), 3, [(n, n) for n in (38, 19, 10, 5, 3, 1)], size=(300, 300))
    fields = {"priors": np.full((8732, 4), 0.5), "offsets": "xy", "activation": "softmax"}
    with refused("--detect-order"):
        planned(manifest, tg.Detect("ssd", **fields))
    for order in ("anchor_major", "class_major"):
        assert planned(manifest, tg.Detect("ssd", **fields, order=order)).order == order


def test_a_stride_is_the_power_of_two_that_rounds_up_to_the_grid(load):
    manifest = yolo(4, 2, [(68, 120)], size=(540, 960), numbers=NUMBERS | {"bbox": (16.0, -128)})
    pack = load(manifest, detect="yolo26", reverse=True)
    boxes, scores = blank(pack)
    boxes[66, 10], scores[66, 10, 1] = 1, 0.9
    assert found_in(pack, [boxes, scores]).boxes.tolist() == [[76, 524, 92, 540]]


def test_other_strides_must_be_given(planned, tmp_path, capsys):
    manifest = yolo(grids=[(6, 9), (3, 5)], size=(60, 90))
    with refused("no power of two.*--detect-strides"):
        planned(manifest, "yolov8")
    for strides, message in (([20, 10], "a stride of 20 cannot give"), ([10], "one for each of 2 levels")):
        with refused(message):
            planned(manifest, tg.Detect("yolov8", strides=strides))
    path = manifests.written(tmp_path, manifest)
    assert tessgen("explain", "--detect-strides", 10, 20, path, "--detect", "yolov8", "--json") == 0
    assert json.loads(capsys.readouterr().out)["detector"]["strides"] == [10, 20]


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    manifest = yolo(4, 2, [(8, 12)], numbers=NUMBERS | {"bbox": (16.0, -128)})
    return tg.load_pack(
        manifests.written(tmp_path_factory.mktemp("p"), manifest), detect="yolo26", reverse=True
    )


def test_a_yolo_suppresses_at_seven_tenths(direct, planned):
    boxes, scores = blank(direct)
    # The second overlaps the first by 7/9, and the third by 3/5.
    boxes[4, 4:7], scores[4, 4:7, 0] = 4, (0.9, 0.8, 0.7)
    assert found_in(direct, [boxes, scores]).anchors.tolist() == [52, 54]
    assert len(found_in(direct, [boxes, scores], iou=1)) == 3
    assert planned(yolo(), "yolov8").iou == 0.7


@pytest.mark.parametrize(
    "place",
    [
        tg.Placement((32, 96), (0, 0, 96, 32), (0, 16, 96, 48)),
        tg.Placement((32, 96), (0, -16, 96, 48), (0, 0, 96, 64)),
    ],
    ids=["letterbox", "leaving"],
)
def test_an_object_outside_the_frame_is_no_candidate(place, direct):
    boxes, scores = blank(direct)
    boxes[0, 3], scores[0, 3, 0] = (2, 0.5, 2, 1.5), 0.9  # rows 0 to 16
    boxes[1, 3], scores[1, 3, 0] = (2, 1.5, 2, 0.75), 0.5  # rows 0 to 18, which the other would suppress
    for given in (place, {"images": place}):
        assert found_in(direct, [boxes, scores], place=given, limit=1).boxes.tolist() == [[12, 0, 44, 2]]
    with pytest.raises(tg.BindingError, match="'other' is not known"):
        found_in(direct, [boxes, scores], place={"other": place})


def test_an_ssd_clips_before_it_suppresses(load):
    # They overlap by half, and wholly once they are clipped.
    priors = [(0, 0.5, 1, 0.5), (-0.5, 0.5, 2, 0.5)]
    detect = tg.Detect("ssd", priors=priors, offsets="xy", activation="sigmoid")
    pack = load(ssd((2,), 3, [(1, 1)], stored=BF16), detect=detect, reverse=True)
    boxes, scores = blank(pack)
    scores[0, 0, [1, 4]] = 2, 1
    assert found_in(pack, [boxes, scores], iou=0.6).boxes.tolist() == [[0, 16, 48, 48]]


@pytest.mark.parametrize("columns", [6, 12])
def test_scores_and_classes_are_no_points(columns):
    with pytest.raises(tg.BindingError, match=r"found\.boxes"):
        tg.Placement((9, 9), (0, 0, 9, 9), (0, 0, 3, 3)).to_frame(np.zeros((2, columns)))
