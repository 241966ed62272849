"""`tessgen run` on pictures, and on frames that it fits to the tensor."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import tessgen
from support.frames import resized_and_cut
from support.tools import need_module
from tessgen import reference

RNG = np.random.default_rng(0)
PHOTO, NV12 = RNG.integers(0, 256, (30, 50, 3), np.uint8), RNG.integers(0, 256, (45, 50), np.uint8)
SIZE = 20, 22
KERNELS = """
version = 1
[kernels.grey]
op = "pixelcast"
shape = [1, 20, 22, 1]
input = { dtype = "uint8" }
output = { dtype = "bfloat16" }

[kernels.floats]
op = "cast"
shape = [1, 20, 22, 3]
input = { dtype = "float32" }
output = { dtype = "bfloat16" }
"""


@pytest.fixture(autouse=True)
def pillow(tmp_path, monkeypatch):
    """Pillow's `Image`, in a folder with a pack, a spec file and a picture."""
    monkeypatch.chdir(tmp_path)
    manifests.written(tmp_path, manifests.detector())
    Path("kernels.toml").write_text(KERNELS)
    np.save("nv12.npy", NV12)
    module = need_module("PIL.Image")
    module.fromarray(PHOTO).save("photo.png")
    return module


def status(line):
    return tessgen("run", *line.split(), "-o", "out.npy", "--target", "portable")


def result(line):
    assert status(line) == 0
    return np.load("out.npy")


def fitted(frame, fit, fill=0, format=None, size=SIZE):
    """The normalized tensor of one frame."""
    source, target = reference.fit(reference.to_rgb(frame, format).shape[:2], fit, size)
    pixels = SimpleNamespace(format=format, matrix="bt601", resize="linear")
    image, _ = reference.compose([frame], [SimpleNamespace(source=source, target=target)], size, pixels, fill)
    return reference.normalize(image, tg.Pixels())[None]


def tiles(*tensors):
    codes = reference.quantize(np.concatenate(tensors), 255.12458585747225, -128)
    return reference.tile(codes, tg.MlaTiled((8, 16, 3)))


@pytest.mark.parametrize(
    ("flags", "fit", "fill"),
    [
        ("--fit letterbox", "letterbox", 0),
        ("--fit letterbox --fill 114", "letterbox", 114),
        ("--fill 1,2,3 --fit letterbox", "letterbox", (1, 2, 3)),
        ("--fit letterbox --fill zero", "letterbox", 0),
        ("--fit stretch", "stretch", 0),
        ("--fit crop --pixels", "crop", 0),
    ],
)
def test_a_picture_goes_into_a_pack(flags, fit, fill):
    assert np.array_equal(result(f"test_mpk.json pre photo.png {flags}"), tiles(fitted(PHOTO, fit, fill)))


@pytest.mark.parametrize(
    ("flags", "source", "target"),
    [
        ("--shorter 23", (0, 0, 50, 30), (-8, -2, 30, 21)),
        ("--shorter 23 --center floor", (0, 0, 50, 30), (-8, -1, 30, 22)),
        ("--shorter 24 --center no --crop -1 2.5 9.5 13", (-1, 2, 10, 13), (0, 0, 24, 24)),
    ],
)
def test_a_picture_is_resized_and_then_cropped(flags, source, target):
    image = resized_and_cut(PHOTO, tg.Placement((30, 50), source, target), tg.Pixels(), 0)
    expected = tiles(reference.normalize(image, tg.Pixels())[None])
    assert np.array_equal(result(f"test_mpk.json pre photo.png --fit crop {flags}"), expected)


def test_a_picture_of_the_right_size_needs_no_fit(pillow):
    pillow.fromarray(PHOTO[:20, :22]).save("small.BMP")
    assert np.array_equal(result("test_mpk.json pre small.BMP"), tiles(fitted(PHOTO[:20, :22], "stretch")))


def test_a_photograph_is_turned_upright(pillow):
    exif = pillow.Exif()
    exif[0x0112] = 6  # the orientation: a quarter turn clockwise
    pillow.fromarray(PHOTO).save("photo.jpg", exif=exif)
    with pillow.open("photo.jpg") as stored:
        upright = np.rot90(np.asarray(stored), -1)
    assert np.array_equal(result("test_mpk.json pre photo.jpg --fit crop"), tiles(fitted(upright, "crop")))


def test_a_kernel_of_one_channel_gets_grey(pillow):
    grey = np.asarray(pillow.fromarray(PHOTO).convert("L"))
    expected = reference.cast(fitted(grey, "letterbox", 9))
    assert np.array_equal(result("kernels.toml grey photo.png --fit letterbox --fill 9"), expected)


@pytest.mark.slow
def test_an_array_is_fitted_in_its_format():
    expected = tiles(fitted(NV12, "letterbox", format="nv12"))
    assert np.array_equal(result("test_mpk.json pre nv12.npy --format nv12 --fit letterbox"), expected)


@pytest.mark.slow
def test_a_batch_takes_a_file_for_each_sample():
    manifests.written(Path(), manifests.detector(batch=2))
    np.save("tall.npy", PHOTO[:, :9])
    expected = tiles(fitted(PHOTO, "letterbox"), fitted(PHOTO[:, :9], "letterbox"))
    assert np.array_equal(result("test_mpk.json pre photo.png tall.npy --fit letterbox"), expected)


@pytest.mark.slow
def test_each_of_several_images_is_fitted_to_its_own_tensor():
    b, shapes = manifests.Builder(), {"wide": (1, 20, 22, 3), "tall": (1, 12, 8, 3)}
    images = [b.quantize(b.input(name, shape), 255.0, -128) for name, shape in shapes.items()]
    (head,) = b.mla(images[::-1], [b.edge("head", (1, 16), "int8")])
    manifests.written(Path(), b.finish(b.dequantize(head)))
    np.save("strip.npy", PHOTO[:, :9])
    wide = result("test_mpk.json pre photo.png strip.npy --fit letterbox -o tall.npy")
    for found, frame, size in ((np.load("tall.npy"), PHOTO[:, :9], (12, 8)), (wide, PHOTO, SIZE)):
        expected = reference.quantize(fitted(frame, "letterbox", size=size), 255.0, -128)
        assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("test_mpk.json pre photo.png", "photo.png is 30x50, and the tensor is 20x22. Give --fit"),
        ("test_mpk.json pre photo.png --fill 114", "Add --fit"),
        ("test_mpk.json pre photo.png --center floor", "Add --fit"),
        ("test_mpk.json pre photo.png --fit stretch --shorter 30", "without --fit crop"),
        ("test_mpk.json pre photo.png --fit stretch --crop 9 9 4 4", "which is empty"),
        ("test_mpk.json pre photo.png --fit crop --format bgr", "the kernel's format is 'bgr'"),
        ("test_mpk.json pre photo.png photo.png --fit crop", "2 frames; this model takes at most 1"),
        ("test_mpk.json pre cut.png --fit crop", "cut.png: it is not a whole picture"),
        ("test_mpk.json pre text.jpg --fit crop", "text.jpg: it does not begin as a picture"),
        ("test_mpk.json pre deep.png --fit crop", "8 bits a channel"),
        ("test_mpk.json pre kernels.toml --fit crop", "holds raw bytes"),
        ("test_mpk.json pre rgb.npy --fit crop --format nv12", "nv12 is (height * 3 / 2, width)"),
        ("test_mpk.json post photo.png", "photo.png is for a pixel kernel"),
        ("kernels.toml floats nv12.npy --fit crop", "--fit is for a pixel kernel"),
    ],
)
def test_refusals(line, message, pillow, capsys):
    Path("cut.png").write_bytes(Path("photo.png").read_bytes()[:2000])
    Path("text.jpg").write_text("no picture")
    pillow.fromarray(np.full((4, 4), 1000, np.uint16)).save("deep.png")
    np.save("rgb.npy", PHOTO)
    assert status(line) == 1
    assert message in capsys.readouterr().err and not Path("out.npy").exists()


@pytest.mark.parametrize("limit", [100, 1000])  # Pillow only warns, up to twice its limit
def test_a_huge_picture_is_refused(limit, pillow, monkeypatch, capsys):
    monkeypatch.setattr(pillow, "MAX_IMAGE_PIXELS", limit)
    assert status("test_mpk.json pre photo.png --fit crop") == 1
    assert f"more than {limit:,} pixels" in capsys.readouterr().err


def test_without_pillow_the_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert status("test_mpk.json pre photo.png --fit crop") == 1
    assert "extra `images`" in capsys.readouterr().err


@pytest.mark.parametrize("fill", ["256", "-1", "grey", "1,,2"])
def test_a_fill_is_bytes_or_zero(fill, capsys):
    with pytest.raises(SystemExit):
        status(f"test_mpk.json pre photo.png --fit crop --fill={fill}")
    assert "from 0 to 255" in capsys.readouterr().err


RAW_SHAPES = {"nv12": (45, 50), "i420": (45, 50), "uyvy": (30, 50, 2), "bgra": (30, 50, 4), None: (30, 50, 3)}


@pytest.mark.parametrize(
    "format", [x if x in (None, "nv12") else pytest.param(x, marks=pytest.mark.slow) for x in RAW_SHAPES]
)
def test_a_raw_frame_is_read_with_its_size(format, capsys):
    (frame := RNG.integers(0, 256, RAW_SHAPES[format], np.uint8)).tofile("frame.bin")
    line = f"test_mpk.json pre frame.bin --fit letterbox {f'--format {format}' if format else ''}"
    assert np.array_equal(result(f"{line} --size 30 50"), tiles(fitted(frame, "letterbox", 0, format)))
    for flags, message in (("", "Give --size H W"), ("--size 30 52", f"holds {frame.size} bytes; one 30x52")):
        assert status(f"{line} {flags}") == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("line", ["frame.yuv", "frame.yuv --format bgr", "frame.nv12 --format nv21"])
def test_an_ending_that_contradicts_the_format_is_refused(line, capsys):
    Path(line.split()[0]).write_bytes(bytes(30 * 50 * 3 // (1 + ("nv" in line))))
    assert status(f"test_mpk.json pre {line} --size 30 50 --fit crop") == 1
    assert "Give its own format with --format" in capsys.readouterr().err


@pytest.mark.slow
def test_an_ending_names_the_format_and_a_side_may_be_odd(capsys):
    Path("frame.nv12").write_bytes(NV12[:29].tobytes() + NV12[30:].tobytes())
    planes = tg.Planes(NV12[:29], NV12[30:])
    pack = tg.load_pack("test_mpk.json", "portable", pixels=tg.Pixels(format="nv12"))
    (expected,) = pack.pre(planes, place=pack.place((29, 50), "crop"))
    assert np.array_equal(result("test_mpk.json pre frame.nv12 --size 29 50 --fit crop"), expected)
    for line in ("pre frame.nv12", "pre nv12.npy --size 30 50", "post frame.nv12 --size 29 50"):
        assert status(f"test_mpk.json {line}") == 1
        assert "--size" in capsys.readouterr().err
