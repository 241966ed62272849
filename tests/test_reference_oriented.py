"""The reference for oriented boxes, against literal numbers and the overlap in FP64."""

import numpy as np
import pytest

from support import fp64_detection
from tessgen import reference
from tessgen.reference.detection import Found

pytestmark = pytest.mark.filterwarnings("error")


def detect(name, distances, angles, **options):
    """Detect in one row of cells, whose stride is 8."""
    boxes, turns = np.float32([distances]), np.float32(angles).reshape(1, -1, 1)
    options |= {"activation": "none", "angles": [turns], "bins": 1}
    return reference.detect(name, (8, 8 * len(angles)), [boxes], [np.ones_like(turns)], **options)


def found_at(oriented):
    """These boxes, in order of falling score."""
    index = np.arange(len(oriented), dtype=np.int32)
    boxes = np.float32(fp64_detection.around(oriented))
    return Found(boxes, np.float32(1 / (index + 1)), index * 0, index, None, None, np.float32(oriented))


@pytest.mark.parametrize(("name", "value"), [("yolov8", np.log(3)), ("yolo26", np.pi / 2)])
def test_a_quarter_turn_by_hand(name, value):
    found = detect(name, [(1, 1, 3, 2)], [value])
    np.testing.assert_allclose(found.oriented, [(0, 12, 32, 24, np.pi / 2)], atol=1e-5)
    np.testing.assert_allclose(found.boxes, [(-12, -4, 12, 28)], atol=1e-5)


def test_a_yolo26_keeps_its_angle_and_drops_one_with_no_cosine():
    found = detect("yolo26", [(1, 1, 1, 1)] * 4, [-0.0, 1001, np.nan, -1000], iou=1)
    assert found.oriented[:, 4].tobytes() == np.float32([-0.0, -1000]).tobytes()


def test_crossed_boxes_do_not_overlap_though_their_upright_boxes_do():
    found = detect("yolo26", [(40, 2, 40, 2)] * 3, [np.pi / 4, -np.pi / 4, np.pi / 4], iou=0.3)
    assert found.anchors.tolist() == [0, 1]


@pytest.mark.parametrize("iou", [0.05, 0.3, 0.5, 0.7])
def test_suppression_is_greedy_over_the_overlap_in_fp64(iou):
    rows = np.float32(np.random.default_rng(0).uniform((0, 0, 3, 3, -4), (150, 150, 90, 40, 4), (300, 5)))
    overlaps, kept = fp64_detection.rotated_overlap(rows[:, None], rows), []
    for index in range(len(rows)):
        nearest = overlaps[index, kept].max(initial=0)
        assert abs(nearest - iou) > 1e-5
        kept += [index] if nearest < iou else []
    assert 1 < len(kept) < len(rows)
    assert reference.merge([found_at(rows)], iou).anchors.tolist() == kept


def test_each_pair_changes_at_its_overlap_in_fp64():
    pairs = np.float32(np.random.default_rng(1).uniform((0, 0, 10, 5, -4), (20, 20, 90, 40, 4), (100, 2, 5)))
    for pair in pairs:
        overlap = fp64_detection.rotated_overlap(*pair)
        assert [len(reference.merge([found_at(pair)], overlap + by).scores) for by in (-1e-5, 1e-5)] == [1, 2]


def test_a_box_is_mapped_and_not_clipped():
    letterbox = ((0, 0, 200, 100), (0, 25, 100, 75), (100, 200))
    (mapped,) = reference.to_frames(found_at([(50, 5, 8, 8, 1), (5, 30, 40, 20, np.pi / 2)]), [letterbox])
    assert mapped.anchors.tolist() == [1]
    assert mapped.oriented.tobytes() == np.float32([(10, 10, 80, 40, np.pi / 2)]).tobytes()
    np.testing.assert_allclose(mapped.boxes, [(-10, -30, 30, 50)], atol=1e-4)


@pytest.mark.parametrize(("source", "target"), [((200, 21), (100, 10)), ((21, 200), (10, 100))])
def test_the_longer_side_of_the_target_gives_the_scale(source, target):
    (mapped,) = reference.to_frames(
        found_at([(5, 5, 4, 3, 0)]), [((0, 0, *source), (0, 0, *target), (200, 200))]
    )
    assert mapped.oriented[0, 2:4].tolist() == [8, 6]


def test_a_placement_that_stretches_is_refused():
    found, target = found_at([(5, 5, 4, 3, 0)]), (0, 0, 100, 50)
    assert len(reference.to_frames(found, [((0, 0, 200, 102), target, (200, 200))])[0].scores) == 1
    with pytest.raises(ValueError, match="stretches"):
        reference.to_frames(found, [((0, 0, 200, 103), target, (200, 200))])
