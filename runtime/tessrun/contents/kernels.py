"""A kernel's kind and specs, as the plain data that a generated package stores."""

from typing import Any, Literal

from tessrun.specs import MlaCBlocked, MlaTiled, Strided, TensorSpec

Record = dict[str, Any]
LAYOUTS: dict[str, Any] = {layout.__name__.lower(): layout for layout in (Strided, MlaTiled, MlaCBlocked)}


Kind = Literal["tensor", "frame", "head"]
# The key that only a kind's records have.
_MARKS: dict[str, Kind] = {"frame_channels": "frame", "channel_axis": "head"}


def kind_of(record: Record) -> Kind:
    """The kind of kernel that a record describes."""
    return next((kind for key, kind in _MARKS.items() if key in record), "tensor")


def has_format(record: Record) -> bool:
    """Whether a kernel takes frames of a pixel format."""
    return "scene" in record and record["scene"]["format"] is not None


def spec_record(spec: TensorSpec) -> Record:
    """A spec as JSON can hold it."""
    record: Record = {"shape": spec.shape, "dtype": spec.dtype}
    if spec.layout is not None:
        record |= {"layout": type(spec.layout).__name__.lower(), **vars(spec.layout)}
    return record


def spec_from(record: Record) -> TensorSpec:
    """The spec that `spec_record` stored."""
    fields = dict(record)
    shape, dtype, layout = fields.pop("shape"), fields.pop("dtype"), fields.pop("layout", None)
    return TensorSpec(shape, dtype, LAYOUTS[layout](**fields) if layout else None)
