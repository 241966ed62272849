"""The pixel formats, as planes and the components in them. The generator and the runtime both read this."""

from typing import NamedTuple


class Plane(NamedTuple):
    """Rows of samples. A sample that is shared serves two pixels, or two rows."""

    bytes: int  # of a sample
    shared_columns: bool = False
    shared_rows: bool = False

    def extents(self, height: int, width: int) -> tuple[int, int]:
        """Its rows, and the bytes of each, in a frame of this size."""
        columns = (width + 1) // 2 if self.shared_columns else width
        return (height + 1) // 2 if self.shared_rows else height, columns * self.bytes


class Component(NamedTuple):
    """One byte of each pixel, or of each two pixels if it is shared."""

    name: str
    plane: int
    offset: int
    step: int
    shared: bool = False


class Format(NamedTuple):
    """Its components are in the order in which they lie, except that luma comes first."""

    name: str | None
    planes: tuple[Plane, ...]
    components: tuple[Component, ...]

    @property
    def letters(self) -> str:
        return "".join(component.name for component in self.components)

    @property
    def is_yuv(self) -> bool:
        return "u" in self.letters

    @property
    def needs_even_width(self) -> bool:
        return self.is_yuv and len(self.planes) == 1


def packed(name: str | None, letters: str) -> Format:
    """One plane, with a byte for each letter in every pixel."""
    size = len(letters)
    components = tuple(Component(letter, 0, at, size) for at, letter in enumerate(letters))
    return Format(name, (Plane(size),), components)


def _semi_planar(name: str, chroma: str) -> Format:
    components = (Component(letter, 1, at, 2, True) for at, letter in enumerate(chroma))
    return Format(name, (Plane(1), Plane(2, True, True)), (Component("y", 0, 0, 1), *components))


def _planar(name: str, chroma: str) -> Format:
    components = (Component(letter, 1 + at, 0, 1, True) for at, letter in enumerate(chroma))
    return Format(name, (Plane(1), *[Plane(1, True, True)] * 2), (Component("y", 0, 0, 1), *components))


def _pairs(name: str) -> Format:
    """4:2:2, whose name spells the four bytes of two pixels."""
    components = (Component(letter, 0, name.index(letter), 4, True) for letter in "uv")
    return Format(name, (Plane(2),), (Component("y", 0, name.index("y"), 2), *components))


NO_FORMAT = packed(None, "-")  # a frame's own bytes, however many channels each call has
FORMATS = {
    str(each.name): each
    for each in (
        _semi_planar("nv12", "uv"),
        _semi_planar("nv21", "vu"),
        _planar("i420", "uv"),
        _pairs("yuyv"),
        _pairs("uyvy"),
        *(packed(name, name) for name in ("rgb", "bgr", "rgba", "bgra")),
        packed("gray", "y"),
    )
}
