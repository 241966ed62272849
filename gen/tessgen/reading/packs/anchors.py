"""Tell where a detector's anchors lie: its strides, and its priors."""

import math
from collections.abc import Sequence

from tessgen.planning.detection import Detect, Level, field_or_flag, power_of_two_stride
from tessgen.planning.families import NAMED_SIZES, Family, Sizes
from tessgen.planning.priors import SCHEMES
from tessrun.errors import AdmissionError
from tessrun.frames.placement import Size

from .roles import Asked

_SSD300 = [4, 6, 6, 6, 4, 4]  # priors in a cell
_USUAL_STRIDES = [8, 16, 32]  # of the models whose priors have built-in sizes
_OWN_SIZES = (
    "an array of shape (levels, anchors, 2), with each anchor's width and height in pixels. Those in a "
    "YOLOv5's checkpoint are in cells, so multiply them by their level's stride"
)


def cells(asked: Asked, size: Size, grids: list[Size]) -> list[tuple[Size, tuple[float, float]]]:
    """Each level's grid, and the pixels in one of its cells along x and y."""
    if not asked.family.has_strides:
        return [(grid, (size[1] / grid[1], size[0] / grid[0])) for grid in grids]
    grids = _unflattened(size, grids)
    unused = [size[1] / columns for _, columns in grids] if asked.family.box[0].unit == "pixel" else None
    strides = _strides(asked.detect.strides or unused, size, grids)
    return [(grid, (stride, stride)) for grid, stride in zip(grids, strides, strict=True)]


def _unflattened(size: Size, grids: list[Size]) -> list[Size]:
    """Some exports lay each level's cells in one row. A single row may be queries, and is left as it is."""
    halved = [(-(-size[0] >> power), -(-size[1] >> power)) for power in range(25)]
    whole = {(1, rows * columns): (rows, columns) for rows, columns in halved}
    is_flat = len(grids) > 1 and all(grid in whole for grid in grids)
    return [whole[grid] for grid in grids] if is_flat else grids


def sizes_of(detect: Detect, family: Family) -> Sizes | None:
    """Those of the priors that are centred on each level's cells."""
    if family.is_ssd or not family.has_priors:
        return None
    if not (sizes := NAMED_SIZES.get(detect.priors, detect.priors) or family.sizes):
        raise AdmissionError(
            f"a model that was trained on its own data has its own anchors. Give them "
            f"{field_or_flag('priors')}: {_OWN_SIZES}. Or pass coco for those of the published YOLOv5 and "
            "YOLOv7-tiny, or coco_v7 for those of YOLOv7."
        )
    return sizes


def check_sizes(sizes: Sizes, detect: Detect, levels: list[Level]) -> None:
    strides, is_built_in = [level.strides[0] for level in levels], not isinstance(detect.priors, tuple)
    if len(sizes) != len(levels) or (is_built_in and strides != _USUAL_STRIDES):
        usual = ", at strides of 8, 16 and 32" * is_built_in
        raise AdmissionError(
            f"it has the strides {', '.join(f'{each:g}' for each in strides)}, and the priors are for "
            f"{len(sizes)} levels{usual}. Give the model's own {field_or_flag('priors')}: {_OWN_SIZES}."
        )


def _strides(given: Sequence[float] | None, size: Size, grids: list[Size]) -> list[float]:
    """The pixels in a cell of each level."""
    if given is not None and len(given) != len(grids):
        raise AdmissionError(f"strides has {len(given)} numbers; give one for each of {len(grids)} levels.")
    strides = []
    for at, grid in enumerate(grids):
        what = f"a grid of {grid[0]}x{grid[1]} on an image of {size[0]}x{size[1]}"
        least, most = _possible_strides(size, grid)
        stride = given[at] if given else power_of_two_stride(size, grid)
        if least >= most:
            raise AdmissionError(
                f"no stride gives {what}, so its heads are not cells of that image. A network that gives a "
                "list of boxes or of queries is of another family."
            )
        if stride is None:
            raise AdmissionError(
                f"no power of two is the stride of {what}. Look up the stride of each level in the model, "
                f"and give them {field_or_flag('strides')}, the finest first."
            )
        if not least < stride < most:
            raise AdmissionError(f"a stride of {stride:g} cannot give {what}. List strides the finest first.")
        strides.append(stride)
    return strides


def _possible_strides(size: Size, grid: Size) -> tuple[float, float]:
    """Rounding and padding change a grid by less than two cells."""
    axes = list(zip(size, grid, strict=True))
    most = min(side / (cells - 2) if cells > 2 else math.inf for side, cells in axes)
    return max(side / (cells + 2) for side, cells in axes), most


def published_scheme(size: Size, grids: list[Size], counts: list[int]) -> str | None:
    """The project that publishes an SSD of just this geometry, if any does."""
    return next((name for name, each in SCHEMES.items() if each.is_published_as(size, grids, counts)), None)


def scheme_of(detect: Detect, size: Size, grids: list[Size], counts: list[int]) -> str | None:
    """Whose SSD this is, if it is a known project's. Refuses one of which anything is left to guess."""
    published, priors = published_scheme(size, grids, counts), detect.priors
    anchors = sum(count * math.prod(grid) for count, grid in zip(counts, grids, strict=True))
    if isinstance(priors, tuple) and len(priors) != anchors:
        raise AdmissionError(f"priors has {len(priors)} rows; give one for each of {anchors} anchors.")
    own = (
        f"an array of shape ({anchors}, 4) from the model's own anchor generator, as centre x, centre y, "
        "width and height in fractions of the image, for variances of 0.1 and 0.2. A model with no anchors "
        "is no SSD"
    )
    if isinstance(priors, str) and (expected := SCHEMES[priors].per_cell(len(counts))) != counts:
        raise AdmissionError(
            f"its levels have {counts} priors in a cell, and {priors}'s {expected}. Give {own}."
        )
    needed = {}
    if published is None or (isinstance(priors, str) and priors != published):
        needed = {
            "priors": own,
            "offsets": "xy if a box is (dx, dy, dw, dh), or yx if it is (dy, dx, dh, dw)",
            "activation": "softmax or sigmoid, as it was trained; none if the network applies that itself",
        }
    if counts == _SSD300:
        needed["order"] = (
            "anchor_major if a cell holds all the classes of one prior and then the next prior's; the "
            "vendor's SSD300 has these counts and is class_major"
        )
    if missing := [field for field in needed if getattr(detect, field) is None]:
        raise AdmissionError(
            f"with {counts} priors in a cell, on grids of {', '.join(f'{h}x{w}' for h, w in grids)}, it is "
            "none of the SSDs that tessgen knows. Give what is missing:"
            + "".join(f"\n- {field}, {field_or_flag(field)}: {needed[field]}." for field in missing)
        )
    return priors if isinstance(priors, str) else published
