"""Lower the enlarging of heads to a frame: a pack's labels and values, and a detector's masks."""

from dataclasses import dataclass, field

from tessrun.contents.packs import MOST_LABELS, PackRecord, TensorRecord
from tessrun.frames.placement import MOST_SIDE, Size

from .pack import Holders

SPAN = 2048  # values of a row that are made at a time
ENLARGER_BYTES = 48 * SPAN  # the C asserts that these are enough
_LABELLER_BYTES, _CLASS_BYTES = 72 * SPAN, 84


@dataclass(frozen=True)
class Maps:
    are_finite: bool  # all values are, and none is so small that a product could become -0
    grids: list[tuple[int, ...]] = field(default_factory=list)  # of each head, as `struct grid` has them
    labels: list[str] = field(default_factory=list)
    image: Size = (0, 0)  # the model's, if it has one size of image
    labelled_rows: list[int] = field(default_factory=list)  # in the table of heads
    label_sizes: frozenset[int] = frozenset()
    most_classes: int = 1
    span: int = SPAN
    most_side: int = MOST_SIDE

    @property
    def has_flat(self) -> bool:
        return any(is_flat for _, _, is_flat, _ in self.grids)

    @property
    def label_type(self) -> str:
        return "uint16_t" if 2 in self.label_sizes else "uint8_t"

    @property
    def workspace_bytes(self) -> int:
        return _LABELLER_BYTES + _CLASS_BYTES * self.most_classes


def lower(pack: PackRecord, holders: Holders, images: set[Size]) -> Maps | None:
    """None if no head is a map."""
    heads = [head for stage in pack.stages_by_heads for head in stage.outputs]
    grids = {number: head.grid for number, head in enumerate(heads) if head.grid}
    if not grids:
        return None
    labelled = {at: x.channels for at, x in grids.items() if not x.is_flat and x.channels <= MOST_LABELS}
    tensors = [heads[number].tensor for number in grids]
    return Maps(
        are_finite=all(each.mla_dtype == "int8" and _is_spaced(each) for each in tensors),
        grids=[
            (*x.grid[:2], int(x.grid.is_flat), int(_is_spaced(x.tensor))) if x.grid else (0, 0, 0, 0)
            for x in heads
        ],
        labels=[head.kernel for head in heads],
        image=min(images) if len(images) == 1 else (0, 0),
        labelled_rows=[row for number in labelled or grids for row in holders.rows_of(number)],
        label_sizes=frozenset(1 + (channels > 256) for channels in labelled.values()),
        most_classes=max([2, *labelled.values()]),  # with one, gcc warns of a loop that cannot run
    )


def _is_spaced(tensor: TensorRecord) -> bool:
    """Whether two different values are too far apart for the rounding of an interpolation to join them.

    That errs by under 2^-21 of the values. BF16 values differ by 2^-9, and these codes by 2^-13.
    """
    return tensor.scale is None or (1e-20 < tensor.scale < 1e20 and abs(tensor.zero_point or 0) < 4096)
