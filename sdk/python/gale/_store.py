"""Keeps a tested bolt's state in memory, and answers it as Gale would."""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from . import _codes as codes
from ._decimals import without_trailing_zeros
from ._values import MAX_INT, MIN_INT, dumps, escape, loads, micros

_READS = (
    codes.GET,
    codes.LIST_LENGTH,
    codes.LIST_READ,
    codes.MAP_LENGTH,
    codes.MAP_READ,
    codes.MAP_GET,
)


@dataclass
class _Cell:
    items: list[Any] = field(default_factory=list)
    entries: dict[str, Any] = field(default_factory=dict)
    """A value is the entry with no name."""
    left: int | None = None


def key_part(escaped: Any, holds: str) -> Any:
    """One field of a key, escaped. Numbers of equal value are one key."""
    return escape(_canonical(loads(dumps(escaped)), holds))[1]


def _canonical(value: Any, holds: str = "any") -> Any:
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, dict):
        return {name: _canonical(value[name]) for name in sorted(value)}
    if not isinstance(value, Decimal | float) or not math.isfinite(value):
        return value
    if MIN_INT <= value <= MAX_INT and value == int(value):
        return int(value)
    if isinstance(value, float):
        return value
    is_float = holds != "decimal" and abs(value) < MAX_INT and Decimal(repr(float(value))) == value
    return float(value) if is_float else without_trailing_zeros(value)


class Store:
    def __init__(self, *, is_stateful: bool) -> None:
        self.is_stateful, self.is_open = is_stateful, False
        self._cells: dict[tuple[str | None, int, str], _Cell] = {}
        """By key as JSON, or None if shared; the code of the sort's first request; and name."""
        self._timers: dict[tuple[datetime, str], int] = {}
        """The microseconds that each has left."""
        self._event_timers: set[tuple[datetime, str]] = set()
        self._before = (self._cells, self._timers, self._event_timers)
        self._key: str | None = None
        self._is_sharing = False

    def begin(self, key: list[Any] | None, *, is_sharing: bool) -> list[Any]:
        """Gives the slots and the values for one input, whose key is escaped."""
        self._before = deepcopy((self._cells, self._timers, self._event_timers))
        self._key, self._is_sharing = None if key is None else dumps(key), is_sharing
        values = [
            part
            for (owner, sort, name), cell in self._cells.items()
            if (owner, sort) == (self._key, codes.GET)
            for part in (name, deepcopy(cell.entries[""]))
        ]
        return [[-1 if key is None else 0], [values]]

    def write(self, values: list[Any]) -> None:
        for at in range(0, len(values), 4):
            self._use(codes.SET, self._key, *values[at + 1 : at + 4])

    def end(self, *, has_failed: bool) -> None:
        if has_failed:
            self._cells, self._timers, self._event_timers = self._before
        self._key, self._is_sharing = None, False

    def elapse(self, time: timedelta) -> list[list[Any]]:
        """Gives the row of each timer that has come due."""
        for cell in self._cells.values():
            cell.left = None if cell.left is None else cell.left - micros(time)
        self._cells = {at: it for at, it in self._cells.items() if it.left is None or it.left > 0}
        timers = {timer: left - micros(time) for timer, left in sorted(self._timers.items())}
        self._timers = {timer: left for timer, left in timers.items() if left > 0}
        return [[*loads(key), due, False] for (due, key), left in timers.items() if left <= 0]

    def take_event_timer(self, watermark: datetime) -> list[Any] | None:
        """Gives the row of the first timer in event time, if the watermark has reached it."""
        first = min(self._event_timers, default=None)
        if first is None or first[0] > watermark:
            return None
        self._event_timers.remove(first)
        return [*loads(first[1]), first[0], True]

    def answer(self, request: str) -> str:
        code, _, is_shared, *arguments = loads(request)
        key, result = None if is_shared else self._key, None
        if refusal := self._refusal(code, is_shared):
            return dumps([1, refusal])
        if key is None or code >= codes.GET:
            result = self._use(code, key, *arguments)
        elif code == codes.KEY:
            result = loads(key)
        elif arguments[1:] == [True]:
            change = (
                self._event_timers.add if code == codes.SET_TIMER else self._event_timers.discard
            )
            change((arguments[0], key))
        elif code == codes.SET_TIMER:
            due = arguments[0]
            self._timers.setdefault((due, key), micros(due - datetime.now(timezone.utc)))
        else:
            self._timers.pop((arguments[0], key), None)
        return dumps([0, escape(result)[1]])

    def _refusal(self, code: int, is_shared: bool) -> str | None:
        if not self.is_stateful:
            return "this bolt has no state: give the harness `by` or `shared`"
        if not self.is_open:
            return "state cannot be read or changed in `open`"
        if not is_shared:
            return None if self._key else "keyed state needs a key: use it in `process` or `timer`"
        if code < codes.GET:
            return "shared state has no key and no timers"
        if code not in _READS and not self._is_sharing:
            return "shared state can change only in `process`, for the input with `all` grouping"
        return None

    def _use(self, code: int, key: str | None, name: str, *arguments: Any) -> Any:
        sort = max(it for it in (codes.GET, codes.LIST_LENGTH, codes.MAP_LENGTH) if it <= code)
        cell, result = self._cells.pop((key, sort, name), _Cell()), None
        request: list[Any] = [code, *(("",) if sort == codes.GET else ()), *arguments]
        match request:
            case [codes.GET | codes.MAP_GET, entry]:
                result = cell.entries.get(entry)
            case [codes.SET | codes.MAP_PUT, entry, None, _]:
                cell.entries.pop(entry, None)
            case [codes.SET | codes.MAP_PUT, entry, value, lifetime]:
                cell.entries[entry], cell.left = value, lifetime
            case [codes.LIST_LENGTH | codes.MAP_LENGTH]:
                result = len(cell.items or cell.entries)
            case [codes.LIST_READ, start]:
                result = cell.items[start:]
            case [codes.MAP_READ, start]:
                result = [part for pair in list(cell.entries.items())[start:] for part in pair]
            case [codes.LIST_APPEND, value, lifetime]:
                cell.items, cell.left = [*cell.items, value], lifetime
            case [codes.LIST_DROP_FIRST, count]:
                del cell.items[: max(count, 0)]
            case _:
                cell = _Cell()
        if cell.items or cell.entries:
            self._cells[key, sort, name] = cell
        return result
