"""The reference's filters and its grey, against literal bytes and against the libraries that they follow."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from support.frames import noise
from support.tools import need_module
from tessgen import reference
from tessgen.reference.filters import METHODS


def resized(rows, size, method):
    return reference.resize(np.uint8(rows), size, method).tolist()


def composed(frame, source, target, size, method, fill=0, format=None, order=None, channels=None):
    pixels = SimpleNamespace(format=format, matrix="bt601", resize=method, channel_order=order)
    place = SimpleNamespace(source=source, target=target)
    return reference.compose([frame], [place], size, pixels, fill, channels)


@pytest.mark.parametrize(
    ("method", "row", "expected"),
    [
        ("pillow_bilinear", [0, 70, 140, 210], [50, 160]),  # 3/7, 3/7 and 1/7
        ("torch_bilinear", [0, 70, 140, 210], [50, 160]),
        ("pillow_bilinear", [0, 100], [0, 25, 75, 100]),
        ("pillow_bicubic", [50, 186], [38, 78, 158, 198]),  # 111/102 and -9/102, then 111/140 and 29/140
        ("torch_bicubic", [50, 186], [38, 78, 158, 198]),
        ("pillow_bicubic", [0, 255], [0, 53, 202, 255]),
        ("area", [0, 90, 180], [30, 150]),
        ("area", [0, 1], [1]),
        ("area", [0, 100], [0, 50, 100]),
        ("area", [0, 100], [0, 0, 100, 100]),
        ("cubic", [0, 64, 128, 0], [26, 70]),  # -3/32, 19/32, 19/32 and -3/32
        ("linear_tf1", [0, 90, 180], [0, 45, 90, 135, 180, 180]),
        ("linear_tf1", [0, 90, 180], [0, 135]),
    ],
)
def test_literal_rows_and_columns(method, row, expected):
    assert resized([row], (1, len(expected)), method) == [expected]
    assert resized(np.transpose([row]), (len(expected), 1), method) == [[each] for each in expected]


def test_area_has_two_taps_on_both_axes_if_either_grows():
    assert resized([[0, 30, 240]], (1, 1), "area") == [[90]]
    assert resized([[0, 30, 240]], (2, 1), "area") == [[20], [20]]


def test_cubic_does_not_clamp_between_its_passes():
    """The first row overshoots to 303, and the second stays at 0."""
    assert resized([[0, 255, 255, 0], [0] * 4], (1, 1), "cubic") == [[152]]


@pytest.mark.parametrize("method", METHODS)
def test_a_picture_that_keeps_its_size_is_left_alone(method):
    assert np.array_equal(reference.resize(noise(70, 131, 3), (70, 131), method), noise(70, 131, 3))


@pytest.mark.parametrize("method", METHODS)
def test_a_target_that_leaves_the_tensor_is_a_part_of_the_whole(method):
    rng, frame = np.random.default_rng(0), noise(50, 90, 3)
    for height, width in rng.integers(1, 200, (20, 2)).tolist():
        left, top = int(rng.integers(1 - width, 30)), int(rng.integers(1 - height, 20))
        target = left, top, left + width, top + height
        image, covered = composed(frame, (0, 0, 90, 50), target, (20, 30), method, fill=7)
        canvas = np.full((500, 500, 3), -1)
        canvas[200 + top :, 200 + left :][:height, :width] = reference.resize(frame, (height, width), method)
        inside = canvas[200:220, 200:230]
        assert np.array_equal(covered, inside[..., 0] >= 0), target
        assert np.array_equal(image, np.where(inside < 0, 7, inside)), target


@pytest.mark.parametrize("method", METHODS)
def test_only_the_visible_part_of_a_vast_target_takes_memory(method):
    frame, target = np.full((300, 200, 3), 99, np.uint8), (-9000, -20000, 23768, 12768)
    tracemalloc.start()
    try:
        image, _ = composed(frame, (0, 0, 200, 300), target, (8, 8), method)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    assert (image == 99).all()


def test_a_tensor_of_one_channel_takes_grey_unless_a_channel_is_picked():
    frame, where = np.uint8([[[0, 0, 255], [0, 255, 0], [255, 0, 0]]]), ((0, 0, 4, 1), (0, 0, 4, 1), (1, 5))
    image, _ = composed(frame, *where, "linear", (100, 0, 0), "bgr", channels=1)
    assert image.tolist() == [[[76], [150], [29], [30], [30]]]
    image, _ = composed(frame, *where, "linear", (100, 0, 0), "bgr", order=(0,), channels=1)
    assert image[..., 0].tolist() == [[255, 0, 0, 100, 100]]


def test_grey_comes_before_resizing():
    frame = noise(9, 9, 3)
    image, _ = composed(frame, (0, 0, 9, 9), (0, 0, 20, 20), (20, 20), "cubic", format="rgb", channels=1)
    assert np.array_equal(image, reference.resize(reference.to_grey(frame), (20, 20), "cubic"))


def cases(count=300):
    """Images and sizes, with short sides as often as long ones. Black and white makes filters overshoot."""
    rng = np.random.default_rng(0)
    sides = [(1, 1, 1, 1), (1, 1, 5, 9), (9, 5, 1, 1), (1080, 1920, 256, 455), (480, 640, 240, 320)]
    sides += [(90, 120, 30, 40), (40, 50, 40, 21), (40, 50, 93, 50), (40, 50, 80, 25), (30, 20, 90, 80)]
    sides += [(2, 32768, 2, 1), (32768, 2, 1, 2), (3, 16384, 2, 1001), (2, 3, 2, 32768), (3, 2, 32768, 2)]
    for turn, case in enumerate(sides + np.exp(rng.uniform(0, 6.2, (count, 4))).astype(int).tolist()):
        image = rng.integers(0, 256, (*case[:2], (3, 1, 3)[turn % 3]), np.uint8)
        yield image // 128 * 255 if turn % 4 == 3 else image, tuple(case[2:])


def assert_within(levels, method, peer):
    for image, size in cases():
        ours = reference.resize(image, size, method)
        apart = np.abs(ours.astype(float) - np.reshape(peer(image, size), ours.shape)).max()
        assert apart <= levels, (image.shape, size)


@pytest.mark.parametrize("shape", [pytest.param("bilinear", marks=pytest.mark.slow), "bicubic"])
def test_pillow_to_the_bit(shape):
    pillow = need_module("PIL.Image")
    method = pillow.Resampling[shape.upper()]

    def an_axis_at_a_time(image, size):  # Pillow 13 would take the vertical pass first for some sizes
        picture = pillow.fromarray(image if image.shape[2] == 3 else image[..., 0])
        return np.asarray(picture.resize((size[1], picture.height), method).resize(size[::-1], method))

    assert_within(0, f"pillow_{shape}", an_axis_at_a_time)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["bilinear", "bicubic"])
def test_pytorch_to_the_bit(shape):
    torch = need_module("torch")

    def interpolated(image, size):
        batch = torch.from_numpy(image[None]).permute(0, 3, 1, 2)  # planes of one column can stop PyTorch
        result = torch.nn.functional.interpolate(batch, size, mode=shape, antialias=True)
        return result[0].permute(1, 2, 0).numpy()

    assert_within(0, f"torch_{shape}", interpolated)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["area", "cubic"])
def test_opencv_within_one_level(method):
    cv2 = need_module("cv2")
    flag = getattr(cv2, f"INTER_{method.upper()}")
    assert_within(1, method, lambda image, size: cv2.resize(image, size[::-1], interpolation=flag))


@pytest.mark.slow
def test_every_grey_equals_opencv():
    cv2, rgb = need_module("cv2"), np.indices((256,) * 3, np.uint8).reshape(3, 4096, 4096).transpose(1, 2, 0)
    assert np.array_equal(reference.to_grey(rgb)[..., 0], cv2.cvtColor(rgb.copy(), cv2.COLOR_RGB2GRAY))


@pytest.mark.slow
def test_linear_tf1_within_one_level_of_its_formula():
    def in_fp64(image, size):
        for axis in (1, 0):
            side = image.shape[axis]
            position = np.arange(size[axis]) * (side / size[axis])
            first, fraction = position.astype(int), np.expand_dims(position % 1, (1 - axis, 2))
            near, far = (image.take(np.minimum(first + step, side - 1), axis) for step in (0, 1))
            image = near * (1 - fraction) + far * fraction
        return np.rint(image)

    assert_within(1, "linear_tf1", in_fp64)


@pytest.mark.slow
def test_linear_tf1_within_one_level_of_onnx_runtime():
    onnx, runtime = need_module("onnx"), need_module("onnxruntime")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        resize (float[n, c, h, w] x, int64[4] sizes) => (float[n, c, rows, columns] y) {
            y = Resize <mode = "linear", coordinate_transformation_mode = "asymmetric"> (x, , , sizes)
        }
    """)
    session = runtime.InferenceSession(model.SerializeToString())

    def asymmetric(image, size):
        given = {
            "x": np.float32(image.transpose(2, 0, 1)[None]),
            "sizes": np.int64([1, image.shape[2], *size]),
        }
        return np.rint(session.run(None, given)[0][0].transpose(1, 2, 0))

    assert_within(1, "linear_tf1", asymmetric)
