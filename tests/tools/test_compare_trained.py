"""`tessgen compare` on trained networks that ONNX Runtime has quantized, and on photographs."""

import pytest

from support import quantized, seeded

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("network", "names"),
    [("resnet18.a1_in1k", ("logits", "coarse", "cell_logits")), ("detr-resnet-50", ("c5",))],
)
def test_right_dumps_pass_and_mistakes_are_named(network, names, tmp_path):
    photographs = {"unseen": ("chelsea",), "seen": ("coffee",)}
    cases = [
        case
        for heads in quantized.dumps(network, tmp_path, count=1, per_channel=False, **photographs)
        for name in names
        for case in seeded.of_a_head(heads[name], tmp_path)
    ]
    right, wrong = ([case for case in cases if bool(case[0]) == has_mistake] for has_mistake in (False, True))
    assert {(found["verdict"], found["mistake"]) for _, found in right} <= {("agrees", None), ("close", None)}
    assert {found["verdict"] for _, found in wrong} == {"wrong"}
    assert sum(seeded.is_named(*case) for case in wrong) >= 0.9 * len(wrong)


@pytest.mark.parametrize(
    ("name", "format", "fit", "how"),
    [("coffee", "nv12", "letterbox", {}), ("chelsea", "bgr", "crop", {"codes": None, "told": False})],
)
def test_each_mistake_on_the_way_in_is_named(name, format, fit, how, tmp_path):
    for made, found in seeded.of_a_photograph(name, tmp_path, format, fit, (128, 128), **how):
        assert (sorted(found["mistakes"]), found["verdict"] == "wrong") == (sorted(made), bool(made))
