"""How a recipe is found, overridden and held to its pack."""

import dataclasses
import tomllib

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests, models
from support.commands import tessgen
from tessgen import pipeline
from tessgen.cli import parser
from tessgen.reading import inputs, project
from tessgen.reading.recipes import files
from tessgen.reading.recipes.named import NAMED

LOGITS, TWO = {"logits": (3,)}, {"logits": (3,), "features": (8,)}
NAMES = ["été", 'a "b" \\ */ ??/ </pre><script>', "x\ny\x7f'''"]
FILE = """\
version = 1
base = "torchvision_v1"
resize = "pillow_bicubic"
shorter = 40
center = "floor"
names = ["a", "b", "c"]
"""


@pytest.fixture
def understood(tmp_path):
    def read(recipe, manifest=None, pixels=(), detect=None, **stated):
        path = manifests.written(tmp_path, manifest or models.manifest_of(LOGITS))
        fields = {"nchw": False, "reverse": False, "recipe": files.read(recipe), "stated": stated}
        options = inputs.options_of(fields | {"pixels": {"format": "nv12", **dict(pixels)}, "detect": detect})
        return project.read(path, "model", options).recipe

    return read


def test_a_file_takes_its_base_however_it_was_saved(understood, tmp_path):
    (tmp_path / "clean.toml").write_text(FILE)
    (tmp_path / "WINDOWS.TOML").write_bytes(b"\xef\xbb\xbf" + FILE.replace("\n", "\r\n").encode())
    recipe = understood(tmp_path / "clean.toml")
    assert (
        recipe == understood(str(tmp_path / "WINDOWS.TOML")) == understood(tg.Recipe(**tomllib.loads(FILE)))
    )
    assert (recipe.fit, recipe.shorter, recipe.center, recipe.task) == ("crop", 40, "floor", "classify")
    assert (recipe.mean, recipe.head, recipe.activation) == (
        (123.675, 116.28, 103.53),
        "out_0/logits",
        "softmax",
    )


def test_what_is_stated_overrides_it(understood):
    assert understood("VIT", pixels={"mean": 3}).mean == 3
    assert understood("vit", pixels={"values": np.linspace(-1, 1, 256)}).mean is None
    assert understood("torchvision_v2", fit="letterbox").shorter is None
    assert understood("clip").shorter == 32
    assert understood("yolov8", detectors.yolo(), detect={"activation": "sigmoid"}, iou=0.5).iou == 0.5
    assert not tg.Pixels().stated and tg.Pixels(resize="linear").stated == {"resize": "linear"}


@pytest.mark.parametrize(
    ("manifest", "name", "expected"),
    [
        (detectors.yolo(), "yolo11", ("letterbox", "linear", 114, "rgb", 0.7)),
        (
            detectors.ssd((3, 6, 6, 6, 6, 6), 3, [(n, n) for n in (19, 10, 5, 3, 2, 1)], size=(300, 300)),
            "ssd",
            ("stretch", "linear_tf1", 0, "rgb", 0.6),
        ),
        (
            detectors.ssd((6,) * 6, 3, [(n, n) for n in (20, 10, 5, 3, 2, 1)], size=(320, 320)),
            "ssd",
            ("stretch", "linear", 0, "rgb", 0.55),
        ),
        (
            detectors.of_levels(detectors.RETINAFACE),
            "retinaface",
            ("letterbox", "linear", (123, 117, 104), "bgr", 0.4),
        ),
        (detectors.of_queries(detectors.DETR), "detr", ("stretch", "pillow_bilinear", 0, "rgb", 1)),
    ],
)
def test_a_family_is_a_recipe(manifest, name, expected, understood):
    recipe = understood(name, manifest, {"check_range": False})
    assert (recipe.fit, recipe.resize, recipe.fill, recipe.order, recipe.iou) == expected
    assert understood(recipe, manifest) == recipe


def test_names_or_another_task_replace_a_count_of_classes(understood):
    recipe = tg.Recipe(base="vit", classes=1000)
    assert understood(recipe, names=NAMES).classes is understood(recipe, task="embed").classes is None


def test_probabilities_get_no_second_softmax(understood):
    assert understood("vit", models.manifest_of(LOGITS, scale=(255.0, -128))).activation == "none"
    assert understood("vit", models.manifest_of({"probs": (3,)})).activation == "none"
    assert understood("vit", models.manifest_of({"output": (3,)}), activation="none").activation == "none"


@pytest.mark.parametrize(
    ("recipe", "heads", "message"),
    [
        ("resnet50", LOGITS, "no recipe called resnet"),
        ("yollov8", LOGITS, "Did you mean 'yolov8'"),
        ("nowhere/config.json", LOGITS, "no file, no folder"),
        ("microsoft/resnet-50", LOGITS, "fetch its config files"),
        (tg.Recipe(base="vit", classes=1000), LOGITS, "for 1000 classes, and the head 'out_0/logits' has 3"),
        ("vit", {"output": (7,)}, "nothing shows whether it holds logits.*--activation"),
        (7, LOGITS, "no file, no folder"),
        (tg.Recipe(base="mine"), LOGITS, "must be a named recipe"),
        (tg.Recipe(task="classify", mean=0, std=255), LOGITS, "has no fit"),
        (tg.Recipe(task="classify", fit="stretch"), LOGITS, "no mean or std"),
        (tg.Recipe(task="detect", fit="stretch"), LOGITS, "names no family"),
        (tg.Recipe(base="vit", shorter=9), LOGITS, "Only crop takes that"),
        (tg.Recipe(base="vit", size=(224, 224)), LOGITS, "224x224, and the pack's is 32x48"),
        (tg.Recipe(base="vit", names=["a"]), LOGITS, "1 name, and the head 'out_0/logits' has 3 classes"),
        (tg.Recipe(base="vit", head="none"), LOGITS, "'none' is not known"),
        (tg.Recipe(base="vit", resize="lanczos"), LOGITS, "resize is 'lanczos'"),
        (tg.Recipe(base="yolov8", detect={"famly": 1}), LOGITS, "Did you mean 'family'"),
        (tg.Recipe(base="torchvision_v1", shorter=31), LOGITS, "cannot fill an image of 32x48"),
        (tg.Recipe(base="vit", mean=(0.485, 0.456, 0.406)), LOGITS, "Multiply it by 255"),
        ("vit", {"logits": (1,)}, "one vector"),
        ("vit", TWO, "several heads.*--head"),
        ("vit", {"logits": (4, 6, 3)}, "one vector"),
        ("segformer", {"logits": (4, 6, 1)}, "a grid of 2 to"),
        ("midas", LOGITS, "a grid"),
        ("yolov8", LOGITS, "cannot detect as yolov8"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused(recipe, heads, message, understood):
    with pytest.raises(tg.AdmissionError, match=message):
        understood(recipe, models.manifest_of(heads))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "upgrade tessgen"),
        ("resise = 'area'", "Did you mean 'resize'"),
        ("mean = '1'", "mean is '1'"),
        ("std = [1, nan]", "std is"),
        ("fill = 256", "from 0 to 255"),
        ("center = 1", "one of false, true"),
        ("threshold = 25", "from 0 to 1"),
        ("names = [1]", "a string for each class"),
        ("limit = 1979-05-27", "limit is"),
        ("fit = ", "not valid TOML"),
    ],
)
def test_a_bad_file_is_named(text, message, tmp_path):
    (path := tmp_path / "bad.toml").write_text(text)
    with pytest.raises(tg.AdmissionError, match=f"bad.toml: .*{message}"):
        files.read(path)


def test_a_recipe_needs_a_format_and_its_flags_a_recipe(tmp_path, capsys):
    path = models.pack_of(tmp_path, LOGITS)
    with pytest.raises(tg.AdmissionError, match="without a format"):
        tg.load_pack(path, recipe="vit")
    with pytest.raises(tg.AdmissionError, match="Give one"):
        tg.load_pack(path, recipe="vit", format="rgb", pixels=tg.Pixels(format="bgr"))
    assert tessgen("explain", path, "--task", "embed") == 1
    assert "without --recipe" in capsys.readouterr().err


def test_a_name_that_is_also_a_model_s_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vit").mkdir()
    assert files.read("vit").task == "classify"
    (tmp_path / "vit" / "config.json").write_text("{}")
    with pytest.raises(tg.AdmissionError, match=r"Write '\./vit'"):
        files.read("vit")


def test_a_mean_alone_cannot_replace_a_table():
    with pytest.raises(tg.AdmissionError, match="without std"):
        files.overlaid(tg.Recipe(values=range(256)), {"mean": 120})


def test_a_flag_of_another_task_is_refused(tmp_path, capsys):
    path = models.pack_of(tmp_path, LOGITS)
    assert tessgen("explain", path, "--recipe", "vit", "--format", "rgb", "--threshold", "0.9") != 0
    assert "task does not read it" in capsys.readouterr().err


def test_a_package_keeps_its_camera_and_not_another_family_s_input(tmp_path, capsys):
    path, package = manifests.written(tmp_path, detectors.yolo()), tmp_path / "net"
    flags = "--recipe", "yolov8", "--format", "nv12", "--matrix", "bt601", "--fill", "7", "--name", "net"
    assert tessgen("build", path, *flags, "-o", tmp_path, "--sources-only") == 0
    assert tessgen("build", package, "--detect", "yolo26", "--sources-only") != 0
    assert "anew, with --recipe" in capsys.readouterr().err
    assert tessgen("build", package, "--recipe", "yolo11", "--sources-only") == 0
    recipe = inputs.of_package(package).options.recipe
    assert (recipe.matrix, recipe.fill) == ("bt601", 114)


def test_each_field_has_a_flag():
    usage = parser()._subparsers._group_actions[0].choices["build"]
    flagged = {action.dest for action in usage._actions}
    only_in_files = {"version", "base", "size", "classes", "detect"}
    assert {x.name for x in dataclasses.fields(tg.Recipe)} - flagged == only_in_files
    assert {f"detect_{x.name}" for x in dataclasses.fields(tg.Detect)} <= flagged


@pytest.mark.parametrize(
    ("manifest", "recipe"),
    [
        (
            models.manifest_of(TWO),
            tg.Recipe(base="clip", task="classify", head=0, names=NAMES, fill=[1, 2, 3]),
        ),
        (
            models.manifest_of(LOGITS),
            tg.Recipe(fit="letterbox", order="bgr", values=np.arange(256) / 3, fill="zero"),
        ),
        (
            detectors.of_levels({"output": 16}, ((8, 12),)),
            tg.Recipe(
                detect=tg.Detect("yolov7", priors=[[(1.5, 2), (3, 4)]], names=NAMES),
                threshold=[0.1, 0.2, 0.3],
            ),
        ),
    ],
)
def test_explain_prints_a_file_that_builds_the_same_package(manifest, recipe, tmp_path, capsys):
    path, flags = manifests.written(tmp_path, manifest), ("--format", "nv12", "--target", "portable")
    (tmp_path / "own.toml").write_text(str(recipe))
    assert tessgen("explain", path, "--recipe", tmp_path / "own.toml", *flags) == 0
    (tmp_path / "told.toml").write_text(capsys.readouterr().out)
    built = []
    for name in ("own", "told"):
        assert (
            tessgen(
                "build",
                path,
                "--recipe",
                tmp_path / f"{name}.toml",
                *flags,
                "--sources-only",
                "-o",
                tmp_path / name,
            )
            == 0
        )
        built.append({x.name: x.read_bytes() for x in (tmp_path / name).rglob("*") if x.is_file()})
    assert built[0] == built[1]
    assert tessgen("build", tmp_path / "own/test", "--sources-only") == 0
    assert (tmp_path / "own/test/tessgen.json").read_bytes() == built[0]["tessgen.json"]


def test_a_name_stays_text_in_the_page(tmp_path):
    (tmp_path / "r.toml").write_text(str(tg.Recipe(base="vit", names=NAMES)))
    flags = "--recipe", tmp_path / "r.toml", "--format", "rgb", "--html", tmp_path / "page.html"
    assert tessgen("explain", models.pack_of(tmp_path, LOGITS), *flags) == 0
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page


def test_the_manual_names_every_recipe_and_the_ev74_takes_none(tmp_path):
    from support.paths import ROOT

    manual = "".join((ROOT / "docs" / page).read_text() for page in ("recipes.md", "detection.md"))
    assert not [name for name, each in NAMED.items() if not each.detect and f"`{name}`" not in manual]
    read = detectors.project_of(
        tmp_path, models.manifest_of(LOGITS), None, pixels=tg.Pixels(format="rgb"), recipe=NAMED["vit"]
    )
    with pytest.raises(tg.AdmissionError, match="takes no recipe"):
        pipeline.generate(read, "ev74")
