"""Pair the expected arrays with the tensors: by name, and else by order and shape."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tessgen import reference
from tessrun.arrays.dtypes import ITEMSIZE
from tessrun.arrays.views import Array
from tessrun.contents.packs import TensorRecord
from tessrun.errors import BindingError, brief_repr
from tessrun.specs.layouts import dense_strides

from .dump import Dumped, floats

_MOST_LISTED = 20


class Named(NamedTuple):
    name: str
    outline: Array  # with its dtype and shape
    read: Callable[[], Array]


class Expected(NamedTuple):
    """One reading of an array, in the shape of a tensor's codes."""

    name: str
    order: str  # "NHWC" if it was taken as it is, or "NCHW" if its channels were moved
    values: Array


def paired(tensors: Sequence[Dumped], arrays: Sequence[Named]) -> list[list[Expected]]:
    """Each tensor's readings. A shape that fits both orders has two, and that of most others comes first."""
    records = {each.name: each.record for each in tensors}
    chosen = _by_name(tensors, arrays)
    left = [each for each in arrays if not any(each is taken for taken in chosen.values())]
    for name, record in records.items():
        if name not in chosen:
            at = next((at for at, each in enumerate(left) if _could_be(record, each.outline)), None)
            if at is None:
                shaped = (each for each in left if _orders(record, each.outline))
                raise next((_not_values(record, each) for each in shaped), _missing(record, arrays))
            chosen[name] = left.pop(at)
        elif not _orders(record, chosen[name].outline):
            key, array, _ = chosen[name]
            raise BindingError(
                f"the expected array {brief_repr(key)} has the shape {array.shape}; {brief_repr(name)} has "
                f"{tuple(record.shape)}. Save it in that shape, or with its channels second."
            )
        elif not _holds_values(record, chosen[name].outline):
            raise _not_values(record, chosen[name])
    orders = {name: _orders(record, chosen[name].read()) for name, record in records.items()}
    usual = Counter(order for each in orders.values() for order in each)
    return [
        [
            Expected(chosen[tensor.name].name, order, _in_box(tensor, array))
            for order, array in sorted(orders[tensor.name].items(), key=lambda each: -usual[each[0]])
        ]
        for tensor in tensors
    ]


def _by_name(tensors: Sequence[Dumped], arrays: Sequence[Named]) -> dict[str, Named]:
    """By a node's name, its last part, or its kernel's name. A name that fits several tensors fits none."""
    chosen: dict[str, Named] = {}
    left = {each.name: each for each in arrays}
    for way in (
        [(each.name, each.name) for each in tensors],
        [(each.name.rpartition("/")[2], each.name) for each in tensors],
        [(each.kernel, each.name) for each in tensors],
    ):
        counts = Counter(key for key, _ in set(way))
        for key, name in way:
            if counts[key] == 1 and key in left and name not in chosen:
                chosen[name] = left.pop(key)
    return chosen


def _orders(record: TensorRecord, array: Array) -> dict[str, Array]:
    """The array with its channels last, by each order that its shape fits. Axes of one do not count."""

    def fits(shape: Sequence[int]) -> bool:
        return [x for x in shape if x != 1] == [x for x in array.shape if x != 1]

    shape, found = record.shape, {}
    if fits(shape):
        found["NHWC"] = array.reshape(shape)
    if len(shape) >= 3 and 1 < shape[-1] < array.size:
        axis = int(len(shape) > 3 or shape[0] == 1)
        if fits(planar := [*shape[:axis], shape[-1], *shape[axis:-1]]):
            found["NCHW"] = np.moveaxis(array.reshape(planar), axis, -1)
    return found


def _could_be(record: TensorRecord, array: Array) -> bool:
    return _holds_values(record, array) and bool(_orders(record, array))


def _is_bf16(record: TensorRecord, array: Array) -> bool:
    return array.dtype == np.uint16 and "bfloat16" in (record.dtype, record.mla_dtype)


def _holds_values(record: TensorRecord, array: Array) -> bool:
    return _is_bf16(record, array) or array.dtype.kind in ("f" if "float" in record.dtype else "fiub")


def _not_values(record: TensorRecord, given: Named) -> BindingError:
    return BindingError(
        f"the expected array {brief_repr(given.name)} holds {given.outline.dtype}; {brief_repr(record.name)} "
        f"is {record.dtype}. Save the network's own values, and not pixels or codes."
    )


def _in_box(tensor: Dumped, array: Array) -> Array:
    samples = np.ascontiguousarray(reference.cast(array) if _is_bf16(tensor.record, array) else floats(array))
    samples = samples.reshape(len(tensor.memory), -1)
    (spec, offset), size = tensor.dense, ITEMSIZE[tensor.dense[0].dtype]
    strides = samples.strides[0], *(each // size * samples.itemsize for each in dense_strides(spec))
    return np.ndarray(
        (len(samples), *spec.shape), samples.dtype, samples, offset // size * samples.itemsize, strides
    )


def _missing(record: TensorRecord, arrays: Sequence[Named]) -> BindingError:
    listed = ", ".join(f"{brief_repr(name)} {array.shape}" for name, array, _ in arrays[:_MOST_LISTED])
    return BindingError(
        f"no expected array has the name of {brief_repr(record.name)}, and none that is left has its shape, "
        f"{tuple(record.shape)}. The file holds {listed or 'nothing'}. Save one array for each tensor, "
        "from the network as it was compiled."
    )
