"""Dumps with mistakes made on purpose, and what `tessgen compare` says of them.

A case is the mistakes that were made, the dump, and the expected tensor. A right one has no mistakes.
"""

import contextlib
import io
import json

import numpy as np

import tessgen as tg
from support import manifests, models
from support.commands import tessgen
from support.quantized import MEAN, STD, photograph
from support.tools import need_module
from tessgen import reference

IMAGENET_CODES = 53.6, -14


def compared(folder, manifest, dump, expected, *flags):
    """The report of the only tensor."""
    (folder / "dump.bin").write_bytes(dump.tobytes())
    np.save(folder / "expected.npy", expected)
    files = manifests.written(folder, manifest), folder / "dump.bin", folder / "expected.npy"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = tessgen("compare", *files, "--json", *flags)
    (found,) = json.loads(printed.getvalue())["tensors"]
    assert status == (found["verdict"] == "wrong")
    return found


def is_named(made, found):
    return set(made) <= {*found["mistakes"], *found["also"]}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def of_a_head(head, folder):
    """Each case's mistakes and its report. A mistake that changes no byte is no case."""
    shape = (1, 1, 1, head.values.size) if head.values.ndim == 2 else head.values.shape
    tile, values = (min(shape[1], 4), min(shape[2], 4), shape[3]), head.values.reshape(shape)
    b = manifests.Builder()
    (tiles,) = b.mla([b.quantize(b.input("x", (1, 8)))], [b.tiled("tiles", shape, "int8", tile)])
    manifest = b.finish(b.dequantize(b.detessellate(tiles), 1 / head.scale, head.zero_point, "head"))

    def codes(values):
        return reference.quantize(np.float32(values), 1 / head.scale, head.zero_point)

    def tiled(values, layout=None):
        return reference.tile(codes(values), layout or tg.MlaCBlocked(tile))

    right, floats = tiled(values), head.floats.reshape(shape)
    planar, flipped = np.moveaxis(values, 3, 1).reshape(shape), values[..., ::-1]

    def untiled(values):
        return np.pad(codes(values).ravel(), (0, right.size - values.size))

    cases = [
        ("", right, floats),
        ("not_tiled", untiled(values), floats),
        ("other_layout", tiled(values, tg.MlaTiled(tile, None, "pad16")), floats),
        ("channels_reversed", tiled(flipped), floats),
        ("channels_first", tiled(planar), floats),
        ("unsigned", right ^ np.int8(-128), floats),
        ("blank", np.zeros_like(right), floats),
        ("scale_inverted", tiled(values * head.scale**2), floats),
        ("other_scale", tiled(values * 1.6), floats),
        ("other_scale", tiled(values / 2), floats),
        ("other_scale", tiled(values + 40 * head.scale), floats),
        ("sigmoid_repeated", tiled(sigmoid(values)), floats),
        ("sigmoid_missing", right, sigmoid(floats)),
        ("not_tiled channels_reversed", untiled(flipped), floats),
        ("unsigned channels_first", tiled(planar) ^ np.int8(-128), floats),
        ("channels_reversed other_scale", tiled(flipped / 2), floats),
    ]
    seen = set()
    for made, dump, expected in cases:
        is_plain = shape[1] == 1 and made.endswith(("tiled channels_reversed", "channels_first"))
        if (key := (dump.tobytes(), expected is floats)) not in seen and not is_plain:
            seen.add(key)
            yield made.split(), compared(folder, manifest, dump, expected)


def nv12(rgb, matrix):
    """As a camera makes it: each chroma is the mean of four pixels."""
    red, blue = (0.299, 0.114) if matrix.startswith("bt601") else (0.2126, 0.0722)
    luma = rgb @ (red, 1 - red - blue, blue)
    chroma = (rgb[..., ::-2] - luma[..., None]) / (2 - 2 * blue, 2 - 2 * red)
    chroma = chroma.reshape(len(rgb) // 2, 2, -1, 2, 2).mean((1, 3)).reshape(len(rgb) // 2, -1)
    if not matrix.endswith("full"):
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    return np.rint(np.vstack([luma, chroma + 128])).clip(0, 255).astype(np.uint8)


def of_a_photograph(name, folder, format, fit, size=(224, 224), codes=IMAGENET_CODES, told=True):
    """Each case's mistakes and its report. OpenCV and Pillow make the dumps, from BGR or from NV12."""
    cv2, image = need_module("cv2"), need_module("PIL.Image")
    rgb = photograph(name)
    rgb = rgb[: len(rgb) // 2 * 2, : min(rgb.shape[1], len(rgb) * 2) // 2 * 2]
    rgb = rgb[: len(rgb) * 3 // 8 * 2] if len(rgb) > 0.9 * rgb.shape[1] else rgb  # so that the fits differ
    manifest = models.manifest_of({"out": (16,)}, size, codes=codes)

    def decoded(made="bt601", read="bt601"):
        return reference.to_rgb(nv12(rgb, made), "nv12", read) if format == "nv12" else rgb

    def tensor(frame, fit=fit, antialias=fit == "crop", fill=114, center=True, mean=MEAN, std=STD, cut=0):
        (left, top, right, bottom), box = reference.fit(frame.shape[:2], fit, size, center=center)
        part, shape = frame[top + cut : bottom - cut, left + cut : right - cut], np.subtract(box[2:], box[:2])
        pixels = np.full((*size, 3), fill, np.uint8)
        pixels[box[1] : box[3], box[0] : box[2]] = (
            image.fromarray(part).resize(tuple(shape), image.BILINEAR)
            if antialias
            else cv2.resize(part, shape)
        )
        return np.float32((pixels - mean) / std)[None]

    frame, swapped = decoded(), np.ascontiguousarray(decoded()[..., ::-1])
    cases = [
        ("", tensor(frame)),
        ("channels_reversed", tensor(swapped)),
        ("channels_reversed", tensor(frame)[..., ::-1]),
        *(
            ("other_placement", tensor(frame, each))
            for each in ("letterbox", "stretch", "crop")
            if each != fit
        ),
        ("other_placement", tensor(frame, cut=len(rgb) // 16)),
        ("other_placement", np.roll(tensor(frame), 1, 2)),
        ("other_filter", tensor(frame, antialias=fit != "crop")),
        ("other_scale", tensor(frame, mean=127.5, std=127.5)),
        ("channels_reversed other_filter", tensor(swapped, antialias=fit != "crop")),
        ("channels_reversed other_placement", tensor(swapped, cut=len(rgb) // 16)),
    ]
    if fit != "stretch":
        cases.append(("other_placement", tensor(frame, center=False)))
    if fit == "letterbox":
        cases.append(("other_fill", tensor(frame, fill=0)))
    if format == "nv12":
        pairs = ("bt709", "bt601"), ("bt601", "bt709"), ("bt601_full", "bt601"), ("bt709", "bt709_full")
        cases += [("", tensor(decoded(each, each))) for each in ("bt709", "bt601_full")]
        cases += [("other_matrix", tensor(decoded(*pair))) for pair in pairs]
        cases.append(("chroma_swapped", tensor(reference.to_rgb(nv12(rgb, "bt601"), "nv21", "bt601"))))
    flags = ["--format", format, "--mean", *MEAN, "--std", *STD] if told else []
    for made, values in cases:
        held = reference.quantize(values, *codes) if codes else reference.cast(values)
        dump = reference.tile(held, tg.MlaTiled((*size, 3)))
        yield made.split(), compared(folder, manifest, dump, tensor(rgb), "--inputs", *flags)
