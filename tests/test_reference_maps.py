"""The reference for maps and masks, against literal numbers, the formula in FP64, and PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.fp64_maps import enlarged
from support.tools import need_module
from tessgen import reference

pytestmark = pytest.mark.filterwarnings("error")

NAN, INF = np.nan, np.inf
ODD_NAN = np.uint32(0xFFC01234).view(np.float32)
IMAGE = (64, 64)
PLACEMENTS = {
    "stretched": ((0, 0, 333, 187), (0, 0, 64, 64), (187, 333)),
    "shrunk": ((0, 0, 11, 7), (0, 0, 64, 64), (7, 11)),
    "letterbox": ((0, 0, 320, 180), (0, 14, 64, 50), (180, 320)),
    "crop": ((31, 17, 250, 160), (3, 9, 61, 47), (180, 320)),
    "source leaves the frame": ((-40, -13, 350, 150), (0, 0, 64, 64), (180, 320)),
    "target leaves the tensor": ((0, 0, 320, 180), (-25, -3, 89, 70), (180, 320)),
}


def f32(values):
    return np.array(values, np.float32)


def bits(values):
    return f32(values).view(np.uint32).tolist()


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def stretched(height, width):
    return (0, 0, width, height), (0, 0, 64, 64), (height, width)


def line(cells, width, source=None, target=(0, 64), **options):
    """One row of cells, brought to a frame of one row. One column must give the same."""
    (left, right), head = source or (0, width), f32(cells).reshape(1, -1, 1)
    wide = (left, 0, right, 1), (target[0], 0, target[1], 64), (1, width)
    high = (0, left, 1, right), (0, target[0], 64, target[1]), (width, 1)
    across = reference.to_frame(head, wide, IMAGE, **options).ravel()
    assert bits(reference.to_frame(head.swapaxes(0, 1), high, IMAGE, **options).ravel()) == bits(across)
    return across


@pytest.mark.parametrize("name", PLACEMENTS)
def test_values_labels_and_masks_are_within_the_bounds_of_fp64(name):
    head, placement = noise(16, 21, 5), PLACEMENTS[name]
    exact = enlarged(head, placement, IMAGE)
    seen = ~np.isnan(exact[..., 0])
    assert_allclose(reference.to_frame(head, placement, IMAGE, NAN), exact, 0, 1e-4 * np.ptp(head))
    labels = reference.labels(head, placement, IMAGE, 255)
    assert np.mean(labels == np.where(seen, exact.argmax(axis=2), 255)) >= 0.9999
    mask = reference.mask_crop(head[..., 0], (0, 0, *placement[2][::-1]), placement, IMAGE)
    assert np.mean(mask[seen] == (exact[seen, 0] > 0)) >= 0.9999


@pytest.mark.slow
@pytest.mark.parametrize("frame", [(270, 480), (333, 187), (32, 43), (13, 9), (7, 200), (1, 1)])
def test_a_stretched_picture_is_pytorchs_interpolate(frame):
    torch = need_module("torch")
    head = noise(32, 43, 19)
    planes = torch.from_numpy(head).permute(2, 0, 1)[None]
    planes = torch.nn.functional.interpolate(planes, frame, mode="bilinear", align_corners=False)
    theirs = planes[0].permute(1, 2, 0).numpy()
    assert_allclose(reference.to_frame(head, stretched(*frame), IMAGE), theirs, 0, 1e-4 * np.ptp(head))
    assert np.mean(reference.labels(head, stretched(*frame), IMAGE) == theirs.argmax(axis=2)) >= 0.9999


def test_values_by_hand():
    assert line([0, 8], 4).tolist() == [0, 2, 6, 8]
    assert line([0, 8, 16, 48], 2).tolist() == [4, 32]
    assert line([5], 3).tolist() == [5, 5, 5]
    frame = reference.to_frame(f32([[0, 16], [32, 112]])[..., None], stretched(4, 4), IMAGE)
    assert frame.dtype == np.float32
    assert frame[..., 0].tolist() == [[0, 4, 12, 16], [8, 16, 32, 40], [24, 40, 72, 88], [32, 52, 92, 112]]


def test_a_position_is_rounded_down():
    # The positions are -0.3, 0.1, 0.5, 0.9 and 1.3. A tenth of 2^23 is 838860.8.
    assert line([0, 2**23], 5).tolist() == [0, 838860, 4194304, 7549747, 8388608]


def test_rows_are_joined_across_and_then_down():
    head = f32([[2**25, -(2**25)], [1, 1]])[..., None]  # down first would lose the ones
    assert reference.to_frame(head, stretched(1, 1), IMAGE).item() == 0.5


def test_positions_are_exact_where_their_products_pass_64_bits():
    # The first pixel's centre is at the middle of the source, and half a pixel more.
    source, target = (np.array([-(2**30), 2**30]) + shift for shift in (0, 32))
    assert line(np.arange(32768), 2, tuple(source), tuple(target)).tolist() == [16639.5, 17151.5]


def test_a_letterbox_does_not_bleed_in():
    assert line([NAN, 0, 8, INF], 4, target=(16, 48)).tolist() == [0, 2, 6, 8]
    assert line([NAN, 0, 8, INF], 2, target=(24, 40)).tolist() == [2, 6]
    assert line([64, 0, 0, 0], 2, target=(15, 19)).tolist() == [32, 24]  # it touches the first cell


def test_pixels_beyond_the_source_are_outside():
    assert line([0, 8], 7, source=(1, 5), outside=-1).tolist() == [-1, 0, 2, 6, 8, -1, -1]
    assert line([0, 8], 2, source=(-1, 3), outside=-1).tolist() == [2, 6]
    assert line([1, 8], 2, source=(5, 9)).tolist() == [0, 0]


def test_pixels_beyond_the_tensor_are_outside():
    assert line([0, 8], 7, target=(-32, 80), outside=-1).tolist() == [-1, -1, 0, 2, 6, 8, -1]
    assert line([2, 8], 3, target=(-16, 80), outside=-1).tolist() == [2, 5, -1]  # centres at 0, 32 and 64
    for target in [(64, 128), (-64, 0), (500, 600), (-600, -500)]:
        assert line([2, 8], 2, target=target, outside=-1).tolist() == [-1, -1]


def test_a_neighbour_of_no_weight_has_no_effect():
    cells = [1, INF, 2, NAN, -INF, 3]
    assert bits(line(cells, 6)) == bits(cells)
    assert line([1, INF], 4).tolist() == [1, INF, INF, INF]
    assert bits(line([-0.0, -0.0], 2)) == [0, 0]  # but it counts as +0


def test_every_nan_has_the_same_bits():
    assert bits(line([INF, -INF], 4)) == bits([INF, NAN, NAN, -INF])
    assert bits(line([ODD_NAN], 2, source=(0, 1), outside=ODD_NAN)) == [0x7FC00000] * 2


def test_a_label_is_taken_after_enlarging():
    head = f32([[[10, 6, 0], [0, 6, 10]]])  # class 1 wins in no cell
    assert reference.labels(head, stretched(1, 3), IMAGE).tolist() == [[0, 1, 2]]


def test_the_first_greatest_wins_and_the_first_nan_beats_all():
    head = f32([[[1, 7, 7], [INF, NAN, NAN], [-INF, -INF, -INF], [-1, -0.0, 0], [1, INF, INF]]])
    assert reference.labels(head, stretched(1, 5), IMAGE).tolist() == [[1, 1, 0, 1, 1]]
    assert reference.labels(f32([[[0, 2], [2, 0]]]), stretched(1, 3), IMAGE).tolist() == [[1, 0, 0]]


def test_rounding_can_tie_a_class_with_one_that_beats_it_in_every_cell():
    head = f32([[[2**23 + 1, 2**23 + 2], [2**23 + 2, 2**23 + 3]]])
    assert reference.labels(head, stretched(1, 3), IMAGE).tolist() == [[1, 0, 1]]


@pytest.mark.parametrize(("channels", "dtype"), [(256, np.uint8), (257, np.uint16), (65536, np.uint16)])
def test_labels_widen_past_256_channels(channels, dtype):
    labels = reference.labels(f32(np.arange(channels))[None, None], stretched(2, 1), IMAGE)
    assert labels.dtype == dtype and labels.tolist() == [[channels - 1]] * 2


@pytest.mark.parametrize(
    ("channels", "outside", "words"),
    [(2, 256, "outside is 256"), (300, -1, "outside is -1"), (65537, 0, "65537 channels")],
)
def test_a_label_that_does_not_fit_is_refused(channels, outside, words):
    with pytest.raises(ValueError, match=words):
        reference.labels(noise(1, 1, channels), stretched(1, 1), IMAGE, outside)


def test_a_crop_is_that_part_of_the_enlarged_logits():
    logits, placement = noise(16, 21), PLACEMENTS["letterbox"]
    crop = reference.mask_crop(logits, f32([10.25, 20, 200, 90.5]), placement, IMAGE)
    assert crop.dtype == np.bool_
    assert_array_equal(crop, reference.to_frame(logits[..., None], placement, IMAGE)[20:91, 11:200, 0] > 0)


def test_a_pixel_of_a_mask_is_set_above_zero():
    crop = reference.mask_crop(f32([[1, 0, NAN, INF, -1]]), (0, 0, 5, 1), stretched(1, 5), IMAGE)
    assert crop.tolist() == [[True, False, False, True, False]]


def test_an_integer_logit_is_first_rounded_to_fp32():
    logits = np.array([[2**24 + 1, -(2**24)]])
    assert reference.mask_crop(logits, (0, 0, 3, 1), stretched(1, 3), IMAGE).tolist() == [
        [True, False, False]
    ]


def test_no_pixel_of_a_crop_is_outside():
    placement = (1, 0, 3, 1), (0, 0, 64, 64), (1, 4)
    assert reference.mask_crop(f32([[1, 1]]), (0, 0, 4, 1), placement, IMAGE).tolist() == [[True] * 4]


@pytest.mark.parametrize(
    ("box", "shape"),
    [((2, 1, 2, 4), (3, 0)), ((1.25, 1.5, 4, 2), (0, 2)), ((5, 1, 2, 3), (2, 0)), ((5, 5, 1, 1), (0, 0))],
)
def test_an_empty_or_inside_out_box_has_no_pixels(box, shape):
    assert reference.mask_crop(noise(2, 2), box, stretched(8, 8), IMAGE).shape == shape


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_anchors_of_coefficients_run_through_the_levels(dtype):
    heads = [np.array([[[1, 2, 3, 4], [5, 6, 7, 8]]], dtype), np.array([[[9, 0, 0, 9]]], dtype)]
    prototypes = np.array([[[10, 1]]], dtype)
    assert [reference.mask_logits(i, heads, prototypes).item() for i in range(6)] == [12, 34, 56, 78, 90, 9]
    assert reference.mask_logits(3, heads, prototypes, "class_major").item() == 68
    for anchor in (-1, 6):
        with pytest.raises(ValueError, match="anchors 0 to 5"):
            reference.mask_logits(anchor, heads, prototypes)


def test_logits_of_codes_are_exact():
    codes = np.full((1, 1, 301), 255, np.int16)
    assert reference.mask_logits(0, [codes], codes).tolist() == [[301 * 255 * 255]]


def test_a_query_has_its_own_channel_of_masks():
    boxes, scores = f32([[[0.5, 0.5, 1, 1]] * 2 + [[0.25, 0.5, 0.5, 1]]]), f32([[[0.5], [0], [0.75]]])
    head = noise(16, 16, 3)
    options = {"activation": "none", "box_activation": "none", "prototypes": head}
    found = reference.detect("rfdetr", IMAGE, [boxes], [scores], **options)
    assert found.anchors.tolist() == [2, 0]
    assert_array_equal(found.masks, [(head[..., 2] > 0) & (np.arange(16) < 8), head[..., 0] > 0])
    assert_array_equal(reference.mask_logits(1, None, head), head[..., 1])


def test_probabilities_are_within_the_bounds_of_fp64():
    rows = noise(2, 3, 100) * 5
    e = np.exp(rows.astype(np.float64))
    for activation, exact in [("softmax", e / e.sum(axis=-1, keepdims=True)), ("sigmoid", e / (1 + e))]:
        chances = reference.probabilities(rows, activation)
        assert chances.dtype == np.float32
        assert_allclose(chances, exact, 0, 1e-6)


def test_probabilities_at_the_extremes():
    tiny = reference.probabilities(f32([-85, -86, -88, -INF, 0, INF, ODD_NAN]), "sigmoid")
    assert tiny[0] > 1e-37 and bits(tiny[1:]) == bits([0, 0, 0, 0.5, 1, NAN])
    rows = f32([[0, -86], [3, 3], [0, -INF], [ODD_NAN, 0], [INF, 0], [-INF, -INF]])
    assert bits(reference.probabilities(rows, "softmax")) == bits(
        [[1, 0], [0.5, 0.5], [1, 0]] + [[NAN] * 2] * 3
    )
    with pytest.raises(ValueError, match="sigmoid, softmax"):
        reference.probabilities(rows, "none")
