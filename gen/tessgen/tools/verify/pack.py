"""Hold a stage's whole `pre` and `post` to the reference: each kernel at its offsets, for every sample."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tessgen import reference
from tessgen.planning.operations import PixelOperation
from tessgen.planning.pixels import frame_channels
from tessgen.planning.plan import Plan
from tessgen.reading.project import Project
from tessrun.arrays.views import Array
from tessrun.contents.packs import Call, pack_from
from tessrun.frames.placement import Placement

from . import detector, maps, samples, scenes
from .runner import PACK, Linked, Runner
from .trials import MismatchError, differences

_FRAME_SIZE = 46, 78


class _Scene(NamedTuple):
    """A frame for each sample."""

    frames: list[scenes.Frame]
    places: list[Placement]
    fill: list[int]


def trials(runner: Runner, project: Project) -> dict[str, Callable[[], str]]:
    """Those of a pack's own entries, by their names."""
    found: dict[str, Callable[[], str]] = {}
    for stage in pack_from(runner.contents["pack"]).stages if project.pack else ():
        symbol, room = str(stage.entries)[len(project.name) : -1], stage.workspace_bytes or 0
        for suffix, call in (("_pre", stage.pre), ("_pre_scenes", stage.pre), ("_post", stage.post)):
            if runner.has(PACK + symbol, suffix):
                found[f"{symbol}{suffix}"[1:]] = partial(
                    _verify, runner, symbol, suffix, call, project.plans, room
                )
    if project.detector:
        found["detect"] = partial(detector.verify, runner, project)
    if runner.has(f"{PACK}_head", "_labels"):
        found["labels and to_frame"] = partial(maps.verify, runner, project)
    return found


def _verify(
    runner: Runner, symbol: str, suffix: str, call: Call, plans: Mapping[str, Plan], room: int
) -> str:
    """Try one entry, and say on what. `pre_scenes` takes a workspace of `room` bytes."""
    rng, takes_scenes = np.random.default_rng(0), suffix == "_pre_scenes"
    images = {step.input: plans[step.kernel] for step in call.steps if plans[step.kernel].kind == "frame"}
    for at_end in (True, False):
        sources, targets = (
            [samples.random_bytes(rng, size * call.batch) for size in sizes]
            for sizes in (call.input_bytes, call.output_bytes)
        )
        made = {index: _scene(plan, call.batch, rng) for index, plan in images.items() if takes_scenes}
        given = [scenes.linked(*made[at]) if at in made else each for at, each in enumerate(sources)]
        workspace = [_listed([samples.random_bytes(rng, room)])] if takes_scenes else []
        lists = _listed(given), len(given), _listed(targets), len(targets)
        actual = runner.call(PACK + symbol, suffix, at_end, *workspace, *lists)[len(workspace) :]
        for sample in range(call.batch):
            _expect(call, plans, sample, sources, made, targets)
        for index, pair in enumerate(zip(actual, targets, strict=True)):
            wrong, offset = differences(*pair)
            if wrong:
                raise MismatchError(
                    f"{wrong} wrong bytes in result {index}, the first at byte offset {offset}"
                )
    return f"random {'frames' if takes_scenes else 'bytes'}, with every buffer whole"


def _expect(
    call: Call,
    plans: Mapping[str, Plan],
    sample: int,
    sources: list[Array],
    made: Mapping[int, _Scene],
    targets: list[Array],
) -> None:
    """Write one sample's results into `targets`."""
    reads, writes = ([each.reshape(call.batch, -1)[sample] for each in side] for side in (sources, targets))
    for step in call.steps:
        plan = plans[step.kernel]
        result = writes[step.output][step.output_offset :][: plan.output.nbytes]
        if scene := made.get(step.input):
            place = Placement(_FRAME_SIZE, scene.places[sample].source, scene.places[sample].target)
            result[:] = scenes.expected(plan, [scene.frames[sample]], [place], scene.fill, result)
        else:
            reference.run(plan, reads[step.input][step.input_offset :], result)
    for fill in call.fills:
        writes[fill.output][fill.output_offset :][: fill.bytes] = 0


def _scene(plan: Plan, batch: int, rng: np.random.Generator) -> _Scene:
    assert isinstance(plan.op, PixelOperation)
    *_, height, width, channels = plan.output.shape
    count = frame_channels(plan.op.pixels, channels)[0]
    frames = [
        scenes.random_frame(rng, scenes.format_of(plan.op.pixels, count), _FRAME_SIZE) for _ in range(batch)
    ]
    source, target = (0, 0, _FRAME_SIZE[1], _FRAME_SIZE[0]), (0, height // 4, width, height)
    places = [Placement(_FRAME_SIZE, source, target, sample) for sample in range(batch)]
    return _Scene(frames, places, scenes.random_fill(rng, plan.op.pixels, count))


def _listed(buffers: Sequence[Array | Linked]) -> Linked:
    sizes = [(0, (each.array if isinstance(each, Linked) else each).nbytes) for each in buffers]
    return Linked(np.array(sizes, np.uint64), {16 * at: each for at, each in enumerate(buffers)})
