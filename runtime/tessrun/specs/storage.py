"""Size the storage of one spec, refusing a spec that is not well formed."""

from typing import Any

from tessrun.arrays.dtypes import ITEMSIZE, KERNEL_DTYPES, is_integer
from tessrun.errors import AdmissionError, brief_repr

from .layouts import MlaTiled, SpecFields, Strided, TiledLayout, dense_strides
from .tiling import BLOCK, C, Tiling

MAX_RANK = 6
MAX_SIZE = 2**63 - 1


def storage_bytes(spec: SpecFields, role: str) -> int:
    """The bytes that `spec` spans. `role` names it in a refusal."""
    _check_integers(spec.shape, f"{role} shape", lowest=0)
    if len(spec.shape) > MAX_RANK:
        raise AdmissionError(
            f"{role} has rank {len(spec.shape)}; the most is {MAX_RANK}. Merge or drop axes of extent one."
        )
    if not isinstance(spec.dtype, str) or spec.dtype not in ITEMSIZE:
        raise AdmissionError(
            f"{role} dtype is {brief_repr(spec.dtype)}; it must be {', '.join(KERNEL_DTYPES)}, in native "
            "byte order. Name one of these, or convert an array with astype."
        )
    if isinstance(spec.layout, TiledLayout):
        _check_tiles(spec.layout, len(spec.shape), role)
        tiling = Tiling.of(spec)
        size = tiling.slices * tiling.slice_bytes
    elif spec.layout is None or isinstance(spec.layout, Strided):
        size = _dense_span(spec, role)
    else:
        raise AdmissionError(
            f"{role} layout is {brief_repr(spec.layout)}; pass Strided, MlaTiled, MlaCBlocked, "
            "or None for contiguous."
        )
    if size > MAX_SIZE:
        raise AdmissionError(
            f"{role} needs {brief_repr(size)} bytes; sizes must fit in 63 bits. Split the tensor."
        )
    return size


def _check_integers(values: Any, what: str, lowest: int) -> None:
    if not isinstance(values, tuple) or not all(map(is_integer, values)):
        raise AdmissionError(f"{what} is {brief_repr(values)}; write it as a list or tuple of integers.")
    if not all(lowest <= value <= MAX_SIZE for value in values):
        raise AdmissionError(f"{what} is {brief_repr(values)}; use entries from {lowest} to 2**63 - 1.")


def _dense_span(spec: SpecFields, role: str) -> int:
    itemsize, strides = ITEMSIZE[spec.dtype], dense_strides(spec)
    if spec.layout is not None:
        _check_strides(strides, spec, f"{role} byte_strides")
    if 0 in spec.shape:
        return 0
    span = itemsize
    for stride, extent, axis in sorted(zip(strides, spec.shape, range(MAX_RANK), strict=False)):
        if extent > 1 and stride < span:
            raise AdmissionError(
                f"{role} byte_strides is {strides}; elements may not overlap, so axis {axis} needs a stride "
                f"of at least {span}. Copy a broadcast or overlapping view with numpy.ascontiguousarray."
            )
        span += (extent - 1) * stride
    return span


def _check_strides(strides: Any, spec: SpecFields, what: str) -> None:
    if isinstance(strides, tuple) and any(is_integer(stride) and stride < 0 for stride in strides):
        raise AdmissionError(
            f"{what} is {brief_repr(strides)}; strides may not be negative. "
            "Copy a flipped view with numpy.ascontiguousarray."
        )
    _check_integers(strides, what, lowest=0)
    if len(strides) != len(spec.shape):
        raise AdmissionError(
            f"{what} is {brief_repr(strides)}; give one stride for each axis of {spec.shape}."
        )
    if any(stride % ITEMSIZE[spec.dtype] for stride in strides):
        raise AdmissionError(
            f"{what} is {strides}; each must be a multiple of {ITEMSIZE[spec.dtype]}, the size of "
            f"{spec.dtype}. Count strides in bytes, not in elements."
        )


def _check_tiles(layout: TiledLayout, rank: int, role: str) -> None:
    tile, axes = layout.tile_shape, layout.axes
    _check_integers(tile, f"{role} tile_shape", lowest=1)
    if isinstance(layout, MlaTiled) and not (
        isinstance(layout.channels, str) and layout.channels in ("compact", "pad16")
    ):
        raise AdmissionError(f"{role} channels is {brief_repr(layout.channels)}; use 'compact' or 'pad16'.")
    if rank == 0:
        raise AdmissionError(f"{role} is a scalar; a tiled tensor needs a channel axis. Give it shape (1,).")
    if axes is None:
        if not 1 <= len(tile) <= min(rank, 4):
            raise AdmissionError(
                f"{role} tile_shape is {brief_repr(tile)}; without axes it lines up with the trailing axes, "
                f"so give 1 to {min(rank, 4)} extents for this tensor of rank {rank}."
            )
        return
    _check_integers(axes, f"{role} axes", lowest=-1)
    if len(axes) != 4 or len(tile) != 4:
        raise AdmissionError(
            f"{role} has axes {brief_repr(axes)} and tile_shape {brief_repr(tile)}; give four of each, in D, "
            "H, W, C order, with axis -1 and extent 1 for a missing one."
        )
    mapped = [axis for axis in axes if axis >= 0]
    if axes[C] < 0 or max(axes) >= rank or len(set(mapped)) < len(mapped):
        raise AdmissionError(
            f"{role} axes is {axes}; name different axes from 0 to {rank - 1}, in D, H, W, C order. "
            "Only D, H and W may be -1, for missing."
        )
    if any(axis < 0 and extent != 1 for axis, extent in zip(axes, tile, strict=True)):
        raise AdmissionError(
            f"{role} has axes {axes} and tile_shape {tile}; give each missing axis (-1) a tile extent of 1."
        )


def alignment(spec: SpecFields, writes: bool) -> int:
    """What a buffer's address must be a multiple of, on a CPU."""
    if spec.tiled:
        return BLOCK if writes else 1
    return ITEMSIZE[spec.dtype]
