"""`tessgen run`: convert files through a kernel, or through a pack's `pre` or `post`."""

import argparse
import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tessgen import api, pipeline
from tessgen.planning.describe import counted
from tessgen.planning.plan import Plan
from tessgen.reading.project import Project
from tessrun.arrays.dtypes import HELD_AS
from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError, BindingError
from tessrun.kernels.buffers import allocate_bytes
from tessrun.packs.pack import Stage
from tessrun.specs import TensorSpec
from tessrun.specs.layouts import dense_strides

from . import options
from .files import FileArray, check_outputs, read_arrays, write_whole

_EXAMPLES = """\
model_mpk.tar.gz post dump.bin -o heads.npz
model_mpk.tar.gz pre frame.npy -o mla_input.bin
kernels.toml camera frame.npy -o tiles.bin"""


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
    target, project = pipeline.resolve(arguments.target), options.read_project(arguments)
    check_outputs(arguments.output, [arguments.spec, *arguments.inputs])
    inputs = [each for path in arguments.inputs for each in read_arrays(path)]
    if project.pack and arguments.what in ("pre", "post"):
        results = _through_stage(project, arguments.what, arguments.stage, target, inputs)
    elif arguments.stage is not None:
        raise AdmissionError(
            f"--stage is {arguments.stage}, but only a pack's pre and post have stages. Drop it."
        )
    else:
        results = [
            _through_kernel(arguments.what, project.only(arguments.what)[arguments.what].plan, target, inputs)
        ]
    files = _assigned(results, arguments.output)
    write_whole({path: _encoded(path, held) for path, held in files.items()})
    for path, held in files.items():
        for result in held:
            print(f"wrote {path}: {result.name}, {result.spec}")


def _through_kernel(name: str, plan: Plan, target: str, inputs: list[FileArray]) -> _Result:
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
    project: Project, what: str, number: int | None, target: str, inputs: list[FileArray]
) -> list[_Result]:
    assert project.pack
    count = len(project.pack.stages)
    if number is None:
        number = 0 if what == "pre" else count - 1
    if not 0 <= number < count:
        raise AdmissionError(
            f"--stage is {number}; this pack has {counted(count, 'stage')}. Use 0 to {count - 1}."
        )
    stage = pipeline.load(project, target).pack.stages[number]
    if what == "pre":
        return _pre(stage, inputs)
    # A kernel's name is its head's, made safe to be a member of an archive.
    heads = project.pack.stages[number].outputs
    results = [
        _Result.zeroed(head.kernel, TensorSpec(head.tensor.shape, head.tensor.dtype)) for head in heads
    ]
    stage.post(*(each.array for each in inputs), out=[result.array for result in results])
    return results


def _pre(stage: Stage, inputs: list[FileArray]) -> list[_Result]:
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


def _storage(given: FileArray, spec: TensorSpec) -> Array:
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
