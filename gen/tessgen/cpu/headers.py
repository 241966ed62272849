"""The headers of a package for a CPU."""

from tessgen.emitting.bundle import Bundle
from tessgen.emitting.c_format import folded
from tessgen.emitting.entries import DETECT_STRUCTS, MAP_STRUCTS, SCENE_STRUCTS
from tessgen.emitting.environment import render
from tessrun import __version__
from tessrun.contents import spec_from
from tessrun.contents.packs import pack_from
from tessrun.frames.placement import CENTERS, FITS
from tessrun.status import MEANINGS


def of(bundle: Bundle) -> dict[str, str]:
    """By path: the one that every package of a release has, and its own."""
    pack = pack_from(bundle.contents["pack"]) if "pack" in bundle.contents else None
    private = pack.raw_kernels if pack else set()
    kernels = {name: each for name, each in bundle.contents["kernels"].items() if name not in private}
    context = {
        "bundle": bundle,
        "name": bundle.name,
        "kernels": kernels,
        "pack": pack,
        "spec_from": spec_from,
        "statuses": MEANINGS,
        "scene_structs": SCENE_STRUCTS,
        "detect_structs": DETECT_STRUCTS,
        "map_structs": MAP_STRUCTS,
        "fits": FITS,
        "centers": CENTERS,
        "release": "_".join(__version__.split(".")[:2]),
    }
    templates = {
        "include/tessgen.h": "package/tessgen.h.j2",
        f"include/{bundle.name}.h": "package/header.h.j2",
    }
    return {path: folded(render(template, **context)) for path, template in templates.items()}
