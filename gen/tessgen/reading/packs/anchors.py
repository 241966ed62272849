"""Tell where a detector's anchors lie: a YOLO's strides, and an SSD's priors."""

import math
from collections.abc import Sequence

from tessgen.planning.detection import Detect, field_or_flag, power_of_two_stride
from tessgen.planning.priors import SCHEMES
from tessrun.errors import AdmissionError
from tessrun.frames.placement import Size

_SSD300 = [4, 6, 6, 6, 4, 4]  # priors in a cell


def strides_of(given: Sequence[float] | None, size: Size, grids: list[Size]) -> list[float]:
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
                "list of boxes or of queries is of another family; read it with post."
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
    if detect.order == "class_major":
        raise AdmissionError("order is 'class_major', which detect does not read. Decode it from post.")
    return priors if isinstance(priors, str) else published
