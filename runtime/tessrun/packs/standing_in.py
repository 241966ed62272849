"""A float network in the MLA's place, on a workstation."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import BindingError, brief_repr
from tessrun.kernels.buffers import squeezed

from .reverse import Reverse
from .tensors import Tensor, in_order


def mla_of(network: Any, reverse: Reverse) -> Callable[..., list[Array]]:
    """A function from the MLA's input buffers to its output buffers."""
    heads = reverse.outputs
    if isinstance(network, str | os.PathLike):
        network = _Onnx(os.fspath(network), reverse.inputs, heads, reverse.nchw_outputs)
    elif not callable(network):
        raise BindingError(
            f"network is {brief_repr(network)}; pass a function of the float inputs, or an ONNX file."
        )

    def mla(*buffers: Any) -> list[Array]:
        found = network(*reverse.decode_inputs(buffers))
        listed = tuple(found) if isinstance(found, list | tuple) else (found,)
        return reverse.encode_outputs(tuple(map(_as_head, heads, in_order(heads, listed, "output"))))

    return mla


def _as_head(head: Tensor, given: Any) -> Array:
    """Only axes of one may differ."""
    values = np.asarray(given.detach().float() if hasattr(given, "detach") else given)
    if squeezed(values.shape) != squeezed(head.shape) or values.dtype.kind not in "fiuV":
        raise BindingError(
            f"the network gives {values.dtype}{list(values.shape)} for the head {head.name!r} of "
            f"{list(head.shape)}. Give it that shape. If its channels come second, build with nchw=True."
        )
    result = head._port.allocate()
    result[...] = values.reshape(head.shape)
    return result


class _Onnx:
    """A file that ONNX Runtime runs. Its channels may come second where the pack's come last.

    With `holds_planes`, the pack's outputs have theirs second too.
    """

    def __init__(
        self, path: str, inputs: Sequence[Tensor], heads: tuple[Tensor, ...], holds_planes: bool
    ) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise BindingError(
                f"{path} needs ONNX Runtime. Install tessgen's extra `onnx`, or `pip install onnxruntime`."
            ) from None
        try:
            self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        except Exception as error:  # it has a class for each fault
            raise BindingError(
                f"{path} cannot be run: {str(error).rstrip('. ')}. Give the path of the network's ONNX file."
            ) from None
        self._path, self._heads, self._holds_planes = path, heads, holds_planes
        self._inputs = _matched(path, self._session.get_inputs(), tuple(inputs), "input")
        self._outputs = _matched(path, self._session.get_outputs(), heads, "output")
        self._is_planar = [
            not _fits(own.shape[1:], tensor.shape[1:])
            or (len(own.shape) == 4 and own.shape[1] == tensor.shape[-1] == 3 and not holds_planes)
            for own, tensor in zip(self._inputs, inputs, strict=True)
        ]
        self._takes_planes = any(len(x.shape) == 4 and x.shape[1] in (1, 3) for x in self._inputs)

    def __call__(self, *tensors: Array) -> list[Array]:
        given = [
            np.moveaxis(x, -1, 1) if planar else x for x, planar in zip(tensors, self._is_planar, strict=True)
        ]
        is_single = self._inputs[0].shape[:1] == [1] and len(given[0]) > 1
        samples = [[x[at : at + 1] for x in given] for at in range(len(given[0]))] if is_single else [given]
        return self._laid_out(list(map(np.concatenate, zip(*map(self._run, samples), strict=True))))

    def _run(self, tensors: list[Array]) -> Any:
        feed = {own.name: np.ascontiguousarray(each) for own, each in zip(self._inputs, tensors, strict=True)}
        try:
            return self._session.run([each.name for each in self._outputs], feed)
        except Exception as error:
            raise BindingError(
                f"{self._path} does not take this pack's inputs: {error} Pass the file that was compiled."
            ) from None

    def _laid_out(self, results: list[Array]) -> list[Array]:
        """An output that fits either way is laid out as the others are, or else as the file's image is."""
        ways = list(map(self._ways, results, self._heads))
        shown = {is_planar for own in ways if len(own) == 1 for is_planar in own} or {self._takes_planes}
        heads = []
        for head, values, own in zip(self._heads, results, ways, strict=True):
            fitting = [each for is_planar, each in own.items() if len(own) == 1 or is_planar in shown]
            if len(fitting) > 1:
                raise BindingError(
                    f"{self._path} has outputs in NHWC and in NCHW, and the head {head.name!r} fits either "
                    "way. Give them all one layout, or pass a function that gives the heads."
                )
            heads.append(fitting[0] if fitting else values)
        return heads

    def _ways(self, values: Array, head: Tensor) -> dict[bool, Array]:
        """The head's values, by whether the file has its channels second. Empty if that changes nothing."""
        if values.ndim != 4:
            return {}
        axes = (-1, 1) if self._holds_planes else (1, -1)
        if values.shape[axes[0]] in (1, values[0].size):
            return {}
        ways = {self._holds_planes: values, not self._holds_planes: np.moveaxis(values, *axes)}
        return {key: each for key, each in ways.items() if squeezed(each.shape) == squeezed(head.shape)}


def _fits(stated: Sequence[Any], shape: Sequence[int]) -> bool:
    """An ONNX extent may be a name, which stands for any."""
    pairs = zip(stated, shape, strict=False)
    return len(stated) == len(shape) and all(type(own) is not int or own == extent for own, extent in pairs)


def _matched(path: str, theirs: Sequence[Any], tensors: tuple[Tensor, ...], what: str) -> list[Any]:
    """The file's input or output for each of the pack's: by name, or else in order."""
    by_name = {each.name: each for each in theirs}
    named = [by_name.get(x.name) or by_name.get(x.name.partition("/")[2]) for x in tensors]
    if all(named):
        return named
    if len(theirs) != len(tensors) or any(own not in (None, x) for own, x in zip(named, theirs, strict=True)):
        raise BindingError(
            f"{path} has the {what}s {list(by_name)}, and the pack {[each.name for each in tensors]}. Pass "
            "the file that was compiled, with the same heads; or pass a function that gives them."
        )
    return list(theirs)
