"""`tessgen run`: convert files through a kernel, or through a pack's `pre` or `post`."""

import argparse
import contextlib
import io
import os
import re
import secrets
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from tessrun import limits
from tessrun.arrays import Array
from tessrun.buffers import allocate_bytes
from tessrun.dtypes import HELD_AS
from tessrun.errors import AdmissionError, BindingError, Error, located
from tessrun.packs.pack import Stage
from tessrun.specs import TensorSpec, dense_strides
from tessrun.storage import shown

from .. import api, bundle, targets
from ..plan import Plan
from ..project import Project
from ..templating import counted
from . import options

_EXAMPLES = """\
model_mpk.tar.gz post dump.bin -o heads.npz
model_mpk.tar.gz pre frame.npy -o mla_input.bin
kernels.toml camera frame.npy -o tiles.bin"""


@dataclass(frozen=True)
class _Input:
    """One array from a file, or a raw file's bytes."""

    path: Path
    key: str | None  # its name in an .npz
    array: Array
    raw: bool


@dataclass(frozen=True)
class _Result:
    name: str
    spec: TensorSpec
    storage: Array

    @classmethod
    def zeroed(cls, name: str, spec: TensorSpec) -> "_Result":
        return cls(name, spec, _zeros(spec.nbytes))

    @property
    def array(self) -> Array:
        """Tiles stay flat, and BF16 is its bits."""
        return self.storage if self.spec.tiled else _view(self.storage, self.spec)


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "run", run, _EXAMPLES)
    options.add_spec(parser, kernel=False)
    parser.add_argument("what", metavar="KERNEL", help="one kernel of it; or for a pack, pre or post")
    parser.add_argument(
        "inputs", metavar="INPUT", type=Path, nargs="+", help=".npy, .npz, or raw storage such as .bin"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        action="append",
        required=True,
        help="one .npz for all results, or once for each result; BF16 is written as uint16 bits",
    )
    parser.add_argument(
        "--stage",
        metavar="N",
        type=int,
        help="a pack's MLA plugin, from 0 (default: pre's first, post's last)",
    )


def run(arguments: argparse.Namespace) -> None:
    """Convert files through a kernel, or through a pack's pre or post."""
    target, project = targets.resolve(arguments.target), options.read_project(arguments)
    check_outputs(arguments.output, [arguments.spec, *arguments.inputs])
    inputs = [each for path in arguments.inputs for each in _read(path)]
    if project.pack and arguments.what in ("pre", "post"):
        results = _through_stage(project, arguments.what, arguments.stage, target, inputs)
    elif arguments.stage is not None:
        raise AdmissionError(
            f"--stage is {arguments.stage}, but only a pack's pre and post have stages. Drop it."
        )
    else:
        results = [
            _through_kernel(arguments.what, project.only(arguments.what)[arguments.what], target, inputs)
        ]
    files = _assigned(results, arguments.output)
    write_whole({path: _encoded(path, held) for path, held in files.items()})
    for path, held in files.items():
        for result in held:
            print(f"wrote {path}: {result.name}, {result.spec}")


def _through_kernel(name: str, plan: Plan, target: str, inputs: list[_Input]) -> _Result:
    named = inputs if len(inputs) == 1 else [each for each in inputs if each.key == name]
    if len(named) != 1:
        raise BindingError(
            f"the files hold {len(inputs)} arrays; a kernel takes one. Pass one file, or an .npz in which "
            f"one array is named {name!r}."
        )
    source, result = _storage(named[0], plan.input), _Result.zeroed(name, plan.output)
    api.prepare(plan, target)(source.data, out=result.storage.data)
    return result


def _through_stage(
    project: Project, what: str, number: int | None, target: str, inputs: list[_Input]
) -> list[_Result]:
    assert project.pack
    count = len(project.pack["stages"])
    if number is None:
        number = 0 if what == "pre" else count - 1
    if not 0 <= number < count:
        raise AdmissionError(
            f"--stage is {number}; this pack has {counted(count, 'stage')}. Use 0 to {count - 1}."
        )
    stage = bundle.load(project.generate(target)).pack.stages[number]
    if what == "pre":
        return _pre(stage, inputs)
    # A kernel's name is its head's, made safe to be a member of an archive.
    heads = project.pack["stages"][number]["outputs"]
    results = [_Result.zeroed(head["kernel"], TensorSpec(head["shape"], head["dtype"])) for head in heads]
    stage.post(*(each.array for each in inputs), out=[result.array for result in results])
    return results


def _pre(stage: Stage, inputs: list[_Input]) -> list[_Result]:
    names = [each.key for each in inputs if each.key and not re.fullmatch(r"arr_\d+", each.key)]
    if len(set(names)) == len(inputs) > 1:
        buffers = stage.pre({each.key: each.array for each in inputs})
    else:
        arrays = [each.array for each in inputs]
        for number, (given, tensor) in enumerate(zip(inputs, stage.inputs, strict=False)):
            if given.raw:
                spec = TensorSpec(tensor.shape, tensor.dtype)
                arrays[number] = _view(_storage(given, spec), spec)
        buffers = stage.pre(*arrays)
    return [
        _Result(f"mla_input_{number}", TensorSpec(buffer.shape, "int8"), buffer)
        for number, buffer in enumerate(buffers)
    ]


def _zeros(nbytes: int) -> Array:
    storage = allocate_bytes(nbytes)
    storage[:] = 0  # no kernel writes a hole, and a file must not get what the memory held before
    return storage


def _view(storage: Array, spec: TensorSpec) -> Array:
    strides = dense_strides(spec) if storage.size else None
    return np.ndarray(spec.shape, HELD_AS[spec.dtype], storage, strides=strides)


def _storage(given: _Input, spec: TensorSpec) -> Array:
    """An input as the bytes that a spec describes. An array is laid out anew, but never converted."""
    array, found = given.array, f"{given.path} holds {given.array.dtype}{list(given.array.shape)}"
    if given.raw or spec.tiled:
        if array.dtype not in (np.int8, np.uint8):
            raise BindingError(f"{found}; {spec} is raw storage. Pass a .bin, or its bytes as int8 or uint8.")
        if array.nbytes != spec.nbytes:
            raise BindingError(
                f"{given.path} holds {array.nbytes} bytes; {spec} takes exactly {spec.nbytes}. "
                "Check that the file is whole, and is for this kernel."
            )
        return array.reshape(-1).view(np.uint8)
    if array.dtype != HELD_AS[spec.dtype] or spec.shape not in (array.shape, (1, *array.shape)):
        bits = ", as uint16 bits" if spec.dtype == "bfloat16" else ""
        raise BindingError(
            f"{found}; this kernel takes {spec.dtype}{list(spec.shape)}{bits}. Convert it, and save it again."
        )
    storage = _zeros(spec.nbytes)
    _view(storage, spec)[...] = array
    return storage.view(np.uint8)


def _read(path: Path) -> list[_Input]:
    suffix = path.suffix.lower()
    with located(path), limits.reading(), _regular(path).open("rb") as file:
        if suffix not in (".npy", ".npz"):
            return [_Input(path, None, np.fromfile(file, np.uint8), raw=True)]
        try:
            return [_Input(path, key, _array(member), raw=False) for key, member in _members(file, suffix)]
        except Exception as error:  # NumPy, zipfile and each decompressor have errors of their own for damage
            raise AdmissionError(
                f"it is not a whole {suffix} file of numbers: {shown(str(error))}. Nothing is ever "
                "unpickled; save plain arrays with NumPy, or give raw bytes the ending .bin."
            ) from None


def _members(file: IO[bytes], suffix: str) -> Iterator[tuple[str | None, IO[bytes]]]:
    if suffix == ".npy":
        yield None, file
        return
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                yield name.removesuffix(".npy"), member


def _array(file: IO[bytes]) -> Array:
    array: Array = np.lib.format.read_array(file, allow_pickle=False)
    if array.dtype == np.dtype("V2"):  # how NumPy saves the BF16 of ml_dtypes
        array = array.view(np.uint16)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _assigned(results: list[_Result], paths: list[Path]) -> dict[Path, list[_Result]]:
    if len(paths) == 1 and paths[0].suffix.lower() == ".npz":
        return {paths[0]: results}
    if len(paths) != len(results):
        raise BindingError(
            f"-o names {counted(len(paths), 'file')} for {counted(len(results), 'result')}: "
            f"{', '.join(result.name for result in results)}. Name one .npz, or give -o once for each."
        )
    return {path: [result] for path, result in zip(paths, results, strict=True)}


def _encoded(path: Path, results: list[_Result]) -> bytes:
    if path.suffix.lower() == ".npy":
        return _npy(results[0])
    if path.suffix.lower() != ".npz":
        return results[0].storage.tobytes()
    # Not numpy.savez, which would take a head named "file" for its own argument.
    with io.BytesIO() as file:
        with zipfile.ZipFile(file, "w") as archive:
            for result in results:
                archive.writestr(zipfile.ZipInfo(f"{result.name}.npy"), _npy(result))
        return file.getvalue()


def _npy(result: _Result) -> bytes:
    with io.BytesIO() as file:
        np.save(file, np.asarray(result.array, order="C"), allow_pickle=False)
        return file.getvalue()


def _regular(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise AdmissionError("it is a folder, a pipe or a device. Name a regular file.")
    return path


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse outputs that would replace an input, one another, or anything but a file."""
    sources = [path for path in inputs if path.exists()]
    sources += [
        file for folder in inputs for depth in ("", "*/") for file in folder.glob(f"{depth}*mpk.json")
    ]
    seen = set()
    for path in outputs:
        with located(path):
            if _regular(path).exists() and any(map(path.samefile, sources)):
                raise AdmissionError(
                    "it is also an input, and an input is never replaced. Name another file."
                )
            if (real := os.path.realpath(path)) in seen:
                raise AdmissionError("it is named twice as an output. Give each result a file of its own.")
            seen.add(real)


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only then move them all there."""
    staged: dict[Path, tuple[Path, Path]] = {}
    try:
        for path, data in files.items():
            real = Path(os.path.realpath(path))  # a link is written through, not replaced
            staged[path] = real.with_name(f".tessgen-{secrets.token_hex(8)}"), real
            staged[path][0].write_bytes(data)
        for path in files:
            Path.replace(*staged[path])
    except OSError as error:
        raise Error(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from None
    finally:
        for temporary, _ in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()
