"""Try a pixel kernel on frames that are converted, cropped and resized, each plane between guard pages."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tessgen import reference
from tessgen.planning.admission import check_inference
from tessgen.planning.operations import PixelOperation
from tessgen.planning.pixels import MOST_SD_ROWS, Pixels, frame_channels
from tessgen.planning.plan import Plan
from tessrun.arrays.dtypes import HELD_AS
from tessrun.arrays.views import Array
from tessrun.frames.formats import FORMATS, Format, packed
from tessrun.frames.placement import MOST_SIDE, Placement, Rectangle, Size
from tessrun.specs import MlaCBlocked, MlaTiled, TensorSpec

from . import samples, structs
from .runner import Linked, Runner
from .trials import MismatchError, differences

Frame = list[Array]  # planes of (rows, samples, bytes), each the view of a flat array that ends with it
Fill = Sequence[int] | None  # None for the tensor's zero

# Each method has its own, and the last stands for any.
_RATIOS = (1, 2, 3, 6, 1.5, 4.05, 0.4, 2.49, 10, None)
_MOST_RATIO = 12
_MOST_PIXELS = 1 << 19  # of a frame
_MOST_CORNER = 160  # the side of what an extreme target covers


def try_scenes(runner: Runner, kernel: str, plan: Plan, rounds: int = 2 * len(_RATIOS)) -> None:
    """Random frames at every kind of ratio: alone, and then cropped, in mosaics. Then the extremes."""
    assert isinstance(plan.op, PixelOperation)
    rng, counts = np.random.default_rng(0), frame_channels(plan.op.pixels, plan.output.shape[-1])
    for turn in range(rounds):
        count, ratio, is_plain = counts[turn % len(counts)], _RATIOS[turn % len(_RATIOS)], turn < len(_RATIOS)
        format, (height, width) = format_of(plan.op.pixels, count), plan.output.shape[-3:-1]
        targets = [_target(rng, cell, ratio, is_plain) for cell in _cells(rng, (height, width), is_plain)]
        places = [_placement(rng, target, ratio, is_plain, format) for target in targets]
        frames = [random_frame(rng, format, place.size) for place in places]
        fill = None if is_plain and turn % 3 == 2 else random_fill(rng, plan.op.pixels, count)
        try_scene(runner, kernel, plan, frames, places, fill, turn % 2 == 0, 1 + turn % 3)
    for turn, (size, target) in enumerate(_extremes(rng, *plan.output.shape[-3:-1])):
        count = counts[turn % len(counts)]
        frames = [random_frame(rng, format_of(plan.op.pixels, count), size)]
        places, fill = [Placement(size, (0, 0, *size[::-1]), target)], random_fill(rng, plan.op.pixels, count)
        try_scene(runner, kernel, plan, frames, places, fill, turn % 2 == 0, 1 + turn % 3)


def try_scene(
    runner: Runner,
    kernel: str,
    plan: Plan,
    frames: list[Frame],
    places: list[Placement],
    fill: Fill,
    *how: Any,
) -> None:
    """Hold one call to the reference. `how` is the rest of what `call` takes."""
    actual, prefill = call(runner, kernel, plan, frames, places, fill, *how)
    wrong, offset = differences(actual, expected(plan, frames, places, fill, prefill))
    if wrong:
        raise MismatchError(f"with {places}, {wrong} wrong bytes, the first at byte offset {offset}")


def format_of(pixels: Pixels, channels: int) -> Format:
    """That of a kernel's frames. If it has none, they have `channels`."""
    return FORMATS[pixels.format] if pixels.format else packed(None, "-" * channels)


def random_frame(rng: np.random.Generator, format: Format, size: Size) -> Frame:
    """Random planes, each with a pitch of its own."""
    planes = []
    for plane in format.planes:
        rows, row = plane.extents(*size)
        pitch = row + int(rng.choice((0, 0, 1, 7, 64)))
        storage = rng.integers(0, 256, (rows - 1) * pitch + row, np.uint8)
        shape = rows, row // plane.bytes, plane.bytes
        planes.append(np.ndarray(shape, np.uint8, storage, strides=(pitch, plane.bytes, 1)))
    return planes


def random_fill(rng: np.random.Generator, pixels: Pixels, channels: int) -> list[int]:
    """For frames of `channels`. With a colour format it is RGB, also if the frames become grey."""
    is_colour = pixels.format not in (None, "gray")
    return [int(each) for each in rng.integers(0, 256, 3 if is_colour else channels)]


def linked(frames: Sequence[Frame], places: Sequence[Placement], fill: Fill) -> Linked:
    """The struct of a scene, in which each placement has its own frame."""
    members = [
        ([{"bytes": np.asarray(x.base).nbytes, "pitch": x.strides[0]} for x in planes], *planes[0].shape)
        for planes in frames
    ]
    links: dict[tuple[int | str, ...], Array] = {
        (at, "planes", number, "data"): np.asarray(plane.base)
        for at, planes in enumerate(frames)
        for number, plane in enumerate(planes)
    }
    listed = structs.linked("frame", members, links)
    return structs.scene(listed, places, fill=bytes(fill or ()), fill_is_zero=fill is None)


def call(
    runner: Runner,
    kernel: str,
    plan: Plan,
    frames: Sequence[Frame],
    places: Sequence[Placement],
    fill: Fill,
    at_end: bool = True,
    parts: int = 1,
) -> tuple[Array, Array]:
    """The output after all the parts of one call, and what it held before."""
    scene = linked(frames, places, fill)
    room = np.full(runner.records[kernel]["scene"]["workspace_bytes"] * parts, 0xA5, np.uint8)
    output = prefill = samples.prefill(plan, np.random.default_rng(1))
    for part in range(parts):
        buffers = room, room.nbytes, output, output.nbytes
        _, output = runner.call(kernel, "_scene_part", at_end, scene, *buffers, part, parts)
    return output, prefill


def expected(
    plan: Plan, frames: Sequence[Frame], places: Sequence[Placement], fill: Fill, prefill: Array
) -> Array:
    """What the reference makes of a scene."""
    assert isinstance(plan.op, PixelOperation)
    given: list[Any] = [tuple(planes) if len(planes) > 1 else planes[0] for planes in frames]
    colour = 0 if fill is None else fill
    *size, channels = plan.output.shape[-3:]
    image, covered = reference.compose(given, places, size, plan.op.pixels, colour, channels)
    if fill is None:
        return converted(plan, image, prefill, covered)
    del covered  # before the output is made
    return converted(plan, image, prefill)


def converted(plan: Plan, image: Array, prefill: Array, covered: Array | None = None) -> Array:
    """The output for an image. Outside `covered`, if that is given, it holds the tensor's zero.

    `prefill` is used up.
    """
    if plan.input.shape[-1] == 1 and isinstance(plan.op, PixelOperation) and plan.op.pixels.format:
        image = image[..., :1]
    whole = check_inference(
        plan.op, TensorSpec((*plan.input.shape[:-1], image.shape[2]), "uint8"), plan.output
    )
    output = prefill
    reference.run(whole, np.ascontiguousarray(image).reshape(-1), output)
    zero = getattr(plan.op, "zero_point", 0)
    if covered is not None and isinstance(plan.output.layout, MlaTiled | MlaCBlocked):
        no, yes = np.array([[0, 0], [1, 1]], np.uint8).view(HELD_AS[plan.output.dtype])[:, 0]  # in each byte
        marks = np.broadcast_to(np.where(covered[..., None], no, yes), plan.output.shape)
        np.copyto(
            output, np.uint8(zero % 256), where=reference.tile(marks, plan.output.layout).view(np.bool_)
        )
    elif covered is not None:
        reference.view(output, plan.output)[..., ~covered, :] = zero
    return output


def _extremes(rng: np.random.Generator, height: int, width: int) -> Iterator[tuple[Size, Rectangle]]:
    """Frames' sizes and their targets: some that leave the image, and some at the greatest ratios."""
    rows, columns = min(height, _MOST_CORNER), min(width, _MOST_CORNER)
    for ratio in (1, 2, 2.37):  # over the top left corner, and then over the bottom right
        x, y = (int(each) for each in rng.integers(1, 40, 2))
        size = int((rows + y) * ratio), int((columns + x) * ratio) // 2 * 2
        yield size, (-x, -y, columns, rows)
        yield size, (width - columns, height - rows, width + x, height + y)
    yield (75, 90), (columns - MOST_SIDE, -MOST_SIDE // 2, columns, MOST_SIDE // 2)
    yield (3, MOST_SIDE), (0, 0, 1, rows)
    yield (MOST_SIDE, 4), (0, 0, columns, 1)
    yield (700, 700), (0, 0, min(width, 5), min(height, 3))


def _cells(rng: np.random.Generator, size: Size, is_whole: bool) -> Iterator[Rectangle]:
    """The image, or its four parts about a random point."""
    height, width = size
    y, x = (0, 0) if is_whole else (int(rng.integers(0, height)), int(rng.integers(0, width)))
    cells = (0, 0, x, y), (x, 0, width, y), (x, y, width, height), (0, y, x, height)
    return (cell for cell in cells if cell[0] < cell[2] and cell[1] < cell[3])


def _target(rng: np.random.Generator, cell: Rectangle, ratio: float | None, is_plain: bool) -> Rectangle:
    """Most of a cell. Its rows are few enough that its frame stays small."""
    left, top, right, bottom = cell
    right = min(right, left + MOST_SIDE // 16)
    top += int(rng.integers(0, (bottom - top + 3) // 4))
    left += 0 if is_plain else int(rng.integers(0, (right - left + 3) // 4))
    rows = int(_MOST_PIXELS / max(ratio or _MOST_RATIO, 1) ** 2 / (right - left))
    return left, top, right, min(bottom, top + max(rows, 1))


def _placement(
    rng: np.random.Generator, target: Rectangle, ratio: float | None, is_plain: bool, format: Format
) -> Placement:
    sides = target[3] - target[1], target[2] - target[0]
    height, width = (max(int(side * (ratio or rng.uniform(0, _MOST_RATIO))), 1) for side in sides)
    # Each side of a source lies on that of its frame, inside it, or outside.
    margins = [0] * 4 if is_plain else rng.choice((0, 0, 2, 3, 40, -1, -5), 4).tolist()
    left, top, right, bottom = margins
    size = max(top + height + bottom, 1), max(left + width + right, 1)
    if format.is_yuv and not is_plain and rng.integers(2):  # a crop of a frame that is tall enough for HD
        size = max(size[0], MOST_SD_ROWS + int(rng.integers(2))), size[1]
    size = size[0], size[1] + size[1] % 2 * format.needs_even_width
    return Placement(size, (left, top, left + width, top + height), target)
