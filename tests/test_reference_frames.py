"""The reference for frames, against literal bytes and against OpenCV."""

import platform
from types import SimpleNamespace

import numpy as np
import pytest

from support.tools import need_module
from tessgen import reference
from tessrun import AdmissionError, BindingError

# The suffix of OpenCV's conversion, and the shape of a frame.
FORMATS = {
    "nv12": ("YUV2RGB_NV12", lambda h, w: (h * 3 // 2, w)),
    "nv21": ("YUV2RGB_NV21", lambda h, w: (h * 3 // 2, w)),
    "i420": ("YUV2RGB_I420", lambda h, w: (h * 3 // 2, w)),
    "yuyv": ("YUV2RGB_YUYV", lambda h, w: (h, w, 2)),
    "uyvy": ("YUV2RGB_UYVY", lambda h, w: (h, w, 2)),
    "bgr": ("BGR2RGB", lambda h, w: (h, w, 3)),
    "rgba": ("RGBA2RGB", lambda h, w: (h, w, 4)),
    "bgra": ("BGRA2RGB", lambda h, w: (h, w, 4)),
    "gray": ("GRAY2RGB", lambda h, w: (h, w)),
}


def u8(values):
    return np.array(values, np.uint8)


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def pixels(format=None, resize="linear"):
    return SimpleNamespace(format=format, matrix="auto", resize=resize)


def placed(source, target):
    return SimpleNamespace(source=source, target=target)


def test_chroma_follows_the_stored_rows():
    stored = np.full((5, 8), 81, np.uint8)
    stored[4, :2] = 90, 240
    assert reference.to_rgb((stored[:2, :2], stored[4:, :2]), "nv12").tolist() == [[[254, 0, 0]] * 2] * 2


@pytest.mark.parametrize(
    ("matrix", "rgb"),
    [
        ("bt601", [213, 54, 21]),
        ("bt709", [227, 68, 18]),
        ("bt601_full", [201, 62, 33]),
        ("bt709_full", [213, 73, 29]),
    ],
)
def test_each_matrix_in_each_format(matrix, rgb):
    frames = {
        "nv12": [[100, 100], [100, 100], [90, 200]],
        "nv21": [[100, 100], [100, 100], [200, 90]],
        "i420": [[100, 100], [100, 100], [90, 200]],
        "yuyv": [[[100, 90], [100, 200]]] * 2,
        "uyvy": [[[90, 100], [200, 100]]] * 2,
    }
    for format, frame in frames.items():
        assert reference.to_rgb(u8(frame), format, matrix).tolist() == [[rgb] * 2] * 2, format


@pytest.mark.parametrize(("rows", "rgb"), [(576, [213, 54, 21]), (577, [227, 68, 18])])
def test_the_default_matrix_goes_by_the_frames_rows(rows, rgb):
    planes = np.full((rows, 2), 100, np.uint8), np.tile(u8([90, 200]), ((rows + 1) // 2, 1))
    assert (reference.to_rgb(planes, "nv12") == rgb).all()
    assert (reference.to_rgb(np.tile(u8([[100, 90], [100, 200]]), (rows, 1, 1)), "yuyv") == rgb).all()


def test_each_frame_of_a_mosaic_has_its_own_matrix_whatever_is_cropped():
    frames = [u8([[100, 100]] * rows + [[90, 200]] * (rows // 2)) for rows in (576, 578)]
    placements = [placed((0, 0, 2, 2), (left, 0, left + 1, 1)) for left in (0, 1)]
    image, _ = reference.compose(frames, placements, (1, 2), pixels("nv12"))
    assert image.tolist() == [[[213, 54, 21], [227, 68, 18]]]


@pytest.mark.parametrize(
    ("mean", "std", "values"), [(None, None, [0, 1]), (255, None, [-1, 0]), (None, 5, [0, 51])]
)
def test_no_mean_is_0_and_no_std_is_255(mean, std, values):
    unstated = SimpleNamespace(mean=mean, std=std, values=None, channel_order=None)
    assert reference.normalize(u8([0, 255]), unstated).tolist() == values


def test_interleaved_formats():
    frame = u8([[[1, 2, 3, 4]]])
    for format, channels, rgb in [
        ("rgb", 3, [1, 2, 3]),
        ("bgr", 3, [3, 2, 1]),
        ("rgba", 4, [1, 2, 3]),
        ("bgra", 4, [3, 2, 1]),
        ("gray", 1, [1, 1, 1]),
        (None, 4, [1, 2, 3, 4]),
    ]:
        assert reference.to_rgb(frame[..., :channels], format).tolist() == [[rgb]], format
    assert reference.to_rgb(u8([[7]]), None).tolist() == [[[7]]]


def test_odd_planes_are_a_corner_of_even_ones():
    frame = noise(9, 8)
    y, uv, expected = frame[:5, :7], frame[6:].reshape(3, 4, 2), reference.to_rgb(frame, "nv12")[:5, :7]
    for format, planes in [
        ("nv12", (y, uv)),
        ("nv12", (y, frame[6:])),
        ("nv21", (y, uv[..., ::-1])),
        ("i420", (y, uv[..., 0], uv[..., 1])),
    ]:
        assert np.array_equal(reference.to_rgb(planes, format), expected), format


def test_resizing_aligns_centres_and_not_corners():
    assert reference.resize(u8([[0, 100]]), (1, 4)).tolist() == [[0, 25, 75, 100]]
    assert reference.resize(u8([[0], [100]]), (4, 1)).tolist() == [[0], [25], [75], [100]]
    assert reference.resize(u8([[0, 100]]), (1, 5), "nearest").tolist() == [[0, 0, 0, 100, 100]]


def test_whole_ratios_take_the_middle_of_each_block():
    image = noise(12, 24, 3)
    assert np.array_equal(reference.resize(image, (4, 8)), image[1::3, 1::3])
    middle = image.reshape(3, 4, 6, 4, 3)[:, 1:3, :, 1:3].sum(axis=(1, 3))
    assert np.array_equal(reference.resize(image, (3, 6)), (middle + 2) // 4)


@pytest.mark.parametrize(
    ("size", "fit", "options", "source", "target"),
    [
        ((1080, 1920), "letterbox", {}, (0, 0, 1920, 1080), (0, 140, 640, 500)),
        ((1080, 1920), "letterbox", {"center": False}, (0, 0, 1920, 1080), (0, 0, 640, 360)),
        ((1280, 5), "letterbox", {}, (0, 0, 5, 1280), (319, 0, 321, 640)),  # 2.5 rounds to even
        ((1, 9999), "letterbox", {}, (0, 0, 9999, 1), (0, 319, 640, 320)),
        ((1080, 1920), "stretch", {"crop": (-5, 2, 9, 8)}, (-5, 2, 9, 8), (0, 0, 640, 640)),
        ((1080, 1921), "crop", {}, (420, 0, 1500, 1080), (0, 0, 640, 640)),
        ((1080, 1920), "crop", {"center": False}, (0, 0, 1080, 1080), (0, 0, 640, 640)),
        ((50, 50), "crop", {"crop": (1, 2, 8, 42), "into": (4, 4, 24, 14)}, (1, 20, 8, 24), (4, 4, 24, 14)),
        ((9, 1), "crop", {"into": (0, 0, 640, 1)}, (0, 4, 1, 5), (0, 0, 640, 1)),
    ],
)
def test_fitting(size, fit, options, source, target):
    assert reference.fit(size, fit, (640, 640), **options) == (source, target)


def test_fill_surrounds_the_targets_and_is_blended_where_a_source_leaves_its_frame():
    placements = [placed((-1, 0, 1, 1), (0, 0, 4, 1)), placed((0, 0, 1, 1), (3, 1, 5, 2))]
    image, covered = reference.compose([u8([[120]]), u8([[7]])], placements, (2, 5), pixels(), fill=20)
    assert image[..., 0].tolist() == [[20, 45, 95, 120, 20], [20, 20, 20, 7, 7]]
    assert covered.tolist() == [[1, 1, 1, 1, 0], [0, 0, 0, 1, 1]]


def test_fill_is_rgb_and_a_source_may_be_vast():
    vast = placed((0, 0, 10**6, 10**6), (0, 0, 2, 1))
    image, _ = reference.compose([u8([[[1, 2, 3]]])], [vast], (1, 3), pixels("bgr", "nearest"), (7, 8, 9))
    assert image.tolist() == [[[3, 2, 1], [7, 8, 9], [7, 8, 9]]]
    image, covered = reference.compose([], [], (1, 1), pixels("nv12"), 5)
    assert image.tolist() == [[[5, 5, 5]]] and not covered.any()


def composed(*targets, fill=0):
    placements = [placed((0, 0, 2, 2), target) for target in targets]
    return reference.compose([noise(2, 2, 3)] * len(targets), placements, (4, 4), pixels(), fill)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: reference.to_rgb(noise(3, 2), "yv12"), AdmissionError, "format is 'yv12'"),
        (lambda: reference.to_rgb(noise(4, 2), "nv12"), BindingError, "tuple of planes"),
        (lambda: reference.to_rgb((noise(3, 3), noise(1, 2)), "nv12"), BindingError, r"have \(2, 2, 2\)"),
        (lambda: reference.to_rgb(noise(2, 3, 2), "yuyv"), BindingError, "even width"),
        (lambda: reference.to_rgb(noise(2, 2, 4), "rgb"), BindingError, r"have \(2, 2, 3\)"),
        (lambda: reference.resize(np.zeros((2, 2)), (1, 1)), BindingError, "float64"),
        (lambda: reference.resize(noise(2, 2), (0, 1)), AdmissionError, r"size is \(0, 1\)"),
        (lambda: reference.fit((2, 2), "crop", (2, 2), crop=(1, 0, 1, 2)), AdmissionError, "empty"),
        (lambda: composed((4, 0, 5, 4)), BindingError, "within"),
        (lambda: composed((0, 0, 2, 2), (1, 1, 3, 3)), BindingError, "overlaps"),
        (lambda: composed((0, 0, 2, 2), fill=256), BindingError, "fill is 256"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def converted(cv2, frame, format):
    return cv2.cvtColor(frame, getattr(cv2, f"COLOR_{FORMATS[format][0]}"))


def assert_resized_alike(ours, theirs, method, case):
    # OpenCV's wheels for aarch64 replace the generic linear filter with approximations.
    slack = 0 if method == "nearest" or platform.machine() == "x86_64" else 1 if ours.shape[2] == 3 else 4
    assert np.abs(ours.astype(int) - theirs.reshape(ours.shape)).max() <= slack, case


@pytest.mark.slow
def test_every_colour_equals_opencv():
    cv2 = need_module("cv2")
    frame = np.empty((768, 512), np.uint8)  # each pair of U and V, under four values of Y at a time
    frame[512:, 0::2], frame[512:, 1::2] = np.indices((256, 256))
    for block in np.arange(256).reshape(64, 2, 2):
        frame[:512] = np.tile(block, (256, 256))
        assert np.array_equal(reference.to_rgb(frame, "nv12", "bt601"), converted(cv2, frame, "nv12"))


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_formats_equal_opencv(format):
    cv2 = need_module("cv2")
    for height, width in [(2, 2), (6, 2), (482, 642), *2 * np.random.default_rng(0).integers(1, 70, (20, 2))]:
        frame = noise(*FORMATS[format][1](height, width))
        assert np.array_equal(reference.to_rgb(frame, format, "bt601"), converted(cv2, frame, format)), (
            frame.shape
        )


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_resizing_equals_opencv(method, channels):
    cv2, rng = need_module("cv2"), np.random.default_rng(channels)
    cases = [(1080, 1920, 360, 640), (720, 1280, 360, 640), (3, 16384, 2, 1001), (16384, 2, 777, 3)]
    cases += np.exp(rng.uniform(0, 6.5, (200, 4))).astype(int).tolist()  # short sides as often as long ones
    for case in cases:
        image, size = noise(*case[:2], channels), case[2:]
        theirs = cv2.resize(image, size[::-1], interpolation=getattr(cv2, f"INTER_{method.upper()}"))
        assert_resized_alike(reference.resize(image, size, method), theirs, method, case)


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_crops_equal_opencv(format):
    cv2, rng, fill = need_module("cv2"), np.random.default_rng(1), (114, 3, 250)
    frame = noise(*FORMATS[format][1](60, 90))
    bordered = cv2.copyMakeBorder(converted(cv2, frame, format), *[100] * 4, cv2.BORDER_CONSTANT, value=fill)
    for fit in ["letterbox", "stretch", "crop"] * 10:
        corner = rng.integers(-30, 80, 2)
        crop = (*corner, *corner + rng.integers(1, 80, 2))
        source, target = reference.fit((60, 90), fit, (48, 64), crop=crop, into=(3, 1, 60, 44))
        image, covered = reference.compose([frame], [placed(source, target)], (48, 64), pixels(format), fill)
        left, top, right, bottom = np.add(source, 100)
        theirs = cv2.resize(bordered[top:bottom, left:right], (target[2] - target[0], target[3] - target[1]))
        assert_resized_alike(image[target[1] : target[3], target[0] : target[2]], theirs, "linear", crop)
        assert (image[~covered] == fill).all()
