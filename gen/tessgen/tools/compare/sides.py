"""The standard that each tensor is held to."""

from collections.abc import Callable

from tessgen.planning.operations import PixelOperation
from tessgen.planning.plan import image_sizes
from tessgen.reading.project import Project
from tessrun.arrays.views import Array

from .dump import Dumped
from .images import Image
from .standards import Input, Standard


def of_outputs(tensor: Dumped, expected: Array) -> Standard:
    return Standard()


def of_inputs(model: Project, number: int) -> Callable[[Dumped, Array], Standard]:
    """For the inputs of the stage with this number."""
    assert model.pack
    stage, sizes = model.pack.stages[number], image_sizes(model.pack, model.requests)
    ops = {stage.inputs[step.input].name: model.plans[step.kernel].op for step in stage.steps}
    images = {model.pack.stages[0].inputs[index].name: size for index, size in sizes.items()}

    def standard(tensor: Dumped, expected: Array) -> Standard:
        if number:
            return Standard()  # an earlier stage may have computed it
        if images.get(tensor.name) != expected.shape[-3:-1] or tensor.is_exact or not expected.size:
            return Input()
        op = ops[tensor.name]
        return Image(tensor, expected, op.pixels if isinstance(op, PixelOperation) else None)

    return standard
