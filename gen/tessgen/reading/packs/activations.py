"""Tell which activation a detector's heads still lack: by their range, their name, or their publisher."""

import math

from tessgen.planning.detection import field_or_flag
from tessgen.planning.families import Family
from tessgen.planning.priors import Scheme
from tessrun.contents.packs import HeadRecord, TensorRecord
from tessrun.errors import AdmissionError

from .roles import Output, Roles

_PROBABILITIES = 1.1  # calibration leaves them a little room
_LOGITS = -2.2  # a trained network's lowest logit is far below this, which stands for 0.1
_BELOW_BOXES = -5  # and it is below this too, which the offsets of a box are not
_ABOVE_LOGITS = 32  # of a box. Greater values are pixels
_NEGATIVE = -0.05
_BOX_NAMES = {"box_logits": "sigmoid", "pred_boxes": "none", "dets": "none"}
_DECODED = (
    "first make sure that the model is of this family, with boxes that are distances in cells. An export "
    "that decodes its boxes to pixels has the same shapes and names, and is a yolo_decoded. Also, "
)


def of_scores(found: Roles, heads: list[HeadRecord], family: Family, scheme: Scheme | None) -> str:
    """That of all the heads of scores and of objectness."""
    outputs = [level[role] for level in found.levels for role in ("scores", "objectness") if role in level]
    usual, tensors = (scheme or family).activation, [heads[each.number].tensor for each in outputs]
    are_logits: list[bool | None]
    if found.counts.has_one_head and not family.squashed:
        # YOLOX joins its raw boxes to probabilities, and the vendor to logits.
        are_logits = [-math.inf < head.range[0] < _BELOW_BOXES or None for head in tensors]
    else:
        are_logits = [_holds_logits(*pair, family, usual) for pair in zip(outputs, tensors, strict=True)]
    for head, answer in zip(tensors, are_logits, strict=True):
        if answer is None or answer != are_logits[0]:
            unlike = "" if answer is None else f", unlike {tensors[0].name!r}"
            # The vendor's tool gives the heads of a YOLOv8 these names and shapes too, when it decodes boxes.
            decoded = _DECODED if family.misnames_logits and head.mla_dtype != "int8" else ""
            lacking = " or a softmax, and else the one that it lacks"
            raise AdmissionError(
                f"{decoded}the head {head.name!r} {_shown(head)}{unlike}, so it could hold probabilities or "
                f"logits. Say which, {field_or_flag('activation')}: none if the compiled network has given "
                f"its scores a sigmoid{lacking if family.background else ', and else sigmoid'}."
            )
    return "none" if not are_logits[0] else "softmax" if usual == "softmax" else "sigmoid"


def of_boxes(found: Roles, heads: list[HeadRecord], family: Family, of_scores: str) -> str:
    """That of the four values of a box."""
    if not family.squashed or found.counts.has_one_head:
        return of_scores if family.squashed else "none"
    output = found.levels[0]["boxes"]
    head, named = heads[output.number].tensor, _BOX_NAMES.get(output.short_name)
    (low, high), is_int8 = head.range, head.mla_dtype == "int8"
    # RF-DETR's boxes never get a sigmoid, so they may leave 0 to 1 a little.
    shown = "none" if max(-low, high) <= _PROBABILITIES else "sigmoid" if is_int8 and low < _LOGITS else None
    if len(said := {named, shown} - {None}) == 1 and not (is_int8 and high > _ABOVE_LOGITS):
        return str(said.pop())
    raise AdmissionError(
        f"the head {head.name!r} {_shown(head)}, which {'does not fit its name' if named else 'shows little'}"
        f". Say what its boxes need, {field_or_flag('box_activation')}: none if they are fractions of the "
        "image, and sigmoid if they are the logits of those. Boxes in pixels cannot be read."
    )


def _shown(head: TensorRecord) -> str:
    return "ranges from {:.3g} to {:.3g}".format(*head.range) if head.mla_dtype == "int8" else "has no range"


def _holds_logits(output: Output, head: TensorRecord, family: Family, usual: str | None) -> bool | None:
    name, (low, high) = output.short_name, head.range
    for_logits, for_probabilities = "logit" in name, "_prob" in name
    if head.mla_dtype != "int8":
        if for_probabilities:
            return None if family.misnames_logits else False
        if name.startswith("score") and family.activation:  # publishers' exports activate those
            return for_logits or None
        return for_logits or (usual != "none" if usual else None)
    if low < _LOGITS or (low < _NEGATIVE and (for_logits or high > -_LOGITS)):
        return True
    most = -_LOGITS if for_probabilities and low >= _NEGATIVE else _PROBABILITIES
    return False if low >= -_PROBABILITIES and high <= most else None
