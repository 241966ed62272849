"""Tables of numbers for C. A column that is the same in every row becomes a constant."""

from collections.abc import Mapping, Sequence
from functools import cached_property

Row = Mapping[str, int | float | None]  # None where any value will do


class Table:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._values = {name: {row.get(name) for row in rows} - {None} for row in rows for name in row}

    @cached_property
    def constants(self) -> dict[str, int | float]:
        return {name: min(values, default=0) for name, values in self._values.items() if len(values) < 2}  # type: ignore[type-var,misc]

    @cached_property
    def columns(self) -> list[str]:
        """Those that vary."""
        return [name for name in self._values if name not in self.constants]

    @property
    def rows(self) -> list[list[int | float]]:
        return [[row.get(name) or 0 for name in self.columns] for row in self._rows]

    def fields(self, owner: str) -> dict[str, str | int]:
        """How C spells each column, where `owner` leads to a row. A term that has no effect is a number."""
        spelled: dict[str, str | int] = {name: f"{owner}{name}" for name in self.columns}
        for name, value in self.constants.items():
            is_plain = value == 0 or (value == 1 and name.endswith(("stride", "samples")))
            spelled[name] = int(value) if is_plain else name.upper()
        return spelled
