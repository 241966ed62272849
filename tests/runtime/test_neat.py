"""The MLA and the frames of the vendor's runtime, against a mock of it."""

import contextlib
import gc
import json
import re
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tessgen as tg
from support import manifests, pyneat
from support.commands import imported, run, tessgen
from support.frames import noise
from support.paths import EXAMPLES, ROOT
from support.tools import need_program
from support.unfused import run_transforms
from tessgen.building import toolchain
from tessrun.neat import Mla


def packed(folder, manifest, name="test"):
    members = {f"{name}_mpk.json": json.dumps(manifest).encode()}
    return manifests.archived(folder / f"{name}_mpk.tar.gz", members)


def network(tiles):
    """Two heads that depend on the input."""
    codes = np.resize(np.frombuffer(tiles, np.int8), 1440)
    return [codes[:960], codes[960:]]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return packed(tmp_path_factory.mktemp("pack"), manifests.detector())


@pytest.fixture(scope="module")
def model(path):
    return tg.load_pack(path, pixels=tg.Pixels(format="nv12", std=255))


@pytest.fixture
def board(monkeypatch):
    return pyneat.installed(monkeypatch, network)


def tiles_for(model, seed=0):
    return noise(*model.mla_input_bytes, seed=seed)


def joined(buffers):
    return b"".join(map(bytes, buffers))


@pytest.mark.parametrize("is_package", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_from_pre_through_the_mla_to_post(model, path, board, tmp_path, is_package):
    if is_package:
        assert tessgen("build", path, "-o", tmp_path, "--format", "nv12", "--std", "255") == 0
        model = imported(tmp_path / "test")
    (tiles,) = model.pre(noise(30, 22))
    with Mla(model, path, timeout=0.0125) as mla:
        gc.collect()
        heads = model.post(*mla(tiles))
    values = run_transforms(manifests.detector(), {"MLA_0": np.concatenate(network(tiles))})
    assert [each.tobytes() for each in heads] == [values[each.name].tobytes() for each in model.outputs]
    assert (board.started, board.running, board.timeouts) == (1, 0, [13])


def test_answers_are_kept_without_holding_the_pool(model, path, board):
    inputs = [tiles_for(model, seed).tobytes() for seed in range(3 * pyneat.LOANS)]
    with Mla(model, path) as mla:
        answers = list(map(mla, inputs))
    assert list(map(joined, answers)) == [joined(network(each)) for each in inputs]


def test_a_retrained_pack_is_refused_before_neat_is_imported(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyneat", None)
    manifest = manifests.detector()
    manifest["plugins"][-2]["config_params"]["params"]["channel_params"][0][0] *= 1.01
    with pytest.raises(tg.AdmissionError, match=r"test_mpk\.tar\.gz: this is not the pack"):
        Mla(model, packed(tmp_path, manifest))


def plain(batch=1, inputs=1, then=None):
    b = manifests.Builder(batch)
    given = [b.quantize(b.input(f"x{number}", (1, 16))) for number in range(inputs)]
    result = b.dequantize(*b.mla(given, [b.edge("head", (1, 16), "int8")]))
    if then == "A65":
        (result,) = b.plugin("A65", [result], [b.edge("more", (1, 4), "float32")])
    if then == "MLA":
        result = b.dequantize(*b.mla([b.quantize(result)], [b.edge("more", (1, 16), "int8")]))
    return b.finish(result)


@pytest.mark.parametrize(
    ("how", "fault"),
    [
        ({"batch": 2}, "2 samples in a batch"),
        ({"inputs": 2}, "2 MLA inputs"),
        ({"then": "A65"}, "2 compiled plugins"),
        ({"then": "MLA"}, "2 compiled plugins"),
    ],
)
def test_what_neat_is_not_known_to_run_is_refused(tmp_path, board, how, fault):
    path = packed(tmp_path, plain(**how))
    with pytest.raises(tg.AdmissionError, match=fault):
        Mla(tg.load_pack(path), path)
    assert not board.started


@pytest.mark.parametrize(
    ("module", "fault"), [(None, "cannot be imported"), (types.ModuleType("pyneat"), "not the vendor's")]
)
def test_a_missing_or_unrelated_pyneat_says_where_it_comes_from(model, path, monkeypatch, module, fault):
    monkeypatch.setitem(sys.modules, "pyneat", module)
    with pytest.raises(tg.DeviceError, match=f"{fault}.*vendor's installer.*Never pip install"):
        Mla(model, path)


def test_bad_arguments_start_nothing(model, path, board, tmp_path):
    with pytest.raises(tg.BindingError, match="pass what load_pack returned"):
        Mla(path, model)
    with pytest.raises(tg.AdmissionError, match=r"absent\.tar\.gz"):
        Mla(model, tmp_path / "absent.tar.gz")
    with pytest.raises(tg.DeviceError, match=r"Neat cannot start.*must be a \.tar\.gz"):
        Mla(model, manifests.written(tmp_path, manifests.detector()))
    for timeout in (0, -1, float("nan"), float("inf"), None, "3", True):
        with pytest.raises(tg.BindingError, match="timeout is"):
            Mla(model, path, timeout=timeout)
    assert not board.started


def test_a_wrong_buffer_is_refused_and_the_mla_goes_on(model, path, board):
    tiles = tiles_for(model)
    with Mla(model, path) as mla:
        for given, fault in (
            ((), "0 buffers"),
            ((tiles, tiles), "2 buffers"),
            (([tiles],), r"spread several with \*"),
            ((tiles[1:],), f"must hold exactly {tiles.size}"),
            ((tiles.view(np.float32),), "raw storage"),
        ):
            with pytest.raises(tg.BindingError, match=fault):
                mla(*given)
        assert joined(mla(tiles)) == joined(network(tiles))


def test_a_late_answer_is_never_given_for_the_next_frame(model, path, board):
    mla, board.late = Mla(model, path), 1
    with pytest.raises(tg.DeviceError, match=r"no answer.*timeout"):
        mla(tiles_for(model))
    with pytest.raises(tg.DeviceError, match="closed when a call did not finish"):
        mla(tiles_for(model, 1))
    assert not board.running


def test_an_interrupt_passes_through_and_closes_it(model, path, board):
    def interrupted(tiles):
        raise KeyboardInterrupt

    mla, board.network = Mla(model, path), interrupted
    with pytest.raises(KeyboardInterrupt):
        mla(tiles_for(model))
    assert not board.running


def test_heads_that_neat_has_cut_are_refused(model, path, board):
    board.network = lambda tiles: [bytes(600), bytes(90)]
    with Mla(model, path) as mla, pytest.raises(tg.DeviceError, match=r"\[600, 90\] bytes.*writes 1440"):
        mla(tiles_for(model))


def test_it_is_closed_once_by_close_or_by_being_dropped(model, path, board):
    closed, dropped = Mla(model, path), Mla(model, path)
    closed.close()
    closed.close()
    with pytest.raises(tg.DeviceError, match="is closed"):
        closed(tiles_for(model))
    assert board.running == 1
    del dropped
    assert board.running == 0


def test_threads_take_turns(model, path, board):
    together, met = threading.Barrier(2), []

    def waiting_for_another(tiles):
        with contextlib.suppress(threading.BrokenBarrierError):
            met.append(together.wait(0.2))
        return network(tiles)

    board.network, inputs = waiting_for_another, [tiles_for(model, seed) for seed in range(8)]
    with Mla(model, path) as mla, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(mla, inputs))
    assert not met and list(map(joined, answers)) == [joined(network(each)) for each in inputs]


def kernel_for(format):
    pixels = tg.Pixels(format=format, std=255)
    op, spec = tg.PixelQuant(255.0, -128, pixels=pixels), tg.TensorSpec((20, 22, 3), "int8")
    return tg.prepare(tg.check_inference(op, tg.TensorSpec((20, 22, 3), "uint8"), spec))


def nv12_tensor(pitches=(64, 48), gap=5, seed=0):
    y, uv = noise(36, 40, seed=seed), noise(18, 40, seed=seed + 1)
    return pyneat.decoded([y, uv], pitches, gap), np.vstack([y, uv])


def test_a_decoders_tensor_goes_into_pre(model):
    place = model.place((36, 40), "letterbox")
    for seed, how in enumerate([((40, 40), 0), ((64, 48), 5), ((64, 48), 5), ((64, 48), 128)]):
        tensor, frame = nv12_tensor(*how, seed)
        tensor.planes.reverse()
        expected = joined(model.pre(frame, place=place))
        assert joined(model.pre(tensor, place=place)) == expected and tensor.copies == 1
        assert joined(model.pre([tensor], place=[place])) == expected


def test_planes_need_not_state_shapes_or_strides_nor_a_tensor_its_size(model):
    (tensor, frame), place = nv12_tensor((40, 40)), model.place((36, 40), "stretch")
    tensor.shape, tensor.planes[0].strides_bytes = [], []
    tensor.planes[1].shape, tensor.planes[1].strides_bytes = [], [40]
    assert joined(model.pre(tensor, place=place)) == joined(model.pre(frame, place=place))


@pytest.mark.parametrize(
    ("plane", "change", "fault"),
    [
        (1, {"byte_offset": 2323}, "UV plane.*from byte 2323 to 3179.*has 3178"),
        (0, {"byte_offset": -1}, "Y plane.*from byte -1"),
        (0, {"strides_bytes": [128, 1]}, "payload has"),
        (0, {"strides_bytes": [39, 1]}, "gaps only between rows"),
        (0, {"strides_bytes": [-64, 1]}, "gaps only between rows"),
        (1, {"strides_bytes": [48, 2]}, "gaps only between rows"),
        (1, {"shape": [36, 40]}, "needs 18 rows of 40"),
        (1, {"role": pyneat.PlaneRole.U}, r"planes \['Y', 'U'\]"),
        (None, {"dtype": pyneat.TensorDType.UInt16}, "of UInt16"),
        (None, {"_payload": b""}, "cannot be read"),
        (None, {"_image": pyneat.PixelFormat.NV16}, "format nv16"),
        (None, {"_image": pyneat.PixelFormat.I420}, "built for nv12. Build with --format i420"),
    ],
)
def test_a_tensor_that_does_not_hold_its_frame_is_refused(model, plane, change, fault):
    tensor, _ = nv12_tensor()
    for name, value in change.items():
        setattr(tensor if plane is None else tensor.planes[plane], name, value)
    with pytest.raises(tg.BindingError, match=fault):
        model.pre(tensor, place=model.place((36, 40), "stretch"))


@pytest.mark.slow
def test_i420_and_packed_tensors():
    planes, kernel = [noise(20, 22), noise(10, 11, seed=1), noise(10, 11, seed=2)], kernel_for("i420")
    assert np.array_equal(kernel(pyneat.decoded(planes, (32, 16, 24), 3)), kernel(tg.Planes(*planes)))
    frame, kernel = noise(20, 22, 3), kernel_for("bgr")
    tensor = pyneat.Tensor.from_numpy(frame, image_format=pyneat.PixelFormat.BGR)
    assert kernel._scenes.sizes(tensor) == [(20, 22)] and not tensor.copies
    assert np.array_equal(kernel(tensor), kernel(frame))
    with pytest.raises(tg.BindingError, match="in rgb; this was built for bgr"):
        kernel(pyneat.Tensor.from_numpy(frame, image_format=pyneat.PixelFormat.RGB))


def test_the_sizes_of_frames_in_every_form(model):
    sizes, (tensor, frame) = model.stages[0]._scenes.of_image(None).sizes, nv12_tensor()
    exporter = types.SimpleNamespace(__dlpack__=frame.__dlpack__)
    odd = tg.Planes(noise(7, 9), noise(4, 10))
    assert sizes(frame) == sizes(frame) == sizes(tensor) == sizes(exporter) == [(36, 40)]
    assert sizes(np.stack([frame] * 3)) == [(36, 40)] * 3 and sizes(frame[:30, :22]) == [(20, 22)]
    assert sizes([tensor, odd, noise(6, 8)]) == [(36, 40), (7, 9), (4, 8)] and sizes(odd) == [(7, 9)]
    assert not tensor.copies
    for flat in (frame.tobytes(), frame.ravel(), [bytearray(6)]):
        with pytest.raises(tg.BindingError, match="flat bytes, which show no size"):
            sizes(flat)
    with pytest.raises(tg.BindingError, match=r"nv12 takes \(height \* 3 / 2, width\)"):
        sizes(noise(36, 40, 3))


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The manual's detector: its package's folder and module, its manifest, and an output with one object."""
    source, folder = EXAMPLES / "detector_mpk.json", tmp_path_factory.mktemp("example")
    flags = "--target", "portable", "--recipe", "yolov8", "--format", "nv12", "--reverse"
    assert tessgen("build", source, "-o", folder, *flags) == 0
    detector = imported(folder / "detector")
    boxes, scores = (np.zeros(head.shape, np.float32) for head in detector.outputs)
    boxes[..., 3::16], scores[0, 10, 7, 17] = 12, 0.9
    return (
        folder / "detector",
        detector,
        json.loads(source.read_text()),
        *detector.encode_outputs(boxes, scores),
    )


@pytest.mark.slow
def test_the_manuals_python_for_a_board(example, board, tmp_path, monkeypatch):
    _, detector, manifest, raw = example
    (code,) = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs" / "deploying.md").read_text(), re.M | re.S)
    packed(tmp_path, manifest, "detector")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "detector", detector)
    board.network = lambda tiles: [raw]
    names = {"frames": [pyneat.decoded([noise(1080, 1920), noise(540, 1920)], (2048, 2048))] * 5}
    exec(code, names)
    assert names["found"].boxes.round().tolist() == [[432, 300, 1008, 876]]
    assert len(board.timeouts) == 5 and not board.running


@pytest.mark.slow
def test_the_cpp_example_against_a_mock_of_neats_headers(example, tmp_path):
    package, detector, manifest, raw = example
    strict = "-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    includes = f"-I{package / 'include'}", f"-I{ROOT / 'tests' / 'support' / 'include'}"
    sources = EXAMPLES / "board.cpp", *package.glob("src/*.c")
    run(need_program("g++"), *strict, *includes, *sources, "-o", tmp_path / "board")

    plugins, frame = manifest["plugins"], noise(1080 * 3 // 2, 1920)
    (tiles,) = detector.pre(frame, place=detector.place((1080, 1920), "letterbox"))
    (node,) = next(each["input_nodes"] for each in plugins if each["processor"] == "MLA")
    heads = next(each["output_nodes"] for each in plugins if len(each["output_nodes"]) > 1)
    (tmp_path / "frames.nv12").write_bytes(frame.tobytes() * 5)  # more than the pool lends
    for sizes in ([raw.size], [each["size"] for each in heads]):
        lines = f"{node['name']}\n{tiles.size} {len(sizes)} {' '.join(map(str, sizes))}\n"
        (tmp_path / "pack").write_bytes(lines.encode() + tiles.tobytes() + raw.tobytes())
        found = run(tmp_path / "board", tmp_path / "pack", tmp_path / "frames.nv12").stdout
        assert found == "class 17 at (432, 300, 1008, 876): 0.90\n" * 5


def test_the_header_names_the_mlas_input_in_plain_text(tmp_path):
    name = 'a "b"\\\n*/ ??/ é'
    manifest = plain()
    manifest["plugins"][0]["output_nodes"][0]["name"] = manifest["plugins"][1]["input_nodes"][0]["name"] = (
        name
    )
    assert tessgen("build", manifests.written(tmp_path, manifest), "-o", tmp_path, "--sources-only") == 0
    program = (
        '#include <stdio.h>\n#include "test.h"\nint main(void) { fputs(TEST_MLA_INPUT_0_NAME, stdout); }'
    )
    (tmp_path / "main.c").write_text(program)
    run(*toolchain.find().command, "-std=c11", "-Itest/include", "main.c", "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main", encoding="utf-8").stdout == name
