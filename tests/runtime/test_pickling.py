"""Packs, heads and kernels go to other processes by naming what to load again."""

import multiprocessing
import pickle
import shutil

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, python, tessgen
from support.requests import plan_of

PLAN = plan_of(tg.Dequant(0.5), (3,), "int8", "float32")
FRAMES = [np.random.default_rng(seed).random((20, 22, 3), np.float32) for seed in range(4)]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return manifests.written(tmp_path_factory.mktemp("pack"), manifests.detector())


@pytest.fixture
def package(manifest, tmp_path):
    assert tessgen("build", manifest, "-o", tmp_path / "build") == 0
    return imported(tmp_path / "build" / "test")


def test_a_pool_of_processes_maps_pre(manifest, package):
    with multiprocessing.get_context("spawn").Pool(1) as workers:
        for model in (tg.load_pack(manifest), package):
            results = workers.map(model.pre, FRAMES, chunksize=1)
            assert [tiles.tobytes() for (tiles,) in results] == [
                model.pre(frame)[0].tobytes() for frame in FRAMES
            ]


@pytest.mark.parametrize("target", ["native", "ev74"])
def test_every_part_of_a_pack_comes_back_from_one_library(manifest, target):
    pack = tg.load_pack(manifest, target)
    parts = pack, pack.stages[0], pack.head("score_0"), pack.inputs[0], pack.kernels["bbox_0"]
    again, stage, head, tensor, kernel = (pickle.loads(pickle.dumps(part)) for part in parts)
    assert again is not pack
    assert (stage, head, tensor, kernel) == (
        again.stages[0],
        again.outputs[1],
        again.inputs[0],
        again.kernels["bbox_0"],
    )
    raw = np.arange(pack.mla_output_bytes[0]).astype(np.int8)
    assert np.array_equal(head.decode(raw), pack.post(raw)[1])


def test_a_prepared_kernel_but_not_one_on_a_given_device():
    assert pickle.loads(pickle.dumps(tg.prepare(PLAN)))(np.array([2, 4, 6], np.int8)).tolist() == [1, 2, 3]
    with pytest.raises(TypeError, match="runs on a device of this process"):
        pickle.dumps(tg.prepare(PLAN, "ev74", tg.ev74.Model()))


@pytest.mark.slow
def test_a_package_that_has_moved_is_found_by_its_name(package, tmp_path):
    stored = pickle.dumps(package.head("bbox_0")).hex()
    shutil.move(tmp_path / "build", tmp_path / "moved")
    code = (
        "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])).shape, 'tessgen' in sys.modules)"
    )
    assert python(code, stored, cwd=tmp_path / "moved").stdout == "(1, 5, 6, 20) False\n"


@pytest.mark.slow
def test_after_a_rebuild_the_old_import_keeps_its_source_and_only_its_own_process_has_it(
    package, manifest, tmp_path
):
    path = tmp_path / "build" / "test" / "src" / "pre.c"
    source = path.read_text()
    assert tessgen("build", manifest, "--nchw", "-o", tmp_path / "build") == 0
    assert package.kernels["images"].source == source != path.read_text()
    assert pickle.loads(pickle.dumps(package.pack)) is package.pack
    refusal = pytest.raises(tg.BuildError, match="built again since this was pickled")
    with multiprocessing.get_context("spawn").Pool(1) as workers, refusal:
        workers.map_async(package.pre, FRAMES).get(60)
