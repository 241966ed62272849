"""Read the fields of a manifest's JSON objects by type, and refuse any of another type."""

from typing import Any

from tessrun.arrays.dtypes import is_integer
from tessrun.errors import AdmissionError, brief_repr
from tessrun.specs.storage import MAX_SIZE

from . import limits

Shape = tuple[int, ...]


class Fields:
    """A JSON object whose fields are read by type. A null field counts as missing."""

    def __init__(self, value: Any, what: str) -> None:
        if not isinstance(value, dict):
            raise wrong_field(what, value, "a JSON object")
        self._values = {key: field for key, field in value.items() if field is not None}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self and default is None:
            raise AdmissionError(f"{key} is missing; the compiler always writes it. Use its own manifest.")
        return self._values.get(key, default)

    def text(self, key: str) -> str:
        if not isinstance(value := self.get(key), str):
            raise wrong_field(key, value, "a string")
        return value

    def items(self, key: str) -> list[Any]:
        if not isinstance(value := self.get(key), list):
            raise wrong_field(key, value, "a list")
        return value

    def flag(self, key: str) -> bool:
        if (value := self.get(key)) not in (True, False):
            raise wrong_field(key, value, "true or false")
        return bool(value)

    def word(self, key: str, meanings: dict[str, str]) -> str:
        if (word := self.text(key).strip().lower()) not in meanings:
            raise AdmissionError(
                f"{key} is {brief_repr(self.get(key))}; tessgen supports {', '.join(meanings)}. "
                "Compile the model with one of these."
            )
        return meanings[word]

    def shape(self, key: str, lowest: int = 1) -> Shape:
        """The shape in a field, or the only one in a list of shapes."""
        value: Any = self.items(key)
        if key.endswith("_shapes"):
            value = value[0] if len(value) == 1 else None
        if not isinstance(value, list) or len(value) > limits.MANIFEST_RANK:
            raise wrong_field(key, self.get(key), f"one shape of up to {limits.MANIFEST_RANK} axes")
        return tuple(whole_number(extent, f"an entry of {key}", lowest) for extent in value)

    def agreed_shape(self, *keys: str) -> Shape:
        """A shape that the manifest may state more than once."""
        first, *others = [key for key in keys if key in self] or keys[:1]
        for other in others:
            if [n for n in self.shape(other) if n > 1] != [n for n in self.shape(first) if n > 1]:
                raise wrong_field(other, self.get(other), f"what {first} says, {self.get(first)}")
        return self.shape(first)


def wrong_field(what: str, value: Any, rule: str) -> AdmissionError:
    return AdmissionError(
        f"{what} is {brief_repr(value)}; it must be {rule}. Use the compiler's own manifest."
    )


def whole_number(value: Any, what: str, lowest: int) -> int:
    number = int(value) if isinstance(value, float) and value.is_integer() else value
    if not is_integer(number) or not lowest <= number <= MAX_SIZE:
        raise wrong_field(what, value, f"a whole number from {lowest} to 2**63 - 1")
    return int(number)
