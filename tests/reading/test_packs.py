"""Reading packs: their ordinary variations, and what is refused."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tessgen as tg
from support import manifests
from support.manifests import Builder, archived, written
from tessgen.reading import project
from tessgen.reading.packs.boundary import Options, plan_boundary
from tessrun.files import manifest as manifest_module

TEXT = json.dumps(manifests.detector(), indent=1).encode()


def planned(manifest):
    return plan_boundary(manifest_module.parse(json.dumps(manifest)), Options())


def edited(plugin, **fields):
    """The detector with fields of one plugin, of its config or of its params changed."""
    manifest = manifests.detector()
    entry = manifest["plugins"][plugin]
    for key, value in fields.items():
        tables = (entry, entry["config_params"], entry["config_params"].get("params"))
        next((table for table in tables if key in table), tables[-1])[key] = value
    return manifest


def chain_of(*steps):
    b = Builder()
    x = b.input("x", (1, 4, 6, 16))
    for step in steps:
        x = step(b, x)
    return b.finish(*b.mla([x], [b.edge("y", (16,), "int8")]))


def grown_head():
    """Sizes that agree from edge to edge, but not with the layout."""
    manifest = json.dumps(manifests.detector())
    return json.loads(manifest.replace('"size": 960', '"size": 976').replace('"size": 1440', '"size": 1456'))


REFUSALS = [
    (
        edited(0, kernel="resize_transform"),
        "'quantization_0': its kernel 'resize_transform' is an unknown transform",
    ),
    (edited(0, channel_params=[[1.0, 0], [2.0, 0]]), "'quantization_0'.*per-channel"),
    (edited(6, input_data_type="int32"), "'dequantization_6': input_data_type is 'int32'"),
    (edited(0, num_bits=16), "num_bits is 16"),
    (edited(0, channel_params=[[0, 0]]), "channel_params"),
    (edited(6, channel_params=[[1e-60, 0]]), "'dequantization_6': the scale"),
    (edited(0, channel_params=[["255", 0]]), "channel_params"),
    (edited(0, channel_params=[[1.0, 128]]), "zero_point is 128"),
    (edited(0, rounding="UP"), "rounding is 'UP'"),
    (edited(0, output_shapes=[[1, 22, 20, 3]]), "output_shapes"),
    (edited(1, slice_shape=[7, 7, 3]), "'tessellation_1'.*states a size of 1328 bytes"),
    (edited(1, cblock=True), "align_c16"),
    (edited(1, cblock="false"), "cblock is 'false'"),
    (edited(1, frame_type="bfloat16"), "takes bfloat16, but gets int8"),
    (edited(4, frame_shape=None, output_shapes=None), "'detessellation_4': frame_shape is missing"),
    (grown_head(), "'detessellation_4': the node 'a' states a size of 976 bytes, but .* would take 960"),
    (edited(1, input_nodes=[{"name": "nowhere", "size": 1320}]), "'tessellation_1'.*dangling"),
    (edited(1, input_nodes=[{"name": "quantization_0", "size": 1321}]), "1321 bytes"),
    (edited(0, input_nodes=[{"name": "MLA_0", "size": 1440}]), "plugin .* cycle"),
    (edited(0, output_nodes=[{"name": "images", "size": 1320}]), "made twice"),
    (edited(0, input_nodes=[]), "0 inputs"),
    (edited(2, processor="A65"), "no plugin has processor MLA"),
    (edited(2, processor="GPU"), "processor is 'GPU'"),
    (edited(2, actual_batch_size=7), "not 7 equal samples"),
    (chain_of(Builder.cast, Builder.cast), "float32 to bfloat16 to float32"),
    (chain_of(Builder.quantize, Builder.quantize), "takes floats"),
    (
        chain_of(
            Builder.cast,
            lambda b, x: b.tessellate(b.reshape(b.slice(x, (0,) * 4, (1, 4, 5, 16)), (20, 16)), (4, 16)),
        ),
        "cannot be fused",
    ),
    ([], "the manifest is"),
    ({"plugins": [1], "input_nodes": []}, r"plugins\[0\]"),
    ({"plugins": [{}] * 5000}, "the limit is 4000"),
]


@pytest.mark.parametrize(("manifest", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refusal_names_the_file_the_plugin_and_the_cause(tmp_path, manifest, message):
    with pytest.raises(tg.AdmissionError, match=f"test_mpk.json: .*{message}"):
        project.read(written(tmp_path, manifest))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-9], "not a valid JSON"),
        (b'{"a": ' + b"[" * 100_000, "nests more than 32"),
        (TEXT.replace(b'"cblock": true', b'"cblock": true, "cblock": false'), "given twice"),
        (TEXT.decode().encode("utf-16"), "Save the file as UTF-8"),
        (b'{"a": ' + b"9" * 9000 + b"}", "not a valid JSON"),
    ],
    ids=range(5),
)
def test_text_that_is_refused(tmp_path, text, message):
    (tmp_path / "x.json").write_bytes(text)
    with pytest.raises(tg.AdmissionError, match=message):
        project.read(tmp_path / "x.json")


def test_spellings_and_extra_fields_change_nothing():
    text = json.dumps(manifests.assorted())
    for old, new in [
        ('"bfloat16"', '"BF16"'),
        ('"float32"', '"FP32"'),
        ('"int8"', '"INT8"'),
        ('"TOZERO"', '"RT_ZERO"'),
        ('"sequence"', '"new": {"a": [null]}, "sequence"'),
        ("-66]", "-66.0]"),
    ]:
        assert old in text
        text = text.replace(old, new)
    varied = json.loads(text)
    varied["plugins"].reverse()
    assert planned(varied) == planned(manifests.assorted())


@pytest.mark.parametrize(
    ("word", "rounding"),
    [
        ("RT_EVEN", "nearest_even"),
        ("TOPOSITIVEINFINITY", "toward_positive"),
        ("RT_POSITVE_INFINITY", "toward_positive"),
        ("TONEGATIVEINFINITY", "toward_negative"),
        ("RT_NEGATIVE_INFINITY", "toward_negative"),
    ],
)
def test_rounding_words(word, rounding):
    assert planned(edited(0, rounding=word))[0]["images"].plan.op.rounding == rounding


def test_check_tells_whether_a_pack_still_fits(tmp_path):
    pack = tg.load_pack(written(tmp_path, manifests.detector()))
    assert pack.check(
        archived(tmp_path / "same.tar.gz", {"x_mpk.json": TEXT.replace(b'"test"', b'"renamed"')})
    )
    assert not pack.check(written(tmp_path, edited(6, channel_params=[[13.6, -66]])))
    assert not pack.check(str(written(tmp_path, edited(4, cblock=False))))


def places(value, path=()):
    yield path
    for key, inner in (
        enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
    ):
        yield from places(inner, (*path, key))


SEEDS = [manifests.assorted(), manifests.staged(), manifests.detector(2)]
PLACES = [(seed, path) for seed in SEEDS for path in places(seed) if path]
NAMES = sorted(
    {node["name"] for seed in SEEDS for plugin in seed["plugins"] for node in plugin["output_nodes"]}
)
VALUES = st.recursive(
    st.sampled_from(
        [None, True, 0, 1, 2, -1, 16, 2**63, 0.5, float("nan"), "", "MLA", "pack_transform", "bf16", *NAMES]
    ),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["name", "size"]), inner),
    max_leaves=5,
)


@given(st.lists(st.tuples(st.sampled_from(PLACES), VALUES), min_size=8, max_size=8))
@pytest.mark.slow
def test_a_damaged_manifest_gives_a_plan_or_our_own_error(changes):
    for (seed, path), value in changes:
        manifest = parent = json.loads(json.dumps(seed))
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        try:
            plans, *_ = planned(manifest)
        except tg.AdmissionError:
            continue
        assert plans
