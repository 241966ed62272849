"""What calls on frames take, for type checkers."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from tessrun.arrays.types import Buffer, Integer, Integers, Real
from tessrun.arrays.views import Array

from .placement import Placement
from .planes import Planes

Frames = Buffer | Planes | Sequence[Buffer | Planes]
Fill: TypeAlias = "Integer | Integers | Literal['zero']"
Box: TypeAlias = "Sequence[Real] | Array"
Boxes: TypeAlias = "Sequence[Box] | Buffer"
Center = bool | Literal["floor"]
Places = Placement | Sequence[Placement]
# Of a pack, which may have several images.
Inputs = Frames | Mapping[Any, Frames]
PlacesOfInputs = Places | Sequence[Places | None] | Mapping[Any, Places]
