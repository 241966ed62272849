"""Write manifests as the model compiler does. Sizes come from the reference."""

import io
import json
import math
import tarfile
from dataclasses import dataclass

import tessgen as tg
from tessgen import reference

WIDTHS = {"int8": 1, "bfloat16": 2, "float16": 2, "int16": 2, "float32": 4, "int32": 4}


@dataclass
class Edge:
    name: str
    size: int
    shape: tuple = ()
    dtype: str = "int8"

    def node(self):
        return {"name": self.name, "size": self.size}


def layout_of(params):
    tile = params["slice_shape"]
    return (
        tg.MlaCBlocked(tile)
        if params["cblock"]
        else tg.MlaTiled(tile, None, "pad16" if params["align_c16"] else "compact")
    )


def tile_params(tile, kind, dtype):
    return {
        "slice_shape": list(tile),
        "align_c16": kind != "compact",
        "cblock": kind == "blocked",
        "frame_type": dtype,
    }


class Builder:
    """Each method adds a plugin and returns its output. Shapes are of one sample, and sizes of a batch."""

    def __init__(self, batch=1):
        self.batch, self.manifest = batch, {"name": "test", "input_nodes": [], "plugins": []}

    def edge(self, name, shape, dtype):
        return Edge(name, math.prod(shape) * WIDTHS[dtype] * self.batch, tuple(shape), dtype)

    def tiled(self, name, shape, dtype, tile, kind="blocked"):
        """Tiles, which remember how to be detessellated."""
        params = tile_params(tile, kind, dtype)
        size = reference.storage_bytes(tg.TensorSpec(shape, dtype, layout_of(params)))
        edge = Edge(name, size * self.batch, (1, size))
        edge.frame = shape, dtype, params
        return edge

    def input(self, name, shape, dtype="float32"):
        edge = self.edge(name, shape, dtype)
        self.manifest["input_nodes"].append(edge.node())
        return edge

    def plugin(self, processor, inputs, outputs, name=None, **config):
        plugins = self.manifest["plugins"]
        plugins.append(
            {
                "name": name
                or f"{config.get('kernel', processor).removesuffix('_transform')}_{len(plugins)}",
                "sequence": len(plugins) + 1,
                "processor": processor,
                "config_params": {"actual_batch_size": self.batch, **config},
                "input_nodes": [edge.node() for edge in inputs],
                "output_nodes": [edge.node() for edge in outputs],
            }
        )
        return outputs

    def transform(self, kernel, source, result, **params):
        result.name = result.name or f"{kernel}_{len(self.manifest['plugins'])}"
        shapes = {"input_shapes": [list(source.shape)], "output_shapes": [list(result.shape)]}
        return self.plugin("EV74", [source], [result], kernel=f"{kernel}_transform", params=params | shapes)[
            0
        ]

    def quantize(self, x, multiplier=37.5, zero_point=-11, rounding="TONEAREST"):
        params = {
            "channel_params": [[multiplier, zero_point]],
            "num_bits": 8,
            "rounding": rounding,
            "output_data_type": "int8",
        }
        return self.transform("quantization", x, self.edge(None, x.shape, "int8"), **params)

    def dequantize(self, x, divisor=13.509200291526673, zero_point=-66, name=None):
        params = {"channel_params": [[divisor, zero_point]], "input_data_type": "int8"}
        return self.transform("dequantization", x, self.edge(name, x.shape, "float32"), **params)

    def cast(self, x, name=None):
        dtype = "bfloat16" if x.dtype == "float32" else "float32"
        return self.transform("cast", x, self.edge(name, x.shape, dtype), out_dtype=dtype)

    def tessellate(self, x, tile, kind="compact"):
        tiles = self.tiled(None, x.shape, x.dtype, tile, kind)
        return self.transform("tessellation", x, tiles, **tiles.frame[2])

    def detessellate(self, x):
        shape, dtype, params = x.frame
        return self.transform(
            "detessellation", x, self.edge(None, shape, dtype), frame_shape=list(shape), **params
        )

    def slice(self, x, begin, end):
        box = [b - a for a, b in zip(begin, end, strict=True)]
        params = {"begin": list(begin), "end": list(end), "input_shape": list(x.shape), "output_shape": box}
        return self.transform("slice", x, self.edge(None, box, x.dtype), **params)

    def reshape(self, x, shape):
        return self.transform("reshape", x, self.edge(None, shape, x.dtype), newshape=list(shape))

    def flatten(self, x):
        return self.transform("batch_flatten", x, self.edge(None, (1, math.prod(x.shape)), x.dtype))

    def pack(self, *parts):
        whole = Edge(f"packed_{len(self.manifest['plugins'])}", sum(part.size for part in parts))
        return self.plugin("EV74", parts, [whole], kernel="pack_transform", params={})[0]

    def mla(self, inputs, outputs, unpack=False):
        name = f"MLA_{sum(plugin['processor'] == 'MLA' for plugin in self.manifest['plugins'])}"
        if not unpack:
            return self.plugin("MLA", inputs, outputs, name)
        whole = self.plugin("MLA", inputs, [Edge(name, sum(edge.size for edge in outputs))], name)
        params = {
            "tensor_types": ["int8"] * len(outputs),
            "tensor_shapes": [[1, edge.size] for edge in outputs],
        }
        return self.plugin("EV74", whole, outputs, kernel="unpack_transform", params=params)

    def finish(self, *outputs):
        copies = [Edge(f"out_{index}", edge.size) for index, edge in enumerate(outputs)]
        self.plugin("EV74", outputs, copies, kernel="pass_through", params={})
        return self.manifest


def detector(batch=1):
    """INT8 tiles in, and two blocked heads in one buffer out."""
    b = Builder(batch)
    image = b.tessellate(b.quantize(b.input("images", (1, 20, 22, 3)), 255.12458585747225, -128), (8, 16, 3))
    tiles = [b.tiled("a", (1, 5, 6, 20), "int8", (2, 6, 20)), b.tiled("b", (1, 5, 6, 3), "int8", (5, 4, 3))]
    boxes, scores = map(b.detessellate, b.mla([image], tiles, unpack=True))
    return b.finish(
        b.dequantize(boxes, name="dequantize_2/bbox_0"),
        b.dequantize(scores, 255.3, -128, "dequantize_3/score_0"),
    )


def assorted():
    """Every transform: three inputs that the MLA takes in another order, and heads in yet another."""
    b = Builder()
    text, image, mask = (
        b.input("text", (1, 7, 16)),
        b.input("image", (1, 9, 20, 3)),
        b.input("mask", (1, 8, 10, 2)),
    )
    image = b.tessellate(b.cast(image), (4, 20, 3), "pad16")
    mask = b.tessellate(
        b.reshape(b.quantize(b.slice(mask, (0, 1, 0, 0), (1, 7, 10, 2)), rounding="TOZERO"), (1, 60, 2)),
        (25, 2),
        "blocked",
    )
    raw = [
        b.edge("rows", (1, 5, 5, 16), "int8"),
        b.edge("halves", (1, 20, 8), "bfloat16"),
        b.tiled("features", (1, 6, 7, 40), "bfloat16", (4, 4, 32)),
        b.tiled("logits", (1, 1, 1, 100), "int8", (1, 1, 100)),
        b.tiled("wide", (1, 4, 6, 24), "int8", (3, 6, 24), "pad16"),
        b.edge("token", (1, 1, 1, 4), "int32"),
    ]
    rows, halves, features, logits, wide, token = b.mla([b.pack(image, mask), b.cast(text)], raw)
    return b.finish(
        b.cast(b.slice(b.detessellate(features), (0, 1, 2, 3), (1, 6, 7, 38))),
        b.dequantize(b.slice(rows, (0, 0, 0, 0), (1, 5, 5, 12))),
        b.dequantize(b.flatten(b.detessellate(logits))),
        b.reshape(b.cast(b.slice(halves, (0, 2, 1), (1, 20, 7))), (1, 3, 6, 6)),
        b.cast(b.reshape(b.dequantize(b.detessellate(wide)), (1, 24, 24))),
        b.slice(token, (0, 0, 0, 1), (1, 1, 1, 3)),
    )


def staged():
    """Three MLA plugins: an A65 plugin between the first two, and only transforms between the last two."""
    b = Builder()
    (hidden,) = b.mla([b.quantize(b.input("x", (1, 40)))], [b.tiled("hidden", (1, 3, 20), "int8", (3, 20))])
    (mixed,) = b.plugin(
        "A65", [b.dequantize(b.detessellate(hidden))], [b.edge("mixed", (1, 30), "float32")], "APU_1"
    )
    (middle,) = b.mla([b.cast(mixed), b.cast(b.input("y", (1, 8)))], [b.edge("middle", (1, 2, 32), "int8")])
    again = b.tessellate(b.quantize(b.dequantize(middle, name="between")), (1, 20))
    (last,) = b.mla([again], [b.edge("last", (1, 16), "bfloat16")])
    return b.finish(b.cast(last, "result"))


def written(folder, manifest, name="test_mpk.json"):
    path = folder / name
    path.write_text(json.dumps(manifest))
    return path


def archived(path, members, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path
