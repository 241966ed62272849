"""Row sources: where a frame kernel gets `count` pixels of one row of its image.

A source hands interleaved bytes to the pixel arithmetic, so each one serves every layout and dtype. Its C is
in `templates/cpu/kernels/frame/NAME/`: `source.c.j2` gives the pixels, and `entries.c.j2` exports them.
"""

from dataclasses import dataclass

from tessgen.emitting.entries import PLACED, SCENE, Family

from .resizing import Resize


@dataclass(frozen=True)
class RowSource:
    name: str
    channels: tuple[int, ...]  # the bytes that its pixels may have
    entries: Family  # those that take its arguments


def sources_of(resize: Resize) -> tuple[RowSource, ...]:
    """Any frame can be resized. One with no format can also be placed as it is, with a border around it."""
    resized = RowSource("resized", resize.delivers, SCENE)
    return (resized,) if resize.format.name else (RowSource("placed", resize.channels, PLACED), resized)
