"""A recipe's short way in C: one call from a frame to the MLA, and one from the MLA to the answer."""

from dataclasses import replace
from typing import NamedTuple

from tessgen.cpu.isa.record import InstructionSet
from tessgen.cpu.render import Source
from tessgen.emitting.bundle import Bundle
from tessgen.emitting.entries import RECIPES
from tessrun.contents import Record
from tessrun.contents.detectors import DetectorRecord, by_class, detector_from
from tessrun.contents.packs import PackRecord, StageRecord
from tessrun.frames.placement import CENTERS
from tessrun.packs.tensors import find
from tessrun.recipe import SOFTMAX_ERROR, Recipe


class ShortWay(NamedTuple):
    recipe: Recipe
    stage: StageRecord
    scene: Record  # of the image's kernel
    head: int  # that the task reads, if it reads one
    detector: DetectorRecord | None
    workspace_bytes: int

    @property
    def names(self) -> list[str] | None:
        """By class."""
        names = self.recipe.names
        return None if names is None else by_class(names, "", self.detector) if self.detector else list(names)

    @property
    def thresholds(self) -> list[float] | None:
        listed = self.recipe.threshold
        return by_class(listed, 1.0, self.detector) if self.detector and isinstance(listed, tuple) else None


def lower(recipe: Recipe, bundle: Bundle, pack: PackRecord) -> ShortWay | None:
    """None for a model that takes more than an image, or has several MLA plugins."""
    stage, contents = pack.stages[0], bundle.contents
    if len(pack.stages) > 1 or len(stage.steps) > 1 or len(stage.mla_inputs) > 1:
        return None
    head = 0 if recipe.head is None else find(tuple(x.tensor for x in stage.outputs), recipe.head, "head")
    detector = detector_from(contents["detector"]) if "detector" in contents else None
    room = 8 * stage.batch * stage.outputs[head].channels + 4 if recipe.task == "classify" else 0
    if detector:
        limit = min(recipe.limit or 0, detector.most_candidates)
        recipe, room = replace(recipe, limit=limit), detector.workspace_bytes + detector.kept_bytes * limit
    elif recipe.task in ("labels", "map"):
        room = pack.map_bytes or 0
    scene = contents["kernels"][stage.steps[0].kernel]["scene"]
    return ShortWay(recipe, stage, scene, head, detector, max(room, stage.workspace_bytes or 0))


def added_to(bundle: Bundle, way: ShortWay, isa: InstructionSet) -> tuple[Bundle, Source]:
    """The bundle of a pack with the entries of its short way, and their source."""
    name, entries = bundle.name, RECIPES[way.recipe.task or ""]
    variables = {"name": name, "way": way, "entries": entries, "isa_part": isa.template, "centers": CENTERS}
    variables["softmax_error"] = SOFTMAX_ERROR
    facts = {"workspace_bytes": way.workspace_bytes, "limit": way.recipe.limit, "names": way.names}
    bundle = replace(
        bundle,
        contents=bundle.contents | {"short_way": facts},
        pack_entries=bundle.pack_entries | {name: bundle.pack_entries[name] + entries},
    )
    return bundle, Source("cpu/kernels/pack/recipe.c.j2", variables)
