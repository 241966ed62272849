"""Manifests of whole models: one image in, and some heads out."""

import numpy as np

from support.manifests import Builder, written


def manifest_of(heads, size=(32, 48), channels=3, batch=1, codes=None, others=(), scale=None):
    """`heads` maps names to shapes. `codes` makes the image INT8, and `scale` the heads."""
    b = Builder(batch)
    image = b.input("images", (1, *size, channels))
    image = b.tessellate(b.quantize(image, *codes) if codes else b.cast(image), (size[0], size[1], channels))
    inputs = [image, *(b.cast(b.input(name, shape)) for name, shape in others)]
    raw = [
        b.edge(f"mla_{name}", (1, *shape), "int8" if scale else "bfloat16") for name, shape in heads.items()
    ]
    labels = [f"out_{at}/{name}" for at, name in enumerate(heads)]
    pairs = zip(b.mla(inputs, raw), labels, strict=True)
    return b.finish(*(b.dequantize(x, *scale, label) if scale else b.cast(x, label) for x, label in pairs))


def pack_of(folder, heads, **how):
    return written(folder, manifest_of(heads, **how))


def noise_network(pack, seed=0):
    """A network that ignores its input, and what it gives as BF16 holds it."""
    rng = np.random.default_rng(seed)
    heads = [np.float32(rng.integers(-64, 64, head.shape) / 16) for head in pack.outputs]
    return (lambda *_: heads), heads
