"""Run the MLA on a board, through the vendor's runtime, Neat."""

from __future__ import annotations

import importlib
import math
import os
import threading
import weakref
from pathlib import Path
from typing import Any, Self

import numpy as np

from .arrays.types import Buffer, Real
from .arrays.views import Array
from .errors import AdmissionError, BindingError, DeviceError, brief_repr, located
from .files import archive, manifest
from .kernels.buffers import ffi, raw_storage

_NAMES = "ByteFormat", "Format", "Graph", "InputOptions", "Model", "PayloadType", "Tensor", "groups", "nodes"
_FROM_THE_VENDOR = (
    "It comes with the vendor's installer for Neat, on the board; run the Python that it was installed for. "
    "Never pip install pyneat: PyPI's package of that name is unrelated."
)
_MOST_SECONDS = 2_000_000  # Neat counts milliseconds in an int


class Mla:
    """The MLA of the pack at `pack_path`, as a function from its input buffer to its output buffers.

    `model` is a `Pack` or a generated package, and must have been built from that very pack. A call waits
    up to `timeout` seconds for its answer. Any thread may call, and calls take turns.
    """

    def __init__(self, model: Any, pack_path: str | os.PathLike[str], *, timeout: Real = 30) -> None:
        node = _checked_input(model, pack_path)
        is_number = isinstance(timeout, int | float | np.integer | np.floating) and type(timeout) is not bool
        if not (is_number and 0 < timeout <= _MOST_SECONDS):
            raise BindingError(
                f"timeout is {brief_repr(timeout)}; pass seconds, above 0 and up to {_MOST_SECONDS}."
            )
        self._timeout_ms, self._path = math.ceil(float(timeout) * 1000), os.fspath(pack_path)
        self._input_bytes, self._output_bytes = node.size, sum(model.mla_output_bytes)
        self._neat, self._turn, self._why_closed = _import_neat(), threading.Lock(), "is closed"
        try:
            self._runner, *needed = self._start(node)
        except Exception as error:
            raise DeviceError(
                f"Neat cannot start {self._path}: {error}. Pass the compiler's NAME_mpk.tar.gz, on a board."
            ) from error
        self._stop = weakref.finalize(self, _stop, self._runner, needed)

    def __call__(self, *buffers: Buffer) -> list[Array]:
        """The MLA's outputs for what `pre` returned. They are copies, so keep them as long as you like."""
        if len(buffers) != 1:
            raise BindingError(
                f"{len(buffers)} buffers were given; this MLA takes 1. Pass what pre returned, as in "
                "mla(*model.pre(frame))."
            )
        pointer, nbytes = raw_storage(buffers[0], "the MLA's input", writes=False)
        if nbytes != self._input_bytes:
            raise BindingError(
                f"the MLA's input holds {nbytes} bytes; it must hold exactly {self._input_bytes}. Pass what "
                "this very model's pre returned."
            )
        # Neat takes it by DLPack, which NumPy refuses for a read-only array. This view never is one.
        outputs = self._run(np.frombuffer(ffi.buffer(pointer, nbytes), np.int8))
        # Neat may cut a head out of its padding, and its order of such heads is not known.
        if sum(map(len, outputs)) < self._output_bytes:
            raise DeviceError(
                f"Neat gave outputs of {brief_repr(list(map(len, outputs)))} bytes; the MLA of {self._path} "
                f"writes {self._output_bytes} in all. Use a release of Neat that gives the MLA's own bytes."
            )
        return [np.frombuffer(each, np.int8) for each in outputs]

    def close(self) -> None:
        """Wait for a call that is under way, and give the MLA back."""
        with self._turn:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, node: manifest.Node) -> tuple[Any, Any, Any]:
        """A runner, and the graph and the model that it needs."""
        neat = self._neat
        options = neat.InputOptions()
        options.payload_type, options.format = neat.PayloadType.Tensor, neat.Format.ByteStream
        options.width = options.max_width = node.size
        options.height = options.max_height = options.depth = options.max_depth = 1
        options.buffer_name = node.name
        model, graph = neat.Model(self._path), neat.Graph()
        for part in (neat.nodes.input(options), neat.groups.mla(model), neat.nodes.output()):
            graph.add(part)
        return graph.build([self._tensor(np.zeros(node.size, np.int8))]), graph, model

    def _tensor(self, tiles: Array) -> Any:
        return self._neat.Tensor.from_numpy(tiles, copy=True, byte_format=self._neat.ByteFormat.Raw)

    def _run(self, tiles: Array) -> list[bytes]:
        with self._turn:
            if not self._stop.alive:
                raise DeviceError(f"this Mla {self._why_closed}. Make a new one.")
            try:
                loans = self._runner.run([self._tensor(tiles)], timeout_ms=self._timeout_ms)
                return [each.copy_payload_bytes() for each in loans]  # the pool is small
            except BaseException as error:
                # Neat queues its answers, so a late one would pass for the next frame's.
                self._why_closed = "was closed when a call did not finish"
                self._stop()
                if not isinstance(error, Exception):
                    raise
                raise DeviceError(
                    f"Neat gave no answer for {self._path}: {error}. This Mla is now closed; make a new one."
                ) from error


def _stop(runner: Any, needed: list[Any]) -> None:
    runner.close()
    needed.clear()


def _checked_input(model: Any, path: str | os.PathLike[str]) -> manifest.Node:
    """The MLA's input node, once the pack is known to be the model's, and of a kind that Neat runs so."""
    if not all(hasattr(model, name) for name in ("check", "fingerprint", "mla_output_bytes")):
        raise BindingError(
            f"model is {brief_repr(model)}; pass what load_pack returned, or a package that was built from a "
            "pack, and then that pack's path."
        )
    is_same = model.check(path)
    with located(path):
        if not is_same:
            raise AdmissionError(
                "this is not the pack that the model was built from: its graph, types, layouts or scales "
                "differ, so the answers would be wrong. Run tessgen build on this pack, or pass the other."
            )
        plugins = manifest.parse(archive.manifest_text(Path(path))).plugins
        mla, *others = (each for each in plugins if each.kind in (manifest.MLA, manifest.A65))
        for count, what in (
            (1 + len(others), "compiled plugins"),
            (len(mla.inputs), "MLA inputs"),
            (mla.batch, "samples in a batch"),
        ):
            if count != 1:
                raise AdmissionError(
                    f"it has {count} {what}; Neat is known to take the MLA's own bytes only with one. "
                    "Compile the model so, or write an mla of your own."
                )
    return mla.inputs[0]


def _import_neat() -> Any:
    try:
        neat = importlib.import_module("pyneat")
    except ImportError as error:
        raise DeviceError(f"pyneat cannot be imported: {error}. {_FROM_THE_VENDOR}") from error
    if missing := [name for name in _NAMES if not hasattr(neat, name)]:
        raise DeviceError(
            f"the pyneat at {getattr(neat, '__file__', None)} has no {missing[0]}, so it is not the "
            f"vendor's, or is too old. {_FROM_THE_VENDOR}"
        )
    return neat
