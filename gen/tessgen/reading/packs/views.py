"""Reshapes and slices as views, which move no data."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tessrun.errors import AdmissionError
from tessrun.files.json_fields import Shape
from tessrun.specs import TiledLayout
from tessrun.specs.layouts import contiguous_strides


@dataclass(frozen=True)
class DenseView:
    """A strided box in dense storage. Strides and the offset count elements."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def of(cls, shape: Shape, channels_first: bool = False) -> DenseView:
        """A whole tensor whose last axis is its channels, which may lie in memory as its second."""
        if not channels_first:
            return cls(shape, contiguous_strides(shape, 1))
        batch, channel, *spatial = contiguous_strides(channels_second(shape), 1)
        return cls(shape, (batch, *spatial, channel))

    @classmethod
    def of_rows(cls, shape: Shape, pitch: int) -> DenseView:
        """A whole tensor whose rows, along its last axis, lie `pitch` elements apart."""
        return cls(shape, contiguous_strides((*shape[:-1], pitch), 1))

    def reshaped(self, shape: Shape) -> DenseView | None:
        """The same elements in another shape, if strides can express it."""
        runs: list[list[int]] = []  # [extent, stride] of each stretch that is evenly spaced, innermost last
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent > 1 and runs and runs[-1][1] == extent * stride:
                runs[-1] = [runs[-1][0] * extent, stride]
            elif extent > 1:
                runs.append([extent, stride])
        strides = []
        for extent in reversed(shape):
            left, stride = runs.pop() if runs else (1, 1)
            if left % extent:
                return None
            strides.append(stride)
            if left > extent:
                runs.append([left // extent, stride * extent])
        return None if runs else DenseView(shape, tuple(reversed(strides)), self.offset)

    def sliced(self, shape: Shape, begin: Shape, end: Shape) -> DenseView:
        view = self.reshaped(shape)
        if view is None:
            raise not_a_view(self.shape, shape)
        offset = view.offset + sum(start * stride for start, stride in zip(begin, view.strides, strict=True))
        return DenseView(_extents(begin, end), view.strides, offset)


@dataclass(frozen=True)
class TiledView:
    """A box in a tiled tensor."""

    whole: Shape
    layout: TiledLayout
    origin: Shape
    shape: Shape

    def sliced(self, shape: Shape, begin: Shape, end: Shape) -> TiledView:
        """Tiles allow a reshape before a slice only to add or drop axes of extent one."""
        ours = [axis for axis, extent in enumerate(self.shape) if extent > 1]
        theirs = [axis for axis, extent in enumerate(shape) if extent > 1]
        if [self.shape[axis] for axis in ours] != [shape[axis] for axis in theirs]:
            raise not_a_view(self.shape, shape)
        origin, box = list(self.origin), list(self.shape)
        for axis, other in zip(ours, theirs, strict=True):
            origin[axis] += begin[other]
            box[axis] = end[other] - begin[other]
        return replace(self, origin=tuple(origin), shape=tuple(box))


def channels_second(shape: Shape) -> Shape:
    """NHWC as NCHW."""
    return (shape[0], shape[-1], *shape[1:-1])


def _extents(begin: Shape, end: Shape) -> Shape:
    return tuple(stop - start for start, stop in zip(begin, end, strict=True))


def not_a_view(shape: Shape, other: Shape) -> AdmissionError:
    return AdmissionError(
        f"reshaping {list(shape)} to {list(other)} here would need a pass of its own, so it cannot be fused. "
        "Build without nchw, or compile the model with that step on the MLA or the A65."
    )
