"""Selection from Python, against NumPy on the decoded head: groups, ranges, windows, batches and threads."""

import numpy as np
import pytest

import tessgen as tg
from support import detectors, manifests
from support.detectors import Stored

STORED = Stored("int8", "blocked", (3, 4, 32)), Stored("bfloat16", "compact", (2, 5, 36), before=(0, 0, 1))


@pytest.fixture(scope="module", params=[1, 3], ids=["one sample", "a batch"])
def model(request, tmp_path_factory):
    manifest = detectors.manifest_of(
        [("bbox_0", (7, 9, 36)), ("bbox_1", (7, 9, 36))], (8, 8), STORED, request.param
    )
    pack = tg.load_pack(manifests.written(tmp_path_factory.mktemp("pack"), manifest))
    return pack, np.random.default_rng(0).integers(20, 64, pack.mla_output_bytes, np.uint8)


@pytest.fixture(params=[0, 1], ids=["INT8", "BF16"])
def case(request, model):
    head = model[0].outputs[request.param]
    return head, model[1], head.decode(model[1])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("group", "channels"), [(None, None), (12, None), (6, range(1, 6)), (None, slice(17, 20))]
)
def test_candidates(case, group, channels, threads):
    head, raw, decoded = case
    own = np.arange(group or 36)[channels or slice(None)]
    rows = decoded.reshape(-1, group or 36)[:, own]
    threshold = np.quantile(rows.max(1), 0.3, method="lower")
    above = np.flatnonzero(rows.max(1) > threshold)
    options = {"threshold": threshold, "group": group, "channels": channels, "threads": threads}
    for best in (None, 0, 5, 10**6):
        kept = above if best is None else above[np.argsort(-rows.max(1)[above], kind="stable")[:best]]
        expected = kept, own[rows[kept].argmax(1)], rows[kept].max(1)
        assert all(map(np.array_equal, head.candidates(raw, best=best, **options), expected))
    with pytest.raises(tg.CapacityError) as error:
        head.candidates(raw, capacity=2, **options)
    assert (error.value.found, error.value.candidates.positions.tolist()) == (len(above), above[:2].tolist())


def test_gather(case):
    head, raw, decoded = case
    positions, channels = [decoded.size // 36 - 1, 0, 17], [35, 2, 2]
    assert np.array_equal(
        head.gather(raw, positions=positions, channels=channels),
        decoded.reshape(-1, 36)[positions][:, channels],
    )
    assert np.array_equal(head.gather(raw, positions=positions, group=4), decoded.reshape(-1, 4)[positions])
    assert np.array_equal(head.gather(raw, channels=channels), decoded[..., channels])
    assert np.array_equal(
        head.gather(raw, window=(2, 1, 9, 5), channels=channels), decoded[:, 1:5, 2:9][..., channels]
    )
    assert np.array_equal(head.gather(raw, window=(0, 6, 3, 7)), decoded[:, 6:, :3])
    assert head.gather(raw, window=(4, 4, 4, 6)).shape == (len(decoded), 2, 0, 36)


def test_top_k_and_argmax(case):
    head, raw, decoded = case
    order = np.argsort(-decoded, axis=-1, kind="stable")[..., :5]
    assert all(map(np.array_equal, head.top_k(raw, k=5), (order, np.take_along_axis(decoded, order, -1))))
    for threads in (1, 3):
        assert np.array_equal(head.argmax(raw, threads=threads), decoded.argmax(-1))
        assert np.array_equal(
            head.argmax(raw, group=18, threads=threads), decoded.reshape(-1, 7, 9, 2, 18).argmax(-1)
        )


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("candidates", {"threshold": 0, "group": 5}, "must divide the 36"),
        ("candidates", {"threshold": 0, "group": 6, "channels": range(7)}, r"within range\(0, 6\)"),
        ("candidates", {"threshold": 0, "capacity": 1, "best": 1}, "both given"),
        ("gather", {"channels": [36]}, "holds 36"),
        ("gather", {"window": (0, 0, 10, 7)}, r"within \(0, 0, 9, 7\)"),
        ("gather", {"window": (0, 0, 1, 1), "positions": [0]}, "Give one"),
        ("top_k", {"k": 37}, "36 channels"),
        ("top_k", {"k": 0}, "at least 1"),
        ("gather", {"group": 1}, "group is given without positions"),
        ("gather", {"channels": slice(0, 4, 0)}, "pass a list of integers"),
        ("gather", {"channels": {1, "a"}}, "pass a list of integers"),
    ],
)
def test_refusals(model, method, options, message):
    with pytest.raises(tg.BindingError, match=message):
        getattr(model[0].outputs[0], method)(model[1], **options)


@pytest.mark.parametrize("options", [{}, {"threads": 3}, {"group": 12}, {"best": 2}, {"capacity": 2}])
def test_candidates_hold_only_their_own_bytes(case, options):
    head, raw, decoded = case
    for threshold in np.quantile(decoded.max(-1), [0.5, 0.99], method="lower"):
        try:
            found = head.candidates(raw, threshold=threshold, **options)
        except tg.CapacityError as error:
            found = error.candidates
        assert all(array.base is None for array in found)
