"""What a back end says of its choices, for `explain` to print."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Note(NamedTuple):
    """A route, a shortcut or a fast path that was taken, or else why not."""

    name: str  # programs read it, so it keeps its spelling
    title: str
    why_not: str | None = None

    @property
    def taken(self) -> bool:
        return self.why_not is None


class MoveNote(NamedTuple):
    """What the innermost loops of one region do."""

    region: str
    kind: str
    length: int
    summary: str


@dataclass(frozen=True)
class Notes:
    """All that was noted while one kernel was lowered."""

    routes: list[Note]  # by rank, ending with the one taken
    moves: list[MoveNote]
    shortcuts: list[Note] = field(default_factory=list)
    paths: list[Note] = field(default_factory=list)
    device: dict[str, str | int] | None = None  # facts that only a device has

    @property
    def route(self) -> str:
        return self.routes[-1].name
