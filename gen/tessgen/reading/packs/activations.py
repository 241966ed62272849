"""Tell how a detector's scores become probabilities: by their range, their name, or their publisher."""

from collections.abc import Sequence

from tessgen.planning.detection import field_or_flag
from tessgen.planning.families import Family
from tessgen.planning.priors import Scheme
from tessrun.contents.packs import TensorRecord
from tessrun.errors import AdmissionError

_PROBABILITIES = 1.1  # calibration leaves them a little room
_LOGITS = -2.2  # a trained network's lowest logit is far below this, which stands for 0.1
_NEGATIVE = -0.05
_DECODED = (
    "first make sure that the model is of this family, with boxes that are distances in cells. An export "
    "that decodes its boxes to pixels has the same shapes and names, and no field makes that right. Also, "
)


def activation_of(heads: Sequence[TensorRecord], family: Family, scheme: Scheme | None) -> str:
    """That of all the heads of scores."""
    are_logits = [_holds_logits(head, family, scheme) for head in heads]
    for head, answer in zip(heads, are_logits, strict=True):
        if answer is None or answer != are_logits[0]:
            low, high = head.range
            shown = f"ranges from {low:.3g} to {high:.3g}" if head.mla_dtype == "int8" else "has no range"
            unlike = "" if answer is None else f", unlike {heads[0].name!r}"
            # The vendor's tool gives the heads of a YOLOv8 these names and shapes too, when it decodes boxes.
            decoded = _DECODED if family.misnames_logits and head.mla_dtype != "int8" else ""
            raise AdmissionError(
                f"{decoded}the head {head.name!r} {shown}{unlike}, so it could hold probabilities or "
                f"logits. Say which, {field_or_flag('activation')}: none if the compiled network ends in a "
                "sigmoid"
                f"{' or a softmax, and else the one that it lacks' if scheme else ', and else sigmoid'}."
            )
    return "none" if not are_logits[0] else scheme.activation if scheme else "sigmoid"


def _holds_logits(head: TensorRecord, family: Family, scheme: Scheme | None) -> bool | None:
    name, (low, high) = head.name.rpartition("/")[2].lower(), head.range
    for_logits, for_probabilities = name.startswith("class_logit"), name.startswith("class_prob")
    if head.mla_dtype != "int8":
        if for_probabilities:
            return None if family.misnames_logits else False
        return for_logits or bool(scheme) or None
    if low < _LOGITS or (low < _NEGATIVE and (for_logits or high > -_LOGITS)):
        return True
    most = -_LOGITS if for_probabilities and low >= _NEGATIVE else _PROBABILITIES
    return False if low >= -_PROBABILITIES and high <= most else None
