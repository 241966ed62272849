"""`tessgen explain` as text, JSON, pictures and a page."""

import json
import math
import os
import re
import xml.etree.ElementTree as ElementTree
from collections import Counter
from html.parser import HTMLParser

import pytest

import tessgen as tg
from support import manifests
from support.commands import tessgen
from support.paths import EXAMPLES, REAL_PACKS, ROOT
from support.requests import permuted, plan_of, quanttess, random_plan
from tessgen import pipeline, reference
from tessgen.planning.admission import check_window
from tessgen.planning.plan import Request
from tessgen.reading import project
from tessgen.tools.explain import facts, page

OPERATIONS = (tg.QuantTess, tg.Dequant, tg.Detess, tg.DetessBlocked, tg.Cast, tg.CastTess)
EVERY_TARGET = pipeline.TARGETS
RAGGED = plan_of(
    tg.CastTess(), (9, 11, 11), "float32", "bfloat16", None, tg.MlaTiled((2, 3, 11), channels="pad16")
)
SVG = "{http://www.w3.org/2000/svg}"


def explained(capsys, *arguments):
    assert tessgen("explain", *arguments) == 0
    return capsys.readouterr().out


def test_the_text_of_a_ragged_padded_plan():
    text = re.sub(" +", " ", RAGGED.explain("portable"))
    assert "3,168 bytes: 2,178 of values, 990 of channel padding; 45.5% overhead" in text
    assert "20 in 4 classes: a grid of 5x4x1 along H, W, C" in text
    assert "boundary in H, W 1x2x11 1 64 20 0 3,104" in text
    assert "direct calls: there are more than 8 tiles" in text
    assert "a vector takes 16 elements, and the shortest run has 11" in text
    assert "portable has no byte shuffles" in text


def dequant(scale, zero_point):
    return plan_of(tg.Dequant(scale, zero_point), (64,), "int8", "bfloat16")


@pytest.mark.parametrize(
    ("plan", "target", "name", "why_not"),
    [
        (quanttess((97,), tg.MlaTiled((32,))), "a65", "joined_prefix", None),
        (quanttess((97,), tg.MlaTiled((17,))), "a65", "joined_prefix", "not a multiple of 16"),
        (quanttess((97,), tg.MlaTiled((32,))), "ev74", "joined_prefix", "only a CPU"),
        (quanttess((97,), tg.MlaTiled((32,)), "float16"), "a65", "half_product", None),
        (quanttess((97,), tg.MlaTiled((32,)), "float16"), "avx2", "half_product", "no FP16 arithmetic"),
        (plan_of(tg.Quant(0.1), (64,), "bfloat16", "int8"), "a65", "half_from_bf16", "not exact"),
        (dequant(1.0, 0), "a65", "integer_scale", None),
        (dequant(2.0**-40, 0), "a65", "integer_scale", "a scale from 2"),
        (dequant(2.0**-40, 0), "a65", "half_up", None),
        (dequant(2.0**-40, 0), "portable", "half_up", "no use for it"),
        (dequant(1.0, 200), "a65", "half_up", "tie"),
        (dequant(1.0, 200), "a65", "small_zero_point", "200, is not an INT8"),
        (dequant(1e-40, 0), "ev74", "arithmetic", "subnormal"),
        (dequant(1.0, 0), "a65", "threads", "too little"),
        (quanttess((64,), tg.MlaTiled((64,)), strides=(8,)), "a65", "runs", "apart in the input"),
        (
            plan_of(tg.Quant(1), (32, 32), "float32", "int8", permuted((32, 32), "float32", (1, 0))),
            "a65",
            "runs",
            "different axes",
        ),
    ],
)
def test_each_path_is_taken_or_has_its_reason(plan, target, name, why_not):
    found = facts.of_request(Request.of(plan), target)
    (option,) = (
        each for key in ("routes", "shortcuts", "paths") for each in found[key] if each["name"] == name
    )
    assert option["taken"] == (why_not is None)
    assert option["why_not"] is None if why_not is None else why_not in option["why_not"]
    assert option["title"] in plan.explain(target)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_any_plan_is_explained_and_drawn(operation):
    for seed in range(8):
        plan, target = random_plan(operation, seed, most=300), EVERY_TARGET[seed % len(EVERY_TARGET)]
        found = facts.of_request(Request.of(plan), target)
        assert f"on {target}" in plan.explain(target)
        for option in (*found["routes"], *found["shortcuts"], *found["paths"]):
            assert option["taken"] != bool(option["why_not"])
        for side, spec in ((found["input"], plan.input), (found["output"], plan.output)):
            assert side["bytes"] == reference.storage_bytes(spec)
            classes = side["tiles"]["classes"] if spec.tiled else []
            for key in ("bytes", "padding_bytes", "gap_bytes") if spec.tiled else ():
                assert sum(each["count"] * each[key] for each in classes) == side[key]
        picture = page.picture(plan)
        assert (
            picture == "" if plan.empty else ElementTree.fromstring(picture).find(f".//{SVG}rect") is not None
        )


def test_nothing_grows_with_the_number_of_tiles():
    shape = (10**4 + 1, 10**5 + 1, 10**5 + 1, 1001)
    plan = quanttess(shape, tg.MlaCBlocked((2, 2, 2, 20)))
    assert f"{math.prod((5001, 50001, 50001, 51)):,} in 16 classes" in plan.explain("a65")
    assert len(plan._repr_html_()) < 100_000
    last = tuple(extent - 1 for extent in shape)
    assert plan.output.element_at(*plan.output.offset_of(last)).index == last
    assert "2,000,000,000 in 1 class" in plan_of(
        tg.Tess(), (10**9, 2), "int8", "int8", None, tg.MlaTiled((1, 1))
    ).explain("portable")
    with pytest.raises(tg.AdmissionError, match="32-bit addresses"):
        plan.explain("ev74")


def tips(plan):
    return [title.text for title in ElementTree.fromstring(page.picture(plan)).iter(f"{SVG}title")]


def test_the_picture_names_tiles_planes_padding_gaps_and_holes():
    ragged = tips(RAGGED)
    assert Counter(tip.split()[0] for tip in ragged) == {"tile": 20, "byte": 192}
    assert {"tile 19: H 8:9, W 9:11, C 0:11", "byte 50: element (0, 1, 2), high byte", "byte 11: padding"} < {
        *ragged
    }
    assert tips(quanttess((20,), tg.MlaTiled((16,))))[-1] == "byte 31: gap"  # of the tile that has one
    assert "byte 3: hole" in tips(plan_of(tg.Dequant(1), (2, 3), "int8", "float32", tg.Strided((4, 1))))


def test_a_notebook_gets_the_picture_and_the_text_of_a_slice():
    source = tg.TensorSpec((4, 20), "int8", tg.MlaTiled((2, 20)))
    html = check_window(tg.Detess(), source, tg.TensorSpec((4, 12), "int8"), (0, 3))._repr_html_()
    assert "<svg" in html and ">not read<" in html and "begins at element (0, 3)" in html
    assert "<style" not in html and "<svg" not in quanttess((0, 3), tg.MlaTiled((3,)))._repr_html_()


def test_the_picture_in_the_manual_is_up_to_date():
    path = ROOT / "docs" / "images" / "layout.svg"
    if os.environ.get("TESSGEN_UPDATE_GOLDEN"):
        path.write_text(page.picture(RAGGED))
    assert path.read_text() == page.picture(RAGGED), "run this test with TESSGEN_UPDATE_GOLDEN=1"


def test_the_json_has_exactly_the_keys_that_the_manual_lists(capsys):
    found = json.loads(explained(capsys, EXAMPLES / "detector_mpk.json", "--json", "--target", "ev74"))
    assert (found["version"], found["target"]) == (1, "ev74")
    kernel, stage = next(iter(found["kernels"].values())), found["pack"]["stages"][0]
    tiles = kernel["output"]["tiles"]
    objects = [
        found,
        kernel,
        kernel["input"],
        tiles,
        tiles["classes"][0],
        kernel["paths"][0],
        kernel["moves"][0],
    ]
    objects += [kernel["device"], found["pack"], stage, stage["inputs"][0]]
    objects.append(stage["heads"][0].keys() - stage["inputs"][0].keys())
    detecting = explained(capsys, EXAMPLES / "detector_mpk.json", "--json", "--detect", "yolov8")
    found["detector"] = json.loads(detecting)["detector"]
    naming = "--json", "--recipe", "yolov8", "--format", "nv12"
    found["recipe"] = json.loads(explained(capsys, EXAMPLES / "detector_mpk.json", *naming))["recipe"]
    head = next(each for each in found["detector"]["heads"] if each["role"] == "scores")
    objects += [found["detector"], head.keys() - stage["inputs"][0].keys() | {"range"}]
    table = (ROOT / "docs" / "commands.md").read_text().partition("| object | keys |\n|---|---|\n")[2]
    rows = [re.sub(r"\(.*?\)", "", row.split("|")[2]) for row in table.partition("\n\n")[0].splitlines()]
    assert [set(re.findall(r"`(\w+)`", row)) for row in rows] == list(map(set, objects))


def test_a_pack_lists_its_heads_where_they_lie(capsys, tmp_path):
    path = manifests.written(tmp_path, manifests.detector())
    first = tg.TensorSpec((1, 5, 6, 20), "int8", tg.MlaCBlocked((2, 6, 20))).nbytes
    (stage,) = json.loads(explained(capsys, path, "--json"))["pack"]["stages"]
    assert [(head["kernel"], head["offset"]) for head in stage["heads"]] == [
        ("bbox_0", 0),
        ("score_0", first),
    ]
    assert re.search(
        rf"dequantize_3/score_0 +float32\[1,5,6,3\] +0 to 0.9988 +int8 +score_0 +0 +{first} ",
        explained(capsys, path),
    )
    assert explained(capsys, path, "score_0").startswith("score_0: DetessDequant\n")


@pytest.mark.parametrize("source", [manifests.assorted, manifests.staged, *REAL_PACKS])
def test_every_kernel_of_a_pack_is_explained_and_drawn(source, capsys, tmp_path):
    path = manifests.written(tmp_path, source()) if callable(source) else source
    text = explained(capsys, path, "--target", "ev74")
    for name, plan in project.read(path).plans.items():
        assert f"\n{name}: " in text
        assert name.endswith("_raw") or tips(plan)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_each_targets_source_and_needs_nothing_else(capsys, tmp_path):
    spec, path = EXAMPLES / "kernels.toml", tmp_path / "page.html"
    assert explained(capsys, spec, "camera", "--html", path, "--target", "a65") == f"wrote {path}\n"
    found = Page(path)
    for target in EVERY_TARGET:
        assert tessgen("show", spec, "camera", "--target", target) == 0
        assert capsys.readouterr().out.strip() in found.text
    assert [each["id"] for _, each in found.tags if "checked" in each] == ["tab-camera-a65"]
    assert ("span", {"class": "kt"}) in found.tags
    assert not [tag for tag, each in found.tags if tag in ("script", "link") or "src" in each]
    assert not re.search(r"url\(|@import", path.read_text("utf-8"))


def test_hostile_names_stay_text(capsys, tmp_path):
    name, b = '"><script>alert(1)</script>\x1b[2J', manifests.Builder()
    (head,) = b.mla([b.cast(b.input(name, (1, 8)))], [b.edge("raw", (1, 16), "bfloat16")])
    path = manifests.written(tmp_path, b.finish(b.cast(head, f"</td>{name}")))
    assert "</script>\\x1b[2J" in (text := explained(capsys, path)) and "\x1b" not in text
    explained(capsys, path, "--html", tmp_path / "page.html")
    found = Page(tmp_path / "page.html")
    assert "script" not in dict(found.tags) and '</td>"><script>alert(1)</script>' in found.text
    links = {each["href"][1:] for _, each in found.tags if "href" in each}
    assert links and links <= {each.get("id") for _, each in found.tags}


def test_a_target_that_refuses_a_kernel_spoils_only_its_own_tab():
    huge = project.Project.of("net", {"huge": quanttess((1 << 32,), tg.MlaTiled((64,)))})
    html = page.of_project(huge, None, "portable")
    assert "32-bit addresses" in html and html.count("<pre>") == len(EVERY_TARGET) - 1


def test_a_page_shows_only_so_many_kernels_in_full(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_IN_FULL", 2, raising=False)
    explained(capsys, manifests.written(tmp_path, manifests.detector()), "--html", tmp_path / "page.html")
    found = Page(tmp_path / "page.html")
    assert [tag for tag, _ in found.tags].count("svg") == 2
    assert {each["name"] for _, each in found.tags if "checked" in each} == {"target-images", "target-bbox_0"}
    assert "Only 2 of them" in found.text and "tessgen explain SPEC score_0 --html FILE" in found.text
    links = {each["href"][1:] for _, each in found.tags if "href" in each}
    assert "kernel-score_0" in links and links <= {each.get("id") for _, each in found.tags}


@pytest.mark.slow
def test_the_page_of_the_largest_pack_is_small(capsys, tmp_path):
    b = manifests.Builder()
    tiles = [b.tiled(f"h{number}", (1, 5 + number, 6, 20), "int8", (2, 6, 20)) for number in range(499)]
    heads = map(b.detessellate, b.mla([b.quantize(b.input("x", (1, 16)))], tiles, unpack=True))
    path = manifests.written(tmp_path, b.finish(*map(b.dequantize, heads)))
    explained(capsys, path, "--html", tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 8_000_000


def test_a_pack_explains_and_draws_itself(capsys):
    path = EXAMPLES / "detector_mpk.json"
    pack = tg.load_pack(path, "portable")
    assert pack.explain() + "\n" == explained(capsys, path, "--target", "portable")
    assert pack._repr_html_().count("<svg") == 3
    assert "<style" not in pack._repr_html_().partition("<svg")[0]
    pack._explainers = None  # as in a generated package
    assert "bbox: int8[1,20,20,64] in C-blocked tiles" in pack.explain()
