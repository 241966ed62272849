"""Decide how a frame kernel reads its format, and what its workspace holds.

Sizes and crops come with each call, so the emitted code chooses the method for each target, by its ratios.
"""

from dataclasses import dataclass

from tessgen.cpu.isa.record import InstructionSet
from tessgen.planning.pixels import (
    AUTO,
    HD_MATRIX,
    MATRICES,
    MOST_SD_ROWS,
    SD_MATRIX,
    Matrix,
    Pixels,
    frame_channels,
)
from tessrun.frames.formats import FORMATS, NO_FORMAT, Format
from tessrun.frames.placement import MOST_ABREAST, MOST_SIDE

_CACHE_LINE = 64
_TARGET_BYTES, _OTHER_BYTES = 128, 512  # more than `struct resizer`, and the workspace's small members


@dataclass(frozen=True)
class Resize:
    format: Format
    matrices: tuple[Matrix, ...]  # none, one, or those of SD and of HD frames
    linear: bool
    channels: tuple[int, ...]  # the bytes that a pixel of the frame's first plane may have
    colours: tuple[
        int, ...
    ]  # for each channel that is resized, its place in RGB, or in the frame's own order
    block: int  # pixels in a vector
    width: int  # of the image
    isa: InstructionSet

    most_abreast = MOST_ABREAST
    most_side = MOST_SIDE
    most_sd_rows = MOST_SD_ROWS
    # Of 16 pixels of three bytes: for each channel, the lane that holds each pixel, and the other way round.
    thirds = tuple(tuple((3 * pixel + channel) % 16 for pixel in range(16)) for channel in range(3))
    inverse_thirds = tuple(tuple(map(lanes.index, range(16))) for lanes in thirds)

    @property
    def matrix(self) -> Matrix | None:
        """The first of them. All have the same black."""
        return self.matrices[0] if self.matrices else None

    @property
    def planes(self) -> int:
        return len(self.colours)

    @property
    def chroma(self) -> str:
        """The letters of its chroma, in the order in which they lie."""
        return self.format.letters[1:]

    @property
    def direct(self) -> bool:
        """Whether the pixel arithmetic can read a frame's own bytes, where it is not resized."""
        return not self.matrix and min(self.channels) >= self.planes

    @property
    def delivers(self) -> tuple[int, ...]:
        """The bytes of the pixels that it hands to the arithmetic."""
        return tuple(sorted({self.planes, *(self.channels if self.direct else ())}))

    @property
    def gathers(self) -> bool:
        """Whether taps are loaded a pixel at a time, and not shuffled out of a window of the row."""
        return self.direct and self.planes > 1

    @property
    def pairs_taps(self) -> bool:
        """Whether U and V lie together, so that one shuffle gets both for two taps that share them."""
        return self.linear and bool(self.matrix) and len(self.format.planes) < 3

    @property
    def windows(self) -> tuple[int, ...]:
        """The sizes of window that get code of their own."""
        return self.isa.sample_windows if self.matrix else ()

    @property
    def prefetches(self) -> tuple[int, ...]:
        """The taps of a block under which the next row is asked for: one to a cache line, at a ratio of 4."""
        if self.isa.caches.prefetch_from is None:
            return ()
        return tuple(range(0, self.block, _CACHE_LINE // 4 // (2 if max(self.channels) > 1 else 1)))

    @property
    def workspace_bytes(self) -> int:
        """At least the size of `struct workspace`, with room to align it. The C asserts so."""
        blocks = -(-self.width // self.block) + MOST_ABREAST
        taps = 4 + (3 if self.matrix else 1) + 4 * self.gathers + 1  # columns, indices, offsets, and the rest
        for_each_pixel = taps + self.planes + self.linear * (taps + 4 + 4 * self.planes)
        converted = self.linear * self.planes * (5 * self.width // 2 + 4 * self.block)
        total = blocks * self.block * for_each_pixel + converted + MOST_ABREAST * _TARGET_BYTES + _OTHER_BYTES
        return -(-total // _CACHE_LINE) * _CACHE_LINE


def resize_for(pixels: Pixels, width: int, channels: int, isa: InstructionSet) -> Resize:
    """For an image of `width` and `channels`."""
    counts = frame_channels(pixels, channels)
    colours = tuple(range(counts[0]))
    format = FORMATS[pixels.format] if pixels.format else NO_FORMAT
    if pixels.format:
        counts = (format.planes[0].bytes,)
    if "r" in format.letters:  # its channels stay in their own order, until the arithmetic shuffles them
        colours = tuple("rgb".index(letter) for letter in format.letters[:3])
    names = (SD_MATRIX, HD_MATRIX) if pixels.matrix == AUTO else (pixels.matrix,)
    matrices = tuple(MATRICES[name] for name in names if format.is_yuv)
    return Resize(format, matrices, pixels.resize == "linear", counts, colours, isa.vector_bytes, width, isa)
