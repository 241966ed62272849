"""`tessgen run`: convert files through a kernel, or through one of a pack's calls."""

import argparse
import io
import zipfile
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tessgen import api, pipeline
from tessgen.planning.describe import counted
from tessgen.planning.operations import PixelOperation
from tessgen.planning.plan import Plan
from tessgen.reading.project import Project
from tessrun.arrays.dtypes import HELD_AS
from tessrun.arrays.views import Array
from tessrun.contents.packs import StageRecord
from tessrun.errors import AdmissionError, BindingError, brief_repr
from tessrun.kernels.buffers import allocate_bytes
from tessrun.specs import Strided, TensorSpec
from tessrun.specs.layouts import dense_strides

from . import answering, array_names, detecting, dumps, fitting, mapping, options, pictures
from .files import FileArray, read_arrays
from .fitting import Fitting
from .outputs import Output, write_whole

_EXAMPLES = """\
model_mpk.tar.gz --recipe yolov8 photo.jpg --network model.onnx -o out.png
model_mpk.tar.gz post dump.bin -o heads.npz
model_mpk.tar.gz detect dump.bin --detect yolov8 -o found.npz
model_mpk.tar.gz labels dump.bin --size 1080 1920 --fit stretch -o labels.png
model_mpk.tar.gz pre frame.npy -o mla_input.bin
model_mpk.tar.gz pre photo.jpg --fit letterbox --fill 114 -o mla_input.bin
model_mpk.tar.gz pre frame.yuv --format nv12 --size 1080 1920 --fit letterbox -o mla_input.bin
kernels.toml camera frame.npy -o tiles.bin"""


@dataclass(frozen=True)
class _Result:
    name: str
    spec: TensorSpec | None  # None for an answer, which is a plain array
    array: Array  # tiles are flat, and BF16 is its bits

    @property
    def storage(self) -> Array:
        return (
            _laid_out(self.array, self.spec)
            if self.spec and isinstance(self.spec.layout, Strided)
            else self.array
        )


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "run", run, _EXAMPLES)
    options.add_spec(parser, kernel=False)
    parser.add_argument(
        "what",
        metavar="KERNEL",
        help="one kernel; a pack's pre, post, detect, labels or to_frame; or with --network, a picture",
    )
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        type=Path,
        nargs="*",
        help=".npy, .npz, a picture, a raw frame, or raw storage such as .bin",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Output,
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
    fitting.add_flags(parser)
    parser.add_argument(
        "--network",
        metavar="ONNX",
        type=Path,
        help="run a picture through this, and draw the recipe's answer",
    )
    parser.set_defaults(of_the_call=("fit", "shorter", "center", "fill", "head", "threshold", "iou", "limit"))
    mapping.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    """Convert files through a kernel, or through a pack's pre, post, detect, labels or to_frame."""
    if arguments.network:
        answering.run(arguments)
        return
    if not arguments.inputs:
        raise AdmissionError(
            f"no INPUT follows {arguments.what!r}. Give a kernel and its files, or a picture and --network."
        )
    target = pipeline.resolve(arguments.target)
    is_pictures = all(path.suffix.lower() in pictures.SUFFIXES for path in arguments.inputs)
    reads_no_frame = arguments.what in ("post", "detect", *mapping.WORDS)
    if arguments.recipe and (reads_no_frame or is_pictures):
        arguments.format = arguments.format or "rgb"
    project = options.read_project(arguments)
    inputs = [each for path in arguments.inputs for each in read_arrays(path)]
    how = Fitting.of(arguments, project.recipe)
    asked = [each for each in (detecting, mapping) if each.is_asked(arguments, project)]
    if project.pack and arguments.what != "post" and not asked and how.asker(inputs):
        format = arguments.format or how.named_format(inputs)
        if project.detector and project.detector.family.is_bgr and all(each.picture for each in inputs):
            format = format or "rgb"  # with none, a frame is taken to be in the model's own order
        if format != arguments.format or not any(map(_takes_frames, project.plans.values())):
            implied = {"pixels": True, "format": format}
            project = options.read_project(argparse.Namespace(**vars(arguments) | implied))
    if project.pack and arguments.what in ("pre", "post"):
        results = _through_stage(project, arguments.what, arguments.stage, target, inputs, how)
    elif arguments.stage is not None:
        raise AdmissionError(
            f"--stage is {arguments.stage}, but only a pack's pre and post have stages. Drop it."
        )
    elif asked:
        found = asked[0].arrays(arguments, project, target, inputs, how)
        results = [_Result(name, None, array) for name, array in found.items()]
    else:
        plan = project.only(arguments.what)[arguments.what].plan
        results = [_through_kernel(arguments.what, plan, target, inputs, how)]
    files = _assigned(results, arguments.output)
    write_whole({path: _encoded(path, held) for path, held in files.items()})
    for path, held in files.items():
        for result in held:
            shown = result.spec or f"{result.array.dtype}[{','.join(map(str, result.array.shape))}]"
            print(f"wrote {path}: {result.name}, {shown}")


def _takes_frames(plan: Plan) -> bool:
    return isinstance(plan.op, PixelOperation)


def _through_kernel(name: str, plan: Plan, target: str, inputs: list[FileArray], how: Fitting) -> _Result:
    named = inputs if len(inputs) == 1 else [each for each in inputs if each.key == name]
    if len(named) != 1:
        raise BindingError(
            f"the files hold {len(inputs)} arrays; a kernel takes one. Pass one file, or an .npz in which "
            f"one array is named {name!r}."
        )
    frame = how.frame(named[0], plan) if how.is_needed(named, [plan]) else None
    source, kernel = frame.array if frame else _source(named[0], plan.input), api.prepare(plan, target)
    placing = {"place": how.place(kernel, frame), **how.filling} if frame else {}
    (result,) = _as_bits(lambda out: [kernel(source, out=out[0] if out else None, **placing)], [plan.output])
    return _Result(name, plan.output, result)


def _through_stage(
    project: Project, what: str, number: int | None, target: str, inputs: list[FileArray], how: Fitting
) -> list[_Result]:
    assert project.pack
    number = options.stage_number(project.pack, number, what == "pre")
    record = project.pack.stages[number]
    if what == "pre":
        buffers = _pre(project, number, target, array_names.for_pre(record, inputs), how)
        return [
            _Result(f"mla_input_{index}", TensorSpec(buffer.shape, "int8"), buffer)
            for index, buffer in enumerate(buffers)
        ]
    if not project.recipe:
        how.check(inputs, [])
    given = dumps.buffers(record, inputs)
    stage = pipeline.load(project, target).pack.stages[number]
    specs = [TensorSpec(head.tensor.shape, head.tensor.dtype) for head in record.outputs]
    heads = _as_bits(lambda out: stage.post(*given, out=out), specs)
    # A kernel's name is its head's, made safe to be a member of an archive.
    return list(map(_Result, (head.kernel for head in record.outputs), specs, heads))


def _pre(project: Project, number: int, target: str, inputs: list[FileArray], how: Fitting) -> list[Array]:
    assert project.pack
    record = project.pack.stages[number]
    kernels = {step.input: step.kernel for step in record.steps if _takes_frames(project.plans[step.kernel])}
    plans = [project.plans[name] for name in kernels.values()]
    if not how.is_needed(inputs, plans):
        tensors = _model_inputs(record, inputs)
        return pipeline.load(project, target).pack.stages[number].pre(*tensors)
    # Where the image is the only input, each file is a sample of the batch.
    is_alone = len(record.inputs) == 1
    if is_alone and len(inputs) > record.batch:
        raise BindingError(
            f"the files hold {len(inputs)} frames; this model takes at most {record.batch}, its batch. "
            "Pass the others in another run."
        )
    arguments: list[Any] = [None] if is_alone else _model_inputs(record, inputs, but=kernels)
    frames = {
        index: [how.frame(each, project.plans[name]) for each in (inputs if is_alone else [inputs[index]])]
        for index, name in kernels.items()
    }
    stage, places = pipeline.load(project, target).pack.stages[number], {}
    for index, own in frames.items():
        arguments[index] = [frame.array for frame in own]
        places[record.inputs[index].name] = [
            how.place(stage, frame, sample=sample, input=index) for sample, frame in enumerate(own)
        ]
    return stage.pre(*arguments, place=places, **how.filling)


def _as_bits(call: Callable[[list[Array] | None], list[Array]], specs: list[TensorSpec]) -> list[Array]:
    """The results of `call(out)`, with BF16 as its bits.

    Without `out`, the runtime judges its inputs before it allocates anything.
    """
    try:
        results = call(None)
    except BindingError as error:
        if not isinstance(error.__context__, ImportError):
            raise
        # The inputs are right, but a new BF16 array needs ml_dtypes.
        return call([_view(allocate_bytes(spec.nbytes), spec) for spec in specs])
    return [each.view(np.uint16) if each.dtype.name == "bfloat16" else each for each in results]


def _model_inputs(stage: StageRecord, inputs: list[FileArray], but: Container[int] = ()) -> list[Array]:
    """The arguments of `pre`, which allocates the MLA's buffers before it looks at them.

    The inputs numbered in `but` are left for the caller to judge.
    """
    if len(inputs) != len(stage.inputs):
        raise BindingError(
            f"the files hold {counted(len(inputs), 'array')}; this model takes "
            f"{brief_repr([tensor.name for tensor in stage.inputs])}. Pass each, in that order or by name."
        )
    arrays = []
    for index, (given, tensor) in enumerate(zip(inputs, stage.inputs, strict=True)):
        if index in but:
            arrays.append(given.outline)
            continue
        spec = TensorSpec(tensor.shape, tensor.dtype)
        is_frame = given.outline.dtype == np.uint8 and tensor.dtype == "uint8"  # which may have any size
        if given.raw or not is_frame:
            _check(given, spec, f"the input {brief_repr(tensor.name)}")
        arrays.append(_view(given.array, spec) if given.raw else given.array)
    return arrays


def _source(given: FileArray, spec: TensorSpec) -> Array | memoryview:
    """A kernel's input. An array is laid out anew, but never converted."""
    _check(given, spec, "this kernel")
    return given.buffer if given.raw or spec.tiled else _laid_out(given.array, spec).data


def _check(given: FileArray, spec: TensorSpec, taker: str) -> None:
    array, found = given.outline, f"{given.path} holds {given.outline.dtype}{list(given.outline.shape)}"
    if given.picture:
        raise BindingError(f"{given.path} is a picture; {taker} takes {spec}. Pass that in an .npy.")
    if given.raw or spec.tiled:
        if array.dtype not in (np.int8, np.uint8):
            raise BindingError(f"{found}; {spec} is raw storage. Pass a .bin, or its bytes as int8 or uint8.")
        if array.nbytes != spec.nbytes:
            is_image = given.raw and not spec.tiled and len(spec.shape) > 2
            frame = " For a raw frame, give --size H W, and its --format." if is_image else ""
            raise BindingError(
                f"{given.path} holds {array.nbytes} bytes; {spec} takes exactly {spec.nbytes}. "
                f"Check that the file is whole, and is for {taker}.{frame}"
            )
        return
    fits = spec.shape in (array.shape, (1, *array.shape)) or array.shape == (1, *spec.shape)
    if array.dtype != HELD_AS[spec.dtype] or not fits:
        bits = ", as uint16 bits" if spec.dtype == "bfloat16" else ""
        is_frame = array.dtype == np.uint8 and spec.dtype == "float32"
        frame = ", or give --pixels for a pack's frame" if is_frame else ""
        raise BindingError(
            f"{found}; {taker} takes {spec.dtype}{list(spec.shape)}{bits}. "
            f"Convert it, and save it again{frame}."
        )


def _view(storage: Array, spec: TensorSpec) -> Array:
    strides = dense_strides(spec) if storage.size else None
    return np.ndarray(spec.shape, HELD_AS[spec.dtype], storage, strides=strides)


def _laid_out(array: Array, spec: TensorSpec) -> Array:
    """The bytes of a dense spec, with zero in any hole."""
    storage = allocate_bytes(spec.nbytes).view(np.uint8)
    storage[:] = 0
    _view(storage, spec)[...] = array
    return storage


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
    if (
        path.suffix.lower() in pictures.SUFFIXES
        and results[0].spec is None
        and results[0].name in mapping.WORDS
    ):
        return pictures.of_map(results[0].array, path)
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
