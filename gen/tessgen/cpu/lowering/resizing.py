"""Give a frame kernel its filter's resampler, and size its workspace.

Sizes and crops come with each call, so the emitted code plans each target. A resampler's C is
`templates/cpu/kernels/frame/resamplers/NAME.c.j2`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tessgen.cpu.isa.record import InstructionSet
from tessgen.planning.pixels import FILTERS, Filter, Pixels
from tessrun.frames.placement import MOST_ABREAST, MOST_SIDE

from .reading import Reader, reader_for

_CACHE_LINE = 64
_TARGET_BYTES, _OTHER_BYTES = 128, 512  # more than `struct resizer`, and the workspace's small members


@dataclass(frozen=True)
class Resize:
    reader: Reader
    filter: Filter
    block: int  # pixels in a vector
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
    def workspace_bytes(self) -> int:
        """At least the size of `struct workspace`, with room to align it. The C asserts so."""
        tables = RESAMPLERS[self.filter.resampler](self)
        total = tables + self.columns * self.reader.planes + MOST_ABREAST * _TARGET_BYTES + _OTHER_BYTES
        return -(-total // _CACHE_LINE) * _CACHE_LINE


def _two_taps(resize: Resize) -> int:
    planes = resize.reader.planes
    converted = planes * (5 * resize.width // 2 + 4 * resize.block)
    return resize.columns * (2 * resize.reader.tap_bytes + 4 + 4 * planes) + converted


# The bytes of each one's tables.
RESAMPLERS: dict[str, Callable[[Resize], int]] = {
    "one_tap": lambda resize: resize.columns * resize.reader.tap_bytes,
    "two_taps": _two_taps,
}


def resize_for(pixels: Pixels, width: int, channels: int, isa: InstructionSet) -> Resize:
    """For an image of `width` and `channels`."""
    return Resize(reader_for(pixels, channels, isa), FILTERS[pixels.resize], isa.vector_bytes, width)
