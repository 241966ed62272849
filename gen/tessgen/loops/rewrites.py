"""Rewrites of a loop nest that keep the set of addresses it visits."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol, TypeVar, cast

from .regions import CHANNEL, PIXEL_LOOPS, Loop, Region


class Nest(Protocol):
    """A frozen dataclass with loops and an `output_offset`, and an `input_offset` unless it is a fill."""

    @property
    def loops(self) -> tuple[Loop, ...]: ...


Nested = TypeVar("Nested", bound=Nest)


def drop(loops: Iterable[Loop]) -> tuple[Loop, ...]:
    """Without the loops of extent one."""
    return tuple(loop for loop in loops if loop.extent > 1)


def merge(loops: Iterable[Loop]) -> tuple[Loop, ...]:
    """Join each pair of loops of which one continues the other on both sides."""
    merged = list(drop(loops))
    while pair := next((p for p in itertools.permutations(merged, 2) if _continues(*p)), None):
        outer, inner = pair
        name = "pixel" if outer.name in PIXEL_LOOPS and inner.name in PIXEL_LOOPS else inner.name
        merged[merged.index(inner)] = replace(inner, name=name, extent=outer.extent * inner.extent)
        merged.remove(outer)
    return tuple(merged)


def _continues(outer: Loop, inner: Loop) -> bool:
    return (
        outer.input_stride == inner.extent * inner.input_stride
        and outer.output_stride == inner.extent * inner.output_stride
    )


def with_loops(nest: Nested, loops: Iterable[Loop]) -> Nested:
    """The same region, move or fill over other loops."""
    return _changed(nest, loops=tuple(loops))


def reorder(loops: Iterable[Loop], stride: Callable[[Loop], int]) -> tuple[Loop, ...]:
    """In the physical order of one side, outermost first."""
    return tuple(sorted(loops, key=stride, reverse=True))


def split(nest: Nested, loop: Loop, size: int, name: str) -> list[Nested]:
    """Cut a loop into whole groups of `size`, counted by a new loop `name`, and the rest."""
    groups, rest = divmod(loop.extent, size)
    outer = Loop(name, groups, loop.input_stride * size, loop.output_stride * size)
    at = nest.loops.index(loop)
    before, after = nest.loops[:at], nest.loops[at + 1 :]
    whole = with_loops(nest, drop((*before, outer, replace(loop, extent=size), *after)))
    if isinstance(nest, Region) and loop.name == CHANNEL and nest.padding:
        assert rest, "padding must stay with the last channels"
        whole = _changed(whole, padding=0)
    tail = with_loops(advanced(nest, outer, groups), drop((*before, replace(loop, extent=rest), *after)))
    return [whole, tail] if rest else [whole]


def rows_inside_tiles(loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
    """Finish a band of one tile before going on to the tile beside it."""
    names = [loop.name for loop in loops]
    row = next((name for name in ("row", "row_pair") if name in names), None)
    if row is None or "tile_w" not in names or names.index(row) > names.index("tile_w"):
        return loops
    moved = list(loops)
    moved.insert(names.index("tile_w"), moved.pop(names.index(row)))
    return tuple(moved)


def peel(nest: Nested, loop: Loop) -> tuple[Nested, Nested]:
    """A region or fill without the last step of a loop, and that step alone."""
    shorter = (replace(loop, extent=loop.extent - 1) if other == loop else other for other in nest.loops)
    last = with_loops(nest, (other for other in nest.loops if other != loop))
    return with_loops(nest, shorter), advanced(last, loop, loop.extent - 1)


def unroll(nest: Nested, loops: tuple[Loop, ...]) -> Iterator[Nested]:
    """One copy of a region or fill for each point of some of its loops."""
    rest = with_loops(nest, (loop for loop in nest.loops if loop not in loops))
    for point in itertools.product(*(range(loop.extent) for loop in loops)):
        copy = rest
        for loop, index in zip(loops, point, strict=True):
            copy = advanced(copy, loop, index)
        yield copy


def advanced(nest: Nested, loop: Loop, steps: int) -> Nested:
    """The same nest, starting some steps further along a loop."""
    moved = {"input_offset": steps * loop.input_stride, "output_offset": steps * loop.output_stride}
    return _changed(nest, **{name: at + moved[name] for name, at in vars(nest).items() if name in moved})


def _changed(nest: Nested, **fields: Any) -> Nested:
    return replace(cast(Any, nest), **fields)  # type: ignore[no-any-return]
