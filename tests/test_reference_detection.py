"""The reference for detection, against literal numbers, the formulas in FP64, and OpenCV."""

import numpy as np
import pytest

from support import fp64_detection
from support.tools import need_module
from tessgen import reference
from tessgen.reference.detection import Found
from tessgen.reference.functions import cos_sin, exp

pytestmark = pytest.mark.filterwarnings("error")

NAN, INF = np.nan, np.inf
ODD_NAN = np.uint32(0xFFC01234).view(np.float32)
SSD_300 = [(n, n) for n in (19, 10, 5, 3, 2, 1)]
SSD_320 = [(n, n) for n in (20, 10, 5, 3, 2, 1)]


def f32(values):
    return np.array(values, np.float32)


def row(cells):
    """A head of one level, which has one row of cells."""
    return [f32(cells)[None]]


def detect_boxes(boxes, scores, **options):
    """Detect among given boxes, as a YOLO26 whose stride is 1."""
    x = np.arange(len(boxes)) + 0.5
    centres = np.stack([x, np.full_like(x, 0.5)] * 2, axis=1)
    distances = (np.array(boxes) - centres) * (-1, -1, 1, 1)
    options = {"activation": "none", **options}
    size = (100, 200) if "placements" in options else (1, len(boxes))  # which holds the targets
    return reference.detect("yolo26", size, row(distances), row(scores), strides=[1], **options)


def detect_v8(scores, **options):
    bins = row(np.zeros((len(scores), 64)))
    return reference.detect("yolov8", (1, len(scores)), bins, row(scores), **options)


def detect_priors(boxes, scores, size=(100, 200), **options):
    """Detect among given boxes, as an SSD with one cell and one class."""
    first, second = np.hsplit(f32(boxes), 2)
    priors = np.hstack([(first + second) / 2, second - first])
    heads = row([np.zeros(priors.size)]), row([np.ravel([(0, score) for score in scores])])
    return reference.detect("ssd", size, *heads, activation="none", priors=priors, **options)


def last_cell(size, grid, **options):
    """Detect one box, which is the last cell of a YOLO26 of one level."""
    scores = np.zeros((*grid, 1), np.float32)
    scores[-1, -1] = 1
    boxes = np.full((*grid, 4), 0.5, np.float32)
    return reference.detect("yolo26", size, [boxes], [scores], activation="none", **options)


def pairs(found):
    return list(zip(found.anchors.tolist(), found.classes.tolist(), strict=True))


def test_exp_is_within_three_parts_in_ten_million():
    x = np.linspace(-87, 88, 500_001).astype(np.float32)
    assert exp(x).dtype == np.float32
    assert np.abs(exp(x) / np.exp(x.astype(np.float64)) - 1).max() < 3e-7


def test_exp_at_its_ends():
    x = f32([0, -0.0, -87.00001, -3e38, -INF, 88.00001, 3e38, INF, NAN])
    np.testing.assert_array_equal(exp(x), [1, 1, 0, 0, 0, INF, INF, INF, NAN])


def test_cos_and_sin_are_within_three_ten_millionths():
    a = f32(np.r_[np.linspace(-1000, 1000, 200_001), np.linspace(-4, 4, 200_001)])
    for ours, theirs in zip(cos_sin(a), (np.cos, np.sin), strict=True):
        assert ours.dtype == np.float32
        assert np.abs(ours - theirs(a.astype(np.float64))).max() < 3e-7


def test_cos_and_sin_at_their_ends():
    cos, sin = cos_sin(f32([0, 1000.0001, -1000.0001, INF, -3e38, NAN]))
    np.testing.assert_array_equal([cos, sin], [[1] + [NAN] * 5, [0] + [NAN] * 5])


def test_probabilities_get_no_second_sigmoid():
    found = detect_v8((f32([[-128], [102]]) + 128) / 255, activation="none")
    assert pairs(found) == [(1, 0)]
    assert found.scores[0] == pytest.approx(0.902, abs=5e-4)


def test_a_large_bin_does_not_overflow():
    bins = np.zeros((4, 16))
    bins[:, 3] = 100
    found = reference.detect("yolov8", (16, 16), row([bins.ravel()]), row([[1]]), activation="none")
    assert found.boxes.tolist() == [[-40, -40, 56, 56]]


@pytest.mark.parametrize("iou", [1, 0.45])
def test_equal_scores_go_by_anchor(iou):
    boxes = [(2 * i, 0, 2 * i + 1, 1) for i in range(40)]
    found = detect_boxes(boxes, [[(0.5, 0.9, 0.7)[i % 3]] for i in range(40)], iou=iou)
    assert found.anchors.tolist() == [*range(1, 40, 3), *range(2, 40, 3), *range(0, 40, 3)]


def test_equal_scores_of_an_anchor_go_by_class():
    found = detect_boxes([(0, 0, 1, 1)] * 2, [[0.5, 0.25, 0.5], [0.5, 0.75, NAN]], iou=1)
    assert pairs(found) == [(1, 1), (0, 0), (0, 2), (1, 0)]


def test_empty_boxes_do_not_overlap():
    assert detect_boxes([(5, 5, 5, 5)] * 2, [[0.9], [0.8]], iou=0).boxes.tolist() == [[5, 5, 5, 5]] * 2


@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
def test_the_background_hides_no_object(activation):
    priors, scores = f32([(10, 10, 4, 4), (10, 10, 16, 2)]), row([[2, 1.5, -9, 2, -9, 1.75]])
    found = reference.detect("ssd", (20, 20), row([[0] * 8]), scores, activation=activation, priors=priors)
    assert pairs(found) == [(1, 2), (0, 1)]
    assert found.boxes.tolist() == [[2, 9, 18, 11], [8, 8, 12, 12]]


def test_the_orders_of_ssd_offsets():
    heads, priors = (row([[10, -5, 5 * np.log(2), 0]]), row([[0, 1]])), f32([(50, 40, 20, 10)])
    for offsets, box in {"xy": (50, 30, 90, 40), "yx": (30, 40, 50, 60)}.items():
        found = reference.detect("ssd", (80, 100), *heads, activation="none", priors=priors, offsets=offsets)
        np.testing.assert_allclose(found.boxes, [box], atol=1e-4)


def test_yolov8_takes_the_first_greatest_value_before_any_filter():
    scores = [[30, 40, 40], [1, NAN, 0], [3, 2, 1]]  # the sigmoids of 30 and 40 are both 1
    assert pairs(detect_v8(scores, activation="sigmoid")) == [(0, 1), (2, 0)]
    assert pairs(detect_v8(scores, activation="sigmoid", classes=[0, 2])) == [(2, 0)]


def test_the_threshold_is_rounded_and_must_be_exceeded():
    scores = [[0.1], [np.nextafter(np.float32(0.1), np.float32(1))]]
    assert pairs(detect_boxes([(0, 0, 1, 1)] * 2, scores, threshold=0.1)) == [(1, 0)]


def test_a_box_may_be_infinite_but_not_nan():
    boxes = [(0, NAN, 1, 1), (-INF, 0, INF, 1), (-INF, 0, INF, 1)]
    assert detect_boxes(boxes, [[1]] * 3, iou=0.1).anchors.tolist() == [1, 2]


def test_only_kept_boxes_suppress():
    boxes, scores = [(0, 0, 3, 1), (1, 0, 4, 1), (2, 0, 5, 1)], [[0.9, 0], [0.8, 0.6], [0.7, 0]]
    assert pairs(detect_boxes(boxes, scores, iou=0.5)) == [(0, 0), (1, 0), (2, 0), (1, 1)]
    assert pairs(detect_boxes(boxes, scores, iou=0.49)) == [(0, 0), (2, 0), (1, 1)]
    assert pairs(detect_boxes(boxes, scores, iou=0.49, agnostic=True)) == [(0, 0), (2, 0)]
    assert pairs(detect_boxes(boxes, scores, iou=0.49, limit=2)) == [(0, 0), (2, 0)]
    assert pairs(detect_boxes(boxes, scores, limit=2)) == [(0, 0), (1, 0)]


@pytest.mark.parametrize(("width", "kept"), [(70, [0, 1]), (71, [0])])
def test_a_yolo26_suppresses_above_seven_tenths(width, kept):
    assert detect_boxes([(0, 0, 100, 1), (0, 0, width, 1)], [[0.9], [0.8]]).anchors.tolist() == kept


def test_a_yolov8_suppresses_above_seven_tenths():
    # Each box is 15 cells wide. Two cells apart they overlap by 13/17, and three apart by 12/18.
    assert detect_v8([[0.9], [0], [0.8], [0.7]], activation="none").anchors.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("whose", "count", "as_rows", "iou"),
    [("tensorflow", 3, False, 0.6), ("torchvision", 6, False, 0.55), ("torchvision", 6, True, 0.45)],
)
def test_an_ssd_suppresses_as_its_priors_publisher_does(whose, count, as_rows, iou):
    size, grids = (300, 300), [(1, 1), (1, 1)]
    rows = reference.priors(whose, size, grids)
    for overlap, kept in [(iou - 0.001, [0, 1]), (iou + 0.001, [0])]:
        offsets, scores = np.zeros((count + 6, 4), np.float32), np.zeros((count + 6, 2), np.float32)
        offsets[:2, 2:] = 5 * np.log([(100, 100), (100, 100 * overlap)] / rows[:2, 2:])
        scores[:2, 1] = 0.9, 0.8
        heads = ([part.reshape(1, 1, -1) for part in np.split(each, [count])] for each in (offsets, scores))
        found = reference.detect("ssd", size, *heads, activation="none", priors=rows if as_rows else whose)
        assert found.anchors.tolist() == kept


def test_an_iou_of_one_drops_nothing():
    assert detect_boxes([(0.1, 0.1, 0.7, 0.9)] * 3, [[1]] * 3, iou=1).anchors.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("size", "grid", "strides", "box"),
    [
        ((540, 960), (68, 120), None, [952, 536, 960, 544]),
        ((33, 20), (1, 1), None, [0, 0, 64, 64]),  # 128 gives that grid too
        ((30, 60), (3, 5), [12], [48, 24, 60, 36]),
        ((16, 16), (2, 2), [7.5], [7.5, 7.5, 15, 15]),
    ],
)
def test_a_level_has_one_stride(size, grid, strides, box):
    assert last_cell(size, grid, strides=strides).boxes.tolist() == [box]


@pytest.mark.parametrize(
    ("grid", "strides", "message"),
    [((1, 100), None, "Give strides"), ((80, 40), None, r"\(80, 40\)"), ((80, 80), [8, 16], "each of 1")],
)
def test_a_level_with_no_stride_is_refused(grid, strides, message):
    with pytest.raises(ValueError, match=message):
        last_cell((640, 640), grid, strides=strides)


def test_an_ssd_is_clipped_before_suppression():
    boxes = [(-90, -8, 10, 10), (0, 0, 10, 10), (190, 90, 210, 120), (300, 0, 310, 10), (300, 0, 310, 10)]
    found = detect_priors(boxes, [0.9, 0.8, 0.7, 0.6, 0.5])
    assert found.anchors.tolist() == [0, 2, 3, 4]
    assert found.boxes.tolist() == [[0, 0, 10, 10], [190, 90, 200, 100], [200, 0, 200, 10], [200, 0, 200, 10]]


def test_clipping_hides_no_nan():
    heads, priors = (row([[NAN, 0, 0, 0, 0, 0, INF, 0]]), row([[0, 1, 0, 1]])), f32([(5, 5, 2, 2)] * 2)
    found = reference.detect("ssd", (10, 20), *heads, activation="none", priors=priors)
    assert (found.anchors.tolist(), found.boxes.tolist()) == ([1], [[0, 4, 20, 6]])


LETTERBOX = ((0, 0, 200, 100), (0, 25, 100, 75), (100, 200))


def test_a_box_in_the_border_neither_suppresses_nor_counts():
    boxes, scores = [(0, 5, 10, 25), (0, 75, 10, 90), (0, 6, 10, 26)], [[0.9], [0.8], [0.7]]
    assert detect_boxes(boxes, scores).anchors.tolist() == [0, 1]
    found = detect_boxes(boxes, scores, placements=[LETTERBOX], limit=1)
    assert (found.anchors.tolist(), found.boxes.tolist()) == ([2], [[0, 6, 10, 26]])


@pytest.mark.parametrize(
    ("placements", "kept"),
    [
        ([], []),
        ([((0, 0, 10, 10), (0, 0, 10, 10), (10, 10))], [0, 1, 2]),
        ([((0, 0, 10, 10), (10, 0, 20, 10), (10, 10))], [3]),
        ([((-5, 0, 5, 10), (0, 0, 10, 10), (10, 10))], [1, 2]),  # the left half is fill
        ([((0, 0, 10, 10), (0, 0, 10, 10), (10, 5))], [0]),  # the right half is
        ([((0, 0, 20, 10), (-10, 0, 10, 10), (10, 10))], []),  # the image shows only fill
        ([((20, 0, 30, 10), (0, 0, 10, 10), (10, 10))], []),  # all of it is
        ([((0, 0, 5, 10), (left, 0, left + 5, 10), (10, 10)) for left in (0, 10)], [0, 3]),
    ],
)
def test_a_candidate_shows_in_a_placement(placements, kept):
    boxes = [(1, 1, 5, 5), (5, 1, 10, 5), (7, 7, 7, 7), (10, 1, 15, 5)]
    assert detect_boxes(boxes, [[1]] * 4, placements=placements).anchors.tolist() == kept


def test_a_box_that_spans_a_source_outside_its_frame_does_not_show():
    outside = ((20, 0, 30, 10), (0, 0, 10, 10), (10, 10))
    assert detect_boxes([(-99, 1, 99, 5)], [[1]], placements=[outside]).anchors.tolist() == []


def test_nothing_but_the_limit_caps_the_candidates():
    boxes = [(0, 0, 1, 1)] * 3000 + [(2, 2, 3, 3)]
    assert detect_boxes(boxes, [[1]] * 3001, iou=0.5, limit=2).anchors.tolist() == [0, 3000]


@pytest.mark.parametrize(
    ("family", "channels", "point"), [("yolov8", 64, [24, -16, 0.5]), ("yolo26", 4, [20, -4, 0.5])]
)
def test_keypoints(family, channels, point):
    heads = row(np.zeros((2, channels))), row([[0], [1]])
    keypoints = row([[0] * 6, [1, -1, 0, *[ODD_NAN] * 3]])
    found = reference.detect(family, (4, 16), *heads, activation="none", keypoints=keypoints)
    assert found.keypoints[0, 0].tolist() == point
    assert found.keypoints[0, 1].view(np.uint32).tolist() == [0x7FC00000] * 3


def test_a_mask_is_cut_to_its_box():
    prototypes = np.ones((3, 4, 1), np.float32)
    prototypes[1, 1:3, 0] = 0, NAN
    found = detect_boxes([(0.25, 0.25, 0.75, 1)], [[1]], coefficients=row([[1]]), prototypes=prototypes)
    assert found.masks.tolist() == [[[0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]]]


def test_prototypes_that_were_rounded_up_have_a_power_of_two_too():
    extras = {"coefficients": [f32(np.ones((2, 2, 1)))], "prototypes": f32(np.ones((3, 4, 1)))}
    found = last_cell((9, 13), (2, 2), **extras)
    assert found.boxes.tolist() == [[8, 8, 16, 16]]
    assert found.masks.tolist() == [[[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 1]]]


@pytest.mark.parametrize(
    ("places", "is_set"), [((0, 16, 1), True), ((0, 8, 4), True), ((0, 1, 8), False), ((0, 32, 16), False)]
)
def test_a_dot_product_is_summed_in_lanes(places, is_set):
    terms = np.zeros(33)
    terms[list(places)] = 2**25, -(2**25), 1  # the 1 is lost unless the others cancel first
    found = detect_boxes([(0, 0, 1, 1)], [[1]], coefficients=row([np.ones(33)]), prototypes=row([terms])[0])
    assert found.masks.tolist() == [[[is_set]]]


def test_an_exact_mask_does_not_wrap():
    coefficients = np.array([[[255, 255, 1]]], np.int16)
    prototypes = np.array([[[255, 0, 0], [255, -255, 0], [255, -255, 1], [-255, 0, 0]]], np.int16)
    found = detect_boxes([(0, 0, 1, 1)], [[1]], exact=([coefficients], prototypes))
    assert found.masks.tolist() == [[[True, False, True, False]]]


@pytest.mark.parametrize("options", [{"threshold": 1}, {"limit": 0}, {"classes": []}])
def test_no_detections_keep_their_shapes(options):
    extras = {"keypoints": row([[0] * 6]), "coefficients": row([[1]]), "prototypes": f32(np.ones((3, 4, 1)))}
    found = detect_boxes([(0, 0, 1, 1)], [[1]], iou=0.5, angles=row([[0]]), **extras, **options)
    (mapped,) = reference.to_frames(found, [((0, 0, 1, 1), (0, 0, 1, 1), (1, 1))])
    for result in (found, mapped, reference.merge([mapped] * 2, 0.5)):
        assert [field.shape for field in result] == [(0, 4), (0,), (0,), (0,), (0, 2, 3), (0, 3, 4), (0, 5)]
        assert [field.dtype for field in result] == ["f4", "f4", "i4", "i4", "f4", "?", "f4"]


@pytest.mark.parametrize("activation", ["sigmoid", "softmax", ["none", "sigmoid", "softmax"]])
@pytest.mark.parametrize("family", ["yolov8", "yolo26", "ssd"])
def test_results_are_near_the_formulas_in_fp64(family, activation):
    rng, size, grids = np.random.default_rng(0), (1080, 1900), [(13, 19), (7, 10), (3, 3)]

    def heads(channels):
        return [f32(rng.normal(0, 3, (*grid, channels))) for grid in grids]

    if family == "ssd":
        boxes, scores = heads(6 * 4), heads(6 * 21)
        options = {"priors": reference.priors("torchvision", size, grids), "offsets": "yx"}
    else:
        boxes, scores, options = heads(64 if family == "yolov8" else 4), heads(21), {"keypoints": heads(6)}
        options["strides"] = [99.9, 190, 512]
    arguments, options = (family, size, boxes, scores), {"activation": activation, **options}
    found = reference.detect(*arguments, **options, threshold=0.01, iou=1, limit=1000)
    assert len(found.scores) > 300
    assert (np.diff(found.scores) <= 0).all()
    fp64_detection.assert_close(found, fp64_detection.decode(*arguments, **options))


def test_tensorflow_priors():
    priors = reference.priors("tensorflow", (300, 300), SSD_300)
    assert (priors.shape, priors.dtype) == ((1917, 4), np.float32)
    centres = [(7.8947, 7.8947), (23.6842, 7.8947), (7.8947, 23.6842), (15, 15), (150, 150)]
    np.testing.assert_allclose(priors[[2, 3, 57, 1083, -1], :2], centres, atol=1e-4)
    np.testing.assert_allclose(priors[:3, 2:], [(30, 30), (84.853, 42.426), (42.426, 84.853)], atol=1e-3)
    last = [(285, 285), (403.051, 201.525), (201.525, 403.051), (493.634, 164.545), (164.537, 493.659)]
    np.testing.assert_allclose(priors[-6:, 2:], [*last, (292.404, 292.404)], atol=1e-3)


def test_torchvision_priors():
    priors = reference.priors("torchvision", (320, 320), SSD_320)
    assert priors.shape == (3234, 4)
    assert priors[[5, 6, 120, -1], :2].tolist() == [[8, 8], [24, 8], [8, 24], [160, 160]]
    first = [(64, 64), (84.664, 84.664), (90.51, 45.255), (45.255, 90.51), (110.851, 36.95), (36.95, 110.851)]
    last = [(304, 304), (311.897, 311.897), (320, 214.96), (214.96, 320), (320, 175.514), (175.514, 320)]
    np.testing.assert_allclose(priors[np.r_[:6, -6:0], 2:], first + last, atol=1e-3)


def test_priors_of_a_wide_input():
    size, grids = (100, 200), [(2, 2), (1, 1)]
    assert reference.priors("tensorflow", size, grids)[0].tolist() == [50, 25, 10, 10]
    assert reference.priors("torchvision", size, grids)[0].tolist() == [50, 25, 40, 20]
    assert reference.priors([(0.5, 0.1, 0.3, 2)], size, grids).tolist() == [[100, 10, 60, 200]]


def found_at(boxes, keypoints=None):
    index = np.arange(len(boxes), dtype=np.int32)
    return Found(f32(boxes), f32(index), index, index, keypoints, None)


def test_boxes_are_clipped_to_the_source_in_the_frame_and_keypoints_are_not():
    found = found_at([(0, 0, 99, 99), (20, 30, 25, 35)], f32([[(0, 99, 0.5)], [(20, ODD_NAN, 1)]]))
    (mapped,) = reference.to_frames(found, [((-10, 30, 90, 180), (10, 20, 60, 70), (120, 200))])
    assert mapped.boxes.tolist() == [[0, 30, 90, 120], [10, 60, 20, 75]]
    assert mapped.keypoints.tobytes() == f32([[(-30, 267, 0.5)], [(10, NAN, 1)]]).tobytes()
    assert found.keypoints[0].tolist() == [[0, 99, 0.5]]


def test_a_box_goes_to_the_first_of_the_nearest_placements_in_which_it_shows():
    targets = [(0, 0, 10, 10), (20, 0, 30, 10), (0, 90, 10, 99)]
    boxes = [(21, 1, 23, 3), (9, 0, 21, 2), (9, 0, 22, 2), (-INF, 0, INF, 2), (0, 0, INF, 2)]
    boxes += [(14, 0, 16, 2), (25, 0, INF, 2)]  # in none; and infinitely far from all, but in one
    frames = reference.to_frames(found_at(boxes), [((0, 0, 10, 10), target, (10, 10)) for target in targets])
    assert [frame.anchors.tolist() for frame in frames] == [[1, 3, 4], [0, 2, 6], []]
    assert frames[1].boxes.tolist() == [[1, 1, 3, 3], [0, 0, 2, 2], [5, 0, 10, 2]]


def test_a_box_over_fill_goes_to_a_farther_placement():
    placements = [((0, 0, 10, 10), (0, 0, 10, 10), (10, 4)), ((0, 0, 10, 10), (10, 0, 20, 10), (10, 10))]
    frames = reference.to_frames(found_at([(5, 1, 11, 3)]), placements)
    assert [frame.boxes.tolist() for frame in frames] == [[], [[0, 1, 1, 3]]]


def test_a_threshold_for_each_class():
    scores = [[0.5, 0.5, 0.5], [0.3, 0.7, 0.1]]
    found = detect_boxes([(0, 0, 1, 1)] * 2, scores, threshold=[0.4, 0.6, 0.1], iou=1)
    assert pairs(found) == [(1, 1), (0, 0), (0, 2)]
    # A best class that misses its threshold does not give way to the next.
    assert pairs(detect_v8([[0.5, 0.4], [0.3, 0.4]], activation="none", threshold=[0.6, 0.1])) == [(1, 1)]
    assert pairs(detect_priors([(0, 0, 1, 1)] * 2, [0.2, 0.1], threshold=[-1, 0.15])) == [(0, 1)]
    with pytest.raises(ValueError, match="each of 2 classes"):
        detect_priors([(0, 0, 1, 1)], [1], threshold=[0.5])


def test_merging_goes_by_score_then_by_sample_and_suppresses_across_samples():
    def sample(*rows):
        anchors, lefts, scores, classes = np.array(rows).T
        boxes = f32([(left, 0, left + 10, 10) for left in lefts])
        points, masks = f32(anchors).repeat(3).reshape(-1, 1, 3), (anchors % 2 == 1).reshape(-1, 1, 1)
        return Found(boxes, f32(scores), np.int32(classes), np.int32(anchors), points, masks)

    results = [
        sample((9, 0, 0.8, 0), (7, 50, 0.5, 1), (6, 70, 0.5, 0)),
        sample((5, 1, 0.9, 0), (2, 50, 0.5, 0), (1, 70, 0.5, 0)),
    ]
    assert reference.merge(results, 1).anchors.tolist() == [5, 9, 7, 6, 2, 1]
    assert reference.merge(results, 0.5, agnostic=True).anchors.tolist() == [5, 7, 6]
    assert reference.merge(results, 0.5, limit=2).anchors.tolist() == [5, 7]
    merged = reference.merge(results, 0.5)
    assert pairs(merged) == [(5, 0), (7, 1), (6, 0), (2, 0)]
    assert merged.boxes[:, 0].tolist() == [1, 50, 70, 50]
    assert merged.keypoints[:, 0, 0].tolist() == [5, 7, 6, 2]
    assert merged.masks.ravel().tolist() == [True, True, False, False]
    assert merged.oriented is None


@pytest.mark.slow
@pytest.mark.parametrize("iou", [0.1, 0.45, 0.7])
def test_suppression_equals_opencv(iou):
    cv2, rng, count = need_module("cv2"), np.random.default_rng(0), 3000
    corners, sides = rng.integers(0, 200, (count, 2)), rng.integers(10, 90, (count, 2))
    scores, labels = f32((rng.permutation(count) + 1) / count), rng.integers(0, 4, count)
    table = np.eye(4)[labels] * scores[:, None]
    found = detect_boxes(np.hstack([corners, corners + sides]), table, iou=iou, limit=count)
    rectangles = np.hstack([corners, sides]).tolist()
    theirs = cv2.dnn.NMSBoxesBatched(rectangles, scores.tolist(), labels.tolist(), 0.25, iou)
    assert found.anchors.tolist() == list(theirs)
