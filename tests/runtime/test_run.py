"""With a recipe, a frame goes the whole way: in Python, in a package, and in C."""

import pickle

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests, models
from support.commands import imported, run, tessgen
from support.paths import EXAMPLES
from support.tools import need_module
from tessgen import reference
from tessgen.building import toolchain
from tessgen.tools.detections import Outputs

NAMES = ["été", 'a "b" \\ */ ??/ %s', *"cdefg"]
FRAME = np.random.default_rng(0).integers(0, 256, (90, 80), np.uint8)  # NV12 of 60x80


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    path = models.pack_of(tmp_path_factory.mktemp("p"), {"logits": (7,)}, batch=2)
    recipe = tg.Recipe(base="torchvision_v1", shorter=50, names=NAMES)
    return tg.load_pack(path, recipe=recipe, pixels=tg.Pixels(format="nv12"), reverse=True)


@pytest.fixture(scope="module")
def detector():
    recipe = tg.Recipe(base="yolov8", threshold=0.6, limit=2)
    return tg.load_pack(EXAMPLES / "detector_mpk.json", recipe=recipe, format="nv12", reverse=True)


def by_colour(image):
    """Each sample's logits follow its pixels."""
    return np.hstack([image.mean(axis=(1, 2)) * 9, image[:, 0, :4, 0]])


def test_pre_follows_the_recipe(classifier):
    place = classifier.place((60, 80), "crop", shorter=50)
    planes = tg.Planes(FRAME[:60], FRAME[60:])
    assert {classifier.place(each) for each in (FRAME, planes, (60, 80), np.array([60, 80]), [FRAME])} == {
        place
    }
    assert classifier.place(FRAME, "stretch").target == (0, 0, 48, 32)
    image, _ = reference.compose(
        [FRAME], [place], (32, 48), tg.Pixels(format="nv12", resize="pillow_bilinear")
    )
    expected = (image - np.float32([123.675, 116.28, 103.53])) / np.float32([58.395, 57.12, 57.375])
    assert np.array_equal(
        classifier.decode_inputs(*classifier.pre(FRAME))[0][0], reference.cast(reference.cast(expected))
    )


def test_a_classifier_gives_its_best_five(classifier):
    mla = classifier.stand_in(by_colour)
    found = pickle.loads(pickle.dumps(classifier.run))(FRAME, mla)
    e = np.exp(classifier.post(*mla(*classifier.pre(FRAME)))[0][0].astype(np.float64))
    assert found.classes.tolist() == np.argsort(-e, kind="stable")[:5].tolist()
    assert found.scores == pytest.approx((e / e.sum())[found.classes]) and found.names == [
        NAMES[x] for x in found.classes
    ]
    assert len(classifier.run(FRAME, mla, k=7).names) == 7


def test_a_bf16_head_that_had_its_softmax_gets_no_second_one(tmp_path):
    path, logits = models.pack_of(tmp_path, {"output": (9,)}), np.linspace(-2, 6, 9, dtype=np.float32)
    model = tg.load_pack(path, recipe="vit", format="nv12", reverse=True)
    shares = np.exp(logits) / np.exp(logits).sum()
    assert model.run(FRAME, model.stand_in(lambda _: logits)).scores == pytest.approx(shares[:3:-1], 1e-5)
    with pytest.raises(tg.BindingError, match=r"sum to 1.*--activation none"):
        model.run(FRAME, model.stand_in(lambda _: shares))


def test_boxes_and_frames_go_in_batches(classifier):
    mla, boxes = classifier.stand_in(by_colour), [(0, 0, 30, 40), (10.5, 3, 70, 60), (50, 20, 90, 33)]
    alone = [classifier.run(FRAME, mla, boxes=[box])[0].scores.tolist() for box in boxes]
    assert [each.scores.tolist() for each in classifier.run(FRAME, mla, boxes=boxes)] == alone and alone[
        0
    ] != alone[1]
    assert classifier.run(FRAME, mla, boxes=[]) == []
    frames = [FRAME, 255 - FRAME[:60, :40]]
    assert [x.scores.tolist() for x in classifier.run(frames, mla)] == [
        classifier.run(x, mla).scores.tolist() for x in frames
    ]
    with pytest.raises(tg.BindingError, match="the batch has 2"):
        classifier.run([FRAME] * 3, mla)


def test_a_detector_takes_the_recipes_options_and_needs_its_place(detector):
    boxes, scores = (np.zeros(head.shape, np.float32) for head in detector.outputs)
    boxes[..., 1::16], scores[0, 10, 2:18:4, 5] = 12, (0.9, 0.8, 0.7, 0.5)
    mla, place = detector.stand_in(lambda _: {"class_prob": scores, "bbox": boxes}), detector.place(FRAME)
    counts = [
        len(detector.run(FRAME, mla, **x)) for x in ({}, {"limit": 300}, {"limit": 300, "threshold": 0.25})
    ]
    raw = mla(*detector.pre(FRAME))
    assert counts == [2, 3, 4] and np.array_equal(
        detector.answer(*raw, place=place), detector.run(FRAME, lambda _: raw[0])
    )
    for call in (detector.answer, detector.detect):
        with pytest.raises(tg.BindingError, match="place is missing"):
            call(*raw)


def test_what_cannot_run(detector):
    for call, message in (
        (lambda: tg.load_pack(EXAMPLES / "detector_mpk.json").run(FRAME, print), "without a recipe"),
        (lambda: detector.run(FRAME, "net.onnx"), "stand_in"),
        (lambda: detector.run(FRAME.tobytes(), print), "size"),
        (lambda: detector.run(FRAME, detector.stand_in(lambda x: [x, x])), "nchw=True"),
        (lambda: detector.stand_in(3), "an ONNX file"),
    ):
        with pytest.raises(tg.BindingError, match=message):
            call()


MAIN = r"""
#include <stdio.h>
#include "test.h"

static _Alignas(16) uint8_t pixels[90 * 80], tiles[TEST_MLA_INPUT_0_BYTES], raw[TEST_MLA_OUTPUT_0_BYTES];
static char room[TEST_RECIPE_WORKSPACE_BYTES];
static union {
    struct tessgen_detection found[300];
    float values[60 * 80];
    int32_t classes[5];
    uint8_t labels[60 * 80];
} out;

int main(void)
{
    const struct tessgen_frame frame = {{{pixels, 60 * 80, 80}, {pixels + 60 * 80, 30 * 80, 80}}, 60, 80, 0};
    const struct test_source source = {raw, sizeof raw};
    size_t count = 0;
    if (fread(pixels, sizeof pixels, 1, stdin) + fread(raw, sizeof raw, 1, stdin) != 2)
        return 1;
    if (test_pre_frame(&frame, room, sizeof room, tiles, sizeof tiles) || test_answer(CALL))
        return 2;
    fwrite(tiles, sizeof tiles, 1, stdout), fwrite(&out, sizeof out, 1, stdout), fputs(TEXT, stdout);
    return count > 300;
}
"""
ROOM = "&source, 1, room, sizeof room"
TASKS = {
    "classify": (
        {"logits": (7,)},
        f"{ROOM}, out.classes, out.values + 5, 5",
        {"base": "vit", "names": NAMES},
    ),
    "embed": ({"vector": (70,)}, "&source, 1, out.values, sizeof out", {"base": "clip", "center": "floor"}),
    "labels": (
        {"logits": (8, 12, 7)},
        f"&frame, {ROOM}, out.labels, sizeof out",
        {"base": "segformer", "fit": "letterbox", "fill": "zero"},
    ),
    "map": (
        {"depth": (8, 12, 1)},
        f"&frame, {ROOM}, out.values, sizeof out",
        {"base": "midas", "order": "bgr"},
    ),
    "detect": (
        None,
        f"&frame, {ROOM}, out.found, NULL, 300, &count",
        {"base": "yolov8", "threshold": [0.3, 0.9] * 10},
    ),
}


def short_way(folder, call, text='""'):
    """The program `main`, around the package `test`."""
    (folder / "main.c").write_text(MAIN.replace("CALL", call).replace("TEXT", text))
    sources = f"-I{folder / 'test/include'}", "main.c", *(folder / "test").glob("src/*.c")
    flags = "-std=c11", "-Wall", "-Wextra", "-Werror"
    run(*toolchain.find().command, *flags, *sources, "-o", "main", cwd=folder)


@pytest.mark.slow
def test_the_short_way_refuses_a_second_softmax_too(tmp_path):
    flags = "--recipe", "vit", "--format", "nv12", "--target", "portable", "--reverse", "-o", tmp_path
    assert tessgen("build", models.pack_of(tmp_path, {"output": (9,)}), *flags) == 0
    package = imported(tmp_path / "test")
    short_way(tmp_path, TASKS["classify"][1])
    for values, status in ([1 / 9] * 9, 2), ([1 / 8] * 9, 0), ([0] + [1 / 8] * 8, 0):
        (raw,) = package.stand_in(lambda _, x=values: np.float32(x))(*package.pre(FRAME))
        (tmp_path / "in").write_bytes(FRAME.tobytes() + raw.tobytes())
        assert run("sh", "-c", "./main <in >out", cwd=tmp_path, check=False).returncode == status


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_package_and_its_short_way_in_c_agree(task, tmp_path):
    (heads, call, fields), rng = TASKS[task], np.random.default_rng(0)
    manifest = models.manifest_of(heads, batch=2, scale=(9.0, 3)) if heads else detectors.yolo()
    (tmp_path / "r.toml").write_text(str(tg.Recipe(**fields)))
    flags = "--recipe", tmp_path / "r.toml", "--format", "nv12", "--target", "portable", "-o", tmp_path
    assert tessgen("build", manifests.written(tmp_path, manifest), *flags) == 0
    package = imported(tmp_path / "test")
    raw = rng.integers(0, 256, package.mla_output_bytes, np.uint8)
    if task == "detect":
        outputs = Outputs(detectors.project_of(tmp_path, manifest, "yolov8"))
        (raw,) = outputs.encoded([outputs.objects(rng, 9)], rng)
    answer = package.run(FRAME, lambda _: [raw])

    short_way(tmp_path, call, "test_class_names[1]" if "names" in fields else '""')
    (tmp_path / "in").write_bytes(FRAME.tobytes() + raw.tobytes())
    run("sh", "-c", "./main <in >out", cwd=tmp_path)
    tiles, out = np.split(np.fromfile(tmp_path / "out", np.uint8), package.mla_input_bytes)
    assert tiles.tobytes() == package.pre(FRAME)[0].tobytes()
    if task == "classify":
        assert out.tobytes().startswith(answer.classes.tobytes() + answer.scores.tobytes())
        assert out.tobytes().endswith(NAMES[1].encode()) and package.recipe.names == tuple(NAMES)
    elif task == "detect":
        rows = out[: 300 * 56].view(np.float32).reshape(300, -1)
        assert len(answer) and np.array_equal(rows[rows[:, 4] > 0, :4], answer.boxes)
    else:
        assert out.tobytes().startswith(answer.tobytes())
        assert answer.shape == (60, 80) or np.linalg.norm(answer) == pytest.approx(1)


def onnx_file(path, text, **weights):
    onnx = need_module("onnx")
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(x), name) for name, x in weights.items()
    )
    onnx.save(model, path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("nchw", [False, True])
def test_an_onnx_file_stands_in_even_where_a_shape_fits_either_way(nchw, tmp_path):
    text = "net (float[1,3,3,3] x) => (float[1,3,3,3] y) { y = Identity(x) }"
    path = models.pack_of(tmp_path, {"same": (3, 3, 3)}, size=(3, 3), batch=2)
    model = tg.load_pack(
        path, recipe=tg.Recipe(fit="stretch", mean=0, std=1), format="rgb", reverse=True, nchw=nchw
    )
    text = text.replace("Identity(x)", "Mul(x, gains)")
    mla, frame = (
        model.stand_in(onnx_file(tmp_path / "n.onnx", text, gains=[[[1]], [[2]], [[4]]])),
        FRAME[:9, :3].reshape(3, 3, 3),
    )
    (found,) = model.run(frame.copy(), mla)
    assert np.array_equal(np.moveaxis(found[0], 0, -1) if nchw else found[0], frame * [1, 2, 4])
    with pytest.raises(tg.BindingError, match="cannot be run"):
        model.stand_in(path)


@pytest.mark.slow
@pytest.mark.parametrize("nchw", [False, True])
def test_an_onnx_output_that_fits_either_way_follows_the_others(nchw, tmp_path):
    shapes = {"cube": (4, 4, 4), "wide": (2, 3, 5), "tall": (5, 2, 3), "depth": (2, 3, 1), "row": (1, 1, 6)}
    rng = np.random.default_rng(0)
    heads = {name: rng.integers(0, 99, (1, *shape)) for name, shape in shapes.items()}
    path = models.pack_of(tmp_path, shapes, size=(5, 6))
    model = tg.load_pack(
        path, recipe=tg.Recipe(base="vit", task="tensors"), format="nv12", reverse=True, nchw=nchw
    )

    def found(image, planar):
        held = {f"{name}_": np.moveaxis(x, -1, 1) if name in planar else x for name, x in heads.items()}
        outputs = ", ".join(f"float{list(held[name + '_'].shape)} {name}" for name in heads)
        nodes = "\n".join(f"{name} = Identity({name}_)" for name in heads)
        file = onnx_file(tmp_path / "n.onnx", f"net (float{image} x) => ({outputs}) {{ {nodes} }}", **held)
        return [np.moveaxis(x, 1, -1) if nchw else x for x in model.run(FRAME, model.stand_in(file))]

    for image in [[1, 3, 5, 6]] + [[1, 5, 6, 3]] * (not nchw):
        for planar in (), heads:
            assert all(map(np.array_equal, found(image, planar), heads.values()))
    with pytest.raises(tg.BindingError, match="'out_0/cube' fits either way"):
        found([1, 3, 5, 6], ["wide"])


@pytest.mark.slow
def test_run_draws_the_answer(tmp_path, capsys):
    image = need_module("PIL.Image")
    text = """net (float[1,3,32,48] images) => (float[1,3,8,12] logits) {
        logits = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(images) }"""
    network, path = onnx_file(tmp_path / "n.onnx", text), models.pack_of(tmp_path, {"logits": (8, 12, 3)})
    picture = image.new("RGB", (120, 60), "red")
    picture.paste("blue", (90, 0, 120, 60))
    picture.save(tmp_path / "photo.png")
    words = "run", path, "--recipe", "segformer", tmp_path / "photo.png", "--network", network, "-o"
    assert tessgen(*words, tmp_path / "out.png") == 0
    assert "class 0: 75.0%\nclass 2: 25.0%\n" in capsys.readouterr().out
    assert image.open(tmp_path / "out.png").size == (120, 60)
    assert tessgen(*words, tmp_path / "out.npz") == 1


def test_one_logit_and_what_a_call_states(tmp_path):
    recipe = tg.Recipe(base="vit", activation="sigmoid", fit="letterbox", center=False)
    model = tg.load_pack(models.pack_of(tmp_path, {"logit": (1,)}), recipe=recipe, format="rgb", reverse=True)
    frame, mla = np.zeros((24, 48, 3), np.uint8), model.stand_in(lambda _: [np.zeros((1, 1), np.float32)])
    assert model.run(frame, mla).scores.tolist() == [0.5]
    assert (model.place(frame).target[1], model.place(frame, center=True).target[1]) == (0, 4)
    for other, way_out in (np.zeros((3, 24, 48), np.uint8), "moveaxis"), (frame[..., 0], "format gray"):
        with pytest.raises(tg.BindingError, match=way_out):
            model.run(other, mla)
    with pytest.raises(tg.BindingError, match="threshold is no option of the task classify, which has k"):
        model.run(frame, mla, threshold=0.5)
