"""Row sources: where a frame kernel gets `count` pixels of one row of its image.

A source hands interleaved bytes to the pixel arithmetic, so each one serves every layout and dtype. Its C is
in `templates/cpu/kernels/frame/NAME/`: `source.c.j2` gives the pixels, and `entries.c.j2` exports them.
"""

from dataclasses import dataclass

from tessgen.emitting.entries import PLACED, Family
from tessgen.planning.pixels import Pixels, frame_channels


@dataclass(frozen=True)
class RowSource:
    name: str
    channels: tuple[int, ...]  # the bytes that its pixels may have
    entries: Family  # those that take its arguments


def source_of(pixels: Pixels, channels: int) -> RowSource:
    """The source for a tensor of `channels`. A placed frame is used as it is, with a border around it."""
    return RowSource("placed", frame_channels(pixels, channels), PLACED)
