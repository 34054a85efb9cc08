"""What Gale keeps for a `stateful` bolt, through crashes, rebalances and new code."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from . import _codes as codes
from ._call import Call
from ._values import DistantTime, escape, micros


class State:
    """The state of whichever key is being processed, or the state that all tasks share.

    It and its parts hold nothing themselves, so make them once, in `open`. What a method changes
    is undone if it raises.
    """

    def __init__(self, call: Call, *, is_shared: bool) -> None:
        self._call, self._is_shared = call, is_shared

    def value(self, name: str, *, expiring: timedelta | None = None) -> "ValueState":
        """With `expiring`, it vanishes that long after it was last set."""
        return ValueState(self, name, expiring)

    def list(self, name: str, *, expiring: timedelta | None = None) -> "ListState":
        """With `expiring`, all of it vanishes that long after the last `append`."""
        return ListState(self, name, expiring)

    def map(self, name: str, *, expiring: timedelta | None = None) -> "MapState":
        """With `expiring`, all of it vanishes that long after an entry was last set."""
        return MapState(self, name, expiring)

    @property
    def key(self) -> tuple[Any, ...]:
        """The values of the fields under `by`."""
        return tuple(self._call.request(codes.KEY, self._is_shared))

    def set_timer(self, due: datetime | DistantTime) -> None:
        """Has `Bolt.timer` run for this key once the clock reaches `due`."""
        self._call.request(codes.SET_TIMER, self._is_shared, due)

    def cancel_timer(self, due: datetime | DistantTime) -> None:
        self._call.request(codes.CANCEL_TIMER, self._is_shared, due)

    def set_event_timer(self, due: datetime | DistantTime) -> None:
        """Has `Bolt.timer` run for this key once the watermark reaches `due`."""
        self._call.request(codes.SET_TIMER, self._is_shared, due, True)

    def cancel_event_timer(self, due: datetime | DistantTime) -> None:
        self._call.request(codes.CANCEL_TIMER, self._is_shared, due, True)


class _Cell:
    def __init__(self, state: State, name: str, expiring: timedelta | None) -> None:
        if escape(name)[0] != "string":
            raise TypeError("the name of a part of state must be a string")
        self._call, self._is_shared, self._name = state._call, state._is_shared, name
        self._lifetime = None if expiring is None else micros(expiring)

    def _ask(self, code: int, *arguments: object) -> Any:
        return self._call.request(code, self._is_shared, self._name, *arguments)

    def _read(self, code: int, width: int) -> list[Any]:
        parts: list[Any] = []
        while page := self._ask(code, len(parts) // width):
            parts += page
        return parts


class ValueState(_Cell):
    """One value. It is the cheapest form, and is copied whole at each use."""

    def get(self, default: Any = None) -> Any:
        """A copy: `set` it again after changing it."""
        is_here = self._call.slot >= 0 and not self._is_shared
        value = self._call.get(self._name) if is_here else self._ask(codes.GET)
        return default if value is None else value

    def set(self, value: object) -> None:
        """None clears it."""
        if self._call.slot >= 0 and not self._is_shared:
            self._call.set(self._name, value, self._lifetime)
        else:
            self._ask(codes.SET, value, self._lifetime)

    def clear(self) -> None:
        self.set(None)


class ListState(_Cell):
    """A queue of values. A change costs the same however long it is."""

    def __len__(self) -> int:
        return int(self._ask(codes.LIST_LENGTH))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read(codes.LIST_READ, 1))

    def append(self, value: object) -> None:
        self._ask(codes.LIST_APPEND, value, self._lifetime)

    def drop_first(self, count: int = 1) -> None:
        """Removes the oldest items."""
        self._ask(codes.LIST_DROP_FIRST, count)

    def clear(self) -> None:
        self._ask(codes.LIST_CLEAR)


class MapState(_Cell):
    """Values by name, in no particular order. Using one costs the same however many there are."""

    def __len__(self) -> int:
        return int(self._ask(codes.MAP_LENGTH))

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.items())

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: object) -> None:
        """None removes the entry."""
        self._ask(codes.MAP_PUT, name, value, self._lifetime)

    def __delitem__(self, name: str) -> None:
        """It is no error if there is no such entry."""
        self[name] = None

    def get(self, name: str, default: Any = None) -> Any:
        value = self._ask(codes.MAP_GET, name)
        return default if value is None else value

    def items(self) -> list[tuple[str, Any]]:
        parts = self._read(codes.MAP_READ, 2)
        return list(zip(parts[::2], parts[1::2], strict=True))

    def clear(self) -> None:
        self._ask(codes.MAP_CLEAR)
