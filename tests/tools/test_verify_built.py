"""`tessgen verify` of a built package tries its own binary, and `build --runtime` makes it whole."""

import json
import re
import shutil

import pytest

from support import manifests
from support.commands import python, tessgen
from support.paths import EXAMPLES, ROOT
from support.tools import need_target
from tessgen import Detect, Pixels
from tessgen.reading import inputs
from tessgen.reading.packs.boundary import Options

SPEC = """
[kernels.k]
op = "quant"
multiplier = {}
shape = [40]
input.dtype = "float32"
output.dtype = "int8"
"""


def built(folder, multiplier, *flags):
    folder.mkdir(exist_ok=True)
    (folder / "net.toml").write_text(SPEC.format(multiplier))
    return tessgen("build", folder / "net.toml", "-o", folder, *flags), folder / "net"


def test_it_is_the_shipped_binary_that_is_tried(tmp_path, capsys):
    (_, package), (_, other) = built(tmp_path, 2), built(tmp_path / "other", 3)
    assert tessgen("verify", package) == 0
    (binary,) = package.glob("*_kernels_*")
    shutil.copy(*other.glob("*_kernels_*"), binary)
    assert tessgen("verify", package) == 1
    assert "k: FAILED" in capsys.readouterr().out

    def refusal(*flags):
        assert tessgen("verify", package, *flags) == 1
        return capsys.readouterr().err

    assert "Drop the flags" in refusal("--exhaustive")
    assert "is built for" in refusal("--target", "ev74")
    for name in ("src/k.c", "include/net.h", "__init__.py", "_declarations.py", binary.name):
        whole = (package / name).read_bytes()
        (package / name).write_bytes(whole[:-99])
        assert f"{name} is missing or has been changed" in refusal()
        (package / name).write_bytes(whole)
    assert built(tmp_path, 2, "--sources-only")[0] == 1
    (package / "recipe.json").unlink()
    assert "first built it again" in refusal()
    shutil.rmtree(package)
    built(tmp_path, 2, "--sources-only")
    assert "only sources" in refusal()


def test_a_recipe_keeps_every_option(tmp_path):
    pixels = Pixels((1.5, 2, 3), 58.395, (2, 1, 0), format="nv12", matrix="bt709")
    options = Options("inputs", pixels, Detect("ssd", boxes=[0, "a"], priors=[[0.1] * 4], size=(3, 4)), True)
    given = inputs.read(EXAMPLES / "detector_mpk.json", "net", options)
    (tmp_path / "recipe.json").write_text(given.as_files()["recipe.json"])
    assert inputs.of_package(tmp_path) == given


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "a65", "ev74"])
@pytest.mark.parametrize("manifest", [manifests.assorted(), manifests.staged(), manifests.detector(3)])
def test_packs(manifest, target, tmp_path, capsys):
    if target == "a65":
        need_target(target)
    assert tessgen("build", manifests.written(tmp_path, manifest), "-o", tmp_path, "--target", target) == 0
    assert tessgen("verify", tmp_path / "test") == 0
    assert ("post: exact" in capsys.readouterr().out) == (target != "ev74")


@pytest.mark.slow
def test_a_batch_of_frames(tmp_path, capsys):
    assert (
        tessgen("build", manifests.written(tmp_path, manifests.detector(3)), "-o", tmp_path, "--pixels") == 0
    )
    assert tessgen("verify", tmp_path / "test") == 0
    assert re.search("pre: exact.*\npre_scenes: exact", capsys.readouterr().out)


@pytest.mark.slow
def test_a_detector_and_a_wrong_offset_in_post(tmp_path, capsys):
    flags = "--format", "nv12", "--detect", "yolov8", "--name", "net"
    assert tessgen("build", EXAMPLES / "detector_mpk.json", "-o", tmp_path, *flags) == 0
    assert tessgen("verify", tmp_path / "net") == 0
    assert re.search("pre_scenes: exact(?s:.*)detect: exact", capsys.readouterr().out)
    manifest = json.loads((EXAMPLES / "detector_mpk.json").read_text())
    unpack = next(each for each in manifest["plugins"] if len(each["output_nodes"]) == 2)
    unpack["output_nodes"].reverse()
    for listed in unpack["config_params"]["params"].values():
        if isinstance(listed, list):
            listed.reverse()
    assert tessgen("build", manifests.written(tmp_path, manifest), "-o", tmp_path / "other", *flags) == 0
    shutil.copy(*(tmp_path / "other/net").glob("*_kernels_*"), *(tmp_path / "net").glob("*_kernels_*"))
    assert tessgen("verify", tmp_path / "net") == 1
    printed = capsys.readouterr().out
    assert "images: exact" in printed
    assert "post: FAILED" in printed


def test_the_runtime_goes_beside_the_package_and_replaces_only_itself(tmp_path, capsys):
    for _ in range(2):
        assert built(tmp_path, 2, "--runtime")[0] == 0
    assert not list(tmp_path.rglob("*.pyc"))
    assert python("import net, tessrun; print(tessrun.__file__)", cwd=tmp_path).stdout.startswith(
        str(tmp_path)
    )
    (tmp_path / "tessrun/errors.py").unlink()
    assert tessgen("verify", tmp_path / "net") == 1
    (tmp_path / "tessrun/copied-by-tessgen.txt").unlink()
    before = (tmp_path / "net/tessgen.json").read_text()
    assert built(tmp_path, 3, "--runtime")[0] == 1
    assert (tmp_path / "net/tessgen.json").read_text() == before
    assert tessgen("build", tmp_path / "net.toml", "-o", ROOT / "runtime", "--runtime") == 1
    assert capsys.readouterr().err.count("is left alone") == 2
