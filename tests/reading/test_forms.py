"""Less usual forms of manifest: rounded parts of a pack, stated types, and padded rows."""

import json

import numpy as np
import pytest

import tessgen as tg
from support import manifests
from support.commands import imported, run, tessgen
from support.paths import REAL_PACKS
from support.tools import need_program

MADE = {path.name: path for real in REAL_PACKS[:1] for path in real.parent.glob("made/*_mpk.json")}


@pytest.fixture
def load(tmp_path):
    return lambda manifest, *target, **options: tg.load_pack(
        manifests.written(tmp_path, manifest), *target, **options
    )


def packed(batch=1, size=48):
    b = manifests.Builder(batch)
    parts = [b.quantize(b.input("x", (1, 6)), 1, 0), b.cast(b.input("y", (1, 9)))]
    whole = b.pack(*parts)
    whole.size = b.manifest["plugins"][-1]["output_nodes"][0]["size"] = size * batch
    return b.finish(b.dequantize(b.mla([whole], [b.edge("raw", (1, 16), "int8")])[0]))


@pytest.mark.parametrize(("target", "threads"), [("native", 1), ("native", 3), ("ev74", 1)])
@pytest.mark.slow
def test_the_parts_of_a_pack_may_be_rounded_up_with_zeros(load, target, threads):
    x, y = np.arange(1, 13, dtype=np.float32).reshape(2, 6), np.ones((2, 9), np.float32)
    (tiles,) = load(packed(batch=2), target).pre(x, y, out=[np.full(96, 0x55, np.int8)], threads=threads)
    samples = [bytes(range(first, first + 6)) + bytes(10) + b"\x80\x3f" * 9 + bytes(14) for first in (1, 7)]
    assert tiles.tobytes() == b"".join(samples)


def test_the_size_tells_whether_they_are(load):
    (tiles,) = load(packed(size=24)).pre(np.ones(6, np.float32), np.ones(9, np.float32))
    assert tiles.tobytes() == b"\1" * 6 + b"\x80\x3f" * 9
    with pytest.raises(tg.AdmissionError, match="add up to 24, or with each rounded up to 16 bytes to 48"):
        load(packed(size=32))


@pytest.mark.slow
def test_a_package_writes_the_zeros_between_parts(tmp_path):
    assert tessgen("build", manifests.written(tmp_path, packed(size=48)), "-o", tmp_path) == 0
    out = np.full(48, 0x55, np.int8)
    imported(tmp_path / "test").pre(np.zeros(6, np.float32), np.zeros(9, np.float32), out=out)
    assert not out.any()


@pytest.mark.slow
def test_cast_is_another_name_of_cast_transform(load):
    text = json.dumps(manifests.assorted())
    assert '"kernel": "cast_transform"' in text
    assert (
        load(json.loads(text.replace('"cast_transform"', '"cast"'))).fingerprint
        == load(json.loads(text)).fingerprint
    )


def typed(scalar, batch=1, shape=(1, 2, 3), then=lambda b, head: head, size=None):
    """A model whose MLA states its types. Its second output is plain."""
    b = manifests.Builder(batch)
    x, head = b.input("x", (1, 4)), b.edge("head", shape, scalar)
    head.size, other = size or head.size, b.edge("other", (1, 16), "int8")
    types = [{"scalar": scalar, "shape": list(shape)}, {"scalar": "int8", "shape": [1, 16]}]
    b.plugin(
        "MLA", [x], [head, other], input_types=[{"scalar": "float32", "shape": [1, 4]}], output_types=types
    )
    return b.finish(then(b, head), b.dequantize(other))


def with_padded_rows(values):
    rows = values.reshape(-1, values.shape[-1]).view(np.uint8)
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % 16)), constant_values=0x7F).tobytes()


@pytest.mark.parametrize("scalar", ["float32", "int32", "int8"])
@pytest.mark.parametrize(("batch", "target"), [(1, "native"), (3, "native"), (1, "ev74")])
@pytest.mark.slow
def test_a_stated_type_is_the_tensors_with_or_without_padded_rows(load, scalar, batch, target):
    pack, values = (
        load(typed(scalar, batch), target),
        np.arange(6 * batch).astype(scalar).reshape(batch, 2, 3),
    )
    x = np.arange(4 * batch, dtype=np.float32).reshape(batch, 4)
    assert (pack.inputs[0].dtype, pack.pre(x)[0].tobytes()) == ("float32", x.tobytes())
    for buffer in (values.tobytes(), with_padded_rows(values)):
        head = pack.head(0)
        for result in (
            pack.post(buffer, bytes(16 * batch), threads=2)[0],
            head.decode(buffer),
            head.raw(buffer),
        ):
            assert (result.dtype, result.tolist()) == (values.dtype, values.tolist())
    with pytest.raises(tg.BindingError, match=f"exactly {values.nbytes} or {32 * batch}"):
        pack.post(bytes(33 * batch), bytes(16 * batch))


def test_padded_rows_go_through_the_transforms_and_can_be_selected_from(load):
    pack = load(
        typed("bfloat16", shape=(1, 3, 5), then=lambda b, head: b.cast(b.slice(head, (0, 1, 1), (1, 3, 4))))
    )
    values = np.arange(15, dtype=np.float32).reshape(1, 3, 5)
    bits = tg.reference.cast(values)
    for buffer in (bits.tobytes(), with_padded_rows(bits)):
        assert np.array_equal(pack.post(buffer, bytes(16))[0], values[:, 1:, 1:4])
        assert pack.head(0).candidates(buffer, bytes(16), threshold=8).values.tolist() == [13]


def test_a_manifest_may_state_the_padded_size_but_no_other(load):
    values = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    assert np.array_equal(load(typed("float32", size=32)).head(0).decode(with_padded_rows(values)), values)
    with pytest.raises(
        tg.AdmissionError, match=r"stated type of 'head'.*28 bytes.*float32\[1, 2, 3\] would take 24"
    ):
        load(typed("float32", size=28))


def test_check_notices_another_stated_type_of_the_same_size(load, tmp_path):
    pack = load(typed("float32"))
    assert pack.check(manifests.written(tmp_path, typed("float32"), "same_mpk.json"))
    assert not pack.check(manifests.written(tmp_path, typed("int32"), "other_mpk.json"))


def test_types_that_cannot_be_read_change_nothing(load):
    manifest, fingerprint = typed("float32"), load(typed("float32")).fingerprint
    for types in ([{"scalar": "complex64", "shape": [3]}, 7], [], "text"):
        manifest["plugins"][0]["config_params"]["output_types"] = types
        pack = load(manifest)
        assert (pack.outputs[0].dtype, pack.outputs[0].shape, pack.fingerprint) == (
            "int8",
            (24,),
            fingerprint,
        )


C_MAIN = """
#include <stdio.h>
#include "test.h"
int main(void)
{
    const float padded[TEST_MLA_OUTPUT_0_PADDED_BYTES / 4] = {1, 2, 3, -1, 4, 5, 6, -1};
    const int8_t other[16] = {0};
    float head[6] = {0}, rest[16];
    const struct test_source inputs[] = {{padded, sizeof padded}, {other, sizeof other}};
    const struct test_target outputs[] = {{head, sizeof head}, {rest, sizeof rest}};
    const int checked = test_post_check(inputs, 2, outputs, 2);
    const int beyond = test_post_part(inputs, 2, outputs, 2, 3, 3);
    printf("%d %d %g:", checked, beyond, head[0]);
    for (unsigned part = 0; part < 3; ++part)
        printf(" %d", test_post_part(inputs, 2, outputs, 2, part, 3));
    for (int at = 0; at < 6; ++at)
        printf(" %g", head[at]);
}
"""


def test_c_takes_padded_rows_in_parts(tmp_path):
    manifest = manifests.written(tmp_path, typed("float32"))
    assert tessgen("build", manifest, "--target", "portable", "-o", tmp_path) == 0
    (tmp_path / "main.c").write_text(C_MAIN)
    flags = "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Itest/include"
    run(need_program("cc"), *flags, "main.c", *(tmp_path / "test" / "src").iterdir(), cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "0 6 0: 0 0 0 1 2 3 4 5 6"


@pytest.mark.slow
@pytest.mark.parametrize("name", MADE)
def test_each_form_that_the_vendor_accepts_is_read_and_exact(name):
    assert tessgen("verify", MADE[name]) == 0
