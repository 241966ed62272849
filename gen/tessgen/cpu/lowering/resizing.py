"""Give a frame kernel its filter's resampler, and size its workspace.

Sizes and crops come with each call, so the emitted code plans each target. A resampler's C is
`templates/cpu/kernels/frame/resamplers/NAME.c.j2`.

That template defines these macros:

state()   its members of `struct resizer`, which describes one placement
tables()  its members of `struct workspace`. A placement's share is `blocks` blocks, from `first_block` on
types()   any types that those members need. It may be left out
steps()   two C functions. `plan_target(w, t)` runs when the rows reach a placement. `resample_row(w, t, y)`
          writes row `y` of `t->place`, which is the part of `t->target` that lies in the image. It writes
          from `w->pixels[t->first_block]` on

A resampler reads a frame with `row_of`, `read_block` and `read_slowly`, and writes with `store_pixels`. One
that reads only some columns imports `taps.c.j2`. A new resampler also needs its row in `RESAMPLERS`. The
readers, the checks, the fill and the entries need no change.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tessgen.cpu.isa.record import InstructionSet
from tessgen.planning.pixels import FILTERS, Filter, Pixels
from tessrun.frames.placement import MOST_ABREAST, MOST_SIDE

from .reading import Reader, reader_for

_CACHE_LINE = 64
_RING_COLUMNS, _RING_ROWS = 512, 128  # an output that weighs more is made in pieces
_TABLE_WIDTH = 8192  # of a source that fills the image, up to which its weights are made once
_TARGET_BYTES, _OTHER_BYTES = 160, 512  # more than `struct resizer`, and the workspace's small members


@dataclass(frozen=True)
class Convolution:
    """The sizes of its tables. A block of a ring is `block` by `block` bytes."""

    is_wide: bool  # its weights exceed an INT16
    is_unbounded: bool  # an output may weigh more pixels than a ring holds
    layers: int  # bytes that hold a value between the passes
    column_blocks: int
    row_blocks: int
    table_groups: int  # of weights, for each pixel of a row
    most_groups: int  # of one output
    row_order: tuple[int, ...]  # the line of each of 16 rows, if those that share chroma are read together


@dataclass(frozen=True)
class Resize:
    reader: Reader
    filter: Filter
    block: int  # pixels in a vector
    lane: int  # pixels of a line that one instruction of a convolution weighs
    width: int  # of the image

    most_abreast = MOST_ABREAST
    most_side = MOST_SIDE

    @property
    def is_centred(self) -> bool:
        """Whether, at a whole ratio, a pixel lies on one source pixel or midway between two."""
        return self.filter.centre == 0.5

    @property
    def columns(self) -> int:
        """The most pixels that the targets on one row have, in whole blocks."""
        return (-(-self.width // self.block) + MOST_ABREAST) * self.block

    @property
    def convolution(self) -> Convolution:
        filter, lane = self.filter, self.lane
        lines, pairs = 16 // lane, lane > 1 and self.reader.shares_rows
        order = tuple(
            row - row % (2 * lines) + row % 2 * lines + row // 2 % lines for row in range(16 * pairs)
        )
        if filter.weights == "four_taps":  # it overshoots, and only its second pass clamps
            return Convolution(False, False, 2, 2, 2, 4 // lane + 2, 4 // lane + 2, order)
        taps = int(2 * filter.radius * max(_TABLE_WIDTH / self.width, 1)) + 2
        rings = _RING_COLUMNS // self.block, _RING_ROWS // self.block
        return Convolution(
            (filter.bits or 0) > 15, True, 1, *rings, taps // lane + 2, MOST_SIDE // lane + 2, order
        )

    @property
    def workspace_bytes(self) -> int:
        """At least the size of `struct workspace`, with room to align it. The C asserts so."""
        tables = RESAMPLERS[self.filter.resampler](self)
        pixels = self.columns * self.reader.planes * (1 + self.reader.shares_rows)
        total = tables + pixels + MOST_ABREAST * _TARGET_BYTES + _OTHER_BYTES
        return -(-total // _CACHE_LINE) * _CACHE_LINE


def _two_taps(resize: Resize) -> int:
    planes = resize.reader.planes
    converted = planes * (5 * resize.width // 2 + 4 * resize.block)
    return resize.columns * (2 * resize.reader.tap_bytes + 4 + 4 * planes) + converted


def _convolution(resize: Resize) -> int:
    own, planes, block = resize.convolution, resize.reader.planes, resize.block
    rings = own.column_blocks * block + own.layers * (own.row_blocks * resize.columns + block)
    weights = 4 * resize.lane * (own.table_groups * resize.width + 2 * own.most_groups)
    sums_and_spans = 12 * resize.columns * (planes + 1)
    return planes * block * rings + weights + sums_and_spans + MOST_ABREAST * 2 * _TARGET_BYTES


# The bytes of each one's tables.
RESAMPLERS: dict[str, Callable[[Resize], int]] = {
    "one_tap": lambda resize: resize.columns * resize.reader.tap_bytes,
    "two_taps": _two_taps,
    "convolution": _convolution,
}


def resize_for(pixels: Pixels, width: int, channels: int, isa: InstructionSet) -> Resize:
    """For an image of `width` and `channels`."""
    reader = reader_for(pixels, channels, isa)
    return Resize(reader, FILTERS[pixels.resize], isa.vector_bytes, isa.dot_lane, width)
