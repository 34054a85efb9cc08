from collections.abc import Iterator
from typing import Any


class Input:
    """A stream that a bolt reads."""

    __slots__ = ("fields", "places", "source", "stream")

    def __init__(self, described: dict[str, Any]) -> None:
        self.source: str = described["source"]
        self.stream: str = described["stream"]
        self.fields: tuple[str, ...] = tuple(field["name"] for field in described["fields"])
        count = len(self.fields)
        self.places: dict[str | int, int] = {place: place for place in range(-count, count)}
        self.places.update((name, place) for place, name in enumerate(self.fields))


class Tuple:
    """One input of a bolt. `tup["word"]` and `tup[0]` read a field, and `*tup` gives them all."""

    __slots__ = ("_id", "_input", "values")

    def __init__(self, values: list[Any], origin: Input, number: int) -> None:
        self.values = values
        self._input = origin
        self._id = number

    def __getitem__(self, field: str | int) -> Any:
        try:
            return self.values[self._input.places[field]]
        except KeyError:
            known = ", ".join(self.fields)
            raise KeyError(f"`{self.source}` emits no field `{field}`, only [{known}]") from None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Tuple({self.as_dict()!r})"

    def get(self, field: str | int, default: Any = None) -> Any:
        """The field, or `default` if this stream has none of that name."""
        place = self._input.places.get(field)
        return default if place is None else self.values[place]

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(self.fields, self.values, strict=True))

    @property
    def fields(self) -> tuple[str, ...]:
        return self._input.fields

    @property
    def source(self) -> str:
        """The component that emitted it."""
        return self._input.source

    @property
    def stream(self) -> str:
        """The stream that it came on; `default` unless the source named one."""
        return self._input.stream
