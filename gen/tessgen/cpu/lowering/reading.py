"""Decide how a frame kernel reads its format. The C is in `templates/cpu/kernels/frame/readers/`."""

from dataclasses import dataclass

from tessgen.cpu.isa.record import InstructionSet
from tessgen.planning.pixels import (
    AUTO,
    GREY,
    HD_MATRIX,
    MATRICES,
    MOST_SD_ROWS,
    SD_MATRIX,
    Matrix,
    Pixels,
    frame_channels,
)
from tessrun.frames.formats import FORMATS, NO_FORMAT, Format

_CACHE_LINE = 64
_PACKINGS = {1: "interleaved", 2: "semi_planar", 3: "planar"}  # of YUV, by its planes


@dataclass(frozen=True)
class Reader:
    """It gives blocks of pixels, with a vector for each of `colours`."""

    kind: str  # its template
    format: Format
    channels: tuple[int, ...]  # the bytes that a pixel of the frame's first plane may have
    colours: tuple[int, ...]  # for each channel that is read, its place in RGB, or in the frame's own order
    prefetches: tuple[int, ...]  # the taps of a block under which the next row is asked for
    taps_in_turn: bool
    grey: tuple[int, ...] = ()  # the weight of each colour, if they are mixed into one plane
    # The rest is for YUV.
    has_vectors: bool = True  # if not, each is a loop, and the code for taps is emitted just once
    matrices: tuple[Matrix, ...] = ()  # one, or those of SD and of HD frames
    packing: str | None = None
    chroma_distance: int = 0  # bytes from a pixel's first chroma byte to its second, if they share a plane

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
        return 1 if self.grey else len(self.colours)

    @property
    def is_whole(self) -> bool:
        """Whether each pixel's bytes are its colours."""
        return self.kind == "packed" and min(self.channels) >= len(self.colours)

    @property
    def direct(self) -> bool:
        """Whether the pixel arithmetic can read a frame's own bytes, where it is not resized."""
        return self.is_whole and not self.grey

    @property
    def fixed_channels(self) -> int | None:
        """The bytes of a pixel, unless each frame says."""
        return self.channels[0] if len(self.channels) == 1 else None

    @property
    def chroma(self) -> str:
        """The letters of its chroma, in the order in which they lie."""
        return self.format.letters[1:]

    @property
    def shares_rows(self) -> bool:
        """Whether an even row and the next have the same chroma."""
        return self.format.planes[-1].shared_rows

    @property
    def windows(self) -> tuple[int, ...]:
        """The bytes of luma that YUV taps are taken from, though a load takes at least 4.

        The last serves any ratio.
        """
        sizes = (16, 8, 4, 2) if self.packing == "planar" else (16, 8, 4) if self.matrix else ()
        return sizes if self.has_vectors else sizes[-1:]

    @property
    def samples_two_rows(self) -> bool:
        """Whether two rows that share their chroma are sampled together, which pays at small ratios."""
        return self.shares_rows and 16 in self.windows

    @property
    def sources(self) -> int:
        """The offsets in a YUV row at which a tap is read: one, unless chroma has fewer bytes than luma."""
        return 1 + (self.packing == "planar")

    @property
    def delivers(self) -> tuple[int, ...]:
        """The bytes of the pixels that the arithmetic may get."""
        return tuple(sorted({self.planes, *(self.channels if self.direct else ())}))

    @property
    def gathers(self) -> bool:
        """Whether taps are loaded a pixel at a time, and not shuffled out of a window of the row."""
        return self.is_whole and len(self.colours) > 1

    @property
    def tap_bytes(self) -> int:
        """At least a tap's share of `struct taps`: its column, index, and offset or start; and its lanes."""
        return 6 + 4 * self.gathers + 4 * (3 + self.sources) * bool(self.matrix)


def reader_for(pixels: Pixels, channels: int, isa: InstructionSet) -> Reader:
    """For an image of `channels`."""
    counts = frame_channels(pixels, channels)
    colours = tuple(range(counts[0]))
    format = FORMATS[pixels.format] if pixels.format else NO_FORMAT
    mixes = counts == (1,) and pixels.format not in (None, "gray")
    if mixes:
        colours = 0, 1, 2
    if pixels.format:
        counts = (format.planes[0].bytes,)
    if "r" in format.letters:  # its channels stay in their own order, until the arithmetic shuffles them
        colours = tuple("rgb".index(letter) for letter in format.letters[:3])
    grey = tuple(GREY[colour] for colour in colours) if mixes else ()
    apart = _CACHE_LINE // 4 // min(max(counts), 2)  # about one to a cache line, at a ratio of 4
    prefetches = () if isa.caches.prefetch_from is None else tuple(range(0, isa.vector_bytes, apart))
    if not format.is_yuv:
        return Reader("packed", format, counts, colours, prefetches, isa.taps_in_turn, grey)
    names = (SD_MATRIX, HD_MATRIX) if pixels.matrix == AUTO else (pixels.matrix,)
    return Reader(
        "yuv",
        format,
        counts,
        colours,
        prefetches,
        isa.taps_in_turn,
        grey,
        has_vectors="shuffle" in isa.movers,
        matrices=tuple(MATRICES[name] for name in names),
        packing=_PACKINGS[len(format.planes)],
        chroma_distance=format.components[2].offset - format.components[1].offset,
    )
