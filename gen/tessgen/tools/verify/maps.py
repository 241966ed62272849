"""Hold a pack's `labels` and `to_frame` to the reference, between guard pages."""

from collections.abc import Iterator

import numpy as np

from tessgen import reference
from tessgen.planning.plan import Plan, widened
from tessgen.reading.project import Project
from tessgen.tools.detections import decode, encode
from tessrun.arrays.views import Array
from tessrun.contents.packs import MOST_LABELS, Grid, pack_from
from tessrun.frames.placement import Placement, Size

from . import structs
from .head import Holder, forms_of
from .runner import PACK, Runner
from .trials import MismatchError, differences

_IMAGE = 48, 64
_MOST_VALUES = 1 << 22  # of one frame, which the reference enlarges whole
_UNWRITTEN = 0xA5


def verify(runner: Runner, project: Project, seed: int = 0) -> str:
    """Try each head that is a map, from each buffer that it may come in. Say on what."""
    assert project.pack
    rng = np.random.default_rng(seed)
    for head in (each for stage in project.pack.stages for each in stage.outputs if each.grid):
        assert head.grid
        kernels = [form.kernel for form in (head, head.padded) if form]
        forms = [(widened(project.plans[x]), y) for x in kernels for y in forms_of(runner.contents, x)]
        for turn, place in enumerate(_placements(rng, head.grid, forms[0][1].batch)):
            plan, holder = forms[turn % len(forms)]
            whole = rng.integers(0, 256, (holder.batch, holder.nbytes), np.uint8)
            if turn % 3:
                values = regions(rng, head.grid, head.tensor.range, coarse=turn % 3 == 2)
                encode(plan, whole[place.sample, holder.offset :][: plan.input.nbytes], values)
            try_calls(runner, plan, head.grid, holder, whole, place, _IMAGE, rng)
    return "random bytes and regions with ties, in frames larger and smaller than the heads"


def regions(rng: np.random.Generator, grid: Grid, reach: tuple[float, float], coarse: bool) -> Array:
    """Blocks of cells in which one class wins. A `coarse` map has so few values that many tie."""
    low, high = np.clip(reach, -20, 20)
    blocks = rng.integers(0, grid.channels, (-(-grid.rows // 3), -(-grid.columns // 3), 1))
    winners = blocks.repeat(3, 0).repeat(3, 1)[: grid.rows, : grid.columns]
    values = rng.uniform(0, 0.6, grid[:3]) + 0.4 * (winners == np.arange(grid.channels))
    return np.asarray(low + (high - low) * (np.round(values * 2) / 2 if coarse else values), np.float32)


def _placements(rng: np.random.Generator, grid: Grid, batch: int) -> Iterator[Placement]:
    """Sources that leave the frame, and targets that leave the image."""
    area, (height, width) = max(_MOST_VALUES // grid.channels, 4), _IMAGE
    for rows, columns in ((1, 1), (3, 2100), (5, 7), (230, 9), (97, 131), (64, 48), (33, 200)):
        rows, columns = (max(min(x, int(x * (area / rows / columns) ** 0.5)), 1) for x in (rows, columns))
        margins = rng.integers(-9, 10, (2, 4)) * rng.integers(0, 2, (2, 1))
        left, top, right, bottom = margins[0] + (0, 0, columns, rows)
        source = left, top, max(right, left + 1), max(bottom, top + 1)
        target = tuple(margins[1] + (0, 0, width, height))
        yield Placement((rows, columns), source, target, int(rng.integers(batch)))


def try_calls(
    runner: Runner,
    plan: Plan,
    grid: Grid,
    holder: Holder,
    whole: Array,
    place: Placement,
    image: Size,
    rng: np.random.Generator,
) -> None:
    """Both entries on one buffer, which has a row for each sample. Each is done in a few parts."""
    values = decode(plan, whole[place.sample, holder.offset :][: plan.input.nbytes]).reshape(grid[:3])
    where, outside = (place.source, place.target, place.size), int(rng.integers(256))
    listed = rng.integers(0, grid.channels, rng.integers(1, 11), np.int32) if rng.integers(3) else None
    chosen = values if listed is None else values[..., listed]
    calls: dict[str, tuple[tuple[Array | int, ...], Array]] = {
        "_to_frame": (
            (0, 0) if listed is None else (listed, listed.size),
            reference.to_frame(chosen, where, image, outside),
        )
    }
    if not grid.is_flat and grid.channels <= MOST_LABELS:
        calls["_labels"] = (), reference.labels(values, where, image, outside)
    struct = structs.array(
        "map", [((place.source, place.target, 0, place.sample), *place.size, outside, *image)]
    )
    room = pack_from(runner.contents["pack"]).map_bytes or 0
    for suffix, (own, expected) in calls.items():
        parts, actual = int(rng.integers(1, 4)), np.full(expected.nbytes, _UNWRITTEN, np.uint8)
        workspace = np.full(parts * room, _UNWRITTEN, np.uint8)
        for part in range(parts):
            given = holder.number, whole.reshape(-1), whole.nbytes, struct, *own, workspace, workspace.nbytes
            _, actual = runner.call(
                f"{PACK}_head", f"{suffix}_part", part != 1, *given, actual, actual.nbytes, part, parts
            )
        wrong, offset = differences(actual, expected.reshape(-1))
        if wrong:
            pixel = np.unravel_index(offset // expected.itemsize, expected.shape)
            raise MismatchError(
                f"{suffix[1:]} of head {holder.number} at {place} has {wrong} wrong bytes, the first at "
                f"{tuple(map(int, pixel))}"
            )
