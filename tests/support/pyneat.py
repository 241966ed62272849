"""A strict mock of pyneat, the vendor's runtime, written from its public source.

It has only the names that we use. `installed` makes it the module `pyneat`.
"""

import enum
import json
import sys
import tarfile
import types
import weakref
from collections import deque
from dataclasses import dataclass, field

import numpy as np

ByteFormat = enum.Enum("ByteFormat", "Raw")
Format = enum.Enum("Format", "Auto NV12 FP32 ByteStream")
PayloadType = enum.Enum("PayloadType", "Auto Image Tensor")
PixelFormat = enum.Enum("PixelFormat", "RGB BGR GRAY8 NV12 I420 UNKNOWN NV16")
PlaneRole = enum.Enum("PlaneRole", "Unknown Y U V UV")
TensorDType = enum.Enum("TensorDType", "UInt8 Int8 UInt16")
LOANS = 3  # the answers that a caller may hold at once


class NeatError(RuntimeError):
    pass


@dataclass
class Board:
    """`network` goes from the MLA's input bytes to its outputs. The next `late` answers miss their time."""

    network: object
    late: int = 0
    started: int = 0
    running: int = 0
    timeouts: list = field(default_factory=list)


board = None


def installed(monkeypatch, network):
    monkeypatch.setitem(sys.modules, "pyneat", sys.modules[__name__])
    monkeypatch.setattr(sys.modules[__name__], "board", Board(network))
    return board


@dataclass(slots=True)
class Plane:
    role: PlaneRole
    shape: list
    strides_bytes: list
    byte_offset: int


@dataclass(slots=True)
class InputOptions:
    payload_type: PayloadType = PayloadType.Auto
    format: Format = Format.Auto
    width: int = -1
    height: int = -1
    depth: int = -1
    max_width: int = -1
    max_height: int = -1
    max_depth: int = -1
    buffer_name: str = ""


class Tensor:
    """One in the device's memory, so each export is a copy. `copies` counts them."""

    def __init__(self, payload, shape, planes=(), image_format=None, byte_format=None, loan=None):
        self.shape, self.planes, self.dtype, self.copies = list(shape), list(planes), TensorDType.UInt8, 0
        self._payload, self._image, self._bytes, self._loan = bytes(payload), image_format, byte_format, loan

    @classmethod
    def from_numpy(cls, array, copy=False, layout=None, image_format=None, byte_format=None):
        array.__dlpack__()  # which refuses a read-only array
        if image_format and byte_format:
            raise RuntimeError("a byte stream has no image format")
        return cls(array.tobytes(), array.shape, (), image_format, byte_format)

    def image_format(self):
        return self._image

    def height(self):
        return self.shape[0] if len(self.shape) > 1 else -1

    def width(self):
        return self.shape[1] if len(self.shape) > 1 else -1

    def copy_payload_bytes(self):
        if not self._payload:
            raise RuntimeError("the mapping failed")
        self.copies += 1
        return self._payload

    def __dlpack__(self, stream=None):
        if self.planes:
            raise RuntimeError("only dense tensors have a DLPack export")
        return np.frombuffer(self.copy_payload_bytes(), np.uint8).reshape(self.shape).copy().__dlpack__()

    def __dlpack_device__(self):
        return 1, 0


def decoded(planes, pitches, gap=0):
    """A decoder's NV12 or I420 tensor. The rows are padded, and `gap` bytes lie before each plane."""
    payload, records, is_nv12 = b"", [], len(planes) == 2
    for plane, pitch, role in zip(planes, pitches, ("Y", "UV") if is_nv12 else "YUV", strict=True):
        records.append(Plane(PlaneRole[role], list(plane.shape), [pitch, 1], len(payload) + gap))
        rows = np.pad(plane, ((0, 0), (0, pitch - plane.shape[1])), constant_values=0xEE)
        payload += b"\xee" * gap + rows.tobytes()
    return Tensor(payload, planes[0].shape, records, PixelFormat.NV12 if is_nv12 else PixelFormat.I420)


class Model:
    def __init__(self, model_path):
        if not isinstance(model_path, str):
            raise TypeError("the path must be a str")
        if not model_path.endswith(".tar.gz"):
            raise NeatError("a model must be a .tar.gz")
        with tarfile.open(model_path) as pack:
            (name,) = [each for each in pack.getnames() if each.endswith("_mpk.json")]
            plugins = json.load(pack.extractfile(name))["plugins"]
        self._input = next(each for each in plugins if each["processor"] == "MLA")["input_nodes"][0]


nodes = types.SimpleNamespace(input=lambda options: ("input", options), output=lambda: ("output", None))
groups = types.SimpleNamespace(mla=lambda model: ("mla", weakref.ref(model)))


def _check_input(inputs, size):
    if not isinstance(inputs, list) or [type(each) for each in inputs] != [Tensor]:
        raise RuntimeError("pass a list of one Tensor")
    if inputs[0]._bytes is not ByteFormat.Raw or len(inputs[0]._payload) != size:
        raise NeatError(f"the MLA takes a raw byte stream of {size} bytes")


class Graph:
    def __init__(self):
        self._parts = []

    def add(self, part):
        self._parts.append(part)

    def build(self, inputs):
        if [kind for kind, _ in self._parts] != ["input", "mla", "output"]:
            raise NeatError("the graph must be an input, the MLA and an output")
        (_, options), (_, model), _ = self._parts
        if model() is None:
            raise NeatError("the model is gone")
        name, size = model()._input["name"], model()._input["size"]
        if options != InputOptions(PayloadType.Tensor, Format.ByteStream, size, 1, 1, size, 1, 1, name):
            raise NeatError(f"{options} does not describe the MLA's input")
        _check_input(inputs, size)
        return _Run(size, [model, weakref.ref(self)])


class _Loan:
    pass


class _Run:
    """A call is a push and then a pull, with no lock around the two."""

    def __init__(self, size, needed):
        self._size, self._needed, self._board, self._is_open = size, needed, board, True
        self._answers, self._loans = deque(), weakref.WeakSet()
        board.started += 1
        board.running += 1

    def run(self, inputs, timeout_ms=-1):
        self._check()
        _check_input(inputs, self._size)
        if type(timeout_ms) is not int or timeout_ms >= 2**31:
            raise TypeError("timeout_ms must be an int")
        self._board.timeouts.append(timeout_ms)
        if len(self._loans) >= LOANS:
            raise NeatError("timeout: every buffer of the pool is on loan")
        self._answers.append(self._board.network(inputs[0]._payload))
        if self._board.late:
            self._board.late -= 1
            raise NeatError("timeout")
        self._check()
        self._loans.add(loan := _Loan())
        return [Tensor(each, [1, len(bytes(each))], loan=loan) for each in self._answers.popleft()]

    def close(self):
        self._check()
        self._is_open = False
        self._board.running -= 1

    def _check(self):
        if not self._is_open or any(each() is None for each in self._needed):
            raise NeatError("the run is closed, or its model or graph is gone")
