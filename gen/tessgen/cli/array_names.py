"""Put the arrays of files in the order that a stage's `pre` or `post` takes, by their names."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tessrun.contents.packs import StageRecord
from tessrun.errors import BindingError, brief_repr

from .files import FileArray

_Names = dict[str, int]  # one way to name a call's arguments: the place that each name stands for
_MOST_LISTED = 20


def for_pre(stage: StageRecord, given: list[FileArray]) -> list[FileArray]:
    """One array for each of the model's inputs."""
    nodes = [(tensor.name, place) for place, tensor in enumerate(stage.inputs)]
    ways = _ways(nodes, [(step.kernel, step.input) for step in stage.steps])
    way_out = f"Name the arrays {_listed(ways[0])}, or leave them unnamed and in that order."
    if not _goes_by_name(given, ways, way_out):
        return given
    return _arranged(given, ways, len(nodes), {}, way_out)


def for_mla_inputs(stage: StageRecord, given: list[FileArray]) -> list[FileArray]:
    """One array for each of the buffers that `pre` returns."""
    ways = [{f"mla_input_{number}": number for number in range(len(stage.mla_inputs))}]
    way_out = f"Name the arrays {_listed(ways[0])}, or leave them unnamed and in that order."
    return _arranged(given, ways, len(ways[0]), {}, way_out) if _goes_by_name(given, ways, way_out) else given


def for_post(stage: StageRecord, given: list[FileArray]) -> list[FileArray]:
    """One array for each of the MLA's buffers, or one for each piece of those that holds heads."""
    nodes = [(head.tensor.name, head.piece) for head in stage.outputs]
    heads = _ways(nodes, [(head.kernel, head.piece) for head in stage.outputs])
    buffers = {f"mla_output_{number}": number for number in range(len(stage.mla_outputs))}
    way_out = (
        f"Name the arrays after the heads, {_listed(heads[0])}, or after the MLA's buffers, "
        f"{_listed(buffers)}. Unnamed arrays go in the MLA's order."
    )
    if not _goes_by_name(given, [*heads, buffers], way_out):
        return given
    if not any(each.key in way for each in given for way in heads):
        return _arranged(given, [buffers], len(buffers), {}, way_out)
    # Among heads, a buffer's name will do for a piece that is all of it.
    whole = _unambiguous((f"mla_output_{piece.buffer}", place) for place, piece in enumerate(stage.pieces))
    for each in given:
        if each.key in buffers and not any(each.key in way for way in (*heads, whole)):
            raise BindingError(
                f"{each.key!r} in {each.path} holds several heads, and other arrays are single heads. "
                "Give all the MLA's buffers, or all the heads."
            )
    # A piece that no head reads has no name, and need not be given.
    unread = {
        place: stage.pieces[place].bytes * stage.batch
        for place in set(range(len(stage.pieces))) - {head.piece for head in stage.outputs}
    }
    return _arranged(given, [*heads, whole], len(stage.pieces), unread, way_out)


def _ways(nodes: list[tuple[str, int]], kernels: list[tuple[str, int]]) -> list[_Names]:
    last_parts = [(name.rpartition("/")[2], place) for name, place in nodes]
    return list(map(_unambiguous, (nodes, kernels, last_parts)))


def _unambiguous(pairs: Iterable[tuple[str, int]]) -> _Names:
    places: dict[str, set[int]] = {}
    for name, place in pairs:
        places.setdefault(name, set()).add(place)
    return {name: min(found) for name, found in places.items() if len(found) == 1}


def _goes_by_name(given: list[FileArray], ways: list[_Names], way_out: str) -> bool:
    """Refuse a name that fits nothing, unless none fits and each array is a file of its own."""
    named = [each for each in given if each.is_named]
    unknown = [each for each in named if not any(each.key in way for way in ways)]
    if unknown == named and all(each.alone for each in named):
        return False
    if unknown:
        raise BindingError(
            f"{unknown[0].path} holds an array named {brief_repr(unknown[0].key)}, which fits nothing here, "
            f"or several things. {way_out}"
        )
    return True


def _arranged(
    given: list[FileArray], ways: list[_Names], count: int, unread: dict[int, int], way_out: str
) -> list[FileArray]:
    """Each named array in its place, and the others in the places that are left."""
    named = {each: str(each.key) for each in given if each.is_named}
    # One tensor's kernel can have the name of another's node, so a way that fits all the names comes first.
    ways = sorted(ways, key=lambda way: not way.keys() >= set(named.values()))
    placed: dict[int, FileArray] = {}
    for each, name in named.items():
        first = placed.setdefault(next(way[name] for way in ways if name in way), each)
        is_alike = first.outline.shape == each.outline.shape
        if first is not each and not (is_alike and np.array_equal(first.array, each.array)):
            raise BindingError(
                f"{brief_repr(first.key)} in {first.path} and {brief_repr(name)} in {each.path} stand for "
                "the same buffer, but differ. Pass it once. Heads that are slices of one buffer each take "
                "all of it."
            )
    others = [each for each in given if not each.is_named]
    if len(placed) + len(others) < count:
        for place in unread.keys() - placed.keys():
            zeros = np.zeros(unread[place], np.uint8)
            placed[place] = FileArray(Path(), None, zeros, zeros.view, raw=True)
    left = [place for place in range(count) if place not in placed]
    if len(others) != len(left):
        names = {place: name for way in reversed(ways) for name, place in way.items()}
        missing = [names.get(place, str(place)) for place in left[len(others) :]]
        fault = f"no array for {_listed(missing)}" if missing else f"{len(given)} arrays for {count} buffers"
        raise BindingError(f"the files hold {fault}. {way_out}")
    placed.update(zip(left, others, strict=True))
    return [placed[place] for place in range(count)]


def _listed(names: Sequence[str] | _Names) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(brief_repr, list(names)[:_MOST_LISTED])) + more
